"""Update a dense engine's matrices and partials after an edit of the tree, at a cost proportional to the edit.

Between steps, every partial is oriented toward the virtual root. `_reorient_partials` restores that after the virtual
root has moved, `_evaluate_likelihood` evaluates the tree's recorded edits, and a commit or a rollback follows. An edit
that needs more spare buffers than the pool has overwrites the stored partials, and its rollback marks them as stale.
"""

import math

import numpy as np

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.lanes import allocate_aligned_rows
from mcmcmc.likelihood.dense.conditioning import make_conditioning
from mcmcmc.likelihood.dense.engine import Conditioning, DenseEngine, PartialPool
from mcmcmc.likelihood.dense.kernels import get_kernels
from mcmcmc.likelihood.dense.layout import MAX_UNMASKED_STATES, Layout
from mcmcmc.likelihood.dense.mk_mixture.kernels import get_mk_mixture_kernels
from mcmcmc.likelihood.dense.mk_mixture.ordered_kernels import fill_ordered_partials, make_ordered_kernels
from mcmcmc.likelihood.dense.site_data import SiteData
from mcmcmc.likelihood.mixture import make_mixture
from mcmcmc.tree.orientation import (
    STALE,
    invalidate_all_nodes,
    invalidate_exchanged_nodes,
    invalidate_resized_edges,
    make_orientation,
    orient_to_virtual_root,
)
from mcmcmc.tree.tree import Tree


def make_partial_pool(layout: Layout, tip_count: int, engine_count: int, spare_count: int) -> PartialPool:
    """Buffers for the internal nodes of `engine_count` trees with `tip_count` tips, and `spare_count` more."""
    buffer_count = engine_count * (tip_count - 2) + spare_count
    return PartialPool(
        partials=allocate_aligned_rows(buffer_count, layout.partial_bytes),
        state_masks=np.zeros((buffer_count, layout.block_count * (layout.state_count > MAX_UNMASKED_STATES)), np.int64),
        free_buffers=np.arange(buffer_count, dtype=np.int32),
        free_count=buffer_count,
    )


def make_dense_engine(
    tree: Tree, layout: Layout, sites: SiteData, pool: PartialPool, partition_index: int, length_set: int
) -> DenseEngine:
    """An engine with nothing computed, which takes its buffers from `pool`. Fill its mixture before evaluating it."""
    pool.free_count -= tree.taxon_count - 2
    buffer = np.concatenate(
        [np.zeros(tree.taxon_count, np.int32), pool.free_buffers[pool.free_count :][: tree.taxon_count - 2]]
    )
    orientation = make_orientation(tree.taxon_count)
    return DenseEngine(
        partition_index=partition_index,
        is_primary_shard=layout.first_block == 0,
        prepare=_reorient_partials,
        evaluate=_evaluate_likelihood,
        commit=_commit_evaluation,
        rollback=_rollback_evaluation,
        tree=tree,
        length_set=length_set,
        sites=sites,
        state_count=layout.state_count,
        category_count=layout.category_count,
        mixtures=[make_mixture(layout.state_count, layout.category_count, layout.matrix_count) for _ in range(2)],
        matrices=allocate_aligned_rows(2 * tree.edge_count, layout.matrix_bytes),
        matrix_row=2 * np.arange(tree.edge_count, dtype=np.int32),
        updated_edges=np.zeros(tree.edge_count, np.int32),
        pool=pool,
        orientation=orientation,
        buffer=buffer,
        stored_buffer=buffer.copy(),
        stored_orientation=orientation.root_half_edge.copy(),
        pattern_log_likelihoods=np.zeros(sites.observed_block_count * layout.lane_count),
        conditioning=[make_conditioning(layout, sites)] if layout.excluded_count else [],
        ordered_kernels=make_ordered_kernels(fill_ordered_partials, layout),
        **(get_mk_mixture_kernels if sites.classes else get_kernels)(layout),
    )


@compiled
def _round_log_likelihood(sites: SiteData, log_likelihood: float) -> float:
    """Round one chunk's `log_likelihood`, so that the sum over chunks is exact in any order."""
    return float(np.rint(log_likelihood / sites.rounding_step) * sites.rounding_step)


@compiled
def _prune_excluded(engine: DenseEngine, conditioning: Conditioning, with_sum: bool) -> float:
    """Recompute the excluded patterns' pending partials. With `with_sum`, return the sites' log P(recordable)."""
    orientation, sites = engine.orientation, engine.sites
    log_recordable = 0.0
    for first_block in range(sites.observed_block_count, sites.block_count, sites.blocks_per_excluded_chunk):
        end_block = min(first_block + sites.blocks_per_excluded_chunk, sites.block_count)
        for pending_index in range(orientation.pending_count - 1, -1, -1):
            conditioning.fill_partial(engine, orientation.pending[pending_index], first_block, end_block)
        if with_sum:
            conditioning.fill_excluded(engine, first_block, end_block)
            first_group = (first_block - sites.observed_block_count) // sites.term_count
            group_count = (end_block - first_block) // sites.term_count
            log_recordable += _round_log_likelihood(
                sites, conditioning.sum_log_recordable(engine, first_group, group_count)
            )
    return log_recordable


