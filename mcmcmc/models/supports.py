"""For each support of a parameter, the transform from unconstrained coordinates to values, and its inverse.

Each compiled transform sets the values and returns its log Jacobian.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from mcmcmc.jit import Entry, Struct, entry
from mcmcmc.jit.arrays import Floats, Floats2, Indices2
from mcmcmc.models.densities import Density, compute_normal_log_density, get_bounds
from mcmcmc.spec.analysis import Parameter
from mcmcmc.spec.groupings import GROUPINGS

DENOMINATOR_INDEX = 1
"""A simplex's coordinates are log ratios to the value with this index: for DNA a transition rate, seldom near 0."""

AUXILIARY_DEVIATION = 0.3
REPRESENTATIVES = np.array([[name.index(group) for group in name] for name in GROUPINGS], np.int32)
"""[grouping, rate]: the index of the first rate in the same group."""


class FreeParameter(Struct):
    """Views of one parameter's coordinates. `constrain` writes `prior.values` from them.

    `representatives` is `REPRESENTATIVES`, which only a grouped parameter uses.
    """

    coordinates: Floats
    stored_coordinates: Floats
    prior: Density
    representatives: Indices2
    constrain: Callable[["FreeParameter"], float]


@entry
def _constrain_positive(parameter: FreeParameter) -> float:
    log_jacobian = 0.0
    for index, coordinate in enumerate(parameter.coordinates):
        parameter.prior.values[index] = parameter.prior.lower_bound + math.exp(coordinate)
        log_jacobian += coordinate
    return log_jacobian


@entry
def _constrain_bounded(parameter: FreeParameter) -> float:
    prior, log_jacobian = parameter.prior, 0.0
    for index, coordinate in enumerate(parameter.coordinates):
        odds = math.exp(coordinate)
        prior.values[index] = prior.lower_bound + (prior.upper_bound - prior.lower_bound) * odds / (1 + odds)
        if not prior.lower_bound < prior.values[index] < prior.upper_bound:
            return -math.inf
        log_jacobian += coordinate - 2 * math.log1p(odds) + math.log(prior.upper_bound - prior.lower_bound)
    return log_jacobian


@entry
def _constrain_real(parameter: FreeParameter) -> float:
    """The coordinate is linear near the prior's mean, in units of its scale, and logarithmic in the tails."""
    mean, scale, coordinate = parameter.prior.arguments[0], parameter.prior.arguments[1], parameter.coordinates[0]
    parameter.prior.values[0] = mean + scale * math.sinh(coordinate)
    return math.log(scale * math.cosh(coordinate))


@entry
def _constrain_ascending(parameter: FreeParameter) -> float:
    value = log_jacobian = 0.0
    for index, coordinate in enumerate(parameter.coordinates):
        value += math.exp(coordinate)
        parameter.prior.values[index] = value
        log_jacobian += coordinate
    return log_jacobian


@entry
def _constrain_choice(parameter: FreeParameter) -> float:
    parameter.prior.values[0] = parameter.coordinates[0]
    return 0.0


@entry
def _constrain_simplex(parameter: FreeParameter) -> float:
    """The Jacobian is the product of the values."""
    values, total, log_jacobian = parameter.prior.values, 0.0, 0.0
    for index in range(len(values)):
        log_ratio = 0.0 if index == DENOMINATOR_INDEX else parameter.coordinates[index - (index > DENOMINATOR_INDEX)]
        values[index] = math.exp(log_ratio)
        total += values[index]
        log_jacobian += log_ratio
    for index in range(len(values)):
        values[index] /= total
    return log_jacobian - len(values) * math.log(total)


