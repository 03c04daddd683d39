"""Matching of the names in a table to taxa, whose names may be complete GenBank or GISAID headers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from mcmcmc.formats.dates.calendar import is_calendar_date, is_number

_ACCESSION = re.compile(
    r"(?<![a-z0-9])(epi_?isl_?[0-9]+|epi[0-9]+|[a-z]{1,6}_?[0-9]{5,10})(\.[0-9]+)?(?![a-z0-9])", re.IGNORECASE
)
# Nextstrain's metadata omit the virus prefix of GISAID's strain names.
_VIRUS_PREFIX = re.compile(r"^(?:hcov-19|sars-cov-2|hmpxv|hrsv)/", re.IGNORECASE)


class MatchKind(IntEnum):
    """The part of a taxon's name that a table cell matches. Lower values take precedence."""

    NAME = 0
    ACCESSION = 1
    FIELD = 2


class NameMatch(NamedTuple):
    taxon: str
    kind: MatchKind


class TaxonIndex:
    """Looks up a table cell among `taxa` in constant time. A key that several taxa share matches none of them."""

    def __init__(self, taxa: Sequence[str]) -> None:
        self.taxa = frozenset(taxa)
        self._by_name = _index_unique_keys((_normalize_name(taxon), taxon) for taxon in taxa)
        accessions = [(taxon, *parts) for taxon in taxa for parts in _ACCESSION.findall(taxon.lower())]
        self._by_accession = _index_unique_keys((stem, taxon) for taxon, stem, _ in accessions)
        self._by_version = _index_unique_keys((stem + version, taxon) for taxon, stem, version in accessions)
        self._by_field = _index_unique_keys((field, taxon) for taxon in taxa for field in _extract_fields(taxon))

    def match_column(self, cells: Iterable[str]) -> dict[str, NameMatch]:
        """Map those `cells` that identify a taxon to it, keeping only each taxon's best kind of match."""
        matches = {cell: match for cell in set(cells) if cell and (match := self._match_cell(cell))}
        best_kinds: dict[str, MatchKind] = {}
        for taxon, kind in matches.values():
            best_kinds[taxon] = min(kind, best_kinds.get(taxon, kind))
        # In a table of full names, the row "Ursus" does not date the taxon "Ursus arctos".
        has_full_names = 2 * Counter(best_kinds.values())[MatchKind.NAME] > len(self.taxa)
        return {
            cell: match
            for cell, match in matches.items()
            if match.kind == best_kinds[match.taxon] and not (has_full_names and match.kind == MatchKind.FIELD)
        }

    def _match_cell(self, cell: str) -> NameMatch | None:
        if cell in self.taxa:
            return NameMatch(cell, MatchKind.NAME)
        key = _normalize_name(cell)
        if taxon := self._by_name.get(key):
            return NameMatch(taxon, MatchKind.NAME)
        if self._by_version and (accession := _ACCESSION.fullmatch(key)):
            # Two different versions of an accession do not match.
            fallback = self._by_version if accession[2] else self._by_accession
            if taxon := self._by_version.get(key) or fallback.get(accession[1]):
                return NameMatch(taxon, MatchKind.ACCESSION)
        if taxon := self._by_field.get(key):
            return NameMatch(taxon, MatchKind.FIELD)
        if "|" in cell or " " in cell:
            # The table has the full header, and the alignment only its identifier.
            fields = [_normalize_name(field) for field in (cell.split()[0], *cell.split("|"))]
            taxa = {self._by_name.get(field) for field in fields if "|" in cell or _ACCESSION.fullmatch(field)}
            if len(matched_taxa := [taxon for taxon in taxa if taxon]) == 1:
                return NameMatch(matched_taxa[0], MatchKind.FIELD)
        return None


def _normalize_name(name: str) -> str:
    return "_".join(unicodedata.normalize("NFC", name).strip("'").lstrip(">").casefold().split())


def _extract_fields(taxon: str) -> set[str]:
    """Return the first word of `taxon` and its fields between `|`, except dates and later numeric fields."""
    first_word = taxon.split(maxsplit=1)[0]
    fields = {_normalize_name(field) for text in (taxon, first_word) for field in text.split("|")}
    fields |= {_VIRUS_PREFIX.sub("", field) for field in fields}
    identifier = first_word.split("|")[0]
    return {
        field
        for field in fields - {""}
        if field == identifier or not field[0].isdigit() or not (is_number(field) or is_calendar_date(field))
    }


def _index_unique_keys(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Map each key of the (key, taxon) `pairs` that belongs to exactly one taxon to that taxon."""
    distinct_pairs = set(pairs)
    counts = Counter(key for key, _ in distinct_pairs)
    return {key: taxon for key, taxon in distinct_pairs if counts[key] == 1}
