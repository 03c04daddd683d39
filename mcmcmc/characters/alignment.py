"""The alignment, and its compression to site patterns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alphabet import Alphabet
from mcmcmc.characters.differences import Differences
from mcmcmc.characters.sparse_matrix import MIN_SPARSE_CELLS, Codes, Matrix, SparseMatrix, count_cells
from mcmcmc.errors import InputError

Sites = NDArray[np.intp]
"""Zero-based indices of the columns of an alignment."""


@dataclass(frozen=True, eq=False)
class Patterns:
    """The distinct columns of an alignment.

    `matrix` is [taxon, pattern] in `alphabet`, and `weights` is the site count of each pattern. `pattern_by_site` is
    the pattern index of each compressed site, or -1 for a site with no data. `is_ordered` [pattern] is set only under
    a mixture over state counts, and marks the patterns that are declared ordered and show more than two states.

    A dense `matrix` is sorted by descending weight and then by which taxa have gaps, which lets the likelihood kernels
    skip blocks of patterns in which a subtree has only gaps. A sparse one is in the order of the first sites.
    """

    matrix: Matrix
    weights: NDArray[np.int64]
    alphabet: Alphabet
    pattern_by_site: NDArray[np.intp] | None = None
    is_ordered: NDArray[np.bool_] | None = None

    @cached_property
    def codes(self) -> Codes:
        """`matrix` as a dense array. Code that must scale to thousands of genomes does not use this."""
        return np.asarray(self.matrix)

    @cached_property
    def pattern_by_column(self) -> NDArray[np.intp]:
        """The pattern index of each column of `differences`: by first site, and then the patterns that have no site."""
        pattern_by_site = np.empty(0, np.intp) if self.pattern_by_site is None else self.pattern_by_site
        indices = np.append(pattern_by_site[pattern_by_site >= 0], np.arange(len(self.weights)))
        return indices[np.sort(np.unique(indices, return_index=True)[1])]

    @cached_property
    def differences(self) -> Differences:
        """The patterns, in the order of `pattern_by_column`, as differences from the commonest state of each."""
        order = self.pattern_by_column
        reference = self.count_states().argmax(axis=1)[order].astype(self.alphabet.code_dtype)
        matrix = SparseMatrix.from_rows(self.matrix[:, order], reference)
        return Differences(reference, self.weights[order], matrix.rows, matrix.starts, matrix.stops, matrix.codes)

    def count_states(self) -> NDArray[np.int64]:
        """Return [pattern, state]: the number of taxa that have the state unambiguously."""
        return count_cells(self.matrix, self.alphabet.is_state_code)

    def count_known_sites(self) -> NDArray[np.int64]:
        """Return the number of sites at which each taxon is not missing."""
        is_known = self.alphabet.is_known
        return np.array([is_known[row] @ self.weights for row in self.matrix])

    def find_shown_states(self) -> NDArray[np.bool_]:
        """Return [pattern, state]: whether any cell that is not missing has the state, alone or among others."""
        state_sets = self.alphabet.state_sets.copy()
        state_sets[self.alphabet.missing_code] = False
        return np.array([has_state[self.codes].any(axis=0) for has_state in state_sets.T]).T

    def estimate_frequencies(self) -> NDArray[np.float64]:
        """Return the empirical state frequencies, estimated by expectation-maximization.

        An ambiguous cell is divided among its states in proportion to their frequencies, so gaps have no effect.
        """
        state_sets = self.alphabet.state_sets
        counts = np.zeros(len(state_sets))
        for row in self.matrix:
            counts += np.bincount(row, self.weights, len(state_sets))
        is_observed_code = (counts > 0) & self.alphabet.is_known
        frequencies = np.full(state_sets.shape[1], 1 / state_sets.shape[1])
        for _ in range(200 if is_observed_code.any() else 0):
            state_weights = state_sets[is_observed_code] * frequencies
            frequencies = (
                counts[is_observed_code]
                @ (state_weights / state_weights.sum(axis=1, keepdims=True))
                / counts[is_observed_code].sum()
            )
        return frequencies


class Segment(NamedTuple):
    """The consecutive sites from `start` to `stop` (exclusive), which all use `alphabet`."""

    alphabet: Alphabet
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Alignment:
    """A character matrix. `matrix` is [taxon, site], with rows in the order of `taxa`.

    `alphabet_or_segments` is the alphabet of all sites or, for mixed data, the segments in order. Segments of the same
    data type have the same alphabet. `notices` are warnings for the user. `constant_sites` counts the constant A, C, G
    and T sites that `matrix` omits, or is empty. Only DNA can have a sparse `matrix`.
    """

    taxa: tuple[str, ...]
    matrix: Matrix
    alphabet_or_segments: Alphabet | tuple[Segment, ...]
    notices: tuple[str, ...] = ()
    constant_sites: tuple[int, ...] = ()

    @cached_property
    def codes(self) -> Codes:
        """`matrix` as a dense array. Code that must scale to thousands of genomes does not use this."""
        return np.asarray(self.matrix)

    @property
    def site_count(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def total_site_count(self) -> int:
        """The number of columns of `matrix` plus the omitted `constant_sites`."""
        return self.site_count + sum(self.constant_sites)

    @property
    def segments(self) -> tuple[Segment, ...]:
        return (
            (Segment(self.alphabet_or_segments, 0, self.site_count),)
            if isinstance(self.alphabet_or_segments, Alphabet)
            else self.alphabet_or_segments
        )

    @property
    def data_type(self) -> str:
        """The alphabet's name, or `mixed`."""
        names = {segment.alphabet.name for segment in self.segments}
        return names.pop() if len(names) == 1 else "mixed"

    @property
    def alphabet(self) -> Alphabet:
        """The alphabet of data that are not mixed."""
        return self.get_alphabet(slice(None))

    def group_sites_by_type(self, sites: Sites | slice = slice(None)) -> dict[Alphabet, Sites]:
        """Group `sites` by alphabet, in the order in which the alphabets appear in the alignment."""
        site_indices = np.arange(self.site_count)[sites]
        alphabets = list(dict.fromkeys(segment.alphabet for segment in self.segments))
        type_indices = np.array([alphabets.index(segment.alphabet) for segment in self.segments])
        type_indices = type_indices[
            np.searchsorted([segment.stop for segment in self.segments], site_indices, side="right")
        ]
        return {
            alphabet: site_indices[type_indices == type_index]
            for type_index, alphabet in enumerate(alphabets)
            if type_index in type_indices
        }

    def get_alphabet(self, sites: Sites | slice) -> Alphabet:
        """Return the alphabet of `sites`. Raise InputError if they have more than one data type."""
        sites_by_alphabet = self.group_sites_by_type(sites) if len(self.segments) > 1 else {}
        if len(sites_by_alphabet) > 1:
            type_names = " and ".join(
                f"{alphabet.name} (site {typed_sites[0] + 1:,})" for alphabet, typed_sites in sites_by_alphabet.items()
            )
            raise InputError(f"one model cannot cover both {type_names}. Give each data type a partition of its own.")
        return next(iter(sites_by_alphabet), self.segments[0].alphabet)

    def select_taxa(self, taxon_indices: Sequence[int]) -> "Alignment":
        """Return the alignment of the taxa at `taxon_indices`, in that order."""
        taxa = tuple(self.taxa[taxon] for taxon in taxon_indices)
        return replace(self, taxa=taxa, matrix=self.matrix[np.array(taxon_indices, np.intp)])

    def make_empty_row(self) -> Codes:
        """Return a row of missing data."""
        codes = np.array([segment.alphabet.missing_code for segment in self.segments], self.matrix.dtype)
        return np.repeat(codes, [stop - start for _, start, stop in self.segments])

    def compress_sites(self, sites: Sites | slice = slice(None)) -> Patterns:
        """Compress `sites`, of one data type, to patterns. Columns with no data have likelihood 1 and are omitted."""
        alphabet, matrix = self.get_alphabet(sites), self.matrix[:, sites]
        if isinstance(matrix, SparseMatrix) and matrix.size > MIN_SPARSE_CELLS:
            return _compress_sparse_columns(matrix, alphabet)
        columns = np.ascontiguousarray(np.asarray(matrix).T, alphabet.code_dtype)
        packed_columns = columns.view(f"V{len(self.taxa) * columns.itemsize}").ravel()
        distinct_columns, distinct_indices, weights = np.unique(packed_columns, return_inverse=True, return_counts=True)
        codes = distinct_columns.view(columns.dtype).reshape(-1, len(self.taxa))
        is_known = np.packbits(alphabet.is_known[codes], axis=1)
        order = np.lexsort((*is_known.T, -weights))
        order = order[np.asarray(is_known.any(axis=1))[order]]
        pattern_indices = np.full(len(codes), -1)
        pattern_indices[order] = np.arange(len(order))
        return Patterns(
            np.ascontiguousarray(codes[order].T),
            weights[order].astype(np.int64),
            alphabet,
            pattern_indices[distinct_indices],
        )


def _compress_sparse_columns(matrix: SparseMatrix, alphabet: Alphabet) -> Patterns:
    """Return the distinct columns of `matrix` that have data, in the order of their first occurrence."""
    sites = np.flatnonzero(count_cells(matrix, alphabet.is_known[:, None]))
    _, first_indices, distinct_indices, weights = np.unique(
        matrix.hash_columns()[sites], return_index=True, return_inverse=True, return_counts=True
    )
    order = np.argsort(first_indices)
    pattern_by_site = np.full(matrix.shape[1], -1)
    pattern_by_site[sites] = np.argsort(order)[distinct_indices]
    return Patterns(matrix[:, sites[first_indices[order]]], weights[order].astype(np.int64), alphabet, pattern_by_site)
