"""Warm-up lasts until the samples stop drifting, and a job that stops in it gives only provisional results."""

import json

import numpy as np
import pytest

from analysis import jobs
from mcmcmc import api
from mcmcmc.diagnostics.stationarity import is_stationary
from mcmcmc.run import warmup_samples
from mcmcmc.sampler import plan as plan_module
from mcmcmc.store.reader import open_store

OPTIONS = {"model": "HKY", "runs": 2, "seed": 1}


def run_job(directory, generations, **options):
    return api.run(jobs.PRIMATES, directory, generations=generations, ranks=1, quiet=True, **OPTIONS | options)


@pytest.mark.parametrize(
    ("slopes", "expected"),
    [
        ([(0, 0)] * 4, True),
        ([(0.05, 0)] * 4, False),
        ([(0, -0.05)] * 4, False),
        ([(0.2, 0), (-0.02, 0), (-0.02, 0), (0, 0)], False),
        ([(0, 0.05), (0, -0.05)] * 2, True),
    ],
)
def test_a_common_trend_or_one_rising_run_is_not_stationary(slopes, expected):
    noise = np.random.default_rng(0).normal(size=(4, 100, 2))
    assert is_stationary(noise + np.arange(100)[:, np.newaxis] * np.array(slopes)[:, np.newaxis]) == expected


def test_a_costly_job_warms_up_its_cold_chain_until_the_drift_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(plan_module, "_WARMUP_SECONDS", 0)
    # These data have a short burn-in, so report a drift until the last third of warm-up has 30 samples.
    monkeypatch.setattr(warmup_samples, "is_stationary", lambda runs: len(runs[0]) >= 30 and is_stationary(runs))
    plan = api.check(jobs.PRIMATES, **OPTIONS).plan
    end_generation = 8 * plan.warmup
    run_job(tmp_path / "whole", end_generation)
    with open_store(tmp_path / "whole") as store:
        warmup, stages = store.origin.warmup, store.progress.stages
        assert plan.warmup < 88 * plan.swap_interval <= warmup < end_generation and store.warmup_samples is None
        assert all((stage.heated_chains == "idle") == (stage.end <= warmup) for stage in stages)
        assert all(min(statistics["swap_rates"]) > 0 for statistics in store.statistics)
    for generation in (plan.warmup, warmup - 1, warmup, warmup + 301, end_generation):
        run_job(tmp_path / "resumed", generation)
    jobs.assert_identical_jobs(tmp_path / "resumed", tmp_path / "whole")


@pytest.mark.parametrize("options", [{}, {"tree_prior": "yule", "clock_rate": 1}])
def test_provisional_results_are_marked_and_give_way_to_estimates(tmp_path, options):
    plan = api.check(jobs.PRIMATES, **OPTIONS, **options).plan
    for generation in (plan.swap_interval, plan.warmup - 1):
        outcome = run_job(tmp_path, generation, auto_stop=False, **options)
        summary = json.loads((tmp_path / "summary.json").read_text())
        assert outcome.exit_status == 3 and "no estimates yet" in outcome.summary and "PROVISIONAL" in outcome.summary
        assert not summary["parameters"] and not (tmp_path / "consensus.tre").exists()
        assert "PROVISIONAL" in (tmp_path / "provisional.tre").read_text()
    assert "warming up for at least" in api.status(tmp_path).text

    run_job(tmp_path, 3 * plan.warmup, auto_stop=False, **options)
    final_summary = json.loads((tmp_path / "summary.json").read_text())
    assert "provisional" not in final_summary and not (tmp_path / "provisional.tre").exists()
    low, high = final_summary["parameters"]["tree_length"]["hpd95"]
    assert all(low < median < high for median in summary["provisional"]["medians_by_run"]["tree_length"])
