"""Tests that a command replaces or removes only the files that its run wrote, and only after the job has started."""

import json
import os
import resource
import shutil
import subprocess
import sys

import pytest

from analysis import jobs
from mcmcmc import api
from mcmcmc.errors import InputError, RunError
from mcmcmc.manifest import MANIFEST_FILE
from mcmcmc.run import coordinator, driver

OPTIONS = {"model": "HKY", "runs": 2, "chains": 2, "seed": 1, "ranks": 1, "quiet": True}
WARMUP = api.check(jobs.PRIMATES, model="HKY", runs=2, chains=2).plan.warmup
COMMAND = [sys.executable, "-m", "mcmcmc"]


def run_job(output_directory, generations=WARMUP + 1000, **options):
    return api.run(jobs.PRIMATES, output_directory, generations=generations, **OPTIONS | options)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture(scope="module")
def stopped_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stopped")
    assert run_job(directory).exit_status == 3
    return directory


@pytest.fixture
def output_directory(stopped_run, tmp_path):
    return shutil.copytree(stopped_run, tmp_path / "out", copy_function=shutil.copyfile)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("has_manifest", [False, True])
def test_unrelated_files_are_preserved(output_directory, overwrite, has_manifest):
    if not has_manifest:
        (output_directory / MANIFEST_FILE).unlink()
    names = ("population.tsv", "selection.tsv", "samples.20240131.h5")
    for name in names:
        (output_directory / name).write_text("user content")
    assert run_job(output_directory, WARMUP + 2000, overwrite=overwrite).exit_status == 3
    assert [(output_directory / name).read_text() for name in names] == ["user content"] * 3
    assert bool(list(output_directory.glob("*.previous.*"))) != has_manifest


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_edited_result_is_refused_by_name(output_directory, overwrite):
    (output_directory / "consensus.tre").write_text("edited")
    original_files = read_files(output_directory)
    with pytest.raises(InputError, match=r"consensus\.tre.*never replaced"):
        run_job(output_directory, WARMUP + 2000, overwrite=overwrite)
    assert read_files(output_directory) == original_files


def test_a_result_edited_during_the_job_is_preserved(output_directory, monkeypatch):
    def edit_tree(*_):
        (output_directory / "consensus.tre").write_text("edited")
        return ""

    with monkeypatch.context() as patch, pytest.raises(RunError, match="samples are saved"):
        patch.setattr(coordinator, "describe_progress", edit_tree)
        run_job(output_directory, WARMUP + 2000)
    assert (output_directory / "consensus.tre").rename(output_directory / "edited.tre").read_text() == "edited"
    assert run_job(output_directory, WARMUP + 2000).exit_status == 3
    assert (output_directory / "consensus.tre").read_text().startswith("#NEXUS")


def test_a_run_without_a_manifest_resumes_and_backs_up_its_results(output_directory):
    (output_directory / MANIFEST_FILE).unlink()
    (output_directory / "consensus.tre").write_text("edited")
    assert "consensus.previous.tre" in run_job(output_directory, WARMUP + 2000).summary
    names = set(os.listdir(output_directory))
    run_job(output_directory, WARMUP + 3000)
    assert (output_directory / "consensus.previous.tre").read_text() == "edited"
    assert set(os.listdir(output_directory)) == names


def test_report_does_not_replace_an_edited_page(output_directory):
    api.report(output_directory)
    run_job(output_directory, WARMUP + 2000)
    (output_directory / "report.html").write_text("user content")
    with pytest.raises(InputError, match="never replaced"):
        api.report(output_directory)
    assert (output_directory / "report.html").read_text() == "user content"


@pytest.mark.parametrize("name", ["run.log", "analysis.toml", "samples.h5", "samples.00000001.h5", "summary.json"])
def test_overwrite_refuses_the_file_of_another_program(tmp_path, name):
    (tmp_path / name).write_text("foreign content")
    with pytest.raises(InputError, match="never replaced"):
        run_job(tmp_path, overwrite=True)
    assert read_files(tmp_path) == {name: b"foreign content"}


def test_an_input_is_never_replaced(output_directory, tmp_path):
    config, original_files = output_directory / "analysis.toml", read_files(output_directory)
    (tmp_path / "start.toml").write_text('start_tree = "out/consensus.tre"')
    for path in (config, tmp_path / "start.toml"):
        with pytest.raises(InputError, match="which is an input"):
            run_job(output_directory, config=path, overwrite=True)
    assert read_files(output_directory) == original_files
    assert run_job(output_directory, WARMUP + 2000, config=config).exit_status == 3
    assert config.read_bytes() == original_files["analysis.toml"]


