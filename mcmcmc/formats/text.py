"""Reading of input files as text, with detection of compression and encoding."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TextIO

from mcmcmc.errors import InputError
from mcmcmc.files import register_input

MAX_CHARACTERS = 1_000_000_000
MAX_LINES = 25_000_000
_CHUNK_SIZE = 1 << 22
_NOT_TEXT_MESSAGE = "this is not a text file. Save it as plain text."


@contextmanager
def _open_text(path: Path) -> Iterator[TextIO]:
    """Open `path`, plain or compressed by gzip, bzip2, xz or Zstandard, with universal newlines.

    A byte that is not valid UTF-8 becomes a lone surrogate, so that it is harmless in a comment.
    """
    from xopen import xopen

    register_input(path)
    try:
        # Given a descriptor, xopen detects compression from the content and not from the file name.
        with open(path, "rb") as file, open(file.fileno(), "rb", closefd=False) as unnamed_file:
            stream = io.BufferedReader(xopen(unnamed_file, "rb", threads=0))  # type: ignore[type-var]
            with io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)), "surrogateescape") as text:
                yield text
    except UnicodeError:
        raise InputError(_NOT_TEXT_MESSAGE, path) from None
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each of xopen's backends has exception classes of its own.
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"cannot read the file: {error.strerror}.", path) from None
        raise InputError(f"the compressed file is damaged or truncated ({error}). Copy it again.", path) from None


class TextReader:
    """The text of the file at `path`, in chunks. `head` is the first chunk, which is the whole of a small file.

    Reading raises InputError after `max_characters` or `MAX_LINES`.
    """

    def __init__(self, path: Path, max_characters: int = MAX_CHARACTERS) -> None:
        self.path, self._max_characters = path, max_characters
        self.reset_limits()
        self._chunks = self._iterate_chunks()
        self.head = next(self._chunks, "")

    def reset_limits(self) -> None:
        """Count only what is read from now on toward the limits. A caller that discards the text may do this."""
        self._character_count = self._line_count = 0

    def _iterate_chunks(self) -> Iterator[str]:
        with _open_text(self.path) as stream:
            while chunk := stream.read(_CHUNK_SIZE):
                if "\0" in chunk:
                    raise InputError(_NOT_TEXT_MESSAGE, self.path)
                self._character_count += len(chunk)
                self._line_count += chunk.count("\n")
                if self._line_count > MAX_LINES:
                    raise InputError(f"the text is over the limit of {MAX_LINES:,} lines.", self.path)
                if self._character_count > self._max_characters:
                    raise InputError(f"the text is over the limit of {self._max_characters:,} characters.", self.path)
                yield chunk

    def read_all(self) -> str:
        """Return the whole text. This consumes the reader."""
        return "".join([self.head, *self._chunks])

    def iterate_lines(self) -> Iterator[str]:
        """Yield the lines without their newlines. This consumes the reader."""
        pieces: list[str] = []
        for chunk in chain([self.head], self._chunks):
            *lines, last_piece = chunk.split("\n")
            if lines:
                lines[0], pieces = "".join([*pieces, lines[0]]), []
                yield from lines
            pieces.append(last_piece)
        yield "".join(pieces)


def read_text(path: Path, max_characters: int = MAX_CHARACTERS) -> str:
    """Return the text of the file at `path`. Raise InputError if it exceeds `max_characters` or `MAX_LINES`."""
    return TextReader(path, max_characters).read_all()


def read_lines(path: Path) -> Iterator[str]:
    """Yield the lines of the file at `path`, each with its newline. There is no size limit."""
    with _open_text(path) as text:
        yield from text
