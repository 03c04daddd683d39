"""Marginal likelihood estimates, compared with values that are computed without the sampler."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from analysis_helpers import make_alignment, make_analysis, simulate_dna
from scipy import signal, special, stats

from mcmcmc.postprocess.evidence.bridge_sampling import PooledEstimate, RunEstimate, estimate_marginal_likelihood
from mcmcmc.postprocess.evidence.results import MarginalLikelihood
from mcmcmc.postprocess.evidence.stopping_rule import assess_estimate
from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan
from mcmcmc.sampler.stepping_stone.design import samples_trees_from_prior

# A standard error has at least 12 degrees of freedom.
CRITICAL_T = stats.t(12).isf(1e-4 / 2)
PRIOR_MASS_ERROR = 0.004
"""The standard error to which the log mass of a time tree's prior is estimated."""


def run_and_estimate(analysis, round_count=1000):
    analysis = replace(analysis, evidence=True)
    plan = make_plan(analysis)
    end, runs = plan.warmup + round_count * plan.swap_interval, dict.fromkeys(range(4), range(plan.chains))
    draws = [ensemble.advance_to(end, plan.swap_interval) for ensemble in build_ensembles(analysis, runs).values()]
    return estimate_marginal_likelihood([run_draws.values[:, -2 * plan.bridge_count :] for run_draws in draws])


def assert_near(estimate, expected, expected_error=0.0):
    assert estimate.within_error < 0.06
    assert abs(estimate.value - expected) < CRITICAL_T * np.hypot(estimate.within_error, expected_error)


def compute_likelihoods(alignment, parents, lengths, kappa=1.0):
    """Return likelihoods under K80. `lengths` has an array for each branch, and these are broadcast together."""
    patterns, weights = np.unique(alignment.codes, axis=1, return_counts=True)
    partials, kappa = dict(enumerate(np.eye(4)[patterns])), np.asarray(kappa)[..., None, None]
    for node, parent in enumerate(parents):
        time, partial = np.asarray(lengths[node])[..., None, None] / (kappa + 2), partials[node]
        mean, class_mean = partial.mean(axis=-1, keepdims=True), (partial + np.roll(partial, 2, axis=-1)) / 2
        propagated = (
            mean + np.exp(-4 * time) * (class_mean - mean) + np.exp(-2 * (kappa + 1) * time) * (partial - class_mean)
        )
        partials[parent] = partials.get(parent, 1) * propagated
    return np.exp(np.log(partials[len(parents)].mean(axis=-1)) @ weights)


def make_exponential_grid(rate, dimension_count, point_count):
    """Return Gauss-Legendre nodes for independent exponential variables, and the products of their weights."""
    nodes, weights = special.roots_sh_legendre(point_count)
    axes = np.meshgrid(*[-np.log1p(-nodes) / rate] * dimension_count, indexing="ij", sparse=True)
    return axes, np.prod(np.meshgrid(*[weights] * dimension_count, indexing="ij"), axis=0)


def test_three_taxa_with_a_free_parameter():
    alignment, (lengths, weights) = simulate_dna(3, 40), make_exponential_grid(10, 3, 20)
    proportions, proportion_weights = special.roots_sh_legendre(20)
    integrals = [
        (compute_likelihoods(alignment, [3, 3, 3], lengths, proportion / (1 - proportion)) * weights).sum()
        for proportion in proportions
    ]
    estimate = run_and_estimate(make_analysis(alignment, "K80", branch_prior="exponential(10)"))
    assert_near(estimate, np.log(proportion_weights @ integrals))


@pytest.mark.parametrize("constraints", [{}, {"pair": {"taxa": ["t0", "t2"]}}], ids=["free", "constrained"])
def test_four_taxa(constraints):
    alignment, (lengths, weights) = simulate_dna(4, 16, seed=2), make_exponential_grid(10, 5, 9)
    trees = [[4, 5, 4, 5, 5], [4, 4, 5, 5, 5], [4, 5, 5, 4, 5]][: 1 if constraints else 3]
    integrals = [(compute_likelihoods(alignment, parents, lengths) * weights).sum() for parents in trees]
    estimate = run_and_estimate(make_analysis(alignment, "JC", branch_prior="exponential(10)", constraints=constraints))
    assert_near(estimate, np.log(np.mean(integrals)))


