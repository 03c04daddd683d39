"""Prior sensitivity and predictive checks on simulated data. `python -m analysis model-checks` replicates them."""

import shlex
from html import unescape

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from analysis.validation.model_checks import (
    TIGHT_PRIOR,
    compute_reweighting_z_scores,
    find_failed_checks,
    run_analysis,
    simulate_alignment,
)
from mcmcmc import api
from mcmcmc.cli import main
from mcmcmc.postprocess import adequacy, model_summary
from mcmcmc.postprocess.adequacy import (
    COMPOSITION,
    FREQUENCIES,
    assess_model_adequacy,
    check_composition,
    compute_alignment_statistics,
)
from mcmcmc.store.reader import open_store
from mcmcmc.summary.summary import Summary


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return simulate_alignment(tmp_path_factory.mktemp("checks"), 1)


def read_report_text(output):
    return unescape((output / "report.html").read_text().partition("<script")[0])


def assess_stored_adequacy(output, whole_data=False):
    with open_store(output) as store:
        return assess_model_adequacy(Summary(store.posterior), store.analysis, store.settings, whole_data)


def test_default_prior_and_true_model_pass(data):
    text = read_report_text(run_analysis(data, "default", 1))
    assert "No result is detectably sensitive" in text and "fails none of 4" in text
    assert "topology, branch proportions, kappa, frequencies.</b> Flat" in text


def test_tight_prior_is_flagged_with_working_rerun_command(data):
    tight = run_analysis(data, "tight", 1, branch_prior=TIGHT_PRIOR)
    text = read_report_text(tight)
    assert "sensitive to the prior of tree length" in text and "unreliable" in text
    rerun, compare = (shlex.split(line)[1:] for line in text.split("<pre>")[1].partition("</pre>")[0].splitlines())
    with pytest.raises(SystemExit) as exit_info:
        main([*rerun, "--ranks", "1"])
    assert exit_info.value.code == 0
    assert "tree_length" in [contrast.name for contrast in api.compare(compare[1:]).differences]


def test_tight_time_tree_priors_get_valid_rerun_settings(data):
    time = {"tree_prior": "yule", "root_age": "normal(1,0.02)", "clock_rate": "lognormal(-5,0.02)"}
    output = run_analysis(data, "dated", 1, time=time, generations=60_000)
    text = read_report_text(output)
    assert "sensitive to the prior of root_age, clock_rate" in text and "give root_age the prior" in text
    assert "--clock-rate 'lognormal(-5,0.0282843)'" in text
    rerun = api.check(data, config=output / "analysis.toml", clock_rate="lognormal(-5,0.0282843)").analysis.time
    assert (str(rerun.root_age), rerun.clock_rate.prior.arguments) == ("normal(1,0.02)", (-5, 0.0282843))


def test_reweighted_mean_matches_rerun(data):
    unweighted, reweighted = np.abs(compute_reweighting_z_scores(data, 1)).T
    assert reweighted.max() < 4 < unweighted.min()


def test_unequal_composition_fails(data):
    output = run_analysis(simulate_alignment(data.parent, 1, is_heterogeneous=True), "default", 1)
    assert COMPOSITION in find_failed_checks(output)
    assert set(assess_stored_adequacy(output)[0].checks[2].failing_taxa[:2]) == {"t1", "t2"}
    assert FREQUENCIES in find_failed_checks(run_analysis(data, "jc", 1, model="JC"))


def test_large_data_are_subsampled_reproducibly(data, monkeypatch):
    output = run_analysis(data, "default", 1)
    monkeypatch.setattr(adequacy, "MAX_TAXA", 5)
    monkeypatch.setattr(adequacy, "MAX_SITES", 400)
    (first,), (second,) = assess_stored_adequacy(output), assess_stored_adequacy(output)
    assert [check.replicates.tolist() for check in first.checks] == [
        check.replicates.tolist() for check in second.checks
    ]
    assert max(abs(check.z_score) for check in first.checks) < 4
    assert "5 of the 8 taxa and 400 of the 600 sites" in read_report_text(api.report(output).parent)
    assert "Checked on" not in read_report_text(api.report(output, whole_data=True).parent)


def test_binary_characters_pass_and_fixed_multistate_are_skipped(tmp_path):
    """No cell is missing: the likelihood of +ASC is then exactly that of the simulation."""
    alignment = api.simulate(model="MK", taxa=8, sites=900, seed=1).alignment
    rows = (f">t{taxon}\n{''.join(row)}{taxon % 3}\n" for taxon, row in enumerate(alignment.codes.astype(str)))
    (tmp_path / "data.fasta").write_text("".join(rows))
    binary, ternary = assess_stored_adequacy(
        run_analysis(tmp_path / "data.fasta", "mk", 1, model="MK+ASC", generations=40_000, state_counts="character")
    )
    assert binary.site_count == binary.total_site_count < 900 and "observed number of states" in ternary.skip_reason
    assert [check.outcome for check in binary.checks] == ["passes", "cannot vary"]


def test_renumbered_characters_pass_under_a_mixture_over_state_counts(tmp_path):
    codes = api.simulate(model="MK+ASC", states=4, taxa=8, sites=300, seed=1).alignment.codes
    renumbered = np.array([np.unique(column, return_inverse=True)[1] for column in codes.T]).T.astype(str)
    (tmp_path / "data.fasta").write_text(
        "".join(f">t{taxon}\n{''.join(row)}\n" for taxon, row in enumerate(renumbered))
    )
    (result,) = assess_stored_adequacy(
        run_analysis(tmp_path / "data.fasta", "mk", 1, model="MK+ASC", generations=40_000)
    )
    assert result.site_count == 300 and [check.outcome for check in result.checks] == ["passes", "passes"]
    assert len(result.checks[0].replicates) == adequacy.REPLICATE_COUNT


def test_exception_in_one_check_does_not_abort_report(data, monkeypatch):
    output = run_analysis(data, "default", 1)
    with monkeypatch.context() as patch:
        patch.setattr(model_summary, "assess_model_adequacy", lambda *_: 1 / 0)
        text = read_report_text(api.report(output).parent)
    api.report(output)
    assert "ZeroDivisionError" in text and "No result is detectably sensitive" in text and "Consensus tree" in text


def test_statistics_match_hand_calculation():
    cells = np.array([[0, 0, 1, 2], [0, 0, 3, 14], [0, 0, 2, 2]], np.uint8)
    chi_square = chi2_contingency([[2, 1, 1, 0], [2, 0, 0, 1], [2, 0, 2, 0]]).statistic
    statistics = compute_alignment_statistics(cells, 4)
    assert statistics[:2] == pytest.approx([2 * np.log(1 / 2) + 2 * np.log(1 / 4), 6 / 4])
    assert check_composition(np.array([statistics.state_counts] * 3), "abc")[0].observed == pytest.approx(chi_square)
    complementary = np.array([[2, 2], [0, 1], [1, 0]], np.uint8)
    assert (
        compute_alignment_statistics(complementary, 2, is_unlabeled=True).multinomial
        == 0
        > compute_alignment_statistics(complementary, 2).multinomial
    )
