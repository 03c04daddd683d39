"""The compiled form of a site-rate model."""

from collections.abc import Callable
from functools import cache

import numpy as np

from mcmcmc.jit import Entry, Struct, compiled, entry, specialize_entry
from mcmcmc.jit.arrays import Floats, Indices
from mcmcmc.jit.foreign import load_cython_function
from mcmcmc.models.site_rates.catalogue import SITE_RATE_MODELS
from mcmcmc.spec.analysis import SiteRates


class SpecialFunctions(Struct):
    """Functions of `scipy.special`, by their names there. Cython adds the last argument, which must be 0."""

    gammainc: Callable[[float, float, int], float]
    gammaincinv: Callable[[float, float, int], float]


class RateCategories(Struct):
    """The input and output of a model's `fill_categories`.

    Attributes:
        values: The values of the model's parameters, concatenated in their order.
        rates: [category] The output rates, whose weighted mean must be 1.
        weights: [category] The output probabilities, up to a common factor.
        special: The special functions that compiled code can call.
        value_indices: The index of each of `values` in `Parameters.values`.
        fill: The compiled `fill_categories`.
    """

    values: Floats
    rates: Floats
    weights: Floats
    special: SpecialFunctions
    value_indices: Indices
    fill: Callable[["RateCategories"], None]


@compiled
def fill_model_categories(categories: RateCategories) -> None:
    """Set one category of rate 1. `_compile_model` replaces this function with a model's `fill_categories`."""
    categories.rates[0] = categories.weights[0] = 1.0


@entry
def _fill_categories(categories: RateCategories) -> None:
    fill_model_categories(categories)


@cache
def _compile_model(term: str) -> Entry[[RateCategories], None]:
    fill_categories = compiled(SITE_RATE_MODELS[term].fill_categories)
    return specialize_entry(_fill_categories, term, fill_model_categories=fill_categories)


def make_rate_categories(site_rates: SiteRates | None, value_indices: list[int]) -> RateCategories:
    """Return the categories of `site_rates`, or one category for None. `value_indices` locates its parameters."""
    category_count = site_rates.category_count if site_rates else 1
    functions = {
        name: load_cython_function("scipy.special.cython_special", name) for name in SpecialFunctions.__annotations__
    }
    return RateCategories(
        values=np.zeros(len(value_indices)),
        rates=np.zeros(category_count),
        weights=np.zeros(category_count),
        special=SpecialFunctions(**functions),
        value_indices=np.array(value_indices, np.int32),
        fill=_compile_model(site_rates.term) if site_rates else _fill_categories,
    )


@compiled
def update_rate_categories(categories: RateCategories, parameter_values: Floats, pinvar: float) -> None:
    """Recompute `categories` from `parameter_values`, allowing for the proportion `pinvar` of invariable sites.

    The weights then sum to 1 - `pinvar`, and the mean rate over all sites is 1.
    """
    for index in range(len(categories.values)):
        categories.values[index] = parameter_values[categories.value_indices[index]]
    categories.fill(categories)
    total_weight = 0.0
    for category in range(len(categories.weights)):
        total_weight += categories.weights[category]
    for category in range(len(categories.weights)):
        categories.rates[category] /= 1 - pinvar
        categories.weights[category] = (1 - pinvar) * categories.weights[category] / total_weight
