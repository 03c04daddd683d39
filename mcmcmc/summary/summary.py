"""The summary of a posterior sample, which the result files, `summarize`, the report and the exports all use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcmcmc.characters.names import match_names
from mcmcmc.diagnostics.advice import AdviceContext
from mcmcmc.diagnostics.monitor import ConvergenceMonitor
from mcmcmc.diagnostics.probabilities import MIN_ASDSF_FREQUENCY, list_asdsf_terms
from mcmcmc.diagnostics.sample_statistics import SplitEstimates
from mcmcmc.diagnostics.series import FloatArray, compute_autocovariance, is_constant, select_spaced_indices
from mcmcmc.diagnostics.stopping_rule import DEFAULT_PRECISION, apply_stopping_rule
from mcmcmc.diagnostics.verdict import Verdict
from mcmcmc.errors import InputError
from mcmcmc.samples import Posterior
from mcmcmc.spec.analysis import TimeModel
from mcmcmc.summary.ages import DatedTrees, compute_mrca_ages, subsample_dated_trees, summarize_node_ages
from mcmcmc.summary.branches import BranchLengths, summarize_branch_lengths
from mcmcmc.summary.ccd import find_ccd0_map_clades
from mcmcmc.summary.compatibility import select_compatible_splits
from mcmcmc.summary.parameters import ParameterSummary, compute_median_and_hpd, summarize_parameters
from mcmcmc.summary.sampled_ancestors import place_sampled_ancestors
from mcmcmc.summary.topologies import Topologies, count_topologies, find_mcc_index, read_parent_arrays
from mcmcmc.summary.trees import (
    TREE_KINDS,
    SummaryTree,
    build_summary_tree,
    compute_taxon_instability,
    replace_topology,
)

_CCD_CLADES_PER_TAXON, _MAX_CCD_CLADES = 30, 100_000
_SPLITS_PER_CHUNK = 2**12
_MAX_INDICATOR_SPLITS = 5_000
_MAX_INSTABILITY_COST = 10**10
"""In units of splits times taxa squared. It takes about two seconds."""


@dataclass(frozen=True)
class AgeSummary:
    """The posterior `mean`, `median` and 95% HPD interval of an age, in the analysis' unit of time."""

    mean: float
    median: float
    hpd95: tuple[float, float]


@dataclass(frozen=True)
class CladeSummary:
    """The `probability` that a branch separates `taxa` from all other taxa, with its Monte Carlo standard `error`.

    `by_run` is its frequency in each run. In time trees, `age` is that of the taxa's most recent common ancestor,
    whether or not they form a clade.
    """

    taxa: tuple[str, ...]
    probability: float
    error: float
    by_run: tuple[float, ...]
    age: AgeSummary | None = None


