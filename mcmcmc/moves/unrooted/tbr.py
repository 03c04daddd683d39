"""Tree bisection and reconnection: both nodes of the virtual root's edge are regrafted as in `guided-spr`.

The reverse move regrafts the same nodes in the opposite order, which is equally probable, so the two Hastings ratios
multiply.
"""

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_boolean
from mcmcmc.models.state import State
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.unrooted.guided_spr import regraft_by_parsimony


@entry
def propose_tbr(state: State, move: Move) -> float:
    if state.tree.virtual_root >> 1 < state.tree.taxon_count:
        return REJECT
    half_edge = state.tree.virtual_root ^ draw_boolean(state.random)
    log_ratio = regraft_by_parsimony(state, move, half_edge)
    return REJECT if log_ratio == REJECT else log_ratio + regraft_by_parsimony(state, move, half_edge ^ 1)
