"""Inference of whether plain numbers are dates (larger is later) or ages (larger is older)."""

import datetime
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from mcmcmc.characters.names import quote_text
from mcmcmc.errors import InputError
from mcmcmc.formats.dates.headings import Direction, Heading

DirectionTest = Callable[[Mapping[str, float]], Direction | None]
"""Takes a number for each taxon, and returns the direction that other data establish, or None."""

PLACEHOLDERS = (-99999, -9999, -999, -99, -1, 9999, 99999, 999999)
"""Numbers that data entry commonly uses for a missing value."""
FIRST_MODERN_YEAR = 1900
_FIRST_RECENT_YEAR = 1950
# An age in years before 1950 can be slightly negative.
_MIN_AGE = -100
_SERIAL_DATE_RANGE = (15_000, 60_000)
_REMEDY = "Give --date-format age if larger numbers are older, or --date-format decimal if they are later."


def infer_direction(
    numbers: Mapping[str, float], heading: Heading, direction_test: DirectionTest | None, path: Path | None
) -> tuple[Direction, tuple[str, ...]]:
    """Return the direction of `numbers`, which maps taxa to values, and notices.

    The evidence is, in order, `heading`, the values and `direction_test`. Raise InputError if none is conclusive.
    """
    values = sorted(numbers.values())
    taxon = max(numbers, key=numbers.__getitem__)
    summary = f"the dates run from {values[0]:g} to {values[-1]:g} (the largest is that of {quote_text(taxon)})"
    are_years = _are_calendar_years(values)
    if heading.direction == "backward" and are_years and values[0] > 0 and not heading.is_explicit_age:
        raise InputError(
            f"{summary}, like calendar years, under the heading {quote_text(heading.text)}. {_REMEDY}", path
        )
    if heading.direction:
        return heading.direction, ()
    valid_values = [value for value in values if value not in PLACEHOLDERS]
    if are_years or (valid_values and (valid_values[0] < _MIN_AGE or valid_values[-1] <= 0)):
        return "forward", ()
    if _are_two_digit_years(values):
        cause = "and could be ages, or years of two centuries that must be written in full"
        raise InputError(f"{summary}, {cause}. {_REMEDY}", path)
    if _SERIAL_DATE_RANGE[0] < values[0] and values[-1] < _SERIAL_DATE_RANGE[1]:
        cause = "like a spreadsheet's day numbers. If they are, format the cells as dates and save again"
        raise InputError(f"{summary}, {cause}. {_REMEDY}", path)
    if direction_test and (direction := direction_test(numbers)):
        meaning, other_format = ("later", "age") if direction == "forward" else ("older", "decimal")
        return direction, (
            f"larger numbers are taken as {meaning}, because root-to-tip divergence increases with time in that "
            f"direction only. To reverse it, give --date-format {other_format}.",
        )
    raise InputError(f"{summary}, and could be ages or dates. {_REMEDY}", path)


def extract_number(text: str) -> float | None:
    """Return the first number of a value, range or distribution such as `uniform(3,11)`."""
    match = re.search(r"-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?", text[:100])
    return float(match[0]) if match else None


def _are_calendar_years(values: Sequence[float]) -> bool:
    """Return whether the sorted `values` concentrate in the last decades, as sampling years do and ages do not."""
    end = datetime.date.today().year + 1
    modern_count = sum(FIRST_MODERN_YEAR <= value <= end for value in values)
    recent_values = {value for value in values if _FIRST_RECENT_YEAR <= value <= end}
    has_recent_cluster = len(recent_values) >= 3 and 5 * modern_count >= len(values)
    return 2 * modern_count > len(values) or (has_recent_cluster and values[-1] <= end and 0 not in values)


def _are_two_digit_years(values: Sequence[float]) -> bool:
    """Return whether the sorted `values` look like two-digit years on both sides of 2000."""
    gap = max((later - earlier for earlier, later in pairwise(values)), default=0)
    return values[0] >= 0 and values[-1] < 100 and gap > max(25, values[0] + 100 - values[-1])
