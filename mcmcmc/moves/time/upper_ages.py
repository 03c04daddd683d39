"""Multiply the root's height above its floor by a factor, and let the few levels of nodes below it follow.

The oldest nodes are uncertain together, so one alone takes only small steps. `subtree_ages.py` defines the floor.
"""

import math

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_bactrian, draw_index
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import get_root, has_fixed_age, set_age
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.time.subtree_ages import follow_parent_age, list_following_nodes

_MIN_DEPTH, _DEPTH_COUNT = 2, 4


@entry
def propose_upper_ages(state: State, move: Move) -> float:
    time_tree = state.time_trees[0]
    root, depth = get_root(time_tree), _MIN_DEPTH + draw_index(state.random, _DEPTH_COUNT)
    if has_fixed_age(time_tree, root):
        return REJECT
    count, floor = list_following_nodes(time_tree, root, depth)
    log_factor = move.step_size * draw_bactrian(state.random) / math.sqrt(count)
    set_age(time_tree, root, floor + (time_tree.age[root] - floor) * math.exp(log_factor))
    return log_factor + follow_parent_age(time_tree, count, True)
