"""Reading a store: the main file and its segments as one view, even while a job is appending to them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alignment import Alignment
from mcmcmc.config.resolution import resolve_analysis
from mcmcmc.config.settings import Settings
from mcmcmc.config.settings_file import parse_settings_toml
from mcmcmc.errors import InputError
from mcmcmc.sampler.adaptation.stage import Stage, make_first_stage
from mcmcmc.samples import Column, Draws, Posterior, Trees, concatenate_trees
from mcmcmc.spec.analysis import Analysis
from mcmcmc.store.hdf5 import CheckedFile
from mcmcmc.store.lock import is_locked
from mcmcmc.store.matrices import read_alignment
from mcmcmc.store.migration import Correction, find_corrections, migrate_settings, rebuild_notices
from mcmcmc.store.records import (
    FORMAT,
    FORMAT_VERSION,
    STORE_FILE,
    Checkpoint,
    JobMetadata,
    Progress,
    get_segment_path,
    list_segment_numbers,
)

_MAIN_FILE_ADVICE = "Nothing was changed. Restore it from a copy, or start again with `run --overwrite`."
_SEGMENT_ADVICE = (
    "Nothing was changed. Move this segment and those with higher numbers out of the directory: "
    "the run then continues from the previous checkpoint, and draws the same samples again."
)
_MAX_OPEN_ATTEMPTS = 10
_BRANCHES_PER_BLOCK = 1 << 20
Record = TypeVar("Record", JobMetadata, Progress)


class StoredRun:
    """One run's samples after warm-up, at the current sampling interval. Rows discarded since writing are skipped.

    With `is_warmup`, they are instead the run's latest states in an unfinished warm-up.
    """

    def __init__(self, store: "Store", run: int, is_warmup: bool = False) -> None:
        self._store, self._is_warmup, self.group = store, is_warmup, f"{'warmup' if is_warmup else 'runs'}/{run}"
        self._files = store.files[-1:] if is_warmup else store.files

    @cached_property
    def _retained_rows(self) -> list[NDArray[np.intp]]:
        """For each file, the indices of the rows that are not discarded."""
        store = self._store
        offsets = [file.read_array(f"{self.group}/generations") - store.origin.warmup for file in self._files]
        return [
            np.flatnonzero((self._is_warmup | (rows > 0)) & (rows % store.progress.interval == 0)) for rows in offsets
        ]

    def iter_blocks(self, name: str, start: int = 0) -> Iterator[np.ndarray]:
        """Yield the sample array `name` from sample `start` on, in blocks of its stored type."""
        # All arrays use the same block size, so that their blocks are aligned.
        block_size = max(1, _BRANCHES_PER_BLOCK // (2 * len(self._store.taxa) * (1 + len(self._store.origin.layers))))
        for file, retained_rows in zip(self._files, self._retained_rows, strict=True):
            selected_rows, start = retained_rows[start:], max(0, start - len(retained_rows))
            for row, block in (
                file.read_row_blocks(f"{self.group}/{name}", int(selected_rows[0]), block_size)
                if len(selected_rows)
                else ()
            ):
                first, last = np.searchsorted(selected_rows, (row, row + len(block)))
                if last > first:
                    yield block if last - first == len(block) else block[selected_rows[first:last] - row]

    @cached_property
    def generations(self) -> NDArray[np.int64]:
        return np.concatenate([np.empty(0, np.int64), *self.iter_blocks("generations")])

    @cached_property
    def values(self) -> NDArray[np.float64]:
        return self.read_columns(slice(len(self._store.posterior.columns)))

    def read_columns(self, columns: slice) -> NDArray[np.float64]:
        """Return the slice `columns` of the stored values, as [sample, column]."""
        blocks = chain([np.empty((0, len(self._store.columns)))], self.iter_blocks("values"))
        return np.concatenate([block[:, columns] for block in blocks])

    def trees(self, start: int = 0) -> Iterator[Trees]:
        arrays = (self.iter_blocks(name, start) for name in self._store.origin.sample_array_names[2:])
        for parents, lengths, *layers in zip(*arrays, strict=True):
            attributes = {name: layers[0][:, index] for index, name in enumerate(self._store.origin.layers)}
            yield Trees(parents.astype(np.int32), lengths, attributes)

    def read_draws(self) -> Draws:
        """Return all the samples, of which there must be at least one."""
        return Draws(self.generations, self.read_columns(slice(None)), concatenate_trees(list(self.trees())))


class Store:
    """A job's state at one checkpoint. `files` are the main file followed by its segments."""

    def __init__(self, files: list[CheckedFile]) -> None:
        self.files = files
        self._main_file, self._latest_file = files[0], files[-1]
        self.path = self._main_file.path
        self.sequence = int(self._latest_file.read_attribute("sequence"))
        origins = [_read_record(file, "origin", JobMetadata) for file in files]
        self.origin = origins[-1]
        self.progress = _read_record(self._latest_file, "progress", Progress)
        stored_stages: list[Any] = self.progress.stages
        # Before format 3, a job had one stage.
        self.progress.stages = [Stage(**stage) for stage in stored_stages] or [make_first_stage(self.origin.warmup)]
        self.runs = [StoredRun(self, run) for run in range(self.origin.runs)]
        has_warmup_samples = "warmup" in self._latest_file.list_members("/")
        self.warmup_runs = [
            StoredRun(self, run, is_warmup=True) for run in range(self.origin.runs * has_warmup_samples)
        ]
        for file, origin in zip(files, origins, strict=True):
            if origin.identity != origins[0].identity:
                raise file.make_corruption_error("it belongs to another job")

    @cached_property
    def status(self) -> str:
        """`running`, `converged`, `not-converged` or `interrupted`. A job that was killed is interrupted."""
        was_killed = self.progress.status == "running" and not is_locked(self.path.parent)
        return "interrupted" if was_killed else self.progress.status

    @property
    def generation(self) -> int:
        return self.progress.generation

    @property
    def history(self) -> list[tuple[int, dict[str, Any]]]:
        """Each check's generation and verdict."""
        return [(check["generation"], check["verdict"]) for check in self.progress.checks]

    @property
    def statistics(self) -> list[dict[str, Any]]:
        """Each run's move and swap statistics."""
        return self.progress.statistics

    @property
    def provenance(self) -> dict[str, Any]:
        """The fields of `metadata`, with the elapsed `seconds` and the sampling `interval`."""
        return {**vars(self.origin), "seconds": self.progress.seconds, "interval": self.progress.interval}

    @cached_property
    def taxa(self) -> tuple[str, ...]:
        """The taxa of the sampled trees. The settings may have deleted some of the alignment's."""
        return tuple(self._main_file.read_text("taxa"))

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        names, kinds, levels = (self._main_file.read_text(f"columns/{name}") for name in ("names", "kinds", "levels"))
        return tuple(map(Column, names, kinds, map(tuple, json.loads(levels))))

    @cached_property
    def posterior(self) -> Posterior:
        columns = tuple(column for column in self.columns if column.kind != "bridge")
        return Posterior(self.taxa, columns, self.runs, self.origin.rooted)

    @property
    def warmup_samples(self) -> Posterior | None:
        """The runs' latest states if the job is in warm-up, or else None. They do not represent the posterior."""
        return replace(self.posterior, runs=self.warmup_runs) if self.warmup_runs else None

    @property
    def log_ratios(self) -> list[NDArray[np.float64]]:
        """Each run's bridge columns, [sample, column], from which the marginal likelihood is estimated."""
        return [run.read_columns(slice(len(self.posterior.columns), None)) for run in self.runs]

    @cached_property
    def alignment(self) -> Alignment:
        return read_alignment(self._main_file)

    @cached_property
    def _stored_settings(self) -> Settings:
        return parse_settings_toml(self._latest_file.read_text("settings"))

    @cached_property
    def corrections(self) -> tuple[Correction, ...]:
        """How the present posterior differs from the one that was sampled. A store with any cannot be continued."""
        version = int(self._latest_file.read_attribute("format_version"))
        return () if version == FORMAT_VERSION else find_corrections(self.alignment, self._stored_settings, version)

    @cached_property
    def settings(self) -> Settings:
        return migrate_settings(self._stored_settings, self.corrections)

    @cached_property
    def notices(self) -> tuple[str, ...]:
        """The notices about the data, the model and the job's actions that accompany the results."""
        recorded: Sequence[str] | None = self.origin.notices
        if recorded is None:
            recorded = rebuild_notices(self.origin.data_file, self.alignment, self.settings, self.analysis)
        return (*(correction.notice for correction in self.corrections), *recorded, *self.progress.notices)

    @cached_property
    def analysis(self) -> Analysis:
        return replace(resolve_analysis(self.alignment, self.settings), engine=self.origin.engine)

    def read_checkpoint(self) -> dict[int, Checkpoint]:
        """Return each run's checkpoint by its index. The result is empty before the first generation."""
        latest = self._latest_file
        return {
            int(run): {
                name: latest.read_array(f"checkpoint/{run}/{name}") for name in latest.list_members(f"checkpoint/{run}")
            }
            for run in latest.list_members("checkpoint")
        }

    def verify_samples(self) -> None:
        """Verify the checksums of all samples now, instead of when they are first read."""
        for file in self.files:
            for run in range(self.origin.runs):
                for name in self.origin.sample_array_names:
                    file.verify_dataset(f"runs/{run}/{name}")


