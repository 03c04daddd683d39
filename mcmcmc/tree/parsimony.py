"""Bit-parallel Fitch parsimony, which scores the regraft candidates of the subtree at the virtual root.

The scores only guide proposals, so they may be approximate. Each site is recoded to its four most frequent states, so
that one compiled kernel serves every data type. Sets are laid out as [vector][state][lane], with one bit per site.
"""

from collections.abc import Callable, Sequence

import numpy as np

from mcmcmc.characters.alignment import Patterns
from mcmcmc.jit import Struct, compiled, entry, inlined
from mcmcmc.jit.arrays import Bytes2, Floats, Indices
from mcmcmc.jit.lanes import VECTOR_BYTES, Lanes, allocate_aligned_rows, broadcast, count_ones, sum_lanes, view_as_lanes
from mcmcmc.tree.orientation import Orientation, invalidate_exchanged_nodes, make_orientation, orient_to_virtual_root
from mcmcmc.tree.regraft_candidates import RegraftCandidates, expand_candidate, reset_candidates
from mcmcmc.tree.tree import Tree

_STATE_COUNT = 4
_SITES_PER_VECTOR = 8 * VECTOR_BYTES


class Parsimony(Struct):
    """The cached Fitch sets of a tree, and the scores of the latest regraft candidates.

    `sets[node]` are the sets of the subtree behind a node, in `vector_count` vectors for each state. After
    `score_candidates`, `outer_sets[candidate]` are the sets on the near side of a candidate edge, and
    `added_steps[candidate]` is the number of changes that the pruned subtree adds there. `operation_count` accumulates
    the cost of scoring.

    The sets omit uninformative sites, whose steps are in `private_steps`, by edge. `site_count` includes them.
    """

    tree: Tree
    orientation: Orientation
    vector_count: int
    sets: Bytes2

    outer_sets: Bytes2
    added_steps: Indices
    operation_count: int = 0
    score_candidates: Callable[["Parsimony", RegraftCandidates, int, int, float], None]

    private_steps: Floats
    site_count: int
    count_edge_steps: Callable[["Parsimony", int], float]


def _get_unambiguous_states(patterns: Patterns) -> np.ndarray:
    state_sets = patterns.alphabet.state_sets
    return np.asarray(state_sets & (state_sets.sum(axis=1, keepdims=True) == 1))


def _count_states(patterns: Patterns) -> np.ndarray:
    """Return the number of taxa that have each state unambiguously, as [pattern, state]."""
    states = _get_unambiguous_states(patterns)
    return sum(
        (states[codes] for codes in patterns.codes), np.zeros((len(patterns.weights), states.shape[1]), np.int32)
    )


def count_private_steps(partitions: Sequence[Patterns], taxon_count: int) -> Floats:
    """Return each taxon's number of uninformative sites at which it alone differs from the common state."""
    steps = np.zeros(taxon_count)
    for patterns in partitions:
        counts, states = _count_states(patterns), _get_unambiguous_states(patterns)
        is_private = (counts == 1) & ((counts > 1).sum(axis=1, keepdims=True) == 1)
        steps += [(is_private & states[codes]).any(axis=1) @ patterns.weights for codes in patterns.codes]
    return steps


def make_fitch_sets(partitions: Sequence[Patterns], taxon_count: int) -> Bytes2:
    """Return the packed Fitch sets of each taxon, over the parsimony-informative sites of `partitions`."""
    planes = [np.ones((taxon_count, _STATE_COUNT, 0), np.bool_)]
    for patterns in partitions:
        state_sets = patterns.alphabet.state_sets
        counts = np.pad(_count_states(patterns), ((0, 0), (0, _STATE_COUNT)))
        sites = np.repeat(np.arange(len(counts)), np.where((counts > 1).sum(axis=1) > 1, patterns.weights, 0))
        frequent_states = np.argsort(-counts, axis=1, kind="stable")[sites, :_STATE_COUNT].T
        allowed = np.pad(state_sets, ((0, 0), (0, _STATE_COUNT)))
        planes.append(np.array([allowed[codes[sites], frequent_states] for codes in patterns.codes]))
    return pack_fitch_sets(np.concatenate(planes, axis=2))


