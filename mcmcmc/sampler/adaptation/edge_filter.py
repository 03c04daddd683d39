"""Skip local moves at edges whose splits are nearly certain.

Each round has an `uncertainty_threshold` in [0, 1). A local move is proposed only if the uncertainty of the splits in
its scope reaches that threshold, and is rejected unless the proposed tree meets the same condition. At any one
threshold this is Metropolis-Hastings within a fixed set of states, so the posterior is preserved. A skipped edge costs
almost nothing, because partials are reoriented only when a move is proposed.
"""

import math

from mcmcmc.jit import compiled
from mcmcmc.models.state import State, has_mapped_subchain
from mcmcmc.moves.move import BOTH_ENDS, PARENT_END, UNMAPPED, VIRTUAL_ROOT_EDGE, WHOLE_TREE, Move
from mcmcmc.moves.unrooted.regraft import get_moving_half_edge
from mcmcmc.tree.split_index import get_adjacent_uncertainty

_SQRT_TWO = math.sqrt(2)


@compiled
def get_uncertainty_threshold(round_number: int) -> float:
    """Return the threshold of round `round_number`. Successive thresholds are equidistributed in [0, 1)."""
    return round_number * _SQRT_TWO % 1


@compiled
def should_propose(state: State, move: Move, uncertainty_threshold: float) -> bool:
    """Return whether `move` may act at the virtual root of `state` in a round with this `uncertainty_threshold`."""
    if move.scope == UNMAPPED:
        return uncertainty_threshold <= move.min_visit_rate or not has_mapped_subchain(state)
    if move.scope == WHOLE_TREE or uncertainty_threshold <= move.min_visit_rate or len(state.split_indices) == 0:
        return True
    split_index = state.split_indices[0]
    half_edge = state.tree.virtual_root | 1 if move.scope == PARENT_END else get_moving_half_edge(state.tree)
    uncertainty = 0.0 if move.scope == VIRTUAL_ROOT_EDGE else get_adjacent_uncertainty(split_index, half_edge)
    if move.scope == VIRTUAL_ROOT_EDGE or move.scope == BOTH_ENDS:
        uncertainty = max(uncertainty, split_index.table.split_uncertainty[split_index.rows[half_edge >> 1]])
    if move.scope == BOTH_ENDS:
        uncertainty = max(uncertainty, get_adjacent_uncertainty(split_index, half_edge ^ 1))
    return uncertainty >= uncertainty_threshold
