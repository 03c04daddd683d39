"""FASTA alignments. A taxon's name is its entire header line.

A large alignment of similar DNA sequences is reduced to its differences from a consensus while it is read.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import DNA
from mcmcmc.characters.names import MAX_TAXA, quote_text
from mcmcmc.characters.sparse_matrix import MIN_SPARSE_CELLS, Codes, SparseMatrix, find_consensus
from mcmcmc.errors import InputError
from mcmcmc.formats.alignment.maple import is_maple_record, parse_maple
from mcmcmc.formats.matrix import Row, build_alignment, build_sparse_alignment, encode_dna_row, make_length_error
from mcmcmc.formats.nexus.matrix_format import parse_data_types
from mcmcmc.formats.notation import Notation, SequenceEncoder, guess_data_type
from mcmcmc.formats.text import TextReader

MAX_DIFFERENCES = 100_000_000
"""The limit on the runs of a sparse matrix, which take 13 bytes each."""
_MIN_SAMPLE_ROWS = 8
_MAX_RUNS_PER_CELL = 0.01


def read_fasta(reader: TextReader, data_type: str | None = None) -> Alignment:
    """Read FASTA or MAPLE from `reader`. `data_type` overrides the type that would be inferred from the content."""
    path, notation = reader.path, Notation()
    records, rows, character_count, sequence_count = _iterate_records(reader.iterate_lines(), path), [], 0, 0
    for record in records:
        rows.append(record)
        if sequence_count < 2 and is_maple_record(record, rows[0]):
            return parse_maple(rows[0], chain(rows[1:], records), path, data_type)
        character_count += sum(map(len, record.chunks))
        sequence_count += bool(record.chunks)
        if character_count > MIN_SPARSE_CELLS and sequence_count >= _MIN_SAMPLE_ROWS:
            break
    if data_type and rows:
        notation.types = parse_data_types(data_type, len(rows[0].get_sequence(notation)), path)
    if character_count > MIN_SPARSE_CELLS and (consensus := _choose_reference(rows, notation)) is not None:
        return _read_differences(chain(rows, records), consensus, notation, reader)
    return build_alignment([*rows, *records], path, notation)


def _choose_reference(rows: list[Row], notation: Notation) -> Codes | None:
    """Return the commonest base of each site if `rows` are aligned DNA that seldom differs from it, or else None."""
    sequences = [row.get_sequence(notation) for row in rows]
    types = notation.types or [(guess_data_type(sequences[:: len(sequences) // 8 + 1]) or "", 0)]
    if [name for name, _ in types] != ["dna"] or len(rows) < _MIN_SAMPLE_ROWS or len(set(map(len, sequences))) > 1:
        return None
    encoder = SequenceEncoder(DNA, notation)
    # An unknown symbol counts as missing here, and is reported when its row is encoded.
    sample = np.array([np.minimum(encoder.encode(text), DNA.missing_code).astype(DNA.code_dtype) for text in sequences])
    consensus = find_consensus(sample)
    try:
        SparseMatrix.from_rows(sample, consensus, _MAX_RUNS_PER_CELL * sample.size)
    except OverflowError:
        return None
    return consensus


def _read_differences(records: Iterable[Row], consensus: Codes, notation: Notation, reader: TextReader) -> Alignment:
    """Return the alignment of `records`, from `reader`, as differences from `consensus`. One row is held at a time."""
    headers: list[Row] = []

    def encode_records() -> Iterator[Codes]:
        encoder = SequenceEncoder(DNA, notation)
        for record in records:
            state_set_count = len(notation.placeholders)
            sequence = record.get_sequence(notation)
            if len(notation.placeholders) > state_set_count:
                encoder = SequenceEncoder(DNA, notation)
            codes = encode_dna_row(record, sequence, encoder, notation, reader.path)
            if len(codes) != len(consensus):
                raise make_length_error(record, len(codes), len(consensus), reader.path)
            headers.append(Row(record.name, record.line))
            reader.reset_limits()
            yield codes

    try:
        matrix = SparseMatrix.from_rows(encode_records(), consensus, MAX_DIFFERENCES)
    except OverflowError:
        raise InputError(
            f"the sequences are over the limit of {MAX_DIFFERENCES:,} differences from their consensus.",
            reader.path,
            headers[-1].line,
        ) from None
    return build_sparse_alignment(headers, matrix, reader.path)


def _iterate_records(lines: Iterable[str], path: Path) -> Iterator[Row]:
    """Yield a row for each `>name` line among the `lines` of the file at `path`, with the lines that follow it."""
    record, record_count = None, 0
    for line, content in enumerate(lines, 1):
        # Concatenated files can have a byte-order mark at the start of any line.
        content = content.strip().lstrip("\ufeff")
        if not content or content[0] in ";#":
            continue
        if content[0] == ">":
            if record:
                yield record
            # One more record is allowed for the reference of a MAPLE file.
            if record_count > MAX_TAXA + 1:
                return
            record, record_count = Row(content[1:].strip(), line), record_count + 1
        elif record:
            record.add_chunk(line, content)
        elif not _is_title(content):
            raise InputError(f"{quote_text(content)} comes before the first >name line. Remove or name it.", path, line)
    if record:
        yield record


def _is_title(content: str) -> bool:
    """Return whether the line `content` is prose. A sequence is one word, or groups of equal length and case."""
    words = content.split()
    return len(words) > 1 and (len(set(map(len, words[:-1]))) > 1 or not (content.isupper() or content.islower()))
