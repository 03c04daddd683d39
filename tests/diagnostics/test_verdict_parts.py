"""The two parts of the verdict, and the advice that follows from them."""

from dataclasses import replace

import numpy as np
import pytest
from posterior_helpers import (
    InMemoryRun,
    make_mixed_runs,
    make_posterior,
    make_run,
    simulate_autoregressive,
    simulate_two_state_chain,
)

from analysis import jobs
from mcmcmc import api
from mcmcmc.diagnostics.advice import AdviceContext, iter_advice
from mcmcmc.diagnostics.failures import ConvergenceFailure
from mcmcmc.diagnostics.monitor import ConvergenceMonitor
from mcmcmc.diagnostics.verdict import Criterion, Verdict
from mcmcmc.samples import Column
from mcmcmc.summary.summary import Summary
from mcmcmc.summary.tables import format_parameter_cells

ROOTED_NEWICKS = ("(((A,C),B),(D,(E,F)));", "(((A,B),C),(D,(E,F)));")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def get_parts(posterior):
    verdict = Summary(posterior, stop_on="parameters").verdict
    assert verdict.converged == (verdict.parameters_converged and verdict.topology_converged)
    assert verdict.is_target_met == verdict.parameters_converged
    return verdict.parameters_converged, verdict.topology_converged


def make_runs_on_two_peaks(rng, **options):
    return [make_run(rng, simulate_two_state_chain(rng, 10_000, p, 0), **options) for p in (0.95, 0.95, 0.05, 0.95)]


def test_slow_topology_fails_only_the_tree(rng):
    posterior = make_posterior([make_run(rng, simulate_two_state_chain(rng, 5000, 0.5, 0.99)) for _ in range(4)])
    assert get_parts(posterior) == (True, False)
    default_verdict, parameter_verdict = Summary(posterior).verdict, Summary(posterior, stop_on="parameters").verdict
    assert not default_verdict.is_target_met and "--stop-on parameters" in default_verdict.advice[-1]
    assert default_verdict.shortfall > 1 == parameter_verdict.shortfall
    assert "NOT CONVERGED" in parameter_verdict.headline


def test_slow_parameter_fails_only_the_parameters(rng):
    runs = make_mixed_runs(rng)
    for run in runs:
        run.values[:, 1] = simulate_autoregressive(rng, 5000, 0.99)
    assert get_parts(make_posterior(runs)) == (False, True)


def test_peaks_fail_the_parameters_only_if_they_shift_one(rng):
    runs = make_runs_on_two_peaks(rng)
    assert get_parts(make_posterior(runs)) == (True, False)
    # 0.13 standard deviations, which the PSRF and the ESS both accept.
    runs[2].values[:, 1] += 0.013
    assert all(item.passed for item in Summary(make_posterior(runs), stop_on="parameters").verdict.required_criteria)
    assert get_parts(make_posterior(runs)) == (False, False)


def test_peaks_of_a_time_tree_fail_the_dates(rng):
    runs = make_runs_on_two_peaks(rng, newicks=ROOTED_NEWICKS)
    assert get_parts(replace(make_posterior(runs), rooted=True)) == (False, False)


def test_verdict_and_parameter_table_round_the_ess_alike(rng):
    parameter = replace(Summary(make_posterior(make_mixed_runs(rng))).parameters[0], ess_bulk=399.7)
    criterion = Criterion("ess_bulk", "", 399.7, 400, False, False)
    assert format_parameter_cells(parameter)[4] == criterion.formatted_value == "399"


def format_advice(context, slow_column="", failure_kind=None):
    criterion = Criterion("ess_bulk", "", 20, 400, False, False, slow_column)
    verdict = Verdict(False, (criterion,), (1000,), (0,), shortfall=20)
    failures = [ConvergenceFailure(failure_kind, "")] if failure_kind else []
    return " ".join(iter_advice(verdict, failures, context))


@pytest.mark.parametrize(
    ("model", "column", "expected_remedy"),
    [
        ("GTR+I+G4", "gamma_shape", "drop +I"),
        ("GTR+I+G4", "pinvar", "drop +I"),
        ("GTR+G4", "gamma_shape", "narrower prior"),
        ("HKY+I", "pinvar", "narrower prior"),
        ("HKY+I+G4", "kappa", "narrower prior"),
        ("GTR+I+G4", "rate_ac", "Try HKY"),
        ("GTR+I+G4", "log_likelihood", None),
    ],
)
def test_remedy_for_a_slow_parameter_fits_the_model(model, column, expected_remedy):
    advice = format_advice(AdviceContext(api.check(jobs.PRIMATES, model=model).analysis), column)
    remedies = [remedy for remedy in ("drop +I", "Try HKY", "narrower prior") if remedy in advice]
    assert remedies == [expected_remedy] * bool(expected_remedy)


def test_only_other_programs_are_told_to_add_heat():
    assert "nchains" in format_advice(AdviceContext(external_program="MrBayes"), failure_kind="peaks")
    beast_advice = format_advice(AdviceContext(external_program="BEAST"), failure_kind="peaks")
    assert "heated chains" in beast_advice and "nchains" not in beast_advice and "--" not in beast_advice
    assert "start again" not in format_advice(AdviceContext(), failure_kind="peaks").lower()


def test_remedy_for_a_frozen_run_names_only_settings_that_apply():
    analysis = api.check(jobs.PRIMATES).analysis
    advice = format_advice(AdviceContext(analysis), failure_kind="frozen")
    assert "float_bits" in advice and "move_weights" not in advice
    advice = format_advice(AdviceContext(replace(analysis, float_bits=64, move_weights={"x": 0})), "", "frozen")
    assert "float_bits" not in advice and "move_weights" in advice


@pytest.mark.parametrize("is_mean_slow", [True, False])
def test_one_slow_column_among_many_is_found(rng, is_mean_slow):
    values = rng.normal(size=(4, 500, 300))
    if is_mean_slow:
        values[..., 200] = [simulate_autoregressive(rng, 500, 0.9) for _ in range(4)]
    else:
        # Alternating signs hide a difference in scale from the batch means that choose which columns to assess first.
        values[..., 200] = np.abs(values[..., 200]) * np.resize([1, -1], 500) * np.array([[1], [1], [1], [3]])
    columns = [Column(f"p{index}") for index in range(300)]
    posterior = make_posterior([InMemoryRun(run, []) for run in values], columns, taxa=())
    verdict = ConvergenceMonitor.from_posterior(posterior).assess_convergence(0.02)
    assert {criterion.detail for criterion in verdict.criteria if not criterion.passed} == {"p200"}
    assert verdict.parameters_converged is False and verdict.topology_converged is None
