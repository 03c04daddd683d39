"""Choose the classes and the characters of a partition's mixture over state counts.

Whether a character is declared ordered usually depends on the data, since an order means nothing for two states. The
ordered characters are then a sample that is biased toward many changes, and the rest are binary characters of unknown
kind. Ordered and unordered characters therefore belong to one mixture, which is conditioned on the coding as a whole.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alignment import Patterns

_MAX_FIXED_FRACTION = 0.02
"""The ordered characters with the most states keep a fixed count, up to this fraction of a partition's characters.

An ordered class of K states adds O(K⁴) to the cost of every binary character, whereas omitting its characters from the
mixture biases the tree length by about their fraction.
"""


@dataclass(frozen=True)
class MixtureClasses:
    """The ascending state counts of the `unordered` and the `ordered` classes. Both are empty without a mixture."""

    unordered: tuple[int, ...] = ()
    ordered: tuple[int, ...] = ()

    @property
    def state_counts(self) -> tuple[int, ...]:
        return self.unordered + self.ordered


NO_MIXTURE = MixtureClasses()


def choose_mixture_classes(
    is_shown: NDArray[np.bool_], symbol_counts: NDArray[np.intp], is_ordered: NDArray[np.bool_]
) -> MixtureClasses:
    """Return the classes for recordable characters with `is_shown` [site, state], `symbol_counts` and `is_ordered`.

    Each kind has the numbers of states that its characters show or span, and the count that their highest symbol
    implies. The likelihood changes slowly with the count, so a count that no character shows is left to its neighbors.
    An ordered character whose symbol count exceeds every ordered class is not part of the mixture.
    """
    max_ordered_count = np.quantile(np.where(is_ordered, symbol_counts, 2), 1 - _MAX_FIXED_FRACTION, method="higher")
    is_included, shown_counts = ~is_ordered | (symbol_counts <= max_ordered_count), is_shown.sum(axis=1)
    spans = is_shown.shape[1] - is_shown[:, ::-1].argmax(axis=1) - is_shown.argmax(axis=1)
    has_order = is_ordered & (shown_counts > 2)
    unordered = {*np.maximum(shown_counts[is_included & ~has_order], 2).tolist()}
    unordered |= {int(symbol_counts[~is_ordered].max())} if not is_ordered.all() else set()
    ordered = {*spans[is_included & has_order].tolist(), int(max_ordered_count)} - {2}
    return MixtureClasses(tuple(sorted(unordered)), tuple(sorted(ordered)))


def mark_ordered_patterns(patterns: Patterns, is_ordered: NDArray[np.bool_]) -> Patterns:
    """Return `patterns` with `Patterns.is_ordered`, from the declarations `is_ordered` [site].

    A pattern that shows more than two states is split in two if only some of its sites are declared ordered.
    """
    assert patterns.pattern_by_site is not None
    pattern_by_site, has_data = patterns.pattern_by_site.copy(), patterns.pattern_by_site >= 0
    is_multistate = patterns.find_shown_states().sum(axis=1) > 2
    keys = 2 * pattern_by_site[has_data] + (is_ordered[has_data] & is_multistate[pattern_by_site[has_data]])
    keys, pattern_by_site[has_data], weights = np.unique(keys, return_inverse=True, return_counts=True)
    codes = np.ascontiguousarray(patterns.codes[:, keys // 2])
    return replace(patterns, matrix=codes, weights=weights, pattern_by_site=pattern_by_site, is_ordered=keys % 2 == 1)
