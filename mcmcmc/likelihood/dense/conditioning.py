"""Kernels for the probability that a site is recordable under a coding, on which the data are conditional (Lewis 2001).

The masks of scored taxa lie across lanes. Each group of masks has one block for each term of `ExcludedPatterns`, so
these blocks are cached and divided between ranks as the observed patterns are.
"""

import math
from typing import Any

import numpy as np

from mcmcmc.jit import entry, inlined
from mcmcmc.jit.lanes import (
    Lanes,
    allocate_aligned_rows,
    allocate_on_stack,
    broadcast,
    maximum,
    multiply_add,
    sum_lanes,
    view_as_bits,
    view_as_lanes,
    view_as_scalars,
    widen_to_float64,
)
from mcmcmc.likelihood.dense.engine import Conditioning, DenseEngine, get_partial
from mcmcmc.likelihood.dense.kernels import (
    ALL_STATES,
    compute_log_mantissa,
    compute_power_of_two,
    fill_partial,
    get_row_index,
    get_state_mask,
    propagate_partial,
    specialize_kernel,
    specialize_precision,
    split_float,
)
from mcmcmc.likelihood.dense.layout import Layout
from mcmcmc.likelihood.dense.mk_mixture.conditioning import get_mk_mixture_conditioning_kernels
from mcmcmc.likelihood.dense.mk_mixture.ordered_conditioning import make_ordered_term_kernels
from mcmcmc.likelihood.dense.site_data import SiteData

MIN_RECORDABLE_PROBABILITY = 1e-9
"""Below this, 1 - P(excluded) is mostly rounding error, so the tree is rejected."""

# `specialize_kernel` replaces these constants when it compiles an entry.
FLOAT_TYPE: Any = np.float32
STATE_COUNT, TILE_SIZE, PADDED_STATE_COUNT = 4, 4, 4
MANTISSA_BITS, EXPONENT_BIAS, LOG_TERM_COUNT = 23, 127, 5


def _get_conditioning_kernels(layout: Layout, sites: SiteData) -> list[Any]:
    """The `fill_partial` and `fill_excluded` of a `Conditioning`, for the excluded patterns of `sites`."""
    if sites.classes:
        return get_mk_mixture_conditioning_kernels(layout)
    if len(sites.coefficients):
        templates = fill_term_partials, sum_excluded_terms
    elif sites.is_lumped:
        templates = fill_lumped_partials, sum_excluded_lumped
    else:
        templates = fill_partial, sum_excluded_patterns
    return [specialize_kernel(template, layout) for template in templates]


def make_conditioning(layout: Layout, sites: SiteData) -> Conditioning:
    """The kernels and workspace for the excluded patterns of `sites`."""
    fill_kernel, sum_kernel = _get_conditioning_kernels(layout, sites)
    return Conditioning(
        workspace=allocate_aligned_rows(
            2, layout.term_count * layout.padded_state_count * layout.lane_count * layout.float_bits // 8
        ),
        fill_partial=fill_kernel,
        fill_excluded=sum_kernel,
        sum_log_recordable=specialize_precision(sum_log_recordable, layout.float_bits),
        ordered_kernels=make_ordered_term_kernels(layout),
        excluded_probabilities=allocate_aligned_rows(
            1, layout.blocks_per_chunk * layout.lane_count * layout.float_bits // 8
        )[0],
    )


@inlined
def _propagate_terms(
    engine: DenseEngine,
    result: Any,
    buffers: Any,
    half_edge: int,
    block: int,
    category: int,
    float_type: type,
    shape: Any,
) -> None:
    """Propagate the terms that start at `block` from the node of `half_edge`, into `result` [term][state]."""
    state_count, _, padded_state_count = shape
    propagated, sums = buffers
    partial, has_categories = get_partial(engine, half_edge, float_type)
    matrices = view_as_scalars(engine.matrices[engine.matrix_row[half_edge >> 1]], float_type)
    for term in range(engine.sites.term_count):
        row = get_row_index(engine.category_count, has_categories, block + term, category, state_count)
        propagate_partial(propagated, sums, matrices, category, partial, row, ALL_STATES, shape)
        for state in range(state_count):
            result[term * padded_state_count + state] = propagated[state]


