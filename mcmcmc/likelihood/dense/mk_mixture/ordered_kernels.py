"""The pruning kernels for the ordered classes of a mixture over state counts.

A block's rows are [class][rate][embedding][row], with a row for each state and then a row of exponents. A `subtree` is
a result of `get_subtree`, and `float_format` is (1 in the partials' precision, mantissa bits, exponent bias).
"""

from typing import Any

import numpy as np

from mcmcmc.characters.alphabet import STANDARD_STATES
from mcmcmc.jit import entry, inlined
from mcmcmc.jit.lanes import (
    Lanes,
    allocate_on_stack,
    broadcast,
    maximum,
    multiply_add,
    view_as_bits,
    view_as_floats,
    view_as_scalars,
)
from mcmcmc.likelihood.dense.engine import DenseEngine, OrderedKernel, get_partial, get_subtree
from mcmcmc.likelihood.dense.kernels import compute_expm1, compute_power_of_two, specialize_precision
from mcmcmc.likelihood.dense.layout import Layout
from mcmcmc.likelihood.dense.mk_mixture.layout import MkMixtureLayout

MAX_STATE_COUNT = len(STANDARD_STATES)

# `specialize_precision` replaces these constants when it compiles an entry.
FLOAT_TYPE: Any = np.float32
STATE_COUNT, MANTISSA_BITS, EXPONENT_BIAS = 3, 23, 127


def make_ordered_kernels(template: Any, layout: Layout, **dimensions: int) -> list[OrderedKernel]:
    """The entry `template` for each ordered class of `layout`, compiled for its state count and for `dimensions`."""
    return [
        OrderedKernel(fill_partial=specialize_precision(template, layout.float_bits, STATE_COUNT=count, **dimensions))
        for count in (layout.ordered_counts if isinstance(layout, MkMixtureLayout) else ())
    ]


@inlined
def fill_ordered_matrices(engine: DenseEngine, matrices: Any, length: float, min_probability: float) -> None:
    """Fill the ordered classes' part of `matrices` for a branch of `length`, as [class][rate][state][state]."""
    mixture, classes = engine.mixtures[engine.mixture_index], engine.sites.classes[0]
    ordered, decay = classes.ordered, allocate_on_stack(length, MAX_STATE_COUNT)
    for ordered_class, state_count in enumerate(ordered.state_counts):
        site_class = len(classes.state_counts) + ordered_class
        right, left = mixture.right_eigenvectors[site_class], mixture.left_eigenvectors[site_class]
        for rate in range(classes.rate_count):
            distance = mixture.rates[site_class * classes.rate_count + rate] * length
            for mode in range(engine.state_count):
                decay[mode] = compute_expm1(min(mixture.eigenvalues[site_class, mode], 0.0) * distance)
                engine.is_undefined |= not abs(decay[mode]) < 2
            matrix = ordered.matrix_offsets[ordered_class] + rate * state_count**2
            for state in range(state_count):
                # The frequencies are equal, so the matrix is symmetric.
                for other_state in range(state + 1):
                    probability = 1.0 * (state == other_state)
                    for mode in range(engine.state_count - 1):
                        probability += right[mode, state] * decay[mode] * left[mode, other_state]
                    probability = max(probability, min_probability)
                    matrices[matrix + state * state_count + other_state] = probability
                    matrices[matrix + other_state * state_count + state] = probability


@inlined
def propagate_state(values: Any, row: int, matrices: Any, matrix: int, state: int, state_count: int) -> Lanes:
    """Element `state` of the product of `values` [state], from `row`, and `matrices`, from offset `matrix`."""
    offset = matrix + state * state_count
    total = values[row] * matrices[offset]
    for end_state in range(1, state_count):
        total = multiply_add(values[row + end_state], matrices[offset + end_state], total)
    return total


@inlined
def _load_embedding(values: Any, subtree: Any, row: int, tip: Any, state_count: int) -> Lanes:
    """Copy one embedding of `subtree` to `values` [state], and return its exponents.

    An internal node's rows begin at `row`. `tip` is (a tip's first row for the block, `tip_rows`, index into those).
    """
    (partial, is_internal, _), (first_tip_row, tip_rows, index) = subtree, tip
    if is_internal:
        for state in range(state_count):
            values[state] = partial[row + state]
        return view_as_bits(partial[row + state_count])
    for state in range(state_count):
        values[state] = partial[first_tip_row + tip_rows[index + state]]
    return view_as_bits(partial[first_tip_row]) & 0


