"""Extend a block's fitted distribution to all 203 groupings of six exchange rates.

The block begins with five log ratios of the rates, and its fit describes the posterior under GTR. A grouping ties each
rate to its representative. All five are deskewed with the first one's `skew_lambda`, so each tie is a linear constraint
on the standardized deviates z. Gram-Schmidt turns the ties into `directions[j] @ z = offsets[j]`, with orthonormal
directions. The other components of z keep their distribution, which is how the fit predicts the rates of any grouping.

The auxiliary variable of each tied rate (see `models/supports.py`) takes the place of the constrained component. That
makes a bijection, for each grouping, from the coordinates to deviates that are approximately standard normal. A
jump keeps the deviates and draws a new grouping, with a probability that follows from the fitted density of its ties.
"""

import math

import numpy as np

from mcmcmc.jit import Struct, compiled
from mcmcmc.jit.arrays import Floats, Floats2, Indices2
from mcmcmc.jit.random import Random, draw_uniform
from mcmcmc.models.supports import AUXILIARY_DEVIATION, DENOMINATOR_INDEX, REPRESENTATIVES
from mcmcmc.moves.move import Move
from mcmcmc.spec.analysis import Parameter

RATE_COUNT, RATIO_COUNT = 6, 5
_WEIGHT_EXPONENT = 0.75
"""Flattens the groupings' fitted probabilities, so that a grouping that the fit underrates is still proposed."""


class GroupingFit(Struct):
    """`log_prior_ratios` and `weights` are [grouping]. The `weights` are those of the fit with `fit_checksum`.

    The other arrays are workspace, with a row for each rate. The rows of representatives are zero.
    """

    representatives: Indices2
    log_prior_ratios: Floats
    weights: Floats
    total_weight: float = 0.0
    fit_checksum: float = math.nan
    directions: Floats2
    offsets: Floats
    auxiliaries: Floats


def make_grouping_fit(parameter: Parameter) -> GroupingFit:
    """Return the workspace for the grouped `parameter`.

    Where its ties hold, a grouping's prior density of the log ratios is that of GTR times a constant: the product over
    groups of size ** concentration / gamma(concentration).
    """
    is_member = REPRESENTATIVES[:, np.newaxis, :] == np.arange(RATE_COUNT)[:, np.newaxis]
    sizes, concentrations = is_member.sum(axis=2), is_member @ np.array(parameter.prior.arguments, float)
    log_factors = concentrations * np.log(np.maximum(sizes, 1)) - np.vectorize(math.lgamma)(
        concentrations + (sizes == 0)
    )
    return GroupingFit(
        representatives=REPRESENTATIVES,
        log_prior_ratios=log_factors.sum(axis=1),
        weights=np.zeros(len(REPRESENTATIVES)),
        directions=np.zeros((RATE_COUNT, RATIO_COUNT)),
        offsets=np.zeros(RATE_COUNT),
        auxiliaries=np.zeros(RATE_COUNT),
    )


@compiled
def _get_log_rate(log_ratios: Floats, rate: int) -> float:
    return 0.0 if rate == DENOMINATOR_INDEX else float(log_ratios[rate - (rate > DENOMINATOR_INDEX)])


@compiled
def _project_on_direction(fit: GroupingFit, rate: int, vector: Floats) -> float:
    total = 0.0
    for column in range(RATIO_COUNT):
        total += fit.directions[rate, column] * vector[column]
    return total


@compiled
def _add_direction(fit: GroupingFit, rate: int, multiple: float, vector: Floats) -> None:
    for column in range(RATIO_COUNT):
        vector[column] += multiple * fit.directions[rate, column]


@compiled
def _orthonormalize_ties(fit: GroupingFit, move: Move, level: int) -> float:
    """Fill the directions and offsets of grouping `level`, and return the log Jacobian of its deviates."""
    jacobian, skew_lambda = 1.0, move.skew_lambda[0]
    for rate, representative in enumerate(fit.representatives[level]):
        # With u the deskewed log ratios, the tie is u[rate] - slope * u[representative] = (slope - 1) / skew_lambda.
        excess = math.expm1(skew_lambda * (_get_log_rate(move.mean, representative) - _get_log_rate(move.mean, rate)))
        direction, slope, fit.offsets[rate] = fit.directions[rate], 1 + excess, excess / skew_lambda
        for column in range(RATIO_COUNT):
            factors = move.cholesky_factor[:, column]
            direction[column] = _get_log_rate(factors, rate) - slope * _get_log_rate(factors, representative)
        if representative != rate:
            for earlier_rate in range(rate):
                overlap = _project_on_direction(fit, earlier_rate, direction)
                _add_direction(fit, earlier_rate, -overlap, direction)
                fit.offsets[rate] -= overlap * fit.offsets[earlier_rate]
            norm = math.sqrt(_project_on_direction(fit, rate, direction))
            for column in range(RATIO_COUNT):
                direction[column] /= norm
            fit.offsets[rate] /= norm
            # The denominator has no coordinate, so its tie constrains that of its representative.
            jacobian *= norm / AUXILIARY_DEVIATION / (slope if rate == DENOMINATOR_INDEX else 1.0)
    return math.log(jacobian)


