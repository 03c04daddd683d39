"""Run the sampler in one process, and compare its means with exact values."""

import numpy as np
import reference
from scipy import stats

from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan

FALSE_POSITIVE_RATE = 1e-4


def run_sampler(analysis, round_count):
    plan = make_plan(analysis)
    ensemble = build_ensembles(analysis, {0: range(plan.chains)})[0]
    draws = ensemble.advance_to(plan.warmup + round_count * plan.swap_interval, plan.swap_interval)
    return draws, dict(zip((column.name for column in plan.columns), draws.values.T, strict=True)), ensemble


def assert_means(series, expected, expected_error=0.0):
    """Assert that the means of `series`, [sample, statistic], equal `expected` within Monte Carlo error.

    The error is estimated from 40 batches, hence Student's distribution.
    """
    scores = (np.mean(series, axis=0) - expected) / np.hypot(
        reference.compute_batch_means_error(series), expected_error
    )
    assert np.abs(scores).max() < stats.t(39).isf(FALSE_POSITIVE_RATE / 2 / scores.size), scores
