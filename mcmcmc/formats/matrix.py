"""Conversion of text rows to an alignment: the layouts and checks that all matrix formats share."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import DNA
from mcmcmc.characters.concatenation import join_alignments
from mcmcmc.characters.names import MAX_TAXA, MIN_TAXA, check_names, quote_text
from mcmcmc.characters.sparse_matrix import Codes, SparseMatrix
from mcmcmc.errors import InputError
from mcmcmc.formats.notation import (
    FIXED_ALPHABETS,
    INVALID_CODE,
    MATCH_CODE,
    MAX_STATE_SETS,
    Notation,
    SequenceEncoder,
    guess_data_type,
)

EMPTY_ROW_WARNING = (
    "has only gaps and missing data. Unless it is constrained, it will wander over the tree and lower every clade's "
    "support."
)
_SAMPLED_SITE_COUNT = 100
_REMEDIES = {
    "dna": "DNA takes IUPAC codes, - for a gap and ? for missing data.",
    "protein": "Protein takes the amino acids' letters, - for a gap and ? or X for missing data.",
    "standard": "Standard data take digits, - and ?. Declare other states in NEXUS, with FORMAT SYMBOLS.",
    "restriction": "Restriction data take 0, 1, - and ?.",
}


@dataclass
class Row:
    """A taxon's `name`, found on `line`, and the `chunks` of its sequence with their line numbers, `lines`."""

    name: str
    line: int
    chunks: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)

    def add_chunk(self, line: int, chunk: str) -> None:
        self.chunks.append(chunk)
        self.lines.append(line)

    def get_sequence(self, notation: Notation) -> str:
        """Return the joined chunks, normalized by `notation` to one character per site."""
        return notation.normalize_text("".join(self.chunks))


def parse_sequential_rows(
    lines: Sequence[tuple[int, str]],
    site_count: int,
    split_name: Callable[[str], tuple[str, str]],
    notation: Notation,
) -> list[Row]:
    """Parse rows that each continue over lines until they have `site_count` sites.

    `lines` are (line number, text) pairs, and `split_name` splits a row's first line into name and sequence. A row that
    is too short does not consume the next taxon's line, so that the error is reported for the right row.
    """
    rows: list[Row] = []
    row_length, chunk_length = site_count, 0
    for line, text in lines:
        chunk = notation.normalize_text(text) if row_length < site_count else ""
        is_overrun = row_length + len(chunk) > site_count and (
            len(chunk) > site_count or not notation.is_valid_sequence(chunk)
        )
        if row_length >= site_count or is_overrun or (len(chunk) != chunk_length and notation.has_leading_name(chunk)):
            if len(rows) > MAX_TAXA:
                break
            name, sequence = split_name(text)
            rows.append(Row(name, line))
            row_length, chunk = 0, notation.normalize_text(sequence)
        rows[-1].add_chunk(line, chunk)
        chunk_length = len(chunk)
        row_length += chunk_length
    return rows


