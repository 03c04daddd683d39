"""Parsing of a NEXUS file into its matrices and its other commands."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.names import check_names, make_name_key, quote_text
from mcmcmc.errors import InputError
from mcmcmc.formats.concatenation import MatrixSource, join_matrices
from mcmcmc.formats.data_file import DataFile
from mcmcmc.formats.nexus.matrix import parse_matrix
from mcmcmc.formats.nexus.matrix_format import parse_format
from mcmcmc.formats.nexus.tokens import QUOTED, Command, parse_assignments, split_commands, unquote

SCRIPT_COMMANDS = (
    "set|exe[cute]*|log|lset|prset|propset|link|unlink|charset|taxset|partition|exclude|include|delete|restore|"
    "outgroup|ctype|pairs|constraint|calibrate|startvals|mcmcp?|ssp?|sum[pt]"
)
"""A regular expression for the MrBayes commands that identify a script outside any block."""

_MATRIX_BLOCKS = ("data", "characters")


class _MatrixHeader:
    """The taxon labels, dimensions, title and format that the commands read so far declare for the next matrix."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.labels: list[str] = []
        self.labels_by_title: dict[str, list[str]] = {}
        self.dimensions: dict[str, int] = {}
        self.start_block()

    def start_block(self) -> None:
        self.title = ""
        self.format = Command("format", "", "", 1, True)
        self.has_taxon_count = False

    def apply_command(self, command: Command) -> None:
        if command.name == "begin":
            self.start_block()
        elif command.name == "title":
            self.title = unquote(command.body.strip())
        elif command.name == "format":
            self.format = command
        elif command.name == "taxlabels":
            self.labels = parse_taxon_labels(command)
            self.labels_by_title[make_name_key(self.title)] = self.labels
        elif command.name == "link":
            self.labels = self.labels_by_title.get(
                make_name_key(parse_assignments(command).get("taxa", "?")), self.labels
            )
        elif len(command.name) > 2 and "dimensions".startswith(command.name):
            for name, value in parse_assignments(command).items():
                if (key := name.removesuffix("s").removesuffix("a")) in ("ntax", "nchar"):
                    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", value[:100]):
                        message = f"{name} must be a positive integer, not {quote_text(value)}."
                        raise InputError(message, self.path, command.line)
                    self.dimensions[key] = int(value)
                    self.has_taxon_count |= key == "ntax"


def parse_taxon_labels(command: Command) -> list[str]:
    """Return the names of a TAXLABELS `command`. Like row names, they may contain unquoted parentheses and colons."""
    return [unquote(match[0]) for match in re.finditer(rf"{QUOTED}|\S+", command.body)]


def parse_nexus(text: str, path: Path, data_type: str | None = None) -> DataFile:
    """Parse `text`, read from `path`, concatenating its matrices. `data_type` overrides the declared type."""
    header = _MatrixHeader(path)
    matrices: list[MatrixSource] = []
    script: list[Command] = []
    other_commands: list[Command] = []
    for command in split_commands(text, path):
        if command.block in (*_MATRIX_BLOCKS, "taxa"):
            header.apply_command(command)
        if command.block in (*_MATRIX_BLOCKS, "taxa") and command.name == "matrix":
            alignment = _read_matrix(command, header, data_type, path)
            matrices.append(MatrixSource(header.title or f"matrix{len(matrices) + 1}", alignment, path, command.line))
            other_commands.append(replace(command, body=""))
        elif command.block == "unaligned":
            raise InputError("the sequences of an UNALIGNED block must be aligned first.", path, command.line)
        elif command.block not in ("mrbayes", ""):
            other_commands.append(command)
        elif command.name not in ("begin", "end", "endblock"):
            script.append(command)
    if not any(re.fullmatch(SCRIPT_COMMANDS, command.name) for command in script if not command.block):
        script = [command for command in script if command.block]
    _check_matrix_count(other_commands, len(matrices), path)
    if len(matrices) < 2:
        return DataFile(path, matrices[0].alignment if matrices else None, (), tuple(script), tuple(other_commands))
    if script:
        raise InputError(
            "a second matrix leaves it unclear which sites the MrBayes block means. Join the two, or remove one.",
            path,
            matrices[1].line,
        )
    alignment, subsets = join_matrices(matrices)
    notice = f"{path}: its {len(subsets)} matrices are joined by taxon name. To analyze one, remove the others."
    return DataFile(path, replace(alignment, notices=(notice, *alignment.notices)), subsets, (), tuple(other_commands))


