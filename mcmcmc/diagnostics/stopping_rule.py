"""The stopping rule: its criteria, and the verdict that follows from them."""

import math
from dataclasses import replace

import numpy as np

from mcmcmc.diagnostics import explanation
from mcmcmc.diagnostics.advice import AdviceContext, iter_advice
from mcmcmc.diagnostics.failures import ConvergenceFailure, find_failures
from mcmcmc.diagnostics.peak_effects import do_peaks_affect_parameters
from mcmcmc.diagnostics.probabilities import MIN_ASDSF_FREQUENCY, compute_asdsf
from mcmcmc.diagnostics.sample_statistics import SampleStatistics
from mcmcmc.diagnostics.series import FloatArray
from mcmcmc.diagnostics.verdict import Criterion, Verdict

DEFAULT_PRECISION = 0.02
MAX_PSRF = 1.01
MIN_ESS = 400
MIN_SAMPLES = 500
MIN_SAMPLES_PER_RUN = 100
_MIN_DIAGNOSTIC_SAMPLES = 4


def apply_stopping_rule(
    statistics: SampleStatistics, use_all_draws: bool, stop_on: str = "all", context: AdviceContext | None = None
) -> Verdict:
    """Evaluate every criterion on `statistics`, and return the verdict, with advice that fits `context`.

    Unless `use_all_draws`, PSRF and ESS come from thinned draws, at first of only the slowest columns. They are
    recomputed from all draws only to confirm that the target of `stop_on` is met.
    """
    shortest_length = min(len(run) for run in statistics.retained_values)
    min_length = max(MIN_SAMPLES_PER_RUN, math.ceil(MIN_SAMPLES / len(statistics.retained_values)))
    sample_criterion = _check_at_least("samples", "Samples per run after burn-in", shortest_length, min_length)
    verdict = Verdict(
        False,
        (sample_criterion,),
        statistics.sample_counts,
        statistics.burn_in,
        findings=(explanation.TOO_FEW_SAMPLES,),
        parameters_converged=False,
        topology_converged=False if statistics.taxa else None,
        stop_on=stop_on,
        has_dates=statistics.history.table.rooted,
    )
    target_failures: list[ConvergenceFailure] = []
    if shortest_length >= _MIN_DIAGNOSTIC_SAMPLES:
        verdict, target_failures = _assess_parts(statistics, verdict, use_all_draws)
    return replace(verdict, advice=tuple(iter_advice(verdict, target_failures, context or AdviceContext())))


def _assess_parts(
    statistics: SampleStatistics, verdict: Verdict, use_all_draws: bool
) -> tuple[Verdict, list[ConvergenceFailure]]:
    """Complete `verdict`, which has only the sample count's criterion. Also return failures that block its target."""
    failures = find_failures(statistics)
    parameter_failures = [
        failure for failure in failures if not failure.is_topological or do_peaks_affect_parameters(statistics)
    ]
    target_failures = failures if verdict.stop_on == "all" else parameter_failures
    tree_criteria = [*verdict.criteria, *_check_trees(statistics)]
    other_criteria = (*tree_criteria, *_check_discrete_parameters(statistics))

    def assess_with(psrf_and_ess: FloatArray) -> Verdict:
        criteria = (*other_criteria, *_check_continuous_parameters(statistics, psrf_and_ess))
        failed_criteria = [criterion for criterion in criteria if not criterion.passed]
        return replace(
            verdict,
            converged=not failed_criteria and not failures,
            criteria=criteria,
            parameters_converged=not parameter_failures and all(item.is_topological for item in failed_criteria),
        )

    verdict = assess_with(statistics.psrf_and_ess if use_all_draws else statistics.screened_psrf_and_ess)
    if verdict.parameters_converged and not use_all_draws:
        verdict = assess_with(statistics.thinned_psrf_and_ess)
    if verdict.is_target_met:
        verdict = assess_with(statistics.psrf_and_ess)
    values = {criterion.name: criterion.value for criterion in verdict.criteria}
    has_tree_converged = not failures and all(criterion.passed for criterion in tree_criteria)
    return replace(
        verdict,
        topology_converged=has_tree_converged if statistics.has_trees else None,
        asdsf=values.get("asdsf"),
        topological_ess=values.get("topological_ess"),
        shortfall=_estimate_shortfall(verdict.required_criteria, target_failures),
        findings=tuple(explanation.iter_findings(statistics, verdict.criteria, failures)),
        notes=tuple(explanation.iter_notes(statistics)),
    ), target_failures


