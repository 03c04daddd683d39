"""A job acts by itself on runs that disagree, and its actions depend neither on resumes nor on ranks."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from analysis_helpers import simulate_dna

from analysis import jobs
from mcmcmc import api
from mcmcmc.diagnostics.monitor import ConvergenceMonitor
from mcmcmc.diagnostics.verdict import Criterion, Verdict
from mcmcmc.run.actions import MAX_EXPLORATION_COUNT, MAX_SEARCH_COUNT, choose_action
from mcmcmc.sampler.adaptation.stage import make_first_stage
from mcmcmc.samples import Column, Posterior
from mcmcmc.store.reader import open_store
from mcmcmc.store.records import JobMetadata, Progress

ROUND_LENGTH, WARMUP = 10, 3000
COLUMNS = (Column("log_likelihood"), Column("kappa"))


def make_monitor(values):
    """Return a monitor of `values`, which is [run, sample, column], without trees."""
    runs = [SimpleNamespace(values=run, trees=lambda: ()) for run in values]
    return ConvergenceMonitor.from_posterior(Posterior((), COLUMNS, runs))


def act_on_samples(
    progress, offsets, sample_count=500, chain_count=2, may_boost_heating=True, may_explore=False, slope=0
):
    """Check unit normal samples, shifted by `offsets` as [run, column]. Record and return the job's action."""
    values = np.random.default_rng(0).normal(size=(len(offsets), sample_count, 2)) + np.array(offsets)[:, np.newaxis]
    values[:, :, 0] += slope * np.arange(sample_count)
    monitor = make_monitor(values)
    warmup_end = progress.stages[-1].warmup_end
    progress.generation = warmup_end + sample_count * ROUND_LENGTH
    progress.checks.append({"generation": progress.generation, "verdict": monitor.assess_convergence(0.02).to_dict()})
    metadata = JobMetadata("", "", "", "", len(values), chain_count, ROUND_LENGTH, warmup_end, [])
    stage = choose_action(metadata, progress, monitor.get_statistics(0.02), may_boost_heating, may_explore)
    progress.stages += [stage] if stage else []
    return stage


@pytest.fixture
def progress():
    return Progress(ROUND_LENGTH, stages=[make_first_stage(WARMUP)])


def test_runs_that_agree_cause_no_action(progress):
    assert act_on_samples(progress, [(0, 0)] * 4) is None


def test_a_lower_peak_causes_a_limited_number_of_searches(progress):
    stages = [act_on_samples(progress, [(0, 0), (-8, 8)]) for _ in range(MAX_SEARCH_COUNT + 1)]
    assert [stage.heated_chains for stage in stages] == ["restarted"] * MAX_SEARCH_COUNT + ["active"]
    assert all(stage.warmup_end == stage.start + WARMUP for stage in stages[:-1])
    assert stages[-1].warmup_end == stages[-2].warmup_end


def test_peaks_of_equal_likelihood_get_more_heating_and_never_lose_samples(progress):
    for sample_count in (500, 600, 1600, 4400, 12000):
        act_on_samples(progress, [(0, 0), (0, 8)], sample_count)
    assert [stage.heating_boost for stage in progress.stages] == [0, 1, 2]
    assert {stage.warmup_end for stage in progress.stages} == {WARMUP}


def test_peaks_of_equal_likelihood_are_explored_a_limited_number_of_times(progress):
    stages = [act_on_samples(progress, [(0, 0), (0, 8)], may_explore=True) for _ in range(MAX_EXPLORATION_COUNT + 1)]
    assert all(stage.heated_chains == "exploring" and stage.warmup_end == stage.end for stage in stages[:-1])
    assert (stages[-1].heating_boost, stages[-1].warmup_end) == (1, stages[-2].warmup_end)


@pytest.mark.parametrize("options", [{"may_boost_heating": False}, {"chain_count": 1}])
def test_explicit_heat_and_a_single_chain_leave_only_retuning(progress, options):
    stage = act_on_samples(progress, [(0, 0), (0, 8)], **options)
    assert (stage.heating_boost, stage.heated_chains, stage.warmup_end) == (0, "active", WARMUP)


