"""The birth-death process with every taxon in the present, conditional on the root's age and on two surviving sides.

With the diversification rate d, e = exp(-d t), and c = (probability that a species is counted) / (1 - turnover), let

    u(t) = c (1 - e) / (e + c (1 - e)).

A root of age T leaves m species with probability (m - 1) u(T)^(m - 2) (1 - u(T))^2, and the other nodes' ages are
independent, with the distribution function u(t) / u(T) (Gernhard 2008). As in MrBayes, the n taxa represent
m = n / sampling species. They are a random sample, or those with the oldest nodes (diversity), or those with the root
and the youngest nodes (cluster), after Höhna et al. (2011). If `sampling` is estimated, a random sample has no fixed m:
each species is sampled independently with that probability (Stadler 2009).
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Floats
from mcmcmc.models.time.parameter_spec import ParameterSpec
from mcmcmc.models.time.time_tree import TimeTree, is_root
from mcmcmc.models.tree_priors.definition import TreePriorDefinition
from mcmcmc.models.tree_priors.kernel import TreePriorKernel, return_zero
from mcmcmc.models.tree_priors.simulation import BirthDeathProcess, Epoch, SimulatedTree, SimulationInput, join_lineages
from mcmcmc.spec.analysis import Distribution, TimeModel, TreePrior

_RANDOM, _INDEPENDENT, _DIVERSITY, _CLUSTER = range(4)
_DIVERSIFICATION, _TURNOVER, _SAMPLING = range(3)
# Columns of `TimeTree.table`: d, m, and the factor c for the species count and for the node ages.
_RATE, _SPECIES_COUNT, _COUNT_FACTOR, _AGE_FACTOR = range(4)
_MAX_ATTEMPTS_PER_TAXON = 1000

DIVERSIFICATION = ParameterSpec(
    "diversification",
    "positive",
    "the net diversification rate",
    "Birth rate minus death rate",
    time_power=-1,
    estimate=lambda root_age, taxon_count: math.log(taxon_count) / root_age,
)
TURNOVER = ParameterSpec(
    "turnover",
    "unit",
    "the turnover",
    "Death rate divided by birth rate",
    default_prior=Distribution("beta", (1.0, 1.0)),
    allows_zero=True,
    allows_one=False,
)
SAMPLING = ParameterSpec(
    "sampling",
    "unit",
    "the sampled proportion of living lineages",
    "Proportion of the living lineages that are in the data",
    default_prior=Distribution("fixed", (1.0,)),
)


@compiled
def _compute_log_denominator(exponent: float, factor: float) -> float:
    """Return the log of the denominator of u, for the `exponent` d t and the `factor` c."""
    return math.log(math.exp(-exponent) - factor * math.expm1(-exponent))


@compiled
def _compute_log_u(exponent: float, factor: float) -> float:
    return -math.log1p(1 / (factor * math.expm1(exponent)))


@entry
def _prepare_table(time_tree: TimeTree) -> float:
    """Fill `table`. The constant counts the orderings of the ages, and divides by the number of labeled histories."""
    values, table, taxon_count = time_tree.parameters.values, time_tree.table[0], float(time_tree.taxon_count)
    strategy = time_tree.sampling_strategy
    sampling = values[time_tree.epoch_parameters[_SAMPLING].value_indices[0]]
    factor = 1 / (1 - values[time_tree.epoch_parameters[_TURNOVER].value_indices[0]])
    is_random = strategy <= _INDEPENDENT
    species_count = taxon_count if strategy == _INDEPENDENT else (taxon_count / sampling + 0.5) // 1
    table[_RATE] = values[time_tree.epoch_parameters[_DIVERSIFICATION].value_indices[0]]
    table[_SPECIES_COUNT] = species_count
    table[_COUNT_FACTOR] = factor * sampling if strategy == _INDEPENDENT else factor
    table[_AGE_FACTOR] = factor * sampling if is_random else factor
    if is_random:
        log_orderings = math.lgamma(taxon_count - 1)
    else:
        log_orderings = math.lgamma(species_count - 1) - math.lgamma(species_count - taxon_count + 1)
    log_histories = math.lgamma(taxon_count + 1) + math.lgamma(taxon_count) - (taxon_count - 1) * math.log(2.0)
    log_rates = (taxon_count - 2) * math.log(table[_RATE] * table[_AGE_FACTOR])
    return float(math.log(species_count - 1) + log_orderings - log_histories + log_rates)


@entry
def _compute_node_term(time_tree: TimeTree, node: int) -> float:
    if node < time_tree.taxon_count:
        return 0.0
    table = time_tree.table[0]
    exponent = table[_RATE] * time_tree.age[node]
    if not is_root(time_tree, node):
        return float(-exponent - 2 * _compute_log_denominator(exponent, table[_AGE_FACTOR]))
    log_count_probability = (table[_SPECIES_COUNT] - 2) * _compute_log_u(exponent, table[_COUNT_FACTOR])
    log_count_probability -= 2 * (exponent + _compute_log_denominator(exponent, table[_COUNT_FACTOR]))
    return float(log_count_probability - (time_tree.taxon_count - 2) * _compute_log_u(exponent, table[_AGE_FACTOR]))


@entry
def _compute_unsampled_term(time_tree: TimeTree) -> float:
    """Return the log probability of the ages of the unsampled nodes.

    They are all younger than the youngest sampled node (diversity), or older than the second oldest (cluster).
    """
    table, ages, last = time_tree.table[0], time_tree.event_age, len(time_tree.event_age) - 1
    unsampled_count, factor = table[_SPECIES_COUNT] - time_tree.taxon_count, table[_AGE_FACTOR]
    root_exponent = table[_RATE] * ages[last]
    if time_tree.sampling_strategy == _DIVERSITY:
        log_u_youngest = _compute_log_u(table[_RATE] * ages[time_tree.taxon_count], factor)
        return float(unsampled_count * (log_u_youngest - _compute_log_u(root_exponent, factor)))
    exponent = table[_RATE] * ages[last - 1]
    log_ratio = math.log(math.expm1(exponent - root_exponent) / math.expm1(-root_exponent))
    return float(unsampled_count * (log_ratio - exponent - _compute_log_denominator(exponent, factor)))


class BirthDeath(TreePriorDefinition):
    description = "birth-death process"
    aliases: ClassVar[tuple[str, ...]] = ("birthdeath",)
    parameters: ClassVar[Mapping[str, ParameterSpec]] = {
        "diversification": DIVERSIFICATION,
        "turnover": TURNOVER,
        "sampling": SAMPLING,
    }
    scale_roles = ("diversification",)
    strategies: ClassVar = {
        "diversity": "with living species chosen for diversity",
        "cluster": "with living species chosen in clusters",
    }
    tip_ages = "zero"
    conditions_on_root = True
    has_correlated_parameters = True

    def make_kernel(self, time: TimeModel, has_calibrated_clades: bool) -> TreePriorKernel:
        prior = time.tree_prior
        random_code = _INDEPENDENT if prior.parameters["sampling"][0].is_free else _RANDOM
        return TreePriorKernel(
            ("diversification", "turnover", "sampling"),
            _prepare_table,
            _compute_node_term,
            global_term=return_zero if prior.strategy == "random" else _compute_unsampled_term,
            table_shape=(1, 4),
            sampling_strategy={"random": random_code, "diversity": _DIVERSITY, "cluster": _CLUSTER}[prior.strategy],
        )

    def guess_initial_values(self, prior: TreePrior, node_ages: Floats) -> dict[str, float]:
        return {"diversification": math.log((len(node_ages) + 1) // 2) / (node_ages[-1] - node_ages.min())}

    def simulate_tree(self, inputs: SimulationInput, rng: np.random.Generator) -> SimulatedTree | None:
        (net_rate,), (turnover,), (sampling,) = (inputs.values[role] for role in BirthDeath.parameters)
        taxon_count, strategy, root_age = len(inputs.tip_ages), inputs.prior.strategy, inputs.root_age
        birth_rate = net_rate / (1 - turnover)
        process = BirthDeathProcess([Epoch(0.0, birth_rate, birth_rate * turnover)], sampling)
        if strategy == "random" and (inputs.prior.parameters["sampling"][0].is_free or sampling == 1):
            return process.simulate_tree(root_age, 2, taxon_count, rng)
        species_count = math.floor(taxon_count / sampling + 0.5)
        complete_tree = replace(process, rho=1.0).simulate_tree(root_age, 2, species_count, rng)
        if complete_tree is None:
            return None
        if strategy == "random":
            # MrBayes conditions on the count of all species, and takes the ages from an independent sample.
            attempts = range(_MAX_ATTEMPTS_PER_TAXON * taxon_count)
            return next(filter(None, (process.simulate_tree(root_age, 2, taxon_count, rng) for _ in attempts)), None)
        ages = sorted(complete_tree.ages[species_count:])
        node_ages = ages[1 - taxon_count :] if strategy == "diversity" else [*ages[: taxon_count - 2], root_age]
        return join_lineages(inputs.tip_ages, node_ages, rng)

    def describe(self, prior: TreePrior, unit: str) -> str:
        text = super().describe(prior, unit)
        has_extinction = prior.parameters["turnover"][0].prior != Distribution("fixed", (0.0,))
        return text if has_extinction else text.replace(BirthDeath.description, "Yule process")


TREE_PRIOR = BirthDeath()
