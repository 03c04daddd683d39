"""Placement of sampled ancestors in a summary tree.

A taxon that is a sampled ancestor in most trees is put on a lineage, with a branch of length 0. Clade probabilities
alone cannot do that, because a clade is the same whether the taxon is its ancestor or a side branch.
"""

import numpy as np
from numpy.typing import NDArray

from mcmcmc.diagnostics.series import FloatArray
from mcmcmc.summary.ages import DatedTrees


class _EditableTree:
    """A rooted tree in which a tip can be regrafted. `ages` has an entry for each node that is in the tree."""

    def __init__(self, parents: NDArray[np.int32], ages: FloatArray, taxon_count: int) -> None:
        self.taxon_count = taxon_count
        self.root = len(parents)
        self.parents = dict(enumerate(parents.tolist()))
        self.ages = dict(enumerate(ages.tolist()))
        self.children: dict[int, list[int]] = {node: [] for node in self.ages}
        for node, parent in self.parents.items():
            self.children[parent].append(node)

    def list_subtree(self, root: int) -> list[int]:
        """Return `root` and its descendants, parents first."""
        nodes = [root]
        for node in nodes:
            nodes += self.children[node]
        return nodes

    def replace_child(self, old: int, new: int) -> None:
        """Attach node `new` where node `old` is attached, and detach `old`."""
        if old == self.root:
            self.root = new
            self.parents.pop(new, None)
        else:
            parent = self.parents[new] = self.parents.pop(old)
            self.children[parent][self.children[parent].index(old)] = new

    def regraft_tip(self, tip: int, targets: list[int]) -> None:
        """Move `tip` to a new node above `targets`, which are children of one node."""
        old_parent, new_parent = self.parents[tip], max(self.ages) + 1
        self.replace_child(targets[0], new_parent)
        for node in (*targets[1:], tip):
            self.children[self.parents[node]].remove(node)
        self.children[new_parent], self.ages[new_parent] = [*targets, tip], self.ages[tip]
        self.parents |= dict.fromkeys(self.children[new_parent], new_parent)
        if len(self.children[old_parent]) == 1:
            self.replace_child(old_parent, self.children[old_parent][0])

    def build_parent_array(self) -> NDArray[np.int32]:
        """Return the parents, numbered as in `samples.Trees`."""
        inner_nodes = [node for node in reversed(self.list_subtree(self.root)) if node >= self.taxon_count]
        indices = {node: index for index, node in enumerate([*range(self.taxon_count), *inner_nodes])}
        return np.array([indices[self.parents[node]] for node in indices if node != self.root], np.int32)


def place_sampled_ancestors(
    parents: NDArray[np.int32], median_ages: FloatArray, dated_trees: DatedTrees
) -> tuple[NDArray[np.int32], list[int]]:
    """Return the parents of a tree in which the majority ancestors can have length 0, and those taxa.

    `parents` and `median_ages`, [node], describe the summary tree. An ancestor keeps its parent if it has one sibling
    that is younger, or if it is usually the ancestor of all its siblings' taxa. Otherwise it is regrafted. If none
    is regrafted, the result is `parents` itself.
    """
    tree = _EditableTree(parents, median_ages, dated_trees.taxon_count)
    candidates = np.flatnonzero(dated_trees.is_sampled_ancestor.mean(axis=0) > 0.5).tolist()
    placed_taxa, is_changed = [], False
    # Youngest first, so that a later step never changes the age of a node that is already placed.
    for taxon in sorted(candidates, key=tree.ages.__getitem__):
        age, parent = tree.ages[taxon], tree.parents[taxon]
        siblings = [node for node in tree.children[parent] if node != taxon]
        if len(siblings) > 1 or tree.ages[siblings[0]] >= age:
            is_descendant = _find_descendants(dated_trees, taxon)
            tips = [node for node in tree.list_subtree(parent) if node < dated_trees.taxon_count and node != taxon]
            if is_descendant[tips].all(axis=0).mean() <= 0.5 or max(tree.ages[tip] for tip in tips) > age:
                targets = _choose_lineage(tree, taxon, is_descendant.mean(axis=1))
                if not targets:
                    continue
                tree.regraft_tip(taxon, targets)
                is_changed = True
        for node in tree.list_subtree(tree.parents[taxon]):
            tree.ages[node] = min(tree.ages[node], age)
        placed_taxa.append(taxon)
    return tree.build_parent_array() if is_changed else parents, placed_taxa


def _find_descendants(dated_trees: DatedTrees, ancestor: int) -> NDArray[np.bool_]:
    """Return whether each taxon descends from `ancestor`, as [taxon, tree], for the trees in which it is one."""
    parents = dated_trees.trees.parents[dated_trees.is_sampled_ancestor[:, ancestor]]
    tree_count, branch_count = parents.shape
    trees = np.arange(tree_count)
    is_descendant = np.zeros((branch_count + 1, tree_count), np.bool_)
    is_descendant[parents[:, ancestor], trees] = True
    for node in reversed(range(branch_count)):
        is_descendant[node] |= is_descendant[parents[:, node], trees]
    is_descendant[ancestor] = False
    return is_descendant[: dated_trees.taxon_count]


def _choose_lineage(tree: _EditableTree, ancestor: int, descent_probabilities: FloatArray) -> list[int]:
    """Return the nodes whose branches span the age of `ancestor` and whose taxa best match its descendants.

    They are one node, several of a polytomy, or none if no branch spans that age. The match is the expected size of
    the two sets' intersection over that of their union. `descent_probabilities` is [taxon].
    """
    age, expected_count = tree.ages[ancestor], descent_probabilities.sum()
    best_score, best_nodes = -1.0, []
    for parent in tree.list_subtree(tree.root):
        if tree.ages[parent] < age:
            continue
        probabilities = {
            child: descent_probabilities[[tip for tip in tree.list_subtree(child) if tip < tree.taxon_count]]
            for child in tree.children[parent]
            if tree.ages[child] < age
        }
        ranked_children = sorted(probabilities, key=lambda child: -probabilities[child].mean())
        ranked_children[1:] = [child for child in ranked_children[1:] if probabilities[child].mean() > 0.5]
        # One other child stays with the parent, which would otherwise disappear with its age.
        max_node_count = sum(child != ancestor for child in tree.children[parent]) - 1
        shared_count, tip_count = 0.0, 0
        for node_count, child in enumerate(ranked_children[:max_node_count], 1):
            shared_count, tip_count = shared_count + probabilities[child].sum(), tip_count + len(probabilities[child])
            if (score := shared_count / (tip_count + expected_count - shared_count)) > best_score:
                best_score, best_nodes = score, ranked_children[:node_count]
    return best_nodes
