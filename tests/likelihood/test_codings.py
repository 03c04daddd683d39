"""Properties that the likelihood has under every coding, with missing and ambiguous cells."""

import re
import shutil
import subprocess
from itertools import product

import numpy as np
import pytest
import reference
from analysis_helpers import make_alignment, make_analysis

from mcmcmc import api
from mcmcmc.characters.alphabet import DNA, PROTEIN, RESTRICTION, make_standard_alphabet
from mcmcmc.formats.newick.tree import format_newick
from mcmcmc.likelihood.shards import SiteShard
from mcmcmc.sampler.build import StateBuilder
from mcmcmc.sampler.chain import Chain
from mcmcmc.sampler.evaluate import compute_log_likelihood

BINARY_MODEL = "GTR2+F{0.3,0.7}"
CASES = [
    ("MK+ASC", make_standard_alphabet("01")),
    ("MK+ASC_INF+G4{0.5}", make_standard_alphabet("01")),
    *(
        (f"{family}+{coding}+G4{{0.5}}", make_standard_alphabet("0123"))
        for family in ("MK", "ORDERED")
        for coding in ("ASC", "ASC_INF", "ASC_NOSINGLETONS")
    ),
    *(
        (f"{BINARY_MODEL}+ASC{coding}", RESTRICTION)
        for coding in (
            "",
            "_INF",
            "_NOABSENCE",
            "_NOPRESENCE",
            "_NOSINGLETONS",
            "_NOSINGLETONABSENCE",
            "_NOSINGLETONPRESENCE",
            "_NOABSENCE+ASC_NOSINGLETONPRESENCE",
        )
    ),
    ("JC+ASC", DNA),
    ("JC2+ASC", RESTRICTION),
    ("HKY{3}+F{0.1,0.2,0.3,0.4}+ASC+G4{0.5}", DNA),
]
parametrize_codings = pytest.mark.parametrize(("model", "alphabet"), CASES, ids=[model for model, _ in CASES])


def make_tree(taxon_count, generator):
    parents = reference.draw_random_tree(taxon_count, generator)
    return parents, generator.exponential(0.2, len(parents))


def make_codes(alphabet, taxon_count, site_count, generator):
    """[taxon, site]: noisy copies of one state for each site, with 40% of the cells missing."""
    shape, state_count = (taxon_count, site_count), len(alphabet.states)
    common_states, other_states = generator.integers(state_count, size=(2, *shape))
    codes = np.where(generator.random(shape) < 0.6, common_states[0], other_states)
    return np.where(generator.random(shape) < 0.4, alphabet.missing_code, codes).astype(np.uint8)


def make_analysis_from_codes(codes, alphabet, model):
    return make_analysis(make_alignment(np.ascontiguousarray(codes), alphabet), model, state_counts="partition")


def compute_reference_log_likelihoods(partition, codes, parents, lengths, model):
    """The unconditional log likelihood of each column of `codes`, by the reference implementation."""
    alphabet, frequencies = partition.patterns.alphabet, np.array(partition.model.frequencies.prior.arguments)
    row_states, column_states = np.triu_indices(len(frequencies), 1)
    exchangeabilities = (
        column_states - row_states == 1 if "ORDERED" in model else [1, 3, 1, 1, 3, 1] if "HKY" in model else 1
    )
    rates = reference.compute_gamma_rates(0.5, 4) if "+G4" in model else (1.0,)
    matrix = reference.make_rate_matrix(exchangeabilities, frequencies)
    return reference.compute_site_log_likelihoods(
        alphabet.state_sets[codes], parents, lengths, matrix, frequencies, rates
    )


