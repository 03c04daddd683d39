"""The report's summary tree, and its tables and figures on the runs' agreement about trees."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcmcmc.diagnostics.series import FloatArray
from mcmcmc.report.numbers import round_for_json
from mcmcmc.summary.ages import NodeAges
from mcmcmc.summary.dating import describe_age
from mcmcmc.summary.summary import AgeSummary, Summary
from mcmcmc.summary.tables import CREDIBLE_LEVELS

_MAX_SCATTER_SPLITS = 3000
_MAX_TABLE_SPLITS = 7
_MAX_TABLE_TAXA = 10
_MAX_TREE_SPACE_TREES = 600
_MAX_CREDIBLE_SET_POINTS = 200
_MIN_LISTED_ERROR = 0.0005
_MIN_LISTED_INSTABILITY = 0.005


def build_consensus_figure(summary: Summary, outgroup: Sequence[str] = ()) -> dict[str, Any]:
    """The data from which tree_viewer.js draws the summary tree of `summary`, rooted on `outgroup`."""
    tree = summary.get_tree_for_outgroup(outgroup)
    lengths, digits = (tree.lengths[:, None], 7) if tree.ages else (np.column_stack([tree.lengths, tree.hpd95]), 4)
    return {
        "taxa": summary.taxa,
        "parents": tree.parents.tolist(),
        "rooted": summary.posterior.rooted,
        "lengths": [[float(f"{length:.{digits}g}") for length in row] for row in lengths]
        if np.isfinite(lengths).all()
        else None,
        "ages": tree.ages and _build_age_annotations(summary, tree.ages),
        "mutations": tree.mutations and [", ".join(mutations) for mutations in tree.mutations],
        "isCollapsible": tree.mutations and tree.find_collapsible_branches().astype(int).tolist(),
        "support": round_for_json(tree.support),
        "error": round_for_json(tree.error),
        "supportByRun": round_for_json(tree.by_run.T, 2),
    }


def _build_age_annotations(summary: Summary, ages: NodeAges) -> dict[str, Any]:
    """For each node of `ages`: its median age and HPD interval, and the lines of its tooltip."""
    rows = np.column_stack([ages.median, ages.hpd95]).tolist()
    lines = [
        [f"Age {describe_age(AgeSummary(median, median, (low, high)), summary.time)}"] for median, low, high in rows
    ]
    for node_lines, rate in zip(lines, () if ages.rates is None else ages.rates, strict=False):
        node_lines += ["Rate {:.3g} (95% HPD {:.3g} to {:.3g})".format(*rate)] if np.isfinite(rate).all() else []
    for node_lines, probability in zip(lines, ages.ancestor_probability, strict=False):
        node_lines += [f"A sampled ancestor with probability {probability:.2f}"] if probability else []
    return {"estimates": [[float(f"{age:.7g}") for age in row] for row in rows], "tooltipLines": lines}


def build_tree_tables(summary: Summary) -> dict[str, Any]:
    """The template context of the tables of splits, topologies and unstable taxa."""
    splits, topologies = summary.splits, summary.topologies
    instability = summary.instability
    internal_support = summary.tree().support[len(summary.taxa) :]
    return {
        "least_precise_splits": [
            {
                "label": splits.format_label(row),
                "probability": splits.probability[row],
                "error": splits.error[row],
                "min_frequency": np.fmin.reduce(splits.by_group[:, row]),
                "max_frequency": np.fmax.reduce(splits.by_group[:, row]),
            }
            for row in _find_least_precise_splits(summary)
        ],
        "unstable_taxa": None
        if instability is None
        else [
            (summary.taxa[taxon], instability[taxon])
            for taxon in np.argsort(-instability, kind="stable")[:_MAX_TABLE_TAXA]
            if instability[taxon] >= _MIN_LISTED_INSTABILITY
        ],
        "topology_count": len(topologies.counts),
        "max_probability": topologies.probability[0],
        "singleton_fraction": topologies.singleton_fraction,
        "credible_set_sizes": [(level, topologies.credible_set(level)) for level in CREDIBLE_LEVELS],
        "internal_branch_count": len(internal_support),
        "well_supported_count": int(np.sum(internal_support >= 0.95)),
    }


def build_tree_figures(summary: Summary) -> dict[str, Any]:
    """The data from which agreement.js draws its figures. `summary` must have more than one topology."""
    splits, runs = summary.splits, summary.posterior.runs
    rows = np.argsort(-splits.error, kind="stable")[:_MAX_SCATTER_SPLITS]
    imprecise_splits = _find_least_precise_splits(summary)
    sample_counts, frequencies = summary.compute_cumulative_frequencies(imprecise_splits)
    check_sample_counts, asdsf = summary.compute_asdsf_history()
    longest_run = int(np.argmax(check_sample_counts[:, -1]))
    cumulative = np.cumsum(summary.topologies.probability)
    ranks = np.unique(np.geomspace(1, len(cumulative), _MAX_CREDIBLE_SET_POINTS).round().astype(int))
    return {
        "splits": {
            "labels": [splits.format_label(row) for row in rows],
            "frequencies": round_for_json(splits.by_group[:, rows], 3),
        },
        "cumulative": {
            "labels": [splits.format_label(row) for row in imprecise_splits],
            "generations": [
                run.generations[ends - 1].tolist() if len(run.generations) else []
                for run, ends in zip(runs, sample_counts, strict=True)
            ],
            "frequencies": round_for_json(frequencies.swapaxes(0, 1)),
        },
        "asdsf": {
            "x": runs[longest_run].generations[check_sample_counts[longest_run] - 1].tolist(),
            "y": round_for_json(asdsf, 6),
        },
        "credibleSet": {"x": ranks.tolist(), "y": round_for_json(cumulative[ranks - 1], 6)},
        "treeSpace": _build_tree_space_figure(summary),
    }


def _find_least_precise_splits(summary: Summary) -> NDArray[np.intp]:
    rows = np.argsort(-summary.splits.error, kind="stable")[:_MAX_TABLE_SPLITS]
    return rows[: max(1, np.sum(summary.splits.error[rows] >= _MIN_LISTED_ERROR))]


def _build_tree_space_figure(summary: Summary) -> dict[str, Any]:
    """Each run's distinct points in tree space, with the proportion of its trees at each."""
    run_of_tree, _, indicators = summary.subsample_split_indicators(_MAX_TREE_SPACE_TREES)
    coordinates, explained_variance = compute_principal_coordinates(indicators)
    runs = []
    for run in range(len(summary.burn_in)):
        points, counts = np.unique(coordinates[run_of_tree == run].round(3), axis=0, return_counts=True)
        runs.append(
            {
                "x": round_for_json(points[:, 0]),
                "y": round_for_json(points[:, 1]),
                "proportions": round_for_json(counts / max(1, counts.sum())),
            }
        )
    return {"runs": runs, "explainedVariance": round_for_json(explained_variance)}


def compute_principal_coordinates(indicators: NDArray[np.bool_]) -> tuple[FloatArray, FloatArray]:
    """Two coordinates for each row of `indicators` [tree, split], and the proportion of variance that each explains.

    The Robinson-Foulds distance is the squared Euclidean distance between rows, so this is classical multidimensional
    scaling of its square root.
    """
    varying = indicators[:, indicators.any(axis=0) & ~indicators.all(axis=0)]
    centered = np.pad(varying - varying.mean(axis=0), ((0, 0), (0, 2)))
    # Decompose the smaller of the [split, split] and [tree, tree] matrices. Their nonzero eigenvalues are equal.
    has_fewer_splits = centered.shape[1] <= max(2, len(centered))
    variances, axes = np.linalg.eigh(centered.T @ centered if has_fewer_splits else centered @ centered.T)
    top_variances, axes = np.maximum(variances[:-3:-1], 0), axes[:, :-3:-1]
    return centered @ axes if has_fewer_splits else axes * np.sqrt(top_variances), top_variances / max(
        variances.sum(), 1e-9
    )
