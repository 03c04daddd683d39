"""A starting time tree for nearly identical genomes, in time that is about linear in their differences.

The topology comes from stepwise placement. It is rooted where it fits a clock, its polytomies are resolved by a
coalescent, and its ages, clock rate and population sizes are fitted to the mutations.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from mcmcmc.characters.sparse_matrix import SparseMatrix, join_columns
from mcmcmc.jit.arrays import Floats, Indices
from mcmcmc.models.densities import get_bounds, get_typical_value
from mcmcmc.models.time.build import get_time_model
from mcmcmc.models.time.starting import TimeStart, compute_depths, date_tree, regress_at_midpoints, reroot_tree
from mcmcmc.models.time.starting_clock import fit_ages
from mcmcmc.models.time.starting_sizes import fit_coalescent
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.spec.analysis import Analysis
from mcmcmc.tree.placement import place_taxa
from mcmcmc.tree.polytomies import contract_branches, resolve_polytomies

_RATE_NOISE = 0.1
"""The sigma of the lognormal noise on the clock rate, which disperses the ages between runs."""
_MAX_HEIGHT_RATIO = 30
"""The first estimate of the rate makes the tree at most this many times as high as the dates require."""
_RANK_OFFSET = 5
_DISTANCE_OFFSET = 4
"""With this many mutations between the root and the oldest date, a root's cost is twice its squared error."""
_ROOT_COST_RATIO = 1.1
"""The root is drawn from those whose cost is within this ratio of the least."""
_DATE_MARGIN = 0.05
"""An uncertain tip starts at least this fraction of its range from the bounds."""


def make_outbreak_start(analysis: Analysis, clades: Sequence[Collection[int]], rng: np.random.Generator) -> TimeStart:
    """Return a start for `analysis`, whose partitions are DNA. It has the `clades`, which include the constraints."""
    time = get_time_model(analysis)
    tip_ages = np.array([get_typical_value(prior) for prior in time.tip_ages])
    min_ages, max_ages = np.array(
        [
            prior.arguments if prior.family == "uniform" else (age, age)
            for prior, age in zip(time.tip_ages, tip_ages, strict=True)
        ]
    ).T
    matrix, weights = _join_differences(analysis)
    site_count, has_dates = max(int(weights.sum()), 1), np.ptp(tip_ages) > 0
    parents, counts, _ = resolve_polytomies(*place_taxa(matrix, weights, rng), tip_ages, 1.0, 1.0, rng)
    root_child, rate, present_distance = _choose_root(parents, counts, tip_ages, _compute_tip_weights(min_ages), rng)
    parents, counts = reroot_tree(parents, counts, root_child)

    depths = compute_depths(parents, counts)[: len(tip_ages)]
    if has_dates and time.clock_rate.is_free:
        max_rate = (depths.mean() + 1) / (tip_ages.max() - tip_ages.mean())
        rate = np.clip(rate, max_rate / _MAX_HEIGHT_RATIO, max_rate) * rng.lognormal(0, _RATE_NOISE)
        rate = float(np.clip(rate, *site_count * np.array(get_bounds(time.clock_rate.prior))))
    else:
        rate = site_count * get_typical_value(time.clock_rate.prior)
    margins = _DATE_MARGIN * (max_ages - min_ages)
    tip_ages = np.clip((present_distance - depths) / rate, min_ages + margins, max_ages - margins)

    # Besides its mutations, a lineage has coalescences. The tree has about one for each tip, and each involves two.
    event_rate = rate * (1 + 2 * len(tip_ages) / max(counts.sum(), 1))
    children, root = contract_branches(parents, counts, clades)
    parents, counts, ages = resolve_polytomies(children, root, tip_ages, rate, event_rate, rng)
    ages = fit_ages(parents, counts, ages, event_rate)

    durations = ages[parents] - ages[:-1]
    lengths = durations * max(counts.sum(), 1) / (site_count * durations.sum())
    # If the tips have one age, the calibrations or the rate's prior scale the tree.
    start = date_tree(analysis, parents, lengths, ages if has_dates else None)
    if not get_tree_prior(time.tree_prior.kind).is_coalescent:
        return start
    values = fit_coalescent(time.tree_prior, start.node_ages, start.group_ends)
    named_values = {time.tree_prior.parameters[role][0].name: value for role, value in values.items()}
    return replace(start, initial_values=start.initial_values | named_values)


def _join_differences(analysis: Analysis) -> tuple[SparseMatrix, np.ndarray]:
    """Return the differences of all partitions of `analysis` side by side, and the weight of each column."""
    parts = [partition.patterns.differences for partition in analysis.partitions]
    taxon_count = len(analysis.alignment.taxa)
    matrices = [
        SparseMatrix(taxon_count, part.reference, part.taxa, part.starts, part.stops, part.codes) for part in parts
    ]
    return join_columns(matrices), np.concatenate([part.weights for part in parts])


def _compute_tip_weights(min_ages: Floats) -> Floats:
    """Return each tip's weight in the root-to-tip regression, which falls with rank in descending `min_ages`.

    An outbreak's few early genomes locate the root, and its many late ones share their ancestry.
    """
    sorted_dates = np.sort(-min_ages)
    ranks = sum(np.searchsorted(sorted_dates, -min_ages, side) for side in ("left", "right")) / 2
    return np.asarray(1 / (ranks + _RANK_OFFSET))


def _choose_root(
    parents: Indices, counts: Floats, tip_ages: Floats, tip_weights: Floats, rng: np.random.Generator
) -> tuple[int, float, float]:
    """Draw a branch for the root. Return its child, and the rate and present distance of its regression, in mutations.

    A root on a side branch adds one distance to nearly all tips, and so hardly changes the squared error. The cost
    therefore also grows with the root's distance from the oldest date.
    """
    squared_errors, rates, present_distances = regress_at_midpoints(parents, counts, tip_ages, tip_weights)
    oldest_distances = np.maximum(present_distances - rates * tip_ages.max(), 0)
    costs = np.maximum(squared_errors, 1e-9) * (oldest_distances + _DISTANCE_OFFSET)
    # The branches of one polytomy are one root.
    costs, children = np.unique(costs.astype(np.float32), return_index=True)
    child = int(rng.choice(children[costs <= _ROOT_COST_RATIO * costs[0]]))
    return child, rates[child], present_distances[child]
