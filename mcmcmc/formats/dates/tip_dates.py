"""Parsing of tip dates, from taxon names, a table or a NEXUS file.

All dates are parsed together, since one often disambiguates another: 30/04/2009 shows that 03/04/2009 is in April. A
date that remains ambiguous raises an InputError that names it.
"""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mcmcmc.characters.names import format_name_list, quote_text
from mcmcmc.errors import InputError
from mcmcmc.formats.dates.calendar import (
    infer_date_order,
    is_calendar_date,
    is_number,
    parse_date_interval,
    parse_masked_year,
)
from mcmcmc.formats.dates.direction import PLACEHOLDERS, DirectionTest, extract_number, infer_direction
from mcmcmc.formats.dates.headings import AGE_UNITS, Heading

DATE_FORMATS = ("day-first", "month-first", "decimal", "age")
CALENDAR_YEAR_RANGE = (1000, 2200)
"""Numbers in this range are taken as calendar years."""
_AGE_UNIT = re.compile(rf"(?<=[0-9]) ?(?:cal |years? |yrs? )*({'|'.join(AGE_UNITS)})(?: (?:cal )?bp)?$", re.IGNORECASE)
_RANGE_SEPARATOR = re.compile(r" ?(?:\.\.| to ) ?| [-\u2013] ")
_ISO_INTERVAL = re.compile(r"([^/]*[0-9]{4}[^/]*?) ?(?:/|--) ?([^/]*[0-9]{4}[^/]*)")
_DECIMAL_NUMBER = r"[0-9]+(?:[.,][0-9]+)?"
_GROUPED_DIGITS = re.compile(r"[-+]?[1-9][0-9]{0,2}([,.' ])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?")
_AMBIGUOUS_SEPARATOR = re.compile(r"[-+]?[1-9][0-9]{0,2}[,.][0-9]{3}")
_MISSING = re.compile(
    r"[-?x/. ]*|0000-00-00|#?n/?a|n\.?d\.?|na[nt]|null|none|unk(?:nown)?|undated|missing(?::.*)?|restricted access"
    r"|not (?:applicable|available|collected|provided|known|recorded)",
    re.IGNORECASE,
)
_EMPTY_HEADING = Heading()


class RawDate(NamedTuple):
    """The unparsed `text` of a taxon's date, and its line number."""

    taxon: str
    text: str
    line: int | None = None


@dataclass(frozen=True)
class TipDates:
    """Parsed tip dates. `values` maps taxa to numbers, or to priors such as `uniform(1991,1997)`.

    - A taxon without a date has no entry in `values`.
    - With `are_ages`, larger values are older. `unit` is the time unit, if the source states one.
    - `ranges_to_present` are the taxa whose age is written as a range from 0.
    - `unmatched_rows` are the names in a table that match no taxon, and `spelling_hint` suggests one of them for an
      undated taxon.
    """

    values: dict[str, float | str]
    are_ages: bool = False
    unit: str | None = None
    notices: tuple[str, ...] = ()
    ranges_to_present: tuple[str, ...] = ()
    unmatched_rows: tuple[str, ...] = ()
    spelling_hint: str = ""


def is_missing(text: str) -> bool:
    """Return whether `text` denotes a missing date, as "", "NA" and "unknown" do."""
    return bool(_MISSING.fullmatch(text.strip()))


def extract_name_dates(
    taxa: Sequence[str], pattern: str, date_format: str | None = None, direction_test: DirectionTest | None = None
) -> TipDates:
    """Parse the date in each of `taxa` by the regular expression `pattern`.

    The date is the pattern's groups joined by hyphens, or the entire match if it has none. The other parameters are
    passed to `parse_tip_dates`.
    """
    try:
        regex = re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(f"--date-pattern: {quote_text(pattern)} is not a regular expression: {error}.") from None
    texts_by_taxon = {
        taxon: {"-".join(filter(None, match.groups() or [match[0]])) for match in regex.finditer(taxon)} - {""}
        for taxon in taxa
    }
    if not any(texts_by_taxon.values()):
        raise InputError(
            f"--date-pattern finds no date in {format_name_list(taxa, quote=True)}. Its group must match the date in "
            r"each name, as '_([0-9.]+)$' does in 'Hong_Kong_1997.5'."
        )
    for taxon, texts in texts_by_taxon.items():
        if len(texts) > 1:
            raise InputError(
                f"--date-pattern matches {format_name_list(sorted(texts), quote=True)} in {quote_text(taxon)}. "
                "Anchor it, with $ for the end."
            )
    entries = [RawDate(taxon, texts.pop()) for taxon, texts in texts_by_taxon.items() if texts]
    return parse_tip_dates(entries, date_format, direction_test=direction_test)


