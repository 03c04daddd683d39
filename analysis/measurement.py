"""Measure the time and memory of a command, and cache measurements. Linux only."""

import json
import math
import os
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import NamedTuple

from analysis.jobs import read_process_stat
from mcmcmc.files import write_atomically

LOG_FILE = "output.txt"


class Usage(NamedTuple):
    """A command's wall time, user plus system time, peak resident memory and exit status."""

    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float
    exit_status: int

    def __str__(self) -> str:
        return f"{self.wall_seconds:.2f} s ({self.cpu_seconds:.2f} s of CPU), {self.peak_megabytes:.0f} MB"


def measure_command(
    command: Sequence,
    directory: Path,
    allowed_statuses: Container[int] = (0,),
    cpu_limit: float = math.inf,
    stop_signal: int = signal.SIGKILL,
) -> Usage:
    """Run `command` in `directory`, with its output in `LOG_FILE` there.

    Send it `stop_signal` once it has used `cpu_limit` CPU seconds. Exit if its status is not in `allowed_statuses`.
    """
    start_time = time.perf_counter()
    with (directory / LOG_FILE).open("w") as log:
        process = subprocess.Popen(
            list(map(str, command)), cwd=directory, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    # Without a limit the wait blocks, so that polling adds nothing to the wall time.
    while not (wait_result := os.wait4(process.pid, os.WNOHANG if cpu_limit < math.inf else 0))[0]:
        user_ticks, system_ticks = map(int, read_process_stat(process.pid)[11:13])
        if (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK") >= cpu_limit:
            os.kill(process.pid, stop_signal)
            cpu_limit = math.inf
        time.sleep(0.1)
    wall_seconds = time.perf_counter() - start_time
    _, wait_status, resources = wait_result
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode not in allowed_statuses:
        log_tail = (directory / LOG_FILE).read_text(errors="replace")[-1500:]
        raise SystemExit(f"{log_tail}\n{command[0]} exited with status {process.returncode} in {directory}")
    cpu_seconds = resources.ru_utime + resources.ru_stime
    return Usage(wall_seconds, cpu_seconds, resources.ru_maxrss * 1024 / 1e6, process.returncode)


def measure_median(command: Sequence, directory: Path, repeat_count: int = 3) -> Usage:
    """Return the median of each measure over `repeat_count` runs of `command`, which need not converge."""
    usages = [measure_command(command, directory, allowed_statuses=(0, 3)) for _ in range(repeat_count)]
    return Usage(*map(statistics.median, zip(*usages, strict=True)))


def load_or_compute(cache_file: Path, compute: Callable):
    """Return the JSON value in `cache_file`. If there is none, create its directory and save `compute()` there."""
    if not cache_file.exists():
        cache_file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(cache_file, json.dumps(compute()))
    return json.loads(cache_file.read_text())
