"""Node ages in time trees.

A clade's age in a sampled tree is that of the most recent common ancestor (MRCA) of its taxa, whether or not they form
a clade in that tree. A clade is then never older than an enclosing one in any tree, so neither is its median age.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mcmcmc.diagnostics.sample_statistics import SampleStatistics
from mcmcmc.diagnostics.series import FloatArray
from mcmcmc.jit import entry
from mcmcmc.jit.arrays import Floats2, Indices, Indices2, Singles2
from mcmcmc.samples import RATE_ATTRIBUTE, Posterior, Trees, concatenate_trees
from mcmcmc.spec.analysis import TimeModel
from mcmcmc.summary.parameters import compute_median_and_hpd

_TARGET_NODE_COUNT = 1_000_000
_MIN_TREES = 500


@dataclass(frozen=True, eq=False)
class DatedTrees:
    """Sampled `trees` with their node `ages`, [tree, node], and the parameter `values`, [tree], by column name."""

    trees: Trees
    ages: FloatArray
    values: dict[str, FloatArray]

    @property
    def taxon_count(self) -> int:
        return (self.ages.shape[1] + 1) // 2

    @property
    def rates(self) -> FloatArray | None:
        """The branch rates under a relaxed clock, as [tree, branch], in substitutions per site per unit of time."""
        relative_rates = self.trees.branch_attributes.get(RATE_ATTRIBUTE)
        return None if relative_rates is None else relative_rates * self.values["clock_rate"][:, None]

    @property
    def is_sampled_ancestor(self) -> NDArray[np.bool_]:
        """Whether each taxon is a sampled ancestor, as [tree, taxon]."""
        return self.trees.lengths[:, : self.taxon_count] == 0


@dataclass(frozen=True, eq=False)
class NodeAges:
    """The `median`, `mean` and `hpd95`, [node, 2], of the age of each node of a summary tree, including the root.

    `rates` is [branch, 3]: the median rate and its HPD interval over the subsampled trees that contain the branch, or
    NaN if none does. `ancestor_probability` is each taxon's probability of being a sampled ancestor.
    """

    median: FloatArray
    mean: FloatArray
    hpd95: FloatArray
    rates: FloatArray | None
    ancestor_probability: FloatArray


def date_trees(trees: Trees, values: FloatArray, names: Sequence[str], time: TimeModel | None) -> DatedTrees:
    """Compute the node ages of `trees`. `values` is [tree, column], and `names` are the columns' names.

    Without a `time` model, as for another program's trees, the youngest tip has age 0.
    """
    tree_count, branch_count = trees.parents.shape
    depths = np.empty((tree_count, branch_count + 1))
    _compute_depths(
        np.require(trees.parents, np.int32, ["C", "W"]), np.require(trees.lengths, np.float32, ["C", "W"]), depths
    )
    columns = dict(zip(names, values.T, strict=True))
    ages = np.maximum((columns["root_age"] if time else depths.max(axis=1))[:, None] - depths, 0)
    if time:
        dated_taxa = [taxon for taxon, age in enumerate(time.tip_ages) if age.family == "fixed"]
        ages[:, dated_taxa] = [time.tip_ages[taxon].arguments[0] for taxon in dated_taxa]
        fixed_parameters = (parameter for parameter in time.parameters if not parameter.is_free)
        columns |= {parameter.name: np.full(tree_count, parameter.prior.arguments[0]) for parameter in fixed_parameters}
    return DatedTrees(trees, ages, columns)


@entry
def _compute_depths(parents: Indices2, lengths: Singles2, depths: Floats2) -> None:
    """Set `depths`, [tree, node], to the distances from the root. `parents` and `lengths` are [tree, branch]."""
    root = parents.shape[1]
    for tree in range(len(parents)):
        depths[tree, root] = 0.0
        for node in range(root - 1, -1, -1):
            depths[tree, node] = depths[tree, parents[tree, node]] + lengths[tree, node]


def iter_dated_blocks(
    posterior: Posterior, run: int, start: int, time: TimeModel | None, stride: int = 1
) -> Iterator[DatedTrees]:
    """Yield every `stride`th tree of the run with index `run`, from sample `start` on, in blocks."""
    names, samples, block_start = [column.name for column in posterior.columns], posterior.runs[run], start
    for block in samples.trees(start):
        rows = np.arange((start - block_start) % stride, len(block.parents), stride)
        if len(rows):
            yield date_trees(block.select_rows(rows), samples.values[block_start + rows], names, time)
        block_start += len(block.parents)


def subsample_dated_trees(posterior: Posterior, statistics: SampleStatistics, time: TimeModel | None) -> DatedTrees:
    """Return evenly spaced trees after burn-in: all of them, or enough to have about `_TARGET_NODE_COUNT` nodes."""
    target_tree_count = max(_MIN_TREES, _TARGET_NODE_COUNT // (2 * len(posterior.taxa)))
    stride = max(1, round(sum(map(len, statistics.retained_values)) / target_tree_count))
    blocks = [
        block
        for run, start in enumerate(statistics.burn_in)
        for block in iter_dated_blocks(posterior, run, start, time, stride)
    ]
    return DatedTrees(
        concatenate_trees([block.trees for block in blocks]),
        np.concatenate([block.ages for block in blocks]),
        {name: np.concatenate([block.values[name] for block in blocks]) for name in blocks[0].values},
    )


def find_mrcas(clade_parents: NDArray[np.int32], trees: Trees) -> NDArray[np.int32]:
    """Return the MRCA in each of `trees` of the taxa below each node of `clade_parents`, as [tree, node]."""
    mrcas = np.full((len(trees.parents), len(clade_parents) + 1), -1, np.int32)
    mrcas[:, : clade_parents.min()] = np.arange(clade_parents.min())
    _fill_mrcas(np.require(clade_parents, np.int32, ["C", "W"]), np.require(trees.parents, np.int32, ["C", "W"]), mrcas)
    return mrcas


@entry
def _fill_mrcas(clade_parents: Indices, parents: Indices2, mrcas: Indices2) -> None:
    """Fill the internal nodes of `mrcas`, which start at -1, for `find_mrcas`. The trees' `parents` are [tree, branch].

    A parent has a higher index than its children, so the lower of two nodes is replaced by its parent until they meet.
    """
    for tree in range(len(parents)):
        for node in range(len(clade_parents)):
            low, high = mrcas[tree, clade_parents[node]], mrcas[tree, node]
            while low >= 0 and low != high:
                low, high = parents[tree, min(low, high)], max(low, high)
            mrcas[tree, clade_parents[node]] = high


def compute_mrca_ages(
    posterior: Posterior, statistics: SampleStatistics, time: TimeModel | None, taxa: Sequence[int]
) -> FloatArray:
    """Return the age of the MRCA of the taxon indices `taxa` in every tree after burn-in."""
    ages, clade_node = [], len(posterior.taxa)
    clade_parents = np.full(clade_node + 1, clade_node + 1, np.int32)
    clade_parents[list(taxa)] = clade_node
    for run, start in enumerate(statistics.burn_in):
        for block in iter_dated_blocks(posterior, run, start, time):
            ancestor = find_mrcas(clade_parents, block.trees)[:, clade_node]
            ages.append(block.ages[np.arange(len(ancestor)), ancestor])
    return np.concatenate(ages)


def summarize_node_ages(
    parents: NDArray[np.int32], dated_trees: DatedTrees, sampled_ancestors: Sequence[int] = ()
) -> NodeAges:
    """The ages of the nodes of a summary tree, whose `parents` are numbered as in `samples.Trees`.

    The parent of each taxon in `sampled_ancestors` has that taxon's age. No tip below that parent may be older.
    """
    taxon_count, tree_count = dated_trees.taxon_count, len(dated_trees.ages)
    ancestors = np.ascontiguousarray(find_mrcas(parents, dated_trees.trees).T)
    ages = dated_trees.ages[np.arange(tree_count), ancestors]
    # Lengths are stored in single precision, which can put a sampled ancestor's node slightly below its tip.
    for node, parent in enumerate(parents.tolist()):
        np.maximum(ages[parent], ages[node], out=ages[parent])
    for taxon in sampled_ancestors:
        ages[parents[taxon]] = ages[taxon]
    statistics = np.array([compute_median_and_hpd(row) for row in ages])
    _limit_to_parent_ages(statistics[:, 0], parents, ages, taxon_count)

    rates = dated_trees.rates
    if rates is not None:
        is_clade = (
            _count_descendant_taxa(dated_trees.trees.parents, taxon_count)[np.arange(tree_count), ancestors]
            == _count_descendant_taxa(parents[None], taxon_count).T
        )
        rates = np.array(
            [
                compute_median_and_hpd(rates[has_clade, nodes[has_clade]])
                for has_clade, nodes in zip(is_clade[:-1], ancestors[:-1], strict=True)
            ]
        )
    return NodeAges(
        statistics[:, 0], ages.mean(axis=1), statistics[:, 1:], rates, dated_trees.is_sampled_ancestor.mean(axis=0)
    )


def _limit_to_parent_ages(medians: FloatArray, parents: NDArray[np.int32], ages: FloatArray, taxon_count: int) -> None:
    """Lower in place each of `medians`, [node], that exceeds its parent's, as one below a sampled ancestor can.

    The new value is the median of those `ages`, [node, tree], that are below the parent's median.
    """
    oldest_tip_ages = np.where(np.arange(len(medians)) < taxon_count, medians, -np.inf)
    for node, parent in enumerate(parents.tolist()):
        oldest_tip_ages[parent] = max(oldest_tip_ages[parent], oldest_tip_ages[node])
    for node in reversed(range(taxon_count, len(parents))):
        limit = medians[parents[node]]
        if medians[node] > limit:
            younger_ages = ages[node, ages[node] < limit]
            medians[node] = max(np.median(younger_ages), oldest_tip_ages[node]) if len(younger_ages) else limit


def _count_descendant_taxa(parents: NDArray[np.int32], taxon_count: int) -> NDArray[np.intp]:
    """Return the number of taxa below each node, as [tree, node], from `parents`, [tree, branch]."""
    tree_count, branch_count = parents.shape
    sizes = np.zeros((tree_count, branch_count + 1), np.intp)
    sizes[:, :taxon_count] = 1
    for node in range(branch_count):
        sizes[np.arange(tree_count), parents[:, node]] += sizes[:, node]
    return sizes
