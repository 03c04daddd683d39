"""TNT's `xread` matrices, with the character settings of `ccode`. TNT numbers characters from 0."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from string import ascii_uppercase, digits
from typing import NamedTuple

import numpy as np

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.names import MAX_TAXA, check_names, quote_text
from mcmcmc.characters.sparse_matrix import MAX_CELLS
from mcmcmc.errors import InputError
from mcmcmc.formats.data_file import DataFile, Sets
from mcmcmc.formats.matrix import Row, build_alignment, parse_sequential_rows
from mcmcmc.formats.nexus.matrix_format import MAX_SEGMENTS, parse_data_types
from mcmcmc.formats.notation import Notation, guess_data_type

XREAD = re.compile(r"(?:^|;)[^\S\n]*+xread\b\s*+(?:'|[0-9]++\s++[0-9])", re.IGNORECASE | re.MULTILINE)
_COMMAND = re.compile(r"\s*+([A-Za-z]*+)((?:\s*+'[^']*+')?+[^;]*+)(;?)")
_DIMENSIONS = re.compile(r"\s*+(?:'[^']*+')?\s*+([0-9]{1,10})\s++([0-9]{1,10})\b")
_BLOCK_HEADER = re.compile(r"^[^\S\n]*+&[^\S\n]*+(?:\[([^\]\n]*+)\])?", re.MULTILINE)
_CCODE_TOKEN = re.compile(r"[/=]\s*+[0-9]{1,9}|(?:[0-9]{1,10}\s*+)?\.(?:\s*+[0-9]{1,10})?|[0-9]{1,10}|\S")
_BRACKETS_TO_BRACES = str.maketrans("[]", "{}")
_STANDARD_STATES = digits + ascii_uppercase[:22]
_TYPE_PREFIXES = {"dna": "dna", "prot": "protein", "num": "standard", "cont": "continuous"}


class _Command(NamedTuple):
    name: str
    body: str
    line: int


def parse_tnt(text: str, path: Path, data_type: str | None = None) -> DataFile:
    """Parse the matrix in `text`, and its ordered and inactive characters. `data_type` overrides the file's type."""
    alignment, default_type = None, None
    later_commands = []
    for command in _split_commands(text, path):
        if _is_command(command, "nstates", 2) and alignment is None:
            default_type = _find_data_type(command.body) or default_type
        elif command.name == "xread":
            if alignment is not None:
                raise InputError("this is a second xread. Save each matrix in a separate file.", path, command.line)
            alignment = _parse_matrix(command, default_type, data_type, path)
        elif alignment is not None:
            if _is_command(command, "procedure", 1) and command.body.strip() == "/":
                break
            later_commands.append(command)
    if alignment is None:
        raise InputError("xread must start a command. End the command before it with a semicolon.", path)
    return DataFile(path, alignment, sets=_apply_commands(later_commands, alignment, path))


def _split_commands(text: str, path: Path) -> Iterator[_Command]:
    line = 1
    for match in _COMMAND.finditer(text):
        name = match[1].lower()
        command_line = line + text.count("\n", match.start(), match.start(1))
        if name == "xread" and not match[3]:
            raise InputError("the matrix has no closing semicolon. Is the file truncated?", path, command_line)
        yield _Command(name, match[2], command_line)
        line += match[0].count("\n")


def _is_command(command: _Command, full_name: str, min_length: int) -> bool:
    """Return whether `command` is `full_name`, or an abbreviation of it with at least `min_length` letters."""
    return len(command.name) >= min_length and full_name.startswith(command.name)


def _find_data_type(text: str) -> str | None:
    """Return the data type that `text`, the arguments of `nstates` or a block header, names, or None."""
    keywords = re.findall("[a-z]+", text.lower())
    return next(
        (
            data_type
            for keyword in keywords
            for prefix, data_type in _TYPE_PREFIXES.items()
            if keyword.startswith(prefix)
        ),
        None,
    )


