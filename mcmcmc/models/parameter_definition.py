"""The definition of a site model's parameter: its default prior, its valid values and its description."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from mcmcmc.errors import InputError
from mcmcmc.spec.analysis import Distribution, Parameter

FLAT_DIRICHLET = Distribution("dirichlet", (1.0,))

# The rounding error in the sum of four proportions that each have two decimals.
_SUM_TOLERANCE = 0.0201


def check_positive(name: str, values: tuple[float, ...]) -> None:
    """Raise InputError unless all `values` of the parameter `name` are greater than 0."""
    if min(values) <= 0:
        raise InputError(f"{name} must be greater than 0, not {min(values):g}.")


def check_proportions(name: str, values: tuple[float, ...]) -> None:
    """Raise InputError unless the `values` of the parameter `name` are nonnegative and sum to 1, up to rounding."""
    if min(values) < 0 or abs(sum(values) - 1) > _SUM_TOLERANCE:
        raise InputError(f"the {name} must not be negative, and must sum to 1. These sum to {sum(values):g}.")


@dataclass(frozen=True)
class ParameterDefinition:
    """A parameter that users can name in `priors`, `start` and `linked`.

    Attributes:
        default: The parameter with its default prior. It has no labels if their number depends on the model.
        phrase: Its name in the report's methods paragraph, such as "the gamma shape".
        column_descriptions: The report's explanation of each sample column, by label without a trailing `_N`.
        check_values: Takes the name and fixed or starting values, and raises InputError if they are invalid.
        example: Values that an error message shows, to explain how to fix the parameter.
    """

    default: Parameter
    phrase: str
    column_descriptions: Mapping[str, str] = field(default_factory=dict)
    check_values: Callable[[str, tuple[float, ...]], None] = check_positive
    example: tuple[float, ...] = ()
