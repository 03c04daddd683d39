"""Measure the CPU time of one convergence check and of writing the results, on a synthetic store of a GTR+G4 analysis.

    python -m analysis results-cost --taxa 20 --partitions 155 --samples 16000
    python -m analysis results-cost --taxa 500 --partitions 1 --samples 16000

The samples are independent, so that the check passes and includes its confirmation on all draws. For the check that
fails, one run's tree length is shifted by a standard deviation. `--profile` lists the most expensive functions.
"""

import argparse
import cProfile
import pstats
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from analysis.benchmarks.diagnostics_cost import RUN_COUNT, SyntheticRun
from mcmcmc import __version__, api
from mcmcmc.config.loading import load_analysis
from mcmcmc.diagnostics.monitor import ConvergenceMonitor
from mcmcmc.postprocess.model_summary import ModelSummary
from mcmcmc.postprocess.results import write_result_files
from mcmcmc.report.page import write_report
from mcmcmc.sampler.plan import make_plan
from mcmcmc.samples import Draws, concatenate_trees
from mcmcmc.store.reader import open_store
from mcmcmc.store.records import JobMetadata, Progress
from mcmcmc.store.writer import StoreWriter

SITES_PER_PARTITION = 300
SHUFFLED_TAXON_COUNT = 8
FAILING_SHIFT = 0.1


def write_synthetic_store(directory: Path, taxon_count: int, partition_count: int, samples_per_run: int) -> None:
    """Write a store to `directory` with simulated data, and with random values that are valid for each parameter."""
    data_file = directory / "data.fasta"
    api.simulate(data_file, taxa=taxon_count, sites=partition_count * SITES_PER_PARTITION, seed=1)
    partitions = {
        f"locus{index}": {"sites": f"{index * SITES_PER_PARTITION + 1}-{(index + 1) * SITES_PER_PARTITION}"}
        for index in range(partition_count)
    }
    loaded = load_analysis(data_file, None, partitions=partitions, seed=1)
    plan, rng, draws = make_plan(loaded.analysis), np.random.default_rng(1), []
    column_indices = {column.name: index for index, column in enumerate(plan.columns)}
    for run in range(RUN_COUNT):
        values = rng.lognormal(0, 0.1, (samples_per_run, len(plan.columns)))
        for parameter in loaded.analysis.free_parameters:
            if parameter.support == "simplex" and not parameter.scales:
                indices = [column_indices[label] for label in parameter.labels]
                values[:, indices] /= values[:, indices].sum(axis=1, keepdims=True)
        tree_blocks = SyntheticRun(run, taxon_count, samples_per_run, SHUFFLED_TAXON_COUNT, 0).trees()
        draws.append([Draws(1 + np.arange(samples_per_run), values, concatenate_trees(list(tree_blocks)))])
    command = f"mcmcmc run {data_file.name} -o out"
    metadata = JobMetadata("synthetic", __version__, command, data_file.name, RUN_COUNT, 1, 1, 0, [], notices=[])
    writer = StoreWriter(directory, metadata, loaded.alignment, loaded.alignment.taxa, plan.columns, loaded.settings)
    writer.create_store(Progress(1))
    writer.append_segment(draws, Progress(1, "converged", samples_per_run), {})
    writer.compact_segments()


@contextmanager
def measure_step(title: str, should_profile: bool) -> Iterator[None]:
    """Print the CPU time of the block under `title` and, if `should_profile`, its most expensive functions."""
    profile, start_time = cProfile.Profile(), time.process_time()
    if should_profile:
        profile.enable()
    yield
    profile.disable()
    print(f"{title}: {time.process_time() - start_time:.2f} s", flush=True)
    if should_profile:
        pstats.Stats(profile).strip_dirs().sort_stats("cumulative").print_stats(22)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--taxa", type=int, default=20)
    parser.add_argument("--partitions", type=int, default=155)
    parser.add_argument("--samples", type=int, default=16_000, help="the total over all runs")
    parser.add_argument("--profile", action="store_true")


def main(arguments: argparse.Namespace) -> bool:
    with TemporaryDirectory() as temporary:
        directory = Path(temporary)
        write_synthetic_store(directory, arguments.taxa, arguments.partitions, arguments.samples // RUN_COUNT)
        with open_store(directory) as store:
            print(f"{len(store.taxa):,} taxa, {len(store.columns):,} columns")
            first_run_lengths = store.runs[0].values[:, [column.name for column in store.columns].index("tree_length")]
            first_run_lengths += FAILING_SHIFT
            monitor = ConvergenceMonitor.from_posterior(store.posterior)
            with measure_step("a check that fails", arguments.profile):
                assert not monitor.assess_convergence(store.settings.precision).converged
            first_run_lengths -= FAILING_SHIFT
            monitor, analysis = ConvergenceMonitor.from_posterior(store.posterior), store.analysis
            with measure_step("a check that passes", arguments.profile):
                verdict = monitor.assess_convergence(store.settings.precision)
            summary = ModelSummary.from_settings(store.posterior, store.settings, analysis, monitor)
            with measure_step("result files, with the model checks", arguments.profile):
                write_result_files(summary, directory, status="converged")
            with measure_step("report", arguments.profile):
                write_report(store, directory, summary)
    return verdict.converged
