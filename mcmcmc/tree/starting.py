"""Starting trees by noisy random-addition parsimony, which scale to hundreds of taxa and differ between chains."""

from collections.abc import Collection, Sequence

import numpy as np

from mcmcmc.jit import entry
from mcmcmc.jit.arrays import Bytes2, Floats2, Indices
from mcmcmc.jit.random import Random, RandomStream, draw_uniform
from mcmcmc.tree.constraints import make_membership_matrix
from mcmcmc.tree.orientation import invalidate_exchanged_nodes
from mcmcmc.tree.parsimony import Parsimony, make_parsimony, pack_fitch_sets
from mcmcmc.tree.regraft_candidates import RegraftCandidates, make_regraft_candidates
from mcmcmc.tree.tree import Tree, commit_edits, exchange_half_edges, make_tree, regraft_subtree

_SCORE_NOISE = 3.0
"""The range of the uniform noise on each score, in parsimony steps, so that starts vary even with decisive data."""


def build_starting_tree(
    taxon_sets: Bytes2, clades: Sequence[Collection[int]], taxon_count: int, site_count: int, stream: RandomStream
) -> Tree:
    """Add the taxa in random order, each at the edge with the best noisy parsimony score on `taxon_sets`.

    The `clades`, which must be compatible, are scored as characters that outweigh all the data. Each branch length is a
    count of changes divided by `site_count`, with lognormal noise.
    """
    is_member = make_membership_matrix(clades, taxon_count)
    order = stream.generator.permutation(taxon_count).astype(np.int32)
    # The first three taxa form a star. Each other taxon starts at a detached node, on which a spare edge forms a loop.
    spare_half_edges = 2 * np.arange(taxon_count, 2 * taxon_count - 3)
    half_edges = np.vstack(
        [2 * order[:3] + 1, np.column_stack([2 * order[3:] + 1, spare_half_edges, spare_half_edges + 1])]
    )
    node = np.zeros(2 * (2 * taxon_count - 3), np.int32)
    next_half_edge = np.arange(len(node), dtype=np.int32)
    node[: 2 * taxon_count : 2] = np.arange(taxon_count)
    node[half_edges] = np.arange(taxon_count, 2 * taxon_count - 2)[:, np.newaxis]
    next_half_edge[half_edges] = np.roll(half_edges, -1, axis=1)

    tree = make_tree(node, next_half_edge, np.zeros((1, 2 * taxon_count - 3)))
    changes = np.zeros_like(tree.length)
    constraints = make_parsimony(tree, pack_fitch_sets(np.stack([is_member, ~is_member], axis=1)))
    _add_taxa(
        make_parsimony(tree, taxon_sets), constraints, make_regraft_candidates(tree), order, stream.random, changes
    )
    lengths = (changes[0] + 1) / site_count * stream.generator.lognormal(0.3, 0.4, changes.shape)
    return make_tree(tree.node, tree.next, lengths)


@entry
def _add_taxa(
    parsimony: Parsimony,
    constraints: Parsimony,
    candidates: RegraftCandidates,
    order: Indices,
    random: Random,
    changes: Floats2,
) -> None:
    """Insert the taxa after the third in `order`, and write each edge's parsimony steps to `changes`, [1, edge]."""
    tree = parsimony.tree
    for position in range(3, tree.taxon_count):
        exchange_half_edges(tree, 2 * (tree.taxon_count + position - 3) + 1, 2 * order[0] + 1)
        tree.virtual_root = 2 * order[position] + 1
        constraints.score_candidates(constraints, candidates, tree.virtual_root, tree.edge_count + 1, np.inf)
        parsimony.score_candidates(parsimony, candidates, tree.virtual_root, tree.edge_count + 1, np.inf)
        best_candidate, best_score = 0, np.inf
        for candidate in range(1, candidates.count):
            score = (
                1e9 * constraints.added_steps[candidate]
                + parsimony.added_steps[candidate]
                + _SCORE_NOISE * draw_uniform(random)
            )
            if score < best_score:
                best_candidate, best_score = candidate, score
        if best_candidate > 1:
            regraft_subtree(tree, candidates.source[best_candidate], candidates.target[best_candidate])
        invalidate_exchanged_nodes(parsimony.orientation, tree)
        invalidate_exchanged_nodes(constraints.orientation, tree)
        commit_edits(tree)
    for edge in range(tree.edge_count):
        tree.virtual_root = 2 * edge + 1
        parsimony.score_candidates(parsimony, candidates, tree.virtual_root, 0, 0.0)
        changes[0, edge] = parsimony.added_steps[0]
