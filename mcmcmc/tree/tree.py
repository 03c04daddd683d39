"""An unrooted binary tree in arrays, with edits that can be rolled back.

With n taxa, nodes 0 to n - 1 are the taxa and the others are internal. Edge e consists of the half-edges 2e and 2e + 1,
so `half_edge ^ 1` is the opposite half-edge and `half_edge >> 1` is the edge. Half-edge 2t is always attached to taxon
t, so edges 0 to n - 1 are the terminal edges.
"""

import numpy as np

from mcmcmc.jit import Struct, compiled
from mcmcmc.jit.arrays import Flags, Floats2, Indices, Indices2

MAX_EXCHANGES = 48
"""The capacity of a tree's undo log, and so the largest number of exchanges in one proposal."""
_OVERFLOW_MESSAGE = f"a move made more than MAX_EXCHANGES = {MAX_EXCHANGES} exchanges of half-edges in one proposal"
NO_CONSTRAINT = -1


class Tree(Struct):
    """The topology and branch lengths, with a log of the edits since the last `commit_edits`.

    `node[half_edge]` is the node to which a half-edge is attached, and `next[half_edge]` is the following half-edge
    around that node. `length` is [length set, edge], in substitutions per site; partitions with unlinked branch lengths
    use different length sets. Constrained edges divide the internal nodes into connected groups, which
    `constraint_index[node]` numbers, and no move takes a node out of its group.

    `virtual_root` is the half-edge at which local moves act and the likelihood is evaluated. It and the cyclic order of
    `next` are auxiliary variables of the chain, uniformly distributed for every tree.

    `stored_length` holds the committed lengths. The first `resized_count` of `resized_edges` are the edges whose length
    has changed, which `is_resized` flags. The first `exchange_count` rows of `exchanges` are the exchanged pairs of
    half-edges, and `has_log_overflow` is 1 if a move tried to exceed that array.
    """

    taxon_count: int
    edge_count: int
    node: Indices
    next: Indices
    length: Floats2
    constraint_index: Indices
    virtual_root: int = 1

    stored_length: Floats2
    is_resized: Flags
    resized_edges: Indices
    resized_count: int = 0
    exchanges: Indices2
    exchange_count: int = 0
    has_log_overflow: int = 0


def make_tree(node: Indices, next_half_edge: Indices, length: Floats2, constraint_index: Indices | None = None) -> Tree:
    """Build a `Tree` from copies of the arrays. Without a `constraint_index`, the tree is unconstrained."""
    edge_count = length.shape[1]
    taxon_count = (edge_count + 3) // 2
    return Tree(
        taxon_count=taxon_count,
        edge_count=edge_count,
        node=node.astype(np.int32),
        next=next_half_edge.astype(np.int32),
        length=length.copy(),
        constraint_index=np.repeat(np.array([NO_CONSTRAINT, 0], np.int32), [taxon_count, taxon_count - 2])
        if constraint_index is None
        else constraint_index.astype(np.int32),
        stored_length=length.copy(),
        is_resized=np.zeros(edge_count, np.bool_),
        resized_edges=np.zeros(edge_count, np.int32),
        exchanges=np.zeros((MAX_EXCHANGES, 2), np.int32),
    )


@compiled
def is_internal(tree: Tree, half_edge: int) -> bool:
    """Return whether `half_edge` is attached to an internal node."""
    return tree.node[half_edge] >= tree.taxon_count


@compiled
def has_same_constraint(tree: Tree, half_edge: int, other_half_edge: int) -> bool:
    """Return whether no constraint separates the nodes of two half-edges.

    `half_edge` or `other_half_edge` must be at an internal node. The result is False if the other is at a taxon.
    """
    return tree.constraint_index[tree.node[half_edge]] == tree.constraint_index[tree.node[other_half_edge]]


@compiled
def set_length(tree: Tree, length_set: int, edge: int, length: float) -> None:
    """Set the `length` of `edge` in `length_set`, in substitutions per site, and log the edit."""
    if not tree.is_resized[edge]:
        tree.is_resized[edge] = True
        tree.resized_edges[tree.resized_count] = edge
        tree.resized_count += 1
    tree.length[length_set, edge] = length


@compiled
def compute_tree_length(tree: Tree, length_set: int) -> float:
    """Return the sum of the branch lengths in `length_set`."""
    length = 0.0
    for edge in range(tree.edge_count):
        length += tree.length[length_set, edge]
    return length


