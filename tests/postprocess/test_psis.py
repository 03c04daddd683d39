"""Pareto smoothing and power-scaling sensitivity, compared with ArviZ."""

import numpy as np
import pytest
from arviz_stats.base import array_stats

from mcmcmc.postprocess.psis import compute_psis_weights
from mcmcmc.postprocess.sensitivity import compute_distance_gradient


@pytest.mark.parametrize(("spread", "efficiency"), [(0.1, 1), (1, 1), (1, 0.2), (3, 0.5), (8, 1)])
def test_weights_and_pareto_k_match_arviz(spread, efficiency):
    log_ratios = np.random.default_rng(1).normal(0, spread, 4000)
    # ArviZ takes log likelihoods, whose negatives are the ratios.
    expected, k = array_stats.psislw(-log_ratios, r_eff=efficiency)
    smoothed = compute_psis_weights(log_ratios, efficiency)
    assert smoothed.pareto_k == pytest.approx(k, abs=1e-9)
    assert smoothed.values == pytest.approx(np.exp(expected), rel=1e-8)
    assert smoothed.is_reliable == (spread <= 1)


def test_tied_weights_are_reliable_unless_one_dominates():
    assert compute_psis_weights(np.arange(1000) % 3 * 0.5).is_reliable
    assert not compute_psis_weights(np.random.default_rng(1).normal(0, 1e4, 1000)).is_reliable


@pytest.mark.parametrize("center", [0, 2])
def test_sensitivity_matches_arviz(center):
    """ArviZ takes a finite difference over smoothed weights, which is off by about its step of 0.01."""
    values = np.random.default_rng(1).gamma(9, 1 / 3, 4000) - 3
    log_prior = -0.2 * (values - center) ** 2
    powers = (1 / 1.01, 1.01)
    weights = [np.exp((power - 1) * log_prior) for power in powers]
    expected = array_stats.power_scale_sense(values[None], *(power_weights[None] for power_weights in weights), *powers)
    assert compute_distance_gradient(values, log_prior) == pytest.approx(expected, rel=0.01)
