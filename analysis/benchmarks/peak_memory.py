"""Compare the memory that `check` estimates with the peak resident size of a job on one rank.

Fails if an estimate is off by more than 25%. A job that had to compile is repeated.
"""

import argparse
from pathlib import Path

from analysis.measurement import LOG_FILE, measure_command
from analysis.paths import MCMCMC
from mcmcmc import api

# Taxa, sites, partitions, and the options of `run`.
CASES = {
    "small": (6, 8_000, 1, {"generations": 20_000}),
    "long": (50, 20_000, 1, {"generations": 16, "runs": 2}),
    "long-one-chain": (100, 40_000, 1, {"generations": 16, "runs": 1, "chains": 1}),
    "long-with-results": (8, 100_000, 1, {"generations": 21_000, "runs": 1, "chains": 3}),
    "many-taxa": (500, 1_000, 1, {"generations": 16, "runs": 1}),
    "many-chains": (6, 8_000, 1, {"generations": 16, "runs": 20, "chains": 100}),
    "500-partitions": (6, 8_000, 500, {"generations": 16}),
    "1000-partitions": (6, 16_000, 1_000, {"generations": 16}),
}


def measure_case(directory: Path, name: str) -> bool:
    """Print the estimate, resource usage and store size of case `name`. Return whether the error is within 25%."""
    taxon_count, site_count, partition_count, options = CASES[name]
    data, output_directory = directory / f"{name}.fasta", directory / name
    api.simulate(data, taxa=taxon_count, sites=site_count, seed=1, overwrite=True)
    if partition_count > 1:
        width, scheme = site_count // partition_count, directory / f"{name}.txt"
        scheme.write_text(
            "".join(f"DNA, p{start} = {start + 1}-{start + width}\n" for start in range(0, site_count, width))
        )
        options = options | {"partitions": scheme}
    options = options | {"accept": "variable-sites", "seed": 1}
    estimate = api.check(data, **options).memory_bytes
    command = [*MCMCMC, "run", data, "-o", output_directory, "--overwrite", "--ranks", 1]
    command += [f"--{option}={value}" for option, value in options.items()]
    usage = measure_command(command, directory, (0, 3))
    if "Compiling" in (directory / LOG_FILE).read_text():
        usage = measure_command(command, directory, (0, 3))
    store_bytes = (output_directory / "samples.h5").stat().st_size
    print(f"{name}: estimate {estimate / 1e6:,.0f} MB; measured {usage}; store {store_bytes / 1e6:,.1f} MB", flush=True)
    return abs(estimate / 1e6 / usage.peak_megabytes - 1) <= 0.25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))


def main(arguments: argparse.Namespace) -> bool:
    arguments.work.mkdir(parents=True, exist_ok=True)
    outcomes = [measure_case(arguments.work.resolve(), name) for name in arguments.cases or CASES]
    return all(outcomes)
