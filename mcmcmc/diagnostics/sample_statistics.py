"""The statistics that the stopping rule and the summaries compute from the samples after burn-in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.names import format_name_list
from mcmcmc.diagnostics.indicator_trace import IndicatorTrace
from mcmcmc.diagnostics.probabilities import MIN_ASDSF_FREQUENCY, ProbabilityEstimates, estimate_probabilities
from mcmcmc.diagnostics.series import FloatArray, compute_batch_variance_ratio, compute_psrf_and_ess, stack_runs
from mcmcmc.diagnostics.split_table import SplitTable
from mcmcmc.diagnostics.tree_history import TreeHistory
from mcmcmc.samples import Column

MIN_SPLIT_FREQUENCY = 0.01
_MIN_SPLITS = 100
_SPLITS_PER_TAXON = 10
_MIN_VALUE_FREQUENCY = 0.001
_THINNED_DRAW_COUNT = 2048
_MIN_THINNED_DRAWS_PER_RUN = 256
_SCREENED_COLUMN_COUNT = 100
_VALUES_PER_BLOCK = 1 << 18


@dataclass(frozen=True, eq=False)
class SplitEstimates(ProbabilityEstimates):
    """Probability estimates for the splits with these `ids` in `table`, whose taxa have the names `taxa`."""

    ids: NDArray[np.int64]
    table: SplitTable
    taxa: tuple[str, ...]

    @property
    def rooted(self) -> bool:
        return self.table.rooted

    @cached_property
    def members(self) -> NDArray[np.bool_]:
        """[split, taxon]: the clade if `rooted`, and otherwise the side without taxon 0. It is large for many taxa."""
        return self.table.unpack_members(self.ids)

    def list_side(self, row: int) -> list[int]:
        """Return the taxon indices of the clade at index `row`, or of the smaller side of an unrooted split."""
        members = self.table.list_members(self.ids[row])
        is_smaller = self.rooted or 2 * len(members) <= len(self.taxa)
        return list((members if is_smaller else np.delete(np.arange(len(self.taxa)), members)).tolist())

    def list_taxa(self, row: int) -> list[str]:
        """Return the names of the taxa in `list_side` for the index `row`."""
        return [self.taxa[taxon] for taxon in self.list_side(row)]

    def format_label(self, row: int, limit: int = 4) -> str:
        """Return the taxa of the split at index `row` in parentheses, abbreviated to `limit` items."""
        return f"({format_name_list(self.list_taxa(row), limit)})"


@dataclass(frozen=True, eq=False)
class SampleStatistics:
    """A view of a monitor's samples, valid until the monitor changes. Each statistic is computed on first use.

    `values` has a [sample, column] array for each run, including its first `burn_in[run]` samples. `precision` is the
    target standard error of split probabilities.
    """

    taxa: tuple[str, ...]
    columns: tuple[Column, ...]
    values: Sequence[FloatArray]
    history: TreeHistory
    burn_in: tuple[int, ...]
    precision: float

    @cached_property
    def sample_counts(self) -> tuple[int, ...]:
        return tuple(len(run) for run in self.values)

    @cached_property
    def retained_values(self) -> list[FloatArray]:
        """Each run's [sample, column] values after burn-in."""
        return [run[start:] for run, start in zip(self.values, self.burn_in, strict=True)]

    @property
    def has_trees(self) -> bool:
        return any(self.history.sample_counts)

    def find_columns(self, kind: str) -> list[int]:
        """Return the indices of the columns of this `kind`."""
        return [index for index, column in enumerate(self.columns) if column.kind == kind]

    @cached_property
    def continuous_names(self) -> list[str]:
        """The names of the continuous columns, in the order of `thinned_draws` and `psrf_and_ess`."""
        return [self.columns[index].name for index in self.find_columns("continuous")]

    @cached_property
    def thinned_draws(self) -> FloatArray:
        """A bounded number of draws, as [column, run, draw], which bounds the cost of a convergence check."""
        limit = max(_THINNED_DRAW_COUNT // len(self.retained_values), _MIN_THINNED_DRAWS_PER_RUN)
        return stack_runs(self.retained_values, limit)[self.find_columns("continuous")]

    @cached_property
    def screened_psrf_and_ess(self) -> FloatArray:
        """`thinned_psrf_and_ess` for the columns that appear to mix most slowly, and NaN for the others."""
        draws = self.thinned_draws
        if len(draws) <= _SCREENED_COLUMN_COUNT:
            return self.thinned_psrf_and_ess
        columns = np.argsort(-compute_batch_variance_ratio(draws), kind="stable")[:_SCREENED_COLUMN_COUNT]
        result = np.full((3, len(draws)), np.nan)
        result[:, columns] = compute_psrf_and_ess(draws[columns])
        return result

    @cached_property
    def thinned_psrf_and_ess(self) -> FloatArray:
        """`psrf_and_ess` computed from `thinned_draws`. Thinning loses information, so the ESS tends to be lower."""
        return compute_psrf_and_ess(self.thinned_draws)

    @cached_property
    def psrf_and_ess(self) -> FloatArray:
        """PSRF, bulk ESS and tail ESS, as [statistic, column]."""
        return self.compute_column_psrf_and_ess(self.find_columns("continuous"))

    def compute_column_psrf_and_ess(self, columns: list[int]) -> FloatArray:
        """Return [statistic, column] for the indices `columns`, from all draws. Blocks of columns limit the memory."""
        runs = [run for run in self.retained_values if len(run)]
        block_size = max(1, _VALUES_PER_BLOCK // max(1, sum(map(len, runs))))
        results = [
            compute_psrf_and_ess(stack_runs([run[:, columns[start : start + block_size]] for run in runs]))
            for start in range(0, len(columns), block_size)
        ]
        return np.concatenate([np.empty((3, 0)), *results], axis=1)

    @cached_property
    def non_finite_names(self) -> list[str]:
        """The names of the columns, other than prior terms, that contain an infinite value or NaN."""
        non_finite_runs = [run for run in self.retained_values if not np.isfinite(run).all()]
        return [
            column.name
            for index, column in enumerate(self.columns)
            if column.kind != "term" and not all(np.isfinite(run[:, index]).all() for run in non_finite_runs)
        ]

    @cached_property
    def split_counts(self) -> NDArray[np.int64]:
        """The number of trees after burn-in with each split of the table, as [run, split]."""
        return self.history.count_splits(self.burn_in)

    def count_table_splits(self) -> NDArray[np.int64]:
        """Return the totals of `split_counts` over the runs, with 0 for each split that the table has gained since."""
        counts = self.split_counts.sum(axis=0)
        return np.pad(counts, (0, self.history.table.size - len(counts)))

    @cached_property
    def splits(self) -> SplitEstimates:
        """The splits that the stopping rule assesses, most probable first.

        A split's standard error is at most about its probability, so rare splits always meet the precision. Their
        number is limited in proportion to the taxa, but includes every split that the ASDSF may need.
        """
        lengths = np.array([[len(run)] for run in self.retained_values])
        counts = self.split_counts.sum(axis=0)

        def reaches_frequency(frequency: float) -> NDArray[np.bool_]:
            return np.logical_or.reduce(self.split_counts / np.maximum(1, lengths) >= frequency)

        def find_most_frequent(counts: NDArray[np.int64], limit: int) -> NDArray[np.int64]:
            min_count = np.partition(counts, -limit)[-limit] if len(counts) > limit else 1
            return self.history.rank_splits(np.flatnonzero(counts >= max(1, min_count)), counts)[:limit]

        # A single run is compared in halves, and a split may reach the ASDSF's minimum frequency in only one.
        is_selected = reaches_frequency(MIN_ASDSF_FREQUENCY if len(lengths) > 1 else MIN_ASDSF_FREQUENCY / 3)
        is_frequent = reaches_frequency(min(MIN_SPLIT_FREQUENCY, self.precision / 2))
        is_selected[find_most_frequent(counts * is_frequent, _MIN_SPLITS + _SPLITS_PER_TAXON * len(self.taxa))] = True
        if is_selected.sum() < _MIN_SPLITS:
            is_selected[find_most_frequent(counts, _MIN_SPLITS)] = True
        return self.estimate_splits(self.history.rank_splits(np.flatnonzero(is_selected), counts))

    @cached_property
    def min_ess(self) -> float:
        """A conservative ESS for an event that never varied: the minimum of the topological and bulk ESS values."""
        ess_values = [sum(map(len, self.retained_values)), self.splits.joint_ess or np.inf, *self.psrf_and_ess[1]]
        return max(1.0, float(np.nanmin(ess_values)))

    def estimate_splits(self, split_ids: NDArray[np.int64]) -> SplitEstimates:
        """Estimate the probabilities of the splits with `split_ids`."""
        estimates = estimate_probabilities(self.history.extract_traces(split_ids), self.burn_in, self.sample_counts)
        return SplitEstimates(**vars(estimates), ids=split_ids, table=self.history.table, taxa=self.taxa)

    @cached_property
    def discrete_estimates(self) -> dict[str, tuple[list[str], ProbabilityEstimates]]:
        """By the name of each discrete column: its levels, or else its frequent values, and their probabilities."""
        estimates = {}
        for index in self.find_columns("discrete"):
            column = self.columns[index]
            values = np.arange(len(column.levels))
            if not column.levels:
                values, counts = np.unique(
                    np.concatenate([run[:, index] for run in self.retained_values]), return_counts=True
                )
                values = values[np.isfinite(values) & (counts >= _MIN_VALUE_FREQUENCY * counts.sum())]
            traces = [IndicatorTrace.from_indicators(run[:, index] == values[:, None]) for run in self.values]
            labels = list(column.levels) or [f"{value:.12g}" for value in values]
            estimates[column.name] = labels, estimate_probabilities(traces, self.burn_in, self.sample_counts)
        return estimates

    @cached_property
    def topology_keys(self) -> list[NDArray[np.uint64]]:
        """The topology key of each tree after burn-in, by run."""
        return [run[start:] for run, start in zip(self.history.topology_keys, self.burn_in, strict=True)]
