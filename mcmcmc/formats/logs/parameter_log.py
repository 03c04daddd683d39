"""The parameter logs of MrBayes, ExaBayes, BEAST, RevBayes and PhyloBayes.

Each row is a sample, and the first column is the generation.
"""

import csv
import re
from array import array
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from mcmcmc.errors import InputError
from mcmcmc.formats.logs.tree_log import LogParseContext, TreeSeries, TreeSpool

LOG_HEADER = re.compile(
    r'\s*"?(gen|state|sample|iteration|#?iter|#cycle)"?( *[\t,;]| +(?=(lnl|lnpr|posterior|joint|time|#treegen)\b))',
    re.IGNORECASE,
)
_RECENT_ROW_COUNT = 2000
_REPLICATE_COLUMN = "Replicate_ID"


@dataclass(frozen=True, eq=False)
class ParameterLog:
    """One run's samples from `source`. `values` is [sample, column], with columns in the order of `names`.

    `generations` is None if the file does not have the true generation numbers.
    """

    source: str
    names: list[str]
    values: NDArray[np.float64]
    generations: NDArray[np.int64] | None

    def __len__(self) -> int:
        return len(self.values)

    def select_rows(self, rows: NDArray[np.int64]) -> "ParameterLog":
        generations = None if self.generations is None else self.generations[rows]
        return replace(self, values=self.values[rows], generations=generations)


def read_parameter_log(
    context: LogParseContext, header: str, lines: Iterator[tuple[int, str]], ignored_names: Collection[str] = ()
) -> list[tuple[ParameterLog, TreeSeries | None]]:
    """Return the log of each run in the numbered `lines` below `header`, with its trees if a column has them.

    RevBayes writes trees in a column. Columns with an empty heading, or with one of `ignored_names`, are omitted.
    """
    header_match = LOG_HEADER.match(header)
    separator = (header_match[2].strip(" ") if header_match else "") or None
    headings = [name.strip().encode(errors="replace").decode() for name in _split_cells(header, separator)]
    if separator:
        headings += [""] * header[len(header.rstrip(f" \n{separator}")) :].count(separator)
    first_lines = list(islice(lines, 1))
    lines = chain(first_lines, lines)
    if first_lines:
        headings = _clear_unused_headings(headings, len(_split_cells(first_lines[0][1], separator)))
    names = [heading for heading in headings if heading]
    flat_values, spool = array("d"), TreeSpool(context)
    categorical_columns: list[int] = []
    tree_columns: list[int] = []
    for line_number, cells in _read_rows(context, lines, separator, headings):
        if not flat_values:
            tree_columns = [column for column, cell in enumerate(cells) if cell.startswith("(") and cell.endswith(";")]
            categorical_columns = [
                column
                for column, cell in enumerate(cells)
                if column not in (0, *tree_columns) and _is_categorical(cell)
            ]
        if tree_columns:
            spool.add_tree(line_number, cells[tree_columns[0]])
        for column in tree_columns:
            cells[column] = "0"
        for column in categorical_columns:
            cells[column] = str(_encode_level(context, names[column], cells[column], line_number))
        try:
            flat_values.extend(map(float, cells))
            int(flat_values[-len(names)])
        except (ValueError, OverflowError):
            name, cell = next(
                ((name, cell) for name, cell in zip(names, cells, strict=True) if not _is_number(cell)),
                (names[0], cells[0]),
            )
            message = f"{name} is {cell!r}, which is not a number. Give the file as the sampler wrote it."
            raise InputError(message, context.path, line_number) from None
    if len(tree_columns) > 1:
        context.add_notice(f"has {len(tree_columns)} trees per sample, and only {names[tree_columns[0]]} is used")

    values = np.frombuffer(flat_values).reshape(-1, len(names))
    excluded_names = {name.lower() for name in (_REPLICATE_COLUMN, *ignored_names)}
    value_columns = [
        column
        for column, name in enumerate(names)
        if column and column not in tree_columns and name.lower() not in excluded_names
    ]
    log = ParameterLog(
        str(context.path),
        [names[column] for column in value_columns],
        values[:, value_columns],
        values[:, 0].astype(np.int64),
    )
    series = spool.build_series(log.generations) if tree_columns else None
    if _REPLICATE_COLUMN not in names or not len(log):
        return [(log, series)]
    # RevBayes joins its replicates in one file, and renumbers the rows.
    replicates = values[:, names.index(_REPLICATE_COLUMN)]
    runs = []
    for replicate in np.unique(replicates):
        rows, source = np.flatnonzero(replicates == replicate), f"{context.path} (replicate {replicate:g})"
        replicate_trees = None if series is None else replace(series.select_rows(rows), source=source, generations=None)
        runs.append((replace(log.select_rows(rows), source=source, generations=None), replicate_trees))
    return runs


