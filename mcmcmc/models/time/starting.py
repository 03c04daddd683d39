"""A starting time tree: a parsimony tree, rooted where it fits a clock, with ages within the calibrations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcmcmc.jit.arrays import Floats, Indices
from mcmcmc.models.densities import get_typical_value
from mcmcmc.models.time.build import count_coalescence_groups, get_time_model, list_age_priors, list_distinct_clades
from mcmcmc.models.time.starting_ages import choose_starting_ages, sum_over_subtrees
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.spec.analysis import Analysis
from mcmcmc.tree.constraints import assign_rooted_constraints
from mcmcmc.tree.tree import NO_CONSTRAINT, Tree, make_tree


@dataclass(frozen=True)
class TimeStart:
    """The `tree`, `age` and `group_ends` of a `TimeTree`, and `initial_values` by parameter name that suit them."""

    tree: Tree
    age: Floats
    group_ends: Floats
    initial_values: dict[str, Floats | float]

    @property
    def node_ages(self) -> Floats:
        """The ages without those of the dummy nodes: the tips first and the root last."""
        taxon_count = self.tree.taxon_count - 2
        return np.delete(self.age, [taxon_count, taxon_count + 1, -1])


def make_time_start(
    analysis: Analysis, parents: Indices, lengths: Floats, may_reroot: bool, root_rank: int = 0
) -> TimeStart:
    """Return a start from the rooted binary tree `parents`, which has the constrained clades.

    `lengths` are in substitutions per site. If `may_reroot`, the root moves to the branch that has `root_rank` in the
    order of fit to a clock, in which 0 is the best.
    """
    if may_reroot:
        tip_ages = np.array([get_typical_value(prior) for prior in get_time_model(analysis).tip_ages])
        constraint_index = assign_rooted_constraints(parents, [clade.taxa for clade in list_distinct_clades(analysis)])
        squared_errors = np.where(
            constraint_index[parents] == constraint_index[-1],
            regress_at_midpoints(parents, lengths, tip_ages, np.ones(len(tip_ages))).squared_errors,
            np.inf,
        )
        candidates = np.argsort(squared_errors, kind="stable")[: np.isfinite(squared_errors).sum()]
        parents, lengths = reroot_tree(parents, lengths, int(candidates[root_rank % len(candidates)]))
    return date_tree(analysis, parents, lengths)


def date_tree(analysis: Analysis, parents: Indices, lengths: Floats, fitted_ages: Floats | None = None) -> TimeStart:
    """Return a start with the topology `parents`, whose `lengths` are in substitutions per site.

    The nodes have their `fitted_ages`, if these are given, as far as the calibrations allow.
    """
    time, taxon_count = get_time_model(analysis), len(analysis.alignment.taxa)
    clades = [clade.taxa for clade in list_distinct_clades(analysis)]
    constraint_index = assign_rooted_constraints(parents, clades)
    prior_index_of = {
        node: taxon_count + constraint_index[node]
        for node in range(taxon_count, len(constraint_index))
        if node == len(parents) or constraint_index[node] != constraint_index[parents[node]]
    }
    age_priors = list_age_priors(analysis)
    priors = {
        node: prior
        for node, prior_index in (dict(enumerate(range(taxon_count))) | prior_index_of).items()
        if (prior := age_priors[prior_index])
    }
    names = [*analysis.alignment.taxa, "the root", *(clade.name for clade in list_distinct_clades(analysis))]

    node_names = {node: names[prior_index_of.get(node, node)] for node in priors}
    ages = choose_starting_ages(time, parents, lengths, priors, node_names, fitted_ages)
    initial_values: dict[str, Floats | float] = {
        time.clock_rate.name: lengths.sum() / (ages[parents] - ages[:-1]).sum()
    }
    for role, value in get_tree_prior(time.tree_prior.kind).guess_initial_values(time.tree_prior, ages).items():
        initial_values |= {parameter.name: value for parameter in time.tree_prior.parameters[role]}
    group_ends = np.floor(np.linspace(0, taxon_count - 1, count_coalescence_groups(time) + 1)[1:] + 1e-9)
    return TimeStart(
        add_dummy_taxa(parents, constraint_index),
        np.r_[ages[:taxon_count], 0, 0, ages[taxon_count:], np.inf],
        group_ends,
        initial_values,
    )


def compute_depths(parents: Indices, lengths: Floats) -> Floats:
    """Return each node's distance from the root of the tree `parents`, with these `lengths`."""
    depths = np.zeros(len(parents) + 1)
    for node in reversed(range(len(parents))):
        depths[node] = depths[parents[node]] + lengths[node]
    return depths


