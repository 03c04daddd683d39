"""Measure time and memory at phylogenomic size, on simulated DNA under GTR+G4.

ranks   two ranks that divide one chain's sites, against one rank; needs two idle cores
memory  peak memory against MrBayes, and against the numbers of taxa and sites
moves   the operation count and time of a local move against the number of taxa
model   the speedup on many ranks that the cost model predicts; nothing is measured

Each but the last fails if it misses its target.
"""

import argparse
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from analysis.measurement import Usage, measure_command
from analysis.paths import MCMCMC
from analysis.peers import mrbayes
from mcmcmc import api
from mcmcmc.run.placement import Placement, find_fastest_placement
from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan
from mcmcmc.store.reader import open_store

MODEL = "GTR{1,3,0.8,1.2,4}+F{0.3,0.2,0.2,0.3}+G4{2}"
"""With this gamma shape, nearly every site of 100 taxa is a distinct pattern."""
GENERATION_COUNT = 45_000
"""A ninth of the warm-up at 100 taxa, so start-up is a larger part of the time here than in any real job."""
ROUND_COUNT = 12
MAX_COST_RATIO = 1.25
"""The limit for a cost that counts as constant. A cost logarithmic in the taxa has 1.74 from 100 to 3,000 taxa."""


def simulate_alignment(directory: Path, taxon_count: int, site_count: int) -> Path:
    path = directory / f"{taxon_count}x{site_count}.fasta"
    if not path.exists():
        api.simulate(path, model=MODEL, taxa=taxon_count, sites=site_count, seed=1)
    return path


def measure_single_run(data_file: Path, output_name: str, *options) -> Usage:
    """Measure a job of one run, whose output directory `output_name` is beside `data_file`."""
    command = [*MCMCMC, "run", data_file, "-o", output_name, "--runs", 1, "--seed", 1, "--no-auto-stop", "--overwrite"]
    return measure_command([*command, *options], data_file.parent, (0, 3))


def check_rank_speedup(directory: Path) -> bool:
    data_file = simulate_alignment(directory, 100, 100_000)

    def measure_wall_times(generation_count: int) -> list[float]:
        """Return the wall seconds on one and on two ranks, as medians of three alternating runs."""
        options = ["--chains", 1, "--generations", generation_count, "--ranks"]
        pairs = [
            [measure_single_run(data_file, str(count), *options, count).wall_seconds for count in (1, 2)]
            for _ in range(3)
        ]
        print(f"{generation_count:,} generations:", ", ".join("{:.1f} s and {:.1f} s".format(*pair) for pair in pairs))
        return [statistics.median(times) for times in zip(*pairs, strict=True)]

    serial_startup, parallel_startup = measure_wall_times(1)
    serial, parallel = measure_wall_times(GENERATION_COUNT)
    print(f"The full command: {serial:.1f} s and {parallel:.1f} s, a speedup of {serial / parallel:.2f}.")
    print(f"Without start-up: {(serial - serial_startup) / (parallel - parallel_startup):.2f}.")
    with open_store(directory / "1") as serial_store, open_store(directory / "2") as parallel_store:
        expected, actual = serial_store.read_checkpoint()[0], parallel_store.read_checkpoint()[0]
    assert all(expected[name].tobytes() == actual[name].tobytes() for name in expected), "the checkpoints differ"
    return serial / parallel >= 1.7


