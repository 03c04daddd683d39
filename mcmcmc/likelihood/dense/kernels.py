"""The kernels of Felsenstein's pruning algorithm, compiled for each precision and number of states.

Every pattern and category is rescaled at every node, by a power of two, which is exact. With one scale for all
categories, a slow category could underflow in a variable clade, although it has the highest likelihood over the
entire tree.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from mcmcmc.jit import entry, inlined, specialize_entry
from mcmcmc.jit.lanes import (
    VECTOR_BYTES,
    Lanes,
    allocate_on_stack,
    broadcast,
    find_lowest_bit,
    maximum,
    multiply_add,
    store_block,
    sum_lanes,
    view_as_bits,
    view_as_floats,
    view_as_lanes,
    view_as_scalars,
    widen_to_float64,
)
from mcmcmc.likelihood.dense.engine import DenseEngine, get_partial
from mcmcmc.likelihood.dense.layout import MAX_UNMASKED_STATES, ZERO_EXPONENT, Layout

ALL_STATES = -1

# `specialize_kernel` replaces these constants when it compiles an entry.
FLOAT_TYPE: Any = np.float32
STATE_COUNT, TILE_SIZE, PADDED_STATE_COUNT, VECTOR_COUNT = 4, 4, 4, 1
MANTISSA_BITS, EXPONENT_BIAS, LOG_TERM_COUNT = 23, 127, 5
MIN_PROBABILITY = 1e-25


@cache
def specialize_precision(template: Any, float_bits: int, **dimensions: int) -> Any:
    """The entry `template`, compiled for `float_bits` and for the values of its module's constants in `dimensions`."""
    float_info = np.finfo(f"float{float_bits}")
    return specialize_entry(
        template,
        "_".join(map(str, [*dimensions.values(), float_info.dtype])),
        FLOAT_TYPE=float_info.dtype.type,
        MANTISSA_BITS=float_info.nmant,
        EXPONENT_BIAS=float_info.maxexp - 1,
        LOG_TERM_COUNT=float_info.nmant // 3,
        # This floor keeps every category's likelihood above zero, which has no exponent.
        MIN_PROBABILITY=float(float_info.tiny) ** (2 / 3),
        **dimensions,
    )