def build_alignment(
    rows: Sequence[Row],
    path: Path,
    notation: Notation,
    *,
    taxon_count: int | None = None,
    site_count: int | None = None,
) -> Alignment:
    """Encode `rows`, read from `path` in `notation`, as an alignment.

    Raise InputError if the rows have unknown symbols, differ in length, or contradict the `taxon_count` and
    `site_count` that the file declares.
    """
    _check_taxon_limit(rows, path)
    sequences = [row.get_sequence(notation) for row in rows]
    expected_length = site_count if site_count is not None else _find_modal_length(list(map(len, sequences)))
    types = notation.types or [(_detect_data_type(sequences, path), 0)]
    spans = [
        (data_type, slice(start, stop))
        for (data_type, start), stop in zip(types, [*(start for _, start in types[1:]), None], strict=True)
    ]
    used_symbols = {
        symbol
        for data_type, span in spans
        if data_type == "standard"
        for sequence in sequences
        for symbol in set(sequence[span])
    }
    alphabets = FIXED_ALPHABETS | {"standard": notation.infer_standard_alphabet(used_symbols)}
    encoders = {data_type: SequenceEncoder(alphabets[data_type], notation) for data_type in dict(types)}

    def check_symbols(row: Row, sequence: str) -> None:
        for data_type, span in spans:
            if INVALID_CODE in (codes := encoders[data_type].encode(sequence[span])):
                raise _make_symbol_error(row, span.start + int(codes.argmax()), data_type, notation, path)

    for row, sequence in zip(rows, sequences, strict=True):
        if len(sequence) != expected_length:
            # In mixed data, a site too few or too many would appear as an unknown symbol in the next segment.
            if len(spans) == 1:
                check_symbols(row, sequence)
            raise make_length_error(row, len(sequence), expected_length, path, is_declared=site_count is not None)
    _check_taxa(rows, taxon_count, path)
    if expected_length == 0:
        raise InputError("the sequences are empty.", path, rows[0].line)

    parts, taxa = [], tuple(row.name for row in rows)
    for data_type, span in spans:
        encoder = encoders[data_type]
        matrix = np.empty((len(rows), len(sequences[0][span])), encoder.alphabet.code_dtype)
        for index, sequence in enumerate(sequences):
            matrix[index] = codes = encoder.encode(sequence[span])
            if codes.max() >= MATCH_CODE:
                check_symbols(rows[index], sequence)
                if index == 0:
                    raise InputError(
                        "the first row contains the match character, which refers to that row.", path, rows[0].line
                    )
                np.copyto(matrix[index], matrix[0], where=codes == MATCH_CODE)
        parts.append(Alignment(taxa, matrix, encoder.alphabet))
    alignment = join_alignments(parts)
    empty_row_notices = describe_empty_rows(alignment, lambda taxon: f"{path}, line {rows[taxon].line}")
    return replace(
        alignment, notices=(*empty_row_notices, *_describe_suspect_symbols(sequences, spans, used_symbols, parts, path))
    )


def encode_dna_row(row: Row, sequence: str, encoder: SequenceEncoder, notation: Notation, path: Path) -> Codes:
    """Return the codes of `sequence`, the text of `row` normalized by `notation`, which has no match symbol."""
    codes = encoder.encode(sequence)
    if codes.max(initial=0) == INVALID_CODE:
        raise _make_symbol_error(row, int(codes.argmax()), "dna", notation, path)
    return codes.astype(DNA.code_dtype)


def build_sparse_alignment(headers: Sequence[Row], matrix: SparseMatrix, path: Path) -> Alignment:
    """Return the DNA alignment `matrix`, from the file at `path`. `headers` has the name and line of each row."""
    _check_taxon_limit(headers, path)
    _check_taxa(headers, None, path)
    alignment = Alignment(tuple(header.name for header in headers), matrix, DNA)
    notices = describe_empty_rows(alignment, lambda taxon: f"{path}, line {headers[taxon].line}")
    return replace(alignment, notices=tuple(notices))


def make_length_error(row: Row, length: int, expected_length: int, path: Path, is_declared: bool = False) -> InputError:
    """Return the error for a `row` of `length` sites. `is_declared` is whether a header gives `expected_length`."""
    source = "the header says" if is_declared else "others have"
    remedy = "Correct the row or the header." if is_declared else "Align the sequences first."
    return InputError(
        f"{quote_text(row.name)} has {length:,} sites, but {source} {expected_length:,}. {remedy}", path, row.line
    )


def _check_taxon_limit(rows: Sequence[Row], path: Path) -> None:
    if len(rows) > MAX_TAXA:
        raise InputError(f"the matrix is over the limit of {MAX_TAXA:,} taxa.", path, rows[MAX_TAXA].line)


