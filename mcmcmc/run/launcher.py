"""Detection of the MPI or SLURM launcher from environment variables. This module is quick to import."""

import os
from collections.abc import MutableMapping

# A launcher inside a SLURM step inherits the step's variables, so the launcher's variables take precedence.
_LAUNCHER_VARIABLES = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)
_MPI_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK")
_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
MPI_LIBRARY_VARIABLES = ("MPI4PY_MPIABI", "MPI4PY_LIBMPI")


def get_rank_and_size() -> tuple[int, int] | None:
    """Return this process's rank and the number of ranks, or None if there is no launcher."""
    if _is_interactive_step() and not _is_under_mpiexec():
        return None
    for size_variable, rank_variable in _LAUNCHER_VARIABLES:
        if size_variable in os.environ:
            return int(os.environ.get(rank_variable, 0)), int(os.environ[size_variable])
    return None


def has_mpi_launcher() -> bool:
    """Return whether a launcher provides the interface (PMI or PMIx) that connects ranks. Plain `srun` does not."""
    return get_rank_and_size() is not None and any(name in os.environ for name in _MPI_VARIABLES)


def _is_interactive_step() -> bool:
    """Return whether this process was started from the shell of `srun --pty` or `salloc`.

    The other tasks of such a step do not run this command. The tasks of an `srun` started in that shell inherit
    SLURM_PTY_PORT, but not the shell's terminal.
    """
    is_task = os.environ.get("SLURM_TASK_PID") == str(os.getpid()) or os.environ.get("SLURM_PROCID", "0") != "0"
    if "SLURM_PTY_PORT" not in os.environ or is_task:
        return False
    return _has_controlling_terminal() or not any(name in os.environ for name in _MPI_VARIABLES)


def _has_controlling_terminal() -> bool:
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY))
    except OSError:
        return False
    return True


def _is_under_mpiexec() -> bool:
    """Return whether MPICH's `mpiexec` or Open MPI's `mpirun` started this process."""
    return "MPI_LOCALNRANKS" in os.environ or "OMPI_COMM_WORLD_SIZE" in os.environ


def is_root_rank() -> bool:
    """Return whether this process is rank 0, the only rank that prints. Without a launcher it is."""
    return (get_rank_and_size() or (0, 1))[0] == 0


def get_srun_step(rank_count: int) -> str | None:
    """Return the ID of the SLURM step whose tasks are this job's `rank_count` ranks, or None.

    Under mpiexec or mpirun there is no such step: any step belongs to the launcher or to the user's shell.
    """
    if _is_under_mpiexec() or os.environ.get("SLURM_STEP_NUM_TASKS") != str(rank_count):
        return None
    return f"{os.environ['SLURM_JOB_ID']}.{os.environ['SLURM_STEP_ID']}"


def limit_threads(environment: MutableMapping[str, str]) -> None:
    """Set one thread per rank in `environment`, unless the user has set a count. Libraries read it at import."""
    for name in _THREAD_COUNT_VARIABLES:
        environment.setdefault(name, "1")


def choose_mpi_library(environment: MutableMapping[str, str]) -> None:
    """Select Open MPI in `environment` if the launcher uses PMIx and the user has not selected a library.

    Open MPI's launcher and `srun --mpi=pmix` use PMIx, under which the bundled MPICH aborts.
    """
    uses_pmix = "OMPI_COMM_WORLD_SIZE" in environment or ("PMIX_RANK" in environment and "PMI_SIZE" not in environment)
    if uses_pmix and not any(name in environment for name in MPI_LIBRARY_VARIABLES):
        environment["MPI4PY_MPIABI"] = "openmpi"
