"""The proposal table that warm-up learns about splits, and each chain's index from its edges into that table.

The table only shapes proposals. Any fixed table gives the correct posterior, and a good one gives faster mixing.
"""

import math
from collections.abc import Callable

import numpy as np

from mcmcmc.jit import Struct, compiled, entry
from mcmcmc.jit.arrays import Floats, Indices, Integers
from mcmcmc.tree.clade_table import CladeTable, make_empty_clade_table
from mcmcmc.tree.orientation import (
    Orientation,
    invalidate_all_nodes,
    invalidate_exchanged_nodes,
    make_orientation,
    orient_to_virtual_root,
)
from mcmcmc.tree.regraft_candidates import MAX_CANDIDATES, RegraftCandidates, expand_candidate, reset_candidates
from mcmcmc.tree.split_keys import EMPTY, find_key, make_hash_slots, make_taxon_keys
from mcmcmc.tree.tree import Tree, set_length


class SplitProposalTable(Struct):
    """A hash table of splits and tripartitions. A tripartition is a split with the two that meet it at one node.

    `keys` has one entry per row, and `slots` is their hash table. The last row represents every unseen key. A split's
    `split_uncertainty` is 0 if it is certain, and 1 or more if it is rare. A tripartition's `weight` increases with its
    frequency.

    An edge's relative length is its length divided by the sum of all other lengths. The cube root of that is modeled as
    normal, with the split's standard `deviation`. Its mean is a product over the two half-edges, each of which
    contributes the split's `scale` times its tripartition's `scale`.
    """

    keys: Integers
    slots: Indices
    split_uncertainty: Floats
    weight: Floats
    scale: Floats
    deviation: Floats


def make_empty_table() -> SplitProposalTable:
    """Return a table in which every key is unseen."""
    keys = np.array([EMPTY])
    return SplitProposalTable(
        keys=keys,
        slots=make_hash_slots(keys),
        split_uncertainty=np.ones(1),
        weight=np.ones(1),
        scale=np.ones(1),
        deviation=np.ones(1),
    )


@compiled
def is_known_row(table: SplitProposalTable, row: int) -> bool:
    """Return whether `row` belongs to a key that warm-up has seen."""
    return row < len(table.keys) - 1


class SplitIndex(Struct):
    """The split of each edge of `tree`: its key in `keys[edge]`, and its row of `table` in `rows[edge]`.

    `scales[half_edge]` is that half-edge's factor of the mean, as `SplitProposalTable` defines it. These arrays
    describe the tree after the first `applied_exchange_count` of its logged exchanges, and `update` applies the others.
    `clades` was learned from the same trees as `table`, and has only splits that `table` has.
    """

    tree: Tree
    table: SplitProposalTable
    clades: CladeTable
    orientation: Orientation
    keys: Integers
    rows: Indices
    scales: Floats
    applied_exchange_count: int = 0
    update: Callable[["SplitIndex", bool], float]


def make_split_index(tree: Tree, table: SplitProposalTable) -> SplitIndex:
    """Allocate the index of `tree` into `table`. Call `recompute_split_index` before using it."""
    return SplitIndex(
        tree=tree,
        table=table,
        clades=make_empty_clade_table(),
        orientation=make_orientation(tree.taxon_count),
        keys=np.pad(make_taxon_keys(tree.taxon_count), (0, tree.taxon_count - 3)),
        rows=np.zeros(tree.edge_count, np.int32),
        scales=np.ones(2 * tree.edge_count),
        update=_update_index,
    )


@compiled
def _combine_tripartition_key(split: int, neighbor: int) -> int:
    """Return the key of the tripartition in which the key `split` meets the key `neighbor`.

    The third split at the node follows from these two, and either neighbor gives the same result.
    """
    return split ^ (min(neighbor, neighbor ^ split) >> 1)


@compiled
def get_tripartition_key(split_index: SplitIndex, half_edge: int) -> int:
    """Return the key of the tripartition at the node of `half_edge`, as seen from its edge."""
    return _combine_tripartition_key(
        split_index.keys[half_edge >> 1], split_index.keys[split_index.tree.next[half_edge] >> 1]
    )


