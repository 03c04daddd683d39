"""The proportion of invariable sites, `+I`, which combines with any model of rates among the other sites."""

from mcmcmc.errors import InputError
from mcmcmc.models.parameter_definition import ParameterDefinition
from mcmcmc.spec.analysis import Distribution, Parameter


def _check_pinvar(name: str, values: tuple[float, ...]) -> None:
    if not 0 <= values[0] < 1:
        raise InputError(f"{name} must be at least 0 and less than 1, not {values[0]:g}.")


PINVAR = ParameterDefinition(
    Parameter("pinvar", ("pinvar",), "unit", Distribution("uniform", (0.0, 1.0))),
    "the proportion of invariable sites",
    {"pinvar": "Proportion of invariable sites"},
    _check_pinvar,
    example=(0.2,),
)
