"""Refit the rates of the branches that an edit changes, under an uncorrelated clock.

A branch with n parsimony steps, on which a relative rate of 1 would give c steps, has a log rate x with a density near

    exp(n x - c exp(x)) * prior(x)

`compute_fitted_moments` gives a normal approximation to that. Call `standardize_fitted_rates` before the edit and
`unstandardize_fitted_rates` after it, to keep each standard score. The log Jacobian is the sum of their return values.
"""

import math

from mcmcmc.jit import compiled
from mcmcmc.jit.arrays import Indices
from mcmcmc.models.clocks.densities import compute_expected_substitutions, compute_log_rate_moments
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import set_log_rate

_SCORE_ROW = 2
_NEWTON_STEP_COUNT = 3


@compiled
def compute_fitted_moments(state: State, node: int) -> tuple[float, float]:
    """Return the approximate mean and standard deviation of the log rate above `node`, in the chain's target."""
    time_tree, parsimony = state.time_trees[0], state.parsimony
    expected_substitutions = compute_expected_substitutions(time_tree, node)
    prior_mean, prior_variance = compute_log_rate_moments(time_tree, node, expected_substitutions)
    mean, precision = prior_mean, 1 / prior_variance
    if expected_substitutions > 0:
        step_count = state.power * parsimony.count_edge_steps(parsimony, node)
        expected_step_count = state.power * parsimony.site_count * expected_substitutions
        # Newton's method does not overshoot from above the mode.
        mean = max(mean, math.log((step_count + 1e-9) / (expected_step_count + 1e-9)))
        for _ in range(_NEWTON_STEP_COUNT):
            curvature = expected_step_count * math.exp(mean)
            precision = curvature + 1 / prior_variance
            mean += (step_count - curvature - (mean - prior_mean) / prior_variance) / precision
    return mean, 1 / math.sqrt(precision)


@compiled
def standardize_fitted_rates(state: State, nodes: Indices) -> float:
    """Save the standard scores of the log rates above `nodes`, and return the sum of -log(standard deviation)."""
    time_tree, log_jacobian = state.time_trees[0], 0.0
    for node in nodes:
        mean, deviation = compute_fitted_moments(state, node)
        time_tree.workspace[_SCORE_ROW, node] = (time_tree.log_rate[node] - mean) / deviation
        log_jacobian -= math.log(deviation)
    return log_jacobian


@compiled
def unstandardize_fitted_rates(state: State, nodes: Indices) -> float:
    """Set the log rates above `nodes` from their saved scores, and return the sum of log(standard deviation)."""
    time_tree, log_jacobian = state.time_trees[0], 0.0
    for node in nodes:
        mean, deviation = compute_fitted_moments(state, node)
        set_log_rate(time_tree, node, mean + time_tree.workspace[_SCORE_ROW, node] * deviation)
        log_jacobian += math.log(deviation)
    return log_jacobian
