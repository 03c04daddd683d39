"""Draw a partition's history of mutations from the dense engine's partials.

Each site draws its category and its state at the virtual root, and then its path along each edge outward from there.
Nearly every path has no mutation. One uniform variate decides that for a succession of edges: given that it lies below
an edge's probability of no mutation, it is again uniform after division by that probability. The product of these
probabilities over the whole tree has a closed form, so most constant sites need no traversal at all.
"""

import math
from typing import Any

import numpy as np

from mcmcmc.jit import compiled, entry, inlined
from mcmcmc.jit.arrays import Bytes2, Floats, Floats2, Floats3, Indices, Indices2
from mcmcmc.jit.lanes import view_as_scalars
from mcmcmc.jit.random import Random, draw_uniform, draw_weighted_index
from mcmcmc.likelihood.dense.engine import DenseEngine, get_partial
from mcmcmc.likelihood.dense.kernels import get_row_index, specialize_kernel
from mcmcmc.likelihood.dense.layout import ZERO_EXPONENT, Layout
from mcmcmc.likelihood.mutation_map import MutationMap, MutationMapper
from mcmcmc.likelihood.substitution_paths import PathSampler, draw_path, make_path_sampler, uniformize
from mcmcmc.tree.tree import compute_tree_length

_BATCH_SIZE = 64
"""The number of sites that traverse the tree together."""
_OPERATIONS_PER_EDGE, _OPERATIONS_PER_PATH = 5, 150

# `specialize_kernel` replaces these constants when it compiles an entry.
FLOAT_TYPE: Any = np.float32
STATE_COUNT, PADDED_STATE_COUNT, MANTISSA_BITS = 4, 4, 23


class DenseMutationMapper(MutationMapper):
    """`path_samplers` are by site class, `exit_rates` is [category, state] and `survival` is [edge, category, state].

    `survival` is the probability of no mutation on an edge. `root_weights` and `unmutated_probabilities` describe one
    pattern, as [category][state at the virtual root], and the last root weight is that of an invariable site.

    A batch has `site_count` sites, each with one of the `categories` and `variates`. `states` is [node, site].
    `offsets` is [0 for a tip or 1 for an internal node, site], the index of the site's first state in a partial.
    """

    engine: DenseEngine
    path_samplers: list[PathSampler]
    exit_rates: Floats2
    survival: Floats3
    root_weights: Floats
    unmutated_probabilities: Floats
    exponents: Indices

    site_count: int = 0
    categories: Indices
    variates: Floats
    states: Bytes2
    offsets: Indices2


def make_dense_mutation_mapper(engine: DenseEngine, layout: Layout) -> DenseMutationMapper:
    """Allocate a mapper for `engine`, which has all the sites of its partition in `layout`."""
    shape, edge_count = (layout.category_count, layout.state_count), engine.tree.edge_count
    return DenseMutationMapper(
        prepare=_prepare_mapper,
        draw=specialize_kernel(draw_history, layout),
        engine=engine,
        path_samplers=[make_path_sampler(layout.state_count) for _ in range(layout.matrix_count)],
        exit_rates=np.zeros(shape),
        survival=np.zeros((edge_count, *shape)),
        root_weights=np.zeros(math.prod(shape) + 1),
        unmutated_probabilities=np.zeros(math.prod(shape)),
        exponents=np.zeros(layout.category_count, np.int32),
        categories=np.zeros(_BATCH_SIZE, np.int32),
        variates=np.zeros(_BATCH_SIZE),
        states=np.zeros((edge_count + 1, _BATCH_SIZE), np.uint8),
        offsets=np.zeros((2, _BATCH_SIZE), np.int32),
    )


@entry
def _prepare_mapper(mapper: DenseMutationMapper) -> float:
    engine, max_rate = mapper.engine, 0.0
    mixture = engine.mixtures[engine.mixture_index]
    for matrix_index, sampler in enumerate(mapper.path_samplers):
        uniformize(sampler, mixture, matrix_index)
    for category in range(engine.category_count):
        for state, class_rate in enumerate(mapper.path_samplers[mixture.matrix_index[category]].exit_rates):
            rate = mapper.exit_rates[category, state] = class_rate * mixture.rates[category]
            max_rate = max(max_rate, rate)
            for edge in range(engine.tree.edge_count):
                mapper.survival[edge, category, state] = math.exp(-rate * engine.tree.length[0, edge])
    return max_rate