@pytest.mark.parametrize("calibration", [None, "uniform(0.02,0.08)"])
def test_time_tree_prior_is_normalized_with_any_calibration(calibration):
    """Under the coalescent the pair joins at the rate 3 / N, and the root follows at the rate 1 / N."""
    alignment, size, ((first, second), weights) = simulate_dna(3, 40), 0.2, make_exponential_grid(1, 2, 60)
    first, second, trees = first * size / 3, second * size, [(0, 1, 2), (0, 2, 1), (1, 2, 0)]
    if calibration:
        nodes, node_weights = special.roots_sh_legendre(60)
        first, trees = 0.02 + 0.06 * nodes[:, None], trees[:1]
        weights = np.outer(node_weights * np.exp(-3 * first[:, 0] / size), node_weights)
    integrals = [
        np.average(
            compute_likelihoods(alignment, [3, 3, 3], [first + 2 * second * (tip == outgroup) for tip in range(3)]),
            None,
            weights,
        )
        for *_, outgroup in trees
    ]
    time = {"tree_prior": "constant", "clock_rate": 1, "priors": {"population_size": size}}
    constraints = {"pair": {"taxa": ["t0", "t1"], "age": calibration}} if calibration else {}
    assert_near(
        run_and_estimate(make_analysis(alignment, "JC", time=time, constraints=constraints)), np.log(np.mean(integrals))
    )


def simulate_coalescent_trees(tip_ages, sizes, generator):
    """Return the parents [draw, node] and ages [draw, node] of one coalescent tree for each of the `sizes`.

    Each pair of lineages draws a waiting time from when both exist, and the earliest pair coalesces.
    """
    tip_count, draws = len(tip_ages), np.arange(len(sizes))
    ages = np.full((len(sizes), 2 * tip_count - 1), np.inf)
    ages[:, :tip_count], parents, last_ages = tip_ages, np.zeros((len(sizes), 2 * tip_count - 2), int), 0 * sizes
    start_ages, pairs = ages.copy(), np.array(np.triu_indices(2 * tip_count - 2, 1))
    for node in range(tip_count, 2 * tip_count - 1):
        pair_ages = np.maximum(start_ages[:, pairs].max(axis=1), last_ages[:, None])
        pair_ages += sizes[:, None] * generator.exponential(size=pair_ages.shape)
        ages[:, node] = start_ages[:, node] = last_ages = pair_ages.min(axis=1)
        children = pairs[:, pair_ages.argmin(axis=1)]
        parents[draws, children], start_ages[draws, children] = node, np.inf
    return parents, ages


def test_dated_time_tree_against_quadrature():
    """Taxon 2 is sampled at the age 1. The other two coalesce before that, or else any pair does at the rate 3 / N."""
    alignment, size, ((first, second, clock_rate), weights) = simulate_dna(3, 40), 2, make_exponential_grid(1, 3, 40)
    early_probability = -np.expm1(-1 / size)
    early_age = -size * np.log1p(early_probability * np.expm1(-first))
    cases = [(early_probability, 2, early_age, 1 + size * second)]
    cases += [
        ((1 - early_probability) / 3, outgroup, 1 + size * first / 3, 1 + size * (first / 3 + second))
        for outgroup in range(3)
    ]
    integral = 0
    for probability, outgroup, pair_age, root_age in cases:
        durations = [(2 * root_age - pair_age if tip == outgroup else pair_age) - (tip == 2) for tip in range(3)]
        lengths = [duration * clock_rate / 20 for duration in durations]
        integral += probability * (compute_likelihoods(alignment, [3, 3, 3], lengths) * weights).sum()
    time = {"tree_prior": "constant", "clock_rate": "exponential(20)", "priors": {"population_size": size}}
    assert_near(run_and_estimate(make_analysis(alignment, "JC", time=time | {"ages": {"t2": 1}})), np.log(integral))


