"""MAPLE files, and large FASTA files, which are both read as differences."""

import gzip

import numpy as np
import pytest

from mcmcmc.characters.alphabet import DNA
from mcmcmc.characters.sparse_matrix import SparseMatrix
from mcmcmc.errors import InputError
from mcmcmc.formats import matrix, text
from mcmcmc.formats.alignment import fasta, maple
from mcmcmc.formats.alignment.reader import read_data_file

MAPLE = """>reference
nacgtacgtr
>same
>changed|2020-03-01
t\t2
n\t4\t3
-\t7\t1
y\t10
>filled
g\t1
?\t9
"""
SEQUENCES = {"same": "NACGTACGTR", "changed|2020-03-01": "NTCNNNNGTY", "filled": "GACGTACGNR"}


def read_alignment(tmp_path, content, data_type=None):
    path = tmp_path / "genomes.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_data_file(path, data_type).alignment


def decode_sequences(alignment):
    return dict(zip(alignment.taxa, map("".join, np.array(list(DNA.symbols))[alignment.codes]), strict=True))


@pytest.mark.parametrize(
    "content",
    [
        MAPLE,
        MAPLE.replace("\n", "\r\n"),
        MAPLE.replace("\n", "\r"),
        MAPLE.replace("\n", " \n\n"),
        MAPLE.rstrip(),
        MAPLE.replace("\t", "  "),
        MAPLE.replace("\t", ","),
        MAPLE.replace("t\t2\n", "T\t2\t\n").replace("nacgtacgtr", "NACGU\nACGUR"),
        MAPLE.replace("t\t2\n", "").replace("y\t10\n", "y\t10\nt\t2\t1\n"),
        MAPLE.encode("utf-16"),
        gzip.compress(MAPLE.encode("utf-8-sig")),
    ],
)
def test_differences_are_applied_to_the_reference(content, tmp_path):
    alignment = read_alignment(tmp_path, content)
    assert isinstance(alignment.matrix, SparseMatrix)
    assert decode_sequences(alignment) == SEQUENCES


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("t\t2", "t\t0", 5, "outside the reference, whose positions are 1 to 10"),
        ("y\t10", "n\t10\t2", 8, "outside the reference"),
        ("t\t2", "t\t-2", 5, "cannot read the difference"),
        ("t\t2", "t\t2.5", 5, "cannot read the difference"),
        ("t\t2", "e\t2", 5, "cannot read the difference"),
        ("g\t1", "GACGTACGTA", 10, "cannot read the difference"),
        ("t\t2", "t\t2\t2", 5, "only missing data can have a length"),
        ("n\t4\t3", "n\t4\t0", 6, "at least 1"),
        ("y\t10", "y\t5", 8, "position 5 of 'changed|2020-03-01' is also given on line 6"),
        ("y\t10", "a\t2", 8, "also given on line 5"),
        ("acgtr", "ac!tr", 2, "unknown symbol '!' at site 8"),
        (">filled", ">same", 9, "repeated"),
        (">reference\nnacgtacgtr\n", ">first\nt\t10\n", 1, "must start with its reference"),
    ],
)
def test_an_error_names_its_line(old, new, line, message, tmp_path):
    with pytest.raises(InputError) as error:
        read_alignment(tmp_path, MAPLE.replace(old, new))
    assert f"genomes.txt, line {line}: " in str(error.value)
    assert message in str(error.value)


def test_a_maple_file_has_only_dna_and_a_limited_number_of_taxa(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="holds DNA"):
        read_alignment(tmp_path, MAPLE, "protein")
    monkeypatch.setattr(matrix, "MAX_TAXA", 2)
    with pytest.raises(InputError, match="over the limit of 2 taxa"):
        read_alignment(tmp_path, MAPLE)
    monkeypatch.setattr(maple, "MAX_MAPLE_CELLS", 15)
    with pytest.raises(InputError, match="line 4: taxa times sites is over the limit of 15"):
        read_alignment(tmp_path, MAPLE)


def test_a_written_file_reads_back(tmp_path):
    written = "".join(maple.format_maple(read_alignment(tmp_path, MAPLE)))
    assert "n\t4\t4\n" in written
    assert decode_sequences(read_alignment(tmp_path, written)) == SEQUENCES


def test_a_taxon_without_data_gets_a_notice(tmp_path):
    (notice,) = read_alignment(tmp_path, MAPLE + ">empty\nn\t2\t9\n").notices
    assert "line 12: 'empty' has only gaps" in notice


def test_spaced_standard_characters_are_not_differences(tmp_path):
    assert read_alignment(tmp_path, ">a\n? 0 1\n>b\n- 1 1\n>c\n1 0 0\n").data_type == "standard"


@pytest.fixture
def genomes(monkeypatch):
    """Thirty similar sequences by name, which exceed the size above which FASTA is read as differences."""
    monkeypatch.setattr(fasta, "MIN_SPARSE_CELLS", 5000)
    monkeypatch.setattr(text, "_CHUNK_SIZE", 333)
    rng = np.random.default_rng(1)
    letters = np.tile(rng.choice(list("ACGT"), 500), (30, 1))
    letters[np.arange(30), rng.integers(500, size=30)] = rng.choice(list("ACGTRY"), 30)
    letters[3, :80] = letters[20, 300:] = "N"
    return {f"genome {index}": "".join(row) for index, row in enumerate(letters)}


def format_fasta(sequences):
    return "".join(f">{name}\n{sequence[:400]}\n{sequence[400:]}\n" for name, sequence in sequences.items())


def test_a_large_fasta_file_is_read_as_differences(genomes, tmp_path, monkeypatch):
    # The limits apply to what is held at one time, and not to the whole file.
    monkeypatch.setattr(text, "MAX_LINES", 50)
    variant = genomes | {"genome 25": genomes["genome 25"].lower()[:-1] + "{AG}"}
    alignment = read_alignment(tmp_path, gzip.compress(format_fasta(variant).encode()))
    assert len(alignment.matrix.rows) < 40
    assert decode_sequences(alignment) == genomes | {"genome 25": genomes["genome 25"][:-1] + "R"}


@pytest.mark.parametrize(("letters", "data_type"), [("ACGT", "dna"), ("EFILPQ", "protein")])
def test_divergent_sequences_stay_dense(genomes, letters, data_type, tmp_path):
    rng = np.random.default_rng(2)
    sequences = {name: "".join(rng.choice(list(letters), 500)) for name in genomes}
    alignment = read_alignment(tmp_path, format_fasta(sequences))
    assert isinstance(alignment.matrix, np.ndarray)
    assert (alignment.data_type, alignment.matrix.shape) == (data_type, (30, 500))


@pytest.mark.parametrize("index", [2, 25])
@pytest.mark.parametrize(
    ("suffix", "line_offset", "message"),
    [("", 1, "has 499 sites, but others have 500"), ("!", 3, "unknown symbol '!'")],
)
def test_an_error_in_a_large_fasta_file_names_its_line(genomes, index, suffix, line_offset, message, tmp_path):
    genomes[f"genome {index}"] = genomes[f"genome {index}"][:-1] + suffix
    with pytest.raises(InputError, match=f"line {3 * index + line_offset}: .*{message}"):
        read_alignment(tmp_path, format_fasta(genomes))


def test_too_many_differences_are_refused(genomes, tmp_path, monkeypatch):
    monkeypatch.setattr(fasta, "MAX_DIFFERENCES", 10)
    with pytest.raises(InputError, match="over the limit of 10 differences"):
        read_alignment(tmp_path, format_fasta(genomes))
