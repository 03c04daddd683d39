"""Statistics of the splits that a run's chains visit in warm-up: their frequencies, lengths and rates of change."""

import numpy as np

from mcmcmc.jit import compiled
from mcmcmc.jit.arrays import Floats, Floats2, Floats4
from mcmcmc.moves.move_spec import adapts_to_splits
from mcmcmc.sampler.plan import Plan
from mcmcmc.spec.analysis import Analysis
from mcmcmc.tree.split_index import SplitIndex, SplitProposalTable, get_tripartition_key
from mcmcmc.tree.split_keys import EMPTY, make_hash_slots
from mcmcmc.tree.tree import compute_tree_length, is_internal

_SPLIT, _FIRST_TRIPARTITION, _RELATIVE_LENGTH, _LEVEL = 0, 1, 3, 4
"""The fields of a recorded edge: its split key, the keys of its two tripartitions, of which the first is farther
from taxon 0, its length divided by the sum of all other lengths, and the chain's temperature level.
"""
KEY, COUNT, SUM, SQUARES, HEATED_COUNT, COLD_CHANGES, HEATED_CHANGES = range(7)
"""The columns of a table of statistics. SUM and SQUARES are of the cube roots of relative lengths. The CHANGES count
gains and losses of a split by moves, not by swaps.
"""

_MAX_RECORDED_ROUNDS = 24
_MIN_LENGTH = 1e-30
"""Replaces a length of zero, which a time tree has at its root and at sampled ancestors."""
_DECAY_FACTOR = 0.92
"""Multiplies all earlier counts after each window."""
_LEVEL_WEIGHT_FACTOR = 0.35
"""A tree at level k has this weight to the power k. Heated chains expose weak splits that the cold chain still has."""
_POWER_WEIGHT_EXPONENT = 4.5
"""Gives about the same weights as `_LEVEL_WEIGHT_FACTOR` on a ladder of four levels that ends at a power of 0.5."""
_ROWS_PER_EDGE = 16
_RARE_FREQUENCY = 0.5
_WEIGHT_PSEUDOCOUNT, _WEIGHT_EXPONENT = 0.1, 0.6
"""A regraft candidate's weight is (count + pseudocount) ** exponent. An exponent below 1 favors rare candidates."""
_SLOW_SPLIT_ROUNDS, _MIN_SLOWNESS = 24.0, 0.025
"""A split with this autocorrelation time gets every visit, and a faster one gets fewer, down to this proportion."""
_MEAN_PSEUDOCOUNT, _VARIANCE_PSEUDOCOUNT, _EFFECT_PSEUDOCOUNT = 0.3, 3.0, 2.0
"""Shrink a rare split's mean and variance toward those of all rare splits, and a tripartition's effect toward none."""


def allocate_warmup_trees(analysis: Analysis, plan: Plan, rounds_per_window: int = 0) -> Floats4:
    """Allocate the record of the trees in the last of `rounds_per_window` rounds, as [round, chain, edge, field]."""
    round_count = min(rounds_per_window, _MAX_RECORDED_ROUNDS) * adapts_to_splits(analysis)
    edge_count = 2 * plan.taxon_count + (1 if analysis.time else -3)
    return np.zeros((round_count, plan.chains, edge_count, _LEVEL + 1))


@compiled
def record_tree(split_index: SplitIndex, level_index: int, rows: Floats2) -> None:
    """Write the tree of `split_index`, whose chain is at `level_index`, to `rows`, which is [edge, field]."""
    tree, tree_length = split_index.tree, compute_tree_length(split_index.tree, 0)
    for edge in range(tree.edge_count):
        length = max(tree.length[0, edge], _MIN_LENGTH)
        rows[edge, _SPLIT], rows[edge, _LEVEL] = split_index.keys[edge], level_index
        rows[edge, _RELATIVE_LENGTH] = length / max(tree_length - length, 1e-12 * tree_length)
    # A tour from taxon 0 leaves each edge for the second time by the half-edge that is farther from that taxon.
    half_edge = 0
    for _ in range(2 * tree.edge_count):
        row = rows[half_edge >> 1]
        row[_FIRST_TRIPARTITION + 1] = row[_FIRST_TRIPARTITION]
        row[_FIRST_TRIPARTITION] = get_tripartition_key(split_index, half_edge) if is_internal(tree, half_edge) else 0
        half_edge = tree.next[half_edge ^ 1]


