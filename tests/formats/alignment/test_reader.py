import gzip

import dendropy
import numpy as np
import pytest
from formats.helpers import read_alignment
from hypothesis import given, settings
from hypothesis import strategies as st

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import DNA
from mcmcmc.errors import InputError
from mcmcmc.formats import text
from mcmcmc.formats.alignment.reader import concatenate_files, read_data_file
from mcmcmc.formats.alignment.writer import format_alignment

ROWS = {"Homo": "ACGTACGTACRN", "Pan_1": "ACGTTCGTACGN", "Gorilla": "ACGAACGTNCGT"}


def make_nexus(matrix, format="datatype=dna", dimensions="ntax=3 nchar=12", suffix=""):
    return f"#NEXUS\nbegin data;\ndimensions {dimensions};\nformat {format};\nmatrix\n{matrix}\n;\nend;\n{suffix}"


def make_characters_block(matrix, format=""):
    return f"begin characters; dimensions nchar=12; format datatype=dna {format};\nmatrix\n{matrix}\n;\nend;\n"


TAXA_BLOCK = "#NEXUS\nbegin taxa; dimensions ntax=3; taxlabels Homo Pan_1 Gorilla; end;\n"
COLUMNS = list(map("".join, zip(*ROWS.values(), strict=True)))
SEQUENTIAL = "Homo ACGTACGTACR-\nPan_1 ACGTTCGTACG?\nGorilla ACGAACGTNCGT"
INTERLEAVED = "Homo ACGTAC\nPan_1 ACGTTC\nGorilla ACGAAC\n\nHomo GTACR-\nPan_1 GTACG?\nGorilla GTNCGT"
VARIANTS = {
    "fasta": ">Homo\nACGTACGTACR-\n>Pan_1\nACGTTCGTACG?\n>Gorilla\nACGAACGTNCGT",
    "fasta, untidy RNA": "\n;note\n> Homo \nacgu acgu\n\nacr~\n\ufeff>Pan_1\nACGUUCGUACGX\n>Gorilla\nACGAACGUNCGU\n\n",
    "phylip, relaxed": "3 12\n" + SEQUENTIAL,
    "phylip, wrapped": " 3 12\nHomo ACGT\nACGT\nACR-\nPan_1 ACGT\nTCGT\nACG?\nGorilla ACGA\nACGT\nNCGT",
    "phylip, names on separate lines": "3\t12\n\n" + SEQUENTIAL.replace(" ", "\n"),
    "phylip, interleaved": "3 12 I\nHomo ACG TAC\nPan_1 ACG TTC\nGorilla ACG AAC\n\n  GTACR-\n  GTACG?\n  GTNCGT",
    "phylip, names in each block": "3 12\n" + INTERLEAVED,
    "fasta, title above": "Three great apes, 2020\n\n" + "".join(f">{name}\n{row}\n" for name, row in ROWS.items()),
    "phylip, title above": "Three apes\n3 12\n" + SEQUENTIAL,
    "phylip, sets": "3 12\n" + SEQUENTIAL.replace("R", "{AG}"),
    "nexus": make_nexus(SEQUENTIAL),
    "nexus, counts spelled out": make_nexus(SEQUENTIAL, dimensions="ntaxa=3 nchars=12"),
    "nexus, wrapped but declared interleaved": make_nexus(SEQUENTIAL.replace("GTAC", "\nGTAC"), "interleave"),
    "nexus, rows in another order": TAXA_BLOCK + make_characters_block("\n".join(SEQUENTIAL.split("\n")[::-1])),
    "nexus, no labels": TAXA_BLOCK + make_characters_block("\n".join(ROWS.values()), "nolabels"),
    "nexus, no labels, interleaved": TAXA_BLOCK
    + make_characters_block(
        "\n".join(row[start : start + 6] for start in (0, 6) for row in ROWS.values()), "labels=no interleave"
    ),
    "nexus, transposed": TAXA_BLOCK
    + make_characters_block("\n".join(f"c{index} {cells}" for index, cells in enumerate(COLUMNS)), "transpose"),
    "nexus, notes of other programs": TAXA_BLOCK
    + make_characters_block(SEQUENTIAL)
    + "BEGIN NOTES; TEXT CHARACTER=1 TEXT='Smith (2001); it''s [sic]'; ENDBLOCK;\nBEGIN LABELS;\nnull\nEND;\n"
    + "Begin MESQUITE; getEmployee #mesquite.minimal; tell It; endTell; end;\n\x1a",
    "nexus, no datatype": make_nexus(SEQUENTIAL, "gap=-"),
    "nexus, title above": "Bob's apes\n" + make_nexus(SEQUENTIAL),
    "nexus, interleaved": make_nexus(INTERLEAVED, "DATATYPE = Nucleotide INTERLEAVE = YES"),
    "nexus, abbreviated": make_nexus(INTERLEAVED, "data=rna inter"),
    "nexus, interleaving undeclared": make_nexus(INTERLEAVED),
    "nexus, one line": make_nexus(SEQUENTIAL.replace("R", "{A G}")).replace("\n", " "),
    "nexus, wrapped": make_nexus("Homo\nACGTAC\nGTACR-\nPan_1\nACGTTC\nGTACG?\nGorilla ACGAAC\nGTNCGT"),
    "nexus, custom symbols": make_nexus(
        "Homo ACGTACGTACz*\nPan_1 ....T.....G0\nGorilla ...A....N.GT", "matchchar=. gap=* missing='0' equate=\"Z={AG}\""
    ),
    "nexus, sets": make_nexus("Homo ACGTACGTAC(a,g){ACGT}\nPan_1 {A}CGTTCGTACG(A-)\nGorilla ACGAACG{TU}{RY}CGT"),
    "nexus, comments": make_nexus(
        '[it\'s; [nested]]\n\'Homo\'[&x="y"] ACGTAC[a\nb]GTACR-\n"Pan_1" ACGTTCGTACG? [12]\nGorilla ACGAACGTNCGT',
        "interleave",
    ),
    "nexus, taxa and characters": (
        "#nexus\nBEGIN TAXA; TITLE 'a;b'; DIMENSIONS NTAX=3; TAXLABELS Homo Pan_1 Gorilla; ENDBLOCK;\n"
        "BEGIN CHARACTERS; TITLE M1; LINK TAXA='a;b'; DIMENSIONS NCHAR=12; FORMAT DATATYPE=DNA SYMBOLS=\"A C G T\";\n"
        "CHARSTATELABELS 1 5'_end; MATRIX\n1 ACGTACGTACR-\n2 ACGTTCGTACG?\n3 ACGAACGTNCGT;END;"
    ),
}
ENCODERS = {
    "plain": str.encode,
    "windows": lambda content: content.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda content: content.replace("\n", "\r").encode(),
    "utf-16": lambda content: content.encode("utf-16"),
    "gzip": lambda content: gzip.compress(content.encode()),
}


