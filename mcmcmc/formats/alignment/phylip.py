"""PHYLIP alignments. A file declares neither its name format nor its row layout, so each combination is tried."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from mcmcmc.characters.alignment import Alignment
from mcmcmc.errors import InputError
from mcmcmc.formats.matrix import Row, build_alignment, parse_sequential_rows
from mcmcmc.formats.nexus.matrix_format import parse_data_types
from mcmcmc.formats.notation import Notation, guess_data_type, remove_whitespace

PHYLIP_HEADER = re.compile(r"^[^\S\n]*+([0-9]{1,18})[^\S\n]++([0-9]{1,18})(?:[^\S\n]++[IiSs])?[^\S\n]*+$", re.MULTILINE)
_NAME_SEPARATOR = re.compile(r"\t|  ")


def _split_relaxed_name(text: str) -> tuple[str, str]:
    name, *sequence = text.split(maxsplit=1)
    return name, "".join(sequence)


def _split_paml_name(text: str) -> tuple[str, str]:
    """Split `text` into name and sequence at a tab or two spaces. In PAML, a name may contain single spaces."""
    name, *sequence = _NAME_SEPARATOR.split(text.strip(), maxsplit=1)
    return name.strip(), "".join(sequence)


def _split_strict_name(text: str) -> tuple[str, str]:
    return text[:10].strip(), text[10:]


def _has_truncated_name(first_lines: Sequence[str]) -> bool:
    """Return whether a name in `first_lines` crosses column 10 while another row's sequence starts after column 11.

    Such a file is relaxed PHYLIP, and the end of a name such as `Lemur_catta` must not complete a row that is too
    short.
    """
    crosses_boundary = any(len(remove_whitespace(text[9:11])) == 2 for text in first_lines)
    return crosses_boundary and any(text[10:11].isspace() and text[10:].strip() for text in first_lines)


def parse_phylip(text: str, path: Path, data_type: str | None = None) -> Alignment:
    """Parse `text`, read from `path`. `data_type` overrides the type that would be inferred from the content."""
    header = PHYLIP_HEADER.search(text)
    assert header  # The caller detected the format by this pattern.
    taxon_count, site_count = int(header[1]), int(header[2])
    contents = text.split("\n")
    lines = [(line, content) for line, content in enumerate(contents, 1) if content and not content.isspace()]
    header_line = text.count("\n", 0, header.start()) + 1
    lines = [numbered_line for numbered_line in lines if numbered_line[0] > header_line]
    if not (taxon_count and site_count and lines):
        raise InputError("the matrix is empty.", path, header_line)
    notation = Notation(parse_data_types(data_type, min(site_count, len(text)), path) if data_type else ())
    # This guess of the data type only determines the layout: `build_alignment` infers it again from complete rows.
    # The two notations share one `placeholders` dictionary.
    sample = (_split_relaxed_name(content)[1] or content[10:] for _, content in lines[:: len(lines) // 16 + 1])
    layout_notation = replace(notation, types=notation.types or [(guess_data_type(sample) or "protein", 0)])
    # If no candidate is valid, the error is reported for the one with the most complete rows.
    best_rows: list[Row] = []
    overlong_rows: list[Row] = []
    best_score = -1
    for split_name in (_split_relaxed_name, _split_paml_name, _split_strict_name):
        # If the header's site count is too low, strict parsing could take the extra sites for part of the name.
        if split_name is _split_strict_name and overlong_rows:
            return build_alignment(overlong_rows, path, notation, taxon_count=taxon_count, site_count=site_count)
        candidates = [parse_sequential_rows(lines, site_count, split_name, layout_notation)]
        if len(lines) > taxon_count:
            candidates.append(_parse_interleaved_rows(lines, taxon_count, split_name))
        valid_candidates, valid_matrices = [], []
        for rows in candidates:
            if split_name is _split_strict_name and _has_truncated_name([contents[row.line - 1] for row in rows]):
                continue
            sequences = [row.get_sequence(layout_notation) for row in rows]
            score = sum(
                len(sequence) == site_count and layout_notation.is_valid_sequence(sequence) for sequence in sequences
            )
            if score == len(rows) == taxon_count:
                valid_candidates.append(rows)
                valid_matrices.append(([row.name for row in rows], sequences))
            elif score > best_score:
                best_rows, best_score = rows, score
            if split_name is _split_relaxed_name and len({row.name for row in rows}) == len(rows) == taxon_count > 2:
                is_overlong = len(set(map(len, sequences))) == 1 and len(sequences[0]) > site_count
                overlong_rows = (
                    rows if is_overlong and all(map(layout_notation.is_valid_sequence, sequences)) else overlong_rows
                )
        if len(valid_candidates) == 2 and valid_matrices[0] != valid_matrices[1]:
            raise InputError(
                "the matrix can be read both as sequential and as interleaved. Save it as FASTA or NEXUS.",
                path,
                header_line,
            )
        if valid_candidates:
            best_rows = valid_candidates[0]
            break
    return build_alignment(best_rows, path, notation, taxon_count=taxon_count, site_count=site_count)


def _parse_interleaved_rows(
    lines: Sequence[tuple[int, str]], taxon_count: int, split_name: Callable[[str], tuple[str, str]]
) -> list[Row]:
    """Parse (line number, text) pairs as blocks of `taxon_count` lines, with the names in the first block."""
    rows = []
    for index, (line, text) in enumerate(lines[:taxon_count]):
        name, first_chunk = split_name(text)
        later_lines = lines[index + taxon_count :: taxon_count]
        chunks = [text for _, text in later_lines]
        if all(split_name(chunk)[0] == name for chunk in chunks):
            # Some programs repeat the names in every block.
            chunks = [split_name(chunk)[1] for chunk in chunks]
        rows.append(Row(name, line, [first_chunk, *chunks], [line, *(later_line for later_line, _ in later_lines)]))
    return rows