def test_relaxed_time_tree_against_the_mean_likelihood_of_prior_draws():
    alignment, generator, draw_count = simulate_dna(4, 16, seed=2), np.random.default_rng(0), 100_000
    sizes, clock_rates = generator.lognormal([[0], [-3]], 0.5, (2, draw_count))
    deviations = generator.exponential(0.5, (draw_count, 1))
    rates = clock_rates[:, None] * generator.lognormal(-(deviations**2) / 2, deviations, (draw_count, 6))
    parents, ages = simulate_coalescent_trees([0, 0, 0.5, 1], sizes, generator)
    lengths, likelihoods = rates * (np.take_along_axis(ages, parents, 1) - ages[:, :-1]), np.zeros(draw_count)
    topologies, topology_indices = np.unique(parents, axis=0, return_inverse=True)
    for index, topology in enumerate(topologies):
        has_topology = topology_indices.ravel() == index
        likelihoods[has_topology] = compute_likelihoods(alignment, topology, lengths[has_topology].T)
    time = {
        "tree_prior": "constant",
        "clock": "lognormal",
        "clock_rate": "lognormal(-3,0.5)",
        "ages": {"t2": 0.5, "t3": 1},
        "priors": {"population_size": "lognormal(0,0.5)", "clock_deviation": "exponential(2)"},
    }
    estimate = run_and_estimate(make_analysis(alignment, "JC", time=time))
    assert_near(estimate, np.log(likelihoods.mean()), stats.sem(likelihoods) / likelihoods.mean())


def test_calibrated_yule_tree_against_quadrature():
    """With three taxa, the Yule density of the ages is proportional to exp(-rate * (2 * root's + pair's))."""
    alignment, (nodes, node_weights) = simulate_dna(3, 40), special.roots_sh_legendre(60)
    root_age = 0.05 + 0.25 * nodes[:, None]
    pair_age = 0.02 + (root_age - 0.02) * nodes
    weights = np.outer(node_weights, node_weights) * (root_age - 0.02) * np.exp(-8 * (2 * root_age + pair_age))
    likelihoods = compute_likelihoods(alignment, [3, 3, 3], [pair_age, pair_age, 2 * root_age - pair_age])
    time = {"tree_prior": "yule", "clock_rate": 1, "root_age": "uniform(0.05,0.3)", "priors": {"diversification": 8}}
    constraints = {"pair": {"taxa": ["t0", "t1"], "age": "0.02+exponential(15)"}}
    analysis = make_analysis(alignment, "JC", time=time, constraints=constraints)
    assert not samples_trees_from_prior(analysis)
    expected = np.log(np.average(likelihoods, None, weights * np.exp(-15 * pair_age)))
    assert_near(run_and_estimate(analysis), expected, PRIOR_MASS_ERROR)


UNCERTAIN_AGES = {"t1": 0.3, "t2": "uniform(0.1,1)", "t3": "normal(0.2,0.3)"}
SPECIES_PRIORS = {"diversification": "lognormal(0,0.5)"}
PAIR, TRIPLE, QUADRUPLE = ({"taxa": ["t0", "t1", "t2", "t3"][:count]} for count in (2, 3, 4))


def make_time_analysis_without_data(tree_prior, constraints, time):
    size_prior = {} if tree_prior in ("uniform", "yule", "birth-death", "fbd") else {"population_size": "gamma(4,4)"}
    time = time | {"tree_prior": tree_prior, "clock_rate": "gamma(9,30)", "priors": size_prior | time.get("priors", {})}
    alignment = make_alignment(np.ones((5, 12), np.uint8))
    return make_analysis(alignment, "JC", prior_only=True, time=time, constraints=constraints)


@pytest.mark.parametrize(
    ("tree_prior", "constraints", "time"),
    [
        ("constant", {}, {"clock": "igr", "ages": UNCERTAIN_AGES, "root_age": "1+gamma(2,2)"}),
        ("skyline", {"triple": TRIPLE}, {"clock": "gamma", "intervals": 3}),
        ("skygrid", {}, {"clock": "tk02", "intervals": 2, "cutoff": 1}),
        ("exponential", {}, {"ages": UNCERTAIN_AGES, "priors": {"growth_rate": "normal(0,2)"}}),
        ("uniform", {}, {"ages": {"t1": 0.3, "t2": "uniform(0.1,1)"}, "root_age": "1+gamma(2,2)"}),
        (
            "birth-death",
            {"pair": PAIR | {"age": "uniform(0.1,0.9)"}, "triple": TRIPLE, "quadruple": QUADRUPLE | {"age": 0.8}},
            {"root_age": "gamma(4,3)", "priors": SPECIES_PRIORS | {"sampling": 0.4}},
        ),
        (
            "yule",
            {"pair": {"taxa": ["t3", "t4"], "age": "0.2+exponential(3)"}, "other": PAIR},
            {"root_age": 1, "priors": SPECIES_PRIORS | {"sampling": "beta(2,2)"}},
        ),
    ],
)
def test_time_tree_marginal_likelihood_without_data_is_one(tree_prior, constraints, time):
    """This holds only if the fitted reference is normalized to the mass of the prior, which in most cases is not 1."""
    analysis = make_time_analysis_without_data(tree_prior, constraints, time)
    assert not samples_trees_from_prior(analysis)
    assert_near(run_and_estimate(analysis, 1500), 0, PRIOR_MASS_ERROR)


