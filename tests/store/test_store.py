"""The store, on synthetic samples whose values are functions of the run index and the generation."""

import errno
import itertools
import json
import os
import shutil
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import DNA
from mcmcmc.config.settings import Settings
from mcmcmc.errors import InputError, RunError
from mcmcmc.samples import Column, Draws, Trees
from mcmcmc.store import hdf5, reader
from mcmcmc.store.reader import open_store
from mcmcmc.store.records import JobMetadata, Progress
from mcmcmc.store.writer import StoreWriter

TAXA = ("Homo sapiens", "Pan 'x'", "Göril=la", "猿")
COLUMNS = (Column("log_likelihood"), Column("log_prior.topology", "term"))
WARMUP = 100
FORMAT_1_STORE = Path(__file__).with_name("format-1.h5")
"""Version 0.1.0 wrote this by `SyntheticJob(directory).advance(160, 10)` and compaction. Never regenerate it."""


def make_draws(run, generations):
    base = (generations + run)[:, None]
    trees = Trees(((base + np.arange(5)) % 2 + 4).astype(np.int32), (base / np.arange(1, 6)).astype(np.float32))
    return Draws(generations, base / np.array([-3.0, 7.0]), trees)


class SyntheticJob:
    def __init__(self, directory, identity="job"):
        directory.mkdir(exist_ok=True)
        codes = (np.arange(24).reshape(4, 6) % 5).astype(np.uint8)
        metadata = JobMetadata(identity, "0.1.0", "mcmcmc run x.fasta -o out", "x.fasta", 2, 1, 10, WARMUP, ["nni"])
        self.writer = StoreWriter(
            directory, metadata, Alignment(TAXA, codes, DNA), TAXA, COLUMNS, Settings(runs=2, seed=7)
        )
        self.generation = WARMUP
        self.writer.create_store(Progress(10))

    def advance(self, end_generation, interval):
        generations = np.arange(WARMUP + interval, end_generation + 1, interval)
        generations = generations[generations > self.generation]
        states = {run: {"generation": np.array(end_generation), "empty": np.zeros((0, 3))} for run in range(2)}
        draws = [[make_draws(run, batch) for batch in np.array_split(generations, 2)] for run in range(2)]
        self.writer.append_segment(draws, Progress(interval, generation=end_generation), states)
        self.generation = end_generation


