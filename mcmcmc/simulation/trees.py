"""Unrooted trees drawn from the prior."""

import numpy as np

from mcmcmc.formats.newick.tree import Tree
from mcmcmc.spec.analysis import Distribution


def make_taxon_names(taxon_count: int) -> tuple[str, ...]:
    """Return the names t1, t2 and so on."""
    return tuple(f"t{number}" for number in range(1, taxon_count + 1))


def draw_random_tree(taxon_count: int, branch_prior: Distribution, rng: np.random.Generator) -> Tree:
    """Draw an unrooted binary tree of `taxon_count` taxa, with lengths from `branch_prior`.

    The topology is uniform, because each taxon is attached to a uniformly drawn branch.
    """
    # Until the nodes are renumbered, the root is `taxon_count`, and taxon t adds the inner node `taxon_count + t - 2`.
    parent_of = dict.fromkeys(range(3), taxon_count)
    branches = [0, 1, 2]
    for taxon, branch_index in enumerate(rng.integers(2 * np.arange(3, taxon_count) - 3).tolist(), 3):
        sibling, new_node = branches[branch_index], taxon_count + taxon - 2
        parent_of[new_node] = parent_of[sibling]
        parent_of[sibling] = parent_of[taxon] = new_node
        branches += [taxon, new_node]

    inner_children: dict[int, list[int]] = {}
    for node in range(taxon_count + 1, 2 * taxon_count - 2):
        inner_children.setdefault(parent_of[node], []).append(node)
    level_order = [taxon_count]
    for node in level_order:
        level_order += inner_children.get(node, [])
    order = [*range(taxon_count), *reversed(level_order)]
    parents = np.argsort(order)[[parent_of[node] for node in order[:-1]]].astype(np.int32)

    if branch_prior.family == "exponential":
        lengths = rng.exponential(1 / branch_prior.arguments[0], len(parents))
    else:
        shape, rate, alpha, inner_ratio = branch_prior.arguments
        proportions = rng.dirichlet([alpha] * taxon_count + [alpha * inner_ratio] * (taxon_count - 3))
        lengths = rng.gamma(shape, 1 / rate) * proportions
    return Tree(make_taxon_names(taxon_count), parents, lengths)
