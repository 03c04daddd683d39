from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from analysis_helpers import compute_pattern_log_likelihoods, make_settings
from scipy import linalg, stats

from mcmcmc import api
from mcmcmc.characters.alignment import Patterns
from mcmcmc.config.model_string import parse_model
from mcmcmc.config.resolution import resolve_analysis
from mcmcmc.config.settings import PartitionSettings
from mcmcmc.config.site_model import build_partition_parameters, build_site_model
from mcmcmc.formats.alignment.reader import read_data_file
from mcmcmc.formats.newick.tree import parse_newick
from mcmcmc.simulation.sequences import evolve_sequences
from mcmcmc.simulation.trees import draw_random_tree
from mcmcmc.spec.analysis import Distribution

FALSE_POSITIVE_RATE = 1e-4


def make_site_model(text):
    model = parse_model(text)
    return build_site_model(model, build_partition_parameters(model, PartitionSettings(sites="1"), "ACGT"), "ACGT")


def test_pattern_counts_match_matrix_exponential():
    frequencies = np.array([0.4, 0.1, 0.2, 0.3])
    matrix = np.array([[0, 1, 5, 2], [1, 0, 0.5, 7], [5, 0.5, 0, 1], [2, 7, 1, 0]]) * frequencies
    matrix -= np.diag(matrix.sum(axis=1))
    matrix /= -frequencies @ np.diag(matrix)
    gamma = stats.gamma(0.6, scale=1 / 0.6)
    rates = [4 * gamma.expect(lb=gamma.ppf(index / 4), ub=gamma.ppf((index + 1) / 4)) / 0.8 for index in range(4)]
    expected = np.zeros((4,) * 4)
    for rate in [0, *rates]:
        a, b, inner, c, d = (linalg.expm(matrix * rate * length) for length in (0.1, 0.4, 0.2, 0.3, 0.6))
        expected += 0.2 * np.einsum("r,ri,ia,ib,rc,rd->abcd", frequencies, inner, a, b, c, d)

    model = make_site_model("GTR{1,5,2,0.5,7}+F{0.4,0.1,0.2,0.3}+I{0.2}+G4{0.6}")
    tip_states = evolve_sequences(
        parse_newick("((a:0.1,b:0.4):0.2,c:0.3,d:0.6);"), model, 400_000, np.random.default_rng(1)
    )
    counts = np.bincount(np.ravel_multi_index(tip_states, expected.shape), minlength=256)
    assert stats.chisquare(counts, expected.ravel() * 400_000).pvalue > FALSE_POSITIVE_RATE


def test_zero_and_saturated_branch_lengths():
    model = make_site_model("K80{4}")
    tip_states = evolve_sequences(parse_newick("(a:0,b:0,c:1e300);"), model, 10_000, np.random.default_rng(1))
    assert np.array_equal(tip_states[0], tip_states[1])
    assert stats.chisquare(np.bincount(4 * tip_states[0] + tip_states[2], minlength=16)).pvalue > FALSE_POSITIVE_RATE


def test_random_topologies_are_uniform():
    generator = np.random.default_rng(1)
    counts = Counter()
    for _ in range(4000):
        descendant_masks = [1 << taxon for taxon in range(6)] + [0] * 4
        for node, parent in enumerate(draw_random_tree(6, Distribution("exponential", (10,)), generator).parents):
            descendant_masks[parent] |= descendant_masks[node]
        counts[frozenset(min(split, 63 - split) for split in descendant_masks[6:9])] += 1
    assert len(counts) == 105
    assert stats.chisquare(list(counts.values())).pvalue > FALSE_POSITIVE_RATE


