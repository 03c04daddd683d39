"""The edges to which the subtree at the virtual root can be regrafted, in breadth-first order from its position."""

import numpy as np

from mcmcmc.jit import Struct, compiled
from mcmcmc.jit.arrays import Floats, Indices
from mcmcmc.tree.tree import Tree, has_same_constraint

MAX_CANDIDATES = 160
"""The limit on candidates for one regraft, which keeps its cost independent of the size of the tree."""


class RegraftCandidates(Struct):
    """Candidate k is the edge of half-edge `target[k]`, which is reached through half-edge `source[k]`.

    There are `count` candidates. Candidates 0 and 1 are both the current attachment edge, and each `weight` is relative
    to that position's.
    """

    target: Indices
    source: Indices
    weight: Floats
    count: int = 0


def make_regraft_candidates(tree: Tree) -> RegraftCandidates:
    target, source = np.zeros((2, tree.edge_count), np.int32)
    return RegraftCandidates(target=target, source=source, weight=np.ones(tree.edge_count))


@compiled
def reset_candidates(candidates: RegraftCandidates, tree: Tree, half_edge: int) -> None:
    """Restart `candidates` for the subtree across `half_edge`, an internal half-edge of the virtual root's edge."""
    for candidate in range(2):
        half_edge = tree.next[half_edge]
        candidates.target[candidate] = candidates.source[candidate] = half_edge
    candidates.count = 2


@compiled
def expand_candidate(candidates: RegraftCandidates, tree: Tree, candidate: int) -> bool:
    """Append the two edges beyond `candidate` and return True, or return False at a taxon or a constraint."""
    half_edge = candidates.target[candidate] ^ 1
    if not has_same_constraint(tree, candidates.source[candidate], half_edge):
        return False
    for child in range(candidates.count, candidates.count + 2):
        half_edge = tree.next[half_edge]
        candidates.target[child], candidates.source[child] = half_edge, candidates.source[candidate]
    candidates.count += 2
    return True


@compiled
def sum_weights(candidates: RegraftCandidates, excluded: int) -> float:
    """Sum the weights of the candidates from 2 on, except `excluded`.

    Subtracting the excluded weight from the total would lose precision where that weight dominates.
    """
    total = 0.0
    for candidate in range(2, candidates.count):
        total += candidates.weight[candidate] * (candidate != excluded)
    return total


@compiled
def draw_candidate(candidates: RegraftCandidates, no_move_weight: float, uniform_variate: float) -> tuple[int, float]:
    """Select a candidate by its weight, with the variate `uniform_variate`, and return its index and its probability.

    `no_move_weight` is the weight of leaving the subtree where it is. In that case the returned probability is 0.
    """
    total = no_move_weight + sum_weights(candidates, 0)
    remaining, candidate = total * uniform_variate - no_move_weight, 1
    while remaining >= 0 and candidate < candidates.count - 1:
        candidate += 1
        remaining -= candidates.weight[candidate]
    return candidate, candidates.weight[candidate] / total if candidate > 1 else 0.0


@compiled
def compute_edge_probability(candidates: RegraftCandidates, no_move_weight: float, edge: int) -> float:
    """Return the probability that `draw_candidate` selects `edge`, which is 0 if it is not a candidate."""
    for candidate in range(2, candidates.count):
        if candidates.target[candidate] >> 1 == edge:
            return float(candidates.weight[candidate] / (no_move_weight + sum_weights(candidates, 0)))
    return 0.0


@compiled
def compute_reverse_probability(candidates: RegraftCandidates, no_move_weight: float, candidate: int) -> float:
    """Return the probability of drawing the current attachment edge after a regraft to `candidate`.

    The candidates and the ratios of their weights must be the same from both positions.
    """
    return float(1 / (1 + no_move_weight * candidates.weight[candidate] + sum_weights(candidates, candidate)))
