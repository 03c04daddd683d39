"""Standard errors and ESS, on chains for which they are known."""

import numpy as np
import pytest
from posterior_helpers import list_internal_splits, make_posterior, make_run, simulate_two_state_chain

from mcmcmc.diagnostics.indicator_trace import IndicatorTrace
from mcmcmc.diagnostics.monitor import ConvergenceMonitor
from mcmcmc.diagnostics.probabilities import compute_asdsf, estimate_probabilities

REPLICATE_COUNT = 200


def estimate_from_indicators(runs):
    """Estimate probabilities from `runs`, each an [event, sample] array."""
    return estimate_probabilities(
        [IndicatorTrace.from_indicators(run.astype(bool)) for run in runs],
        [0] * len(runs),
        [run.shape[1] for run in runs],
    )


def estimate_replicates(simulate_chain, lengths):
    return estimate_from_indicators(
        [np.array([simulate_chain(length) for _ in range(REPLICATE_COUNT)]) for length in lengths]
    )


def assert_calibrated(estimates, probability, variance):
    """Assert that the within-run variance is unbiased or slightly high, and that 95% intervals have their coverage."""
    ratios = estimates.within_error**2 / variance
    assert 1 - 3 * ratios.std() / np.sqrt(REPLICATE_COUNT) < ratios.mean() < 1.3
    covered = np.abs(estimates.probability - probability) < 1.96 * estimates.error
    assert covered.mean() > 0.95 - 3 * np.sqrt(0.95 * 0.05 / REPLICATE_COUNT)


@pytest.mark.parametrize(
    ("autocorrelation_time", "lengths"),
    [(1, [500] * 4), (20, [4000] * 4), (1000, [40_000] * 4), (50, [20_000]), (20, [1000, 9001])],
)
def test_errors_of_two_state_chains(autocorrelation_time, lengths):
    rng = np.random.default_rng(autocorrelation_time)
    estimates = estimate_replicates(
        lambda length: simulate_two_state_chain(
            rng, length, 0.3, (autocorrelation_time - 1) / (autocorrelation_time + 1)
        ),
        lengths,
    )
    assert_calibrated(estimates, 0.3, 0.21 * autocorrelation_time / sum(lengths))


def test_error_includes_slow_mode_switching_under_fast_noise():
    # The split has probability 0.4 on one peak and 0.6 on the other, and is otherwise independent between samples.
    rng = np.random.default_rng(1)
    estimates = estimate_replicates(
        lambda length: rng.random(length) < 0.4 + 0.2 * simulate_two_state_chain(rng, length, 0.5, 999 / 1001),
        [40_000] * 4,
    )
    assert_calibrated(estimates, 0.5, (0.24 + 0.01 * 1000) / 160_000)


def test_between_run_error_and_asdsf_by_hand():
    frequencies = np.array([[0.2, 0.09, 1, 0.1], [0.4, 0.0, 1, 0], [0.9, 0.05, 1, 0]])
    estimates = estimate_from_indicators([np.arange(100) < np.round(100 * run[:, None]) for run in frequencies])
    deviations = frequencies.std(axis=0, ddof=1)
    assert estimates.between_error == pytest.approx(deviations / np.sqrt(3))
    assert compute_asdsf(estimates.by_group) == pytest.approx(deviations[[0, 2, 3]].mean())
    assert compute_asdsf(estimates.by_group[:, [1]]) is None


def test_topological_ess_equals_the_frechet_ess_from_a_distance_matrix():
    """With 128 samples each block is one sample, so the two differ only in the treatment of the series' ends."""
    rng = np.random.default_rng(2)
    newicks = ["((A,B),C,(D,(E,F)));", "((A,C),B,(D,(E,F)));", "((A,B),C,(E,(D,F)));", "((A,C),B,(E,(D,F)));"]
    ratios = []
    for _ in range(30):
        run = make_run(
            rng,
            simulate_two_state_chain(rng, 128, 0.5, 0.3) + 2 * simulate_two_state_chain(rng, 128, 0.4, 0.7),
            newicks,
        )
        trees = [list_internal_splits(tree, 6) for tree in run.blocks[0].parents]
        distances = np.array([[len(first ^ second) for first in trees] for second in trees])
        correlations = [1 - np.diagonal(distances, lag).mean() / distances.mean() for lag in range(64)]
        pairs = np.reshape(correlations, (-1, 2)).sum(axis=1)
        autocorrelation_time = 2 * pairs[: np.argmax(pairs <= 0)].sum() - 1
        ess = ConvergenceMonitor.from_posterior(make_posterior([run])).get_statistics(0.02, burn_in=0).splits.joint_ess
        ratios.append(ess / (128 / autocorrelation_time))
    # The ends differ by lag / 128, over about ten lags.
    assert np.median(ratios) == pytest.approx(1, abs=10 / 128)


def test_topological_ess_matches_theory():
    # Independent splits with autocorrelation times 9 and 99 and variances 0.25 and 0.09.
    rng = np.random.default_rng(3)

    def simulate_run():
        return np.array(
            [simulate_two_state_chain(rng, 20_000, 0.5, 0.8), simulate_two_state_chain(rng, 20_000, 0.1, 0.98)]
        )

    times = np.array(
        [80_000 / estimate_from_indicators([simulate_run() for _ in range(4)]).joint_ess for _ in range(20)]
    )
    assert times.mean() == pytest.approx((0.25 * 9 + 0.09 * 99) / 0.34, abs=4 * times.std(ddof=1) / np.sqrt(20))
