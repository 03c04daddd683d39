"""Selection of the table columns that contain the tip dates."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mcmcmc.characters.names import format_name_list, quote_text, split_names, suggest_match
from mcmcmc.errors import InputError
from mcmcmc.formats.dates.headings import Heading, parse_heading


class DateColumns(NamedTuple):
    """The column `indices` whose cells, joined by `separator`, make up one date."""

    indices: tuple[int, ...]
    separator: str = ""


def find_named_columns(headings: Mapping[int, Heading], date_column: str, path: Path) -> DateColumns:
    """Resolve `date_column`: a heading or a column number from 1, two for a range, or year, month and day."""

    def find_indices(name: str) -> list[int]:
        exact_indices = [index for index, heading in headings.items() if heading.text == name]
        normalized_indices = [
            index for index, heading in headings.items() if _normalize_heading(heading.text) == _normalize_heading(name)
        ]
        return exact_indices or normalized_indices or [index for index in headings if str(index + 1) == name]

    indices = []
    for name in [date_column] if find_indices(date_column) else split_names(date_column) or [date_column]:
        if len(matches := find_indices(name)) != 1:
            texts = [heading.text for heading in headings.values() if heading.text]
            names = format_name_list(texts, 20, quote=True)
            listing = f"The headings are {names}." if texts else "The table has no header."
            raise InputError(
                f"--date-column: {len(matches) or 'no'} columns are headed {quote_text(name)}."
                f"{'' if matches else suggest_match(name, texts)} {listing} A column's number can also be given.",
                path,
            )
        indices += matches
    if columns := _combine_columns(indices, headings):
        return columns
    if len(indices) != 2:
        raise InputError("--date-column takes one column, the two ends of a range, or year, month and day.", path)
    return DateColumns(tuple(indices), "..")


def select_date_columns(
    headings: Mapping[int, Heading],
    value_indices: Collection[int],
    calendar_indices: Collection[int],
    prefers_ages: bool,
    path: Path,
) -> DateColumns:
    """Choose among the non-empty columns in `headings`, or raise InputError if the choice is ambiguous.

    `value_indices` are the columns that have numbers or dates, and `calendar_indices` those that have calendar dates.
    `prefers_ages` reflects `--date-format age`.
    """
    usable_indices = [index for index, heading in headings.items() if not heading.is_unrelated]
    if len(headings) > 1:
        usable_indices = [
            index for index in usable_indices if index in value_indices or "month" in headings[index].words
        ]
    age_indices = [index for index in usable_indices if headings[index].is_age and index not in calendar_indices]
    date_indices = [index for index in usable_indices if headings[index].is_date or index in calendar_indices]
    explicit_age_indices = [index for index in age_indices if headings[index].is_explicit_age or headings[index].bound]
    if len(headings) == 1:
        # If the only value column has calendar dates, it is used regardless of its heading.
        alternatives = [usable_indices or list(calendar_indices)]
    elif prefers_ages and age_indices:
        alternatives = [age_indices]
    elif exact_indices := [index for index in usable_indices if headings[index].text.lower() == "date"]:
        alternatives = [exact_indices]
    elif date_indices and explicit_age_indices:
        # The collection date of a fossil is not its age.
        alternatives = [sorted(date_indices + explicit_age_indices)]
    elif date_indices:
        sampling_date_indices = [index for index in date_indices if headings[index].is_sampling_date]
        calendar_date_indices = [
            index for index in date_indices if index in calendar_indices and not headings[index].bound
        ]
        alternatives = [sampling_date_indices, date_indices, calendar_date_indices]
    elif explicit_age_indices or not any(heading.is_about_host for heading in headings.values()):
        alternatives = [age_indices or [index for index in usable_indices if headings[index].bound]]
    else:
        alternatives = []
    for indices in alternatives:
        if columns := _combine_columns(indices, headings):
            return columns
    candidates = sorted(date_indices + age_indices) if len(date_indices + age_indices) > 1 else list(headings)
    texts = [quote_text(headings[index].text) for index in candidates[:10] if headings[index].text]
    if len(texts) == len(headings) == 1:
        cause = f"{texts[0]} does not appear to be the time of sampling"
    else:
        cause = f"the dates could be in {' and '.join(texts) or f'{len(candidates)} columns'}"
    raise InputError(f"{cause}. Choose a column with --date-column NAME, or head one column 'date'.", path)


def merge_headings(columns: DateColumns, headings: Mapping[int, Heading]) -> Heading:
    """Return one heading for `columns`. For year, month and day it is empty, since those words are not a time unit."""
    if columns.separator == "-":
        return Heading()
    return parse_heading(", ".join(filter(None, (headings[index].text for index in columns.indices))))


def _combine_columns(indices: Sequence[int], headings: Mapping[int, Heading]) -> DateColumns | None:
    """Return `indices` as a single column, the two bounds of a range, or year, month and day, if they are one."""
    if len(indices) == 1:
        return DateColumns(tuple(indices))
    if len(indices) == 2 and {headings[index].bound for index in indices} == {"lower", "upper"}:
        return DateColumns(tuple(indices), "..")
    indices_by_unit = [
        [index for index in indices if unit in headings[index].words] for unit in ("year", "month", "day")
    ]
    ordered_indices = [index for unit_indices in indices_by_unit for index in unit_indices]
    if len(indices_by_unit[0]) == len(indices_by_unit[1]) == 1 >= len(indices_by_unit[2]) and sorted(
        ordered_indices
    ) == sorted(indices):
        return DateColumns(tuple(ordered_indices), "-")
    return None


def _normalize_heading(text: str) -> str:
    return "_".join(text.casefold().replace("_", " ").split())
