"""Omitted constant sites, the number of states of Mk characters, and stores of the earlier coding."""

import h5py
import numpy as np
import pytest
import reference
from analysis_helpers import make_alignment, make_analysis, make_settings, simulate_dna
from job_helpers import run_job

from mcmcmc import api
from mcmcmc.characters.alphabet import DNA, PROTEIN, make_standard_alphabet
from mcmcmc.config.loading import load_analysis
from mcmcmc.config.settings_file import format_settings_toml, parse_settings_toml
from mcmcmc.errors import InputError
from mcmcmc.jit.random import RandomStream
from mcmcmc.postprocess.bayes_factors import hash_analyzed_data
from mcmcmc.sampler.build import StateBuilder
from mcmcmc.sampler.evaluate import compute_log_likelihood
from mcmcmc.sampler.starting import choose_starting_variables
from mcmcmc.store.hdf5 import encode_text, write_array
from mcmcmc.store.migration import find_corrections
from mcmcmc.store.migration.coding import describe_coding_change
from mcmcmc.store.reader import open_store

FOUR_STATES = make_standard_alphabet("0123")


def write_fasta(directory, codes, alphabet=DNA, name="data.fasta"):
    rows = ("".join(alphabet.symbols[code] for code in row) for row in codes)
    (directory / name).write_text("".join(f">t{index}\n{row}\n" for index, row in enumerate(rows)))
    return directory / name


def select_variable(codes):
    return np.ascontiguousarray(codes[:, np.ptp(codes, axis=0) > 0])


def simulate_codes(state_count, taxon_count, site_count, mean_length, exchanges=1):
    generator, frequencies = np.random.default_rng(state_count), np.full(state_count, 1 / state_count)
    parents, matrix = (
        reference.draw_random_tree(taxon_count, generator),
        reference.make_rate_matrix(exchanges, frequencies),
    )
    lengths = generator.exponential(mean_length, len(parents))
    return reference.simulate_sites(parents, lengths, matrix, frequencies, np.ones(site_count), generator)


@pytest.mark.parametrize("retained_count", [0, 40])
def test_counts_of_constant_sites_give_the_analysis_of_the_whole_alignment(retained_count, tmp_path):
    codes = simulate_dna(6, 3000, 0.01).codes
    is_omitted = (np.ptp(codes, axis=0) == 0) & (np.arange(3000) >= retained_count)
    counts = ",".join(map(str, np.bincount(codes[0, is_omitted])))
    paths = write_fasta(tmp_path, codes), write_fasta(tmp_path, codes[:, ~is_omitted], name="snps.fasta")

    def load_both(**options):
        return load_analysis(paths[0], **options).analysis, load_analysis(
            paths[1], constant_sites=counts, **options
        ).analysis

    whole, counted = load_both(model="HKY{2}+F+I{0.2}+G4{0.5}")
    tree = reference.draw_random_tree(6, np.random.default_rng(1)), np.full(9, 0.02)
    assert compute_log_likelihood(counted, *tree) == pytest.approx(compute_log_likelihood(whole, *tree), rel=1e-12)
    whole_start, counted_start = (
        choose_starting_variables(StateBuilder(analysis), RandomStream(1)) for analysis in (whole, counted)
    )
    assert np.array_equal(counted_start["length"], whole_start["length"])
    assert hash_analyzed_data(counted) != hash_analyzed_data(load_analysis(paths[1], accept="variable-sites").analysis)
    whole, counted = load_both(model="JC", date_pattern=r"t(\d)", date_format="age", tree_prior="constant")
    assert counted.time == whole.time


def test_constant_sites_leave_a_blank_taxon_blank():
    codes = np.array([[0, 1], [1, 1], [0, 2], [DNA.missing_code] * 2], np.uint8)
    patterns = make_analysis(make_alignment(codes), "JC", constant_sites="5 0 0 7").partitions[0].patterns
    assert patterns.weights.tolist() == [7, 5, 1, 1] and (patterns.codes[3] == DNA.missing_code).all()
    assert np.array_equal(patterns.codes[:, patterns.pattern_by_site], codes)


