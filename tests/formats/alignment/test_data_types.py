import itertools

import numpy as np
import pytest
from formats.helpers import read_alignment

from mcmcmc.errors import InputError
from mcmcmc.formats.alignment.reader import concatenate_files, read_data_file
from mcmcmc.formats.alignment.writer import format_alignment


def make_nexus(format, site_count, *rows):
    matrix = "\n".join(f"{name} {row}" for name, row in zip("abc", rows, strict=True))
    return f"#NEXUS\nbegin data; dimensions ntax=3 nchar={site_count}; format {format};\nmatrix\n{matrix}\n;\nend;\n"


def format_cells(alignment):
    """Return each row of `alignment` as the states that its cells allow, separated by spaces."""
    return [
        " ".join(
            "?" if code == alphabet.missing_code else alphabet.meanings[code]
            for alphabet, start, stop in alignment.segments
            for code in row[start:stop]
        )
        for row in alignment.codes
    ]


PROTEIN = ["M K L E ND ?", "M K IL E QE ?", "M K I Q N ?"]
STANDARD = ["0 1 2 01 ?", "0 1 1 012 ?", "1 0 2 0 ?"]
LETTERS = ["0 A 1", "1 B AB", "0 0 1"]
VARIANTS = {
    "protein, fasta": (">a\nMKLEBX\n>b\nmkjez-\n>c\nMKIQN?", "protein", PROTEIN),
    "protein, phylip": ("3 6\nAla MKL\nMet MKJ\nLys MKI\n\nEBX\nEZ-\nQN?", "protein", PROTEIN),
    "protein, strict": ("3 6\nHeliconiusMKLEBX\nPapilio a MKJEZ-\nPieris    MKIQN?", "protein", PROTEIN),
    "protein, spaced names": ("3 6\nHomo sap  MKLEBX\nPan tri   MKJEZ-\nMus cer   MKIQN?", "protein", PROTEIN),
    "protein, sets": (
        make_nexus("datatype=Protein matchchar=.", 6, "MKLE{DN}X", "..(I,L).Z.", "..IQN?"),
        "protein",
        PROTEIN,
    ),
    "protein, undeclared": (make_nexus("gap=-", 6, "MKLEBX", "MKJEZ-", "MKIQN?"), "protein", PROTEIN),
    "standard, phylip": ("3 5\na 012(01)?\nb 011{012}-\nc 1020?", "standard", STANDARD),
    "standard, spaced": (
        make_nexus("datatype=standard", 5, "0 1 2 {0 1} ?", "0 1 1 (0,1,2) -", "1 0 2 0 ?"),
        "standard",
        STANDARD,
    ),
    "standard, spans": (make_nexus('symbols="0~2"', 5, "012(0&1)?", "011{0~2}(0 -)", "1020?"), "standard", STANDARD),
    "standard, bare symbols": (
        make_nexus("symbols=01 missing=N", 5, "012{01}N", "011{012}n", "1020?"),
        "standard",
        STANDARD,
    ),
    "standard, equate": (make_nexus('equate="a={01} b=(012)"', 5, "012a?", "011B?", "1020?"), "standard", STANDARD),
    "letters": (
        make_nexus('DATATYPE = STANDARD SYMBOLS = "  0 1 A B"', 3, "0A1", "1b(A B)", "001"),
        "standard",
        LETTERS,
    ),
    "letters, bare": (make_nexus("symbols=0 1 A B gap=-", 3, "0A1", "1B(AB)", "001"), "standard", LETTERS),
    "letters, curly quotes": (
        make_nexus("symbols=\u201c0 1 A B\u201d", 3, "0A1", "1B(AB)", "001"),
        "standard",
        LETTERS,
    ),
    "letters after 9": (make_nexus("datatype=standard", 2, "09", "1A", "0b"), "standard", ["0 9", "1 A", "0 B"]),
    "case": (make_nexus('respectcase symbols="a A"', 2, "aA", "AA", "a?"), "standard", ["a A", "A A", "a ?"]),
    "restriction": (make_nexus("datatype=restriction", 2, "01", "1-", "0{01}"), "restriction", ["0 1", "1 ?", "0 ?"]),
    "mixed": (
        make_nexus(
            "datatype = Mixed (Standard: 1-2, RNA:3 - 4,protein:5-.) gap=-", 5, "0{12} AU A", "1- {AG}N {AG}", "2? -c N"
        ),
        "mixed",
        ["0 12 A T A", "1 ? AG ? AG", "2 ? ? C N"],
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_data_type_is_read_in_each_notation(file_writer, variant):
    content, data_type, expected = VARIANTS[variant]
    alignment = read_alignment(file_writer(content))
    assert (alignment.data_type, format_cells(alignment), alignment.notices) == (data_type, expected, ())


@pytest.mark.parametrize("variant", ["protein, sets", "standard, spaced", "letters", "restriction"])
def test_nexus_round_trip_preserves_cells(file_writer, variant):
    alignment = read_alignment(file_writer(VARIANTS[variant][0]))
    assert (
        format_cells(read_alignment(file_writer("".join(format_alignment(alignment, "nexus"))))) == VARIANTS[variant][2]
    )


@pytest.mark.parametrize(
    "content",
    [
        ">a\nAC01\n>b\nAN11\n>c\nAC0-",
        "3 4\na AC01\nb AN11\nc AC0-",
        make_nexus("datatype=dna", 4, "AC01", "AN11", "AC0-"),
    ],
)
def test_data_type_argument_overrides_file(file_writer, content):
    alignment = read_alignment(file_writer(content), "mixed(protein:1-2,restriction:3-4)")
    assert [(alphabet.name, start) for alphabet, start, _ in alignment.segments] == [("protein", 0), ("restriction", 2)]
    assert format_cells(alignment) == ["A C 0 1", "A N 1 1", "A C 0 ?"]


def test_adjacent_segments_of_one_type_are_not_merged(file_writer):
    alignment = read_alignment(file_writer(make_nexus("datatype=mixed(rna:1,dna:2)", 2, "AC", "UT", "GG")))
    assert (alignment.data_type, len(alignment.segments)) == ("dna", 2)


def test_alphabet_can_exceed_256_state_sets(file_writer):
    state_sets = list(map("".join, itertools.chain(*(itertools.combinations("0123456789", size) for size in (3, 4)))))
    row = "".join(f"({states})" for states in state_sets)
    alignment = read_alignment(
        file_writer(make_nexus("datatype=standard", len(state_sets), row, "0" * len(state_sets), row))
    )
    assert format_cells(alignment)[0].split() == state_sets
    assert len(alignment.compress_sites().weights) == len(state_sets) > 256


def test_concatenation_matches_taxa_by_name(file_writer):
    files = [
        file_writer(">Homo sapiens\nAC\n>Pan\nAG\n>Gorilla\nAT", "coi.fasta"),
        file_writer("3 2\nPan 0{01}\nHomo_sapiens 11\nGorila 0?", "skull.phy"),
        file_writer(
            make_nexus('symbols="x y z"', 1, "x", "z", "{yz}").replace("\na ", "\nPan ") + "lset nst=2;", "skull.nex"
        ),
    ]
    joined = concatenate_files([read_data_file(path) for path in files])
    assert joined.alignment.taxa == ("Homo sapiens", "Pan", "Gorilla", "Gorila", "b", "c")
    assert format_cells(joined.alignment) == [
        "A C Y Y ?",
        "A G X XY X",
        "A T ? ? ?",
        "? ? X ? ?",
        "? ? ? ? Z",
        "? ? ? ? YZ",
    ]
    assert [(subset.name, subset.sites.tolist()) for subset in joined.matrices] == [
        ("coi", [0, 1]),
        ("skull", [2, 3]),
        ("skull_3", [4]),
    ]
    script_notice, absence_notice = joined.alignment.notices
    assert "skull.nex: only its matrix is used" in script_notice
    assert "5 of the 6 taxa are absent" in absence_notice
    assert "'Gorilla' is in 1. Did you mean 'Gorila'?" in absence_notice


def test_concatenation_rejects_files_without_shared_taxa(file_writer):
    first, second = (
        read_data_file(file_writer(">a\nA\n>b\nC\n>c\nG", "1.fa")),
        read_data_file(file_writer(">d\nA\n>e\nC\n>f\nG", "2.fa")),
    )
    with pytest.raises(InputError, match="shares no name"):
        concatenate_files([first, second])


def test_compression_rejects_sites_of_two_data_types(file_writer):
    alignment = read_alignment(file_writer(VARIANTS["mixed"][0]))
    assert {
        alphabet.name: sites.tolist() for alphabet, sites in alignment.group_sites_by_type(np.array([0, 3, 4])).items()
    } == {
        "standard": [0],
        "dna": [3],
        "protein": [4],
    }
    with pytest.raises(InputError, match=r"standard \(site 2\) and dna \(site 3\)"):
        alignment.compress_sites(np.array([1, 2]))
