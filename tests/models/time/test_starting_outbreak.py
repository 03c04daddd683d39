"""The steps of the sparse engine's start: placement, polytomies, ages and population sizes."""

import numpy as np
import pytest
from scipy.optimize import minimize

from mcmcmc import api
from mcmcmc.characters.alphabet import DNA
from mcmcmc.characters.sparse_matrix import SparseMatrix
from mcmcmc.config.loading import load_analysis
from mcmcmc.models.time.starting_clock import fit_ages
from mcmcmc.models.time.starting_outbreak import make_outbreak_start
from mcmcmc.models.time.starting_sizes import fit_coalescent
from mcmcmc.models.tree_priors.simulation import simulate_coalescent
from mcmcmc.spec.analysis import TreePrior
from mcmcmc.tree.constraints import list_clades
from mcmcmc.tree.placement import place_taxa
from mcmcmc.tree.polytomies import contract_branches, resolve_polytomies


def simulate_growing_tree(tip_ages, size, growth_rate, rng):
    def advance_age(age, intensity, _):
        return np.log(np.exp(growth_rate * age) + intensity * size * growth_rate) / growth_rate

    return simulate_coalescent(tip_ages.tolist(), advance_age, rng)


def place_sequences(codes, weights, seed):
    """Return the parents and mutation counts of a binary placement tree of `codes`, whose reference is all A."""
    rng, matrix = np.random.default_rng(seed), SparseMatrix.from_rows(codes, np.zeros(codes.shape[1], np.uint8))
    return resolve_polytomies(*place_taxa(matrix, weights, rng), np.zeros(len(codes)), 1, 1, rng)[:2]


@pytest.mark.parametrize("seed", range(5))
def test_placement_recovers_a_perfect_phylogeny(seed):
    rng = np.random.default_rng(seed)
    tree = simulate_growing_tree(np.zeros(60), 1, 1, rng)
    clades = [clade for clade in list_clades(tree.parents) if len(clade) < 30]
    marked_clades = [clades[index] for index in rng.integers(len(clades), size=80)]
    codes = np.array([[taxon in clade for clade in marked_clades] for taxon in range(60)], np.uint8)
    weights = rng.integers(1, 4, size=80)
    parents, counts = place_sequences(codes, weights, seed)
    assert counts.sum() == weights.sum()
    assert set(marked_clades) <= set(list_clades(parents))


@pytest.mark.parametrize("seed", range(10))
def test_missing_data_cost_no_mutation(seed):
    sequences = ["AAAAAA", "AAAAAC", "CCAAAA", "CCGGAA", "NNNGAA", "NNGGTA"]
    codes = np.array([[DNA.symbols.index(letter) for letter in sequence] for sequence in sequences], np.uint8)
    # Long stretches of missing data make the last two taxa come last.
    codes = np.hstack([codes, np.repeat(np.array([[0], [0], [0], [0], [14], [14]], np.uint8), 1000, axis=1)])
    parents, counts = place_sequences(codes, np.ones(codes.shape[1], np.int64), seed)
    assert counts.sum() == 6
    assert {3, 4, 5} in list_clades(parents)


def test_contraction_imposes_clades_and_keeps_the_others():
    # ((((0,1),2),3),((4,5),6)), with one mutation on every branch but that above (4,5).
    parents = np.array([7, 7, 8, 9, 10, 10, 11, 8, 9, 12, 11, 12], np.int32)
    counts, rng = np.array([1.0] * 10 + [0, 1]), np.random.default_rng(0)

    def resolve_with_clades(clades):
        new_parents, new_counts, _ = resolve_polytomies(
            *contract_branches(parents, counts, clades), np.zeros(7), 1, 1, rng
        )
        return set(list_clades(new_parents)), new_counts.sum()

    clades, mutation_count = resolve_with_clades([{5, 6}])
    assert clades == {*map(frozenset, ({0, 1}, {0, 1, 2}, {0, 1, 2, 3}, {5, 6}, {4, 5, 6}))}
    assert mutation_count == 11
    clades, _ = resolve_with_clades([{3, 6}, {3, 4, 6}])
    assert clades >= {*map(frozenset, ({0, 1}, {0, 1, 2}, {3, 6}, {3, 4, 6}))}


