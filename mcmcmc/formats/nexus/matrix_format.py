"""The FORMAT command of NEXUS."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mcmcmc.characters.alphabet import DATA_TYPES, STANDARD_STATES
from mcmcmc.characters.names import quote_text
from mcmcmc.errors import InputError
from mcmcmc.formats.nexus.tokens import Command, parse_assignments
from mcmcmc.formats.notation import FIXED_ALPHABETS, STATE_SET, Notation, parse_symbol_list
from mcmcmc.formats.ranges import parse_sites

MAX_SEGMENTS = 10_000
_TYPE_NAMES = {
    **{name: name for name in DATA_TYPES},
    **dict.fromkeys(("rna", "nucleotide", "nucleotides"), "dna"),
    **dict.fromkeys(("aa", "aminoacid"), "protein"),
    **dict.fromkeys(("morph", "morphology"), "standard"),
    "binary": "restriction",
}
_OPTIONS = (
    *("datatype", "missing", "gap", "matchchar", "symbols", "equate", "respectcase"),
    *("interleave", "transpose", "labels", "nolabels", "tokens", "items", "statesformat"),
)
_EQUATE = re.compile(rf"([!-~])\s*+=\s*+({STATE_SET.pattern}|\S)")
_MIXED = re.compile(r"\bmixed\s*+\(([^()]*+)\)", re.IGNORECASE)
_UNQUOTED_SYMBOLS = re.compile(r"(\bsymbols\s*+=\s*+)(\w(?:\s++\w\b)++)", re.IGNORECASE)


@dataclass(frozen=True)
class MatrixFormat:
    """The `notation` of a matrix's cells, and its layout: the options INTERLEAVE, TRANSPOSE and LABELS."""

    notation: Notation
    is_interleaved: bool
    is_transposed: bool
    has_labels: bool


def parse_data_types(text: str, site_count: int, path: Path, line: int | None = None) -> list[tuple[str, int]]:
    """Return each data type in `text` with the index of its first site, out of `site_count`.

    `text` is a type name or has the form `mixed(dna:1-90,standard:91-100)`.
    """
    mixed_match = _MIXED.fullmatch(text.strip())
    if not mixed_match:
        return [(_resolve_type_name(text, path, line), 0)]
    prefix, *entries = re.split(r"\b([A-Za-z]++)\s*+:", mixed_match[1])
    if prefix.strip() or not entries:
        raise InputError("mixed data must be declared like mixed(dna:1-90,standard:91-100).", path, line)
    # Adjacent entries of one type are not merged, since MrBayes numbers its default partitions by the entries.
    entry_by_site = np.full(site_count, -1)
    data_types = [_resolve_type_name(name, path, line) for name in entries[::2]]
    for entry_index, ranges in enumerate(entries[1::2]):
        max_site = max(map(int, re.findall("[0-9]{1,18}", ranges)), default=0)
        if max_site > site_count:
            raise InputError(
                f"mixed(...) runs to site {max_site:,}, but the matrix has {site_count:,} sites. "
                "Correct the range or NCHAR.",
                path,
                line,
            )
        sites = parse_sites(ranges, site_count, path=path, line=line)
        if (entry_by_site[sites] >= 0).any():
            raise InputError(
                f"mixed(...) gives site {sites[entry_by_site[sites] >= 0][0] + 1:,} two data types.", path, line
            )
        entry_by_site[sites] = entry_index
    if entry_by_site.min() < 0:
        raise InputError(f"mixed(...) gives site {entry_by_site.argmin() + 1:,} no data type.", path, line)
    starts = np.flatnonzero(np.diff(entry_by_site, prepend=-1))
    if len(starts) > MAX_SEGMENTS:
        raise InputError(f"the data type changes more than the limit of {MAX_SEGMENTS:,} times.", path, line)
    return [(data_types[entry_by_site[start]], int(start)) for start in starts]


def _resolve_type_name(text: str, path: Path, line: int | None) -> str:
    """Return the data type that `text` names or unambiguously abbreviates."""
    key = text.strip().lower()
    matches = {name for spelling, name in _TYPE_NAMES.items() if spelling.startswith(key)}
    if len(matches) != 1:
        raise InputError(
            f"datatype {quote_text(text)} is not supported. The types are dna, rna, protein, standard, restriction, "
            "and several of them as in mixed(dna:1-90,standard:91-100).",
            path,
            line,
        )
    return matches.pop()


def parse_format(command: Command, site_count: int, data_type: str | None, path: Path) -> MatrixFormat:
    """Parse a FORMAT `command` for a matrix of `site_count` sites. `data_type` overrides the declared type."""
    options = _parse_format_options(command)

    def make_input_error(message: str) -> InputError:
        return InputError(message, path, command.line)

    def is_enabled(name: str, default: str = "no") -> bool:
        return options.get(name, default).lower() not in ("no", "n", "false")

    declared_type = data_type or options.get("datatype")
    types = (
        parse_data_types(declared_type, site_count, path, None if data_type else command.line) if declared_type else []
    )
    if (
        is_enabled("tokens")
        or "items" in options
        or options.get("statesformat", "statespresent").lower() != "statespresent"
    ):
        raise make_input_error("TOKENS, ITEMS and STATESFORMAT are not supported. Save one symbol for each state.")
    symbols = parse_symbol_list(options.get("symbols", ""))
    if len(set(symbols)) > len(STANDARD_STATES) - 10 or not (symbols.isascii() and symbols.isprintable()):
        raise make_input_error(f"SYMBOLS must list at most {len(STANDARD_STATES) - 10} ASCII characters.")
    if not types and symbols and not any(set(symbols.upper()) >= set(bases) for bases in ("ACGT", "ACGU")):
        types = [("standard", 0)]
    states = "".join(str(FIXED_ALPHABETS[name].states) for name, _ in types if name in FIXED_ALPHABETS)
    for name in ("missing", "gap", "matchchar"):
        value = options.get(name, "?")
        if len(value) != 1 or not value.isascii() or value.upper() in (states if types else "ACGT").replace("T", "TU"):
            raise make_input_error(f"{name} must be one symbol, and no state, not {quote_text(value)}.")
    missing_symbols = options.get("missing", "") + options.get("gap", "")
    match_symbol = options.get("matchchar", "")
    if match_symbol in (options.get("missing", "?"), options.get("gap", "-")):
        raise make_input_error("matchchar must differ from the symbols for gaps and missing data.")
    missing_symbols += "?" if "-" in symbols and types == [("standard", 0)] else "?-~"
    equates = dict(_EQUATE.findall(options.get("equate", "")))
    notation = Notation(types, symbols, missing_symbols, match_symbol, equates, is_enabled("respectcase"))
    return MatrixFormat(
        notation,
        is_enabled("interleave"),
        is_enabled("transpose"),
        is_enabled("labels", "yes") and not is_enabled("nolabels"),
    )


def _parse_format_options(command: Command) -> dict[str, str]:
    """Return the options of `command` by their full names. MrBayes and PAUP* allow abbreviations."""
    body = _MIXED.sub(lambda match: f"'{match[0]}'", re.sub("[\u201c\u201d]", '"', " ".join(command.body.split())))
    options = {}
    for abbreviation, value in parse_assignments(replace(command, body=_UNQUOTED_SYMBOLS.sub(r'\1"\2"', body))).items():
        names = [name for name in _OPTIONS if name.startswith(abbreviation.removesuffix("d"))]
        if len(names) == 1 and len(abbreviation) > 2:
            options[names[0]] = value
    return options
