"""API functions that run an analysis, locally or on a cluster, and report its progress."""

import os
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcmcmc.errors import InputError
from mcmcmc.files import track_inputs
from mcmcmc.run.display import Display, open_display
from mcmcmc.run.job import CHECKPOINT_SECONDS, INTERRUPTED_AT_START, SETTINGS_FILE, Job, Outcome
from mcmcmc.run.launcher import get_rank_and_size, has_mpi_launcher, limit_threads
from mcmcmc.run.signals import StopRequest, handle_stop_signals

if TYPE_CHECKING:
    from mcmcmc.postprocess.model_summary import ModelSummary
    from mcmcmc.run.status import Status
    from mcmcmc.store.reader import Store

FilePath = str | PathLike[str]
_POLL_INTERVAL_SECONDS = 2.0
_FILE_OPTIONS = ("config", "partitions", "dates", "start_tree", "fixed_topology")
_TOML_ONLY_SETTINGS = (
    "heat",
    "float_bits",
    "linked",
    "exclude",
    "ordered",
    "pairs",
    "delete",
    "coding_taxa",
    "state_counts",
)


def run(
    data: FilePath | Sequence[FilePath],
    output: FilePath,
    *,
    config: FilePath | None = None,
    ranks: int | None = None,
    overwrite: bool = False,
    checkpoint_every: float | str | None = None,
    quiet: bool = False,
    **options: Any,
) -> Outcome:
    """Sample from the posterior of `data` until convergence, and write the results to the directory `output`.

    Repeating the call resumes the job; `overwrite` starts it again instead. `options` are settings, such as
    `model="HKY+G4"`, `seed=1` or `max_time="2h"`, and override those of the TOML file `config`. `checkpoint_every` is
    in seconds, or a duration such as "5m". `quiet` suppresses the progress display.

    Under an MPI launcher, every rank makes this call and receives the outcome. Otherwise `ranks` processes are started,
    by default as many as make the job faster. On a signal, including Ctrl-C, the job saves a checkpoint and returns
    with the status `interrupted`.
    """
    start_time = time.monotonic()

    def load_job() -> Job:
        from mcmcmc.run.limits import load_with_limits

        with track_inputs() as input_paths:
            checkpoint_seconds, loaded = (
                _parse_checkpoint_interval(checkpoint_every),
                load_with_limits(data, config, **options),
            )
        recorded_options = (
            {"config": Path(output, SETTINGS_FILE)}
            if _find_toml_only_options(options)
            else {"config": config, **options}
        )
        command_name, arguments = (
            "evidence" if loaded.analysis.evidence else "run",
            _format_option_arguments({**recorded_options, "evidence": None}),
        )
        command = shlex.join(["mcmcmc", command_name, *map(str, loaded.paths), "-o", str(output), *arguments])
        data_name = loaded.paths[0].name + f" and {len(loaded.paths) - 1} more" * (len(loaded.paths) > 1)
        sources = (loaded.alignment, loaded.settings, loaded.analysis)
        return Job(
            *sources,
            Path(output),
            data_name,
            command,
            start_time,
            _write_job_report,
            overwrite,
            checkpoint_seconds,
            tuple(input_paths),
        )

    stop = StopRequest()
    with handle_stop_signals(stop.set):
        rank, world_size = get_rank_and_size() or (0, 1)
        with open_display(quiet or rank > 0) as display:
            # Without MPI's variables, the SLURM step may be an interactive shell, in which --ranks 1 is honored.
            if world_size > 1 and (has_mpi_launcher() or rank > 0 or ranks != 1):
                return _run_under_launcher(load_job, world_size, ranks, display, stop)
            return _run_without_launcher(load_job(), (ranks or 1) if has_mpi_launcher() else ranks, display, stop)


def evidence(
    data: FilePath | Sequence[FilePath], output: FilePath, *, error: float | None = None, **options: Any
) -> Outcome:
    """Estimate the log marginal likelihood of `data` to a standard error of `error`, by default 0.3.

    `options` are as for `run`. `summary.json` in the directory `output` has the results, `log_marginal_likelihood` and
    `log_marginal_likelihood_se`.
    """
    return run(data, output, evidence=True, error=error, **options)


def status(output: FilePath, *, watch: bool = False) -> "Status":
    """Return the progress and stopping criteria of the job in `output`. With `watch`, display them until it stops."""
    from mcmcmc.run.status import read_status

    job_status = read_status(output)
    with open_display(quiet=not watch) as display:
        while watch and job_status.status == "running":
            display.show_progress(job_status.text.partition("\n")[2])
            time.sleep(_POLL_INTERVAL_SECONDS)
            job_status = read_status(output)
    return job_status