def test_the_settings_file_keeps_the_counts():
    settings = make_settings(constant_sites="1, 2, 3, 4000000000", coding_taxa="all")
    assert parse_settings_toml(format_settings_toml(settings)).constant_sites == (1, 2, 3, 4_000_000_000)
    assert parse_settings_toml(format_settings_toml(settings)).coding_taxa == "all"


@pytest.mark.parametrize(
    ("alphabet", "options", "message"),
    [
        (DNA, {"constant_sites": "1,2,3"}, "four integers"),
        (DNA, {"constant_sites": "1,2,3,-4"}, "four integers"),
        (DNA, {"model": "JC+ASC"}, r"Remove \+ASC or the counts"),
        (DNA, {"model": "JC+DOUBLET", "pairs": "1:2 3:4"}, "single sites"),
        (DNA, {"partitions": {"a": {"sites": "1-2"}, "b": {"sites": "3-4"}}}, "ambiguous"),
        (PROTEIN, {}, "no partition is DNA"),
        (FOUR_STATES, {}, "no partition is DNA"),
    ],
)
def test_counts_that_cannot_apply_are_refused(alphabet, options, message):
    with pytest.raises(InputError, match=message):
        alignment = make_alignment(np.eye(4, dtype=np.uint8), alphabet)
        make_analysis(alignment, **{"model": None, "constant_sites": "1,2,3,4"} | options)


@pytest.mark.parametrize(
    ("alphabet", "taxon_count", "mean_length"),
    [(DNA, 4, 0.01), (DNA, 30, 0.002), (DNA, 12, 0.08), (PROTEIN, 10, 0.05)],
)
def test_variable_sites_alone_are_refused(alphabet, taxon_count, mean_length, tmp_path):
    codes = simulate_codes(len(alphabet.states), taxon_count, 3000, mean_length)
    load_analysis(write_fasta(tmp_path, codes, alphabet))
    path = write_fasta(tmp_path, select_variable(codes), alphabet)
    with pytest.raises(InputError, match=r"no constant sites.*\+ASC.*--accept variable-sites") as refusal:
        load_analysis(path)
    assert ("--constant-sites" in str(refusal.value)) == (alphabet is DNA)
    load_analysis(path, accept="variable-sites")
    load_analysis(path, model="JC+ASC" if alphabet is DNA else "LG+ASC")


def test_common_variants_with_heterozygotes_are_refused(tmp_path):
    generator = np.random.default_rng(1)
    codes = (generator.integers(4, size=400) + 2 * (generator.random((40, 400)) < 0.3)) % 4
    codes[:, :100], codes[0, :100] = 0, DNA.symbols.index("R")
    with pytest.raises(InputError, match="variable sites only"):
        load_analysis(write_fasta(tmp_path, codes))


def test_a_partition_of_variable_sites_is_refused_beside_a_gene(tmp_path):
    codes = simulate_codes(4, 8, 2000, 0.01)
    path = write_fasta(tmp_path, np.hstack([codes, select_variable(codes)]))
    with pytest.raises(InputError, match="partition snps has no constant sites"):
        load_analysis(path, partitions={"gene": {"sites": "1-2000"}, "snps": {"sites": "2001-."}})


@pytest.mark.parametrize("alphabet", [DNA, PROTEIN])
@pytest.mark.parametrize("taxon_count", [3, 4, 5, 8, 40])
@pytest.mark.parametrize("mean_length", [0.2, 0.5, 1, 20])
def test_saturated_alignments_are_accepted(alphabet, taxon_count, mean_length, tmp_path):
    codes = simulate_codes(len(alphabet.states), taxon_count, 2000, mean_length)
    assert load_analysis(write_fasta(tmp_path, codes, alphabet)).alignment.site_count == 2000


def test_a_toy_alignment_is_accepted(tmp_path):
    assert (
        load_analysis(
            write_fasta(tmp_path, select_variable(simulate_codes(4, 5, 500, 0.05))[:, :30])
        ).alignment.site_count
        == 30
    )


def count_states(codes, model="MK+ASC", **options):
    """The number of characters for each number of states, or for each mixture's numbers of states."""
    partitions = make_analysis(make_alignment(codes, FOUR_STATES), model, **options).partitions
    return {
        part.model.class_state_counts or len(part.patterns.alphabet.states): len(part.columns) for part in partitions
    }


