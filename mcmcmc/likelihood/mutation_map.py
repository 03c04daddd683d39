"""A history of mutations, drawn from its conditional distribution given the tree, the model and the data.

This is stochastic mapping (Nielsen 2002). If every mutation keeps its relative position on its edge, the joint density
of the history and the data depends on an edge's length l only through the factor

    l ** count * exp(-exposure * l)

`count` is the edge's number of mutations, and `exposure` is the total rate of leaving the present states, summed over
the sites and averaged along the edge. Given a history, a change of one length therefore costs one logarithm.
"""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from mcmcmc.jit import Struct, compiled, entry
from mcmcmc.jit.arrays import Floats, Indices
from mcmcmc.jit.random import Random
from mcmcmc.likelihood.engine import list_evaluated_partitions
from mcmcmc.spec.analysis import Analysis, Partition
from mcmcmc.tree.tree import Tree, is_internal

MAX_EXPECTED_EVENTS = 40.0
"""A history is drawn only if no edge's length times the highest rate of any site exceeds this."""
_MAX_STATE_COUNT = 4
_MAX_PATTERNS_PER_TAXON = 20
"""With more site patterns, branches have so many mutations that a history costs more than it saves."""


class MutationMapper(Struct):
    """Draws the history of one partition.

    `prepare` reads the current substitution model, and returns the highest rate at which any site leaves its state.
    `draw` then adds to the `counts` and `exposures` of a map, and returns its operation count. The partition's engine
    must be prepared and have no pending edits.
    """

    prepare: Callable[[Self], float]
    draw: Callable[[Self, "MutationMap", Random], int]


@entry
def _finalize_nothing(mutation_map: "MutationMap", accepted: bool) -> None:
    pass


class MutationMap(Struct):
    """The `counts` and `exposures` of a history on `tree`, by edge. They apply to lengths up to `max_length`.

    `half_edges` has the half-edge of each edge that is nearer to the virtual root, in breadth-first order. A move
    that edits the history itself sets `is_edited`, and `finalize` then commits or rolls back those edits. The other
    fields describe the polytomies that the history leaves unresolved; see `moves/time/polytomy.py`.
    """

    tree: Tree
    mappers: list[MutationMapper]
    counts: Floats
    exposures: Floats
    max_length: float = math.inf
    half_edges: Indices
    operation_count: int = 0

    is_edited: int = 0
    finalize: Callable[[Self, bool], None] = _finalize_nothing

    has_stale_polytomies: int = 1
    polytomy_tops: Indices
    polytomy_starts: Indices
    polytomy_sizes: Indices
    polytomy_nodes: Indices

    def raise_if_failed(self) -> None:
        """Raise RunError if a history could not be drawn, and the chain has no way to continue without one."""


def _can_map_partition(partition: Partition) -> bool:
    state_count = partition.patterns.alphabet.state_sets.shape[1]
    return state_count <= _MAX_STATE_COUNT and not partition.excluded and not partition.model.class_state_counts


def uses_mutation_mapping(analysis: Analysis) -> bool:
    """Return whether the sampler of `analysis` updates its time tree given histories of mutations.

    An ascertainment correction and a stepping stone's reference distribution are not of the form that a history gives.
    Every site costs a random draw, so an alignment must not consist of far more sites than its patterns have cells.
    """
    if analysis.time is None or analysis.evidence:
        return False
    if analysis.engine == "sparse":
        return True
    partitions, taxon_count = list_evaluated_partitions(analysis), len(analysis.alignment.taxa)
    pattern_count = sum(len(partition.patterns.weights) for partition in partitions)
    site_count = sum(int(partition.patterns.weights.sum()) for partition in partitions)
    return (
        all(map(_can_map_partition, partitions))
        and pattern_count <= _MAX_PATTERNS_PER_TAXON * taxon_count
        and site_count <= 2 * pattern_count * taxon_count
    )


def allocate_map_fields(tree: Tree) -> dict[str, Any]:
    """Return the fields of a `MutationMap` on `tree` that have no default, except its `mappers`."""
    names = ("half_edges", "polytomy_tops", "polytomy_starts", "polytomy_sizes", "polytomy_nodes")
    index_arrays = {name: np.zeros(tree.edge_count, np.int32) for name in names}
    return {"tree": tree, "counts": np.zeros(tree.edge_count), "exposures": np.zeros(tree.edge_count), **index_arrays}


@compiled
def _list_half_edges(tree: Tree, half_edges: Indices) -> None:
    """Fill `half_edges`. The first three are those of an internal node at the virtual root."""
    half_edge = tree.virtual_root if is_internal(tree, tree.virtual_root) else tree.virtual_root ^ 1
    half_edges[0], half_edges[1], half_edges[2] = half_edge, tree.next[half_edge], tree.next[tree.next[half_edge]]
    count = 3
    for index in range(tree.edge_count):
        far_half_edge = half_edges[index] ^ 1
        if is_internal(tree, far_half_edge):
            half_edges[count] = tree.next[far_half_edge]
            half_edges[count + 1] = tree.next[half_edges[count]]
            count += 2


@compiled
def draw_mutation_map(mutation_map: MutationMap, random: Random) -> bool:
    """Draw a new history and return True, or return False if an edge is longer than `max_length`."""
    tree, max_rate = mutation_map.tree, 0.0
    for mapper in mutation_map.mappers:
        max_rate = max(max_rate, mapper.prepare(mapper))
    mutation_map.max_length = MAX_EXPECTED_EVENTS / max_rate
    for edge in range(tree.edge_count):
        mutation_map.counts[edge] = mutation_map.exposures[edge] = 0.0
        if tree.length[0, edge] > mutation_map.max_length:
            return False
    _list_half_edges(tree, mutation_map.half_edges)
    mutation_map.has_stale_polytomies = 1
    for mapper in mutation_map.mappers:
        mutation_map.operation_count += mapper.draw(mapper, mutation_map, random)
    return True


@compiled
def compute_log_history_ratio(mutation_map: MutationMap) -> float:
    """Return the change in the log density of the history and the data, from the tree's uncommitted lengths."""
    tree, log_ratio = mutation_map.tree, 0.0
    for index in range(tree.resized_count):
        edge = tree.resized_edges[index]
        length, old_length = tree.length[0, edge], tree.stored_length[0, edge]
        if length > mutation_map.max_length:
            return -math.inf
        log_ratio -= mutation_map.exposures[edge] * (length - old_length)
        if mutation_map.counts[edge] > 0:
            log_ratio += mutation_map.counts[edge] * math.log(length / old_length)
    return log_ratio
