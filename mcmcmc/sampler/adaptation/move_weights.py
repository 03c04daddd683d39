"""Choose how a run divides its computation after warm-up: between cold and heated chains, and among the moves.

Cost is measured in operation counts and mixing in rounds, so the choices are the same on every machine.
"""

import numpy as np

from mcmcmc.jit.arrays import Floats, Floats3
from mcmcmc.moves.move import WHOLE_TREE
from mcmcmc.sampler.adaptation.split_statistics import (
    COLD_CHANGES,
    COUNT,
    HEATED_CHANGES,
    HEATED_COUNT,
    SplitStatistics,
)
from mcmcmc.sampler.plan import Plan

MAX_HEATED_CHAIN_PERIOD = 8
"""Heated chains run at least once in this many rounds, to search for modes that warm-up did not find."""
_COLD_SWAP_RATE = 0.08
"""The approximate rate per round at which swaps bring the cold chain a state that it has not had."""
_REORIENTATION_COST_FACTOR = 1.4
"""The approximate factor by which reorienting partials, which is not counted, raises the cost of local moves."""
_BARRIER_SAFETY_FACTOR = 1.25
"""Multiplies the estimated barriers between modes, since too little heating costs more than too much."""
_MIN_SPLIT_VARIANCE = 0.03
"""A split whose indicator has less variance occurs mostly in heated chains, and too seldom to estimate its mixing."""
_BOOST_VARIANCE_SUM = 0.5
"""If the variances of the splits sum to less than this, `MoveSpec.max_weight_boost` begins to apply."""
_AUTOCORRELATION_LAG = 4
_MIN_TREE_MIXING_TIME = 8.0
"""In rounds. The branch lengths take about this long to decorrelate even if the topology is certain."""
_MIN_COST_RATIO, _MAX_COST_RATIO = 0.03, 0.6
"""Limits on the total cost of whole-tree moves divided by that of local moves."""
_MIN_TIME_TREE_COST_RATIO = 0.1
"""A time tree's rounds are long, so a smaller share can leave the parameters unchanged for many samples."""


def _compute_split_variances(statistics: SplitStatistics) -> Floats:
    """Return the variance of each split's indicator."""
    frequencies = statistics.splits[:, COUNT] / statistics.totals[COUNT]
    return np.asarray(frequencies * (1 - frequencies))


def _estimate_split_mixing_times(statistics: SplitStatistics, powers: Floats, periods: Floats) -> Floats:
    """Return the cold chain's autocorrelation time of splits, in rounds, for each of the heated chains' `periods`.

    The times are averaged over splits, weighted by variance. A split of variance v that changes at rate f decorrelates
    at rate f / 2v. The cold chain makes too few of the slowest changes to count them. But heating lowers a barrier in
    proportion to the power, so the heated chains' rate and the last of the `powers` give a prior for the cold chain's
    rate, with the weight of one change. Swaps add the heated chains' rates, up to `_COLD_SWAP_RATE`.
    """
    totals, variances = statistics.totals, _compute_split_variances(statistics)
    splits, variances = statistics.splits[variances > _MIN_SPLIT_VARIANCE], variances[variances > _MIN_SPLIT_VARIANCE]
    if not len(splits):
        return np.ones(len(periods))
    prior_rates, swap_rates = np.ones(len(splits)), np.zeros(len(splits))
    if len(powers) > 1:
        heated_frequencies = np.minimum(splits[:, HEATED_COUNT] / totals[HEATED_COUNT], 1)
        heated_rates = np.minimum(
            (splits[:, HEATED_CHANGES] + 0.5)
            / (2 * heated_frequencies * (1 - heated_frequencies) * totals[HEATED_CHANGES] + 1),
            1,
        )
        prior_rates = heated_rates ** (_BARRIER_SAFETY_FACTOR / powers[-1])
        swap_rates = 1 / (1 / ((len(powers) - 1) * heated_rates) + 1 / _COLD_SWAP_RATE)
    cold_rates = (splits[:, COLD_CHANGES] + 1) / (2 * variances * totals[COLD_CHANGES] + 1 / prior_rates)
    times = np.maximum(2 / (cold_rates + swap_rates / periods[:, np.newaxis]), 1)
    return np.asarray((times * variances).sum(axis=1) / variances.sum())