@compiled
def scale_lengths(tree: Tree, length_set: int, factor: float) -> None:
    """Multiply every branch length in `length_set` by `factor`."""
    for edge in range(tree.edge_count):
        set_length(tree, length_set, edge, tree.length[length_set, edge] * factor)


@compiled
def swap_half_edges(tree: Tree, first: int, second: int) -> None:
    """Like `exchange_half_edges`, but without logging the edit, so the caller must recompute every cache."""
    next_half_edge = tree.next
    after_first, after_second = next_half_edge[first], next_half_edge[second]
    next_half_edge[next_half_edge[after_first]], next_half_edge[second] = second, after_first
    next_half_edge[next_half_edge[after_second]], next_half_edge[first] = first, after_second
    tree.node[first], tree.node[second] = tree.node[second], tree.node[first]


@compiled
def exchange_half_edges(tree: Tree, first: int, second: int) -> None:
    """Swap the attachments of the half-edges `first` and `second`, which are at different internal nodes.

    Every change of topology consists of such exchanges. More than `MAX_EXCHANGES` in one proposal raise IndexError.
    """
    if tree.exchange_count == MAX_EXCHANGES:
        tree.has_log_overflow = 1
        raise IndexError(_OVERFLOW_MESSAGE)
    tree.exchanges[tree.exchange_count, 0] = first
    tree.exchanges[tree.exchange_count, 1] = second
    tree.exchange_count += 1
    swap_half_edges(tree, first, second)


@compiled
def regraft_subtree(tree: Tree, source: int, target: int) -> None:
    """Move the node of half-edge `source` into the edge of half-edge `target`.

    `target` lies beyond `source`, and is the nearer half-edge of its edge. With p the node, and S the subtree across
    the virtual root's edge, which stays attached to p:

        before:  x -remaining- p(S) -source- y ... r -target- s
        after:   x -remaining- y ... r -source- p(S) -target- s

    `regraft_subtree(tree, source, remaining)` restores every half-edge, so a move built on this is a bijection.
    """
    exchange_half_edges(tree, get_remaining_half_edge(tree, source), source ^ 1)
    exchange_half_edges(tree, source ^ 1, target)


@compiled
def get_remaining_half_edge(tree: Tree, source: int) -> int:
    """Return the half-edge that `regraft_subtree` leaves behind.

    It is at the node of `source`, and is neither `source` nor on the virtual root's edge.
    """
    remaining = tree.next[source]
    return tree.next[remaining] if remaining >> 1 == tree.virtual_root >> 1 else remaining


@compiled
def is_edited(tree: Tree) -> bool:
    """Return whether `tree` has uncommitted edits.

    An exception cannot propagate out of a move, which is called through a function pointer. The sampler calls this
    after every move, so an overflow of the exchange log is raised again here.
    """
    if tree.has_log_overflow:
        raise IndexError(_OVERFLOW_MESSAGE)
    return tree.resized_count > 0 or tree.exchange_count > 0


@compiled
def rollback_edits(tree: Tree) -> None:
    """Restore the committed tree. The log remains until `commit_edits`, so that caches can see what changed."""
    for index in range(tree.exchange_count - 1, -1, -1):
        swap_half_edges(tree, tree.exchanges[index, 0], tree.exchanges[index, 1])
    for edge in tree.resized_edges[: tree.resized_count]:
        for length_set in range(len(tree.length)):
            tree.length[length_set, edge] = tree.stored_length[length_set, edge]


@compiled
def commit_edits(tree: Tree) -> None:
    """Clear the edit log, and make the present tree the one that `rollback_edits` restores."""
    for edge in tree.resized_edges[: tree.resized_count]:
        tree.is_resized[edge] = False
        for length_set in range(len(tree.length)):
            tree.stored_length[length_set, edge] = tree.length[length_set, edge]
    tree.resized_count = tree.exchange_count = 0


@compiled
def advance_virtual_root(tree: Tree) -> None:
    """Take one step of the Euler tour. The step permutes the half-edges, so the virtual root stays uniform."""
    tree.virtual_root = tree.next[tree.virtual_root ^ 1]


@compiled
def reverse_neighbor_order(tree: Tree, half_edge: int) -> None:
    """Reverse the cyclic order at the node of `half_edge`. This changes the Euler tour but not the topology."""
    second = tree.next[half_edge]
    third = tree.next[second]
    tree.next[half_edge], tree.next[third], tree.next[second] = third, second, half_edge
