"""Pairwise distances between the sequences, and the regression of root-to-tip distances on sampling dates.

These need no clock and no MCMC sample, so they can scale the default priors and check the results.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import Alphabet

MAX_TIPS = 300
MAX_SITES = 20_000


@dataclass(frozen=True, eq=False)
class RootToTipRegression:
    """The `distances` of `tips` from the root of a neighbor-joining tree, and their regression on the dates.

    The root minimizes the squared residuals. `rate` is the slope, in substitutions per site and unit of time, and
    `present_distance` is the fitted distance at age 0.
    """

    tips: NDArray[np.intp]
    distances: NDArray[np.float64]
    rate: float
    present_distance: float
    correlation: float


def subsample_tips(ages: NDArray[np.float64], max_count: int = MAX_TIPS) -> NDArray[np.intp]:
    """Return the sorted indices of at most `max_count` tips, evenly spaced in the order of `ages`."""
    ranks = np.linspace(0, len(ages) - 1, min(max_count, len(ages))).round().astype(np.intp)
    return np.sort(np.argsort(ages, kind="stable")[ranks])


def compute_distances(alignment: Alignment, tips: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return the matrix of Jukes-Cantor distances between `tips`. A pair with no site in common gets the mean."""
    sites_by_type = alignment.group_sites_by_type(slice(None, None, -(-alignment.site_count // MAX_SITES)))
    rows = alignment.matrix[tips]
    states = np.hstack(
        [_map_codes_to_states(alphabet)[np.asarray(rows[:, sites])] for alphabet, sites in sites_by_type.items()]
    )
    observed_states = np.flatnonzero(np.bincount(states[states >= 0]))
    # Most sites of an outbreak have one state in all the tips, and only need to be counted.
    is_uniform = (states == states[0]).all(axis=0) & (states[0] >= 0)
    other_states = states[:, ~is_uniform]

    def count_shared_sites(is_marked: NDArray[np.bool_]) -> NDArray[np.float64]:
        # Counts are integers below 2**24, so they are exact in any order of summation.
        indicators = is_marked.astype(np.float32)
        return (indicators @ indicators.T).astype(np.float64)

    compared_counts = is_uniform.sum() + count_shared_sites(other_states >= 0)
    match_counts = is_uniform.sum() + sum(count_shared_sites(other_states == state) for state in observed_states)
    if alignment.constant_sites:
        # The omitted constant sites are thinned like the columns, and a tip without any known state has none.
        has_data = (states >= 0).any(axis=1)
        constant_count = (
            sum(alignment.constant_sites) * states.shape[1] / alignment.site_count * np.outer(has_data, has_data)
        )
        compared_counts, match_counts = compared_counts + constant_count, match_counts + constant_count
    saturation = 1 - 1 / max(len(observed_states), 2)
    p_distances = np.minimum((compared_counts - match_counts) / np.maximum(compared_counts, 1), 0.95 * saturation)
    distances = -saturation * np.log1p(-p_distances / saturation)
    is_pair = ~np.eye(len(tips), dtype=bool)
    distances[is_pair & (compared_counts == 0)] = (
        distances[is_pair & (compared_counts > 0)].mean() if (is_pair & (compared_counts > 0)).any() else 0.0
    )
    return distances


def _map_codes_to_states(alphabet: Alphabet) -> NDArray[np.int8]:
    """Return the state of each code of `alphabet`, or -1 if it is ambiguous."""
    state_sets = alphabet.state_sets
    return np.where(alphabet.is_known & (state_sets.sum(axis=1) == 1), state_sets.argmax(axis=1), -1).astype(np.int8)


def fit_root_to_tip(
    distance_matrix: NDArray[np.float64], tips: NDArray[np.intp], ages: NDArray[np.float64]
) -> RootToTipRegression:
    """Fit the regression for `tips`, given their `distance_matrix` and their `ages`, which must not all be equal."""
    parents, lengths = _build_neighbor_joining_tree(distance_matrix)
    is_descendant = np.eye(len(parents) + 1, len(tips), dtype=bool)
    for node, parent in enumerate(parents):
        is_descendant[parent] |= is_descendant[node]
    signs = np.where(is_descendant[:-1], -1.0, 1.0)
    node_distances = np.zeros(is_descendant.shape)
    node_distances[-1] = lengths @ is_descendant[:-1]
    for node in reversed(range(len(parents))):
        node_distances[node] = node_distances[parents[node]] + signs[node] * lengths[node]
    # A root at an offset above a node has the distances node_distances - offset * signs. Minimize over it.
    scaled_dates = (ages.mean() - ages) / np.linalg.norm(ages - ages.mean())

    def compute_residuals(rows: NDArray[np.float64]) -> NDArray[np.float64]:
        return rows - rows.mean(axis=1, keepdims=True) - np.outer(rows @ scaled_dates, scaled_dates)

    distance_residuals, sign_residuals = compute_residuals(node_distances[:-1]), compute_residuals(signs)
    root_offsets = np.clip(
        (distance_residuals * sign_residuals).sum(axis=1) / np.maximum((sign_residuals**2).sum(axis=1), 1e-12),
        0,
        lengths,
    )
    root_distances = node_distances[:-1] - root_offsets[:, None] * signs
    squared_errors = (compute_residuals(root_distances) ** 2).sum(axis=1)
    best_distances = root_distances[np.lexsort((squared_errors, root_distances @ scaled_dates <= 0))[0]]
    rate = float(best_distances @ scaled_dates / np.linalg.norm(ages - ages.mean()))
    centered_norm = float(np.linalg.norm(best_distances - best_distances.mean()))
    correlation = float(best_distances @ scaled_dates) / centered_norm if centered_norm > 1e-12 else 0.0
    return RootToTipRegression(
        tips, best_distances, rate, float(best_distances.mean() + rate * ages.mean()), correlation
    )


def _build_neighbor_joining_tree(distance_matrix: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return parents and lengths as in `samples.Trees`, rooted at the last join (Saitou and Nei 1987)."""
    tip_count = len(distance_matrix)
    distances, nodes = distance_matrix.copy(), list(range(tip_count))
    parents, lengths = np.zeros(2 * tip_count - 2, np.intp), np.zeros(2 * tip_count - 2)
    for active_count in range(tip_count, 1, -1):
        active = distances[:active_count, :active_count]
        net_divergences = active.sum(axis=1) / max(active_count - 2, 1)
        criterion = active - net_divergences[:, None] - net_divergences
        np.fill_diagonal(criterion, np.inf)
        first, second = sorted(divmod(int(criterion.argmin()), active_count))
        pair_distance = active[first, second]
        first_length = min(
            max((pair_distance + net_divergences[first] - net_divergences[second]) / 2, 0.0), max(pair_distance, 0.0)
        )
        pair, new_node = [nodes[first], nodes[second]], 2 * tip_count - active_count
        parents[pair], lengths[pair] = new_node, (first_length, max(pair_distance - first_length, 0.0))
        active[first] = active[:, first] = (active[first] + active[second] - pair_distance) / 2
        active[second], nodes[first] = active[-1].copy(), new_node
        active[:, second], nodes[second] = active[:, -1].copy(), nodes[active_count - 1]
        np.fill_diagonal(active, 0.0)
    return parents, lengths