def check_memory(directory: Path) -> bool:
    (directory / "double.toml").write_text("float_bits = 64")

    def measure_gigabytes(taxon_count: int, site_count: int, chain_count: int) -> float:
        data_file = simulate_alignment(directory, taxon_count, site_count)
        options = ["--chains", chain_count, "--generations", 600, "--ranks", 1, "--config", "double.toml"]
        return measure_single_run(data_file, "out", *options).peak_megabytes / 1000

    is_passed, peaks = True, {}
    for chain_count in (1, 4):
        data_file, run_command = (
            simulate_alignment(directory, 100, 100_000),
            f"mcmc nruns=1 nchains={chain_count} ngen=20",
        )
        mrbayes.write_input(directory, data_file, "lset nst=6 rates=gamma;", 1, run_command)
        peak = peaks[chain_count] = measure_gigabytes(100, 100_000, chain_count)
        mrbayes_peak = measure_command(mrbayes.COMMAND, directory).peak_megabytes / 1000
        print(f"100 x 100,000, {chain_count} chains in float64: {peak:.2f} GB, MrBayes {mrbayes_peak:.2f}", flush=True)
        is_passed &= peak <= mrbayes_peak
    baseline = measure_gigabytes(100, 10_000, 1)
    for dimension, peak in {"sites": peaks[1], "taxa": measure_gigabytes(1000, 10_000, 1)}.items():
        print(f"Ten times the {dimension} of 100 x 10,000: {peak:.2f} GB against {baseline:.2f}")
        is_passed &= peak <= 10 * baseline
    return is_passed


def measure_local_move(data_file: Path) -> tuple[float, float]:
    """Return a proposal's operation count and median microseconds, before adaptation and without whole-tree moves."""
    settings = {"model": MODEL, "chains": 1, "float_bits": 32, "seed": 1, "move_weights": {"tree-length": 0}}
    analysis = api.check(data_file, **settings).analysis
    ensemble, round_length = build_ensembles(analysis, {0: range(1)})[0], make_plan(analysis).swap_interval
    state, round_seconds = ensemble.chains[0].state, []
    ensemble.advance_to(2 * round_length, round_length)
    initial_count = state.operation_count + state.parsimony.operation_count
    for _ in range(ROUND_COUNT):
        start_time = time.process_time()
        ensemble.advance_to(ensemble.generation + round_length, round_length)
        round_seconds.append(time.process_time() - start_time)
    operation_count = state.operation_count + state.parsimony.operation_count - initial_count
    return operation_count / (ROUND_COUNT * round_length), statistics.median(round_seconds) / round_length * 1e6


def check_move_costs(directory: Path) -> bool:
    """Time is checked only on the long alignments. On the short ones it depends on which CPU cache the partials fit."""
    is_passed = True
    for site_count, taxon_counts in {10_000: (100, 300, 1000, 3000), 300: (50, 200, 800, 3200)}.items():
        costs = [measure_local_move(simulate_alignment(directory, count, site_count)) for count in taxon_counts]
        for taxon_count, (operation_count, microseconds) in zip(taxon_counts, costs, strict=True):
            cost = f"{operation_count:,.0f} operations and {microseconds:.3g} µs"
            print(f"{taxon_count} x {site_count:,}: {cost} per proposal", flush=True)
        operation_ratio, time_ratio = (max(values) / values[0] for values in zip(*costs, strict=True))
        is_passed &= operation_ratio <= MAX_COST_RATIO and (site_count < 10_000 or time_ratio <= MAX_COST_RATIO)
    return is_passed


def print_predicted_speedups(directory: Path) -> bool:
    print("| Alignment | Ranks | Division of work | Predicted speedup |")
    for site_count in (10_000, 100_000, 1_000_000):
        sampler_plan = api.check(simulate_alignment(directory, 100, site_count)).plan
        for rank_count in (16, 64, 256, 1024):
            placement = find_fastest_placement(sampler_plan, 4, rank_count)
            speedup = Placement(1, 1, 1).estimate_seconds(sampler_plan, 4) / placement.estimate_seconds(sampler_plan, 4)
            print(
                f"| 100 x {site_count:,} | {placement.rank_count} | {placement.describe_division()} | {speedup:.0f} |"
            )
    return True


CHECKS = {
    "ranks": check_rank_speedup,
    "memory": check_memory,
    "moves": check_move_costs,
    "model": print_predicted_speedups,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("check", choices=CHECKS)


def main(arguments: argparse.Namespace) -> bool:
    with TemporaryDirectory() as directory:
        return CHECKS[arguments.check](Path(directory))
