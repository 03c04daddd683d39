"""Detection of specific convergence failures: frozen runs, drift, runs on different peaks and non-finite values."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.names import format_name_list
from mcmcmc.diagnostics.burn_in import find_primary_column
from mcmcmc.diagnostics.sample_statistics import SampleStatistics
from mcmcmc.diagnostics.series import FloatArray, is_constant

_MIN_SAMPLES = 20
_MIN_MODE_SEPARATION = 0.5


@dataclass(frozen=True)
class ConvergenceFailure:
    """A failure of one `kind`, with a `message` for the user that names the runs and parameters.

    `is_topological` marks a failure that was found in the splits alone, and so may not affect the parameters.
    """

    kind: Literal["not-finite", "frozen", "drifting", "peaks"]
    message: str
    is_topological: bool = False


def find_failures(statistics: SampleStatistics) -> list[ConvergenceFailure]:
    """Return any non-finite values, and the first that applies of frozen runs, drift and different peaks."""
    failures = []
    if statistics.non_finite_names:
        failures.append(
            ConvergenceFailure(
                "not-finite",
                f"Some values of {format_name_list(statistics.non_finite_names)} are infinite or undefined.",
            )
        )
    if statistics.thinned_draws.shape[2] >= _MIN_SAMPLES:
        # Runs that are frozen or still climbing differ too, but not because the posterior has several peaks.
        has_drift = _detect_drift(statistics.thinned_draws)
        failures += (
            [*_find_frozen_runs(statistics)]
            or [*_find_drifting_runs(statistics, has_drift)]
            or [*_find_topology_modes(statistics), *_find_parameter_modes(statistics, has_drift)]
        )
    return failures


def _format_group_name(statistics: SampleStatistics, group: int | np.integer) -> str:
    """Name a `group` of samples: a run, or a half of the only run."""
    return f"run {group + 1}" if len(statistics.retained_values) > 1 else ("the first half", "the second half")[group]


def _find_frozen_runs(statistics: SampleStatistics) -> Iterator[ConvergenceFailure]:
    """Yield the runs that are constant in their last quarter, or in a parameter that varies in other runs."""
    draws = statistics.thinned_draws
    if not len(draws):
        return
    is_constant_in_run = is_constant(draws)
    is_constant_at_end = is_constant(draws[..., -max(_MIN_SAMPLES, draws.shape[2] // 4) :])
    is_variable = ~is_constant(draws.reshape(len(draws), -1))
    for run, topologies in enumerate(statistics.topology_keys):
        last_topologies = topologies[-max(_MIN_SAMPLES, len(topologies) // 4) :]
        frozen_names = [
            statistics.continuous_names[column] for column in np.flatnonzero(is_constant_in_run[:, run] & is_variable)
        ]
        if is_constant_at_end[:, run].all() and (last_topologies == last_topologies[:1]).all():
            yield ConvergenceFailure(
                "frozen",
                f"Run {run + 1} is frozen: its latest samples are all the same. "
                "Its support values reflect that one state, not the posterior.",
            )
        elif frozen_names:
            yield ConvergenceFailure(
                "frozen", f"Run {run + 1} is partly frozen: {format_name_list(frozen_names)} never changed in it."
            )


def _detect_drift(draws: FloatArray) -> NDArray[np.bool_]:
    """Return, as [column, run], whether the central 80% intervals of the first and last quarters are disjoint.

    `draws` is [column, run, draw].
    """
    quarter_length = draws.shape[2] // 4
    quarters = np.sort([draws[..., :quarter_length], draws[..., -quarter_length:]])
    return quarters[..., quarter_length // 10].max(axis=0) > quarters[..., -1 - quarter_length // 10].min(axis=0)


def _find_drifting_runs(statistics: SampleStatistics, has_drift: NDArray[np.bool_]) -> Iterator[ConvergenceFailure]:
    """Yield a failure if the primary column drifts in any run. `has_drift` is [column, run]."""
    if not statistics.continuous_names:
        return
    column = find_primary_column(statistics.continuous_names)
    if run_names := [f"run {run + 1}" for run in np.flatnonzero(has_drift[column])]:
        yield ConvergenceFailure(
            "drifting",
            f"The trace of {statistics.continuous_names[column]} has "
            f"not reached a plateau in {format_name_list(run_names)}.",
        )


def _find_topology_modes(statistics: SampleStatistics) -> Iterator[ConvergenceFailure]:
    """Yield a failure if a split's frequency differs by over `_MIN_MODE_SEPARATION` between runs in every quarter."""
    if not statistics.has_trees:
        return
    splits = statistics.splits
    conflicting_rows = np.flatnonzero(splits.separation > _MIN_MODE_SEPARATION)
    if len(conflicting_rows):
        row = int(splits.separation.argmax())
        frequencies = splits.by_group[:, row]
        highest_group, lowest_group = frequencies.argmax(), frequencies.argmin()
        details = f" They disagree on {len(conflicting_rows)} splits in all." if len(conflicting_rows) > 1 else ""
        frozen_runs = [
            f"run {number}" for number, run in enumerate(statistics.topology_keys, 1) if (run == run[0]).all()
        ]
        details += (
            f" The topology is frozen, and never changed, in {format_name_list(frozen_runs)}." if frozen_runs else ""
        )
        yield ConvergenceFailure(
            "peaks",
            f"The {'runs' if len(statistics.retained_values) > 1 else 'halves of the run'} are on different peaks: "
            f"{splits.format_label(row)} is in {frequencies[highest_group]:.0%} of the trees "
            f"of {_format_group_name(statistics, highest_group)} "
            f"and {frequencies[lowest_group]:.0%} of those of {_format_group_name(statistics, lowest_group)}.{details}",
            is_topological=True,
        )


def _find_parameter_modes(statistics: SampleStatistics, has_drift: NDArray[np.bool_]) -> Iterator[ConvergenceFailure]:
    """Yield a failure if two runs have disjoint central 90% intervals in a column that drifts in no run."""
    sorted_draws = np.sort(statistics.thinned_draws, axis=2)
    draw_count = sorted_draws.shape[2]
    low, median, high = (
        sorted_draws[..., draw_count // 20],
        sorted_draws[..., draw_count // 2],
        sorted_draws[..., -1 - draw_count // 20],
    )
    disjoint_columns = np.flatnonzero(
        (low.max(axis=1) > high.min(axis=1)) & ~is_constant(median) & ~has_drift.any(axis=1)
    )
    if len(disjoint_columns):
        names = [statistics.continuous_names[column] for column in disjoint_columns]
        medians = median[disjoint_columns[0]]
        lowest_run, highest_run = medians.argmin(), medians.argmax()
        yield ConvergenceFailure(
            "peaks",
            f"The runs are on different peaks of {format_name_list(names)}: "
            f"the median of {names[0]} is {medians[lowest_run]:.6g} "
            f"in run {lowest_run + 1} and {medians[highest_run]:.6g} in run {highest_run + 1}, "
            "and their values barely overlap.",
        )
