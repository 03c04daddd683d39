"""Scenarios with unrooted trees for the invariance test, including one for each site-rate model in the catalogue."""

from dataclasses import replace

import numpy as np
import reference
from analysis_helpers import make_analysis, simulate_dna
from invariance import Scenario, shuffle_neighbor_orders
from scipy import special

from mcmcmc.config.priors import make_scipy_distribution
from mcmcmc.models.site_rates.catalogue import SITE_RATE_MODELS
from mcmcmc.spec.analysis import Clade, Distribution, Parameter, Selection
from mcmcmc.spec.groupings import GROUPINGS
from mcmcmc.tree.constraints import assign_unrooted_constraints
from mcmcmc.tree.parents import build_tree_from_parents

TAXON_COUNT = 8
EDGE_COUNT = 2 * TAXON_COUNT - 3
ALIGNMENT = simulate_dna(TAXON_COUNT, 150, 0.15)
GTR_ANALYSIS = make_analysis(ALIGNMENT, "GTR+I+G4", branch_prior="gamma-dirichlet(3,2,1.5,0.6)")
CONSTRAINED_CLADE = frozenset({1, 2, 5})


def compute_log_ratios(proportions):
    """Return the sampler's coordinates of a simplex."""
    return np.delete(np.log(proportions / proportions[1]), 1)


def draw_tree(generator, length_set_count=1, clades=()):
    """Draw a tree that has `clades` from the prior of `GTR_ANALYSIS`, keyed as in a checkpoint."""
    while not set(clades) <= reference.list_splits(parents := reference.draw_random_tree(TAXON_COUNT, generator)):
        pass
    tree = build_tree_from_parents(TAXON_COUNT, parents, np.zeros((1, EDGE_COUNT)))
    proportions = generator.dirichlet([1.5] * TAXON_COUNT + [1.5 * 0.6] * (TAXON_COUNT - 3), length_set_count)
    return {
        "node": tree.node,
        "next": shuffle_neighbor_orders(tree.node, tree.next, generator),
        "region": assign_unrooted_constraints(tree, clades) if clades else tree.constraint_index,
        "length": generator.gamma(3, 1 / 2, (length_set_count, 1)) * proportions,
        "focus": generator.integers(2 * EDGE_COUNT),
    }


def draw_gtr_state(generator):
    rates, frequencies = (compute_log_ratios(generator.dirichlet([1] * size)) for size in (6, 4))
    log_shape, logit_pinvar = np.log(generator.exponential()), special.logit(generator.random())
    return {**draw_tree(generator), "coordinates": [*rates, *frequencies, log_shape, logit_pinvar]}


def compute_statistics(node, next, length, focus, coordinates, region):
    """Return statistics of states stacked along the first axis. The parameters are named by checkpoint key."""
    virtual_root, replicates = focus, np.arange(len(node))
    tip_parents, log_lengths = node[:, 1 : 2 * TAXON_COUNT : 2], np.log(length[:, -1])
    is_cherry = np.array(
        [tip_parents[:, first] == tip_parents[:, second] for first in range(TAXON_COUNT) for second in range(first)]
    )
    root_edge, adjacent_edge = virtual_root >> 1, next[replicates, virtual_root] >> 1
    return [
        *is_cherry,
        is_cherry.sum(axis=0),
        root_edge < TAXON_COUNT,
        virtual_root < 2 * TAXON_COUNT * (virtual_root % 2 == 0),
        adjacent_edge < TAXON_COUNT,
        *length.sum(axis=2).T,
        log_lengths[:, :TAXON_COUNT].mean(axis=1),
        log_lengths[:, TAXON_COUNT:].mean(axis=1),
        log_lengths.var(axis=1),
        log_lengths[replicates, root_edge],
        log_lengths[replicates, adjacent_edge],
        *coordinates.T,
        *np.abs(coordinates.T),
    ]


def make_parameter(name, size, support, family, *arguments, **options):
    labels = tuple(f"{name}{index}" for index in range(size))
    return Parameter(name, labels, support, Distribution(family, arguments), **options)