def _parse_matrix(command: _Command, default_type: str | None, data_type: str | None, path: Path) -> Alignment:
    """Parse an `xread` command. `default_type` comes from `nstates`, and `data_type` overrides all declared types."""
    dimensions = _DIMENSIONS.match(command.body)
    if not dimensions:
        raise InputError("xread must be followed by the numbers of characters and taxa.", path, command.line)
    site_count, taxon_count = int(dimensions[1]), int(dimensions[2])
    line = command.line + dimensions[0].count("\n")
    first_text, *headers_and_texts = _BLOCK_HEADER.split(command.body[dimensions.end() :])
    if len(headers_and_texts) > 2 * MAX_SEGMENTS:
        raise InputError(f"the matrix is over the limit of {MAX_SEGMENTS:,} blocks.", path, command.line)
    notation = Notation()
    blocks: list[tuple[str, list[tuple[int, str]]]] = []
    for header, text in zip(["", *headers_and_texts[::2]], [first_text, *headers_and_texts[1::2]], strict=True):
        lines = [(number, content) for number, content in enumerate(text.split("\n"), line) if content.strip()]
        block_type = _find_data_type(header or "") or default_type
        if block_type == "continuous":
            raise InputError("continuous characters are not supported. Remove their block.", path, line)
        if lines:
            sample = (_split_name(content)[1] for _, content in lines[:: len(lines) // 16 + 1])
            blocks.append((block_type or guess_data_type(sample) or "standard", lines))
        line += text.count("\n")
    if not blocks:
        raise InputError("the matrix is empty.", path, command.line)
    if len(blocks) == 1:
        block_type, lines = blocks[0]
        notation.types = [(block_type, 0)]
        lines = [(number, _normalize_row(content)) for number, content in lines]
        rows = parse_sequential_rows(lines, site_count, _split_name, notation)
    else:
        rows = _join_blocks(blocks, notation, path)
    if data_type:
        notation.types = parse_data_types(data_type, site_count, path)
    notation.symbols = _list_standard_states(rows, notation)
    return build_alignment(rows, path, notation, taxon_count=taxon_count, site_count=site_count)


def _split_name(content: str) -> tuple[str, str]:
    name, *sequence = content.split(maxsplit=1)
    return name, "".join(sequence)


def _normalize_row(content: str) -> str:
    """Return the matrix line `content` with its polymorphisms in braces, as `Notation` expects them."""
    return content.translate(_BRACKETS_TO_BRACES)


def _join_blocks(blocks: Sequence[tuple[str, list[tuple[int, str]]]], notation: Notation, path: Path) -> list[Row]:
    """Return the rows of interleaved `blocks`, each a data type and its numbered lines, and set `notation.types`.

    A taxon that a block omits has missing data there.
    """
    rows: dict[str, Row] = {}
    types: list[tuple[str, int]] = []
    site_offset = 0
    for block_type, lines in blocks:
        names, chunks = zip(*(_split_name(content) for _, content in lines), strict=True)
        check_names(names, [line for line, _ in lines], path)
        normalized_chunks = [notation.normalize_text(_normalize_row(chunk)) for chunk in chunks]
        block_width, taxon_count = len(normalized_chunks[0]), len(rows.keys() | names)
        if taxon_count > MAX_TAXA or taxon_count * (site_offset + block_width) > MAX_CELLS:
            message = f"the matrix is over the limit of {MAX_TAXA:,} taxa or {MAX_CELLS:,} cells."
            raise InputError(message, path, lines[0][0])
        for (line, _), name, chunk in zip(lines, names, normalized_chunks, strict=True):
            if len(chunk) != block_width or not chunk:
                message = (
                    f"{quote_text(name)} has {len(chunk):,} characters in this block, "
                    f"but its first row has {block_width:,}."
                )
                raise InputError(f"{message} Give each taxon exactly one line in a block.", path, line)
            if name not in rows:
                rows[name] = Row(name, line, ["?" * site_offset], [line])
            rows[name].add_chunk(line, chunk)
        for name in rows.keys() - set(names):
            rows[name].add_chunk(lines[0][0], "?" * block_width)
        if not types or types[-1][0] != block_type:
            types.append((block_type, site_offset))
        site_offset += block_width
    notation.types = types
    return list(rows.values())


def _list_standard_states(rows: Sequence[Row], notation: Notation) -> str:
    """Return TNT's states up to the highest letter in the standard characters of `rows`, or "" if there are only
    digits.
    """
    stops = [*(start for _, start in notation.types[1:]), None]
    spans = [
        slice(start, stop)
        for (data_type, start), stop in zip(notation.types, stops, strict=True)
        if data_type == "standard"
    ]
    sequences = (row.get_sequence(notation) for row in rows) if spans else ()
    cells = set(chain.from_iterable(sequence[span] for sequence in sequences for span in spans))
    symbols = set("".join(map(notation.get_original_text, cells)).upper())
    if not symbols & set(digits):
        return "".join(sorted(symbols & set(ascii_uppercase)))
    max_index = max((index for index, state in enumerate(_STANDARD_STATES) if state in symbols), default=0)
    return _STANDARD_STATES[: max_index + 1] if max_index >= len(digits) else ""


def _apply_commands(commands: Sequence[_Command], alignment: Alignment, path: Path) -> Sets:
    """Return the sites that `commands`, which follow the matrix, make ordered or inactive."""
    sets = Sets()
    flags = {name: np.zeros(alignment.site_count, np.bool_) for name in ("ordered", "excluded", "sankoff")}
    weights = np.ones(alignment.site_count, np.int64)
    location = str(path)
    for command in commands:
        if _is_command(command, "ccode", 2):
            _apply_ccode(command, flags, weights, path)
            location = f"{path}, line {command.line}"
        elif _is_command(command, "taxcode", 4) and "-" in command.body:
            message = "taxcode is not supported. Remove it, and list the inactive taxa in the setting `delete`."
            raise InputError(message, path, command.line)
    is_excluded = flags["excluded"] | (weights == 0)
    is_standard = np.zeros(alignment.site_count, np.bool_)
    for alphabet, start, stop in alignment.segments:
        is_standard[start:stop] = alphabet.name == "standard"
    sets.excluded = np.flatnonzero(is_excluded)
    sets.ordered = np.flatnonzero(flags["ordered"] & ~flags["sankoff"] & is_standard)
    sets.locations = {key: location for key in ("excluded", "ordered") if len(getattr(sets, key))}
    if len(np.unique(weights[~is_excluded])) > 1:
        sets.notices.append(f"{location}: the weights of ccode are not applied: all characters have equal weight.")
    if (flags["sankoff"] & ~is_excluded).any():
        sets.notices.append(f"{location}: step matrices are not applied: those characters are unordered.")
    return sets


def _apply_ccode(command: _Command, flags: dict[str, np.ndarray], weights: np.ndarray, path: Path) -> None:
    """Update `flags` and `weights`, which are arrays over the sites. Specifiers apply until a `*`."""
    specifiers = {"+-": "ordered", "][": "excluded", "()": "sankoff"}
    active_flags: dict[str, bool] = {}
    active_weight = None
    for token in ("".join(match[0].split()) for match in _CCODE_TOKEN.finditer(command.body)):
        if symbol_pair := next((symbol_pair for symbol_pair in specifiers if token in tuple(symbol_pair)), None):
            active_flags[specifiers[symbol_pair]] = token == symbol_pair[0]
        elif token == "*":
            active_flags, active_weight = {}, None
        elif token[0] == "/" and token[1:]:
            active_weight = int(token[1:])
        elif re.fullmatch(r"[0-9.]+", token):
            first, dot, last = token.partition(".")
            start, stop = int(first or 0), int(last or len(weights) - 1) if dot else int(first)
            if not start <= stop < len(weights):
                message = f"ccode names the characters {token}, but they are numbered from 0 to {len(weights) - 1:,}."
                raise InputError(message, path, command.line)
            for name, value in active_flags.items():
                flags[name][start : stop + 1] = value
            if active_weight is not None:
                weights[start : stop + 1] = active_weight
        elif token[0] != "=":
            raise InputError(
                f"cannot read {quote_text(token)} in ccode. List characters by number.", path, command.line
            )
