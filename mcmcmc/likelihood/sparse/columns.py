"""A partition's data as a sequence of columns, each given by the cells in which it differs from the one before.

A cell is a mask, with a bit for each state that it allows. Columns with the same reference state are consecutive, and
otherwise keep their order, so that a run of missing data causes at most two changes for each reference state.
"""

import numpy as np

from mcmcmc.characters.alphabet import Alphabet
from mcmcmc.characters.differences import Differences
from mcmcmc.jit import Struct
from mcmcmc.jit.arrays import Bytes, Indices, Integers

STATE_COUNT = 4
FULL_MASK = 2**STATE_COUNT - 1


class Columns(Struct):
    """The items of `change_taxa` and `change_masks` from `change_starts[c]` to `change_starts[c + 1]` lead to column c.

    The other arrays are by column. `weights` are numbers of sites, `shared_masks` have the states that every taxon
    allows, and `source_indices` are indices into the `Differences`.
    """

    change_starts: Integers
    change_taxa: Indices
    change_masks: Bytes
    weights: Integers
    shared_masks: Bytes
    source_indices: Indices


def compute_code_masks(alphabet: Alphabet) -> Bytes:
    """Return the mask of each code of `alphabet`."""
    return np.asarray(alphabet.state_sets @ (1 << np.arange(STATE_COUNT)), np.uint8)


def _compute_shared_masks(differences: Differences, run_masks: Bytes, taxon_count: int) -> Bytes:
    def count_covering_runs(is_selected: np.ndarray) -> Integers:
        starts, stops = (
            np.bincount(bounds[is_selected], minlength=len(differences.weights) + 1)
            for bounds in (differences.starts, differences.stops)
        )
        return np.cumsum(starts - stops)[:-1]

    has_reference = count_covering_runs(run_masks > 0) < taxon_count
    masks = np.where(has_reference, 1 << differences.reference.astype(int), FULL_MASK)
    for state in range(STATE_COUNT):
        masks[count_covering_runs(run_masks >> state & 1 == 0) > 0] &= ~(1 << state)
    return masks.astype(np.uint8)


def make_columns(differences: Differences, alphabet: Alphabet, taxon_count: int) -> Columns:
    """Return the columns of `differences`, which has `taxon_count` rows in `alphabet`."""
    run_masks, first_column, changes = compute_code_masks(alphabet)[differences.codes], 0, []
    for state in np.unique(differences.reference).tolist():
        indices = np.flatnonzero(differences.reference == state)
        starts, stops = np.searchsorted(indices, differences.starts), np.searchsorted(indices, differences.stops)
        has_start, has_stop = starts < stops, (starts < stops) & (stops < len(indices))
        # A later change of the same cell overrides an earlier one, and the sort below is stable.
        changes += [
            np.broadcast_arrays(first_column, np.arange(taxon_count), 1 << state),
            np.broadcast_arrays(first_column + stops[has_stop], differences.taxa[has_stop], 1 << state),
            (first_column + starts[has_start], differences.taxa[has_start], run_masks[has_start]),
        ]
        first_column += len(indices)
    columns, taxa, masks = map(np.concatenate, zip(*changes, strict=True))
    change_order, column_order = np.argsort(columns, kind="stable"), np.argsort(differences.reference, kind="stable")
    return Columns(
        change_starts=np.searchsorted(columns[change_order], np.arange(first_column + 1)),
        change_taxa=taxa[change_order].astype(np.int32),
        change_masks=masks[change_order].astype(np.uint8),
        weights=differences.weights[column_order],
        shared_masks=_compute_shared_masks(differences, run_masks, taxon_count)[column_order],
        source_indices=column_order.astype(np.int32),
    )
