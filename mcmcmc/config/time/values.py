"""Parsing of the values in the `[time]` table: model names, priors, ages and dates."""

import datetime
import re
from functools import cache
from typing import Any, Literal

from mcmcmc.characters.names import quote_text, suggest_match
from mcmcmc.config.priors import parse_prior
from mcmcmc.errors import InputError
from mcmcmc.formats.dates.calendar import parse_date_interval
from mcmcmc.models.clocks.catalogue import CLOCK_NAMES, get_clock
from mcmcmc.models.time.parameter_spec import CLOCK_RATE, ParameterSpec, strip_epoch_number
from mcmcmc.models.tree_priors.catalogue import TREE_PRIOR_NAMES, get_tree_prior
from mcmcmc.spec.analysis import Distribution

_AGE_FAMILIES = ("fixed", "uniform", "normal", "exponential", "gamma", "lognormal")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


@cache
def get_parameter_specs() -> dict[str, ParameterSpec]:
    """Return the parameters of all tree priors and clocks by name. A default prior may be that of another model."""
    priors = map(get_tree_prior, TREE_PRIOR_NAMES)
    specs = [spec for prior in priors for spec in (*prior.parameters.values(), *prior.direct_rates.values())]
    specs += [variant.parameter for name in CLOCK_NAMES for variant in get_clock(name).variants]
    return {spec.name: spec for spec in specs}


def normalize_choice(text: str) -> str:
    """Return the catalogue's name for the tree prior or clock `text`, which may be an alias."""
    name = re.sub(r"[\s_]+", "-", text.strip().lower())
    aliases = {alias: prior for prior in TREE_PRIOR_NAMES for alias in get_tree_prior(prior).aliases}
    aliases |= {alias: clock for clock in CLOCK_NAMES for alias in get_clock(clock).aliases}
    return aliases.get(name, name)


def validate_choice(text: str, setting: str, error_type: type[Exception] = InputError) -> str:
    """Return the model that `text` names for `setting`, `tree_prior` or `clock`, or raise `error_type`."""
    names = TREE_PRIOR_NAMES if setting == "tree_prior" else CLOCK_NAMES
    if normalize_choice(text) not in names:
        noun = setting.replace("_", " ")
        raise error_type(f"unknown {noun} {quote_text(text)}.{suggest_match(text, names)} They are {', '.join(names)}.")
    return normalize_choice(text)


def parse_scalar_prior(value: float | str, support: str) -> Distribution:
    """Parse `value` as the prior of a scalar with `support`. A bare number is a fixed value."""
    text = str(value).strip()
    prior = parse_prior(f"fixed({text})" if _NUMBER.fullmatch(text) else text, support)
    if prior.family == "fixed" and len(prior.arguments) != 1:
        raise InputError(f"{quote_text(text)} must hold one value.")
    return prior


def parse_age(value: float | str) -> Distribution:
    """Parse `value` as the age of a tip or the calibration of a node."""
    age = parse_scalar_prior(value, "positive")
    if age.family not in _AGE_FAMILIES:
        raise InputError(f"an age is a number or one of {', '.join(_AGE_FAMILIES)}, not {quote_text(str(value))}.")
    if age.family == "fixed" and age.arguments[0] < 0:
        raise InputError(f"an age counts back from the present, and cannot be {age.arguments[0]:g}.")
    return age


def parse_date(value: float | str | datetime.date) -> Distribution:
    """Parse `value` as a tip's date: a number, a calendar date, `uniform(first,last)` or `normal(mean,sd)`."""
    if (isinstance(value, str) and "(" not in value) or isinstance(value, datetime.date):
        first, last = parse_date_interval(str(value))
        return Distribution("fixed", (first,)) if first == last else Distribution("uniform", (first, last))
    date = parse_scalar_prior(value, "real")
    if date.family not in ("fixed", "uniform", "normal"):
        raise InputError(f"an uncertain date is uniform(first,last) or normal(mean,sd), not {quote_text(str(value))}.")
    return date


def serialize_prior(prior: Distribution) -> float | str:
    """Return `prior` as a TOML value: a number if it is fixed, and otherwise text."""
    return prior.arguments[0] if prior.family == "fixed" else str(prior)


def choose_support(spec: ParameterSpec, prior_text: float | str | None) -> Literal["positive", "unit", "real"]:
    """Return the support of `spec` under `prior_text`. As in MrBayes, a beta prior confines a direct rate to (0, 1)."""
    is_direct_rate = any(spec in get_tree_prior(name).direct_rates.values() for name in TREE_PRIOR_NAMES)
    return "unit" if is_direct_rate and re.match(r"\s*beta\s*\(", str(prior_text), re.IGNORECASE) else spec.support


def _parse_parameter_prior(name: str, value: float | str) -> Distribution:
    """Parse `value` as the prior of the parameter `name`, and check that a fixed value is within its support."""
    specs = get_parameter_specs()
    spec = CLOCK_RATE if name == CLOCK_RATE.name else specs.get(strip_epoch_number(name))
    if spec is None:
        raise InputError(f"unknown parameter.{suggest_match(name, specs)} They are {', '.join(specs)}.")
    prior = parse_scalar_prior(value, choose_support(spec, value))
    if prior.family != "fixed" or spec.support == "real":
        return prior
    (number,) = prior.arguments
    conditions = {"at least 0": number >= 0} if spec.allows_zero else {"greater than 0": number > 0}
    if spec.support == "unit":
        conditions |= {"at most 1": number <= 1} if spec.allows_one else {"less than 1": number < 1}
    if not all(conditions.values()):
        raise InputError(f"it must be {' and '.join(conditions)}, not {number:g}.")
    return prior


def normalize_entry(field: str, name: str, value: Any) -> float | str:
    """Return the canonical form of `value`, the entry `name` of the setting `field`. Raise ValueError if invalid."""
    try:
        if field == "priors" and name == "clock_rate":
            raise InputError("this setting belongs above the line [time.priors].")
        if field in ("priors", "clock_rate"):
            return serialize_prior(_parse_parameter_prior(name, value))
        return serialize_prior(parse_date(value) if field == "dates" else parse_age(value))
    except InputError as error:
        raise ValueError(str(error) if name == field else f"{quote_text(name)}: {error}") from None
