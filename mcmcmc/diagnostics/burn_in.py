"""The automatic choice of the burn-in."""

from collections.abc import Sequence

import numpy as np

from mcmcmc.diagnostics.series import FloatArray, select_spaced_indices
from mcmcmc.samples import Column

_MAX_TRACE_POINTS = 512


def find_primary_column(names: Sequence[str]) -> int:
    """Return the index in `names` of the column that best shows stationarity: the log likelihood, or else the first."""
    return names.index("log_likelihood") if "log_likelihood" in names else 0


def choose_burn_in(runs: Sequence[FloatArray], columns: Sequence[Column]) -> tuple[int, ...]:
    """Return the number of samples to discard from each of `runs`, which are [sample, column] arrays.

    It is the time that the slowest column of any run takes to first cross the median of that run's second half, and at
    most half of the run. The primary column's time is doubled, because it is a proxy for the tree. Each time depends on
    no other run, split or criterion, so the rule cannot select a window that passes by coincidence.
    """
    names = [column.name for column in columns if column.kind == "continuous"]
    column_indices = [index for index, column in enumerate(columns) if column.kind == "continuous"]
    if not column_indices:
        return tuple(len(run) // 4 for run in runs)
    safety_factors = np.ones(len(column_indices), np.int64)
    safety_factors[find_primary_column(names)] = 2
    burn_in = 0
    for run in runs:
        if len(run) > 1:
            sample_indices = select_spaced_indices(len(run), _MAX_TRACE_POINTS)
            trace = run[sample_indices][:, column_indices]
            second_half = np.sort(trace[len(trace) // 2 :], axis=0)
            median = second_half[len(second_half) // 2]
            has_crossed = np.logical_or.accumulate(trace <= median) & np.logical_or.accumulate(trace >= median)
            burn_in = max(burn_in, int((sample_indices[has_crossed.argmax(axis=0)] * safety_factors).max()))
    return tuple(min(burn_in, len(run) // 2) for run in runs)