@pytest.fixture(scope="module")
def alignment_reader(tmp_path_factory):
    path = tmp_path_factory.mktemp("alignments") / "data.txt"

    def read_content(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_alignment(path)

    return read_content


def decode_rows(alignment):
    sequences = ("".join(DNA.symbols[code] for code in row) for row in alignment.codes)
    return list(zip(alignment.taxa, sequences, strict=True))


@pytest.mark.parametrize("variant", VARIANTS)
def test_all_variants_and_encodings_give_same_matrix(alignment_reader, variant):
    for encode in ENCODERS.values():
        alignment = alignment_reader(encode(VARIANTS[variant]))
        assert decode_rows(alignment) == list(ROWS.items())
        assert alignment.notices == ()


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("3 4\nMesohippusACGT\nHomo sap  ACGT\nB. taurus ACGA", ("Mesohippus", "Homo sap", "B. taurus")),
        ("3 4\nTaxon A   ACGT\nTaxon C   ACGT\nTaxon G   ACGA", ("Taxon A", "Taxon C", "Taxon G")),
        ("3 4\nHomo sapiens  ACGT\nPan troglodytes\tACGT\ncat  ACGA", ("Homo sapiens", "Pan troglodytes", "cat")),
        ("3 4\nMesohippusAC\nHypohippusAC\nArchaeohipAC\nGT\nGT\nGA", ("Mesohippus", "Hypohippus", "Archaeohip")),
        (">gi|1| Müller's (ape)\nACGT\n>a_b\nACGT\n>a b\nACGA", ("gi|1| Müller's (ape)", "a_b", "a b")),
        (
            make_nexus("'it''s [a;b]' ACGT\nO'Hara/1-2 ACGT\nx(AG) ACGA", dimensions="nchar=4"),
            ("it's [a;b]", "O'Hara/1-2", "x(AG)"),
        ),
    ],
)
def test_taxon_names_are_preserved(alignment_reader, content, names):
    assert decode_rows(alignment_reader(content)) == list(zip(names, ["ACGT", "ACGT", "ACGA"], strict=True))


