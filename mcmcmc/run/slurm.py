"""Generation of SLURM job scripts. Each template is a working script whose directives and variables are replaced."""

import re
import shlex
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from math import ceil
from pathlib import Path

from mcmcmc.errors import InputError
from mcmcmc.run.placement import estimate_rank_bytes, find_fastest_placement, recommend_placement
from mcmcmc.sampler.plan import Plan

_CORES_PER_NODE = 16
_RESULTS_BYTES = 1 << 30
"""Additional memory on rank 0 for the diagnostics and the report."""
_MIN_MINUTES = 2
"""SLURM may send its warning signal a minute early, so a shorter job would stop as it started."""


@dataclass(frozen=True)
class SlurmRequest:
    """The resources to request from SLURM.

    `seconds` is the time limit. If `rank_count` is None, it is chosen for the analysis. With `requeue`, the job is
    requeued at each time limit. `command` is the mcmcmc command, `run` or `evidence`.
    """

    seconds: float
    node_count: int
    rank_count: int | None
    requeue: bool
    partition: str | None
    account: str | None
    command: str = "run"


def build_job_script(
    plans: Mapping[Path, Plan], run_count: int, output_directory: Path, options: Sequence[str], request: SlurmRequest
) -> str:
    """Return a script that runs `request.command` with the command-line `options`.

    `plans` maps each alignment's path to its plan. Several alignments make a job array, with resources for the largest.
    """
    data_paths = list(plans)
    if len(data_paths) > 1:
        template = "array"
        name, count = Counter(path.name for path in data_paths).most_common(1)[0]
        if count > 1:
            raise InputError(f"{count} alignments are named {name}, and would share an output directory. Rename them.")
    else:
        template = "requeue" if request.requeue else "several-nodes" if request.node_count > 1 else "one-node"
    directives = _build_resource_directives(list(plans.values()), run_count, request) | {
        "job-name": re.sub(
            r"[^A-Za-z0-9_.-]", "_", f"mcmcmc-{output_directory.name if len(data_paths) > 1 else data_paths[0].stem}"
        )[:60],
        "array": f"0-{len(data_paths) - 1}",
    }
    if template == "one-node":
        directives |= {"ntasks": "1", "cpus-per-task": directives["ntasks"], "signal": f"B:{directives['signal']}"}
    variables = {
        "MCMCMC": _format_shell_array([sys.executable, "-P", "-m", "mcmcmc"]),
        "DATA": _format_shell_array(list(map(str, data_paths)))
        if len(data_paths) > 1
        else shlex.quote(str(data_paths[0])),
        "OUT": shlex.quote(str(output_directory)),
        "OPTIONS": _format_shell_array(options),
    }
    lines = []
    for line in (files("mcmcmc.run") / "templates" / f"{template}.sbatch").read_text().splitlines():
        key = line.partition("=")[0]
        value = directives.get(key.removeprefix("#SBATCH --")) or variables.get(key)
        lines.append(f"{key}={value}" if value else line.replace('[@]}" run ', f'[@]}}" {request.command} '))
        if key == "#SBATCH --job-name":
            lines += _build_account_directives(request)
    return "\n".join(lines) + "\n"


def _build_resource_directives(plans: Sequence[Plan], run_count: int, request: SlurmRequest) -> dict[str, str]:
    """Return the values of the #SBATCH directives for nodes, tasks, memory, time and the warning signal."""
    minutes = ceil(request.seconds / 60)
    if minutes < _MIN_MINUTES:
        raise InputError(f"--time must be at least {_MIN_MINUTES} minutes. Give it a unit, as in 30m or 12h.")
    rank_count = request.rank_count or max(
        recommend_placement(plan, run_count, _CORES_PER_NODE * request.node_count).rank_count for plan in plans
    )
    if not 1 <= request.node_count <= rank_count:
        raise InputError(f"With {rank_count} ranks, --nodes must be from 1 to {rank_count}, not {request.node_count}.")
    max_rank_bytes = max(
        estimate_rank_bytes(plan, assignment)
        for plan in plans
        for assignment in find_fastest_placement(plan, run_count, rank_count).assign_ranks(run_count, plan.chains)
    )
    megabytes = (1.2 * max_rank_bytes + _RESULTS_BYTES / (rank_count // request.node_count)) / 2**20
    return {
        "nodes": str(request.node_count),
        "ntasks": str(rank_count),
        "mem-per-cpu": f"{100 * ceil(megabytes / 100)}M",
        "time": f"{minutes // 60}:{minutes % 60:02d}:00",
        "signal": f"USR1@{min(max(6 * minutes, 30), 300)}",
    }


def _build_account_directives(request: SlurmRequest) -> list[str]:
    names = {"partition": request.partition, "account": request.account}
    for option, name in names.items():
        if name is not None and not re.fullmatch(r"[\w.,:@/+-]+", name):
            raise InputError(f"--{option} {name!r} is invalid. Give the name as SLURM lists it, without spaces.")
    return [f"#SBATCH --{option}={name}" for option, name in names.items() if name]


def _format_shell_array(elements: Sequence[str]) -> str:
    return f"({shlex.join(elements)})"
