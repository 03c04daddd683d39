"""Coordinate ascent of the site models' parameters at the start of a time tree's warm-up."""

import numpy as np
import pytest
from scenarios import SCENARIOS

from mcmcmc.models.parameters import ParameterLayout
from mcmcmc.sampler.adaptation.parameter_search import find_best_offsets, search_parameters
from mcmcmc.sampler.build import StateBuilder, get_state_variables, recompute_state
from mcmcmc.sampler.chain import Chain


def test_offsets_reach_the_mode_of_a_parabola_within_the_step_limit():
    modes = np.array([0.0, 0.07, -0.6, 5.0])
    assert find_best_offsets(lambda offsets: -900 * (offsets - modes) ** 2, 4) == pytest.approx([0, 0.07, -0.6, 1])


def test_offsets_never_lower_the_value_or_leave_the_support():
    def evaluate(offsets):
        return np.array([-abs(offsets[0] - 0.01), offsets[1] if offsets[1] < 0.1 else -np.inf])

    offsets = find_best_offsets(evaluate, 2)
    assert (evaluate(offsets) >= evaluate(np.zeros(2))).all()


def test_search_finds_equal_multipliers_for_identical_partitions_and_keeps_the_state_consistent():
    analysis = next(scenario for scenario in SCENARIOS if scenario.name == "multipliers-time").analysis
    builder, layout = StateBuilder(analysis), ParameterLayout(analysis.parameters)
    chain = Chain(builder, (0, 0), 32, builder.make_pools(32, 1), None)
    state = chain.state
    state.parameters.coordinates[layout.coordinates["multiplier"]] = 2.5, -2.5
    recompute_state(state)
    initial_log_likelihood = state.log_likelihood
    for _ in range(5):
        search_parameters(analysis, [chain])
    # The three partitions have the same 100 sites, and models that differ little.
    assert np.ptp(np.log(state.parameters.values[layout.values["multiplier"]])) < 0.5
    assert state.log_likelihood > initial_log_likelihood
    rebuilt = builder.build_state(get_state_variables(state), chain.stream, 32, builder.make_pools(32, 1))
    assert (state.log_likelihood, state.log_prior) == pytest.approx((rebuilt.log_likelihood, rebuilt.log_prior))
