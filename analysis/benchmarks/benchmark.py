"""The full benchmark: sampling efficiency against MrBayes and BEAST, on two ranks, and the time of each command.

DATA contains the directories `benchmark` and `real-files`. Each replicate's measurements are cached in WORK, so the
same command resumes where it stopped. Delete the directories named `mcmcmc` there to measure a changed sampler.
It takes about three CPU hours. docs/performance.md explains the measures.
"""

import argparse
import math
import signal
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from analysis.benchmarks.cases import CASES, CASES_BY_NAME, SIMULATED_FILE, SIMULATION_OPTIONS, Case
from analysis.benchmarks.replicates import (
    REPLICATES_FILE,
    Replicate,
    load_replicates,
    measure_mrbayes_replicate,
    measure_replicate,
    save_replicates,
)
from analysis.benchmarks.tables import make_case_result, print_tables, write_figure
from analysis.benchmarks.wall_times import print_command_times, print_two_rank_times
from analysis.measurement import load_or_compute, measure_command
from analysis.paths import MCMCMC, PRIMATES
from analysis.peers import mrbayes
from analysis.validation import time_vs_beast
from mcmcmc.store.reader import open_store
from mcmcmc.summary.summary import Summary

MRBAYES_CHAIN_COUNTS = {"mrbayes-1": 1, "mrbayes-4": 4}
SAMPLERS = ("mcmcmc", *MRBAYES_CHAIN_COUNTS)
EXTRA_SECTIONS = ("beast", "ranks", "commands")


