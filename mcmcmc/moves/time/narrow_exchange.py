"""Exchange a child of the node below the virtual root's edge with that node's sibling, and redraw the node's age.

The age is uniform between the node's new oldest child and its parent, so the Hastings ratio is the length of the new
interval divided by that of the old one. Under an uncorrelated clock, half of the proposals preserve the lengths in
substitutions, and the others preserve the rates.
"""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.random import Random, draw_boolean, draw_uniform
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import (
    TimeTree,
    get_children,
    get_oldest_child_age,
    get_parent,
    get_sibling,
    has_fixed_age,
    is_sampled_ancestor,
    is_uncorrelated,
    mark_dirty,
    set_age,
)
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.time.branch_lengths import preserve_dirty_distances
from mcmcmc.tree.tree import exchange_half_edges, has_same_constraint


@compiled
def can_exchange(time_tree: TimeTree, node: int) -> bool:
    """Return whether a child of `node` can be exchanged with the sibling of `node`."""
    tree = time_tree.tree
    return (
        node >= tree.taxon_count
        and has_same_constraint(tree, 2 * node, 2 * node + 1)
        and not has_fixed_age(time_tree, node)
        and not is_sampled_ancestor(time_tree, get_sibling(time_tree, node))
    )


@compiled
def draw_child(time_tree: TimeTree, node: int, random: Random) -> int:
    first, second = get_children(time_tree, node)
    return first if draw_boolean(random) else second


@compiled
def exchange_with_uncle(time_tree: TimeTree, child: int, random: Random) -> float:
    """Exchange `child` with its parent's sibling, redraw that parent's age, and return the log Hastings ratio."""
    node = get_parent(time_tree, child)
    sibling, parent_age = get_sibling(time_tree, node), time_tree.age[get_parent(time_tree, node)]
    old_span = parent_age - get_oldest_child_age(time_tree, node)
    exchange_half_edges(time_tree.tree, 2 * child + 1, 2 * sibling + 1)
    mark_dirty(time_tree, child)
    new_span = parent_age - get_oldest_child_age(time_tree, node)
    set_age(time_tree, node, parent_age - new_span * draw_uniform(random))
    return math.log(new_span / old_span)


@entry
def propose_narrow_exchange(state: State, move: Move) -> float:
    time_tree, node = state.time_trees[0], state.tree.virtual_root >> 1
    if not can_exchange(time_tree, node):
        return REJECT
    log_ratio = exchange_with_uncle(time_tree, draw_child(time_tree, node, state.random), state.random)
    if is_uncorrelated(time_tree) and draw_boolean(state.random):
        preserve_dirty_distances(time_tree)
    return log_ratio