def _detect_data_type(sequences: Sequence[str], path: Path) -> str:
    if data_type := guess_data_type(sequences[:: len(sequences) // 8 + 1]):
        return data_type
    raise InputError(
        "the matrix could be protein, or DNA that is full of ambiguity codes. Say which, with --data-type.", path
    )


def _check_taxa(rows: Sequence[Row], taxon_count: int | None, path: Path) -> None:
    check_names([row.name for row in rows], [row.line for row in rows], path)
    last_line = rows[-1].line if rows else None
    if taxon_count is not None and len(rows) != taxon_count:
        raise InputError(
            f"the matrix has {len(rows):,} taxa, but the header says {taxon_count:,}. Correct one of them.",
            path,
            last_line,
        )
    if len(rows) < MIN_TAXA:
        raise InputError(f"too few taxa: a tree needs at least {MIN_TAXA}, and there are {len(rows)}.", path, last_line)


def describe_empty_rows(alignment: Alignment, locate_taxon: Callable[[int], str]) -> Iterator[str]:
    """Yield a notice if a taxon of `alignment` has no data.

    `locate_taxon` maps a taxon index to its source location.
    """
    empty_taxa, empty_row = np.arange(len(alignment.taxa)), alignment.make_empty_row()
    # A sample of the sites rules out nearly every taxon.
    for sites in (slice(None, None, alignment.site_count // _SAMPLED_SITE_COUNT + 1), slice(None)):
        is_empty = [np.array_equal(row, empty_row[sites]) for row in alignment.matrix[:, sites][empty_taxa]]
        empty_taxa = empty_taxa[np.flatnonzero(is_empty)]
    if len(empty_taxa):
        count_text = f" (like {len(empty_taxa) - 1} more)" if len(empty_taxa) > 1 else ""
        name = quote_text(alignment.taxa[empty_taxa[0]])
        yield f"{locate_taxon(empty_taxa[0])}: {name}{count_text} {EMPTY_ROW_WARNING}"


def _describe_suspect_symbols(
    sequences: Sequence[str],
    spans: Sequence[tuple[str, slice]],
    used_symbols: set[str],
    parts: Sequence[Alignment],
    path: Path,
) -> Iterator[str]:
    """Yield notices for amino acids that are read as missing, and for standard states that start at 1."""
    protein_spans = [span for data_type, span in spans if data_type == "protein"]
    if any(letter in sequence[span] for span in protein_spans for sequence in sequences for letter in "*UOuo"):
        yield f"{path}: stops (*), selenocysteine (U) and pyrrolysine (O) are read as missing data."
    if "1" in used_symbols and "0" not in used_symbols and any(part.alphabet.states[0] == "0" for part in parts):
        yield (
            f"{path}: no character has the state 0, but as in MrBayes it is counted: a character of 1 and 2 has "
            "three states. Number the states from 0 if that is not meant."
        )


def _find_modal_length(lengths: list[int]) -> int:
    return Counter(lengths).most_common(1)[0][0] if lengths else 0


def _make_symbol_error(row: Row, site: int, data_type: str, notation: Notation, path: Path) -> InputError:
    """Return the error for the unknown symbol at index `site` of `row`, with the most likely remedy."""
    chunk_ends = np.cumsum([len(notation.normalize_text(chunk)) for chunk in row.chunks])
    line = row.lines[min(int(np.searchsorted(chunk_ends, site, "right")), len(chunk_ends) - 1)]
    symbol, remedy = notation.get_original_text(row.get_sequence(notation)[site]), _REMEDIES[data_type]
    if symbol in "({" and len(notation.placeholders) >= MAX_STATE_SETS:
        remedy = f"The matrix is over the limit of {MAX_STATE_SETS:,} differently written sets of states."
    elif symbol == ".":
        remedy = "A dot can mean a gap or the first row's state: replace it, or declare it in NEXUS's FORMAT."
    elif data_type == "dna" and guess_data_type([row.get_sequence(notation)]) == "protein":
        remedy = "The letters are those of protein. Correct the file's datatype, or give --data-type protein."
    elif line == row.line and site < 30:
        remedy += " If this is part of the name, put underscores in place of the name's spaces."
    elif symbol.isalnum():
        remedy += " If the data are of another type or mixed, say so in NEXUS's FORMAT or with --data-type."
    return InputError(
        f"unknown symbol {quote_text(symbol)} at site {site + 1:,} of {quote_text(row.name)}. {remedy}", path, line
    )
