"""How much a history of mutations says about each branch's rate, compared with the clock's prior."""

import math

from mcmcmc.jit import compiled
from mcmcmc.likelihood.mutation_map import MutationMap
from mcmcmc.models.clocks.densities import compute_expected_substitutions, compute_log_rate_moments
from mcmcmc.models.time.time_tree import TimeTree, is_uncorrelated, set_log_rate


@compiled
def compute_rate_information(time_tree: TimeTree, mutation_map: MutationMap, node: int) -> float:
    """Return the precision that the mutations above `node` give to its log rate, divided by the prior's precision.

    The result depends on no age or rate. It is 0 unless the clock is uncorrelated.
    """
    count = mutation_map.counts[node]
    if count == 0 or not is_uncorrelated(time_tree):
        return 0.0
    return float(count * compute_log_rate_moments(time_tree, node, count / mutation_map.exposures[node])[1])


@compiled
def _follow_duration(time_tree: TimeTree, mutation_map: MutationMap, node: int) -> None:
    if mutation_map.counts[node] > 0 and time_tree.log_rate[node] == time_tree.stored_log_rate[node]:
        information, log_rate = compute_rate_information(time_tree, mutation_map, node), time_tree.log_rate[node]
        length, expected = time_tree.tree.stored_length[0, node], compute_expected_substitutions(time_tree, node)
        shift = math.log(length / expected) - log_rate
        set_log_rate(time_tree, node, log_rate + shift * information / (1 + information))


@compiled
def follow_durations(time_tree: TimeTree, mutation_map: MutationMap) -> None:
    """After an edit of the ages or the clock rate, shift each log rate by about the change in its conditional mean.

    A branch with many mutations keeps its length, and one with none keeps its rate. The shift is a fixed proportion of
    the change in log expected substitutions, so the Jacobian is 1 and the reverse edit inverts it. A rate that the
    move itself has changed is left alone, and a move must not change both the clock's variance and an age.
    """
    parameters, index = time_tree.parameters, time_tree.clock_rate_index
    if parameters.values[index] != parameters.stored_values[index]:
        for node in time_tree.nodes:
            _follow_duration(time_tree, mutation_map, node)
    else:
        for dirty_index in range(time_tree.dirty_count):
            _follow_duration(time_tree, mutation_map, time_tree.dirty_nodes[dirty_index])
