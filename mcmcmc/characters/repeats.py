"""Find sites that occur in two groups of sites, such as a gene and a concatenation that includes it.

Each column is hashed over the taxa. Equal columns occur by chance, so the evidence is a window of consecutive columns
that are all equal, or a whole group with the same columns in any order. Time is linear in the size of the matrix.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, combinations, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alignment import Alignment, Sites
from mcmcmc.characters.alphabet import DNA, PROTEIN
from mcmcmc.characters.genetic_codes import get_sense_codons
from mcmcmc.characters.sparse_matrix import SparseMatrix, count_cells

WINDOW_SIZE = 20
"""The number of consecutive columns that must be equal in all taxa."""
_MIN_VARIABLE_SITES = 3
_MIN_PARTIAL_OVERLAP_SITES = 100
_MAX_TAXON_SETS = 8
_MAX_TAXA_PER_SUBSET = 50
_MAX_SITES_FOR_CODON_SEARCH = 1_000_000
_CODON_POSITIONS = ((0,), (1,), (2,), (0, 1), (0, 2), (1, 2))
_GENETIC_CODES = ("universal", "vertmt", "invermt")
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

Hashes = NDArray[np.uint64]


class Repeat(NamedTuple):
    """The `sites` of the group `group_index` occur again in the groups `other_indices`."""

    group_index: int
    other_indices: tuple[int, ...]
    sites: Sites


class _Columns(NamedTuple):
    """For each site, over a subset of taxa: the column's hash, whether it has data, and whether it is variable."""

    hashes: Hashes
    has_data: NDArray[np.bool_]
    is_variable: NDArray[np.bool_]


def find_repeat(alignment: Alignment, groups: Sequence[Sites], are_matrices: bool) -> Repeat | None:
    """Return a repeat between `groups`, which are disjoint sets of sites of `alignment`, or None.

    If `are_matrices`, the groups were separate matrices. These may have different taxa, and two that are equal are a
    repeat at any length. Only then is a translation a repeat: within one mixed matrix, it is deliberate.
    """
    if len(groups) < 2:
        return None
    taxon_subsets = _list_shared_taxa(alignment, groups) if are_matrices else ()
    for taxa in (np.arange(len(alignment.taxa)), *taxon_subsets):
        columns = _hash_columns(alignment, taxa)
        scored_groups = [sites[columns.has_data[sites]] for sites in groups]
        allows_short_groups = are_matrices and len(taxa) == len(alignment.taxa)
        translations = _hash_translations(alignment, taxa, scored_groups) if are_matrices else ()
        derived_sequences = chain(_hash_codon_positions(columns, scored_groups), translations)
        repeat = _find_repeated_windows(columns, scored_groups, derived_sequences) or _find_permuted_group(
            columns, scored_groups, allows_short_groups
        )
        if repeat:
            return repeat
    return None


