"""The families of priors on parameters and ages. Each has a compiled log density and a typical starting value."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcmcmc.jit import Entry, Struct, compiled, entry
from mcmcmc.jit.arrays import Floats
from mcmcmc.spec.analysis import Distribution
from mcmcmc.spec.groupings import GROUPINGS

_GROUPING_COUNT = len(GROUPINGS)


class Density(Struct):
    """A prior's `arguments`, and a view of the `values` that it applies to, from `lower_bound` to `upper_bound`."""

    arguments: Floats
    values: Floats
    lower_bound: float
    upper_bound: float
    log_density: Callable[["Density"], float]


@compiled
def compute_gamma_log_density(value: float, shape: float, rate: float) -> float:
    return shape * math.log(rate) - math.lgamma(shape) + (shape - 1) * math.log(value) - rate * value


@compiled
def compute_normal_log_density(value: float, mean: float, variance: float) -> float:
    return -0.5 * ((value - mean) ** 2 / variance + math.log(2 * math.pi * variance))


@compiled
def _compute_log_beta(alpha: float, beta: float) -> float:
    return math.lgamma(alpha) + math.lgamma(beta) - math.lgamma(alpha + beta)


@entry
def _evaluate_exponential(prior: Density) -> float:
    rate = prior.arguments[0]
    return math.log(rate) - rate * (prior.values[0] - prior.lower_bound)


@entry
def _evaluate_truncated_exponential(prior: Density) -> float:
    """Truncated to [0, 1]."""
    rate = prior.arguments[0]
    return math.log(-rate / math.expm1(-rate)) - rate * prior.values[0]


@entry
def _evaluate_gamma(prior: Density) -> float:
    return compute_gamma_log_density(prior.values[0] - prior.lower_bound, prior.arguments[0], prior.arguments[1])


@entry
def _evaluate_lognormal(prior: Density) -> float:
    log_value = math.log(prior.values[0] - prior.lower_bound)
    return compute_normal_log_density(log_value, prior.arguments[0], prior.arguments[1] ** 2) - log_value


@entry
def _evaluate_normal(prior: Density) -> float:
    """Truncated below at `lower_bound`."""
    mean, standard_deviation = prior.arguments[0], prior.arguments[1]
    truncated_mass = math.erfc((prior.lower_bound - mean) / (standard_deviation * math.sqrt(2))) / 2
    return compute_normal_log_density(prior.values[0], mean, standard_deviation**2) - math.log(truncated_mass)


@entry
def _evaluate_laplace(prior: Density) -> float:
    return -abs(prior.values[0] - prior.arguments[0]) / prior.arguments[1] - math.log(2 * prior.arguments[1])


@entry
def _evaluate_one_over_x(prior: Density) -> float:
    return -math.log(prior.values[0])


@entry
def _evaluate_uniform(prior: Density) -> float:
    return -math.log(prior.upper_bound - prior.lower_bound)


@entry
def _evaluate_point_mass(prior: Density) -> float:
    return 0.0


@entry
def _evaluate_beta(prior: Density) -> float:
    alpha, beta, value = prior.arguments[0], prior.arguments[1], prior.values[0]
    return (alpha - 1) * math.log(value) + (beta - 1) * math.log1p(-value) - _compute_log_beta(alpha, beta)


@entry
def _evaluate_beta_prime(prior: Density) -> float:
    alpha, beta, value = prior.arguments[0], prior.arguments[1], prior.values[0]
    return (alpha - 1) * math.log(value) - (alpha + beta) * math.log1p(value) - _compute_log_beta(alpha, beta)


@entry
def _evaluate_dirichlet(prior: Density) -> float:
    log_density = total = 0.0
    for index, concentration in enumerate(prior.arguments):
        log_density += (concentration - 1) * math.log(prior.values[index]) - math.lgamma(concentration)
        total += concentration
    return log_density + math.lgamma(total)


