"""Discrete gamma rates among sites (Yang 1994): `+G4`, or `+G4{shape}`."""

from typing import TYPE_CHECKING

from mcmcmc.errors import InputError
from mcmcmc.models.parameter_definition import ParameterDefinition, check_positive
from mcmcmc.models.site_rates.definition import SiteRateModel
from mcmcmc.spec.analysis import Distribution, Parameter

if TYPE_CHECKING:
    from mcmcmc.models.site_rates.kernel import RateCategories

_MIN_SHAPE, _MAX_SHAPE = 1e-3, 1e6


def _fill_categories(categories: "RateCategories") -> None:
    """Give the categories equal weights, and the mean rates of Gamma(shape, rate=shape) between its quantiles.

    The partial mean of that distribution is the distribution function of Gamma(shape + 1, rate=shape).
    """
    shape, category_count, special = categories.values[0], len(categories.rates), categories.special
    previous_partial_mean = 0.0
    for category in range(category_count):
        probability = (category + 1) / category_count
        partial_mean = 1.0
        if probability < 1:
            partial_mean = special.gammainc(shape + 1, special.gammaincinv(shape, probability, 0), 0)
        categories.rates[category] = (partial_mean - previous_partial_mean) * category_count
        categories.weights[category] = 1.0
        previous_partial_mean = partial_mean


def _check_shape(name: str, values: tuple[float, ...]) -> None:
    check_positive(name, values)
    if not _MIN_SHAPE <= values[0] <= _MAX_SHAPE:
        raise InputError(f"{name} must be from {_MIN_SHAPE:g} to {_MAX_SHAPE:g}, not {values[0]:g}.")


MODEL = SiteRateModel(
    term="G",
    description="a discrete gamma distribution with {category_count} categories",
    parameters=(
        ParameterDefinition(
            Parameter("gamma_shape", (), "positive", Distribution("exponential", (1.0,))),
            "the gamma shape",
            {"gamma_shape": "Shape of the gamma distribution of rates among sites: smaller means more variation"},
            _check_shape,
        ),
    ),
    make_labels=lambda category_count: (("gamma_shape",),),
    parse_braces=lambda numbers, category_count: (numbers,),
    make_example=lambda category_count: (0.6,),
    fill_categories=_fill_categories,
)