def _clear_unused_headings(headings: list[str], cell_count: int) -> list[str]:
    """Return `headings` with those of a fixed symdirihyperpr made empty, if the rows' `cell_count` shows no values.

    MrBayes 3.2.7 writes such a heading when some character has more than two states.
    """
    cleared_headings = ["" if heading.startswith("alpha_symdir") else heading for heading in headings]
    return cleared_headings if sum(map(bool, cleared_headings)) == cell_count else headings


def _encode_level(context: LogParseContext, name: str, level: str, line: int) -> int:
    """Return the integer code of `level`, a text value of the column `name`. Codes are shared by all runs."""
    levels = context.levels.setdefault(name, {})
    if level not in levels and _is_number(level):
        message = f"{name} is a number here, but was {next(iter(levels))!r} before. Give the file as it was written."
        raise InputError(message, context.path, line)
    return levels.setdefault(level, len(levels))


def _read_rows(
    context: LogParseContext, lines: Iterator[tuple[int, str]], separator: str | None, headings: Sequence[str]
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number of each complete row, and its cells under the `headings` that are not empty.

    The first row shows whether the empty headings have cells.
    """
    indices = [index for index, heading in enumerate(headings) if heading]
    cell_count = len(indices)
    recent_last_cells: deque[str] = deque(maxlen=_RECENT_ROW_COUNT)
    for line_number, line in lines:
        cells = _split_cells(line, separator)
        if not cells or (len(cells) < cell_count and cells[0].startswith(("#", "["))):
            continue
        if not recent_last_cells and indices[-1] < len(cells) <= len(headings):
            cell_count = len(cells)
        if len(cells) == cell_count and (
            line.endswith(("\n", "\t", ";")) or _is_complete(cells[-1], recent_last_cells)
        ):
            recent_last_cells.append(cells[-1])
            yield line_number, cells if cell_count == len(indices) else [cells[index] for index in indices]
        elif line.endswith("\n") and (len(cells) > cell_count or any(later_line.strip() for _, later_line in lines)):
            raise InputError(
                f"this row has {len(cells)} values, and the header names {cell_count}.", context.path, line_number
            )
        else:
            context.add_truncation_notice(line_number)


def _is_complete(cell: str, earlier_cells: Sequence[str]) -> bool:
    """Return whether a file's last `cell`, which no newline follows, is written like the `earlier_cells` above it.

    A job that is running, or was killed, can stop in the middle of a number.
    """
    # The first rows can have round starting values, which are shorter than sampled ones.
    reference_cells = list(earlier_cells)[len(earlier_cells) // 2 :]
    if cell in reference_cells or not _is_number(cell):
        return cell in reference_cells
    if exponent := re.search(r"[eE][+-]?(\d+)", cell):
        # C pads an exponent to two digits, and Java writes none between -3 and 7.
        return len(exponent[1]) > 1 or int(exponent[1]) > 3
    decimal_cells = [
        reference for reference in reference_cells if _is_number(reference) and "e" not in reference.lower()
    ]
    if not decimal_cells or len(cell.lstrip("-")) < min(len(reference.lstrip("-")) for reference in decimal_cells):
        return False
    may_be_mantissa = len(decimal_cells) < len(reference_cells) and 1 <= abs(float(cell)) < 10
    return not may_be_mantissa or any(1 <= abs(float(reference)) < 10 for reference in decimal_cells)


def _split_cells(line: str, separator: str | None) -> list[str]:
    line = line.rstrip(" \t\n,").lstrip(" ")
    if not line.strip(separator):
        return []
    if '"' in line and not line.endswith(";"):
        return next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True))
    return line.split(separator)


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _is_categorical(cell: str) -> bool:
    """Return whether `cell` is a model name, a state name or a list. A malformed number, such as 0,5, is not."""
    return not _is_number(cell) and re.search(r"[A-DF-Za-df-z{\[]|^[Ee]", cell) is not None
