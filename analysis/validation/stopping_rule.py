"""Check the accuracy of split frequencies and their standard errors when the default stopping rule ends a job.

DATA contains DS1.fasta, DS1.splits.tsv and so on, directly or in benchmark/. Each job runs under the model of those
reference frequencies until it converges or has used ten CPU minutes. Its result is cached in WORK, so the same command
resumes where it stopped. Use a new WORK after changing the sampler or the rule.
"""

import argparse
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import NormalDist, median

import numpy as np

from analysis.measurement import load_or_compute, measure_command
from analysis.paths import MCMCMC, find_benchmark_directory
from analysis.peers.mrbayes import JC_OPTIONS
from analysis.validation.agreement import read_reference_splits
from mcmcmc.errors import ExitStatus
from mcmcmc.store.reader import open_store
from mcmcmc.summary.summary import Summary

MAX_CPU_SECONDS = 600
TOLERANCE = 0.05
NOMINAL_COVERAGE = {1: 0.683, 1.96: 0.95}
"""By the half-width of an interval, in standard errors."""
REFERENCE_ERRORS = {"DS1": 0.005}
"""The largest standard error of a reference's split frequencies. Those of the other references are negligible."""
OUTLIER_SCORE = 3
OUTLIER_PROBABILITY = 2 * NormalDist().cdf(-OUTLIER_SCORE)
ACTIONS = {
    "acted": lambda stage: stage.notice,
    "used more heating": lambda stage: stage.heating_boost,
    "discarded samples": lambda stage: stage.heated_chains in ("restarted", "exploring"),
}
"""By its description, the test of whether a `Stage` shows a kind of action."""


def compare_splits(output_directory: Path, reference_file: Path) -> list[tuple[float, float, float]]:
    """Return (reference frequency, estimate, standard error) for each split of the job or of the reference."""
    taxa, reference = read_reference_splits(reference_file)
    with open_store(output_directory) as store:
        splits = Summary(store.posterior).splits
    members = splits.members[:, [splits.taxa.index(name) for name in taxa]]
    masks = ["".join(map(str, row)) for row in (members ^ members[:, :1]).astype(int)]
    estimates = dict(zip(masks, zip(splits.probability.tolist(), splits.error.tolist(), strict=True), strict=True))
    return [(reference.get(mask, 0), *estimates.get(mask, (0, 0))) for mask in sorted(reference | estimates)]


def list_actions(output_directory: Path) -> list[str]:
    """Return the kinds of action, from `ACTIONS`, that the job in `output_directory` took."""
    with open_store(output_directory) as store:
        stages = store.progress.stages
    return [name for name, predicate in ACTIONS.items() if any(map(predicate, stages))]


def evaluate_job(data_directory: Path, work_directory: Path, data_set: str, seed: int) -> dict:
    """Return the cached result of `data_set` and `seed`, running the job if there is none."""
    directory = work_directory / f"{data_set}-{seed}"

    def run_job() -> dict:
        directory.mkdir(exist_ok=True)
        # An unfinished job is overwritten, so that all of its CPU time is counted.
        command = [*MCMCMC, "run", data_directory / f"{data_set}.fasta", "-o", "out", "--overwrite", "--ranks", 1]
        allowed_statuses = (ExitStatus.DONE, ExitStatus.NOT_CONVERGED, -signal.SIGKILL)
        usage = measure_command(
            [*command, *JC_OPTIONS, "--seed", seed], directory, allowed_statuses, MAX_CPU_SECONDS + 1
        )
        if usage.exit_status == -signal.SIGKILL and usage.cpu_seconds < MAX_CPU_SECONDS:
            raise SystemExit(f"The job in {directory} was killed before its CPU limit.")
        is_converged = usage.exit_status == ExitStatus.DONE and usage.cpu_seconds <= MAX_CPU_SECONDS
        splits = compare_splits(directory / "out", data_directory / f"{data_set}.splits.tsv") if is_converged else []
        actions = list_actions(directory / "out")
        shutil.rmtree(directory)
        return {
            "name": data_set,
            "converged": is_converged,
            "seconds": usage.cpu_seconds,
            "splits": splits,
            "actions": actions,
        }

    result = load_or_compute(directory.with_suffix(".json"), run_job)
    outcome = f"largest split error {compute_max_error(result):.3f}" if result["converged"] else "did not converge"
    print(f"{data_set}, seed {seed}: {result['seconds']:.1f} s, {outcome}", flush=True)
    return result


