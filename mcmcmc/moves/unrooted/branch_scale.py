"""Multiply the length of the virtual root's edge by a factor, which is also the Jacobian.

This reaches lengths that steps in the square root reach slowly: very short ones under a prior that favors them, and
very long ones that the data do not bound.
"""

import math

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_bactrian, draw_index
from mcmcmc.models.state import State
from mcmcmc.moves.move import Move
from mcmcmc.tree.tree import set_length


@entry
def propose_branch_scale(state: State, move: Move) -> float:
    length_set, edge = draw_index(state.random, len(state.tree.length)), state.tree.virtual_root >> 1
    log_factor = move.step_size * draw_bactrian(state.random)
    set_length(state.tree, length_set, edge, state.tree.length[length_set, edge] * math.exp(log_factor))
    return log_factor
