"""Measure the CPU time and memory of the diagnostics, results and exports for a synthetic outbreak.

    python -m analysis outbreak-results DIRECTORY --taxa 10000 --samples 2000

The genomes evolve along a tree of an exponentially growing population. Each sample keeps that tree's mutations, and
joins the lineages of each genotype at random, so most of its clades occur in no other sample. The store and the results
stay in DIRECTORY. `--profile` lists the most expensive functions.
"""

import argparse
import resource
from pathlib import Path

import numba
import numpy as np

from analysis.benchmarks.results_cost import measure_step
from analysis.simulation import simulate_coalescent_tree
from mcmcmc import __version__, api
from mcmcmc.api.reporting import EXPORT_FORMATS
from mcmcmc.config.loading import load_analysis
from mcmcmc.diagnostics.monitor import ConvergenceMonitor
from mcmcmc.postprocess.model_summary import ModelSummary
from mcmcmc.postprocess.results import write_result_files
from mcmcmc.report.page import write_report
from mcmcmc.sampler.plan import make_plan
from mcmcmc.samples import Draws, Trees
from mcmcmc.store.reader import open_store
from mcmcmc.store.records import JobMetadata, Progress
from mcmcmc.store.writer import StoreWriter

RUN_COUNT, BATCH_SIZE = 4, 25
GROWTH_RATE, POPULATION_SIZE, MUTATION_RATE = 10.0, 6.0, 30.0
"""Per year, in years, and per genome and year."""


def simulate_outbreak(path: Path, taxon_count: int, site_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write a MAPLE file to `path`. Return the true tree's parents and ages, and each node's genotype's top node."""
    rng = np.random.default_rng(1)
    tip_ages = np.append(0, rng.exponential(1 / GROWTH_RATE, taxon_count - 1).round(3) % 0.4)
    # On this time scale the population is constant.
    parents, times = simulate_coalescent_tree(np.expm1(GROWTH_RATE * tip_ages) / GROWTH_RATE, POPULATION_SIZE, rng)
    ages = np.log1p(GROWTH_RATE * times) / GROWTH_RATE
    reference = rng.integers(4, size=site_count)
    top_nodes, genotypes = np.arange(len(ages)), {len(parents): {}}
    for node in reversed(range(len(parents))):
        sites = rng.integers(site_count, size=rng.poisson(MUTATION_RATE * (ages[parents[node]] - ages[node])))
        top_nodes[node] = node if len(sites) else top_nodes[parents[node]]
        genotypes[node] = genotypes[parents[node]] | {site: reference[site] ^ rng.choice([1, 2, 2]) for site in sites}
    lines = [">reference", "".join(np.array(list("ACGT"))[reference])]
    for tip, age in enumerate(tip_ages):
        lines += [
            f">t{tip}|{2024 - age:.3f}",
            *(f"{'ACGT'[base]}\t{site + 1}" for site, base in sorted(genotypes[tip].items())),
        ]
    path.write_text("\n".join(lines) + "\n")
    return parents, ages, top_nodes


@numba.njit
def resolve_genotypes(parents: np.ndarray, age_order: np.ndarray, top_nodes: np.ndarray, seed: int) -> np.ndarray:
    """Return new `parents`, in which each node joins two random lineages of its genotype, in `age_order`."""
    np.random.seed(seed)
    lineages, new_parents = [[0][:0] for _ in age_order], np.empty(len(parents), np.int32)
    for node in age_order:
        pool = lineages[top_nodes[node]]
        for _ in range(2 if node > len(parents) // 2 else 0):
            index = np.random.randint(len(pool))
            new_parents[pool[index]], pool[index] = node, pool[-1]
            pool.pop()
        if node < len(parents):
            lineages[top_nodes[parents[node]]].append(node)
    return new_parents


def write_outbreak_store(directory: Path, taxon_count: int, site_count: int, samples_per_run: int) -> None:
    data_file, rng = directory / "outbreak.maple", np.random.default_rng(2)
    true_parents, ages, top_nodes = simulate_outbreak(data_file, taxon_count, site_count)
    loaded = load_analysis(data_file, model="HKY", tree_prior="exponential", date_pattern=r"\|(.*)", seed=1)
    plan, age_order = make_plan(loaded.analysis), np.argsort(ages, kind="stable")
    means = {"root_age": ages[-1], "clock_rate": MUTATION_RATE / site_count, "kappa": 4, "growth_rate": GROWTH_RATE}

    def make_batch(start: int) -> Draws:
        seeds = rng.integers(2**31, size=BATCH_SIZE)
        parents = np.array([resolve_genotypes(true_parents, age_order, top_nodes, seed) for seed in seeds])
        values = [means.get(column.name, 0.25) for column in plan.columns] * rng.lognormal(0, 0.001, (BATCH_SIZE, 1))
        trees = Trees(parents, (ages[parents] - ages[:-1]).astype(np.float32))
        return Draws(start + 1 + np.arange(BATCH_SIZE), values, trees)

    command = f"mcmcmc run {data_file.name} -o out"
    metadata = JobMetadata("synthetic", __version__, command, data_file.name, RUN_COUNT, 1, 1, 0, [], True, notices=[])
    writer = StoreWriter(directory, metadata, loaded.alignment, loaded.alignment.taxa, plan.columns, loaded.settings)
    writer.create_store(Progress(1))
    for start in range(0, samples_per_run, BATCH_SIZE):
        draws = [[make_batch(start)] for _ in range(RUN_COUNT)]
        writer.append_segment(draws, Progress(1, "converged", start + BATCH_SIZE), {})
    writer.compact_segments()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, help="a store that is already there is reused")
    parser.add_argument("--taxa", type=int, default=10_000)
    parser.add_argument("--sites", type=int, default=30_000)
    parser.add_argument("--samples", type=int, default=2000, help="the total over all runs, a multiple of 100")
    parser.add_argument("--exports", nargs="*", choices=EXPORT_FORMATS, default=list(EXPORT_FORMATS))
    parser.add_argument("--profile", action="store_true")


def main(arguments: argparse.Namespace) -> bool:
    directory, should_profile = arguments.directory, arguments.profile
    if not (directory / "samples.h5").exists():
        directory.mkdir(exist_ok=True)
        write_outbreak_store(directory, arguments.taxa, arguments.sites, arguments.samples // RUN_COUNT)
    with open_store(directory) as store:
        with measure_step("reading the data", should_profile):
            analysis = store.analysis
        with measure_step("adding the samples", should_profile):
            monitor = ConvergenceMonitor.from_posterior(store.posterior)
        with measure_step("a check", should_profile):
            verdict = monitor.assess_convergence(store.settings.precision)
        summary = ModelSummary.from_settings(store.posterior, store.settings, analysis, monitor)
        with measure_step("result files, with the model checks", should_profile):
            write_result_files(summary, directory, status="converged")
        with measure_step("report", should_profile):
            write_report(store, directory, summary)
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
    print(
        f"{len(summary.splits.ids):,} clades assessed:",
        *(f"{item.name} {item.formatted_value}," for item in verdict.criteria[:4]),
    )
    for export_format in arguments.exports:
        with measure_step(f"export as {export_format}", should_profile):
            api.export(directory, export_format, directory / export_format, overwrite=True)
    return True
