"""Integer keys for splits, and a hash table in which compiled code looks them up.

A split's key is the exclusive or of the keys of the taxa on one side. The keys of all taxa combine to 0, so both sides
give the same key. The keys of the three edges at any node also combine to 0.
"""

import numpy as np

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Indices, Integers

EMPTY = -1
_KEY_BITS = 53
"""A float64 represents keys of this many bits exactly."""


def make_taxon_keys(taxon_count: int) -> Integers:
    """Return fixed pseudorandom keys for `taxon_count` taxa, whose exclusive or is 0."""
    keys = np.random.default_rng(0).integers(2**_KEY_BITS, size=taxon_count)
    keys[0] = np.bitwise_xor.reduce(keys[1:])
    return keys


def make_hash_slots(keys: Integers) -> Indices:
    """Return an open-addressing hash table of indices into `keys`. The last key is a sentinel, and is omitted."""
    slots = np.full(4 << len(keys).bit_length(), EMPTY, np.int32)
    _fill_slots(slots, keys)
    return slots


@entry
def _fill_slots(slots: Indices, keys: Integers) -> None:
    for index in range(len(keys) - 1):
        slot = keys[index] & (len(slots) - 1)
        while slots[slot] != EMPTY:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = index


@compiled
def find_key(slots: Indices, keys: Integers, key: int) -> int:
    """Return the index of `key` in `keys`, or the index of the sentinel if it is absent."""
    slot = key & (len(slots) - 1)
    while slots[slot] != EMPTY:
        if keys[slots[slot]] == key:
            return int(slots[slot])
        slot = (slot + 1) & (len(slots) - 1)
    return len(keys) - 1