class Regressions(NamedTuple):
    """For each root: the weighted sum of `squared_errors`, the slope, at least 0, and the fitted distance at age 0."""

    squared_errors: Floats
    rates: Floats
    present_distances: Floats


def regress_at_midpoints(parents: Indices, lengths: Floats, tip_ages: Floats, tip_weights: Floats) -> Regressions:
    """Return, for a root at the midpoint of each branch, the weighted regression of root-to-tip distance on date.

    The weighted sums over the taxa of d, d^2 and d * date, for the distance d, are updated as the root moves down a
    branch.
    """
    depth, total_weight = compute_depths(parents, lengths), tip_weights.sum()
    mean_age = np.average(tip_ages, weights=tip_weights)
    dates, tip_depths = mean_age - tip_ages, depth[: len(tip_ages)]
    tip_terms = np.pad(
        tip_weights[:, None] * np.column_stack([np.ones(len(dates)), tip_depths, dates]),
        ((0, len(depth) - len(dates)), (0, 0)),
    )
    subtree_weights, depth_sum, date_sum = sum_over_subtrees(parents, tip_terms).T
    subtree_distances = depth_sum - subtree_weights * depth
    node_sums, midpoint_sums = np.zeros((len(depth), 3)), np.zeros((len(parents), 3))
    node_sums[-1] = tip_depths @ tip_terms[: len(dates)]
    for node in reversed(range(len(parents))):
        distance_sum, square_sum, product_sum = node_sums[parents[node]]
        distance_below = subtree_distances[node] + subtree_weights[node] * lengths[node]
        for sums, offset in ((midpoint_sums, lengths[node] / 2), (node_sums, lengths[node])):
            sums[node] = (
                distance_sum + offset * (total_weight - 2 * subtree_weights[node]),
                square_sum + 2 * offset * (distance_sum - 2 * distance_below) + total_weight * offset**2,
                product_sum - 2 * offset * date_sum[node],
            )
    distance_sum, square_sum, product_sum = midpoint_sums.T
    rates = np.maximum(product_sum, 0) / (tip_weights @ dates**2 if np.ptp(tip_ages) else np.inf)
    squared_errors = square_sum - distance_sum**2 / total_weight - rates * product_sum
    return Regressions(squared_errors, rates, distance_sum / total_weight + rates * mean_age)


def reroot_tree(parents: Indices, lengths: Floats, new_child: int) -> tuple[Indices, Floats]:
    """Return `parents` and `lengths` with the root moved to the midpoint of the branch above `new_child`."""
    root, taxon_count = len(parents), int(parents.min())
    parent_of, length_of = dict(enumerate(parents.tolist())), dict(enumerate(lengths.tolist()))
    node, new_parent, length = parent_of[new_child], root, length_of[new_child] / 2
    previous_node, parent_of[new_child], length_of[new_child] = new_child, root, length
    while node != root:
        old_parent, old_length = parent_of[node], length_of[node]
        parent_of[node], length_of[node] = new_parent, length
        previous_node, new_parent, node, length = node, node, old_parent, old_length
    old_root_child = next(child for child in np.flatnonzero(parents == root).tolist() if child != previous_node)
    parent_of[old_root_child], length_of[old_root_child] = new_parent, length_of[old_root_child] + length

    children: dict[int, list[int]] = {}
    for child in range(taxon_count, root):
        children.setdefault(parent_of[child], []).append(child)
    level_order = [root]
    for node in level_order:
        level_order += children.get(node, [])
    order = [*range(taxon_count), *reversed(level_order)]
    return np.argsort(order).astype(np.int32)[[parent_of[node] for node in order[:-1]]], np.array(
        [length_of[node] for node in order[:-1]]
    )


def add_dummy_taxa(parents: Indices, constraint_index: Indices) -> Tree:
    """Return the tree `parents`, with `constraint_index` by node, in the form that `time_tree.py` describes."""
    taxon_count = int(parents.min())
    dummy_node = 2 * taxon_count + 1
    new_parents = np.r_[parents[:taxon_count] + 2, dummy_node, dummy_node, parents[taxon_count:] + 2, dummy_node]
    node = np.column_stack([np.arange(dummy_node), new_parents]).ravel()
    inner_half_edges = np.argsort(node, kind="stable")[taxon_count + 2 :].reshape(-1, 3)
    next_half_edge = np.arange(len(node), dtype=np.int32)
    next_half_edge[inner_half_edges] = np.roll(inner_half_edges, -1, axis=1)
    return make_tree(
        node.astype(np.int32),
        next_half_edge,
        np.zeros((1, dummy_node)),
        np.r_[[NO_CONSTRAINT] * (taxon_count + 2), constraint_index[taxon_count:], NO_CONSTRAINT],
    )
