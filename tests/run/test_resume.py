"""Tests of stopping and resuming a job in one process."""

import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from analysis import jobs
from mcmcmc import api
from mcmcmc.diagnostics.monitor import ConvergenceMonitor
from mcmcmc.errors import InputError, RunError
from mcmcmc.run import coordinator, driver, output_directory, schedule
from mcmcmc.store.lock import open_locked_log
from mcmcmc.store.reader import open_store

SMALL_JOB_OPTIONS = {"model": "HKY", "runs": 2, "chains": 2, "seed": 1, "ranks": 1, "quiet": True}


def run_job(directory, data=jobs.PRIMATES, **options):
    return api.run(data, directory, **SMALL_JOB_OPTIONS | options)


def read_file_states(directory):
    """Return the modification time and content of each file in `directory`, by name."""
    return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in directory.iterdir()}


def read_summary_status(directory):
    return json.loads((directory / "summary.json").read_text())["status"]


@pytest.fixture(scope="module")
def converged_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("converged")
    assert run_job(directory).exit_status == 0
    return directory


@pytest.fixture
def copied_directory(converged_directory, tmp_path):
    return shutil.copytree(converged_directory, tmp_path / "copy")


def test_a_job_stops_at_its_first_two_successive_passes(converged_directory):
    assert set(os.listdir(converged_directory)) >= jobs.OUTPUT_FILES
    assert [path.name for path in converged_directory.glob("*.h5")] == ["samples.h5"]
    assert read_summary_status(converged_directory) == "converged"
    with open_store(converged_directory) as store:
        generations, verdicts = zip(*store.history, strict=True)
        passes = "".join("+" if verdict["converged"] else "-" for verdict in verdicts)
        assert passes.index("++") == len(passes) - 2
        assert generations[-1] == store.generation == store.runs[0].generations[-1]
        assert np.allclose(np.diff(np.log(generations)), np.log(1.15), atol=0.01)
    status = api.status(converged_directory)
    assert (status.status, status.generation, status.verdict.converged) == ("converged", generations[-1], True)
    assert all(criterion.label in status.text for criterion in status.verdict.criteria)


