"""A matrix of codes that is stored as its differences from a reference row, and operations on either kind of `Matrix`.

A `SparseMatrix` has an array's `shape`, `len`, iteration over rows and selection of rows or columns, so code that uses
only these needs no case for it. `np.asarray` expands it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alphabet import DNA
from mcmcmc.errors import InputError

Codes = NDArray[np.unsignedinteger]
Selection = NDArray[np.intp] | slice

MAX_CELLS = 1_000_000_000
"""The limit on the size of a dense matrix."""
MIN_SPARSE_CELLS = 8_000_000
"""A smaller matrix is processed as a dense one."""


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A matrix of `row_count` rows that each equal `reference`, except in their runs.

    `rows`, `starts`, `stops` and `codes` are [run], sorted by row and then by start. A run gives its code to the
    columns from its start to its stop (exclusive). Runs are not empty and do not overlap, but may repeat the
    reference's code.
    """

    row_count: int
    reference: Codes
    rows: NDArray[np.int32]
    starts: NDArray[np.int32]
    stops: NDArray[np.int32]
    codes: Codes

    @classmethod
    def from_rows(cls, rows: Iterable[Codes], reference: Codes, max_run_count: float = np.inf) -> "SparseMatrix":
        """Return the matrix of `rows`, which are consumed one at a time.

        Its runs are maximal, and differ from `reference` in every cell. Raise OverflowError as soon as there are more
        than `max_run_count`.
        """
        runs, run_count = [], 0
        for row in rows:
            columns = np.flatnonzero(row != reference).astype(np.int32)
            codes = row[columns].astype(reference.dtype)
            is_boundary = np.ones(len(columns) + 1, np.bool_)
            is_boundary[1:-1] = (columns[1:] != columns[:-1] + 1) | (codes[1:] != codes[:-1])
            runs.append((columns[is_boundary[:-1]], columns[is_boundary[1:]] + 1, codes[is_boundary[:-1]]))
            if (run_count := run_count + len(runs[-1][0])) > max_run_count:
                raise OverflowError
        run_rows = np.repeat(np.arange(len(runs), dtype=np.int32), [len(codes) for _, _, codes in runs])
        return cls(len(runs), reference, run_rows, *map(np.concatenate, zip(*runs, strict=True)))

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_count, len(self.reference)

    @property
    def size(self) -> int:
        return self.row_count * len(self.reference)

    @property
    def dtype(self) -> np.dtype[np.unsignedinteger]:
        return self.reference.dtype

    @cached_property
    def _row_offsets(self) -> NDArray[np.intp]:
        """The index of each row's first run, and then the number of runs."""
        return np.searchsorted(self.rows, np.arange(self.row_count + 1))

    def __len__(self) -> int:
        return self.row_count

    def __iter__(self) -> Iterator[Codes]:
        for first, last in pairwise(self._row_offsets.tolist()):
            row = self.reference.copy()
            for start, stop, code in zip(
                *(array[first:last].tolist() for array in (self.starts, self.stops, self.codes)), strict=True
            ):
                row[start:stop] = code
            yield row

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Codes:
        if self.size > MAX_CELLS:
            raise InputError(
                f"this analysis needs the whole matrix of {self.row_count:,} taxa by {len(self.reference):,} columns, "
                f"which is over the limit of {MAX_CELLS:,} cells. Use fewer taxa, or a nucleotide model on a time tree."
            )
        matrix = np.empty(self.shape, dtype or self.dtype)
        for index, row in enumerate(self):
            matrix[index] = row
        return matrix

    def __getitem__(self, key: Selection | tuple[slice, Selection]) -> "SparseMatrix":
        """Return `matrix[rows]`, or `matrix[row_slice, columns]` for `columns` that do not decrease."""
        if not isinstance(key, tuple):
            return self._select_rows(np.arange(self.row_count)[key])
        matrix = self._select_columns(np.arange(len(self.reference))[key[1]])
        return matrix if key[0] == slice(None) else matrix[key[0]]

    def _select_rows(self, rows: NDArray[np.intp]) -> "SparseMatrix":
        run_counts = np.diff(self._row_offsets)[rows]
        new_rows = np.repeat(np.arange(len(rows), dtype=np.int32), run_counts)
        runs = np.arange(len(new_rows)) + (self._row_offsets[rows] - run_counts.cumsum() + run_counts)[new_rows]
        return SparseMatrix(len(rows), self.reference, new_rows, self.starts[runs], self.stops[runs], self.codes[runs])

    def _select_columns(self, columns: NDArray[np.intp]) -> "SparseMatrix":
        if (np.diff(columns) < 0).any():
            raise IndexError("the columns of a sparse matrix must be selected in ascending order.")
        new_indices = np.searchsorted(columns, np.arange(len(self.reference) + 1)).astype(np.int32)
        starts, stops = new_indices[self.starts], new_indices[self.stops]
        runs = starts < stops
        return SparseMatrix(
            self.row_count, self.reference[columns], self.rows[runs], starts[runs], stops[runs], self.codes[runs]
        )

    def sum_columns(self, row_weights: NDArray[np.uint64], code_values: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """Return the sum over each column of `row_weights[row] * code_values[code]`, modulo 2 ** 64."""

        def sum_runs(run_values: NDArray[np.uint64]) -> NDArray[np.uint64]:
            steps = np.zeros(len(self.reference) + 1, np.uint64)
            np.add.at(steps, self.starts, run_values)
            np.subtract.at(steps, self.stops, run_values)
            return steps[:-1].cumsum()

        run_weights = row_weights[self.rows]
        reference_weights = row_weights.sum() - sum_runs(run_weights)
        return sum_runs(run_weights * code_values[self.codes]) + reference_weights * code_values[self.reference]

    def hash_columns(self) -> NDArray[np.uint64]:
        """Return a hash of each column. Two different columns collide with a probability below 2 ** -56."""
        multipliers = np.random.default_rng(0).integers(2**64, size=self.row_count, dtype=np.uint64)
        return self.sum_columns(multipliers, np.arange(1, 257, dtype=np.uint64))


Matrix = Codes | SparseMatrix
"""Codes as [row, column]."""


def count_cells(matrix: Matrix, is_counted: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Return [column, category]: the number of cells of `matrix` whose code is in each category.

    `is_counted` is [code, category], and marks at most one category for a code.
    """
    if isinstance(matrix, SparseMatrix):
        weights = np.ones(len(matrix), np.uint64)
        sums = [matrix.sum_columns(weights, values) for values in is_counted.T.astype(np.uint64)]
        return np.column_stack(sums).astype(np.int64)
    categories = np.where(is_counted.any(axis=1), is_counted.argmax(axis=1), -1)
    counts, columns = np.zeros((matrix.shape[1], is_counted.shape[1] + 1), np.int64), np.arange(matrix.shape[1])
    for row in matrix:
        counts[columns, categories[row]] += 1
    return counts[:, :-1]


def find_consensus(codes: Codes) -> Codes:
    """Return the commonest base in each column of the DNA `codes`, [row, column], or A if it has none."""
    counts = [(codes == state).sum(axis=0, dtype=np.int32) for state in range(len(DNA.states))]
    return np.asarray(np.argmax(counts, axis=0), DNA.code_dtype)


def append_rows(matrix: Matrix, rows: Sequence[Codes]) -> Matrix:
    """Return `matrix` followed by `rows`. It is sparse if `matrix` is."""
    if isinstance(matrix, SparseMatrix):
        return SparseMatrix.from_rows(chain(matrix, rows), matrix.reference)
    return np.vstack([matrix, *rows])


def join_columns(matrices: Sequence[SparseMatrix]) -> SparseMatrix:
    """Return `matrices`, which have equally many rows, side by side."""
    offsets = np.cumsum([0, *(matrix.shape[1] for matrix in matrices[:-1])], dtype=np.int32)
    parts = [
        (matrix.reference, matrix.rows, matrix.starts + offset, matrix.stops + offset, matrix.codes)
        for matrix, offset in zip(matrices, offsets, strict=True)
    ]
    reference, rows, starts, stops, codes = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(rows, kind="stable")
    return SparseMatrix(len(matrices[0]), reference, rows[order], starts[order], stops[order], codes[order])
