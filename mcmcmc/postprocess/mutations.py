"""The mutations on the branches of a summary tree, by maximum parsimony.

Each site is reconstructed by Hartigan's (1973) algorithm, which allows polytomies. A missing or ambiguous cell may have
any state that its code allows. Among equally parsimonious histories, a change is put as near to the tips as possible,
so missing data never extend a mutation to a larger clade.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alphabet import DNA
from mcmcmc.characters.differences import Differences
from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Bytes, Indices, Indices2
from mcmcmc.spec.analysis import Analysis, Partition
from mcmcmc.summary.ages import DatedTrees
from mcmcmc.summary.trees import SummaryTree

MAX_MUTATIONS_PER_BRANCH = 10
_BASE_COUNT = 4
_SYMBOL_BY_MASK = "-ACMGRSVTWYHKDBN"
"""The IUPAC code of each state mask, in which the bits 1, 2, 4 and 8 are A, C, G and T."""


def has_few_mutations(analysis: Analysis, dated_trees: DatedTrees) -> bool:
    """Return whether `analysis` is of nucleotides, and `dated_trees` average `MAX_MUTATIONS_PER_BRANCH` or fewer."""
    if analysis.prior_only or any(partition.patterns.alphabet.name != DNA.name for partition in analysis.partitions):
        return False
    site_count = sum(int(partition.patterns.weights.sum()) for partition in analysis.partitions)
    rates = dated_trees.values["clock_rate"][:, None] if dated_trees.rates is None else dated_trees.rates
    return bool(site_count * np.median((rates * dated_trees.trees.lengths).mean(axis=1)) <= MAX_MUTATIONS_PER_BRANCH)


def reconstruct_mutations(analysis: Analysis, tree: SummaryTree) -> tuple[tuple[str, ...], ...]:
    """Return the mutations on each branch of the rooted `tree`, such as C241T, in the order of their sites."""
    branch_mutations: list[list[str]] = [[] for _ in tree.parents]
    changes = sorted(change for partition in analysis.partitions for change in _list_site_changes(partition, tree))
    for site, branch, old_mask, new_mask in changes:
        branch_mutations[branch].append(f"{_SYMBOL_BY_MASK[old_mask]}{site + 1}{_SYMBOL_BY_MASK[new_mask]}")
    return tuple(map(tuple, branch_mutations))


def _list_site_changes(partition: Partition, tree: SummaryTree) -> list[tuple[int, int, int, int]]:
    """Return each change of `partition` on `tree`: its index in the alignment, its branch, and both state masks."""
    patterns, differences = partition.patterns, partition.patterns.differences
    assert partition.columns is not None and patterns.pattern_by_site is not None
    code_masks = (patterns.alphabet.state_sets << np.arange(_BASE_COUNT)).sum(axis=1).astype(np.uint8)
    run_masks, reference_masks = code_masks[differences.codes], code_masks[differences.reference]
    sites_by_pattern: dict[int, list[int]] = {}
    for site, pattern in zip(partition.columns.ravel().tolist(), patterns.pattern_by_site.tolist(), strict=True):
        sites_by_pattern.setdefault(pattern, []).append(site)

    # A column can have a change only if some taxon's code excludes a base there.
    is_known = patterns.alphabet.is_known[differences.codes]
    known_counts = np.zeros(len(reference_masks) + 1, np.int64)
    np.add.at(known_counts, differences.starts[is_known], 1)
    np.add.at(known_counts, differences.stops[is_known], -1)
    columns = np.flatnonzero(known_counts.cumsum()).astype(np.int32)

    root = len(tree.parents)
    root_children = np.flatnonzero(tree.parents == root)
    nearest_child = int(root_children[tree.lengths[root_children].argmin()])
    parents = tree.parents.astype(np.int32)
    child_counts = np.bincount(parents).astype(np.int32)
    counts = np.zeros((root + 1, _BASE_COUNT + 1), np.int32)
    optimal_masks, nearly_optimal_masks, states = np.zeros((3, root + 1), np.uint8)
    changes = np.empty((root, 3), np.int32)
    site_changes = []
    for column, runs in zip(columns.tolist(), _iter_covering_runs(differences, columns), strict=True):
        change_count = _reconstruct_column(
            parents, child_counts, nearest_child, int(reference_masks[column]),
            differences.taxa[runs], run_masks[runs], counts, optimal_masks, nearly_optimal_masks, states, changes,
        )  # fmt: skip
        sites = sites_by_pattern.get(int(patterns.pattern_by_column[column]), [])
        site_changes += [(site, node, old, new) for node, old, new in changes[:change_count].tolist() for site in sites]
    return site_changes


def _iter_covering_runs(differences: Differences, columns: NDArray[np.int32]) -> Iterator[NDArray[np.intp]]:
    """Yield the indices of the runs of `differences` that cover each of the increasing `columns`."""
    order = np.argsort(differences.starts, kind="stable")
    runs, first = order[:0], 0
    for column, last in zip(columns, np.searchsorted(differences.starts[order], columns, "right"), strict=True):
        runs, first = np.append(runs, order[first:last]), last
        runs = runs[differences.stops[runs] > column]
        yield runs


@compiled
def _choose_base(mask: int, preferred_mask: int) -> int:
    """Return the lowest bit of `mask` that is also in `preferred_mask`, or else its lowest bit."""
    mask = mask & preferred_mask if mask & preferred_mask else mask
    return mask & -mask


@entry
def _reconstruct_column(
    parents: Indices, child_counts: Indices, nearest_child: int, reference_mask: int,
    taxa: Indices, masks: Bytes, counts: Indices2, optimal_masks: Bytes, nearly_optimal_masks: Bytes, states: Bytes,
    changes: Indices2,
) -> int:  # fmt: skip
    """Write each change as a row of `changes` (branch, old mask, new mask), and return their number.

    The `taxa` have the state `masks`, and all others have `reference_mask`. Only the nodes above `taxa` are visited.
    A tie at the root goes to the state of its `nearest_child`. The other arrays are workspaces, [node]: `counts` has
    the number of children for which each base is optimal, and then the number of visited children. A nearly optimal
    base costs one more change in the subtree.
    """
    root = len(parents)
    for node in range(root + 1):
        optimal_masks[node] = nearly_optimal_masks[node] = states[node] = 0
    for index in range(len(taxa)):
        optimal_masks[taxa[index]] = masks[index]
    for node in range(root + 1):
        if not optimal_masks[node]:
            continue
        if child_counts[node]:
            max_count, optimal_masks[node] = 0, 0
            for base in range(_BASE_COUNT):
                counts[node, base] += (reference_mask >> base & 1) * (child_counts[node] - counts[node, _BASE_COUNT])
                max_count = max(max_count, counts[node, base])
            for base in range(_BASE_COUNT):
                optimal_masks[node] |= (counts[node, base] == max_count) << base
                nearly_optimal_masks[node] |= (counts[node, base] == max_count - 1) << base
                counts[node, base] = 0
            counts[node, _BASE_COUNT] = 0
        if node < root:
            # Any nonzero mask marks the parent as visited.
            optimal_masks[parents[node]] = reference_mask
            counts[parents[node], _BASE_COUNT] += 1
            for base in range(_BASE_COUNT):
                counts[parents[node], base] += optimal_masks[node] >> base & 1

    nearest_bases = int(np.int64(optimal_masks[nearest_child])) or reference_mask
    states[root] = _choose_base(int(np.int64(optimal_masks[root])), nearest_bases)
    change_count = 0
    for node in range(root - 1, -1, -1):
        state = new_state = int(np.int64(states[parents[node]]))
        if not state:
            continue
        bases = int(np.int64(optimal_masks[node])) or reference_mask
        if not state & (bases | nearly_optimal_masks[node]):
            # A transition is preferred, and an ambiguous tip keeps its code.
            new_state = _choose_base(bases, state << 2 | state >> 2) if child_counts[node] else bases
            changes[change_count, 0], changes[change_count, 1], changes[change_count, 2] = node, state, new_state
            change_count += 1
        states[node] = new_state if optimal_masks[node] else 0
    return change_count