def test_primates_alignment_matches_dendropy(primates):
    matrix = dendropy.DnaCharacterMatrix.get(path=primates, schema="nexus", preserve_underscores=True)
    assert decode_rows(read_alignment(primates)) == [
        (taxon.label, str(matrix[taxon]).replace("-", "N")) for taxon in matrix
    ]


def test_comment_may_contain_invalid_utf8(alignment_reader):
    assert decode_rows(alignment_reader(make_nexus(SEQUENTIAL, suffix="[Müller]").encode("cp1252"))) == list(
        ROWS.items()
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (" \n\n", "the file is empty"),
        (b"PK\x03\x04\x14\x00\x00\x00", "not a text file"),
        (gzip.compress(VARIANTS["fasta"].encode())[:-9], "compressed file is damaged"),
        ("\n#mega\n", "line 2: the file starts with '#mega'"),
        ("ACGT\n>a\nACGT", "line 1: 'ACGT' comes before the first >"),
        (">a\nACG\n>b\nACGT\n>c\nACGT", "line 1: 'a' has 3 sites, but others have 4"),
        (">a\nACGT\n>b\nACGT\n>a\nACGT", r"line 5: the name 'a' is repeated \(first on line 1\)"),
        (">a\nACGT\n>\nACGT\n>c\nACGT", "line 3: a taxon has no name"),
        (">a\nACGT\n>b\nAC\nGJ\n>c\nACGT", "line 5: unknown symbol 'J' at site 4 of 'b'"),
        (">a\nACGT\n>b\nAC\u2013T\n>c\nACGT", "line 4: unknown symbol '\u2013' at site 3"),
        (">a\nACGT\n>b\nAC.T\n>c\nACGT", "line 4: .* A dot can mean"),
        (">a\nACGT\n>b\nACGT", "too few taxa"),
        (">a\n>b\n>c\n", "the sequences are empty"),
        (">Müller\nACGT\n>b\nACGT\n>c\nACGT".encode("cp1252"), "line 1: .* is not UTF-8"),
        ("4 12\n" + SEQUENTIAL, "has 3 taxa, but the header says 4"),
        ("3 12\n" + SEQUENTIAL + "\nPongo ACGAACGTNCGT", "line 5: the matrix has 4 taxa"),
        ("3 12\n" + SEQUENTIAL.replace("TTC", "TC"), "line 3: 'Pan_1' has 11 sites, but the header says 12"),
        ("3 4\na ACGTACGTACGT\nb ACGTACGTACGT\nc ACGTACGTACGA", "'a' has 12 sites, but the header says 4"),
        ("3 3\nA C\nG T\nC A\nT T\nM G\nA C", "both as sequential and as interleaved"),
        ("3 4\nHomo        ACGT\nLemur_catta CGT\nPan         ACGT", "line 3: 'Lemur_catta' has 3 sites"),
        ("999999999999 999999999999\na ACGT", "the header says"),
        (make_nexus(SEQUENTIAL, "transpose"), "line 5: with TRANSPOSE or NOLABELS, TAXLABELS must"),
        (make_nexus(SEQUENTIAL, "datatype=continuous"), "line 4: datatype 'continuous' is not supported"),
        (make_nexus(SEQUENTIAL, "tokens"), "line 4: TOKENS"),
        (
            make_nexus(SEQUENTIAL, "datatype=mixed(dna:1-6,protein:7-13)"),
            "line 4: .* runs to site 13, but the matrix has 12",
        ),
        (make_nexus(SEQUENTIAL, "datatype=mixed(dna:1-6,protein:8-12)"), "line 4: .* site 7 no data type"),
        (make_nexus(SEQUENTIAL, "datatype=mixed(dna:1-7,protein:7-12)"), "line 4: .* site 7 two data types"),
        (
            make_nexus(SEQUENTIAL, "datatype=mixed(dna:1-6,standard:7-12)"),
            "line 6: unknown symbol 'G' at site 7 of 'Homo'",
        ),
        (make_nexus(SEQUENTIAL, "datatype=protein missing=N"), "line 4: missing must be one symbol, and no state"),
        (make_nexus("a 01\nb 0N\nc 11", "datatype=standard", "nchar=2"), "line 7: unknown symbol 'N' .* SYMBOLS"),
        (make_nexus("a 01\nb 02\nc 11", "datatype=restriction", "nchar=2"), "line 7: unknown symbol '2'"),
        ("".join(f">{name}\n{'MKVDHRSTAW' * 3}\n" for name in "abc"), "could be protein, or DNA"),
        (make_nexus(SEQUENTIAL).replace("dna;", "dna"), "line 4: there is no MATRIX in this DATA"),
        (
            make_nexus(SEQUENTIAL) + make_nexus(SEQUENTIAL, suffix="begin mrbayes; mcmc; end;"),
            "line 15: a second matrix",
        ),
        (TAXA_BLOCK + make_characters_block(SEQUENTIAL + "\nPongo ACGAACGTNCGT"), "has 4 taxa, but TAXLABELS names 3"),
        (
            TAXA_BLOCK + make_characters_block("AAA\nCCCCC\n" + "GGG\n" * 10, "transpose nolabels"),
            "line 6: character 2 has 5 states",
        ),
        (make_nexus(SEQUENTIAL, "gap=. matchchar=."), "matchchar must differ"),
        (make_nexus(SEQUENTIAL, dimensions="ntax=3 nchar=x"), "line 3: nchar must be a positive integer"),
        (make_nexus(SEQUENTIAL, dimensions="ntax=3"), "needs DIMENSIONS NCHAR"),
        (make_nexus(SEQUENTIAL, dimensions="ntax=2 nchar=12"), "has 3 taxa, but the header says 2"),
        (make_nexus("[a\nb]\n" + SEQUENTIAL.replace("TTC", "TC")), "line 9: 'Pan_1' has 11 sites"),
        (make_nexus(SEQUENTIAL.replace("TTC", "TTTC")), "line 7: 'Pan_1' has 13 sites"),
        (make_nexus(SEQUENTIAL.replace("Homo", "Homo sapiens")), "line 6: .* part of the name"),
        (make_nexus(SEQUENTIAL.replace("R", "{AJ}")), "line 6: unknown symbol '{AJ}'"),
        (make_nexus(SEQUENTIAL.replace("R", "."), "matchchar=."), "line 6: the first row contains the match character"),
        (make_nexus(INTERLEAVED.replace("Pan_1", "Homo"), "interleave"), "line 7: the name 'Homo' is repeated"),
        (make_nexus(INTERLEAVED.replace("Pan_1 GT", "Pan1 GT"), "interleave"), "line 11: .* Did you mean 'Pan_1'"),
        (make_nexus(SEQUENTIAL)[:-12], "line 5: .* no closing semicolon"),
        (make_nexus(SEQUENTIAL).replace(";\nend", "end"), "line 9: the matrix needs a semicolon before END"),
        (make_nexus(SEQUENTIAL + "[oops"), "line 8: a comment opens here"),
        (make_nexus("'" + SEQUENTIAL), "line 6: a quoted string opens here"),
        ("#NEXUS\n" + "[" * 101 + "]" * 101, "line 2: comments are nested more than 100 deep"),
    ],
    ids=lambda value: repr(value)[-40:] if isinstance(value, str) else "bytes",
)
def test_error_names_cause_and_location(alignment_reader, content, message):
    with pytest.raises(InputError, match=rf"data\.txt.*{message}"):
        alignment_reader(content)


