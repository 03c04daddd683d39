"""Tip dates that are probably errors: in the future, placeholders for missing values, or typing errors.

An old date alone is no error, since ancient DNA and fossils are old. A date is refused as a typing error only if it is
isolated from all the others and either has an implausible precision or is one keystroke away from them.
"""

import datetime
from collections.abc import Iterator, Mapping
from statistics import median

from mcmcmc.characters.names import quote_text
from mcmcmc.config.time.ages import get_bounds, get_typical_value
from mcmcmc.errors import InputError
from mcmcmc.formats.dates.calendar import format_calendar_date, parse_date_interval, to_decimal_year
from mcmcmc.formats.dates.direction import FIRST_MODERN_YEAR, PLACEHOLDERS
from mcmcmc.formats.dates.tip_dates import CALENDAR_YEAR_RANGE
from mcmcmc.spec.analysis import Distribution

# The zero dates of Unix, Excel and LibreOffice.
_EPOCH_DATES = ("1970-01-01", "1900-01-01", "1899-12-30", "1899-12-31", "1904-01-01")
_YEAR_PLACEHOLDERS = {0, *PLACEHOLDERS, *(parse_date_interval(text)[0] for text in _EPOCH_DATES)}
_EARTH_AGE = {"years": 4.6e9, "ka": 4.6e6, "Ma": 4.6e3}
# Allows for time zones, and for decimal years rounded to two digits.
_FUTURE_TOLERANCE_YEARS = 0.01
# Gaps that isolate a date: (a multiple of the span of the other dates, a number of years). Both must be exceeded.
_WIDE_GAP = (5, 50)
_NARROW_GAP = (10, 8)
_MAX_REPORTED = 5


def is_calendar_scale(tips: Mapping[str, Distribution], are_ages: bool, unit: str | None) -> bool:
    """Whether the dates in `tips` are calendar years."""
    if are_ages or unit not in (None, "years"):
        return False
    starts = [date.arguments[0] for date in tips.values()]
    return (
        CALENDAR_YEAR_RANGE[0] <= median(starts) <= CALENDAR_YEAR_RANGE[1]
        or FIRST_MODERN_YEAR <= max(starts) <= datetime.date.today().year + 1
    )


def check_date_outliers(tips: Mapping[str, Distribution], are_ages: bool, unit: str | None) -> None:
    """Raise InputError that names the taxa whose date or age in `tips` is implausible."""
    if is_calendar_scale(tips, are_ages, unit):
        reasons = _find_year_outliers(tips)
    else:
        reasons = _find_numeric_outliers(tips, _EARTH_AGE.get(unit or "") if are_ages else None)
    if reasons:
        lines = [f"{quote_text(taxon)} has {reason}" for taxon, reason in list(reasons.items())[:_MAX_REPORTED]]
        lines += [f"and {len(reasons) - _MAX_REPORTED:,} more"] * (len(reasons) > _MAX_REPORTED)
        raise InputError(
            f"implausible tip dates: {'; '.join(lines)}. Correct each, or leave it empty and give --undated sample or "
            "--undated drop. If the dates are right, give --accept date-outliers."
        )


def _find_numeric_outliers(tips: Mapping[str, Distribution], max_age: float | None) -> dict[str, str]:
    values = {taxon: get_typical_value(date) for taxon, date in tips.items()}
    reasons = _find_placeholders(values, set(PLACEHOLDERS) - {-1})
    too_old = [taxon for taxon, date in tips.items() if max_age and get_bounds(date)[0] > max_age]
    return {taxon: f"{values[taxon]:g}, which exceeds the age of the Earth" for taxon in too_old} | reasons


def _find_year_outliers(tips: Mapping[str, Distribution]) -> dict[str, str]:
    starts = {taxon: date.arguments[0] for taxon, date in tips.items()}
    reasons = _find_placeholders(starts, _YEAR_PLACEHOLDERS)
    latest = to_decimal_year(datetime.date.today()) + _FUTURE_TOLERANCE_YEARS
    for taxon, start in starts.items():
        if start > latest:
            reasons.setdefault(taxon, f"{_format_year(start)}, which is in the future")
    # A wide range or a standard deviation is deliberate.
    precise = sorted(
        (start, taxon)
        for taxon, start in starts.items()
        if taxon not in reasons and tips[taxon].family != "normal" and tips[taxon].arguments[-1] - start <= 1
    )
    return reasons | _find_isolated_dates(precise, tips) | _find_isolated_dates(precise[::-1], tips)


def _find_isolated_dates(ordered: list[tuple[float, str]], tips: Mapping[str, Distribution]) -> dict[str, str]:
    """Find typing errors at the start of `ordered`, which holds (date, taxon) in ascending or descending order.

    Dates beyond a gap are errors only if all are suspicious. Otherwise they are a group of samples from another period.
    """
    reasons: dict[str, str] = {}
    for count in range(1, len(ordered) // 3 + 1):
        first, last = sorted((ordered[count][0], ordered[-1][0]))
        gap = abs(ordered[count][0] - ordered[count - 1][0])
        is_wide, is_narrow = (gap > max(ratio * (last - first), years) for ratio, years in (_WIDE_GAP, _NARROW_GAP))
        if (is_wide or is_narrow) and all(
            (is_wide and start < first and _is_day_precise(tips[taxon]))
            or _is_mistyped_year(int(start), int(first), int(last))
            for start, taxon in ordered[:count]
        ):
            range_text = f"the others are from {_format_year(first)} to {_format_year(last)}"
            reasons |= {taxon: f"{_format_year(start)}, but {range_text}" for start, taxon in ordered[:count]}
    return reasons


def _find_placeholders(values: Mapping[str, float], placeholders: set[float] | set[int]) -> dict[str, str]:
    """Find the `values` among `placeholders` that are further from the others than these are from each other."""
    regular_values = [value for value in values.values() if value not in placeholders]
    if not regular_values:
        return {}
    low, high = min(regular_values), max(regular_values)
    return {
        taxon: f"{_format_year(value)}, a common placeholder for a missing date"
        for taxon, value in values.items()
        if value in placeholders and max(low - value, value - high) > max(high - low, 1)
    }


def _is_day_precise(date: Distribution) -> bool:
    """Whether `date` is finer than a year. The midpoint of a range of years, such as 1349.5, is not."""
    return (2 * date.arguments[0]) % 1 != 0


def _is_mistyped_year(year: int, first_year: int, last_year: int) -> bool:
    """Whether one typing error turns a year from `first_year` to `last_year` into `year`."""
    return any(
        str(year) in _generate_typos(str(true_year)) for true_year in range(max(first_year, 1000), last_year + 1)
    )


def _generate_typos(digits: str) -> Iterator[str]:
    """Yield `digits` without the century, or with one digit replaced, omitted or swapped with the next."""
    yield from (str(int(digits[-2:])), "19" + digits[-2:])
    for index in range(len(digits)):
        prefix, suffix = digits[:index], digits[index + 1 :]
        for replacement in ("", *"0123456789"):
            yield (prefix + replacement + suffix).lstrip("0")
        yield (prefix + suffix[:1] + digits[index] + suffix[1:]).lstrip("0")


def _format_year(year: float) -> str:
    return f"{year:g}" if year % 1 == 0 else format_calendar_date(year)
