"""The Metropolis-Hastings step, and the order in which a chain proposes its moves."""

import math

from mcmcmc.jit import Struct, compiled
from mcmcmc.jit.arrays import Floats, Integers2
from mcmcmc.jit.random import draw_index, should_accept
from mcmcmc.models.state import (
    State,
    compute_log_tilt_ratio,
    count_operations,
    evaluate_log_likelihood,
    evaluate_log_prior,
    finalize_proposal,
    has_edits,
    prepare_engines,
    update_split_index,
)
from mcmcmc.moves.move import PARENT_END, REJECT, WHOLE_TREE, Move
from mcmcmc.sampler.adaptation.edge_filter import get_uncertainty_threshold, should_propose
from mcmcmc.sampler.stepping_stone.reference import ReferenceDistribution
from mcmcmc.tree.tree import advance_virtual_root, is_internal, reverse_neighbor_order

PROPOSED, ACCEPTED, OPERATIONS = 0, 1, 2
_GOLDEN_RATIO_32_BITS = 0x9E3779B9
"""The fractional part of the golden ratio, times 2**32."""
MAX_RUNNING_SUM = 1e6
"""A log prior of larger magnitude is recomputed, since subtracting terms from it would leave mostly rounding error."""

_STEP_OPERATIONS = 500
"""The fixed cost of a step, in addition to its likelihood and parsimony."""
_REORDER_INTERVAL = 32
"""The steps between random reversals of a node's neighbor order, which determines the tour of the tree."""


class TemperatureLevel(Struct):
    """One level of the temperature ladder, with its own tuning of the `moves`.

    Its target is likelihood ** `power` * prior * (reference / prior) ** `reference_power`. `move_counts` is
    [move, PROPOSED or ACCEPTED or OPERATIONS], counted in this process.

    `references` has one item if the level is a stepping stone. `log_reference_ratio` is log(reference / prior) at the
    state that is being updated. A level that `is_reference_level` rejects trees with splits that the reference lacks.
    """

    power: float
    moves: list[Move]
    move_counts: Integers2
    references: list[ReferenceDistribution]
    reference_power: float = 0.0
    log_reference_ratio: float = 0.0
    is_reference_level: int = 0


@compiled
def take_step(state: State, level: TemperatureLevel, move_index: int, uncertainty_threshold: float) -> None:
    """Propose the move of `level` with `move_index`, and accept or reject it.

    `should_propose` compares `uncertainty_threshold` with the splits at the virtual root, before and after the move.
    """
    move = level.moves[move_index]
    # A time tree's regraft prepares the engines itself, once it has a candidate.
    if move.scope != PARENT_END and (move.scope != WHOLE_TREE or len(state.time_trees)):
        prepare_engines(state)
    initial_operation_count = count_operations(state)
    log_ratio = move.propose(state, move)
    if has_edits(state):
        update_split_index(state, False)
        if not should_propose(state, move, uncertainty_threshold):
            log_ratio = REJECT
        log_prior, accepted = evaluate_log_prior(state, abs(state.log_prior) > MAX_RUNNING_SUM), False
        log_ratio += log_prior - state.log_prior + compute_log_tilt_ratio(state, level.power)
        log_reference_ratio = level.log_reference_ratio
        if level.reference_power > 0 and math.isfinite(log_ratio):
            reference = level.references[0]
            log_reference_ratio = reference.compute_log_ratio(reference, state)
            log_ratio += (
                -math.inf
                if level.is_reference_level and reference.unsupported_split_count
                else level.reference_power * (log_reference_ratio - level.log_reference_ratio)
            )
        if math.isfinite(log_ratio):
            log_likelihood = evaluate_log_likelihood(state, False)
            accepted = should_accept(state.random, log_ratio + level.power * (log_likelihood - state.log_likelihood))
            if accepted:
                state.log_likelihood, state.log_prior, level.log_reference_ratio = (
                    log_likelihood,
                    log_prior,
                    log_reference_ratio,
                )
        finalize_proposal(state, accepted)
        if not move.counts_inner_steps:
            level.move_counts[move_index, PROPOSED] += 1
            level.move_counts[move_index, ACCEPTED] += accepted
    level.move_counts[move_index, OPERATIONS] += count_operations(state) - initial_operation_count + _STEP_OPERATIONS


@compiled
def run_steps(
    state: State,
    level: TemperatureLevel,
    cumulative_weights: Floats,
    uncertainty_threshold: float,
    first_step: int,
    end_step: int,
) -> None:
    """Take the steps numbered from `first_step` up to `end_step`, as the virtual root advances.

    Moves are selected from `cumulative_weights` by the golden-ratio sequence. That spaces each move evenly, never
    synchronizes with the virtual root's tour of the tree, and gives all chains the same moves between swaps.
    """
    tree = state.tree
    state.power = level.power
    for reference in level.references:
        level.log_reference_ratio = reference.compute_log_ratio(reference, state)
        if len(reference.trees):
            # The reference is as concentrated as the posterior, so guided moves must not be flattened by the power.
            state.power = 1.0
    threshold, threshold_end = uncertainty_threshold, first_step if len(state.time_trees) else end_step
    for step in range(first_step, end_step):
        if step == threshold_end:
            # A time tree's round has many tours of the tree, so each gets a threshold of its own.
            tour = step // (2 * tree.edge_count)
            threshold, threshold_end = get_uncertainty_threshold(tour), (tour + 1) * 2 * tree.edge_count
        quantile = ((step * _GOLDEN_RATIO_32_BITS) & 0xFFFFFFFF) / 2**32
        move_index = 0
        while quantile >= cumulative_weights[move_index]:
            move_index += 1
        if should_propose(state, level.moves[move_index], threshold):
            take_step(state, level, move_index, threshold)
        # An edge gets two steps, unless one draw from its fitted length distribution can replace them.
        if len(state.split_indices) or step % 2 == 0:
            advance_virtual_root(tree)
        if step % _REORDER_INTERVAL == 0:
            half_edge = draw_index(state.random, 2 * tree.edge_count)
            if is_internal(tree, half_edge):
                reverse_neighbor_order(tree, half_edge)
