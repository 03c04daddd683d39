"""Preserve the standard score of a log rate through an edit that changes its prior.

Call `standardize_rate` before the edit and `unstandardize_rate` after it. The map is linear, so its Jacobian is the new
standard deviation divided by the old one, and its logarithm is the sum of the two return values.
"""

import math

from mcmcmc.jit import compiled
from mcmcmc.models.clocks.densities import compute_expected_substitutions, compute_log_rate_moments
from mcmcmc.models.time.time_tree import TimeTree, set_log_rate

_SCORE_ROW = 1


@compiled
def standardize_rate(time_tree: TimeTree, node: int) -> float:
    """Save the standard score of the log rate of `node` in the workspace, and return -log(standard deviation)."""
    mean, variance = compute_log_rate_moments(time_tree, node, compute_expected_substitutions(time_tree, node))
    time_tree.workspace[_SCORE_ROW, node] = (time_tree.log_rate[node] - mean) / math.sqrt(variance)
    return -math.log(variance) / 2


@compiled
def unstandardize_rate(time_tree: TimeTree, node: int) -> float:
    """Set the log rate of `node` from its saved standard score, and return log(standard deviation)."""
    mean, variance = compute_log_rate_moments(time_tree, node, compute_expected_substitutions(time_tree, node))
    set_log_rate(time_tree, node, mean + time_tree.workspace[_SCORE_ROW, node] * math.sqrt(variance))
    return math.log(variance) / 2
