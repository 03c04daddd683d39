"""Hard topological constraints, represented as one constraint index for each node.

The constrained edges divide the internal nodes into connected groups. The trees that satisfy the constraints are those
that rearrange nodes within their groups, so a move compares two indices instead of sets of taxa.
"""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from mcmcmc.jit.arrays import Indices
from mcmcmc.tree.parents import root_at_last_taxon
from mcmcmc.tree.tree import NO_CONSTRAINT, Tree


def make_membership_matrix(clades: Sequence[Collection[int]], taxon_count: int) -> NDArray[np.bool_]:
    """Return a boolean [taxon, clade] matrix of which taxa belong to each of the `clades`."""
    is_member = np.zeros((taxon_count, len(clades)), np.bool_)
    for index, clade in enumerate(clades):
        is_member[list(clade), index] = True
    return is_member


def compute_taxon_masks(parents: Indices) -> list[int]:
    """Return a bit mask of the taxa below each node. In `parents`, every node precedes its parent."""
    taxon_count = int(parents.min())
    taxon_masks = [1 << node if node < taxon_count else 0 for node in range(len(parents) + 1)]
    for node, parent in enumerate(parents.tolist()):
        taxon_masks[parent] |= taxon_masks[node]
    return taxon_masks


def list_clades(parents: Indices) -> list[frozenset[int]]:
    """Return the taxa below each internal node of `parents`, except the root."""
    taxon_count = int(parents.min())
    members: list[list[int]] = [[node] if node < taxon_count else [] for node in range(len(parents) + 1)]
    for node, parent in enumerate(parents.tolist()):
        members[parent] += members[node]
    return list(map(frozenset, members[taxon_count:-1]))


def assign_rooted_constraints(parents: Indices, clades: Sequence[Collection[int]]) -> Indices:
    """Return the constraint index of each node of the rooted tree `parents`.

    For an internal node it is 1 plus the index of the smallest of the `clades` that contains the node, or 0 if none
    does.
    """
    taxon_count = int(parents.min())
    # A set of taxa is identified by the sum of their random keys. Bit masks would take quadratic memory.
    keys = np.random.default_rng(0).integers(2**63, size=taxon_count).tolist()
    constraint_by_key = {sum(keys[taxon] for taxon in clade): 1 + index for index, clade in enumerate(clades)}
    keys += [0] * (len(parents) + 1 - taxon_count)
    for node, parent in enumerate(parents.tolist()):
        keys[parent] += keys[node]
    constraint_index = np.full(len(keys), NO_CONSTRAINT, np.int32)
    for node in range(len(parents), taxon_count - 1, -1):
        constraint_index[node] = constraint_by_key.get(
            keys[node], constraint_index[parents[node]] if node < len(parents) else 0
        )
    return constraint_index


def assign_unrooted_constraints(tree: Tree, clades: Sequence[Collection[int]]) -> Indices | None:
    """Return the constraint index of each node of `tree`, or None if it lacks the split of one of the `clades`."""
    all_taxa = frozenset(range(tree.taxon_count))
    sides = {all_taxa - side if tree.taxon_count - 1 in side else side for side in map(frozenset, clades)}
    splits = sorted((side for side in sides if 1 < len(side) < tree.taxon_count - 1), key=sorted)
    parents, parent_half_edges = root_at_last_taxon(tree)
    constraint_index = np.full(2 * tree.taxon_count - 2, NO_CONSTRAINT, np.int32)
    constraint_index[tree.node[parent_half_edges]] = assign_rooted_constraints(parents, splits)
    return constraint_index if len(set(constraint_index.tolist())) == len(splits) + 2 else None
