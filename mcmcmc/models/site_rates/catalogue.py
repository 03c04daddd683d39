"""The models of rate variation among sites."""

from mcmcmc.models.site_rates import free_rates, gamma
from mcmcmc.spec.analysis import Analysis

SITE_RATE_MODELS = {model.term: model for model in (gamma.MODEL, free_rates.MODEL)}
"""Each `SiteRateModel`, by its term in a model string."""


def describe_site_rates(analysis: Analysis) -> list[str]:
    """Return a noun phrase for each distinct model of site rates among the partitions of `analysis`."""
    phrases = (
        SITE_RATE_MODELS[site_rates.term].description.format(category_count=site_rates.category_count)
        for partition in analysis.partitions
        if (site_rates := partition.model.site_rates)
    )
    return list(dict.fromkeys(phrases))
