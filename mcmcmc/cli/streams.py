"""Handling of write errors on standard output and standard error, which may be closed or on a full disk."""

import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO

from mcmcmc.errors import RunError


class StandardOutputError(RunError):
    """A write to standard output failed with the error `cause`."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(f"Cannot write to standard output: {cause.strerror}.")
        self.is_broken_pipe = cause.errno == errno.EPIPE


class _GuardedStream:
    """A proxy for `stream`. A failed write raises StandardOutputError if `is_output`, and is otherwise ignored."""

    def __init__(self, stream: TextIO, is_output: bool) -> None:
        self._stream, self._is_output = stream, is_output
        self._failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        # click probes a stream with an empty write, and ignores what that raises.
        if self._failure:
            raise StandardOutputError(self._failure)
        self._call_guarded(self._stream.write, text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self._call_guarded(self._stream.writelines, lines)

    def flush(self) -> None:
        self._call_guarded(self._stream.flush)

    def _call_guarded(self, method: Callable[..., object], *arguments: object) -> None:
        try:
            method(*arguments)
        except OSError as error:
            # Python flushes the buffer again at exit, and would report a second failure.
            with suppress(OSError), open(os.devnull, "w") as null_device:
                os.dup2(null_device.fileno(), self._stream.fileno())
            if self._is_output:
                self._failure = error
                raise StandardOutputError(error) from error


def _open_unwritable_stream() -> TextIO:
    """Return a substitute for a closed stream: every write fails, and no other file can reuse its descriptor."""
    return open(os.open(os.devnull, os.O_RDONLY), "w", encoding="utf-8", errors="backslashreplace")


@contextmanager
def guard_standard_streams() -> Iterator[None]:
    """Within the context, raise StandardOutputError if writing to stdout fails, and ignore failures on stderr."""
    guarded_stdout = _GuardedStream(sys.stdout or _open_unwritable_stream(), is_output=True)
    guarded_stderr = _GuardedStream(sys.stderr or _open_unwritable_stream(), is_output=False)
    with redirect_stdout(guarded_stdout), redirect_stderr(guarded_stderr):
        yield
