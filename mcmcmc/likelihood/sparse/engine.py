"""The sparse engine's state for one partition in one chain, and its two likelihoods.

Ordinarily `evaluate` returns the likelihood of the data, summed over all histories, as the dense engine does. That
takes one pass over the columns, so the sampler asks for it once a round. While `is_conditional`, it instead returns the
joint density of the data and a drawn history, summed only over each site's rate category. For a site with n mutations
that spends the length D[s] in state s, that density is proportional to

    frequency of the root's state * product of Q[start, end] over the mutations
        * sum over categories of weight * rate ** n * exp(rate * sum over s of Q[s, s] * D[s])

It depends on the tree only through a common scale of its lengths, and nothing else may change while it is in use.
"""

import math

import numpy as np

from mcmcmc.jit import Struct, compiled, entry
from mcmcmc.jit.arrays import Floats, Floats2, Integers
from mcmcmc.likelihood.engine import LikelihoodEngine
from mcmcmc.likelihood.mixture import make_mixture
from mcmcmc.likelihood.sparse.columns import FULL_MASK, STATE_COUNT, Columns
from mcmcmc.likelihood.sparse.pruning import (
    LOG_SCALE,
    SCALE_COUNT,
    Pruning,
    advance_to_column,
    fill_matrices,
    load_tree,
    make_pruning,
    rewind_columns,
)
from mcmcmc.likelihood.substitution_paths import PathSampler, fill_rate_matrix, make_path_sampler
from mcmcmc.tree.tree import Tree, compute_tree_length

_MESSAGE_OPERATIONS, _MATRIX_OPERATIONS, _SITE_OPERATIONS = 30, 200, 60


class HistoryStatistics(Struct):
    """What the conditional density needs of a partition's history, which was drawn on a tree of `tree_length`.

    `unmutated_counts` is the number of sites without a mutation, by their column's shared mask, and
    `log_unmutated_likelihoods` has the log likelihood of one such site at the draw. The `site_count` other sites have
    `mutation_counts`, and `dwell_lengths` as [site, state]. `root_counts` is by state and `transition_counts` is
    [start, end], both summed over those sites.
    """

    tree_length: float = 0.0
    unmutated_counts: Integers
    log_unmutated_likelihoods: Floats
    site_count: int = 0
    mutation_counts: Floats
    dwell_lengths: Floats2
    root_counts: Floats
    transition_counts: Floats2


class SparseEngine(LikelihoodEngine):
    """`column_log_likelihoods` are those of the last marginal evaluation, and `rate_matrix` is that of any last one.

    `weights` is a workspace, as [category * 4 + state] and then an invariable site, or by category.
    """

    tree: Tree
    length_set: int
    pruning: Pruning
    column_log_likelihoods: Floats
    rate_matrix: Floats2
    log_rates: Floats
    weights: Floats
    path_sampler: PathSampler
    statistics: HistoryStatistics
    is_conditional: int = 0


def make_sparse_engine(
    tree: Tree, columns: Columns, category_count: int, partition_index: int, length_set: int, max_site_count: int
) -> SparseEngine:
    """Allocate an engine whose histories may have `max_site_count` sites with mutations."""
    return SparseEngine(
        partition_index=partition_index,
        is_primary_shard=1,
        state_count=STATE_COUNT,
        mixtures=[make_mixture(STATE_COUNT, category_count, 1) for _ in range(2)],
        prepare=_prepare_nothing,
        evaluate=_evaluate,
        commit=_commit,
        rollback=_rollback,
        tree=tree,
        length_set=length_set,
        pruning=make_pruning(columns, tree.taxon_count, category_count),
        column_log_likelihoods=np.zeros(len(columns.weights)),
        rate_matrix=np.zeros((STATE_COUNT, STATE_COUNT)),
        log_rates=np.zeros(category_count),
        weights=np.zeros(category_count * STATE_COUNT + 1),
        path_sampler=make_path_sampler(STATE_COUNT),
        statistics=HistoryStatistics(
            unmutated_counts=np.zeros(FULL_MASK + 1, np.int64),
            log_unmutated_likelihoods=np.zeros(FULL_MASK + 1),
            mutation_counts=np.zeros(max_site_count),
            dwell_lengths=np.zeros((max_site_count, STATE_COUNT)),
            root_counts=np.zeros(STATE_COUNT),
            transition_counts=np.zeros((STATE_COUNT, STATE_COUNT)),
        ),
    )


@compiled
def _compute_invariant_likelihood(engine: SparseEngine, shared_mask: int) -> float:
    mixture, frequency = engine.mixtures[engine.mixture_index], 0.0
    for state in range(STATE_COUNT):
        frequency += (shared_mask >> state & 1) * mixture.frequencies[0, state]
    return mixture.invariant_proportion * frequency


