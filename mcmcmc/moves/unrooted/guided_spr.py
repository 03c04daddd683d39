"""Subtree prune and regraft (SPR) at the virtual root, to an edge that is drawn by its parsimony score.

Each parsimony step is treated as a cost of 2 * rate in log likelihood. The reliability of parsimony varies, so the rate
is redrawn for each proposal. The move then draws a score limit, which is the present score plus an exponential
tolerance with that rate. The eligible candidates are those within the limit that can be reached without passing far
above it. That set is the same from each of its members, so one search serves both directions unless it was truncated.

A candidate has the weight exp(-rate * extra steps). The reverse move must draw the same score limit, which multiplies
the Hastings ratio by exp(rate * extra steps). Leaving the subtree in place has the weight 1 / `step_size`, so a subtree
with only poor candidates seldom costs a likelihood evaluation.
"""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.random import draw_uniform
from mcmcmc.models.state import State
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.unrooted.regraft import get_moving_half_edge, regraft_with_lengths
from mcmcmc.tree.regraft_candidates import (
    MAX_CANDIDATES,
    compute_edge_probability,
    compute_reverse_probability,
    draw_candidate,
    sum_weights,
)
from mcmcmc.tree.tree import get_remaining_half_edge

_MIN_STEP_COST, _STEP_COST_RANGE = 0.35, 4.0
_SEARCH_MARGIN = 1.2
"""How far the path to a candidate may exceed the score limit, in multiples of the mean tolerance."""
_MAX_UNROOTED_CANDIDATES = 1024
"""Enough to cross a polytomy of hundreds of taxa. Elsewhere the score limit ends the search long before."""
_MAX_LOG_WEIGHT = 300.0
"""Keeps sums of weights finite. Near this cap, the weights seen from two positions are no longer proportional."""


@compiled
def draw_parsimony_tolerance(state: State) -> tuple[float, float]:
    """Draw the rate, per parsimony step, and the tolerance, in parsimony steps."""
    rate = max(state.power, 0.01) * _MIN_STEP_COST * _STEP_COST_RANGE ** draw_uniform(state.random) / 2
    return rate, -math.log(1 - draw_uniform(state.random)) / rate


@compiled
def weight_by_parsimony(state: State, half_edge: int, rate: float, tolerance: float) -> None:
    """Fill and weight the regraft candidates for the subtree across `half_edge`.

    A candidate that costs more than `tolerance` extra steps has weight 0. The others have exp(-`rate` * extra steps).
    """
    parsimony, candidates = state.parsimony, state.regraft_candidates
    max_count = MAX_CANDIDATES if len(state.time_trees) else _MAX_UNROOTED_CANDIDATES
    parsimony.score_candidates(parsimony, candidates, half_edge, max_count, tolerance + _SEARCH_MARGIN / rate)
    for candidate in range(2, candidates.count):
        extra_steps = parsimony.added_steps[candidate] - parsimony.added_steps[0]
        candidates.weight[candidate] = (
            math.exp(min(-rate * extra_steps, _MAX_LOG_WEIGHT)) if extra_steps <= tolerance else 0.0
        )


@compiled
def regraft_by_parsimony(state: State, move: Move, half_edge: int) -> float:
    """Move the node of `half_edge`, which is internal and on the virtual root's edge. Return the log Hastings ratio."""
    candidates, steps = state.regraft_candidates, state.parsimony.added_steps
    rate, tolerance = draw_parsimony_tolerance(state)
    weight_by_parsimony(state, half_edge, rate, tolerance)
    candidate, forward_probability = draw_candidate(candidates, 1 / move.step_size, draw_uniform(state.random))
    if forward_probability == 0:
        return REJECT
    origin, extra_steps = (
        get_remaining_half_edge(state.tree, candidates.source[candidate]),
        steps[candidate] - steps[0],
    )
    log_jacobian = regraft_with_lengths(state, candidates.source[candidate], candidates.target[candidate])
    if candidates.count < _MAX_UNROOTED_CANDIDATES and sum_weights(candidates, 0) < math.exp(_MAX_LOG_WEIGHT / 2):
        reverse_probability = compute_reverse_probability(candidates, 1 / move.step_size, candidate)
    else:
        weight_by_parsimony(state, half_edge, rate, tolerance - extra_steps)
        reverse_probability = compute_edge_probability(candidates, 1 / move.step_size, origin >> 1)
    return math.log(reverse_probability / forward_probability) + rate * extra_steps + log_jacobian


@entry
def propose_guided_spr(state: State, move: Move) -> float:
    return regraft_by_parsimony(state, move, get_moving_half_edge(state.tree))
