"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

The largest weights are replaced by the quantiles of a generalized Pareto distribution fitted to them. Its shape k
measures their reliability: a weighted mean has 1/k finite moments. The tests compare the results with ArviZ.
"""

import math
from dataclasses import dataclass

import numpy as np

from mcmcmc.diagnostics.series import FloatArray

MAX_PARETO_K = 0.7
MIN_WEIGHTED_ESS = 25
_PRIOR_K, _PRIOR_DRAW_COUNT = 0.5, 10


@dataclass(frozen=True, eq=False)
class ImportanceWeights:
    """Smoothed weights whose `values` sum to 1, with the fitted shape `pareto_k` and the ESS before weighting."""

    values: FloatArray
    pareto_k: float
    unweighted_ess: float

    @property
    def weighted_ess(self) -> float:
        return self.unweighted_ess / float(len(self.values) * self.values @ self.values)

    @property
    def is_reliable(self) -> bool:
        """Whether the weighted ESS is large enough, and `pareto_k` is under a limit that is lower for small samples."""
        return self.weighted_ess >= MIN_WEIGHTED_ESS and self.pareto_k <= min(
            MAX_PARETO_K, 1 - 1 / math.log10(self.unweighted_ess)
        )


def compute_psis_weights(log_ratios: FloatArray, efficiency: float = 1.0) -> ImportanceWeights:
    """Smooth the weights exp(`log_ratios`), of which there must be at least 25. `efficiency` is the ESS per sample."""
    sample_count, weights = len(log_ratios), np.exp(log_ratios - log_ratios.max())
    tail_size = int(min(sample_count / 5, 3 * math.sqrt(sample_count / efficiency)))
    order = np.argsort(weights)
    tail, cutoff = order[-tail_size:], weights[order[-tail_size - 1]]
    excess = weights[tail] - cutoff
    if excess[int(tail_size / 4 + 0.5) - 1] > 1e-300:
        pareto_k, scale = _fit_pareto(excess)
        survival = 1 - (np.arange(tail_size) + 0.5) / tail_size
        weights[tail] = np.minimum(cutoff + scale * np.expm1(-pareto_k * np.log(survival)) / pareto_k, 1)
    else:
        # The tail is tied: either the weights take only a few values, or all but a few have underflowed.
        pareto_k = -math.inf if cutoff > 1e-100 else math.inf
    return ImportanceWeights(weights / weights.sum(), pareto_k, float(sample_count * efficiency))


def _fit_pareto(excess: FloatArray) -> tuple[float, float]:
    """Return the generalized Pareto shape and scale of the sorted values `excess` (Zhang and Stephens 2009).

    The parameter theta = -shape / scale is averaged over a grid, weighted by its profile likelihood.
    """
    tail_size = len(excess)
    grid_size, quartile = 30 + math.isqrt(tail_size), excess[int(tail_size / 4 + 0.5) - 1]
    grid = 1 / excess[-1] + (1 - np.sqrt(grid_size / (np.arange(grid_size) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-np.outer(grid, excess)).mean(axis=1)
    profile = tail_size * (np.log(-grid / shapes) - shapes - 1)
    theta = float(np.average(grid, weights=np.exp(profile - profile.max())))
    shape = float(np.log1p(-theta * excess).mean())
    return (tail_size * shape + _PRIOR_DRAW_COUNT * _PRIOR_K) / (tail_size + _PRIOR_DRAW_COUNT), -shape / theta