@entry
def fill_term_partials(engine: DenseEngine, half_edge: int, first_block: int, end_block: int) -> None:
    """The terms' partials at the node of `half_edge`, by the recursion in `sites.products`.

    They are not rescaled: they are subtracted from 1, so underflow loses nothing.
    """
    sites, workspace = engine.sites, engine.conditioning[0].workspace
    left_half_edge = engine.tree.next[half_edge]
    right_half_edge = engine.tree.next[left_half_edge]
    partial, left, right = (
        get_partial(engine, half_edge, FLOAT_TYPE)[0],
        view_as_lanes(workspace[0], FLOAT_TYPE),
        view_as_lanes(workspace[1], FLOAT_TYPE),
    )
    zeros, products, coefficients = broadcast(FLOAT_TYPE(0)), sites.products, sites.coefficients
    buffers, shape = (
        (allocate_on_stack(zeros, PADDED_STATE_COUNT), allocate_on_stack(zeros, TILE_SIZE)),
        (STATE_COUNT, TILE_SIZE, PADDED_STATE_COUNT),
    )
    term_stride = engine.category_count * (STATE_COUNT + 1)
    for block in range(first_block, end_block, sites.term_count):
        for category in range(engine.category_count):
            _propagate_terms(engine, left, buffers, left_half_edge ^ 1, block, category, FLOAT_TYPE, shape)
            _propagate_terms(engine, right, buffers, right_half_edge ^ 1, block, category, FLOAT_TYPE, shape)
            first_row = get_row_index(engine.category_count, 1, block, category, STATE_COUNT)
            for term in range(sites.term_count):
                for state in range(STATE_COUNT):
                    partial[first_row + term * term_stride + state] = zeros
            for index in range(len(coefficients)):
                row = first_row + products[index, 0] * term_stride + products[index, 1]
                product = left[products[index, 2] * PADDED_STATE_COUNT + products[index, 3]] * coefficients[index]
                right_value = right[products[index, 4] * PADDED_STATE_COUNT + products[index, 5]]
                partial[row] = multiply_add(product, right_value, partial[row])


@entry
def sum_excluded_terms(engine: DenseEngine, first_block: int, end_block: int) -> None:
    """Fill `excluded_probabilities` from partials of `fill_term_partials`, at the virtual root."""
    mixture, sites, virtual_root = engine.mixtures[engine.mixture_index], engine.sites, engine.tree.virtual_root
    conditioning = engine.conditioning[0]
    probabilities, far = (
        view_as_lanes(conditioning.excluded_probabilities, FLOAT_TYPE),
        view_as_lanes(conditioning.workspace[0], FLOAT_TYPE),
    )
    near, has_categories = get_partial(engine, virtual_root, FLOAT_TYPE)
    zeros, products, term_weights = broadcast(FLOAT_TYPE(0)), sites.products, view_as_lanes(sites.weights, FLOAT_TYPE)
    buffers, shape = (
        (allocate_on_stack(zeros, PADDED_STATE_COUNT), allocate_on_stack(zeros, TILE_SIZE)),
        (STATE_COUNT, TILE_SIZE, PADDED_STATE_COUNT),
    )
    for group, block in enumerate(range(first_block, end_block, sites.term_count)):
        probability = zeros
        for category in range(engine.category_count):
            _propagate_terms(engine, far, buffers, virtual_root ^ 1, block, category, FLOAT_TYPE, shape)
            for index in range(len(sites.coefficients)):
                weight = (
                    sites.coefficients[index] * mixture.frequencies[0, products[index, 1]] * mixture.weights[category]
                )
                row = get_row_index(
                    engine.category_count, has_categories, block + products[index, 2], category, STATE_COUNT
                )
                product = (
                    near[row + products[index, 3]] * far[products[index, 4] * PADDED_STATE_COUNT + products[index, 5]]
                )
                probability = multiply_add(product * weight, term_weights[block + products[index, 0]], probability)
        probabilities[group] = probability


