"""Helpers for scenarios with time trees. A tree is a parent array and an age for each node."""

import dataclasses

import numpy as np
from analysis_helpers import make_analysis, simulate_dna
from invariance import shuffle_neighbor_orders

from mcmcmc.models.time.starting import add_dummy_taxa
from mcmcmc.spec.analysis import Distribution, Parameter
from mcmcmc.tree.constraints import assign_rooted_constraints


def make_positive_parameter(name, family, *arguments, size=1):
    labels = (name,) if size == 1 else tuple(f"{name}{index}" for index in range(size))
    return Parameter(name, labels, "positive", Distribution(family, arguments))


def make_time_analysis(time, constraints=()):
    analysis = make_analysis(simulate_dna(len(time.tip_ages), 100, 0.15), "JC")
    return dataclasses.replace(analysis, time=time, constraints=constraints)


def make_time_point(parents, ages, log_rates, coordinates, generator, clades=(), group_ends=()):
    """Return a chain's state, keyed as in a checkpoint, with a random virtual root and random neighbor orders."""
    taxon_count, tree = parents.min(), add_dummy_taxa(parents, assign_rooted_constraints(parents, clades))
    return {
        "node": tree.node,
        "next": shuffle_neighbor_orders(tree.node, tree.next, generator),
        "region": tree.constraint_index,
        "length": tree.length,
        "focus": generator.integers(2 * tree.edge_count),
        "age": np.r_[ages[:taxon_count], 0, 0, ages[taxon_count:], np.inf],
        "log_rate": np.r_[log_rates[:taxon_count], 0, 0, log_rates[taxon_count:], 0],
        "group_ends": np.array(group_ends, float),
        "coordinates": np.array(coordinates),
    }


def compute_time_statistics(node, age, log_rate, focus, coordinates, group_ends, **_):
    """Return statistics of states stacked along the first axis. The parameters are named by checkpoint key."""
    taxon_count, replicates, root_edge = (age.shape[1] - 2) // 2, np.arange(len(node)), focus >> 1
    parents, tip_ages = node[:, 1::2], age[:, :taxon_count]
    inner_ages = np.sort(age[:, taxon_count + 2 : -1])
    tip_parent_ages = np.take_along_axis(age, parents[:, :taxon_count], axis=1)
    is_cherry = np.array(
        [parents[:, first] == parents[:, second] for first in range(taxon_count) for second in range(first)]
    )
    is_ancestor, transformed_rates = tip_parent_ages == tip_ages, np.arcsinh(log_rate)
    is_root_child = parents == np.argmax(age[:, :-1], axis=1)[:, np.newaxis]
    # The interval in which `reroot` draws the age of a child of the root.
    is_root_grandchild = np.take_along_axis(np.pad(is_root_child, ((0, 0), (0, 1))), parents, axis=1)
    root_span = 1 - np.where(is_root_grandchild, age[:, :-1], 0).max(axis=1) / inner_ages[:, -1]
    return [
        np.log(root_span + 1e-3),
        *np.log(np.diff(inner_ages) / inner_ages[:, 1:] + 1e-3).T,
        (transformed_rates[:, :-1] * is_root_child).sum(axis=1),
        (np.abs(transformed_rates[:, :-1]) * is_root_child).sum(axis=1),
        *is_cherry,
        is_cherry.sum(axis=0),
        *np.log(inner_ages.T),
        *np.log(tip_parent_ages.T),
        *tip_ages.T,
        *is_ancestor.T,
        is_ancestor.sum(axis=1),
        (tip_ages == inner_ages[:, -1:]).any(axis=1),
        (tip_parent_ages == inner_ages[:, -1:]).any(axis=1),
        root_edge < taxon_count,
        focus % 2,
        np.arctan(age[replicates, parents[replicates, root_edge]]),
        transformed_rates.mean(axis=1),
        transformed_rates.std(axis=1),
        *transformed_rates[:, [0, taxon_count - 1]].T,
        np.abs(transformed_rates[:, taxon_count - 1]),
        transformed_rates[replicates, root_edge],
        *coordinates.T,
        *np.abs(coordinates.T),
        *np.abs(np.diff(coordinates).T),
        *group_ends.T,
    ]
