"""Date RSV2 with mcmcmc and BEAST, and compare the posteriors and the smallest ESS per CPU second.

DATA contains RSV2.nex and RSV2.beast2.xml. Finished jobs are cached in WORK, so the same command resumes where it
stopped. Delete the directories named `mcmcmc` there to measure a changed sampler. Fails if the posteriors disagree.
docs/validation-time.md explains the measures.
"""

import argparse
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tomli_w

from analysis.measurement import load_or_compute, measure_command
from analysis.paths import MCMCMC
from analysis.peers import beast
from analysis.validation.agreement import (
    compute_bulk_ess,
    compute_distribution_z_scores,
    compute_node_depths,
    report_z_scores,
)
from mcmcmc.store.reader import open_store
from mcmcmc.summary.summary import Summary

Trace = dict[str, np.ndarray]

CURVE_AGES = range(0, 56, 5)
CASE_PRIORS = {"relaxed": {"clock_deviation": "exponential(3)"}, "skygrid": {"skygrid_precision": "gamma(0.5,0.02)"}}
EFFICIENCY_COLUMN_PREFIXES = ("log_likelihood", "root_age", "clock_rate", "population_size")


@dataclass(frozen=True)
class Case:
    """`time_settings` go into mcmcmc's table [time]. Each program runs `seed_count` jobs.

    `beast_step_count` is BEAST's chain length, and `generation_count` that of each of mcmcmc's chains.
    """

    time_settings: dict
    beast_step_count: int
    generation_count: int
    seed_count: int = 1


CASES = {
    "strict": Case({"tree_prior": "constant"}, 4_000_000, 1_600_000),
    "relaxed": Case({"tree_prior": "constant", "clock": "lognormal"}, 4_000_000, 2_000_000),
    "skyline": Case(
        {"tree_prior": "skyline", "intervals": beast.SKYLINE_GROUP_COUNT}, 1_200_000, 1_400_000, seed_count=3
    ),
    "skygrid": Case(
        {"tree_prior": "skygrid", "intervals": beast.SKYGRID_CELL_COUNT, "cutoff": beast.SKYGRID_CUTOFF},
        3_000_000,
        1_400_000,
    ),
}


@dataclass(frozen=True)
class Job:
    """Each run's samples after burn-in, and the CPU time of all runs."""

    runs: list[Trace]
    cpu_seconds: float


def make_settings(case: str) -> dict:
    """Return the model of RSV2.beast2.xml, with the priors that `analysis.peers.beast` adds for `case`."""
    priors = {"population_size": "1/x"} | CASE_PRIORS.get(case, {})
    return {
        "model": "HKY+F",
        "priors": {"kappa": "lognormal(1,1.25)"},
        "partitions": {str(position): {"sites": f"{site}-.\\3"} for position, site in beast.CODON_POSITIONS.items()},
        "time": CASES[case].time_settings | {"clock_rate": "lognormal(-5,1.25)", "priors": priors},
    }


def run_mcmcmc(data_directory: Path, case: str, seed: int, directory: Path) -> float:
    """Run one job in `directory`, and return its CPU seconds."""
    (directory / "input.toml").write_text(tomli_w.dumps(make_settings(case)))
    command = [*MCMCMC, "run", data_directory / "RSV2.nex", "--config", "input.toml", "--date-pattern", r"s(\d+)$"]
    command += ["--ranks", 1, "--seed", seed, "--no-auto-stop", "--generations"]
    with TemporaryDirectory() as temporary:
        # One generation fills the compile cache.
        measure_command([*command, 1, "-o", temporary], directory, (0, 3))
    shutil.rmtree(directory / "out", ignore_errors=True)
    return measure_command([*command, CASES[case].generation_count, "-o", "out"], directory, (0, 3)).cpu_seconds


def run_beast(data_directory: Path, case: str, seed: int, directory: Path) -> float:
    return beast.run_beast(data_directory / "RSV2.beast2.xml", case, CASES[case].beast_step_count, seed, directory)


def compute_skyline_curve(trace: Trace, coalescent_ages: np.ndarray) -> Trace:
    """Return the population size at each of `CURVE_AGES`. `coalescent_ages` is [sample, internal node]."""
    sizes, group_sizes = (
        np.transpose([trace[f"{name}_{group + 1}"] for group in range(beast.SKYLINE_GROUP_COUNT)])
        for name in ("population_size", "group_size")
    )
    last_events = group_sizes.cumsum(axis=1).astype(int)[:, :-1] - 1
    boundaries = np.take_along_axis(np.sort(coalescent_ages), last_events, axis=1)
    return {f"size_at_{age}": sizes[np.arange(len(sizes)), (boundaries < age).sum(axis=1)] for age in CURVE_AGES}


def compute_coalescent_ages(tree_blocks) -> np.ndarray:
    """Return the ages [tree, internal node] of the trees in `tree_blocks`, measured from the youngest tip."""
    depths = np.concatenate([compute_node_depths(trees.parents, trees.lengths) for trees in tree_blocks])
    taxon_count = (depths.shape[1] + 1) // 2
    return depths.max(axis=1, keepdims=True) - depths[:, taxon_count:]