def run_mrbayes(case: Case, chain_count: int, seed: int, data_directory: Path, directory: Path) -> Replicate:
    def run_job() -> float:
        run_command = mrbayes.format_unlimited_run(chain_count, case.sample_interval // chain_count)
        mrbayes.write_input(directory, data_directory / case.data_file, case.commands, seed, run_command)
        return mrbayes.run_until_cpu_limit(directory, case.cpu_seconds)

    cpu_seconds = load_or_compute(directory / "cpu", run_job)
    return measure_mrbayes_replicate(mrbayes.read_posterior(directory), cpu_seconds)


def run_mcmcmc(case: Case, seed: int, data_directory: Path, directory: Path) -> list[Replicate]:
    """Run job number `seed` of `case`. Each of its runs is a replicate, with an equal part of the job's CPU time."""
    run_count = min(case.runs_per_job, case.replicate_count - case.runs_per_job * (seed - 1))
    mrbayes.write_input(directory, data_directory / case.data_file, case.commands)
    command = [*MCMCMC, "run", "input.nex", "--ranks=1", f"--seed={seed}", f"--runs={run_count}", "--no-auto-stop"]
    # With this setting both programs sample the same posterior for morphology with missing cells.
    (directory / "coding.toml").write_text('coding_taxa = "all"\n')
    command += ["--config", "coding.toml"]
    with TemporaryDirectory() as temporary:
        # One generation fills the compile cache.
        measure_command([*command, "-o", temporary, "--generations", 1], directory, (0, 3))
    # mcmcmc's time limit is wall time. A signal at a CPU limit does not depend on the machine's load.
    command += ["-o", "out", "--overwrite", "--generations", "1e15"]
    cpu_seconds = measure_command(command, directory, (75,), run_count * case.cpu_seconds, signal.SIGTERM).cpu_seconds
    with open_store(directory / "out") as store:
        return [
            measure_replicate(store.posterior, run_index, burn_in, cpu_seconds / run_count)
            for run_index, burn_in in enumerate(Summary(store.posterior).burn_in)
        ]


def load_or_run_job(case: Case, sampler: str, seed: int, data_directory: Path, work_directory: Path) -> list[Replicate]:
    directory = work_directory / case.name / sampler / str(seed)
    if not (directory / REPLICATES_FILE).exists():
        directory.mkdir(parents=True, exist_ok=True)
        if case.data_file == SIMULATED_FILE:
            data_directory = directory.resolve()
            measure_command([*MCMCMC, "simulate", *SIMULATION_OPTIONS, "-o", SIMULATED_FILE, "--overwrite"], directory)
        if sampler == "mcmcmc":
            replicates = run_mcmcmc(case, seed, data_directory, directory)
        else:
            replicates = [run_mrbayes(case, MRBAYES_CHAIN_COUNTS[sampler], seed, data_directory, directory)]
        save_replicates(directory, replicates)
    return load_replicates(directory)


def interleave_jobs(case: Case, samplers: list[str]) -> list[tuple[str, int]]:
    """Return each job's sampler and seed, interleaved so that a drift in machine speed affects all `samplers` alike."""
    job_counts = dict.fromkeys(samplers, case.replicate_count)
    job_counts["mcmcmc"] = math.ceil(case.replicate_count / case.runs_per_job)
    jobs = [(sampler, seed) for sampler in samplers for seed in range(1, job_counts[sampler] + 1)]
    return sorted(jobs, key=lambda job: (job[1] - 0.5) / job_counts[job[0]])


def print_burn_in_times(case: Case, replicates: list[Replicate], data_directory: Path, work_directory: Path) -> None:
    """Print the CPU time to come within two standard deviations of the mean log likelihood of mcmcmc's `replicates`.

    mcmcmc stores no samples in warm-up, so its figure is that of a job that stops one round after it.
    """
    directory = work_directory / case.name / "mcmcmc" / "1"
    with open_store(directory / "out") as store:
        deviation = store.posterior.runs[0].values[:, 0].std()
        generation_count = store.origin.warmup + store.origin.swap_interval
    threshold = np.mean([replicate.means["log_likelihood"] for replicate in replicates]) - 2 * deviation
    command = [*MCMCMC, "run", "input.nex", "-o", "first", "--overwrite", "--ranks=1", "--runs=1", "--seed=1"]
    command += ["--generations", generation_count]
    cpu_seconds = load_or_compute(
        directory / "warmup-cpu", lambda: measure_command(command, directory, (3,)).cpu_seconds
    )
    with open_store(directory / "first") as store:
        first_value = store.posterior.runs[0].values[0, 0]
    print(f"\n{case.name}: the threshold is {threshold:.0f}. mcmcmc is at {first_value:.0f} after {cpu_seconds:.0f} s.")

    mrbayes_directory = work_directory / case.name / "mrbayes-burn-in"
    replicate = run_mrbayes(replace(case, cpu_seconds=case.burn_in_seconds), 1, 1, data_directory, mrbayes_directory)
    log_likelihoods = mrbayes.read_posterior(mrbayes_directory).runs[0].values[:, 0]
    cpu_seconds = replicate.cpu_seconds * np.append(log_likelihoods >= threshold, True).argmax() / len(log_likelihoods)
    print(f"MrBayes, with one chain, is at {min(log_likelihoods.max(), threshold):.0f} after {cpu_seconds:.0f} s.")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--only", nargs="+", help=f"names of cases, of their groups, or of {EXTRA_SECTIONS}")
    parser.add_argument("--mrbayes-mpi", type=Path, help="MrBayes, configured --with-mpi for the mpicc of mcmcmc")
    parser.add_argument("--figure", type=Path, help="the SVG file for the figure of speedups")
    parser.add_argument("--samplers", nargs="+", choices=SAMPLERS, default=SAMPLERS, help="run these, without tables")
    parser.add_argument("--jobs", type=int, default=1, help="the number of concurrent jobs")


def main(arguments: argparse.Namespace) -> bool:
    data_directory, work_directory = arguments.data.resolve(), arguments.work
    selection = set(arguments.only or (*EXTRA_SECTIONS, *CASES_BY_NAME))
    cases = [case for case in CASES if {case.name, case.group} & selection]
    jobs = [(case, sampler, seed) for case in cases for sampler, seed in interleave_jobs(case, arguments.samplers)]
    replicates: dict[tuple[Case, str], list[Replicate]] = defaultdict(list)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        job_results = pool.map(lambda job: load_or_run_job(*job, data_directory, work_directory), jobs)
        for (case, sampler, _), job_replicates in zip(jobs, job_results, strict=True):
            replicates[case, sampler] += job_replicates
    if len(arguments.samplers) < len(SAMPLERS):
        return True
    results = [
        make_case_result(case, [replicates[case, sampler] for sampler in SAMPLERS], data_directory) for case in cases
    ]
    for group in dict.fromkeys(case.group for case in cases):
        print_tables([result for result in results if result.case.group == group])
    for case in cases:
        if case.burn_in_seconds:
            print_burn_in_times(case, replicates[case, "mcmcmc"], data_directory, work_directory)
    if arguments.figure:
        write_figure(results, arguments.figure)
    benchmark_directory = data_directory / "benchmark"
    if "beast" in selection:
        beast_cases = list(time_vs_beast.CASES)
        time_vs_beast.compare_cases(beast_cases, benchmark_directory, work_directory / "beast", arguments.jobs)
    if "ranks" in selection:
        print_two_rank_times(CASES_BY_NAME["DS4-GTR+G4"], data_directory, arguments.mrbayes_mpi)
    if "commands" in selection:
        rrna150 = benchmark_directory / "rrna150.phy", ["--no-auto-stop", "--generations", "1e6"]
        print_command_times({"primates": (PRIMATES, []), "rrna150": rrna150})
    return True
