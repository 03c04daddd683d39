"""The subchains of a time tree. `test_invariance.py` tests the moves in them."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from invariance import take_subchain_steps
from scenarios import SCENARIOS
from scenarios.dated import make_dated_analysis

from mcmcmc.jit import compiled, entry
from mcmcmc.likelihood.mutation_map import uses_mutation_mapping
from mcmcmc.models.state import State
from mcmcmc.moves.move import FIXED_LENGTH_SUBCHAIN, MAPPED_SUBCHAIN, Move
from mcmcmc.moves.time.polytomy import propose_polytomy_regraft
from mcmcmc.moves.time.root_position import propose_reroot
from mcmcmc.sampler.adaptation.tuning import make_temperature_levels
from mcmcmc.sampler.build import StateBuilder, recompute_state
from mcmcmc.sampler.build_moves import make_subchains
from mcmcmc.sampler.chain import Chain
from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan
from mcmcmc.sampler.step import ACCEPTED

AGES = {"t0": 1, "t4": "uniform(0.2,1.5)", "t5": "uniform(0.1,2)"}


@pytest.mark.parametrize("clock", ["lognormal", "igr"])
def test_fixed_length_subchain_keeps_the_likelihood(clock):
    analysis = make_dated_analysis(
        8, tree_prior="fossilized-birth-death", ages=AGES, priors={"sampling": 0.3}, clock=clock
    )
    builder, plan = StateBuilder(analysis), make_plan(analysis)
    state, level = (
        Chain(builder, (0, 0), 64, builder.make_pools(64, 1), None).state,
        make_temperature_levels(plan, 9, None)[0],
    )
    subchain, log_likelihood = make_subchains(plan)[0].fixed_length, state.log_likelihood
    for index in range(300):
        take_subchain_steps(subchain, state, level, index, False)
        recompute_state(state)
        assert state.log_likelihood == pytest.approx(log_likelihood, rel=1e-9)
    assert (level.move_counts[subchain.move_indices, ACCEPTED] > 0).all()


def test_mapped_analysis_keeps_its_sites_in_one_shard():
    analysis = make_dated_analysis(60, sites=1100, tree_prior="constant", ages=AGES)
    plan = make_plan(analysis)
    assert uses_mutation_mapping(analysis)
    assert plan.max_shard_count == 1 < plan.engine_factory.max_shard_count


def test_tilt_of_heated_chains_leaves_the_cold_chain_exact():
    """Without data the tilt alone drives the swaps, and the clock's deviation must keep its exponential(3) prior."""
    analysis = make_dated_analysis(
        8, tree_prior="constant", ages=AGES, clock="lognormal", priors={"population_size": 1}
    )
    analysis = replace(analysis, prior_only=True, chain_count=3, heat=0.2)
    plan, ensemble = make_plan(analysis), build_ensembles(analysis, {0: range(3)})[0]
    draws = ensemble.advance_to(plan.warmup + 4000 * plan.swap_interval, plan.swap_interval)
    deviations = draws.values[:, [column.name for column in plan.columns].index("clock_deviation")]
    assert abs(deviations.mean() - 1 / 3) < 4.5 * reference.compute_batch_means_error(deviations)
    assert 0.2 < np.mean(ensemble.get_statistics()["swap_rates"]) < 0.8


call_polytomy_regraft, call_reroot = (compiled(move.function) for move in (propose_polytomy_regraft, propose_reroot))


@entry
def propose_polytomy_regraft_with_scaled_ratio(state: State, move: Move) -> float:
    return 0.5 * call_polytomy_regraft(state, move)


@entry
def propose_reroot_with_jacobian_of_rates(state: State, move: Move) -> float:
    """The variables are log rates, so the Jacobian of the rates themselves is wrong."""
    log_ratio, time_tree = call_reroot(state, move), state.time_trees[0]
    for node in time_tree.nodes:
        log_ratio += time_tree.log_rate[node] - time_tree.stored_log_rate[node]
    return log_ratio


@pytest.mark.parametrize(
    ("name", "subchain", "incorrect_move"),
    [
        ("polytomy-regraft", MAPPED_SUBCHAIN, propose_polytomy_regraft_with_scaled_ratio),
        ("reroot", FIXED_LENGTH_SUBCHAIN, propose_reroot_with_jacobian_of_rates),
    ],
)
def test_wrong_hastings_ratio_is_detected(name, subchain, incorrect_move):
    scenario = next(scenario for scenario in SCENARIOS if ("reroot", FIXED_LENGTH_SUBCHAIN) in scenario.move_keys)
    assert not scenario.is_invariant(name, incorrect_move, subchain), scenario.scores.round(1)