def _list_shared_taxa(alignment: Alignment, groups: Sequence[Sites]) -> Iterator[Sites]:
    """Yield the indices of the taxa that have data in both of two `groups` with different taxon sets.

    Only the `_MAX_TAXON_SETS` largest sets are paired, and each result is thinned to `_MAX_TAXA_PER_SUBSET` taxa.
    """
    taxon_sets = set()
    for sites in filter(len, groups):
        has_data = np.zeros(len(alignment.taxa), np.bool_)
        for alphabet, typed_sites in alignment.group_sites_by_type(sites).items():
            is_known = alphabet.is_known
            has_data |= [is_known[row].any() for row in alignment.matrix[:, typed_sites]]
        taxon_sets.add(tuple(np.flatnonzero(has_data).tolist()))
    largest_sets = sorted(taxon_sets, key=lambda taxa: (-len(taxa), taxa))[:_MAX_TAXON_SETS]
    for shared_taxa in sorted(
        {tuple(sorted(set(first) & set(second))) for first, second in combinations(largest_sets, 2)}
    ):
        if len(shared_taxa) >= 3:
            yield np.array(shared_taxa[:: len(shared_taxa) // _MAX_TAXA_PER_SUBSET + 1])


def _hash_columns(alignment: Alignment, taxa: Sites) -> _Columns:
    """Hash each column of `alignment` over the rows at the indices `taxa`."""
    if isinstance(alignment.matrix, SparseMatrix):
        matrix = alignment.matrix[taxa]
        shown_counts = np.count_nonzero(count_cells(matrix, DNA.is_state_code), axis=1)
        return _Columns(matrix.hash_columns(), shown_counts > 0, shown_counts > 1)
    hashes = np.zeros(alignment.site_count, np.uint64)
    min_states, max_states = np.full(alignment.site_count, 255, np.uint8), np.zeros(alignment.site_count, np.uint8)
    state_counts = np.zeros(alignment.site_count, np.uint8)
    for alphabet, start, stop in alignment.segments:
        state_counts[start:stop] = hashes[start:stop] = len(alphabet.states)
    for taxon in taxa:
        row = alignment.codes[taxon]
        hashes += row
        hashes *= _HASH_MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
        # The first codes of an alphabet are its states.
        is_state = row < state_counts
        np.minimum(min_states, row, out=min_states, casting="unsafe", where=is_state)
        np.maximum(max_states, row, out=max_states, casting="unsafe", where=is_state)
    return _Columns(hashes, min_states <= max_states, min_states < max_states)


def _hash_windows(hashes: Hashes) -> tuple[Hashes, Sites]:
    """Return the hash and offset of each window of `hashes`, except windows that are mostly runs of one column."""
    window_count = max(len(hashes) - WINDOW_SIZE + 1, 0)
    window_hashes = np.zeros(window_count, np.uint64)
    for offset in range(WINDOW_SIZE if window_count else 0):
        window_hashes *= _HASH_MULTIPLIER
        window_hashes += hashes[offset : offset + window_count]
    changes = np.cumsum(np.append(0, hashes[1:] != hashes[:-1]))
    offsets = np.flatnonzero(changes[WINDOW_SIZE - 1 :] - changes[:window_count] >= WINDOW_SIZE // 2)
    return window_hashes[offsets], offsets


def _hash_codon_positions(columns: _Columns, groups: Sequence[Sites]) -> Iterator[tuple[int, Hashes]]:
    """Yield each group's index with its column hashes, for each subset of codon positions."""
    for index, sites in enumerate(groups if len(columns.hashes) <= _MAX_SITES_FOR_CODON_SEARCH else ()):
        for positions in _CODON_POSITIONS if len(sites) > WINDOW_SIZE else ():
            yield index, columns.hashes[sites[np.isin((sites - sites[0]) % 3, positions)]]


def _hash_translations(alignment: Alignment, taxa: Sites, groups: Sequence[Sites]) -> Iterator[tuple[int, Hashes]]:
    """Yield each DNA group's index with the column hashes of each translation, if `alignment` also has protein."""
    data_types = {segment.alphabet.name for segment in alignment.segments}
    if not data_types >= {"dna", "protein"} or alignment.site_count > _MAX_SITES_FOR_CODON_SEARCH:
        return
    # [first base, second base, third base], where the index 4 is any ambiguity code.
    tables = np.full((len(_GENETIC_CODES), 5, 5, 5), PROTEIN.missing_code, np.uint8)
    for table, genetic_code in zip(tables, _GENETIC_CODES, strict=True):
        for codon, amino_acid in get_sense_codons(genetic_code).items():
            table[tuple(map(DNA.states.index, codon))] = PROTEIN.states.index(amino_acid)
    for index, sites in enumerate(groups):
        if len(sites) < 3 * WINDOW_SIZE or [alphabet.name for alphabet in alignment.group_sites_by_type(sites)] != [
            "dna"
        ]:
            continue
        bases = np.minimum(alignment.codes[taxa, sites[0] : sites[-1] + 1], 4)
        for table, frame in product(tables, range(3)):
            codes = table[bases[:, frame:-2:3], bases[:, frame + 1 : -1 : 3], bases[:, frame + 2 :: 3]]
            columns = _hash_columns(Alignment((), codes, PROTEIN), np.arange(len(taxa)))
            yield index, columns.hashes[columns.has_data]


def _find_repeated_windows(
    columns: _Columns, groups: Sequence[Sites], derived_sequences: Iterable[tuple[int, Hashes]]
) -> Repeat | None:
    """Return the largest substantial repeat of windows between `groups`, or None.

    `derived_sequences` are further sequences of column hashes, each with the index of the group that it derives from.
    """
    windows = [_hash_windows(columns.hashes[sites]) for sites in groups]
    indexed_hashes = [(index, hashes) for index, (hashes, _) in enumerate(windows)]
    indexed_hashes += [(index, _hash_windows(hashes)[0]) for index, hashes in derived_sequences]
    all_hashes = np.concatenate([hashes for _, hashes in indexed_hashes])
    group_indices = np.concatenate([np.full(len(hashes), index) for index, hashes in indexed_hashes])
    order = np.lexsort((group_indices, all_hashes))
    all_hashes, group_indices = all_hashes[order], group_indices[order]
    repeats = []
    for index in sorted(range(len(groups)), key=lambda index: (len(groups[index]), -index)):
        sites, (hashes, offsets) = groups[index], windows[index]
        first_group = group_indices[np.searchsorted(all_hashes, hashes, "left")]
        last_group = group_indices[np.searchsorted(all_hashes, hashes, "right") - 1]
        is_matched = first_group != last_group
        if not is_matched.any():
            continue
        boundaries = np.zeros(len(sites) + 1, np.intp)
        boundaries[offsets[is_matched]] += 1
        boundaries[offsets[is_matched] + WINDOW_SIZE] -= 1
        repeated_sites = sites[np.cumsum(boundaries[:-1]) > 0]
        if _is_substantial(columns, repeated_sites, sites):
            other_groups = np.where(first_group == index, last_group, first_group)[is_matched]
            repeats.append(Repeat(index, tuple(np.unique(other_groups).tolist()), repeated_sites))
    return max(repeats, key=lambda repeat: len(repeat.sites), default=None)


def _is_substantial(columns: _Columns, repeated_sites: Sites, group_sites: Sites) -> bool:
    """Return whether `repeated_sites` are more than a primer, a conserved motif or the overlap of adjacent genes."""
    variable_count = int(columns.is_variable[repeated_sites].sum())
    min_fraction = 0.05 if len(repeated_sites) >= _MIN_PARTIAL_OVERLAP_SITES else 0.5
    return variable_count >= max(_MIN_VARIABLE_SITES, min_fraction * columns.is_variable[group_sites].sum())


def _find_permuted_group(columns: _Columns, groups: Sequence[Sites], allows_short_groups: bool) -> Repeat | None:
    """Return a group with the same columns, in any order, as another group or as all the others together.

    Groups with few variable sites can be equal by chance. With `allows_short_groups`, they count as a repeat if their
    columns are also in the same order.
    """
    checksums = [int(columns.hashes[sites].sum()) for sites in groups]
    total_checksum = sum(checksums)
    first_indices: dict[int | bytes, int] = {}
    for index, (sites, checksum) in enumerate(zip(groups, checksums, strict=True)):
        is_long = columns.is_variable[sites].sum() >= WINDOW_SIZE
        if is_long or (allows_short_groups and len(sites) > 1):
            first_index = first_indices.setdefault(checksum if is_long else columns.hashes[sites].tobytes(), index)
            if first_index != index:
                return Repeat(index, (first_index,), sites)
        if is_long and (total_checksum - 2 * checksum) % 2**64 == 0:
            return Repeat(
                index, tuple(other_index for other_index in range(len(groups)) if other_index != index), sites
            )
    return None