def pack_fitch_sets(bits: np.ndarray) -> Bytes2:
    """Pack the boolean [taxon, state, site] array `bits`, of up to four states, into one row of bytes per taxon."""
    taxon_count = len(bits)
    bits = np.pad(bits, ((0, 0), (0, _STATE_COUNT - bits.shape[1]), (0, -bits.shape[2] % _SITES_PER_VECTOR)))
    bits |= ~bits.any(axis=1, keepdims=True)
    packed = np.packbits(bits, axis=2).reshape(taxon_count, _STATE_COUNT, -1, VECTOR_BYTES)
    return packed.transpose(0, 2, 1, 3).reshape(taxon_count, -1)


def make_parsimony(
    tree: Tree, taxon_sets: Bytes2, private_steps: Floats | None = None, site_count: int = 0
) -> Parsimony:
    """Allocate the parsimony cache of `tree`. Dummy taxa, which have no row in `taxon_sets`, get missing data.

    `count_edge_steps` is compiled only if the taxa's `private_steps` are given.
    """
    sets = allocate_aligned_rows(2 * tree.taxon_count - 2, taxon_sets.shape[1])
    sets[: tree.taxon_count] = 0xFF
    sets[: len(taxon_sets)] = taxon_sets
    return Parsimony(
        tree=tree,
        orientation=make_orientation(tree.taxon_count),
        vector_count=taxon_sets.shape[1] // (_STATE_COUNT * VECTOR_BYTES),
        sets=sets,
        outer_sets=allocate_aligned_rows(tree.edge_count, taxon_sets.shape[1]),
        added_steps=np.zeros(tree.edge_count, np.int32),
        score_candidates=score_candidates,
        private_steps=np.pad(private_steps, (0, tree.edge_count - len(private_steps)))
        if private_steps is not None
        else np.zeros(0),
        site_count=site_count,
        count_edge_steps=_count_no_steps if private_steps is None else _count_edge_steps,
    )


@inlined
def _find_disjoint_sites(left: Lanes, right: Lanes, row: int) -> Lanes:
    """Return a bit mask of the sites at which `left` and `right` share no state, in the vector that starts at `row`."""
    intersection = left[row] & right[row]
    for state in range(row + 1, row + _STATE_COUNT):
        intersection |= left[state] & right[state]
    return intersection ^ -1


@inlined
def _combine_sets(left: Lanes, right: Lanes, disjoint: Lanes) -> Lanes:
    """Apply Fitch's rule: the intersection of `left` and `right`, or their union at the `disjoint` sites."""
    return (left & right) | ((left | right) & disjoint)


@compiled
def _write_parent_sets(vector_count: int, parent: Lanes, left: Lanes, right: Lanes) -> None:
    for vector in range(vector_count):
        row = vector * _STATE_COUNT
        disjoint = _find_disjoint_sites(left, right, row)
        for state in range(_STATE_COUNT):
            parent[row + state] = _combine_sets(left[row + state], right[row + state], disjoint)


@inlined
def _find_matching_sites(subtree: Lanes, left: Lanes, right: Lanes, row: int) -> Lanes:
    """Return a bit mask of the sites at which `subtree` adds no step between `left` and `right`, from `row` on."""
    disjoint, intersection = _find_disjoint_sites(left, right, row), broadcast(0)
    for state in range(_STATE_COUNT):
        intersection |= subtree[row + state] & _combine_sets(left[row + state], right[row + state], disjoint)
    return intersection


@compiled
def _count_added_steps(vector_count: int, subtree: Lanes, left: Lanes, right: Lanes) -> int:
    """Return the number of changes that `subtree` adds when it joins the edge between `left` and `right`."""
    steps = broadcast(0)
    for vector in range(vector_count):
        steps += count_ones(_find_matching_sites(subtree, left, right, vector * _STATE_COUNT) ^ -1)
    return int(sum_lanes(steps))


@compiled
def _get_far_sets(parsimony: Parsimony, half_edge: int) -> Lanes:
    """Return the sets of the node across the edge from `half_edge`."""
    return view_as_lanes(parsimony.sets[parsimony.tree.node[half_edge ^ 1]], np.int64)


@compiled
def _get_near_sets(parsimony: Parsimony, candidates: RegraftCandidates, candidate: int) -> Lanes:
    """Return the sets of the tree on the near side of `candidate`, without the pruned subtree."""
    return (
        view_as_lanes(parsimony.outer_sets[candidate], np.int64)
        if candidate > 1
        else _get_far_sets(parsimony, candidates.target[1 - candidate])
    )


