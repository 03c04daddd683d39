"""Site patterns that an ascertainment coding excludes, such as constant morphological characters (Lewis 2001).

The codings are named for presence/absence data. With more than two states, NOABSENCE and NOPRESENCE together exclude
every constant pattern, and the two NOSINGLETON codings exclude every other parsimony-uninformative pattern.

A site is classified by its scored taxa, which are those with exactly one state. `is_excluded_pattern` and
`build_excluded_patterns` describe the same event, so for any mask of scored taxa the conditional likelihoods of the
observable patterns sum to 1.
"""

from collections.abc import Set
from itertools import product
from math import comb
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alignment import Patterns
from mcmcmc.characters.excluded_patterns import ExcludedPatterns
from mcmcmc.config.model_string import ParsedModel

Symmetry = Literal["none", "unordered", "ordered"]


def get_symmetry(model: ParsedModel, is_ordered: bool) -> Symmetry:
    """Return the group of state permutations under which both `model` and its coding are invariant.

    That is all permutations ("unordered"), reversal of the state order ("ordered"), or only the identity ("none").
    """
    if is_ordered:
        return "ordered"
    is_uniform = model.family.name in ("F81", "GTR2") and model.frequency_mode == "equal"
    return "unordered" if model.is_mk or (is_uniform and model.codings == {"NOABSENCE", "NOPRESENCE"}) else "none"


def find_scored_cells(patterns: Patterns) -> NDArray[np.bool_]:
    """Return a mask [taxon, pattern] of the cells that are not missing, ambiguous or polymorphic."""
    return patterns.codes < len(patterns.alphabet.states)


def is_excluded_pattern(
    patterns: Patterns, codings: Set[str], is_ordered: bool | NDArray[np.bool_], uses_all_taxa: bool = False
) -> NDArray[np.bool_]:
    """Return a mask [pattern] of the `patterns` that `codings` exclude or that have no scored taxon.

    `is_ordered` is one flag, or one for each pattern. With `uses_all_taxa`, ambiguous cells count as in MrBayes: a site
    is constant if one state is compatible with all its cells, and a variable site with a polymorphism is informative.
    """
    alphabet, codes = patterns.alphabet, patterns.codes
    state_count = len(alphabet.states)
    taxon_counts = np.array([(codes == state).sum(axis=0) for state in range(state_count)])
    is_informative_state = taxon_counts > 1
    if np.any(is_ordered):
        is_observed = (taxon_counts > 0) & is_ordered
        is_informative_state |= (
            is_observed & (is_observed.cumsum(axis=0) > 1) & (is_observed[::-1].cumsum(axis=0)[::-1] > 1)
        )
    is_uninformative = is_informative_state.sum(axis=0) < 2
    if uses_all_taxa:
        is_constant_in_state = np.array([allows_state[codes].all(axis=0) for allows_state in alphabet.state_sets.T])
        is_uninformative &= ~(alphabet.is_known[codes] & (codes >= state_count)).any(axis=0)
    else:
        is_constant_in_state = taxon_counts == taxon_counts.sum(axis=0)
    is_uninformative &= ~is_constant_in_state.any(axis=0)
    is_excluded_by_coding = {
        "NOABSENCE": is_constant_in_state[0],
        "NOPRESENCE": is_constant_in_state[1:].any(axis=0),
        "NOSINGLETONABSENCE": is_uninformative & (taxon_counts[0] == 1),
        "NOSINGLETONPRESENCE": is_uninformative & (taxon_counts[1:] == 1).any(axis=0),
    }
    is_unscored = ~taxon_counts.any(axis=0) & (not uses_all_taxa)
    return np.asarray(np.any([is_excluded_by_coding[coding] for coding in codings], axis=0) | is_unscored)


class _Terms(NamedTuple):
    """The recursion that sums the probabilities of excluded patterns; see `ExcludedPatterns`.

    `tip_partials` is [unscored or scored, term, state] and `weights` is [term, mask]. A row of `products` holds the
    (term, state) of a node, those of its two children, and a coefficient.
    """

    tip_partials: NDArray[np.float64]
    weights: NDArray[np.float64]
    products: list[tuple[int, ...]]


def build_excluded_patterns(
    observed: Patterns, codings: Set[str], symmetry: Symmetry, uses_all_taxa: bool = False
) -> ExcludedPatterns:
    """Return the patterns that `codings` exclude, for each mask of scored taxa in `observed`.

    `symmetry` gives the state permutations that preserve a pattern's probability. With `uses_all_taxa`, every site is
    conditioned as if no cell were missing, as in MrBayes.
    """
    masks, site_counts = _count_masks(find_scored_cells(observed) | uses_all_taxa, observed.weights)
    state_count, scored_counts = len(observed.alphabet.states), masks.sum(axis=0)
    if not codings & {"NOSINGLETONABSENCE", "NOSINGLETONPRESENCE"}:
        terms = _make_constant_terms(state_count, len(site_counts), codings, symmetry)
    elif symmetry == "unordered":
        terms = _make_unordered_terms(state_count, scored_counts, codings)
    else:
        terms = _make_ordered_terms(state_count, scored_counts, codings, symmetry)
    table = np.array(terms.products, float).reshape(-1, 7)
    products, coefficients = table[:, :6].astype(np.int32), table[:, 6].copy()
    is_lumped = symmetry == "unordered" and not terms.products
    return ExcludedPatterns(masks, site_counts, terms.tip_partials, terms.weights, products, coefficients, is_lumped)


