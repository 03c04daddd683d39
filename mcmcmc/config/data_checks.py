"""Reject repeated sites and misdeclared data types. The setting `accept` downgrades each error to a notice."""

from collections.abc import Iterator

import numpy as np

from mcmcmc.characters.alignment import Alignment, Sites
from mcmcmc.characters.composition import find_type_mismatch
from mcmcmc.characters.names import quote_text
from mcmcmc.characters.repeats import find_repeat
from mcmcmc.config.settings import Settings
from mcmcmc.config.subsets import abbreviate_sites
from mcmcmc.errors import InputError
from mcmcmc.formats.data_file import DataFile, Subset
from mcmcmc.formats.ranges import parse_sites

_TYPE_LABELS = {"dna": "DNA", "protein": "protein", "standard": "standard characters"}


def check_data(file: DataFile, settings: Settings) -> list[str]:
    """Check the sites of `file` that the completed `settings` include, and return notices of accepted findings."""
    alignment = file.alignment
    assert alignment
    is_included = np.ones(alignment.site_count, np.bool_)
    is_included[parse_sites(settings.exclude, alignment.site_count)] = False
    partitions = [
        Subset(name, parse_sites(partition.sites, alignment.site_count), path=file.path)
        for name, partition in settings.get_partitions().items()
    ]
    matrices, partitions = _select_included(file.matrices, is_included), _select_included(partitions, is_included)
    notices = []
    for check_name, finding, remedy, subset in (
        *_check_data_types(alignment, matrices or partitions),
        *_check_repeats(alignment, matrices or partitions, are_matrices=bool(matrices)),
    ):
        if check_name not in settings.accept:
            message = f"{finding} {remedy} To analyze the data as they are, add --accept {check_name}."
            raise InputError(message, subset.path, subset.line)
        notices.append(f"{subset.path}: {finding} This is accepted by the setting accept = {check_name}.")
    return notices


_Finding = tuple[str, str, str, Subset]
"""The name of a check, a description of the problem, its remedy, and the affected matrix or partition."""


def _select_included(subsets: tuple[Subset, ...] | list[Subset], is_included: np.ndarray) -> list[Subset]:
    """Restrict `subsets` to the sites in the mask `is_included` [site], and drop those that become empty."""
    return [
        Subset(subset.name, sites, path=subset.path, line=subset.line)
        for subset in subsets
        if len(sites := subset.sites[is_included[subset.sites]])
    ]


def _check_data_types(alignment: Alignment, subsets: list[Subset]) -> Iterator[_Finding]:
    groups: list[Sites] = [
        sites for subset in subsets for sites in alignment.group_sites_by_type(subset.sites).values()
    ]
    if mismatch := find_type_mismatch(alignment, groups):
        declared, apparent = _TYPE_LABELS[mismatch.declared_type], _TYPE_LABELS[mismatch.apparent_type]
        yield (
            "data-type",
            f"sites {abbreviate_sites(mismatch.sites)} are read as {declared}, "
            f"but their letters are those of {apparent}.",
            f"Correct the file's datatype, or give --data-type {mismatch.apparent_type}, "
            "or ranges such as --data-type 'mixed(dna:1-900,protein:901-1200)'.",
            next(subset for subset in subsets if mismatch.sites[0] in subset.sites),
        )


def _check_repeats(alignment: Alignment, subsets: list[Subset], are_matrices: bool) -> Iterator[_Finding]:
    if repeat := find_repeat(alignment, [subset.sites for subset in subsets], are_matrices):
        subset, kind = subsets[repeat.group_index], "matrix" if are_matrices else "partition"
        other_names = ", ".join(quote_text(subsets[index].name) for index in repeat.other_indices[:5])
        yield (
            "repeated-sites",
            f"{len(repeat.sites):,} of the {len(subset.sites):,} sites of the {kind} {quote_text(subset.name)} are "
            f"repeated in {other_names}{', ...' * (len(repeat.other_indices) > 5)}, so they count twice.",
            f"Remove one copy, or exclude its sites ({abbreviate_sites(repeat.sites)}).",
            subset,
        )
