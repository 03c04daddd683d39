"""Check the marginal likelihoods of `mcmcmc evidence`.

published  against published values; needs --data
speed      squared error times CPU time, against MrBayes' stepping-stone sampling; needs --data
spread     the reported standard error against the standard deviation over seeds

Each job's result is cached in WORK, so the same command resumes where it stopped. Fails if it misses its target.
"""

import argparse
import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from analysis.measurement import LOG_FILE, load_or_compute, measure_command
from analysis.paths import MCMCMC, PRIMATES, find_benchmark_directory
from analysis.peers import mrbayes
from mcmcmc import api

PUBLISHED_VALUES = {"DS1": -7108.41, "DS2": -26367.73, "DS4": -13329.94, "DS5": -8214.64, "DS7": -37332.04}
"""By importance sampling, under JC69 with exponential(10) branch lengths (Zhang 2023, VBPI-GNN)."""
MRBAYES_GENERATION_COUNTS = {"DS1": 510_000, "DS4": 408_000}
"""About 15 s each, divided among MrBayes' default of 50 steps and one step of burn-in."""
REPLICATE_COUNT, SEED_COUNT = 5, 20


def load_or_run_job(directory: Path, run_job: Callable[[Path], dict]) -> dict:
    result = load_or_compute(directory / "result.json", partial(run_job, directory))
    print(directory.name, *(f"{name} {value:.3f}" for name, value in result.items()), sep="  ", flush=True)
    return result


def read_estimate(directory: Path) -> dict:
    summary = json.loads((directory / "out" / "summary.json").read_text())
    return {"estimate": summary["log_marginal_likelihood"], "error": summary["log_marginal_likelihood_se"]}


def run_mcmcmc(data_file: Path, seed: int, options: list, directory: Path) -> dict:
    command = [*MCMCMC, "evidence", data_file, "-o", "out", "--overwrite", "--ranks", 1, "--seed", seed]
    cpu_seconds = measure_command([*command, *mrbayes.JC_OPTIONS, *options], directory).cpu_seconds
    return read_estimate(directory) | {"seconds": cpu_seconds}


def run_mrbayes(data_file: Path, seed: int, directory: Path) -> dict:
    """Use one chain: four would each get a quarter of the CPU time, and only the cold chain is sampled."""
    run_command = f"ss nruns=1 nchains=1 ngen={MRBAYES_GENERATION_COUNTS[data_file.stem]} samplefreq=50"
    mrbayes.write_input(directory, data_file, mrbayes.JC_COMMANDS, seed, run_command)
    cpu_seconds = measure_command(mrbayes.COMMAND, directory).cpu_seconds
    match = re.search(r"Marginal likelihood \(ln\)\s+-+\s+1\s+(\S+)", (directory / LOG_FILE).read_text())
    return {"estimate": float(match[1]), "seconds": cpu_seconds}


def check_published_values(work_directory: Path, data_directory: Path, data_sets: list[str] | None) -> bool:
    errors = []
    for name in data_sets or PUBLISHED_VALUES:
        result = load_or_run_job(work_directory / name, partial(run_mcmcmc, data_directory / f"{name}.fasta", 1, []))
        errors.append(result["estimate"] - PUBLISHED_VALUES[name])
        print(f"{name}: {errors[-1]:+.2f} from the published value")
    return max(map(abs, errors)) <= 1


def check_speed(work_directory: Path, data_directory: Path, data_sets: list[str] | None) -> bool:
    """With two runs, an mcmcmc job takes about as long as MrBayes'. The published values' error counts against both."""
    speedups = []
    for name in data_sets or MRBAYES_GENERATION_COUNTS:
        data_file, results = data_directory / f"{name}.fasta", {"mcmcmc": [], "mrbayes": []}
        for seed in range(11, 11 + REPLICATE_COUNT):
            for program, run_job in {
                "mcmcmc": partial(run_mcmcmc, data_file, seed, ["--runs", 2]),
                "mrbayes": partial(run_mrbayes, data_file, seed),
            }.items():
                results[program].append(load_or_run_job(work_directory / f"{name}-{program}-{seed}", run_job))
        costs = {}
        for program, replicates in results.items():
            squared_error = np.mean([(result["estimate"] - PUBLISHED_VALUES[name]) ** 2 for result in replicates])
            seconds = np.mean([result["seconds"] for result in replicates])
            costs[program] = squared_error * seconds
            print(f"{name}, {program}: mean squared error {squared_error:.3g} x {seconds:.1f} s = {costs[program]:.3g}")
        speedups.append(costs["mrbayes"] / costs["mcmcmc"])
        print(f"{name}: MrBayes needs {speedups[-1]:.0f} times the CPU time")
    return min(speedups) >= 10


def check_standard_error(work_directory: Path, model: str) -> bool:
    """Compare the standard deviation over seeds with the reported error, on the primates under `model`."""

    def run_job(seed: int, directory: Path) -> dict:
        # The job runs in this process, because starting another would take a third of the time.
        settings = {"model": model, "branch_prior": "exponential(10)", "seed": seed}
        api.evidence(PRIMATES, directory / "out", ranks=1, overwrite=True, quiet=True, **settings)
        return read_estimate(directory)

    results = [
        load_or_run_job(work_directory / f"primates-{model}-{seed}", partial(run_job, seed))
        for seed in range(1, SEED_COUNT + 1)
    ]
    deviation = np.std([result["estimate"] for result in results], ddof=1)
    reported_error = np.sqrt(np.mean([result["error"] ** 2 for result in results]))
    low, high = np.sqrt(np.array(stats.chi2(SEED_COUNT - 1).interval(0.99)) / (SEED_COUNT - 1))
    print(f"standard deviation {deviation:.4f}, reported error {reported_error:.4f}: ", end="")
    print(f"ratio {deviation / reported_error:.2f}, allowed {low:.2f} to {high:.2f}")
    return low <= deviation / reported_error <= high


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("check", choices=("published", "speed", "spread"))
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--data", type=Path, default=Path(), help="the directory of DS1.fasta and the others")
    parser.add_argument("--sets", nargs="+", choices=PUBLISHED_VALUES)


def main(arguments: argparse.Namespace) -> bool:
    if arguments.check == "spread":
        outcomes = [check_standard_error(arguments.work, model) for model in ("JC", "GTR+G4")]
        return all(outcomes)
    check = check_published_values if arguments.check == "published" else check_speed
    return check(arguments.work, find_benchmark_directory(arguments.data), arguments.sets)
