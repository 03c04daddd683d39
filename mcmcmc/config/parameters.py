"""Apply users' priors, fixed values and starting values to the parameters of site models."""

import math
from collections.abc import Sequence
from dataclasses import replace

from mcmcmc.characters.names import quote_text, suggest_match
from mcmcmc.config.priors import parse_prior
from mcmcmc.errors import InputError
from mcmcmc.models.site_rates.catalogue import SITE_RATE_MODELS
from mcmcmc.models.site_rates.invariable import PINVAR
from mcmcmc.models.substitution.codons import CODON_PARAMETERS
from mcmcmc.models.substitution.parameters import SUBSTITUTION_PARAMETERS
from mcmcmc.spec.analysis import Distribution, Parameter
from mcmcmc.spec.groupings import GROUPINGS

# A state of frequency 0 would make the data impossible wherever it occurs, and the rate matrix singular.
MIN_FREQUENCY = 1e-4

PARAMETER_DEFINITIONS = {
    definition.default.name: definition
    for definition in (
        *SUBSTITUTION_PARAMETERS,
        *(definition for model in SITE_RATE_MODELS.values() for definition in model.parameters),
        PINVAR,
        *CODON_PARAMETERS,
    )
}
"""Every parameter that a site model can have, by name."""
DEFAULT_PARAMETERS = {name: definition.default for name, definition in PARAMETER_DEFINITIONS.items()}
COLUMN_DESCRIPTIONS = {
    label: description
    for definition in PARAMETER_DEFINITIONS.values()
    for label, description in definition.column_descriptions.items()
}


def get_default_parameter(name: str) -> Parameter:
    """Return the parameter `name` with its default prior, or raise InputError if there is none."""
    if name not in DEFAULT_PARAMETERS:
        raise InputError(
            f"unknown parameter {quote_text(name)}.{suggest_match(name, DEFAULT_PARAMETERS)} "
            f"The parameters are {', '.join(DEFAULT_PARAMETERS)}."
        )
    return DEFAULT_PARAMETERS[name]


def parse_parameter_prior(name: str, text: str) -> Distribution:
    """Parse `text` as a prior for the parameter `name`, without checking the number of a vector's arguments."""
    return parse_prior(text, get_default_parameter(name).support, None)


def apply_prior(parameter: Parameter, text: str | None) -> Parameter:
    """Return `parameter` with the prior `text`, or with its default prior for None.

    A single argument of a vector's prior is repeated for each value. A choice loses its levels of weight 0.
    """
    size = len(parameter.levels) if parameter.support == "choice" else _count_values(parameter)
    prior = parse_prior(text or str(parameter.prior), parameter.support, size)
    if prior.family == "fixed":
        return apply_fixed_values(parameter, validate_values(parameter, prior.arguments))
    if parameter.support == "choice":
        weights = {level: weight for level, weight in zip(parameter.levels, prior.arguments, strict=True) if weight}
        probabilities = _normalize_to_simplex(list(weights.values()))
        return replace(parameter, prior=Distribution(prior.family, probabilities), levels=tuple(weights))
    return replace(parameter, prior=prior)


def apply_fixed_values(parameter: Parameter, values: Sequence[float]) -> Parameter:
    """Return `parameter` fixed at `values`, which are normalized if it is a simplex."""
    return replace(parameter, prior=Distribution("fixed", _normalize_values(parameter, values)))


def apply_start_values(parameter: Parameter, start_values: Sequence[float]) -> Parameter:
    """Return `parameter` with `start_values`, or raise InputError if they are outside the support of its prior.

    A choice takes a zero-based index into its default levels. Equal grouped rates start in one group.
    """
    name, prior = parameter.name, parameter.prior
    if parameter.support == "choice":
        default_levels = DEFAULT_PARAMETERS[name].levels
        if len(start_values) != 1 or start_values[0] not in range(len(default_levels)):
            raise InputError(f"{name} must start at an integer from 0 to {len(default_levels) - 1}.")
        if (level := default_levels[int(start_values[0])]) not in parameter.levels:
            raise InputError(f"{name} cannot start at {level}, which has prior probability 0.")
        return replace(parameter, start=(float(parameter.levels.index(level)),))
    values = _normalize_values(parameter, validate_values(parameter, tuple(start_values)))
    lower_bound, upper_bound = prior.arguments if prior.family == "uniform" else (prior.offset, math.inf)
    if parameter.support == "unit":
        upper_bound = min(upper_bound, 1)
    if min(values) <= lower_bound or max(values) >= upper_bound:
        raise InputError(f"{name} must start inside the range of its prior, {prior}.")
    if parameter.support == "grouped":
        distinct_values = list(dict.fromkeys(values))
        values += (float(GROUPINGS.index("".join(str(distinct_values.index(value) + 1) for value in values))),)
    return replace(parameter, start=values)


def validate_values(parameter: Parameter, values: tuple[float, ...]) -> tuple[float, ...]:
    """Return `values`, or raise InputError if `parameter` cannot take them. `rates` may omit its last, which is 1."""
    name, size = parameter.name, _count_values(parameter)
    if name == "rates" and len(values) not in (size - 1, size):
        labels = ", ".join(parameter.labels[: size - 1][:5]) + ", ..." * (size > 6)
        raise InputError(
            f"the rates need {size - 1} values ({labels}, with {parameter.labels[size - 1]} at 1) "
            f"or all {size}, not {len(values)}."
        )
    if name != "rates" and len(values) != size:
        raise InputError(f"{name} needs {size} {'values' if size > 1 else 'value'}, not {len(values)}.")
    PARAMETER_DEFINITIONS[name].check_values(name, values)
    return values


def _count_values(parameter: Parameter) -> int:
    """Return the number of values that a user gives. The last label of grouped rates is their grouping."""
    return len(parameter.labels) - (parameter.support == "grouped")


def _normalize_values(parameter: Parameter, values: Sequence[float]) -> tuple[float, ...]:
    """Return `values` as the sampler stores them: a simplex is completed and sums to 1."""
    if parameter.support not in ("simplex", "grouped"):
        return tuple(values)
    if parameter.name == "frequencies":
        return _normalize_to_simplex([max(value, MIN_FREQUENCY) for value in values])
    return _normalize_to_simplex([*values, 1.0][: _count_values(parameter)])


def _normalize_to_simplex(values: Sequence[float]) -> tuple[float, ...]:
    total = sum(values)
    return tuple(float(value / total) for value in values)
