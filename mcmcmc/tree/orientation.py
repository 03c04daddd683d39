"""Track which nodes have a valid cached value that is oriented toward the virtual root.

Partial likelihoods, Fitch sets and split keys are all cached in this way. Each internal node has one value, which
describes the subtree behind the node as seen from one of its three edges. Moving the virtual root by d edges recomputes
d values, and an edit invalidates only those between itself and the previous virtual root.
"""

import numpy as np

from mcmcmc.jit import Struct, compiled
from mcmcmc.jit.arrays import Indices
from mcmcmc.tree.tree import Tree

STALE = -1


class Orientation(Struct):
    """`root_half_edge[node]` is the half-edge that the node's cached value excludes, or STALE if the value is invalid.

    For a taxon it is always the taxon's half-edge. The first `pending_count` of `pending` are the half-edges whose
    nodes must be recomputed. Parents precede their children there, so process the list in reverse.
    """

    root_half_edge: Indices
    pending: Indices
    pending_count: int = 0


def make_orientation(taxon_count: int) -> Orientation:
    root_half_edge = np.concatenate([2 * np.arange(taxon_count), np.full(taxon_count - 2, STALE)])
    return Orientation(root_half_edge=root_half_edge.astype(np.int32), pending=np.zeros(taxon_count - 2, np.int32))


@compiled
def invalidate_all_nodes(orientation: Orientation, tree: Tree) -> None:
    for node in range(tree.taxon_count, len(orientation.root_half_edge)):
        orientation.root_half_edge[node] = STALE


@compiled
def _invalidate_path(orientation: Orientation, tree: Tree, half_edge: int) -> None:
    """Invalidate every cached value that depends on the subtree across `half_edge`."""
    while True:
        node = tree.node[half_edge]
        root_half_edge = orientation.root_half_edge[node]
        if root_half_edge == STALE or root_half_edge == half_edge:  # noqa: SIM109 (a tuple compiles slowly)
            return
        orientation.root_half_edge[node] = STALE
        half_edge = root_half_edge ^ 1


@compiled
def invalidate_resized_edges(orientation: Orientation, tree: Tree) -> None:
    """Invalidate the values that depend on a changed length. Call this after `invalidate_exchanged_nodes`."""
    for edge in tree.resized_edges[: tree.resized_count]:
        _invalidate_path(orientation, tree, 2 * edge)
        _invalidate_path(orientation, tree, 2 * edge + 1)


@compiled
def invalidate_exchanged_nodes(orientation: Orientation, tree: Tree) -> None:
    """Invalidate the nodes of the logged exchanges of `tree`, and every value that depends on them."""
    # The exchanged nodes come first, because their `root_half_edge` may now be attached to another node.
    for index in range(2 * tree.exchange_count):
        orientation.root_half_edge[tree.node[tree.exchanges[index >> 1, index & 1]]] = STALE
    for index in range(2 * tree.exchange_count):
        half_edge = tree.exchanges[index >> 1, index & 1]
        for _ in range(3):
            half_edge = tree.next[half_edge]
            _invalidate_path(orientation, tree, half_edge ^ 1)


@compiled
def _orient_node(orientation: Orientation, tree: Tree, half_edge: int) -> None:
    """Orient the node of `half_edge` toward it, and add it to `pending` unless it was already so oriented."""
    if orientation.root_half_edge[tree.node[half_edge]] != half_edge:
        orientation.root_half_edge[tree.node[half_edge]] = half_edge
        orientation.pending[orientation.pending_count] = half_edge
        orientation.pending_count += 1


@compiled
def orient_to_virtual_root(orientation: Orientation, tree: Tree) -> None:
    """Orient every node toward the virtual root. The caller must then recompute the nodes in `orientation.pending`."""
    orientation.pending_count = 0
    _orient_node(orientation, tree, tree.virtual_root)
    _orient_node(orientation, tree, tree.virtual_root ^ 1)
    visited_count = 0
    while visited_count < orientation.pending_count:
        half_edge = tree.next[orientation.pending[visited_count]]
        _orient_node(orientation, tree, half_edge ^ 1)
        _orient_node(orientation, tree, tree.next[half_edge] ^ 1)
        visited_count += 1
