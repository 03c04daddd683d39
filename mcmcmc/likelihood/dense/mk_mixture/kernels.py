"""The pruning kernels for the observed patterns of a mixture over state counts.

A block's first unordered class has exactly the states that its patterns show (two, if they are constant). Each later
one has one more row, for the remaining states. More states never make a pattern much more probable, so all are rescaled
by the first one's power of two, and a class that then underflows is negligible.
"""

import math
from typing import Any

import numpy as np

from mcmcmc.jit import entry, inlined
from mcmcmc.jit.lanes import (
    Lanes,
    broadcast,
    maximum,
    multiply_add,
    sum_lanes,
    view_as_bits,
    view_as_floats,
    view_as_lanes,
    view_as_scalars,
    widen_to_float64,
)
from mcmcmc.likelihood.dense.engine import DenseEngine, get_partial, get_subtree
from mcmcmc.likelihood.dense.kernels import compute_log_mantissa, specialize_precision, split_float
from mcmcmc.likelihood.dense.layout import ZERO_EXPONENT, Layout
from mcmcmc.likelihood.dense.mk_mixture.ordered_kernels import add_ordered_classes, add_scaled, fill_ordered_matrices

# `specialize_precision` replaces these constants when it compiles an entry.
FLOAT_TYPE: Any = np.float32
MANTISSA_BITS, EXPONENT_BIAS, LOG_TERM_COUNT = 23, 127, 5
MIN_PROBABILITY = 1e-25


def get_mk_mixture_kernels(layout: Layout) -> dict[str, Any]:
    """The kernels for the precision of `layout`, by the name of their field in `DenseEngine`."""
    return {
        "fill_matrices": specialize_precision(fill_decays, layout.float_bits),
        "fill_partial": specialize_precision(fill_class_partials, layout.float_bits),
        "sum_at_virtual_root": specialize_precision(sum_classes, layout.float_bits),
    }


@entry
def fill_decays(engine: DenseEngine, edge: int) -> None:
    """Compute the transition probabilities of `edge`, first as [rate][unordered class][decay, spread]."""
    mixture, state_counts = engine.mixtures[engine.mixture_index], engine.sites.classes[0].state_counts
    matrices = view_as_scalars(engine.matrices[engine.matrix_row[edge]], FLOAT_TYPE)
    length, class_count = engine.tree.length[engine.length_set, edge], len(state_counts)
    rate_count = engine.sites.classes[0].rate_count
    fill_ordered_matrices(engine, matrices, length, MIN_PROBABILITY)
    for site_class in range(class_count):
        for rate in range(rate_count):
            rate_factor = mixture.eigenvalues[site_class, 0] * mixture.rates[site_class * rate_count + rate]
            change = -math.expm1(rate_factor * length)
            engine.is_undefined |= not abs(change) < 2
            matrices[2 * (rate * class_count + site_class)] = 1 - change
            matrices[2 * (rate * class_count + site_class) + 1] = max(
                change / state_counts[site_class], MIN_PROBABILITY
            )


@inlined
def _sum_states(partial: Any, row: int, row_count: int, state_count: int) -> Lanes:
    """The sum over `state_count` states of the `row_count` rows from `row`. The last row stands for all the rest."""
    total = partial[row + row_count - 1] * (state_count - row_count + 1)
    for state in range(row_count - 1):
        total += partial[row + state]
    return total


@inlined
def _multiply_subtrees(
    partial: Any, left: Any, right: Any, rows: Any, matrix: int, row_count: int, state_count: int, scale: Any
) -> None:
    """Fill one class of `partial` with `scale` times the product of the propagated subtrees `left` and `right`.

    `rows` has the first row in each of the three partials, and `matrix` is the index of the class's decay and spread.
    """
    (left_partial, _, left_matrices), (right_partial, _, right_matrices), (row, left_row, right_row) = left, right, rows
    left_decay, right_decay = scale * left_matrices[2 * matrix], right_matrices[2 * matrix]
    left_spread = _sum_states(left_partial, left_row, row_count, state_count) * (scale * left_matrices[2 * matrix + 1])
    right_spread = _sum_states(right_partial, right_row, row_count, state_count) * right_matrices[2 * matrix + 1]
    for state in range(row_count):
        left_value = multiply_add(left_partial[left_row + state], left_decay, left_spread)
        partial[row + state] = left_value * multiply_add(right_partial[right_row + state], right_decay, right_spread)


