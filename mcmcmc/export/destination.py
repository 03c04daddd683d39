"""Writing an export's files, replacing only those that an earlier export of the same run wrote."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from mcmcmc.errors import InputError, RunError
from mcmcmc.manifest import Manifest

_TIMESTAMP_RECORD = ".mcmcmc-export.json"
"""Where releases up to 0.2.1 listed each exported file, with its run, size and modification time."""
_OWNER_PREFIX = "export "

FileWriter = Callable[[Path], None]


def make_text_writer(generate_text: Callable[[], Iterable[str]]) -> FileWriter:
    """A writer of the text that `generate_text` yields. It is called only when the file is written."""

    def write(path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(generate_text())

    return write


def write_files(directory: Path, job_identity: str, writers: Mapping[str, FileWriter], overwrite: bool) -> list[Path]:
    """Write each file of `writers` atomically to `directory`, and return the paths.

    Without `overwrite`, an existing file is replaced only if it is an unchanged export of the job `job_identity`.
    """
    manifest = Manifest(directory, _OWNER_PREFIX + job_identity)
    timestamp_owners = _read_timestamp_owners(directory)

    def get_owner(name: str) -> str:
        return manifest.get_owner(name) or timestamp_owners.get(name, "")

    for name in writers:
        is_protected = os.path.lexists(directory / name) and not overwrite and get_owner(name) != manifest.owner
        if is_protected or os.path.isdir(directory / name):
            raise InputError(
                "this file is not from an export of this run, or has changed since. Nothing was written. "
                "Choose another --to or --name, or replace it with --overwrite.",
                directory / name,
            )
    try:
        directory.mkdir(parents=True, exist_ok=True)
        manifest.create()
    except OSError as error:
        raise InputError(
            f"cannot write here: {error.strerror}. Choose another directory with --to.", directory
        ) from None
    try:
        # An earlier export may have had more runs, whose files would be mistaken for part of this one.
        for name in set(os.listdir(directory)) - writers.keys() if overwrite else ():
            if re.sub(r"\.run\d+(?=\.\w+$)", ".run1", name) in writers and get_owner(name).startswith(_OWNER_PREFIX):
                (directory / name).unlink()
        for name, write in writers.items():
            with manifest.stage(replace_foreign=True) as staging_directory:
                write(staging_directory / name)
    except OSError as error:
        raise RunError(
            f"Cannot write the export in {directory}: {error.strerror}. The run itself is intact."
        ) from error
    return [directory / name for name in writers]


def _read_timestamp_owners(directory: Path) -> dict[str, str]:
    """The owner of each file in `_TIMESTAMP_RECORD` that is unchanged."""
    owners = {}
    with suppress(OSError, ValueError, TypeError, AttributeError):
        for name, (job_identity, *size_and_mtime) in json.loads((directory / _TIMESTAMP_RECORD).read_bytes()).items():
            with suppress(OSError):
                file_status = (directory / name).lstat()
                if size_and_mtime == [file_status.st_size, file_status.st_mtime_ns]:
                    owners[name] = _OWNER_PREFIX + job_identity
    return owners
