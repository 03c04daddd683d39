"""Take a symmetric step in the log rate of the virtual root's edge.

The plausible range of a rate differs by orders of magnitude between long and short branches. The step is therefore
proportional to the prior's standard deviation, times a random scale, because the data may allow much less.
"""

import math

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_bactrian, draw_uniform
from mcmcmc.models.clocks.densities import compute_expected_substitutions, compute_log_rate_moments
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import is_real_node, set_log_rate
from mcmcmc.moves.move import REJECT, Move


@entry
def propose_branch_rate(state: State, move: Move) -> float:
    time_tree, node = state.time_trees[0], state.tree.virtual_root >> 1
    if not is_real_node(time_tree, node):
        return REJECT
    _, variance = compute_log_rate_moments(time_tree, node, compute_expected_substitutions(time_tree, node))
    scale = move.step_size * math.sqrt(variance / (1.001 - draw_uniform(state.random)))
    set_log_rate(time_tree, node, time_tree.log_rate[node] + scale * draw_bactrian(state.random))
    return 0.0


@entry
def propose_mapped_branch_rate(state: State, move: Move) -> float:
    """Given a mutation history, each mutation on the branch adds 1 to the precision that sets the scale of the step."""
    time_tree, node = state.time_trees[0], state.tree.virtual_root >> 1
    _, variance = compute_log_rate_moments(time_tree, node, compute_expected_substitutions(time_tree, node))
    scale = move.step_size / math.sqrt(1 / variance + state.mutation_maps[0].counts[node])
    set_log_rate(time_tree, node, time_tree.log_rate[node] + scale * draw_bactrian(state.random))
    return 0.0
