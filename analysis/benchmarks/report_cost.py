"""Measure the time and memory of `report`, `export` and `diagnose`, start-up included.

primates  the report of a default run on the primates
large     the report of 1,000 taxa and 20,000 trees, which are one tree with some tips exchanged at random
export    each export format, for 100,000 such trees of 50 taxa
sumt      diagnose against MrBayes' sumt, on 10,000 trees sampled from simulated alignments of several sizes
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from analysis import jobs
from analysis.benchmarks.synthetic_store import create_empty_copy, swap_tips
from analysis.measurement import measure_command, measure_median
from analysis.paths import MCMCMC
from mcmcmc import api
from mcmcmc.api.reporting import EXPORT_FORMATS
from mcmcmc.formats.newick.tree_file import read_tree
from mcmcmc.samples import Draws, Trees
from mcmcmc.store.reader import open_store

SMALL_JOB_SETTINGS = {"model": "JC", "runs": 2, "chains": 1, "seed": 1}
BATCH_SIZE = 1000


def simulate_alignment(directory: Path, taxon_count: int) -> Path:
    """Write data.nex and its tree true.tre to `directory`, and return the path of the first."""
    options = ["--taxa", taxon_count, "--sites", 500, "--seed", 1, "--branch-prior", "exponential(50)"]
    measure_command([*MCMCMC, "simulate", *options, "-o", "data.nex", "--tree-output", "true.tre"], directory)
    return directory / "data.nex"


def write_synthetic_store(directory: Path, taxon_count: int, tree_count: int) -> None:
    """Write a store to `directory`/out whose trees are perturbed copies of one tree.

    In each tree, 3% of the tips are exchanged with the next tip. In every tenth, two random tips are exchanged too.
    """
    data_file = simulate_alignment(directory, taxon_count)
    job = jobs.start_job(directory / "real", "--runs", 2, "--chains", 1, "--generations", 1, data=data_file)
    jobs.wait_for_job(job, 3)
    rng, tree, rows = np.random.default_rng(1), read_tree(directory / "true.tre"), np.arange(BATCH_SIZE)
    with open_store(directory / "real") as store:

        def make_batch(first_sample: int) -> Draws:
            parents = np.tile(tree.parents, (BATCH_SIZE, 1))
            for tips in rng.integers(taxon_count - 1, size=(1 + taxon_count // 30, BATCH_SIZE)):
                swap_tips(parents, rows, tips, tips + 1)
            swap_tips(parents, rows, *rng.integers(taxon_count, size=(2, BATCH_SIZE)) * (rows % 10 == 0))
            lengths = (tree.lengths * rng.gamma(20, 0.05, parents.shape)).astype(np.float32)
            generations = store.origin.warmup + store.progress.interval * (first_sample + rows + 1)
            return Draws(generations, rng.beta(20, 20, (BATCH_SIZE, len(store.columns))), Trees(parents, lengths))

        writer = create_empty_copy(store, directory / "out")
        for first_sample in range(0, tree_count // 2, BATCH_SIZE):
            batches = [[make_batch(first_sample)], [make_batch(first_sample)]]
            writer.append_segment(batches, replace(store.progress, generation=int(batches[0][0].generations[-1])), {})
        writer.compact_segments()


def print_report_cost(directory: Path, label: str, repeat_count: int) -> None:
    usage = measure_median([*MCMCMC, "report", "out"], directory, repeat_count)
    print(f"report, {label}: {usage}; {(directory / 'out' / 'report.html').stat().st_size / 1e6:.1f} MB of HTML")


def measure_primates_report(directory: Path) -> None:
    jobs.wait_for_job(jobs.start_job(directory / "out", "--seed", 1), 0)
    print_report_cost(directory, "the primates", 5)


def measure_large_report(directory: Path) -> None:
    write_synthetic_store(directory, 1000, 20_000)
    print_report_cost(directory, "1,000 taxa and 20,000 trees", 1)


def measure_exports(directory: Path) -> None:
    write_synthetic_store(directory, 50, 100_000)
    for export_format in EXPORT_FORMATS:
        usage = measure_command([*MCMCMC, "export", "out", "--format", export_format, "--to", export_format], directory)
        print(f"export as {export_format}, 50 taxa and 100,000 trees: {usage}", flush=True)


def compare_with_sumt(parent_directory: Path) -> None:
    for taxon_count in (12, 30, 100, 300):
        (directory := parent_directory / str(taxon_count)).mkdir()
        data_file = simulate_alignment(directory, taxon_count)
        plan = api.check(data_file, **SMALL_JOB_SETTINGS).plan
        options = [f"--{name}={value}" for name, value in SMALL_JOB_SETTINGS.items()]
        options += ["--no-auto-stop", "--generations", plan.warmup + 5000 * plan.swap_interval]
        jobs.wait_for_job(jobs.start_job(directory / "out", *options, data=data_file), 0)
        api.export(directory / "out", "mrbayes", directory, keep_burnin=True)
        block = "begin mrbayes;\nset autoclose=yes nowarnings=yes;\nsumt filename=data relburnin=no burnin=0;\nend;\n"
        (directory / "sumt.nex").write_text(data_file.read_text() + block)
        sumt = measure_median(["mb", "sumt.nex"], directory, 3 if taxon_count < 100 else 1)
        diagnose = measure_median([*MCMCMC, "diagnose", "data.run1.t", "data.run2.t", "-o", "diagnosis"], directory)
        speedup = sumt.wall_seconds / diagnose.wall_seconds
        print(f"{taxon_count} taxa: sumt {sumt}; diagnose {diagnose}; {speedup:.1f} times as fast", flush=True)


MEASUREMENTS = {
    "primates": measure_primates_report,
    "large": measure_large_report,
    "export": measure_exports,
    "sumt": compare_with_sumt,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))


def main(arguments: argparse.Namespace) -> bool:
    for name in arguments.only:
        with TemporaryDirectory() as directory:
            MEASUREMENTS[name](Path(directory))
    return True
