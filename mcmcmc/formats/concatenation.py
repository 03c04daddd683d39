"""Concatenation of several matrices into one alignment, with a partition for each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.concatenation import join_alignments
from mcmcmc.characters.names import MAX_TAXA, quote_text, suggest_match
from mcmcmc.errors import InputError
from mcmcmc.formats.data_file import Subset
from mcmcmc.formats.matrix import EMPTY_ROW_WARNING, describe_empty_rows


class MatrixSource(NamedTuple):
    """An `alignment` to concatenate, the `name` of its partition, and its location (`path`, `line`)."""

    name: str
    alignment: Alignment
    path: Path
    line: int | None = None


def join_matrices(sources: Sequence[MatrixSource]) -> tuple[Alignment, tuple[Subset, ...]]:
    """Return the concatenation of `sources`, and the partition of each.

    Between matrices, spaces and underscores in taxon names are treated as equal. A taxon keeps its first spelling.
    """
    name_by_key: dict[str, str] = {}
    alignments: list[Alignment] = []
    subsets: dict[str, Subset] = {}
    start = 0
    for name, alignment, path, line in sources:
        keys = [taxon.replace(" ", "_") for taxon in alignment.taxa]
        key_counts = Counter(keys)
        taxa = [
            name_by_key.setdefault(key, taxon) if key_counts[key] == 1 else taxon
            for key, taxon in zip(keys, alignment.taxa, strict=True)
        ]
        if alignments and len(name_by_key) > MAX_TAXA:
            raise InputError(f"together, the matrices are over the limit of {MAX_TAXA:,} taxa.", path, line)
        alignments.append(replace(alignment, taxa=tuple(taxa)))
        while name in subsets:
            name += f"_{len(subsets) + 1}"
        subsets[name] = Subset(name, np.arange(start, start + alignment.site_count), path=path, line=line)
        start += alignment.site_count
    notices = tuple(_check_taxon_overlap(sources, alignments))
    joined_alignment = join_alignments(alignments, merge_segments=True)

    def locate_taxon(taxon: int) -> str:
        paths = (
            source.path
            for source, part in zip(sources, alignments, strict=True)
            if joined_alignment.taxa[taxon] in part.taxa
        )
        return str(next(paths))

    # A taxon without data in one matrix may have them in another.
    matrix_notices = [notice for notice in joined_alignment.notices if not notice.endswith(EMPTY_ROW_WARNING)]
    notices = (*matrix_notices, *describe_empty_rows(joined_alignment, locate_taxon), *notices)
    return replace(joined_alignment, notices=notices), tuple(subsets.values())


def _check_taxon_overlap(sources: Sequence[MatrixSource], alignments: Sequence[Alignment]) -> Iterator[str]:
    """Yield a notice if some taxa are absent from some `alignments`, since a misspelled name splits a taxon in two.

    Raise InputError if a matrix shares no taxon with any other.
    """
    matrix_counts = Counter(taxon for alignment in alignments for taxon in alignment.taxa)
    for source, alignment in zip(sources, alignments, strict=True):
        if all(matrix_counts[taxon] == 1 for taxon in alignment.taxa):
            raise InputError(
                f"the matrices are joined by taxon name, but this one shares no name with another. Its first is "
                f"{quote_text(alignment.taxa[0])}. Give each taxon the same name throughout.",
                source.path,
                source.line,
            )
    if incomplete_taxa := [taxon for taxon, count in matrix_counts.items() if count < len(alignments)]:
        rarest_taxon = min(incomplete_taxa, key=matrix_counts.__getitem__)
        cooccurring_taxa = {
            taxon for alignment in alignments if rarest_taxon in alignment.taxa for taxon in alignment.taxa
        }
        yield (
            f"{len(incomplete_taxa):,} of the {len(matrix_counts):,} taxa are absent from some of the "
            f"{len(alignments):,} matrices, and have missing data there. "
            f"{quote_text(rarest_taxon)} is in {matrix_counts[rarest_taxon]:,}."
            + suggest_match(rarest_taxon, [taxon for taxon in incomplete_taxa if taxon not in cooccurring_taxa][:1000])
        )
