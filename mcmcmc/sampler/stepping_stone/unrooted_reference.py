"""The reference distribution of an unrooted tree. It is rooted at taxon 0, and each length is gamma distributed."""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Flags, Floats, Floats3, Indices, Integers
from mcmcmc.jit.random import draw_boolean, draw_index
from mcmcmc.models.branch_prior import compute_log_branch_prior
from mcmcmc.models.state import State
from mcmcmc.sampler.stepping_stone.reference import TreeReference, draw_log_gamma, draw_split, find_split
from mcmcmc.tree.parents import write_parents
from mcmcmc.tree.split_keys import EMPTY, find_key
from mcmcmc.tree.tree import Tree, set_length

SHAPE, RATE, CONSTANT = 0, 1, 2


class UnrootedReference(TreeReference):
    """Clade 0 is all taxa but the first, and `is_constrained` flags the constrained clades.

    `gammas` is [clade, length set, SHAPE or RATE or CONSTANT], where CONSTANT is the log normalizing constant. The
    other fields are workspace.
    """

    is_constrained: Flags
    gammas: Floats3

    parents: Indices
    parent_half_edges: Indices
    node_keys: Integers
    node_clades: Indices
    edge_terms: Floats


@entry
def write_clade_keys(
    tree: Tree, taxon_keys: Integers, parents: Indices, parent_half_edges: Indices, keys: Integers
) -> None:
    """Number the nodes as `write_parents` does from taxon 0, and write the key of each node's clade to `keys`."""
    _write_keys(tree, taxon_keys, parents, parent_half_edges, keys)


@compiled
def _write_keys(tree: Tree, taxon_keys: Integers, parents: Indices, parent_half_edges: Indices, keys: Integers) -> None:
    write_parents(tree, 1, parents, parent_half_edges)
    for node in range(len(keys)):
        keys[node] = taxon_keys[node] if node < tree.taxon_count else 0
    for node in range(1, len(parents)):
        keys[parents[node]] ^= keys[node]


@entry
def compute_log_unrooted_ratio(clades: UnrootedReference, state: State) -> float:
    """Implement `TreeReference.compute_log_ratio`.

    Terms are summed in edge order, so that the cyclic order of a node's neighbors does not affect rounding.
    """
    tree, prior = state.tree, state.branch_priors[0]
    clades.unsupported_split_count = 0
    _write_keys(tree, clades.keys, clades.parents, clades.parent_half_edges, clades.node_keys)
    for node in range(1, tree.edge_count + 1):
        clade, edge, term = node, clades.parent_half_edges[node] >> 1, 0.0
        if node >= tree.taxon_count:
            clade = find_key(clades.slots, clades.keys, clades.node_keys[node])
            split = find_split(clades, clade, clades.node_clades[node])
            clades.unsupported_split_count += split == EMPTY
            term = clades.log_penalty if split == EMPTY else clades.log_split_probabilities[split]
        if node < tree.edge_count:
            # Either child identifies the split of its parent.
            clades.node_clades[clades.parents[node]] = clade
        for length_set in range(len(tree.length)):
            length, gamma = tree.length[length_set, edge], clades.gammas[clade, length_set]
            term += gamma[CONSTANT] + (gamma[SHAPE] - 1) * math.log(length) - gamma[RATE] * length
        clades.edge_terms[edge] = term
    log_density = 0.0
    for term in clades.edge_terms:
        log_density += term
    return log_density - prior.log_topology_prior - compute_log_branch_prior(prior)


@compiled
def _draw_lengths(clades: UnrootedReference, clade: int, edge: int, state: State) -> None:
    """Draw the length of `edge` in every length set from the gamma distributions of `clade`."""
    for length_set, gamma in enumerate(clades.gammas[clade]):
        set_length(state.tree, length_set, edge, math.exp(draw_log_gamma(state.random, gamma[SHAPE])) / gamma[RATE])


@entry
def draw_unrooted_tree(clades: UnrootedReference, state: State) -> None:
    """Replace the tree of `state` by a draw from `clades`, with a uniform virtual root and neighbor order.

    Internal nodes are numbered in the order of their creation. Each internal node k but the first lies below edge k -
    1.
    """
    tree, first_internal = state.tree, state.tree.taxon_count
    clades.node_clades[first_internal] = tree.constraint_index[first_internal] = 0
    _draw_lengths(clades, 0, 0, state)
    last_node, constraint_count = first_internal, 1
    for node in range(first_internal, tree.edge_count + 1):
        split = draw_split(clades, clades.node_clades[node], state.random)
        parent_half_edge = half_edge = 1 if node == first_internal else 2 * (node - 1)
        order = int(draw_boolean(state.random))
        for side in range(2):
            edge = child = clades.children[split, side ^ order]
            if child >= tree.taxon_count:
                edge, last_node = last_node, last_node + 1
                clades.node_clades[last_node] = child
                tree.constraint_index[last_node] = (
                    constraint_count if clades.is_constrained[child] else tree.constraint_index[node]
                )
                constraint_count += clades.is_constrained[child]
            _draw_lengths(clades, child, edge, state)
            tree.next[half_edge] = 2 * edge + 1
            half_edge = 2 * edge + 1
            tree.node[half_edge] = node
        tree.next[half_edge], tree.node[parent_half_edge] = parent_half_edge, node
    tree.virtual_root = draw_index(state.random, 2 * tree.edge_count)