@pytest.mark.parametrize(
    ("tree_prior", "constraints", "time"),
    [
        ("uniform", {}, {"ages": {"t1": 1}, "root_age": "gamma(2,2)"}),
        ("constant", {"pair": PAIR}, {"ages": {"t1": 1}}),
        ("constant", {"pair": PAIR | {"age": "gamma(2,2)"}}, {}),
        ("constant", {}, {"ages": UNCERTAIN_AGES, "root_age": "uniform(0.5,2)"}),
        ("constant", {}, {"root_age": "uniform(1000,1001)"}),
        ("skygrid", {}, {"cutoff": 1, "root_age": "gamma(2,2)"}),
        ("skyline", {}, {"intervals": 3, "priors": {"population_size": "uniform(0.5,2)"}}),
        ("fbd", {}, {"ages": {"t1": 0.3}, "root_age": "1+gamma(2,2)", "priors": SPECIES_PRIORS}),
    ],
)
def test_time_tree_starts_from_its_prior_if_the_prior_mass_is_unknown(tree_prior, constraints, time):
    assert samples_trees_from_prior(make_time_analysis_without_data(tree_prior, constraints, time))


def test_time_tree_samples_do_not_depend_on_resumes():
    """Resume in mid-round while the reference is fitted and after that, which also empties the cache of its terms."""
    time = {"tree_prior": "constant", "clock": "lognormal", "clock_rate": "gamma(9,90)", "ages": UNCERTAIN_AGES}
    time["priors"] = {"population_size": "gamma(4,4)"}
    analysis = replace(make_analysis(simulate_dna(7, 40), "JC", time=time), evidence=True)
    plan = make_plan(analysis)
    end, chains = plan.warmup + 50 * plan.swap_interval, {0: range(plan.chains)}
    expected = build_ensembles(analysis, chains)[0].advance_to(end, plan.swap_interval)
    ensemble = build_ensembles(analysis, chains)[0]
    for warmup_fraction in (0.4, 0.9):
        ensemble.advance_to(int(warmup_fraction * plan.warmup) + 7, plan.swap_interval)
        ensemble = build_ensembles(analysis, chains, checkpoints={0: ensemble.make_checkpoint()})[0]
    np.testing.assert_array_equal(ensemble.advance_to(end, plan.swap_interval).values, expected.values)


TWO_PARTITIONS = {"a": {"sites": "1-6"}, "b": {"sites": "7-12"}}
NESTED_CONSTRAINTS = {"in": {"taxa": ["t1", "t2", "t3"]}, "out": {"taxa": ["t1", "t2", "t3", "t4", "t5"]}}


@pytest.mark.parametrize(
    ("taxon_count", "model", "options"),
    [
        (7, "GTR+I+G4", {"branch_prior": "gamma-dirichlet(2,1,0.7,0.5)"}),
        (8, "JC", {"constraints": NESTED_CONSTRAINTS}),
        (
            5,
            "HKY+G4",
            {"partitions": TWO_PARTITIONS, "priors": {"gamma_shape": "normal(0.5,1)", "kappa": "uniform(1,5)"}},
        ),
        (5, "JC", {"partitions": TWO_PARTITIONS, "branch_lengths": "unlinked"}),
        (4, "GTRMIX", {}),
        (4, "JC+M3", {}),
    ],
)
def test_marginal_likelihood_without_data_is_one(taxon_count, model, options):
    """This holds only if each prior, with its Jacobian, and the reference distribution integrate to 1."""
    alignment = make_alignment(np.ones((taxon_count, 12), np.uint8))
    assert_near(run_and_estimate(make_analysis(alignment, model, prior_only=True, **options), 1500), 0)


