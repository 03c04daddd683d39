"""Alignments that are stored as differences give the same results as dense ones."""

from dataclasses import replace

import numpy as np
import pytest

from mcmcmc import api
from mcmcmc.characters import alignment as alignment_module
from mcmcmc.characters import sparse_matrix
from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import DNA
from mcmcmc.characters.concatenation import join_alignments
from mcmcmc.characters.repeats import find_repeat
from mcmcmc.characters.sparse_matrix import SparseMatrix, count_cells
from mcmcmc.config.constant_sites import add_constant_sites
from mcmcmc.config.time.tips import append_empty_taxa
from mcmcmc.errors import InputError
from mcmcmc.formats.alignment.writer import format_alignment
from mcmcmc.store.hdf5 import CheckedFile, create_hdf5_file
from mcmcmc.store.matrices import read_alignment, write_alignment

MISSING = DNA.missing_code


@pytest.fixture(autouse=True)
def compress_every_sparse_matrix(monkeypatch):
    monkeypatch.setattr(alignment_module, "MIN_SPARSE_CELLS", 0)


def make_alignments(seed, taxon_count=12, site_count=150):
    """Return equal dense and sparse alignments with substitutions, ambiguity codes, gaps and empty columns."""
    rng = np.random.default_rng(seed)
    codes = np.tile(rng.integers(4, size=site_count), (taxon_count, 1)).astype(np.uint8)
    is_changed = rng.random(codes.shape) < 0.03
    codes[is_changed] = rng.integers(7, size=is_changed.sum())
    for row in codes[::2]:
        start = rng.integers(site_count)
        row[start : start + 30] = MISSING
    codes[:, 40:43] = MISSING
    dense = Alignment(tuple(f"taxon_{index}" for index in range(taxon_count)), codes, DNA)
    # Any row can be the reference, even one with gaps.
    return dense, replace(dense, matrix=SparseMatrix.from_rows(codes, codes[0]))


def expand_differences(differences, taxon_count):
    codes = np.tile(differences.reference, (taxon_count, 1))
    for taxon, start, stop, code in zip(
        differences.taxa, differences.starts, differences.stops, differences.codes, strict=True
    ):
        assert (differences.reference[start:stop] != code).all()
        codes[taxon, start:stop] = code
    return codes


def count_distinct_columns(codes):
    """Return the count of each column that has data, in the order of first occurrence."""
    columns = [column for column in map(tuple, codes.T.tolist()) if set(column) != {MISSING}]
    return {column: columns.count(column) for column in columns}


@pytest.mark.parametrize(
    "key",
    [
        slice(None, None, 5),
        np.array([7, 0, 7, -1]),
        (slice(None), slice(1, None, 3)),
        (slice(2, 9), np.array([3, 3, 41])),
    ],
)
def test_selection_equals_that_of_an_array(key):
    dense, sparse = make_alignments(1)
    np.testing.assert_array_equal(np.asarray(sparse.matrix[key]), dense.matrix[key])


def test_unsorted_columns_and_oversized_expansion_are_refused(monkeypatch):
    _, sparse = make_alignments(1)
    with pytest.raises(IndexError):
        sparse.matrix[:, np.array([5, 2])]
    monkeypatch.setattr(sparse_matrix, "MAX_CELLS", 1000)
    with pytest.raises(InputError, match="over the limit of 1,000 cells"):
        np.asarray(sparse.matrix)


def test_cells_are_counted_by_column():
    dense, sparse = make_alignments(2)
    expected = np.column_stack([(dense.codes == state).sum(axis=0) for state in range(4)])
    for alignment in (dense, sparse):
        np.testing.assert_array_equal(count_cells(alignment.matrix, DNA.is_state_code), expected)


@pytest.mark.parametrize("sites", [slice(None), np.arange(2, 150, 3)])
@pytest.mark.parametrize("constant_counts", [(), (5, 0, 7, 1)])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_differences_are_the_distinct_columns_in_site_order(is_sparse, constant_counts, sites):
    alignments = make_alignments(3)
    codes, patterns = alignments[0].codes[:, sites], alignments[is_sparse].compress_sites(sites)
    if constant_counts:
        patterns = add_constant_sites(patterns, constant_counts, [])
    assert isinstance(patterns.matrix, SparseMatrix) == is_sparse
    constant_columns = np.tile(np.repeat(np.arange(len(constant_counts)), constant_counts or 0), (len(codes), 1))
    expected = count_distinct_columns(np.hstack([codes, constant_columns]))
    differences = patterns.differences
    columns = list(map(tuple, expand_differences(differences, len(codes)).T.tolist()))
    assert list(zip(columns, differences.weights, strict=True)) == list(expected.items())
    assert differences.reference.tolist() == [max(range(4), key=column.count) for column in columns]
    np.testing.assert_array_equal(np.array(columns).T, patterns.codes[:, patterns.pattern_by_column])
    has_data = patterns.pattern_by_site >= 0
    np.testing.assert_array_equal(patterns.codes[:, patterns.pattern_by_site[has_data]], codes[:, has_data])


def test_a_gap_is_one_run():
    codes = np.tile(np.arange(40, dtype=np.uint8) % 4, (5, 1))
    codes[np.arange(40) % 3, np.arange(40)] = 2
    codes[4, 10:30] = MISSING
    differences = Alignment(tuple("abcde"), codes, DNA).compress_sites().differences
    assert (differences.codes == MISSING).sum() == 1


def test_concatenation_and_added_taxa_stay_sparse():
    results = []
    for first, second in zip(make_alignments(4), make_alignments(5, 14, 60), strict=True):
        results.append(append_empty_taxa(join_alignments([first, second.select_taxa([13, 2, 5, 0])]), ["fossil"]))
    dense, sparse = results
    assert isinstance(sparse.matrix, SparseMatrix)
    assert sparse.taxa == dense.taxa
    np.testing.assert_array_equal(sparse.codes, dense.codes)


def test_repeated_sites_are_found():
    gene, other_gene = make_alignments(6)[1], make_alignments(7)[1]
    groups = [np.arange(150), np.arange(150, 300)]
    assert find_repeat(join_alignments([gene, gene]), groups, True)
    assert not find_repeat(join_alignments([gene, other_gene]), groups, True)


def test_a_store_keeps_a_sparse_matrix(tmp_path):
    dense, sparse = make_alignments(8)
    with create_hdf5_file(tmp_path / "data.h5") as file:
        write_alignment(file, sparse)
    stored = read_alignment(CheckedFile(tmp_path / "data.h5", ""))
    assert isinstance(stored.matrix, SparseMatrix)
    assert (stored.taxa, stored.alphabet) == (dense.taxa, DNA)
    np.testing.assert_array_equal(stored.codes, dense.codes)


def test_the_dense_engine_gives_one_likelihood_for_both_orders_of_the_patterns(tmp_path):
    alignment, _ = make_alignments(9, site_count=900)
    tree = tmp_path / "star.nwk"
    tree.write_text(f"({','.join(f'{taxon}:0.02' for taxon in alignment.taxa)});")
    values = []
    for name in ("fasta", "maple"):
        (tmp_path / name).write_text("".join(format_alignment(alignment, name)))
        values.append(api.likelihood(tmp_path / name, tree=tree, model="HKY{4}+F+G4{0.5}"))
    assert values[1] == pytest.approx(values[0], rel=1e-12)
