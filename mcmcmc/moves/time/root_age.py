"""Multiply the root's height above its oldest child by a factor, which is also the Jacobian.

The root's age is the least certain, and the moves at the virtual root reach it too seldom.
"""

import math

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_bactrian
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import get_oldest_child_age, get_root, has_fixed_age, set_age
from mcmcmc.moves.move import REJECT, Move


@entry
def propose_root_age(state: State, move: Move) -> float:
    time_tree = state.time_trees[0]
    root = get_root(time_tree)
    if has_fixed_age(time_tree, root):
        return REJECT
    low, log_factor = get_oldest_child_age(time_tree, root), move.step_size * draw_bactrian(state.random)
    set_age(time_tree, root, low + (time_tree.age[root] - low) * math.exp(log_factor))
    return log_factor
