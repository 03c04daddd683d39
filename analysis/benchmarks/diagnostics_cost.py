"""Measure the time and memory of the convergence diagnostics and the result files, on synthetic samples.

    python -m analysis diagnostics-cost --taxa 27 --samples 260000
    python -m analysis diagnostics-cost --taxa 500 --samples 100000 --shuffled 100

All trees have the same shape, with `--shuffled` of the taxa permuted at random in each. Shuffling all taxa is the worst
case, as under --prior-only: nearly every split is new.
"""

import argparse
import resource
import time
from collections.abc import Iterator
from tempfile import TemporaryDirectory

import numpy as np

from mcmcmc.diagnostics.monitor import ConvergenceMonitor
from mcmcmc.postprocess.model_summary import ModelSummary
from mcmcmc.postprocess.results import write_result_files
from mcmcmc.samples import Column, Draws, Posterior, Trees

RUN_COUNT = 4
BLOCK_SIZE = 250


class SyntheticRun:
    """Random samples with the interface of a stored run. `synthesis_seconds` is the CPU time spent on making trees."""

    def __init__(self, seed: int, taxon_count: int, sample_count: int, shuffled_count: int, column_count: int) -> None:
        self.seed, self.taxon_count, self.shuffled_count = seed, taxon_count, shuffled_count
        self.synthesis_seconds = 0.0
        self.generations = np.arange(sample_count)
        self.values = np.random.default_rng(seed).normal(size=(sample_count, column_count))

    def trees(self, start: int = 0) -> Iterator[Trees]:
        edge_count = 2 * self.taxon_count - 3
        base_parents = np.minimum(self.taxon_count + np.arange(edge_count) // 2, edge_count).astype(np.int32)
        for block_start in range(start - start % BLOCK_SIZE, len(self.values), BLOCK_SIZE):
            start_time = time.process_time()
            rng = np.random.default_rng([self.seed, block_start])
            parents = np.tile(base_parents, (min(BLOCK_SIZE, len(self.values) - block_start), 1))
            parents[:, : self.shuffled_count] = rng.permuted(parents[:, : self.shuffled_count], axis=1)
            lengths = rng.random(parents.shape, np.float32)
            self.synthesis_seconds += time.process_time() - start_time
            offset = max(0, start - block_start)
            yield Trees(parents[offset:], lengths[offset:])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--taxa", type=int, default=27)
    parser.add_argument("--samples", type=int, default=260_000, help="the total over all runs")
    parser.add_argument("--shuffled", type=int, default=8)
    parser.add_argument("--columns", type=int, default=14)


def main(arguments: argparse.Namespace) -> bool:
    taxa = tuple(f"t{taxon}" for taxon in range(arguments.taxa))
    columns = tuple(Column(f"p{index}") for index in range(arguments.columns))
    runs = [
        SyntheticRun(seed, arguments.taxa, arguments.samples // RUN_COUNT, arguments.shuffled, arguments.columns)
        for seed in range(RUN_COUNT)
    ]
    monitor = ConvergenceMonitor(taxa, columns, RUN_COUNT)
    add_seconds, check_seconds, sample_count, next_check = 0.0, [], 0, BLOCK_SIZE
    for blocks in zip(*(run.trees() for run in runs), strict=True):
        rows = slice(sample_count, sample_count + len(blocks[0].parents))
        sample_count, start_time = rows.stop, time.process_time()
        for run_index, (run, trees) in enumerate(zip(runs, blocks, strict=True)):
            monitor.add_draws(run_index, Draws(run.generations[rows], run.values[rows], trees))
        add_seconds += time.process_time() - start_time
        if sample_count >= next_check:
            start_time, next_check = time.process_time(), sample_count * 1.15
            monitor.assess_convergence(
                precision=0.0001
            )  # Unattainable, so these are the checks of a job that continues.
            check_seconds.append(time.process_time() - start_time)
    print(f"adding the samples: {add_seconds:.2f} s")
    print(f"{len(check_seconds)} checks: {sum(check_seconds):.2f} s, the last {1000 * check_seconds[-1]:.0f} ms")

    def get_net_cpu_seconds() -> float:
        return time.process_time() - sum(run.synthesis_seconds for run in runs)

    start_time, posterior = get_net_cpu_seconds(), Posterior(taxa, columns, runs)
    with TemporaryDirectory() as directory:
        write_result_files(ModelSummary(posterior, monitor), directory, status="not-converged")
    print(f"result files: {get_net_cpu_seconds() - start_time:.2f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
    return True
