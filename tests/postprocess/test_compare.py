"""`compare`: Bayes factors, and differences between posteriors."""

import json
import math

import numpy as np
import pytest
from job_helpers import run_job, write_alignment
from posterior_helpers import (
    TAXA,
    WITH_AB,
    WITH_AC,
    make_mixed_runs,
    make_posterior,
    make_run,
    simulate_autoregressive,
    simulate_two_state_chain,
)

from mcmcmc import api
from mcmcmc.cli import main
from mcmcmc.errors import InputError
from mcmcmc.postprocess.bayes_factors import MarginalEstimate, compute_bayes_factors, hash_analyzed_data
from mcmcmc.postprocess.differences import compute_contrasts, select_significant
from mcmcmc.summary.summary import Summary


def simulate_summary(rng, probability=0.7, shift=0.0, taxa=TAXA):
    """Return the summary of two runs of 1,000 correlated samples, whose total ESS is 220."""

    def simulate_run():
        values = np.column_stack(
            [simulate_autoregressive(rng, 1000, 0.8), simulate_autoregressive(rng, 1000, 0.8) + shift]
        )
        return make_run(rng, simulate_two_state_chain(rng, 1000, probability, 0.8), (WITH_AC, WITH_AB), values, taxa)

    return Summary(make_posterior([simulate_run(), simulate_run()], taxa=taxa), burn_in=0)


def test_familywise_error_rate_is_controlled():
    """Each set has 6 pairs and 18 non-trivial tests. At 5% per test, over half would have a false positive."""
    rng = np.random.default_rng(1)
    false_positive_count = sum(
        bool(select_significant(compute_contrasts({name: simulate_summary(rng) for name in "abcd"}, set())))
        for _ in range(40)
    )
    assert false_positive_count <= 2 + 3 * math.sqrt(2)


def test_differences_are_detected_in_any_taxon_order():
    rng = np.random.default_rng(1)
    result = select_significant(
        compute_contrasts({"a": simulate_summary(rng), "b": simulate_summary(rng, 0.3, 0.8, TAXA[::-1])}, set())
    )
    assert {contrast.name for contrast in result} == {"(A, B)", "(A, C)", "tree_length"}
    assert result[0].shift == pytest.approx(0.8, abs=4 * result[0].error)
    assert result[0].error == pytest.approx(math.sqrt(2 / 222), rel=0.5)


def test_split_absent_from_one_analysis():
    rng = np.random.default_rng(1)
    summaries = {
        name: Summary(make_posterior(make_mixed_runs(rng, 200, 2, probability)))
        for name, probability in (("a", 0), ("b", 1))
    }
    assert {
        (contrast.name, contrast.values) for contrast in select_significant(compute_contrasts(summaries, set()))
    } == {
        ("(A, B)", (0, 1)),
        ("(A, C)", (1, 0)),
    }


def test_bayes_factors_match_hand_calculation():
    estimates = [("c", -110, 0.4), ("a", -100, 0.3), ("b", -100.5, 0.4)]
    best, close, far = compute_bayes_factors([MarginalEstimate(name, "", *numbers) for name, *numbers in estimates])
    assert (best.name, best.error, far.log_bayes_factor, far.error, far.support) == ("a", 0, -10, 0.5, "very strong")
    assert close.support == "within Monte Carlo error"
    assert best.probability == pytest.approx(1 / (1 + math.exp(-0.5) + math.exp(-10)))


def test_data_hash_depends_only_on_observations(tmp_path):
    def hash_data(text=">a_x\nAAACCC\n>b\nAAGCCC\n>c\nAAGCCT\n", **options):
        (tmp_path / "data").write_text(text)
        return hash_analyzed_data(api.check(tmp_path / "data", **options).analysis)

    reordered = hash_data(">c\nt-ccgaa\n>a_x\nc-ccaaa\n>b\ncNccgaa\n", model="JC")
    partitioned = hash_data(partitions={"odd": {"sites": "1 3 5"}, "even": {"sites": "2 4 6"}})
    assert hash_data() == reordered == partitioned == hash_data(model="JC+CODON") == hash_data(tree_prior="yule")
    swapped = hash_data(">b\nAAACCC\n>a_x\nAAGCCC\n>c\nAAGCCT\n")
    assert len({hash_data(), swapped, hash_data(exclude="1"), hash_data(model="LG+NT2AA")}) == 4


@pytest.fixture(scope="module")
def jobs_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compare")
    data = write_alignment(directory / "data.nex", "ABCDE")
    options = {"runs": 2, "seed": 1, "ranks": 1, "quiet": True}
    api.evidence(data, directory / "jc", model="JC", **options)
    api.evidence(data, directory / "f81", model="F81", **options)
    api.evidence(data, directory / "fewer", model="JC", exclude="1", **options)
    api.evidence(data, directory / "begun", model="JC", generations=10, **options)
    run_job(data, directory / "run", 300)
    run_job(data, directory / "dated", 300, tree_prior="constant")
    run_job(data, directory / "short", 3)
    run_job(data, directory / "four", 3, delete=["E"])
    return directory


def test_bayes_factors_of_real_jobs(jobs_directory, capsys):
    with pytest.raises(SystemExit) as exit_info:
        main(["compare", str(jobs_directory / "jc"), str(jobs_directory / "f81"), "--json"])
    best, second = json.loads(capsys.readouterr().out)["bayes_factors"]
    stored = [json.loads((jobs_directory / name / "summary.json").read_text()) for name in ("jc", "f81")]
    assert (exit_info.value.code, best["model"]) == (0, "F81")
    values, errors = ([record[f"log_marginal_likelihood{suffix}"] for record in stored] for suffix in ("", "_se"))
    assert (second["log_bayes_factor"], second["error"]) == pytest.approx((values[0] - values[1], math.hypot(*errors)))


def test_time_tree_is_compared_unrooted(jobs_directory):
    result = api.compare([jobs_directory / "run", jobs_directory / "dated"])
    assert "without their roots" in result.text and "tree_length" not in [contrast.name for contrast in result.tested]
    assert {len(contrast.taxa) for contrast in result.tested if contrast.kind == "split"} == {2}


@pytest.mark.parametrize(
    ("names", "page", "message"),
    [
        ("jc", None, "two or more"),
        ("jc fewer", None, "39 sites against 5 taxa and 40"),
        ("jc run", None, "of one kind"),
        ("jc begun", None, "no estimate yet"),
        ("jc jc/samples.h5", None, "the same job"),
        ("jc absent", None, "no run here"),
        ("run four", None, "taxa are not those"),
        ("run short", None, "needs 100"),
        ("jc f81", "jc/report.html", "--overwrite"),
        ("jc f81", "jc/samples.h5", "web page"),
        ("jc f81", "absent/page.html", "cannot be written"),
    ],
)
def test_invalid_comparisons_are_rejected(jobs_directory, names, page, message):
    with pytest.raises(InputError, match=message):
        api.compare([jobs_directory / name for name in names.split()], page=page and jobs_directory / page)
