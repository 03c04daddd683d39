"""Check that the present code opens and continues the stores of an earlier release.

For an unrooted, a partitioned, a skygrid and an `evidence` analysis, the code in CHECKOUT writes three stores: one
stopped in warm-up, one finished, and one killed with segments left on disk. The present code must read every sample
that h5py finds in each, summarize, report and export it, and continue it: the stored samples stay, and the new ones do
not depend on a further resume. The earlier release runs in the present Python environment.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np

from analysis import jobs
from analysis.paths import REPOSITORY
from analysis.simulation import write_dated_alignment
from mcmcmc import api
from mcmcmc.api.reporting import EXPORT_FORMATS
from mcmcmc.errors import InputError, RunError

COMMON_OPTIONS = ["--seed", 1, "--runs", 2, "--ranks", 1, "--no-auto-stop"]
CASES = {
    "unrooted": ("run", ["--model", "GTR+I+G4"]),
    "partitioned": ("run", ["--partitions", "partitions.txt"]),
    "skygrid": (
        "run",
        ["--model", "HKY+G4", "--date-pattern", "_([0-9.]+)$", "--tree-prior", "skygrid", "--clock", "lognormal"],
    ),
    "evidence": ("evidence", ["--model", "HKY+G4"]),
}
"""The subcommand and the options of each analysis."""
STAGE_ROUND_COUNT = 150
"""The rounds that each stage adds after warm-up. A round gives one sample per run."""


@dataclass(frozen=True)
class Runner:
    """Runs the analysis `case` with the code in `checkout`, on the input files in `data_directory`."""

    checkout: Path
    case: str
    data_directory: Path

    def start_job(self, output_directory: Path, generation_count: int, *extra_options) -> subprocess.Popen:
        subcommand, options = CASES[self.case]
        options = [*COMMON_OPTIONS, *options, "--generations", generation_count, *extra_options]
        process_options = {"cwd": self.data_directory, "env": make_environment(self.checkout)}
        return jobs.start_job(output_directory, *options, data="data.fasta", subcommand=subcommand, **process_options)

    def run_job(self, output_directory: Path, generation_count: int) -> None:
        job = self.start_job(output_directory, generation_count)
        output = job.communicate()[0]
        # Releases differ in whether a job that stops in warm-up exits with status 0 or 3.
        assert job.returncode in (0, 3), f"exit status {job.returncode}:\n{output}"


def make_environment(checkout: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(checkout)}


def write_input_files(directory: Path) -> None:
    rng = np.random.default_rng(1)
    write_dated_alignment(directory / "data.fasta", np.arange(0.0, 16, 2), 240, 10, 0.005, rng)
    (directory / "partitions.txt").write_text("HKY+G4, first = 1-120\nGTR, second = 121-240\n")


def read_json_record(file: h5py.File, name: str) -> dict:
    return json.loads(file[name].asstr()[()])


def read_raw_sample_bytes(output_directory: Path) -> dict[str, bytes]:
    """Return what `jobs.read_sample_bytes` must return, read from the main file and its segments with h5py alone."""
    with ExitStack() as stack:
        main_file = stack.enter_context(h5py.File(output_directory / "samples.h5"))
        segments = [stack.enter_context(h5py.File(path)) for path in find_segments(output_directory)]
        segments = [segment for segment in segments if segment.attrs["sequence"] > main_file.attrs["sequence"]]
        files = [main_file, *sorted(segments, key=lambda segment: segment.attrs["sequence"])]
        warmup = read_json_record(files[-1], "origin")["warmup"]
        sample_interval = read_json_record(files[-1], "progress")["interval"]
        sample_bytes = {}
        for run, group in main_file["runs"].items():
            arrays = {name: np.concatenate([file[f"runs/{run}/{name}"][...] for file in files]) for name in group}
            is_retained = (arrays["generations"] > warmup) & ((arrays["generations"] - warmup) % sample_interval == 0)
            sample_bytes |= {f"{run}/{name}": array[is_retained].tobytes() for name, array in arrays.items()}
        return sample_bytes


def find_segments(output_directory: Path) -> list[Path]:
    return list(output_directory.glob("samples?*.h5"))


def write_stores(runner: Runner, directory: Path) -> dict[Path, int]:
    """Write the three stores under `directory`. Return each with the generation to which it is to be continued."""
    in_warmup, finished, killed = (directory / state for state in ("warm-up", "finished", "killed"))
    runner.run_job(in_warmup, 1)
    with h5py.File(in_warmup / "samples.h5") as file:
        metadata = read_json_record(file, "origin")
    warmup, stage_length = metadata["warmup"], STAGE_ROUND_COUNT * metadata["swap_interval"]
    # Two thirds into warm-up, the checkpoint holds adaptation that is under way.
    runner.run_job(in_warmup, 2 * warmup // 3)
    shutil.copytree(in_warmup, finished)
    runner.run_job(finished, warmup + stage_length)
    shutil.copytree(finished, killed)
    # A kill just after a compaction leaves no segment, so the kill may have to be repeated.
    while not find_segments(killed):
        saved_generation = jobs.read_saved_generation(killed)
        job = runner.start_job(killed, 10**12, "--checkpoint-every", 0.05)
        try:
            jobs.wait_for_checkpoint(job, killed, after=saved_generation + stage_length)
        finally:
            job.kill()
        jobs.wait_for_job(job, -signal.SIGKILL)
    return {
        store: max(2 * warmup, jobs.read_saved_generation(store)) + stage_length
        for store in (in_warmup, finished, killed)
    }


def check_store_opens(store_directory: Path) -> None:
    """Assert that the present code reads every sample, and can report, summarize and export them."""
    expected = read_raw_sample_bytes(store_directory)
    assert jobs.read_sample_bytes(store_directory) == expected, "the reader's samples differ from those on disk"
    has_samples = any(expected.values())
    assert has_samples == (store_directory.name != "warm-up"), "the store is not in the intended state"
    assert api.report(store_directory).stat().st_size, "the report is empty"
    if not has_samples:
        api.status(store_directory)
        return
    assert api.summarize(store_directory).parameters["tree_length"].mean > 0
    for export_format in EXPORT_FORMATS:
        paths = api.export(store_directory, export_format, Path(f"{store_directory}-{export_format}"))
        assert paths and all(path.stat().st_size for path in paths), f"the {export_format} export is empty"
    assert read_raw_sample_bytes(store_directory) == expected, "reading the store changed its samples"


def check_store_continues(store_directory: Path, generation_count: int, runner: Runner) -> None:
    """Assert that `runner` appends the same samples to `store_directory` with and without a further resume."""
    stored = read_raw_sample_bytes(store_directory)
    reference_directory = shutil.copytree(store_directory, Path(f"{store_directory}-reference"))
    runner.run_job(reference_directory, generation_count)
    runner.run_job(store_directory, (jobs.read_saved_generation(store_directory) + generation_count) // 2)
    runner.run_job(store_directory, generation_count)
    actual, expected = map(read_raw_sample_bytes, (store_directory, reference_directory))
    assert all(actual[name].startswith(stored[name]) for name in stored), "the stored samples have changed"
    assert all(len(actual[name]) > len(stored[name]) for name in stored), "the continuation has no samples"
    differing_arrays = [name for name in expected if actual.get(name) != expected[name]]
    assert not differing_arrays, f"these sample arrays differ: {differing_arrays}"


def report_check(label: str, check, *check_arguments) -> bool:
    """Call `check`, print the outcome after `label`, and return whether it passed."""
    try:
        check(*check_arguments)
    except (AssertionError, InputError, RunError) as error:
        print(f"{label}: FAILED: {error}", flush=True)
        return False
    print(f"{label}: passed", flush=True)
    return True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkout", type=Path, metavar="CHECKOUT", help="a checkout of the earlier release")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))


def main(arguments: argparse.Namespace) -> bool:
    checkout, outcomes = arguments.checkout.resolve(), []
    command = [sys.executable, "-P", "-c", "import mcmcmc; print(mcmcmc.__file__)"]
    imported_file = subprocess.run(command, env=make_environment(checkout), capture_output=True, text=True).stdout
    if Path(imported_file.strip()).parent != checkout / "mcmcmc":
        raise SystemExit(f"{checkout} is not a checkout of mcmcmc: Python does not import the package from it.")
    with TemporaryDirectory() as temporary:
        directory = Path(temporary)
        write_input_files(directory)
        for case in arguments.only:
            earlier, present = Runner(checkout, case, directory), Runner(REPOSITORY, case, directory)
            for store, generation_count in write_stores(earlier, directory / case).items():
                label = f"{case}, {store.name}"
                outcomes += [
                    report_check(f"{label}, open", check_store_opens, store),
                    report_check(f"{label}, continue", check_store_continues, store, generation_count, present),
                ]
    print(f"{sum(outcomes)} of {len(outcomes)} checks passed.")
    return all(outcomes)
