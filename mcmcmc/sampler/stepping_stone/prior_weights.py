"""Batches of log importance weights, whose expected weights are factors of the mass of a time tree's prior."""

import math
from collections.abc import Callable

import numpy as np

from mcmcmc.config.priors import make_scipy_distribution
from mcmcmc.jit.arrays import Floats, Floats2
from mcmcmc.models.densities import get_typical_value
from mcmcmc.models.time.build import get_time_model, list_distinct_clades
from mcmcmc.spec.analysis import Analysis, Distribution

BATCH_SIZE = 2**12


def _draw_batch(prior: Distribution, generator: np.random.Generator, has_real_support: bool = False) -> Floats:
    """Draw `BATCH_SIZE` values from `prior`, which may be fixed."""
    if prior.family == "fixed":
        return np.full(BATCH_SIZE, get_typical_value(prior))
    return np.asarray(make_scipy_distribution(prior, has_real_support).rvs(BATCH_SIZE, random_state=generator))


def draw_coalescent_weights(analysis: Analysis, generator: np.random.Generator) -> Floats:
    """Simulate constant or exponential coalescents, and return the log density of any calibration at their roots.

    If the growth rate is negative, the last lineages may never coalesce, and the weight is then 0.
    """
    time = get_time_model(analysis)
    parameters = time.tree_prior.parameters
    sizes = _draw_batch(parameters["size"][0].prior, generator)
    rates = _draw_batch(parameters["growth"][0].prior, generator, True) if "growth" in parameters else 0 * sizes
    ages = np.sort([_draw_batch(age, generator) for age in time.tip_ages], axis=0)
    draws, root_ages = np.arange(BATCH_SIZE), ages[0]
    arrival_ages, arrived_counts = np.vstack([ages, np.full(BATCH_SIZE, np.inf)]), np.ones(BATCH_SIZE, np.intp)
    for event_count in range(1, 2 * len(ages) - 1):
        lineage_counts, next_arrivals = 2 * arrived_counts - event_count, arrival_ages[arrived_counts, draws]
        # The waits at the current population size, and then with its change during the wait.
        waits = generator.exponential(2 * sizes) * np.exp(-rates * root_ages) / (lineage_counts * (lineage_counts - 1))
        waits = np.where(rates == 0, waits, np.log1p(rates * waits) / rates)
        coalescence_ages = np.where(np.isnan(waits), np.inf, root_ages + waits)
        arrived_counts += (next_arrivals <= coalescence_ages) & (arrived_counts < len(ages))
        root_ages = np.minimum(next_arrivals, coalescence_ages)
    log_weights = make_scipy_distribution(time.root_age).logpdf(root_ages) if time.root_age else 0.0
    return np.where(root_ages < np.inf, log_weights, -np.inf)


def draw_birth_death_weights(analysis: Analysis, generator: np.random.Generator) -> Floats:
    """Draw the parameters and the root's age of a randomly sampled birth-death process from their priors.

    The weight is the probability of the number of species, times that of the constraints and calibrations.
    `tree_priors/birth_death.py` defines u and the factor c.
    """
    time, taxon_count = get_time_model(analysis), len(analysis.alignment.taxa)
    assert time.root_age
    parameters, root_ages = time.tree_prior.parameters, _draw_batch(time.root_age, generator)
    rates, turnovers, samplings = (
        _draw_batch(parameters[role][0].prior, generator) for role in ("diversification", "turnover", "sampling")
    )
    age_factors = samplings / (1 - turnovers)

    def compute_log_u(ages: Floats, factors: Floats) -> Floats:
        return -np.log1p(1 / (factors * np.expm1(rates * ages)))

    def compute_quantiles(ages: Floats) -> tuple[Floats, Floats]:
        log_u = compute_log_u(ages, age_factors)
        log_quantiles = log_u - compute_log_u(root_ages, age_factors)
        log_complement = -np.log1p(age_factors * np.expm1(rates * ages))
        return np.exp(log_quantiles), log_quantiles + log_complement + np.log(-rates / np.expm1(-rates * ages))

    is_independent = parameters["sampling"][0].is_free
    species_counts = taxon_count if is_independent else np.floor(taxon_count / samplings + 0.5)
    count_factors = age_factors if is_independent else 1 / (1 - turnovers)
    log_weights = np.log(species_counts - 1) + (species_counts - 2) * compute_log_u(root_ages, count_factors)
    log_weights -= 2 * np.log1p(count_factors * np.expm1(rates * root_ages))
    return np.asarray(log_weights + draw_constraint_weights(analysis, generator, compute_quantiles))


