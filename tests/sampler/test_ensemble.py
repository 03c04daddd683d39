"""Samples depend only on the analysis and the seed."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from analysis_helpers import make_alignment, make_analysis, simulate_dna
from resume_helpers import assert_resume_is_exact, run_segment

from mcmcmc.errors import InputError
from mcmcmc.jit.random import RandomStream
from mcmcmc.likelihood.dense import layout
from mcmcmc.likelihood.shards import SiteShard
from mcmcmc.run.stages import extend_warmup, make_exploring_stage, make_retuning_stage, make_search_stage
from mcmcmc.sampler.adaptation.stage import make_first_stage
from mcmcmc.sampler.build import StateBuilder
from mcmcmc.sampler.chain import Chain
from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan
from mcmcmc.sampler.starting import choose_starting_variables
from mcmcmc.tree.tree import make_tree

ANALYSIS = make_analysis(simulate_dna(10, 80), "GTR+G4", seed=5)
PLAN = make_plan(ANALYSIS)


def test_resume_with_any_placement_reproduces_samples():
    assert_resume_is_exact(ANALYSIS)


def test_every_kind_of_stage_is_reproduced_with_any_placement():
    round_length = PLAN.swap_interval
    stages = [make_first_stage(PLAN.warmup, are_heated_chains_idle=True)]
    stages.append(extend_warmup(stages[-1], round_length))
    stages.append(make_retuning_stage(stages[-1], stages[-1].end, 24 * round_length, round_length))
    stages.append(make_search_stage(stages, stages[-1].end + 5 * round_length, round_length, ""))
    stages.append(make_exploring_stage(stages[-1], stages[-1].end + 3 * round_length, round_length, ""))
    retuning = make_retuning_stage(stages[-1], stages[-1].end + 9 * round_length, 40 * round_length, round_length)
    stages.append(replace(retuning, heating_boost=1))
    end_generations = [*(stage.start for stage in stages[1:]), stages[-1].end + 10 * round_length]

    expected = actual = None
    for stage, end_generation in zip(stages, end_generations, strict=True):
        expected_draws, expected = run_segment(ANALYSIS, [range(4)], expected, end_generation, stage)
        midpoint = (stage.start + stage.end) // 2 + 7
        first_draws, actual = run_segment(ANALYSIS, [range(1), range(1, 4)], actual, midpoint, stage)
        last_draws, actual = run_segment(ANALYSIS, [range(3), range(3, 4)], actual, end_generation, stage)
        assert np.array_equal(np.concatenate([first_draws.values, last_draws.values]), expected_draws.values)
        assert all(np.array_equal(actual[key], array) for key, array in expected.items())
    assert len(expected_draws.values) == (end_generations[-1] - stages[-1].start) // round_length


def test_overwriting_partials_reproduces_samples_from_spare_buffers(monkeypatch):
    analysis = make_analysis(simulate_dna(20, 80), "HKY+G4")
    end_generation = make_plan(analysis).warmup + 3000
    expected_draws = run_segment(analysis, [range(4)], None, end_generation)[0]
    monkeypatch.setattr(layout, "_MAX_SPARE_BYTES", 0)
    assert len(build_ensembles(analysis, {0: range(4)})[0].chains[0].state.engines[0].pool.free_buffers) < 5 * 18
    assert np.array_equal(run_segment(analysis, [range(4)], None, end_generation)[0].values, expected_draws.values)


@pytest.mark.parametrize("model", ["GTR+I+G4", "JC+ASC"])
@pytest.mark.parametrize("float_bits", [32, 64])
def test_shard_log_likelihoods_sum_exactly(model, float_bits):
    codes = simulate_dna(12, 5000, 0.3).codes
    analysis = make_analysis(make_alignment(np.ascontiguousarray(codes[:, np.ptp(codes, axis=0) > 0])), model)

    def compute_log_likelihood(shard):
        builder = StateBuilder(analysis, shard)
        return Chain(builder, (0, 0), float_bits, builder.make_pools(float_bits, 1), None).state.log_likelihood

    for shard_count in (2, 3, 40):
        shard_values = [compute_log_likelihood(SiteShard(index, shard_count)) for index in range(shard_count)]
        assert np.count_nonzero(shard_values) >= min(shard_count, 5)
        assert sum(shard_values) == sum(reversed(shard_values)) == compute_log_likelihood(SiteShard())


def test_starting_trees_differ_and_are_near_the_true_tree():
    alignment = simulate_dna(60, 1000, 0.03)
    true_splits = reference.list_splits(reference.draw_random_tree(60, np.random.default_rng(0)))
    analysis = make_analysis(alignment, "JC", chains=1)
    ensembles = build_ensembles(analysis, {run: range(1) for run in range(4)})
    starting_trees = [ensemble.chains[0].state.tree for ensemble in ensembles.values()]
    starting_splits = [list_tree_splits(tree) for tree in starting_trees]
    assert len(set(starting_splits)) == 4
    assert all(len(splits & true_splits) > 0.7 * len(true_splits) for splits in starting_splits)


def test_perturbed_starts_vary_even_with_decisive_data():
    # Two splits have 1,000 and 990 sites. The margin exceeds the noise on the scores, but not that of a subset.
    alignment = make_alignment(np.repeat(np.uint8([[0, 0], [0, 1], [1, 0], [1, 1]]), [1000, 990], axis=1))
    builder = StateBuilder(make_analysis(alignment, "JC"))

    def count_topologies(is_perturbed):
        starts = [choose_starting_variables(builder, RandomStream(seed), is_perturbed) for seed in range(30)]
        trees = [make_tree(start["node"], start["next"], start["length"]) for start in starts]
        return len(set(map(list_tree_splits, trees)))

    assert (count_topologies(False), count_topologies(True)) == (1, 2)


def test_perturbed_time_trees_start_from_several_roots():
    builder = StateBuilder(make_analysis(simulate_dna(8, 5000), "JC", tree_prior="yule", clock_rate=1))

    def count_rooted_trees(is_perturbed):
        starts = [choose_starting_variables(builder, RandomStream(seed), is_perturbed) for seed in range(30)]
        return len({list_tree_splits(make_tree(start["node"], start["next"], start["length"])) for start in starts})

    assert count_rooted_trees(True) > count_rooted_trees(False)


def list_tree_splits(tree):
    def list_taxa_beyond(half_edge):
        opposite = half_edge ^ 1
        if tree.node[opposite] < tree.taxon_count:
            return {int(tree.node[opposite])}
        return list_taxa_beyond(tree.next[opposite]) | list_taxa_beyond(tree.next[tree.next[opposite]])

    sides = (list_taxa_beyond(half_edge) for half_edge in range(2 * tree.taxon_count, 2 * tree.edge_count))
    return frozenset(frozenset(side) for side in sides if 0 not in side)


def test_heat_setting_is_the_lowest_power():
    analysis = make_analysis(simulate_dna(10, 80), "JC", heat=0.3)
    ensemble = build_ensembles(analysis, {0: range(4)})[0]
    ensemble.advance_to(30 * PLAN.warmup, PLAN.swap_interval)
    statistics = ensemble.get_statistics()
    assert statistics["powers"][0] == 1
    assert statistics["powers"][-1] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("weights", "message"), [({"teleport": 1}, "no move named"), ({"nni": 0, "local-spr": 0}, "the topology")]
)
def test_unusable_move_weights_are_refused(weights, message):
    with pytest.raises(InputError, match=message):
        make_plan(make_analysis(ANALYSIS.alignment, "JC", move_weights=weights))
