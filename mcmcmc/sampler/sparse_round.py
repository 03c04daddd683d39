"""A round of the sparse engine, which consists only of subchains.

It draws a history, updates the substitution models given that history, draws each site's rate category, and runs the
mapped and fixed-length subchains. The engines then evaluate the likelihood, which gives both the sample's value and
what the next round's draw needs. No history outlives its round, so a checkpoint has none.
"""

from mcmcmc.jit import compiled, entry
from mcmcmc.likelihood.sparse.history import as_history
from mcmcmc.likelihood.sparse.history_draw import draw_categories, draw_mutations
from mcmcmc.models.state import State, count_operations, evaluate_log_likelihood, finalize_proposal
from mcmcmc.sampler.build import refresh_caches
from mcmcmc.sampler.step import OPERATIONS, TemperatureLevel, take_step
from mcmcmc.sampler.subchains import Subchain, Subchains, get_step_range, run_subchain


@compiled
def _run_model_subchain(subchain: Subchain, state: State, level: TemperatureLevel, round_number: int) -> None:
    state.log_likelihood = evaluate_log_likelihood(state, False)
    finalize_proposal(state, True)
    for sweep in range(round_number * subchain.sweep_count, (round_number + 1) * subchain.sweep_count):
        for position, move_index in enumerate(subchain.move_indices):
            first_step, end_step = get_step_range(subchain, position, sweep)
            for _ in range(end_step - first_step):
                take_step(state, level, move_index, 0.0)


@entry
def run_sparse_round(subchains: Subchains, state: State, level: TemperatureLevel, round_number: int) -> None:
    """The first move of the mapped subchain is charged for the draw and the evaluation."""
    history = as_history(state.mutation_maps[0])
    if history is None or history.has_failed:
        return
    history.operation_count = 0
    draw_mutations(history, state.random)
    if not history.has_failed:
        _run_model_subchain(subchains.site_models, state, level, round_number)
    draw_categories(history, state.random)
    if not history.has_failed:
        run_subchain(subchains.mapped, state, level, round_number, True)
        run_subchain(subchains.fixed_length, state, level, round_number, False)
    operation_count = history.operation_count - count_operations(state)
    refresh_caches(state)
    for move_index in subchains.mapped.move_indices[:1]:
        level.move_counts[move_index, OPERATIONS] += operation_count + count_operations(state)
