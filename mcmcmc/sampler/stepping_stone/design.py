"""What the reference distribution of an analysis covers, and how many stepping stones lead to it."""

import math

from mcmcmc.models.parameters import ParameterLayout
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.sampler.stepping_stone.prior_mass import has_known_prior_mass
from mcmcmc.spec.analysis import Analysis, Parameter

_POSTERIOR_CHAIN_COUNT = 4
"""The cold chain and its heated chains."""
_COALESCENT_POSTERIOR_CHAIN_COUNT = 2


def samples_trees_from_prior(analysis: Analysis) -> bool:
    """Whether the first stepping stone samples the tree from its prior, and not from a fitted distribution."""
    return analysis.time is not None and not has_known_prior_mass(analysis)


def list_reference_parameters(analysis: Analysis) -> list[Parameter]:
    """The parameters that are normal in the reference distribution: those of site models, unless discrete."""
    time_parameters = analysis.time.parameters if analysis.time else ()
    return [
        parameter
        for parameter in analysis.free_parameters
        if parameter not in time_parameters and parameter.support not in ("choice", "grouped")
    ]


def _count_tree_dimensions(analysis: Analysis) -> int:
    """The approximate number of the tree's continuous variables that the data inform."""
    taxon_count = len(analysis.alignment.taxa)
    if analysis.time is None:
        return (2 * taxon_count - 3) * analysis.length_set_count
    return taxon_count * (1 if analysis.time.clock == "strict" else 2)


def count_prior_path_dimensions(analysis: Analysis) -> int:
    """The approximate number of dimensions that the data inform and that the reference distribution does not cover."""
    discrete_count = sum(
        len(parameter.labels) for parameter in analysis.free_parameters if parameter.support in ("choice", "grouped")
    )
    return discrete_count + _count_tree_dimensions(analysis) * samples_trees_from_prior(analysis)


def _choose_bridge_count(analysis: Analysis) -> int:
    """The path's length grows as the square root of its dimensions and, from a prior, as the log of the site count.

    Each level costs a time tree a long warm-up, so one that is fitted gets one level fewer.
    """
    fitted_count = ParameterLayout(list_reference_parameters(analysis)).coordinate_count
    if not samples_trees_from_prior(analysis):
        fitted_count += _count_tree_dimensions(analysis)
    prior_path_length = (
        0.4 * math.sqrt(count_prior_path_dimensions(analysis)) * math.log1p(analysis.alignment.total_site_count)
    )
    return 2 - has_known_prior_mass(analysis) + math.ceil(math.sqrt(fitted_count) / 3 + prior_path_length)


def choose_chain_and_bridge_counts(analysis: Analysis) -> tuple[int, int]:
    """The number of chains in a run, and how many of them are stepping stones below the cold chain."""
    is_coalescent = analysis.time is not None and get_tree_prior(analysis.time.tree_prior.kind).is_coalescent
    is_fitted_coalescent = is_coalescent and has_known_prior_mass(analysis)
    posterior_count = _COALESCENT_POSTERIOR_CHAIN_COUNT if is_fitted_coalescent else _POSTERIOR_CHAIN_COUNT
    chain_count = analysis.chain_count or posterior_count + _choose_bridge_count(analysis)
    return chain_count, chain_count - min(posterior_count, (chain_count + 1) // 2)
