"""A symmetric random walk in a parameter's coordinates, shaped by their fitted covariance. It tolerates a poor fit."""

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_bactrian
from mcmcmc.models.parameters import apply_coordinates
from mcmcmc.models.state import State
from mcmcmc.moves.move import Move
from mcmcmc.moves.parameters.block_coordinates import multiply_cholesky_row


@entry
def propose_parameter_walk(state: State, move: Move) -> float:
    for row in range(len(move.deviates)):
        move.deviates[row] = move.step_size * draw_bactrian(state.random)
        state.parameters.coordinates[move.coordinates[row]] += multiply_cholesky_row(move, row)
    return apply_coordinates(state.parameters)
