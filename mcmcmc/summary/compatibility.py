"""Greedy selection of compatible splits, in time proportional to their numbers of taxa.

An unrooted split is treated as the clade that lacks taxon 0. A clade is compatible with a tree if it is the union of
some children of one node.
"""

import numpy as np
from numpy.typing import NDArray

from mcmcmc.diagnostics.split_table import SplitTable
from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Flags, Indices, Integers


def select_compatible_splits(table: SplitTable, ranked_splits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Select each of `ranked_splits` in order, unless it conflicts with a split that is already selected."""
    is_selected = np.zeros(len(ranked_splits), np.bool_)
    parents, child_counts, covered_counts, nodes = np.zeros((4, 2 * table.taxon_count + 1), np.int32)
    _select_clades(
        table.side_taxa, table.side_starts[ranked_splits], table.side_sizes[ranked_splits],
        table.taxon_count, table.rooted, table.max_splits_per_tree,
        parents, child_counts, covered_counts, nodes, is_selected,
    )  # fmt: skip
    return ranked_splits[is_selected]


@compiled
def _list_clade(side: Indices, taxon_count: int, rooted: bool, marks: Indices, nodes: Indices) -> int:
    """Write the clade of the split with the taxa `side` to `nodes`, and return its size. `marks`, [taxon], stays 0."""
    has_first_taxon = False
    for index in range(len(side)):
        nodes[index] = side[index]
        has_first_taxon |= side[index] == 0
    if rooted or not has_first_taxon:
        return len(side)
    for taxon in side:
        marks[taxon] = 1
    clade_size = 0
    for taxon in range(taxon_count):
        nodes[clade_size] = taxon
        clade_size += 1 - marks[taxon]
        marks[taxon] = 0
    return clade_size


@entry
def _select_clades(
    side_taxa: Indices, starts: Integers, sizes: Indices, taxon_count: int, rooted: bool, max_count: int,
    parents: Indices, child_counts: Indices, covered_counts: Indices, nodes: Indices, is_selected: Flags,
) -> None:  # fmt: skip
    """Set `is_selected` for up to `max_count` splits, whose taxa are the ranges `starts` and `sizes` of `side_taxa`.

    The other arrays are workspaces, [node], that start at 0. `parents` and `child_counts` are the tree so far, whose
    root is node `taxon_count`. `covered_counts` is the number of a node's children that the current clade contains.
    """
    new_node = taxon_count + 1
    for taxon in range(taxon_count):
        parents[taxon] = taxon_count
    child_counts[taxon_count] = taxon_count
    for split in range(len(starts)):
        if new_node > taxon_count + max_count:
            return
        side = side_taxa[starts[split] : starts[split] + sizes[split]]
        # Extend `nodes` from the clade's taxa to all the nodes that it contains.
        node_count, index, partial_count = _list_clade(side, taxon_count, rooted, covered_counts, nodes), 0, 0
        while index < node_count:
            parent = parents[nodes[index]]
            partial_count += covered_counts[parent] == 0
            covered_counts[parent] += 1
            if covered_counts[parent] == child_counts[parent]:
                nodes[node_count] = parent
                node_count, partial_count = node_count + 1, partial_count - 1
            index += 1
        is_selected[split] = partial_count == 1
        if is_selected[split]:
            # The last node completed no parent, so it is one of the largest subtrees in the clade.
            outer_node = parents[nodes[node_count - 1]]
            parents[new_node], child_counts[new_node] = outer_node, covered_counts[outer_node]
            child_counts[outer_node] += 1 - covered_counts[outer_node]
        for node in nodes[:node_count]:
            covered_counts[parents[node]] = 0
            if is_selected[split] and parents[node] == parents[new_node]:
                parents[node] = new_node
        new_node += is_selected[split]