@pytest.mark.parametrize(
    ("prior", "tree_length", "internal_proportion"),
    [
        (Distribution("exponential", (10,)), stats.gamma(7, scale=0.1), stats.beta(2, 5)),
        (Distribution("gamma-dirichlet", (2, 4, 3, 0.5)), stats.gamma(2, scale=0.25), stats.beta(3, 15)),
    ],
)
def test_random_lengths_follow_the_prior(prior, tree_length, internal_proportion):
    generator = np.random.default_rng(1)
    lengths = np.array([draw_random_tree(5, prior, generator).lengths for _ in range(2000)])
    assert stats.kstest(lengths.sum(axis=1), tree_length.cdf).pvalue > FALSE_POSITIVE_RATE
    assert (
        stats.kstest(lengths[:, 5:].sum(axis=1) / lengths.sum(axis=1), internal_proportion.cdf).pvalue
        > FALSE_POSITIVE_RATE
    )


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("WAG+I{0.1}+G4{0.7}", {}),
        ("ORDERED+ASC", {"states": 4}),
        ("GTR2+F{0.3,0.7}+ASC_NOABSENCE", {}),
        ("K80{3}+DOUBLET", {}),
        ("K80{3}+NY98{0.1,4,0.5,0.3,0.2}", {"genetic_code": "vertmt"}),
    ],
)
def test_pattern_counts_match_likelihood_for_each_data_type(model, options, tmp_path):
    """Compare the counts of frequent patterns with the engine's probabilities, which are tested against peers."""
    tree = tmp_path / "tree"
    tree.write_text("(a:0.05,b:0.1,c:0.2);")
    simulation = api.simulate(model=model, tree=tree, sites=300_000, seed=1, **options)
    genetic_code, pairs = options.get("genetic_code"), " ".join(f"{site}:{site + 1}" for site in range(1, 300_000, 2))
    # Mk takes the states from the data, so only the characters that have all four are tested.
    analysis = resolve_analysis(
        simulation.alignment, make_settings(model=model, genetic_code=genetic_code, pairs=pairs * ("DOUBLET" in model))
    )
    site_count, partition = (
        sum(subset.patterns.weights.sum() for subset in analysis.partitions),
        analysis.partitions[-1],
    )
    counts = partition.patterns.weights

    def compute_probabilities(patterns):
        unconditioned = replace(analysis, partitions=(replace(partition, patterns=patterns, excluded=None),))
        return np.exp(
            compute_pattern_log_likelihoods(unconditioned, simulation.tree.parents, simulation.tree.lengths)[0]
        )

    alphabet = partition.patterns.alphabet
    constant_states = np.arange(len(alphabet.states) if model.endswith("+ASC") else 1, dtype=np.uint8)
    constant_patterns = Patterns(np.tile(constant_states, (3, 1)), np.ones(len(constant_states), np.int64), alphabet)
    observable_probability = 1 - compute_probabilities(constant_patterns).sum() if partition.excluded else 1
    expected = site_count * compute_probabilities(partition.patterns) / observable_probability
    is_frequent = expected > 20
    counts, expected = ([*row[is_frequent], site_count - row[is_frequent].sum()] for row in (counts, expected))
    statistic = sum((count - mean) ** 2 / max(mean, 1) for count, mean in zip(counts, expected, strict=True))
    assert is_frequent.sum() > 5 and stats.chi2.sf(statistic, is_frequent.sum()) > FALSE_POSITIVE_RATE


def test_partitions_keep_data_types_and_rate_multipliers(tmp_path):
    tree = tmp_path / "tree"
    tree.write_text("(a:0.1,b:0.1,c:0.2);")
    partitions = {
        "slow": {"sites": "1-20000\\2"},
        "fast": {"sites": "2-20000\\2", "priors": {"rate_multiplier": 3}},
        "protein": {"sites": "20001-20010", "model": "LG"},
        "shape": {"sites": "20011-.", "model": "MK+ASC"},
    }
    simulated = api.simulate(
        tmp_path / "a.nex", tree=tree, partitions=partitions, sites=20_020, states=3, seed=1
    ).alignment
    for start, rate in enumerate((1, 3)):
        difference_count = int((simulated.codes[0, start:20_000:2] != simulated.codes[1, start:20_000:2]).sum())
        assert (
            stats.binomtest(difference_count, 10_000, 0.75 * (1 - np.exp(-4 / 3 * 0.2 * rate))).pvalue
            > FALSE_POSITIVE_RATE
        )
    reloaded = read_data_file(tmp_path / "a.nex").alignment
    assert [segment.alphabet.name for segment in reloaded.segments] == ["dna", "protein", "standard"]
    assert np.array_equal(reloaded.codes, simulated.codes)
