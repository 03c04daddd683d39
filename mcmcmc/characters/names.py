"""Taxon names: validation, matching against an alignment's taxa, and quoting in messages."""

import csv
import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from mcmcmc.errors import InputError

MIN_TAXA = 3
MAX_TAXA = 100_000


def quote_text(text: str, width: int = 60) -> str:
    """Quote a user's `text` for a message, truncated to `width` characters and with invisible characters escaped."""
    return repr(text if len(text) <= width else text[: width - 3] + "...")


def format_name_list(names: Sequence[str], max_count: int = 4, *, quote: bool = False) -> str:
    """Join `names` with commas into at most `max_count` items, of which the last may be "and N more".

    With `quote`, each name is passed through `quote_text`.
    """
    listed_names = names if len(names) <= max_count else names[: max_count - 1]
    text = ", ".join(map(quote_text, listed_names) if quote else listed_names)
    return text if len(names) <= max_count else f"{text} and {len(names) - len(listed_names)} more"


def suggest_match(text: str, choices: Iterable[str]) -> str:
    """Return " Did you mean X?" for the one of `choices` that is most similar to `text`, or "" if none is similar."""
    choices_by_key = {choice[:100].lower(): choice for choice in choices}
    close_matches = difflib.get_close_matches(text[:100].lower(), choices_by_key, n=1)
    return f" Did you mean {quote_text(choices_by_key[close_matches[0]])}?" if close_matches else ""


def make_name_key(name: str) -> str:
    """Return the key by which NEXUS compares `name`: lower case, with underscores for spaces."""
    return name.replace(" ", "_").lower()


def split_names(text: str) -> list[str]:
    """Split `text` into names at commas. A name that contains a comma must be in double quotes."""
    return [
        name.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row if name.strip()
    ]


def check_names(names: Sequence[str], lines: Sequence[int], path: Path | None) -> None:
    """Raise InputError if one of `names` is empty, repeated, or cannot be written to a tree file.

    `lines` has the line number of each name in the file at `path`.
    """
    first_lines: dict[str, int] = {}
    for name, line in zip(names, lines, strict=True):
        if not name.strip():
            raise InputError("a taxon has no name.", path, line)
        if not name.isprintable():
            categories = {unicodedata.category(character) for character in name.replace("\t", "")}
            if "Cs" in categories:
                raise InputError(f"the name {quote_text(name)} is not UTF-8. Save the file as UTF-8.", path, line)
            if categories & {"Cc", "Zl", "Zp"}:
                raise InputError(f"the name {quote_text(name)} has a line break or a control character.", path, line)
        if name in first_lines:
            raise InputError(
                f"the name {quote_text(name)} is repeated (first on line {first_lines[name]}). "
                "Give each taxon a unique name.",
                path,
                line,
            )
        first_lines[name] = line


def match_names(names: Sequence[str], taxa: Sequence[str], path: Path | None = None) -> list[int]:
    """Return the index in `taxa` of each of `names`, or raise InputError for the file at `path`.

    If a name has no exact match, spaces and underscores are treated as equal.
    """
    index_by_name = {name: index for index, name in enumerate(taxa)}
    indices_by_key: dict[str, list[int]] = {}
    for name, index in index_by_name.items():
        indices_by_key.setdefault(name.replace(" ", "_"), []).append(index)
    matches = [
        [index_by_name[name]] if name in index_by_name else indices_by_key.get(name.replace(" ", "_"), [])
        for name in names
    ]
    unknown_names = [name for name, indices in zip(names, matches, strict=True) if len(indices) != 1]
    if unknown_names:
        count_text = f" Nor are {len(unknown_names) - 1} more of the names." if len(unknown_names) > 1 else ""
        suggestion = suggest_match(unknown_names[0], sorted(set(taxa) - set(names)))
        raise InputError(
            f"{quote_text(unknown_names[0])} is not a taxon of the data.{count_text}{suggestion}",
            path,
        )
    return [indices[0] for indices in matches]
