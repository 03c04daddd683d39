"""Sample columns for the categories' rates, which are functions of a site-rate model's parameters.

They are declared as a density term, which adds nothing to the log prior.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from mcmcmc.jit import entry
from mcmcmc.jit.arrays import Floats
from mcmcmc.models.parameters import ParameterLayout, Parameters
from mcmcmc.models.site_rates.catalogue import SITE_RATE_MODELS
from mcmcmc.models.site_rates.kernel import RateCategories, make_rate_categories, update_rate_categories
from mcmcmc.models.terms.term import DensityTerm, TermSpec
from mcmcmc.samples import Column
from mcmcmc.spec.analysis import Analysis, SiteRates
from mcmcmc.tree.tree import Tree


class RateColumns(DensityTerm):
    """`statistics` is `categories.rates`, computed from `parameter_values` with a mean of 1 over the variable sites."""

    parameter_values: Floats
    categories: RateCategories


def declare_rate_columns(analysis: Analysis) -> list[TermSpec]:
    """Return a term for each distinct `SiteRates` of `analysis` that has a free parameter and a `rate_label`."""
    layout, specs = ParameterLayout(analysis.parameters), []
    for site_rates in filter(None, dict.fromkeys(partition.model.site_rates for partition in analysis.partitions)):
        label = SITE_RATE_MODELS[site_rates.term].rate_label
        if label and any(parameter.is_free for parameter in site_rates.parameters):
            # A parameter that only some partitions share has their names after a period.
            suffixes = filter(None, (parameter.name.partition(".")[2] for parameter in site_rates.parameters))
            suffix = "".join(f".{name}" for name in dict.fromkeys(suffixes))
            columns = tuple(Column(f"{label}_{index + 1}{suffix}") for index in range(site_rates.category_count))
            value_indices = [index for parameter in site_rates.parameters for index in layout.values[parameter.name]]
            specs.append(TermSpec(partial(_make_term, site_rates, value_indices), columns))
    return specs


def _make_term(
    site_rates: SiteRates,
    value_indices: list[int],
    tree: Tree,
    parameters: Parameters,
    variables: Mapping[str, np.ndarray],
) -> RateColumns:
    categories = make_rate_categories(site_rates, value_indices)
    return RateColumns(
        parameter_values=parameters.values,
        categories=categories,
        statistics=categories.rates,
        log_components=np.zeros(0),
        branch_attributes=np.zeros((0, tree.edge_count)),
        evaluate=_add_nothing,
        fill_sample=_fill_sample,
    )


@entry
def _add_nothing(term: RateColumns, log_prior: float, from_scratch: bool) -> float:
    return log_prior


@entry
def _fill_sample(term: RateColumns) -> None:
    update_rate_categories(term.categories, term.parameter_values, 0.0)
