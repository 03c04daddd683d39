"""Run a simulated analysis of 1,000 dated tips on one rank. Fails if it draws no samples or needs over 2 GB."""

import argparse
from pathlib import Path

import numpy as np

from analysis.measurement import measure_command
from analysis.paths import MCMCMC
from analysis.simulation import write_dated_alignment
from mcmcmc.store.reader import open_store

TIP_COUNT, SITE_COUNT, SAMPLING_YEARS, POPULATION_SIZE, CLOCK_RATE = 1000, 1000, 20, 10.0, 0.002


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="options of `mcmcmc run`, which must set a limit")


def main(arguments: argparse.Namespace) -> bool:
    rng, directory = np.random.default_rng(1), arguments.work
    directory.mkdir(parents=True, exist_ok=True)
    tip_ages = np.sort(rng.uniform(0, SAMPLING_YEARS, TIP_COUNT).round(3))
    root_age = write_dated_alignment(directory / "tips.fasta", tip_ages, SITE_COUNT, POPULATION_SIZE, CLOCK_RATE, rng)
    command = [*MCMCMC, "run", "tips.fasta", "--date-pattern", "_([0-9.]+)$", "--ranks", 1, "--seed", 1, "-o", "out"]
    usage = measure_command([*command, *arguments.options], directory, (0, 3))
    print(usage)
    with open_store(directory / "out") as store:
        values = np.concatenate([run.values for run in store.posterior.runs])
        columns = dict(zip((column.name for column in store.posterior.columns), values.T, strict=True))
    if not len(values):
        raise SystemExit("The job reached its limit before the end of warm-up.")
    for name, true_value in {"root_age": root_age, "clock_rate": CLOCK_RATE}.items():
        low, high = np.quantile(columns[name], (0.025, 0.975))
        print(f"{name} is {true_value:.4g}; 95% of {len(values)} samples are from {low:.4g} to {high:.4g}")
    return usage.peak_megabytes <= 2000
