"""Shared by the parameter moves: the product of a move's Cholesky factor and its deviates."""

from mcmcmc.jit import compiled
from mcmcmc.moves.move import Move


@compiled
def multiply_cholesky_row(move: Move, row: int) -> float:
    """Return element `row` of `move.cholesky_factor @ move.deviates`."""
    total = 0.0
    for column in range(row + 1):
        total += move.cholesky_factor[row, column] * move.deviates[column]
    return total
