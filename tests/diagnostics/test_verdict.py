"""The stopping rule, on runs constructed to pass it or to fail it for one reason."""

import json

import numpy as np
import pytest
from posterior_helpers import (
    COLUMNS,
    TAXA,
    InMemoryRun,
    draw_random_trees,
    make_mixed_runs,
    make_posterior,
    make_run,
    simulate_autoregressive,
    simulate_two_state_chain,
)

from mcmcmc.diagnostics.monitor import ConvergenceMonitor
from mcmcmc.diagnostics.verdict import Verdict
from mcmcmc.samples import Column
from mcmcmc.summary.summary import Summary

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def assess_runs(runs, precision=0.02, **posterior_options):
    verdict = ConvergenceMonitor.from_posterior(make_posterior(runs, **posterior_options)).assess_convergence(precision)
    assert Verdict.from_dict(json.loads(json.dumps(verdict.to_dict(), allow_nan=False))) == verdict
    assert verdict.converged != bool(verdict.findings) and verdict.converged != bool(verdict.advice)
    return verdict


def get_failed_names(verdict):
    assert not verdict.converged
    return {criterion.name for criterion in verdict.criteria if not criterion.passed}


def format_verdict(verdict):
    return " ".join(verdict.format_text().split())


def test_well_mixed_runs_converge_with_short_burn_in(rng):
    verdict = assess_runs(make_mixed_runs(rng))
    assert verdict.converged and verdict.shortfall == 1
    assert max(verdict.burn_in) < 0.05 * 5000
    thresholds = {criterion.name: criterion.threshold for criterion in verdict.criteria}
    assert thresholds == {
        "samples": 125, "asdsf": 0.01, "split_error": 0.02, "topological_ess": 400,
        "psrf": 1.01, "ess_bulk": 400, "ess_tail": 400,
    }  # fmt: skip


def test_passing_verdict_equals_summary_verdict(rng):
    runs = make_mixed_runs(rng)
    assert assess_runs(runs) == Summary(make_posterior(runs)).verdict


def test_runs_on_different_peaks(rng):
    verdict = assess_runs(
        [make_run(rng, simulate_two_state_chain(rng, 3000, probability, 0)) for probability in (0.95, 0.95, 0.05, 0.95)]
    )
    assert get_failed_names(verdict) == {"asdsf", "split_error", "topological_ess"}
    assert "different peaks" in verdict.findings[0] and "run 3" in verdict.findings[0]
    assert "(A, B)" in format_verdict(verdict) and "heat" not in format_verdict(verdict)
    assert verdict.shortfall is None


def test_runs_that_agree_on_splits_but_not_on_tree_length(rng):
    runs = make_mixed_runs(rng, run_count=2)
    runs[1].values[:, 1] *= 10
    verdict = assess_runs(runs)
    assert get_failed_names(verdict) == {"psrf", "ess_bulk", "ess_tail"}
    assert "different peaks of tree_length" in verdict.findings[0]


@pytest.mark.parametrize("run_count", [1, 4])
@pytest.mark.parametrize("start", [0, 3500])
def test_frozen_run_is_detected(rng, run_count, start):
    runs = make_mixed_runs(rng, run_count=run_count)
    for array in (runs[-1].values, runs[-1].blocks[0].parents):
        array[start:] = array[start]
    verdict = assess_runs(runs)
    assert not verdict.converged and verdict.shortfall is None
    assert f"Run {run_count} is frozen" in verdict.findings[0]


@pytest.mark.parametrize("step", [0, 1])
def test_all_runs_frozen_is_detected(rng, step):
    verdict = assess_runs(
        [make_run(rng, np.zeros(1000, int), values=np.full((1000, 2), run * step + 0.1)) for run in (0, 1)]
    )
    assert not verdict.converged and "frozen" in verdict.findings[1]


def test_frozen_topologies_with_support_of_one_half(rng):
    verdict = assess_runs([make_run(rng, np.full(1000, run)) for run in (0, 1)])
    assert not verdict.converged and "topology is frozen" in verdict.findings[0]


def test_parameter_frozen_in_one_run_is_detected(rng):
    runs = make_mixed_runs(rng)
    runs[1].values[:, 1] = 2
    assert "Run 2 is partly frozen: tree_length" in assess_runs(runs).findings[0]


def test_drift_is_detected_and_burn_in_is_at_most_half(rng):
    runs = make_mixed_runs(rng, 1001)
    for number, run in enumerate(runs):
        run.values[:] += np.linspace((0, number), (200, number), 1001)
    verdict = assess_runs(runs)
    assert verdict.burn_in == (500,) * 4
    assert "log_likelihood has not reached a plateau" in verdict.findings[0] and "peaks" not in format_verdict(verdict)


def test_burn_in_removes_initial_transient(rng):
    runs = make_mixed_runs(rng)
    runs[2].values[:500, 0] -= np.linspace(500, 20, 500)
    verdict = assess_runs(runs)
    assert verdict.converged and 500 <= min(verdict.burn_in) <= max(verdict.burn_in) < 1250


def test_burn_in_does_not_hide_other_topology_mode(rng):
    runs = make_mixed_runs(rng)
    trapped_runs = [
        make_run(
            rng, np.append(np.zeros(2000, int), simulate_two_state_chain(rng, 3000, 0.7, 0)), values=runs[0].values
        )
    ]
    verdict = assess_runs(trapped_runs + runs[1:])
    assert verdict.burn_in == assess_runs(runs).burn_in
    assert "split_error" in get_failed_names(verdict)