@entry
def sum_excluded_patterns(engine: DenseEngine, first_block: int, end_block: int) -> None:
    """Fill `excluded_probabilities` from the rescaled partials of single patterns, at the virtual root."""
    mixture, sites, virtual_root = engine.mixtures[engine.mixture_index], engine.sites, engine.tree.virtual_root
    virtual_root ^= engine.tree.node[virtual_root] < engine.tree.taxon_count
    near, near_has_categories = get_partial(engine, virtual_root, FLOAT_TYPE)
    far, far_has_categories = get_partial(engine, virtual_root ^ 1, FLOAT_TYPE)
    matrices = view_as_scalars(engine.matrices[engine.matrix_row[virtual_root >> 1]], FLOAT_TYPE)
    probabilities = view_as_lanes(engine.conditioning[0].excluded_probabilities, FLOAT_TYPE)
    zeros, term_weights, category_weights = (
        broadcast(FLOAT_TYPE(0)),
        view_as_lanes(sites.weights, FLOAT_TYPE),
        mixture.weights,
    )
    propagated, sums, frequencies = (
        allocate_on_stack(zeros, PADDED_STATE_COUNT),
        allocate_on_stack(zeros, TILE_SIZE),
        allocate_on_stack(FLOAT_TYPE(0), STATE_COUNT),
    )
    for state in range(STATE_COUNT):
        frequencies[state] = mixture.frequencies[0, state]
    category_count, term_count, shape = (
        engine.category_count,
        sites.term_count,
        (STATE_COUNT, TILE_SIZE, PADDED_STATE_COUNT),
    )
    for group, group_block in enumerate(range(first_block, end_block, term_count)):
        probability = zeros
        for block in range(group_block, group_block + term_count):
            for category in range(category_count):
                near_row = get_row_index(category_count, near_has_categories, block, category, STATE_COUNT)
                far_row = get_row_index(category_count, far_has_categories, block, category, STATE_COUNT)
                far_mask = get_state_mask(engine, virtual_root ^ 1, block, STATE_COUNT)
                propagate_partial(propagated, sums, matrices, category, far, far_row, far_mask, shape)
                likelihood = near[near_row] * frequencies[0] * propagated[0]
                for state in range(1, STATE_COUNT):
                    likelihood = multiply_add(
                        near[near_row + state] * frequencies[state], propagated[state], likelihood
                    )
                exponent = view_as_bits(near[near_row + STATE_COUNT]) + view_as_bits(far[far_row + STATE_COUNT])
                scale = compute_power_of_two(exponent, MANTISSA_BITS, EXPONENT_BIAS) * category_weights[category]
                probability = multiply_add(likelihood * term_weights[block], scale, probability)
        probabilities[group] = probability


@inlined
def _propagate_lumped(
    partial: Any, row: int, matrices: Any, category: int, state_count: int, padded_state_count: int
) -> Any:
    """Propagate the partials of state 0 and of any other state, at `row` and the next, along an edge of equal rates."""
    stay_probability, change_probability = (
        matrices[category * state_count * padded_state_count],
        matrices[category * state_count * padded_state_count + 1],
    )
    first_state, other_state = partial[row], partial[row + 1]
    return (
        multiply_add(first_state, stay_probability, other_state * ((state_count - 1) * change_probability)),
        multiply_add(
            first_state, change_probability, other_state * (stay_probability + (state_count - 2) * change_probability)
        ),
    )


@inlined
def _get_lumped_row(
    category_count: int, has_categories: int, first_block: int, block: int, category: int, state_count: int
) -> int:
    """Like `get_row_index`, but an internal node's pairs of rows are contiguous in the chunk at `first_block`."""
    if not has_categories:
        return block * (state_count + 1)
    return first_block * category_count * (state_count + 1) + 2 * ((block - first_block) * category_count + category)


@entry
def fill_lumped_partials(engine: DenseEngine, half_edge: int, first_block: int, end_block: int) -> None:
    """The partials at `half_edge` for the constant pattern of state 0, where all other states are equivalent.

    Only two rows are computed, whatever the number of states. As in `fill_term_partials`, they are not rescaled.
    """
    left_half_edge = engine.tree.next[half_edge]
    right_half_edge = engine.tree.next[left_half_edge]
    left, left_has_categories = get_partial(engine, left_half_edge ^ 1, FLOAT_TYPE)
    right, right_has_categories = get_partial(engine, right_half_edge ^ 1, FLOAT_TYPE)
    left_matrices = view_as_scalars(engine.matrices[engine.matrix_row[left_half_edge >> 1]], FLOAT_TYPE)
    right_matrices = view_as_scalars(engine.matrices[engine.matrix_row[right_half_edge >> 1]], FLOAT_TYPE)
    partial, category_count = get_partial(engine, half_edge, FLOAT_TYPE)[0], engine.category_count
    for block in range(first_block, end_block):
        for category in range(category_count):
            left_row = _get_lumped_row(category_count, left_has_categories, first_block, block, category, STATE_COUNT)
            right_row = _get_lumped_row(category_count, right_has_categories, first_block, block, category, STATE_COUNT)
            left_first_state, left_other_state = _propagate_lumped(
                left, left_row, left_matrices, category, STATE_COUNT, PADDED_STATE_COUNT
            )
            right_first_state, right_other_state = _propagate_lumped(
                right, right_row, right_matrices, category, STATE_COUNT, PADDED_STATE_COUNT
            )
            row = _get_lumped_row(category_count, 1, first_block, block, category, STATE_COUNT)
            partial[row] = left_first_state * right_first_state
            partial[row + 1] = left_other_state * right_other_state


