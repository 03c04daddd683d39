"""Redraw one block of parameters from its fitted distribution, for which `fitted_block.py` derives the ratio.

If the block includes the log tree length, the proposal scales all branch lengths, which adds their Jacobian.
"""

import math

from mcmcmc.jit import entry
from mcmcmc.jit.structs import make_downcast
from mcmcmc.models.parameters import apply_coordinates
from mcmcmc.models.state import State
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.parameters.fitted_block import FittedBlock, read_point, redraw_point, write_point
from mcmcmc.tree.tree import compute_tree_length, scale_lengths

_as_fitted_block = make_downcast(FittedBlock)


@entry
def propose_parameter_block(state: State, move: Move) -> float:
    block = _as_fitted_block(move)
    if block is None:
        return REJECT
    read_point(block, state.parameters)
    log_tree_length = 0.0
    if block.includes_tree_length:
        block.point[-1] = log_tree_length = math.log(compute_tree_length(state.tree, 0))
    log_ratio = redraw_point(state.random, block)
    if log_ratio == REJECT:
        return REJECT
    write_point(block, state.parameters)
    if block.includes_tree_length:
        log_factor = block.point[-1] - log_tree_length
        scale_lengths(state.tree, 0, math.exp(log_factor))
        log_ratio += state.tree.edge_count * log_factor
    return log_ratio + apply_coordinates(state.parameters)
