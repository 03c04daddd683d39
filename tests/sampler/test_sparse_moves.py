"""The sparse engine's moves preserve the posterior, and keep the history consistent with the data."""

import numpy as np
import pytest
from invariance import load_point, make_untuned_level
from scenarios.outbreaks import SCENARIOS, WrappedMove

from mcmcmc.errors import RunError
from mcmcmc.jit import entry
from mcmcmc.jit.structs import make_downcast
from mcmcmc.models.state import State
from mcmcmc.moves.move import MAPPED_SUBCHAIN, NO_SUBCHAIN, Move
from mcmcmc.sampler.build_moves import make_subchains
from mcmcmc.sampler.plan import make_plan
from mcmcmc.sampler.sparse_round import run_sparse_round

CASES = [(scenario, *key) for scenario in SCENARIOS for key in (*scenario.move_keys, (None, NO_SUBCHAIN))]
as_wrapped_move = make_downcast(WrappedMove)


@pytest.mark.parametrize(
    ("scenario", "move", "subchain"),
    CASES,
    ids=[f"{scenario.name}-{move or 'all'}-{subchain}" for scenario, move, subchain in CASES],
)
def test_invariance(scenario, move, subchain):
    assert scenario.is_invariant(move, subchain=subchain), scenario.scores.round(1)


@entry
def propose_with_halved_ratio(state: State, move: Move) -> float:
    return 0.5 * as_wrapped_move(move).original(state, move)


@entry
def propose_with_scaled_exposures(state: State, move: Move) -> float:
    """A sweep makes its own decisions, so its error is planted in what it reads."""
    exposures = state.mutation_maps[0].exposures
    for edge in range(len(exposures)):
        exposures[edge] *= 1.5
    log_ratio = as_wrapped_move(move).original(state, move)
    for edge in range(len(exposures)):
        exposures[edge] /= 1.5
    return log_ratio


@pytest.mark.parametrize(
    ("name", "incorrect_move"),
    [
        ("mutation-regraft", propose_with_halved_ratio),
        ("root-mutation", propose_with_halved_ratio),
        ("coalescent-sweep", propose_with_scaled_exposures),
        ("size-and-growth", propose_with_halved_ratio),
        ("upper-ages", propose_with_halved_ratio),
    ],
)
def test_wrong_ratio_is_detected(name, incorrect_move):
    assert not SCENARIOS[0].is_invariant(name, incorrect_move, MAPPED_SUBCHAIN), SCENARIOS[0].scores.round(1)


def replay_history(state, site):
    """Return the state of `site` at each node, and its contribution to each edge's exposure."""
    (history,), (time_tree,) = state.mutation_maps, state.time_trees
    exit_rates = -np.diag(history.rate_matrices[history.matrix_indices[site]])
    states, exposures = {state.tree.edge_count: history.root_states[site]}, np.zeros(state.tree.edge_count)
    mutations = np.flatnonzero(history.sites[: history.mutation_count] == site)
    for node in sorted(time_tree.nodes, key=lambda node: (-time_tree.age[node], -node)):
        states[node] = states[state.tree.node[2 * node + 1]]
        exposures[node] = exit_rates[states[node]]
        for mutation in sorted(mutations[history.edges[mutations] == node], key=history.positions.__getitem__):
            assert history.start_states[mutation] == states[node] != history.end_states[mutation]
            change = exit_rates[history.end_states[mutation]] - exit_rates[states[node]]
            exposures[node] += (1 - history.positions[mutation]) * change
            states[node] = history.end_states[mutation]
    return states, exposures


def get_column_masks(columns, source_index, taxon_count):
    masks, end = np.zeros(taxon_count, int), columns.change_starts[list(columns.source_indices).index(source_index) + 1]
    for taxon, mask in zip(columns.change_taxa[:end], columns.change_masks[:end], strict=True):
        masks[taxon] = mask
    return masks


@pytest.mark.parametrize("scenario", [SCENARIOS[0], SCENARIOS[-1]], ids=lambda scenario: scenario.name)
def test_edited_history_fits_the_data_and_its_summaries(scenario):
    plan, state = make_plan(scenario.analysis), scenario.state
    level, (subchains,), (history,) = make_untuned_level(plan), make_subchains(plan), state.mutation_maps
    subchains.mapped.weights[:], nodes, saturated_count = 100, state.time_trees[0].nodes, 0
    # The fixed-length subchain runs after the history is discarded.
    subchains.fixed_length.weights[:] = 0
    for point, state.engines[0].pruning.columns, history.ambiguities in scenario.replicates[:100]:
        load_point(state, point)
        run_sparse_round(subchains, state, level, 0)
        if history.has_failed:
            history.has_failed, saturated_count = 0, saturated_count + 1
            continue
        unmutated_exposures = history.exposures.copy()
        for site in range(history.site_count):
            states, exposures = replay_history(state, site)
            masks = get_column_masks(state.engines[0].pruning.columns, history.columns[site], plan.taxon_count)
            assert all(mask >> states[taxon] & 1 for taxon, mask in enumerate(masks))
            unmutated_exposures -= exposures
        assert np.ptp(unmutated_exposures[nodes]) < 1e-9
        edges = history.edges[: history.mutation_count]
        assert (np.bincount(edges[edges >= 0], minlength=len(history.counts)) == history.counts).all()
    assert saturated_count < 5


def test_saturated_branch_is_an_error():
    scenario = SCENARIOS[0]
    plan, state = make_plan(scenario.analysis), scenario.state
    point, state.engines[0].pruning.columns, state.mutation_maps[0].ambiguities = scenario.replicates[0]
    load_point(state, point | {"age": 1e4 * point["age"]})
    run_sparse_round(make_subchains(plan)[0], state, make_untuned_level(plan), 0)
    with pytest.raises(RunError, match="--engine dense"):
        state.mutation_maps[0].raise_if_failed()
    state.mutation_maps[0].has_failed = 0