def draw_constraint_weights(
    analysis: Analysis,
    generator: np.random.Generator,
    compute_quantiles: Callable[[Floats], tuple[Floats, Floats]] | None = None,
) -> Floats:
    """Draw the constrained clades' ages, and weight them by the sum over the trees that have those clades and ages.

    The ranked topology is uniform, and the inner nodes below the root have independent ages, which are represented by
    their quantiles. `compute_quantiles` returns the quantiles and log densities of ages; only calibrations need it.
    """
    taxon_count = len(analysis.alignment.taxa)
    log_history_count = math.lgamma(taxon_count + 1) + math.lgamma(taxon_count) - (taxon_count - 1) * math.log(2)
    log_weights = np.full(BATCH_SIZE, math.lgamma(taxon_count - 1) - log_history_count)
    root = frozenset(range(taxon_count))
    quantiles, children = {root: np.ones(BATCH_SIZE)}, {root: list[frozenset[int]]()}
    for clade in sorted(list_distinct_clades(analysis), key=lambda clade: -len(clade.taxa)):
        parent, inner_count = min((taxa for taxa in quantiles if clade.taxa < taxa), key=len), len(clade.taxa) - 1
        children[parent].append(clade.taxa)
        children[clade.taxa] = []
        if clade.age:
            assert compute_quantiles
            quantiles[clade.taxa], log_densities = compute_quantiles(_draw_batch(clade.age, generator))
            log_weights += np.where(quantiles[clade.taxa] < quantiles[parent], log_densities, -np.inf)
        else:
            ratios = generator.beta(inner_count, 1, BATCH_SIZE)
            quantiles[clade.taxa] = ratios * quantiles[parent]
            log_weights += np.log(quantiles[parent] / inner_count) - (inner_count - 1) * np.log(ratios)
    for taxa, subclades in children.items():
        subclade_ratios = np.reshape(
            [quantiles[subclade] / quantiles[taxa] for subclade in subclades], (-1, BATCH_SIZE)
        )
        tip_count = len(taxa) - sum(map(len, subclades))
        log_weights += (tip_count + len(subclades) - 2) * np.log(quantiles[taxa])
        log_weights += _draw_log_volumes(tip_count, subclade_ratios, generator)
    return log_weights


def _draw_log_volumes(tip_count: int, subclade_ages: Floats2, generator: np.random.Generator) -> Floats:
    """Estimate the volume of node ages, summed over the topologies that join some lineages below a root of age 1.

    The lineages are `tip_count` tips of age 0 and subclades of `subclade_ages` [subclade, draw]. The other nodes' ages
    are drawn uniformly, and each of those nodes may join any pair of the lineages at its age.
    """
    free_count = tip_count + len(subclade_ages) - 2
    ages = np.hstack([generator.random((BATCH_SIZE, free_count)), subclade_ages.T])
    is_free = np.argsort(ages, axis=1) < free_count
    # The counts just after each event.
    lineage_counts = tip_count + np.cumsum(np.where(is_free, -1, 1), axis=1)
    pair_counts = np.where(is_free, lineage_counts * (lineage_counts + 1) / 2, 1)
    return np.asarray(np.log(pair_counts).sum(axis=1) - math.lgamma(free_count + 1))
