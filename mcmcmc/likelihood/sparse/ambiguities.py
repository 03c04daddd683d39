"""Look up the states that a taxon allows in a column, where it allows more than one."""

from collections.abc import Sequence

import numpy as np

from mcmcmc.characters.alignment import Patterns
from mcmcmc.jit import Struct, compiled
from mcmcmc.jit.arrays import Bytes, Indices, Integers
from mcmcmc.likelihood.sparse.columns import compute_code_masks


class Ambiguities(Struct):
    """The runs of missing or ambiguous cells in all partitions, sorted by taxon and then by column.

    The runs of taxon t are those from `first_runs[t]` to `first_runs[t + 1]`. Partition p has the columns from
    `first_columns[p]` on, in the order of its `Differences`.
    """

    first_runs: Integers
    starts: Indices
    stops: Indices
    masks: Bytes
    first_columns: Integers


def make_ambiguities(partition_patterns: Sequence[Patterns], taxon_count: int) -> Ambiguities:
    first_columns = np.cumsum([0, *(len(patterns.differences.weights) for patterns in partition_patterns)])
    blocks = [np.zeros((4, 0), np.int32)]
    for patterns, offset in zip(partition_patterns, first_columns.tolist(), strict=False):
        runs = patterns.differences
        masks = compute_code_masks(patterns.alphabet)[runs.codes]
        block = np.array([runs.taxa, runs.starts + offset, runs.stops + offset, masks], np.int32)
        blocks.append(block[:, masks & (masks - 1) > 0])
    table = np.concatenate(blocks, axis=1)
    taxa, starts, stops, masks = np.ascontiguousarray(table[:, np.argsort(table[0], kind="stable")])
    return Ambiguities(
        first_runs=np.searchsorted(taxa, np.arange(taxon_count + 1)),
        starts=starts,
        stops=stops,
        masks=masks.astype(np.uint8),
        first_columns=first_columns,
    )


@compiled
def find_ambiguous_mask(ambiguities: Ambiguities, taxon: int, column: int) -> int:
    """Return the mask of the cell of `taxon` and `column`, or 0 if the cell has one state."""
    low, high = ambiguities.first_runs[taxon], ambiguities.first_runs[taxon + 1]
    while low < high:
        middle = (low + high) >> 1
        if column < ambiguities.starts[middle]:
            high = middle
        elif column >= ambiguities.stops[middle]:
            low = middle + 1
        else:
            return int(ambiguities.masks[middle])
    return 0
