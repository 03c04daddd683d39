"""Parse the syntax of MrBayes commands: abbreviated keywords and `name = value` options."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from mcmcmc.characters.names import quote_text, suggest_match
from mcmcmc.errors import InputError
from mcmcmc.formats.nexus.tokens import Token

ACTIVE_COMMANDS = (
    *("calibrate", "charset", "constraint", "ctype", "delete", "exclude", "execute", "include", "link", "lset"),
    *("mcmc", "mcmcp", "outgroup", "pairs", "partition", "propset", "prset", "quit", "report", "restore", "set"),
    *("ss", "ssp", "startvals", "taxset", "unlink", "usertree"),
)
"""The commands that can affect an analysis."""
PASSIVE_COMMANDS = (
    *("about", "acknowledgments", "charstat", "citations", "compareref", "comparetree", "databreaks", "disclaimer"),
    *("help", "log", "manual", "plot", "showbeagle", "showmatrix", "showmcmctrees", "showmodel", "showmoves"),
    *("showparams", "showusertrees", "speciespartition", "sump", "sumss", "sumt", "taxastat", "version"),
)
"""The commands that only print or summarize, or that configure unsupported models."""
COMMANDS = (*ACTIVE_COMMANDS, *PASSIVE_COMMANDS)


class SourceLocation(NamedTuple):
    """The file `path` and 1-based `line` of a command or option."""

    path: Path
    line: int

    def __str__(self) -> str:
        return f"{self.path.name}, line {self.line}"

    def make_error(self, message: str) -> InputError:
        return InputError(message, self.path, self.line)

    @contextmanager
    def locate_errors(self, subject: str) -> Iterator[None]:
        """Re-raise an `InputError` at this location, with `subject` as a prefix of its message."""
        try:
            yield
        except InputError as error:
            raise self.make_error(f"{subject}: {error}") from None


def match_abbreviation(text: str, choices: Iterable[str]) -> list[str]:
    """Return the exact match of `text` in the lower-case `choices`, or else every choice with that prefix."""
    prefix_matches = [choice for choice in choices if text and choice.startswith(text.lower())]
    return [text.lower()] if text.lower() in prefix_matches else prefix_matches


def expand_abbreviation(
    text: str,
    choices: Iterable[str],
    description: str,
    location: SourceLocation,
    aliases: Mapping[str, str] | None = None,
) -> str:
    """Return the unique element of `choices` that `text` abbreviates, or raise an `InputError` at `location`.

    `aliases` maps alternative spellings to choices. `description` completes the message "`text` is not ...".
    """
    choices = list(choices)
    spellings = {choice: choice for choice in choices} | {
        alias: choice for alias, choice in (aliases or {}).items() if choice in choices
    }
    matches = list(dict.fromkeys(spellings[spelling] for spelling in match_abbreviation(text, spellings)))
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise location.make_error(f"{quote_text(text)} could be {' or '.join(matches)}. Use a longer abbreviation.")
    hint = f" It takes {', '.join(choices)}." if len(choices) <= 15 else suggest_match(text, choices)
    raise location.make_error(f"{quote_text(text)} is not {description}.{hint}")


def check_semicolons(tokens: Sequence[Token], path: Path) -> None:
    """Raise an `InputError` if the arguments `tokens` contain a command name, which implies a missing semicolon."""
    padded = [Token("", 0), *tokens, Token("", 0)]
    for before, token, after in zip(padded, padded[1:], padded[2:], strict=False):
        is_command = not token.is_quoted and token.text.lower() in ACTIVE_COMMANDS
        if is_command and not any(map(before.is_punctuation, "=(,")) and not after.is_punctuation("="):
            raise InputError(f"a semicolon is missing before {quote_text(token.text)}.", path, token.line)


class Option(NamedTuple):
    """A `name = value` option at `location`. `value` holds all tokens up to the next option."""

    name: str
    value: Sequence[Token]
    location: SourceLocation

    @property
    def text(self) -> str:
        """The value as a string, with spaces only between alphanumeric tokens."""
        fragments = (
            " " * (before.text[-1:].isalnum() and token.text[:1].isalnum()) + token.text
            for before, token in pairwise([Token("", 0), *self.value])
        )
        return "".join(fragments)

    def make_error(self, message: str) -> InputError:
        return self.location.make_error(f"{quote_text(f'{self.name}={self.text}', 80)} {message}")

    def get_single_token(self) -> str:
        """Return the text of the value, which must be a single token."""
        if len(self.value) > 1:
            raise self.make_error("has more than one value. A semicolon or = may be missing.")
        return self.value[0].text

    def parse_choice(self, choices: Iterable[str], aliases: Mapping[str, str] | None = None) -> str:
        """Return the element of `choices` that the value abbreviates. `aliases` maps other spellings to choices."""
        return expand_abbreviation(
            self.get_single_token(), choices, f"a setting of {self.name}", self.location, aliases
        )

    def is_yes(self) -> bool:
        return self.parse_choice(("yes", "no")) == "yes"

    def parse_number(self, text: str | None = None) -> float:
        """Parse `text`, by default the option's value, as a finite number."""
        text = self.get_single_token() if text is None else text
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.make_error(f"needs a number where it has {quote_text(text)}.")
        return value

    def parse_integer(self, minimum: int, maximum: int) -> int:
        value = self.parse_number()
        if value != int(value) or not minimum <= value <= maximum:
            raise self.make_error(f"needs an integer from {minimum:,} to {maximum:,}.")
        return int(value)

    def parse_call(self) -> tuple[list[str], list[str]]:
        """Split a value such as `unconstrained:exp(10)` into its keywords and its arguments."""
        start = next((index for index, token in enumerate(self.value) if token.is_punctuation("(")), len(self.value))
        keyword_tokens, argument_tokens = self.value[:start], self.value[start + 1 : -1]
        is_unclosed = start < len(self.value) and not self.value[-1].is_punctuation(")")
        if is_unclosed or not all(token.is_punctuation(":") for token in keyword_tokens[1::2]):
            raise self.make_error("cannot be read. A parenthesis, semicolon or = may be missing.")
        arguments: list[list[str]] = [[]]
        for token in argument_tokens:
            if token.is_punctuation(","):
                arguments.append([])
            else:
                arguments[-1].append(token.text)
        return [token.text for token in keyword_tokens[::2]], [
            " ".join(fragments) for fragments in arguments if argument_tokens
        ]


def parse_options(tokens: Sequence[Token], path: Path) -> Iterator[Option]:
    """Yield the options in `tokens` in order, with their names unexpanded. `path` is for error locations."""
    starts = [index - 1 for index, token in enumerate(tokens) if token.is_punctuation("=")]
    if tokens and starts[:1] != [0]:
        raise InputError(f"{quote_text(tokens[0].text)} must be followed by = and a value.", path, tokens[0].line)
    for start, stop in pairwise([*starts, len(tokens)]):
        name, value = tokens[start], list(tokens[start + 2 : stop])
        if value and value[-1].is_punctuation(","):
            value.pop()
        if not value:
            raise InputError(f"{quote_text(name.text)} has no value after its =.", path, name.line)
        yield Option(name.text, value, SourceLocation(path, name.line))


def parse_known_options(
    tokens: Sequence[Token], path: Path, command: str, names: Iterable[str], aliases: Mapping[str, str] | None = None
) -> Iterator[Option]:
    """Yield the options of `command` in `tokens`, with each name expanded to one of `names`."""
    check_semicolons(tokens, path)
    names = list(names)
    for option in parse_options(tokens, path):
        yield option._replace(
            name=expand_abbreviation(option.name, names, f"an option of {command}", option.location, aliases)
        )
