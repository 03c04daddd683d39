"""Writing a store. No file is modified in place, so a kill at any moment leaves a complete checkpoint."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import DTypeLike

from mcmcmc.characters.alignment import Alignment
from mcmcmc.config.settings import Settings
from mcmcmc.config.settings_file import format_settings_toml
from mcmcmc.errors import RunError
from mcmcmc.files import find_temporary_files
from mcmcmc.samples import Column, Draws
from mcmcmc.store.hdf5 import create_hdf5_file, encode_text, write_array, write_rows
from mcmcmc.store.matrices import write_alignment
from mcmcmc.store.reader import open_store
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

_SEGMENTS_PER_COMPACTION = 32


@contextmanager
def translate_disk_errors(directory: Path) -> Iterator[None]:
    """Convert an `OSError` from writing in `directory` to a `RunError` that names the remedy."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot write to {directory}: {error.strerror or error}. The samples saved so far are intact. "
            "Free some disk space or correct the error, then repeat the command to continue."
        ) from error


class StoreWriter:
    """Appends checkpoints to the store in `directory`, which the caller has locked.

    `taxa` are those of the sampled trees, and `sequence` is the number of the latest segment.
    """

    def __init__(
        self,
        directory: Path,
        metadata: JobMetadata,
        alignment: Alignment,
        taxa: Sequence[str],
        columns: Sequence[Column],
        settings: Settings,
        sequence: int = 0,
    ) -> None:
        self._path = directory / STORE_FILE
        self._metadata, self._alignment, self._settings = metadata, alignment, settings
        self._taxa, self._columns, self._sequence = taxa, columns, sequence

    def remove_temporary_files(self) -> None:
        """Remove the incomplete files of a job that was killed."""
        for path in find_temporary_files(self._path.parent, f"{self._path.stem}*.h5"):
            path.unlink()

    def create_store(self, progress: Progress) -> None:
        """Write a store with no samples."""
        with self._create_file(self._path, 0, progress, {}) as file:
            self._write_data(file)
            for run in range(self._metadata.runs):
                self._write_draws(file, f"runs/{run}", [])

    def append_segment(
        self,
        draws: Sequence[Sequence[Draws]],
        progress: Progress,
        checkpoints: Mapping[int, Checkpoint],
        warmup_draws: Sequence[Draws] = (),
    ) -> None:
        """Save `checkpoints` and `progress`, with each run's batches of `draws` since the previous segment.

        `warmup_draws` has each run's latest states in an unfinished warm-up, and replaces those of earlier segments.
        """
        number = self._sequence + 1
        with self._create_file(get_segment_path(self._path, number), number, progress, checkpoints) as file:
            for run, batches in enumerate(draws):
                self._write_draws(file, f"runs/{run}", batches)
            for run, run_draws in enumerate(warmup_draws):
                self._write_draws(file, f"warmup/{run}", [run_draws])
        self._sequence = number
        if number % _SEGMENTS_PER_COMPACTION == 0:
            self.compact_segments()

    def compact_segments(self) -> None:
        """Merge the segments into the main file, a few megabytes at a time, and drop the rows that were thinned."""
        with open_store(self._path) as store:
            if len(store.files) > 1:
                with self._create_file(self._path, store.sequence, store.progress, store.read_checkpoint()) as file:
                    self._write_data(file)
                    for samples in (*store.runs, *store.warmup_runs):
                        self._write_run(file, samples.group, len(samples.generations), samples.iter_blocks)
        with translate_disk_errors(self._path.parent):
            for number in list_segment_numbers(self._path):
                get_segment_path(self._path, number).unlink()

    @contextmanager
    def _create_file(
        self, path: Path, sequence: int, progress: Progress, checkpoints: Mapping[int, Checkpoint]
    ) -> Iterator[h5py.File]:
        """Yield a new file at `path` with the datasets that segments and the main file have in common."""
        with translate_disk_errors(path.parent), create_hdf5_file(path) as file:
            file.attrs.update(format=encode_text(FORMAT), format_version=FORMAT_VERSION, sequence=sequence)
            write_array(file, "origin", encode_text(json.dumps(vars(self._metadata))))
            write_array(file, "progress", encode_text(json.dumps(asdict(progress), default=np.generic.item)))
            write_array(file, "settings", encode_text(format_settings_toml(self._settings)))
            checkpoint = file.create_group("checkpoint")
            for run, state in checkpoints.items():
                for name, array in state.items():
                    write_array(checkpoint, f"{run}/{name}", np.asarray(array))
            yield file

    def _write_data(self, file: h5py.File) -> None:
        write_alignment(file, self._alignment)
        write_array(file, "taxa", encode_text(self._taxa))
        write_array(file, "columns/levels", encode_text(json.dumps([column.levels for column in self._columns])))
        write_array(file, "columns/names", encode_text(column.name for column in self._columns))
        write_array(file, "columns/kinds", encode_text(column.kind for column in self._columns))

    def _write_draws(self, file: h5py.File, group: str, batches: Sequence[Draws]) -> None:
        def get_array(draws: Draws, name: str) -> np.ndarray:
            if name == "layers":
                return np.stack([draws.trees.branch_attributes[key] for key in self._metadata.layers], axis=1)
            return np.asarray((vars(draws) | vars(draws.trees))[name])

        def concatenate_batches(name: str) -> list[np.ndarray]:
            return [np.concatenate([get_array(draws, name) for draws in batches])] if batches else []

        self._write_run(file, group, sum(len(batch.generations) for batch in batches), concatenate_batches)

    def _write_run(
        self, file: h5py.File, group: str, sample_count: int, get_blocks: Callable[[str], Iterable[np.ndarray]]
    ) -> None:
        """Write the sample arrays of one run to `group`. `get_blocks` returns an array's blocks of rows, by name."""
        branch_count = 2 * len(self._taxa) - (2 if self._metadata.rooted else 3)
        layouts: dict[str, tuple[tuple[int, ...], DTypeLike]] = {
            "generations": ((), np.int64),
            "values": ((len(self._columns),), np.float64),
            "parents": ((branch_count,), np.min_scalar_type(branch_count)),
            "lengths": ((branch_count,), np.float32),
            "layers": ((len(self._metadata.layers), branch_count), np.float32),
        }
        for name in self._metadata.sample_array_names:
            row_shape, dtype = layouts[name]
            write_rows(file, f"{group}/{name}", (sample_count, *row_shape), dtype, get_blocks(name))
