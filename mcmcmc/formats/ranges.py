r"""Lists of sites or taxa, such as `1-.\3 12 stems`, as NEXUS and partition files write them."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from mcmcmc.characters.alignment import Sites
from mcmcmc.characters.names import make_name_key, quote_text, suggest_match
from mcmcmc.errors import InputError
from mcmcmc.formats.nexus.tokens import Token, tokenize

_NUMERIC = re.compile(r"[0-9.\\/\u2013-]+")
_RANGE_PART = re.compile(r"[\\/\u2013-]|[^\\/\u2013-]+")
_DASHES = ("-", "\u2013")
_SLASHES = ("\\", "/")


class NamedSets(dict[str, Sites]):
    """Sets of site or taxon indices by name. `find_name` matches names as NEXUS does."""

    def __init__(self, named_sets: Mapping[str, Sites] | None = None) -> None:
        super().__init__(named_sets or {})
        self._names_by_key: dict[str, list[str]] = {}
        self._indexed_count = 0

    @classmethod
    def from_taxa(cls, taxa: Sequence[str], named_sets: Mapping[str, Sites] | None = None) -> "NamedSets":
        """Return `named_sets` together with a one-element set for each of `taxa`."""
        return cls({**(named_sets or {}), **dict(zip(taxa, np.arange(len(taxa))[:, None], strict=True))})

    def find_name(self, text: str) -> str | None:
        """Return the name that `text` refers to, or None if there is none or it is ambiguous.

        If there is no exact match, case is ignored, and spaces and underscores are treated as equal.
        """
        if text in self:
            return text
        for name in islice(reversed(self), len(self) - self._indexed_count):
            self._names_by_key.setdefault(make_name_key(name), []).append(name)
        self._indexed_count = len(self)
        matches = self._names_by_key.get(make_name_key(text), [])
        return matches[0] if len(matches) == 1 else None


def parse_sites(
    text: str | Sequence[Token],
    site_count: int,
    named_sets: Mapping[str, Sites] | None = None,
    path: Path | None = None,
    line: int | None = None,
) -> Sites:
    """Return the sorted, distinct, zero-based indices of the sites that `text` lists, out of `site_count`.

    `.` is the last site, and commas count as spaces. `text` may refer to `named_sets`, in any case. `path` and `line`
    locate a `text` that is given as a string, for error messages.
    """
    return _parse_index_list(
        text, site_count, "site", named_sets if isinstance(named_sets, NamedSets) else NamedSets(named_sets), path, line
    )


def parse_taxa(
    text: str | Sequence[Token],
    taxa: Sequence[str],
    named_sets: Mapping[str, Sites] | None = None,
    path: Path | None = None,
    line: int | None = None,
) -> Sites:
    """Return the indices in `taxa` that `text` lists by name or number, with the syntax of `parse_sites`.

    A taxon whose name is a number is matched by name. If `named_sets` is a `NamedSets`, it must already contain the
    taxa.
    """
    names = named_sets if isinstance(named_sets, NamedSets) else NamedSets.from_taxa(taxa, named_sets)
    return _parse_index_list(text, len(taxa), "taxon", names, path, line)


def format_sites(sites: Sites) -> str:
    """Format the zero-based `sites` as a short list of ranges that `parse_sites` accepts."""
    numbers = np.unique(sites) + 1
    # Two codon positions together have alternating strides, but each alone has a constant stride.
    numbers_by_position = sorted(filter(len, (numbers[numbers % 3 == position] for position in range(3))), key=np.min)
    ranges = min(
        _format_ranges(numbers),
        [range_text for position_numbers in numbers_by_position for range_text in _format_ranges(position_numbers)],
        key=len,
    )
    return " ".join(ranges)


def _format_ranges(numbers: Sites) -> list[str]:
    """Format the ascending `numbers` as ranges of constant stride."""
    strides = np.diff(numbers)
    run_ends = np.append(np.flatnonzero(np.diff(strides)) + 1, len(strides))
    last_indices = np.append(np.repeat(run_ends, np.diff(run_ends, prepend=0)), len(strides))
    ranges, first = [], 0
    while first < len(numbers):
        last = int(last_indices[first])
        if last == first or (last == first + 1 and strides[first] > 1):
            ranges.append(str(numbers[first]))
            first += 1
        else:
            ranges.append(f"{numbers[first]}-{numbers[last]}" + (f"\\{strides[first]}" if strides[first] > 1 else ""))
            first = last + 1
    return ranges


def _parse_index_list(
    text: str | Sequence[Token],
    item_count: int,
    item_name: str,
    named_sets: NamedSets,
    path: Path | None,
    line: int | None,
) -> Sites:
    """Parse a list of `item_count` sites or taxa. `item_name` is "site" or "taxon", for error messages."""
    tokens = tokenize(text, line or 0) if isinstance(text, str) else text
    pending_tokens = [
        part for token in tokens if not token.is_punctuation(",") for part in _split_range_token(token, named_sets)
    ][::-1]
    is_selected = np.zeros(item_count, np.bool_)

    def make_input_error(message: str, token: Token) -> InputError:
        return InputError(message, path, token.line or None)

    def resolve_token(token: Token) -> Sites:
        if (name := named_sets.find_name(token.text)) is not None:
            return named_sets[name]
        if token.text == ".":
            return np.array([item_count - 1])
        if token.text.lower() == "all":
            return np.arange(item_count)
        if not re.fullmatch("[0-9]{1,18}", token.text):
            raise make_input_error(
                f"{quote_text(token.text)} is not a {item_name} or a set.{suggest_match(token.text, named_sets)}", token
            )
        if not 1 <= int(token.text) <= item_count:
            raise make_input_error(
                f"there is no {item_name} {int(token.text):,}: they are numbered from 1 to {item_count:,}.", token
            )
        return np.array([int(token.text) - 1])

    def pop_operand(operators: tuple[str, ...]) -> Token | None:
        """If the next token is one of `operators`, consume it and return the token after it."""
        if not (pending_tokens and any(map(pending_tokens[-1].is_punctuation, operators))):
            return None
        operator = pending_tokens.pop()
        if not pending_tokens:
            raise make_input_error(f"a number must follow {operator.text}.", operator)
        return pending_tokens.pop()

    while pending_tokens:
        token = pending_tokens.pop()
        indices = resolve_token(token)
        if end_token := pop_operand(_DASHES):
            end_indices = resolve_token(end_token)
            if len(indices) != 1 or len(end_indices) != 1 or end_indices[0] < indices[0]:
                range_text = quote_text(f"{token.text}-{end_token.text}")
                raise make_input_error(f"the range {range_text} must run from one {item_name} to a later one.", token)
            indices = np.arange(indices[0], end_indices[0] + 1)
        if stride := pop_operand(_SLASHES):
            if not re.fullmatch("[1-9][0-9]{0,8}", stride.text):
                raise make_input_error(
                    f"the step of a range must be a positive integer, not {quote_text(stride.text)}.", stride
                )
            indices = indices[:: int(stride.text)]
        is_selected[indices] = True
    return np.flatnonzero(is_selected)


def _split_range_token(token: Token, named_sets: NamedSets) -> list[Token]:
    """Split `token` at dashes and slashes, unless it is a name in `named_sets` or probably a misspelled one."""
    if token.is_quoted or named_sets.find_name(token.text) is not None:
        return [token]
    parts = _RANGE_PART.findall(token.text)
    if all(
        _NUMERIC.fullmatch(part) or part.lower() == "all" or named_sets.find_name(part) is not None for part in parts
    ):
        return [Token(part, token.line) for part in parts]
    return [token]
