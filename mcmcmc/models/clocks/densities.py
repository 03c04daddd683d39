"""The compiled densities of the clocks' log rates. Each clock's module defines its distribution.

They are branches on `TimeTree.clock` rather than entries, so that they are inlined into the loops over nodes. Every
node has a rate, so that no move changes the dimension. At the root and above a sampled ancestor the rate has no
effect, and it is standard normal if the clock's distribution needs a branch.
"""

import math

from mcmcmc.jit import compiled
from mcmcmc.models.densities import compute_normal_log_density
from mcmcmc.models.time.time_tree import (
    GAMMA,
    IGR,
    LOG_DEVIATION,
    LOGNORMAL,
    STRICT,
    TK02,
    TimeTree,
    get_parent,
    is_root,
)


@compiled
def compute_expected_substitutions(time_tree: TimeTree, node: int) -> float:
    """Return the duration of the branch above `node` times the clock rate."""
    duration = 0.0 if is_root(time_tree, node) else time_tree.age[get_parent(time_tree, node)] - time_tree.age[node]
    return float(duration * time_tree.parameters.values[time_tree.clock_rate_index])


@compiled
def compute_log_rate_moments(time_tree: TimeTree, node: int, expected_substitutions: float) -> tuple[float, float]:
    """Return the prior mean and variance of the log rate of `node`. For gamma and igr they are approximate."""
    parameter, parent_log_rate = time_tree.parameters.values[time_tree.clock_variation_index], 0.0
    if time_tree.clock == LOG_DEVIATION:
        variance = parameter**2
    elif time_tree.clock == LOGNORMAL:
        variance = math.log1p(parameter)
    elif expected_substitutions <= 0 and time_tree.clock != GAMMA:
        return 0.0, 1.0
    elif time_tree.clock == IGR or time_tree.clock == GAMMA:
        rate_variance = parameter / expected_substitutions if time_tree.clock == IGR else parameter
        return rate_variance * (0.5 / (1 + rate_variance / 4) - 1), rate_variance * (rate_variance + 1)
    else:
        parent = get_parent(time_tree, node)
        parent_log_rate = 0.0 if is_root(time_tree, parent) else time_tree.log_rate[parent]
        variance = parameter * expected_substitutions
        if time_tree.clock == TK02:
            variance = math.log1p(variance * math.exp(-2 * parent_log_rate))
    return parent_log_rate - variance / 2, variance


@compiled
def compute_log_rate_density(time_tree: TimeTree, node: int, expected_substitutions: float) -> float:
    """Return the log density of the log rate of `node`, whose branch has `expected_substitutions`."""
    if time_tree.clock == STRICT:
        return 0.0
    log_rate = time_tree.log_rate[node]
    if time_tree.clock == GAMMA or (time_tree.clock == IGR and expected_substitutions > 0):
        parameter = time_tree.parameters.values[time_tree.clock_variation_index]
        shape = (expected_substitutions if time_tree.clock == IGR else 1.0) / parameter
        return float(shape * (math.log(shape) + log_rate - math.exp(log_rate)) - math.lgamma(shape))
    mean, variance = compute_log_rate_moments(time_tree, node, expected_substitutions)
    return compute_normal_log_density(log_rate, mean, variance)