@inlined
def _propagate_state(matrices: Any, category: int, state: int, values: Any, offset: int, shape: Any) -> float:
    """Return the likelihood of the data beyond an edge, given `state` at its near end.

    `values` is the far partial, in which the site begins at `offset`. `shape` is (states, padded states, lanes).
    """
    state_count, padded_state_count, lane_count = shape
    likelihood = 0.0
    for end in range(state_count):
        probability = matrices[(category * state_count + end) * padded_state_count + state]
        likelihood += probability * values[offset + end * lane_count]
    return likelihood


@compiled
def _read_exponent(values: Any, index: int, lane_count: int) -> int:
    """Return the exponent at `index` in the partial `values`. In float64 it fits in the low half of its lane."""
    return int(view_as_scalars(values, np.int32)[index * (16 // lane_count)])


@inlined
def _weight_root_states(
    mapper: DenseMutationMapper, half_edge: int, block: int, lane: int, tree_length: float, float_type: type, shape: Any
) -> float:
    """Describe the pattern in `block` and `lane` at the internal node of `half_edge`, and return its total weight."""
    engine, state_count, lane_count = mapper.engine, shape[0], shape[2]
    mixture, category_count = engine.mixtures[engine.mixture_index], engine.category_count
    near = view_as_scalars(get_partial(engine, half_edge, float_type)[0], float_type)
    far_partial, far_has_categories = get_partial(engine, half_edge ^ 1, float_type)
    far = view_as_scalars(far_partial, float_type)
    matrices = view_as_scalars(engine.matrices[engine.matrix_row[half_edge >> 1]], float_type)
    is_shared = view_as_scalars(engine.sites.invariant_partial, float_type)
    shared_offset = get_row_index(category_count, 0, block, 0, state_count) * lane_count + lane

    invariant_weight = 0.0
    for state in range(state_count):
        invariant_weight += is_shared[shared_offset + state * lane_count] * mixture.frequencies[0, state]
    invariant_weight *= mixture.invariant_proportion
    max_exponent = 0 if invariant_weight > 0 else ZERO_EXPONENT
    for category in range(category_count):
        near_row = get_row_index(category_count, 1, block, category, state_count) + state_count
        far_row = get_row_index(category_count, far_has_categories, block, category, state_count) + state_count
        mapper.exponents[category] = _read_exponent(near, near_row * lane_count + lane, lane_count) + _read_exponent(
            far, far_row * lane_count + lane, lane_count
        )
        max_exponent = max(max_exponent, mapper.exponents[category])

    total = 0.0
    for category in range(category_count):
        near_offset = get_row_index(category_count, 1, block, category, state_count) * lane_count + lane
        far_offset = get_row_index(category_count, far_has_categories, block, category, state_count) * lane_count + lane
        scale = math.ldexp(mixture.weights[category], mapper.exponents[category] - max_exponent)
        for state in range(state_count):
            index = category * state_count + state
            likelihood = near[near_offset + state * lane_count] * _propagate_state(
                matrices, category, state, far, far_offset, shape
            )
            mapper.root_weights[index] = scale * mixture.frequencies[mixture.matrix_index[category], state] * likelihood
            total += mapper.root_weights[index]
            mapper.unmutated_probabilities[index] = 0.0
            if is_shared[shared_offset + state * lane_count] > 0:
                log_survival = -mapper.exit_rates[category, state] * tree_length
                survival = math.exp(log_survival - mapper.exponents[category] * math.log(2.0))
                mapper.unmutated_probabilities[index] = survival / likelihood
    invariant_weight = math.ldexp(invariant_weight, -max_exponent) if invariant_weight > 0 else 0.0
    mapper.root_weights[category_count * state_count] = invariant_weight
    return total + invariant_weight


@inlined
def _traverse_batch(
    mapper: DenseMutationMapper, mutation_map: MutationMap, random: Random, float_type: type, shape: Any
) -> int:
    """Draw the paths of the batch's sites along every edge, and empty the batch. Return the operation count."""
    engine, tree, state_count, lane_count = mapper.engine, mapper.engine.tree, shape[0], shape[2]
    mixture, site_count, path_count = engine.mixtures[engine.mixture_index], mapper.site_count, 0
    categories, variates, exit_rates = mapper.categories, mapper.variates, mapper.exit_rates
    for half_edge in mutation_map.half_edges:
        edge, exposure = half_edge >> 1, 0.0
        partial, has_categories = get_partial(engine, half_edge ^ 1, float_type)
        values = view_as_scalars(partial, float_type)
        matrices = view_as_scalars(engine.matrices[engine.matrix_row[edge]], float_type)
        near_states, far_states = mapper.states[tree.node[half_edge]], mapper.states[tree.node[half_edge ^ 1]]
        offsets, survival = mapper.offsets[has_categories], mapper.survival[edge]
        for site in range(site_count):
            category, state, offset = categories[site], near_states[site], offsets[site]
            variate = variates[site] * _propagate_state(matrices, category, state, values, offset, shape)
            unmutated_likelihood = survival[category, state] * values[offset + state * lane_count]
            if variate < unmutated_likelihood:
                variates[site], far_states[site] = variate / unmutated_likelihood, state
                exposure += exit_rates[category, state]
                continue
            sampler, rate = mapper.path_samplers[mixture.matrix_index[category]], mixture.rates[category]
            for end in range(state_count):
                sampler.end_likelihoods[end] = values[offset + end * lane_count]
            far_states[site] = draw_path(sampler, random, int(state), rate * tree.length[0, edge])
            variates[site] = draw_uniform(random)
            mutation_map.counts[edge] += sampler.mutation_count
            exposure += rate * sampler.mean_exit_rate
            path_count += 1
        mutation_map.exposures[edge] += exposure
    mapper.site_count = 0
    return _OPERATIONS_PER_EDGE * site_count * tree.edge_count + _OPERATIONS_PER_PATH * path_count


@entry
def draw_history(mapper: DenseMutationMapper, mutation_map: MutationMap, random: Random) -> int:
    engine, root_half_edge = mapper.engine, mutation_map.half_edges[0]
    lane_count, category_count = 16 if MANTISSA_BITS == 23 else 8, engine.category_count
    shape, tree_length = (STATE_COUNT, PADDED_STATE_COUNT, lane_count), compute_tree_length(engine.tree, 0)
    pattern_weights = view_as_scalars(engine.sites.weights, FLOAT_TYPE)
    unmutated_exposure, operation_count = 0.0, 0
    for pattern in range(engine.sites.observed_block_count * lane_count):
        block, lane = pattern // lane_count, pattern % lane_count
        total = _weight_root_states(mapper, root_half_edge, block, lane, tree_length, FLOAT_TYPE, shape)
        for _ in range(int(pattern_weights[pattern])):
            index, variate = draw_weighted_index(random, mapper.root_weights, total), draw_uniform(random)
            category, state, site = index // STATE_COUNT, index % STATE_COUNT, mapper.site_count
            if category == category_count:
                continue
            if variate < mapper.unmutated_probabilities[index]:
                unmutated_exposure += mapper.exit_rates[category, state]
                continue
            mapper.categories[site], mapper.variates[site] = category, variate
            mapper.states[engine.tree.node[root_half_edge], site] = state
            for has_categories in range(2):
                row = get_row_index(category_count, has_categories, block, category, STATE_COUNT)
                mapper.offsets[has_categories, site] = row * lane_count + lane
            mapper.site_count += 1
            if mapper.site_count == _BATCH_SIZE:
                operation_count += _traverse_batch(mapper, mutation_map, random, FLOAT_TYPE, shape)
    for edge in range(engine.tree.edge_count):
        mutation_map.exposures[edge] += unmutated_exposure
    return operation_count + _traverse_batch(mapper, mutation_map, random, FLOAT_TYPE, shape)