def test_missing_file_and_directory_are_rejected(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_alignment(tmp_path / "absent")
    with pytest.raises(InputError, match="Is a directory"):
        read_alignment(tmp_path)


def test_size_limits_are_enforced(alignment_reader, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="limit of 100,000 taxa"):
        alignment_reader(">a\nA\n" * 100_002)
    (tmp_path / "long.gz").write_bytes(gzip.compress(b"A\n" * 501))
    with pytest.raises(InputError, match="limit of 1,000 characters"):
        text.read_text(tmp_path / "long.gz", 1000)
    monkeypatch.setattr(text, "MAX_LINES", 500)
    with pytest.raises(InputError, match="limit of 500 lines"):
        text.read_text(tmp_path / "long.gz")


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        (make_nexus(SEQUENTIAL.replace("ACGTTCGTACG", "-" * 11)), "line 7: 'Pan_1' has only gaps"),
        (">a\nMKLVF*\n>b\nMKLVFE\n>c\nMKIVFQ", "stops (*)"),
        ("3 3\na 121\nb 122\nc 211", "no character has the state 0"),
        (
            TAXA_BLOCK.replace("Gorilla;", "Pongo Gorilla;") + make_characters_block(SEQUENTIAL),
            "'Pongo' is the first without one",
        ),
    ],
)
def test_suspicious_matrix_gives_one_notice(alignment_reader, content, notice):
    (actual_notice,) = alignment_reader(content).notices
    assert notice in actual_notice