@parametrize_codings
def test_recordable_pattern_probabilities_sum_to_one_for_each_mask(model, alphabet):
    """Given every pattern of every mask, each normalizing constant is the sum over the recordable patterns."""
    parents, lengths = make_tree(5, np.random.default_rng(1))
    cell_codes = [*range(len(alphabet.states)), alphabet.missing_code]
    analysis = make_analysis_from_codes(np.array(list(product(cell_codes, repeat=5)), np.uint8).T, alphabet, model)
    (partition,) = analysis.partitions
    codes = partition.patterns.codes
    log_likelihoods = compute_reference_log_likelihoods(partition, codes, parents, lengths, model)
    mask_indices = 2 ** np.arange(5) @ (codes < len(alphabet.states))
    expected = (log_likelihoods - np.log(np.bincount(mask_indices, np.exp(log_likelihoods))[mask_indices])).sum()
    assert len(set(mask_indices)) >= 6
    assert compute_log_likelihood(analysis, parents, lengths) == pytest.approx(expected, rel=1e-9)


@parametrize_codings
def test_likelihood_is_invariant_to_taxon_order(model, alphabet):
    generator = np.random.default_rng(2)
    codes, (parents, lengths) = make_codes(alphabet, 9, 150, generator), make_tree(9, generator)
    expected = compute_log_likelihood(make_analysis_from_codes(codes, alphabet, model), parents, lengths)
    order = np.append(generator.permutation(9), np.arange(9, len(parents)))
    permuted = make_analysis_from_codes(codes[order[:9]], alphabet, model)
    assert compute_log_likelihood(permuted, parents[order], lengths[order]) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(("model", "alphabet"), [*CASES, ("LG+ASC", PROTEIN)])
def test_likelihood_is_invariant_to_all_missing_taxon(model, alphabet):
    generator = np.random.default_rng(3)
    codes, (parents, lengths) = make_codes(alphabet, 9, 150, generator), make_tree(9, generator)
    expected = compute_log_likelihood(make_analysis_from_codes(codes, alphabet, model), parents, lengths)
    # The new taxon 9 joins the new node 10, which halves the branch of taxon 0.
    new_parents = np.concatenate([[10], parents[1:9] + 2, [10, parents[0] + 2], parents[9:] + 2])
    new_lengths = np.concatenate([[lengths[0] / 2], lengths[1:9], [0.5, lengths[0] / 2], lengths[9:]])
    extended = make_analysis_from_codes(
        np.vstack([codes, np.full(150, alphabet.missing_code, np.uint8)]), alphabet, model
    )
    assert compute_log_likelihood(extended, new_parents, new_lengths) == pytest.approx(expected, rel=1e-10)


def test_ambiguous_cell_enters_likelihood_but_not_conditioning():
    """AAR and AAY are constant among the scored taxa. ACR is conditioned on its first two taxa being different."""
    codes = np.array([[DNA.symbols.index(symbol) for symbol in site] for site in ("AAR", "AAY", "ACR")], np.uint8).T
    parents, lengths, analysis = (
        np.array([3, 3, 3]),
        np.array([0.1, 0.2, 0.3]),
        make_analysis_from_codes(codes, DNA, "JC+ASC"),
    )
    (partition,) = analysis.partitions
    assert partition.columns.ravel().tolist() == [2]
    expected = compute_reference_log_likelihoods(partition, codes, parents, lengths, "JC")[2] - np.log(
        -0.75 * np.expm1(-0.4)
    )
    assert compute_log_likelihood(analysis, parents, lengths) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "state_counts"),
    [
        *product(["MK+ASC", "MK+ASC_INF+G4{0.5}"], ["partition", "auto"]),
        *product(["ORDERED+ASC", "ORDERED+ASC_INF"], ["partition", "auto"]),
    ],
)
def test_shard_log_likelihoods_sum_exactly_with_many_masks(model, state_counts):
    alphabet = make_standard_alphabet("0123")
    codes = make_codes(alphabet, 14, 3000, np.random.default_rng(4))
    if state_counts == "auto":
        codes[:, ::2] %= 2
    analysis = make_analysis(make_alignment(codes, alphabet), model, state_counts=state_counts)
    assert bool(analysis.partitions[0].model.class_state_counts) == (state_counts == "auto")

    def compute_shard_log_likelihood(shard):
        builder = StateBuilder(analysis, shard)
        return Chain(builder, (0, 0), 64, builder.make_pools(64, 1), None).state.log_likelihood

    for shard_count in (2, 3, 7):
        log_likelihoods = [compute_shard_log_likelihood(SiteShard(index, shard_count)) for index in range(shard_count)]
        assert np.count_nonzero(log_likelihoods) == shard_count
        assert sum(log_likelihoods) == sum(reversed(log_likelihoods)) == compute_shard_log_likelihood(SiteShard())


