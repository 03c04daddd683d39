"""The sparse engine's likelihood is that of the reference implementation."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from analysis_helpers import make_alignment, make_analysis
from scipy import stats

from mcmcmc.characters.alphabet import DNA
from mcmcmc.jit import entry
from mcmcmc.jit.arrays import Integers
from mcmcmc.jit.random import Random, RandomStream, draw_binomial
from mcmcmc.sampler.evaluate import compute_log_likelihood

EXCHANGEABILITIES, FREQUENCIES = [1.2, 6, 0.4, 0.9, 9, 1], np.array([0.5, 0.3, 0.05, 0.15])
MODEL = "GTR{1.2,6,0.4,0.9,9}+F{0.5,0.3,0.05,0.15}"
MATRIX = reference.make_rate_matrix(EXCHANGEABILITIES, FREQUENCIES)


@pytest.mark.parametrize(
    ("taxon_count", "true_length", "length", "pinvar", "shape", "constant_sites"),
    [
        (5, 0.05, 0.05, 0, None, ()),
        (40, 0.002, 0.002, 0.3, 0.6, (700, 0, 20, 5)),
        # Every site has hundreds of unexpected mutations, so its likelihood is far below the smallest float.
        (300, 1.0, 1e-5, 0.3, 0.6, ()),
    ],
)
def test_likelihood_equals_the_reference(taxon_count, true_length, length, pinvar, shape, constant_sites):
    generator = np.random.default_rng(taxon_count)
    parents, sites = reference.draw_random_tree(taxon_count, generator), np.arange(120)
    lengths = generator.exponential(1, len(parents))
    codes = reference.simulate_sites(parents, true_length * lengths, MATRIX, FREQUENCIES, np.ones(120), generator)
    is_ambiguous = generator.random(codes.shape) < 0.02
    codes[is_ambiguous] = generator.integers(4, len(DNA.symbols), is_ambiguous.sum())
    starts, run_lengths = generator.integers(100, size=(2, taxon_count, 1))
    codes[(starts <= sites) & (sites < starts + run_lengths)] = DNA.missing_code
    model = MODEL + (f"+I{{{pinvar}}}+G4{{{shape}}}" if shape else "")
    analysis = make_analysis(
        make_alignment(codes), model, **({"constant_sites": constant_sites} if constant_sites else {})
    )
    constant_codes = np.tile(np.repeat(range(4), constant_sites or 0), (taxon_count, 1))
    rates = reference.compute_gamma_rates(shape, 4) if shape else [1]
    expected = reference.compute_site_log_likelihoods(
        DNA.state_sets[np.hstack([codes, constant_codes])],
        parents,
        length * lengths,
        MATRIX,
        FREQUENCIES,
        rates,
        pinvar,
    ).sum()
    log_likelihood = compute_log_likelihood(replace(analysis, engine="sparse"), parents, length * lengths)
    assert log_likelihood == pytest.approx(expected, rel=1e-8)


@entry
def fill_binomial_draws(random: Random, count: int, probability: float, draws: Integers) -> None:
    for index in range(len(draws)):
        draws[index] = draw_binomial(random, count, probability)


@pytest.mark.parametrize(("count", "probability"), [(1, 0.3), (7, 0.9), (40, 0.01), (30_000, 0.25)])
def test_binomial_draws_have_their_distribution(count, probability):
    stream, draws, distribution = RandomStream(1), np.zeros(20_000, np.int64), stats.binom(count, probability)
    fill_binomial_draws(stream.random, count, probability, draws)
    quantiles = distribution.cdf(draws - 1) + stream.generator.random(len(draws)) * distribution.pmf(draws)
    assert stats.kstest(quantiles, "uniform").pvalue > 1e-5
