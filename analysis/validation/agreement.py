"""Statistics for comparing two samplers' draws, and reference split frequencies. Draws are arrays [run, draw]."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from mcmcmc.diagnostics.series import compute_psrf_and_ess

FAMILYWISE_ERROR_RATE = 0.01


def read_reference_splits(path: Path) -> tuple[list[str], dict[str, float]]:
    """Return the taxa of a .splits.tsv file, and each split's frequency by its mask of one "0" or "1" per taxon."""
    header, *rows = (line.split("\t") for line in path.read_text().splitlines())
    return header[1].split(), {mask: float(frequency) for frequency, mask in rows}


def compute_bulk_ess(draws: np.ndarray) -> float:
    """Return the bulk ESS of `draws`. It is small if the runs disagree."""
    return float(compute_psrf_and_ess(draws[np.newaxis])[1, 0])


def compute_mean_z_score(first: np.ndarray, second: np.ndarray) -> float:
    """Return the difference between the means of two sets of draws, in Monte Carlo standard errors."""
    variance = sum(draws.var() / compute_bulk_ess(draws) for draws in (first, second))
    return (first.mean() - second.mean()) / np.sqrt(variance)


def compute_distribution_z_scores(first: np.ndarray, second: np.ndarray) -> list[float]:
    """Return the z-scores of the differences in location and in spread, after rank-normalizing the pooled draws."""
    normalized = stats.norm.ppf(stats.rankdata(np.append(first, second)) / (first.size + second.size + 1))
    groups = normalized[: first.size].reshape(first.shape), normalized[first.size :].reshape(second.shape)
    return [compute_mean_z_score(*groups), compute_mean_z_score(*((group - group.mean()) ** 2 for group in groups))]


def compute_z_limit(comparison_count: int, distribution=stats.norm) -> float:
    """Return the two-sided Bonferroni limit for `comparison_count` scores at `FAMILYWISE_ERROR_RATE`."""
    return distribution.isf(FAMILYWISE_ERROR_RATE / 2 / comparison_count)


def report_z_scores(z_scores: Sequence[float]) -> bool:
    """Print the largest of `z_scores` and its limit, and return whether it is below the limit."""
    largest, limit = np.abs(z_scores).max(), compute_z_limit(len(z_scores))
    print(f"The largest of {len(z_scores)} differences is {largest:.1f} standard errors. The limit is {limit:.1f}.")
    return bool(largest < limit)


def compute_node_depths(parents: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return each node's distance from the root, [tree, node], given `parents` and `lengths` [tree, branch]."""
    tree_count, branch_count = parents.shape
    depths = np.zeros((tree_count, branch_count + 1))
    for node in reversed(range(branch_count)):
        depths[:, node] = depths[np.arange(tree_count), parents[:, node]] + lengths[:, node]
    return depths