def _count_masks(
    is_scored: NDArray[np.bool_], weights: NDArray[np.int64]
) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Return the distinct columns of `is_scored` [taxon, pattern] and their summed `weights`, in descending order."""
    packed = np.ascontiguousarray(np.packbits(is_scored, axis=0).T)
    _, columns, mask_indices = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    site_counts = np.bincount(mask_indices, weights).astype(np.int64)
    order = np.argsort(-site_counts, kind="stable")
    return is_scored[:, columns[order]], site_counts[order]


def _count_equivalent_states(state_count: int, symmetry: Symmetry) -> dict[int, int]:
    """Map a representative state of each equivalence class under `symmetry` to the size of its class."""
    if symmetry == "unordered":
        return {0: state_count}
    if symmetry == "ordered":
        return {state: 1 if 2 * state == state_count - 1 else 2 for state in range((state_count + 1) // 2)}
    return dict.fromkeys(range(state_count), 1)


def _is_constant_excluded(state: int, codings: Set[str]) -> bool:
    return ("NOPRESENCE" if state else "NOABSENCE") in codings


def _make_constant_terms(state_count: int, mask_count: int, codings: Set[str], symmetry: Symmetry) -> _Terms:
    """Return one term per excluded constant pattern, up to `symmetry`."""
    class_sizes = _count_equivalent_states(state_count, symmetry)
    states = [state for state in class_sizes if _is_constant_excluded(state, codings)]
    scored_partials = np.eye(state_count)[states]
    weights = np.outer([class_sizes[state] for state in states], np.ones(mask_count))
    return _Terms(np.array([np.ones_like(scored_partials), scored_partials]), weights, [])


def _make_unordered_terms(state_count: int, scored_counts: NDArray[np.intp], codings: Set[str]) -> _Terms:
    """Return the terms of the uninformative patterns of unordered states, in which at most one state repeats.

    `scored_counts` [mask] is the number of scored taxa. Term m sums the patterns in which each of the states 1 to m
    occurs once and all other scored taxa have state 0. There are comb(m, a) ways to assign a of a node's m singletons
    to its left child, and they are equally probable after relabeling. A singleton state at the node is then state 1 for
    the child whose subtree contains it, and state m for the other child, whose subtree does not.
    """
    term_count = min(state_count, max(int(scored_counts.max()), 2))
    tip_partials = np.zeros((2, term_count, state_count))
    tip_partials[0, 0] = tip_partials[1, 0, 0] = tip_partials[1, 1, 1] = 1
    products: list[tuple[int, ...]] = []
    for term, state in product(range(term_count), range(state_count)):
        if 1 <= state <= term:
            for count in range(1, term + 1):
                assignment_count = comb(term - 1, count - 1)
                products.append((term, state, count, 1, term - count, term, assignment_count))
                products.append((term, state, term - count, term, count, 1, assignment_count))
        else:
            products += [
                (term, state, count, state, term - count, state, comb(term, count)) for count in range(term + 1)
            ]
    singleton_counts = np.arange(term_count)[:, None]
    labeling_counts = np.array([[float(state_count * comb(state_count - 1, term))] for term in range(term_count)])
    # If no state repeats, any of the m + 1 states can be the common one, so the pattern is counted m + 1 times.
    common_counts = scored_counts - singleton_counts
    weights = labeling_counts * (common_counts > 0) / np.where(common_counts == 1, singleton_counts + 1, 1)
    weights[0] *= _is_constant_excluded(0, codings)
    return _Terms(tip_partials, weights, products)


def _make_ordered_terms(
    state_count: int, scored_counts: NDArray[np.intp], codings: Set[str], symmetry: Symmetry
) -> _Terms:
    """Return the terms of the uninformative patterns of ordered or binary states.

    In such a pattern, at most one taxon has a lower state than the common state, and at most one a higher state. A term
    is keyed by (common state, lower count, higher count), and a node's counts are the sums of its children's.
    `scored_counts` [mask] is the number of scored taxa.
    """
    class_sizes = _count_equivalent_states(state_count, symmetry)
    keys = [
        (common_state, lower_count, higher_count)
        for common_state in class_sizes
        for lower_count, higher_count in product(
            range(1 + (common_state > 0)), range(1 + (common_state < state_count - 1))
        )
    ]
    states = np.arange(state_count)
    tip_partials, weights = np.zeros((2, len(keys), state_count)), np.zeros((len(keys), len(scored_counts)))
    products: list[tuple[int, ...]] = []
    for term, (common_state, lower_count, higher_count) in enumerate(keys):
        tip_partials[0, term] = lower_count + higher_count == 0
        tip_partials[1, term] = ((states < common_state) == lower_count) & ((states > common_state) == higher_count)
        for left_lower_count, left_higher_count in product(range(lower_count + 1), range(higher_count + 1)):
            left_term = keys.index((common_state, left_lower_count, left_higher_count))
            right_term = keys.index((common_state, lower_count - left_lower_count, higher_count - left_higher_count))
            products += [(term, state, left_term, state, right_term, state, 1) for state in range(state_count)]
        if lower_count + higher_count == 0:
            weights[term] = _is_constant_excluded(common_state, codings)
        else:
            weights[term] = (scored_counts > 2) * (
                ("NOSINGLETONABSENCE" if lower_count else "NOSINGLETONPRESENCE") in codings
            )
            # Of two taxa that differ, either can have the common state, and both are singletons.
            weights[term, scored_counts == 2] = 0.5 * (lower_count + higher_count == 1)
        weights[term] *= class_sizes[common_state]
    return _Terms(tip_partials, weights, products)
