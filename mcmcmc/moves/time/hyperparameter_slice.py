"""Slice sampling (Neal 2003) of one coordinate of a parameter on which the likelihood does not depend.

The interval is found by a bounded number of steps outward, and the new value by shrinking it. The update is reversible
with respect to the prior, so its Hastings ratio cancels the prior ratio and it is always accepted.
"""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.random import draw_index, draw_uniform
from mcmcmc.models.parameters import apply_coordinates
from mcmcmc.models.state import State, evaluate_log_prior
from mcmcmc.moves.move import REJECT, Move

_MAX_STEPS = 8
_MAX_SHRINKS = 40


@compiled
def _evaluate_log_density(state: State, move: Move, coordinate: float) -> float:
    """Set the coordinate of `move` to `coordinate`, and return its log prior density, up to a constant.

    This can be repeated within one proposal, because a time tree recomputes all its prior terms when a parameter
    changes.
    """
    parameters = state.parameters
    parameters.coordinates[move.coordinates[0]] = coordinate
    apply_coordinates(parameters)
    log_density = evaluate_log_prior(state, False)
    for log_jacobian in parameters.log_jacobians:
        log_density += log_jacobian
    return log_density


@entry
def slice_sample_hyperparameter(state: State, move: Move) -> float:
    start, width = state.parameters.coordinates[move.coordinates[0]], 4 * move.cholesky_factor[0, 0]
    slice_level = state.log_prior + math.log(1 - draw_uniform(state.random))
    for log_jacobian in state.parameters.log_jacobians:
        slice_level += log_jacobian
    low = start - width * draw_uniform(state.random)
    high, left_step_count = low + width, draw_index(state.random, _MAX_STEPS)
    for _ in range(left_step_count):
        if not _evaluate_log_density(state, move, low) > slice_level:
            break
        low -= width
    for _ in range(_MAX_STEPS - 1 - left_step_count):
        if not _evaluate_log_density(state, move, high) > slice_level:
            break
        high += width
    for _ in range(_MAX_SHRINKS):
        candidate = low + (high - low) * draw_uniform(state.random)
        if _evaluate_log_density(state, move, candidate) > slice_level:
            return state.log_prior - evaluate_log_prior(state, False)
        low, high = (candidate, high) if candidate < start else (low, candidate)
    return REJECT