@entry
def sum_excluded_lumped(engine: DenseEngine, first_block: int, end_block: int) -> None:
    """Fill `excluded_probabilities` from partials of `fill_lumped_partials`, at the virtual root.

    The STATE_COUNT constant patterns are equally probable, which cancels the frequency 1 / STATE_COUNT.
    """
    virtual_root, category_count = engine.tree.virtual_root, engine.category_count
    near, near_has_categories = get_partial(engine, virtual_root, FLOAT_TYPE)
    far, far_has_categories = get_partial(engine, virtual_root ^ 1, FLOAT_TYPE)
    matrices = view_as_scalars(engine.matrices[engine.matrix_row[virtual_root >> 1]], FLOAT_TYPE)
    probabilities = view_as_lanes(engine.conditioning[0].excluded_probabilities, FLOAT_TYPE)
    category_weights = view_as_scalars(engine.mixtures[engine.mixture_index].weights, np.float64)
    for block in range(first_block, end_block):
        probability = broadcast(FLOAT_TYPE(0))
        for category in range(category_count):
            near_row = _get_lumped_row(category_count, near_has_categories, first_block, block, category, STATE_COUNT)
            far_row = _get_lumped_row(category_count, far_has_categories, first_block, block, category, STATE_COUNT)
            first_state, other_state = _propagate_lumped(
                far, far_row, matrices, category, STATE_COUNT, PADDED_STATE_COUNT
            )
            likelihood = multiply_add(near[near_row], first_state, near[near_row + 1] * other_state * (STATE_COUNT - 1))
            probability = multiply_add(likelihood, category_weights[category], probability)
        probabilities[block - first_block] = probability


@inlined
def _has_positive_lane(values: Lanes) -> bool:
    return bool(sum_lanes(maximum(values, 0)) > 0)


@entry
def sum_log_recordable(engine: DenseEngine, first_group: int, group_count: int) -> float:
    """The sum over sites of log(1 - P(excluded)), for `group_count` groups of masks in `excluded_probabilities`.

    Masks of one site each are multiplied together, so that they need only one logarithm. The result is infinite if any
    probability is below MIN_RECORDABLE_PROBABILITY.
    """
    probabilities = view_as_lanes(engine.conditioning[0].excluded_probabilities, FLOAT_TYPE)
    site_counts, weighted_group_count = (
        view_as_lanes(engine.sites.mask_weights, FLOAT_TYPE),
        engine.sites.weighted_group_count,
    )
    zeros, ones = broadcast(FLOAT_TYPE(0)), broadcast(FLOAT_TYPE(1))
    log_sum, product, product_exponent, max_excluded = widen_to_float64(zeros), ones, view_as_bits(zeros), zeros
    for group in range(group_count):
        max_excluded = maximum(max_excluded, probabilities[group])
        mantissa, exponent = split_float(ones - probabilities[group], MANTISSA_BITS, EXPONENT_BIAS)
        product *= mantissa
        product_exponent += exponent
        if first_group + group < weighted_group_count or group == group_count - 1:
            mantissa, exponent = split_float(product, MANTISSA_BITS, EXPONENT_BIAS)
            log_values = widen_to_float64(product_exponent + exponent) * math.log(2) + widen_to_float64(
                compute_log_mantissa(mantissa, LOG_TERM_COUNT)
            )
            log_sum = multiply_add(log_values, widen_to_float64(site_counts[first_group + group]), log_sum)
            product, product_exponent = ones, view_as_bits(zeros)
    return (
        math.inf
        if _has_positive_lane(widen_to_float64(max_excluded) - (1 - MIN_RECORDABLE_PROBABILITY))
        else sum_lanes(log_sum)
    )