def test_informative_coding_scales_to_300_taxa():
    """On a saturated tree the taxa are independent, so an informative pattern of 300 taxa has probability 10^-300."""
    parents = reference.draw_random_tree(300, np.random.default_rng(5))
    analysis = make_analysis_from_codes(
        np.arange(300).reshape(-1, 1) % 10, make_standard_alphabet("0123456789"), "MK+ASC_INF"
    )
    assert compute_log_likelihood(analysis, parents, np.full(len(parents), 50.0)) == pytest.approx(-300 * np.log(10))


def test_all_taxa_coding_conditions_as_if_no_cell_were_missing():
    codes, parents, lengths = np.array([[0], [1], [2]], np.uint8), np.array([3, 3, 3]), np.array([0.1, 0.2, 0.3])
    analysis = make_analysis(make_alignment(codes, make_standard_alphabet("01")), "MK+ASC", coding_taxa="all")
    change_probabilities = -0.5 * np.expm1(-2 * lengths)
    expected = np.log(-0.25 * np.expm1(-0.6) / (1 - change_probabilities.prod() - (1 - change_probabilities).prod()))
    assert compute_log_likelihood(analysis, parents, lengths) == pytest.approx(expected)
    assert any("biased" in notice for notice in analysis.alignment.notices)


@pytest.mark.skipif(not shutil.which("iqtree2"), reason="IQ-TREE is not installed")
@pytest.mark.parametrize(
    ("model", "peer_model", "data_type", "alphabet"),
    [
        ("MK+ASC", "JC2+ASC_MIS", "BIN", make_standard_alphabet("01")),
        ("MK+ASC+G4{0.5}", "JC2+ASC_MIS+G4{0.5}", "BIN", make_standard_alphabet("01")),
        ("MK+ASC", "MK+ASC_MIS", "MORPH", make_standard_alphabet("0123")),
        ("K80{3}+ASC", "K80{3}+ASC_MIS", "DNA", DNA),
    ],
)
def test_likelihood_matches_iqtree(model, peer_model, data_type, alphabet, tmp_path):
    generator = np.random.default_rng(6)
    codes, (parents, lengths) = make_codes(alphabet, 8, 200, generator), make_tree(8, generator)
    codes = codes[:, [len(set(column) - {alphabet.missing_code}) > 1 for column in codes.T]]
    names, data_path, tree_path = [f"t{index}" for index in range(8)], tmp_path / "data.fasta", tmp_path / "tree.nwk"
    rows = ("".join(alphabet.symbols[code] for code in row) for row in codes)
    data_path.write_text("".join(f">{name}\n{row}\n" for name, row in zip(names, rows, strict=True)))
    tree_path.write_text(format_newick(names, parents, lengths, number_format="%.10f"))
    options = ["-st", data_type, "-m", peer_model, "-blfix", "-nt", "1", "-quiet"]
    subprocess.run(["iqtree2", "-s", data_path, "-te", tree_path, *options], check=True, capture_output=True)
    expected = re.search(r"Log-likelihood of the tree: (\S+)", data_path.with_suffix(".fasta.iqtree").read_text())[1]
    # IQ-TREE prints four decimals.
    assert api.likelihood(data_path, tree_path, model) == pytest.approx(float(expected), abs=1e-4)