def _check_at_most(name: str, label: str, value: float | None, threshold: float, detail: str = "") -> Criterion:
    return Criterion(name, label, value, threshold, True, value is None or value <= threshold, detail)


def _check_at_least(name: str, label: str, value: float | None, threshold: float, detail: str = "") -> Criterion:
    return Criterion(name, label, value, threshold, False, value is None or value >= threshold, detail)


def _check_trees(statistics: SampleStatistics) -> list[Criterion]:
    """Return the criteria on the ASDSF, the splits' standard errors and the topological ESS."""
    if not statistics.has_trees:
        return []
    splits, precision = statistics.splits, statistics.precision
    asdsf = compute_asdsf(splits.by_group)
    asdsf_detail = f"no split reaches {MIN_ASDSF_FREQUENCY:g}" if asdsf is None else ""
    error = float(splits.error.max(initial=0))
    worst_split = splits.format_label(int(splits.error.argmax()), limit=3) if error else ""
    ess_detail = "one topology throughout" if splits.joint_ess is None else ""
    # A coarser precision needs fewer trees. A finer one is enforced by the standard errors.
    min_ess = round(MIN_ESS * min(1, DEFAULT_PRECISION / precision) ** 2)
    return [
        _check_at_most("asdsf", "ASDSF", asdsf, precision / 2, asdsf_detail),
        _check_at_most("split_error", "Largest split standard error", error, precision, worst_split),
        _check_at_least("topological_ess", "Topological ESS", splits.joint_ess, min_ess, ess_detail),
    ]


def _check_discrete_parameters(statistics: SampleStatistics) -> list[Criterion]:
    """Return the criterion on the standard errors of the discrete values' probabilities, if there are any."""
    errors = [
        (float(error), f"{name} = {value}")
        for name, (values, estimates) in statistics.discrete_estimates.items()
        for value, error in zip(values, estimates.error, strict=True)
    ]
    if not errors:
        return []
    error, worst_label = max(errors)
    return [
        _check_at_most("discrete_error", "Largest discrete standard error", error, statistics.precision, worst_label)
    ]


def _check_continuous_parameters(statistics: SampleStatistics, psrf_and_ess: FloatArray) -> list[Criterion]:
    """Return the criteria on `psrf_and_ess`, [statistic, column].

    A column without a PSRF is skipped: it is constant, or is reported as a `ConvergenceFailure`.
    """
    defined_columns = np.flatnonzero(~np.isnan(psrf_and_ess[0]))
    if not len(defined_columns):
        return []
    psrf, ess_bulk, ess_tail = psrf_and_ess[:, defined_columns]
    names = [statistics.continuous_names[column] for column in defined_columns]
    psrf_criterion = _check_at_most("psrf", "Largest PSRF", float(psrf.max()), MAX_PSRF, names[psrf.argmax()])
    # Runs that are constant at different values give an infinite PSRF, or a huge one after rounding.
    if psrf.max() > 1e6:
        psrf_criterion = replace(psrf_criterion, value=None, detail=f"infinite for {psrf_criterion.detail}")
    return [
        psrf_criterion,
        _check_at_least("ess_bulk", "Smallest bulk ESS", float(ess_bulk.min()), MIN_ESS, names[ess_bulk.argmin()]),
        _check_at_least("ess_tail", "Smallest tail ESS", float(ess_tail.min()), MIN_ESS, names[ess_tail.argmin()]),
    ]


def _estimate_shortfall(criteria: list[Criterion], failures: list[ConvergenceFailure]) -> float | None:
    """Return the factor by which the runs must be extended, or None if it cannot be estimated.

    Counts and ESS are proportional to the run length. Squared errors and PSRF^2 - 1 are inversely proportional.
    """
    if any(failure.kind != "drifting" for failure in failures):
        return None
    factor = 1.0
    for criterion in (criterion for criterion in criteria if not criterion.passed):
        if criterion.value is None:
            return None
        asymptote = 1 if criterion.name == "psrf" else 0
        if criterion.at_most:
            factor = max(factor, (criterion.value**2 - asymptote) / (criterion.threshold**2 - asymptote))
        else:
            factor = max(factor, criterion.threshold / criterion.value)
    return factor
