"""The posterior of the quantity that a tree prior reports through time, such as the population size."""

from dataclasses import dataclass

import numpy as np

from mcmcmc.diagnostics.series import FloatArray
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.spec.analysis import TreePrior
from mcmcmc.summary.ages import DatedTrees

_CURVE_POINT_COUNT = 101


@dataclass(frozen=True, eq=False)
class CurveSummary:
    """The posterior `median` and central 95% interval, `low` to `high`, at each of `ages`. `name` is the curve's."""

    name: str
    ages: FloatArray
    median: FloatArray
    low: FloatArray
    high: FloatArray


def summarize_curve(prior: TreePrior, dated_trees: DatedTrees) -> CurveSummary | None:
    """Return the curve of `prior` from the present to the root's median age, or None if it has no curve."""
    spec = get_tree_prior(prior.kind).curve
    if spec is None:
        return None
    ages = np.linspace(0, np.median(dated_trees.ages[:, -1]), _CURVE_POINT_COUNT)
    low, median, high = np.quantile(compute_curves(prior, dated_trees, ages), [0.025, 0.5, 0.975], axis=0)
    return CurveSummary(spec.name, ages, median, low, high)


def compute_curves(prior: TreePrior, dated_trees: DatedTrees, ages: FloatArray) -> FloatArray:
    """Return the curve of `prior` for each of `dated_trees` at `ages`, as [tree, age]."""
    spec = get_tree_prior(prior.kind).curve
    assert spec is not None
    return spec.compute(prior, dated_trees.values, dated_trees.ages[:, dated_trees.taxon_count :], ages)
