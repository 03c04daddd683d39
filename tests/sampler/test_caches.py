"""A chain's incrementally updated caches equal a recomputation from scratch."""

import dataclasses

import numpy as np
import pytest
from analysis_helpers import make_alignment, make_analysis, simulate_dna
from invariance import make_proposal_table, make_random_clade_table
from scenarios.time_trees import make_positive_parameter, make_time_analysis

from mcmcmc.characters.alphabet import PROTEIN
from mcmcmc.errors import RunError
from mcmcmc.jit import entry
from mcmcmc.models.state import State
from mcmcmc.sampler.adaptation.tuning import make_temperature_levels
from mcmcmc.sampler.build import StateBuilder
from mcmcmc.sampler.chain import Chain
from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan
from mcmcmc.sampler.step import ACCEPTED, PROPOSED, TemperatureLevel, take_step
from mcmcmc.spec.analysis import Distribution, Parameter, TimeModel, TreePrior
from mcmcmc.tree.split_index import reindex_splits


@entry
def take_one_step(state: State, level: TemperatureLevel, index: int) -> None:
    take_step(state, level, index, 0.0)


def install_proposal_table(state, proposal_table):
    state.split_indices[0].table = proposal_table
    reindex_splits(state.split_indices[0])


def make_two_partition_analysis(alignment):
    first, second = (make_analysis(alignment, model).partitions[0] for model in ("GTR+I+G4", "K80"))
    first = dataclasses.replace(first, name="first", patterns=alignment.compress_sites(slice(0, None, 2)))
    model = dataclasses.replace(second.model, frequencies=first.model.frequencies)
    second = dataclasses.replace(
        second, name="second", patterns=alignment.compress_sites(slice(1, None, 2)), model=model
    )
    analysis = make_analysis(alignment, "JC", branch_prior="gamma-dirichlet(2,1,0.7,2)")
    return dataclasses.replace(analysis, partitions=(first, second))


def make_sparse_protein_analysis():
    """Each gene is in few taxa, so moves create and remove subtrees that are all gaps."""
    generator = np.random.default_rng(0)
    codes = np.where(generator.random((10, 48)) < 0.1, generator.integers(20, size=(10, 48)), np.arange(48) % 20)
    codes[np.repeat(generator.random((10, 3)) < 0.6, 16, axis=1)] = PROTEIN.missing_code
    return make_analysis(make_alignment(codes, PROTEIN), "LG+G4")


@pytest.mark.parametrize(
    "analysis", [make_two_partition_analysis(simulate_dna(10, 40, 0.2)), make_sparse_protein_analysis()]
)
def test_caches_match_recomputation_after_accepted_and_rejected_moves(analysis):
    builder, plan, generator = StateBuilder(analysis), make_plan(analysis), np.random.default_rng(0)
    pools, level = builder.make_pools(64, 2), make_temperature_levels(plan, 25, None)[0]
    chains = [Chain(builder, (0, index), 64, pools, None) for index in range(2)]
    # A heated level accepts the largest moves often enough for their commits to be tested.
    proposal_table, level.power = make_proposal_table(10), 0.3
    for chain in chains:
        chain.state.power = level.power
        install_proposal_table(chain.state, proposal_table)
        chain.state.split_indices[0].clades = make_random_clade_table(10)
    for step_index in range(6000):
        chain = chains[step_index // 7 % 2]
        state, tree = chain.state, chain.state.tree
        if generator.random() < 0.5:
            tree.virtual_root = generator.integers(2 * tree.edge_count)
        take_one_step(state, level, generator.integers(len(plan.schedule)))
        # A stale partial from a rejected move would change the likelihood of a later accepted move.
        if step_index % 9 == 0:
            rebuilt_state = Chain(
                builder, (), 64, builder.make_pools(64, 1), {**chain.make_checkpoint(), "float_bits": np.array(0)}
            ).state
            assert state.log_likelihood == pytest.approx(rebuilt_state.log_likelihood, rel=1e-12)
            assert state.log_prior == pytest.approx(rebuilt_state.log_prior, abs=1e-10)
            for compared_state in (state, rebuilt_state):
                compared_state.parsimony.score_candidates(
                    compared_state.parsimony, compared_state.regraft_candidates, tree.virtual_root | 1, 99, 999
                )
            assert np.array_equal(
                *(
                    compared_state.parsimony.added_steps[: compared_state.regraft_candidates.count]
                    for compared_state in (state, rebuilt_state)
                )
            )
            install_proposal_table(rebuilt_state, proposal_table)
            for field in ("keys", "rows", "scales"):
                assert np.array_equal(
                    getattr(state.split_indices[0], field), getattr(rebuilt_state.split_indices[0], field)
                )
    assert (level.move_counts[:, ACCEPTED] > 0).all()
    assert (level.move_counts[:, ACCEPTED] < level.move_counts[:, PROPOSED]).all()
    assert all(pool.free_count == 8 for pool in pools)


def test_self_check_raises_on_wrong_running_likelihood():
    chain = build_ensembles(make_analysis(simulate_dna(6, 50), "JC"), {0: range(4)})[0].chains[0]
    assert chain.verify_state()
    chain.state.log_likelihood += 0.1
    with pytest.raises(RunError, match="self-check"):
        chain.verify_state()


def test_run_switches_to_float64_when_float32_error_is_too_large():
    analysis = make_analysis(simulate_dna(5, 2_000_000), "HKY+G4", float_bits=32)
    ensemble, plan = build_ensembles(analysis, {0: range(4)})[0], make_plan(analysis)
    assert ensemble.get_statistics()["float_bits"] == 32
    ensemble.advance_to(plan.warmup, plan.swap_interval)
    assert ensemble.get_statistics()["float_bits"] == 64


@pytest.mark.parametrize("seed", range(4))
def test_wide_growth_prior_gives_moderate_starting_log_prior(seed):
    growth = Parameter("growth", ("growth",), "real", Distribution("laplace", (0, 1)))
    prior = TreePrior(
        "exponential", {"size": (make_positive_parameter("size", "lognormal", 10, 2),), "growth": (growth,)}
    )
    tip_ages = tuple(Distribution("fixed", (age,)) for age in np.linspace(0, 50_000, 12))
    analysis = make_time_analysis(
        TimeModel(tip_ages, prior, make_positive_parameter("clock_rate", "lognormal", -12, 2))
    )
    ensemble = build_ensembles(dataclasses.replace(analysis, seed=seed), {0: range(4)})[0]
    assert all(-1000 < chain.state.log_prior < 0 for chain in ensemble.chains)
