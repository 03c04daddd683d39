"""Writing of alignments as FASTA, MAPLE, PHYLIP or NEXUS."""

from collections.abc import Iterator

import numpy as np

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import DATA_TYPES
from mcmcmc.characters.names import quote_text
from mcmcmc.errors import InputError
from mcmcmc.formats.alignment.maple import format_maple
from mcmcmc.formats.newick.tree import quote_name


def format_alignment(alignment: Alignment, format: str) -> Iterator[str]:
    """Yield `alignment` as `fasta`, `maple`, relaxed `phylip` or `nexus`, in chunks that end in newlines."""
    if format == "maple":
        yield from format_maple(alignment)
        return
    segments, alphabet = alignment.segments, alignment.segments[0].alphabet
    symbol_tables = [
        (np.array(list(segment_alphabet.symbols), np.bytes_), slice(start, stop))
        for segment_alphabet, start, stop in segments
    ]
    rows = (b"".join(symbols[row[sites]].tobytes() for symbols, sites in symbol_tables) for row in alignment.matrix)
    sequences = (row.replace(b"\0", b"").decode() for row in rows)
    site_count = alignment.site_count * len(alphabet.states[0])
    if format == "fasta":
        yield from (f">{name}\n{sequence}\n" for name, sequence in zip(alignment.taxa, sequences, strict=True))
        return
    if format == "phylip":
        names, header, footer = list(alignment.taxa), f"{len(alignment.taxa)} {site_count}\n", ""
        if names_with_spaces := [name for name in names if name.split() != [name]]:
            raise InputError(
                f"PHYLIP does not allow the space in {quote_text(names_with_spaces[0])}. Choose FASTA or NEXUS."
            )
    else:
        names, footer = [quote_name(name, bare_underscores=True) for name in alignment.taxa], ";\nend;\n"
        data_type = alphabet.name if alphabet.name in DATA_TYPES else "dna"
        if len(segments) > 1:
            ranges = (f"{segment.alphabet.name}:{segment.start + 1}-{segment.stop}" for segment in segments)
            data_type = f"mixed({','.join(ranges)})"
        symbols_option = "".join(
            {
                f' symbols="{segment_alphabet.states}"'
                for segment_alphabet, _, _ in segments
                if segment_alphabet.name == "standard"
            }
        )
        header = (
            f"#NEXUS\n\nbegin data;\ndimensions ntax={len(names)} nchar={site_count};\n"
            f"format datatype={data_type}{symbols_option} missing=? gap=-;\nmatrix\n"
        )
    name_width = max(8, *map(len, names))
    yield header
    yield from (f"{name:{name_width}}  {sequence}\n" for name, sequence in zip(names, sequences, strict=True))
    yield footer
