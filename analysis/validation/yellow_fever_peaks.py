"""Check the weights of the two peaks of the yellow fever analysis by marginal likelihoods, and compare its jobs.

Each peak has a clade that the other lacks. The peak's weight is proportional to the marginal likelihood with that clade
as a constraint, times the constraint's prior probability. No chain has to cross between the peaks for this.

JOBS are the output directories of `time-to-verdict --only yfv-decimal`, with two or more seeds. Each is also compared
with the mean of the others. The marginal likelihoods are kept in WORK, so the same command resumes where it stopped.
"""

import argparse
import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.special import expit, logit

from analysis.benchmarks.verdict_cases import VERDICT_CASES
from analysis.validation.agreement import report_z_scores
from analysis.validation.dated_calibration import Estimates, read_estimates, report_errors
from mcmcmc import api
from mcmcmc.sampler.stepping_stone import prior_mass

_CASE = next(case for case in VERDICT_CASES if case.name == "yfv-decimal")
_BA55 = "1987_AF369684_BA55_Nigeria"
CLADES = {
    "lower": [_BA55, "1991_AF369685_56205_Nigeria", "1987_AF369683_H117505_Nigeria"],
    "higher": [
        _BA55,
        "1990_AY839632_ArD76320_Senegal90_Senegal",
        "1965_AF369689_SH1339_Senegal",
        "1983_AF369671_SH28580_BurkinaFaso",
    ],
}
_DEFAULT_PRIORS = '[time]\nclock_rate = "lognormal(-8.9,2.5)"\npriors.population_size = "lognormal(6.1,2.5)"\n'
"""Those that `run` scales to these data, and that `evidence` must be given."""


def estimate_log_weight(peak: str, arguments: argparse.Namespace) -> tuple[float, float]:
    """Return the log of the unnormalized posterior weight of `peak`, and its standard error."""
    arguments.work.mkdir(parents=True, exist_ok=True)
    config_file, output_directory = arguments.work / f"{peak}.toml", arguments.work / peak
    config_file.write_text(f"{_CASE.config}{_DEFAULT_PRIORS}[constraints.peak]\ntaxa = {json.dumps(CLADES[peak])}\n")
    names, values = _CASE.options[::2], _CASE.options[1::2]
    options = {name[2:].replace("-", "_"): value for name, value in zip(names, values, strict=True)}
    options |= {"config": config_file, "ranks": 1, "runs": arguments.runs, "seed": 1, "max_time": arguments.max_time}
    # `evidence` divides by the mass of the constrained prior, which is the constraint's probability. Take that as 1.
    with patch.object(prior_mass, "_select_weight_samplers", return_value=[]):
        outcome = api.evidence(arguments.data / _CASE.data_files[0], output_directory, error=arguments.error, **options)
    record = json.loads((output_directory / "summary.json").read_text())
    value, error = record["log_marginal_likelihood"], record["log_marginal_likelihood_se"]
    if value is None:
        raise SystemExit(f"The job in {output_directory} has no estimate yet. Repeat the command.")
    print(f"The {peak} peak has the log weight {value:.2f}, standard error {error:.2f} ({outcome.status}).")
    return value, error


def average_estimates(jobs: list[Estimates]) -> Estimates:
    """Return the mean of the independent `jobs`. A job that lacks a clade gives it the probability 0."""
    tables = {key: np.array([job.get(key, (0, 0)) for job in jobs]) for key in set().union(*jobs)}
    return {key: (table[:, 0].mean(), np.linalg.norm(table[:, 1]) / len(jobs)) for key, table in tables.items()}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("jobs", type=Path, nargs="+", metavar="JOBS")
    parser.add_argument("--runs", type=int, default=2, help="of each marginal likelihood")
    parser.add_argument("--error", type=float, default=0.2, help="the standard error of each marginal likelihood")
    parser.add_argument("--max-time", help="the elapsed time for each marginal likelihood, such as 10m")


def main(arguments: argparse.Namespace) -> bool:
    (lower, lower_error), (higher, higher_error) = (estimate_log_weight(peak, arguments) for peak in CLADES)
    log_odds, error = lower - higher, np.hypot(lower_error, higher_error)
    low, middle, high = expit(log_odds + error * np.array([-1.96, 0, 1.96]))
    print(f"Marginal likelihoods give the lower peak {middle:.3f} (95% confidence interval {low:.3f} to {high:.3f}).")

    jobs, clade = [read_estimates(directory) for directory in arguments.jobs], frozenset(CLADES["lower"])
    for directory, job in zip(arguments.jobs, jobs, strict=True):
        print("{}: {:.3f}, standard error {:.3f}".format(directory, *job.get(clade, (0, 0))))
    probability, probability_error = average_estimates(jobs)[clade]
    print(f"The jobs give it {probability:.3f}, with a standard error of {probability_error:.3f}.")
    sampled_error = probability_error / (probability * (1 - probability))
    weights_agree = report_z_scores([(logit(probability) - log_odds) / np.hypot(error, sampled_error)])
    pairs = [(job, average_estimates([other for other in jobs if other is not job])) for job in jobs]
    return report_errors(pairs) and weights_agree