@inlined
def _fill_block(
    engine: DenseEngine, partial: Any, left: Any, right: Any, block: int, shown_count: int, float_format: Any
) -> None:
    """Fill `block` of `partial`. `float_format` is (1 in the partial's precision, mantissa bits, exponent bias)."""
    classes, (one, mantissa_bits, bias) = engine.sites.classes[0], float_format
    state_counts, first_class = view_as_scalars(classes.state_counts, np.int64), classes.first_classes[block]
    class_count, row, end_row = len(classes.state_counts), classes.row_offsets[block], classes.row_offsets[block + 1]
    tip_row, tip_exponent_row = block * (engine.state_count + 1), block * (engine.state_count + 1) + engine.state_count
    first_matrix = 0
    while row < end_row:
        rows = row, row if left[1] else tip_row, row if right[1] else tip_row
        _multiply_subtrees(partial, left, right, rows, first_matrix + first_class, shown_count, shown_count, one)
        max_value = partial[row]
        for state in range(1, shown_count):
            max_value = maximum(max_value, partial[row + state])
        exponent = (view_as_bits(max_value) >> mantissa_bits) - bias
        scale = view_as_floats((bias - exponent) << mantissa_bits)
        for state in range(shown_count):
            partial[row + state] = partial[row + state] * scale
        row += shown_count
        for site_class in range(first_class + 1, class_count):
            rows = row, row if left[1] else tip_row, row if right[1] else tip_row
            matrix = first_matrix + site_class
            _multiply_subtrees(partial, left, right, rows, matrix, shown_count + 1, state_counts[site_class], scale)
            row += shown_count + 1
        exponent += view_as_bits(left[0][row if left[1] else tip_exponent_row])
        partial[row] = view_as_floats(exponent + view_as_bits(right[0][row if right[1] else tip_exponent_row]))
        row, first_matrix = row + 1, first_matrix + class_count


@entry
def fill_class_partials(engine: DenseEngine, half_edge: int, first_block: int, end_block: int) -> None:
    """Compute the partial at the node of `half_edge` from its other two neighbors, for a range of blocks."""
    left_half_edge, classes = engine.tree.next[half_edge], engine.sites.classes[0]
    left = get_subtree(engine, left_half_edge ^ 1, FLOAT_TYPE)
    right = get_subtree(engine, engine.tree.next[left_half_edge] ^ 1, FLOAT_TYPE)
    partial, float_format = get_partial(engine, half_edge, FLOAT_TYPE)[0], (FLOAT_TYPE(1), MANTISSA_BITS, EXPONENT_BIAS)
    for ordered_class in range(len(engine.ordered_kernels)):
        engine.ordered_kernels[ordered_class].fill_partial(engine, half_edge, first_block, end_block, ordered_class)
    for block in range(first_block, end_block):
        if classes.first_classes[block] == len(classes.state_counts):
            continue
        # A constant count lets the compiler unroll the loops over states.
        shown_count = classes.state_counts[classes.first_classes[block]]
        if shown_count == 2:
            _fill_block(engine, partial, left, right, block, 2, float_format)
        elif shown_count == 3:
            _fill_block(engine, partial, left, right, block, 3, float_format)
        else:
            _fill_block(engine, partial, left, right, block, shown_count, float_format)


