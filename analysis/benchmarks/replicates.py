"""The measurements of one benchmark replicate, and the efficiency and agreement of sets of replicates."""

import json
import re
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
from scipy import stats

from analysis.validation.agreement import compute_z_limit
from mcmcmc.diagnostics.series import compute_psrf_and_ess
from mcmcmc.samples import Posterior

REPLICATES_FILE = "replicates.json"


@dataclass
class Replicate:
    """One run after burn-in.

    `split_frequencies` is keyed by a hash of each split's taxon names. `means` and `bulk_ess` are keyed by the names of
    the continuous columns.
    """

    cpu_seconds: float
    tree_count: int
    split_frequencies: dict[str, float]
    means: dict[str, float]
    bulk_ess: dict[str, float]


def save_replicates(directory: Path, replicates: list[Replicate]) -> None:
    (directory / REPLICATES_FILE).write_text(json.dumps(list(map(astuple, replicates))))


def load_replicates(directory: Path) -> list[Replicate]:
    return [Replicate(*fields) for fields in json.loads((directory / REPLICATES_FILE).read_text())]


def _normalize_column_names(names: list[str]) -> list[str]:
    """Give both programs' columns the same names. MrBayes numbers the partitions that mcmcmc names, in their order."""
    partitions = list(dict.fromkeys(name.partition(".")[2] for name in names if "." in name))
    numbered = (re.sub(r"\.(.+)", lambda match: f"{{{partitions.index(match[1]) + 1}}}", name) for name in names)
    return [re.sub(r"^pi\((\w+)\)", r"freq_\1", re.sub(r"^m{", "rate_multiplier{", name)).lower() for name in numbered]


def _make_taxon_keys(taxa: list[str]) -> np.ndarray:
    """Return a random key for each name, whatever their order. A split's hash is the smaller XOR of its two sides."""
    name_ranks = np.argsort(np.argsort([name.replace(" ", "_") for name in taxa]))
    return np.random.default_rng(0).integers(2**63, size=len(taxa), dtype=np.uint64)[name_ranks]


def measure_replicate(posterior: Posterior, run_index: int, burn_in: int, cpu_seconds: float) -> Replicate:
    """Summarize run `run_index` of `posterior` without its first `burn_in` samples."""
    taxon_keys, hash_blocks = _make_taxon_keys(list(posterior.taxa)), []
    for trees in posterior.runs[run_index].trees(burn_in):
        clade_hashes = np.zeros((trees.parents.shape[1] + 1, len(trees.parents)), np.uint64)
        clade_hashes[: len(taxon_keys)] = taxon_keys[:, np.newaxis]
        for node, parents in enumerate(trees.parents.T):
            clade_hashes[parents, np.arange(len(parents))] ^= clade_hashes[node]
        hash_blocks.append(np.minimum(clade_hashes, clade_hashes ^ clade_hashes[-1])[len(taxon_keys) : -1].T)
    tree_count = sum(map(len, hash_blocks))
    split_hashes, split_counts = np.unique(np.concatenate(hash_blocks), return_counts=True)
    values = posterior.runs[run_index].values[burn_in:]
    column_indices = [
        index
        for index, column in enumerate(posterior.columns)
        if column.kind == "continuous" and column.name != "log_prior" and np.ptp(values[:, index]) > 0
    ]
    names = _normalize_column_names([posterior.columns[index].name for index in column_indices])
    return Replicate(
        cpu_seconds,
        tree_count,
        dict(zip(map(str, split_hashes.tolist()), (split_counts / tree_count).tolist(), strict=True)),
        dict(zip(names, values[:, column_indices].mean(axis=0).tolist(), strict=True)),
        dict(zip(names, compute_psrf_and_ess(values[:, column_indices].T[:, np.newaxis])[1].tolist(), strict=True)),
    )


