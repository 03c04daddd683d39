"""The MATRIX command of NEXUS, in each of its layouts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.names import MAX_TAXA, check_names, quote_text, suggest_match
from mcmcmc.errors import InputError
from mcmcmc.formats.matrix import Row, build_alignment, parse_sequential_rows
from mcmcmc.formats.nexus.matrix_format import MatrixFormat
from mcmcmc.formats.nexus.tokens import QUOTED, Command, unquote
from mcmcmc.formats.notation import Notation, guess_data_type

NumberedLines = Sequence[tuple[int, str]]
_NAME = re.compile(rf"\s*+({QUOTED}|\S*+)")
_MATRIX_TOKEN = re.compile(rf"{QUOTED}|(?:[({{][^(){{}}]*+[)}}]|\S)++")


def parse_matrix(
    command: Command,
    matrix_format: MatrixFormat,
    taxon_count: int | None,
    site_count: int,
    labels: Sequence[str],
    path: Path,
    allow_missing_rows: bool,
) -> Alignment:
    """Parse a MATRIX `command` that should have `site_count` sites and, if it is not None, `taxon_count` taxa.

    `labels` are the TAXLABELS, which name the rows of a transposed or unlabeled matrix. With `allow_missing_rows`,
    `taxon_count` is not checked if all rows are complete.
    """
    lines = [(line, text) for line, text in command.split_lines() if text and not text.isspace()]
    if not lines:
        raise InputError("the matrix is empty.", path, command.line)
    if lines[-1][1].strip().lower() in ("end", "endblock"):
        raise InputError("the matrix needs a semicolon before END.", path, lines[-1][0])
    notation = matrix_format.notation
    if not notation.types:
        sample = [_split_name(text)[1] or text for _, text in lines[:: len(lines) // 16 + 1]]
        # This guess of the data type only determines the layout: `build_alignment` infers it again from complete rows.
        # The two notations share one `placeholders` dictionary.
        matrix_format = replace(
            matrix_format, notation=replace(notation, types=[(guess_data_type(sample) or "protein", 0)])
        )
    if (matrix_format.is_transposed or not matrix_format.has_labels) and not labels:
        raise InputError("with TRANSPOSE or NOLABELS, TAXLABELS must name the taxa first.", path, command.line)
    if matrix_format.is_transposed:
        rows = _transpose_rows(_parse_rows(lines, matrix_format, site_count, len(labels), path), labels, path)
    else:
        rows = _parse_rows(
            lines, matrix_format, taxon_count if matrix_format.has_labels else len(labels), site_count, path
        )
        if not matrix_format.has_labels:
            rows = [replace(row, name=name) for row, name in zip(rows, labels, strict=False)] + rows[len(labels) :]
            taxon_count = len(labels)
        elif allow_missing_rows and _are_complete(rows, site_count):
            taxon_count = None
    return build_alignment(rows, path, notation, taxon_count=taxon_count, site_count=site_count)


def _parse_rows(
    lines: NumberedLines, matrix_format: MatrixFormat, row_count: int | None, row_length: int, path: Path
) -> list[Row]:
    """Parse `lines` as `row_count` rows of `row_length` cells, trying other layouts if the declared one fails."""
    notation = matrix_format.notation
    if not matrix_format.has_labels:
        if matrix_format.is_interleaved and row_count:
            return _parse_interleaved_rows(
                [(line, f"{index % row_count + 1} {text}") for index, (line, text) in enumerate(lines)], notation
            )
        rows = parse_sequential_rows(lines, row_length, lambda text: ("", text), notation)
        return [replace(row, name=str(number)) for number, row in enumerate(rows, 1)]
    if matrix_format.is_interleaved:
        rows = _parse_interleaved_rows(lines, notation)
        if not _are_complete(rows, row_length):
            # Some programs declare every matrix interleaved, and then wrap its rows.
            wrapped_rows = parse_sequential_rows(lines, row_length, _split_name, notation)
            if _are_complete(wrapped_rows, row_length):
                return wrapped_rows
        _check_interleaved_blocks(rows, row_count or len(rows), path)
        return rows
    rows = parse_sequential_rows(lines, row_length, _split_name, notation)
    return (
        rows
        if _are_complete(rows, row_length)
        else _parse_undeclared_layout(lines, row_length, row_count, notation) or rows
    )


def _transpose_rows(characters: Sequence[Row], labels: Sequence[str], path: Path) -> list[Row]:
    """Convert `characters`, one row for each site, to one row for each taxon in `labels`."""
    texts, lines = ["".join(row.chunks) for row in characters], [row.line for row in characters]
    for number, (text, line) in enumerate(zip(texts, lines, strict=True), 1):
        if len(text) != len(labels):
            raise InputError(f"character {number:,} has {len(text):,} states for {len(labels):,} taxa.", path, line)
    columns = zip(*texts, strict=True)
    return [Row(name, lines[0], list(cells), lines) for name, cells in zip(labels, columns, strict=True)]


def _split_name(text: str) -> tuple[str, str]:
    match = _NAME.match(text)
    assert match  # The pattern matches the empty string.
    return unquote(match[1]), text[match.end() :]


def _are_complete(rows: Sequence[Row], site_count: int) -> bool:
    return all(sum(map(len, row.chunks)) == site_count for row in rows)


def _parse_undeclared_layout(
    lines: NumberedLines, site_count: int, taxon_count: int | None, notation: Notation
) -> list[Row]:
    """Parse `lines` as interleaved, or as several rows per line. Return [] unless all rows have `site_count` sites."""
    if taxon_count is not None and len(lines) < taxon_count:
        tokens = [(line, match[0]) for line, text in lines for match in _MATRIX_TOKEN.finditer(text)]
        rows = parse_sequential_rows(tokens, site_count, _split_name, notation)
    else:
        rows = _parse_interleaved_rows(lines, notation)
    return rows if _are_complete(rows, site_count) else []


def _parse_interleaved_rows(lines: NumberedLines, notation: Notation) -> list[Row]:
    """Group `lines` into rows by the taxon name that starts each."""
    rows: dict[str, Row] = {}
    for line, text in lines:
        name, sequence = _split_name(text)
        if name not in rows:
            if len(rows) > MAX_TAXA:
                break
            rows[name] = Row(name, line)
        rows[name].add_chunk(line, notation.normalize_text(sequence))
    return list(rows.values())


def _check_interleaved_blocks(rows: Sequence[Row], taxon_count: int, path: Path) -> None:
    """Raise InputError for a repeated or misspelled name, which would otherwise appear as a row of the wrong length."""
    block_count = min(len(row.lines) for row in rows)
    if len(rows) < taxon_count:
        for row in rows:
            if len(row.lines) > block_count:
                check_names([row.name] * 2, row.lines[:2], path)
    elif len(rows) > taxon_count and len(rows[0].lines) > 1 and rows[taxon_count].line >= rows[0].lines[1]:
        suggestion = suggest_match(rows[taxon_count].name, (row.name for row in rows[:taxon_count]))
        raise InputError(
            f"{quote_text(rows[taxon_count].name)} is not a name of the first block.{suggestion}",
            path,
            rows[taxon_count].line,
        )
