"""Spawning of ranks with the bundled `mpiexec`, when the user has not used a launcher.

The parent process is not a rank. It sends the job and any stop request to the ranks through a socket, and receives
display output and the outcome or an exception. The terminal, signals and exceptions therefore behave as they do in a
single process, regardless of how `mpiexec` handles them.
"""

import importlib.metadata
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from math import ceil
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from mcmcmc.errors import InputError, RunError
from mcmcmc.run.display import Display
from mcmcmc.run.job import INTERRUPTED_AT_START, Job, Outcome
from mcmcmc.run.launcher import MPI_LIBRARY_VARIABLES, limit_threads
from mcmcmc.run.placement import recommend_placement
from mcmcmc.run.resources import count_usable_cores
from mcmcmc.run.signals import StopRequest, block_stop_signals, handle_stop_signals

_LAUNCHER_PREFIXES = ("PMI_", "PMIX_", "OMPI_", "HYDRA_")
_MAX_RANKS = 1024


def _find_bundled_mpiexec() -> Path | None:
    """Return the path of the `mpich` package's launcher, which need not be on the PATH, or None if it is absent."""
    with suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("mpich") or ():
            if file.name == "mpiexec":
                return Path(file.locate()).resolve()
    return None


def choose_rank_count(job: Job, requested_count: int | None) -> int:
    """Return `requested_count` or, if it is None, the number of usable cores that make `job` faster."""
    if requested_count is not None:
        if not 1 <= requested_count <= _MAX_RANKS:
            raise InputError(f"--ranks must be from 1 to {_MAX_RANKS}, not {requested_count}.")
        return requested_count
    run_count, core_count = job.settings.runs, count_usable_cores() if _find_bundled_mpiexec() else 1
    if core_count <= run_count:
        # The rank with the most runs limits the speed, so use the fewest ranks that give the same maximum.
        return ceil(run_count / ceil(run_count / core_count))
    # The plan is slow to import, and is needed only in this case.
    from mcmcmc.sampler.plan import make_plan

    return recommend_placement(make_plan(job.analysis), run_count, core_count).rank_count


def run_on_spawned_ranks(job: Job, rank_count: int, display: Display, stop: StopRequest) -> Outcome:
    """Run `job` on `rank_count` new processes on this host, relaying their output to `display` and `stop` to them."""
    mpiexec = _find_bundled_mpiexec()
    if mpiexec is None:
        raise InputError("--ranks needs the mpich package, which is not installed. Start the ranks with a launcher.")
    parent_channel, rank_channel = Pipe()
    # By default, mpiexec would distribute the ranks over the nodes of an enclosing batch job.
    localhost_options = ["-launcher", "fork", "-rmk", "user", "-hosts", "localhost"]
    rank_command = [sys.executable, "-P", "-m", __name__, str(rank_channel.fileno()), str(rank_count)]
    # A batch system signals every process of a job, and mpiexec must survive that for the ranks to checkpoint.
    with rank_channel, block_stop_signals():
        launcher = subprocess.Popen(
            [mpiexec, *localhost_options, "-n", str(rank_count), *rank_command],
            env=_build_rank_environment(),
            pass_fds=[rank_channel.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
    try:
        with parent_channel:
            return _supervise_ranks(job, parent_channel, launcher, display, stop)
    finally:
        launcher.wait()


def _build_rank_environment() -> dict[str, str]:
    """Return an environment in which ranks load the bundled MPI library and have the parent's import path.

    The bundled launcher works with no other library.
    """
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in MPI_LIBRARY_VARIABLES and not name.startswith(_LAUNCHER_PREFIXES)
    }
    limit_threads(environment)
    return environment | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


def _supervise_ranks(
    job: Job, channel: Connection, launcher: subprocess.Popen[bytes], display: Display, stop: StopRequest
) -> Outcome:
    """Send `job` over `channel`, and relay messages until the ranks send an outcome or `launcher` exits."""
    with suppress(EOFError, ConnectionError):
        channel.send(job)
        is_stop_forwarded = False
        while channel.poll(0.05) or launcher.poll() is None:
            if stop.is_set and not is_stop_forwarded:
                is_stop_forwarded = True
                with suppress(ConnectionError):  # The ranks may have just ended, with their outcome unread.
                    channel.send("stop")
            while channel.poll():
                message = channel.recv()
                if isinstance(message, Exception):
                    raise message
                if isinstance(message, Outcome):
                    return message
                method_name, text = message
                getattr(display, method_name)(text)
    raise RunError(
        "A rank was killed or crashed, so the job has ended; insufficient memory is the most common cause. "
        "The samples saved so far are intact: repeat the command to continue."
    )


class _RelayDisplay(Display):
    """Sends display output over `channel` to the parent process."""

    def __init__(self, channel: Connection) -> None:
        self._channel = channel

    def write_message(self, text: str) -> None:
        self._channel.send(("write_message", text))

    def show_progress(self, text: str) -> None:
        self._channel.send(("show_progress", text))


def _forward_stop_requests(channel: Connection) -> None:
    """Turn each stop request on `channel` into a signal to this process.

    If the parent is killed, exit: an orphaned rank would hold the output directory's lock.
    """
    with suppress(EOFError, ConnectionError):
        while channel.recv():
            os.kill(os.getpid(), signal.SIGUSR1)
    os._exit(1)


def _run_rank(channel: Connection, rank_count: int) -> None:
    """Run one of `rank_count` spawned ranks, send the outcome or exception over `channel`, and exit."""
    from mcmcmc.run.mpi import describe_failure, initialize_mpi

    def load_job() -> Job:
        job: Job = channel.recv()
        threading.Thread(target=_forward_stop_requests, args=[channel], daemon=True).start()
        return job

    stop = StopRequest()
    result: Outcome | Exception
    with handle_stop_signals(stop.set), block_stop_signals(False):
        try:
            world = initialize_mpi(rank_count)
            from mcmcmc.run.driver import run_job

            outcome = run_job(load_job, world, _RelayDisplay(channel), stop)
            world.call_on_root(lambda: channel.send(outcome))
            os._exit(0)
        except KeyboardInterrupt:
            result = INTERRUPTED_AT_START
        except (InputError, RunError) as error:
            result = error
        except Exception as error:
            result = RunError(describe_failure(error, int(os.environ["PMI_RANK"])))
        with suppress(ConnectionError):
            channel.send(result)
        # When one rank exits without finalizing MPI, mpiexec terminates the others.
        os._exit(1)


if __name__ == "__main__":
    _run_rank(Connection(int(sys.argv[1])), int(sys.argv[2]))
