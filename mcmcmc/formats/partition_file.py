"""Partition files: those of RAxML, RAxML-NG and IQ-TREE, and PartitionFinder's results and settings."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.names import quote_text
from mcmcmc.errors import InputError
from mcmcmc.formats.data_file import DataFile, Subset
from mcmcmc.formats.nexus.definitions import infer_model_data_type, parse_partition_rate
from mcmcmc.formats.nexus.sets import read_sets
from mcmcmc.formats.nexus.tokens import split_commands
from mcmcmc.formats.ranges import format_sites, parse_sites
from mcmcmc.formats.text import read_text

MAX_PARTITIONS = 20_000
_NEXUS = re.compile(r"#nexus|^[^\S\n]*+(?:begin\s++\w++\s*+;|charset\s)", re.IGNORECASE | re.MULTILINE)
_RESULT_TABLE = re.compile(r"^[^\S\n]*+Subset *+\| *+Best Model", re.MULTILINE)
_RESULT_ROW = re.compile(r"^[^\S\n]*+\d++ *+\| *+([^|\s]++)[^\n]*+", re.MULTILINE)
_DATA_BLOCKS = re.compile(r"^[^\S\n]*+\[data_blocks\]", re.IGNORECASE | re.MULTILINE)
_BRANCH_LENGTHS = re.compile(r"^[^\S\n]*+branchlengths *+[:=] *+(linked|unlinked)", re.IGNORECASE | re.MULTILINE)
_BARE_TYPE = re.compile(r"(?:DNA|NT|AA|PROT|PROTEIN|BIN|MULTI|MORPH|CODON\d*)[FX]?", re.IGNORECASE)
_BRANCH_SCALER = re.compile(r"\+B[OU]?(?:\{([^{}]*+)\})?(?=\+|$)", re.IGNORECASE)
_RANGE = re.compile(r"\d\s*+-\s*+\d")


@dataclass(frozen=True)
class PartitionScheme:
    """The `subsets` that a partition file defines, and `notices` about what it does not apply.

    `branch_lengths` is PartitionFinder's `linked` (proportional) or `unlinked`, if the file has that setting.
    `format_name` is nexus, partitionfinder, or raxml for lines such as `GTR+G, gene1 = 1-500`.
    """

    subsets: tuple[Subset, ...]
    branch_lengths: str | None = None
    notices: tuple[str, ...] = ()
    format_name: str = "nexus"


class _Entry(NamedTuple):
    """The fields of a definition `model, name = ranges`, and its line number."""

    model: str
    name: str
    ranges: str
    line: int


def read_partitions(path: str | PathLike[str], alignment: Alignment, data: DataFile | None = None) -> PartitionScheme:
    """Read the partitions of `alignment` from `path`.

    If `data`, the source of `alignment`, is given, IQ-TREE's character sets may name the files that it was joined from.
    """
    path = Path(path)
    text = read_text(path)
    notices: list[str] = []
    entries = _parse_entries(text, path)
    if entries is None:
        candidates: Iterable[Subset] = _parse_nexus_subsets(text, path, alignment, data, notices)
    else:
        candidates = (_build_subset(entry, alignment.site_count, path) for entry in entries)
    subsets = _validate_subsets(candidates, alignment.site_count, path)
    if not subsets:
        raise InputError("the file defines no partition. A line such as `DNA, gene1 = 1-500` defines one.", path)
    unassigned_sites = np.delete(np.arange(alignment.site_count), np.concatenate([subset.sites for subset in subsets]))
    if len(unassigned_sites):
        notices.append(
            f"{path}: {len(unassigned_sites):,} sites are in no partition, and are excluded: "
            f"{quote_text(format_sites(unassigned_sites))}."
        )
    linkage_match = _BRANCH_LENGTHS.search(text)
    typed_subsets = tuple(_resolve_data_type(subset, alignment) for subset in subsets)
    format_name = "nexus" if entries is None else "partitionfinder" if _RESULT_TABLE.search(text) else "raxml"
    return PartitionScheme(
        typed_subsets, linkage_match[1].lower() if linkage_match else None, tuple(notices), format_name
    )


def _build_subset(entry: _Entry, site_count: int, path: Path) -> Subset:
    """Return the partition that `entry` defines, with RAxML-NG's branch length scaler removed from its model."""
    scaler = _BRANCH_SCALER.search(entry.model)
    rate = parse_partition_rate(scaler[1], path, entry.line) if scaler and scaler[1] is not None else None
    sites = parse_sites(entry.ranges, site_count, path=path, line=entry.line)
    return Subset(entry.name, sites, _BRANCH_SCALER.sub("", entry.model), "", path, entry.line, rate)


