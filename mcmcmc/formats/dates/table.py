"""Tip dates from a text table or a workbook. Rows and columns are located by matching taxon names."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from mcmcmc.characters.names import format_name_list, quote_text, suggest_match
from mcmcmc.errors import InputError
from mcmcmc.formats.dates.calendar import is_calendar_date
from mcmcmc.formats.dates.columns import DateColumns, find_named_columns, merge_headings, select_date_columns
from mcmcmc.formats.dates.direction import DirectionTest
from mcmcmc.formats.dates.headings import Heading, parse_heading
from mcmcmc.formats.dates.matching import MatchKind, NameMatch, TaxonIndex
from mcmcmc.formats.dates.tip_dates import RawDate, TipDates, is_missing, parse_tip_dates
from mcmcmc.formats.dates.workbook import is_workbook, read_worksheets
from mcmcmc.formats.text import read_text

MAX_TABLE_CHARACTERS = 200_000_000
MAX_COLUMNS = 16_384
_MAX_HEADER_ROW = 100
_SAMPLE_ROW_COUNT = 200
_NUMERIC_CELL = re.compile(r"(?:uniform|normal)?[-+\u2212.(\[]*[0-9](?![0-9]*[cC]\b)", re.IGNORECASE)
_NON_TAXON_NAME = re.compile(r"|#.*|(?:grand )?total|sum|mean|average|median", re.IGNORECASE)
_EXTINCT_VALUES = {"status": ("extinct", "fossil"), "extant": ("extinct", "false", "no", "0")}

_Row = tuple[int, list[str]]
"""A line number and the cells of that line."""


@dataclass(frozen=True)
class _Table:
    """`matches` maps cells of the column `name_index` to taxa. `sheet` is the name of a worksheet."""

    rows: list[_Row]
    name_index: int
    matches: dict[str, NameMatch]
    sheet: str = ""

    @property
    def score(self) -> tuple[int, int]:
        """The number of taxa that are matched in any way, and the number matched by their full name."""
        matches = set(self.matches.values())
        return len(matches), sum(match.kind == MatchKind.NAME for match in matches)


def read_date_table(
    path: Path,
    taxa: Sequence[str],
    date_format: str | None = None,
    date_column: str | None = None,
    direction_test: DirectionTest | None = None,
    include_unmatched: bool = False,
) -> TipDates:
    """Read the dates of `taxa` from `path`. Taxa without a row or a date are absent from the result's `values`.

    `date_format` and `date_column` are the options of the same names, and `direction_test` is passed to
    `parse_tip_dates`. Rows that match no taxon are listed in `unmatched_rows`, and with `include_unmatched` they are
    also read as further taxa.
    """
    taxon_index = TaxonIndex(taxa)
    tables = list(
        _read_worksheet_tables(path, taxon_index) if is_workbook(path) else _read_text_tables(path, taxon_index)
    )
    best_score = max((table.score for table in tables), default=(0, 0))
    if not best_score[0]:
        raise InputError(
            f"no row names a taxon of the data, such as {quote_text(taxa[0])}. Give a table of names and dates.", path
        )
    results: dict[str, TipDates] = {}
    errors: list[InputError] = []
    for table in (table for table in tables if table.score == best_score):
        try:
            if table.sheet or not (results or errors):
                results[table.sheet] = _parse_table(
                    table, taxa, path, date_format, date_column, direction_test, include_unmatched
                )
        except InputError as error:
            errors.append(error)
    if not results:
        raise errors[0]
    first_dates, *other_results = results.values()
    if any(dates.values != first_dates.values for dates in other_results):
        raise InputError(
            f"the worksheets {format_name_list(list(results), quote=True)} give different dates. Keep only one.", path
        )
    return first_dates


def _parse_table(
    table: _Table,
    taxa: Sequence[str],
    path: Path,
    date_format: str | None,
    date_column: str | None,
    direction_test: DirectionTest | None,
    include_unmatched: bool,
) -> TipDates:
    """Find the header and the date columns of `table`, and parse them.

    The parameters are those of `read_date_table`.
    """
    matched_rows = [row for row in table.rows if _get_cell(row[1], table.name_index) in table.matches]
    filled_indices = sorted(
        {index for _, cells in matched_rows for index, cell in enumerate(cells) if cell} - {table.name_index}
    )
    if not filled_indices:
        raise InputError("the rows of the taxa have no dates. Add a column of dates.", path)
    samples = {index: _sample_column(matched_rows, index) for index in filled_indices}
    value_indices = [index for index in filled_indices if any(map(_is_value, samples[index]))]
    header_line, header = _find_header(table, matched_rows[0][0], filled_indices, value_indices)
    if (
        len(filled_indices) > 1
        and header
        and (long_rows := [row for row in matched_rows if any(row[1][len(header) :])])
    ):
        message = "this row has more cells than the header. Put quotes around a date that contains the separator."
        raise InputError(message, path, long_rows[0][0])
    headings = {
        index: parse_heading(_get_cell(header, index)) for index in range(max(len(header), filled_indices[-1] + 1))
    }
    if date_column is not None:
        columns = find_named_columns(headings, date_column, path)
    else:
        calendar_indices = [
            index for index in filled_indices if 2 * sum(map(is_calendar_date, samples[index])) > len(samples[index])
        ]
        candidates = {index: headings[index] for index in filled_indices}
        columns = select_date_columns(candidates, value_indices, calendar_indices, date_format == "age", path)

    named_rows: list[tuple[str, _Row]] = []
    unmatched_names: dict[str, None] = {}
    for row in table.rows:
        name = _get_cell(row[1], table.name_index)
        if match := table.matches.get(name):
            named_rows.append((match.taxon, row))
        elif (
            row[0] > header_line
            and not _NON_TAXON_NAME.fullmatch(name)
            and re.search("[0-9]", _join_cells(row[1], columns))
        ):
            unmatched_names[name] = None
            named_rows += [(name, row)] * include_unmatched
    heading = merge_headings(columns, headings)
    entries = [RawDate(taxon, _join_cells(cells, columns), line) for taxon, (line, cells) in named_rows]
    dates = parse_tip_dates(entries, date_format, path, heading=heading, direction_test=direction_test)

    notices = []
    if len(filled_indices) > len(columns.indices) or table.sheet:
        source = format_name_list(
            [headings[index].text or f"column {index + 1}" for index in columns.indices], quote=True
        )
        notices.append(f"{path}: the dates are from {source}{f' in {quote_text(table.sheet)}' * bool(table.sheet)}.")
    if partial_matches := sorted(
        (match.taxon, name) for name, match in table.matches.items() if match.kind != MatchKind.NAME
    ):
        notices.append(
            f"{path}: {len(partial_matches):,} rows are matched by an accession or field of the taxon's name, "
            f"as {quote_text(partial_matches[0][1])} is to {quote_text(partial_matches[0][0])}."
        )
    extinct_taxa = {taxon for taxon, (_, cells) in named_rows if _is_marked_extinct(cells, headings)}
    listed_taxa = {taxon for taxon, _ in named_rows}
    first_unlisted_taxon = next((taxon for taxon in taxa if taxon not in listed_taxa), None)
    return replace(
        dates,
        notices=(*notices, *dates.notices),
        unmatched_rows=tuple(unmatched_names),
        ranges_to_present=tuple(taxon for taxon in dates.ranges_to_present if taxon not in extinct_taxa),
        spelling_hint=suggest_match(first_unlisted_taxon, list(unmatched_names)[:10_000])
        if first_unlisted_taxon
        else "",
    )


def _get_cell(cells: Sequence[str], index: int) -> str:
    return cells[index] if index < len(cells) else ""


def _join_cells(cells: Sequence[str], columns: DateColumns) -> str:
    """Return the date of a row. A missing bound is omitted, and a missing month or day makes a partial date."""
    texts = [_get_cell(cells, index) for index in columns.indices]
    if columns.separator == "-":
        return "" if is_missing(texts[0]) else "-".join("XX" if is_missing(text) else text for text in texts)
    return columns.separator.join(text for text in texts if not is_missing(text))


def _is_marked_extinct(cells: Sequence[str], headings: dict[int, Heading]) -> bool:
    return any(
        _get_cell(cells, index).lower() in values
        for word, values in _EXTINCT_VALUES.items()
        for index, heading in headings.items()
        if word in heading.words
    )


def _sample_column(rows: Sequence[_Row], index: int) -> list[str]:
    """Return the first cells of the column `index` that are not missing."""
    cells = (_get_cell(row, index) for _, row in rows)
    return list(islice((cell for cell in cells if not is_missing(cell)), _SAMPLE_ROW_COUNT))


def _find_header(
    table: _Table, first_data_line: int, filled_indices: Sequence[int], value_indices: Sequence[int]
) -> _Row:
    """Return the header among the rows above `first_data_line`, or (0, []). One that names a time is preferred.

    `filled_indices` are the non-empty columns besides the names, and `value_indices` those that have numbers or dates.
    """
    column_count = max(filled_indices[-1], table.name_index) + 1
    candidates = []
    for line, cells in table.rows[:_MAX_HEADER_ROW]:
        if line >= first_data_line:
            break
        if len(cells) == 1 and len(parts := re.split("[\t;,|]", cells[0])) == column_count:
            # The header has another separator than the rows.
            cells = [part.strip() for part in parts]
        if any(_is_value(_get_cell(cells, index)) for index in value_indices):
            continue
        if len(filled_indices) == 1 and (len(cells) < column_count or any(cells[column_count:])):
            # The heading of the only value column was split at spaces, or that of the names is absent.
            cells = [" ".join(cells) if index == filled_indices[0] else "" for index in range(column_count)]
        elif len(cells) == 1:
            cells = cells[0].split() if len(cells[0].split()) == column_count else []
        headings = [parse_heading(_get_cell(cells, index)) for index in value_indices]
        has_time_heading = any(heading.is_age or heading.is_date for heading in headings)
        is_complete = bool(_get_cell(cells, table.name_index)) and all(heading.text for heading in headings)
        if has_time_heading or is_complete:
            candidates.append((is_complete and has_time_heading, is_complete, line, cells))
    return max(candidates)[2:] if candidates else (0, [])


def _is_value(cell: str) -> bool:
    """Return whether `cell` starts like a number or is a date. The heading "14C age" is neither."""
    return bool(_NUMERIC_CELL.match(cell)) or is_calendar_date(cell)


def _match_rows(rows: list[_Row], taxon_index: TaxonIndex, path: Path) -> _Table:
    """Return `rows` with the column that identifies the most taxa as the column of names."""
    columns: list[list[str]] = []
    for line, cells in rows:
        if len(cells) > MAX_COLUMNS:
            raise InputError(f"this row is over the limit of {MAX_COLUMNS:,} columns.", path, line)
        columns += [[] for _ in range(len(cells) - len(columns))]
        for column, cell in zip(columns, cells if len(cells) > 1 else (), strict=False):
            column.append(cell)
    best_table = _Table(rows, 0, {})
    for column_index, column in enumerate(columns):
        best_table = max(
            best_table, _Table(rows, column_index, taxon_index.match_column(column)), key=lambda table: table.score
        )
        if best_table.score[1] == len(taxon_index.taxa):
            break
    return best_table


def _read_worksheet_tables(path: Path, taxon_index: TaxonIndex) -> Iterator[_Table]:
    for name, sheet_rows in read_worksheets(path).items():
        rows = [(line, cells) for line, cells in enumerate(sheet_rows, 1) if any(cells)]
        yield replace(_match_rows(rows, taxon_index, path), sheet=name)


def _read_text_tables(path: Path, taxon_index: TaxonIndex) -> Iterator[_Table]:
    """Yield the file as split at each plausible delimiter, in order of preference."""
    text = read_text(path, MAX_TABLE_CHARACTERS)
    has_match = False
    for delimiter in (delimiter for delimiter in "\t;, |" if delimiter in text):
        # Spaces and bars also occur inside names, and only rows that mix tabs with spaces need another delimiter.
        if has_match and delimiter == " " and not re.search(r"^[^\t,;\n]+ [^\t,;\n]+$", text, re.MULTILINE):
            return
        source = text.replace("\t", " ") if delimiter == " " else text
        reader = csv.reader(io.StringIO(source), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if any(cells)]
        except csv.Error as error:
            raise InputError(f"cannot read the table: {error}. Is a closing quote missing?", path) from None
        table = _match_rows(rows, taxon_index, path)
        yield table
        has_match |= bool(table.matches)
        if table.score[0] == len(taxon_index.taxa) and (table.score[1] == len(taxon_index.taxa) or delimiter in ", "):
            return
