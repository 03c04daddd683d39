"""The sampler with all its adaptation active, against a posterior that is computed without MCMC.

The reference enumerates the 15 topologies of five taxa under K80, and integrates each over its seven branch lengths and
kappa by importance sampling. It shares no code with the sampler.
"""

import numpy as np
import pytest
import reference
from analysis_helpers import make_alignment, make_analysis
from scipy import stats

from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan
from mcmcmc.sampler.step import PROPOSED

FALSE_POSITIVE_RATE = 1e-4
ROUND_COUNT = 100_000
LENGTH_RATE, LOG_KAPPA_MEAN, LOG_KAPPA_SD = 10, 1, 1
# Taxa 0 and 1 are certainly sisters. The three resolutions of the other split have unequal support.
COUNT_BY_PATTERN = {
    **{"AAAAA": 60, "AAGGG": 8, "CCAAA": 4, "AAAGG": 2, "CCTCT": 2, "AAGGA": 1},
    **{"GAAAA": 2, "CTCCC": 1, "AACAA": 2, "TTTCT": 2, "GGGGT": 1},
}
PATTERNS = np.array([["ACGT".index(base) for base in pattern] for pattern in COUNT_BY_PATTERN]).T
PATTERN_COUNTS = np.array(list(COUNT_BY_PATTERN.values()))


def compute_log_joint_density(parents, points):
    """Return log(prior * likelihood) at `points`, whose rows are seven log branch lengths and log kappa."""
    lengths, kappa = np.exp(points[:, :7].T), np.exp(points[:, 7])
    # Kimura (1980), with one expected substitution per unit of length.
    slow_decay, fast_decay = np.exp(-4 * lengths / (kappa + 2)), np.exp(-2 * lengths * (kappa + 1) / (kappa + 2))
    identity, transition = (1 + slow_decay + 2 * fast_decay) / 4, (1 + slow_decay - 2 * fast_decay) / 4
    by_difference = np.stack([identity, (1 - slow_decay) / 4, transition, (1 - slow_decay) / 4], axis=-1)
    matrices = by_difference[..., np.subtract.outer(range(4), range(4)) % 4]
    partials = dict(enumerate(np.eye(4)[PATTERNS]))
    for node, parent in enumerate(parents):
        partials[parent] = partials.get(parent, 1) * (partials[node] @ matrices[node])
    log_likelihood = np.log(np.maximum(partials[7].mean(axis=2), 1e-300)) @ PATTERN_COUNTS
    log_length_prior = np.log(LENGTH_RATE * lengths) - LENGTH_RATE * lengths
    return log_likelihood + log_length_prior.sum(axis=0) + stats.norm(LOG_KAPPA_MEAN, LOG_KAPPA_SD).logpdf(points[:, 7])


def draw_importance_sample(parents, generator):
    """Return points and their log weights for one topology, from a Student proposal that is fitted beforehand."""
    mean, covariance = np.append(np.full(7, -3.5), LOG_KAPPA_MEAN), np.eye(8)
    for sample_count in (2000, 2000, 2000, 2000, 30_000):
        proposal = stats.multivariate_t(mean, covariance, df=6)
        points = proposal.rvs(sample_count, random_state=generator)
        log_weights = compute_log_joint_density(parents, points) - proposal.logpdf(points)
        weights = np.exp(log_weights - log_weights.max())
        mean, covariance = weights @ points / weights.sum(), np.cov(points.T, aweights=weights) + 0.01 * np.eye(8)
    return points, log_weights


@pytest.fixture(scope="module")
def exact_posterior():
    """The likely topologies, and the means and standard errors of their indicators, tree length and log kappa."""
    generator = np.random.default_rng(1)
    random_trees = (reference.draw_random_tree(5, generator) for _ in range(400))
    parents_by_topology = {reference.list_splits(parents): parents for parents in random_trees}
    assert len(parents_by_topology) == 15
    samples = [draw_importance_sample(parents, generator) for parents in parents_by_topology.values()]
    points, log_weights = map(np.array, zip(*samples, strict=True))
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    likely_indices = np.flatnonzero(weights.sum(axis=1) > 0.01)
    assert len(likely_indices) == 3
    indicators = [np.broadcast_to(np.arange(15)[:, np.newaxis] == index, weights.shape) for index in likely_indices]
    statistics = np.array([*indicators, np.exp(points[..., :7]).sum(axis=2), points[..., 7]])
    means = (statistics * weights).sum(axis=(1, 2))
    # The delta method for a ratio estimator, with one stratum for each topology.
    residuals = (statistics - means[:, np.newaxis, np.newaxis]) * weights
    errors = np.sqrt(weights.shape[1] * residuals.var(axis=2).sum(axis=1))
    return [list(parents_by_topology)[index] for index in likely_indices], means, errors


