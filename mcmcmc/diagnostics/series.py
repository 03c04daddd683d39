"""Rank-normalized split PSRF, bulk ESS and tail ESS (Vehtari et al. 2021), as ArviZ computes them.

Importing ArviZ takes longer than all the diagnostics of a short job, so only the tests use it, as a reference. Arrays
of `draws` are [column, run, draw].
"""

from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]

_VALUES_PER_CHUNK = 1 << 16
_BATCHES_PER_RUN = 8


def select_spaced_indices(length: int, count: int) -> NDArray[np.int64]:
    """Return at most `count` evenly spaced indices into a series of `length` items."""
    count = min(length, count)
    return np.arange(count) * length // max(1, count)


def stack_runs(runs: Sequence[FloatArray], limit: int | None = None) -> FloatArray:
    """Return equally many evenly spaced draws, at most `limit`, from each of `runs`, which are [sample, column]."""
    min_length = min(len(run) for run in runs)
    draws = [run[select_spaced_indices(len(run), min(min_length, limit or min_length))] for run in runs]
    return np.ascontiguousarray(np.transpose(draws, (2, 0, 1)))


def is_constant(draws: FloatArray) -> NDArray[np.bool_]:
    """Return whether the values along the last axis of `draws` differ by no more than rounding error."""
    low, high = draws.min(axis=-1), draws.max(axis=-1)
    with np.errstate(invalid="ignore"):
        return np.isfinite(high - low) & (high - low <= 1e-13 * np.abs(high))


