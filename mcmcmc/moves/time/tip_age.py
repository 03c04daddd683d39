"""Take a symmetric step in the uncertain age of the taxon at the virtual root.

A short branch constrains the taxon's age tightly, so zero or more of its ancestors shift with it. Their number does not
depend on their ages. A sampled ancestor always moves together with its parent node, which has the same age.
"""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.random import draw_bactrian, draw_boolean, draw_uniform
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import (
    get_parent,
    get_root,
    get_sibling,
    has_fixed_age,
    is_root,
    is_sampled_ancestor,
    set_age,
)
from mcmcmc.moves.move import REJECT, Move


@compiled
def shift_tip_age(state: State) -> float:
    """Take the step, and return the log Hastings ratio."""
    time_tree = state.time_trees[0]
    taxon = time_tree.tree.virtual_root >> 1
    if taxon >= time_tree.taxon_count or has_fixed_age(time_tree, taxon):
        return REJECT
    top_child, top_node = taxon, get_parent(time_tree, taxon) if is_sampled_ancestor(time_tree, taxon) else taxon
    while (
        not is_root(time_tree, top_node)
        and not has_fixed_age(time_tree, get_parent(time_tree, top_node))
        and draw_boolean(state.random)
    ):
        top_child, top_node = top_node, get_parent(time_tree, top_node)

    # For symmetry, the scale of the step must not depend on any age that the step changes.
    depth = time_tree.age[get_root(time_tree)]
    if is_root(time_tree, top_node):
        depth = max(depth - time_tree.age[taxon], time_tree.age[get_sibling(time_tree, top_child)])
    prior = time_tree.calibrations[time_tree.calibration_indices[taxon]]
    # Taxa differ in how well their ages are known, so the scale is drawn over two orders of magnitude.
    scale = min(prior.upper_bound - prior.lower_bound, depth) / 2 * math.exp(-4.6 * draw_uniform(state.random) ** 4)
    shift, node, stop_node = scale * draw_bactrian(state.random), taxon, get_parent(time_tree, top_node)
    while node != stop_node:
        set_age(time_tree, node, time_tree.age[node] + shift)
        node = get_parent(time_tree, node)
    return 0.0


@entry
def propose_tip_age(state: State, move: Move) -> float:
    return shift_tip_age(state)
