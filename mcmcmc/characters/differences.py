"""A character matrix as its differences from a reference row, for sequences that are nearly identical."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Differences:
    """Columns, as the runs of consecutive cells in which a taxon has one code that is not the `reference` code.

    `reference` is [column], the code of one state. `weights` is [column], the number of sites with that column. The
    other arrays are [run], sorted by taxon and then by start. A run covers the columns from its start to its stop
    (exclusive). Columns are in the order of the sites, so that a stretch of missing data is one run.
    """

    reference: NDArray[np.unsignedinteger]
    weights: NDArray[np.int64]
    taxa: NDArray[np.int32]
    starts: NDArray[np.int32]
    stops: NDArray[np.int32]
    codes: NDArray[np.unsignedinteger]

    def count_substitutions(self, state_count: int) -> tuple[int, int]:
        """Return the number of cells in runs of one of the `state_count` states, and of the sites that have any."""
        is_state = self.codes < state_count
        starts, stops = (
            np.bincount(bounds[is_state], minlength=len(self.weights) + 1) for bounds in (self.starts, self.stops)
        )
        cell_counts = np.cumsum(starts - stops)[:-1]
        return int(self.weights @ cell_counts), int(self.weights @ (cell_counts > 0))