@entry
def _constrain_grouped(parameter: FreeParameter) -> float:
    """A simplex of six rates and then their grouping. Each rate equals its representative, the first in its group.

    The other coordinates are auxiliary variables, normal about their representative's (Carlin and Chib 1995), so the
    dimension is constant and a change of grouping is an ordinary move. Their log density is added to the log Jacobian.
    """
    coordinates, values = parameter.coordinates, parameter.prior.values
    rate_count = len(values) - 1
    values[rate_count] = coordinates[rate_count - 1]
    representatives, total, log_jacobian = parameter.representatives[int(values[rate_count])], 0.0, 0.0
    for index in range(rate_count):
        values[index] = 0.0 if index == DENOMINATOR_INDEX else coordinates[index - (index > DENOMINATOR_INDEX)]
    for index in range(rate_count - 1, -1, -1):
        if representatives[index] != index:
            log_jacobian += compute_normal_log_density(
                values[index], values[representatives[index]], AUXILIARY_DEVIATION**2
            )
        values[index] = math.exp(values[representatives[index]])
        total += values[index]
    for index in range(rate_count):
        values[index] /= total
        group_size = 0
        for representative in representatives:
            group_size += representative == index
        if group_size:
            log_jacobian += math.log(group_size * values[index])
    return log_jacobian


class Support(NamedTuple):
    """A transform, `constrain`, and its inverse, `unconstrain`. If `is_discrete`, the last coordinate is an index."""

    constrain: Entry[[FreeParameter], float]
    unconstrain: Callable[[Floats], Floats]
    is_discrete: bool = False


def _compute_log_ratios(values: Floats) -> Floats:
    return np.asarray(np.delete(np.log(values / values[DENOMINATOR_INDEX]), DENOMINATOR_INDEX))


def estimate_log_ratio_covariance(concentrations: Floats) -> Floats2:
    """The approximate covariance of a simplex's coordinates, under a Dirichlet with these `concentrations`."""
    return np.asarray(np.diag(np.delete(1 / concentrations, DENOMINATOR_INDEX)) + 1 / concentrations[DENOMINATOR_INDEX])


def get_support(parameter: Parameter) -> Support:
    """The transform for the support of `parameter` and the bounds of its prior."""
    match parameter.support:
        case "simplex":
            return Support(_constrain_simplex, _compute_log_ratios)
        case "grouped":
            return Support(
                _constrain_grouped, lambda values: np.append(_compute_log_ratios(values[:-1]), values[-1]), True
            )
        case "choice":
            return Support(_constrain_choice, np.array, True)
        case "ascending":
            return Support(_constrain_ascending, lambda values: np.log(np.diff(values, prepend=0)))
    lower_bound, upper_bound = get_bounds(parameter.prior, parameter.support)
    if lower_bound == -math.inf:
        mean, scale = parameter.prior.arguments
        return Support(_constrain_real, lambda values: np.arcsinh((values - mean) / scale))
    if upper_bound == math.inf:
        return Support(_constrain_positive, lambda values: np.log(values - lower_bound))
    return Support(_constrain_bounded, lambda values: np.log((values - lower_bound) / (upper_bound - values)))


def make_free_parameter(
    parameter: Parameter, prior: Density, coordinates: Floats, stored_coordinates: Floats
) -> FreeParameter:
    constrain = get_support(parameter).constrain
    return FreeParameter(
        coordinates=coordinates,
        stored_coordinates=stored_coordinates,
        prior=prior,
        representatives=REPRESENTATIVES,
        constrain=constrain,
    )


def find_adjacent_levels(parameter: Parameter) -> Indices2:
    """[from level, to level]: 1 where a jump is allowed. Groupings are adjacent if they differ in one rate's group."""
    if parameter.support != "grouped":
        has_prior_mass = (np.array(parameter.prior.arguments) > 0).astype(np.int32)
        return np.asarray(has_prior_mass * (1 - np.eye(len(has_prior_mass), dtype=np.int32)))
    return _find_adjacent_groupings()


@cache
def _find_adjacent_groupings() -> Indices2:
    is_same_group = REPRESENTATIVES[:, :, np.newaxis] == REPRESENTATIVES[:, np.newaxis, :]
    is_different = is_same_group[:, np.newaxis] != is_same_group[np.newaxis, :]
    # Two groupings differ in one rate if that rate's row and column contain all of the pairs that differ.
    difference_count = is_different.sum(axis=(2, 3))
    return np.asarray((difference_count > 0) & (2 * is_different.sum(axis=3).max(axis=2) == difference_count), np.int32)