def compute_autocovariance(deviations: FloatArray, weights: FloatArray, lag_count: int | None = None) -> FloatArray:
    """Return the autocovariance of `deviations`, [..., run, draw], as [..., lag], summed over runs with `weights`.

    `lag_count` limits the number of lags, which by default is the number of draws.
    """
    length = deviations.shape[-1]
    lag_count = min(length, lag_count or length)
    # A multiple of a large power of two, at which the transform is fast.
    step = 1 << max(0, length.bit_length() - 3)
    padded_length = -(-(length + lag_count) // step) * step
    spectrum = np.fft.rfft(deviations, padded_length)
    power = np.einsum("...rf,r->...f", spectrum.real**2 + spectrum.imag**2, weights)
    return np.fft.irfft(power, padded_length)[..., :lag_count] / length


def compute_batch_variance_ratio(draws: FloatArray) -> FloatArray:
    """Return each column's variance of batch means over its total variance, which is high if it mixes slowly.

    It is a cheap proxy for 1 / ESS. It is 0 for a column that is constant or has a non-finite value.
    """
    batch_length = max(1, draws.shape[2] // _BATCHES_PER_RUN)
    batch_count = draws.shape[2] // batch_length
    batches = draws[..., : batch_count * batch_length].reshape(*draws.shape[:2], batch_count, batch_length)
    with np.errstate(all="ignore"):
        return np.nan_to_num(batches.mean(axis=3).var(axis=(1, 2)) / draws.var(axis=(1, 2)), posinf=0)


def compute_psrf_and_ess(draws: FloatArray) -> FloatArray:
    """Return the PSRF, bulk ESS and tail ESS of `draws`, as [statistic, column].

    They are NaN for a column that is constant or has a non-finite value, and with fewer than 4 draws per run.
    """
    result = np.full((3, len(draws)), np.nan)
    if draws.shape[2] >= 4:
        pooled = draws.reshape(len(draws), draws.shape[1] * draws.shape[2])
        defined_columns = np.flatnonzero(np.isfinite(pooled).all(axis=1) & ~is_constant(pooled))
        chunk_size = max(1, _VALUES_PER_CHUNK // pooled.shape[1])
        for start in range(0, len(defined_columns), chunk_size):
            columns = defined_columns[start : start + chunk_size]
            result[:, columns] = _compute_chunk_psrf_and_ess(draws[columns])
    return result


def _compute_chunk_psrf_and_ess(draws: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    half_length = draws.shape[2] // 2
    halves = np.concatenate((draws[..., :half_length], draws[..., -half_length:]), axis=1)
    sorted_draws = np.sort(draws.reshape(len(draws), -1))
    low, high = (sorted_draws[:, int(quantile * (sorted_draws.shape[1] - 1)), None, None] for quantile in (0.05, 0.95))
    scores, median = _rank_normalize(halves)
    folded_scores, _ = _rank_normalize(np.abs(halves - median))
    return (
        np.fmax(compute_psrf(scores), compute_psrf(folded_scores)),
        _compute_ess(scores),
        np.minimum(_compute_ess(halves <= low), _compute_ess(halves <= high)),
    )


@lru_cache(maxsize=2)
def _make_normal_score_table(draw_count: int) -> FloatArray:
    """Return the normal score of each rank 1, 1.5, 2, ..., `draw_count`.

    For 40,000 draws this takes 8 ms, whereas importing `scipy.special` for `ndtri` takes 40 ms.
    """
    quantiles = (1 + np.arange(draw_count) / 2 - 3 / 8) / (draw_count + 1 / 4)
    lower_scores = np.fromiter(map(NormalDist().inv_cdf, quantiles.tolist()), np.float64, draw_count)
    return np.concatenate((lower_scores, -lower_scores[-2::-1]))


def _rank_normalize(draws: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the normal scores of `draws` within each column, with ties at their mean rank, and the columns' medians.

    `scipy.stats.rankdata` is not used: it takes 0.6 s to import, and with `ndtri` is 3.5 times slower than this.
    """
    pooled = draws.reshape(len(draws), -1)
    draw_count = pooled.shape[1]
    order = (np.argsort(pooled) + draw_count * np.arange(len(draws))[:, None]).ravel()
    sorted_draws = pooled.ravel()[order]
    starts_tie = np.append(True, sorted_draws[1:] != sorted_draws[:-1])
    starts_tie[::draw_count] = True
    tie_starts = np.flatnonzero(starts_tie)
    tie_sizes = np.diff(tie_starts, append=len(sorted_draws))
    scores = np.empty(len(sorted_draws))
    scores[order] = np.repeat(
        _make_normal_score_table(draw_count)[2 * (tie_starts % draw_count) + tie_sizes - 1], tie_sizes
    )
    median = (sorted_draws[(draw_count - 1) // 2 :: draw_count] + sorted_draws[draw_count // 2 :: draw_count]) / 2
    return scores.reshape(draws.shape), median[:, None, None]


def compute_psrf(draws: FloatArray) -> FloatArray:
    """Return each column's potential scale reduction factor (Gelman and Rubin 1992) for `draws` as they are."""
    length = draws.shape[2]
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = draws.mean(axis=2).var(axis=1, ddof=1) / draws.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(ratio + (length - 1) / length)


def _compute_ess(draws: FloatArray | NDArray[np.bool_]) -> FloatArray:
    """Return each column's ESS by Geyer's initial monotone sequence. Variance between runs counts as correlation."""
    _, run_count, length = draws.shape
    means = draws.mean(axis=2)
    covariance = compute_autocovariance(draws - means[..., None], np.full(run_count, 1 / run_count))
    variance = covariance[:, :1] + means.var(axis=1, ddof=1, keepdims=True)
    is_variable = variance > 0
    correlation = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / np.where(is_variable, variance, 1)
    correlation[:, 0] = 1
    last_pair = max(0, (length - 3) // 2)
    even_lags = correlation[:, : 2 * last_pair + 1 : 2]
    pairs = even_lags + correlation[:, 1 : 2 * last_pair + 2 : 2]
    is_included = np.logical_and.accumulate(pairs[:, :last_pair] > 0, axis=1)
    end_index = np.arange(len(draws)), is_included.sum(axis=1)
    autocorrelation_time = 2 * (np.minimum.accumulate(pairs[:, :last_pair], axis=1) * is_included).sum(axis=1) - 1
    autocorrelation_time += np.where(pairs[end_index] >= 0, even_lags[end_index], np.maximum(even_lags[end_index], 0))
    return (
        run_count
        * length
        / np.where(is_variable[:, 0], np.maximum(autocorrelation_time, 1 / np.log10(run_count * length)), 1)
    )