@pytest.mark.parametrize(("model", "exchanges"), [("MK+ASC", 1), ("ORDERED+ASC", [1, 0, 0, 1, 0, 1])])
def test_characters_that_share_their_states_get_all_of_them(model, exchanges):
    codes = select_variable(simulate_codes(4, 10, 200, 0.05, exchanges))
    assert count_states(codes, model) == {4: codes.shape[1]}
    assert list(count_states(codes, model, state_counts="character")) == [2, 3, 4]


def test_characters_that_a_coder_numbered_get_a_mixture():
    codes = select_variable(simulate_codes(4, 10, 600, 0.1))
    renumbered = np.array([np.unique(column, return_inverse=True)[1] for column in codes.T], np.uint8).T
    expected = dict(zip(*np.unique(renumbered.max(axis=0) + 1, return_counts=True), strict=True))
    assert count_states(renumbered) == count_states(renumbered, "MK") == {(2, 3, 4): codes.shape[1]}
    assert count_states(renumbered, "ORDERED+ASC") == {(2, 3, 4): codes.shape[1]}
    assert count_states(renumbered, "ORDERED+ASC", state_counts="unordered") == expected
    assert count_states(renumbered, state_counts="symbols") == expected
    assert count_states(renumbered, state_counts="partition") == {4: codes.shape[1]}


def test_binary_characters_stay_binary_beside_shared_states():
    codes = np.hstack([select_variable(simulate_codes(state_count, 10, 600, 0.05)) for state_count in (2, 4)])
    binary_count = int((codes.max(axis=0) == 1).sum())
    assert count_states(codes, state_counts="symbols") == {2: binary_count, 4: codes.shape[1] - binary_count}


@pytest.mark.parametrize(("last_row", "has_notice"), [("01?1", True), ("0111", False)])
def test_a_mrbayes_block_gets_a_notice_where_mrbayes_differs(last_row, has_notice, tmp_path):
    path = tmp_path / "data.nex"
    path.write_text(
        "#NEXUS\nbegin data; dimensions ntax=4 nchar=4; format datatype=standard missing=?;\n"
        f"matrix\na 0010\nb 0101\nc 1000\nd {last_row}\n; end;\nbegin mrbayes; mcmc; end;\n"
    )
    assert any("MrBayes conditions" in notice for notice in load_analysis(path).notices) == has_notice
    assert not any("MrBayes conditions" in notice for notice in load_analysis(path, coding_taxa="all").notices)


def test_only_missing_cells_and_shared_states_change_a_stored_analysis():
    def describe(codes, model="MK+ASC"):
        return describe_coding_change(make_alignment(codes, FOUR_STATES), make_settings(model=model))

    codes = select_variable(simulate_codes(2, 6, 100, 0.2))
    assert describe(codes) is None
    codes[0] = FOUR_STATES.missing_code
    assert "missing" in describe(codes) and describe(codes, "MK") is None
    assert "share a set of states" in describe(simulate_codes(4, 6, 200, 0.1))


def test_a_format_1_store_with_missing_cells_opens_but_is_not_continued(tmp_path):
    codes = select_variable(simulate_codes(2, 6, 100, 0.2))
    codes[0, ::2] = FOUR_STATES.missing_code
    data = write_fasta(tmp_path, codes, FOUR_STATES)
    output = run_job(data, tmp_path / "output", 5, model="MK+ASC")
    with h5py.File(output / "samples.h5", "r+") as file:
        file.attrs["format_version"] = 1
    with open_store(output) as store:
        assert store.settings.coding_taxa == "all" and store.analysis.partitions[0].excluded.masks.all()
        assert "as if no cell were missing" in store.notices[0]
    with pytest.raises(InputError, match="as if no cell were missing"):
        api.run(data, output, model="MK+ASC", runs=2, chains=2, seed=1, generations=10**5, ranks=1, quiet=True)


