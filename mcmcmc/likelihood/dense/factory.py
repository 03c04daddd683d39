"""The dense engine's factory: each partition's layout, its division into shards, and estimates of memory and time.

Site patterns lie in fixed chunks. Each chunk's log likelihood is rounded to a multiple of one small power of two, so
their sum is exact in any order, and is the same however the chunks are divided between shards.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mcmcmc.likelihood.dense.engine import DenseEngine, PartialPool
from mcmcmc.likelihood.dense.evaluation import make_dense_engine, make_partial_pool
from mcmcmc.likelihood.dense.layout import Layout, count_spare_partials
from mcmcmc.likelihood.dense.mk_mixture.layout import MkMixtureLayout, make_mk_mixture_layout, make_mk_mixture_site_data
from mcmcmc.likelihood.dense.mutation_mapping import make_dense_mutation_mapper
from mcmcmc.likelihood.dense.site_data import SiteData, make_site_data
from mcmcmc.likelihood.engine import EngineFactory, LikelihoodEngine, list_evaluated_partitions
from mcmcmc.likelihood.mutation_map import MutationMap, allocate_map_fields
from mcmcmc.likelihood.shards import SiteShard
from mcmcmc.spec.analysis import Analysis
from mcmcmc.tree.tree import Tree

_STEP_SECONDS, _MESSAGE_SECONDS, _OPERATION_SECONDS, _NODES_PER_STEP = 1e-6, 4e-6, 2e-10, 3
"""The constants of the timing model. docs/clusters.md has its measurements."""
_PARSIMONY_COST_RATIO = 0.01
"""The cost of parsimony relative to the likelihood. Every shard computes the parsimony of all the sites."""


class DenseEngineFactory(EngineFactory):
    """Makes `DenseEngine`s. All the engines that it makes for one partition and shard use one copy of the data."""

    def __init__(self, analysis: Analysis, float_bits: int) -> None:
        self._partitions, self._float_bits = list_evaluated_partitions(analysis), float_bits
        self._layouts = _make_layouts(analysis, float_bits)
        self._taxon_count = len(analysis.alignment.taxa)
        # A time tree has two dummy taxa above its root.
        self._tip_count = self._taxon_count + (2 if analysis.time else 0)
        self._shards_by_count: dict[int, list[dict[int, Layout]]] = {}
        self._site_data: dict[tuple[int, Layout], SiteData] = {}

    def _get_shards(self, shard_count: int) -> list[dict[int, Layout]]:
        if shard_count not in self._shards_by_count:
            self._shards_by_count[shard_count] = _divide_sites(self._layouts, shard_count)
        return self._shards_by_count[shard_count]

    def _get_site_data(self, partition_index: int, layout: Layout) -> SiteData:
        key, partition = (partition_index, layout), self._partitions[partition_index]
        if key not in self._site_data:
            patterns, excluded = partition.patterns, partition.excluded
            self._site_data[key] = (
                make_mk_mixture_site_data(patterns, excluded, layout, self._tip_count)
                if isinstance(layout, MkMixtureLayout)
                else make_site_data(patterns, excluded, layout, self._tip_count)
            )
        return self._site_data[key]

    @property
    def max_shard_count(self) -> int:
        return max(sum(len(layout.chunk_bounds) - 1 for layout in self._layouts), 1)

    def estimate_bytes(
        self, chain_count: int, run_count: int, shard_index: int, shard_count: int, with_self_check: bool
    ) -> int:
        layouts, taxon_count = self._get_shards(shard_count)[shard_index].values(), self._taxon_count
        node_bytes = sum(layout.partial_bytes for layout in layouts)
        data_bytes = taxon_count * sum(layout.tip_bytes for layout in layouts)
        chain_bytes = (taxon_count - 2) * node_bytes + 4 * taxon_count * sum(layout.matrix_bytes for layout in layouts)
        spare_bytes = run_count * count_spare_partials(taxon_count, layouts) * node_bytes
        self_check_bytes = 2 * (chain_bytes + data_bytes) * (self._float_bits == 32 and with_self_check)
        return chain_count * chain_bytes + spare_bytes + data_bytes + self_check_bytes

    def estimate_step_seconds(self, shard_count: int) -> float:
        likelihood_cost = max(
            sum(layout.node_cost + layout.matrix_cost for layout in layouts.values())
            for layouts in self._get_shards(shard_count)
        )
        parsimony_cost = _PARSIMONY_COST_RATIO * sum(layout.node_cost for layout in self._layouts)
        compute_seconds = _NODES_PER_STEP * (likelihood_cost + parsimony_cost) * _OPERATION_SECONDS
        return _STEP_SECONDS + compute_seconds + _MESSAGE_SECONDS * math.log2(shard_count)

    def make_pools(self, shard: SiteShard, chain_count: int) -> list[PartialPool]:
        layouts = self._get_shards(shard.count)[shard.index].values()
        spare_count = count_spare_partials(self._tip_count, layouts)
        return [make_partial_pool(layout, self._tip_count, chain_count, spare_count) for layout in layouts]

    def make_engines(
        self, tree: Tree, shard: SiteShard, pools: Sequence[PartialPool], variables: Mapping[str, np.ndarray]
    ) -> list[LikelihoodEngine]:
        return [
            make_dense_engine(
                tree, layout, self._get_site_data(index, layout), pool, index, self._partitions[index].length_set
            )
            for (index, layout), pool in zip(self._get_shards(shard.count)[shard.index].items(), pools, strict=True)
        ]

    def make_mutation_map(self, tree: Tree, engines: Sequence[DenseEngine]) -> MutationMap:
        pairs = zip(engines, self._layouts, strict=True)
        return MutationMap(mappers=[make_dense_mutation_mapper(*pair) for pair in pairs], **allocate_map_fields(tree))


def _make_layouts(analysis: Analysis, float_bits: int) -> list[Layout]:
    """The layout of each evaluated partition, with all of its blocks."""
    site_count = sum(int(partition.patterns.weights.sum()) for partition in analysis.partitions)
    # A plausible log likelihood is above -16 for each cell of the alignment, and a float64 has 53 significant bits.
    rounding_step = 2.0 ** ((16 * len(analysis.alignment.taxa) * site_count).bit_length() - 53)
    layouts = []
    for partition in list_evaluated_partitions(analysis):
        layout = Layout(
            state_count=partition.patterns.alphabet.state_sets.shape[1],
            category_count=partition.model.category_count * partition.model.class_count,
            matrix_count=partition.model.class_count,
            pattern_count=len(partition.patterns.weights),
            excluded_count=len(partition.excluded.weights) if partition.excluded else 0,
            term_count=partition.excluded.term_count if partition.excluded else 1,
            float_bits=float_bits,
            rounding_step=rounding_step,
        )
        if partition.model.class_state_counts:
            layout = make_mk_mixture_layout(layout, partition.patterns, partition.model)
        layouts.append(layout)
    return layouts


def _divide_sites(layouts: Sequence[Layout], shard_count: int) -> list[dict[int, Layout]]:
    """For each shard, its ranges of the `layouts` by their index. Shards are consecutive chunks of similar cost."""
    shards: list[dict[int, Layout]] = [{} for _ in range(shard_count)]
    total_cost, preceding_cost = sum(layout.node_cost for layout in layouts), 0
    for index, layout in enumerate(layouts):
        bounds = layout.chunk_bounds
        midpoints = preceding_cost + (bounds[:-1] + bounds[1:]) / 2 * layout.node_cost / layout.total_block_count
        shard_indices, first_chunks = np.unique((midpoints * shard_count / total_cost).astype(int), return_index=True)
        end_blocks = [*bounds[first_chunks[1:]], bounds[-1]]
        for shard_index, first_block, end_block in zip(shard_indices, bounds[first_chunks], end_blocks, strict=True):
            shards[shard_index][index] = replace(layout, first_block=int(first_block), end_block=int(end_block))
        preceding_cost += layout.node_cost
    return shards
