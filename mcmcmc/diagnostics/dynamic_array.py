"""Arrays that grow by appending rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def ensure_capacity(array: NDArray[Any], row_count: int, capacity: int) -> NDArray[Any]:
    """Return `array` if it has at least `capacity` rows, or else a larger copy of its first `row_count` rows."""
    if capacity <= len(array):
        return array
    enlarged = np.zeros((max(capacity, 2 * len(array)), *array.shape[1:]), array.dtype)
    enlarged[:row_count] = array[:row_count]
    return enlarged


class DynamicArray:
    """An array to which rows are appended in amortized constant time."""

    def __init__(self, rows: NDArray[Any]) -> None:
        self._buffer, self._row_count = rows, len(rows)

    @property
    def rows(self) -> NDArray[Any]:
        return self._buffer[: self._row_count]

    def extend(self, rows: NDArray[Any]) -> None:
        end = self._row_count + len(rows)
        self._buffer = ensure_capacity(self._buffer, self._row_count, end)
        self._buffer[self._row_count : end] = rows
        self._row_count = end

    def thin_rows(self) -> None:
        """Keep rows 1, 3, 5, ..."""
        self._buffer = self.rows[1::2].copy()
        self._row_count = len(self._buffer)