@contextmanager
def open_store(location: str | PathLike[str]) -> Iterator[Store]:
    """Open the output directory or store file at `location`. Later writes by a running job do not affect the view."""
    path = Path(location)
    path = path / STORE_FILE if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"there is no run here. Give the directory that contains a run's {STORE_FILE}.", location)
    for _ in range(_MAX_OPEN_ATTEMPTS):
        with ExitStack() as stack:
            try:
                files = _open_files(path, stack)
            except FileNotFoundError as error:
                missing_name = Path(error.filename or path).name
                continue
            yield Store(files)
            return
    raise InputError(
        f"the store is damaged: {missing_name} is missing. Restore it, or move the segments with higher numbers out of "
        "the directory: the run then continues from the previous checkpoint.",
        path.parent,
    )


def _open_files(path: Path, stack: ExitStack) -> list[CheckedFile]:
    """Open the main file at `path` and its segments. Raise `FileNotFoundError` if compaction removes one meanwhile."""

    def open_file(path: Path, recovery_advice: str) -> CheckedFile:
        path.stat()  # h5py's own error does not name the file.
        file = CheckedFile(path, recovery_advice)
        stack.callback(file.file.close)
        _check_format(file)
        return file

    # Compaction replaces the main file before it removes segments, so listing the segments first misses none.
    last_number = max(list_segment_numbers(path), default=0)
    main_file = open_file(path, _MAIN_FILE_ADVICE)
    segment_numbers = range(int(main_file.read_attribute("sequence")) + 1, last_number + 1)
    return [main_file, *(open_file(get_segment_path(path, number), _SEGMENT_ADVICE) for number in segment_numbers)]


def _check_format(file: CheckedFile) -> None:
    if file.read_attribute("format") != FORMAT.encode():
        raise InputError("this file is not a store of mcmcmc.", file.path)
    if (version := file.read_attribute("format_version")) > FORMAT_VERSION:
        raise InputError(
            f"the store has format {version}, and this version reads up to {FORMAT_VERSION}. Upgrade mcmcmc.",
            file.path,
        )


def _read_record(file: CheckedFile, name: str, record_type: type[Record]) -> Record:
    """Read the JSON dataset `name` as a `record_type`, ignoring keys that a later version added to the same format."""
    field_names = {field.name for field in fields(record_type)}
    return record_type(**{key: value for key, value in json.loads(file.read_text(name)).items() if key in field_names})
