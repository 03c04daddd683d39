"""Relaxed-clock moves that preserve every branch's length in substitutions (Zhang and Drummond 2020).

They take large steps and need no likelihood evaluation. `branch_lengths.py` shows that the rates add no Jacobian.
"""

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_bactrian
from mcmcmc.models.parameters import apply_coordinates
from mcmcmc.models.state import State
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.time.branch_lengths import preserve_dirty_distances, preserve_distance
from mcmcmc.moves.time.node_age import get_free_node_at_virtual_root, shift_age_logit
from mcmcmc.moves.time.tip_age import shift_tip_age


@entry
def propose_constant_distance_age(state: State, move: Move) -> float:
    time_tree = state.time_trees[0]
    node = get_free_node_at_virtual_root(time_tree)
    if node < 0:
        return REJECT
    log_ratio = shift_age_logit(time_tree, node, move.step_size * draw_bactrian(state.random))
    preserve_dirty_distances(time_tree)
    return log_ratio


@entry
def propose_constant_distance_tip_age(state: State, move: Move) -> float:
    log_ratio = shift_tip_age(state)
    preserve_dirty_distances(state.time_trees[0])
    return log_ratio


@entry
def propose_constant_distance_clock(state: State, move: Move) -> float:
    """Change the clock rate, and divide every branch's rate by the same factor."""
    time_tree = state.time_trees[0]
    state.parameters.coordinates[move.coordinates[0]] += move.step_size * draw_bactrian(state.random)
    log_ratio = apply_coordinates(state.parameters)
    for node in time_tree.nodes:
        preserve_distance(time_tree, node)
    return log_ratio
