"""Kernels for the probability of an excluded pattern under a mixture over state counts.

Term m sums the patterns in which m given states occur once each, and all other scored taxa have one common state. The
coding `variable` has only term 0. A term's partial has a row for the common state, a row for any state that is absent
from the subtree, and, unless m is 0, a row for the sum over its m singleton states. The rows are divided by m!, which
makes a node's terms the convolution of its children's. They are not rescaled, since they are subtracted from 1.
"""

from typing import Any

import numpy as np

from mcmcmc.jit import entry, inlined
from mcmcmc.jit.lanes import allocate_on_stack, broadcast, multiply_add, view_as_lanes, view_as_scalars
from mcmcmc.likelihood.dense.engine import DenseEngine, get_partial, get_subtree
from mcmcmc.likelihood.dense.kernels import specialize_precision
from mcmcmc.likelihood.dense.layout import Layout
from mcmcmc.likelihood.dense.mk_mixture.layout import ROWS_PER_TERM, count_ordered_terms
from mcmcmc.likelihood.dense.mk_mixture.ordered_conditioning import sum_ordered_terms

# `specialize_precision` replaces these constants when it compiles an entry.
FLOAT_TYPE: Any = np.float32
TERM_COUNT = TERM_ROW_COUNT = ORDERED_TERM_COUNT = 1


def get_mk_mixture_conditioning_kernels(layout: Layout) -> list[Any]:
    """The `fill_partial` and `fill_excluded` of a `Conditioning`, for `layout`."""
    constants = {
        "TERM_COUNT": layout.term_count,
        "TERM_ROW_COUNT": ROWS_PER_TERM * layout.term_count,
        "ORDERED_TERM_COUNT": count_ordered_terms(layout),
    }
    templates: tuple[Any, ...] = (fill_class_terms, sum_class_terms)
    return [specialize_precision(template, layout.float_bits, **constants) for template in templates]


@inlined
def _get_term_row(term: int) -> int:
    """The first row of `term` in an internal node's class. Term 0 has no row of singleton states."""
    return max(ROWS_PER_TERM * term - 1, 0)


@inlined
def _propagate_terms(
    result: Any, subtree: Any, rows: Any, decay: Any, spread: Any, term_count: int, state_count: int
) -> None:
    """Propagate one class of `subtree` along an edge with `decay` and `spread`, into `result` [term][row].

    `rows` is (first row for an internal node, first row for a tip, rows in a tip's block).
    """
    (partial, is_internal, _), (first_row, tip_row, tip_stride) = subtree, rows
    for term in range(term_count):
        row = first_row + _get_term_row(term) if is_internal else tip_row + term * tip_stride
        common, absent = partial[row], partial[row + 1]
        total = multiply_add(absent, state_count - 1 - term, common)
        if term > 0:
            total += partial[row + 2]
            result[ROWS_PER_TERM * term + 2] = multiply_add(partial[row + 2], decay, total * (term * spread))
        result[ROWS_PER_TERM * term] = multiply_add(common, decay, total * spread)
        result[ROWS_PER_TERM * term + 1] = multiply_add(absent, decay, total * spread)


@inlined
def _convolve_terms(left: Any, right: Any, term: int, zeros: Any) -> Any:
    """The three rows of `term` at a node, from the propagated terms `left` and `right`."""
    common, absent, singletons = left[0] * right[ROWS_PER_TERM * term], left[1] * right[ROWS_PER_TERM * term + 1], zeros
    for count in range(1, term + 1):
        row, other_row = ROWS_PER_TERM * count, ROWS_PER_TERM * (term - count)
        common = multiply_add(left[row], right[other_row], common)
        absent = multiply_add(left[row + 1], right[other_row + 1], absent)
        singletons = multiply_add(left[row + 2], right[other_row + 1], singletons)
        singletons = multiply_add(right[row + 2], left[other_row + 1], singletons)
    return common, absent, singletons


