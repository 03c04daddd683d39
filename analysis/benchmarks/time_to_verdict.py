"""Measure the CPU seconds from `mcmcmc run` to "converged", with default settings, one rank and a warm compile cache.

DATA is the directory of public data. Finished jobs are cached in WORK/LABEL, so the same command resumes where it
stopped. To measure another release, give its source directory as --checkout and another --label. The table has a column
for every label in WORK. A job that reaches --cpu-limit is stopped, and the time that it would need is extrapolated from
its own last verdict. Fails if a job does not converge.
"""

import argparse
import json
import shutil
import signal
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from analysis.benchmarks.verdict_cases import VERDICT_CASES
from analysis.measurement import load_or_compute, measure_command
from analysis.paths import REPOSITORY
from mcmcmc.store.reader import open_store

_RESULT_FILE = "result.json"
_MAX_COUNTED_SECONDS = 600
"""An extrapolated time counts as at most this."""
_ALLOWED_STATUSES = (0, 3, 75)


def _extrapolate_seconds(output_directory: Path, cpu_seconds: float) -> float:
    """Return the total CPU seconds that the stopped job needs, or a lower bound if its verdict has no estimate."""
    with open_store(output_directory) as store:
        warmup, end_generation = store.origin.warmup, max(store.generation, store.origin.warmup)
        for generation, verdict in store.history[-1:]:
            end_generation = max(end_generation, warmup + (generation - warmup) * (verdict["shortfall"] or 1))
        return max(cpu_seconds, min(cpu_seconds * end_generation / store.generation, _MAX_COUNTED_SECONDS))


def _run_job(run_arguments: list[str], seed: int, directory: Path, arguments: argparse.Namespace) -> dict:
    command = ["env", f"PYTHONPATH={arguments.checkout.resolve()}", sys.executable, "-P", "-m", "mcmcmc", "run"]
    command += [*run_arguments, "--ranks", 1, "--seed", seed]
    with TemporaryDirectory() as temporary:
        # One generation fills the compile cache.
        measure_command([*command, "--generations", 1, "-o", temporary], directory, _ALLOWED_STATUSES)
    shutil.rmtree(directory / "out", ignore_errors=True)
    usage = measure_command([*command, "-o", "out"], directory, _ALLOWED_STATUSES, arguments.cpu_limit, signal.SIGTERM)
    has_converged = usage.exit_status == 0
    return {
        "converged": has_converged,
        "cpu_seconds": usage.cpu_seconds,
        "total_seconds": usage.cpu_seconds
        if has_converged
        else _extrapolate_seconds(directory / "out", usage.cpu_seconds),
    }


def _format_results(results: list[dict]) -> str:
    """Format the median, then each job's seconds. A job that was stopped is marked with `>`."""
    if not results:
        return ""
    times = ", ".join(f"{'' if result['converged'] else '>'}{result['cpu_seconds']:.0f}" for result in results)
    return f"{statistics.median(result['total_seconds'] for result in results):.0f} ({times})"


def _print_table(work_directory: Path) -> None:
    labels = sorted({path.parents[2].name for path in work_directory.glob(f"*/*/*/{_RESULT_FILE}")})
    print("| Analysis |", " | ".join(labels), "|")
    for case in VERDICT_CASES:
        paths = (sorted((work_directory / label / case.name).glob(f"*/{_RESULT_FILE}")) for label in labels)
        cells = (_format_results([json.loads(path.read_text()) for path in label_paths]) for label_paths in paths)
        print(f"| {case.name} |", " | ".join(cells), "|")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--checkout", type=Path, default=REPOSITORY)
    parser.add_argument("--label", default="current")
    parser.add_argument("--only", nargs="+", choices=[case.name for case in VERDICT_CASES])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--cpu-limit", type=float, default=_MAX_COUNTED_SECONDS, help="in seconds, for each job")
    parser.add_argument("--jobs", type=int, default=1, help="the number of concurrent jobs")


def main(arguments: argparse.Namespace) -> bool:
    run_arguments = {
        case.name: case.prepare_arguments(arguments.data, arguments.work)
        for case in VERDICT_CASES
        if not arguments.only or case.name in arguments.only
    }

    def load_or_run_job(seed: int, name: str) -> dict:
        directory = arguments.work / arguments.label / name / str(seed)
        return load_or_compute(
            directory / _RESULT_FILE, lambda: _run_job(run_arguments[name], seed, directory, arguments)
        )

    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(lambda job: load_or_run_job(*job), product(arguments.seeds, run_arguments)))
    _print_table(arguments.work)
    return all(result["converged"] for result in results)
