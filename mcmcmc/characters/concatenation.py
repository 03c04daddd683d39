"""Concatenation of alignments, with rows matched by taxon name."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from mcmcmc.characters.alignment import Alignment, Segment
from mcmcmc.characters.alphabet import DNA, Alphabet, make_standard_alphabet
from mcmcmc.characters.sparse_matrix import MAX_CELLS, Codes, SparseMatrix, append_rows, join_columns
from mcmcmc.errors import InputError


def join_alignments(alignments: Sequence[Alignment], *, merge_segments: bool = False) -> Alignment:
    """Concatenate `alignments`. Taxa are in order of appearance, and have missing data where they are absent.

    With `merge_segments`, adjacent segments of one data type are merged.
    """
    if len(alignments) == 1:
        return alignments[0]
    names = dict.fromkeys(name for alignment in alignments for name in alignment.taxa)
    row_by_name = {name: row for row, name in enumerate(names)}
    notices = tuple(dict.fromkeys(notice for alignment in alignments for notice in alignment.notices))
    if all(isinstance(alignment.matrix, SparseMatrix) for alignment in alignments):
        matrix = join_columns([_select_named_rows(alignment, names) for alignment in alignments])
        return Alignment(tuple(names), matrix, DNA, notices)
    site_count = sum(alignment.site_count for alignment in alignments)
    if len(row_by_name) * site_count > MAX_CELLS:
        raise InputError(
            f"together, {len(row_by_name):,} taxa by {site_count:,} sites are over the limit of {MAX_CELLS:,} cells."
        )
    source_alphabets = list(
        dict.fromkeys(segment.alphabet for alignment in alignments for segment in alignment.segments)
    )

    @cache
    def get_shared_alphabet(name: str) -> Alphabet:
        return _merge_alphabets([alphabet for alphabet in source_alphabets if alphabet.name == name])

    codes = np.empty(
        (len(row_by_name), site_count),
        np.result_type(*(get_shared_alphabet(alphabet.name).code_dtype for alphabet in source_alphabets)),
    )
    segments: list[Segment] = []
    for alignment in alignments:
        offset, target_rows = segments[-1].stop if segments else 0, [row_by_name[name] for name in alignment.taxa]
        for source_alphabet, start, stop in alignment.segments:
            alphabet, block = get_shared_alphabet(source_alphabet.name), codes[:, offset + start : offset + stop]
            block[:] = alphabet.missing_code
            block[target_rows] = _convert_codes(alignment.codes[:, start:stop], source_alphabet, alphabet)
            is_merged = merge_segments and segments and segments[-1].alphabet == alphabet
            segments.append(Segment(alphabet, segments.pop().start if is_merged else offset + start, offset + stop))
    return Alignment(tuple(row_by_name), codes, tuple(segments), notices)


def _select_named_rows(alignment: Alignment, names: Iterable[str]) -> SparseMatrix:
    """Return the row of the sparse `alignment` for each of `names`, or a row of missing data if it has none."""
    row_by_name = {name: row for row, name in enumerate(alignment.taxa)}
    matrix = append_rows(alignment.matrix, [alignment.make_empty_row()])
    assert isinstance(matrix, SparseMatrix)
    return matrix[np.array([row_by_name.get(name, -1) for name in names])]


def _merge_alphabets(alphabets: Sequence[Alphabet]) -> Alphabet:
    """Return one alphabet that covers `alphabets`, of one data type.

    Standard states are matched by index, not symbol.
    """
    merged_alphabet = alphabets[0]
    if merged_alphabet.name == "standard":
        merged_alphabet = make_standard_alphabet(max(("".join(alphabet.states) for alphabet in alphabets), key=len))
    for alphabet in alphabets:
        merged_alphabet, _ = merged_alphabet.add_state_sets(
            map(np.flatnonzero, np.delete(alphabet.state_sets, alphabet.missing_code, 0))
        )
    return merged_alphabet


def _convert_codes(codes: Codes, source: Alphabet, target: Alphabet) -> Codes:
    """Convert `codes` from the alphabet `source` to `target`, which must contain all of its state sets."""
    if source == target:
        return codes
    _, code_map = target.add_state_sets(map(np.flatnonzero, source.state_sets))
    code_map[source.missing_code] = target.missing_code
    return np.array(code_map, target.code_dtype)[codes]
