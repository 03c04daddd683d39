"""Rearrange the polytomies that a history of mutations leaves unresolved.

A polytomy is a maximal set of inner nodes that are joined by branches without mutations, within one constraint. All of
its nodes have the same sequence, so the history fits every resolution of it. The moves keep its top node, its set of
nodes and the set of branches below them, so a uniform choice among those branches is symmetric.
"""

from mcmcmc.jit import compiled, entry, inlined
from mcmcmc.jit.random import Random, draw_boolean, draw_index
from mcmcmc.likelihood.mutation_map import MutationMap
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import (
    TimeTree,
    fill_preorder,
    get_parent,
    get_sibling,
    is_root,
    is_sampled_ancestor,
    regraft_parent,
    set_age,
)
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.time.age_proposal import compute_log_age_density, draw_age, get_attachment_bounds
from mcmcmc.moves.time.narrow_exchange import can_exchange, draw_child, exchange_with_uncle
from mcmcmc.tree.tree import has_same_constraint


@compiled
def update_polytomies(time_tree: TimeTree, mutation_map: MutationMap) -> None:
    """Fill the polytomy fields of `mutation_map`, if they are stale.

    `polytomy_tops[node]` is the top node of the polytomy of an inner node. The children of that polytomy's nodes are
    the `polytomy_sizes[top]` items of `polytomy_nodes` from `polytomy_starts[top]` on.
    """
    if not mutation_map.has_stale_polytomies:
        return
    mutation_map.has_stale_polytomies = 0
    tops, starts, sizes = mutation_map.polytomy_tops, mutation_map.polytomy_starts, mutation_map.polytomy_sizes
    fill_preorder(time_tree)
    for node in time_tree.preorder:
        if node >= time_tree.taxon_count:
            is_joined = mutation_map.counts[node] == 0 and has_same_constraint(time_tree.tree, 2 * node, 2 * node + 1)
            tops[node], sizes[node] = tops[get_parent(time_tree, node)] if is_joined else node, 0
            sizes[tops[node]] += 2
    end = 0
    for node in time_tree.nodes[time_tree.taxon_count :]:
        end += sizes[node]
        starts[node] = end
    for node in time_tree.preorder[1:]:
        top = tops[get_parent(time_tree, node)]
        starts[top] -= 1
        mutation_map.polytomy_nodes[starts[top]] = node


@inlined
def draw_polytomy_target(time_tree: TimeTree, mutation_map: MutationMap, node: int, random: Random) -> int:
    """Draw a branch of the polytomy of the parent of `node`, and return it if it is a new attachment, else `node`."""
    parent = get_parent(time_tree, node)
    if is_root(time_tree, node) or mutation_map.polytomy_tops[parent] == parent:
        return node
    top = mutation_map.polytomy_tops[parent]
    index = mutation_map.polytomy_starts[top] + draw_index(random, mutation_map.polytomy_sizes[top])
    target = int(mutation_map.polytomy_nodes[index])
    return node if target == parent or get_parent(time_tree, target) == parent else target


@entry
def propose_polytomy_exchange(state: State, move: Move) -> float:
    """A narrow exchange across the virtual root's edge, if that has no mutation."""
    time_tree, node = state.time_trees[0], state.tree.virtual_root >> 1
    if state.mutation_maps[0].counts[node] > 0 or not can_exchange(time_tree, node):
        return REJECT
    return exchange_with_uncle(time_tree, draw_child(time_tree, node, state.random), state.random)


@entry
def propose_polytomy_regraft(state: State, move: Move) -> float:
    """Regraft the subtree below the virtual root's edge within its polytomy. Its parent keeps or redraws its age."""
    time_tree, mutation_map, node = state.time_trees[0], state.mutation_maps[0], state.tree.virtual_root >> 1
    update_polytomies(time_tree, mutation_map)
    target = draw_polytomy_target(time_tree, mutation_map, node, state.random)
    if target == node or is_sampled_ancestor(time_tree, get_sibling(time_tree, node)):
        return REJECT
    parent, origin = get_parent(time_tree, node), get_sibling(time_tree, node)
    old_age, keeps_age = time_tree.age[parent], draw_boolean(state.random)
    low, high = get_attachment_bounds(time_tree, time_tree.age[node], target)
    if keeps_age:
        if time_tree.age[target] < old_age < high:
            regraft_parent(time_tree, node, target)
        return 0.0
    if not low < high or is_sampled_ancestor(time_tree, node):
        return REJECT
    regraft_parent(time_tree, node, target)
    old_low, old_high = get_attachment_bounds(time_tree, time_tree.age[node], origin)
    set_age(time_tree, parent, draw_age(state.random, low, high))
    return compute_log_age_density(old_low, old_high, old_age) - compute_log_age_density(
        low, high, time_tree.age[parent]
    )
