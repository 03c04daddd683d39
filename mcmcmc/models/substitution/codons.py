"""Codon models: each site class has its own omega, the ratio of nonsynonymous to synonymous rates."""

from collections.abc import Mapping
from itertools import combinations

from mcmcmc.characters.genetic_codes import get_sense_codons
from mcmcmc.errors import InputError
from mcmcmc.models.parameter_definition import FLAT_DIRICHLET, ParameterDefinition, check_positive, check_proportions
from mcmcmc.models.substitution.parameters import define_ratio
from mcmcmc.spec.analysis import Distribution, Parameter, Selection

_CLASS_WEIGHTS = "omega_weights"
CODON_MODELS = {
    "M0": ("omega",),
    "NY98": ("omega_negative", "omega_positive", _CLASS_WEIGHTS),
    "M3": ("omegas", _CLASS_WEIGHTS),
}
"""The names of each model's parameters, in the order of the values in its braces."""

_NEUTRAL_OMEGA = Parameter("omega_neutral", ("omega_neutral",), "positive", Distribution("fixed", (1.0,)))


def _check_negative_omega(name: str, values: tuple[float, ...]) -> None:
    check_positive(name, values)
    if values[0] > 1:
        raise InputError(f"{name} must be at most 1, not {values[0]:g}.")


def _check_ascending(name: str, values: tuple[float, ...]) -> None:
    check_positive(name, values)
    if sorted(set(values)) != list(values):
        raise InputError(f"the {name} must be in strictly increasing order.")


CODON_PARAMETERS = (
    define_ratio("omega", "Ratio of the nonsynonymous to the synonymous rate", example=0.3),
    ParameterDefinition(
        Parameter("omega_negative", ("omega_negative",), "unit", Distribution("beta", (1.0, 1.0))),
        "omega_negative",
        check_values=_check_negative_omega,
        example=(0.1,),
    ),
    ParameterDefinition(
        Parameter("omega_positive", ("omega_positive",), "positive", Distribution("exponential", (1.0,), 1.0)),
        "omega_positive",
        example=(2.0,),
    ),
    ParameterDefinition(
        Parameter("omegas", ("omega_1", "omega_2", "omega_3"), "ascending", Distribution("ordered-ratios", ())),
        "omegas",
        check_values=_check_ascending,
        example=(0.1, 0.8, 2.5),
    ),
    ParameterDefinition(
        Parameter(_CLASS_WEIGHTS, ("omega_weight_1", "omega_weight_2", "omega_weight_3"), "simplex", FLAT_DIRICHLET),
        "the proportions of the omega classes",
        check_values=check_proportions,
        example=(0.7, 0.2, 0.1),
    ),
)


def has_site_classes(codon_model: str) -> bool:
    """Return whether omega varies among sites in `codon_model`."""
    return _CLASS_WEIGHTS in CODON_MODELS[codon_model]


def build_site_classes(
    codon_model: str, parameters: Mapping[str, Parameter], genetic_code: str
) -> tuple[Selection, Parameter | None]:
    """Return `SiteModel.selection` and `SiteModel.class_weights` of `codon_model`, from its `parameters` by name."""
    omegas = [parameters[name] for name in CODON_MODELS[codon_model] if name != _CLASS_WEIGHTS]
    if codon_model == "NY98":
        omegas.insert(1, _NEUTRAL_OMEGA)
    amino_acids = get_sense_codons(genetic_code).values()
    nonsynonymous = tuple(first != second for first, second in combinations(amino_acids, 2))
    return Selection(tuple(omegas), nonsynonymous), parameters.get(_CLASS_WEIGHTS)
