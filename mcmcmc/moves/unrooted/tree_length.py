"""Multiply all branch lengths of one length set by a factor. The Jacobian is factor ** edge_count."""

import math

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_bactrian, draw_index
from mcmcmc.models.state import State
from mcmcmc.moves.move import Move
from mcmcmc.tree.tree import scale_lengths


@entry
def propose_tree_length(state: State, move: Move) -> float:
    log_factor = move.step_size * draw_bactrian(state.random)
    scale_lengths(state.tree, draw_index(state.random, len(state.tree.length)), math.exp(log_factor))
    return state.tree.edge_count * log_factor
