"""The ways in which a pattern's states can lie among those of an ordered class.

A character that shows two states does not reveal their distance, nor whether it is ordered, so its states can be any
two of any class. A character that shows more is ordered only if it is declared so. It keeps the differences between
its symbols, so only its offset is unknown. However, if no such character skips a symbol, the coder presumably numbered
the states consecutively, and there can be hidden states between them too.
"""

from itertools import combinations

import numpy as np

from mcmcmc.jit.arrays import Integers2

MAX_CONSECUTIVE_STATE_COUNT = 6
"""A class with more states is assumed to keep its differences, since its subsets grow exponentially in number."""


def list_embeddings(state_count: int, span: int, is_ordered: bool, is_consecutive: bool) -> Integers2:
    """Return [embedding, state]: the row of a tip's partial for each of an ordered class's `state_count` states.

    A pattern has the first `span` rows, and row `span` is that of a hidden state. `is_ordered` is the pattern's flag in
    `Patterns`, and `is_consecutive` is true if no ordered pattern of the partition skips a symbol.
    """
    subsets: list[tuple[int, ...]]
    if span <= 2 or (is_ordered and is_consecutive and state_count <= MAX_CONSECUTIVE_STATE_COUNT):
        subsets = list(combinations(range(state_count), span))
    elif is_ordered:
        subsets = [tuple(range(offset, offset + span)) for offset in range(state_count - span + 1)]
    else:
        subsets = []
    tip_rows = np.full((len(subsets), state_count), span, np.int64)
    for embedding, subset in enumerate(subsets):
        tip_rows[embedding, subset] = range(span)
    return tip_rows
