"""`TreeHistory` and `SplitTable`, compared with a slow reference that uses sets of taxa."""

from collections import Counter

import numpy as np
import pytest
from posterior_helpers import draw_random_trees, list_internal_splits, list_split_sides, parse_trees

from mcmcmc.diagnostics import tree_history
from mcmcmc.diagnostics.split_table import ABSENT, SplitTable
from mcmcmc.diagnostics.tree_history import TreeHistory


def get_split_counts(history, start=0):
    counts = history.count_splits([start])[0]
    splits = np.flatnonzero(counts)
    return dict(zip(list_split_sides(history.table.unpack_members(splits)), counts[splits].tolist(), strict=True))


def count_splits_by_sets(parents, taxon_count):
    return Counter(split for tree in parents for split in list_internal_splits(tree, taxon_count))


@pytest.mark.parametrize("taxon_count", [3, 4, 7, 64, 65, 130])
def test_counts_are_correct_after_batching_and_thinning(taxon_count):
    rng = np.random.default_rng(taxon_count)
    trees = draw_random_trees(rng, taxon_count, 20).select_rows(rng.integers(20, size=450))
    history, retained, added_count = TreeHistory(taxon_count, 1), [], 0
    for size in (1, 0, 62, 1, 1, 130, "thin", 7, 100, "thin", "thin", 148):
        if size == "thin":
            history.thin_samples()
            retained = retained[1::2]
        else:
            history.add_trees(0, trees.select_rows(slice(added_count, added_count + size)))
            retained, added_count = [*retained, *range(added_count, added_count + size)], added_count + size
        for start in (0, len(retained) // 3):
            assert get_split_counts(history, start) == count_splits_by_sets(
                trees.parents[retained[start:]], taxon_count
            )

    splits = np.flatnonzero(history.count_splits([0])[0])
    indicators = np.diff(history.extract_traces(splits)[0].count_before(np.arange(len(retained) + 1)))
    expected_splits = [list_internal_splits(tree, taxon_count) for tree in trees.parents[retained]]
    sides = list_split_sides(history.table.unpack_members(splits))
    assert indicators.tolist() == [[side in tree for tree in expected_splits] for side in sides]


def test_topology_keys_distinguish_all_105_trees_of_six_taxa():
    trees = draw_random_trees(np.random.default_rng(1), 6, 5000)
    (batch,) = SplitTable(6).index_trees(trees, add_missing=True)
    pairs = {
        (key, frozenset(list_internal_splits(tree, 6)))
        for key, tree in zip(batch.topology_keys, trees.parents, strict=True)
    }
    assert len(pairs) == len(set(batch.topology_keys)) == 105


def test_splits_ignore_root_position_and_unary_nodes():
    table = SplitTable(6)
    newicks = [
        "((A:1,B:2):3,C:4,(D:5,E:6,F:7):8);",
        "(((A:1,B:2):3,C:4):6,(D:5,E:6,F:7):2);",
        "(A:0.25,(B:2,(C:4,(D:5,E:6,F:7):8):3):0.75);",
        "((((B:2,(A:0.5):0.5):1):2,(F:7,E:6,D:5):8,C:4):9);",
    ]
    indexed_trees = [next(table.index_trees(parse_trees(newick), add_missing=True)) for newick in newicks]
    for tree in indexed_trees:
        lengths = {split: length for split, length in zip(tree.splits[0], tree.lengths[0], strict=True)}
        lengths.pop(ABSENT, None)
        assert lengths == {
            0: 1,
            1: 2,
            2: 4,
            3: 5,
            4: 6,
            5: 7,
            table.find_split([0, 1]): 3,
            table.find_split([3, 4, 5]): 8,
        }
        assert tree.topology_keys == indexed_trees[0].topology_keys


@pytest.fixture
def diverse_trees(monkeypatch):
    """Random trees of 20 taxa, of which one makes up a twentieth of the last quarter and is not seen before."""
    monkeypatch.setattr(tree_history, "_MIN_FREQUENT_SPLITS", 0)
    trees = draw_random_trees(np.random.default_rng(2), 20, 4000)
    trees.parents[3000::20] = trees.parents[-1]
    return trees


def test_history_above_budget_has_exact_counts_of_frequent_splits(diverse_trees):
    history = TreeHistory(20, 1, budget_bytes=100_000)
    history.add_trees(0, diverse_trees)
    expected, counts = count_splits_by_sets(diverse_trees.parents, 20), get_split_counts(history)
    assert history.omits_rare_splits and 300 < len(counts) < 600 < len(expected) / 20
    assert counts.items() <= expected.items()
    assert counts.keys() >= {split for split, count in expected.items() if count >= 0.005 * 4000}
    assert counts.keys() >= list_internal_splits(diverse_trees.parents[-1], 20)
    assert len(set(history.topology_keys[0])) == 4000 - 50

    rare_splits = list(expected.keys() - counts.keys())[:50]
    (trace,) = history.extract_traces(np.array([history.table.find_split(list(split)) for split in rare_splits]))
    assert trace.count_before(np.array([4000]))[:, 0].tolist() == [expected[split] for split in rare_splits]


def test_history_above_budget_depends_only_on_retained_trees(diverse_trees):
    running, resumed = (TreeHistory(20, 2, budget_bytes=100_000) for _ in range(2))
    for start in range(0, 2000, 125):
        for run in range(2):
            running.add_trees(run, diverse_trees.select_rows(2000 * run + np.arange(start, start + 125)))
        running.count_splits([0, 0])
    running.thin_samples()
    for run in range(2):
        resumed.add_trees(run, diverse_trees.select_rows(2000 * run + np.arange(1, 2000, 2)))
    assert resumed.omits_rare_splits
    assert np.array_equal(running.count_splits([7, 7]), resumed.count_splits([7, 7]))
    assert np.array_equal(running.table.keys[: running.table.size], resumed.table.keys[: resumed.table.size])
