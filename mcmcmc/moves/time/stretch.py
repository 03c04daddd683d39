"""Stretch the whole tree in time, and change the clock rate inversely.

Each free node's height above its oldest child is multiplied by one factor, which keeps the ages in order for any tip
dates. The Jacobian is that factor to the power of the number of free nodes. The clock rate and the scale parameters of
the tree prior are then rescaled by the change in total branch duration, which the reverse move inverts.
"""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.random import draw_bactrian
from mcmcmc.models.parameters import apply_coordinates
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import (
    NO_INDEX,
    TimeTree,
    fill_preorder,
    get_oldest_child_age,
    get_parent,
    has_fixed_age,
    set_age,
)
from mcmcmc.moves.move import Move
from mcmcmc.moves.time.branch_lengths import preserve_distance

_HEIGHT_ROW = 0


@compiled
def _compute_total_duration(time_tree: TimeTree) -> float:
    """Return the sum of all branch durations. `time_tree.preorder` must be up to date."""
    total = 0.0
    for node in time_tree.preorder[1:]:
        total += time_tree.age[get_parent(time_tree, node)] - time_tree.age[node]
    return total


@compiled
def _stretch_ages(time_tree: TimeTree, log_factor: float) -> float:
    """Stretch the heights by exp(`log_factor`), rescale the parameters, and return the log Jacobian."""
    fill_preorder(time_tree)
    old_duration, heights, log_jacobian = _compute_total_duration(time_tree), time_tree.workspace[_HEIGHT_ROW], 0.0
    for node in time_tree.preorder:
        is_free = node >= time_tree.taxon_count and not has_fixed_age(time_tree, node)
        heights[node] = time_tree.age[node] - get_oldest_child_age(time_tree, node) if is_free else 0.0
    factor = math.exp(log_factor)
    for index in range(len(time_tree.preorder) - 1, -1, -1):
        node = time_tree.preorder[index]
        if heights[node] > 0:
            set_age(time_tree, node, get_oldest_child_age(time_tree, node) + heights[node] * factor)
            log_jacobian += log_factor
    log_duration_ratio = math.log(_compute_total_duration(time_tree) / old_duration)
    for index, coordinate in enumerate(time_tree.scaled_coordinates):
        time_tree.parameters.coordinates[coordinate] += time_tree.scaled_powers[index] * log_duration_ratio
    log_jacobian += apply_coordinates(time_tree.parameters)
    if time_tree.growth_coordinate != NO_INDEX:
        # The growth rate is proportional to the sinh of its coordinate. The Jacobian is that of the rate itself.
        coordinates, growth = time_tree.parameters.coordinates, time_tree.growth_coordinate
        coordinates[growth] = math.asinh(math.sinh(coordinates[growth]) * math.exp(-log_duration_ratio))
        log_jacobian += -log_duration_ratio if apply_coordinates(time_tree.parameters) > -math.inf else -math.inf
    return log_jacobian


@entry
def propose_stretch(state: State, move: Move) -> float:
    return _stretch_ages(state.time_trees[0], move.step_size * draw_bactrian(state.random))


@entry
def propose_constant_distance_stretch(state: State, move: Move) -> float:
    """Stretch the tree, and change the branch rates to preserve all lengths, so that no likelihood is evaluated."""
    time_tree = state.time_trees[0]
    log_ratio = _stretch_ages(time_tree, move.step_size * draw_bactrian(state.random))
    for node in time_tree.nodes:
        preserve_distance(time_tree, node)
    return log_ratio
