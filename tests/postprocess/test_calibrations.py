"""Effective priors of calibrations, and sampled ancestors, in runs without data."""

import numpy as np
import pytest
from job_helpers import run_job, write_alignment
from scipy import stats

from mcmcmc import api
from mcmcmc.diagnostics.series import compute_psrf_and_ess
from mcmcmc.postprocess.calibrations import sample_effective_priors


def test_calibration_multiplies_tree_prior(tmp_path):
    """Three lineages in a population of 2 first coalesce at rate 3/2. Multiplying by exp(-t) gives rate 5/2."""
    time = {"tree_prior": "constant", "priors": {"population_size": 2}}
    constraints = {"pair": {"taxa": ["a", "b"], "age": "exponential(1)"}}
    checked = api.check(write_alignment(tmp_path / "x.nex", "abc"), model="JC", time=time, constraints=constraints)
    ages = sample_effective_priors(checked.analysis)["age.pair"]
    expected, ess = stats.expon(scale=2 / 5), compute_psrf_and_ess(ages[None, None])[1, 0]
    assert ess > 100
    assert np.mean(ages) == pytest.approx(expected.mean(), abs=4 * expected.std() / np.sqrt(ess))


def test_ancestor_probabilities_sum_to_mean_ancestor_count(tmp_path):
    time = {"tree_prior": "fbd", "ages": {"a": 1, "b": "uniform(2,3)"}, "root_age": "uniform(4,6)", "clock_rate": 0.01}
    output = run_job(write_alignment(tmp_path / "x.nex", "abcde"), tmp_path / "out", 300, time=time, prior_only=True)
    result = api.summarize(output)
    probabilities = result.record["time"]["sampled_ancestors"]
    assert set(probabilities) == {"a", "b"} and result.tree.lengths.min() >= 0
    assert sum(probabilities.values()) == pytest.approx(result.parameters["sampled_ancestors"].mean)
    assert "Sampled ancestors" in (output / "report.html").read_text()