def test_resuming_in_a_renamed_directory_reproduces_samples_and_stopping_generation(converged_directory, tmp_path):
    with open_store(converged_directory) as store:
        warmup, check_generation = store.origin.warmup, store.history[-2][0]
    directory = tmp_path / "start"
    for generation_limit in (warmup // 2 + 1, warmup, warmup + 1001, check_generation, check_generation + 7):
        outcome = run_job(directory, generations=generation_limit, seed=1 if generation_limit < warmup else None)
        assert (outcome.exit_status, read_summary_status(directory), jobs.read_saved_generation(directory)) == (
            3,
            "not-converged",
            generation_limit,
        )
        assert ("no estimates" in outcome.summary.lower()) == (generation_limit <= warmup)
        directory = directory.rename(tmp_path / str(generation_limit))
    assert run_job(directory).exit_status == 0
    jobs.assert_identical_jobs(directory, converged_directory)


def test_thinning_keeps_equally_spaced_samples_of_the_same_chain(converged_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "compute_sample_cap", lambda *_: 200)
    with open_store(converged_directory) as full_store:
        warmup, round_length, end_generation = (
            full_store.origin.warmup,
            full_store.origin.swap_interval,
            full_store.history[1][0],
        )
        run_job(tmp_path / "uninterrupted", generations=end_generation, auto_stop=False)
        for generation_limit in (warmup + 200 * round_length, warmup + 333 * round_length, end_generation):
            run_job(tmp_path / "resumed", generations=generation_limit, auto_stop=False)
        jobs.assert_identical_jobs(tmp_path / "resumed", tmp_path / "uninterrupted")
        with open_store(tmp_path / "uninterrupted") as thinned_store:
            factor, retained_values = thinned_store.progress.interval // round_length, thinned_store.runs[1].values
            assert factor >= 4 and 100 <= len(retained_values) < 200
            assert np.array_equal(
                retained_values, full_store.runs[1].values[factor - 1 :: factor][: len(retained_values)]
            )
            assert (
                thinned_store.history[-1][1]
                == ConvergenceMonitor.from_posterior(thinned_store.posterior).assess_convergence(0.02).to_dict()
            )


@pytest.mark.parametrize(
    ("taxon_count", "run_count", "precision", "expected_cap"),
    [(12, 4, 0.02, 65536), (128, 4, 0.02, 16384), (1000, 4, 0.05, 4096), (1000, 4, 0.02, 5000), (12, 1, 0.004, 500000)],
)
def test_sample_cap_depends_on_taxa_runs_and_precision(taxon_count, run_count, precision, expected_cap):
    assert schedule.compute_sample_cap(taxon_count, run_count, precision) == expected_cap


@pytest.mark.parametrize("options", [{}, {"seed": None}, {"precision": 0.1}, {"generations": 10**9}, {"model": "hky"}])
def test_repeating_a_converged_job_changes_no_file(copied_directory, options):
    original_files = read_file_states(copied_directory)
    assert run_job(copied_directory, **options).exit_status == 0
    assert read_file_states(copied_directory) == original_files


def test_repeating_a_job_at_its_limit_returns_its_earlier_status(tmp_path):
    assert run_job(tmp_path, generations=500).exit_status == 3
    original_files = read_file_states(tmp_path)
    assert run_job(tmp_path, generations=500).exit_status == 3
    assert read_file_states(tmp_path) == original_files


def test_changing_a_summary_setting_rewrites_only_the_results(converged_directory, copied_directory, tmp_path):
    assert run_job(copied_directory, outgroup="Gorilla").exit_status == 0
    assert (copied_directory / "consensus.tre").read_text() != (converged_directory / "consensus.tre").read_text()
    jobs.assert_identical_jobs(copied_directory, converged_directory)
    original_files = read_file_states(copied_directory)
    assert run_job(copied_directory, outgroup="Gorilla").exit_status == 0
    assert read_file_states(copied_directory) == original_files
    for precision in (0.02, 0.01):
        run_job(tmp_path / "short", generations=500, precision=precision)
        with open_store(tmp_path / "short") as store:
            assert store.settings.precision == precision


def test_a_tighter_precision_or_a_higher_limit_extends_a_job(converged_directory, copied_directory):
    end_generation = jobs.read_saved_generation(converged_directory)
    assert run_job(copied_directory, generations=end_generation + 500, auto_stop=False).exit_status == 0
    assert jobs.read_saved_generation(copied_directory) == end_generation + 500
    assert run_job(copied_directory, precision=0.019).status == "converged"
    with open_store(copied_directory) as store:
        assert [check["precision"] for check in store.progress.checks[-2:]] == [0.019, 0.019]
    assert all(
        jobs.read_sample_bytes(copied_directory)[name].startswith(data)
        for name, data in jobs.read_sample_bytes(converged_directory).items()
    )


def test_a_random_seed_is_printed_and_stored(tmp_path, capsys):
    run_job(tmp_path, generations=10, seed=None, quiet=False)
    with open_store(tmp_path) as store:
        assert f"Seed {store.settings.seed}." in capsys.readouterr().err
        assert api.check(jobs.PRIMATES, config=tmp_path / "analysis.toml").settings == store.settings


@pytest.mark.parametrize(
    ("options", "replacement", "expected_message"),
    [
        ({"model": "GTR"}, ("", ""), "GTR"),
        ({"seed": 2}, ("", ""), "seed"),
        ({"branch_prior": "exponential(10)"}, ("", ""), "exponential"),
        ({"priors": {"kappa": "lognormal(1,1)"}}, ("", ""), "kappa"),
        ({}, ("Gorilla", "Gorillo"), "lack Gorilla; the data gained Gorillo"),
        ({}, ("AAGTTTCATTGG", "AAGTTTCATTGC"), "1 of their cells, first at site 12 of Tarsius"),
    ],
)
def test_a_different_analysis_is_refused_with_the_difference_named(
    copied_directory, tmp_path, options, replacement, expected_message
):
    data, original_files = tmp_path / "data.nex", read_file_states(copied_directory)
    data.write_text(jobs.PRIMATES.read_text().replace(*replacement))
    with pytest.raises(InputError, match=expected_message):
        run_job(copied_directory, data, **options)
    assert read_file_states(copied_directory) == original_files


def test_overwrite_is_required_and_removes_only_recorded_files(copied_directory):
    for name in ("notes.txt", "samples.backup.h5"):
        (copied_directory / name).write_text("user content")
    assert run_job(copied_directory, model="JC", generations=10, overwrite=True).exit_status == 3
    assert jobs.read_saved_generation(copied_directory) == 10 and not (copied_directory / "consensus.tre").exists()
    assert (
        (copied_directory / "notes.txt").read_text()
        == (copied_directory / "samples.backup.h5").read_text()
        == "user content"
    )
    (copied_directory / "samples.h5").unlink()
    with pytest.raises(InputError, match="--overwrite"):
        run_job(copied_directory)


def test_a_damaged_store_is_refused_and_unchanged(copied_directory):
    with open_store(copied_directory) as store:
        offset = store.files[0].file["runs/1/lengths"].id.get_offset()
    with (copied_directory / "samples.h5").open("r+b") as file:
        file.seek(offset + 100)
        file.write(bytes(8))
    original_files = read_file_states(copied_directory)
    with pytest.raises(InputError, match=r"damaged.*runs/1/lengths"):
        run_job(copied_directory, precision=0.01)
    assert read_file_states(copied_directory) == original_files


@pytest.mark.parametrize("options", [{"auto_stop": False}, {"model": "XYZ"}, {"checkpoint_every": "0s"}, {"ranks": 0}])
def test_bad_input_writes_nothing(tmp_path, options):
    with pytest.raises(InputError):
        run_job(tmp_path / "out", **options)
    assert os.listdir(tmp_path) == []


def test_too_little_memory_and_an_unusable_output_are_refused(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write"):
        run_job(tmp_path / "file" / "out")
    monkeypatch.setattr(driver, "get_memory_limit", lambda: 10**8)
    with pytest.raises(InputError, match="GB of memory"):
        run_job(tmp_path / "out")
    assert os.listdir(tmp_path) == ["file"]


def test_a_second_job_is_refused_even_with_overwrite(copied_directory):
    original_files = read_file_states(copied_directory)
    with open_locked_log(copied_directory), pytest.raises(InputError, match="another job is running"):
        run_job(copied_directory, overwrite=True)
    assert read_file_states(copied_directory) == original_files


def test_a_failure_to_write_results_preserves_samples_and_can_be_retried(converged_directory, tmp_path, monkeypatch):
    def raise_quota_error(*_, **__):
        raise OSError(122, "Disk quota exceeded")

    run_job(tmp_path, generations=1000)
    with monkeypatch.context() as patch, pytest.raises(RunError, match="quota"):
        patch.setattr(output_directory, "write_result_files", raise_quota_error)
        run_job(tmp_path)
    assert not (tmp_path / "summary.json").exists()
    store = read_file_states(tmp_path)["samples.h5"]
    assert run_job(tmp_path).exit_status == 0
    assert (read_summary_status(tmp_path), read_file_states(tmp_path)["samples.h5"]) == ("converged", store)
    jobs.assert_identical_jobs(tmp_path, converged_directory)


@pytest.mark.parametrize("signal_number", [signal.SIGUSR1, signal.SIGTERM, signal.SIGINT])
def test_repeated_signals_save_a_checkpoint(tmp_path, monkeypatch, signal_number):
    def describe_and_signal(*arguments):
        signal.raise_signal(signal_number)
        signal.raise_signal(signal_number)
        return ""

    handler = signal.getsignal(signal_number)
    monkeypatch.setattr(coordinator, "describe_progress", describe_and_signal)
    assert (run_job(tmp_path).exit_status, read_summary_status(tmp_path)) == (75, "interrupted")
    assert jobs.read_saved_generation(tmp_path) > 0
    assert signal.getsignal(signal_number) == handler


def test_the_time_limit_applies_to_each_invocation(tmp_path):
    assert run_job(tmp_path, max_time=1e-3).exit_status == 3
    assert jobs.read_saved_generation(tmp_path) == 0
    outcome = run_job(tmp_path, max_time=3, auto_stop=False)
    # On a busy machine, the limit can fall within warm-up.
    assert outcome.exit_status == (0 if (tmp_path / "consensus.tre").exists() else 3)
    assert jobs.read_saved_generation(tmp_path) > 0


@pytest.mark.parametrize("stage", ["warming-up", "sampling"])
def test_an_unfinished_run_of_version_0_1_0_resumes(tmp_path, stage):
    """Version 0.1.0 wrote the stores with `SMALL_JOB_OPTIONS` and a generation limit. Do not regenerate them."""
    (old_directory := tmp_path / "old").mkdir()
    shutil.copy(Path(__file__).with_name(f"{stage}-0.1.0.h5"), old_directory / "samples.h5")
    original_files = jobs.read_sample_bytes(old_directory)
    assert run_job(old_directory).exit_status == run_job(tmp_path / "new").exit_status == 0
    assert all(
        jobs.read_sample_bytes(old_directory)[name].startswith(stored) for name, stored in original_files.items()
    )
    lengths = [api.summarize(tmp_path / name).parameters["tree_length"] for name in ("old", "new")]
    assert (
        abs(lengths[0].mean - lengths[1].mean)
        < 4.5 * sum(estimate.variance / estimate.ess_bulk for estimate in lengths) ** 0.5
    )
