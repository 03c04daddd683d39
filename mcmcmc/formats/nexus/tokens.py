"""The NEXUS lexer: statements, commands and tokens, with line numbers.

Commands are found by searching, and are tokenized only on request, so that a large matrix or an unused block takes
little time. Underscores are not converted to spaces. An apostrophe inside a word, as in `5'_end`, does not start a
quoted string.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from mcmcmc.errors import InputError

MAX_COMMENT_DEPTH = 100

QUOTED = r"""'[^']*+(?:''[^']*+)*+'|"[^"\n]*+\""""
_PUNCTUATION = r"(){},;:="
_QUOTED = re.compile(QUOTED)
_TOKEN = re.compile(rf"({QUOTED})|[{_PUNCTUATION}]|[^\s{_PUNCTUATION}]+")
_SPECIAL_CHARACTER = re.compile(r"""[;\['"]""")
_BRACKET = re.compile(r"[\[\]]")
_FIRST_WORD = re.compile(r"\s*+(?:#nexus\s*+)?([^\s'\"(=]*+)", re.IGNORECASE)
_TRAILING_BEGIN = re.compile(r"\sbegin(\s++\S++\s*+)$", re.IGNORECASE)

# Replaces a newline inside a comment, which counts toward line numbers but does not end a row. It is whitespace.
_COMMENT_NEWLINE = "\x1e"


class Token(NamedTuple):
    """A word, a quoted string without its quotes, or one of `(){},;:=`, with its line number."""

    text: str
    line: int
    is_quoted: bool = False

    def is_punctuation(self, symbol: str) -> bool:
        return self.text == symbol and not self.is_quoted


class Annotation(NamedTuple):
    """The `text` of a `[&...]` comment, without the brackets and the ampersand.

    `offset` is its position as a negative index into the statement, so it is also valid in any suffix of the statement.
    """

    offset: int
    text: str


class Statement(NamedTuple):
    """The `text` up to a semicolon, starting on `line`, with comments replaced by whitespace.

    `is_terminated` is false if the file ended before a semicolon. `annotations` are the `[&...]` comments in order.
    """

    text: str
    line: int
    is_terminated: bool
    annotations: tuple[Annotation, ...] = ()


@dataclass(frozen=True)
class Command:
    """A statement split into its `name` and its `body`, which starts on `line`.

    `name` and `block` are in lower case, and `block` is empty outside any block. `is_terminated` and `annotations` are
    those of the `Statement`.
    """

    name: str
    block: str
    body: str
    line: int
    is_terminated: bool
    annotations: tuple[Annotation, ...] = ()

    def split_tokens(self) -> list[Token]:
        return tokenize(self.body, self.line)

    def split_lines(self) -> Iterator[tuple[int, str]]:
        """Yield the lines of the body with their numbers. A newline inside a comment does not end a line."""
        line = self.line
        for text in self.body.split("\n"):
            if _COMMENT_NEWLINE in text:
                yield line + count_lines(text.removesuffix(text.lstrip())), text
                line += count_lines(text)
            else:
                yield line, text
            line += 1


def tokenize(text: str, line: int = 1) -> list[Token]:
    """Return the tokens of `text`, which has no comments and starts on `line`."""
    tokens, previous_start = [], 0
    for match in _TOKEN.finditer(text):
        line += count_lines(text[previous_start : match.start()])
        previous_start = match.start()
        tokens.append(Token(unquote(match[0]), line, True) if match[1] else Token(match[0], line))
    return tokens


def count_lines(text: str) -> int:
    """Return the number of line breaks in `text`, a part of a statement, including those in its comments."""
    return text.count("\n") + text.count(_COMMENT_NEWLINE)


def unquote(token: str) -> str:
    """Return `token` without its enclosing quotes and escapes, or unchanged if it is not quoted."""
    if not _QUOTED.fullmatch(token):
        return token
    return token[1:-1].replace("''", "'") if token[0] == "'" else token[1:-1]


def split_statements(text: str, path: Path | None = None) -> Iterator[Statement]:
    """Split `text`, read from `path`, at each semicolon that is outside comments and quoted strings."""
    chunks: list[str] = []
    annotations_by_chunk: dict[int, str] = {}
    line, start, chunk_start, position = 1, 0, 0, 0

    def make_input_error(message: str, offset: int) -> InputError:
        return InputError(message, path, text.count("\n", 0, offset) + 1)

    while special_character := _SPECIAL_CHARACTER.search(text, position):
        offset, position = special_character.span()
        if special_character[0] == ";":
            yield _build_statement([*chunks, text[chunk_start:offset]], annotations_by_chunk, line, True)
            line += text.count("\n", start, offset)
            chunks, annotations_by_chunk, start, chunk_start = [], {}, position, position
        elif special_character[0] == "[":
            depth = 1
            while depth:
                bracket = _BRACKET.search(text, position)
                if bracket is None:
                    raise make_input_error("a comment opens here with [ and is never closed with ].", offset)
                depth += 1 if bracket[0] == "[" else -1
                position = bracket.end()
                if depth > MAX_COMMENT_DEPTH:
                    raise make_input_error(f"comments are nested more than {MAX_COMMENT_DEPTH} deep.", offset)
            chunks += [text[chunk_start:offset], _COMMENT_NEWLINE * text.count("\n", offset, position) or " "]
            if text[offset + 1] == "&":
                annotations_by_chunk[len(chunks) - 1] = text[offset + 2 : position - 1]
            chunk_start = position
        elif offset == 0 or text[offset - 1].isspace() or text[offset - 1] in _PUNCTUATION + "]":
            if quoted_string := _QUOTED.match(text, offset):
                position = quoted_string.end()
            elif special_character[0] == "'":
                raise make_input_error("a quoted string opens here with ' and is never closed.", offset)
    remainder = _build_statement([*chunks, text[chunk_start:]], annotations_by_chunk, line, False)
    if remainder.text.strip():
        yield remainder


def _build_statement(
    chunks: list[str], annotations_by_chunk: dict[int, str], line: int, is_terminated: bool
) -> Statement:
    """Join `chunks`. `annotations_by_chunk` has the annotation that the whitespace chunk at each index replaces."""
    starts = list(accumulate(map(len, chunks), initial=0))
    annotations = tuple(Annotation(starts[index] - starts[-1], text) for index, text in annotations_by_chunk.items())
    return Statement("".join(chunks), line, is_terminated, annotations)


def split_commands(text: str, path: Path | None = None) -> Iterator[Command]:
    """Yield the commands of `text`, including `begin` and `end`. Line endings must be newlines, as from `read_text`."""
    block = ""
    for statement in split_statements(text, path):
        first_word = _FIRST_WORD.match(statement.text)
        assert first_word  # The pattern matches the empty string.
        name, body = first_word[1].lower(), statement.text[first_word.end() :]
        # A title between blocks, or an END without its semicolon, must not hide the next block.
        if (name in ("end", "endblock") or not block) and (trailing_begin := _TRAILING_BEGIN.search(body[-200:])):
            name, body = "begin", trailing_begin[1]
        if name == "begin":
            block = unquote(body.strip()).lower()
        if name or body:
            line = statement.line + count_lines(first_word[0])
            yield Command(name, block, body, line, statement.is_terminated, statement.annotations)
        if name in ("end", "endblock"):
            block = ""


def parse_assignments(command: Command) -> dict[str, str]:
    """Return the options of `command`, such as `ntax = 5 interleave`, by lower-case name. A flag's value is ""."""
    options: dict[str, str] = {}
    name, expects_value = "", False
    for token in command.split_tokens():
        if token.is_punctuation("="):
            expects_value = True
        elif expects_value:
            options[name], expects_value = token.text, False
        else:
            name = token.text.lower()
            options[name] = ""
    return options