def choose_heated_chain_period(statistics: SplitStatistics, powers: Floats) -> int:
    """Return N such that running the heated chains one round in N minimizes the cost per effective sample.

    N is 1 where only heated chains cross between well supported trees. `powers` are those of the temperature levels.
    """
    periods = np.arange(1.0, MAX_HEATED_CHAIN_PERIOD + 1)
    return int(
        periods[
            np.argmin((1 + (len(powers) - 1) / periods) * _estimate_split_mixing_times(statistics, powers, periods))
        ]
    )


def _estimate_autocorrelation_times(trace: Floats3) -> Floats:
    """Return the autocorrelation time of each coordinate of `trace`, in rounds, assuming geometric decay."""
    values, powers = trace[:, :, :-1], trace[:, :, -1:]
    # A chain keeps its power for many rounds. Regress that out, since its effect on the mean is not slow mixing.
    values, centered_powers = values - values.mean(axis=(0, 1)), powers - powers.mean()
    values = values - centered_powers * (centered_powers * values).sum(axis=(0, 1)) / (
        (centered_powers**2).sum() + 1e-9
    )
    variances = np.average(values**2 * powers, axis=(0, 1))
    squared_jumps = np.average(
        (values[_AUTOCORRELATION_LAG:] - values[:-_AUTOCORRELATION_LAG]) ** 2 * powers[_AUTOCORRELATION_LAG:],
        axis=(0, 1),
    )
    correlations = np.clip(1 - (squared_jumps + 1e-20) / (2 * variances + 1e-20), 0.01, 0.98) ** (
        1 / _AUTOCORRELATION_LAG
    )
    return np.asarray((1 + correlations) / (1 - correlations))


def choose_move_weights(
    plan: Plan,
    operation_counts: Floats,
    trace: Floats3,
    statistics: SplitStatistics,
    powers: Floats,
    heated_chain_period: int,
    is_time_tree: bool = False,
) -> Floats:
    """Return move weights under which the trees and the slowest parameter meet the stopping rule at similar times.

    `operation_counts` has each move's total in the last window, and `trace` is as for `fit_blocks`.
    """
    weights = plan.get_move_weights(warming_up=False)
    is_global = np.array([move.spec.scope == WHOLE_TREE and move.spec.is_weight_adapted for move in plan.schedule])
    if not is_global.any():
        return weights
    operation_counts = np.where(is_global, operation_counts, _REORIENTATION_COST_FACTOR * operation_counts)
    warmup_weights = plan.get_move_weights(warming_up=True)
    times = _estimate_autocorrelation_times(trace)
    target_times = np.array([times[list(move.target.coordinates or [-1])].max() for move in plan.schedule])

    # The stopping rule needs about twice as many effective trees as effective samples of a parameter.
    tree_time = 2 * max(
        _estimate_split_mixing_times(statistics, powers, np.array([heated_chain_period], float))[0],
        _MIN_TREE_MIXING_TIME,
    )
    cost_ratio = (
        target_times[is_global].max()
        * (operation_counts[is_global].sum() + 1)
        / (tree_time * (operation_counts[~is_global].sum() + 1))
    )
    min_cost_ratio = _MIN_TIME_TREE_COST_RATIO if is_time_tree else _MIN_COST_RATIO
    cost_ratio = np.clip(cost_ratio, min_cost_ratio, _MAX_COST_RATIO)
    max_boosts = np.array([move.spec.max_weight_boost for move in plan.schedule])
    weights *= np.clip(_BOOST_VARIANCE_SUM / max(_compute_split_variances(statistics).sum(), 1e-9), 1, max_boosts)
    weights[is_global] *= np.sqrt(target_times[is_global])
    # A move in a subchain has no weight here, and its cost is constant.
    total_costs = (operation_counts + 1) * np.divide(weights, warmup_weights, np.ones(len(weights)), where=weights > 0)
    min_weights = np.array([move.target.min_weight for move in plan.schedule])
    # One factor for all whole-tree moves, so that shared parameters keep pace with those of the partitions.
    min_factor = min_weights.sum() / weights[min_weights > 0].sum() if min_weights.any() else 0
    factor = cost_ratio * total_costs[~is_global].sum() / total_costs[is_global].sum()
    weights[is_global] *= min(max(factor, min_factor), 1)
    return weights
