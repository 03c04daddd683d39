"""Descriptions of a job's progress, for the display of `run` and for `status`."""

import json
from dataclasses import dataclass, field, replace
from datetime import timedelta
from os import PathLike
from pathlib import Path

from mcmcmc.diagnostics.verdict import Verdict
from mcmcmc.store.lock import is_locked
from mcmcmc.store.reader import open_store
from mcmcmc.store.records import STORE_FILE, JobMetadata, Progress

_HEADINGS = {
    "running": "Running. At the last checkpoint:",
    "converged": "Converged.",
    "not-converged": "Stopped at a limit, not converged. Repeat the command with a higher limit to continue.",
    "interrupted": "Interrupted. Repeat the command to continue.",
}


@dataclass(frozen=True)
class Status:
    """The state of a job at its last checkpoint.

    `status` is `running`, `converged`, `not-converged` or `interrupted`. `samples` is the number of samples per run.
    `seconds_left` is the estimated time to convergence and `verdict` is from the last convergence check; either is None
    if there is none yet. `seconds_to_limits` has the time until a running job reaches each limit, by its option's name.
    `text` is what `mcmcmc status` prints.
    """

    status: str
    generation: int
    samples: int
    seconds_used: float
    seconds_left: float | None
    verdict: Verdict | None
    text: str
    seconds_to_limits: dict[str, float] = field(default_factory=dict)


def read_status(output: str | PathLike[str]) -> Status:
    """Read the status of the job whose output directory or store file is `output`."""
    # Test the lock before reading the store: a job that has released it has written its last checkpoint.
    is_running = is_locked(Path(output) if Path(output).is_dir() else Path(output).parent)
    if is_running and Path(output).is_dir() and not Path(output, STORE_FILE).exists():
        return Status("running", 0, 0, 0.0, None, None, "Running.\nThe sampler is being compiled and built.")
    with open_store(output) as store:
        metadata, progress, status = store.origin, store.progress, "running" if is_running else store.status
        has_limit = store.settings.max_time or store.settings.generations
        warnings = _read_model_warnings(store.path.parent) if status != "running" else []
    # Releases before 0.4.0 stored the time to convergence or to a limit, whichever was less.
    seconds_left = None if has_limit and not progress.seconds_to_limits else progress.seconds_left
    seconds_to_limits = progress.seconds_to_limits if status == "running" else {}
    progress = replace(progress, seconds_left=seconds_left, seconds_to_limits=seconds_to_limits)
    verdict = _get_last_verdict(progress)
    is_partly_converged = status == "converged" and verdict and not verdict.converged
    heading = verdict.headline if verdict and is_partly_converged else _HEADINGS[status]
    return Status(
        status=status,
        generation=progress.generation,
        samples=count_samples_per_run(metadata, progress),
        seconds_used=progress.seconds,
        seconds_left=progress.seconds_left,
        verdict=verdict,
        text="\n".join([heading, *(f"Warning: {text}" for text in warnings), describe_progress(metadata, progress)]),
        seconds_to_limits=seconds_to_limits,
    )


def _read_model_warnings(directory: Path) -> list[str]:
    """Return the warnings in the summary.json of a stopped job in `directory`. Recomputing them would take seconds."""
    try:
        return list(json.loads((directory / "summary.json").read_bytes())["model_warnings"])
    except (OSError, ValueError, LookupError, TypeError):
        return []


def count_samples_per_run(metadata: JobMetadata, progress: Progress) -> int:
    """Return the number of samples that each run has after thinning, including the burn-in."""
    return max(0, progress.generation - metadata.warmup) // progress.interval


def describe_progress(metadata: JobMetadata, progress: Progress) -> str:
    """Return a one-line summary of `progress`, then a table of the last check's criteria and thresholds."""
    parts = [_format_duration(progress.seconds), f"generation {progress.generation:,}"]
    if progress.generation < metadata.warmup:
        seconds = progress.seconds_of_warmup_left
        parts.append("warming up" + (f" for at least {_format_duration(seconds)} more" if seconds else ""))
    else:
        parts.append(f"{count_samples_per_run(metadata, progress):,} samples per run")
    criteria_table = []
    if verdict := _get_last_verdict(progress):
        criteria = verdict.required_criteria
        parts += [f"ASDSF {verdict.asdsf:.4f}"] if verdict.asdsf is not None else []
        parts.append(f"{sum(criterion.passed for criterion in criteria)} of {len(criteria)} criteria met")
        heading = f"Check at generation {progress.checks[-1]['generation']:,}:"
        criteria_table = [replace(verdict, findings=(), advice=(), notes=()).format_text(heading)]
    if progress.seconds_left:
        parts.append(f"about {_format_duration(progress.seconds_left)} to convergence")
    elif progress.seconds_left is None and progress.status in ("running", "interrupted"):
        parts.append("time to convergence not yet estimated")
    for option, seconds in progress.seconds_to_limits.items():
        parts.append(f"{option} limit in {_format_duration(seconds)}")
    return "\n".join(["  ".join(parts), *progress.notices, *criteria_table])


def _get_last_verdict(progress: Progress) -> Verdict | None:
    return Verdict.from_dict(progress.checks[-1]["verdict"]) if progress.checks else None


def _format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e12))))
