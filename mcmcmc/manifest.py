"""The manifest of the files that mcmcmc wrote in a directory. No other file there is replaced or removed.

The manifest has one JSON line for each file written: its name, its owner and the SHA-256 digest of its content. A line
is synced before its file is renamed into the directory, so a kill never leaves a written file unrecorded. Lines are
only appended, so `report` can write while a job is running. Digests, unlike modification times, survive a copy of the
directory.

A file is foreign if its content matches no entry: the user or another program wrote or edited it.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from mcmcmc.errors import InputError
from mcmcmc.files import find_temporary_files, require_not_input, sync_path

MANIFEST_FILE = ".mcmcmc-files.jsonl"
_STAGING_NAME = "mcmcmc-staging"


class ForeignFileError(InputError):
    """The file at `path`, which mcmcmc would replace, was written or edited by the user or another program."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            "this file was not written by this run, or has changed since, so it is never replaced. "
            "Rename or remove it and repeat the command, or write to another directory.",
            path,
        )


class Manifest:
    """The manifest of `directory`. New entries are recorded under `owner`, the ID of a run, export or diagnosis.

    `unverified_names` are files that a release without a manifest may have written. There is no record of whether the
    user has edited them, so until they are recorded they are backed up by renaming instead of replaced or removed.
    `backup_paths` lists the backups made.
    """

    def __init__(self, directory: Path, owner: str, unverified_names: Collection[str] = ()) -> None:
        self.directory, self.owner, self.unverified_names = directory, owner, unverified_names
        self.backup_paths: list[Path] = []

    def read_entries(self, name: str | None = None) -> list[tuple[str, str, str]]:
        """Return the (name, owner, digest) of every version written, oldest first; only of file `name`, if given."""
        entries = []
        with suppress(OSError):
            for line in (self.directory / MANIFEST_FILE).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # A crash can truncate a line.
                    entry_name, owner, digest = map(str, json.loads(line))
                    if name in (None, entry_name) and Path(entry_name).name == entry_name:
                        entries.append((entry_name, owner, digest))
        return entries

    def create(self) -> None:
        """Create the manifest file if it does not exist. Raises OSError if it is not writable."""
        (self.directory / MANIFEST_FILE).open("a").close()

    def record(self, name: str, digest: str = "") -> None:
        """Append an entry for the file `name`. An entry with an empty `digest` matches no content."""
        with (self.directory / MANIFEST_FILE).open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps([name, self.owner, digest]))
            file.flush()
            os.fsync(file.fileno())

    def get_owner(self, name: str) -> str | None:
        """Return the owner of the file `name`, or None if the file is missing, unrecorded or modified."""
        owners = {digest: owner for _, owner, digest in self.read_entries(name)}
        path = self.directory / name
        if not owners or path.is_symlink() or not path.is_file():
            return None
        try:
            return owners.get(compute_digest(path))
        except OSError:
            return None

    def is_unverified(self, name: str) -> bool:
        """Return whether the file `name` exists, is in `unverified_names` and has never been recorded."""
        return name in self.unverified_names and (self.directory / name).is_file() and not self.read_entries(name)

    def is_foreign(self, name: str) -> bool:
        """Return whether `name` exists and must not be replaced or removed."""
        return os.path.lexists(self.directory / name) and not (self.get_owner(name) or self.is_unverified(name))

    def require_replaceable(self, names: Iterable[str], input_paths: Collection[Path] = ()) -> None:
        """Raise InputError if one of `names` is foreign or is one of `input_paths`."""
        for name in names:
            require_not_input(self.directory / name, input_paths)
            if self.is_foreign(name):
                raise ForeignFileError(self.directory / name)

    def remove(self, names: Iterable[str]) -> None:
        """Remove the recorded files among `names`, in order, and back up the unverified ones."""
        for name in names:
            if self.is_unverified(name):
                self._back_up(name)
            elif self.get_owner(name):
                (self.directory / name).unlink(missing_ok=True)

    @contextmanager
    def stage(self, replace_foreign: bool = False) -> Iterator[Path]:
        """Yield an empty staging directory. If the block succeeds, record its files and move them into `directory`.

        Unless `replace_foreign` is set, a foreign file is preserved, and ForeignFileError is raised after the other
        files have been moved.
        """
        staging_directory = self.directory / f".{_STAGING_NAME}.{os.urandom(4).hex()}.tmp"
        staging_directory.mkdir()
        try:
            yield staging_directory
            foreign_names = []
            # summary.json sorts last, so a script that waits for it finds the other results already written.
            for path in sorted(staging_directory.iterdir()):
                if not replace_foreign and self.is_foreign(path.name):
                    foreign_names.append(path.name)
                else:
                    self._install(path)
            if foreign_names:
                raise ForeignFileError(self.directory / foreign_names[0])
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)

    def remove_staging_directories(self) -> None:
        """Remove the staging directories left by killed commands."""
        for path in find_temporary_files(self.directory, _STAGING_NAME):
            shutil.rmtree(path, ignore_errors=True)

    def _install(self, staged_path: Path) -> None:
        if self.is_unverified(staged_path.name):
            self._back_up(staged_path.name)
        sync_path(staged_path)
        self.record(staged_path.name, compute_digest(staged_path))
        os.replace(staged_path, self.directory / staged_path.name)
        sync_path(self.directory)

    def _back_up(self, name: str) -> None:
        """Rename the file `name` to STEM.previous.SUFFIX, numbered if that name exists."""
        path = self.directory / name
        candidates = (path.with_stem(f"{path.stem}.previous{number if number > 1 else ''}") for number in count(1))
        self.backup_paths.append(path.rename(next(backup for backup in candidates if not os.path.lexists(backup))))


def compute_digest(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