@pytest.fixture(scope="module")
def adaptive_run():
    """The plan, the ensemble and the samples of a run with the default chains, heat and move weights."""
    analysis = make_analysis(
        make_alignment(np.repeat(PATTERNS, PATTERN_COUNTS, axis=1).astype(np.uint8)),
        "K80",
        branch_prior=f"exponential({LENGTH_RATE})",
        priors={"kappa": f"lognormal({LOG_KAPPA_MEAN},{LOG_KAPPA_SD})"},
    )
    plan = make_plan(analysis)
    ensemble = build_ensembles(analysis, {0: range(plan.chains)})[0]
    return plan, ensemble, ensemble.advance_to(plan.warmup + ROUND_COUNT * plan.swap_interval, plan.swap_interval)


def get_sampled_proportions(plan, ensemble):
    """Return each move's proportion of the generations after warm-up, by name."""
    return dict(zip(plan.moves, np.diff(ensemble.make_checkpoint()["thresholds"], prepend=0), strict=True))


def test_adaptive_sampler_matches_exact_posterior(exact_posterior, adaptive_run):
    topologies, expected_means, expected_errors = exact_posterior
    plan, _, draws = adaptive_run
    distinct_parents, tree_indices = np.unique(draws.trees.parents, axis=0, return_inverse=True)
    indicators = np.array(
        [[reference.list_splits(parents) == topology for topology in topologies] for parents in distinct_parents]
    )
    values = dict(zip((column.name for column in plan.columns), draws.values.T, strict=True))
    series = np.column_stack([indicators[tree_indices], values["tree_length"], np.log(values["kappa"])])
    errors = np.hypot(reference.compute_batch_means_error(series), expected_errors)
    assert errors.max() < 0.005, "the comparison is too imprecise to detect a bias"
    scores = (series.mean(axis=0) - expected_means) / errors
    # The sampler's error comes from 40 batches, hence Student's distribution.
    assert np.abs(scores).max() < stats.t(39).isf(FALSE_POSITIVE_RATE / 2 / len(scores)), scores


def test_learned_table_was_used(adaptive_run):
    _, ensemble, _ = adaptive_run
    for chain in ensemble.chains:
        table = chain.state.split_indices[0].table
        assert len(table.keys) > 7 and np.ptp(table.weight) > 1 and np.ptp(table.scale) > 0.1
    accepted_counts = {move["name"]: move["accepted"] for move in ensemble.get_statistics()["moves"]}
    assert min(accepted_counts["learned-spr"], accepted_counts["fitted-length"]) > ROUND_COUNT / 10
    assert accepted_counts["clade-redraw"] > 0


def test_certain_edges_were_skipped(adaptive_run):
    """`branch-scale` edits the tree whenever it is called, so only the edge filter lowers its proposal count."""
    plan, ensemble, _ = adaptive_run
    scheduled_count = get_sampled_proportions(plan, ensemble)["branch-scale"] * ROUND_COUNT * plan.swap_interval
    proposal_counts = {move["name"]: move["proposed"] for move in ensemble.get_statistics()["moves"]}
    assert 0 < proposal_counts["branch-scale"] < 0.9 * scheduled_count


def test_heated_chains_skipped_rounds(adaptive_run):
    _, ensemble, _ = adaptive_run
    statistics = ensemble.get_statistics()
    cold_count, *heated_counts = ensemble.make_checkpoint()["tallies"][:, :, PROPOSED].sum(axis=1)
    assert statistics["rest"] > 1 and statistics["round_trips"] > 100
    assert 0 < min(heated_counts) <= max(heated_counts) < 1.5 * cold_count / statistics["rest"]


def test_move_weights_were_adapted(adaptive_run):
    plan, ensemble, _ = adaptive_run
    factors = [proportion / plan.moves[name] for name, proportion in get_sampled_proportions(plan, ensemble).items()]
    assert max(factors) > 1.1 * min(factors)
