"""Change the length of the virtual root's edge by a step in its square root."""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.random import draw_bactrian, draw_index
from mcmcmc.models.state import State
from mcmcmc.moves.move import Move
from mcmcmc.tree.tree import set_length


@compiled
def perturb_length(state: State, length_set: int, edge: int, step_size: float) -> float:
    """Change the length of `edge` in `length_set`, and return the log Hastings ratio.

    The step is symmetric in the square root of the length, has the scale `step_size`, and is reflected at zero. A
    Poisson count of substitutions has nearly constant variance on that scale, so one step size suits all branches. The
    Jacobian of squaring gives the Hastings ratio sqrt(new length / old length).
    """
    sqrt_length = math.sqrt(state.tree.length[length_set, edge])
    new_sqrt_length = abs(sqrt_length + step_size * draw_bactrian(state.random))
    set_length(state.tree, length_set, edge, new_sqrt_length * new_sqrt_length)
    return math.log(new_sqrt_length / sqrt_length)


@entry
def propose_branch_length(state: State, move: Move) -> float:
    return perturb_length(
        state, draw_index(state.random, len(state.tree.length)), state.tree.virtual_root >> 1, move.step_size
    )
