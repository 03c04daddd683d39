"""The split statistics of warm-up, and the adaptation that follows from them."""

import numpy as np
import pytest
import reference
from analysis_helpers import make_alignment, make_analysis

from mcmcmc.sampler.adaptation.move_weights import MAX_HEATED_CHAIN_PERIOD, choose_heated_chain_period
from mcmcmc.sampler.adaptation.split_statistics import SplitStatistics
from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan

POWERS = np.array([1, 0.8, 0.6, 0.45])
CERTAIN, COMMON, RARE = 11, 22, 33


def simulate_split_statistics(change_probabilities):
    """Return the statistics of trees with two edges: a certain split, and one that alternates between two forms.

    `change_probabilities` is the probability of such a change in one round, for all temperature levels or for each.
    """
    generator, statistics = np.random.default_rng(0), SplitStatistics()
    is_rare = np.array([False, False, True, True])
    for _ in range(24):
        warmup_trees = np.zeros((12, 4, 2, 5))
        for round_trees in warmup_trees:
            is_rare = is_rare ^ (generator.random(4) < change_probabilities)
            round_trees[:, 0, 0], round_trees[:, 1, 0] = CERTAIN, np.where(is_rare, RARE, COMMON)
            round_trees[:, :, 3], round_trees[:, :, 4] = (
                generator.normal([0.5, 0.2], 0.01, (4, 2)) ** 3,
                np.arange(4)[:, np.newaxis],
            )
        statistics.add_trees(warmup_trees)
    return statistics


def test_proposal_table_has_uncertainty_and_length_of_each_split():
    table = simulate_split_statistics(0.5).build_proposal_table()
    certain, common = (table.keys.tolist().index(key) for key in (CERTAIN, COMMON))
    assert table.split_uncertainty[certain] == pytest.approx(0, abs=1e-6) and table.split_uncertainty[common] > 1
    # About 300 effective trees give a mean to 0.0006, and a deviation to 4%.
    assert table.scale[[certain, common]] ** 2 == pytest.approx([0.5, 0.2], abs=0.003)
    assert table.deviation[certain] == pytest.approx(0.01, rel=0.2)


def test_heated_chains_skip_rounds_unless_only_they_cross_modes():
    assert choose_heated_chain_period(simulate_split_statistics(0.4), POWERS) == MAX_HEATED_CHAIN_PERIOD
    assert choose_heated_chain_period(simulate_split_statistics([0, 0.005, 0.02, 0.05]), POWERS) == 1


def simulate_decisive_alignment():
    """Every branch has about 300 changes. A short branch would leave a second topology, which needs heated chains."""
    generator, frequencies = np.random.default_rng(0), np.full(4, 0.25)
    parents, matrix = reference.draw_random_tree(8, generator), reference.make_rate_matrix(1, frequencies)
    lengths = np.full(len(parents), 0.1)
    return make_alignment(reference.simulate_sites(parents, lengths, matrix, frequencies, np.ones(3000), generator))


def run_past_warmup(analysis):
    plan = make_plan(analysis)
    ensemble = build_ensembles(analysis, {0: range(plan.chains)})[0]
    draws = ensemble.advance_to(plan.warmup + 400 * plan.swap_interval, plan.swap_interval)
    return draws, ensemble.get_statistics()


def test_certain_edges_get_fewer_but_some_proposals():
    def count_proposals(alignment, **options):
        _, statistics = run_past_warmup(make_analysis(alignment, "JC", **options))
        return {move["name"]: move["proposed"] for move in statistics["moves"]}

    generator = np.random.default_rng(0)
    decisive_counts = count_proposals(simulate_decisive_alignment())
    uninformative_counts = count_proposals(make_alignment(generator.integers(4, size=(8, 3)).astype(np.uint8)))
    assert 0 < decisive_counts["nni"] < uninformative_counts["nni"] / 4
    assert 0 < decisive_counts["fitted-length"] < uninformative_counts["fitted-length"] / 2


@pytest.mark.parametrize(("options", "skips_rounds"), [({}, True), ({"heat": 0.5}, False), ({"chains": 4}, False)])
def test_explicit_heat_or_chains_disables_round_skipping(options, skips_rounds):
    decisive_alignment = simulate_decisive_alignment()
    assert (run_past_warmup(make_analysis(decisive_alignment, "JC", **options))[1]["rest"] > 1) == skips_rounds


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{"chains": 1}, {"chains": 2}, {"prior_only": True}])
@pytest.mark.parametrize("taxon_count", [4, 7])
def test_identical_sequences_give_several_topologies(taxon_count, options):
    draws, _ = run_past_warmup(make_analysis(make_alignment(np.zeros((taxon_count, 50), np.uint8)), "HKY", **options))
    assert np.isfinite(draws.values).all()
    assert len(np.unique(draws.trees.parents, axis=0)) >= 3
