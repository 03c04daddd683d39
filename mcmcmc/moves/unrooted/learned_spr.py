"""Subtree prune and regraft at the virtual root, to an edge that is drawn by how often warm-up saw the subtree there.

Leaving the subtree in place has the weight 1 / `step_size`, so a subtree without alternatives seldom costs a likelihood
evaluation. The candidates differ between the old and the new position, so they are listed again for the reverse
probability.
"""

import math

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_uniform
from mcmcmc.models.state import State
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.unrooted.regraft import get_moving_half_edge, regraft_with_lengths
from mcmcmc.tree.regraft_candidates import compute_edge_probability, draw_candidate
from mcmcmc.tree.split_index import weight_by_split_counts
from mcmcmc.tree.tree import get_remaining_half_edge


@entry
def propose_learned_spr(state: State, move: Move) -> float:
    split_index, candidates, half_edge = (
        state.split_indices[0],
        state.regraft_candidates,
        get_moving_half_edge(state.tree),
    )
    weight_by_split_counts(split_index, candidates, half_edge)
    candidate, forward_probability = draw_candidate(candidates, 1 / move.step_size, draw_uniform(state.random))
    if forward_probability == 0:
        return REJECT
    origin = get_remaining_half_edge(state.tree, candidates.source[candidate])
    log_jacobian = regraft_with_lengths(state, candidates.source[candidate], candidates.target[candidate])
    weight_by_split_counts(split_index, candidates, half_edge)
    return (
        math.log(compute_edge_probability(candidates, 1 / move.step_size, origin >> 1) / forward_probability)
        + log_jacobian
    )
