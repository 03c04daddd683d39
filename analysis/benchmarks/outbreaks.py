"""Run published outbreaks to a verdict, and compare the posteriors with BEAST's and the speed with Delphy's.

DATA contains the directory `outbreaks`. Finished jobs are cached in WORK. A job that reaches --cpu-limit is stopped and
reported as it stands. Fails if a job does not converge, or if a mean differs from BEAST's by more than its Monte Carlo
error. BEAST's effective sample sizes are not at hand, so they are taken to be 200. See docs/validation-outbreaks.md.
"""

import argparse
import json
import signal
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tomli_w

from analysis.measurement import load_or_compute, measure_command
from analysis.paths import MCMCMC
from analysis.validation.agreement import report_z_scores
from mcmcmc.store.reader import open_store

_ALLOWED_STATUSES = (0, 3, 75)
_PUBLISHED_ESS = 200
_GROWTH = {"tree_prior": "exponential", "priors": {"population_size": "1/x", "growth_rate": "laplace(0.001,30.701135)"}}
_SKYGRID = {
    "tree_prior": "skygrid",
    "intervals": 25,
    "cutoff": 2,
    "priors": {"population_size": "1/x", "skygrid_precision": 12.4882},
}
_COLUMNS = ("clock_rate", "root_age", "growth_rate", "population_size")
PUBLISHED_MEANS = {
    "gire": (2.171e-3, 0.2939, 5.40, 0.1163),
    "zika": (0.976e-3, 3.238, 1.566, 176),
    "lemieux": (0.996e-3, 0.4259, 11.91, 6.73),
    "dudas": (1.103e-3, 1.802),
    "simulated_10000": (),
}
DELPHY_ESS_RATES = {
    "gire": {"clock_rate": 3.4, "root_age": 4.7, "growth_rate": 6.3, "tree_length": 2.0},
    "lemieux": {"clock_rate": 0.33, "root_age": 1.38, "growth_rate": 0.85, "tree_length": 0.25},
}
"""Per CPU second, on a core on which BEAST 2 takes `_YARDSTICK_SECONDS` for a million steps of RSV2.beast2.xml."""
_YARDSTICK_SECONDS = 77


def make_settings(name: str) -> dict:
    """Return the published model of the outbreak `name`."""
    time = (_SKYGRID if name == "dudas" else _GROWTH) | {"clock_rate": "uniform(0,1)"}
    return {"model": "HKY", "priors": {"kappa": "lognormal(1,1.25)"}, "time": time}


def _run_job(name: str, directory: Path, arguments: argparse.Namespace) -> dict:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "input.toml").write_text(tomli_w.dumps(make_settings(name)))
    command = [*MCMCMC, "run", arguments.data.resolve() / "outbreaks" / f"{name}.maple", "--config", "input.toml"]
    command += ["--date-pattern", r"\|([^|]+)$", "--ranks", 1, "--seed", arguments.seed, "--overwrite"]
    command += ["--stop-on", arguments.stop_on, "--engine", arguments.engine]
    with TemporaryDirectory() as temporary:
        # One generation fills the compile cache.
        measure_command([*command, "--generations", 1, "--runs", 1, "-o", temporary], directory, _ALLOWED_STATUSES)
    usage = measure_command([*command, "-o", "out"], directory, _ALLOWED_STATUSES, arguments.cpu_limit, signal.SIGTERM)
    return usage._asdict()


def _report_job(name: str, directory: Path, usage: dict, yardstick_seconds: float) -> list[float]:
    """Print the job's times and estimates, and return the z-scores of its means against the published ones."""
    parameters = json.loads((directory / "out" / "summary.json").read_text())["parameters"]
    with open_store(directory / "out") as store:
        warmup_seconds = usage["cpu_seconds"] * store.origin.warmup / store.generation
        move_counts = store.statistics[0]["moves"]
        proposal_count = sum(move["proposed"] for move in move_counts) * store.origin.runs
    sampling_seconds = usage["cpu_seconds"] - warmup_seconds
    print(
        f"\n{name}: {'stopped' if usage['exit_status'] else 'converged'} after {usage['cpu_seconds']:.0f} CPU s, of "
        f"which {warmup_seconds:.0f} in warm-up. {usage['peak_megabytes']:.0f} MB. "
        f"{1e6 * sampling_seconds / proposal_count:.2f} microseconds a proposal."
    )
    print("| Column | Mean | Published | z | ESS per CPU second | Times Delphy's |")
    published_means, z_scores = dict(zip(_COLUMNS, PUBLISHED_MEANS[name], strict=False)), []
    for column in filter(parameters.__contains__, (*_COLUMNS, "tree_length")):
        estimate, comparison, ratio = parameters[column], " | ", ""
        if column in published_means:
            error = np.ptp(estimate["hpd95"]) / 3.92 * np.sqrt(1 / estimate["ess_bulk"] + 1 / _PUBLISHED_ESS)
            z_scores.append((estimate["mean"] - published_means[column]) / error)
            comparison = f"{published_means[column]:.4g} | {z_scores[-1]:.1f}"
        ess_rate = estimate["ess_bulk"] / sampling_seconds
        if delphy_rate := DELPHY_ESS_RATES.get(name, {}).get(column):
            ratio = f"{ess_rate / (delphy_rate * _YARDSTICK_SECONDS / yardstick_seconds):.1f}"
        print(f"| {column} | {estimate['mean']:.4g} | {comparison} | {ess_rate:.3g} | {ratio} |")
    return z_scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--only", nargs="+", choices=PUBLISHED_MEANS, default=list(PUBLISHED_MEANS))
    parser.add_argument("--engine", choices=("sparse", "dense"), default="sparse")
    parser.add_argument("--stop-on", choices=("parameters", "all"), default="parameters")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cpu-limit", type=float, default=1800, help="in seconds, for each job")
    parser.add_argument(
        "--yardstick",
        type=float,
        default=_YARDSTICK_SECONDS,
        help="BEAST 2's CPU seconds on this machine for a million steps of RSV2.beast2.xml",
    )


def main(arguments: argparse.Namespace) -> bool:
    has_converged, z_scores = True, [0.0]
    for name in arguments.only:
        directory = arguments.work / f"{name}-{arguments.engine}-{arguments.stop_on}-{arguments.seed}"
        usage = load_or_compute(directory / "usage.json", partial(_run_job, name, directory, arguments))
        z_scores += _report_job(name, directory, usage, arguments.yardstick)
        has_converged &= usage["exit_status"] == 0
    return report_z_scores(z_scores[1:] or z_scores) and has_converged
