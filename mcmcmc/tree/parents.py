"""Convert between the sampler's `Tree` and the parent arrays of `samples.Trees`."""

import numpy as np

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Floats2, Indices
from mcmcmc.tree.tree import Tree, is_internal, make_tree


@compiled
def write_parents(tree: Tree, root_half_edge: int, parents: Indices, parent_half_edges: Indices) -> None:
    """Write the subtree behind `root_half_edge` into `parents`, numbering each internal node after its children.

    The node of `root_half_edge` becomes the root, with the number `len(parents)`. `parent_half_edges` receives each
    node's half-edge toward the root, so `parent_half_edges[node] >> 1` is the edge above the node.
    """
    last_number = parent = len(parents)
    parent_half_edges[parent] = root_half_edge
    while parent >= last_number:
        half_edge = parent_half_edges[parent]
        for _ in range(2):
            half_edge = tree.next[half_edge]
            child = tree.node[half_edge ^ 1]
            if is_internal(tree, half_edge ^ 1):
                last_number -= 1
                child = last_number
            parents[child], parent_half_edges[child] = parent, half_edge ^ 1
        parent -= 1


@entry
def _write_parents(tree: Tree, root_half_edge: int, parents: Indices, parent_half_edges: Indices) -> None:
    write_parents(tree, root_half_edge, parents, parent_half_edges)


def root_at_last_taxon(tree: Tree) -> tuple[Indices, Indices]:
    """Return the rooted tree of all taxa but the last: each node's parent, and its half-edge toward the root."""
    parents, parent_half_edges = np.zeros(tree.edge_count, np.int32), np.zeros(tree.edge_count + 1, np.int32)
    _write_parents(tree, 2 * tree.taxon_count - 1, parents, parent_half_edges)
    return np.delete(parents, tree.taxon_count - 1) - 1, np.delete(parent_half_edges, tree.taxon_count - 1)


def build_tree_from_parents(taxon_count: int, parents: Indices, lengths: Floats2) -> Tree:
    """Build the unrooted binary tree that has the path lengths of the tree `parents`.

    `lengths` is [length set, branch]. Polytomies are resolved with edges of length zero.
    """
    neighbors: list[list[tuple[int, int]]] = [[] for _ in range(len(parents) + 1)]
    for child, parent in enumerate(parents.tolist()):
        neighbors[child].append((parent, child))
        neighbors[parent].append((child, child))
    preorder = [(0, *neighbors[0][0])]
    for near_node, far_node, _ in preorder:
        preorder.extend(
            (far_node, next_node, branch) for next_node, branch in neighbors[far_node] if next_node != near_node
        )

    node = np.zeros(2 * (2 * taxon_count - 3), np.int32)
    node[: 2 * taxon_count : 2] = np.arange(taxon_count)
    next_half_edge = np.arange(len(node), dtype=np.int32)
    length = np.zeros((len(lengths), 2 * taxon_count - 3))
    # Build in postorder toward taxon 0. A completed subtree is represented by its unattached top half-edge.
    unattached = [[2 * index + 1] if 0 < index < taxon_count else [] for index in range(len(neighbors))]
    joined_count = 0
    for near_node, far_node, branch in reversed(preorder):
        while len(unattached[far_node]) > 1:
            is_last = joined_count == taxon_count - 3
            down, up = (1, 0) if is_last else (2 * (taxon_count + joined_count), 2 * (taxon_count + joined_count) + 1)
            half_edges = [unattached[far_node].pop(), unattached[far_node].pop(), down]
            node[half_edges], next_half_edge[half_edges] = taxon_count + joined_count, np.roll(half_edges, -1)
            unattached[far_node].append(up)
            joined_count += 1
        for half_edge in unattached[far_node]:
            length[:, half_edge >> 1] += lengths[:, branch]
            unattached[near_node].append(half_edge)
    return make_tree(node, next_half_edge, length)
