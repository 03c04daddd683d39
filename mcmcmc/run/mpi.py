"""The MPI communicator for a job with several ranks. Single-process jobs never load MPI."""

import os
import re
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from mcmcmc.errors import ExitStatus, InputError, RunError
from mcmcmc.run.communicator import Communicator, T
from mcmcmc.run.launcher import choose_mpi_library, get_srun_step

if TYPE_CHECKING:
    from mpi4py import MPI

    from mcmcmc.likelihood.shards import SiteShard

_BUSY_WAIT_SECONDS = 0.002
_MAX_SLEEP_SECONDS = 0.02
_LAUNCHER_POLL_SECONDS = 0.5
_LAUNCHER_ADVICE = (
    "Use `srun --mpi=pmi2`, the `mpiexec` that was installed with mcmcmc, or no launcher at all. For another "
    "launcher, set MPI4PY_LIBMPI to the libmpi.so of the same MPI installation."
)


class MpiCommunicator(Communicator):
    """Wraps an mpi4py communicator.

    MPI's blocking calls busy-wait, and would starve other ranks on the same core. Each blocking collective is therefore
    preceded by a nonblocking barrier, for which `_wait_for_request` waits.
    """

    def __init__(self, mpi_communicator: "MPI.Intracomm") -> None:
        from mpi4py import MPI

        self._mpi_communicator, self._in_place = mpi_communicator, MPI.IN_PLACE
        self.rank, self.size = mpi_communicator.rank, mpi_communicator.size

    def call_on_root(self, function: Callable[[], T]) -> T:
        result, failure = None, None
        if self.rank == 0:
            try:
                result = function()
            except (InputError, RunError) as error:
                failure = error
        _wait_for_request(self._mpi_communicator.Ibarrier())
        result, failure = self._mpi_communicator.bcast((result, failure))
        if failure:
            # This tells `abort_on_failure` how many ranks raise the exception together.
            vars(failure)["raising_rank_count"] = self.size
            raise failure
        return cast(T, result)

    def gather(self, item: T) -> list[T]:
        _wait_for_request(self._mpi_communicator.Ibarrier())
        return self._mpi_communicator.gather(item) or []

    def scatter(self, items: list[T]) -> T:
        _wait_for_request(self._mpi_communicator.Ibarrier())
        return cast(T, self._mpi_communicator.scatter(items))

    def all_gather(self, item: T) -> list[T]:
        _wait_for_request(self._mpi_communicator.Ibarrier())
        return self._mpi_communicator.allgather(item)

    def all_reduce(self, values: NDArray[np.float64]) -> None:
        _wait_for_request(self._mpi_communicator.Iallreduce(self._in_place, values))

    def make_site_shard(self) -> "SiteShard":
        from mcmcmc.jit.all_reduce import make_all_reduce
        from mcmcmc.likelihood.shards import SiteShard

        def sum_over_shards(values: NDArray[np.float64]) -> NDArray[np.float64]:
            self.all_reduce(values)
            return values

        return SiteShard(self.rank, self.size, sum_over_shards, make_all_reduce(self._mpi_communicator, value_count=2))

    def split(self, group: int) -> Communicator:
        _wait_for_request(self._mpi_communicator.Ibarrier())
        subgroup = cast("MPI.Intracomm", self._mpi_communicator.Split(group, self.rank))
        return MpiCommunicator(subgroup) if subgroup.size > 1 else Communicator()

    @contextmanager
    def abort_on_failure(self) -> Iterator[None]:
        """Abort all ranks if an exception is raised on only some of them, since the others would deadlock."""
        try:
            with _cancel_step_if_killed(self.size):
                yield
        except BaseException as error:
            if vars(error).get("raising_rank_count") == self.size:
                raise
            try:
                print(describe_failure(error, self.rank), file=sys.stderr, flush=True)
                time.sleep(0.2)  # A launcher discards any output that it has not forwarded before the abort.
            finally:
                exit_status = ExitStatus.BAD_INPUT if isinstance(error, InputError) else ExitStatus.FAILED
                self._mpi_communicator.Abort(
                    ExitStatus.INTERRUPTED if isinstance(error, KeyboardInterrupt) else exit_status
                )


@contextmanager
def _cancel_step_if_killed(rank_count: int) -> Iterator[None]:
    """Cancel the SLURM step of `rank_count` tasks if this rank is killed within the context.

    Unlike other launchers, srun by default lets the other ranks wait for a killed one. Each rank therefore starts a
    watchdog shell that reads a pipe from the rank, and calls scancel if the pipe closes without a message.
    """
    step = get_srun_step(rank_count)
    if step is None:
        yield
        return
    script = 'trap "" HUP INT TERM USR1; read message || exec scancel --signal=KILL "$0"'
    watchdog = subprocess.Popen(["/bin/sh", "-c", script, step], stdin=subprocess.PIPE)
    try:
        yield
    finally:
        watchdog.communicate(b"done\n")


def describe_failure(error: BaseException, rank: int) -> str:
    """Return the message for `error` on `rank`, with a traceback if the error is unexpected."""
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted before sampling began."
    if isinstance(error, InputError | RunError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"Rank {rank} ran out of memory, so the job has ended. The samples saved so far are intact."
    traceback_text = "".join(traceback.format_exception(error))
    return f"{traceback_text}Rank {rank} failed, so the job has ended. The samples saved so far are intact."


def initialize_mpi(rank_count: int) -> MpiCommunicator:
    """Initialize MPI in one of the `rank_count` processes that a launcher started, and return the communicator."""
    choose_mpi_library(os.environ)
    threading.Thread(target=_exit_with_launcher, args=[os.getppid()], daemon=True).start()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"Cannot load the MPI library that this launcher needs ({error}). {_LAUNCHER_ADVICE}"
        ) from error
    if MPI.COMM_WORLD.size != rank_count:
        raise InputError(
            f"The launcher started {rank_count} processes, but MPI connects {MPI.COMM_WORLD.size}: the launcher "
            f"does not match the MPI library, and each process would run the job separately. {_LAUNCHER_ADVICE}"
        )
    _wait_for_request(MPI.COMM_WORLD.Ibarrier())
    _unlink_shared_memory()
    return MpiCommunicator(MPI.COMM_WORLD)


def _exit_with_launcher(parent_pid: int) -> None:
    """Exit when the process `parent_pid` does. Orphaned ranks would deadlock while holding the output's lock."""
    while os.getppid() == parent_pid:
        time.sleep(_LAUNCHER_POLL_SECONDS)
    os._exit(ExitStatus.FAILED)


def _unlink_shared_memory() -> None:
    """Unlink MPICH's shared-memory file, which all ranks must have mapped already.

    MPICH removes it only at a clean exit, so each killed job would leak about 1 MB per rank until the node reboots. An
    unlinked file is freed when the last rank exits.
    """
    with suppress(OSError):
        for name in re.findall(r"/dev/shm/mpich_shm_\w+$", Path("/proc/self/maps").read_text(), re.MULTILINE):
            Path(name).unlink(missing_ok=True)


def _wait_for_request(request: "MPI.Request") -> None:
    """Poll `request` until it completes: first yielding the CPU, then sleeping for 1/30 of the elapsed time."""
    start_time = time.perf_counter()
    while not request.Test():
        elapsed_seconds = time.perf_counter() - start_time
        if elapsed_seconds < _BUSY_WAIT_SECONDS:
            os.sched_yield()
        else:
            time.sleep(min(elapsed_seconds / 30, _MAX_SLEEP_SECONDS))
