"""Redraw the length of the virtual root's edge from the distribution that warm-up fitted to its split.

The cube root of a gamma variable is nearly normal. The move therefore draws the cube root of the edge's relative length
(its length divided by the sum of all others) from a normal distribution. The Hastings ratio is the ratio of the old and
new normal densities, times the Jacobian of cubing. For an unseen split, the move is the same as `branch-length`.
"""

import math

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_normal
from mcmcmc.models.branch_prior import LENGTH_SUM
from mcmcmc.models.state import State
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.unrooted.branch_length import perturb_length
from mcmcmc.tree.split_index import is_known_row
from mcmcmc.tree.tree import set_length


@entry
def propose_fitted_length(state: State, move: Move) -> float:
    split_index, edge = state.split_indices[0], state.tree.virtual_root >> 1
    if not is_known_row(split_index.table, split_index.rows[edge]):
        return perturb_length(state, 0, edge, move.step_size)
    length = state.tree.length[0, edge]
    cube_root = (length / (state.branch_priors[0].sums[0, LENGTH_SUM] - length)) ** (1 / 3)
    mean = split_index.scales[2 * edge] * split_index.scales[2 * edge + 1]
    deviation = split_index.table.deviation[split_index.rows[edge]] / math.sqrt(state.power)
    old_deviate, new_deviate = (cube_root - mean) / deviation, draw_normal(state.random)
    factor = (mean + deviation * new_deviate) / cube_root
    if not factor > 0:
        return REJECT
    set_length(state.tree, 0, edge, length * factor**3)
    return (new_deviate**2 - old_deviate**2) / 2 + 2 * math.log(factor)
