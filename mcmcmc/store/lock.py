"""The lock that allows one job at a time in an output directory.

It is an exclusive `flock` on the log file. The kernel releases it when the process exits, so a dead job cannot leave a
stale lock, and a copy of the directory is not locked.

The filelock library cannot replace this module. It has no shared `flock`, which `is_locked` needs: with an exclusive
probe, two readers would mistake each other for a running job. Its `FileLock` is also meant for a dedicated lock file,
not a log: it needs write access, rejects symbolic links and, in version 3.20, truncates the file. Its `lock_descriptor`
has no timeout, so it would need the same polling loop.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from mcmcmc.errors import InputError

LOG_FILE = "run.log"
_LOCK_TIMEOUT_SECONDS = 3.0
"""A launcher takes some time to terminate the ranks of a killed job, and `is_locked` holds the lock briefly."""


@contextmanager
def open_locked_log(directory: Path) -> Iterator[BinaryIO]:
    """Create `directory` if necessary, lock it, and yield its log file, open for appending.

    Raises InputError if `directory` is not writable, or is still locked after `_LOCK_TIMEOUT_SECONDS`.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        log = (directory / LOG_FILE).open("ab", buffering=0)
    except OSError as error:
        raise InputError(f"cannot write the output here: {error.strerror}. Choose another -o.", directory) from error
    with log:
        deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
        try:
            while not _try_lock(log, fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise InputError(
                        "the output is locked: another job is running in it. Wait for that job, stop it, "
                        "or choose another -o. `mcmcmc status` shows its progress.",
                        directory,
                    )
                time.sleep(0.05)
        except OSError as error:
            raise InputError(
                f"this file system cannot lock files ({error.strerror}), so a second job could corrupt the output. "
                "Choose an -o on another file system.",
                directory,
            ) from error
        # A job that fails to start unlinks its empty log, and a lock on an unlinked file excludes no other job.
        if not os.fstat(log.fileno()).st_nlink:
            raise InputError("another job has just failed to start in this directory. Repeat the command.", directory)
        yield log


def is_locked(directory: Path) -> bool:
    """Return whether a job is running in `directory`. This needs only read access, and writes nothing."""
    try:
        with (directory / LOG_FILE).open("rb") as log:
            return not _try_lock(log, fcntl.LOCK_SH)
    except OSError:
        return False


def _try_lock(file: BinaryIO, operation: int) -> bool:
    """Apply the `flock` `operation` to `file` without blocking, and return whether the lock was acquired."""
    try:
        fcntl.flock(file, operation | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
