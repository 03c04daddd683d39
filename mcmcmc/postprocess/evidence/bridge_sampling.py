"""Bennett's (1976) bridge estimator between each pair of adjacent stepping stones, and the error of their sum.

A run's samples are [sample, column]. Columns 2k and 2k + 1 hold the log of the density of stepping stone k + 1 over
that of stepping stone k, evaluated at the states of stepping stones k and k + 1 respectively.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcmcmc.jit.arrays import Floats, Floats2

BURN_IN_FRACTION = 0.2
MIN_SAMPLES = 100
_BATCH_COUNT = 8
"""Batches per run. They are few and long, so that slow drift affects their means."""
_ERROR_BATCH_COUNT = 4
"""Batches per run for the standard error. With many parameters, eight batches of a short run underestimate it."""
_F_TEST_CONFIDENCE = 0.9
_SATURATION_LOG_RATIO = 40.0
_MIN_OVERLAP = 1e-9


@dataclass(frozen=True, eq=False)
class RunEstimate:
    """One run's estimate. `log_ratios` of normalizing constants and `overlaps`, from 0 to 1, are [bridge].

    To first order, the error of the sum of the log ratios is the mean of `influences`, [sample].
    """

    log_ratios: Floats
    overlaps: Floats
    influences: Floats

    @property
    def value(self) -> float:
        """The log marginal likelihood."""
        return float(self.log_ratios.sum())

    @property
    def batch_means(self) -> Floats:
        return np.array([batch.mean() for batch in np.array_split(self.influences, _BATCH_COUNT)])

    @property
    def error(self) -> float:
        """The standard error by batch means, or that of independent samples if larger, as it is with poor overlap."""
        independent_variance = 2 * float((1 / self.overlaps - 1).clip(0).sum()) / len(self.influences)
        quarters = self.batch_means.reshape(_ERROR_BATCH_COUNT, -1).mean(axis=1)
        return math.sqrt(max(float(quarters.var(ddof=1)) / _ERROR_BATCH_COUNT, independent_variance))


@dataclass(frozen=True, eq=False)
class PooledEstimate:
    """The mean of independent `runs`, each of which has its own reference distribution and stepping stones.

    `prior_mass_error` is the standard error of the log normalizing constant of the prior, which all runs share.
    """

    runs: Sequence[RunEstimate]
    prior_mass_error: float = 0.0

    @property
    def value(self) -> float:
        return float(np.mean([run.value for run in self.runs]))

    @property
    def within_error(self) -> float:
        return math.hypot(*(run.error for run in self.runs)) / len(self.runs)

    @property
    def between_error(self) -> float | None:
        """The standard error from the variance between runs, or None for a single run."""
        run_count = len(self.runs)
        return float(np.std([run.value for run in self.runs], ddof=1)) / math.sqrt(run_count) if run_count > 1 else None

    @property
    def error(self) -> float:
        return math.hypot(self.sampling_error, self.prior_mass_error)

    @property
    def sampling_error(self) -> float:
        """The within-run standard error, unless an F test finds the between-run one significantly larger.

        The variance of a few runs is noisy, so always taking the larger of the two would overestimate the error.
        """
        from scipy.special import fdtri

        run_count, within, between = len(self.runs), self.within_error, self.between_error
        threshold = within * math.sqrt(fdtri(run_count - 1, run_count * (_ERROR_BATCH_COUNT - 1), _F_TEST_CONFIDENCE))
        return between if between is not None and between > threshold else within

    @property
    def ess(self) -> float:
        """The effective sample size of the influences in all runs."""
        variances = [(run.influences.var(), run.batch_means.var(ddof=1) / _BATCH_COUNT) for run in self.runs]
        sample_variance, mean_variance = np.mean(variances, axis=0)
        sample_count = len(self.runs[0].influences)
        return len(self.runs) * float(
            min(sample_variance / mean_variance, sample_count) if mean_variance > 0 else sample_count
        )

    @property
    def drift(self) -> float:
        """The absolute difference between the estimates from the runs' first and second halves."""
        first_half, second_half = np.mean([run.batch_means.reshape(2, -1).mean(axis=1) for run in self.runs], axis=0)
        return float(abs(second_half - first_half))


def estimate_marginal_likelihood(samples: Sequence[Floats2]) -> PooledEstimate | None:
    """Return the estimate from each run's `samples`, which include the burn-in, or None if there are too few."""
    if min(map(len, samples)) < MIN_SAMPLES:
        return None
    return PooledEstimate([_estimate_run(rows[int(BURN_IN_FRACTION * len(rows)) :]) for rows in samples])


def _estimate_run(rows: Floats2) -> RunEstimate:
    log_ratios, overlaps, influences = [], [], np.zeros(len(rows))
    for column in range(0, rows.shape[1], 2):
        pair = np.ascontiguousarray(rows[:, column : column + 2].T)
        # A state with density 0 at one of the stepping stones has an infinite log ratio.
        finite = pair[np.isfinite(pair)]
        pair = pair.clip(finite.min() - 2 * _SATURATION_LOG_RATIO, finite.max() + 2 * _SATURATION_LOG_RATIO)
        log_ratios.append(_solve_bennett_equation(pair.ravel()))
        scores = np.tanh((pair - log_ratios[-1]) / 2)
        overlaps.append(max(1 - float((scores**2).mean()), _MIN_OVERLAP))
        influences += scores.sum(axis=0) / overlaps[-1]
    return RunEstimate(np.array(log_ratios), np.array(overlaps), influences)


def _solve_bennett_equation(pooled_log_ratios: Floats) -> float:
    """Return the log ratio at which half of `pooled_log_ratios` are expected to come from the upper stepping stone."""
    from scipy.optimize import brentq

    half_count = len(pooled_log_ratios) // 2
    lower, upper = np.partition(pooled_log_ratios, (half_count - 1, half_count))[half_count - 1 : half_count + 1]
    bracket = lower - _SATURATION_LOG_RATIO, upper + _SATURATION_LOG_RATIO
    return float(brentq(lambda log_ratio: np.tanh((pooled_log_ratios - log_ratio) / 2).sum(), *bracket, xtol=1e-6))