@entry
def _evaluate_grouped_dirichlet(prior: Density) -> float:
    """Uniform over groupings. A group of equal rates has their summed proportion and concentration, as in MrBayes."""
    log_density = total = 0.0
    for index in range(len(prior.arguments)):
        group_size, concentration = 0, 0.0
        for other_index in range(len(prior.arguments)):
            if prior.values[other_index] == prior.values[index]:
                group_size += 1
                concentration += prior.arguments[other_index]
        log_density += (
            (concentration - 1) * math.log(group_size * prior.values[index]) - math.lgamma(concentration)
        ) / group_size
        total += prior.arguments[index]
    return log_density + math.lgamma(total) - math.log(_GROUPING_COUNT)


@entry
def _evaluate_ordered_ratios(prior: Density) -> float:
    """The sorted ratios of k independent exponential draws to one more: (k!)^2 / (1 + their sum)^(k + 1)."""
    total = 1.0
    for value in prior.values:
        total += value
    return 2 * math.lgamma(len(prior.values) + 1.0) - (len(prior.values) + 1) * math.log(total)


@entry
def _evaluate_categorical(prior: Density) -> float:
    total = 0.0
    for weight in prior.arguments:
        total += weight
    return math.log(prior.arguments[int(prior.values[0])] / total)


class _Family(NamedTuple):
    """`get_typical_value` takes the prior's arguments, and returns a value of high density, before any offset."""

    log_density: Entry[[Density], float]
    get_typical_value: Callable[..., float]


_FAMILIES = {
    "exponential": _Family(_evaluate_exponential, lambda rate: 1 / rate),
    "truncated-exponential": _Family(_evaluate_truncated_exponential, lambda rate: 1 / (rate + 2)),
    "gamma": _Family(_evaluate_gamma, lambda shape, rate: shape / rate),
    "lognormal": _Family(_evaluate_lognormal, lambda mean, _: math.exp(mean)),
    "normal": _Family(_evaluate_normal, lambda mean, _: mean),
    "laplace": _Family(_evaluate_laplace, lambda mean, _: mean),
    "one-over-x": _Family(_evaluate_one_over_x, lambda: 1.0),
    "uniform": _Family(_evaluate_uniform, lambda lower_bound, upper_bound: (lower_bound + upper_bound) / 2),
    "fixed": _Family(_evaluate_point_mass, lambda value: value),
    "beta": _Family(_evaluate_beta, lambda alpha, beta: alpha / (alpha + beta)),
    "beta-prime": _Family(_evaluate_beta_prime, lambda alpha, beta: alpha / beta),
    "dirichlet": _Family(_evaluate_dirichlet, lambda *_: 1.0),
    "ordered-ratios": _Family(_evaluate_ordered_ratios, lambda: 0.3),
    "categorical": _Family(_evaluate_categorical, lambda *weights: int(np.argmax(weights))),
}


def get_bounds(prior: Distribution, support: str = "positive") -> tuple[float, float]:
    """The lower and upper bounds of a value with `prior` and the `support` of a `Parameter`."""
    if prior.family in ("uniform", "fixed"):
        return prior.arguments[0] + prior.offset, prior.arguments[-1] + prior.offset
    is_unbounded = support == "real" and prior.family in ("normal", "laplace")
    return -math.inf if is_unbounded else prior.offset, 1.0 if support == "unit" else math.inf


def get_typical_value(prior: Distribution, support: str = "positive") -> float:
    """A value of high density under `prior`, within its bounds."""
    value = _FAMILIES[prior.family].get_typical_value(*prior.arguments)
    if prior.family == "normal":
        return max(value, get_bounds(prior, support)[0] + prior.arguments[1] / 2)
    return value + prior.offset


def make_density(prior: Distribution, values: Floats, support: str = "positive") -> Density:
    """The density of `prior` at `values`, an array that the caller updates in place.

    A `prior` with a scaling supplies only its bounds, since the time tree's `scaled_priors` evaluate it.
    """
    lower_bound, upper_bound = get_bounds(prior, support)
    log_density = _evaluate_grouped_dirichlet if support == "grouped" else _FAMILIES[prior.family].log_density
    log_density = _evaluate_point_mass if prior.scaling else log_density
    return Density(
        arguments=np.array(prior.arguments, float),
        values=values,
        lower_bound=lower_bound,
        upper_bound=upper_bound,
        log_density=log_density,
    )