@entry
def fill_class_terms(engine: DenseEngine, half_edge: int, first_block: int, end_block: int) -> None:
    """The terms' partials at the node of `half_edge`, for a range of blocks."""
    left_half_edge, classes = engine.tree.next[half_edge], engine.sites.classes[0]
    left = get_subtree(engine, left_half_edge ^ 1, FLOAT_TYPE)
    right = get_subtree(engine, engine.tree.next[left_half_edge] ^ 1, FLOAT_TYPE)
    partial, zeros = get_partial(engine, half_edge, FLOAT_TYPE)[0], broadcast(FLOAT_TYPE(0))
    left_terms, right_terms = allocate_on_stack(zeros, TERM_ROW_COUNT), allocate_on_stack(zeros, TERM_ROW_COUNT)
    state_counts, class_count = view_as_scalars(classes.state_counts, np.int64), len(classes.state_counts)
    tip_stride, rate_count = engine.state_count + 1, classes.rate_count
    ordered_kernels = engine.conditioning[0].ordered_kernels
    for ordered_class in range(len(ordered_kernels)):
        ordered_kernels[ordered_class].fill_partial(engine, half_edge, first_block, end_block, ordered_class)
    for block in range(first_block, end_block, TERM_COUNT):
        row = classes.row_offsets[block]
        for rate in range(rate_count):
            for site_class in range(class_count):
                state_count, index = state_counts[site_class], 2 * (rate * class_count + site_class)
                term_count, rows = (
                    1 if TERM_COUNT == 1 else min(TERM_COUNT, state_count),
                    (row, block * tip_stride, tip_stride),
                )
                _propagate_terms(left_terms, left, rows, left[2][index], left[2][index + 1], term_count, state_count)
                _propagate_terms(
                    right_terms, right, rows, right[2][index], right[2][index + 1], term_count, state_count
                )
                for term in range(term_count):
                    common, absent, singletons = _convolve_terms(left_terms, right_terms, term, zeros)
                    partial[row], partial[row + 1] = common, absent
                    if term > 0:
                        partial[row + 2] = singletons
                    row += ROWS_PER_TERM - (term == 0)


@entry
def sum_class_terms(engine: DenseEngine, first_block: int, end_block: int) -> None:
    """Fill `excluded_probabilities` from partials of `fill_class_terms`, at the virtual root.

    With K states, the K choices of the common state cancel the frequency 1 / K, and m! times the number of choices of m
    singleton states is (K - 1)! / (K - 1 - m)!.
    """
    classes, virtual_root, zeros = engine.sites.classes[0], engine.tree.virtual_root, broadcast(FLOAT_TYPE(0))
    virtual_root ^= engine.tree.node[virtual_root] < engine.tree.taxon_count
    near, far = get_subtree(engine, virtual_root, FLOAT_TYPE), get_subtree(engine, virtual_root ^ 1, FLOAT_TYPE)
    near_terms, far_terms = allocate_on_stack(zeros, TERM_ROW_COUNT), allocate_on_stack(zeros, TERM_ROW_COUNT)
    probabilities = view_as_lanes(engine.conditioning[0].excluded_probabilities, FLOAT_TYPE)
    term_weights, category_weights = (
        view_as_lanes(engine.sites.weights, FLOAT_TYPE),
        engine.mixtures[engine.mixture_index].weights,
    )
    tip_stride, class_count = engine.state_count + 1, len(classes.state_counts)
    rate_count = classes.rate_count
    for group, block in enumerate(range(first_block, end_block, TERM_COUNT)):
        row = classes.row_offsets[block]
        probability = sum_ordered_terms(engine, near, far, block, ORDERED_TERM_COUNT, term_weights)
        for rate in range(rate_count):
            for site_class in range(class_count):
                state_count, index = classes.state_counts[site_class], 2 * (rate * class_count + site_class)
                term_count, rows = (
                    1 if TERM_COUNT == 1 else min(TERM_COUNT, state_count),
                    (row, block * tip_stride, tip_stride),
                )
                _propagate_terms(near_terms, near, rows, 1.0, 0.0, term_count, state_count)
                _propagate_terms(far_terms, far, rows, far[2][index], far[2][index + 1], term_count, state_count)
                weight = category_weights[site_class * rate_count + rate]
                for term in range(term_count):
                    common, absent, singletons = _convolve_terms(near_terms, far_terms, term, zeros)
                    total = multiply_add(absent, state_count - 1 - term, common + singletons)
                    probability = multiply_add(total * weight, term_weights[block + term], probability)
                    weight *= state_count - 1 - term
                row += _get_term_row(term_count)
        probabilities[group] = probability
