"""A chain's cached time-tree prior equals a full recomputation, and resuming a run changes no sample."""

import numpy as np
import pytest
from invariance import make_split_table, take_steps
from resume_helpers import assert_resume_is_exact
from scenarios.dated import build_state_at, make_dated_analysis

from mcmcmc.sampler.adaptation.tuning import make_temperature_levels
from mcmcmc.sampler.build import StateBuilder, get_state_variables
from mcmcmc.sampler.build_moves import make_subchains
from mcmcmc.sampler.chain import Chain
from mcmcmc.sampler.plan import make_plan
from mcmcmc.sampler.step import ACCEPTED, PROPOSED
from mcmcmc.sampler.subchains import run_subchains
from mcmcmc.tree.split_index import reindex_splits

# Two fossils have the same age, as does a calibrated node.
AGES = {"t0": 1, "t4": 1, "t5": "uniform(0.2,1.5)", "t7": "0.5+exponential(1)", "t8": "uniform(0.1,4)"}
CLADES = [((1, 2, 3), 1), (range(6), "1+gamma(2,1)"), ((6, 7, 9), None)]
FOSSILIZED = {"tree_prior": "fossilized-birth-death", "ages": AGES, "priors": {"sampling": 0.3}}
SHIFTS = {"fossilization": [0.7], "turnover": [0.7, 2], "diversification": [1.2]}
MODELS = {
    "constant": {"tree_prior": "constant", "ages": AGES, "clock": "igr"},
    "exponential": {"tree_prior": "exponential", "ages": AGES, "clock": "tk02"},
    "skyline": {"tree_prior": "skyline", "ages": AGES},
    "skygrid": {"tree_prior": "skygrid", "ages": AGES, "clock": "lognormal"},
    "yule": {"tree_prior": "yule", "clock": "lognormal"},
    "diversity": {"tree_prior": "birth-death", "strategy": "diversity", "priors": {"sampling": 0.3}},
    "cluster": {"tree_prior": "birth-death", "strategy": "cluster", "priors": {"sampling": 0.3}},
    "uniform": {"tree_prior": "uniform", "ages": AGES, "clock": "tk02"},
    "fossils": FOSSILIZED | {"clock": "tk02", "shifts": SHIFTS},
    "fossils-diversity": FOSSILIZED | {"clock": "igr", "strategy": "diversity", "shifts": SHIFTS},
    "fossil-tips": FOSSILIZED | {"strategy": "fossiltip"},
}


@pytest.mark.parametrize("name", MODELS)
def test_cached_terms_and_likelihood_match_recomputation(name):
    analysis = make_dated_analysis(13, CLADES, sites=12, **MODELS[name])
    builder, plan, generator = StateBuilder(analysis), make_plan(analysis), np.random.default_rng(0)
    state, level = (
        Chain(builder, (0, 0), 64, builder.make_pools(64, 1), None).state,
        make_temperature_levels(plan, 25, None)[0],
    )
    state.split_indices[0].table = make_split_table(state.tree.taxon_count)
    reindex_splits(state.split_indices[0])
    time_tree, ancestor_count = state.time_trees[0], 0
    is_in_round = np.array([not move.target.subchain for move in plan.schedule])
    is_local = is_in_round & [move.target.is_local for move in plan.schedule]
    (subchains,) = make_subchains(plan)
    for batch in range(150):
        # A move of the whole tree recomputes every term, which would hide a stale one.
        counts = np.cumsum(is_local if batch % 3 else is_in_round)
        first = int(generator.integers(2**20))
        take_steps(state, level, counts / counts[-1], 0.0, first, first + 60)
        for round_number in range(0 if batch % 3 else 4):
            run_subchains(subchains, state, level, batch + round_number)
        recomputed = build_state_at(analysis, get_state_variables(state) | {"length": 0 * state.tree.length})
        assert np.array_equal(time_tree.terms, recomputed.time_trees[0].terms)
        assert time_tree.sums == pytest.approx(recomputed.time_trees[0].sums, rel=1e-10, abs=1e-8)
        assert state.log_prior == pytest.approx(recomputed.log_prior, rel=1e-10, abs=1e-8)
        assert state.log_likelihood == pytest.approx(recomputed.log_likelihood, rel=1e-10)
        ancestor_count += (time_tree.age[:13] == time_tree.age[state.tree.node[1:26:2]]).sum()
    assert (level.move_counts[:, ACCEPTED] > 0).all()
    assert (level.move_counts[is_local, ACCEPTED] < level.move_counts[is_local, PROPOSED]).all()
    assert (ancestor_count > 0) == name.startswith("fossils")


@pytest.mark.parametrize("name", MODELS)
def test_resume_and_placement_reproduce_samples(name):
    assert_resume_is_exact(make_dated_analysis(10, CLADES, sites=12, **MODELS[name]))