def verify_store(location):
    """Read the store at `location`, assert that it is one complete checkpoint, and return its generation."""
    with open_store(location) as store:
        interval = store.progress.interval
        generations = np.arange(WARMUP + interval, store.generation + 1, interval)
        assert (store.taxa, store.columns, store.settings.seed) == (TAXA, COLUMNS, 7)
        assert store.alignment.alphabet == DNA
        assert store.alignment.codes.ravel().tolist() == [cell % 5 for cell in range(24)]
        assert [state["generation"] for state in store.read_checkpoint().values()] == [store.generation] * 2
        for run, samples in enumerate(store.posterior.runs):
            expected = make_draws(run, generations)
            assert np.array_equal(samples.generations, generations)
            assert np.array_equal(samples.values, expected.values)
            for start in (0, len(generations) // 2):
                blocks = list(samples.trees(start))
                assert np.array_equal(np.vstack([block.parents for block in blocks]), expected.trees.parents[start:])
                assert np.array_equal(np.vstack([block.lengths for block in blocks]), expected.trees.lengths[start:])
        return store.generation


def test_segments_and_compacted_store_have_same_thinned_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(hdf5, "_BLOCK_BYTES", 64)
    monkeypatch.setattr(reader, "_BRANCHES_PER_BLOCK", 24)
    job = SyntheticJob(tmp_path)
    for end_generation, interval in [(155, 10), (157, 10), (300, 10), (420, 20), (900, 40)]:
        job.advance(end_generation, interval)
        assert verify_store(tmp_path) == end_generation
    job.writer.compact_segments()
    assert os.listdir(tmp_path) == ["samples.h5"]
    assert verify_store(tmp_path / "samples.h5") == 900
    with h5py.File(tmp_path / "samples.h5") as file:
        assert file["runs/1/generations"][:].tolist() == list(range(140, 901, 40))


def test_segments_are_compacted_periodically(tmp_path):
    job = SyntheticJob(tmp_path)
    for step in range(1, 35):
        job.advance(WARMUP + 10 * step, 10)
    assert len(os.listdir(tmp_path)) == 3
    assert verify_store(tmp_path) == 440


def test_time_trees_with_branch_attributes_levels_and_deleted_taxa(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_BRANCHES_PER_BLOCK", 60)
    metadata = JobMetadata("job", "0.1.0", "", "", 1, 1, 10, 0, [], rooted=True, layers=["rate", "lengths.2"])
    alignment, columns = Alignment(TAXA, np.zeros((4, 1), np.uint8), DNA), (Column("model", "discrete", ("LG", "WAG")),)
    attributes = np.arange(80, dtype=np.float32).reshape(10, 2, 4)
    trees = Trees(
        np.tile(np.int32([3, 3, 4, 4]), (10, 1)),
        -attributes[:, 0],
        {"lengths.2": attributes[:, 1], "rate": attributes[:, 0]},
    )
    writer = StoreWriter(tmp_path, metadata, alignment, TAXA[1:], columns, Settings())
    writer.create_store(Progress(10))
    writer.append_segment([[Draws(np.arange(10, 101, 10), np.ones((10, 1)), trees)]], Progress(20, generation=100), {})
    for _ in ("segment", "compacted"):
        with open_store(tmp_path) as store:
            posterior = store.posterior
            assert (posterior.rooted, posterior.taxa, posterior.columns) == (True, TAXA[1:], columns)
            assert store.alignment.taxa == TAXA
            blocks = list(posterior.runs[0].trees(1))
            for index, name in enumerate(metadata.layers):
                values = np.concatenate([block.branch_attributes[name] for block in blocks])
                assert np.array_equal(values, attributes[3::2, index])
            assert all(np.array_equal(block.lengths, -block.branch_attributes["rate"]) for block in blocks)
        writer.compact_segments()


def read_schema(path):
    schema = {}

    def record_dataset(name, item):
        if isinstance(item, h5py.Dataset):
            assert item.attrs["crc32"] == zlib.crc32(item[...].tobytes())
            schema[name] = ("text" if item.dtype.kind == "S" else item.dtype.name, item.shape)

    with h5py.File(path) as file:
        file.visititems(record_dataset)
        keys = {name: set(json.loads(file[name][()])) for name in ("origin", "progress")}
        return dict(file.attrs), schema, keys


def test_format_1_is_readable_and_schema_is_unchanged(tmp_path):
    assert verify_store(FORMAT_1_STORE) == 160
    job = SyntheticJob(tmp_path)
    job.advance(160, 10)
    job.writer.compact_segments()
    attributes, schema, keys = read_schema(tmp_path / "samples.h5")
    _, released_schema, released_keys = read_schema(FORMAT_1_STORE)
    assert schema == released_schema
    added_keys = {
        "origin": {"notices", "engine"},
        "progress": {"seconds_to_limits", "seconds_of_warmup_left", "stages"},
    }
    assert keys == {name: released_keys[name] | added_keys[name] for name in added_keys}
    assert attributes == {"format": b"mcmcmc samples", "format_version": 4, "sequence": 1}
    assert {name: kind for name, kind in schema.items() if name.startswith("runs/0/")} == {
        "runs/0/generations": ("int64", (6,)),
        "runs/0/values": ("float64", (6, 2)),
        "runs/0/parents": ("uint8", (6, 5)),
        "runs/0/lengths": ("float32", (6, 5)),
    }


def test_newer_and_foreign_files_are_refused(tmp_path):
    path = Path(shutil.copy(FORMAT_1_STORE, tmp_path / "samples.h5"))
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 5
    with pytest.raises(InputError, match="Upgrade"):
        verify_store(tmp_path)
    h5py.File(path, "w").close()
    with pytest.raises(InputError, match="not a store"):
        verify_store(tmp_path)
    path.unlink()
    with pytest.raises(InputError, match="no run here"):
        verify_store(tmp_path)


def test_corruption_is_detected_or_harmless(tmp_path):
    original, detected_count = FORMAT_1_STORE.read_bytes(), 0
    generator = np.random.default_rng(0)
    for trial in range(300):
        damaged, offset = bytearray(original), int(generator.integers(len(original) - 64))
        if trial % 3 == 0:
            damaged[offset] ^= 1 << int(generator.integers(8))
        elif trial % 3 == 1:
            damaged[offset : offset + 64] = bytes(64)
        else:
            del damaged[offset:]
        (tmp_path / "samples.h5").write_bytes(damaged)
        try:
            assert verify_store(tmp_path) == 160
        except InputError:
            detected_count += 1
    assert detected_count > 200


def test_invalid_segment_is_named_and_recovery_advice_works(tmp_path):
    job, other_job = SyntheticJob(tmp_path / "ours"), SyntheticJob(tmp_path / "other", identity="another")
    for end_generation in (150, 200, 250):
        job.advance(end_generation, 10)
        other_job.advance(end_generation, 10)
    second_segment = tmp_path / "ours" / "samples.00000002.h5"
    shutil.copy(tmp_path / "other" / second_segment.name, second_segment)
    with pytest.raises(InputError, match=r"00000002.*another job"):
        verify_store(second_segment.parent)
    second_segment.unlink()
    with pytest.raises(InputError, match=r"00000002\.h5 is missing"):
        verify_store(second_segment.parent)
    second_segment.with_name("samples.00000003.h5").unlink()
    assert verify_store(second_segment.parent) == 150


@pytest.mark.parametrize("opened_count", range(3))
def test_reader_handles_compaction_between_file_opens(tmp_path, monkeypatch, opened_count):
    job = SyntheticJob(tmp_path)
    job.advance(150, 10)
    job.advance(200, 10)
    calls = itertools.count()

    def open_file(*arguments):
        if next(calls) == opened_count:
            job.writer.compact_segments()
        return hdf5.CheckedFile(*arguments)

    monkeypatch.setattr(reader, "CheckedFile", open_file)
    assert verify_store(tmp_path) == 200


def test_open_store_is_unaffected_by_later_writes(tmp_path):
    job = SyntheticJob(tmp_path)
    job.advance(150, 10)
    with open_store(tmp_path) as store:
        job.advance(400, 20)
        job.writer.compact_segments()
        assert store.runs[0].generations.tolist() == [110, 120, 130, 140, 150]


def intercept_disk(monkeypatch, before_step):
    """Call `before_step` before each write, sync, rename and removal."""

    def wrap_function(function):
        return lambda *arguments, **keywords: (before_step(), function(*arguments, **keywords))[1]

    for name in ("fsync", "replace", "unlink"):
        monkeypatch.setattr(os, name, wrap_function(getattr(os, name)))
    disk = type("Disk", (hdf5.io.FileIO,), {"write": wrap_function(hdf5.io.FileIO.write)})
    monkeypatch.setattr(hdf5, "_DeferredErrorFile", type("Output", (hdf5._DeferredErrorFile, disk), {}))


def test_kill_at_any_write_step_leaves_complete_checkpoint(tmp_path, monkeypatch):
    job, snapshots = SyntheticJob(tmp_path / "live"), []
    job.advance(150, 10)
    intercept_disk(
        monkeypatch, lambda: snapshots.append(shutil.copytree(tmp_path / "live", tmp_path / str(len(snapshots))))
    )
    job.advance(300, 20)
    compaction_start = len(snapshots)
    job.writer.compact_segments()
    monkeypatch.undo()
    generations = [verify_store(directory) for directory in snapshots]
    assert generations == sorted(generations)
    assert set(generations[:compaction_start]) == {150, 300}
    assert set(generations[compaction_start:]) == {300}


def test_full_disk_at_any_write_step_loses_no_samples(tmp_path):
    for failing_step in itertools.count():
        directory, steps = tmp_path / str(failing_step), itertools.count()
        job = SyntheticJob(directory)
        job.advance(150, 10)

        def raise_disk_full(steps=steps, failing_step=failing_step):
            if next(steps) == failing_step:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with pytest.MonkeyPatch.context() as patch:
            intercept_disk(patch, raise_disk_full)
            try:
                job.advance(300, 20)
                job.writer.compact_segments()
                break
            except RunError as error:
                assert "No space left" in str(error)
        assert verify_store(directory) in {job.generation, 300}
    assert failing_step == next(steps) > 10
