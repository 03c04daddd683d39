"""Parse priors such as `exponential(10)`, and compute their marginal densities."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcmcmc.characters.names import quote_text, suggest_match
from mcmcmc.errors import InputError
from mcmcmc.spec.analysis import Analysis, Distribution

# The argument names of each family. A family with None takes one for each value of the parameter.
_ARGUMENT_NAMES: dict[str, tuple[str, ...] | None] = {
    "exponential": ("rate",),
    "truncated-exponential": ("rate",),
    "gamma": ("shape", "rate"),
    "lognormal": ("mu", "sigma"),
    "normal": ("mean", "sd"),
    "laplace": ("mean", "scale"),
    "uniform": ("low", "high"),
    "beta": ("a", "b"),
    "beta-prime": ("a", "b"),
    "gamma-dirichlet": ("shape", "rate", "alpha", "c"),
    "one-over-x": (),
    "ordered-ratios": (),
    "dirichlet": None,
    "categorical": None,
    "fixed": None,
}
_OFFSET_FAMILIES = ("exponential", "gamma", "lognormal", "normal")
_FAMILIES_BY_SUPPORT = {
    "positive": (*_OFFSET_FAMILIES, "uniform", "beta-prime", "one-over-x", "fixed"),
    "age": (*_OFFSET_FAMILIES, "uniform", "fixed"),
    "real": ("normal", "laplace", "uniform", "fixed"),
    "unit": ("uniform", "beta", "truncated-exponential", "fixed"),
    "simplex": ("dirichlet", "fixed"),
    "grouped": ("dirichlet",),
    "ascending": ("ordered-ratios", "fixed"),
    "choice": ("categorical",),
    "branches": ("exponential", "gamma-dirichlet"),
}
_FAMILY_ALIASES = {name.replace("-", ""): name for name in _ARGUMENT_NAMES} | {
    "exp": "exponential",
    "gammadir": "gamma-dirichlet",
    "1/x": "one-over-x",
}
_PRIOR_SYNTAX = re.compile(r"(?:([0-9.]++(?:[eE][-+]?[0-9]++)?)\s*+\+\s*+)?(1/[xX]|[A-Za-z_ -]++)(?:\(([^()]*+)\))?")
_MAX_MAGNITUDE = 1e12


def parse_numbers(text: str, context: str) -> tuple[float, ...]:
    """Parse `text` as finite numbers separated by commas. `context` names the input in the error message."""
    try:
        numbers = tuple(float(token) + 0.0 for token in text.split(","))
    except ValueError:
        numbers = (math.nan,)
    if not all(number == 0 or 1 / _MAX_MAGNITUDE <= abs(number) <= _MAX_MAGNITUDE for number in numbers):
        raise InputError(
            f"{context} needs numbers with decimal points and commas between them, each 0 or of magnitude "
            f"from {1 / _MAX_MAGNITUDE:g} to {_MAX_MAGNITUDE:g}, not {quote_text(text)}."
        )
    return numbers


def parse_prior(text: str, support: str, size: int | None = 1) -> Distribution:
    """Parse `text` as a prior for `size` values, or for any number of values if `size` is None.

    `support` is a `Parameter.support`, "age" for a node's age, or "branches" for the branch lengths.
    """
    match = _PRIOR_SYNTAX.fullmatch(text.strip())
    family_text = match[2] if match else text.partition("(")[0]
    family = _FAMILY_ALIASES.get(re.sub("[-_ ]", "", family_text.lower()), "")
    if (
        match is None
        or family not in _FAMILIES_BY_SUPPORT[support]
        or (match[3] is None and _ARGUMENT_NAMES[family] != ())
    ):
        signatures = ", ".join(_format_signature(name) for name in _FAMILIES_BY_SUPPORT[support])
        suggestion = "" if family else suggest_match(family_text, _FAMILIES_BY_SUPPORT[support])
        raise InputError(f"{quote_text(text)} is not a supported prior for this parameter: {signatures}.{suggestion}")
    if match[1] and (family not in _OFFSET_FAMILIES or support not in ("positive", "age")):
        raise InputError(
            f"{quote_text(text)} cannot have an offset. An offset requires a positive parameter and one of these "
            f"families: {', '.join(_OFFSET_FAMILIES)}."
        )
    (offset,) = parse_numbers(match[1] or "0", "the offset")
    argument_names = _ARGUMENT_NAMES[family]
    arguments = () if argument_names == () and not (match[3] or "").strip() else parse_numbers(match[3], family)
    if family == "fixed":
        return Distribution(family, arguments)
    if argument_names is None:
        arguments *= (size or 1) if len(arguments) == 1 else 1
        argument_names = ("concentration" if family == "dirichlet" else "weight",) * (size or len(arguments))
    if len(arguments) != len(argument_names):
        signature = (
            _format_signature(family)
            if _ARGUMENT_NAMES[family] is not None
            else f"{family} with 1 value or with {size}"
        )
        raise InputError(f"{quote_text(text)} has the wrong number of arguments. Write {signature}.")
    for name, value in zip(argument_names, arguments, strict=True):
        if value <= 0 and name not in ("mu", "mean", "low", "high", "weight"):
            raise InputError(f"in {quote_text(text)}, {name} must be greater than 0.")
    _check_range(text, family, arguments, support)
    return Distribution(family, arguments, offset)


def _format_signature(family: str) -> str:
    names = _ARGUMENT_NAMES[family]
    return f"{family}({'...' if names is None else ','.join(names)})"


def _check_range(text: str, family: str, arguments: tuple[float, ...], support: str) -> None:
    """Raise InputError if the `arguments` of the prior `text` are out of range for its `family` and `support`."""
    lower_bound, upper_bound = -math.inf if support == "real" else 0, 1 if support == "unit" else math.inf
    if family == "uniform" and not lower_bound <= arguments[0] < arguments[1] <= upper_bound:
        raise InputError(
            f"{quote_text(text)} needs {'0 <= ' * (lower_bound == 0)}low < high{' <= 1' * (upper_bound == 1)}."
        )
    if family == "lognormal" and abs(arguments[0]) > math.log(_MAX_MAGNITUDE):
        raise InputError(f"in {quote_text(text)}, mu is too far from 0. It is the mean of the value's logarithm.")
    if family == "categorical" and (min(arguments) < 0 or max(arguments) == 0):
        raise InputError(f"in {quote_text(text)}, no weight may be negative, and one must be greater than 0.")


def make_marginal_density(analysis: Analysis, column: str) -> Callable[[ArrayLike], NDArray[np.float64]] | None:
    """Return the marginal prior density of the sample `column`, or None if it has no closed form."""
    prior = analysis.branch_prior
    if column.partition(".")[0] == "tree_length" and not analysis.time and prior.family != "fixed":
        shape_argument = (2 * len(analysis.alignment.taxa) - 3,) if prior.family == "exponential" else ()
        return partial(_compute_gamma_density, *(*shape_argument, *prior.arguments)[:2])
    parameter = next((parameter for parameter in analysis.free_parameters if column in parameter.labels), None)
    if parameter is None or parameter.support in ("grouped", "ascending", "choice"):
        return None
    index, prior = parameter.labels.index(column), parameter.prior
    if parameter.support == "simplex":
        concentration, scale = prior.arguments[index], parameter.scales[index] if parameter.scales else 1
        return lambda x: (
            _compute_beta_density(concentration, sum(prior.arguments) - concentration, np.divide(x, scale)) / scale
        )
    if index or prior.scaling or prior.family == "one-over-x":
        return None
    # Every report plots the default priors, and importing scipy for them would take 20% of the report's time.
    first_argument, last_argument = prior.arguments[0], prior.arguments[-1]
    closed_forms: dict[str, Callable[[ArrayLike], NDArray[np.float64]]] = {
        "exponential": lambda x: _compute_gamma_density(1, first_argument, np.subtract(x, prior.offset)),
        "uniform": lambda x: (
            _compute_beta_density(1, 1, np.subtract(x, first_argument) / (last_argument - first_argument))
            / (last_argument - first_argument)
        ),
        "beta-prime": lambda x: (
            _compute_beta_density(first_argument, last_argument, np.divide(x, np.add(x, 1))) / np.add(x, 1) ** 2
        ),
    }
    return closed_forms.get(prior.family) or make_scipy_distribution(prior, parameter.support == "real").pdf


@np.errstate(all="ignore")
def _compute_gamma_density(shape: float, rate: float, values: ArrayLike) -> NDArray[np.float64]:
    x = np.multiply(values, rate)
    return np.where(x > 0, rate * np.exp((shape - 1) * np.log(x) - x - math.lgamma(shape)), 0)


@np.errstate(all="ignore")
def _compute_beta_density(a: float, b: float, values: ArrayLike) -> NDArray[np.float64]:
    x, constant = np.asarray(values), math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    return np.where((x > 0) & (x < 1), np.exp(constant + (a - 1) * np.log(x) + (b - 1) * np.log1p(-x)), 0)


def make_scipy_distribution(prior: Distribution, has_real_support: bool = False) -> Any:
    """Return the frozen scipy distribution of a scalar `prior`, or None if it is fixed or improper.

    A normal prior is truncated at its offset unless `is_real`.
    """
    from scipy import stats

    if prior.family in ("fixed", "one-over-x"):
        return None
    first, second, offset = prior.arguments[0], prior.arguments[-1], prior.offset
    match prior.family:
        case "exponential":
            return stats.expon(offset, 1 / first)
        case "truncated-exponential":
            return stats.truncexpon(first, 0, 1 / first)
        case "gamma":
            return stats.gamma(first, offset, 1 / second)
        case "lognormal":
            return stats.lognorm(second, offset, math.exp(first))
        case "uniform":
            return stats.uniform(first, second - first)
        case "normal" if not has_real_support:
            return stats.truncnorm((offset - first) / second, math.inf, first, second)
        case family:
            constructors = {
                "normal": stats.norm,
                "laplace": stats.laplace,
                "beta": stats.beta,
                "beta-prime": stats.betaprime,
            }
            return constructors[family](first, second)
