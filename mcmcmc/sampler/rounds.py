"""The compiled loop of one run: each chain takes its steps, adjacent levels swap, and the cold chain is sampled."""

import math

from mcmcmc.jit import Struct, compiled, entry
from mcmcmc.jit.arrays import Floats, Floats2, Floats3, Floats4, Indices
from mcmcmc.jit.random import Random, draw_uniform
from mcmcmc.models.clocks.heating import compute_tilt
from mcmcmc.models.state import State
from mcmcmc.sampler.adaptation.edge_filter import get_uncertainty_threshold
from mcmcmc.sampler.adaptation.split_statistics import record_tree
from mcmcmc.sampler.record import SampleBuffer, record_sample
from mcmcmc.sampler.step import TemperatureLevel, run_steps
from mcmcmc.sampler.subchains import Subchains
from mcmcmc.tree.tree import compute_tree_length

_NOT_YET_COLD, _FROM_HOTTEST, _FROM_COLD = 0, 1, 2
"""The values of `RunState.replica_directions`: the end of the ladder that a chain visited last."""
LOG_LIKELIHOOD, LOG_REFERENCE_RATIO, UNSUPPORTED_SPLITS = 0, 1, 2


class RunState(Struct):
    """The state of one run. `states` are this process's chains, from index `first_chain` on.

    `level_by_chain` and `chain_by_level` are inverse permutations. Heated levels follow `cold_level`, and any
    stepping-stone levels precede it. A round is `swap_interval` generations. Samples are spaced from generation
    `warmup`. Heated chains run and swap in only one of every `heated_chain_period` rounds. The moves are selected by
    `warmup_cumulative_weights` up to generation `stage_end`, where adaptation ends, and then by `cumulative_weights`.

    `swap_terms` is [chain, LOG_LIKELIHOOD or LOG_REFERENCE_RATIO or UNSUPPORTED_SPLITS], and the first excludes any
    tilt of the clock. `swap_sums[level]` is the sum
    of the acceptance probabilities of `swap_counts[level]` swaps with the next level. `replica_directions` serves to
    count round trips between the cold and the hottest level.

    `trace` is [round from `trace_start` on, chain, column], and its columns are the parameter coordinates, the log tree
    length and the power. `warmup_trees` records the last rounds of each window. These two arrays, `sample_buffer` and
    the levels' move counts cover only this process's chains. The other fields are the same in every process of the run.
    """

    states: list[State]
    first_chain: int
    levels: list[TemperatureLevel]
    warmup_cumulative_weights: Floats
    cumulative_weights: Floats
    level_by_chain: Indices
    chain_by_level: Indices
    random: Random
    swap_interval: int
    steps_per_generation: int
    warmup: int = 0
    stage_end: int = 0
    cold_level: int
    heated_chain_period: int = 1
    generation: int = 0
    is_swap_due: int = 0

    swap_terms: Floats2
    swap_sums: Floats
    swap_counts: Floats
    replica_directions: Indices
    round_trip_count: int = 0
    trace: Floats3
    trace_start: int = 0
    rounds_per_window: int = 1
    warmup_trees: Floats4
    sample_buffer: SampleBuffer
    subchains: list[Subchains]


@compiled
def _compute_log_level_ratio(run_state: RunState, level_index: int, chain: int) -> float:
    """Return the log of the next level's unnormalized density over that of `level_index`, at the state of `chain`."""
    level, next_level, swap_terms = (
        run_state.levels[level_index],
        run_state.levels[level_index + 1],
        run_state.swap_terms[chain],
    )
    if level.is_reference_level and swap_terms[UNSUPPORTED_SPLITS] > 0:
        return math.inf
    return float(
        (next_level.power - level.power) * swap_terms[LOG_LIKELIHOOD]
        + (next_level.reference_power - level.reference_power) * swap_terms[LOG_REFERENCE_RATIO]
    )


@compiled
def _swap_levels(run_state: RunState) -> None:
    """Propose swaps between adjacent levels, and count round trips.

    Even and odd pairs alternate, so that a chain keeps its direction along the ladder (Syed et al. 2022).
    """
    hottest_level = len(run_state.levels) - 1
    for level_index in range(
        run_state.generation // (run_state.swap_interval * run_state.heated_chain_period) % 2, hottest_level, 2
    ):
        lower_chain, upper_chain = run_state.chain_by_level[level_index], run_state.chain_by_level[level_index + 1]
        gap = run_state.levels[level_index].power - run_state.levels[level_index + 1].power
        log_acceptance = gap * (
            run_state.swap_terms[upper_chain, LOG_LIKELIHOOD] - run_state.swap_terms[lower_chain, LOG_LIKELIHOOD]
        )
        if level_index < run_state.cold_level:
            log_acceptance = _compute_log_level_ratio(run_state, level_index, lower_chain) - _compute_log_level_ratio(
                run_state, level_index, upper_chain
            )
        acceptance = math.exp(min(0.0, log_acceptance))
        run_state.swap_sums[level_index] += acceptance
        run_state.swap_counts[level_index] += 1
        if draw_uniform(run_state.random) < acceptance:
            run_state.chain_by_level[level_index], run_state.chain_by_level[level_index + 1] = upper_chain, lower_chain
            run_state.level_by_chain[upper_chain], run_state.level_by_chain[lower_chain] = level_index, level_index + 1
    if hottest_level > run_state.cold_level:
        cold_chain, hottest_chain = (
            run_state.chain_by_level[run_state.cold_level],
            run_state.chain_by_level[hottest_level],
        )
        run_state.round_trip_count += run_state.replica_directions[cold_chain] == _FROM_HOTTEST
        run_state.replica_directions[cold_chain] = _FROM_COLD
        if run_state.replica_directions[hottest_chain] != _NOT_YET_COLD:
            run_state.replica_directions[hottest_chain] = _FROM_HOTTEST


