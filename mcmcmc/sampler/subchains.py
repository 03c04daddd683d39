"""Subchains: long sequences of cheap steps that end a time tree's round, and evaluate no likelihood engine.

The mapped subchain first draws a history of mutations (see `likelihood/mutation_map.py`). Its steps then sample from
the posterior given that history, which is finally discarded. Both parts leave the joint posterior of the state and the
history invariant. A heated likelihood has no such history, so only the cold chain runs this subchain.

The fixed-length subchain has the moves that keep the unrooted tree and its lengths, and so the likelihood.

The engines are recomputed once, after both. In a subchain the virtual root only selects the node that a move edits.
"""

import math
from collections.abc import Callable

from mcmcmc.jit import Struct, compiled, entry
from mcmcmc.jit.arrays import Floats, Indices
from mcmcmc.jit.random import should_accept
from mcmcmc.likelihood.mutation_map import compute_log_history_ratio, draw_mutation_map
from mcmcmc.models.parameters import finalize_parameters
from mcmcmc.models.state import State, compute_log_tilt_ratio, count_operations, evaluate_log_prior, prepare_engines
from mcmcmc.models.time.time_tree import is_uncorrelated
from mcmcmc.moves.move import REJECT
from mcmcmc.moves.time.mapped_rates import follow_durations
from mcmcmc.sampler.build import refresh_caches
from mcmcmc.sampler.step import ACCEPTED, MAX_RUNNING_SUM, OPERATIONS, PROPOSED, TemperatureLevel
from mcmcmc.tree.tree import commit_edits, rollback_edits

_STEP_OPERATIONS = 100


class Subchain(Struct):
    """The moves with `move_indices` alternate in `sweep_count` sweeps. Their `weights` are proposals per round."""

    move_indices: Indices
    weights: Floats
    sweep_count: int


class Subchains(Struct):
    """Only the sparse engine has moves in `site_models`; see `sparse_round.py`."""

    mapped: Subchain
    fixed_length: Subchain
    site_models: Subchain
    run: Callable[["Subchains", State, TemperatureLevel, int], None]


@compiled
def _finalize_step(state: State, accepted: bool) -> None:
    if not accepted:
        rollback_edits(state.tree)
    commit_edits(state.tree)
    finalize_parameters(state.parameters, accepted)
    for term in state.terms:
        term.finalize(term, accepted)
    for mutation_map in state.mutation_maps:
        if mutation_map.is_edited:
            mutation_map.finalize(mutation_map, accepted)


@compiled
def _take_step(state: State, level: TemperatureLevel, move_index: int, is_mapped: bool) -> None:
    """Propose the move of `level` with `move_index`, and accept or reject it without the engines."""
    move, time_tree, counts = level.moves[move_index], state.time_trees[0], level.move_counts[move_index]
    log_ratio = move.propose(state, move)
    if move.inner_step_count:
        state.log_prior = evaluate_log_prior(state, True)
        _finalize_step(state, True)
        counts[PROPOSED] += move.inner_step_count
        counts[ACCEPTED] += move.inner_accepted_count
        move.inner_step_count = move.inner_accepted_count = 0
        return
    has_history_edits = is_mapped and state.mutation_maps[0].is_edited
    if not (time_tree.dirty_count or time_tree.needs_full_update or state.parameters.is_edited or has_history_edits):
        return
    if is_mapped and is_uncorrelated(time_tree) and not has_history_edits:
        follow_durations(time_tree, state.mutation_maps[0])
    log_prior = evaluate_log_prior(state, abs(state.log_prior) > MAX_RUNNING_SUM) if log_ratio > REJECT else REJECT
    if is_mapped:
        log_ratio += compute_log_history_ratio(state.mutation_maps[0])
    log_ratio += log_prior - state.log_prior + compute_log_tilt_ratio(state, level.power)
    accepted = math.isfinite(log_ratio) and should_accept(state.random, log_ratio)
    if accepted:
        state.log_prior = log_prior
    _finalize_step(state, accepted)
    counts[PROPOSED] += 1
    counts[ACCEPTED] += accepted


@compiled
def get_step_range(subchain: Subchain, position: int, sweep: int) -> tuple[int, int]:
    """Return the numbers of the first step in `sweep` of the move at `position`, and of the first after it."""
    steps_per_sweep = subchain.weights[position] / subchain.sweep_count
    return int(sweep * steps_per_sweep), int((sweep + 1) * steps_per_sweep)


@compiled
def run_subchain(subchain: Subchain, state: State, level: TemperatureLevel, round_number: int, is_mapped: bool) -> None:
    """Take the steps of `subchain` in round `round_number`. Each move visits the nodes in order of index."""
    tree, nodes = state.tree, state.time_trees[0].nodes
    virtual_root = tree.virtual_root
    for sweep in range(round_number * subchain.sweep_count, (round_number + 1) * subchain.sweep_count):
        for position, move_index in enumerate(subchain.move_indices):
            first_step, end_step = get_step_range(subchain, position, sweep)
            initial_operation_count, node_index = count_operations(state), first_step % len(nodes)
            for _ in range(end_step - first_step):
                tree.virtual_root = 2 * nodes[node_index]
                _take_step(state, level, move_index, is_mapped)
                node_index = node_index + 1 if node_index + 1 < len(nodes) else 0
            level.move_counts[move_index, OPERATIONS] += (
                count_operations(state) - initial_operation_count + _STEP_OPERATIONS * (end_step - first_step)
            )
    tree.virtual_root = virtual_root


@entry
def run_subchains(subchains: Subchains, state: State, level: TemperatureLevel, round_number: int) -> None:
    """Run the subchains that apply at `level`. The first move of the last one is charged for what they share."""
    move_index, operation_count = -1, 0
    if len(subchains.mapped.move_indices) and level.power == 1:
        mutation_map = state.mutation_maps[0]
        prepare_engines(state)
        mutation_map.operation_count = 0
        if draw_mutation_map(mutation_map, state.random):
            run_subchain(subchains.mapped, state, level, round_number, True)
            move_index, operation_count = subchains.mapped.move_indices[0], mutation_map.operation_count
    if len(subchains.fixed_length.move_indices):
        run_subchain(subchains.fixed_length, state, level, round_number, False)
        move_index = subchains.fixed_length.move_indices[0]
    if move_index >= 0:
        operation_count -= count_operations(state)
        refresh_caches(state)
        level.move_counts[move_index, OPERATIONS] += operation_count + count_operations(state)