def specialize_kernel(template: Any, layout: Layout) -> Any:
    """The entry `template`, compiled for the precision and the number of states of `layout`."""
    return specialize_precision(
        template,
        layout.float_bits,
        STATE_COUNT=layout.state_count,
        TILE_SIZE=layout.tile_size,
        PADDED_STATE_COUNT=layout.padded_state_count,
        VECTOR_COUNT=-(-8 * layout.state_count // VECTOR_BYTES),
    )


def get_kernels(layout: Layout) -> dict[str, Any]:
    """The kernels for `layout`, by the name of their field in `DenseEngine`."""
    templates: tuple[Any, ...] = (fill_matrices, fill_partial, sum_at_virtual_root)
    return {template.function.__name__: specialize_kernel(template, layout) for template in templates}


@inlined
def compute_expm1(x: float) -> float:
    """exp(`x`) - 1. Near 0, twelve terms of its series are accurate to 1e-13 and take a third of the library's time."""
    if not -0.5 < x < 0.5:
        return math.expm1(x)
    square = x * x
    fourth_power = square * square
    low = 1 + x * (1 / 2) + square * (1 / 6 + x * (1 / 24))
    middle = 1 / 120 + x * (1 / 720) + square * (1 / 5040 + x * (1 / 40320))
    high = 1 / 362880 + x * (1 / 3628800) + square * (1 / 39916800 + x * (1 / 479001600))
    return x * (low + fourth_power * (middle + fourth_power * high))


@entry
def fill_matrices(engine: DenseEngine, edge: int) -> None:
    """Compute the transition probabilities of `edge`, as [category][end state][start state].

    P = I + R expm1(eigenvalues * t) L keeps the small probabilities of a short branch accurate.
    """
    mixture = engine.mixtures[engine.mixture_index]
    matrices = view_as_scalars(engine.matrices[engine.matrix_row[edge]], FLOAT_TYPE)
    length = engine.tree.length[engine.length_set, edge]
    decay, column = allocate_on_stack(length, STATE_COUNT), allocate_on_stack(broadcast(length), VECTOR_COUNT)
    for category in range(engine.category_count):
        matrix_index = mixture.matrix_index[category]
        right, left = (
            view_as_lanes(mixture.right_eigenvectors[matrix_index], np.float64),
            view_as_scalars(mixture.left_eigenvectors[matrix_index], np.float64),
        )
        for mode in range(STATE_COUNT - 1):
            eigenvalue = mixture.eigenvalues[matrix_index, mode]
            # Symmetric models have repeated eigenvalues, up to rounding error.
            if mode > 0 and mixture.eigenvalues[matrix_index, mode - 1] > eigenvalue * (1 + 1e-14):
                decay[mode] = decay[mode - 1]
            else:
                decay[mode] = compute_expm1(eigenvalue * mixture.rates[category] * length)
                # Rescaling would read the bits of a NaN as a large number.
                engine.is_undefined |= not abs(decay[mode]) < 2
        for end_state in range(STATE_COUNT):
            for vector in range(VECTOR_COUNT):
                column[vector] = broadcast(0.0)
            for mode in range(STATE_COUNT - 1):
                factor = decay[mode] * left[mode * STATE_COUNT + end_state]
                for vector in range(VECTOR_COUNT):
                    column[vector] = multiply_add(right[mode * VECTOR_COUNT + vector], factor, column[vector])
            for start_state in range(STATE_COUNT):
                probability = view_as_scalars(column, np.float64)[start_state] + (start_state == end_state)
                matrices[(category * STATE_COUNT + end_state) * PADDED_STATE_COUNT + start_state] = max(
                    probability, MIN_PROBABILITY
                )


@inlined
def propagate_partial(
    result: Any, sums: Any, matrices: Any, category: int, partial: Any, row: int, state_mask: int, shape: Any
) -> None:
    """Multiply a partial by one category's transition matrix: result[i] = sum over j of P[i, j] * partial[row + j].

    With more than MAX_UNMASKED_STATES, only the rows j whose bits are set in `state_mask` are read, since the others
    are zero. A mask of 0 means a block of gaps, whose partial of ones is unchanged. `sums` is a workspace for one tile,
    and `shape` is (state count, tile size, padded state count).
    """
    state_count, tile_size, padded_state_count = shape
    if state_count > MAX_UNMASKED_STATES and state_mask == 0:
        for state in range(state_count):
            result[state] = partial[row]
        return
    for tile_index in range(padded_state_count // tile_size):
        tile_offset, remaining_mask = category * state_count * padded_state_count + tile_index * tile_size, state_mask
        end_state = find_lowest_bit(remaining_mask) if state_count > MAX_UNMASKED_STATES else 0
        for offset in range(tile_size):
            sums[offset] = partial[row + end_state] * matrices[tile_offset + end_state * padded_state_count + offset]
        for iteration in range(1, state_count):
            remaining_mask &= remaining_mask - 1
            if state_count > MAX_UNMASKED_STATES and remaining_mask == 0:
                break
            end_state = find_lowest_bit(remaining_mask) if state_count > MAX_UNMASKED_STATES else iteration
            for offset in range(tile_size):
                sums[offset] = multiply_add(
                    partial[row + end_state],
                    matrices[tile_offset + end_state * padded_state_count + offset],
                    sums[offset],
                )
        for offset in range(tile_size):
            result[tile_index * tile_size + offset] = sums[offset]


@inlined
def get_state_mask(engine: DenseEngine, half_edge: int, block: int, state_count: int) -> int:
    """A bit for each state that may be nonzero in `block` of the partial at `half_edge`, or 0 if it is all gaps."""
    if state_count <= MAX_UNMASKED_STATES:
        return ALL_STATES
    node = engine.tree.node[half_edge]
    is_taxon = node < engine.tree.taxon_count
    return engine.sites.state_masks[node, block] if is_taxon else engine.pool.state_masks[engine.buffer[node], block]


@inlined
def get_row_index(category_count: int, has_categories: int, block: int, category: int, state_count: int) -> int:
    """The row of state 0 for `block` and `category`. A tip's partial has `has_categories` equal to 0."""
    return (block + has_categories * (block * (category_count - 1) + category)) * (state_count + 1)


@entry
def fill_partial(engine: DenseEngine, half_edge: int, first_block: int, end_block: int) -> None:
    """Compute the partial at the node of `half_edge` from its other two neighbors, for a range of blocks."""
    left_half_edge = engine.tree.next[half_edge]
    right_half_edge = engine.tree.next[left_half_edge]
    left, left_has_categories = get_partial(engine, left_half_edge ^ 1, FLOAT_TYPE)
    right, right_has_categories = get_partial(engine, right_half_edge ^ 1, FLOAT_TYPE)
    left_matrices = view_as_scalars(engine.matrices[engine.matrix_row[left_half_edge >> 1]], FLOAT_TYPE)
    right_matrices = view_as_scalars(engine.matrices[engine.matrix_row[right_half_edge >> 1]], FLOAT_TYPE)
    partial, buffer = get_partial(engine, half_edge, FLOAT_TYPE)[0], engine.buffer[engine.tree.node[half_edge]]
    zeros = broadcast(FLOAT_TYPE(0))
    product, right_propagated, sums = (
        allocate_on_stack(zeros, PADDED_STATE_COUNT),
        allocate_on_stack(zeros, PADDED_STATE_COUNT),
        allocate_on_stack(zeros, TILE_SIZE),
    )
    category_count, shape = engine.category_count, (STATE_COUNT, TILE_SIZE, PADDED_STATE_COUNT)

    for block in range(first_block, end_block):
        left_mask, right_mask = (
            get_state_mask(engine, left_half_edge ^ 1, block, STATE_COUNT),
            get_state_mask(engine, right_half_edge ^ 1, block, STATE_COUNT),
        )
        if STATE_COUNT > MAX_UNMASKED_STATES:
            engine.pool.state_masks[buffer, block] = ALL_STATES if left_mask | right_mask else 0
        for category in range(category_count):
            left_row = get_row_index(category_count, left_has_categories, block, category, STATE_COUNT)
            right_row = get_row_index(category_count, right_has_categories, block, category, STATE_COUNT)
            propagate_partial(product, sums, left_matrices, category, left, left_row, left_mask, shape)
            propagate_partial(right_propagated, sums, right_matrices, category, right, right_row, right_mask, shape)
            for state in range(STATE_COUNT):
                product[state] = product[state] * right_propagated[state]
            max_value = product[0]
            for state in range(1, STATE_COUNT):
                max_value = maximum(max_value, product[state])

            exponent = (view_as_bits(max_value) >> MANTISSA_BITS) - EXPONENT_BIAS
            scale = view_as_floats((EXPONENT_BIAS - exponent) << MANTISSA_BITS)
            exponent += view_as_bits(left[left_row + STATE_COUNT]) + view_as_bits(right[right_row + STATE_COUNT])
            row = get_row_index(category_count, 1, block, category, STATE_COUNT)
            for state in range(STATE_COUNT):
                partial[row + state] = product[state] * scale
            partial[row + STATE_COUNT] = view_as_floats(exponent)


@inlined
def compute_power_of_two(exponent: Lanes, mantissa_bits: int, bias: int) -> Lanes:
    """2 ** `exponent` for an `exponent` of at most 0, or 0 if that underflows."""
    return view_as_floats(maximum(exponent + bias, 0) << mantissa_bits)


@inlined
def split_float(value: Lanes, mantissa_bits: int, bias: int) -> tuple[Lanes, Lanes]:
    """The mantissa, in [1, 2), and the exponent of a positive `value`."""
    bits = view_as_bits(value)
    return view_as_floats((bits & ((1 << mantissa_bits) - 1)) | (bias << mantissa_bits)), (bits >> mantissa_bits) - bias


@inlined
def compute_log_mantissa(mantissa: Lanes, term_count: int) -> Lanes:
    """The series for log m = 2 atanh(s), with s = (m - 1) / (m + 1) < 1/3. Each of `term_count` terms adds 3 bits."""
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    series = square * (2 / (2 * term_count + 1))
    for term in range(term_count - 1, 0, -1):
        series = multiply_add(series, square, square * (2 / (2 * term + 1)))
    return multiply_add(series, ratio, ratio + ratio)


@entry
def sum_at_virtual_root(engine: DenseEngine, first_block: int, end_block: int, by_pattern: bool) -> float:
    """The log likelihood of a range of blocks, from the partials at the two ends of the virtual root's edge.

    Patterns that occur once are multiplied together, so that they need only one logarithm. With `by_pattern`, each
    pattern's log likelihood is instead computed separately, and written to `pattern_log_likelihoods`.
    """
    mixture, sites, virtual_root = engine.mixtures[engine.mixture_index], engine.sites, engine.tree.virtual_root
    # The model is reversible, so a tip can be the far end, where its state mask saves operations.
    virtual_root ^= engine.tree.node[virtual_root] < engine.tree.taxon_count
    near, near_has_categories = get_partial(engine, virtual_root, FLOAT_TYPE)
    far, far_has_categories = get_partial(engine, virtual_root ^ 1, FLOAT_TYPE)
    matrices = view_as_scalars(engine.matrices[engine.matrix_row[virtual_root >> 1]], FLOAT_TYPE)
    invariant_partial, weights = (
        view_as_lanes(sites.invariant_partial, FLOAT_TYPE),
        view_as_lanes(sites.weights, FLOAT_TYPE),
    )
    zeros, ones = broadcast(FLOAT_TYPE(0)), broadcast(FLOAT_TYPE(1))
    propagated, sums, frequencies = (
        allocate_on_stack(zeros, PADDED_STATE_COUNT),
        allocate_on_stack(zeros, TILE_SIZE),
        allocate_on_stack(FLOAT_TYPE(0), STATE_COUNT),
    )
    for state in range(STATE_COUNT):
        frequencies[state] = mixture.frequencies[0, state]
    category_count, shape = engine.category_count, (STATE_COUNT, TILE_SIZE, PADDED_STATE_COUNT)
    category_weights, invariant_proportion = (
        view_as_scalars(mixture.weights, np.float64),
        FLOAT_TYPE(mixture.invariant_proportion),
    )

    log_likelihood, product, product_exponent = widen_to_float64(zeros), ones, view_as_bits(zeros)
    for block in range(first_block, end_block):
        invariant_row = block * (STATE_COUNT + 1)
        max_exponent = (
            view_as_bits(invariant_partial[invariant_row + STATE_COUNT])
            if invariant_proportion > 0
            else view_as_bits(zeros) + ZERO_EXPONENT
        )
        for category in range(category_count):
            near_exponent = view_as_bits(
                near[get_row_index(category_count, near_has_categories, block, category, STATE_COUNT) + STATE_COUNT]
            )
            far_exponent = view_as_bits(
                far[get_row_index(category_count, far_has_categories, block, category, STATE_COUNT) + STATE_COUNT]
            )
            max_exponent = maximum(max_exponent, near_exponent + far_exponent)

        likelihood = zeros
        if invariant_proportion > 0:
            for state in range(STATE_COUNT):
                likelihood = multiply_add(invariant_partial[invariant_row + state], frequencies[state], likelihood)
            likelihood *= compute_power_of_two(
                view_as_bits(invariant_partial[invariant_row + STATE_COUNT]) - max_exponent,
                MANTISSA_BITS,
                EXPONENT_BIAS,
            )
            likelihood *= invariant_proportion
        for category in range(category_count):
            near_row = get_row_index(category_count, near_has_categories, block, category, STATE_COUNT)
            far_row = get_row_index(category_count, far_has_categories, block, category, STATE_COUNT)
            far_mask = get_state_mask(engine, virtual_root ^ 1, block, STATE_COUNT)
            propagate_partial(propagated, sums, matrices, category, far, far_row, far_mask, shape)
            term = near[near_row] * frequencies[0] * propagated[0]
            for state in range(1, STATE_COUNT):
                term = multiply_add(near[near_row + state] * frequencies[state], propagated[state], term)
            exponent = view_as_bits(near[near_row + STATE_COUNT]) + view_as_bits(far[far_row + STATE_COUNT])
            scale = (
                compute_power_of_two(exponent - max_exponent, MANTISSA_BITS, EXPONENT_BIAS) * category_weights[category]
            )
            likelihood = multiply_add(term, scale, likelihood)

        mantissa, exponent = split_float(likelihood, MANTISSA_BITS, EXPONENT_BIAS)
        product *= mantissa
        product_exponent += max_exponent + exponent
        if block < sites.weighted_block_count or block == end_block - 1 or by_pattern:
            mantissa, exponent = split_float(product, MANTISSA_BITS, EXPONENT_BIAS)
            log_values = widen_to_float64(product_exponent + exponent) * math.log(2) + widen_to_float64(
                compute_log_mantissa(mantissa, LOG_TERM_COUNT)
            )
            log_likelihood = multiply_add(log_values, widen_to_float64(weights[block]), log_likelihood)
            if by_pattern:
                store_block(engine.pattern_log_likelihoods, block, log_values)
            product, product_exponent = ones, view_as_bits(zeros)
    return sum_lanes(log_likelihood)
