"""Tests of jobs that estimate the marginal likelihood."""

import json

import pytest

from analysis import jobs
from mcmcmc import api
from mcmcmc.errors import InputError

SMALL_JOB_OPTIONS = {"model": "HKY", "runs": 1, "seed": 5}
COALESCENT_SETTINGS = {"tree_prior": "constant", "priors": {"population_size": "lognormal(0,1)"}}


def run_evidence(output, ranks=1, **options):
    return api.evidence(jobs.PRIMATES, output, ranks=ranks, quiet=True, **SMALL_JOB_OPTIONS | options)


def read_summary(output):
    return json.loads((output / "summary.json").read_text())


@pytest.fixture(scope="module")
def finished_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("finished")
    assert run_evidence(output_directory).exit_status == 0
    return output_directory


def test_estimate_appears_in_summary_status_and_report(finished_directory, tmp_path):
    summary_record = read_summary(finished_directory)
    assert summary_record["status"] == "converged" and 0 < summary_record["log_marginal_likelihood_se"] <= 0.3
    assert summary_record["log_marginal_likelihood"] < summary_record["parameters"]["log_likelihood"]["mean"]
    assert not any(name.startswith("bridge") for name in summary_record["parameters"])
    formatted_estimate = f"{summary_record['log_marginal_likelihood']:.2f}"
    assert (
        formatted_estimate in api.status(finished_directory).text
        and formatted_estimate in api.report(finished_directory).read_text()
    )
    assert ("NOT CONVERGED" in (finished_directory / "consensus.tre").read_text()) != summary_record["verdict"][
        "converged"
    ]
    assert "already finished" in run_evidence(finished_directory).summary
    assert not any("bridge" in path.read_text() for path in api.export(finished_directory, "csv", tmp_path))


def test_samples_do_not_depend_on_resumes_or_rank_count(finished_directory, tmp_path):
    """Stop in mid-round while the reference distribution is fitted, while the powers adapt, and after warm-up.

    With two ranks, the single run's chains are divided between them.
    """
    warmup = api.check(jobs.PRIMATES, evidence=True, **SMALL_JOB_OPTIONS).plan.warmup
    for rank_count, warmup_fraction in ((1, 0.3), (2, 0.7), (1, 1.3)):
        assert run_evidence(tmp_path, rank_count, generations=int(warmup_fraction * warmup) + 7).exit_status == 3
        assert (read_summary(tmp_path)["log_marginal_likelihood"] is None) == (warmup_fraction < 1)
    assert run_evidence(tmp_path, 2).exit_status == 0
    jobs.assert_identical_jobs(tmp_path, finished_directory)
    assert read_summary(tmp_path) == read_summary(finished_directory)


def test_a_smaller_error_continues_the_job(tmp_path):
    run_evidence(tmp_path, model="JC")
    error = 0.7 * read_summary(tmp_path)["log_marginal_likelihood_se"]
    assert run_evidence(tmp_path, model="JC", error=error).exit_status == 0
    assert read_summary(tmp_path)["log_marginal_likelihood_se"] <= error


def test_run_accepts_evidence_settings_but_refuses_its_output_directory(finished_directory):
    assert not api.check(jobs.PRIMATES, config=finished_directory / "analysis.toml").plan.bridge_count
    with pytest.raises(InputError, match="the command was evidence, and is now run"):
        api.run(jobs.PRIMATES, finished_directory, ranks=1, quiet=True, **SMALL_JOB_OPTIONS)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"prior_only": True}, "needs the data"),
        ({"chains": 1}, "at least 2"),
        ({"error": 0}, "--error"),
        ({"time": COALESCENT_SETTINGS | {"priors": {"population_size": "one-over-x()"}}}, "improper"),
        ({"tree_prior": "constant"}, "scaled from the data(?s:.*)population_size"),
        ({"time": COALESCENT_SETTINGS | {"tree_prior": "skygrid"}}, "cutoff"),
        ({"time": COALESCENT_SETTINGS | {"root_age": "uniform(40,90)"}}, "clock_rate"),
        ({"time": {"tree_prior": "yule", "priors": {"diversification": "exponential(1)"}}}, "root_age"),
    ],
)
def test_invalid_settings_are_refused(tmp_path, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        run_evidence(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("tree_prior", ["exponential", "skyline", "skygrid", "birth-death"])
def test_priors_suggested_by_the_error_are_a_valid_config_file(tmp_path, tree_prior):
    with pytest.raises(InputError) as exception_info:
        api.check(jobs.PRIMATES, evidence=True, tree_prior=tree_prior)
    (config := tmp_path / "priors.toml").write_text(str(exception_info.value).partition("\n\n")[2])
    assert api.check(jobs.PRIMATES, evidence=True, tree_prior=tree_prior, config=config).plan.bridge_count


@pytest.mark.parametrize("node_count", [1, 2])
def test_job_script_runs_the_evidence_command(node_count):
    script = api.slurm(jobs.PRIMATES, evidence=True, error=0.1, nodes=node_count)
    assert '"${MCMCMC[@]}" evidence "$DATA"' in script and "OPTIONS=(--error 0.1)" in script
    with pytest.raises(InputError, match="--error"):
        api.slurm(jobs.PRIMATES, error=0.1)


@pytest.mark.parametrize("commands", ["ss nsteps=30;", "ssp alpha=0.3;"])
def test_mrbayes_stepping_stone_commands_suggest_evidence(tmp_path, commands):
    (data := tmp_path / "data.nex").write_text(f"#NEXUS\nbegin mrbayes;\n{commands}\nend;\n")
    for is_evidence in (False, True):
        assert "`mcmcmc evidence`" in str(api.check([jobs.PRIMATES, data], evidence=is_evidence))
