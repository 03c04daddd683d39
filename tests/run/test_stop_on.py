"""Jobs with --stop-on parameters, and the estimates of the time left."""

import json
import shutil

import pytest
from job_helpers import write_alignment

from analysis import jobs
from mcmcmc import api
from mcmcmc.config.settings import Settings
from mcmcmc.diagnostics.recorded_checks import get_check_shortfall, has_check_passed
from mcmcmc.errors import InputError
from mcmcmc.run.status import describe_progress
from mcmcmc.run.time_left import update_time_left
from mcmcmc.store.reader import open_store
from mcmcmc.store.records import Progress

# At this precision the tree needs many times more samples than the parameters.
OPTIONS = {"model": "JC", "runs": 2, "chains": 2, "seed": 1, "precision": 0.001}


def run_job(directory, **options):
    return api.run(directory.parent / "data.nex", directory, ranks=1, quiet=True, **OPTIONS | options)


def read_parts(directory):
    summary = json.loads((directory / "summary.json").read_text())
    return summary["status"], summary["verdict"]["parameters_converged"], summary["verdict"]["topology_converged"]


@pytest.fixture(scope="module")
def stopped_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stop_on") / "out"
    write_alignment(directory.parent / "data.nex", "ABCDEFG")
    outcome = run_job(directory, stop_on="parameters")
    assert outcome.exit_status == 0 and outcome.summary.startswith("Converged for the parameters only.")
    return directory


def test_every_result_with_a_tree_says_that_it_has_not_converged(stopped_directory, tmp_path, caplog):
    assert read_parts(stopped_directory) == ("converged", True, False)
    api.export(stopped_directory, "mrbayes", tmp_path)
    api.export(stopped_directory, "beast", tmp_path)
    tree_paths = [tmp_path / f"data.{suffix}" for suffix in ("con.tre", "trprobs", "run1.t", "run1.trees")]
    texts = [path.read_text() for path in (*tree_paths, stopped_directory / "consensus.tre")]
    texts += [api.status(stopped_directory).text, api.summarize(stopped_directory).text, caplog.text]
    assert all("tree has NOT CONVERGED" in text for text in texts)
    page = (stopped_directory / "report.html").read_text()
    assert "TOPOLOGY HAD NOT CONVERGED" in page and "Provisional, as the tree has not" in page
    assert "Provisional, as the runs" not in page and 'class="banner success"' not in page

    sample_paths = sorted(tmp_path.glob("data.run?.[pt]"))
    for stop_on, expected_status in (("all", "not-converged"), ("parameters", "converged")):
        assert (
            api.diagnose(sample_paths, tmp_path / stop_on, precision=0.001, stop_on=stop_on).status == expected_status
        )


def test_a_job_resumes_with_the_other_value(stopped_directory):
    directory = shutil.copytree(stopped_directory, stopped_directory.with_name("copy"))
    generation = jobs.read_saved_generation(directory)
    assert run_job(directory, config=directory / "analysis.toml").exit_status == 0
    assert jobs.read_saved_generation(directory) == generation

    assert run_job(directory, generations=2 * generation).exit_status == 3
    assert read_parts(directory) == ("not-converged", True, False)
    assert "to convergence" in api.status(directory).text

    assert run_job(directory, stop_on="parameters").exit_status == 0
    assert read_parts(directory) == ("converged", True, False)
    assert jobs.read_saved_generation(directory) < 3 * generation


def test_stop_on_is_validated_and_passed_to_a_job_script(tmp_path):
    assert "--stop-on parameters" in api.slurm(jobs.PRIMATES, tmp_path, stop_on="parameters")
    with pytest.raises(InputError, match="parameters"):
        api.check(jobs.PRIMATES, stop_on="tree")
    with pytest.raises(InputError, match="marginal likelihood"):
        api.evidence(jobs.PRIMATES, tmp_path, stop_on="parameters")


@pytest.mark.parametrize("has_converged", [False, True])
def test_checks_without_parts_count_only_if_everything_passed(has_converged):
    check = {"generation": 1000, "precision": 0.02, "verdict": {"converged": has_converged, "shortfall": 3.0}}
    assert has_check_passed(check, Settings(stop_on="parameters")) == has_converged
    assert get_check_shortfall(check, Settings()) == 3
    assert get_check_shortfall(check, Settings(stop_on="parameters")) is None


def test_time_left_is_the_time_to_convergence_and_limits_are_named(stopped_directory):
    with open_store(stopped_directory) as store:
        metadata = store.origin
    progress = Progress(interval=10, generation=100_000)
    update_time_left(progress, 460_000, 112_000, generations_per_second=100, time_budget=30)
    assert describe_progress(metadata, progress).endswith(
        "about 1:00:00 to convergence  --max-time limit in 0:00:30  --generations limit in 0:02:00"
    )
    update_time_left(progress, None, None, generations_per_second=100, time_budget=30)
    assert describe_progress(metadata, progress).endswith("not yet estimated  --max-time limit in 0:00:30")
