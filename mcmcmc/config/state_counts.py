"""Choose the number of states of each Mk character.

A character can have more possible states than it shows, and a model with too few states biases the tree length upward.
If a coder numbered the states from 0 as they were observed, the symbols do not reveal the others, so the default is
a mixture over state counts, which does not depend on the numbering.

If all characters share one state space, as in simulated or discretized data, its size is known. The two cases differ in
whether the lowest symbol is absent as often as the highest: manual coding always uses it, whereas reversing a shared
state space leaves every pattern's probability unchanged.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters import recoding
from mcmcmc.characters.alignment import Alignment, Patterns, Sites
from mcmcmc.config.ascertainment import is_excluded_pattern
from mcmcmc.config.model_string import ParsedModel
from mcmcmc.config.settings import Settings
from mcmcmc.config.state_count_mixture import NO_MIXTURE, MixtureClasses, choose_mixture_classes

_MANUAL_MIRROR_FRACTION = 0.1
"""The assumed proportion of manually coded characters and their mirror images that lack symbol 0 (deleted taxa)."""
_MIN_LIKELIHOOD_RATIO = 100
_MAX_Z_SCORE = 3.5


class StateCounts(NamedTuple):
    """The `counts` [site] of states. The characters with `is_in_mixture` [site] have the largest of the `classes`."""

    counts: NDArray[np.intp]
    is_in_mixture: NDArray[np.bool_]
    classes: MixtureClasses = NO_MIXTURE


def assign_state_counts(
    alignment: Alignment,
    taxon_indices: list[int],
    sites: Sites,
    is_ordered: NDArray[np.bool_],
    model: ParsedModel,
    settings: Settings,
    notices: list[str],
) -> StateCounts:
    """Return the state counts of the characters at `sites`, by the rule `settings.state_counts`.

    A notice is appended to `notices` if characters are found to share their states. Ordered and unordered characters,
    given by `is_ordered` [site], are assessed separately. `taxon_indices` are the taxa that are not deleted.
    """
    symbol_counts, is_in_mixture = recoding.count_states(alignment, sites), np.zeros(len(sites), np.bool_)
    if settings.state_counts == "partition":
        return StateCounts(np.full_like(symbol_counts, symbol_counts.max()), is_in_mixture)
    if settings.state_counts == "character" or settings.coding_taxa == "all":
        return StateCounts(symbol_counts, is_in_mixture)
    counts, classes = symbol_counts.copy(), NO_MIXTURE
    for is_selected in (is_ordered, ~is_ordered):
        if is_selected.any() and model.codings:
            counts[is_selected] = _infer_state_counts(alignment, sites[is_selected], symbol_counts[is_selected])
    if settings.state_counts != "symbols":
        codes = alignment.codes[:, sites][taxon_indices]
        patterns = Patterns(codes, np.ones(len(sites), np.int64), alignment.get_alphabet(sites))
        counts, is_in_mixture, classes = _apply_mixture(patterns, counts, symbol_counts, is_ordered, model, settings)
    if (is_raised := (counts > symbol_counts) & ~is_in_mixture).any():
        shared_counts = " or ".join(map(str, np.unique(counts[is_raised])))
        notices.append(
            f"characters lack the lowest symbol about as often as the highest, so they share a set of states. "
            f"{is_raised.sum():,} of them get {shared_counts} states, where MrBayes counts up to each one's highest "
            'symbol. For that, set state_counts = "character".'
        )
    return StateCounts(counts, is_in_mixture, classes)


def _apply_mixture(
    patterns: Patterns,
    counts: NDArray[np.intp],
    symbol_counts: NDArray[np.intp],
    is_ordered: NDArray[np.bool_],
    model: ParsedModel,
    settings: Settings,
) -> StateCounts:
    """Return the inferred `counts` of `patterns`, one for each site, with a mixture where they are uncertain."""

    def has_shared_states(is_selected: NDArray[np.bool_]) -> bool:
        return len(np.unique(counts[is_selected])) == 1 and bool((counts > symbol_counts)[is_selected].any())

    is_shown, unchanged = patterns.find_shown_states(), StateCounts(counts, np.zeros_like(is_ordered))
    # Ordered characters that all show more than two states may have been declared ordered for that reason.
    is_order_fixed = settings.state_counts == "unordered" or (
        has_shared_states(is_ordered) and bool((is_shown[is_ordered].sum(axis=1) == 2).any())
    )
    is_candidate = ~is_ordered | (not is_order_fixed)
    is_recordable = ~is_excluded_pattern(patterns, model.codings, is_ordered) if model.codings else is_shown.any(axis=1)
    if not (is_selected := is_candidate & is_recordable).any():
        return unchanged
    classes = choose_mixture_classes(is_shown[is_selected], symbol_counts[is_selected], is_ordered[is_selected])
    if len(classes.state_counts) == 1 or (not classes.ordered and has_shared_states(~is_ordered)):
        return unchanged
    max_count = max(classes.state_counts)
    is_in_mixture = is_candidate & (symbol_counts <= np.where(is_ordered, max(classes.ordered, default=2), max_count))
    # An unordered character outside the mixture is not recordable.
    counts = np.where(is_in_mixture, max_count, np.where(is_ordered, counts, symbol_counts))
    return StateCounts(counts, is_in_mixture, classes)


def _infer_state_counts(alignment: Alignment, sites: Sites, symbol_counts: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return `symbol_counts` [site], raised to k for the characters that appear to share a space of k states.

    A variable character that spans the symbols 0 to j - 1 has a mirror image that spans k - j to k - 1. The smallest
    span j from which the two are equally frequent, and all longer spans, get k states. Shorter spans are then compared
    with the next highest count, so that true binary characters stay binary in a mixed matrix.
    """
    codes, symbol_count = alignment.codes[:, sites], len(alignment.get_alphabet(sites).states)
    min_symbols = codes.min(axis=0).astype(np.intp)
    max_symbols = np.where(codes < symbol_count, codes, 0).max(axis=0).astype(np.intp)
    spans, state_counts = max_symbols - min_symbols + 1, symbol_counts.copy()
    for state_count in np.unique(symbol_counts)[::-1].tolist():
        is_candidate = state_counts <= state_count
        original_counts = np.bincount(spans[is_candidate & (min_symbols == 0) & (spans > 1)], minlength=state_count)
        mirror_counts = np.bincount(
            spans[is_candidate & (max_symbols == state_count - 1) & (spans > 1)], minlength=state_count
        )
        for min_span in range(2, state_count):
            if _is_balanced(original_counts[min_span:state_count], mirror_counts[min_span:state_count]):
                state_counts[is_candidate & (symbol_counts >= min_span)] = state_count
                break
    return state_counts


def _is_balanced(original_counts: NDArray[np.intp], mirror_counts: NDArray[np.intp]) -> bool:
    """Return whether `original_counts` and `mirror_counts` [span] are consistent with equal probabilities.

    That hypothesis must also fit far better than manual coding from 0 or from 1.
    """
    original_count, mirror_count = int(original_counts.sum()), int(mirror_counts.sum())
    smaller_count, larger_count = sorted((original_count, mirror_count))
    log_likelihood_ratio = smaller_count * math.log(0.5 / _MANUAL_MIRROR_FRACTION)
    log_likelihood_ratio += larger_count * math.log(0.5 / (1 - _MANUAL_MIRROR_FRACTION))
    originals, mirrors = np.append(original_counts, original_count), np.append(mirror_counts, mirror_count)
    fits_equality = (np.abs(originals - mirrors) <= _MAX_Z_SCORE * np.sqrt(originals + mirrors)).all()
    return bool(fits_equality) and log_likelihood_ratio > math.log(_MIN_LIKELIHOOD_RATIO)
