"""Nearest-neighbor interchange across the virtual root's edge, with a half-size `branch-length` step on that edge.

One of the two subtrees at each end is drawn uniformly, and the two are exchanged. The exchange is symmetric, so the
Hastings ratio is that of the step in length.
"""

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_boolean
from mcmcmc.models.state import State
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.unrooted.branch_length import perturb_length
from mcmcmc.tree.tree import exchange_half_edges, has_same_constraint


@entry
def propose_nni(state: State, move: Move) -> float:
    tree = state.tree
    if not has_same_constraint(tree, tree.virtual_root, tree.virtual_root ^ 1):
        return REJECT
    near, far = tree.next[tree.virtual_root], tree.next[tree.virtual_root ^ 1]
    exchange_half_edges(
        tree,
        tree.next[near] if draw_boolean(state.random) else near,
        tree.next[far] if draw_boolean(state.random) else far,
    )
    log_ratio = 0.0
    for length_set in range(len(tree.length)):
        log_ratio += perturb_length(state, length_set, tree.virtual_root >> 1, move.step_size / 2)
    return log_ratio
