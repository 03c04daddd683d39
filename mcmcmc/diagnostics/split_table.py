"""A hash table that assigns ids to splits, in time proportional to the size of a tree.

Each taxon has a random 64-bit key, and a split's key is the XOR of the keys on one side. For unrooted trees the XOR of
all taxon keys is 0, so both sides give the same key and the position of the root does not matter. For rooted trees it
is not 0, and a "split" is then a clade: the side away from the root. Among a million splits, the probability of any key
collision is 3 in 10^8.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mcmcmc.diagnostics.dynamic_array import ensure_capacity
from mcmcmc.diagnostics.split_filter import ACCEPT_ALL, REJECT_ALL, Counters, SplitFilter, passes_filter
from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Indices, Indices2, Integers, Singles2, Words
from mcmcmc.samples import Trees

ABSENT = -1
_BRANCHES_PER_BATCH = 1 << 17


@dataclass(frozen=True, eq=False)
class IndexedTrees:
    """Trees as [tree, branch] arrays of split ids and branch `lengths`, with a hash key for each topology.

    Branches with the same split, such as the two at a root, are merged: the first has their total length, and the
    others are ABSENT.
    """

    splits: NDArray[np.int32]
    lengths: NDArray[np.float32]
    topology_keys: NDArray[np.uint64]


class SplitTable:
    """The `size` splits recorded so far. The first `taxon_count` are the terminal branches, in the taxa's order.

    The taxa on the side of a split that occurred first are the `side_sizes[split]` items of `side_taxa` from the index
    `side_starts[split]` on. Nested splits of one tree share their items, so a tree adds at most one for each taxon.
    """

    def __init__(self, taxon_count: int, rooted: bool = False) -> None:
        self.taxon_count = self.size = taxon_count
        self.rooted = rooted
        self.keys = np.random.PCG64(0).random_raw(taxon_count)
        if not rooted:
            self.keys[:1] = np.bitwise_xor.reduce(self.keys[1:])
        self.side_taxa = np.arange(taxon_count, dtype=np.int32)
        self.side_starts = np.arange(taxon_count, dtype=np.int64)
        self.side_sizes = np.ones(taxon_count, np.int32)
        self._side_taxon_count = taxon_count
        self._slots = np.empty(0, np.int32)
        self._branch_indices = np.empty(0, np.int32)

    @property
    def max_splits_per_tree(self) -> int:
        """The number of non-trivial splits in a fully resolved tree."""
        return self.taxon_count - (2 if self.rooted else 3)

    def index_trees(self, trees: Trees, *, add_missing: bool | SplitFilter) -> Iterator[IndexedTrees]:
        """Yield `trees` in batches, with split ids.

        A new split is added if `add_missing` is true or is a filter that it passes, and is otherwise ABSENT.
        """
        split_filter = add_missing if isinstance(add_missing, SplitFilter) else (REJECT_ALL, ACCEPT_ALL)[add_missing]
        tree_count, branch_count = trees.parents.shape
        batch_size = max(1, _BRANCHES_PER_BATCH // max(1, branch_count))
        node_keys, node_sizes, node_offsets = (np.empty(branch_count + 1, dtype) for dtype in ("u8", "i4", "i8"))
        for start in range(0, tree_count, batch_size):
            parents = np.require(trees.parents[start : start + batch_size], np.int32, ["C", "W"])
            lengths = np.array(trees.lengths[start : start + batch_size], np.float32, order="C")
            result = IndexedTrees(np.empty_like(parents), lengths, np.empty(len(parents), np.uint64))
            added_tree_count, previous_size = len(parents) if add_missing else 0, self.size
            self._reserve_capacity(
                added_tree_count * (branch_count - self.taxon_count), added_tree_count * self.taxon_count
            )
            self.size = _index_splits(
                parents, self.taxon_count, split_filter.counters, split_filter.min_count,
                self.size, self._slots, self.keys, self._branch_indices, node_keys,
                result.splits, lengths, result.topology_keys,
            )  # fmt: skip
            if self.size > previous_size:
                self._side_taxon_count = _record_sides(
                    parents, result.splits, self.taxon_count, previous_size, self._side_taxon_count,
                    self.side_taxa, self.side_starts, self.side_sizes, node_sizes, node_offsets,
                )  # fmt: skip
            yield result

    def index_topology(self, parents: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return the split id of each branch of the tree with these `parents`, and add those that are missing."""
        trees = Trees(parents[None], np.zeros((1, len(parents)), np.float32))
        return np.asarray(next(self.index_trees(trees, add_missing=True)).splits[0])

    def find_split(self, taxa: Sequence[int] | NDArray[np.integer]) -> int:
        """Return the id of the split that separates the taxon indices `taxa` from the others, and add it if missing.

        `taxa` must be distinct, and neither none nor all of the taxa.
        """
        self._reserve_capacity(1, len(taxa))
        start, self.keys[self.size] = self._side_taxon_count, np.bitwise_xor.reduce(self.keys[np.asarray(taxa)])
        split = _insert_key(self._slots, self.keys, self.size)
        if split == self.size:
            self.side_starts[split], self.side_sizes[split] = start, len(taxa)
            self.side_taxa[start : start + len(taxa)] = taxa
            self.size, self._side_taxon_count = split + 1, start + len(taxa)
        return split

    def list_members(self, split: int) -> NDArray[np.integer]:
        """Return the sorted taxon indices of `split`: the clade, or if unrooted the side without taxon 0."""
        start = self.side_starts[split]
        taxa = np.sort(self.side_taxa[start : start + self.side_sizes[split]])
        return taxa if self.rooted or taxa[0] else np.delete(np.arange(self.taxon_count), taxa)

    def unpack_members(self, splits: NDArray[np.integer]) -> NDArray[np.bool_]:
        """Return the result of `list_members` for each of `splits`, as [split, taxon]."""
        members = np.zeros((len(splits), self.taxon_count), np.bool_)
        for row, split in zip(members, splits.tolist(), strict=True):
            row[self.list_members(split)] = True
        return members

    def _reserve_capacity(self, extra_split_count: int, extra_taxon_count: int) -> None:
        capacity = self.size + extra_split_count
        self.keys = ensure_capacity(self.keys, self.size, capacity)
        self.side_starts = ensure_capacity(self.side_starts, self.size, capacity)
        self.side_sizes = ensure_capacity(self.side_sizes, self.size, capacity)
        self.side_taxa = ensure_capacity(
            self.side_taxa, self._side_taxon_count, self._side_taxon_count + extra_taxon_count
        )
        self._branch_indices = ensure_capacity(self._branch_indices, 0, capacity)
        if len(self._slots) < 2 * capacity:
            self._slots = np.full(1 << (2 * capacity).bit_length(), ABSENT, np.int32)
            _fill_slots(self._slots, self.keys, self.size)


