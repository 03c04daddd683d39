"""The splits and topologies of every sample of every run.

Splits are normally recorded as each tree is added. In an outbreak most of a tree's splits occur in no other tree, and
that record would exceed its memory budget. Only the frequent splits are then recorded, by two passes over the stored
topologies when they are next needed. Either way, every count is exact and depends only on the trees.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mcmcmc.diagnostics.dynamic_array import DynamicArray, ensure_capacity
from mcmcmc.diagnostics.indicator_trace import IndicatorTrace, SparseIndicatorTrace
from mcmcmc.diagnostics.probabilities import MIN_ASDSF_FREQUENCY
from mcmcmc.diagnostics.split_filter import ACCEPT_ALL, REJECT_ALL, SplitFilter, make_split_filter
from mcmcmc.diagnostics.split_table import ABSENT, IndexedTrees, SplitTable
from mcmcmc.samples import Trees

MEMORY_BUDGET_BYTES = 64 << 20
"""All splits are recorded until they exceed this size, which takes about a million distinct splits."""
_SPLIT_BYTES, _ENTRY_BYTES = 40, 16
_FREQUENT_SPLITS_PER_TAXON, _MIN_FREQUENT_SPLITS = 20, 40_000
_MIN_GUARANTEED_FREQUENCY = 0.002


class TreeHistory:
    """Records each tree's splits and topology key. Above `budget_bytes`, the table omits rare splits.

    Split ids are valid until trees are added or thinned.
    """

    def __init__(
        self, taxon_count: int, run_count: int, rooted: bool = False, budget_bytes: int = MEMORY_BUDGET_BYTES
    ) -> None:
        self.omits_rare_splits = False
        self.sample_counts = [0] * run_count
        self._parent_blocks: list[list[NDArray[np.unsignedinteger]]] = [[] for _ in range(run_count)]
        self._budget_bytes = budget_bytes
        self._table = SplitTable(taxon_count, rooted)
        self._clear_record()

    @property
    def table(self) -> SplitTable:
        self._update_record()
        return self._table

    @property
    def topology_keys(self) -> list[NDArray[np.uint64]]:
        """Each run's topology keys, [sample]."""
        self._update_record()
        return [keys.rows for keys in self._topology_keys]

    def add_trees(self, run: int, trees: Trees) -> None:
        """Append `trees` to the run with index `run`."""
        self._add_parents(run, trees.parents.astype(np.min_scalar_type(trees.parents.shape[1])))

    def thin_samples(self) -> None:
        """Keep samples 1, 3, 5, ... of every run."""
        runs, self._parent_blocks = self._parent_blocks, [[] for _ in self._parent_blocks]
        self.omits_rare_splits, self.sample_counts = False, [0] * len(runs)
        self._clear_record()
        for run, blocks in enumerate(runs):
            first_row = 1
            blocks.reverse()
            while blocks:
                parents = blocks.pop()
                self._add_parents(run, parents[first_row::2].copy())
                first_row = (first_row + len(parents)) % 2

    def count_splits(self, starts: Sequence[int]) -> NDArray[np.int64]:
        """Return [run, split] counts of the samples from index `starts[run]` on.

        The count is 0 for terminal branches, and for rare splits that the table omitted and a caller then added.
        """
        split_count = self.table.size
        return np.array([run.count_splits(split_count, start) for run, start in zip(self._traces, starts, strict=True)])

    def rank_splits(self, splits: NDArray[np.integer], counts: NDArray[np.int64]) -> NDArray[np.int64]:
        """Sort the ids `splits` by decreasing `counts`. Keys break ties, because ids depend on the order of adding."""
        return splits[np.lexsort((self.table.keys[splits], -counts[splits]))].astype(np.int64)

    def extract_traces(self, splits: NDArray[np.integer]) -> list[IndicatorTrace]:
        """Return each run's indicator trace of the ids `splits`, which may include any that a caller has added."""
        table, traces = self.table, self._traces
        if self.omits_rare_splits and splits.max(initial=0) >= self._recorded_split_count:
            traces = [SparseIndicatorTrace() for _ in traces]
            # ABSENT indexes the last item.
            selected_ids, entry_indices = np.full(table.size + 1, ABSENT, np.int32), np.zeros(table.size, np.int32)
            selected_ids[splits] = splits
            for trace, blocks in zip(traces, self._parent_blocks, strict=True):
                for batch in self._index_blocks(blocks, REJECT_ALL):
                    trace.add_trees(selected_ids[batch.splits], table.taxon_count, entry_indices)
        return [run.extract_trace(splits, table.size) for run in traces]

    def _add_parents(self, run: int, parents: NDArray[np.unsignedinteger]) -> None:
        if not len(parents):
            return
        self._parent_blocks[run].append(parents)
        self.sample_counts[run] += len(parents)
        if not self.omits_rare_splits:
            self._record_blocks(run, [parents], ACCEPT_ALL)
            entry_count = sum(trace.entry_count for trace in self._traces)
            self.omits_rare_splits = _SPLIT_BYTES * self._table.size + _ENTRY_BYTES * entry_count > self._budget_bytes
        if self.omits_rare_splits and self._recorded_split_count:
            self._clear_record()

    def _clear_record(self) -> None:
        self._table = SplitTable(self._table.taxon_count, self._table.rooted)
        self._traces = [SparseIndicatorTrace() for _ in self.sample_counts]
        self._topology_keys = [DynamicArray(np.empty(0, np.uint64)) for _ in self.sample_counts]
        self._entry_indices = np.empty(0, np.int32)
        self._recorded_split_count = 0

    def _update_record(self) -> None:
        """Record the frequent splits of all the trees, if rare splits are omitted and the record was cleared."""
        if not self.omits_rare_splits or self._recorded_split_count:
            return
        taxon_count = self._table.taxon_count
        # Any split that counts toward the ASDSF has this frequency over all runs, even with a burn-in of one half.
        frequency = max(_MIN_GUARANTEED_FREQUENCY, MIN_ASDSF_FREQUENCY / (2 * max(2, len(self.sample_counts))))
        split_filter = make_split_filter(
            (parents for blocks in self._parent_blocks for parents in blocks),
            self._table.keys[:taxon_count],
            max(_MIN_FREQUENT_SPLITS, _FREQUENT_SPLITS_PER_TAXON * taxon_count),
            math.floor(frequency * sum(self.sample_counts)),
        )
        for run, blocks in enumerate(self._parent_blocks):
            self._record_blocks(run, blocks, split_filter)

    def _record_blocks(self, run: int, blocks: list[NDArray[np.unsignedinteger]], split_filter: SplitFilter) -> None:
        """Append the parent arrays in `blocks` to the record of `run`, with the new splits that pass `split_filter`."""
        for batch in self._index_blocks(blocks, split_filter):
            self._entry_indices = ensure_capacity(self._entry_indices, 0, self._table.size)
            self._traces[run].add_trees(batch.splits, self._table.taxon_count, self._entry_indices)
            self._topology_keys[run].extend(batch.topology_keys)
        self._recorded_split_count = self._table.size

    def _index_blocks(
        self, blocks: list[NDArray[np.unsignedinteger]], split_filter: SplitFilter
    ) -> Iterator[IndexedTrees]:
        for parents in blocks:
            trees = Trees(parents.astype(np.int32), np.zeros(parents.shape, np.float32))
            yield from self._table.index_trees(trees, add_missing=split_filter)