def test_slow_parameter_is_named_with_shortfall(rng):
    runs = make_mixed_runs(rng)
    for run in runs:
        run.values[:, 1] = simulate_autoregressive(rng, 5000, 199 / 201)
    verdict = assess_runs(runs)
    assert "ess_bulk" in get_failed_names(verdict) <= {"psrf", "ess_bulk", "ess_tail"}
    assert "effective sample size of tree_length" in format_verdict(verdict)
    # The true ESS is 100, and its estimate is good to a factor of two.
    assert 2 < verdict.shortfall < 8


def test_one_run_is_compared_in_halves(rng):
    verdict = assess_runs(make_mixed_runs(rng, 40_000, run_count=1))
    assert verdict.converged and "one run" in format_verdict(verdict)
    verdict = assess_runs(
        [
            make_run(
                rng,
                np.append(simulate_two_state_chain(rng, 20_000, 0.6, 0), simulate_two_state_chain(rng, 20_000, 0.7, 0)),
            )
        ]
    )
    assert "asdsf" in get_failed_names(verdict) and "between the halves" in format_verdict(verdict)
    assert verdict.asdsf == pytest.approx(0.1 / np.sqrt(2) / 2, abs=0.006)


def test_sampling_from_the_prior(rng):
    taxa = [f"t{taxon}" for taxon in range(40)]
    runs = [InMemoryRun(rng.normal((0, 2), (0, 0.1), (1000, 2)), [draw_random_trees(rng, 40, 1000)]) for _ in range(4)]
    verdict = assess_runs(runs, taxa=taxa)
    assert verdict.converged and verdict.asdsf is None
    assert "no split reaches 0.1" in format_verdict(verdict) and "not assessed: log_likelihood" in format_verdict(
        verdict
    )


@pytest.mark.parametrize(("newick", "taxa"), [("((A,B),C,(D,(E,F)));", "ABCDEF"), ("(A,B,C);", "ABC")])
def test_constant_topology_converges(rng, newick, taxa):
    verdict = assess_runs([make_run(rng, np.zeros(1000, int), [newick], taxa=taxa) for _ in range(4)], taxa=taxa)
    assert verdict.converged and verdict.topological_ess is None


@pytest.mark.parametrize("lengths", [(0,), (1,), (0, 0), (0, 900), (1, 1), (3, 3), (5, 9), (8,), (120, 120, 120, 120)])
def test_too_few_samples(rng, lengths):
    verdict = assess_runs([make_run(rng, np.zeros(length, int)) for length in lengths])
    assert "samples" in get_failed_names(verdict) and "too few samples" in format_verdict(verdict)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("rows", [slice(4001, 4002), slice(None)])
def test_non_finite_values_are_detected(rng, value, rows):
    runs = make_mixed_runs(rng)
    runs[0].values[rows, 0] = value
    verdict = assess_runs(runs)
    assert not verdict.converged and "log_likelihood are infinite or undefined" in verdict.findings[0]


def test_prior_terms_are_not_assessed(rng):
    runs = make_mixed_runs(rng)
    runs[0].values[:, 1] = -np.inf
    assert assess_runs(runs, columns=(COLUMNS[0], Column("log_prior.topology", "term"))).converged


@pytest.mark.parametrize(("probabilities", "should_pass"), [((0.01,) * 4, True), ((0.3, 0.3, 0.3, 0.5), False)])
def test_discrete_columns_are_assessed_by_probabilities(rng, probabilities, should_pass):
    runs = make_mixed_runs(rng)
    for run, probability in zip(runs, probabilities, strict=True):
        run.values[:, 1] = simulate_two_state_chain(rng, 5000, probability, 0.99 if should_pass else 0)
    verdict = assess_runs(runs, columns=(COLUMNS[0], Column("matrix", "discrete", ("WAG", "JTT", "LG"))))
    assert verdict.converged if should_pass else get_failed_names(verdict) == {"discrete_error"}
    assert "matrix = " in format_verdict(verdict)


def test_unequal_runs_and_runs_without_trees(rng):
    runs = [make_run(rng, simulate_two_state_chain(rng, length, 0.7, 0)) for length in (3000, 20_000, 7777)]
    assert assess_runs(runs).converged
    verdict = assess_runs([InMemoryRun(run.values, []) for run in runs], taxa=())
    assert verdict.converged and "no trees" in format_verdict(verdict)


def test_verdict_is_independent_of_batching_and_earlier_checks(rng):
    taxa = [*TAXA, "G", "H", "I"]
    runs = [InMemoryRun(rng.normal(size=(900, 2)), [draw_random_trees(rng, 9, 900)]) for _ in range(3)]
    monitor = ConvergenceMonitor(taxa, COLUMNS, 3)
    for rows in (slice(0, 1), slice(1, 77), slice(77, 601), "thin", slice(601, 900)):
        if rows == "thin":
            monitor.thin_samples()
            continue
        for index in (2, 0, 1):
            monitor.add_draws(index, runs[index].get_draws(rows))
        monitor.assess_convergence(0.02)
    retained_draws = [run.get_draws([*range(1, 601, 2), *range(601, 900)]) for run in runs]
    assert monitor.assess_convergence(0.02) == assess_runs(
        [InMemoryRun(draws.values, [draws.trees]) for draws in retained_draws], taxa=taxa
    )