def test_true_model_has_highest_marginal_likelihood():
    generator, equal = np.random.default_rng(0), np.full(4, 0.25)
    parents = reference.draw_random_tree(6, generator)
    matrix = reference.make_rate_matrix([1, 5, 1, 1, 5, 1], equal)
    alignment = make_alignment(
        reference.simulate_sites(parents, np.full(9, 0.1), matrix, equal, np.ones(1000), generator)
    )
    true_estimate, *other_estimates = (
        run_and_estimate(make_analysis(alignment, model), 500) for model in ("K80", "JC", "HKY", "GTR+G4")
    )
    for other_estimate in other_estimates:
        assert true_estimate.value - other_estimate.value > CRITICAL_T * np.hypot(
            true_estimate.error, other_estimate.error
        )


def simulate_log_ratios(generator, distance, sample_count=1000, correlation=0.0, shift=0.0):
    """Sample two normal stepping stones with equal normalizing constants, `distance` standard deviations apart."""
    noise = signal.lfilter(
        [np.sqrt(1 - correlation**2)], [1, -correlation], generator.normal(size=(sample_count, 2)), axis=0
    )
    return distance * noise + np.array([-1, 1]) * distance**2 / 2 + shift


def test_within_run_error_is_calibrated():
    generator = np.random.default_rng(0)
    estimates = [
        estimate_marginal_likelihood([simulate_log_ratios(generator, 1.5, correlation=0.7) for _ in range(2)])
        for _ in range(300)
    ]
    squares = np.array([estimate.value**2 - estimate.within_error**2 for estimate in estimates])
    assert abs(squares.mean()) < 4 * stats.sem(squares)


def test_each_criterion_detects_its_failure():
    generator = np.random.default_rng(0)
    runs_by_failure = {
        None: [simulate_log_ratios(generator, 1) for _ in range(2)],
        "error": [simulate_log_ratios(generator, 1, shift=shift) for shift in (0, 2)],
        "overlap": [simulate_log_ratios(generator, 30) for _ in range(2)],
        "ess": [simulate_log_ratios(generator, 0.3, correlation=0.99) for _ in range(2)],
        "drift": [simulate_log_ratios(generator, 1, shift=np.linspace(0, 2, 1000)[:, None]) for _ in range(4)],
        "samples": [simulate_log_ratios(generator, 1, sample_count=20)],
    }
    for name, runs in runs_by_failure.items():
        verdict = assess_estimate(estimate_marginal_likelihood(runs), tuple(map(len, runs)), 0.3)
        assert (
            name in [criterion.name for criterion in verdict.criteria if not criterion.passed]
            if name
            else verdict.converged
        )


def test_pooled_error_is_calibrated_and_reflects_run_disagreement():
    generator, sample_count = np.random.default_rng(0), 400

    def make_estimate(offsets):
        noise = generator.normal(size=(4, sample_count))
        return PooledEstimate(
            [
                RunEstimate(np.array([row.mean() + offset]), np.ones(1), row)
                for row, offset in zip(noise, offsets, strict=True)
            ]
        )

    # The median of an error of 12 degrees of freedom is 3% low, and 400 of them give it to 1.3%.
    expected_error = 1 / np.sqrt(4 * sample_count)
    assert np.median([make_estimate(np.zeros(4)).error for _ in range(400)]) == pytest.approx(expected_error, rel=0.08)
    assert make_estimate([0, 0, 0, 1]).error == pytest.approx(0.25, abs=4 * expected_error)


@pytest.mark.parametrize(("constraints", "prior_mass_error"), [({}, 0), ({"pair": PAIR}, PRIOR_MASS_ERROR)])
def test_reported_error_includes_that_of_the_prior_mass(constraints, prior_mass_error):
    analysis = make_time_analysis_without_data("constant", constraints, {})
    log_ratios = np.random.default_rng(0).normal(0, 0.01, (4, 1000, 2))
    result = MarginalLikelihood(log_ratios, 0.002, "converged", analysis)
    assert result.estimate.error == pytest.approx(np.hypot(result.estimate.sampling_error, prior_mass_error))
    assert next(criterion for criterion in result.verdict.criteria if criterion.name == "error").passed
