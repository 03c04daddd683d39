"""Posteriors with known properties, for the tests of diagnostics and summaries."""

from dataclasses import dataclass

import numpy as np

from mcmcmc.formats.newick.tree import parse_newick
from mcmcmc.samples import Column, Draws, Posterior, Trees

TAXA = tuple("ABCDEF")
COLUMNS = (Column("log_likelihood"), Column("tree_length"))
# These two differ in one split: AB against AC.
WITH_AB, WITH_AC = "((A,B),C,(D,(E,F)));", "((A,C),B,(D,(E,F)));"


@dataclass
class InMemoryRun:
    """An implementation of `RunSamples` that holds `values`, [sample, column], and `blocks` of trees in memory."""

    values: np.ndarray
    blocks: list[Trees]

    @property
    def generations(self):
        return np.arange(len(self.values))

    def trees(self, start=0):
        for block in self.blocks:
            if start < len(block.parents):
                yield Trees(block.parents[start:], block.lengths[start:])
            start = max(0, start - len(block.parents))

    def get_draws(self, rows=slice(None)):
        (block,) = self.blocks
        return Draws(self.generations[rows], self.values[rows], Trees(block.parents[rows], block.lengths[rows]))


def parse_trees(newick, taxa=TAXA):
    tree = parse_newick(newick).reorder_taxa(taxa)
    return Trees(tree.parents[None], tree.lengths[None].astype(np.float32))


def simulate_autoregressive(rng, sample_count, correlation):
    """Return a stationary AR(1) series with variance 1 and ESS sample_count * (1 - correlation) / (1 + correlation)."""
    values = rng.normal(size=sample_count)
    for step in range(1, sample_count):
        values[step] = correlation * values[step - 1] + np.sqrt(1 - correlation**2) * values[step]
    return values


def simulate_two_state_chain(rng, sample_count, probability, correlation):
    """Return a stationary chain of 0 and 1 with the ESS of `simulate_autoregressive`.

    Each step repeats the previous state with probability `correlation`, and is otherwise 1 with `probability`.
    """
    last_redraw = np.maximum.accumulate(np.arange(sample_count) * (rng.random(sample_count) >= correlation))
    return (rng.random(sample_count) < probability)[last_redraw].astype(int)


def make_run(rng, choices, newicks=(WITH_AC, WITH_AB), values=None, taxa=TAXA):
    """Return a run whose tree i is `newicks[choices[i]]`. By default, `values` are independent normal draws."""
    parents = np.concatenate([parse_trees(newick, taxa).parents for newick in newicks])[choices]
    if values is None:
        values = rng.normal((-1000, 2), (3, 0.1), (len(parents), 2))
    return InMemoryRun(values, [Trees(parents, rng.exponential(0.1, parents.shape).astype(np.float32))])


def make_posterior(runs, columns=COLUMNS, taxa=TAXA):
    return Posterior(tuple(taxa), tuple(columns), runs)


def make_mixed_runs(rng, sample_count=5000, run_count=4, probability=0.7):
    """Return runs of independent samples, in which the split AB has this `probability`."""
    return [make_run(rng, simulate_two_state_chain(rng, sample_count, probability, 0)) for _ in range(run_count)]


def draw_random_trees(rng, taxon_count, tree_count):
    """Return unrooted binary trees, built by joining random pairs of subtrees."""
    rows = np.arange(tree_count)
    parents = np.full((tree_count, 2 * taxon_count - 3), 2 * taxon_count - 3, np.int32)
    subtree_roots = np.tile(np.arange(taxon_count), (tree_count, 1))
    for node, subtree_count in zip(range(taxon_count, 2 * taxon_count - 3), range(taxon_count, 3, -1), strict=True):
        first = rng.integers(subtree_count, size=tree_count)
        parents[rows, subtree_roots[rows, first]] = node
        subtree_roots[rows, first] = subtree_roots[:, subtree_count - 1]
        second = rng.integers(subtree_count - 1, size=tree_count)
        parents[rows, subtree_roots[rows, second]] = node
        subtree_roots[rows, second] = node
    return Trees(parents, rng.exponential(0.1, parents.shape).astype(np.float32))


def get_split_lengths(parents, lengths, taxon_count):
    """Return each branch's length by its side without taxon 0. This is a slow reference that uses sets."""
    all_taxa = frozenset(range(taxon_count))
    descendants = [frozenset([node] if node < taxon_count else []) for node in range(len(parents) + 1)]
    split_lengths = {}
    for node, parent in enumerate(parents):
        descendants[parent] |= descendants[node]
        side = all_taxa - descendants[node] if 0 in descendants[node] else descendants[node]
        split_lengths[side] = split_lengths.get(side, 0) + float(lengths[node])
    return {side: length for side, length in split_lengths.items() if side}


def list_internal_splits(parents, taxon_count):
    return {side for side in get_split_lengths(parents, parents, taxon_count) if 1 < len(side) < taxon_count - 1}


def list_split_sides(members):
    return [frozenset(np.flatnonzero(row).tolist()) for row in members]