@compiled
def _find_slot(slots: Indices, keys: Words, key: np.uint64) -> int:
    """Return the index in `slots` that holds `key`, or else the empty slot for it, by linear probing."""
    slot_mask = len(slots) - 1
    slot = int(np.int64(key) & slot_mask)
    while slots[slot] != ABSENT and keys[slots[slot]] != key:
        slot = (slot + 1) & slot_mask
    return slot


@entry
def _fill_slots(slots: Indices, keys: Words, size: int) -> None:
    for split in range(size):
        slots[_find_slot(slots, keys, keys[split])] = split


@entry
def _insert_key(slots: Indices, keys: Words, split: int) -> int:
    """Return the id that `slots` has for `keys[split]`, after inserting `split` if it has none."""
    slot = _find_slot(slots, keys, keys[split])
    if slots[slot] == ABSENT:
        slots[slot] = split
    return int(slots[slot])


@compiled
def _hash_key(key: np.uint64) -> np.uint64:
    """Mix the bits of a split's `key`. Keys of related splits cancel, so a topology's key sums these hashes."""
    key = (key ^ (key >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return key ^ (key >> np.uint64(29))


@entry
def _index_splits(
    parents: Indices2, taxon_count: int, counters: Counters, min_count: int,
    size: int, slots: Indices, keys: Words, branch_indices: Indices, node_keys: Words,
    splits: Indices2, lengths: Singles2, topology_keys: Words,
) -> int:  # fmt: skip
    """Fill `splits` and `topology_keys`, merge the `lengths` of equal splits, and return the table's new size.

    `size`, `slots` and `keys` are the table. `counters` and `min_count` are the `SplitFilter` for new splits.
    `branch_indices` and `node_keys` are workspaces.
    """
    all_taxa_key = np.uint64(0)
    for taxon in range(taxon_count):
        all_taxa_key ^= keys[taxon]
    for tree in range(len(parents)):
        for node in range(len(node_keys)):
            node_keys[node] = keys[node] if node < taxon_count else np.uint64(0)
        topology_key = np.uint64(0)
        for node in range(parents.shape[1]):
            key = node_keys[node]
            node_keys[parents[tree, node]] ^= key
            split = node
            if node >= taxon_count:
                slot = _find_slot(slots, keys, key)
                # A branch above all the taxa defines no split.
                if slots[slot] == ABSENT and key != all_taxa_key:
                    if passes_filter(counters, min_count, key):
                        slots[slot], keys[size] = size, key
                        size += 1
                    else:
                        topology_key += _hash_key(key)
                split = slots[slot]
            if split != ABSENT:
                # `branch_indices` is never cleared, so an index is valid only if it points to this split in this tree.
                earlier_branch = branch_indices[split]
                if earlier_branch < node and splits[tree, earlier_branch] == split:
                    lengths[tree, earlier_branch] += lengths[tree, node]
                    split = ABSENT
                else:
                    branch_indices[split] = node
                    topology_key += _hash_key(key)
            splits[tree, node] = split
        topology_keys[tree] = topology_key
    return size


@entry
def _record_sides(
    parents: Indices2, splits: Indices2, taxon_count: int, first_new_split: int, side_taxon_count: int,
    side_taxa: Indices, side_starts: Integers, side_sizes: Indices, node_sizes: Indices, node_offsets: Integers,
) -> int:  # fmt: skip
    """Record the taxa of the ids from `first_new_split` on, and return the new number of items in `side_taxa`.

    `parents` and `splits` are [tree, branch]. New ids first occur in increasing order. `side_taxon_count` items are
    in use. `node_sizes` and `node_offsets` are workspaces, [node].
    """
    root = parents.shape[1]
    for tree in range(len(parents)):
        end_split = first_new_split
        for node in range(taxon_count, root):
            end_split = max(end_split, splits[tree, node] + 1)
        if end_split == first_new_split:
            continue
        for node in range(root + 1):
            node_sizes[node] = node < taxon_count
        for node in range(root):
            node_sizes[parents[tree, node]] += node_sizes[node]
        # A node's offset is the index for its next child's taxa, or -1 if no new split contains it.
        node_offsets[root] = -1
        for node in range(root - 1, -1, -1):
            split, start = splits[tree, node], node_offsets[parents[tree, node]]
            if start >= 0:
                node_offsets[parents[tree, node]] += node_sizes[node]
            elif split >= first_new_split:
                start = side_taxon_count
                side_taxon_count += node_sizes[node]
            node_offsets[node] = start
            if split >= first_new_split:
                side_starts[split], side_sizes[split] = start, node_sizes[node]
            if node < taxon_count and start >= 0:
                side_taxa[start] = node
        first_new_split = end_split
    return side_taxon_count
