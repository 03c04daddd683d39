"""Values of a coalescent's parameters that fit the ages of a starting tree."""

import numpy as np

from mcmcmc.jit.arrays import Floats
from mcmcmc.spec.analysis import TreePrior

_MAX_GROWTH_EXPONENT = 30
"""The largest growth rate that is tried, times the height of the tree."""
_POOLED_COALESCENCES = 10
"""A cell's size is estimated from at least this many coalescences, with those of its neighbors if necessary."""


def fit_coalescent(prior: TreePrior, ages: Floats, group_ends: Floats) -> dict[str, Floats]:
    """Return maximum likelihood values by role, for the node `ages`, which have the tips first.

    `group_ends` are the numbers of coalescences at which the groups of a skyline end.
    """
    taxon_count = (len(ages) + 1) // 2
    order = np.argsort(ages, kind="stable")
    event_ages, coalescence_ages = ages[order], np.sort(ages[taxon_count:])
    lineage_counts = np.cumsum(np.where(order < taxon_count, 1.0, -1.0))[:-1]
    pair_counts = lineage_counts * (lineage_counts - 1) / 2

    if "growth" in prior.parameters:

        def fit_size(growth_rate: float) -> float:
            return float(pair_counts @ np.diff(np.expm1(growth_rate * event_ages)) / growth_rate / (taxon_count - 1))

        candidates = np.geomspace(0.1, _MAX_GROWTH_EXPONENT, 200) / event_ages[-1]
        growth_rate = max(candidates, key=lambda rate: rate * coalescence_ages.mean() - np.log(fit_size(rate)))
        return {"size": np.array([fit_size(growth_rate)]), "growth": np.array([growth_rate])}

    boundaries = prior.times.get("size") or coalescence_ages[group_ends[:-1].astype(np.intp) - 1]
    # The size is the slope of the cumulative exposure against the cumulative number of coalescences.
    exposures = np.append(0, np.cumsum(pair_counts * np.diff(event_ages)))
    exposures = np.append(0, np.interp(coalescence_ages, event_ages, exposures))
    ends = np.r_[0, np.searchsorted(coalescence_ages, boundaries, "right"), taxon_count - 1]
    margins = np.maximum(_POOLED_COALESCENCES - np.diff(ends) + 1, 0) // 2
    first, last = np.maximum(ends[:-1] - margins, 0), np.minimum(ends[1:] + margins, taxon_count - 1)
    return {"size": (exposures[last] - exposures[first]) / (last - first)}