def _check_matrix_count(commands: Sequence[Command], matrix_count: int, path: Path) -> None:
    """Raise InputError if `commands` begin more than `matrix_count` DATA and CHARACTERS blocks.

    The usual cause is a command without its semicolon, whose body then includes the MATRIX.
    """
    begin_commands = [command for command in commands if command.name == "begin" and command.block in _MATRIX_BLOCKS]
    if len(begin_commands) > matrix_count:
        unterminated_commands = (
            command
            for command in commands
            if command.block in _MATRIX_BLOCKS and re.search(r"\smatrix\s", command.body, re.IGNORECASE)
        )
        raise InputError(
            "there is no MATRIX in this DATA or CHARACTERS block. See that each command ends with a semicolon.",
            path,
            next(unterminated_commands, begin_commands[-1]).line,
        )


def _read_matrix(command: Command, header: _MatrixHeader, data_type: str | None, path: Path) -> Alignment:
    if not command.is_terminated:
        raise InputError(
            "the matrix that starts here has no closing semicolon. Is the file truncated?", path, command.line
        )
    if "nchar" not in header.dimensions:
        raise InputError("the matrix needs DIMENSIONS NCHAR=...; before it.", path, command.line)
    taxon_count, site_count, labels = header.dimensions.get("ntax"), header.dimensions["nchar"], header.labels
    if site_count > len(command.body):
        raise InputError(f"the matrix is too short for NCHAR={site_count}.", path, command.line)
    # Mesquite and TreeBASE leave out the rows of taxa that have no data in this matrix.
    allow_missing_rows = bool(labels) and not header.has_taxon_count
    matrix_format = parse_format(header.format, site_count, data_type, path)
    alignment = parse_matrix(command, matrix_format, taxon_count, site_count, labels, path, allow_missing_rows)
    return (
        _apply_taxon_labels(alignment, labels, command, path)
        if command.block == "characters" or allow_missing_rows
        else alignment
    )


def _apply_taxon_labels(alignment: Alignment, labels: Sequence[str], command: Command, path: Path) -> Alignment:
    """Sort the rows of `alignment` in the order of `labels`, the TAXLABELS, by which NEXUS numbers taxa.

    Rows that are named by those numbers get their labels as names.
    """
    name_by_number = {str(number): name for number, name in enumerate(labels, 1)}
    if set(alignment.taxa) <= name_by_number.keys() and not set(labels) & name_by_number.keys():
        check_names(labels, [command.line] * len(labels), path)
        alignment = replace(alignment, taxa=tuple(name_by_number[number] for number in alignment.taxa))
    index_by_name = {make_name_key(name): index for index, name in enumerate(labels)} | {
        name: index for index, name in enumerate(labels)
    }
    label_indices = [index_by_name.get(name, index_by_name.get(make_name_key(name), -1)) for name in alignment.taxa]
    if labels and len(label_indices) > len(labels):
        message = (
            f"the matrix has {len(label_indices):,} taxa, but TAXLABELS names {len(labels):,}. Correct one of them."
        )
        raise InputError(message, path, command.line)
    if len(label_indices) < len(labels):
        absent_taxa = [labels[index] for index in sorted(set(range(len(labels))) - set(label_indices))]
        notice = (
            f"{path}, line {command.line}: the matrix has rows for {len(label_indices):,} of the {len(labels):,} taxa "
            f"of TAXLABELS. {quote_text(absent_taxa[0])} is the first without one."
        )
        alignment = replace(alignment, notices=(*alignment.notices, notice))
    if -1 in label_indices or label_indices == sorted(label_indices):
        return alignment
    return alignment.select_taxa(sorted(range(len(label_indices)), key=label_indices.__getitem__))
