"""Branch lengths by split, from one pass over the sampled trees."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mcmcmc.diagnostics.sample_statistics import SampleStatistics
from mcmcmc.diagnostics.series import FloatArray
from mcmcmc.diagnostics.split_table import IndexedTrees
from mcmcmc.samples import Posterior
from mcmcmc.summary.parameters import compute_median_and_hpd

_MAX_BUFFERED_LENGTHS = 2_000_000


@dataclass(frozen=True, eq=False)
class BranchLengths:
    """Statistics of each split's branch length, over the `tree_counts` trees that contain it. `hpd95` is [split, 2].

    If there are more than `_MAX_BUFFERED_LENGTHS` lengths, medians and intervals come from evenly spaced trees.
    """

    tree_counts: NDArray[np.int64]
    mean: FloatArray
    variance: FloatArray
    median: FloatArray
    hpd95: FloatArray
    psrf: FloatArray


def iter_retained_trees(posterior: Posterior, statistics: SampleStatistics) -> Iterator[tuple[int, IndexedTrees]]:
    """Yield batches of the trees after burn-in, each with the index of its run."""
    for index, (run, start) in enumerate(zip(posterior.runs, statistics.burn_in, strict=True)):
        for trees in run.trees(start):
            for batch in statistics.history.table.index_trees(trees, add_missing=False):
                yield index, batch


def summarize_branch_lengths(
    posterior: Posterior, statistics: SampleStatistics, splits: NDArray[np.int64]
) -> BranchLengths:
    """Return the statistics of the branch lengths of the split ids `splits`, after burn-in."""
    split_count = len(splits)
    # All other splits map to one extra row, and so does ABSENT, which indexes the last item.
    rows = np.full(statistics.history.table.size + 1, split_count, np.int32)
    rows[splits] = np.arange(split_count)
    stride = (
        1
        + sum(map(len, statistics.retained_values))
        * min(split_count, 2 * len(statistics.taxa))
        // _MAX_BUFFERED_LENGTHS
    )
    moments = np.zeros((3, len(posterior.runs), split_count + 1))
    buffered_rows, buffered_lengths, tree_count = [], [], 0
    for run, batch in iter_retained_trees(posterior, statistics):
        row, lengths = rows[batch.splits], batch.lengths.astype(np.float64).ravel()
        flat_rows = row.ravel().astype(np.intp)
        moments[:, run] += [np.bincount(flat_rows, weights, split_count + 1) for weights in (None, lengths, lengths**2)]
        subsample = slice(-tree_count % stride, None, stride)
        is_selected = row[subsample] < split_count
        buffered_rows.append(row[subsample][is_selected])
        buffered_lengths.append(batch.lengths[subsample][is_selected])
        tree_count += len(row)

    tree_counts, mean, variance = _compute_moments(moments.sum(axis=1)[:, :split_count])
    # numpy sorts 16-bit integers in linear time.
    row = np.concatenate(buffered_rows).astype(np.min_scalar_type(split_count))
    sorted_lengths = np.concatenate(buffered_lengths)[np.argsort(row, kind="stable")].astype(np.float64)
    groups = np.split(sorted_lengths, np.cumsum(np.bincount(row, minlength=split_count))[:-1])
    order_statistics = np.array([compute_median_and_hpd(group) for group in groups])
    median = np.where(np.isnan(order_statistics[:, 0]), mean, order_statistics[:, 0])
    psrf = _compute_length_psrf(moments[..., :split_count])
    return BranchLengths(tree_counts.astype(np.int64), mean, variance, median, order_statistics[:, 1:], psrf)


def _compute_moments(sums: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return counts, means and variances from `sums`, whose first axis has the sums of the powers 0, 1 and 2."""
    count, total, squares = sums
    with np.errstate(divide="ignore", invalid="ignore"):
        return count, total / count, np.maximum(0, squares - total**2 / count) / (count - 1)


def _compute_length_psrf(sums: FloatArray) -> FloatArray:
    """Return the classical PSRF from `sums`, [power, run, split]. It is NaN without two runs of two lengths each."""
    count, mean, variance = _compute_moments(sums)
    if len(count) < 2:
        return np.full(count.shape[1], np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(1 - 1 / count.mean(axis=0) + mean.var(axis=0, ddof=1) / variance.mean(axis=0))
