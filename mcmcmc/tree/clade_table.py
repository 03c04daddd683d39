"""A conditional clade distribution over unrooted trees, in the form that compiled code samples.

A clade is one side of a split. A resolution divides a clade into two child clades, so each node of a tree is three
resolutions, one for each of its edges. A resolution's key is that of `get_tripartition_key`.
"""

import numpy as np

from mcmcmc.jit import Struct
from mcmcmc.jit.arrays import Floats, Indices, Indices2, Integers
from mcmcmc.tree.split_keys import EMPTY, make_hash_slots


class CladeTable(Struct):
    """Resolution r divides clade `parents[r]` into the two clades `children[r]`, with probability `probability[r]`.

    `keys` are the resolutions' keys, followed by a sentinel, and `slots` is their hash table. Clade c has the
    resolutions from `starts[c]` up to `starts[c + 1]`, and its split has the key `splits[c]`. `visit_rate[c]`, in
    (0, 1], is the proportion of proposals that are worth evaluating if they gain or lose that split.
    """

    keys: Integers
    slots: Indices
    parents: Indices
    children: Indices2
    probability: Floats
    starts: Indices
    splits: Integers
    visit_rate: Floats


def make_clade_table(splits: Integers, visit_rates: Floats, nodes: Integers, weights: Floats) -> CladeTable:
    """Return the table of `nodes`, which is [node, (parent, child, child)] in trees that are rooted at taxon 0.

    `nodes` has indices into the split keys `splits` and their `visit_rates`. The probability of a resolution is in
    proportion to its node's entry in `weights`. Clade 2i is the side of split i without taxon 0, and 2i + 1 the other.
    """
    parent, left, right = 2 * nodes.T
    clades = np.hstack([[parent, left, right], [left + 1, parent + 1, right], [right + 1, parent + 1, left]]).T
    order = np.argsort(clades[:, 0], kind="stable")
    clades, weights = clades[order].astype(np.int32), np.tile(weights, 3)[order]
    parents, split_keys = clades[:, 0].copy(), splits[clades >> 1]
    keys = np.append(split_keys[:, 0] ^ (split_keys[:, 1:].min(axis=1) >> 1), EMPTY)
    return CladeTable(
        keys=keys,
        slots=make_hash_slots(keys),
        parents=parents,
        children=np.ascontiguousarray(clades[:, 1:]),
        probability=weights / np.bincount(parents, weights)[parents],
        starts=np.searchsorted(parents, np.arange(2 * len(splits) + 1)).astype(np.int32),
        splits=np.repeat(splits, 2),
        visit_rate=np.repeat(visit_rates, 2),
    )


def make_empty_clade_table() -> CladeTable:
    return make_clade_table(np.zeros(0, np.int64), np.zeros(0), np.zeros((0, 3), np.int64), np.zeros(0))