@compiled
def weight_root_states(engine: SparseEngine) -> float:
    """Fill `weights` in proportion to the posterior at the root of the present column. Return its log likelihood."""
    mixture, pruning, weights = engine.mixtures[engine.mixture_index], engine.pruning, engine.weights
    root = len(pruning.parents) - 1
    messages = pruning.messages[root]
    total = weights[len(weights) - 1] = _compute_invariant_likelihood(engine, pruning.masks[root])
    min_scale_count = 0.0 if total > 0 else math.inf
    for message in messages:
        if message[0] + message[1] + message[2] + message[3] > 0:
            min_scale_count = min(min_scale_count, message[SCALE_COUNT])
    for category, weight in enumerate(mixture.weights):
        if messages[category, SCALE_COUNT] > min_scale_count:
            weight *= math.exp((min_scale_count - messages[category, SCALE_COUNT]) * LOG_SCALE)
        for state in range(STATE_COUNT):
            weights[category * STATE_COUNT + state] = weight * mixture.frequencies[0, state] * messages[category, state]
            total += weights[category * STATE_COUNT + state]
    return math.log(total) - min_scale_count * LOG_SCALE


@compiled
def weight_unmutated_states(engine: SparseEngine, shared_mask: int, tree_length: float) -> float:
    """Fill `weights` with the probabilities of a column that has `shared_mask` and no mutation. Return their sum."""
    mixture, weights = engine.mixtures[engine.mixture_index], engine.weights
    total = weights[len(weights) - 1] = _compute_invariant_likelihood(engine, shared_mask)
    for category, rate in enumerate(mixture.rates):
        for state in range(STATE_COUNT):
            weight = 0.0
            if shared_mask >> state & 1:
                survival = math.exp(engine.rate_matrix[state, state] * rate * tree_length)
                weight = mixture.weights[category] * mixture.frequencies[0, state] * survival
            weights[category * STATE_COUNT + state] = weight
            total += weight
    return total


@compiled
def weight_categories(engine: SparseEngine, site: int, scale: float) -> tuple[float, float]:
    """Fill `weights` in proportion to the posterior of the category of the mutated `site`, with lengths times `scale`.

    Return their sum, and the log of the factor by which they were divided.
    """
    mixture, statistics, weights = engine.mixtures[engine.mixture_index], engine.statistics, engine.weights
    log_survival, max_log_weight, total = 0.0, -math.inf, 0.0
    for state in range(STATE_COUNT):
        log_survival += scale * engine.rate_matrix[state, state] * statistics.dwell_lengths[site, state]
    for category, rate in enumerate(mixture.rates):
        weights[category] = statistics.mutation_counts[site] * engine.log_rates[category] + rate * log_survival
        max_log_weight = max(max_log_weight, weights[category])
    for category, weight in enumerate(mixture.weights):
        weights[category] = weight * math.exp(weights[category] - max_log_weight)
        total += weights[category]
    return total, max_log_weight


@compiled
def load_rates(engine: SparseEngine) -> None:
    """Fill `rate_matrix` and `log_rates` from the current mixture."""
    mixture = engine.mixtures[engine.mixture_index]
    fill_rate_matrix(engine.rate_matrix, mixture, 0)
    for category, rate in enumerate(mixture.rates):
        engine.log_rates[category] = math.log(rate)


@compiled
def _compute_log_conditional_density(engine: SparseEngine) -> float:
    statistics, frequencies = engine.statistics, engine.mixtures[engine.mixture_index].frequencies[0]
    tree_length, log_density = compute_tree_length(engine.tree, engine.length_set), 0.0
    scale = tree_length / statistics.tree_length
    for start in range(STATE_COUNT):
        log_density += statistics.root_counts[start] * math.log(frequencies[start])
        for end in range(STATE_COUNT):
            if statistics.transition_counts[start, end] > 0:
                log_density += statistics.transition_counts[start, end] * math.log(
                    scale * engine.rate_matrix[start, end]
                )
    for shared_mask, count in enumerate(statistics.unmutated_counts):
        if count:
            log_density += count * math.log(weight_unmutated_states(engine, shared_mask, tree_length))
    for site in range(statistics.site_count):
        total, log_factor = weight_categories(engine, site, scale)
        log_density += math.log(total) + log_factor
    engine.operation_count += _SITE_OPERATIONS * statistics.site_count * len(engine.log_rates)
    return log_density


@compiled
def _compute_log_marginal_likelihood(engine: SparseEngine) -> float:
    pruning, log_likelihood, update_count = engine.pruning, 0.0, 0
    load_tree(pruning, engine.tree, engine.length_set)
    fill_matrices(pruning, engine.mixtures[engine.mixture_index])
    rewind_columns(pruning)
    for column, weight in enumerate(pruning.columns.weights):
        update_count += advance_to_column(pruning, column)
        engine.column_log_likelihoods[column] = weight_root_states(engine)
        log_likelihood += weight * engine.column_log_likelihoods[column]
    operation_count = _MESSAGE_OPERATIONS * update_count + _MATRIX_OPERATIONS * len(pruning.parents)
    engine.operation_count += operation_count * len(engine.log_rates)
    return log_likelihood


@entry
def _evaluate(engine: SparseEngine) -> float:
    load_rates(engine)
    engine.log_likelihood = (
        _compute_log_conditional_density(engine) if engine.is_conditional else _compute_log_marginal_likelihood(engine)
    )
    return engine.log_likelihood


@entry
def _prepare_nothing(engine: SparseEngine) -> None:
    pass


@entry
def _commit(engine: SparseEngine) -> None:
    engine.stored_log_likelihood, engine.is_mixture_changed = engine.log_likelihood, 0


@entry
def _rollback(engine: SparseEngine) -> None:
    engine.mixture_index ^= engine.is_mixture_changed
    engine.log_likelihood, engine.is_mixture_changed = engine.stored_log_likelihood, 0