def parse_tip_dates(
    entries: Sequence[RawDate],
    date_format: str | None,
    path: Path | None = None,
    *,
    heading: Heading = _EMPTY_HEADING,
    direction_test: DirectionTest | None = None,
    exact_years: bool = False,
) -> TipDates:
    """Parse all `entries` under one convention, leaving out those that are missing.

    Unless `date_format` or the notation gives the direction of time, `heading`, the values and `direction_test` must.
    With `exact_years`, an integer year is an instant instead of a range.
    """
    entries = [
        entry._replace(text=" ".join(entry.text.replace("\u2212", "-").split()))
        for entry in entries
        if not is_missing(entry.text)
    ]
    if not entries:
        raise InputError("every date is missing. Give the dates, or choose their column with --date-column.", path)
    units = {AGE_UNITS[match[1].lower()] for entry in entries if (match := _AGE_UNIT.search(entry.text))}
    if len(units) > 1:
        raise InputError(f"the ages are in {' and '.join(sorted(units))}. Give them all in one unit.", path)
    are_ages, notices = bool(units) or date_format == "age", tuple[str, ...]()
    if not are_ages and date_format != "decimal" and not _has_calendar_notation(entries, heading):
        are_ages, notices = _classify_numbers(entries, heading, direction_test, path)
    bound_texts = [_split_range(_AGE_UNIT.sub("", entry.text), are_ages) for entry in entries]
    parser = _DateParser([text for texts in bound_texts for text in texts], date_format, are_ages)
    unit = units.pop() if units else heading.unit
    if parser.has_calendar_dates and not are_ages and unit != "years":
        unit = None
    parser.has_year_intervals &= not exact_years and unit in (None, "years")
    values: dict[str, float | str] = {}
    for entry, texts in zip(entries, bound_texts, strict=True):
        try:
            value = parser.parse_value(texts)
            if values.setdefault(entry.taxon, value) != value:
                raise InputError(f"{quote_text(entry.text)} differs from the date that it was given earlier.")
        except InputError as error:
            raise InputError(f"the date of {quote_text(entry.taxon)}: {error}", path, entry.line) from None
    if date_format == "decimal" or are_ages:
        ambiguous_texts = [
            entry.text for entry in entries if _AMBIGUOUS_SEPARATOR.fullmatch(entry.text) and not parser.decimal_marks
        ]
        notices += tuple(f"in {quote_text(text)}, the point is a decimal point." for text in ambiguous_texts[:1])
    elif not exact_years:
        notices += _describe_integer_years(entries, parser)
    notices += _truncate_masked_years(entries, values)
    ranges_to_present = tuple(
        entry.taxon
        for entry, texts in zip(entries, bound_texts, strict=True)
        if are_ages and len(texts) == 2 and str(values[entry.taxon]).startswith("uniform(0.0,")
    )
    return TipDates(values, are_ages, unit, notices, ranges_to_present)


def _has_calendar_notation(entries: Sequence[RawDate], heading: Heading) -> bool:
    """Return whether `entries` are calendar dates.

    One calendar date is enough, except under a `heading` of ages, where a majority is needed: 10-2000 may be a range.
    """
    flags = (any(map(is_calendar_date, _split_range(entry.text, are_ages=False))) for entry in entries)
    return 2 * sum(flags) > len(entries) if heading.direction == "backward" else any(flags)


def _classify_numbers(
    entries: Sequence[RawDate], heading: Heading, direction_test: DirectionTest | None, path: Path | None
) -> tuple[bool, tuple[str, ...]]:
    """Return whether the numeric `entries` are ages, and notices."""
    texts = [_split_range(entry.text, are_ages=True)[0] for entry in entries]
    parser = _DateParser(texts, None, are_ages=True)
    numbers = {
        entry.taxon: number
        for entry, text in zip(entries, texts, strict=True)
        if (number := extract_number(parser.normalize_number(text))) is not None
    }
    if not numbers:
        return heading.direction == "backward", ()
    direction, notices = infer_direction(numbers, heading, direction_test, path)
    return direction == "backward", notices


def _split_range(text: str, are_ages: bool) -> list[str]:
    """Return the two bounds of the range `text`, or `[text]` if it is not a range."""
    number_pattern = _DECIMAL_NUMBER if are_ages else r"[0-9]{4}(?:[.,][0-9]+)?"
    match = (
        re.fullmatch(rf"({number_pattern})[-\u2013/]({number_pattern})", text)
        or re.fullmatch(r"\[ ?([^:]+?) ?: ?([^:]+?) ?\]", text)
        or _ISO_INTERVAL.fullmatch(text[:100])
    )
    return list(match.groups()) if match else _RANGE_SEPARATOR.split(text, maxsplit=1)


