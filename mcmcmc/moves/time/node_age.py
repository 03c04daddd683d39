"""Change the age of the node at the virtual root, between its oldest child and its parent."""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.random import draw_bactrian, draw_uniform
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import (
    TimeTree,
    get_children,
    get_oldest_child_age,
    get_parent,
    has_fixed_age,
    is_real_node,
    is_root,
    set_age,
)
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.time.mapped_rates import compute_rate_information
from mcmcmc.moves.unrooted.regraft import get_moving_half_edge

_UNIFORM_PROBABILITY = 0.1
"""The limit on the step size suits some hundreds of sites. With fewer, these uniform draws supply the larger
changes.
"""


@compiled
def get_free_node_at_virtual_root(time_tree: TimeTree) -> int:
    """Return the internal node at the virtual root if its age is free, and otherwise -1."""
    node = time_tree.tree.node[get_moving_half_edge(time_tree.tree)]
    return int(node) if is_real_node(time_tree, node) and not has_fixed_age(time_tree, node) else -1


@compiled
def perturb_age(state: State, node: int, step_size: float) -> float:
    """Change the age of `node`, and return the log Hastings ratio.

    The age divides the span between the oldest child and the parent into the proportions sin^2 a and cos^2 a. The data
    determine the angle a to about 1 / sqrt(substitutions in the span) wherever it lies, so one `step_size` in a suits
    every node. If the step would be wider than the span, the age is drawn uniformly. The root has no parent, and takes
    a step in the square root of its height above its oldest child.
    """
    time_tree = state.time_trees[0]
    low, rate = get_oldest_child_age(time_tree, node), time_tree.parameters.values[time_tree.clock_rate_index]
    if is_root(time_tree, node):
        sqrt_height = math.sqrt(time_tree.age[node] - low)
        new_sqrt_height = abs(sqrt_height + step_size * draw_bactrian(state.random) / math.sqrt(rate))
        set_age(time_tree, node, low + new_sqrt_height**2)
        return math.log(new_sqrt_height / sqrt_height)
    span = time_tree.age[get_parent(time_tree, node)] - low
    angle_scale = step_size / math.sqrt(span * rate)
    if angle_scale > 0.6 or draw_uniform(state.random) < _UNIFORM_PROBABILITY:
        set_age(time_tree, node, low + span * draw_uniform(state.random))
        return 0.0
    proportion = (time_tree.age[node] - low) / span
    new_proportion = math.sin(math.asin(math.sqrt(proportion)) + angle_scale * draw_bactrian(state.random)) ** 2
    set_age(time_tree, node, low + span * new_proportion)
    return math.log(new_proportion * (1 - new_proportion) / (proportion * (1 - proportion))) / 2


@entry
def propose_node_age(state: State, move: Move) -> float:
    node = get_free_node_at_virtual_root(state.time_trees[0])
    return REJECT if node < 0 else perturb_age(state, node, move.step_size)


@compiled
def shift_age_logit(time_tree: TimeTree, node: int, shift: float) -> float:
    """Add `shift` to the logit of the position of `node` between its oldest child and its parent.

    For the root, add it to the log of the height above the oldest child. Return the log Jacobian.
    """
    low, high = get_oldest_child_age(time_tree, node), time_tree.age[get_parent(time_tree, node)]
    height, factor = time_tree.age[node] - low, math.exp(shift)
    normalizer = 1 + height / (high - low) * (factor - 1)
    set_age(time_tree, node, low + height * factor / normalizer)
    return shift - 2 * math.log(normalizer)


@entry
def propose_mapped_node_age(state: State, move: Move) -> float:
    """Take a step in the logit of the position of the node below the virtual root's edge, given a mutation history.

    With m mutations above the node and n above its oldest child, the position is close to Beta(n + 1, m + 1), which
    sets the scale of the step. A relaxed clock discounts each count, since the branch's rate follows its duration.
    """
    time_tree, mutation_map, node = state.time_trees[0], state.mutation_maps[0], state.tree.virtual_root >> 1
    if node < time_tree.taxon_count or has_fixed_age(time_tree, node):
        return REJECT
    first, second = get_children(time_tree, node)
    variance = 0.0
    for branch in (node, first if time_tree.age[first] > time_tree.age[second] else second):
        variance += 1 / (
            1 + mutation_map.counts[branch] / (1 + compute_rate_information(time_tree, mutation_map, branch))
        )
    return shift_age_logit(time_tree, node, move.step_size * math.sqrt(variance) * draw_bactrian(state.random))