@entry
def fill_ordered_partials(
    engine: DenseEngine, half_edge: int, first_block: int, end_block: int, ordered_class: int
) -> None:
    """Compute `ordered_class` of the partial at the node of `half_edge`, for a range of blocks."""
    left_half_edge, classes = engine.tree.next[half_edge], engine.sites.classes[0]
    left = get_subtree(engine, left_half_edge ^ 1, FLOAT_TYPE)
    right = get_subtree(engine, engine.tree.next[left_half_edge] ^ 1, FLOAT_TYPE)
    partial, zeros = get_partial(engine, half_edge, FLOAT_TYPE)[0], broadcast(FLOAT_TYPE(0))
    values, products = allocate_on_stack(zeros, STATE_COUNT), allocate_on_stack(zeros, STATE_COUNT)
    ordered, tip_rows = classes.ordered, view_as_scalars(classes.ordered.tip_rows, np.int64)
    for block in range(first_block, end_block):
        row, first_tip_row = ordered.row_offsets[block, ordered_class], block * (engine.state_count + 1)
        start, end = ordered.embedding_bounds[block, ordered_class], ordered.embedding_bounds[block, ordered_class + 1]
        for rate in range(classes.rate_count):
            matrix = ordered.matrix_offsets[ordered_class] + rate * STATE_COUNT * STATE_COUNT
            for index in range(start, end, STATE_COUNT):
                tip, max_value = (first_tip_row, tip_rows, index), zeros
                exponents = _load_embedding(values, left, row, tip, STATE_COUNT)
                for state in range(STATE_COUNT):
                    products[state] = propagate_state(values, 0, left[2], matrix, state, STATE_COUNT)
                exponents += _load_embedding(values, right, row, tip, STATE_COUNT)
                for state in range(STATE_COUNT):
                    products[state] = products[state] * propagate_state(values, 0, right[2], matrix, state, STATE_COUNT)
                    max_value = maximum(max_value, products[state])
                exponent = (view_as_bits(max_value) >> MANTISSA_BITS) - EXPONENT_BIAS
                scale = view_as_floats((EXPONENT_BIAS - exponent) << MANTISSA_BITS)
                for state in range(STATE_COUNT):
                    partial[row + state] = products[state] * scale
                partial[row + STATE_COUNT] = view_as_floats(exponents + exponent)
                row += STATE_COUNT + 1


@inlined
def add_scaled(total: Any, term: Lanes, exponent: Lanes, float_format: Any) -> tuple[Lanes, Lanes]:
    """Add `term` * 2 ** `exponent` to `total`, which is a pair of a value and its exponent, as is the result."""
    (value, max_exponent), (_, mantissa_bits, bias) = total, float_format
    new_exponent = maximum(max_exponent, exponent)
    value *= compute_power_of_two(max_exponent - new_exponent, mantissa_bits, bias)
    return multiply_add(term, compute_power_of_two(exponent - new_exponent, mantissa_bits, bias), value), new_exponent


@inlined
def add_ordered_classes(engine: DenseEngine, total: Any, near: Any, far: Any, block: int, float_format: Any) -> Any:
    """Add the ordered classes' likelihoods in `block` to `total`, as in `add_scaled`, from the root's two subtrees."""
    classes, zeros = engine.sites.classes[0], broadcast(float_format[0]) * 0
    ordered, tip_rows = classes.ordered, view_as_scalars(classes.ordered.tip_rows, np.int64)
    near_values, far_values = allocate_on_stack(zeros, MAX_STATE_COUNT), allocate_on_stack(zeros, MAX_STATE_COUNT)
    bounds, first_tip_row = ordered.embedding_bounds, block * (engine.state_count + 1)
    weights, category = engine.mixtures[engine.mixture_index].weights, len(classes.state_counts) * classes.rate_count
    for ordered_class, state_count in enumerate(ordered.state_counts):
        row = ordered.row_offsets[block, ordered_class]
        for rate in range(classes.rate_count):
            matrix = ordered.matrix_offsets[ordered_class] + rate * state_count**2
            weight, index = weights[category] / state_count, bounds[block, ordered_class]
            while index < bounds[block, ordered_class + 1]:
                tip, term = (first_tip_row, tip_rows, index), zeros
                exponent = _load_embedding(near_values, near, row, tip, state_count)
                exponent += _load_embedding(far_values, far, row, tip, state_count)
                for state in range(state_count):
                    far_value = propagate_state(far_values, 0, far[2], matrix, state, state_count)
                    term = multiply_add(near_values[state], far_value, term)
                total = add_scaled(total, term * weight, exponent, float_format)
                row, index = row + state_count + 1, index + state_count
            category += 1
    return total
