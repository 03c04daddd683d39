"""The exit statuses, and the exceptions that are reported to the user as one message without a traceback."""

from enum import IntEnum
from os import PathLike


class ExitStatus(IntEnum):
    """The exit status of a command. `INTERRUPTED` is EX_TEMPFAIL: repeating the command continues the job."""

    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    NOT_CONVERGED = 3
    INTERRUPTED = 75


class InputError(Exception):
    """The data, settings or options are invalid.

    `message` names the cause and the remedy. It is prefixed with the file's `path` and 1-based `line`, if given.
    """

    def __init__(self, message: str, path: str | PathLike[str] | None = None, line: int | None = None) -> None:
        location = "" if path is None else f"{path}: " if line is None else f"{path}, line {line}: "
        super().__init__(location + message)


class RunError(Exception):
    """The job cannot continue, for a reason that the message explains, such as a full disk or a failed self-check."""