@entry
def _update_index(split_index: SplitIndex, rescales_lengths: bool) -> float:
    """Apply the logged exchanges to `split_index`, and return the log Jacobian of any change of lengths.

    If `rescales_lengths`, each edge of length set 0 keeps its ratio to the length that the table predicts for it. The
    reverse move inverts this map.
    """
    tree, orientation, table = split_index.tree, split_index.orientation, split_index.table
    invalidate_exchanged_nodes(orientation, tree)
    orient_to_virtual_root(orientation, tree)
    split_index.applied_exchange_count, jacobian = tree.exchange_count, 1.0
    for index in range(orientation.pending_count - 1, -1, -1):
        half_edge = orientation.pending[index]
        left = tree.next[half_edge]
        key = split_index.keys[half_edge >> 1] = split_index.keys[left >> 1] ^ split_index.keys[tree.next[left] >> 1]
        split_index.rows[half_edge >> 1] = find_key(table.slots, table.keys, key)
        for _ in range(3):
            half_edge = tree.next[half_edge]
            edge, tripartition_row = (
                half_edge >> 1,
                find_key(table.slots, table.keys, get_tripartition_key(split_index, half_edge)),
            )
            scale = table.scale[split_index.rows[edge]] * (
                table.scale[tripartition_row] if is_known_row(table, tripartition_row) else 1
            )
            if rescales_lengths and scale != split_index.scales[half_edge]:
                factor = (scale / split_index.scales[half_edge]) ** 3
                set_length(tree, 0, edge, tree.length[0, edge] * factor)
                jacobian *= factor
            split_index.scales[half_edge] = scale
    return math.log(jacobian)


@compiled
def recompute_split_index(split_index: SplitIndex) -> None:
    """Rebuild `split_index` from its tree and its table."""
    table = split_index.table
    for taxon in range(split_index.tree.taxon_count):
        split_index.rows[taxon] = find_key(table.slots, table.keys, split_index.keys[taxon])
        split_index.scales[2 * taxon] = table.scale[split_index.rows[taxon]]
    invalidate_all_nodes(split_index.orientation, split_index.tree)
    split_index.update(split_index, False)


@entry
def reindex_splits(split_index: SplitIndex) -> None:
    """Call `recompute_split_index` from Python."""
    recompute_split_index(split_index)


@compiled
def finalize_split_index(split_index: SplitIndex, accepted: bool) -> None:
    """Update `split_index` after a proposal. Call this after any `rollback_edits` and before `commit_edits`."""
    if split_index.applied_exchange_count != (split_index.tree.exchange_count if accepted else 0):
        split_index.update(split_index, False)
    split_index.applied_exchange_count = 0


@compiled
def get_adjacent_uncertainty(split_index: SplitIndex, half_edge: int) -> float:
    """Return the larger split uncertainty of the two other edges at the node of `half_edge`.

    At a taxon, this is the uncertainty of the terminal edge.
    """
    left = split_index.tree.next[half_edge]
    uncertainty = split_index.table.split_uncertainty
    return float(
        max(uncertainty[split_index.rows[left >> 1]], uncertainty[split_index.rows[split_index.tree.next[left] >> 1]])
    )


@compiled
def weight_by_split_counts(split_index: SplitIndex, candidates: RegraftCandidates, half_edge: int) -> None:
    """Fill `candidates` for the subtree across `half_edge`, weighted by how often warm-up saw the subtree there.

    Each step outward creates a split that joins the subtree with the taxa beyond the next edge. The search stops where
    that split is unseen.
    """
    table, subtree_key, candidate = split_index.table, split_index.keys[half_edge >> 1], 0
    present_weight = table.weight[find_key(table.slots, table.keys, get_tripartition_key(split_index, half_edge))]
    reset_candidates(candidates, split_index.tree, half_edge)
    while candidate < candidates.count < MAX_CANDIDATES:
        if candidates.weight[candidate] > 0 and expand_candidate(candidates, split_index.tree, candidate):
            for child in range(candidates.count - 2, candidates.count):
                far_key, candidates.weight[child] = split_index.keys[candidates.target[child] >> 1], 0.0
                if is_known_row(table, find_key(table.slots, table.keys, far_key ^ subtree_key)):
                    tripartition_row = find_key(
                        table.slots, table.keys, _combine_tripartition_key(subtree_key, far_key)
                    )
                    candidates.weight[child] = table.weight[tripartition_row] / present_weight
        candidate += 1
