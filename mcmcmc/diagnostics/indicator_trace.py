"""Bit matrices that record which samples of a run contain which split, with counts over any range of samples."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mcmcmc.diagnostics.dynamic_array import ensure_capacity
from mcmcmc.diagnostics.split_table import ABSENT
from mcmcmc.jit import entry
from mcmcmc.jit.arrays import Indices, Indices2, Words

_TILE_SIZE = 64
_ENTRIES_PER_CHUNK = 1 << 19


class SparseIndicatorTrace:
    """The splits of one run's trees. Samples are grouped in tiles of 64.

    Each split that occurs in a tile has one entry there, with a bit for each sample. Entries are sorted by tile. A
    split that is in every tree takes two bits per sample.
    """

    def __init__(self) -> None:
        self.sample_count = self.entry_count = 0
        self._splits = np.empty(0, np.int32)
        self._tiles = np.empty(0, np.int32)
        self._bits = np.empty(0, np.uint64)

    def add_trees(self, splits: NDArray[np.int32], taxon_count: int, entry_indices: NDArray[np.int32]) -> None:
        """Append trees given as `splits`, [tree, branch]. `entry_indices` is a workspace, [split]."""
        capacity = self.entry_count + len(splits) * (splits.shape[1] - taxon_count)
        self._splits = ensure_capacity(self._splits, self.entry_count, capacity)
        self._tiles = ensure_capacity(self._tiles, self.entry_count, capacity)
        self._bits = ensure_capacity(self._bits, self.entry_count, capacity)
        self.entry_count = _record_trees(
            splits,
            taxon_count,
            self.sample_count,
            self.entry_count,
            self._splits,
            self._tiles,
            self._bits,
            entry_indices,
        )
        self.sample_count += len(splits)

    def count_splits(self, split_count: int, start: int = 0) -> NDArray[np.int64]:
        """Return, for each of `split_count` splits, the number of samples from index `start` on that contain it."""
        totals = np.zeros(split_count, np.int64)
        for chunk in self._iter_chunks():
            skipped_bits = np.clip(start - _TILE_SIZE * self._tiles[chunk].astype(np.int64), 0, _TILE_SIZE).astype(
                np.uint64
            )
            counts = np.bitwise_count(self._bits[chunk] >> skipped_bits)
            totals += np.bincount(self._splits[chunk], counts, split_count).astype(np.int64)
        return totals

    def extract_trace(self, splits: NDArray[np.integer], split_count: int) -> "IndicatorTrace":
        """Return the dense trace of `splits`, from a table of `split_count`. An ABSENT split is in no sample."""
        rows = np.full(split_count + 1, ABSENT, np.int32)
        rows[splits] = np.arange(len(splits))
        words = np.zeros((len(splits), self.sample_count // _TILE_SIZE + 1), np.uint64)
        for chunk in self._iter_chunks():
            entry_rows = rows[self._splits[chunk]]
            is_selected = entry_rows != ABSENT
            words[entry_rows[is_selected], self._tiles[chunk][is_selected]] = self._bits[chunk][is_selected]
        return IndicatorTrace(words)

    def _iter_chunks(self) -> Iterator[slice]:
        for start in range(0, self.entry_count, _ENTRIES_PER_CHUNK):
            yield slice(start, min(start + _ENTRIES_PER_CHUNK, self.entry_count))


class IndicatorTrace:
    """One bit for each event and each sample of a run, packed into 64-bit `words` of shape [event, word].

    The last word has at least one unused bit, so that `count_before` accepts the number of samples as an index.
    """

    def __init__(self, words: NDArray[np.uint64]) -> None:
        self._words = words

    @classmethod
    def from_indicators(cls, indicators: NDArray[np.bool_]) -> "IndicatorTrace":
        """Pack `indicators`, [event, sample]."""
        padded = np.pad(indicators, ((0, 0), (0, _TILE_SIZE - indicators.shape[1] % _TILE_SIZE)))
        return cls(np.packbits(padded, axis=1, bitorder="little").view("<u8"))

    @property
    def event_count(self) -> int:
        return len(self._words)

    def select_events(self, events: slice) -> "IndicatorTrace":
        """Return the trace of the `events` with these indices."""
        return IndicatorTrace(self._words[events])

    def count_before(self, sample_indices: NDArray[np.integer]) -> NDArray[np.int64]:
        """Return how often each event occurred before each of `sample_indices`, as [event, index]."""
        tiles, offsets = np.divmod(sample_indices, _TILE_SIZE)
        cumulative_counts = np.cumsum(np.bitwise_count(self._words), axis=1, dtype=np.int32)[:, tiles]
        return (cumulative_counts - np.bitwise_count(self._words[:, tiles] >> offsets.astype(np.uint64))).astype(
            np.int64
        )


@entry
def _record_trees(
    trees: Indices2, taxon_count: int, first_sample: int, entry_count: int,
    splits: Indices, tiles: Indices, bits: Words, entry_indices: Indices,
) -> int:  # fmt: skip
    """Record `trees`, [tree, branch], as the samples from index `first_sample` on, and return the new entry count.

    `splits`, `tiles` and `bits` hold the entries, of which `entry_count` are in use.
    """
    tile_start = entry_count
    while tile_start > 0 and tiles[tile_start - 1] == first_sample // _TILE_SIZE:
        tile_start -= 1
        entry_indices[splits[tile_start]] = tile_start
    for tree in range(len(trees)):
        tile, offset = (first_sample + tree) // _TILE_SIZE, (first_sample + tree) % _TILE_SIZE
        if offset == 0:
            tile_start = entry_count
        for branch in range(taxon_count, trees.shape[1]):
            split = trees[tree, branch]
            if split >= taxon_count:
                # `entry_indices` is never cleared, so an index is valid only if it points to this split in this tile.
                index = entry_indices[split]
                if index < tile_start or index >= entry_count or splits[index] != split:
                    index = entry_indices[split] = entry_count
                    splits[index], tiles[index], bits[index] = split, tile, 0
                    entry_count += 1
                bits[index] |= np.uint64(1) << np.uint64(offset)
    return entry_count
