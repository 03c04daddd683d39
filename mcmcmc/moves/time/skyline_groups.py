"""Shift the boundary between two of a skyline's groups by a few coalescences. The proposal is symmetric."""

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_boolean, draw_index, draw_uniform
from mcmcmc.models.state import State
from mcmcmc.moves.move import REJECT, Move


@entry
def propose_skyline_groups(state: State, move: Move) -> float:
    time_tree = state.time_trees[0]
    ends, group = time_tree.group_ends, draw_index(state.random, len(time_tree.group_ends) - 1)
    distance = 1 + int(move.step_size * draw_uniform(state.random))
    end = ends[group] + (distance if draw_boolean(state.random) else -distance)
    if not (ends[group - 1] if group else 0.0) < end < ends[group + 1]:
        return REJECT
    ends[group], time_tree.needs_full_update = end, 1
    return 0.0