def make_partitioned_analysis():
    """Return an analysis with a constraint, unlinked branch lengths, and each support that `GTR_ANALYSIS` lacks."""
    partition = GTR_ANALYSIS.partitions[0]
    grouped_model = replace(
        partition.model,
        exchangeabilities=(make_parameter("grouped", 7, "grouped", "dirichlet", *[1.5] * 6, levels=GROUPINGS),),
        frequencies=make_parameter("equal", 4, "simplex", "fixed", *[0.25] * 12),
        site_rates=None,
        pinvar=None,
        selection=Selection((make_parameter("omegas", 3, "ascending", "ordered-ratios"),), (True, False) * 3),
        class_weights=make_parameter("weights", 3, "simplex", "fixed", 0.2, 0.3, 0.5),
    )
    choice_model = replace(
        grouped_model,
        exchangeabilities=(make_parameter("matrices", 6, "positive", "fixed", *range(1, 19)),),
        matrix_choice=make_parameter("matrix", 1, "choice", "categorical", 1, 2, 5, levels=("a", "b", "c")),
    )
    partitions = tuple(
        replace(partition, model=model, length_set=index) for index, model in enumerate((grouped_model, choice_model))
    )
    return replace(GTR_ANALYSIS, partitions=partitions, constraints=(Clade("group", CONSTRAINED_CLADE),))


def draw_grouped_coordinates(generator):
    """Draw the coordinates of six grouped rates whose prior concentrations are 1.5."""
    level = generator.integers(len(GROUPINGS))
    groups = np.array([int(digit) - 1 for digit in GROUPINGS[level]])
    group_sizes = np.bincount(groups)
    is_auxiliary = [groups[index] in groups[:index] for index in range(6)]
    rates = (generator.dirichlet(1.5 * group_sizes) / group_sizes)[groups]
    rates *= np.exp(generator.normal(0, 0.3, 6) * is_auxiliary)
    return [*compute_log_ratios(rates), level]


def draw_partitioned_state(generator):
    grouped_coordinates = draw_grouped_coordinates(generator)
    omegas = np.sort(generator.exponential(size=3)) / generator.exponential()
    matrix_level = generator.choice(3, p=np.array([1, 2, 5]) / 8)
    coordinates = [*grouped_coordinates, *np.log(np.diff(omegas, prepend=0)), matrix_level]
    return {**draw_tree(generator, 2, [CONSTRAINED_CLADE]), "coordinates": coordinates}


def compute_partitioned_statistics(coordinates, **tree):
    group_counts = np.array([len(set(name)) for name in GROUPINGS])[coordinates[:, 5].astype(int)]
    return [*compute_statistics(coordinates=coordinates, **tree), group_counts, group_counts == 3]


def make_coordinate_sampler(parameter):
    """Return a function that draws the coordinates of `parameter` from its prior, given a random generator."""
    prior = parameter.prior
    if parameter.support == "simplex":
        return lambda generator: compute_log_ratios(generator.dirichlet(prior.arguments))
    distribution = make_scipy_distribution(prior)
    lower_bound, upper_bound = distribution.support()

    def draw_coordinate(generator):
        value = distribution.rvs(random_state=generator)
        return [np.log((value - lower_bound) / (upper_bound - value if np.isfinite(upper_bound) else 1))]

    return draw_coordinate


def make_site_rate_scenario(term):
    """Return a scenario in which only the parameters of the site-rate model `term` are free, under default priors."""
    analysis = replace(make_analysis(ALIGNMENT, f"JC+{term}3"), branch_prior=Distribution("fixed", ()))
    samplers = [make_coordinate_sampler(parameter) for parameter in analysis.free_parameters]
    tree = draw_tree(np.random.default_rng(0))

    def draw_state(generator):
        coordinates = np.concatenate([draw(generator) for draw in samplers])
        return {**tree, "focus": generator.integers(2 * EDGE_COUNT), "coordinates": coordinates}

    return Scenario(f"site-rates-{term}", analysis, draw_state, compute_statistics)


SCENARIOS = [
    Scenario("gtr", GTR_ANALYSIS, draw_gtr_state, compute_statistics),
    Scenario("partitioned", make_partitioned_analysis(), draw_partitioned_state, compute_partitioned_statistics),
    *map(make_site_rate_scenario, SITE_RATE_MODELS),
]