@inlined
def _sum_states_at_root(near: Any, far: Any, rows: Any, matrix: int, row_count: int, state_count: int) -> Lanes:
    """`state_count` times one class's likelihood, from the subtrees `near` and `far`, whose rows begin at `rows`."""
    (near_partial, _, _), (far_partial, _, matrices), (near_row, far_row) = near, far, rows
    decay, last_state = matrices[2 * matrix], row_count - 1
    spread = _sum_states(far_partial, far_row, row_count, state_count) * matrices[2 * matrix + 1]
    total = near_partial[near_row + last_state] * multiply_add(far_partial[far_row + last_state], decay, spread)
    total *= state_count - last_state
    for state in range(last_state):
        total = multiply_add(
            near_partial[near_row + state], multiply_add(far_partial[far_row + state], decay, spread), total
        )
    return total


@entry
def sum_classes(engine: DenseEngine, first_block: int, end_block: int, by_pattern: bool) -> float:
    """The log likelihood of a range of blocks, at the virtual root. `by_pattern` is not supported."""
    mixture, sites, virtual_root = engine.mixtures[engine.mixture_index], engine.sites, engine.tree.virtual_root
    virtual_root ^= engine.tree.node[virtual_root] < engine.tree.taxon_count
    near, far = get_subtree(engine, virtual_root, FLOAT_TYPE), get_subtree(engine, virtual_root ^ 1, FLOAT_TYPE)
    classes, pinvar, zeros = sites.classes[0], mixture.invariant_proportion, broadcast(FLOAT_TYPE(0))
    invariant_partial, weights = (
        view_as_lanes(sites.invariant_partial, FLOAT_TYPE),
        view_as_lanes(sites.weights, FLOAT_TYPE),
    )
    class_count, rate_count, log_likelihood = len(classes.state_counts), classes.rate_count, widen_to_float64(zeros)
    float_format = FLOAT_TYPE(1), MANTISSA_BITS, EXPONENT_BIAS
    for block in range(first_block, end_block):
        first_class, row = classes.first_classes[block], classes.row_offsets[block]
        tip_row = block * (engine.state_count + 1)
        tip_exponent_row = tip_row + engine.state_count
        likelihood, max_exponent = zeros, view_as_bits(zeros) + ZERO_EXPONENT
        if pinvar > 0:
            max_exponent = view_as_bits(invariant_partial[tip_exponent_row])
            invariant_sum = _sum_states(invariant_partial, tip_row, engine.state_count, engine.state_count)
            for category in range(first_class * rate_count, engine.category_count):
                site_class = mixture.matrix_index[category]
                weight = mixture.weights[category] * classes.labeling_counts[block, site_class] * pinvar / (1 - pinvar)
                likelihood = multiply_add(invariant_sum, weight * mixture.frequencies[site_class, 0], likelihood)
        total = add_ordered_classes(engine, (likelihood, max_exponent), near, far, block, float_format)
        for rate in range(rate_count if first_class < class_count else 0):
            term, shown_count = zeros, classes.state_counts[first_class]
            for site_class in range(first_class, class_count):
                state_count, row_count = classes.state_counts[site_class], shown_count + (site_class > first_class)
                rows, matrix = (row, row if far[1] else tip_row), rate * class_count + site_class
                weight = mixture.weights[site_class * rate_count + rate] * classes.labeling_counts[block, site_class]
                state_sum = _sum_states_at_root(near, far, rows, matrix, row_count, state_count)
                term, row = multiply_add(state_sum, weight / state_count, term), row + row_count
            exponent = view_as_bits(near[0][row]) + view_as_bits(far[0][row if far[1] else tip_exponent_row])
            total, row = add_scaled(total, term, exponent, float_format), row + 1
        likelihood, max_exponent = total
        mantissa, exponent = split_float(likelihood, MANTISSA_BITS, EXPONENT_BIAS)
        log_values = widen_to_float64(max_exponent + exponent) * math.log(2) + widen_to_float64(
            compute_log_mantissa(mantissa, LOG_TERM_COUNT)
        )
        log_likelihood = multiply_add(log_values, widen_to_float64(weights[block]), log_likelihood)
    return sum_lanes(log_likelihood)
