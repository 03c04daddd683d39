"""Measure the time and memory to resume and summarize a store of 500 taxa, as it grows to 100,000 trees.

Sampling that many trees is slow, so the 2,000 trees of a real job are repeated. Two random tips are exchanged in every
tenth tree, so that new splits keep appearing as they do in a real job. The checkpoint is that of the real job.
Fails if a command needs 1 GB.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from analysis import jobs
from analysis.benchmarks.synthetic_store import create_empty_copy, swap_tips
from analysis.measurement import measure_command
from analysis.paths import MCMCMC
from mcmcmc import api
from mcmcmc.samples import Draws, Trees
from mcmcmc.store.reader import StoredRun, open_store

RUN_COUNT, REAL_SAMPLE_COUNT = 2, 1000
# At this precision the store holds 125,000 samples before it is thinned.
OPTIONS = ["--model", "JC", "--runs", RUN_COUNT, "--chains", 1, "--seed", 1, "--precision", 0.008, "--no-auto-stop"]


def make_perturbed_copy(run: StoredRun, generation_offset: int, rng: np.random.Generator) -> Draws:
    parents, lengths = (np.concatenate(list(run.iter_blocks(name))) for name in ("parents", "lengths"))
    rows, taxon_count = np.arange(0, len(parents), 10), (parents.shape[1] + 3) // 2
    swap_tips(parents, rows, *rng.integers(taxon_count, size=(2, len(rows))))
    return Draws(run.generations + generation_offset, run.values, Trees(parents, lengths))


def write_enlarged_store(source_directory: Path, output_directory: Path, tree_count: int) -> None:
    rng = np.random.default_rng(1)
    with open_store(source_directory) as store:
        writer = create_empty_copy(store, output_directory)
        sampled_generations, states = store.generation - store.origin.warmup, store.read_checkpoint()
        for copy_index in range(tree_count // (RUN_COUNT * REAL_SAMPLE_COUNT)):
            generation_offset = copy_index * sampled_generations
            generation = store.generation + generation_offset
            writer.append_segment(
                [[make_perturbed_copy(run, generation_offset, rng)] for run in store.runs],
                replace(store.progress, generation=generation),
                {run: state | {"generation": np.array(generation)} for run, state in states.items()},
            )
        writer.compact_segments()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--taxa", type=int, default=500)
    parser.add_argument("--trees", type=int, nargs="+", default=[10_000, 100_000], help="multiples of 2,000")


def main(arguments: argparse.Namespace) -> bool:
    with TemporaryDirectory() as temporary:
        directory = Path(temporary)
        data_file, real_output = directory / "data.fasta", directory / "real"
        api.simulate(data_file, taxa=arguments.taxa, sites=200, seed=1)
        plan = api.check(data_file, model="JC", runs=RUN_COUNT, chains=1).plan
        generation_count = plan.warmup + REAL_SAMPLE_COUNT * plan.swap_interval
        job = jobs.start_job(real_output, *OPTIONS, "--generations", generation_count, data=data_file)
        jobs.wait_for_job(job, 0, timeout=3600)
        for tree_count in arguments.trees:
            output = directory / str(tree_count)
            write_enlarged_store(real_output, output, tree_count)
            print(f"{tree_count:,} trees, {(output / 'samples.h5').stat().st_size / 1e6:.0f} MB:")
            generation_count = jobs.read_saved_generation(output) + 10 * plan.swap_interval
            resume_command = ["run", data_file, "-o", output, *OPTIONS, "--generations", generation_count, "--ranks", 1]
            for title, command in {
                "resume, with compaction, results and report": resume_command,
                "summarize": ["summarize", output],
                "status": ["status", output],
            }.items():
                usage = measure_command([*MCMCMC, *command], directory)
                print(f"  {title}: {usage}", flush=True)
                assert usage.peak_megabytes < 1000
            assert api.status(output).samples == tree_count // RUN_COUNT + 10
    return True
