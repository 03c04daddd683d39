"""Change the variance parameter of a relaxed clock, and rescale all log rates to keep their standard scores.

When the rates vary little, they and the parameter constrain each other tightly. Moving both escapes that funnel.
"""

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_bactrian
from mcmcmc.models.parameters import apply_coordinates
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import fill_preorder
from mcmcmc.moves.move import Move
from mcmcmc.moves.time.standardized_rates import standardize_rate, unstandardize_rate


@entry
def propose_rate_spread(state: State, move: Move) -> float:
    time_tree, log_ratio = state.time_trees[0], 0.0
    fill_preorder(time_tree)
    for node in time_tree.preorder:
        log_ratio += standardize_rate(time_tree, node)
    state.parameters.coordinates[move.coordinates[0]] += move.step_size * draw_bactrian(state.random)
    log_ratio += apply_coordinates(state.parameters)
    for node in time_tree.preorder:
        log_ratio += unstandardize_rate(time_tree, node)
    return log_ratio
