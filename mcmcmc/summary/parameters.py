"""Posterior summaries of the parameters."""

import math
from dataclasses import dataclass, field

import numpy as np

from mcmcmc.diagnostics.sample_statistics import SampleStatistics
from mcmcmc.diagnostics.series import FloatArray


@dataclass(frozen=True)
class ParameterSummary:
    """One parameter's statistics over all runs, after burn-in. Undefined values, such as a constant's ESS, are NaN.

    For a discrete parameter, `probabilities` maps each level or value to its probability and standard error.
    """

    name: str
    kind: str
    mean: float
    variance: float
    median: float
    hpd95: tuple[float, float]
    ess_bulk: float
    ess_tail: float
    psrf: float
    probabilities: dict[str, tuple[float, float]] = field(default_factory=dict)


def compute_median_and_hpd(values: FloatArray) -> tuple[float, float, float]:
    """Return the median of `values`, and the limits of the shortest interval that contains 95% of them."""
    if not len(values) or np.isnan(values).any():
        return math.nan, math.nan, math.nan
    sorted_values, value_count = np.sort(values), len(values)
    span = int(0.95 * value_count)
    with np.errstate(invalid="ignore"):
        widths = sorted_values[span:] - sorted_values[: value_count - span]
        start = np.fmin(widths, np.inf).argmin()
        median = (sorted_values[(value_count - 1) // 2] + sorted_values[value_count // 2]) / 2
    return float(median), float(sorted_values[start]), float(sorted_values[start + span])


def summarize_parameters(statistics: SampleStatistics) -> list[ParameterSummary]:
    """Return a summary of each column except the prior terms, in the columns' order."""
    discrete_columns = statistics.find_columns("discrete")
    diagnostics = dict(zip(statistics.find_columns("continuous"), statistics.psrf_and_ess.T.tolist(), strict=True))
    diagnostics |= zip(
        discrete_columns, statistics.compute_column_psrf_and_ess(discrete_columns).T.tolist(), strict=True
    )
    summaries = []
    for index, (psrf, ess_bulk, ess_tail) in sorted(diagnostics.items()):
        column = statistics.columns[index]
        values = np.concatenate([run[:, index] for run in statistics.retained_values])
        median, low, high = compute_median_and_hpd(values)
        with np.errstate(invalid="ignore", over="ignore"):
            mean, variance = float(values.mean()), float(values.var(ddof=1)) if len(values) > 1 else math.nan
        summary = ParameterSummary(
            column.name, column.kind, mean, variance, median, (low, high), ess_bulk, ess_tail, psrf
        )
        if index in discrete_columns:
            states, estimates = statistics.discrete_estimates[column.name]
            pairs = zip(estimates.probability.tolist(), estimates.error.tolist(), strict=True)
            summary.probabilities.update(zip(states, pairs, strict=True))
        summaries.append(summary)
    return summaries