def test_overwrite_clears_the_log_unless_the_user_added_to_it(output_directory):
    log = output_directory / "run.log"
    run_job(output_directory, 10, overwrite=True)
    assert log.read_text().count("Stopped at") == 1
    log.write_text(log.read_text() + "my note\n")
    for _ in range(2):
        run_job(output_directory, 10, overwrite=True)
    assert "my note" in log.read_text()


def test_a_job_that_cannot_allocate_changes_nothing(output_directory, tmp_path, monkeypatch):
    def fail_allocation(*_):
        raise MemoryError

    monkeypatch.setattr(driver, "build_ensembles", fail_allocation)
    original_files = read_files(output_directory)
    for directory in (output_directory, tmp_path / "new" / "out"):
        with pytest.raises(InputError, match="not enough memory"):
            run_job(directory, overwrite=True)
    assert (read_files(output_directory), os.listdir(tmp_path)) == (original_files, ["out"])


def test_the_address_space_limit_is_checked_before_allocation(output_directory):
    original_files = read_files(output_directory)
    process = subprocess.run(
        [
            *COMMAND,
            "run",
            jobs.PRIMATES,
            "-o",
            output_directory,
            "--overwrite",
            "--ranks=1",
            "--runs=10",
            "--chains=1000",
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30)),
        capture_output=True,
        text=True,
    )
    assert (process.returncode, "ulimit" in process.stderr) == (2, True)
    assert read_files(output_directory) == original_files


class SimulatedKill(BaseException):
    pass


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_job_killed_after_any_rename_resumes(stopped_run, tmp_path, monkeypatch, overwrite):
    """The manifest must list a file before it is renamed into the directory, or the next command would refuse it."""
    rename, remaining_renames = os.replace, 0

    def rename_then_raise(source, destination):
        nonlocal remaining_renames
        rename(source, destination)
        if "staging" not in str(destination):
            remaining_renames -= 1
            if remaining_renames == 0:
                raise SimulatedKill

    monkeypatch.setattr(os, "replace", rename_then_raise)
    for rename_count in range(1, 7):
        directory, remaining_renames = shutil.copytree(stopped_run, tmp_path / str(rename_count)), rename_count
        with pytest.raises(SimulatedKill):
            run_job(directory, WARMUP + 1100, overwrite=overwrite)
        assert run_job(directory, WARMUP + 1100).exit_status == 3
        assert set(os.listdir(directory)) == set(os.listdir(stopped_run))


def test_a_limit_within_warmup_exits_as_not_converged(tmp_path):
    for _ in range(2):
        assert run_job(tmp_path, WARMUP, auto_stop=False).exit_status == 3
    assert json.loads((tmp_path / "summary.json").read_text())["notices"] == []
    interval = api.check(jobs.PRIMATES, model="HKY").plan.swap_interval
    assert run_job(tmp_path, WARMUP + interval, auto_stop=False).exit_status == 0
    assert (tmp_path / "consensus.tre").exists()


def test_a_short_mrbayes_block_gives_samples(tmp_path):
    data = tmp_path / "short.nex"
    data.write_text(f"#NEXUS\nbegin mrbayes; execute {jobs.PRIMATES.name}; mcmc ngen=200 stoprule=no; end;")
    (tmp_path / jobs.PRIMATES.name).write_text(jobs.PRIMATES.read_text())
    assert api.run(data, tmp_path / "out", **OPTIONS).exit_status == 0
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["parameters"]["tree_length"]["mean"] > 0
    assert any("ngen=200 is raised" in notice for notice in summary["notices"])
    assert api.check(data, generations=200).settings.generations == 200


@pytest.mark.parametrize("options", [{"precision": 1e-300}, {"evidence": True, "error": 1e-300}])
def test_an_unreachable_tolerance_is_refused(options):
    with pytest.raises(InputError, match="no run could reach"):
        api.check(jobs.PRIMATES, **options)


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize("arguments", ["--help", "simulate --taxa 5 --sites 9000"])
def test_an_unwritable_standard_output_gets_a_message(arguments, redirection):
    process = subprocess.run(
        ["sh", "-c", f'"$@" {arguments} {redirection}', "sh", *COMMAND], capture_output=True, text=True
    )
    assert process.returncode == 1
    assert process.stderr.startswith("Error: Cannot write to standard output") and process.stderr.count("\n") == 1
