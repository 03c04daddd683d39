"""Check the standard errors at which the default stopping rule ends a dated analysis, against a far longer job.

The analysis is the H5N1 example under a relaxed clock. The reference job has twenty times the median number of
generations. Jobs are kept in WORK, so the same command resumes where it stopped. Fails if more jobs have an error of
over three standard errors than chance allows.
"""

import argparse
from pathlib import Path
from statistics import median

import numpy as np
from scipy import stats

from analysis.paths import REPOSITORY
from analysis.validation.stopping_rule import NOMINAL_COVERAGE, OUTLIER_PROBABILITY, OUTLIER_SCORE
from mcmcmc import api
from mcmcmc.store.reader import open_store
from mcmcmc.summary.summary import Summary

LENGTH_FACTOR = 20
_MIN_PROBABILITY, _SIGNIFICANCE = 0.05, 0.01
_OPTIONS = {
    "date_pattern": r"_(\d{4})$",
    "date_format": "decimal",
    "tree_prior": "constant",
    "clock": "lognormal",
    "model": "HKY+G4",
}

Estimates = dict[str | frozenset[str], tuple[float, float]]
"""A value and its standard error, for each parameter by its name and each clade by its taxa."""


def read_estimates(output_directory: Path) -> Estimates:
    """Return the parameters' means and the clades' probabilities. A mean's standard error follows from its bulk ESS."""
    with open_store(output_directory) as store:
        summary = Summary(store.posterior)
        splits, parameters = summary.splits, summary.parameters
    estimates: Estimates = {
        parameter.name: (parameter.mean, np.sqrt(parameter.variance / parameter.ess_bulk))
        for parameter in parameters
        if parameter.kind == "continuous" and parameter.variance > 0
    }
    for row, estimate in enumerate(zip(splits.probability, splits.error, strict=True)):
        estimates[frozenset(splits.list_taxa(row))] = estimate
    return estimates


def compute_z_scores(estimates: Estimates, reference: Estimates, of_clades: bool) -> np.ndarray:
    """Return the absolute errors in standard errors, of the parameters or of the clades that are uncertain."""
    scores = []
    for key, (expected, reference_error) in reference.items():
        is_clade = isinstance(key, frozenset)
        if is_clade == of_clades and (not is_clade or _MIN_PROBABILITY <= expected <= 1 - _MIN_PROBABILITY):
            value, error = estimates.get(key, (0, 0))
            scores.append(abs(value - expected) / np.hypot(error, reference_error))
    return np.array(scores)


def report_errors(pairs: list[tuple[Estimates, Estimates]]) -> bool:
    """Print the errors of each job's estimates from their reference, and return whether chance explains the outliers.

    The errors within a job are correlated, so the test counts the jobs that have any outlier.
    """
    is_calibrated = True
    for title, of_clades in (("Clades", True), ("Parameters", False)):
        scores = [compute_z_scores(*pair, of_clades) for pair in pairs]
        pooled, job_count = np.concatenate(scores), sum(job_scores.max() > OUTLIER_SCORE for job_scores in scores)
        job_probability = 1 - (1 - OUTLIER_PROBABILITY) ** (len(pooled) / len(pairs))
        coverage = ", ".join(f"{np.mean(pooled <= width):.1%} within {width}" for width in NOMINAL_COVERAGE)
        print(
            f"{title}: {coverage} standard errors; largest {pooled.max():.1f}. Over {OUTLIER_SCORE}: "
            f"{np.sum(pooled > OUTLIER_SCORE)} of {len(pooled)} ({OUTLIER_PROBABILITY * len(pooled):.1f} by chance), "
            f"in {job_count} of {len(pairs)} jobs (at most {job_probability * len(pairs):.1f} by chance)"
        )
        is_calibrated &= stats.binom.sf(job_count - 1, len(pairs), job_probability) > _SIGNIFICANCE
    return bool(is_calibrated)


def _run_job(work_directory: Path, seed: int, **options) -> Path:
    output_directory = work_directory / f"seed-{seed}"
    data_file = REPOSITORY / "analysis/examples/h5n1.nex"
    outcome = api.run(data_file, output_directory, ranks=1, quiet=True, seed=seed, **_OPTIONS, **options)
    if outcome.status != "converged":
        raise SystemExit(f"The job in {output_directory} ended with the status {outcome.status}.")
    return output_directory


def _read_generation(output_directory: Path) -> int:
    with open_store(output_directory) as store:
        return store.generation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--seeds", type=int, default=10, help="the number of jobs that stop by themselves")


def main(arguments: argparse.Namespace) -> bool:
    directories = [_run_job(arguments.work, seed) for seed in range(1, arguments.seeds + 1)]
    generation_count = round(LENGTH_FACTOR * median(map(_read_generation, directories)))
    print(f"The reference has {generation_count:,} generations.", flush=True)
    reference = read_estimates(_run_job(arguments.work, 0, generations=generation_count, auto_stop=False))
    return report_errors([(read_estimates(directory), reference) for directory in directories])
