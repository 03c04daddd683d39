"""The total mass of a time tree's prior, as the sampler evaluates it.

A marginal likelihood needs the normalized prior. A path that starts from the prior divides by its mass implicitly, but
one that starts from a fitted distribution must be given that mass. It is not 1 if constraints exclude trees, if
calibrations multiply the tree prior, if the tree prior includes the probability of the number or ages of the taxa, or
if lineages may never coalesce. Where possible, it is estimated by importance sampling from a fixed random stream.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from mcmcmc.jit.arrays import Floats
from mcmcmc.models.densities import get_bounds
from mcmcmc.models.tree_priors.kernel import has_fossils
from mcmcmc.sampler.stepping_stone.prior_weights import (
    BATCH_SIZE,
    draw_birth_death_weights,
    draw_coalescent_weights,
    draw_constraint_weights,
)
from mcmcmc.spec.analysis import Analysis

_WeightSampler = Callable[[Analysis, np.random.Generator], Floats]
"""Draws a batch of log weights. The expected weight is a factor of the prior's mass."""

_TARGET_ERROR, _MAX_ERROR = 0.004, 0.008
"""Standard errors of the log mass: that at which sampling stops, and the largest that `_MAX_BATCH_COUNT` may give."""
_PILOT_BATCH_COUNT, _MAX_BATCH_COUNT = 2**14 // BATCH_SIZE, 2**20 // BATCH_SIZE


@lru_cache(maxsize=1)
def estimate_prior_mass_error(analysis: Analysis) -> float | None:
    """The standard error of `compute_log_prior_mass`, from a pilot sample, or None if it is unknown or too large."""
    samplers = _select_weight_samplers(analysis)
    if not samplers:
        return None if samplers is None else 0.0
    _, pilot_error = _estimate_log_mass(analysis, samplers, _PILOT_BATCH_COUNT)
    min_error = pilot_error * math.sqrt(_PILOT_BATCH_COUNT / _MAX_BATCH_COUNT)
    return max(min_error, min(pilot_error, _TARGET_ERROR)) if min_error <= _MAX_ERROR else None


def has_known_prior_mass(analysis: Analysis) -> bool:
    """Whether `analysis` has a time tree for which `compute_log_prior_mass` is precise enough."""
    return estimate_prior_mass_error(analysis) is not None


@lru_cache(maxsize=1)
def compute_log_prior_mass(analysis: Analysis) -> float:
    """The log of the mass of the time tree's prior in `analysis`, for which `has_known_prior_mass` holds."""
    samplers = _select_weight_samplers(analysis)
    return _estimate_log_mass(analysis, samplers, _MAX_BATCH_COUNT)[0] if samplers else 0.0


def _select_weight_samplers(analysis: Analysis) -> list[_WeightSampler] | None:
    """The samplers of the independent factors of the prior's mass, or None if some factor has no sampler."""
    time = analysis.time
    if time is None or time.tree_prior.grid_scaling:
        return None
    if any(prior and prior.scaling for prior in (time.root_age, *(parameter.prior for parameter in time.parameters))):
        return None
    kind, parameters = time.tree_prior.kind, time.tree_prior.parameters
    if kind in ("birth-death", "yule"):
        return [draw_birth_death_weights] if time.tree_prior.strategy == "random" else None
    # If all taxa are in the present, the ranked topology is uniform and independent of the ages.
    if analysis.constraints and (has_fossils(time) or any(clade.age for clade in analysis.constraints)):
        return None
    samplers: list[_WeightSampler] = [draw_constraint_weights] if analysis.constraints else []
    oldest_tip_age = max(get_bounds(age)[1] for age in time.tip_ages)
    if kind == "uniform":
        return samplers if time.root_age and get_bounds(time.root_age)[0] >= oldest_tip_age else None
    if kind in ("skyline", "skygrid"):
        # The bounds of the first size also truncate the random walk of the others.
        return samplers if time.root_age is None and get_bounds(parameters["size"][0].prior) == (0, math.inf) else None
    if kind not in ("constant", "exponential"):
        return None
    # No simulated root has a fixed age, and the reference must not draw a taxon that is older than the root can be.
    if time.root_age and (time.root_age.family == "fixed" or get_bounds(time.root_age)[1] < oldest_tip_age):
        return None
    may_decline = kind == "exponential" and get_bounds(parameters["growth"][0].prior, "real")[0] < 0
    return [*samplers, draw_coalescent_weights] if may_decline or time.root_age else samplers


def _estimate_log_mass(analysis: Analysis, samplers: list[_WeightSampler], max_batch_count: int) -> tuple[float, float]:
    """Return the log of the mean product of the weights of `samplers`, and its standard error, which may be NaN."""
    generator, log_sum, log_square_sum = np.random.default_rng(0), -math.inf, -math.inf
    for batch_count in range(1, max_batch_count + 1):
        # Draws from the tails of wide priors overflow, and have the weight 0.
        with np.errstate(all="ignore"):
            log_weights = np.sum([sampler(analysis, generator) for sampler in samplers], axis=0)
            log_weights[np.isnan(log_weights)] = -math.inf
            log_sum = np.logaddexp.reduce(log_weights, initial=log_sum)
            log_square_sum = np.logaddexp.reduce(2 * log_weights, initial=log_square_sum)
            error = math.sqrt(abs(np.exp(log_square_sum - 2 * log_sum) - 1 / (batch_count * BATCH_SIZE)))
        if error <= _TARGET_ERROR and batch_count >= _PILOT_BATCH_COUNT:
            break
    return float(log_sum - math.log(batch_count * BATCH_SIZE)), error
