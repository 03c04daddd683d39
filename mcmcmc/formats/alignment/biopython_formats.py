"""Clustal, Stockholm and GCG MSF alignments, which Biopython parses."""

import io
import re
import warnings
from pathlib import Path

from mcmcmc.characters.alignment import Alignment
from mcmcmc.errors import InputError
from mcmcmc.formats.matrix import Row, build_alignment
from mcmcmc.formats.nexus.matrix_format import parse_data_types
from mcmcmc.formats.notation import Notation

MAX_BLOCKS = 5_000
"""Biopython copies each sequence once for each interleaved block, so its time is quadratic in their number."""
_HEADERS = {
    "Clustal": r"(?:CLUSTAL|MUSCLE \(|PROBCONS version|MSAPROBS version|Kalign \(|Biopython [0-9])",
    "Stockholm": r"# STOCKHOLM 1\.0",
    "MSF": r"[^>\n]{0,300}\bMSF: *+[0-9]++ ++Type: *+[NP]\b",
}
_HEADER = re.compile("|".join(rf"^[^\S\n]*+(?P<{name}>{pattern})" for name, pattern in _HEADERS.items()), re.MULTILINE)
_CONSERVATION_LINE = re.compile(r"^[ \t*:.]++$", re.MULTILINE)
_BLOCK_SEPARATOR = re.compile(r"\n\s*\n")


def find_format_header(text: str, search_length: int) -> re.Match[str] | None:
    """Search the first `search_length` characters of `text` for a format's header. `lastgroup` names the format."""
    return _HEADER.search(text, 0, search_length)


def parse_with_biopython(text: str, header: re.Match[str], path: Path, data_type: str | None) -> Alignment:
    """Parse the single alignment in `text`, from the `header` that `find_format_header` returned.

    `data_type` overrides the type that would be inferred from the content.
    """
    from Bio import AlignIO

    format_name = str(header.lastgroup)
    header_line = text.count("\n", 0, header.start()) + 1
    first_line, _, body = text[header.start(format_name) :].partition("\n")
    if not body.strip():
        raise InputError(f"the {format_name} file has no sequences.", path, header_line)
    if sum(1 for _ in _BLOCK_SEPARATOR.finditer(body)) > MAX_BLOCKS:
        raise InputError(f"the file is over the limit of {MAX_BLOCKS:,} interleaved blocks. Save it as FASTA.", path)
    if format_name == "Clustal":
        # Biopython fails on conservation lines whose trailing spaces an editor has removed.
        first_line, body = "CLUSTAL", _CONSERVATION_LINE.sub("", body).strip() or "empty"
    elif format_name == "MSF":
        first_line = f"PileUp\n\n{first_line}"
    elif not body.rstrip().endswith("//"):
        raise InputError("the Stockholm alignment does not end with //. Is the file truncated?", path)
    try:
        with warnings.catch_warnings(action="error"):
            records = AlignIO.read(io.StringIO(f"{first_line.rstrip()}\n{body}\n\n"), format_name.lower())
    except (ValueError, AssertionError, IndexError, KeyError, Warning) as error:
        cause = " ".join(str(error).split())[:200].rstrip(".") or "the rows of a block differ in length"
        raise InputError(
            f"cannot read the file as one {format_name} alignment: {cause}. Correct the file, or save it as FASTA.",
            path,
        ) from None
    rows = [Row(record.id, header_line, [str(record.seq)], [header_line]) for record in records]
    notation = Notation()
    if data_type:
        notation.types = parse_data_types(data_type, records.get_alignment_length(), path)
    return build_alignment(rows, path, notation)
