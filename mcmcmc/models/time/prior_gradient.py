"""Approximate derivatives of a time tree's log prior by its ages, by finite differences of any tree prior's kernel.

They omit the global terms, and the discontinuities of a piecewise prior.
"""

import math

from mcmcmc.jit import compiled
from mcmcmc.models.time.events import sort_events
from mcmcmc.models.time.prior_cache import compute_calibration_term
from mcmcmc.models.time.scaling import compute_grid_factor
from mcmcmc.models.time.time_tree import TimeTree

_RELATIVE_STEP = 1e-8


@compiled
def prepare_age_slopes(time_tree: TimeTree) -> None:
    """Update the caches that `compute_age_slope` reads. The proposal must then set `needs_full_update`."""
    time_tree.grid_factor = compute_grid_factor(time_tree)
    sort_events(time_tree)
    time_tree.prepare(time_tree)


@compiled
def _sum_terms_at_age(time_tree: TimeTree, node: int, age: float) -> float:
    """Give `node` this `age` without reordering the events, and return the terms that depend directly on it."""
    time_tree.age[node] = age
    total = time_tree.node_term(time_tree, node) + compute_calibration_term(time_tree, node)
    if len(time_tree.event_age):
        index = time_tree.event_index[node]
        time_tree.event_age[index] = age
        total += time_tree.interval_sum(time_tree, max(index - 1, 0), min(index + 1, len(time_tree.event_age) - 1))
    return total


@compiled
def compute_age_slope(time_tree: TimeTree, node: int) -> float:
    """Return the derivative of the tree prior and the calibrations by the age of `node`, or 0 if it is not finite."""
    age = time_tree.age[node]
    step = _RELATIVE_STEP * age
    slope = (_sum_terms_at_age(time_tree, node, age + step) - _sum_terms_at_age(time_tree, node, age)) / step
    return slope if math.isfinite(slope) else 0.0