def list_rooted_nodes(warmup_trees: Floats4) -> Floats2:
    """Return each node of `warmup_trees` as a row: the keys of its tripartition and its split toward taxon 0."""
    nodes = warmup_trees[..., [_FIRST_TRIPARTITION, _SPLIT]]
    return np.asarray(nodes[nodes[..., 0] > 0])


def is_complete(warmup_trees: Floats4) -> bool:
    """Return whether `warmup_trees` is nonempty and every tree in it was recorded. An unrecorded tree is all zeros."""
    return bool(warmup_trees.size and warmup_trees[..., _SPLIT].all())


def _merge_counts(table: Floats2, keys: Floats, columns: list[np.ndarray]) -> tuple[Floats2, np.ndarray]:
    """Decay `table`, and add the values of `columns` to the rows of `keys`, from column COUNT on.

    Return the new table, and the row of each of the `keys` in it.
    """
    merged_keys, rows = np.unique(np.concatenate([table[:, KEY], keys.ravel()]), return_inverse=True)
    result = np.zeros((len(merged_keys), table.shape[1]))
    result[rows[: len(table)]] = _DECAY_FACTOR * table
    rows = rows[len(table) :]
    for column, values in enumerate(columns, COUNT):
        result[:, column] += np.bincount(rows, np.broadcast_to(values, keys.shape).ravel(), len(merged_keys))
    result[:, KEY] = merged_keys
    return result, rows.reshape(keys.shape)


def _select_most_frequent(table: Floats2, previous_table: Floats2, row_count: int) -> Floats2:
    """Return the `row_count` rows of `table` with the largest counts, in their original order.

    A key that is not in `previous_table` counts one less. Otherwise the ever new resolutions of a large polytomy would
    displace the splits of a peak that was visited some windows ago.
    """
    if len(table) <= row_count:
        return table
    counts = table[:, COUNT] - np.isin(table[:, KEY], previous_table[:, KEY], assume_unique=True, invert=True)
    return table[np.sort(np.argsort(-counts, kind="stable")[:row_count])]


