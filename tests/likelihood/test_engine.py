"""The dense engine's log likelihood equals that of the reference implementation."""

import dataclasses

import numpy as np
import pytest
import reference
from analysis_helpers import make_alignment

from mcmcmc.characters.alphabet import DNA, PROTEIN, Alphabet
from mcmcmc.config.ascertainment import build_excluded_patterns
from mcmcmc.sampler.evaluate import compute_log_likelihood
from mcmcmc.sampler.plan import MAX_FLOAT32_ERROR, make_plan
from mcmcmc.spec.analysis import Analysis, Distribution, Parameter, Partition, SiteModel, SiteRates


def make_fixed_parameter(name, *values):
    return Parameter(
        name, tuple(f"{name}{index}" for index in range(len(values))), "positive", Distribution("fixed", values)
    )


def make_case(
    taxon_count,
    site_count,
    seed,
    alphabet=DNA,
    shape=0.7,
    category_count=4,
    invariant_proportion=0.0,
    mean_length=0.1,
    empty_taxon_count=0,
    gene_count=0,
):
    """An analysis of simulated data with some ambiguity, its tree, and its log likelihood by the reference."""
    generator, state_count = np.random.default_rng(seed), len(alphabet.states)
    exchangeabilities, frequencies = (
        generator.gamma(2, 1, state_count * (state_count - 1) // 2),
        generator.dirichlet([5] * state_count),
    )
    parents = reference.draw_random_tree(taxon_count, generator)
    lengths = generator.exponential(mean_length, len(parents))
    matrix, rates = (
        reference.make_rate_matrix(exchangeabilities, frequencies),
        reference.compute_gamma_rates(shape, category_count),
    )
    codes = reference.simulate_sites(
        parents, lengths, matrix, frequencies, generator.choice(rates, site_count), generator
    )
    is_ambiguous = generator.random(codes.shape) < 0.1 / np.sqrt(taxon_count)
    codes[is_ambiguous] = generator.integers(state_count, len(alphabet.symbols), is_ambiguous.sum())
    codes[:empty_taxon_count] = alphabet.missing_code
    if gene_count:
        codes[np.tile(generator.random((taxon_count, gene_count)) < 0.6, site_count // gene_count)] = (
            alphabet.missing_code
        )

    model = SiteModel(
        exchangeabilities=(make_fixed_parameter("rates", *exchangeabilities),),
        exchange_classes=tuple(range(len(exchangeabilities))),
        frequencies=make_fixed_parameter("frequencies", *frequencies),
        site_rates=SiteRates("G", category_count, (make_fixed_parameter("gamma_shape", shape),)),
        pinvar=make_fixed_parameter("pinvar", invariant_proportion),
    )
    alignment = make_alignment(codes, alphabet)
    analysis = Analysis(
        alignment, (Partition("all", alignment.compress_sites(), model),), Distribution("exponential", (10,)), 0
    )
    tip_partials = alphabet.state_sets[codes]
    expected = reference.compute_site_log_likelihoods(
        tip_partials, parents, lengths, matrix, frequencies, rates, invariant_proportion
    ).sum()
    return analysis, parents, lengths, expected


def assert_matches_reference(analysis, parents, lengths, expected):
    """Compare in float64 and in the precision that a run would choose, and return that precision."""
    assert compute_log_likelihood(analysis, parents, lengths) == pytest.approx(expected, rel=1e-9)
    default_precision_analysis = dataclasses.replace(analysis, float_bits=make_plan(analysis).float_bits)
    assert compute_log_likelihood(default_precision_analysis, parents, lengths) == pytest.approx(
        expected, abs=MAX_FLOAT32_ERROR
    )
    return default_precision_analysis.float_bits


@pytest.mark.parametrize("invariant_proportion", [0.0, 0.3])
@pytest.mark.parametrize("category_count", [1, 4, 7])
@pytest.mark.parametrize(("taxon_count", "site_count"), [(3, 1), (4, 17), (9, 300), (70, 1500)])
def test_random_tree_matches_reference(taxon_count, site_count, category_count, invariant_proportion):
    assert (
        assert_matches_reference(
            *make_case(
                taxon_count,
                site_count,
                taxon_count + category_count,
                category_count=category_count,
                invariant_proportion=invariant_proportion,
            )
        )
        == 32
    )


@pytest.mark.parametrize("mean_length", [1e-7, 30.0])
def test_extreme_branch_lengths_match_reference(mean_length):
    analysis, parents, lengths, _ = make_case(12, 200, 1, category_count=1)
    model = analysis.partitions[0].model
    frequencies = np.array(model.frequencies.prior.arguments)
    matrix = reference.make_rate_matrix(model.exchangeabilities[0].prior.arguments, frequencies)
    tip_partials, lengths = DNA.state_sets[analysis.alignment.codes], lengths * mean_length / 0.1
    expected = reference.compute_site_log_likelihoods(tip_partials, parents, lengths, matrix, frequencies).sum()
    assert_matches_reference(analysis, parents, lengths, expected)


@pytest.mark.parametrize("invariant_proportion", [0.0, 0.2])
def test_slow_categories_do_not_underflow_on_2000_taxa(invariant_proportion):
    assert (
        assert_matches_reference(*make_case(2000, 150, 2, shape=0.1, invariant_proportion=invariant_proportion)) == 32
    )


def test_long_alignment_selects_float64():
    assert assert_matches_reference(*make_case(10, 500_000, 3)) == 64


@pytest.mark.parametrize("state_count", [2, 5, 20, 61])
def test_any_state_count_matches_reference(state_count):
    letters = "".join(chr(48 + state) for state in range(state_count))
    alphabet = Alphabet("any", letters, letters + "~", (*letters, letters))
    assert_matches_reference(*make_case(8, 100, state_count, alphabet, invariant_proportion=0.1))


@pytest.mark.parametrize("empty_taxon_count", [1, 3])
def test_all_gap_taxa_match_reference(empty_taxon_count):
    assert_matches_reference(*make_case(7, 120, 3, PROTEIN, empty_taxon_count=empty_taxon_count))


@pytest.mark.parametrize("invariant_proportion", [0.0, 0.2])
def test_clades_with_missing_genes_match_reference(invariant_proportion):
    analysis, parents, lengths, expected = make_case(
        16, 400, 5, PROTEIN, invariant_proportion=invariant_proportion, gene_count=5
    )
    patterns = analysis.partitions[0].patterns
    is_gap = ~PROTEIN.is_known[patterns.codes]
    assert np.any(is_gap[:, 1:] != is_gap[:, :-1], axis=0).mean() < 0.5, "patterns with the same gaps are adjacent"
    assert_matches_reference(analysis, parents, lengths, expected)


def test_likelihood_is_invariant_to_root_and_polytomy_resolution():
    analysis, *_ = make_case(5, 50, 4)
    resolved = compute_log_likelihood(analysis, [5, 5, 7, 6, 6, 7, 7], [0.1, 0.2, 0.3, 0.4, 0.5, 0.0, 0.6])
    polytomy = compute_log_likelihood(analysis, [6, 6, 6, 5, 5, 6], [0.1, 0.2, 0.3, 0.4, 0.5, 0.6])
    rooted = compute_log_likelihood(analysis, [6, 6, 6, 5, 5, 7, 7, 8], [0.1, 0.2, 0.3, 0.4, 0.5, 0.25, 0.35, 9.0])
    assert polytomy == pytest.approx(resolved, rel=1e-12)
    assert rooted == pytest.approx(resolved, rel=1e-12)


def test_nan_branch_length_gives_zero_likelihood():
    analysis, parents, lengths, _ = make_case(5, 50, 4)
    lengths[2] = np.nan
    assert compute_log_likelihood(analysis, parents, lengths) == -np.inf


def test_ascertainment_correction_selects_float64():
    analysis, *_ = make_case(5, 50, 4)
    excluded = build_excluded_patterns(analysis.partitions[0].patterns, {"NOABSENCE", "NOPRESENCE"}, "none")
    partition = dataclasses.replace(analysis.partitions[0], excluded=excluded)
    assert make_plan(dataclasses.replace(analysis, partitions=(partition,))).float_bits == 64
