"""Multiply the clock rate of an autocorrelated clock by a factor c, and divide every node's relative rate by c.

The root's relative rate is fixed, so only its two branches change in length. Under tk02 the variances of the rates must
shrink by c^2 over c times as many expected substitutions, so the variance parameter is divided by c^3. Under tk02-log
the variances of the log rates must stay the same, so the parameter is divided by c. Each shift depends only on the old
and new clock rates, and so adds nothing to the Jacobian.
"""

import math

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_bactrian
from mcmcmc.models.clocks.densities import compute_expected_substitutions
from mcmcmc.models.parameters import apply_coordinates
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import TK02, set_log_rate
from mcmcmc.moves.move import Move


@entry
def propose_autocorrelated_clock(state: State, move: Move) -> float:
    """`move.coordinates` are those of the clock rate and then, if it is free, of the variance parameter."""
    time_tree, parameters = state.time_trees[0], state.parameters
    parameters.coordinates[move.coordinates[0]] += move.step_size * draw_bactrian(state.random)
    log_ratio = apply_coordinates(parameters)
    log_factor = math.log(
        parameters.values[time_tree.clock_rate_index] / parameters.stored_values[time_tree.clock_rate_index]
    )
    for node in time_tree.nodes:
        if compute_expected_substitutions(time_tree, node) > 0:
            set_log_rate(time_tree, node, time_tree.log_rate[node] - log_factor)
    for coordinate in move.coordinates[1:]:
        parameters.coordinates[coordinate] -= (3 if time_tree.clock == TK02 else 1) * log_factor
    return log_ratio + apply_coordinates(parameters)