def act_on_split_errors(errors, warmup=WARMUP, bulk_ess=1000, asdsf=0.0, is_time_tree=False):
    """Return the action after checks of 1,000 and 2,000 samples, whose largest split standard errors are `errors`."""
    progress = Progress(ROUND_LENGTH, stages=[make_first_stage(warmup)])
    for sample_count, error in zip((1000, 2000), errors, strict=True):
        progress.generation = warmup + sample_count * ROUND_LENGTH
        criteria = (
            Criterion("split_error", "Largest split standard error", error, 0.02, True, False),
            Criterion("asdsf", "ASDSF", asdsf, 0.01, True, asdsf <= 0.01),
            Criterion("bulk_ess", "Smallest bulk ESS", bulk_ess, 400, False, bulk_ess >= 400),
        )
        verdict = Verdict(False, criteria, (sample_count,) * 4, (0,) * 4, shortfall=(error / 0.02) ** 2)
        progress.checks.append({"generation": progress.generation, "verdict": verdict.to_dict()})
    metadata = JobMetadata("", "", "", "", 4, 2, ROUND_LENGTH, warmup, [], is_time_tree)
    statistics = make_monitor(np.random.default_rng(0).normal(size=(4, 2000, 2))).get_statistics(0.02)
    return choose_action(metadata, progress, statistics, True)


def test_only_a_large_split_error_that_stops_falling_gets_more_heating():
    assert act_on_split_errors((0.16, 0.15)).heating_boost == 1
    assert act_on_split_errors((0.16, 0.113)) is None
    assert act_on_split_errors((0.03, 0.03)) is None


def test_an_unrooted_job_retunes_only_for_slow_parameters_after_a_shortened_warmup():
    stage = act_on_split_errors((0.16, 0.113), WARMUP // 2, bulk_ess=10)
    assert "mixing slowly" in stage.notice and stage.heating_boost == 0
    assert act_on_split_errors((0.16, 0.113), WARMUP, bulk_ess=10) is None
    assert act_on_split_errors((0.16, 0.113), WARMUP // 2) is None


def test_a_time_tree_is_retuned_after_a_full_warmup_only_if_one_split_limits_it():
    assert "mixing slowly" in act_on_split_errors((0.07, 0.05), asdsf=0.02, is_time_tree=True).notice
    assert act_on_split_errors((0.07, 0.05), asdsf=0.026, is_time_tree=True) is None


def test_drift_causes_retuning(progress):
    stage = act_on_samples(progress, [(0, 0)] * 4, slope=0.1)
    assert "plateau" in stage.notice and (stage.heating_boost, stage.warmup_end) == (0, WARMUP)


def test_a_job_that_returns_to_warmup_is_reproducible_and_reports_it(tmp_path):
    # Loci with conflicting trees give many peaks, between which nearest-neighbor interchanges cannot cross.
    locus, generator = simulate_dna(12, 300).codes, np.random.default_rng(0)
    codes = np.hstack([generator.permutation(locus) for _ in range(4)])
    data, config = tmp_path / "conflict.fasta", tmp_path / "moves.toml"
    data.write_text("".join(f">t{index}\n{''.join('ACGT'[code] for code in row)}\n" for index, row in enumerate(codes)))
    config.write_text("heat = 0.95\n[move_weights]\nguided-spr = 0\nlearned-spr = 0\nlocal-spr = 0\ntbr = 0\n")
    options = {"model": "JC", "runs": 6, "chains": 2, "seed": 1, "config": config}
    plan = api.check(data, **options).plan
    end_generation = 2 * plan.warmup + 900 * plan.swap_interval

    api.run(data, tmp_path / "whole", generations=end_generation, ranks=1, quiet=True, **options)
    with open_store(tmp_path / "whole") as store:
        search = next(stage for stage in store.progress.stages if stage.heated_chains == "restarted")
        assert store.runs[0].generations[0] == store.origin.warmup + plan.swap_interval > search.end
    assert search.notice in json.loads((tmp_path / "whole" / "summary.json").read_text())["notices"]
    assert search.notice in api.status(tmp_path / "whole").text
    assert all("returned to warm-up" in (tmp_path / "whole" / name).read_text() for name in ("run.log", "report.html"))

    for generation, rank_count in (
        (search.start - 70, 1),
        (search.start, 1),
        (search.end - 33, 2),
        (end_generation, 1),
    ):
        outcome = api.run(data, tmp_path / "resumed", generations=generation, ranks=rank_count, quiet=True, **options)
        assert ("no estimates" in outcome.summary) == (search.start <= generation <= search.end)
    jobs.assert_identical_jobs(tmp_path / "resumed", tmp_path / "whole")
