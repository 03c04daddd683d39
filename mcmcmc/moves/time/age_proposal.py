"""The proposal for the age of a node that is inserted into a branch: uniform, or exponential above the root."""

import math

from mcmcmc.jit import compiled
from mcmcmc.jit.random import Random, draw_uniform
from mcmcmc.models.time.time_tree import TimeTree, get_parent


@compiled
def get_attachment_bounds(time_tree: TimeTree, min_age: float, target: int) -> tuple[float, float]:
    """Return the bounds on the age of a node that is older than `min_age` and on the branch above `target`."""
    return max(min_age, time_tree.age[target]), time_tree.age[get_parent(time_tree, target)]


@compiled
def _get_exponential_mean(low: float) -> float:
    return 0.1 * low + 1e-9


@compiled
def draw_age(random: Random, low: float, high: float) -> float:
    """Draw an age between `low` and `high`. `high` is infinite above the root."""
    uniform = draw_uniform(random)
    return low + (high - low) * uniform if high < math.inf else low - _get_exponential_mean(low) * math.log(1 - uniform)


@compiled
def compute_log_age_density(low: float, high: float, age: float) -> float:
    """Return the log density with which `draw_age` proposes `age` between `low` and `high`."""
    return (
        -math.log(high - low)
        if high < math.inf
        else -(age - low) / _get_exponential_mean(low) - math.log(_get_exponential_mean(low))
    )