def test_concatenation_applies_sets_only_of_files_without_mrbayes_block(file_writer):
    exset = "begin assumptions; exset * bad = 1-3; end;"
    script_file = read_data_file(
        file_writer(make_nexus(SEQUENTIAL, suffix=exset + "begin MrBayes;\nlset nst=6; mcmc; end;"))
    )
    exset_file = read_data_file(file_writer(make_nexus(SEQUENTIAL, suffix=exset), "second.nex"))
    joined_file = concatenate_files([script_file, exset_file])
    (notice,) = joined_file.alignment.notices
    assert "data.txt: only its matrix is used" in notice
    assert joined_file.sets.excluded.tolist() == [12, 13, 14]


def test_concatenation_rejects_file_without_matrix(file_writer):
    paths = [
        file_writer(make_nexus(SEQUENTIAL), "first.nex"),
        file_writer("#NEXUS\nbegin mrbayes; execute x.nex; end;"),
    ]
    with pytest.raises(InputError, match=r"data\.txt.*there is no MATRIX"):
        concatenate_files([read_data_file(path) for path in paths])


NAMES = st.text(st.characters(categories=("L", "N", "P", "S")), min_size=1, max_size=14)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.lists(NAMES, min_size=3, max_size=6, unique=True),
    st.integers(1, 30),
    st.sampled_from(["fasta", "phylip", "nexus"]),
)
def test_round_trip_preserves_names_and_sequences(alignment_reader, names, site_count, format):
    codes = np.random.default_rng(site_count).choice([0, 1, 2, 3, 14], (len(names), site_count)).astype(np.uint8)
    alignment = Alignment(tuple(names), codes, DNA)
    assert decode_rows(alignment_reader("".join(format_alignment(alignment, format)))) == decode_rows(alignment)