def read_declared_types(path: str | PathLike[str]) -> str | None:
    """Return `mixed(...)` if the RAxML partitions at `path` have several data types, or else None.

    FASTA and PHYLIP files cannot declare mixed data themselves.
    """
    entries = _parse_entries(read_text(Path(path)), Path(path)) or []
    data_types = [(infer_model_data_type(entry.model) or "").replace("codon", "dna") for entry in entries]
    if len(set(data_types)) < 2 or not all(data_types):
        return None
    segments = (f"{data_type}:{entry.ranges}" for data_type, entry in zip(data_types, entries, strict=True))
    return f"mixed({','.join(segments)})"


def _parse_entries(text: str, path: Path) -> list[_Entry] | None:
    """Return the partition definitions in `text`, or None if it is NEXUS."""
    lines = list(enumerate(text.split("\n"), 1))
    if _RESULT_TABLE.search(text):
        return _parse_best_scheme(text, lines, path)
    if section_header := _DATA_BLOCKS.search(text):
        lines = lines[text.count("\n", 0, section_header.start()) + 1 :]
        lines = lines[: next((index for index, (_, line) in enumerate(lines) if line.lstrip().startswith("[")), None)]
    elif _NEXUS.search(text):
        return None
    entries: list[_Entry] = []
    for line, content in lines:
        content = content.partition("#")[0].strip()
        if "=" in content:
            entries.append(_parse_entry(content, line, path))
        elif content.strip(",;") and (
            entries or _RANGE.search(content) or infer_model_data_type(content.partition(",")[0])
        ):
            raise InputError(
                f"{quote_text(content)} is not a partition. Write each on one line, like `DNA, gene1 = 1-500`.",
                path,
                line,
            )
        if len(entries) > MAX_PARTITIONS:
            raise InputError(f"the file is over the limit of {MAX_PARTITIONS:,} partitions.", path, line)
    return entries


def _parse_entry(content: str, line: int, path: Path) -> _Entry:
    head, _, ranges = content.rpartition("=")
    model, _, name = head.rpartition(",")
    name = name.strip().removeprefix("charset ").strip()
    if not name or "=" in head or (not model and len(name.split()) > 1 and infer_model_data_type(name.split()[0])):
        raise InputError(f"{quote_text(content)} must be written like `DNA, gene1 = 1-500`.", path, line)
    return _Entry("".join(model.split()), name, ranges.strip().rstrip(";"), line)


def _parse_best_scheme(text: str, lines: Sequence[tuple[int, str]], path: Path) -> list[_Entry]:
    """Parse PartitionFinder's best_scheme.txt.

    Its table has the models, and the RAxML definitions below it have the sites, in the same order.
    """
    models = _RESULT_ROW.findall(text)
    entries = [
        _parse_entry(content, line, path) for line, content in lines if re.match(r"\s*+[\w+]++, *+\w++ *+=", content)
    ]
    if len(entries) != len(models):
        raise InputError(
            f"PartitionFinder's table has {len(models):,} subsets, but its RAxML-style definitions have "
            f"{len(entries):,}. Give the complete best_scheme.txt.",
            path,
        )
    return [entry._replace(model=model) for entry, model in zip(entries, models, strict=True)]