def test_a_mixture_has_the_counts_that_recordable_characters_show():
    binary, ternary, five_states = [0, 0, 1, 1, 1], [0, 1, 2, 2, 0], [0, 1, 2, 3, 4]

    def list_counts(*columns, **options):
        alignment = make_alignment(np.array(columns, np.uint8).T, make_standard_alphabet("01234"))
        partitions = make_analysis(alignment, "MK+ASC", **options).partitions
        return [part.model.class_state_counts or len(part.patterns.alphabet.states) for part in partitions]

    assert list_counts(binary, [3] * 5) == [2]
    assert list_counts(ternary) == [3]
    assert list_counts(binary, ternary, five_states) == [(2, 3, 5)]
    assert list_counts(binary, [0, 0, 3, 3, 0]) == [(2, 4)]
    assert list_counts(binary, binary, ternary, five_states, ordered="1 4", state_counts="unordered") == [2, (2, 3), 5]
    assert list_counts(binary, binary, ternary, five_states, ordered="1 4") == [(2, 3, 5)]
    assert list_counts(binary, ternary, ternary, ordered="3") == [(2, 3, 3)]
    assert list_counts(ternary, ordered="1") == [3]
    # An ordered character with an exceptional number of states keeps it.
    assert list_counts(*[binary] * 97, ternary, ternary, five_states, ordered="98-100") == [(2, 3), 5]
    assert list_counts(binary, ternary, coding_taxa="all") == [2, 3]


def test_a_mixture_is_noted_for_a_mrbayes_block_and_not_used_for_one_likelihood(tmp_path):
    path, tree = tmp_path / "data.nex", tmp_path / "tree.nwk"
    path.write_text(
        "#NEXUS\nbegin data; dimensions ntax=4 nchar=3; format datatype=standard;\n"
        "matrix\na 001\nb 010\nc 100\nd 012\n; end;\nbegin mrbayes; mcmc; end;\n"
    )
    tree.write_text("(a:0.1,b:0.2,(c:0.3,d:0.1):0.2);")
    assert any("highest symbol" in notice for notice in load_analysis(path).notices)
    assert not any("highest symbol" in notice for notice in load_analysis(path, state_counts="character").notices)
    assert api.likelihood(path, tree) == api.likelihood(path, tree, state_counts="character")


def test_shared_ordered_states_get_a_mixture_if_only_multistate_characters_are_declared():
    codes = select_variable(simulate_codes(4, 10, 600, 0.2, [1, 0, 0, 1, 0, 1]))
    ordered = [str(site + 1) for site, column in enumerate(codes.T) if len(set(column)) > 2]
    assert count_states(codes, ordered=" ".join(ordered)) == {(2, 4, 3, 4): codes.shape[1]}


def test_only_ordered_characters_in_a_mixture_change_a_format_3_analysis():
    alignment = make_alignment(np.array([[0, 0, 1, 1, 1], [0, 1, 2, 2, 0]] * 2, np.uint8).T, FOUR_STATES)

    def count_corrections(**options):
        return len(find_corrections(alignment, make_settings(model="MK+ASC", **options), 3))

    assert count_corrections() == count_corrections(ordered="2", state_counts="symbols") == 0
    assert count_corrections(ordered="1") == count_corrections(ordered="2") == 1


@pytest.mark.parametrize(("format_version", "model"), [(1, "MK+ASC"), (2, "MK+ASC"), (3, "ORDERED+ASC")])
def test_an_earlier_store_of_multistate_characters_opens_but_is_not_continued(format_version, model, tmp_path):
    codes = np.array([[0, 0, 1, 1, 1], [0, 1, 2, 2, 0]] * 5, np.uint8).T
    data = write_fasta(tmp_path, codes, FOUR_STATES)
    output = run_job(data, tmp_path / "output", 5, model=model, state_counts="symbols")
    with h5py.File(output / "samples.h5", "r+") as file:
        file.attrs["format_version"] = format_version
        text = format_settings_toml(load_analysis(data, model=model, runs=2, chains=2, seed=1).settings)
        del file["settings"]
        write_array(file, "settings", encode_text(text))
    with open_store(output) as store:
        assert not store.analysis.free_parameters and "more states than their symbols" in store.notices[0]
    with pytest.raises(InputError, match="more states than their symbols"):
        api.run(data, output, model=model, runs=2, chains=2, seed=1, generations=10**5, ranks=1, quiet=True)


def test_characters_numbered_from_one_are_not_inferred_to_share_states():
    codes = np.array([[1, 1, 2, 2]] * 100 + [[1, 2, 3, 3]] * 10, np.uint8).T
    assert count_states(codes, state_counts="symbols") == count_states(codes, state_counts="character")
