"""Histories of mutations have the conditional distribution that the likelihood implies.

For any other branch lengths, the mean over histories of the ratio of their densities is the ratio of the likelihoods.
With a length of zero, that tests the probability that an edge has no mutation.
"""

import numpy as np
import pytest
import reference
from analysis_helpers import make_alignment, make_analysis
from scipy import stats

from mcmcmc.characters.alphabet import DNA
from mcmcmc.jit import entry
from mcmcmc.jit.arrays import Floats3
from mcmcmc.likelihood.catalogue import make_engine_factory
from mcmcmc.likelihood.mutation_map import draw_mutation_map
from mcmcmc.models.state import State, prepare_engines
from mcmcmc.sampler.build import recompute_state
from mcmcmc.sampler.evaluate import LikelihoodEvaluator
from mcmcmc.tree.tree import advance_virtual_root

HISTORY_COUNT = 20_000
FALSE_POSITIVE_RATE = 1e-5
SKEWED_GTR = "GTR{1.2,6,0.4,0.9,9}+F{0.5,0.3,0.05,0.15}"


@entry
def draw_histories(state: State, histories: Floats3) -> int:
    """Fill `histories` [history, counts or exposures, edge], each at the next virtual root. Return their number."""
    mutation_map = state.mutation_maps[0]
    for index in range(len(histories)):
        advance_virtual_root(state.tree)
        prepare_engines(state)
        if not draw_mutation_map(mutation_map, state.random):
            return index
        for edge in range(state.tree.edge_count):
            histories[index, 0, edge], histories[index, 1, edge] = (
                mutation_map.counts[edge],
                mutation_map.exposures[edge],
            )
    return len(histories)


def make_mapped_state(model, mean_length, float_bits):
    """A state on six taxa whose data have repeated patterns, missing cells and ambiguity codes."""
    generator, frequencies = np.random.default_rng(3), np.array([0.5, 0.3, 0.05, 0.15])
    parents = reference.draw_random_tree(6, generator)
    lengths, matrix = generator.exponential(mean_length, len(parents)), reference.make_rate_matrix(1, frequencies)
    codes = reference.simulate_sites(parents, lengths, matrix, frequencies, generator.exponential(1, 90), generator)
    codes[generator.random(codes.shape) < 0.05] = DNA.missing_code
    codes[generator.random(codes.shape) < 0.02] = DNA.symbols.index("R")
    analysis = make_analysis(make_alignment(codes), model, float_bits=float_bits)
    state = LikelihoodEvaluator(analysis).load_state({}, parents, lengths)
    state.mutation_maps = [make_engine_factory(analysis, float_bits).make_mutation_map(state.tree, state.engines)]
    return state


def compute_likelihood_ratio(state, lengths):
    old_log_likelihood, old_lengths = state.log_likelihood, state.tree.length.copy()
    state.tree.length[:] = lengths
    recompute_state(state)
    log_likelihood, state.tree.length[:] = state.log_likelihood, old_lengths
    recompute_state(state)
    return np.exp(log_likelihood - old_log_likelihood)


@pytest.mark.parametrize(
    ("model", "mean_length", "float_bits"),
    [("JC", 0.02, 32), (SKEWED_GTR + "+I{0.3}+G4{0.6}", 0.02, 32), (SKEWED_GTR + "+G4{0.6}", 0.3, 64)],
)
def test_mean_history_ratio_is_the_likelihood_ratio(model, mean_length, float_bits):
    state = make_mapped_state(model, mean_length, float_bits)
    lengths, histories = state.tree.length[0].copy(), np.zeros((HISTORY_COUNT, 2, state.tree.edge_count))
    assert draw_histories(state, histories) == HISTORY_COUNT
    counts, exposures = histories[:, 0], histories[:, 1]
    is_edge = np.eye(len(lengths))
    is_often_unmutated = (counts == 0).mean(axis=0) > 0.05
    factors = [
        *1 + 0.15 * is_edge,
        *1 - 0.15 * is_edge,
        *(1 - is_edge)[is_often_unmutated],
        np.full(len(lengths), 1.05),
    ]
    scores = []
    for factor in factors:
        ratios = np.prod(factor**counts * np.exp(-exposures * lengths * (factor - 1)), axis=1)
        # The last term allows for the rounding error of a float32 likelihood.
        error = np.hypot(stats.sem(ratios), 3e-5 * ratios.mean())
        scores.append((ratios.mean() - compute_likelihood_ratio(state, lengths * factor)) / error)
    assert np.abs(scores).max() < stats.norm.isf(FALSE_POSITIVE_RATE / 2 / len(scores)), np.round(scores, 1)


def test_no_history_is_drawn_on_a_saturated_edge():
    state = make_mapped_state("JC", 0.02, 32)
    state.tree.length[0, 2] = 41
    recompute_state(state)
    assert draw_histories(state, np.zeros((1, 2, state.tree.edge_count))) == 0