def slurm(
    data: FilePath | Sequence[FilePath],
    output: FilePath = "out",
    *,
    config: FilePath | None = None,
    time_limit: str = "24h",
    nodes: int = 1,
    ranks: int | None = None,
    requeue: bool = False,
    partition: str | None = None,
    account: str | None = None,
    concatenate: bool = False,
    evidence: bool = False,
    **options: Any,
) -> str:
    """Return a SLURM job script that analyzes `data` into `output`, or a job array for several alignments.

    `time_limit`, `nodes`, `ranks`, `partition` and `account` are requested from SLURM. With `requeue`, the job is
    requeued at each time limit. With `concatenate`, several files form one analysis, as they do for `run`. With
    `evidence`, the job estimates the marginal likelihood. `config` and `options` are as for `run`.
    """
    from mcmcmc.config.loading import list_data_paths
    from mcmcmc.config.settings import parse_duration
    from mcmcmc.run.limits import load_with_limits
    from mcmcmc.run.slurm import SlurmRequest, build_job_script
    from mcmcmc.sampler.plan import make_plan

    if names := _find_toml_only_options(options):
        raise InputError(f"A job script cannot pass {names[0]} on the command line. Put it in a config file.")
    if evidence and options.get("precision") is not None:
        raise InputError("--precision does not apply to a marginal likelihood. Use --error.")
    options["config"] = config
    options |= {name: Path(options[name]).absolute() for name in _FILE_OPTIONS if options.get(name) is not None}
    paths = list_data_paths(data)
    plans = {}
    for files in [paths] if concatenate else [(path,) for path in paths]:
        loaded = load_with_limits(files, evidence=evidence, **options)
        plans[files[0].absolute()] = make_plan(loaded.analysis)
    request = SlurmRequest(
        parse_duration(time_limit), nodes, ranks, requeue, partition, account, "evidence" if evidence else "run"
    )
    arguments = [*(str(path.absolute()) for path in paths[1:] if concatenate), *_format_option_arguments(options)]
    return build_job_script(plans, loaded.settings.runs, Path(output).absolute(), arguments, request)


def _run_under_launcher(
    load_job: Callable[[], Job], world_size: int, ranks: int | None, display: Display, stop: StopRequest
) -> Outcome:
    """Run the job as one of the `world_size` ranks that an MPI launcher started. `ranks` is the user's --ranks."""
    if ranks not in (None, world_size):
        raise InputError(f"The launcher started {world_size} ranks, but --ranks is {ranks}. Omit --ranks.")
    limit_threads(os.environ)
    from mcmcmc.run.mpi import initialize_mpi

    world = initialize_mpi(world_size)
    with world.abort_on_failure():
        from mcmcmc.run.driver import run_job

        return run_job(load_job, world, display, stop)


def _run_without_launcher(job: Job, ranks: int | None, display: Display, stop: StopRequest) -> Outcome:
    """Run `job` on `ranks` spawned processes, or in this process if one rank is chosen."""
    from mcmcmc.run.spawn import choose_rank_count, run_on_spawned_ranks

    if (ranks := choose_rank_count(job, ranks)) > 1:
        return run_on_spawned_ranks(job, ranks, display, stop)
    from mcmcmc.run.communicator import Communicator
    from mcmcmc.run.driver import run_job

    try:
        return run_job(lambda: job, Communicator(), display, stop)
    except KeyboardInterrupt:
        return INTERRUPTED_AT_START


def _write_job_report(store: "Store", output_directory: Path, summary: "ModelSummary") -> None:
    from mcmcmc.report.page import write_report

    write_report(store, output_directory, summary)


def _parse_checkpoint_interval(interval: float | str | None) -> float:
    """Return `interval`, a number of seconds, a duration string or None for the default, in seconds."""
    from mcmcmc.config.settings import parse_duration

    seconds = (
        CHECKPOINT_SECONDS if interval is None else parse_duration(interval) if isinstance(interval, str) else interval
    )
    if not seconds > 0:
        raise InputError(f"--checkpoint-every must be greater than 0 seconds, not {interval}.")
    return seconds


def _find_toml_only_options(options: Mapping[str, Any]) -> list[str]:
    """Return the names of the `options` that a command line cannot express, such as tables, lists and Newick trees."""
    return [
        name
        for name, value in options.items()
        if value is not None
        and (name in _TOML_ONLY_SETTINGS or isinstance(value, Mapping | list | tuple) or str(value).startswith("("))
        and name != "date_pattern"
    ]


def _format_option_arguments(options: Mapping[str, Any]) -> list[str]:
    """Return `options` as command-line arguments of `mcmcmc run`."""
    arguments = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if value is True:
            arguments.append(f"--{flag}")
        elif value is False:
            arguments += ["--no-auto-stop"] if name == "auto_stop" else []
        elif value is not None:
            arguments += [f"--{flag}", str(value)]
    return arguments