@compiled
def _update_sets(parsimony: Parsimony) -> None:
    """Recompute the sets that are stale or not oriented toward the virtual root."""
    tree, orientation = parsimony.tree, parsimony.orientation
    invalidate_exchanged_nodes(orientation, tree)
    orient_to_virtual_root(orientation, tree)
    for index in range(orientation.pending_count - 1, -1, -1):
        half_edge = orientation.pending[index]
        left = tree.next[half_edge]
        _write_parent_sets(
            parsimony.vector_count,
            _get_far_sets(parsimony, half_edge ^ 1),
            _get_far_sets(parsimony, left),
            _get_far_sets(parsimony, tree.next[left]),
        )


@entry
def score_candidates(
    parsimony: Parsimony, candidates: RegraftCandidates, half_edge: int, max_count: int, max_extra_steps: float
) -> None:
    """Fill `candidates` for the subtree across `half_edge`, an internal half-edge of the virtual root's edge.

    The breadth-first search stops at `max_count` candidates. It does not pass a candidate whose score exceeds that of
    the current attachment edge by more than `max_extra_steps`.
    """
    _update_sets(parsimony)
    tree, vector_count, subtree, steps = (
        parsimony.tree,
        parsimony.vector_count,
        _get_far_sets(parsimony, half_edge),
        parsimony.added_steps,
    )
    reset_candidates(candidates, tree, half_edge)
    steps[0] = steps[1] = _count_added_steps(
        vector_count, subtree, _get_near_sets(parsimony, candidates, 0), _get_near_sets(parsimony, candidates, 1)
    )
    candidate = 0
    while candidate < candidates.count < max_count:
        if steps[candidate] <= steps[0] + max_extra_steps and expand_candidate(candidates, tree, candidate):
            near_sets = _get_near_sets(parsimony, candidates, candidate)
            for child in range(candidates.count - 2, candidates.count):
                outer_sets = _get_near_sets(parsimony, candidates, child)
                _write_parent_sets(
                    vector_count, outer_sets, near_sets, _get_far_sets(parsimony, candidates.target[child ^ 1])
                )
                steps[child] = _count_added_steps(
                    vector_count, subtree, outer_sets, _get_far_sets(parsimony, candidates.target[child])
                )
        candidate += 1
    parsimony.operation_count += candidates.count * (48 + 16 * vector_count)


@entry
def _count_edge_steps(parsimony: Parsimony, edge: int) -> float:
    """Return the number of changes that every most parsimonious reconstruction has on `edge`."""
    tree, virtual_root = parsimony.tree, parsimony.tree.virtual_root
    tree.virtual_root = 2 * edge
    _update_sets(parsimony)
    tree.virtual_root = virtual_root
    near, far = _get_far_sets(parsimony, 2 * edge), _get_far_sets(parsimony, 2 * edge + 1)
    return float(parsimony.private_steps[edge] + _count_added_steps(parsimony.vector_count, near, far, far))


@entry
def _count_no_steps(parsimony: Parsimony, edge: int) -> float:
    return 0.0


@compiled
def exclude_equivalent_candidates(parsimony: Parsimony, candidates: RegraftCandidates, half_edge: int) -> None:
    """Give the weight 0 to the scored candidates at which the subtree adds steps at the same sites as it does now.

    That is an equivalence relation, so the reverse move excludes the present position in the same cases.
    """
    steps, subtree = parsimony.added_steps, _get_far_sets(parsimony, half_edge)
    left, right = _get_near_sets(parsimony, candidates, 0), _get_near_sets(parsimony, candidates, 1)
    for candidate in range(2, candidates.count):
        if candidates.weight[candidate] > 0 and steps[candidate] == steps[0]:
            near, differences = _get_near_sets(parsimony, candidates, candidate), broadcast(0)
            far = _get_far_sets(parsimony, candidates.target[candidate])
            for row in range(0, parsimony.vector_count * _STATE_COUNT * (steps[0] > 0), _STATE_COUNT):
                matches = _find_matching_sites(subtree, near, far, row)
                differences |= matches ^ _find_matching_sites(subtree, left, right, row)
            candidates.weight[candidate] *= sum_lanes(count_ones(differences)) > 0
