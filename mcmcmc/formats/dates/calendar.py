"""Conversion between decimal years and single dates in the formats that people and spreadsheets write."""

import calendar
import datetime
import math
import re

from mcmcmc.characters.names import quote_text
from mcmcmc.errors import InputError

NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_TIME_OF_DAY = re.compile(r"[t ] *[0-9]{1,2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)? *([ap]m|z|utc|[-+][0-9:]{2,5})?$")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_FIELD = re.compile(r"([0-9]+)(?:st|nd|rd|th)?|([a-z]+|\?+)")
_UNKNOWN_FIELD = re.compile(r"x+|\?+|0+")
_MASKED_YEAR = re.compile(r"([12][0-9]{1,2})([x?]{1,2})(?:[-/._](?:[0-9]{1,2}|[x?]{1,2})){0,2}", re.IGNORECASE)
_ERA_YEAR = re.compile(r"(?:ad ([0-9]{1,6}))|([0-9]{1,6}) ?(?:cal ?)?(ad|ce|bce?)", re.IGNORECASE)


def to_decimal_year(day: datetime.date) -> float:
    """Return the decimal year of noon on `day`, rounded to six places."""
    return round(day.year + (day.timetuple().tm_yday - 0.5) / (365 + calendar.isleap(day.year)), 6)


def format_calendar_date(year: float) -> str:
    """Return the ISO 8601 date of the decimal `year`, or only the year if it is outside 1 to 9999."""
    calendar_year = math.floor(year)
    if not datetime.MINYEAR <= calendar_year <= datetime.MAXYEAR:
        return f"{1 - calendar_year} BCE" if calendar_year < 1 else str(calendar_year)
    elapsed_days = int((year - calendar_year) * (365 + calendar.isleap(calendar_year)))
    return (datetime.date(calendar_year, 1, 1) + datetime.timedelta(elapsed_days)).isoformat()


def _split_date_fields(text: str) -> list[str]:
    """Return the numbers and words of the date `text`, without weekday and time, or [] if it has other characters."""
    date_text = _WEEKDAY.sub("", _TIME_OF_DAY.sub("", " ".join(text[:100].lower().split())))
    if compact_match := re.fullmatch(r"([12][0-9]{3})([01][0-9])([0-3][0-9])", date_text):
        return list(compact_match.groups())
    if re.sub(r"[-/._, \u2010-\u2015]", "", _FIELD.sub("", date_text)):
        return []
    return [number or word for number, word in _FIELD.findall(date_text)]


def is_number(text: str) -> bool:
    """Return whether `text` is a number, and not a compact date such as 20090430."""
    return (
        bool(NUMBER.fullmatch(text[:100]))
        and len(text) <= 100
        and len(_split_date_fields(text)) < 3 + (not text.isdigit())
    )


def is_calendar_date(text: str) -> bool:
    """Return whether `text` has the form of a full or partial calendar date. A plain number does not."""
    if parse_masked_year(text) or _ERA_YEAR.fullmatch(text):
        return True
    fields = [] if is_number(text) else _split_date_fields(text)
    if not all(field.isdigit() or field in _MONTHS or _UNKNOWN_FIELD.fullmatch(field) for field in fields):
        return False
    if len(fields) == 3:
        # Digits in groups of three are a number such as 1,500,000, and 0-1.8 is a range.
        return not any(field.isdigit() and len(field) == 3 for field in fields) and not re.fullmatch(
            r"[0-9]+[.,][0-9]+ ?[-\u2013] ?[0-9]+|[0-9]+ ?[-\u2013] ?[0-9]+[.,][0-9]+|[0-9.]*\.\.[0-9.]*", text
        )
    has_year_and_month = re.fullmatch(r"[0-9]{4}[-/_][01]?[0-9]|[01]?[0-9][-/_][0-9]{4}", text)
    return len(fields) == 2 and bool(has_year_and_month or sum(field.isdigit() for field in fields) == 1)


def parse_masked_year(text: str) -> tuple[float, float] | None:
    """Return the start and end of the decade or century of a date such as `199X` or `20XX-XX-XX`."""
    match = _MASKED_YEAR.fullmatch(text)
    if not match or len(match[1] + match[2]) != 4:
        return None
    year_count = 10.0 ** len(match[2])
    return int(match[1]) * year_count, (int(match[1]) + 1) * year_count


def infer_date_order(text: str) -> str | None:
    """Return `day-first` or `month-first` if the date `text` is valid in only that order, or else None."""
    fields = _split_date_fields(text)
    if len(fields) != 3 or len(fields[0]) > 2 or not all(field.isdigit() for field in fields):
        return None
    first, second = int(fields[0]) > 12, int(fields[1]) > 12
    return None if first == second else "day-first" if first else "month-first"


def parse_date_interval(text: str, order: str | None = None) -> tuple[float, float]:
    """Return the earliest and latest decimal year that `text` can denote. They are equal for a number or a day.

    `order` is `day-first` or `month-first`, for dates that are valid in both.
    """
    if is_number(text.strip()):
        return float(text), float(text)
    if interval := parse_masked_year(text.strip()):
        return interval
    if era := _ERA_YEAR.fullmatch(text.strip()):
        # 1 BCE is the astronomical year 0.
        start = 1.0 - int(era[2]) if (era[3] or "").lower().startswith("b") else float(era[1] or era[2])
        return start, start + 1
    year, month, day = _parse_year_month_day(text, order or infer_date_order(text))
    try:
        if not month and day <= 31:
            return float(year), year + 1.0
        if day:
            return (to_decimal_year(datetime.date(year, month, day)),) * 2
        days_in_year = 365 + calendar.isleap(year)
        month_start = datetime.date(year, month, 1).timetuple().tm_yday - 1
        return round(year + month_start / days_in_year, 6), round(
            year + (month_start + calendar.monthrange(year, month)[1]) / days_in_year, 6
        )
    except ValueError:
        raise InputError(f"{quote_text(text)} is not a date in the calendar.") from None


def _parse_year_month_day(text: str, order: str | None) -> tuple[int, int, int]:
    """Return the year, month and day of `text`, with 0 for an unknown month or day."""
    fields = _split_date_fields(text)
    is_readable = all(
        (field.isdigit() and len(field) <= 4) or field in _MONTHS or _UNKNOWN_FIELD.fullmatch(field) for field in fields
    )
    if not is_readable or not 2 <= len(fields) <= 3 or sum(field in _MONTHS for field in fields) > 1:
        raise InputError(f"cannot read {quote_text(text)} as a date. Write it like 2009-04-30, 2009-04 or 2009.33.")
    year_indices = [index for index in (0, len(fields) - 1) if re.fullmatch("[1-9][0-9]{3}", fields[index])]
    if len(year_indices) != 1:
        raise InputError(
            f"{quote_text(text)} is ambiguous: it needs one year of four digits. Write it like 2009-04-30."
        )
    year = int(fields.pop(year_indices[0]))
    numbers = [_MONTHS.get(field) or (int(field) if field.isdigit() else 0) for field in fields]
    if len(numbers) == 1:
        return year, numbers[0], 0
    first, second = numbers
    if fields[1] in _MONTHS:
        return year, second, first
    if fields[0] in _MONTHS or year_indices[0] == 0 or first == second:
        return year, first, second
    if not first or not second:
        return year, first or second, 0
    if order is None and min(numbers) <= 12:
        raise InputError(
            f"{quote_text(text)} is ambiguous: the day or the month may come first. "
            "Write it like 2009-04-30, or give --date-format day-first or month-first."
        )
    return (year, first, second) if order == "month-first" else (year, second, first)
