"""The dense engine's state for one partition in one chain."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcmcmc.jit import Struct, compiled, entry, inlined
from mcmcmc.jit.arrays import Bytes, Bytes2, Floats, Floats2, Indices, Integers2
from mcmcmc.jit.lanes import Lanes, view_as_lanes, view_as_scalars
from mcmcmc.likelihood.dense.site_data import SiteData
from mcmcmc.likelihood.engine import LikelihoodEngine
from mcmcmc.tree.orientation import Orientation
from mcmcmc.tree.tree import Tree


class PartialPool(Struct):
    """Buffers for partial likelihoods, shared by a run's chains. `free_buffers[:free_count]` is a stack of spares.

    `partials` is [buffer, byte]. With more than MAX_UNMASKED_STATES, `state_masks[buffer, block]` is 0 if the subtree
    has only gaps in that block, and otherwise has every bit set.
    """

    partials: Bytes2
    state_masks: Integers2
    free_buffers: Indices
    free_count: int


class OrderedKernel(Struct):
    """`fill_partial` updates one ordered class of a mixture over state counts, and is compiled for its count.

    It takes a half-edge, a range of blocks and the index of the class.
    """

    fill_partial: Callable[["DenseEngine", int, int, int, int], None]


class Conditioning(Struct):
    """The kernels and memory for conditioning on a coding's excluded patterns. Each kernel takes a range of blocks.

    `fill_excluded` writes one chunk's `excluded_probabilities`, as [group of masks][lane], and `sum_log_recordable`
    reads them. `workspace` is [child][term][state][lane].
    """

    workspace: Bytes2
    excluded_probabilities: Bytes
    fill_partial: Callable[["DenseEngine", int, int, int], None]
    fill_excluded: Callable[["DenseEngine", int, int], None]
    sum_log_recordable: Callable[["DenseEngine", int, int], float]
    ordered_kernels: list[OrderedKernel]


class DenseEngine(LikelihoodEngine):
    """A proposal writes only to spare partials and matrices, so a rollback recomputes nothing.

    Edge e's transition matrices are row `matrix_row[e]` of `matrices`, either 2e or 2e + 1. `updated_edges` lists those
    that the proposal has switched. `is_undefined` is set if a matrix has a non-finite element.

    `buffer[node]` is the index of the node's partial in `pool`, and `orientation` is the direction in which each faces.
    `uses_spare_buffers` is 0 if the pool had too few spares, so that the proposal overwrote the stored partials.

    `pattern_log_likelihoods` is an output buffer with an element for each lane. `conditioning` has one item if the
    coding excludes patterns, and otherwise none.
    """

    tree: Tree
    length_set: int = 0
    sites: SiteData
    category_count: int

    matrices: Bytes2
    matrix_row: Indices
    updated_edges: Indices
    updated_edge_count: int = 0
    is_undefined: int = 0

    pool: PartialPool
    orientation: Orientation
    buffer: Indices
    stored_buffer: Indices
    stored_orientation: Indices
    uses_spare_buffers: int = 0

    pattern_log_likelihoods: Floats

    fill_matrices: Callable[["DenseEngine", int], None]
    fill_partial: Callable[["DenseEngine", int, int, int], None]
    sum_at_virtual_root: Callable[["DenseEngine", int, int, bool], float]
    ordered_kernels: list[OrderedKernel]
    conditioning: list[Conditioning]

    def compute_class_log_likelihoods(self, pattern_count: int) -> Floats2:
        if self.sites.classes:
            raise NotImplementedError("a mixture over state counts does not compute likelihoods by pattern")
        mixture = self.mixtures[self.mixture_index]
        weights, padding_count = mixture.weights.copy(), len(self.pattern_log_likelihoods) - pattern_count
        log_likelihoods = []
        for matrix_index in range(len(mixture.eigenvalues)):
            mixture.weights[:] = weights * (mixture.matrix_index == matrix_index)
            mixture.invariant_proportion *= matrix_index == 0
            _fill_pattern_log_likelihoods(self)
            log_likelihoods.append(self.pattern_log_likelihoods[padding_count:].copy())
        return np.array(log_likelihoods)


@entry
def _fill_pattern_log_likelihoods(engine: DenseEngine) -> None:
    engine.sum_at_virtual_root(engine, 0, engine.sites.observed_block_count, True)


@compiled
def get_partial(engine: DenseEngine, half_edge: int, float_type: type) -> tuple[Lanes, int]:
    """The partial at the node of `half_edge`, and 1 if it has rows for each category, or 0 if it is a tip's."""
    node = engine.tree.node[half_edge]
    if node < engine.tree.taxon_count:
        return view_as_lanes(engine.sites.tip_partials[node], float_type), 0
    return view_as_lanes(engine.pool.partials[engine.buffer[node]], float_type), 1


@inlined
def get_subtree(engine: DenseEngine, half_edge: int, float_type: type) -> Any:
    """The partial at the node of `half_edge`, 1 if that node is internal or 0 for a tip, and the edge's matrices."""
    partial, is_internal = get_partial(engine, half_edge, float_type)
    return partial, is_internal, view_as_scalars(engine.matrices[engine.matrix_row[half_edge >> 1]], float_type)
