"""Probabilities of events, such as splits, with their Monte Carlo errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mcmcmc.diagnostics.indicator_trace import IndicatorTrace
from mcmcmc.diagnostics.series import FloatArray, compute_autocovariance

MIN_ASDSF_FREQUENCY = 0.1
_MAX_BLOCKS = 128
_QUARTER_COUNT = 4
_EVENTS_PER_CHUNK = 512


@dataclass(frozen=True, eq=False)
class ProbabilityEstimates:
    """Estimated probabilities of several events. Groups are the runs, or the two halves of a single run."""

    counts: NDArray[np.int64]
    """[run, event]: the number of samples with the event."""
    by_run: FloatArray
    """[run, event]; NaN for a run with no samples."""
    by_group: FloatArray
    """[group, event]: the frequency in each group."""
    probability: FloatArray
    """[event]: the frequency in all runs together."""
    within_error: FloatArray
    """[event]: the standard error from the autocorrelation within runs."""
    between_error: FloatArray
    """[event]: the standard error from the variance between groups."""
    separation: FloatArray
    """[event]: the largest margin by which every quarter of one group exceeds every quarter of another."""
    joint_ess: float | None
    """The ESS of all the events as one vector. None if none of them varies."""

    @property
    def error(self) -> FloatArray:
        """The Monte Carlo standard error: the larger of the within-run and between-run estimates."""
        return np.maximum(self.within_error, self.between_error)


def estimate_probabilities(
    traces: Sequence[IndicatorTrace], starts: Sequence[int], ends: Sequence[int]
) -> ProbabilityEstimates:
    """Estimate each event's probability from the samples `starts[run]:ends[run]` of each run's item in `traces`.

    At least one of these ranges must be non-empty.
    """
    lengths = np.subtract(ends, starts)
    nonempty_runs = np.flatnonzero(lengths).tolist()
    block_count = min(_MAX_BLOCKS, 1 << int(lengths[nonempty_runs].min()).bit_length() - 1)
    block_bounds = np.array(
        [starts[run] + np.arange(block_count + 1) * lengths[run] // block_count for run in nonempty_runs]
    )
    sizes = np.diff(block_bounds)
    group_block_sizes = sizes.reshape(2, -1) if len(nonempty_runs) == 1 and block_count > 1 else sizes
    group_sizes, event_count = group_block_sizes.sum(axis=1), traces[0].event_count

    counts, by_group = np.zeros((len(traces), event_count), np.int64), np.empty((len(group_sizes), event_count))
    within_variance, separation, joint_covariance = np.empty(event_count), np.empty(event_count), np.zeros(block_count)
    for start in range(0, event_count, _EVENTS_PER_CHUNK):
        chunk = slice(start, start + _EVENTS_PER_CHUNK)
        runs = zip(nonempty_runs, block_bounds, strict=True)
        sums = np.stack([np.diff(traces[run].select_events(chunk).count_before(bounds)) for run, bounds in runs], 1)
        counts[nonempty_runs, chunk] = sums.sum(axis=2).T
        covariance = _compute_block_covariance(sums, sizes)
        within_variance[chunk] = _estimate_sum_variance(covariance)
        joint_covariance += covariance.sum(axis=0)
        group_sums = sums.reshape(len(sums), *group_block_sizes.shape)
        by_group[:, chunk] = (group_sums.sum(axis=2) / group_sizes).T
        separation[chunk] = _compute_separation(group_sums, group_block_sizes)

    probability = counts.sum(axis=0) / lengths.sum()
    between_variance = group_sizes @ (by_group - probability) ** 2 / (max(1, len(group_sizes) - 1) * lengths.sum())
    with np.errstate(invalid="ignore"):
        by_run = counts / lengths[:, None]
    return ProbabilityEstimates(
        counts,
        by_run,
        by_group,
        probability,
        np.sqrt(within_variance),
        np.sqrt(between_variance),
        separation,
        _estimate_joint_ess(joint_covariance, probability, int(lengths.sum())),
    )


def compute_asdsf(by_group: FloatArray) -> float | None:
    """Return the average standard deviation of split frequencies, as MrBayes defines it.

    `by_group` is [group, split]. The result is None with one group, or if no split reaches `MIN_ASDSF_FREQUENCY`.
    """
    deviations = list_asdsf_terms(by_group)
    return float(deviations.mean()) if len(deviations) else None


def list_asdsf_terms(by_group: FloatArray) -> FloatArray:
    """Return the standard deviations whose mean is the ASDSF of `by_group`, [group, split]."""
    frequent = by_group[:, by_group.max(axis=0) >= MIN_ASDSF_FREQUENCY]
    return frequent.std(axis=0, ddof=1) if len(frequent) > 1 else np.empty(0)


def _compute_block_covariance(sums: NDArray[np.int64], sizes: NDArray[np.int64]) -> FloatArray:
    """Return the autocovariances, [event, lag], whose sum over positive and negative lags is a probability's variance.

    `sums` is [event, run, block] and `sizes` is [run, block]. Blocks reveal slow switching between peaks, which fast
    noise masks in single samples. Deviations are from the pooled probability, because a run's mean would absorb the
    slowest component of its error.
    """
    run_count, block_count = sizes.shape
    probability = sums.sum(axis=(1, 2), keepdims=True) / sizes.sum()
    return block_count * compute_autocovariance((sums - probability * sizes) / sizes.sum(), np.ones(run_count))


def _estimate_joint_ess(joint_covariance: FloatArray, probability: FloatArray, sample_count: int) -> float | None:
    """Return the ESS of events with this `probability`, [event], whose autocovariances sum to `joint_covariance`.

    For splits, it is the Fréchet correlation ESS under the Robinson-Foulds distance: its correlation at a lag is the
    sum of the events' autocovariances divided by the sum of their variances.
    """
    total_variance = float(probability @ (1 - probability))
    joint_variance = max(float(_estimate_sum_variance(joint_covariance)), total_variance / sample_count)
    return total_variance / joint_variance if total_variance > 0 else None


def _estimate_sum_variance(covariance: FloatArray) -> FloatArray:
    """Sum `covariance`, [..., lag], by Geyer's initial positive sequence. The result is at least its lag-0 value."""
    even_length = covariance.shape[-1] // 2 * 2
    pairs = covariance[..., 0:even_length:2] + covariance[..., 1:even_length:2]
    total = 2 * (pairs * np.logical_and.accumulate(pairs > 0, axis=-1)).sum(axis=-1) - covariance[..., 0]
    return np.maximum(total, covariance[..., 0])


def _compute_separation(sums: NDArray[np.int64], sizes: NDArray[np.int64]) -> FloatArray:
    """Return `ProbabilityEstimates.separation` from `sums`, [event, group, block], and `sizes`, [group, block]."""
    starts = np.unique(np.arange(_QUARTER_COUNT) * sizes.shape[1] // _QUARTER_COUNT)
    quarters = np.add.reduceat(sums, starts, axis=2) / np.add.reduceat(sizes, starts, axis=1)
    return quarters.min(axis=2).max(axis=1) - quarters.max(axis=2).min(axis=1)
