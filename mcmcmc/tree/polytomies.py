"""Conversion between binary trees and trees whose branches without mutations are contracted to polytomies."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from mcmcmc.jit.arrays import Floats, Indices

Children = dict[int, list[tuple[int, float]]]
"""The (child, mutation count) pairs of each inner node of a tree with polytomies. The taxa are nodes 0 to n - 1."""


def contract_branches(parents: Indices, counts: Floats, clades: Sequence[Collection[int]]) -> tuple[Children, int]:
    """Return the rooted tree `parents` without its inner branches whose mutation `counts` are 0, and its root.

    The result has the compatible `clades`. Each is the subtree that connects its taxa in `parents`, and is attached at
    their most recent common ancestor, so a clade that `parents` has already changes nothing.
    """
    taxon_count, node_count = int(parents.min()), len(parents) + 1
    # A genotype is named after its highest node.
    genotypes = np.arange(node_count)
    for node in (taxon_count + np.flatnonzero(counts[taxon_count:] == 0))[::-1].tolist():
        genotypes[node] = genotypes[parents[node]]
    parent_genotypes, branch_counts = genotypes[parents].tolist(), counts.tolist()

    # Group 0 is the whole tree, and the others are the clades, each after those that contain it.
    taxon_groups, parent_groups = np.zeros(taxon_count, np.intp), [0]
    for members in sorted((list(clade) for clade in clades if len(clade) > 1), key=len, reverse=True):
        parent_groups.append(int(taxon_groups[members[0]]))
        taxon_groups[members] = len(parent_groups) - 1
    # For each group: genotype -> the nodes of the result that are attached there.
    attachments: list[Children] = [defaultdict(list) for _ in parent_groups]
    for taxon, group in enumerate(taxon_groups.tolist()):
        attachments[group][taxon].append((taxon, 0))

    children: Children = {}
    for group in reversed(range(len(parent_groups))):
        attached, pending = attachments[group], sorted(attachments[group])
        while pending:
            genotype, node = heapq.heappop(pending), taxon_count + len(children)
            children[node] = attached[genotype]
            if pending:
                if parent_genotypes[genotype] not in attached:
                    heapq.heappush(pending, parent_genotypes[genotype])
                attached[parent_genotypes[genotype]].append((node, branch_counts[genotype]))
        if group:
            attachments[parent_groups[group]][genotype].append((node, 0))
    return children, node


def resolve_polytomies(
    children: Children, root: int, tip_ages: Floats, mutation_rate: float, event_rate: float, rng: np.random.Generator
) -> tuple[Indices, Floats, Floats]:
    """Return the parents, mutation counts and ages of a random binary tree that resolves `children`, below `root`.

    Going back in time, a lineage reaches its parent's genotype after its mutations, which occur at `mutation_rate`. It
    then coalesces with another lineage of that genotype at `event_rate`.
    """
    taxon_count = len(tip_ages)
    parents, counts = np.zeros(2 * taxon_count - 2, np.int32), np.zeros(2 * taxon_count - 1)
    ages = tip_ages.tolist()
    level_order = [root]
    for node in level_order:
        level_order += [child for child, _ in children[node] if child >= taxon_count]
    # The binary node that each node of `children` has become.
    binary_nodes = {taxon: taxon for taxon in range(taxon_count)}
    for node in reversed(level_order):
        arrivals = []
        for child, count in children[node]:
            lineage = binary_nodes[child]
            counts[lineage] += count
            arrivals.append((ages[lineage] + (counts[lineage] and rng.gamma(counts[lineage]) / mutation_rate), lineage))
        arrivals.sort(reverse=True)
        age, lineages = 0.0, list[int]()
        while arrivals or len(lineages) > 1:
            age += rng.exponential(1 / (event_rate * len(lineages))) if len(lineages) > 1 else np.inf
            if arrivals and arrivals[-1][0] <= age:
                age, lineage = arrivals.pop()
            else:
                lineage = len(ages)
                for _ in range(2):
                    index = int(rng.random() * len(lineages))
                    parents[lineages[index]], lineages[index] = lineage, lineages[-1]
                    lineages.pop()
                ages.append(age)
            lineages.append(lineage)
        binary_nodes[node] = lineages[0]
    return parents, counts[:-1], np.array(ages)