def measure_mrbayes_replicate(posterior: Posterior, cpu_seconds: float) -> Replicate:
    """Summarize a single run of MrBayes without its default burn-in of 25%."""
    return measure_replicate(posterior, 0, len(posterior.runs[0].values) // 4, cpu_seconds)


def hash_splits(taxa: list[str], frequencies: dict[str, float]) -> dict[str, float]:
    """Key `frequencies` by split hash. Its present keys are masks of one "0" or "1" for each of `taxa`."""
    taxon_keys = _make_taxon_keys(taxa)
    return {
        str(min(np.bitwise_xor.reduce(taxon_keys[[bit == side for bit in mask]]) for side in "01")): frequency
        for mask, frequency in frequencies.items()
    }


def _tabulate_frequencies(*groups: list[dict[str, float]]) -> list[np.ndarray]:
    """Return an array [member, split] for each of `groups`, over the union of their splits."""
    splits = sorted({split for group in groups for member in group for split in member})
    return [np.array([[member.get(split, 0.0) for split in splits] for member in group]) for group in groups]


def compute_tree_ess_rates(
    replicates: list[Replicate], reference: dict[str, float] | None, resample_count: int = 2000
) -> np.ndarray:
    """Return effective trees per CPU second: the estimate first, then `resample_count` bootstrap values.

    The effective number of trees is sum p (1 - p) over the mean squared error of a replicate's split frequencies.
    Without `reference` frequencies, p is the mean over `replicates`, and the errors get Bessel's correction.
    """
    members = [replicate.split_frequencies for replicate in replicates]
    frequencies, reference_table = _tabulate_frequencies(members, [reference or {}])
    count, truth = len(replicates), reference_table[0] if reference else frequencies.mean(axis=0)
    squared_errors = ((frequencies - truth) ** 2).sum(axis=1) * (1 if reference else count / (count - 1))
    resamples = np.vstack([np.arange(count), np.random.default_rng(0).integers(count, size=(resample_count, count))])
    cpu_seconds = np.mean([replicate.cpu_seconds for replicate in replicates])
    return (truth * (1 - truth)).sum() / squared_errors[resamples].mean(axis=1) / cpu_seconds


def compute_min_ess_rate(replicates: list[Replicate]) -> float:
    """Return the smallest bulk ESS per CPU second of any column that all `replicates` have."""
    names = set.intersection(*(set(replicate.bulk_ess) for replicate in replicates))
    cpu_seconds = sum(replicate.cpu_seconds for replicate in replicates)
    return min(sum(replicate.bulk_ess[name] for replicate in replicates) / cpu_seconds for name in names)


def _compare_means(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the differences between the column means of two arrays [replicate, column], and their z-scores."""
    differences = first.mean(axis=0) - second.mean(axis=0)
    variances = sum(table.var(axis=0, ddof=1) / len(table) for table in (first, second))
    return differences, differences / np.sqrt(variances + 1e-300)


AGREEMENT_HEADER = "Largest split difference | Largest z-score: splits | Means | Limit"


def format_agreement(mcmcmc_replicates: list[Replicate], mrbayes_replicates: list[Replicate]) -> str:
    """Return the table cells under `AGREEMENT_HEADER`, for the splits with frequencies between 0.05 and 0.95."""
    groups = mcmcmc_replicates, mrbayes_replicates
    tables = _tabulate_frequencies(*([replicate.split_frequencies for replicate in group] for group in groups))
    pooled = (tables[0].mean(axis=0) + tables[1].mean(axis=0)) / 2
    differences, split_scores = np.abs(
        _compare_means(*(table[:, (pooled > 0.05) & (pooled < 0.95)] for table in tables))
    )
    names = sorted(set.intersection(*(set(replicate.means) for group in groups for replicate in group)))
    means = (np.array([[replicate.means[name] for name in names] for replicate in group]) for group in groups)
    mean_scores = np.abs(_compare_means(*means)[1])
    limit = compute_z_limit(len(differences) + len(names), stats.t(min(map(len, groups)) - 1))
    return (
        f"{differences.max(initial=0):.3f} | {split_scores.max(initial=0):.1f} of {len(differences)} | "
        f"{mean_scores.max():.1f} of {len(names)} ({names[mean_scores.argmax()]}) | {limit:.1f}"
    )