def test_fitted_ages_are_those_of_a_general_optimizer():
    rng = np.random.default_rng(1)
    tree = simulate_growing_tree(rng.random(8), 1, 1, rng)
    counts = rng.poisson(2, 14).astype(float)

    def compute_cost(log_margins):
        ages = np.append(tree.ages[:8], np.zeros(7))
        for node in range(8, 15):
            ages[node] = ages[:-1][tree.parents == node].max() + np.exp(log_margins[node - 8])
        return compute_age_cost(ages)

    def compute_age_cost(ages):
        durations = ages[tree.parents] - ages[:-1]
        return (5 * durations - (counts + 0.5) * np.log(durations)).sum()

    ages = fit_ages(tree.parents, counts, tree.ages, 5)
    np.testing.assert_array_equal(ages[:8], tree.ages[:8])
    assert compute_age_cost(ages) == pytest.approx(minimize(compute_cost, np.zeros(7)).fun, abs=0.01)


def test_fitted_sizes_follow_exponential_growth():
    rng = np.random.default_rng(2)
    ages = simulate_growing_tree(rng.exponential(0.1, 2000), 5, 8, rng).ages
    values = fit_coalescent(TreePrior("exponential", {"size": (), "growth": ()}), ages, np.zeros(0))
    # The ages of the coalescences have a standard deviation near 0.13, so the growth rate's standard error is 0.17.
    assert values["growth"] == pytest.approx(8, abs=0.7)
    assert np.log(values["size"] / 5) == pytest.approx(0, abs=0.2)
    boundaries = (0.1, 0.15, 0.2, 0.25, 5.0)
    sizes = fit_coalescent(TreePrior("skygrid", times={"size": boundaries}), ages, np.zeros(0))["size"]
    # Each of these cells has over 150 coalescences. The last cell is empty, and borrows from the one before.
    assert np.log(sizes[1:4]) == pytest.approx(np.log(5) - 8 * np.array([0.125, 0.175, 0.225]), abs=4 / 150**0.5)
    assert 0 < sizes[-1] < sizes[3]


def test_the_start_of_a_simulated_outbreak_is_near_the_truth_and_varies(tmp_path):
    ages = np.random.default_rng(3).uniform(0, 0.8, 300)
    (tmp_path / "ages.csv").write_text("taxon,age\n" + "".join(f"t{index},{age}\n" for index, age in enumerate(ages)))
    (tmp_path / "truth.toml").write_text(
        '[time]\ntree_prior = "exponential"\nclock_rate = 1e-3\npriors = {population_size = 20, growth_rate = 6}'
    )
    options = {"dates": tmp_path / "ages.csv", "tree_prior": "exponential"}
    truth = api.simulate(tmp_path / "genomes.maple", config=tmp_path / "truth.toml", sites=30_000, seed=3, **options)
    # The alignment is large enough for the simulation to draw only the sites that may change.
    variable_count = (truth.alignment.codes != truth.alignment.codes[0]).any(axis=0).sum()
    expected_count = -30_000 * np.expm1(-truth.tree.lengths.sum())
    assert variable_count == pytest.approx(expected_count, abs=4 * expected_count**0.5)

    analysis = load_analysis(tmp_path / "genomes.maple", model="HKY", engine="sparse", **options).analysis
    starts = [make_outbreak_start(analysis, [], np.random.default_rng(seed)) for seed in range(4)]
    assert len({start.node_ages[-1] for start in starts}) == 4
    for start in starts:
        assert 1 / 1.5 < start.initial_values["clock_rate"] / 1e-3 < 1.5
        assert 1 / 1.5 < start.initial_values["growth_rate"][0] / 6 < 1.5
        assert 1 / 1.5 < start.node_ages[-1] / truth.parameters["root_age"] < 1.5
    assert "codes" not in vars(analysis.alignment) | vars(analysis.partitions[0].patterns)
