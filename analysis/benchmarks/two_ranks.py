"""Measure the speedup of two ranks over one, on separate runs and on the chains of one run. Needs two idle cores.

The analysis is DS4 under GTR+G4. Times are those of the full command, with start-up and result files.
Fails if a speedup is below its target.
"""

import argparse
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

from analysis import jobs
from analysis.measurement import measure_command
from analysis.paths import MCMCMC, find_benchmark_directory
from mcmcmc.store.reader import open_store

PILOT_GENERATION_COUNT = 100_000
LAYOUTS = {"separate runs": (["--runs", 4], 1.85), "one run's chains": (["--runs", 1, "--chains", 4], 1.7)}
"""The options and the target speedup of each way to divide the work."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="contains DS4.fasta, directly or in benchmark/")
    parser.add_argument("--seconds", type=float, default=60, help="the approximate maximum time on one rank")
    parser.add_argument("--repeats", type=int, default=3)


def main(arguments: argparse.Namespace) -> bool:
    data_file, is_passed = find_benchmark_directory(arguments.data) / "DS4.fasta", True
    with TemporaryDirectory() as temporary:
        directory = Path(temporary)

        def time_job(rank_count: int, generation_count: int, options: list) -> float:
            """Return the wall seconds of a job whose output directory is named after `rank_count`."""
            command = [*MCMCMC, "run", data_file, "-o", rank_count, "--model", "GTR+G4", "--seed", 1, "--no-auto-stop"]
            command += ["--overwrite", "--ranks", rank_count, "--generations", generation_count, *options]
            return measure_command(command, directory, (0, 3)).wall_seconds

        time_job(1, 1, [])  # Fills the compile cache.
        for name, (options, target) in LAYOUTS.items():
            time_job(1, PILOT_GENERATION_COUNT, options)
            with open_store(directory / "1") as store:
                generation_count = round(PILOT_GENERATION_COUNT * arguments.seconds / store.progress.seconds)
            pairs = [[time_job(count, generation_count, options) for count in (1, 2)] for _ in range(arguments.repeats)]
            assert jobs.read_sample_bytes(directory / "2") == jobs.read_sample_bytes(directory / "1")
            speedup = statistics.median(serial / parallel for serial, parallel in pairs)
            times = ", ".join(f"{serial:.1f} s / {parallel:.1f} s" for serial, parallel in pairs)
            print(f"{name}, {generation_count:,} generations: {speedup:.2f} (target {target}); {times}", flush=True)
            is_passed &= speedup >= target
        print(f"the same on 4 ranks, which oversubscribe the cores: {time_job(4, generation_count, options):.1f} s")
    return is_passed
