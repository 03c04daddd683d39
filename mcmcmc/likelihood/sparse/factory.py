"""The sparse engine's factory, with its estimates of memory and time."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mcmcmc.likelihood.engine import EngineFactory, LikelihoodEngine, list_evaluated_partitions
from mcmcmc.likelihood.shards import SiteShard
from mcmcmc.likelihood.sparse.ambiguities import Ambiguities, make_ambiguities
from mcmcmc.likelihood.sparse.columns import STATE_COUNT, Columns, make_columns
from mcmcmc.likelihood.sparse.engine import SparseEngine, make_sparse_engine
from mcmcmc.likelihood.sparse.history import MutationHistory, make_mutation_history
from mcmcmc.spec.analysis import Analysis
from mcmcmc.tree.tree import Tree

_STEP_SECONDS = 3e-6
_CAPACITY_FACTOR, _MIN_CAPACITY = 8, 2**16
"""A history has room for this many mutations for each cell that differs from the reference, and for this many more."""
_CATEGORY_BYTES, _NODE_BYTES, _CHANGE_BYTES, _MUTATION_BYTES = 168, 150, 5, 100


class SparseEngineFactory(EngineFactory):
    """Makes `SparseEngine`s, which always use float64 and have all the sites of their partitions."""

    def __init__(self, analysis: Analysis) -> None:
        self._partitions, self._taxon_count = list_evaluated_partitions(analysis), len(analysis.alignment.taxa)

    @cached_property
    def _columns(self) -> list[Columns]:
        patterns = (partition.patterns for partition in self._partitions)
        return [make_columns(item.differences, item.alphabet, self._taxon_count) for item in patterns]

    @cached_property
    def _ambiguities(self) -> Ambiguities:
        return make_ambiguities([partition.patterns for partition in self._partitions], self._taxon_count)

    @cached_property
    def _substitution_counts(self) -> list[int]:
        """The cells that differ from the reference, and the sites that have any."""
        counts = (partition.patterns.differences.count_substitutions(STATE_COUNT) for partition in self._partitions)
        return list(map(sum, zip((0, 0), *counts, strict=True)))

    @property
    def _capacity(self) -> int:
        return _CAPACITY_FACTOR * self._substitution_counts[0] + _MIN_CAPACITY

    @property
    def max_shard_count(self) -> int:
        return 1

    def estimate_bytes(
        self, chain_count: int, run_count: int, shard_index: int, shard_count: int, with_self_check: bool
    ) -> int:
        node_bytes = sum(_NODE_BYTES + _CATEGORY_BYTES * item.model.category_count for item in self._partitions)
        run_total = sum(len(partition.patterns.differences.taxa) for partition in self._partitions)
        mutation_count = self._substitution_counts[1] + self._taxon_count
        chain_bytes = 2 * self._taxon_count * node_bytes + _MUTATION_BYTES * mutation_count
        return chain_count * chain_bytes + 2 * STATE_COUNT * _CHANGE_BYTES * run_total

    def estimate_step_seconds(self, shard_count: int) -> float:
        return _STEP_SECONDS

    def make_pools(self, shard: SiteShard, chain_count: int) -> list[Any]:
        return []

    def make_engines(
        self, tree: Tree, shard: SiteShard, pools: Sequence[Any], variables: Mapping[str, np.ndarray]
    ) -> list[LikelihoodEngine]:
        return [
            make_sparse_engine(
                tree,
                columns,
                partition.model.category_count,
                index,
                partition.length_set,
                min(int(columns.weights.sum()), self._capacity),
            )
            for index, (partition, columns) in enumerate(zip(self._partitions, self._columns, strict=True))
        ]

    def make_mutation_map(self, tree: Tree, engines: Sequence[SparseEngine]) -> MutationHistory:
        return make_mutation_history(tree, list(engines), self._ambiguities, self._capacity)