def compute_max_error(result: dict) -> float:
    return max(abs(estimate - reference) for reference, estimate, _ in result["splits"])


def compute_z_scores(result: dict, reference_error: float) -> np.ndarray:
    """Return absolute errors over standard errors, for the splits with reference frequencies from 0.05 to 0.95."""
    references, estimates, errors = np.array([row for row in result["splits"] if 0.05 <= row[0] <= 0.95]).T
    with np.errstate(divide="ignore"):
        return np.abs(estimates - references) / np.hypot(errors, reference_error)


def print_outliers(title: str, results: list[dict]) -> None:
    """Print how many of the converged `results`, and of their splits, have errors over `OUTLIER_SCORE`.

    Splits in one job are correlated, so their count varies more than a Poisson count. The expected count of jobs
    assumes independent splits, and is an upper bound.
    """
    scores = [compute_z_scores(result, REFERENCE_ERRORS.get(result["name"], 0)) for result in results]
    outlier_counts = np.array([np.sum(job_scores > OUTLIER_SCORE) for job_scores in scores])
    split_counts = np.array([len(job_scores) for job_scores in scores])
    expected_job_count = np.sum(1 - (1 - OUTLIER_PROBABILITY) ** split_counts)
    print(
        f"  over {OUTLIER_SCORE} standard errors, {title}: {outlier_counts.sum()} of {split_counts.sum()} splits "
        f"({OUTLIER_PROBABILITY * split_counts.sum():.1f} by chance), in {np.count_nonzero(outlier_counts)} of "
        f"{len(results)} jobs (at most {expected_job_count:.1f} by chance)"
    )


def print_summary(title: str, results: list[dict]) -> None:
    converged = [result for result in results if result["converged"]]
    cpu_seconds = [result["seconds"] for result in results]
    print(f"\n{title}: {len(converged)} of {len(results)} converged within {MAX_CPU_SECONDS} CPU seconds")
    print(f"  CPU seconds: median {median(cpu_seconds):.1f}, largest {max(cpu_seconds):.1f}")
    print(
        "  jobs that "
        + "; ".join(f"{name}: {sum(name in result['actions'] for result in results)}" for name in ACTIONS)
    )
    if not converged:
        return
    max_errors = np.array([compute_max_error(result) for result in converged])
    print(f"  with a split error over {TOLERANCE}: {sum(max_errors > TOLERANCE)}; largest error {max(max_errors):.3f}")
    # Only a reference's largest error is known, so the true coverage lies between these two figures.
    lenient_scores, strict_scores = (
        np.concatenate([compute_z_scores(result, errors.get(result["name"], 0)) for result in converged])
        for errors in (REFERENCE_ERRORS, {})
    )
    for half_width, nominal in NOMINAL_COVERAGE.items():
        print(
            f"  within {half_width} standard errors: {np.mean(lenient_scores <= half_width):.1%} of "
            f"{len(lenient_scores)} splits, or {np.mean(strict_scores <= half_width):.1%} if the reference were exact; "
            f"nominal {nominal:.1%}"
        )
    print_outliers("all jobs", converged)
    if acting_results := [result for result in converged if result["actions"]]:
        print_outliers("jobs that acted", acting_results)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--sets", nargs="+", default=["DS1", "DS4"])
    parser.add_argument("--seeds", type=int, default=30, help="the number of seeds for each data set")
    parser.add_argument("--jobs", type=int, default=1, help="the number of concurrent jobs")


def main(arguments: argparse.Namespace) -> bool:
    data_directory = find_benchmark_directory(arguments.data)
    jobs = [(data_set, seed) for seed in range(1, arguments.seeds + 1) for data_set in arguments.sets]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(lambda job: evaluate_job(data_directory, arguments.work, *job), jobs))
    for data_set in arguments.sets:
        print_summary(data_set, [result for result in results if result["name"] == data_set])
    print_summary("All", results)
    return True