@compiled
def _prune_patterns(engine: DenseEngine, with_sum: bool) -> float:
    """Recompute the pending partials, one chunk at a time. With `with_sum`, return the log likelihood."""
    orientation, sites = engine.orientation, engine.sites
    engine.operation_count += (2 * orientation.pending_count + with_sum) * sites.branch_cost
    log_likelihood = 0.0
    for first_block in range(0, sites.observed_block_count, sites.blocks_per_chunk):
        end_block = min(first_block + sites.blocks_per_chunk, sites.observed_block_count)
        for pending_index in range(orientation.pending_count - 1, -1, -1):
            engine.fill_partial(engine, orientation.pending[pending_index], first_block, end_block)
        if with_sum:
            log_likelihood += _round_log_likelihood(
                sites, engine.sum_at_virtual_root(engine, first_block, end_block, False)
            )
    for conditioning in engine.conditioning:
        log_likelihood -= _prune_excluded(engine, conditioning, with_sum)
    return log_likelihood


@entry
def _reorient_partials(engine: DenseEngine) -> None:
    orientation = engine.orientation
    orient_to_virtual_root(orientation, engine.tree)
    _prune_patterns(engine, False)
    for half_edge in orientation.pending[: orientation.pending_count]:
        engine.stored_orientation[engine.tree.node[half_edge]] = half_edge
    orientation.pending_count = 0


@compiled
def _recompute_matrices(engine: DenseEngine, edge: int) -> None:
    """Switch `edge` to its spare row of matrices, and fill that row."""
    engine.matrix_row[edge] ^= 1
    engine.updated_edges[engine.updated_edge_count] = edge
    engine.updated_edge_count += 1
    engine.fill_matrices(engine, edge)
    engine.operation_count += engine.sites.matrix_cost


@entry
def _evaluate_likelihood(engine: DenseEngine) -> float:
    """The log likelihood after the tree's recorded edits and any change of mixture. Call it once for a proposal."""
    tree, orientation, pool = engine.tree, engine.orientation, engine.pool
    if engine.is_mixture_changed:
        for edge in range(tree.edge_count):
            _recompute_matrices(engine, edge)
        invalidate_all_nodes(orientation, tree)
    else:
        for edge in tree.resized_edges[: tree.resized_count]:
            if tree.length[engine.length_set, edge] != tree.stored_length[engine.length_set, edge]:
                _recompute_matrices(engine, edge)
        if engine.updated_edge_count == 0 and tree.exchange_count == 0:
            return engine.log_likelihood
        invalidate_exchanged_nodes(orientation, tree)
        invalidate_resized_edges(orientation, tree)
    orient_to_virtual_root(orientation, tree)
    engine.uses_spare_buffers = orientation.pending_count <= pool.free_count
    for half_edge in orientation.pending[: orientation.pending_count * engine.uses_spare_buffers]:
        pool.free_count -= 1
        engine.buffer[tree.node[half_edge]] = pool.free_buffers[pool.free_count]
    log_likelihood = _prune_patterns(engine, True)
    engine.log_likelihood, engine.is_undefined = -math.inf if engine.is_undefined else log_likelihood, 0
    return engine.log_likelihood


@compiled
def _release_buffer(pool: PartialPool, buffer: int) -> None:
    pool.free_buffers[pool.free_count] = buffer
    pool.free_count += 1


@entry
def _commit_evaluation(engine: DenseEngine) -> None:
    orientation = engine.orientation
    for half_edge in orientation.pending[: orientation.pending_count]:
        node = engine.tree.node[half_edge]
        if engine.uses_spare_buffers:
            _release_buffer(engine.pool, engine.stored_buffer[node])
        engine.stored_buffer[node], engine.stored_orientation[node] = engine.buffer[node], half_edge
    orientation.pending_count = engine.updated_edge_count = engine.is_mixture_changed = 0
    engine.stored_log_likelihood = engine.log_likelihood


@entry
def _rollback_evaluation(engine: DenseEngine) -> None:
    """Call it before the tree's edits are rolled back."""
    orientation = engine.orientation
    for half_edge in orientation.pending[: orientation.pending_count]:
        node = engine.tree.node[half_edge]
        if engine.uses_spare_buffers:
            _release_buffer(engine.pool, engine.buffer[node])
        else:
            engine.stored_orientation[node] = STALE
        engine.buffer[node], orientation.root_half_edge[node] = (
            engine.stored_buffer[node],
            engine.stored_orientation[node],
        )
    for edge in engine.updated_edges[: engine.updated_edge_count]:
        engine.matrix_row[edge] ^= 1
    engine.mixture_index ^= engine.is_mixture_changed
    orientation.pending_count = engine.updated_edge_count = engine.is_mixture_changed = 0
    engine.log_likelihood = engine.stored_log_likelihood
