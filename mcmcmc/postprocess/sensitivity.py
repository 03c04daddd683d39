"""Prior sensitivity analysis by power-scaling (Kallioinen, Paananen, Bürkner and Vehtari 2023).

Raising a prior p to the power a reweights each sample by p^(a - 1). A quantity's sensitivity is the rate at which its
distribution changes with log2(a) at a = 1, which involves no large weights. Means at other powers do involve them, and
are reported only where the Pareto-smoothed weights are reliable.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mcmcmc.diagnostics.series import FloatArray, compute_psrf_and_ess, is_constant
from mcmcmc.postprocess.psis import ImportanceWeights, compute_psis_weights
from mcmcmc.postprocess.top_level_priors import ScalablePrior, UnassessedPrior, iter_top_level_priors
from mcmcmc.spec.analysis import Analysis
from mcmcmc.summary.summary import Summary

POWERS = (0.5, 2.0)
SENSITIVITY_THRESHOLD = 0.05
"""Applies to a parameter's cumulative Jensen-Shannon distance, or a probability's change, per doubling of the power."""
MIN_SAMPLES = 200
_MAX_SUBSAMPLE_SIZE, _MIN_SUBSAMPLE_SIZE, _TARGET_VALUE_COUNT = 8000, 1000, 2_000_000
_BATCH_COUNT = 32
_FAMILYWISE_ERROR_RATE = 0.05


@dataclass(frozen=True)
class MeanEstimate:
    """A posterior `mean` and its Monte Carlo standard `error`."""

    mean: float
    error: float


@dataclass(frozen=True)
class SensitiveQuantity:
    """A parameter, or the probability of a split or a model, that is sensitive to a prior.

    `scaled_means` has its mean at each of `POWERS`, or None where the weights are unreliable.
    """

    name: str
    is_probability: bool
    sensitivity: float
    mean: MeanEstimate
    scaled_means: tuple[MeanEstimate | None, ...]


@dataclass(frozen=True, eq=False)
class PowerScalingResult:
    """The `weights` of one `prior` at each of `POWERS`, and its `sensitive_quantities`, most sensitive first."""

    prior: ScalablePrior
    weights: tuple[ImportanceWeights, ...]
    sensitive_quantities: tuple[SensitiveQuantity, ...]


@dataclass(frozen=True, eq=False)
class PriorSensitivity:
    """The `results` for all priors. `columns` holds, by name, the evenly spaced samples that the weights refer to."""

    columns: dict[str, FloatArray]
    results: tuple[PowerScalingResult, ...]
    unassessed: tuple[UnassessedPrior, ...]

    @property
    def sample_count(self) -> int:
        return len(self.columns["log_prior"])


def assess_prior_sensitivity(summary: Summary, analysis: Analysis) -> PriorSensitivity:
    """Power-scale each top-level prior of `analysis`. `summary` must have at least `MIN_SAMPLES` after burn-in."""
    statistics = summary.statistics
    values_per_sample = len(statistics.columns) + len(summary.indicator_rows) // 4
    runs, rows, split_indicators = summary.subsample_split_indicators(
        min(_MAX_SUBSAMPLE_SIZE, max(_MIN_SUBSAMPLE_SIZE, _TARGET_VALUE_COUNT // values_per_sample))
    )
    values = np.concatenate([item[rows[runs == run]] for run, item in enumerate(statistics.values)])
    columns = dict(zip((column.name for column in statistics.columns), np.ascontiguousarray(values.T), strict=True))
    quantities = _PosteriorQuantities(summary, columns, split_indicators.T)
    results, unassessed = [], []
    for prior in iter_top_level_priors(analysis, columns):
        if isinstance(prior, UnassessedPrior):
            unassessed.append(prior)
        elif not np.isfinite(prior.log_density).all() or is_constant(prior.log_density):
            unassessed.append(UnassessedPrior(prior.name, "Its density is the same in every sample, or is not finite"))
        else:
            efficiency = min(1.0, compute_psrf_and_ess(prior.log_density[None, None])[1, 0] / len(values))
            weights = tuple(compute_psis_weights((power - 1) * prior.log_density, efficiency) for power in POWERS)
            sensitive = sorted(
                quantities.find_sensitive(prior.log_density, weights), key=lambda item: -item.sensitivity
            )
            results.append(PowerScalingResult(prior, weights, tuple(sensitive)))
    return PriorSensitivity(columns, tuple(results), tuple(unassessed))


def estimate_weighted_mean(values: FloatArray, weights: FloatArray) -> MeanEstimate:
    """Return the mean of `values` under `weights` that sum to 1. The error is by batch means."""
    mean = float(weights @ values)
    batch_sums = np.add.reduceat(weights * (values - mean), _compute_batch_bounds(len(values))[:-1])
    return MeanEstimate(mean, math.sqrt(batch_sums @ batch_sums * _BATCH_COUNT / (_BATCH_COUNT - 1)))


def compute_distance_gradient(values: FloatArray, log_density: FloatArray) -> float:
    """Return the derivative by log2(a) of the cumulative Jensen-Shannon distance, in the larger of its two directions.

    `values` and the prior's `log_density` are [sample]. At a = 1 + e, the distribution function P becomes P + eC, where
    C is the cumulative sum of the centered log density. To second order the divergence is the integral of (eC)^2 / (4 P
    ln 2), and it is normalized by the integral of 2P.
    """
    order = np.argsort(values)
    widths, change = np.diff(values[order]), np.cumsum(log_density[order] - log_density.mean())[:-1] / len(values)
    cdf = np.arange(1, len(values)) / len(values)
    return max(
        math.sqrt(math.log(2) / 8 * (widths @ (change**2 / cumulative)) / (widths @ cumulative))
        for cumulative in (cdf, 1 - cdf)
    )


def _compute_batch_bounds(sample_count: int) -> list[int]:
    return [batch * sample_count // _BATCH_COUNT for batch in range(_BATCH_COUNT + 1)]


class _PosteriorQuantities:
    """The quantities that may be sensitive to a prior: the parameters that vary, followed by the events that vary."""

    def __init__(self, summary: Summary, columns: dict[str, FloatArray], splits: np.ndarray) -> None:
        parameters, events = [], []
        for column in summary.statistics.columns:
            values = columns[column.name]
            if column.levels:
                events += [(f"{column.name} = {name}", values == level) for level, name in enumerate(column.levels)]
            elif column.kind != "term" and column.name not in ("log_likelihood", "log_prior"):
                parameters += [(column.name, values)] if np.isfinite(values).all() and not is_constant(values) else []
        events += [
            (summary.splits.format_label(row), indicators)
            for row, indicators in zip(summary.indicator_rows.tolist(), splits, strict=True)
            if not indicators.all()
        ]
        self._parameters, self._events = (
            parameters,
            [(name, indicators) for name, indicators in events if 0 < indicators.mean() < 1],
        )
        # Ranks and their absolute values detect a shift in location or in spread, even with heavy tails.
        ranks = [np.searchsorted(np.sort(values), values) / len(values) - 0.5 for _, values in parameters]
        scores = [*ranks, *map(np.abs, ranks), *(indicators for _, indicators in self._events)]
        self._scores = np.array(scores, np.float32).reshape(len(scores), splits.shape[1])
        self._scores -= self._scores.mean(axis=1, keepdims=True)

    def find_sensitive(
        self, log_density: FloatArray, weights: tuple[ImportanceWeights, ...]
    ) -> Iterator[SensitiveQuantity]:
        """Yield the quantities that are sensitive to the prior with this `log_density`, [sample].

        A steep prior amplifies random correlations, so a quantity's shift must also exceed its Monte Carlo error.
        """
        from scipy.special import stdtrit

        centered, bounds = (
            (log_density - log_density.mean()).astype(np.float32),
            _compute_batch_bounds(len(log_density)),
        )
        batch_slopes = np.array(
            [self._scores[:, start:end] @ centered[start:end] / (end - start) for start, end in pairwise(bounds)]
        )
        slopes, errors = batch_slopes.mean(axis=0), batch_slopes.std(axis=0, ddof=1) / math.sqrt(_BATCH_COUNT)
        is_significant = np.abs(slopes) > errors * stdtrit(
            _BATCH_COUNT - 1, 1 - _FAMILYWISE_ERROR_RATE / 2 / max(1, len(slopes))
        )
        parameter_count = len(self._parameters)
        candidates = [
            (*self._parameters[row], False, compute_distance_gradient(self._parameters[row][1], log_density))
            for row in np.flatnonzero(
                is_significant[:parameter_count] | is_significant[parameter_count : 2 * parameter_count]
            )
        ]
        candidates += [
            (*self._events[row], True, math.log(2) * abs(float(slopes[2 * parameter_count + row])))
            for row in np.flatnonzero(is_significant[2 * parameter_count :])
        ]
        for name, values, is_probability, sensitivity in candidates:
            if sensitivity >= SENSITIVITY_THRESHOLD:
                mean = estimate_weighted_mean(values, np.full(len(values), 1 / len(values)))
                scaled_means = tuple(
                    estimate_weighted_mean(values, power_weights.values) if power_weights.is_reliable else None
                    for power_weights in weights
                )
                yield SensitiveQuantity(name, is_probability, sensitivity, mean, scaled_means)
