import numpy as np
import pytest

from mcmcmc.characters import recoding
from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import DNA, make_standard_alphabet
from mcmcmc.characters.genetic_codes import get_sense_codons
from mcmcmc.errors import InputError


def make_alignment(*rows, alphabet=DNA):
    codes = np.array([[alphabet.symbols.index(cell) for cell in row] for row in rows], np.uint8)
    return Alignment(tuple("abcd"[: len(rows)]), codes, alphabet)


def format_cells(alignment):
    """Return each cell of `alignment` as its allowed states joined by `|`, or as `?` if it allows all."""
    state_sets, states = alignment.alphabet.state_sets, np.array(list(alignment.alphabet.states))
    return [
        ["?" if state_sets[code].all() else "|".join(states[state_sets[code]]) for code in row]
        for row in alignment.codes
    ]


def test_compression_maps_each_site_to_its_pattern():
    alignment = make_alignment("ANCAC", "ANGAG", "TNGTA")
    patterns = alignment.compress_sites()
    assert patterns.pattern_by_site[1] == -1
    assert np.array_equal(patterns.codes[:, patterns.pattern_by_site[[0, 2, 3, 4]]], alignment.codes[:, [0, 2, 3, 4]])
    assert patterns.weights.tolist() == [2, 1, 1]
    assert alignment.select_taxa([1, 0]).compress_sites().weights.tolist() == [2, 2]


@pytest.mark.parametrize(
    ("code", "stop_codons", "examples"),
    [
        ("universal", "TAA TAG TGA", "ATGM TGGW AGAR ATAI CTGL AAAK TTTF GATD CAGQ TGCC"),
        ("Vertmt", "AGA AGG TAA TAG", "ATAM TGAW"),
        ("invermt", "TAA TAG", "AGAS AGGS ATAM TGAW"),
        ("yeast", "TAA TAG", "CTGT ATAM TGAW"),
        ("mycoplasma", "TAA TAG", "TGAW ATAI"),
        ("ciliate", "TGA", "TAAQ TAGQ"),
        ("echinoderm", "TAA TAG", "AAAN AGAS ATAI"),
        ("10", "TAA TAG", "TGAC"),
    ],
)
def test_genetic_code_has_expected_stops_and_amino_acids(code, stop_codons, examples):
    amino_acids = get_sense_codons(code)
    assert len(amino_acids) == 64 - len(stop_codons.split())
    assert not amino_acids.keys() & set(stop_codons.split())
    assert all(amino_acids[example[:3]] == example[3] for example in examples.split())


def test_ambiguous_codon_allows_compatible_sense_codons():
    alignment, sites = make_alignment("ATGTANNNN", "TTTTGRAAY", "AAAATGTTY"), np.arange(9)
    assert format_cells(recoding.encode_codons(alignment, sites)) == [
        ["ATG", "TAC|TAT", "?"],
        ["TTT", "TGG", "AAC|AAT"],
        ["AAA", "ATG", "TTC|TTT"],
    ]
    assert format_cells(recoding.encode_codons(alignment, sites, "vertmt"))[1][1] == "TGA|TGG"
    assert format_cells(recoding.translate_codons(alignment, sites)) == [
        ["M", "Y", "?"],
        ["F", "W", "N"],
        ["K", "M", "F"],
    ]


def test_codon_alphabet_can_exceed_256_codes():
    codes = np.random.default_rng(1).choice([0, 1, 2, *range(4, 15)], (3, 900)).astype(np.uint8)
    codon_alignment = recoding.encode_codons(Alignment(("a", "b", "c"), codes, DNA), np.arange(900))
    patterns = codon_alignment.compress_sites()
    assert patterns.codes.max() > 255
    decoded_rows = [
        "".join(codon_alignment.alphabet.symbols[code] for code in row)
        for row in patterns.codes[:, patterns.pattern_by_site]
    ]
    assert decoded_rows == ["".join(DNA.symbols[code] for code in row) for row in codes]


def test_stop_codon_and_incomplete_codon_are_rejected():
    alignment = make_alignment("CATGAAA", "CATGTAR", "CATGAAA")
    with pytest.raises(InputError, match=r"'b' has the stop codon TAR at site 5\."):
        recoding.encode_codons(alignment, np.arange(1, 7))
    with pytest.raises(InputError, match="7 sites, from site 1, do not divide"):
        recoding.encode_codons(alignment, np.arange(7))


def test_doublets_combine_paired_sites():
    doublets = recoding.encode_doublets(make_alignment("GANC", "RTAT", "NANN"), np.array([[0, 3], [2, 1]]))
    assert format_cells(doublets) == [["GC", "AA|CA|GA|TA"], ["AT|GT", "AT"], ["?", "AA|CA|GA|TA"]]


def test_standard_state_count_follows_highest_state():
    alphabet, _ = make_standard_alphabet("0123").add_state_sets([[0, 2], [0, 1, 2, 3]])
    rows = [["0", "0", "3", "0", "?", "0"], ["1", "{02}", "3", "0", "?", "{0123}"], ["?", "?", "0", "0", "?", "1"]]
    alignment = make_alignment(*rows, alphabet=alphabet)
    assert recoding.count_states(alignment, np.arange(6)).tolist() == [2, 3, 4, 2, 2, 4]
    assert format_cells(recoding.encode_standard(alignment, np.array([1]), 3)) == [["0"], ["0|2"], ["?"]]
    assert format_cells(recoding.encode_standard(alignment, np.array([2, 5]), 4)) == [
        ["3", "0"],
        ["3", "?"],
        ["0", "1"],
    ]
