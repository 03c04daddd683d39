"""The nodes of the trees that a run's chains visit in warm-up, from which `clade-redraw` gets its table."""

import numpy as np

from mcmcmc.jit.arrays import Floats2, Floats4
from mcmcmc.sampler.adaptation.split_statistics import (
    COLD_CHANGES,
    COUNT,
    HEATED_CHANGES,
    KEY,
    SplitStatistics,
    list_rooted_nodes,
)
from mcmcmc.tree.clade_table import CladeTable, make_clade_table

_SLOW_SPLIT_ROUNDS, _MIN_VISIT_RATE = 4.0, 0.05
"""A split's visit rate rises from this minimum to 1 as its autocorrelation time exceeds one round by this much."""


def merge_nodes(nodes: Floats2, warmup_trees: Floats4, statistics: SplitStatistics) -> Floats2:
    """Return the `nodes` and those of `warmup_trees` that `statistics` retains, in the form of `list_rooted_nodes`."""
    nodes = np.concatenate([nodes, list_rooted_nodes(warmup_trees)])
    keys, indices = np.unique(nodes[:, 0], return_index=True)
    return nodes[indices[np.isin(keys, statistics.tripartitions[:, KEY], assume_unique=True)]]


def build_clade_table(nodes: Floats2, statistics: SplitStatistics) -> CladeTable:
    """Return the table of those `nodes` whose three splits are in `statistics`."""
    splits, totals, tripartitions = statistics.splits, statistics.totals, statistics.tripartitions
    split_keys = splits[:, KEY].astype(np.int64)
    node_keys, parent_keys = nodes.T.astype(np.int64)
    # A node's key gives its smaller child's key, but for the lowest bit.
    left_keys = split_keys.take(np.searchsorted(split_keys >> 1, node_keys ^ parent_keys), mode="clip")
    keys = np.column_stack([parent_keys, left_keys, parent_keys ^ left_keys])
    rows = np.searchsorted(split_keys, keys)
    is_known = (split_keys.take(rows, mode="clip") == keys).all(axis=1) & (left_keys >> 1 == node_keys ^ parent_keys)
    counts = tripartitions[np.searchsorted(tripartitions[:, KEY], nodes[:, 0]), COUNT]

    # A split of variance v that changes at rate f has the autocorrelation time 2v / f.
    frequencies, columns = splits[:, COUNT] / totals[COUNT], [COLD_CHANGES, HEATED_CHANGES]
    times = 2 * frequencies * (1 - frequencies) * totals[columns].sum() / (splits[:, columns].sum(axis=1) + 0.5)
    visit_rates = np.clip((times - 1) / _SLOW_SPLIT_ROUNDS, _MIN_VISIT_RATE, 1)
    return make_clade_table(split_keys, visit_rates, rows[is_known], counts[is_known])
