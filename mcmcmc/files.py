"""Safe file replacement: input files are never overwritten, and other files are replaced atomically."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from mcmcmc.errors import InputError

_input_paths: ContextVar[list[Path] | None] = ContextVar("input_paths", default=None)


@contextmanager
def track_inputs() -> Iterator[list[Path]]:
    """Yield a list that collects the path of every file read in the block, including files referenced by others."""
    input_paths: list[Path] = []
    token = _input_paths.set(input_paths)
    try:
        yield input_paths
    finally:
        _input_paths.reset(token)


def register_input(path: Path) -> None:
    """Add `path` to the list of the enclosing `track_inputs`, if there is one."""
    if (input_paths := _input_paths.get()) is not None:
        input_paths.append(path)


def is_input(path: Path, input_paths: Iterable[Path]) -> bool:
    """Return whether `path` is the same file as one of `input_paths`, following links."""
    for input_path in input_paths:
        with suppress(OSError):
            if path.samefile(input_path):
                return True
    return False


def require_not_input(path: Path, input_paths: Iterable[Path]) -> None:
    """Raise InputError if writing or removing `path` would destroy one of `input_paths`."""
    if is_input(path, input_paths):
        raise InputError(
            "the output would replace this file, which is an input. An input is never replaced, even with "
            "--overwrite. Choose another output, or move the input.",
            path,
        )


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path next to `path`. If the block succeeds, sync that file and rename it to `path`.

    A reader, or a job resumed after a crash, sees either the old file or the complete new one.
    """
    temporary_path = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        yield temporary_path
        sync_path(temporary_path)
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)
    sync_path(path.parent)


def write_atomically(path: Path, text: str) -> None:
    """Replace the file at `path` with `text`, encoded as UTF-8."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def find_temporary_files(directory: Path, pattern: str) -> list[Path]:
    """Return the temporary files in `directory` left by interrupted writes of names that match the glob `pattern`."""
    return list(directory.glob(f".{pattern}.{'[0-9a-f]' * 8}.tmp"))


def sync_path(path: Path) -> None:
    """Flush the file or directory at `path` to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