@compiled
def _add_auxiliaries(fit: GroupingFit, sign: float, point: Floats) -> None:
    for rate in range(RATE_COUNT):
        if rate != DENOMINATOR_INDEX:
            shift = fit.auxiliaries[rate] - fit.auxiliaries[DENOMINATOR_INDEX]
            point[rate - (rate > DENOMINATOR_INDEX)] += sign * shift


@compiled
def is_free_ratio(fit: GroupingFit, level: int, row: int) -> bool:
    """Return whether the log ratio in `row` is unconstrained by the ties of grouping `level`."""
    rate, representatives = row + (row >= DENOMINATOR_INDEX), fit.representatives[level]
    return bool(representatives[rate] == rate and representatives[DENOMINATOR_INDEX] != rate)


@compiled
def tie_rates(fit: GroupingFit, level: int, point: Floats) -> None:
    """Move the auxiliary variables of grouping `level` from `point` to `fit`, so that the ties hold at `point`."""
    for rate, representative in enumerate(fit.representatives[level]):
        fit.auxiliaries[rate] = _get_log_rate(point, rate) - _get_log_rate(point, representative)
    _add_auxiliaries(fit, -1.0, point)


@compiled
def untie_rates(fit: GroupingFit, point: Floats) -> None:
    """Invert `tie_rates`."""
    _add_auxiliaries(fit, 1.0, point)


@compiled
def embed_auxiliaries(fit: GroupingFit, move: Move, level: int) -> float:
    """Put the auxiliary variables in the constrained components of `move.deviates`, and return the log Jacobian."""
    log_jacobian = _orthonormalize_ties(fit, move, level)
    for rate in range(RATE_COUNT):
        _add_direction(fit, rate, fit.auxiliaries[rate] / AUXILIARY_DEVIATION - fit.offsets[rate], move.deviates)
    return log_jacobian


@compiled
def extract_auxiliaries(fit: GroupingFit, move: Move, level: int) -> float:
    """Invert `embed_auxiliaries`, and return the log Jacobian of that function."""
    log_jacobian = _orthonormalize_ties(fit, move, level)
    for rate in range(RATE_COUNT):
        component = _project_on_direction(fit, rate, move.deviates)
        fit.auxiliaries[rate] = component * AUXILIARY_DEVIATION
        _add_direction(fit, rate, fit.offsets[rate] - component, move.deviates)
    return log_jacobian


@compiled
def _update_weights(fit: GroupingFit, move: Move) -> None:
    """Recompute the groupings' weights if warm-up has refitted `move`."""
    checksum = 0.0
    for row in range(RATIO_COUNT):
        checksum += move.mean[row] + move.cholesky_factor[row, row]
    if checksum == fit.fit_checksum:
        return
    fit.fit_checksum, fit.total_weight = checksum, 0.0
    for level in range(len(fit.weights)):
        log_weight = fit.log_prior_ratios[level] - _orthonormalize_ties(fit, move, level)
        for rate, representative in enumerate(fit.representatives[level]):
            if representative != rate:
                log_weight -= fit.offsets[rate] ** 2 / 2 + math.log(math.sqrt(2 * math.pi) * AUXILIARY_DEVIATION)
        fit.weights[level] = math.exp(_WEIGHT_EXPONENT * log_weight)
        fit.total_weight += fit.weights[level]


@compiled
def draw_grouping(random: Random, fit: GroupingFit, move: Move, old_level: int) -> tuple[int, float]:
    """Return a grouping that is drawn independently of `old_level`, and the log Hastings ratio."""
    _update_weights(fit, move)
    new_level, remaining = 0, draw_uniform(random) * fit.total_weight - fit.weights[0]
    while remaining >= 0 and new_level + 1 < len(fit.weights):
        new_level += 1
        remaining -= fit.weights[new_level]
    return new_level, math.log(fit.weights[old_level] / fit.weights[new_level])
