"""Reading of data files. The format is detected from the content, not from the file name."""

import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from mcmcmc.characters.names import quote_text
from mcmcmc.errors import InputError
from mcmcmc.formats.alignment.biopython_formats import find_format_header, parse_with_biopython
from mcmcmc.formats.alignment.fasta import read_fasta
from mcmcmc.formats.alignment.phylip import PHYLIP_HEADER, parse_phylip
from mcmcmc.formats.alignment.tnt import XREAD, parse_tnt
from mcmcmc.formats.concatenation import MatrixSource, join_matrices
from mcmcmc.formats.data_file import DataFile, Sets
from mcmcmc.formats.nexus.reader import SCRIPT_COMMANDS, parse_nexus
from mcmcmc.formats.nexus.sets import read_sets
from mcmcmc.formats.text import TextReader

_NEXUS = re.compile(r"\s*+(?:#nexus|\[|begin\s)", re.IGNORECASE)
_NEXUS_BELOW_TITLE = re.compile(r"^#nexus\b", re.IGNORECASE | re.MULTILINE)
_FASTA = re.compile(r"^[^\S\n]*+>", re.MULTILINE)
_SCRIPT = re.compile(rf"^[^\S\n]*+(?:begin|{SCRIPT_COMMANDS})\b[^;=]*+[;=]", re.IGNORECASE | re.MULTILINE)
_COMPRESSION_SUFFIX = re.compile(r"\.(?:gz|bz2|xz|zst)$", re.IGNORECASE)
_HEADER_SEARCH_LENGTH = 10_000


def read_data_file(
    path: str | PathLike[str], data_type: str | None = None, suggested_type: str | None = None
) -> DataFile:
    """Read FASTA, MAPLE, PHYLIP, NEXUS, TNT, Clustal, Stockholm, MSF or MrBayes commands, plain or compressed.

    `data_type`, such as `protein` or `mixed(dna:1-90,standard:91-100)`, overrides the declared or inferred type.
    `suggested_type` does so only for the formats that cannot declare a type: all but NEXUS and TNT.
    """
    path = Path(path)
    reader = TextReader(path)
    head = reader.head
    if _NEXUS.match(head) or _NEXUS_BELOW_TITLE.search(head, 0, _HEADER_SEARCH_LENGTH):
        return parse_nexus(reader.read_all(), path, data_type)
    phylip_header, fasta_header = (
        PHYLIP_HEADER.search(head, 0, _HEADER_SEARCH_LENGTH),
        _FASTA.search(head, 0, _HEADER_SEARCH_LENGTH),
    )
    if XREAD.search(head, 0, fasta_header.start() if fasta_header else _HEADER_SEARCH_LENGTH):
        return parse_tnt(reader.read_all(), path, data_type)
    if not fasta_header and (
        format_header := find_format_header(head, phylip_header.start() if phylip_header else _HEADER_SEARCH_LENGTH)
    ):
        return DataFile(path, parse_with_biopython(reader.read_all(), format_header, path, data_type or suggested_type))
    if phylip_header and not (fasta_header and fasta_header.start() < phylip_header.start()):
        return DataFile(path, parse_phylip(reader.read_all(), path, data_type or suggested_type))
    if not fasta_header and _SCRIPT.search(head, 0, _HEADER_SEARCH_LENGTH):
        return parse_nexus(reader.read_all(), path, data_type)
    if fasta_header or _FASTA.search(head):
        return DataFile(path, read_fasta(reader, data_type or suggested_type))
    text = reader.read_all()
    first_text = re.search(r"\S.{0,80}", text)
    if first_text is None:
        raise InputError("the file is empty.", path)
    raise InputError(
        f"the file starts with {quote_text(first_text[0])}, but FASTA starts with >, NEXUS with #NEXUS, and PHYLIP "
        "with the numbers of taxa and sites. TNT, Clustal, Stockholm and MSF are recognized by their headers. "
        "Remove what comes before that, or convert the file.",
        path,
        text.count("\n", 0, first_text.start()) + 1,
    )


def concatenate_files(files: Sequence[DataFile]) -> DataFile:
    """Concatenate the matrices of `files`, with one partition for each, keeping their excluded and ordered sites.

    If a file has MrBayes commands, only its matrix is used, with a notice.
    """
    if len(files) == 1:
        return files[0]
    sources, sets, site_offset = [], Sets(), 0
    for file in files:
        alignment = file.alignment
        if alignment is None:
            raise InputError(
                "there is no MATRIX in a DATA or CHARACTERS block. Give the file that contains the data.", file.path
            )
        if file.script:
            notice = (
                f"{file.path}: only its matrix is used. A MrBayes block is not applied, nor are partitions, "
                "exclusions, weights and ordered characters."
            )
            alignment = replace(alignment, notices=(*alignment.notices, notice))
        else:
            _append_sets(sets, read_sets(file), site_offset)
        sources.append(MatrixSource(Path(_COMPRESSION_SUFFIX.sub("", file.path.name)).stem, alignment, file.path))
        site_offset += alignment.site_count
    alignment, subsets = join_matrices(sources)
    return DataFile(files[0].path, alignment, subsets, sets=sets)


def _append_sets(joined_sets: Sets, file_sets: Sets, site_offset: int) -> None:
    """Add to `joined_sets` the excluded and ordered sites of a file whose first site is at `site_offset`."""
    joined_sets.excluded = np.append(joined_sets.excluded, file_sets.excluded + site_offset)
    joined_sets.ordered = np.append(joined_sets.ordered, file_sets.ordered + site_offset)
    joined_sets.notices += file_sets.notices
    for key, location in file_sets.locations.items():
        if key == "partition":
            joined_sets.notices.append(f"{location}: this is not applied, since each file is one partition.")
        else:
            joined_sets.locations[key] = " and ".join(filter(None, (joined_sets.locations.get(key), location)))
