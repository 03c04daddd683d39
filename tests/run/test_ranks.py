"""Tests of jobs with several processes, under real MPI launchers."""

import os
import pty
import signal
import subprocess
import sys

import pytest

from analysis import jobs
from analysis.paths import REPOSITORY
from mcmcmc import api

SMALL_JOB_OPTIONS = ["--model", "HKY+G4", "--runs", 2, "--chains", 3, "--seed", 5]
UNLIMITED_JOB_OPTIONS = [*SMALL_JOB_OPTIONS, "--no-auto-stop", "--generations", "1e12", "--checkpoint-every", 0.1]
OPEN_MPI_OPTIONS = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
LAUNCHERS = {"spawned": ([], ["--ranks", 2]), "mpiexec": ([jobs.MPIEXEC, "-n", 2], [])}


@pytest.fixture(scope="module")
def serial_directory(tmp_path_factory):
    """The output directory of a single-process job, which must not import MPI."""
    directory = tmp_path_factory.mktemp("serial")
    job = jobs.start_job(directory, *SMALL_JOB_OPTIONS, "--ranks", 1, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    job_output = jobs.wait_for_job(job, 0)
    assert "numba" in job_output and "mpi4py" not in job_output
    return directory


@pytest.fixture
def running_job_factory(tmp_path):
    """A function that starts a job and waits for its first checkpoint. The job's processes are killed afterwards."""
    started_jobs = []

    def start_job(launcher):
        launcher_arguments, options = LAUNCHERS[launcher]
        job = jobs.start_job(tmp_path, *UNLIMITED_JOB_OPTIONS, *options, launcher=launcher_arguments)
        started_jobs.append(job)
        jobs.wait_for_checkpoint(job, tmp_path)
        return job

    yield start_job
    for job in started_jobs:
        if job.poll() is None:
            jobs.send_signal([job.pid, *jobs.find_descendants(job.pid)], signal.SIGKILL)


@pytest.mark.parametrize("rank_count", [2, 4])
def test_samples_do_not_depend_on_the_rank_count(serial_directory, tmp_path, rank_count):
    """Two ranks have one run each. Four ranks divide each run's three chains unevenly."""
    job_output = jobs.wait_for_job(
        jobs.start_job(tmp_path, *SMALL_JOB_OPTIONS, launcher=[jobs.MPIEXEC, "-n", rank_count]), 0
    )
    assert job_output.count(f"on {rank_count} ranks") == job_output.count("Results are in") == 1
    jobs.assert_identical_jobs(tmp_path, serial_directory)


def test_a_job_resumes_with_another_rank_count_and_no_path_variable(serial_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    options = {"model": "HKY+G4", "runs": 2, "chains": 3, "seed": 5, "quiet": True}
    for rank_count, generation_limit, exit_status in [(4, 10_001, 3), (1, 40_001, 3), (2, None, 0)]:
        assert (
            api.run(jobs.PRIMATES, tmp_path, ranks=rank_count, generations=generation_limit, **options).exit_status
            == exit_status
        )
    jobs.assert_identical_jobs(tmp_path, serial_directory)


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    """The directory and options of a single-process job with two partitions of several chunks each."""
    directory = tmp_path_factory.mktemp("long")
    api.simulate(
        directory / "data.fasta", model="JC+G4{1}", taxa=9, sites=16_000, seed=1, branch_prior="exponential(3)"
    )
    (directory / "scheme.txt").write_text("HKY+G, first = 1-11000\nK80+I+G, second = 11001-16000\n")
    options = ["--partitions", directory / "scheme.txt", "--runs", 1, "--chains", 2, "--seed", 3]
    jobs.wait_for_job(
        jobs.start_job(
            directory / "out", *options, "--generations", 26_000, "--ranks", 1, data=directory / "data.fasta"
        ),
        3,
    )
    return directory, options


@pytest.mark.parametrize("library", ["mpich", "openmpi"])
def test_divided_sites_give_the_same_samples_over_resumes(long_job, tmp_path, program, library):
    """Four or six ranks divide the two chains, and the sites of each."""
    directory, options = long_job
    launcher = [program("mpirun.openmpi"), *OPEN_MPI_OPTIONS] if library == "openmpi" else [jobs.MPIEXEC]
    for rank_count, generation_limit in [(4, 1_001), (1, 24_001), (6, 25_301), (4, 26_000)]:
        limited_options, launcher_arguments = (
            [*options, "--generations", generation_limit],
            [*launcher, "-n", rank_count],
        )
        job_output = jobs.wait_for_job(
            jobs.start_job(tmp_path, *limited_options, data=directory / "data.fasta", launcher=launcher_arguments), 3
        )
        assert ("each chain's sites in" in job_output) == (rank_count > 1)
    jobs.assert_identical_jobs(tmp_path, directory / "out")


def test_surplus_ranks_are_reported_as_idle(tmp_path):
    job = jobs.start_job(tmp_path, "--runs", 1, "--chains", 2, "--generations", 100, launcher=[jobs.MPIEXEC, "-n", 3])
    assert jobs.wait_for_job(job, 3).count("1 rank will be idle") == 1


def test_open_mpi_gives_the_same_samples(serial_directory, tmp_path, program):
    launcher = [program("mpirun.openmpi"), *OPEN_MPI_OPTIONS, "-n", 2]
    assert "on 2 ranks" in jobs.wait_for_job(jobs.start_job(tmp_path, *SMALL_JOB_OPTIONS, launcher=launcher), 0)
    jobs.assert_identical_jobs(tmp_path, serial_directory)


def test_processes_that_mpi_does_not_connect_are_refused(tmp_path):
    """Simulate the environment of plain srun, which starts processes without connecting them."""
    for rank in range(2):
        environment = os.environ | {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": str(rank)}
        job_output = jobs.wait_for_job(jobs.start_job(tmp_path / "out", env=environment), 2)
        assert job_output.count("srun --mpi=pmi2") == (rank == 0)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_bad_input_is_printed_once(tmp_path, launcher):
    launcher_arguments, options = LAUNCHERS[launcher]
    (tmp_path / "file").touch()
    job_output = jobs.wait_for_job(jobs.start_job(tmp_path / "file" / "out", *options, launcher=launcher_arguments), 2)
    assert len(job_output.splitlines()) == 1 and "cannot write" in job_output


@pytest.mark.parametrize(("launcher", "signal_number"), [("spawned", signal.SIGINT), ("mpiexec", signal.SIGUSR1)])
def test_a_signal_to_the_command_saves_and_exits_75(running_job_factory, tmp_path, launcher, signal_number):
    job = running_job_factory(launcher)
    assert api.status(tmp_path).status == "running"
    job.send_signal(signal_number)
    assert "Interrupted and saved" in jobs.wait_for_job(job, 75)
    assert {path.name for path in tmp_path.glob("*.h5")} == {"samples.h5"}


def test_a_signal_to_every_process_saves_a_checkpoint(running_job_factory):
    """At its time limit, a batch system signals every process, more than once."""
    job = running_job_factory("spawned")
    jobs.send_signal([job.pid, *jobs.find_descendants(job.pid)] * 2, signal.SIGTERM)
    assert "Interrupted and saved" in jobs.wait_for_job(job, 75)


@pytest.mark.parametrize("kill_target", ["rank", "parent"])
def test_a_kill_ends_every_process_and_releases_the_lock(running_job_factory, tmp_path, kill_target):
    job = running_job_factory("spawned")
    descendant_pids, saved_generation = jobs.find_descendants(job.pid), jobs.read_saved_generation(tmp_path)
    os.kill(job.pid if kill_target == "parent" else jobs.find_rank_pids(job)[-1], signal.SIGKILL)
    job_output = jobs.wait_for_job(job, 1 if kill_target == "rank" else -signal.SIGKILL, timeout=60)
    jobs.wait_for_exit(descendant_pids)
    assert ("A rank was killed" in job_output) == (kill_target == "rank")
    status = api.status(tmp_path)
    assert status.status == "interrupted" and status.generation >= saved_generation


def test_ranks_do_not_outlive_their_launcher(running_job_factory, tmp_path):
    job = running_job_factory("mpiexec")
    rank_pids = jobs.find_rank_pids(job)
    jobs.send_signal({job.pid, *jobs.find_descendants(job.pid)} - set(rank_pids), signal.SIGKILL)
    jobs.wait_for_job(job, -signal.SIGKILL, timeout=60)
    jobs.wait_for_exit(rank_pids)
    assert api.status(tmp_path).status == "interrupted"


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_an_exception_in_one_rank_ends_the_job(tmp_path, launcher):
    (tmp_path / "sitecustomize.py").write_text(
        "import os\n"
        "if os.environ.get('PMI_RANK') == '1':\n"
        "    from mcmcmc.sampler.ensemble import Ensemble\n"
        "    Ensemble.advance_to = lambda *arguments, **options: 1 / 0\n"
    )
    launcher_arguments, options = LAUNCHERS[launcher]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    job_output = jobs.wait_for_job(
        jobs.start_job(
            tmp_path / "out", *UNLIMITED_JOB_OPTIONS, *options, launcher=launcher_arguments, env=environment
        ),
        1,
        timeout=120,
    )
    assert job_output.count("ZeroDivisionError") == job_output.count("Rank 1 failed") == 1


def test_a_terminal_gets_a_live_display_and_the_log_plain_lines(tmp_path):
    master_descriptor, terminal_descriptor = pty.openpty()
    job = jobs.start_job(
        tmp_path, *SMALL_JOB_OPTIONS, "--ranks", 2, stderr=terminal_descriptor, env=os.environ | {"TERM": "xterm"}
    )
    terminal_output = b""
    while b"criteria met" not in terminal_output:
        terminal_output += os.read(master_descriptor, 4096)
    os.close(master_descriptor)
    jobs.wait_for_job(job, 0)
    os.close(terminal_descriptor)
    assert b"warming up" in terminal_output and b"\x1b[2K" in terminal_output
    assert "\x1b" not in (tmp_path / "run.log").read_text()


def test_resume_after_random_kills_reproduces_samples():
    command = [sys.executable, "-m", "analysis", "kill-and-resume", "--kills", "5"]
    assert "identical" in subprocess.check_output(command, cwd=REPOSITORY, text=True)
