"""Repeated sites, misdeclared data types, and taxa without data."""

import numpy as np
import pytest

from mcmcmc.config.loading import load_analysis
from mcmcmc.config.settings_file import format_settings_toml
from mcmcmc.errors import InputError

AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"


def simulate_matrix(seed, site_count=300, states="ACGT", taxon_count=6, mutation_probability=0.05):
    """Return an array [taxon, site] of letters from `states`, each row a mutated copy of one ancestor."""
    generator = np.random.default_rng(seed)
    ancestor = generator.choice(list(states), site_count)
    shape = (taxon_count, site_count)
    return np.where(generator.random(shape) < mutation_probability, generator.choice(list(states), shape), ancestor)


def format_block(matrix, format_options="datatype=dna", title="gene"):
    rows = "".join(f"t{index} {''.join(row)}\n" for index, row in enumerate(matrix))
    dimensions = f"dimensions ntax={matrix.shape[0]} nchar={matrix.shape[1]};"
    return f"begin data; title {title}; {dimensions} format {format_options}; matrix\n{rows};\nend;\n"


@pytest.fixture
def matrix_writer(tmp_path):
    """A function that writes each matrix to its own NEXUS file and returns the paths."""

    def write_files(*matrices, format_options="datatype=dna"):
        paths = [tmp_path / f"gene{index}.nex" for index in range(len(matrices))]
        for path, matrix in zip(paths, matrices, strict=True):
            path.write_text("#NEXUS\n" + format_block(matrix, format_options))
        return paths

    return write_files


GENE_A, GENE_B, GENE_C = (simulate_matrix(seed) for seed in range(3))
REPEATS = {
    "copy": (GENE_A, GENE_A),
    "short copy": (GENE_A[:, :8], GENE_A[:, :8]),
    "concatenation": (GENE_A, GENE_B, np.hstack([GENE_A, GENE_B])),
    "reordered concatenation": (np.hstack([GENE_B, GENE_C, GENE_A]), GENE_A),
    "shared gene": (np.hstack([GENE_A, GENE_B]), np.hstack([GENE_C, GENE_A])),
    "trimmed": (GENE_A, np.delete(GENE_A, np.s_[::50], axis=1)),
    "fewer taxa": (GENE_A, GENE_A[:4]),
    "codon position": (GENE_A, GENE_A[:, 2::3]),
    "shuffled": (GENE_A, GENE_B, np.random.default_rng(0).permutation(np.hstack([GENE_A, GENE_B]), axis=1)),
}


@pytest.mark.parametrize("case", REPEATS)
def test_repeated_sites_are_refused_unless_accepted(case, matrix_writer, tmp_path):
    paths = matrix_writer(*REPEATS[case])
    with pytest.raises(InputError, match=r"are repeated in 'gene.*--accept repeated-sites"):
        load_analysis(paths)
    loaded = load_analysis(paths, accept="repeated-sites")
    assert loaded.alignment.site_count == sum(matrix.shape[1] for matrix in REPEATS[case])
    assert any("count twice" in notice for notice in loaded.notices)
    (tmp_path / "analysis.toml").write_text(format_settings_toml(loaded.settings))
    assert load_analysis(paths, tmp_path / "analysis.toml").settings == loaded.settings


def test_repeat_within_one_file_is_refused_unless_excluded(matrix_writer, tmp_path):
    path = tmp_path / "all.nex"
    matrices = {"a": GENE_A, "b": GENE_B, "both": np.hstack([GENE_B, GENE_A])}
    path.write_text("#NEXUS\n" + "".join(format_block(matrix, title=title) for title, matrix in matrices.items()))
    with pytest.raises(InputError, match="matrix 'both' are repeated in 'a', 'b'"):
        load_analysis(path)
    assert list(load_analysis(path, exclude="601-1200").settings.partitions) == ["a", "b", "both"]
    (path,) = matrix_writer(np.hstack([GENE_A, GENE_B, GENE_A]))
    with pytest.raises(InputError, match="partition 'a' are repeated in 'b'"):
        load_analysis(path, partitions={"a": {"sites": "1-300"}, "b": {"sites": "301-900"}})
    with pytest.raises(InputError, match="--accept repeated-sites"):
        load_analysis([path, path])