def _parse_nexus_subsets(
    text: str, path: Path, alignment: Alignment, data: DataFile | None, notices: list[str]
) -> list[Subset]:
    """Return the subsets of the starred CHARPARTITION, or else of the first. Append any warnings to `notices`.

    Without a CHARPARTITION, each CHARSET is a partition, as in IQ-TREE.
    """
    commands = [
        replace(command, block="sets") if command.block in ("", "mrbayes") else command
        for command in split_commands(text, path)
    ]
    if mrbayes_command := next(
        (command for command in commands if command.name in ("partition", "lset", "prset")), None
    ):
        if not any(command.name == "charpartition" for command in commands):
            raise InputError(
                "these are MrBayes commands, not a partition file. Put them in the data file's MrBayes block.",
                path,
                mrbayes_command.line,
            )
        notices.append(f"{path}, line {mrbayes_command.line}: a partition file's MrBayes commands are not applied.")
    single_matrix = (Subset("", np.arange(alignment.site_count), path=data.path if data else None),)
    is_joined = (
        data
        and data.matrices
        and (data.path == path or any(command.name == "charset" and ":" in command.body for command in commands))
    )
    sets = read_sets(
        DataFile(path, alignment, data.matrices if data and is_joined else single_matrix, (), tuple(commands)),
        is_strict=True,
    )
    if not data or data.path != path:
        notices += sets.notices
        unapplied_locations = (location for key, location in sets.locations.items() if key != "partition")
        notices += [
            f"{location}: a partition file's exclusions and character types are not applied."
            for location in unapplied_locations
        ]
    if not sets.charpartitions:
        return [
            Subset(name, sites, "", sets.charset_types.get(name, ""), path, sets.charset_lines[name])
            for name, sites in sets.charsets.items()
        ]
    partition_name = sets.partition or next(iter(sets.charpartitions))
    if len(sets.charpartitions) > 1:
        notices.append(
            f"{path}: the partition {quote_text(partition_name)} is used. To select another, put * before its name."
        )
    return list(sets.charpartitions[partition_name])


def _validate_subsets(candidates: Iterable[Subset], site_count: int, path: Path) -> list[Subset]:
    """Return `candidates` as a list. Raise InputError if one is empty, repeats a name, or overlaps another."""
    subset_by_site = np.full(site_count, -1)
    subsets: list[Subset] = []
    names: set[str] = set()
    for index, subset in enumerate(candidates):
        name, overlapping_sites = quote_text(subset.name), subset.sites[subset_by_site[subset.sites] >= 0]
        if subset.name in names:
            raise InputError(f"the name {name} is repeated. Give each partition a unique name.", path, subset.line)
        if not len(subset.sites):
            raise InputError(f"the partition {name} has no sites.", path, subset.line)
        if len(overlapping_sites):
            earlier_name = quote_text(subsets[subset_by_site[overlapping_sites[0]]].name)
            message = f"site {overlapping_sites[0] + 1:,} is in both {earlier_name} and {name}."
            remedy = "Correct the ranges or, in NEXUS, choose sets that do not overlap with a CHARPARTITION."
            raise InputError(f"{message} {remedy}", path, subset.line)
        subset_by_site[subset.sites] = index
        names.add(subset.name)
        subsets.append(subset)
    return subsets


def _resolve_data_type(subset: Subset, alignment: Alignment) -> Subset:
    """Return `subset` with a label such as DNA moved from `model` to `data_type`.

    Raise InputError if its sites in `alignment` do not have the declared type.
    """
    is_type_only = _BARE_TYPE.fullmatch(subset.model)
    label, model = (subset.model, "") if is_type_only else (subset.data_type, subset.model)
    declared_type = infer_model_data_type(label)
    if declared_type is None:
        return subset
    actual_types = [alphabet.name for alphabet in alignment.group_sites_by_type(subset.sites)]
    if {name.replace("restriction", "standard") for name in actual_types} != {declared_type.replace("codon", "dna")}:
        raise InputError(
            f"the partition {quote_text(subset.name)} is declared {label}, but its sites were read as "
            f"{' and '.join(actual_types)}. Correct the declared type, or give the types with --data-type.",
            subset.path,
            subset.line,
        )
    return replace(
        subset, model=model, data_type=label.lower().rstrip("fx") if declared_type == "codon" else actual_types[0]
    )
