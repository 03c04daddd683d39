"""Jump to a neighboring model: another amino-acid matrix, or another grouping of the exchangeabilities.

The neighbor is drawn uniformly, so the Hastings ratio is the old model's number of neighbors over the new model's.
"""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.random import Random, draw_index
from mcmcmc.models.parameters import apply_coordinates
from mcmcmc.models.state import State
from mcmcmc.moves.move import REJECT, Move


@compiled
def _count_neighbors(move: Move, level: int) -> int:
    count = 0
    for is_neighbor in move.adjacent_levels[level]:
        count += is_neighbor
    return count


@compiled
def draw_adjacent_level(random: Random, move: Move, old_level: int) -> tuple[int, float]:
    """Return a neighbor of `old_level` and the log Hastings ratio, which is REJECT if there is no neighbor."""
    neighbor_count = _count_neighbors(move, old_level)
    if neighbor_count == 0:
        return old_level, REJECT
    new_level, remaining = -1, draw_index(random, neighbor_count)
    while remaining >= 0:
        new_level += 1
        remaining -= move.adjacent_levels[old_level, new_level]
    return new_level, math.log(neighbor_count / _count_neighbors(move, new_level))


@entry
def propose_model_jump(state: State, move: Move) -> float:
    coordinates, index = state.parameters.coordinates, move.coordinates[0]
    coordinates[index], log_ratio = draw_adjacent_level(state.random, move, int(coordinates[index]))
    return log_ratio + apply_coordinates(state.parameters)
