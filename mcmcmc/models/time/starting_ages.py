"""Ages for a starting tree: near those that its branch lengths and calibrations imply, ordered and within bounds."""

import numpy as np

from mcmcmc.errors import InputError
from mcmcmc.jit.arrays import Floats, Indices
from mcmcmc.models.densities import get_bounds, get_typical_value
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.spec.analysis import Distribution, TimeModel

_MIN_DURATION_FRACTION, _MIN_AGE_FRACTION = 0.3, 1e-4
"""A branch lasts at least these fractions of the duration that its length implies, and of its younger end's age."""


def choose_starting_ages(
    time: TimeModel,
    parents: Indices,
    lengths: Floats,
    priors: dict[int, Distribution],
    names: dict[int, str],
    fitted_ages: Floats | None = None,
) -> Floats:
    """Return an age for each node of `parents`. `priors` and `names` are by node, for taxa and calibrated nodes.

    A pass from the tips gives each node a target age that suits its subtree, within the bounds of any calibration. A
    pass from the root then keeps each node's relative position between its parent and its floor, which is the oldest
    target of a node with a prior in its subtree. If the parent is too young for that, the floor is the minimum age.

    The targets are the `fitted_ages`, which must be proportional to `lengths`, or else are estimated from `lengths`.
    """
    taxon_count = len(time.tip_ages)
    min_ages, max_ages = _compute_age_bounds(time, parents, priors, names)
    if fitted_ages is None:
        clock_ages, rate = _estimate_clock_ages(time, parents, lengths, priors)
    else:
        clock_ages, rate = fitted_ages.copy(), lengths.sum() / (fitted_ages[parents] - fitted_ages[:-1]).sum()
    target_ages, floor_ages = clock_ages.copy(), np.zeros(len(clock_ages))
    for node in range(len(target_ages)):
        clock_ages[node] = target_ages[node] = max(clock_ages[node], min_ages[node] * (1 + _MIN_AGE_FRACTION))
        if node in priors:
            prefers_clock_age = fitted_ages is not None or (node >= taxon_count and not time.clock_rate.is_free)
            candidates = (*[clock_ages[node]] * prefers_clock_age, get_typical_value(priors[node]), clock_ages[node])
            valid_ages = (age for age in candidates if min_ages[node] < age < max_ages[node])
            target_ages[node] = floor_ages[node] = next(valid_ages, (min_ages[node] + max_ages[node]) / 2)
        elif target_ages[node] >= max_ages[node]:
            target_ages[node] = (min_ages[node] + max_ages[node]) / 2
        if node < len(parents):
            min_duration = max(_MIN_DURATION_FRACTION * lengths[node] / rate, _MIN_AGE_FRACTION * target_ages[node])
            clock_ages[parents[node]] = max(clock_ages[parents[node]], target_ages[node] + min_duration)
            floor_ages[parents[node]] = max(floor_ages[parents[node]], floor_ages[node])

    ages = target_ages.copy()
    for node in reversed(range(len(parents))):
        parent = parents[node]
        low = floor_ages[node] if floor_ages[node] * (1 + _MIN_AGE_FRACTION) < ages[parent] else min_ages[node]
        ages[node] = low + (target_ages[node] - low) * (ages[parent] - low) / (clock_ages[parent] - low)
    return ages


def sum_over_subtrees(parents: Indices, node_values: np.ndarray) -> np.ndarray:
    """Return the sum of `node_values` over the subtree of each node of `parents`."""
    sums = node_values.astype(float)
    for node, parent in enumerate(parents.tolist()):
        sums[parent] += sums[node]
    return sums


def _estimate_clock_ages(
    time: TimeModel, parents: Indices, lengths: Floats, priors: dict[int, Distribution]
) -> tuple[Floats, float]:
    """Return ages from each node's mean distance to its tips, and the clock rate used, from calibrations or dates."""
    taxon_count, tip_ages = len(time.tip_ages), np.array([get_typical_value(prior) for prior in time.tip_ages])
    tip_counts, age_sum = sum_over_subtrees(
        parents, np.pad(np.column_stack([np.ones(taxon_count), tip_ages]), ((0, taxon_count - 1), (0, 0)))
    ).T
    weighted_lengths = np.append(lengths, 0) * tip_counts
    height, mean_tip_age = (
        (sum_over_subtrees(parents, weighted_lengths) - weighted_lengths) / tip_counts,
        age_sum / tip_counts,
    )
    implied_rates = [
        height[node] / span
        for node, prior in priors.items()
        if node >= taxon_count and (span := get_typical_value(prior) - mean_tip_age[node]) > 0
    ]
    if time.clock_rate.is_free and (implied_rates or np.ptp(tip_ages)):
        rate = float(np.median(implied_rates) if implied_rates else height[-1] / (2 * np.ptp(tip_ages)))
    else:
        rate = get_typical_value(time.clock_rate.prior)
    return mean_tip_age + height / rate, rate


def _compute_age_bounds(
    time: TimeModel, parents: Indices, priors: dict[int, Distribution], names: dict[int, str]
) -> tuple[Floats, Floats]:
    """Return each node's minimum age, given its subtree, and the maximum age that its prior allows."""
    taxon_count, node_count, definition = len(time.tip_ages), len(parents) + 1, get_tree_prior(time.tree_prior.kind)
    sampling_intervals = definition.list_sampling_intervals(time.tree_prior)
    min_ages, max_ages, limiting_node = np.zeros(node_count), np.full(node_count, np.inf), np.arange(node_count)
    for node in range(node_count):
        if node < taxon_count:
            min_ages[node], max_ages[node] = _compute_tip_bounds(priors[node], sampling_intervals, names[node])
        elif node in priors:
            low, max_ages[node] = get_bounds(priors[node])
            if min_ages[node] >= max_ages[node]:
                raise InputError(
                    f"no tree fits the calibrations: {names[node]} is at most {max_ages[node]:g} old, but it holds "
                    f"{names[limiting_node[node]]}, which is at least {min_ages[node]:g} old."
                )
            if low >= min_ages[node]:
                min_ages[node], limiting_node[node] = low, node
        if node < len(parents) and min_ages[node] >= min_ages[parents[node]]:
            min_ages[parents[node]], limiting_node[parents[node]] = min_ages[node], limiting_node[node]
    max_ages[-1] = min(max_ages[-1], definition.get_max_initial_root_age(time.tree_prior))
    return min_ages, max_ages


def _compute_tip_bounds(
    prior: Distribution, sampling_intervals: list[tuple[float, float]], name: str
) -> tuple[float, float]:
    """Return the youngest intersection of the range of `prior`, for the taxon `name`, with `sampling_intervals`."""
    low, high = get_bounds(prior)
    if high == 0:
        return 0.0, 0.0
    for start, end in sampling_intervals:
        if start < high and (low < end or high == end):
            return max(low, start), min(high, end)
    raise InputError(
        f"{name} has the age {prior}, when there can be no fossils or samples: a fixed parameter makes the "
        "sampling rate 0 then."
    )