@compiled
def _record_round(run_state: RunState) -> None:
    """Write the trace of the local chains during adaptation, and a sample of the cold chain if one is due.

    With stepping stones, a sample ends with the log level ratios at the lower and upper level of each bridge.
    """
    for offset, state in enumerate(run_state.states):
        level_index = run_state.level_by_chain[run_state.first_chain + offset]
        if run_state.generation <= run_state.stage_end:
            round_index = run_state.generation // run_state.swap_interval - 1
            row = run_state.trace[round_index - run_state.trace_start, run_state.first_chain + offset]
            for index, coordinate in enumerate(state.parameters.coordinates):
                row[index] = coordinate
            row[len(row) - 2], row[len(row) - 1] = math.log(compute_tree_length(state.tree, 0)), state.power
        if (
            level_index == run_state.cold_level
            and (run_state.generation - run_state.warmup) % run_state.sample_buffer.interval == 0
        ):
            record_sample(run_state.sample_buffer, state, run_state.generation)
            row = run_state.sample_buffer.values[run_state.sample_buffer.sample_count - 1]
            for column in range(2 * run_state.cold_level):
                row[len(row) - 2 * run_state.cold_level + column] = _compute_log_level_ratio(
                    run_state, column // 2, run_state.chain_by_level[(column + 1) // 2]
                )


@compiled
def _advance_chain(run_state: RunState, state: State, chain: int, end: int) -> None:
    """Advance `chain` to generation `end`, which is within the present round, and write its swap terms."""
    level, swap_terms = run_state.levels[run_state.level_by_chain[chain]], run_state.swap_terms[chain]
    if level.is_reference_level and run_state.generation % run_state.swap_interval == 0:
        level.references[0].draw_state(level.references[0], state)
    round_number = run_state.generation // run_state.swap_interval + 1
    period = run_state.heated_chain_period if run_state.level_by_chain[chain] > run_state.cold_level else 1
    if round_number % period == 0:
        cumulative_weights = (
            run_state.warmup_cumulative_weights if end <= run_state.stage_end else run_state.cumulative_weights
        )
        run_steps(
            state,
            level,
            cumulative_weights,
            get_uncertainty_threshold(round_number // period),
            run_state.generation * run_state.steps_per_generation,
            end * run_state.steps_per_generation,
        )
        if len(run_state.subchains) and end % run_state.swap_interval == 0:
            run_state.subchains[0].run(run_state.subchains[0], state, level, round_number // period)
    if end <= run_state.stage_end and end % run_state.swap_interval == 0:
        rounds_left_in_window = (run_state.stage_end - end) // run_state.swap_interval % run_state.rounds_per_window
        record_index = len(run_state.warmup_trees) - 1 - rounds_left_in_window
        for split_index in state.split_indices:
            if record_index >= 0:
                record_tree(split_index, run_state.level_by_chain[chain], run_state.warmup_trees[record_index, chain])
    swap_terms[LOG_LIKELIHOOD] = state.log_likelihood
    for time_tree in state.time_trees:
        swap_terms[LOG_LIKELIHOOD] -= compute_tilt(time_tree, state.parameters.values)
    # A heated chain also needs its reference ratio, since the swap may bring it to the cold level.
    for reference in run_state.levels[0].references:
        swap_terms[LOG_REFERENCE_RATIO] = reference.compute_log_ratio(reference, state)
        swap_terms[UNSUPPORTED_SPLITS] = reference.unsupported_split_count


@entry
def run_rounds(run_state: RunState, end_generation: int) -> bool:
    """Run to `end_generation`, and return False.

    A process that holds only some of the chains instead returns True before each swap. The caller must then sum
    `swap_terms` over the processes of the run, and call this again.
    """
    while True:
        if run_state.is_swap_due:
            if run_state.generation % (run_state.swap_interval * run_state.heated_chain_period) == 0:
                _swap_levels(run_state)
            _record_round(run_state)
        run_state.is_swap_due = 0
        if run_state.generation >= end_generation:
            return False
        end = min(end_generation, (run_state.generation // run_state.swap_interval + 1) * run_state.swap_interval)
        for chain in range(len(run_state.levels)):
            for term in range(UNSUPPORTED_SPLITS + 1):
                run_state.swap_terms[chain, term] = 0.0
        for offset, state in enumerate(run_state.states):
            _advance_chain(run_state, state, run_state.first_chain + offset, end)
        run_state.generation = end
        run_state.is_swap_due = end % run_state.swap_interval == 0
        if end % (run_state.swap_interval * run_state.heated_chain_period) == 0 and len(run_state.states) < len(
            run_state.levels
        ):
            return True