class Summary:
    """Statistics and summary trees of the samples after burn-in. Each is computed on first use, and then cached.

    `monitor` avoids reading the trees again, and must hold the same samples as `posterior`. `precision` is the stopping
    rule's target standard error. `burn_in` is the proportion of each run to discard, or None to choose it
    automatically. `time` gives the tip ages and the time origin of a dated analysis. If `retained_count` is 0, only
    `verdict` is available. `stop_on` selects the part of the verdict that must converge.

    Results that need the model are in `postprocess.model_summary.ModelSummary`.
    """

    def __init__(
        self,
        posterior: Posterior,
        monitor: ConvergenceMonitor | None = None,
        precision: float = DEFAULT_PRECISION,
        burn_in: float | None = None,
        time: TimeModel | None = None,
        stop_on: str = "all",
    ) -> None:
        if burn_in is not None and not 0 <= burn_in < 1:
            raise InputError(
                f"the burn-in is {burn_in:g}, but must be a proportion of each run: at least 0, and under 1."
            )
        self.posterior, self.taxa = posterior, posterior.taxa
        self.time, self.stop_on = time, stop_on
        self.advice_context = AdviceContext()
        self.statistics = (monitor or ConvergenceMonitor.from_posterior(posterior)).get_statistics(precision, burn_in)
        self.burn_in = self.statistics.burn_in
        self.retained_count = sum(map(len, self.statistics.retained_values))
        self.has_trees = self.statistics.has_trees
        self._history = self.statistics.history
        self._trees: dict[tuple[str, tuple[int, ...]], SummaryTree] = {}

    @cached_property
    def verdict(self) -> Verdict:
        return apply_stopping_rule(
            self.statistics, use_all_draws=True, stop_on=self.stop_on, context=self.advice_context
        )

    @cached_property
    def parameters(self) -> list[ParameterSummary]:
        return summarize_parameters(self.statistics) if self.retained_count else []

    def compute_autocorrelation(self, column: int, lag_count: int) -> FloatArray:
        """Return the autocorrelation of the column with index `column`, as [run, lag], for `lag_count` lags from 0.

        Lags are in samples. Values are NaN beyond the end of a run, and for a constant.
        """
        result = np.full((len(self.burn_in), lag_count), np.nan)
        for row, run in zip(result, self.statistics.retained_values, strict=True):
            values = np.ascontiguousarray(run[:, column])
            if len(values) and np.isfinite(values).all() and not is_constant(values):
                covariance = compute_autocovariance((values - values.mean())[None], np.ones(1), lag_count)
                row[: len(covariance)] = covariance / covariance[0]
        return result

    @property
    def splits(self) -> SplitEstimates:
        """The splits, most probable first: all that reach 0.1 in a run, and about ten per taxon that reach 0.01."""
        return self.statistics.splits

    def compute_cumulative_frequencies(
        self, rows: ArrayLike, point_count: int = 100
    ) -> tuple[NDArray[np.int64], FloatArray]:
        """Return the running frequencies since burn-in of the `splits` at indices `rows`, at `point_count` points.

        The results are the number of samples drawn, [run, point], and the frequencies, [run, row, point].
        """
        starts, sample_counts = np.array(self.burn_in)[:, None], np.array(self.statistics.sample_counts)[:, None]
        ends = starts + _compute_window_ends(sample_counts - starts, point_count)
        return ends, self._compute_window_frequencies(
            self.splits.ids[np.asarray(rows, np.intp)], starts + 0 * ends, ends
        )

    def compute_asdsf_history(self, point_count: int = 50) -> tuple[NDArray[np.int64], FloatArray]:
        """Return the number of samples drawn, [run, point], and the ASDSF, [point], at `point_count` points.

        At each point, the same proportion of the samples is discarded as the present burn-in.
        """
        sample_counts = np.array(self.statistics.sample_counts)[:, None]
        ends = _compute_window_ends(sample_counts, point_count)
        starts = ends * np.array(self.burn_in)[:, None] // np.maximum(1, sample_counts)
        min_window_length = np.maximum(1, (ends - starts)[:, :1] // 2)
        candidates = np.flatnonzero(
            (self._history.count_splits([0] * len(ends)) >= MIN_ASDSF_FREQUENCY * min_window_length).any(axis=0)
        )
        windows = [(starts, ends)]
        if len(ends) == 1:
            midpoints = (starts + ends) // 2
            windows = [(starts, midpoints), (midpoints, ends)]
        totals, term_counts = np.zeros((2, point_count))
        for start in range(0, len(candidates), _SPLITS_PER_CHUNK):
            chunk = candidates[start : start + _SPLITS_PER_CHUNK]
            by_group = np.concatenate([self._compute_window_frequencies(chunk, *window) for window in windows])
            for point in range(point_count):
                terms = list_asdsf_terms(by_group[..., point])
                totals[point] += terms.sum()
                term_counts[point] += len(terms)
        with np.errstate(invalid="ignore"):
            return ends, totals / term_counts

    def _compute_window_frequencies(
        self, splits: NDArray[np.int64], starts: NDArray[np.int64], ends: NDArray[np.int64]
    ) -> FloatArray:
        """Return the frequencies of `splits` as [run, split, window]. `starts` and `ends` are [run, window]."""
        windows = zip(self._history.extract_traces(splits), starts, ends, strict=True)
        with np.errstate(invalid="ignore"):
            return np.array(
                [(trace.count_before(end) - trace.count_before(start)) / (end - start) for trace, start, end in windows]
            )

    @cached_property
    def indicator_rows(self) -> NDArray[np.intp]:
        """The sorted indices of all the `splits`, or of the `_MAX_INDICATOR_SPLITS` with probabilities nearest 0.5."""
        return np.sort(np.argsort(np.abs(self.splits.probability - 0.5), kind="stable")[:_MAX_INDICATOR_SPLITS])

    def subsample_split_indicators(
        self, limit: int = 1000
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
        """Select about `limit` evenly spaced samples after burn-in.

        Return each sample's run, its index in that run, and whether it contains each of the `splits` at
        `indicator_rows`, as [sample, split].
        """
        samples_per_run = max(1, limit // len(self.burn_in))
        runs = zip(self.burn_in, self.statistics.retained_values, strict=True)
        sample_indices = [start + select_spaced_indices(len(values), samples_per_run) for start, values in runs]
        traces = zip(self._history.extract_traces(self.splits.ids[self.indicator_rows]), sample_indices, strict=True)
        indicators = [(trace.count_before(indices + 1) > trace.count_before(indices)).T for trace, indices in traces]
        return (
            np.repeat(range(len(sample_indices)), list(map(len, sample_indices))),
            np.concatenate(sample_indices),
            np.concatenate(indicators),
        )

    @cached_property
    def branches(self) -> BranchLengths:
        """The lengths of the terminal branches, followed by those of `splits`."""
        return summarize_branch_lengths(self.posterior, self.statistics, self._prepend_tips(self.splits.ids))

    @cached_property
    def dated_trees(self) -> DatedTrees | None:
        """Evenly spaced trees with their node ages, if the trees are rooted and have branch lengths."""
        if not (self.posterior.rooted and self.has_trees and self.retained_count):
            return None
        dated_trees = subsample_dated_trees(self.posterior, self.statistics, self.time)
        return dated_trees if np.isfinite(dated_trees.ages).all() else None

    @cached_property
    def topologies(self) -> Topologies:
        return count_topologies(self.statistics)

    def read_top_topologies(self, count: int) -> list[NDArray[np.int32]]:
        """Return the parent array of a sampled tree for each of the `count` most probable `topologies`."""
        return read_parent_arrays(self.posterior, self.statistics, self.topologies.first_indices[:count].tolist())

    @cached_property
    def instability(self) -> FloatArray | None:
        """For each taxon, the expected number of a sampled tree's branches that differ from the consensus due to it.

        It is None if there are too many taxa and uncertain splits to compute it quickly.
        """
        splits = self.splits
        if len(splits.ids) * len(self.taxa) ** 2 > _MAX_INSTABILITY_COST:
            return None
        in_tree = np.isin(splits.ids, select_compatible_splits(self._history.table, splits.ids))
        # The root acts as an extra taxon that is outside every clade.
        members = np.pad(splits.members, ((0, 0), (0, int(splits.rooted))))
        return compute_taxon_instability(members[in_tree], members[~in_tree], splits.probability[~in_tree])[
            : len(self.taxa)
        ]

    def summarize_clade(self, names: Sequence[str]) -> CladeSummary:
        """Return the probability and age of the clade of the taxa called `names`."""
        return self.summarize_taxon_set(sorted(set(match_names(names, self.taxa))))

    def summarize_taxon_set(self, taxa: list[int]) -> CladeSummary:
        """Return the probability and age of the clade of `taxa`, which are sorted, distinct taxon indices."""
        max_size = len(self.taxa) if self.dated_trees else self._history.table.max_splits_per_tree + 1
        if not 2 <= len(taxa) <= max_size:
            raise InputError(
                f"a clade must have from 2 to {max_size} of these {len(self.taxa)} taxa, and this has {len(taxa)}. "
                "Any other group is in every tree."
            )
        members, age = tuple(self.taxa[taxon] for taxon in taxa), None
        if self.dated_trees:
            ages = compute_mrca_ages(self.posterior, self.statistics, self.time, taxa)
            median, low, high = compute_median_and_hpd(ages)
            age = AgeSummary(float(ages.mean()), median, (low, high))
        if len(taxa) == len(self.taxa):
            return CladeSummary(members, 1.0, 0.0, (1.0,) * len(self.burn_in), age)
        estimates = self.statistics.estimate_splits(np.array([self._history.table.find_split(taxa)]))
        by_run = tuple(estimates.by_run[:, 0].tolist())
        return CladeSummary(members, float(estimates.probability[0]), float(estimates.error[0]), by_run, age)

    def tree(self, kind: str | None = None, outgroup: Sequence[str] = ()) -> SummaryTree:
        """Return the summary tree of a `kind` in `TREE_KINDS`: by default `ccd0` if rooted, and otherwise `majority`.

        `outgroup` names the taxa to root on. Without it, an unrooted tree is drawn from the first taxon.
        """
        kind = kind or ("ccd0" if self.posterior.rooted else "majority")
        if kind not in TREE_KINDS:
            raise InputError(f"there is no summary tree called {kind!r}. Choose from {', '.join(TREE_KINDS)}.")
        if kind == "ccd0" and not self.posterior.rooted:
            raise InputError("ccd0 needs rooted trees. For these, choose mcc or allcompat.")
        key = kind, tuple(match_names(outgroup, self.taxa))
        if key not in self._trees:
            tree = self._build_tree(*key)
            self._trees[key] = self._annotate_time_tree(tree, self.dated_trees) if self.dated_trees else tree
        return self._trees[key]

    def _annotate_time_tree(self, tree: SummaryTree, dated_trees: DatedTrees) -> SummaryTree:
        """Return `tree` with the node ages of `dated_trees`, and with its majority ancestors on their lineages."""
        ages = summarize_node_ages(tree.parents, dated_trees)
        parents, ancestors = place_sampled_ancestors(tree.parents, ages.median, dated_trees)
        if parents is not tree.parents:
            tree = replace_topology(tree, parents, self.statistics)
        if ancestors:
            ages = summarize_node_ages(parents, dated_trees, ancestors)
        return replace(tree, ages=ages, lengths=ages.median[parents] - ages.median[:-1])

    def get_tree_for_outgroup(self, outgroup: Sequence[str], kind: str | None = None) -> SummaryTree:
        """Return the tree rooted on the settings' `outgroup`, or on its first taxon if that is not a clade."""
        names = [name for name in outgroup if name in self.taxa and not self.posterior.rooted]
        try:
            return self.tree(kind, names)
        except InputError:
            return self.tree(kind, names[:1])

    def _build_tree(self, kind: str, outgroup: Sequence[int]) -> SummaryTree:
        split_ids = self._select_splits(kind)
        row_by_split = {split: row for row, split in enumerate(self._prepend_tips(self.splits.ids).tolist())}
        branch_ids = self._prepend_tips(split_ids)
        if all(split in row_by_split for split in split_ids.tolist()):
            branches, rows = self.branches, np.array([row_by_split[split] for split in branch_ids.tolist()])
        else:
            branches, rows = (
                summarize_branch_lengths(self.posterior, self.statistics, branch_ids),
                np.arange(len(branch_ids)),
            )
        return build_summary_tree(kind, self.statistics.estimate_splits(split_ids), branches, rows, outgroup)

    def _select_splits(self, kind: str) -> NDArray[np.int64]:
        """Return the ids of the internal splits of the summary tree of this `kind`."""
        table = self._history.table
        if kind == "ccd0":
            # Including the clades of one sampled tree guarantees that a complete tree exists.
            mcc_clades = self._select_splits("mcc")
            counts = self.statistics.count_table_splits()
            ranked_splits = self._history.rank_splits(np.flatnonzero(counts), counts)
            clades = np.concatenate(
                (ranked_splits[: min(_CCD_CLADES_PER_TAXON * len(self.taxa), _MAX_CCD_CLADES)], mcc_clades)
            )
            clades = self._history.rank_splits(np.unique(clades), counts)
            return find_ccd0_map_clades(table, clades, np.log(np.maximum(counts[clades], 1) / self.retained_count))
        if kind in ("map", "mcc"):
            tree_index = (
                self.topologies.first_indices[0] if kind == "map" else find_mcc_index(self.posterior, self.statistics)
            )
            splits = table.index_topology(read_parent_arrays(self.posterior, self.statistics, [int(tree_index)])[0])
            return splits[splits >= len(self.taxa)].astype(np.int64)
        counts = self.statistics.count_table_splits()
        min_count = {"strict": self.retained_count, "majority": self.retained_count // 2 + 1, "allcompat": 1}[kind]
        ranked_splits = self._history.rank_splits(np.flatnonzero(counts >= min_count), counts)
        return select_compatible_splits(table, ranked_splits) if kind == "allcompat" else ranked_splits

    def _prepend_tips(self, splits: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.concatenate((np.arange(len(self.taxa)), splits))


def _compute_window_ends(lengths: NDArray[np.int64], point_count: int) -> NDArray[np.int64]:
    """Return `point_count` equal steps up to each of `lengths`, [run, 1], rounded up, as [run, point]."""
    return -(-lengths * np.arange(1, point_count + 1) // point_count)