def read_mcmcmc_runs(directory: Path, case: str) -> list[Trace]:
    traces = []
    with open_store(directory / "out") as store:
        names = [column.name for column in store.posterior.columns]
        for run, burn_in in zip(store.posterior.runs, Summary(store.posterior).burn_in, strict=True):
            trace = dict(zip(names, run.values[burn_in:].T, strict=True))
            if case == "skyline":
                trace |= compute_skyline_curve(trace, compute_coalescent_ages(run.trees(burn_in)))
            traces.append(trace)
    return traces


def read_beast_runs(directory: Path, case: str) -> list[Trace]:
    """The first 10% is discarded as burn-in, as in Tracer."""
    trace = beast.read_trace(directory, case)
    if case == "skyline":
        tree_samples = beast.read_trees(directory)
        stride = (len(trace["root_age"]) - 1) // (len(tree_samples.generations) - 1)
        thinned_trace = {name: values[::stride] for name, values in trace.items()}
        trace |= compute_skyline_curve(thinned_trace, compute_coalescent_ages(tree_samples.trees()))
    return [{name: values[len(values) // 10 :] for name, values in trace.items()}]


def load_or_run_job(program: str, case: str, seed: int, data_directory: Path, work_directory: Path) -> Job:
    directory = work_directory / case / program / str(seed)
    run_job, read_runs = (run_beast, read_beast_runs) if program == "beast" else (run_mcmcmc, read_mcmcmc_runs)
    cpu_seconds = load_or_compute(directory / "cpu", lambda: run_job(data_directory, case, seed, directory))
    return Job(read_runs(directory, case), cpu_seconds)


def stack_draws(jobs: list[Job], name: str) -> np.ndarray:
    """Return the column `name` as [run, draw], with each run cut from its start to the length of the shortest."""
    runs = [run[name] for job in jobs for run in job.runs]
    return np.array([run[-min(map(len, runs)) :] for run in runs])


def format_draws(draws: np.ndarray) -> str:
    low, median, high = np.quantile(draws, (0.025, 0.5, 0.975))
    return f"{draws.mean():.5g}, {median:.5g} ({low:.5g} to {high:.5g}) | {compute_bulk_ess(draws):.0f}"


def report_agreement(case: str, mcmcmc_jobs: list[Job], beast_jobs: list[Job]) -> bool:
    """Print a table of the columns that both programs have, and return whether they agree."""
    print(f"\n| {case} | mcmcmc: mean, median (central 95%) | ESS | BEAST | ESS | z-scores: location, spread |")
    z_scores = []
    for name in (name for name in mcmcmc_jobs[0].runs[0] if name in beast_jobs[0].runs[0]):
        draws = stack_draws(mcmcmc_jobs, name), stack_draws(beast_jobs, name)
        location, spread = compute_distribution_z_scores(*draws)
        z_scores += [location, spread]
        print(f"| {name} | {' | '.join(map(format_draws, draws))} | {location:.1f}, {spread:.1f} |")
    return report_z_scores(z_scores)


def format_efficiency_row(case: str, mcmcmc_jobs: list[Job], beast_jobs: list[Job]) -> str:
    cells, ess_rates = [], []
    for jobs in (mcmcmc_jobs, beast_jobs):
        names = [name for name in jobs[0].runs[0] if name.startswith(EFFICIENCY_COLUMN_PREFIXES)]
        min_ess, name = min((compute_bulk_ess(stack_draws(jobs, name)), name) for name in names)
        cpu_seconds = sum(job.cpu_seconds for job in jobs)
        ess_rates.append(min_ess / cpu_seconds)
        cells.append(f"{min_ess:.0f} ({name}) in {cpu_seconds:.0f} s: {ess_rates[-1]:.3g}")
    return f"| {case} | {' | '.join(cells)} | {ess_rates[0] / ess_rates[1]:.3g} |"


def compare_cases(cases: list[str], data_directory: Path, work_directory: Path, worker_count: int) -> bool:
    """Run `worker_count` jobs at a time, print the tables, and return whether the posteriors agree."""
    with ThreadPoolExecutor(worker_count) as pool:
        futures = {
            (program, case): [
                pool.submit(load_or_run_job, program, case, seed, data_directory, work_directory)
                for seed in range(1, CASES[case].seed_count + 1)
            ]
            for program in ("beast", "mcmcmc")
            for case in cases
        }
    is_passed, rows = True, []
    for case in cases:
        jobs = [[future.result() for future in futures[program, case]] for program in ("mcmcmc", "beast")]
        is_passed &= report_agreement(case, *jobs)
        rows.append(format_efficiency_row(case, *jobs))
    print("\n| Analysis | mcmcmc: smallest ESS, and per CPU second | BEAST | Ratio |", *rows, sep="\n")
    return is_passed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--jobs", type=int, default=1, help="the number of concurrent jobs")


def main(arguments: argparse.Namespace) -> bool:
    return compare_cases(arguments.only, arguments.data.resolve(), arguments.work, arguments.jobs)