def test_translation_of_gene_is_repeat(tmp_path):
    codons = {"K": "AAA", "F": "TTC", "P": "CCG", "E": "GAA", "L": "CTG", "I": "ATT", "Q": "CAA"}
    protein = simulate_matrix(0, 100, "".join(codons))
    gene = np.array([list("G" + "".join(map(codons.get, row))) for row in protein])
    path = tmp_path / "all.nex"
    path.write_text("#NEXUS\n" + format_block(gene) + format_block(protein, "datatype=protein", "translation"))
    with pytest.raises(InputError, match="100 sites of the matrix 'translation' are repeated in 'gene'"):
        load_analysis(path)
    path.write_text("#NEXUS\n" + format_block(np.hstack([gene, protein]), "datatype=mixed(dna:1-301,protein:302-401)"))
    assert list(load_analysis(path).settings.partitions) == ["dna", "protein"]


def test_independent_genes_are_not_repeats(matrix_writer):
    overlapping_genes = (np.hstack([GENE_A, GENE_C[:, :46]]), np.hstack([GENE_C[:, :46], GENE_B]))
    paralogs = (GENE_A, simulate_matrix(0, mutation_probability=0.3))
    conserved_loci = [simulate_matrix(seed, 60, taxon_count=4, mutation_probability=0.01) for seed in range(200)]
    for matrices in (overlapping_genes, paralogs, conserved_loci):
        assert len(load_analysis(matrix_writer(*matrices)).settings.partitions) == len(matrices)
    binary_matrices = [simulate_matrix(seed, 200, "00001", 4, 0.5) for seed in range(20)]
    assert (
        len(load_analysis(matrix_writer(*binary_matrices, format_options="datatype=standard")).settings.partitions)
        == 20
    )


@pytest.mark.parametrize(
    ("matrix", "format_options", "apparent_type"),
    [
        (GENE_A, "datatype=protein", "DNA"),
        (simulate_matrix(0, states="acgunn-"), "datatype=protein", "DNA"),
        (GENE_A, 'datatype=standard symbols="ACGT"', "DNA"),
        (GENE_A, 'datatype=standard symbols="01ACGT"', "DNA"),
        (np.hstack([simulate_matrix(0, 900, AMINO_ACIDS), GENE_A]), "datatype=protein", "DNA"),
        (simulate_matrix(0, states=AMINO_ACIDS), f'datatype=standard symbols="{AMINO_ACIDS}"', "protein"),
        (simulate_matrix(0, states="ARNDCGHKMSTWYV"), "datatype=dna", "protein"),
    ],
)
def test_misdeclared_type_is_refused_unless_accepted(matrix, format_options, apparent_type, matrix_writer):
    paths = matrix_writer(matrix, format_options=format_options)
    with pytest.raises(InputError, match=rf"letters are those of {apparent_type}\..*--accept data-type"):
        load_analysis(paths)
    assert f"datatype={load_analysis(paths, accept='data-type').alignment.data_type}" in format_options


def test_data_type_option_is_checked_and_is_the_remedy(matrix_writer):
    with pytest.raises(InputError, match="--accept data-type"):
        load_analysis(matrix_writer(GENE_A), data_type="protein")
    paths = matrix_writer(GENE_A, format_options='datatype=standard symbols="ACGT"')
    assert load_analysis(paths, data_type="dna").settings.model == "GTR+G4"
    with pytest.raises(InputError, match="--data-type protein"):
        load_analysis(matrix_writer(simulate_matrix(0, states=AMINO_ACIDS)))


@pytest.mark.parametrize(
    ("states", "format_options"),
    [
        ("GAGAGSGAGAGY", "datatype=protein"),
        ("ACGTRYMKSW", "datatype=dna"),
        ("AAACCG", 'datatype=standard symbols="ABCDEFG"'),
    ],
)
def test_unusual_composition_is_accepted(states, format_options, matrix_writer):
    loaded = load_analysis(matrix_writer(simulate_matrix(0, states=states), format_options=format_options))
    assert f"datatype={loaded.alignment.data_type}" in format_options


def test_empty_rows_are_detected_after_concatenation(matrix_writer):
    first, second = GENE_A.copy(), GENE_B.copy()
    first[[1, 4]] = "?"
    assert not any("only gaps" in notice for notice in load_analysis(matrix_writer(first, second)).notices)
    second[4] = "-"
    (notice,) = [notice for notice in load_analysis(matrix_writer(first, second)).notices if "only gaps" in notice]
    assert "'t4' has only gaps" in notice
