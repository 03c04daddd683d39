"""Start, watch, signal and compare mcmcmc jobs. The tests use this module too. Linux only."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from analysis.paths import MCMCMC, MPIEXEC, PRIMATES
from mcmcmc.store.reader import open_store

OUTPUT_FILES = {"samples.h5", "analysis.toml", "consensus.tre", "summary.json", "report.html", "run.log"}
"""The files in the output directory of a job that has stopped."""
LAUNCH_MODES = [(1, []), (2, []), (2, [MPIEXEC, "-n", 2])]
"""The ways to start a job on one or two ranks, as (value of `--ranks`, launcher command)."""


def start_job(output_directory, *options, data=PRIMATES, launcher=(), subcommand="run", **popen_options):
    """Start mcmcmc on `data` under the command `launcher`, and return its Popen, with stderr merged into stdout."""
    command = list(map(str, [*launcher, *MCMCMC, subcommand, data, "-o", output_directory, *options]))
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, **streams | popen_options)


def wait_for_job(job: subprocess.Popen, expected_status: int | None, timeout: float = 600) -> str:
    """Assert that `job` exits with `expected_status` (None: any failure) in `timeout` seconds. Return its output."""
    try:
        output = job.communicate(timeout=timeout)[0]
    except subprocess.TimeoutExpired:
        send_signal([job.pid, *find_descendants(job.pid)], signal.SIGKILL)
        raise
    is_expected = job.returncode != 0 if expected_status is None else job.returncode == expected_status
    assert is_expected, f"exit status {job.returncode}, expected {expected_status}:\n{output}"
    return output


def wait_until(condition: Callable, timeout: float = 300, poll_interval: float = 0.02):
    """Call `condition` until its result is true, and return that result. Both times are in seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was not met within {timeout} s"
        time.sleep(poll_interval)
    return result


def read_saved_generation(output_directory) -> int:
    """Return the generation of the last checkpoint, or 0 if there is no store yet."""
    if not Path(output_directory, "samples.h5").exists():
        return 0
    with open_store(output_directory) as store:
        return store.generation


def wait_for_checkpoint(job: subprocess.Popen, output_directory, after: int = 0) -> None:
    """Wait for a checkpoint past generation `after`, and assert that `job` is still running."""
    wait_until(lambda: job.poll() is not None or read_saved_generation(output_directory) > after, poll_interval=0.05)
    assert job.poll() is None, job.communicate()[0]


def read_process_stat(pid: int | str) -> list[str]:
    """Return the fields of /proc/`pid`/stat that follow the command name. Index 0 is the process state."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _read_parent_pids() -> dict[int, int]:
    """Map each live process to its parent.

    A zombie counts as live until its other threads have exited, because it holds its files and locks until then.
    """
    parent_pids = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            fields = read_process_stat(pid)
            state, parent_pid, thread_count = fields[0], fields[1], int(fields[17])
            if state != "Z" or thread_count > 1:
                parent_pids[int(pid)] = int(parent_pid)
    return parent_pids


def find_descendants(pid: int) -> list[int]:
    process_tree, parent_pids = [pid], _read_parent_pids()
    for ancestor in process_tree:
        process_tree += [child for child, parent in parent_pids.items() if parent == ancestor]
    return process_tree[1:]


def find_rank_pids(job: subprocess.Popen) -> list[int]:
    """Return the processes that sample, which are the leaves of the process tree of `job`."""
    parent_pids = set(_read_parent_pids().values())
    return [pid for pid in (job.pid, *find_descendants(job.pid)) if pid not in parent_pids] or [job.pid]


def wait_for_exit(pids: Iterable[int]) -> None:
    wait_until(lambda: not set(pids) & set(_read_parent_pids()), timeout=30)


def send_signal(pids: Iterable[int], signal_number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal_number)


def read_sample_bytes(output_directory) -> dict[str, bytes]:
    """Return the raw bytes of every sample array, keyed by "run index/array name"."""
    with open_store(output_directory) as store:
        return {
            f"{run_index}/{name}": b"".join(map(np.ndarray.tobytes, run.iter_blocks(name)))
            for run_index, run in enumerate(store.runs)
            for name in store.origin.sample_array_names
        }


def assert_identical_jobs(output_directory, reference_directory) -> None:
    """Assert that two jobs have the same samples, and the same convergence checks with the same verdicts."""
    actual, expected = read_sample_bytes(output_directory), read_sample_bytes(reference_directory)
    assert all(expected.values()), f"{reference_directory} has no samples to compare"
    differing_arrays = [name for name in expected if actual[name] != expected[name]]
    assert not differing_arrays, f"these sample arrays differ: {differing_arrays}"
    with open_store(output_directory) as store, open_store(reference_directory) as reference:
        assert (store.generation, store.status) == (reference.generation, reference.status), "the end states differ"
        assert store.history == reference.history, "the convergence checks differ"


def assert_same_file_names(output_directory, reference_directory) -> None:
    assert set(os.listdir(output_directory)) == set(os.listdir(reference_directory))
