"""The description of a job, which is one invocation of `run` or `evidence`, and its outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcmcmc.errors import ExitStatus

if TYPE_CHECKING:
    from mcmcmc.characters.alignment import Alignment
    from mcmcmc.config.settings import Settings
    from mcmcmc.spec.analysis import Analysis

CHECKPOINT_SECONDS = 30.0
SETTINGS_FILE = "analysis.toml"


@dataclass(frozen=True, eq=False)
class Job:
    """Everything that one invocation needs.

    `alignment` is the data as read, and `analysis` is resolved from it and `settings`. `data_file` names the data in
    messages, and `command` is the equivalent command line. `start_time` is a `time.monotonic` value. `write_report`
    takes the store, the destination directory and the `ModelSummary`. `checkpoint_seconds` is the longest interval
    between checkpoints. `input_paths` are the files that were read to load the job; they are never replaced, even with
    `overwrite`.
    """

    alignment: "Alignment"
    settings: "Settings"
    analysis: "Analysis"
    output_directory: Path
    data_file: str
    command: str
    start_time: float
    write_report: Callable[[Any, Path, Any], object]
    overwrite: bool = False
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    input_paths: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Outcome:
    """How a job ended.

    `status` is `converged`, `not-converged` or `interrupted`, `exit_status` is the command's exit status, and `summary`
    is the text of the results.
    """

    status: str
    exit_status: ExitStatus
    summary: str

    @classmethod
    def from_status(cls, status: str, auto_stop: bool, has_estimates: bool, summary: str) -> "Outcome":
        """Derive the exit status from `status`.

        Reaching a limit counts as success only if `auto_stop` is off and the job `has_estimates`.
        """
        unconverged_exit_status = ExitStatus.DONE if has_estimates and not auto_stop else ExitStatus.NOT_CONVERGED
        exit_statuses = {
            "converged": ExitStatus.DONE,
            "not-converged": unconverged_exit_status,
            "interrupted": ExitStatus.INTERRUPTED,
        }
        return cls(status, exit_statuses[status], summary)


INTERRUPTED_AT_START = Outcome(
    "interrupted", ExitStatus.INTERRUPTED, "Interrupted before sampling began. Repeat the command to continue."
)
