"""A counting Bloom filter, which finds the frequent splits of trees that have too many distinct splits to record.

Each occurrence of a split increments two counters that its key selects. Neither is ever below the split's count, so no
frequent split is missed, and the counters do not depend on the order of the trees.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Indices2, Words

Counters = Annotated[NDArray[np.uint16], 1]

_MAX_COUNT = 2**16 - 1
_COUNTERS_PER_SPLIT = 100
"""With two counters for each frequent split, about one rare split in 2,500 passes the filter."""
_SAMPLED_COUNTER_COUNT = 1 << 20


@dataclass(frozen=True, eq=False)
class SplitFilter:
    """A split passes if both of its `counters`, whose number is a power of two, are at least `min_count`."""

    counters: Counters
    min_count: int


ACCEPT_ALL, REJECT_ALL = (SplitFilter(np.zeros(1, np.uint16), min_count) for min_count in (0, 1))


def make_split_filter(
    parent_blocks: Iterable[NDArray[np.integer]], taxon_keys: Words, split_count: int, passing_count: int
) -> SplitFilter:
    """Return a filter for about the `split_count` most frequent splits in `parent_blocks`, each [tree, branch].

    Any split that occurs `passing_count` times and at least twice also passes. `taxon_keys` are the split table's.
    """
    counters = np.zeros(1 << (_COUNTERS_PER_SPLIT * split_count).bit_length(), np.uint16)
    for parents in parent_blocks:
        _count_splits(parents.astype(np.int32), taxon_keys, np.empty(parents.shape[1] + 1, np.uint64), counters)
    cutoff = np.quantile(counters[:_SAMPLED_COUNTER_COUNT], 1 - 2 * split_count / len(counters), method="higher")
    return SplitFilter(counters, max(2, min(int(cutoff) + 1, passing_count, _MAX_COUNT)))


@compiled
def _get_counter_indices(counters: Counters, key: np.uint64) -> tuple[int, int]:
    index_mask = len(counters) - 1
    return int(np.int64(key) & index_mask), int(np.int64(key >> np.uint64(32)) & index_mask)


@compiled
def passes_filter(counters: Counters, min_count: int, key: np.uint64) -> bool:
    """Return whether the split with this `key` passes the `SplitFilter` of `counters` and `min_count`."""
    first, second = _get_counter_indices(counters, key)
    return bool(counters[first] >= min_count and counters[second] >= min_count)


@entry
def _count_splits(parents: Indices2, taxon_keys: Words, node_keys: Words, counters: Counters) -> None:
    """Add the internal branches of `parents`, [tree, branch], to `counters`. `node_keys` is a workspace, [node]."""
    for tree in range(len(parents)):
        for node in range(len(node_keys)):
            node_keys[node] = taxon_keys[node] if node < len(taxon_keys) else np.uint64(0)
        for node in range(parents.shape[1]):
            node_keys[parents[tree, node]] ^= node_keys[node]
        for node in range(len(taxon_keys), parents.shape[1]):
            for index in _get_counter_indices(counters, node_keys[node]):
                counters[index] += counters[index] < _MAX_COUNT