class _DateParser:
    """Parses the dates of one column under the conventions that `date_format` sets or that all its `texts` imply."""

    def __init__(self, texts: Sequence[str], date_format: str | None, are_ages: bool) -> None:
        self.are_ages = are_ages
        orders = {infer_date_order(text) for text in texts} - {None}
        self.has_both_orders = len(orders) > 1 and date_format not in ("day-first", "month-first")
        self.order = date_format if date_format in ("day-first", "month-first") else min(map(str, orders), default=None)
        decimal_matches = (
            re.fullmatch(r"[-+]?[0-9]+([.,])[0-9]+", text) for text in texts if not _GROUPED_DIGITS.fullmatch(text)
        )
        self.decimal_marks = {match[1] for match in decimal_matches if match}
        normalized_texts = [self.normalize_number(text) for text in texts if "(" not in text]
        self.has_calendar_dates = not all(map(is_number, normalized_texts))
        self.numbers: list[float] = []
        # A spreadsheet saves 2004.0 as 2004, so among decimal years an integer is also an instant.
        self.has_year_intervals = not (are_ages or date_format == "decimal") and all(
            text.isdigit() and CALENDAR_YEAR_RANGE[0] <= int(text) <= CALENDAR_YEAR_RANGE[1]
            for text in filter(is_number, normalized_texts)
        )

    def parse_value(self, texts: Sequence[str]) -> float | str:
        """Return a number or a prior for `texts`, which is one date, one distribution, or the two bounds of a range."""
        if len(texts) == 1 and texts[0].endswith(")"):
            return texts[0]
        bounds = [bound for text in texts for bound in self._parse_interval(text)]
        first, last = min(bounds), max(bounds)
        return first if first == last else f"uniform({first!r},{last!r})"

    def _parse_interval(self, text: str) -> tuple[float, float]:
        normalized_text = self.normalize_number(text)
        if "," in text and _AMBIGUOUS_SEPARATOR.fullmatch(text) and len(self.decimal_marks) != 1:
            raise InputError(f"{quote_text(text)} is ambiguous. Write {text.replace(',', '')} or {normalized_text}.")
        if is_number(normalized_text) or (self.are_ages and normalized_text.isdigit()):
            number = float(normalized_text)
            # Placeholders are left to the check for outliers.
            is_year = CALENDAR_YEAR_RANGE[0] <= number <= CALENDAR_YEAR_RANGE[1] or number in (0, *PLACEHOLDERS)
            if self.has_calendar_dates and not self.are_ages and not is_year:
                raise InputError(
                    f"{quote_text(text)} is not a year, but the other values are calendar dates. "
                    "Write it in full, or an ancient year like 800 CE or 3000 BCE."
                )
            self.numbers.append(number)
            return number, number + self.has_year_intervals
        if self.are_ages:
            raise InputError(f"cannot read {quote_text(text)} as an age. Write a number, or a range such as 66..72.")
        if self.has_both_orders and infer_date_order(text) == "month-first":
            raise InputError(f"{quote_text(text)} has the month first, and others the day. Write all like 2009-04-30.")
        return parse_date_interval(text, self.order)

    def normalize_number(self, text: str) -> str:
        """Return `text` without thousands separators and with a decimal point, if it is a number."""
        if (grouped_match := _GROUPED_DIGITS.fullmatch(text)) and (
            not _AMBIGUOUS_SEPARATOR.fullmatch(text) or self.decimal_marks == {".", ","} - {grouped_match[1]}
        ):
            text = text.replace(grouped_match[1], "")
        return text.replace(",", ".") if is_number(text.replace(",", ".")) else text


def _describe_integer_years(entries: Sequence[RawDate], parser: _DateParser) -> tuple[str, ...]:
    """Return a notice of how `parser` interpreted the integers among calendar years in `entries`."""
    taxa = [entry.taxon for entry in entries if entry.text.isdigit() and is_number(entry.text)]
    if not taxa or not CALENDAR_YEAR_RANGE[0] <= min(parser.numbers) <= max(parser.numbers) <= CALENDAR_YEAR_RANGE[1]:
        return ()
    names = format_name_list(taxa, quote=True)
    if parser.has_year_intervals:
        remedy = "To take the years as exact, give --date-format decimal."
        return (f"a year alone is the date of {names}. Each is sampled within its year. {remedy}",)
    remedy = "For a date known only to the year, write it like 2004-XX."
    return (f"among decimal years, an integer means the start of its year, as for {names}. {remedy}",)


def _truncate_masked_years(entries: Sequence[RawDate], values: dict[str, float | str]) -> tuple[str, ...]:
    """End each decade or century in `values` that reaches into the future at the latest other date. Return notices.

    Today's date is not used as the end, since the same command must give the same analysis when it is resumed.
    """
    starts = {
        entry.taxon: interval[0]
        for entry in entries
        if (interval := parse_masked_year(entry.text)) and interval[1] > datetime.date.today().year + 1
    }
    if not starts:
        return ()
    other_ends = [
        extract_number(str(value).split(",")[-1] if str(value).startswith("uniform") else str(value)) or 0.0
        for taxon, value in values.items()
        if taxon not in starts
    ]
    latest = max(other_ends, default=0.0)
    for taxon, start in starts.items():
        values[taxon] = f"uniform({start!r},{latest if latest > start else start + 1!r})"
    return (
        f"the range of {format_name_list(list(starts), quote=True)} reaches into the future, so it is ended at the "
        "latest date of the other tips, or after its first year. "
        "Write a range such as 2000..2020 to choose another end.",
    )
