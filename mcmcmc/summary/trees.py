"""Selection of compatible splits, and construction of the summary tree that they define."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.names import format_name_list
from mcmcmc.diagnostics.sample_statistics import SampleStatistics, SplitEstimates
from mcmcmc.diagnostics.series import FloatArray
from mcmcmc.errors import InputError
from mcmcmc.summary.ages import NodeAges
from mcmcmc.summary.branches import BranchLengths

TREE_KINDS = {
    "majority": "majority-rule consensus",
    "strict": "strict consensus",
    "allcompat": "all-compatible consensus",
    "map": "most probable tree",
    "mcc": "maximum clade credibility tree",
    "ccd0": "CCD0-MAP tree",
}
_CANDIDATES_PER_CHUNK = 4096


@dataclass(frozen=True, eq=False)
class SummaryTree:
    """A tree numbered as in `samples.Trees`, possibly with polytomies. Its arrays have an item for each branch.

    `support` is the posterior probability and `error` its standard error; `by_run` is [run, branch]. `lengths`, `mean`
    and `hpd95`, [branch, 2], are the median, mean and HPD interval of the length in the trees that contain the branch.
    Rooting on an outgroup bisects a branch. In a time tree, `lengths` are differences of the median `ages`.
    `mutations` are each branch's changes, such as C241T, in a time tree of nucleotides that has few of them.
    """

    kind: str
    rooted: bool
    parents: NDArray[np.int32]
    lengths: FloatArray
    support: FloatArray
    error: FloatArray
    by_run: FloatArray
    mean: FloatArray
    hpd95: FloatArray
    ages: NodeAges | None = None
    mutations: tuple[tuple[str, ...], ...] | None = None
    is_collapsed: bool = False

    @property
    def description(self) -> str:
        return TREE_KINDS[self.kind] + " without the branches that have no mutation" * self.is_collapsed

    def find_collapsible_branches(self) -> NDArray[np.bool_]:
        """Return [branch]: whether it is internal, has no `mutations`, and does not lead to a sampled ancestor."""
        assert self.mutations is not None and self.ages is not None
        taxon_count = len(self.ages.ancestor_probability)
        is_collapsible = np.array([not mutations for mutations in self.mutations] + [False])
        is_collapsible[:taxon_count] = False
        is_collapsible[self.parents[:taxon_count][self.ages.ancestor_probability > 0.5]] = False
        return is_collapsible[:-1]


def collapse_branches(tree: SummaryTree) -> SummaryTree:
    """Return the time `tree` with polytomies in place of its collapsible branches. Other nodes keep their ages."""
    assert tree.mutations is not None and tree.ages is not None
    is_retained = np.append(~tree.find_collapsible_branches(), True)
    nodes, new_indices = np.flatnonzero(is_retained), np.cumsum(is_retained, dtype=np.int32) - 1
    for node in np.flatnonzero(~is_retained)[::-1]:
        new_indices[node] = new_indices[tree.parents[node]]
    branches, ages = nodes[:-1], tree.ages
    parents, medians = new_indices[tree.parents[branches]], ages.median[nodes]
    rates = None if ages.rates is None else ages.rates[branches]
    return replace(
        tree,
        parents=parents,
        lengths=medians[parents] - medians[:-1],
        support=tree.support[branches],
        error=tree.error[branches],
        by_run=tree.by_run[:, branches],
        mean=tree.mean[branches],
        hpd95=tree.hpd95[branches],
        ages=replace(ages, median=medians, mean=ages.mean[nodes], hpd95=ages.hpd95[nodes], rates=rates),
        mutations=tuple(tree.mutations[branch] for branch in branches),
        is_collapsed=True,
    )


def build_summary_tree(
    kind: str, splits: SplitEstimates, branches: BranchLengths, rows: NDArray[np.int64], outgroup: Sequence[int]
) -> SummaryTree:
    """Build the tree of the compatible `splits`, rooted on the taxon indices `outgroup` if there are any.

    `rows` are the indices in `branches` of the terminal branches, followed by those of `splits`.
    """
    taxon_count = len(splits.taxa)
    clades, sources = list(map(splits.table.list_members, splits.ids.tolist())), np.arange(len(rows))
    length_factors = np.ones(len(rows))
    if outgroup and splits.rooted:
        raise InputError("these trees have their own root, so an outgroup cannot be chosen. Leave it out.")
    if outgroup:
        members, root_branch = _root_on_outgroup(splits, outgroup, kind)
        clades = list(map(np.flatnonzero, members))
        sources = np.append(sources, root_branch)
        length_factors = np.where(sources == root_branch, 0.5, 1)
    order = np.argsort(list(map(len, clades)), kind="stable")
    nodes = np.concatenate((np.arange(taxon_count), taxon_count + order))
    sources, length_factors = sources[nodes], length_factors[nodes]

    def prepend_tips(values: FloatArray, tip: float) -> FloatArray:
        return np.concatenate((np.full((*values.shape[:-1], taxon_count), tip), values), axis=-1)[..., sources]

    rows = rows[sources]
    return SummaryTree(
        kind,
        rooted=splits.rooted or bool(outgroup),
        parents=_build_parent_array([clades[index] for index in order], taxon_count),
        lengths=branches.median[rows] * length_factors,
        support=branches.tree_counts[rows] / branches.tree_counts[rows].max(),
        error=prepend_tips(splits.error, 0),
        by_run=prepend_tips(splits.by_run, 1),
        mean=branches.mean[rows] * length_factors,
        hpd95=branches.hpd95[rows] * length_factors[:, None],
    )


def replace_topology(tree: SummaryTree, parents: NDArray[np.int32], statistics: SampleStatistics) -> SummaryTree:
    """Return the rooted `tree` with other `parents`, and the support of their clades. Inner branch lengths are NaN."""
    taxon_count = len(statistics.taxa)
    split_ids = statistics.history.table.index_topology(parents)[taxon_count:]
    splits = statistics.estimate_splits(split_ids.astype(np.int64))
    undefined = np.full(len(split_ids), np.nan)
    return replace(
        tree,
        parents=parents,
        lengths=np.append(tree.lengths[:taxon_count], undefined),
        support=np.append(tree.support[:taxon_count], splits.probability),
        error=np.append(tree.error[:taxon_count], splits.error),
        by_run=np.hstack((tree.by_run[:, :taxon_count], splits.by_run)),
        mean=np.append(tree.mean[:taxon_count], undefined),
        hpd95=np.vstack((tree.hpd95[:taxon_count], np.column_stack((undefined, undefined)))),
    )


def _root_on_outgroup(splits: SplitEstimates, outgroup: Sequence[int], kind: str) -> tuple[NDArray[np.bool_], int]:
    """Return the clades, [clade, taxon], of the tree rooted on `outgroup`, and the index of the root's branch.

    The clades are each split's side away from the root, followed by the other side of the root's branch.
    """
    taxon_count = len(splits.taxa)
    is_outgroup = np.isin(np.arange(taxon_count), outgroup)
    if is_outgroup.all():
        raise InputError("the outgroup contains every taxon. Name only those that lie outside the group of interest.")
    sides = np.concatenate((np.eye(taxon_count, dtype=np.bool_), splits.members))
    matches = np.flatnonzero((sides == is_outgroup).all(axis=1) | (sides != is_outgroup).all(axis=1))
    if not len(matches):
        names = format_name_list([splits.taxa[taxon] for taxon in outgroup])
        raise InputError(
            f"no branch of the {TREE_KINDS[kind]} separates the outgroup ({names}) from the other taxa. "
            "Root on one taxon, or ask for the probability of this group as a clade."
        )
    contains_root = (splits.members @ is_outgroup[:, None]) & (splits.members @ ~is_outgroup[:, None])
    return np.concatenate((splits.members ^ contains_root, ~sides[matches[:1]])), int(matches[0])


def _build_parent_array(clades: Sequence[NDArray[np.integer]], taxon_count: int) -> NDArray[np.int32]:
    """Return the parent array of the nested `clades`, which are arrays of taxon indices, sorted by increasing size."""
    clade_count = len(clades)
    parents = np.full(taxon_count + clade_count, taxon_count + clade_count, np.int32)
    subtree_roots = np.arange(taxon_count)
    for node, clade in enumerate(clades, taxon_count):
        parents[subtree_roots[clade]] = node
        subtree_roots[clade] = node
    return parents


def compute_taxon_instability(
    tree_splits: NDArray[np.bool_], other_splits: NDArray[np.bool_], probability: FloatArray
) -> FloatArray:
    """Return, for each taxon, the expected number of a sampled tree's branches that differ from a tree due to it.

    `tree_splits` and `other_splits` are [split, taxon]. Moving some taxa across turns any other split into a branch of
    the tree, possibly a terminal one. The split's `probability` is divided among the smallest such set of taxa.
    """
    taxon_count = tree_splits.shape[1]
    branches = np.concatenate((np.eye(taxon_count, dtype=np.float32), tree_splits.astype(np.float32))) * 2 - 1
    scores = np.zeros(taxon_count)
    for start in range(0, len(other_splits), _CANDIDATES_PER_CHUNK):
        chunk = slice(start, start + _CANDIDATES_PER_CHUNK)
        signs = other_splits[chunk].astype(np.float32) * 2 - 1
        agreement = signs @ branches.T
        max_agreement = np.abs(agreement).max(axis=1, keepdims=True)
        nearest = np.sign(agreement) * (np.abs(agreement) == max_agreement)
        moved_taxa = (1 - signs * (nearest @ branches) / np.abs(nearest).sum(axis=1, keepdims=True)) / 2
        scores += probability[chunk] @ (moved_taxa / ((taxon_count - max_agreement) / 2))
    return scores
