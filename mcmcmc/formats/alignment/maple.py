"""MAPLE files: a reference sequence in FASTA, and then each taxon's `>name` line and its differences from it.

A difference is a line of `symbol position`, or `symbol position length` for missing data. Positions count from 1. The
reference is not a taxon.
"""

import re
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import DNA
from mcmcmc.characters.names import quote_text
from mcmcmc.characters.sparse_matrix import Codes, SparseMatrix, find_consensus
from mcmcmc.errors import InputError
from mcmcmc.formats.matrix import Row, build_sparse_alignment, encode_dna_row
from mcmcmc.formats.notation import INVALID_CODE, Notation, SequenceEncoder, guess_data_type

_DIFFERENCE = re.compile(r"(\S)[\s,;]++([0-9]{1,10})(?:[\s,;]++([0-9]{1,10}))?[\s,;]*+")
_DIFFERENCE_START = re.compile(r"[A-Za-z?-][\s,;]++[-+]?[0-9]")
_TAB_SEPARATED_DIFFERENCE = re.compile(r"[ACGTNacgtn-]\t[0-9]{2,}+(?:\t[0-9]++)?|[Nn-]\t1\t[0-9]{2,}+")
_CONSENSUS_ROW_COUNT = 200

MAX_MAPLE_CELLS = 100_000_000_000
"""The limit on taxa times sites. A small file can describe a matrix whose rows would take hours to compare."""


def is_maple_record(record: Row, first_record: Row) -> bool:
    """Return whether `record` starts with a difference, in a file that starts with `first_record`.

    Standard characters with spaces between them can resemble differences, but then the first record is not DNA.
    """
    if not record.chunks or not _DIFFERENCE_START.match(record.chunks[0]):
        return False
    if record is first_record or not first_record.chunks:
        return bool(_TAB_SEPARATED_DIFFERENCE.fullmatch(record.chunks[0]))
    return guess_data_type(first_record.chunks[:100]) != "standard"


def parse_maple(reference_record: Row, records: Iterable[Row], path: Path, data_type: str | None = None) -> Alignment:
    """Return the alignment of `records`, from the file at `path`. `data_type` must be DNA or None."""
    if data_type and data_type.lower() not in ("dna", "rna", "nucleotide"):
        raise InputError(f"a MAPLE file holds DNA, and not {data_type}. Convert it to FASTA.", path)
    encoder = SequenceEncoder(DNA, Notation())
    reference = _encode_reference(reference_record, encoder, path)
    code_by_symbol = {
        chr(index): code
        for index, code in enumerate(encoder.encode("".join(map(chr, range(128)))).tolist())
        if code != INVALID_CODE
    }
    headers, runs, missing_code = list[Row](), array("i"), DNA.missing_code
    for record in records:
        differences = []
        for line, text in zip(record.lines, record.chunks, strict=True):
            if not (match := _DIFFERENCE.fullmatch(text)) or match[1] not in code_by_symbol:
                raise InputError(
                    f"cannot read the difference {quote_text(text)}. Write a base or IUPAC code and its position, such "
                    "as `t 241`, or n or - with a position and a length, such as `n 1 54`.",
                    path,
                    line,
                )
            code, start, length = code_by_symbol[match[1]], int(match[2]) - 1, int(match[3] or 1)
            if length == 0 or (length > 1 and code != missing_code):
                cause = "the length must be at least 1" if length == 0 else "only missing data can have a length"
                raise InputError(f"in {quote_text(text)}, {cause}.", path, line)
            if start < 0 or start + length > len(reference):
                raise InputError(
                    f"{quote_text(text)} is outside the reference, whose positions are 1 to {len(reference):,}.",
                    path,
                    line,
                )
            differences.append((start, start + length, code, line))
        previous_stop = previous_line = 0
        for start, stop, code, line in sorted(differences):
            if start < previous_stop:
                raise InputError(
                    f"position {start + 1:,} of {quote_text(record.name)} is also given on line "
                    f"{min(line, previous_line)}. Remove one of the two.",
                    path,
                    max(line, previous_line),
                )
            runs.extend((len(headers), start, stop, code))
            previous_stop, previous_line = stop, line
        headers.append(Row(record.name, record.line))
        if len(headers) * len(reference) > MAX_MAPLE_CELLS:
            raise InputError(f"taxa times sites is over the limit of {MAX_MAPLE_CELLS:,}.", path, record.line)
    rows, starts, stops, codes = np.ascontiguousarray(np.array(runs, np.int32).reshape(-1, 4).T)
    matrix = SparseMatrix(len(headers), reference, rows, starts, stops, codes.astype(DNA.code_dtype))
    return build_sparse_alignment(headers, matrix, path)


def _encode_reference(record: Row, encoder: SequenceEncoder, path: Path) -> Codes:
    if not record.chunks or is_maple_record(record, record):
        raise InputError(
            "a MAPLE file must start with its reference. Put the reference's >name line and sequence first.",
            path,
            record.line,
        )
    return encode_dna_row(record, record.get_sequence(notation := Notation()), encoder, notation, path)


def format_maple(alignment: Alignment) -> Iterator[str]:
    """Yield `alignment` as a MAPLE file, whose reference is the consensus, in chunks that end in newlines."""
    if any(segment.alphabet != DNA for segment in alignment.segments):
        raise InputError("a MAPLE file holds only DNA. Choose FASTA or NEXUS.")
    reference = find_consensus(np.asarray(alignment.matrix[:: len(alignment.taxa) // _CONSENSUS_ROW_COUNT + 1]))
    symbols, missing_code = [symbol.lower() for symbol in DNA.symbols], DNA.missing_code
    yield f">reference\n{''.join(symbols[code] for code in reference.tolist())}\n"
    for name, row in zip(alignment.taxa, alignment.matrix, strict=True):
        runs, lines = SparseMatrix.from_rows([row], reference), [f">{name}\n"]
        for start, stop, code in zip(runs.starts.tolist(), runs.stops.tolist(), runs.codes.tolist(), strict=True):
            if code == missing_code:
                lines.append(f"n\t{start + 1}\t{stop - start}\n")
            else:
                lines += (f"{symbols[code]}\t{site + 1}\n" for site in range(start, stop))
        yield "".join(lines)
