"""Rounding and formatting of numbers for the report."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def choose_decimals(spread: float) -> int:
    """The number of decimals that show `spread` to three significant digits."""
    return max(0, 2 - math.floor(math.log10(spread))) if 1e-300 < spread < math.inf else 6


def round_for_json(values: ArrayLike, decimals: int = 4) -> Any:
    """`values` rounded to `decimals`, as nested lists with None in place of NaN and infinity."""
    array = np.asarray(values, np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(np.isfinite(array), np.round(array, decimals).astype(object), np.array(None)).tolist()


def round_significant(values: ArrayLike) -> Any:
    """As `round_for_json`, with four significant digits in the largest of `values`."""
    array = np.asarray(values, np.float64)
    return round_for_json(array, 1 + choose_decimals(np.abs(array[np.isfinite(array)]).max(initial=0)))


def format_number(value: float | None, number_format: str) -> str:
    """`value` in `number_format`, or a dash if it is None or NaN."""
    return "\N{EN DASH}" if value is None or math.isnan(value) else format(value, number_format)