class SplitStatistics:
    """Weighted, decaying statistics of `splits` and `tripartitions`, each as [row, column] in ascending order of key.

    `totals` holds the denominators: it is the row of a split that is in every tree and changes at every opportunity. A
    tripartition's SUM is of the relative excess of the cube root over its split's mean.
    """

    def __init__(self) -> None:
        self.splits, self.tripartitions = np.zeros((0, HEATED_CHANGES + 1)), np.zeros((0, SUM + 1))
        self.totals = np.zeros(HEATED_CHANGES + 1)

    def add_trees(self, warmup_trees: Floats4, powers: Floats | None = None) -> None:
        """Decay the statistics and add one window's `warmup_trees`, which is [round, chain, edge, field].

        If the levels' `powers` are given, a level that is barely heated gets nearly the weight of the cold one.
        """
        round_count, chain_count, edge_count, _ = warmup_trees.shape
        level_indices, cube_roots = warmup_trees[:, :, :1, _LEVEL], np.cbrt(warmup_trees[..., _RELATIVE_LENGTH])
        weights, is_heated = _LEVEL_WEIGHT_FACTOR**level_indices, level_indices > 0
        if powers is not None:
            weights = np.maximum(weights, powers[level_indices.astype(int)] ** _POWER_WEIGHT_EXPONENT)
        splits, rows = _merge_counts(
            self.splits, warmup_trees[..., _SPLIT], [weights, weights * cube_roots, weights * cube_roots**2, is_heated]
        )

        is_present = np.zeros((chain_count, len(splits)), np.int8)
        for round_index in range(round_count):
            was_present, is_present = is_present, np.zeros_like(is_present)
            is_present[np.arange(chain_count)[:, np.newaxis], rows[round_index]] = 1
            if round_index:
                is_changed = was_present ^ is_present
                splits[:, COLD_CHANGES] += is_changed[~is_heated[round_index, :, 0]].sum(axis=0)
                splits[:, HEATED_CHANGES] += is_changed[is_heated[round_index, :, 0]].sum(axis=0)
        self.totals = _DECAY_FACTOR * self.totals
        self.totals[[COUNT, HEATED_COUNT]] += weights.sum(), is_heated.sum()
        self.totals[[COLD_CHANGES, HEATED_CHANGES]] += round_count - 1, (round_count - 1) * (chain_count - 1)

        excess = weights * (cube_roots * splits[rows, COUNT] / splits[rows, SUM] - 1)
        keys = warmup_trees[..., _FIRST_TRIPARTITION:_RELATIVE_LENGTH]
        tripartitions, _ = _merge_counts(
            self.tripartitions, keys, [weights[..., np.newaxis] * (keys > 0), excess[..., np.newaxis] * (keys > 0)]
        )
        self.splits, self.tripartitions = (
            _select_most_frequent(splits, self.splits, _ROWS_PER_EDGE * edge_count),
            _select_most_frequent(tripartitions, self.tripartitions, 2 * _ROWS_PER_EDGE * edge_count),
        )

    def build_proposal_table(self, favors_slow_splits: bool = False) -> SplitProposalTable:
        """Return the table of all splits and tripartitions. Split uncertainty is 2 sqrt(1 - frequency).

        With `favors_slow_splits`, it is reduced for splits that change often in the cold chain, and for unseen ones.
        """
        splits, tripartitions, tree_count = self.splits, self.tripartitions, self.totals[COUNT]
        counts, frequencies = splits[:, COUNT], splits[:, COUNT] / tree_count
        is_rare = frequencies < _RARE_FREQUENCY
        is_pooled, sample_means = is_rare | ~is_rare.any(), splits[:, SUM] / counts
        squared_errors = np.maximum(splits[:, SQUARES] - counts * sample_means**2, 1e-8 * splits[:, SQUARES])
        rare_mean, rare_variance = (
            sample_means[is_pooled].mean(),
            squared_errors[is_pooled].sum() / counts[is_pooled].sum(),
        )
        means = (splits[:, SUM] + is_rare * _MEAN_PSEUDOCOUNT * rare_mean) / (counts + is_rare * _MEAN_PSEUDOCOUNT)
        # The prior variance is inflated by the error of a mean of few samples.
        pseudocounts = is_rare * _VARIANCE_PSEUDOCOUNT
        variances = (squared_errors + 1.5 * pseudocounts * rare_variance) / (counts + pseudocounts)
        # The effects of a split's two tripartitions are correlated, so each is discounted.
        effects = 1 + 0.8 * tripartitions[:, SUM] / (tripartitions[:, COUNT] + _EFFECT_PSEUDOCOUNT)

        keys, padding = (
            np.concatenate([splits[:, KEY], tripartitions[:, KEY], [EMPTY]]).astype(np.int64),
            np.ones(len(tripartitions) + 1),
        )
        uncertainty = np.concatenate([2 * np.sqrt(np.maximum(1 - frequencies, 0)), padding])
        if favors_slow_splits:
            # A split of variance v that changes at rate f has the autocorrelation time 2v / f.
            times = 2 * frequencies * (1 - frequencies) * self.totals[COLD_CHANGES] / (splits[:, COLD_CHANGES] + 0.5)
            slowness = np.clip(np.concatenate([times, 0 * padding]) / _SLOW_SPLIT_ROUNDS, _MIN_SLOWNESS, 1)
            uncertainty = np.minimum(uncertainty, 1) * slowness
        return SplitProposalTable(
            keys=keys,
            slots=make_hash_slots(keys),
            split_uncertainty=uncertainty,
            weight=(np.concatenate([counts, tripartitions[:, COUNT], [0]]) + _WEIGHT_PSEUDOCOUNT) ** _WEIGHT_EXPONENT,
            scale=np.concatenate([np.sqrt(means), effects, [np.sqrt(rare_mean)]]),
            deviation=np.concatenate([np.sqrt(variances), padding]),
        )
