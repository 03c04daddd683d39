"""Collect the commands of a MrBayes script in execution order, following `execute` into other files."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from mcmcmc.characters.names import quote_text, suggest_match
from mcmcmc.config.mrbayes.syntax import (
    COMMANDS,
    SourceLocation,
    expand_abbreviation,
    match_abbreviation,
    parse_options,
)
from mcmcmc.formats.alignment.reader import read_data_file
from mcmcmc.formats.data_file import DataFile
from mcmcmc.formats.nexus.tokens import Command, unquote

MAX_EXECUTE_DEPTH = 20
MAX_EXECUTES = 200
MAX_COMMANDS = 100_000
START_COMMANDS = ("mcmc", "ss")
"""The commands that start sampling."""
NEW_MATRIX = "matrix"
"""The name of the step that marks a new data matrix, at which MrBayes resets all sets and model settings."""
_MAX_PARENT_DIRECTORIES = 3


class Step(NamedTuple):
    """A `command` with its unabbreviated `name` and its `location`."""

    name: str
    command: Command
    location: SourceLocation


@dataclass(eq=False)
class Script:
    """The `steps` of a script in execution order, and the `notices` from reading it.

    `data` is the file whose matrix is analyzed, or None. `files` holds every file read, by resolved path.
    """

    steps: list[Step] = field(default_factory=list)
    data: DataFile | None = None
    files: dict[Path, DataFile] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def read_script(file: DataFile, data_type: str | None = None) -> Script | None:
    """Return the script that starts in `file`, or None if `file` has no MrBayes commands.

    `data_type` overrides the data type of the files that the script executes.
    """
    if next(_parse_steps(file), None) is None:
        return None
    reader = _ScriptReader(file, data_type)
    reader.read_steps(file, ())
    return reader.script


def _parse_steps(file: DataFile) -> Iterator[Step]:
    """Yield the MrBayes commands of `file`, without following `execute`."""
    has_blocks = file.alignment is not None or any(command.block for command in file.script)
    for command in file.script:
        location = SourceLocation(file.path, command.line)
        # Free text between and after blocks is common, and is ignored.
        is_note = not (command.is_terminated and len(command.name) > 2 and match_abbreviation(command.name, COMMANDS))
        if not (has_blocks and not command.block and is_note):
            yield Step(expand_abbreviation(command.name, COMMANDS, "a command of MrBayes", location), command, location)


class _ScriptReader:
    def __init__(self, file: DataFile, data_type: str | None) -> None:
        self.script = Script(files={file.path.resolve(): file})
        self.script_directory = file.path.parent
        self.data_type = data_type
        self.working_directory = Path()
        self.matrix_file: DataFile | None = None
        self.execute_count = 0
        self.has_started = self.has_quit = False

    def read_steps(self, file: DataFile, callers: tuple[DataFile, ...]) -> None:
        """Append the steps of `file` to the script. `callers` is the stack of files that are executing it."""
        if file.alignment is not None:
            self.matrix_file = file
            self.script.data = self.script.data if self.has_started else file
            self.script.steps.append(
                Step(NEW_MATRIX, Command(NEW_MATRIX, "", "", 1, True), SourceLocation(file.path, 1))
            )
        for step in _parse_steps(file):
            if step.name == "execute":
                self._execute_file(step, (*callers, file))
            else:
                self._add_step(step)
            if self.has_quit:
                return

    def _add_step(self, step: Step) -> None:
        if len(self.script.steps) >= MAX_COMMANDS:
            raise step.location.make_error(f"the script is over the limit of {MAX_COMMANDS:,} commands.")
        self.script.steps.append(step)
        self.has_quit = step.name == "quit"
        if step.name == "set":
            for option in parse_options(step.command.split_tokens(), step.location.path):
                if "dir".startswith(option.name.lower()):
                    self.working_directory = _parse_portable_path(option.text)
        elif step.name in START_COMMANDS:
            if self.matrix_file is not self.script.data:
                raise step.location.make_error(
                    "this starts a second analysis, of other data. Put each analysis in a separate file."
                )
            self.has_started = True

    def _execute_file(self, step: Step, callers: tuple[DataFile, ...]) -> None:
        self.execute_count += 1
        if len(callers) > MAX_EXECUTE_DEPTH:
            raise step.location.make_error(f"execute is nested more than {MAX_EXECUTE_DEPTH} files deep.")
        if self.execute_count > MAX_EXECUTES:
            raise step.location.make_error(f"the script is over the limit of {MAX_EXECUTES} execute commands.")
        path = self._find_file(unquote(step.command.body.strip()), step.location)
        if path.resolve() not in self.script.files:
            self.script.files[path.resolve()] = read_data_file(path, self.data_type)
        file = self.script.files[path.resolve()]
        if file in callers:
            raise step.location.make_error(f"this executes {quote_text(path.name)}, which is being executed already.")
        self.read_steps(file, callers)

    def _find_file(self, name: str, location: SourceLocation) -> Path:
        """Return the path of the file `name` in an `execute` command at `location`.

        MrBayes resolves it against its own working directory, which is unknown here. The candidates are the directory
        of the top-level script, that of the executing file, and the current directory.
        """
        script_path = _parse_portable_path(name)
        candidates = [
            directory / self.working_directory / script_path
            for directory in (self.script_directory, location.path.parent, Path())
        ]
        ancestor_candidates = [
            directory / self.working_directory / script_path
            for directory in self.script_directory.absolute().parents[:_MAX_PARENT_DIRECTORIES]
        ]
        # A multi-component path is unlikely to match from an ancestor directory by coincidence. For a path from
        # another computer, try its base name in the script's directory.
        fallbacks = [
            *(ancestor_candidates if len(script_path.parts) > 1 else ()),
            self.script_directory / script_path.name,
        ]
        try:
            matches = list({path.resolve(): path for path in candidates if path.is_file()}.values())
            fallback_matches = [] if matches else [path for path in fallbacks if path.is_file()]
            if not matches and not fallback_matches:
                hint = suggest_match(script_path.name, (path.name for path in self.script_directory.iterdir()))
                raise location.make_error(
                    f"there is no file {quote_text(name, 200)} to execute, in the script's directory or the current "
                    f"directory.{hint}"
                )
        except OSError as error:
            raise location.make_error(f"cannot look for {quote_text(name)}: {error.strerror}.") from None
        if len(matches) > 1:
            self.script.notices.append(
                f"{location}: execute read {matches[0]}, though there is also {matches[1].absolute()}."
            )
        elif fallback_matches:
            self.script.notices.append(f"{location}: {name} does not exist, so execute read {fallback_matches[0]}.")
        return (matches or fallback_matches)[0]


def _parse_portable_path(name: str) -> Path:
    """Parse the path `name`, which may have Windows separators."""
    return Path(PureWindowsPath(name).as_posix())
