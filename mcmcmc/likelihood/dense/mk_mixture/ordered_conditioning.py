"""The conditioning kernels for the ordered classes of a mixture over state counts.

In an excluded pattern, all scored taxa have a common state, except that an uninformative pattern can have one taxon
below it and one above it. A term's bits LOWER and HIGHER say which of these a subtree has, and a coding that excludes
only constant patterns has just term 0. A group's rows are [class][rate][common state][term][state]. Only the lower half
of the common states is computed, since the others are their mirror images.
"""

from typing import Any

import numpy as np

from mcmcmc.jit import entry, inlined
from mcmcmc.jit.lanes import Lanes, allocate_on_stack, broadcast, maximum, multiply_add
from mcmcmc.likelihood.dense.engine import DenseEngine, OrderedKernel, get_partial, get_subtree
from mcmcmc.likelihood.dense.layout import Layout
from mcmcmc.likelihood.dense.mk_mixture.layout import count_ordered_terms
from mcmcmc.likelihood.dense.mk_mixture.ordered_kernels import MAX_STATE_COUNT, make_ordered_kernels, propagate_state

LOWER, HIGHER = 1, 2
_WORKSPACE_SIZE = ((LOWER | HIGHER) + 1) * MAX_STATE_COUNT

# `specialize_precision` replaces these constants when it compiles an entry.
FLOAT_TYPE: Any = np.float32
STATE_COUNT, TERM_COUNT = 3, 1


def make_ordered_term_kernels(layout: Layout) -> list[OrderedKernel]:
    """The `ordered_kernels` of a `Conditioning`, for `layout`."""
    return make_ordered_kernels(fill_ordered_terms, layout, TERM_COUNT=count_ordered_terms(layout))


@inlined
def _propagate_terms(result: Any, subtree: Any, position: Any, matrix: int, term_count: int, state_count: int) -> None:
    """Propagate the terms of `subtree` through the matrix at offset `matrix`, into `result` [term][state].

    `position` is (an internal node's first row, a tip's first row, common state). A tip's two rows are 1, and whether
    the taxon is unscored.
    """
    (partial, is_internal, matrices), (row, tip_row, common_state) = subtree, position
    if is_internal:
        for term in range(term_count):
            for state in range(state_count):
                value = propagate_state(partial, row + term * state_count, matrices, matrix, state, state_count)
                result[term * state_count + state] = value
        return
    is_unscored, is_scored = partial[tip_row + 1], partial[tip_row] - partial[tip_row + 1]
    for state in range(state_count):
        offset = matrix + state * state_count
        result[state] = multiply_add(is_scored, matrices[offset + common_state], is_unscored)
        if term_count > 1:
            lower_probability = higher_probability = 0.0
            for end_state in range(state_count):
                lower_probability += matrices[offset + end_state] * (end_state < common_state)
                higher_probability += matrices[offset + end_state] * (end_state > common_state)
            result[LOWER * state_count + state] = is_scored * lower_probability
            result[HIGHER * state_count + state] = is_scored * higher_probability
            result[(LOWER | HIGHER) * state_count + state] = is_scored * 0.0


@inlined
def _convolve_terms(left: Any, row: int, right: Any, term: int, state: int, state_count: int) -> Lanes:
    """Sum over the divisions of the bits of `term` between `left`, from `row`, and `right`. Both are [term][state]."""
    total = left[row + state] * right[term * state_count + state]
    for left_term in range(1, term + 1):
        if left_term & term == left_term:
            right_value = right[(term ^ left_term) * state_count + state]
            total = multiply_add(left[row + left_term * state_count + state], right_value, total)
    return total


@entry
def fill_ordered_terms(
    engine: DenseEngine, half_edge: int, first_block: int, end_block: int, ordered_class: int
) -> None:
    """Compute the terms of `ordered_class` at the node of `half_edge`, for a range of blocks."""
    left_half_edge, classes = engine.tree.next[half_edge], engine.sites.classes[0]
    left = get_subtree(engine, left_half_edge ^ 1, FLOAT_TYPE)
    right = get_subtree(engine, engine.tree.next[left_half_edge] ^ 1, FLOAT_TYPE)
    partial, zeros = get_partial(engine, half_edge, FLOAT_TYPE)[0], broadcast(FLOAT_TYPE(0))
    left_terms, right_terms = allocate_on_stack(zeros, _WORKSPACE_SIZE), allocate_on_stack(zeros, _WORKSPACE_SIZE)
    for block in range(first_block, end_block, engine.sites.term_count):
        row = classes.ordered.row_offsets[block, ordered_class]
        for rate in range(classes.rate_count):
            matrix = classes.ordered.matrix_offsets[ordered_class] + rate * STATE_COUNT * STATE_COUNT
            for common_state in range((STATE_COUNT + 1) // 2):
                position = row, block * (engine.state_count + 1), common_state
                _propagate_terms(left_terms, left, position, matrix, TERM_COUNT, STATE_COUNT)
                _propagate_terms(right_terms, right, position, matrix, TERM_COUNT, STATE_COUNT)
                for term in range(TERM_COUNT):
                    for state in range(STATE_COUNT):
                        partial[row + state] = _convolve_terms(left_terms, 0, right_terms, term, state, STATE_COUNT)
                    row += STATE_COUNT


@inlined
def sum_ordered_terms(engine: DenseEngine, near: Any, far: Any, block: int, term_count: int, weights: Any) -> Lanes:
    """The ordered classes' probability of an excluded pattern for the group at `block`, from the root's two subtrees.

    `near` is an internal node. `weights` [block] are those of the unordered terms. That of one singleton is 0, 1/2 or 1
    for one, two or more scored taxa, and a pattern with two singletons needs three.
    """
    classes, zeros = engine.sites.classes[0], weights[block] * 0
    ordered, category_weights = classes.ordered, engine.mixtures[engine.mixture_index].weights
    far_terms, probability = allocate_on_stack(zeros, _WORKSPACE_SIZE), zeros
    category = len(classes.state_counts) * classes.rate_count
    for ordered_class, state_count in enumerate(ordered.state_counts):
        row = ordered.row_offsets[block, ordered_class]
        for rate in range(classes.rate_count):
            matrix = ordered.matrix_offsets[ordered_class] + rate * state_count**2
            for common_state in range((state_count + 1) // 2):
                position = row, block * (engine.state_count + 1), common_state
                factor = category_weights[category] * (1 + (2 * common_state + 1 < state_count)) / state_count
                _propagate_terms(far_terms, far, position, matrix, term_count, state_count)
                for term in range(term_count):
                    total = zeros
                    for state in range(state_count):
                        total += _convolve_terms(near[0], row, far_terms, term, state, state_count)
                    weight = weights[block + min(term, 1)]
                    if term == LOWER | HIGHER:
                        weight = maximum(weight + weight - 1, 0)
                    probability = multiply_add(total * factor, weight, probability)
                row += term_count * state_count
            category += 1
    return probability
