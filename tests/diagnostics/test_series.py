"""PSRF, ESS and HPD against ArviZ, coda and theory."""

import subprocess

import numpy as np
import pytest
from arviz_stats.base import array_stats
from posterior_helpers import simulate_autoregressive

from mcmcmc.diagnostics.series import compute_psrf_and_ess
from mcmcmc.summary.parameters import compute_median_and_hpd

TRANSFORMS = {
    "plain": lambda runs: runs,
    "heavy tails": lambda runs: np.sinh(3 * runs),
    "ties": lambda runs: np.round(2 * runs),
    "one run shifted": lambda runs: runs + (np.arange(len(runs)) == 0)[:, None],
    "one run wider": lambda runs: runs * np.where(np.arange(len(runs)) == 0, 3, 1)[:, None],
    "trend": lambda runs: runs + np.linspace(0, 4, runs.shape[1]),
}


@pytest.mark.parametrize("correlation", [-0.5, 0, 0.9])
@pytest.mark.parametrize(("run_count", "length"), [(4, 1000), (2, 333), (3, 11), (2, 4)])
def test_psrf_and_ess_equal_arviz(correlation, run_count, length):
    rng = np.random.default_rng(1)
    base = np.array([simulate_autoregressive(rng, length, correlation) for _ in range(run_count)])
    columns = np.array([transform(base) for transform in TRANSFORMS.values()])
    with np.errstate(divide="ignore", invalid="ignore"):
        expected = [
            array_stats.rhat(columns, method="rank"),
            array_stats.ess(columns, method="bulk"),
            array_stats.ess(columns, method="tail", prob=(0.05, 0.95)),
        ]
    np.testing.assert_allclose(compute_psrf_and_ess(columns), expected, rtol=1e-8)


def test_one_run_is_compared_in_halves():
    run = simulate_autoregressive(np.random.default_rng(2), 2000, 0.5)
    drifting = run + np.repeat([0, 1], 1000)
    psrf, bulk, _ = compute_psrf_and_ess(np.array([[run], [drifting]]))
    assert bulk[0] == pytest.approx(array_stats.ess(run[None], method="bulk"))
    # Two means one standard deviation apart have a variance of a half.
    assert psrf == pytest.approx([1, np.sqrt(1.5)], abs=0.1)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.95])
def test_bulk_ess_matches_theory(correlation):
    rng = np.random.default_rng(3)
    draws = np.array([[simulate_autoregressive(rng, 5000, correlation) for _ in range(4)] for _ in range(10)])
    ratios = compute_psrf_and_ess(draws)[1] / (20_000 * (1 - correlation) / (1 + correlation))
    assert ratios.mean() == pytest.approx(1, abs=4 * ratios.std(ddof=1) / np.sqrt(10))


def test_undefined_columns_are_nan_and_do_not_affect_others():
    draws = np.random.default_rng(4).normal(size=(4, 2, 100))
    draws[0] = -5000.25
    draws[1, 0, 7], draws[2, 1, 9] = np.inf, np.nan
    assert np.isnan(compute_psrf_and_ess(draws)).all(axis=0).tolist() == [True, True, True, False]
    assert np.isnan(compute_psrf_and_ess(draws[..., :3])).all()


@pytest.mark.parametrize("count", [2, 21, 1000, 1013])
def test_hpd_equals_arviz(count):
    values = np.random.default_rng(5).gamma(2, size=count)
    assert compute_median_and_hpd(values) == pytest.approx((np.median(values), *array_stats.hdi(values, 0.95)))


def test_hpd_equals_coda(program, tmp_path):
    values = np.random.default_rng(6).lognormal(size=2000)
    np.savetxt(tmp_path / "values", values)
    script = 'cat(sprintf("%.15g", coda::HPDinterval(coda::mcmc(scan("values", quiet=TRUE)))))'
    stdout = subprocess.check_output([program("Rscript"), "-e", script], cwd=tmp_path, text=True)
    assert compute_median_and_hpd(values)[1:] == pytest.approx([float(end) for end in stdout.split()])
