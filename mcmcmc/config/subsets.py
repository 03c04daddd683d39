"""Recode each partition's sites as patterns of the states that its model uses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters import recoding
from mcmcmc.characters.alignment import Alignment, Patterns, Sites
from mcmcmc.characters.excluded_patterns import ExcludedPatterns
from mcmcmc.characters.names import quote_text
from mcmcmc.config.ascertainment import build_excluded_patterns, find_scored_cells, get_symmetry, is_excluded_pattern
from mcmcmc.config.constant_sites import add_constant_sites, find_constant_site_partition
from mcmcmc.config.model_string import ParsedModel, parse_model
from mcmcmc.config.settings import PartitionSettings, SettingError, Settings, attach_setting_keys
from mcmcmc.config.state_count_mixture import NO_MIXTURE, MixtureClasses, mark_ordered_patterns
from mcmcmc.config.state_counts import assign_state_counts
from mcmcmc.errors import InputError
from mcmcmc.formats.ranges import format_sites, parse_sites


@dataclass(frozen=True, eq=False)
class RecodedSubset:
    """Sites with one set of states: a partition or, under Mk, its characters with one state count and ordering.

    `columns` is [site, column of the alignment], with sites in the order of `patterns.pattern_by_site`. `excluded` are
    the patterns that could not have been recorded. The weights of `patterns` include the `constant_site_count` sites
    that the alignment omits. `classes` are those of a mixture over state counts, if the characters follow one.
    """

    name: str
    partition_name: str
    model: ParsedModel
    patterns: Patterns
    columns: NDArray[np.intp]
    excluded: ExcludedPatterns | None = None
    is_ordered: bool = False
    constant_site_count: int = 0
    classes: MixtureClasses = NO_MIXTURE


def abbreviate_sites(sites: Sites) -> str:
    """Format `sites` for a message, in at most 80 characters."""
    text = format_sites(sites)
    return text if len(text) <= 80 else text[:77].rpartition(" ")[0] + " ..."


def parse_pairs(text: str, site_count: int) -> NDArray[np.intp]:
    """Return [pair, 2] zero-based sites from `text`, such as `1:20 2:19`, for an alignment of `site_count` sites."""
    tokens = re.sub(r"\s*:\s*", ":", " ".join(text.replace(",", " ").split())).split()
    for token in tokens:
        match = re.fullmatch("([0-9]{1,18}):([0-9]{1,18})", token)
        if not (match and all(1 <= int(site) <= site_count for site in match.groups())):
            raise InputError(f"{quote_text(token)} is not a pair of sites from 1 to {site_count:,}, such as 1:20.")
    pairs = np.array([token.split(":") for token in tokens], np.intp).reshape(-1, 2) - 1
    if len(repeated_sites := np.flatnonzero(np.bincount(pairs.ravel()) > 1)):
        raise InputError(f"site {repeated_sites[0] + 1:,} is paired twice.")
    return pairs


def recode_partitions(
    full_alignment: Alignment, taxon_indices: list[int], settings: Settings, notices: list[str]
) -> list[RecodedSubset]:
    """Return the subsets of all partitions, for the taxa `taxon_indices` of `full_alignment`, and append to `notices`.

    Every partition of `settings` must have a model.
    """
    with attach_setting_keys("pairs"):
        pairs = parse_pairs(settings.pairs, full_alignment.site_count)
    excluded_sites, ordered_sites = (
        parse_sites(text, full_alignment.site_count) for text in (settings.exclude, settings.ordered)
    )
    subsets: list[RecodedSubset] = []
    for name, partition in settings.get_partitions().items():
        model, partition_sites = (
            parse_model(partition.model or ""),
            parse_sites(partition.sites, full_alignment.site_count),
        )
        sites = np.setdiff1d(partition_sites, excluded_sites, assume_unique=True)
        with attach_setting_keys(*("partitions", name) if settings.partitions else ("model",)):
            if not len(sites):
                groups = []
            elif model.is_mk:
                groups = list(
                    _group_by_state_count(full_alignment, taxon_indices, model, sites, ordered_sites, settings, notices)
                )
            else:
                groups = list(
                    _recode_sites(full_alignment, taxon_indices, model, partition, partition_sites, sites, pairs)
                )
            partition_subsets = _apply_ascertainment(name, model, groups, settings.coding_taxa == "all", notices)
        if not partition_subsets:
            notices.append(f"partition {name} has no site left, and is dropped.")
        subsets += partition_subsets
    if not subsets:
        raise SettingError("no site is left to analyse, once those that are excluded or ruled out by +ASC are gone.")
    if len(pairs) and not any(subset.model.unit == "DOUBLET" for subset in subsets):
        notices.append("the pairs of sites are not used, since no model has +DOUBLET.")
    if len(ordered_sites) and not any(subset.model.is_mk for subset in subsets):
        notices.append("no character is treated as ordered, since no model is MK.")
    if settings.constant_sites:
        with attach_setting_keys("constant_sites"):
            index = find_constant_site_partition([(subset.partition_name, subset.model) for subset in subsets])
        patterns = add_constant_sites(subsets[index].patterns, settings.constant_sites, notices)
        subsets[index] = replace(subsets[index], patterns=patterns, constant_site_count=sum(settings.constant_sites))
    return subsets


class _SiteGroup(NamedTuple):
    """The `sites` of a recoded `alignment`. Under a mixture, `is_site_ordered` has a flag for each site of `alignment`.

    The other fields are those of `RecodedSubset`.
    """

    alignment: Alignment
    sites: Sites | slice
    columns: NDArray[np.intp]
    is_ordered: bool = False
    classes: MixtureClasses = NO_MIXTURE
    is_site_ordered: NDArray[np.bool_] | None = None

    def compress_sites(self, sites: Sites | slice) -> Patterns:
        """Return the patterns of `sites`, which index `alignment`."""
        patterns = self.alignment.compress_sites(sites)
        return (
            patterns if self.is_site_ordered is None else mark_ordered_patterns(patterns, self.is_site_ordered[sites])
        )


def _group_by_state_count(
    full_alignment: Alignment,
    taxon_indices: list[int],
    model: ParsedModel,
    sites: Sites,
    ordered_sites: Sites,
    settings: Settings,
    notices: list[str],
) -> Iterator[_SiteGroup]:
    """Yield the Mk characters at `sites`, grouped by number of states and by whether they are in `ordered_sites`."""
    is_ordered = np.isin(sites, ordered_sites) | (model.family.name == "ORDERED")
    # A state that only a deleted taxon has still counts, as in MrBayes.
    state_counts, is_in_mixture, classes = assign_state_counts(
        full_alignment, taxon_indices, sites, is_ordered, model, settings, notices
    )
    is_ordered &= state_counts > 2
    for state_count in np.unique(state_counts).tolist():
        has_count = state_counts == state_count
        group_sites, group_is_ordered = sites[has_count], (is_ordered & ~is_in_mixture)[has_count]
        alignment = recoding.encode_standard(full_alignment, group_sites, state_count).select_taxa(taxon_indices)
        for is_ordered_group in np.unique(group_is_ordered).tolist():
            indices = np.flatnonzero(group_is_ordered == is_ordered_group)
            group = _SiteGroup(alignment, indices, group_sites[indices, None], is_ordered_group)
            is_mixture = is_in_mixture[has_count][indices].any()
            yield group._replace(classes=classes, is_site_ordered=is_ordered[has_count]) if is_mixture else group


def _recode_sites(
    full_alignment: Alignment,
    taxon_indices: list[int],
    model: ParsedModel,
    partition: PartitionSettings,
    partition_sites: Sites,
    sites: Sites,
    pairs: NDArray[np.intp],
) -> Iterator[_SiteGroup]:
    """Yield `sites` as one group, recoded as binary characters, doublets, codons or amino acids if `model` needs it.

    `partition_sites` also has the partition's excluded sites, and so defines its reading frame.
    """
    all_sites = slice(None)
    alignment = (
        full_alignment if len(taxon_indices) == len(full_alignment.taxa) else full_alignment.select_taxa(taxon_indices)
    )
    if model.family.name == "GTR2" and full_alignment.get_alphabet(sites).name == "standard":
        yield _SiteGroup(recoding.encode_standard(alignment, sites, 2), all_sites, sites[:, None])
    elif model.unit == "DOUBLET":
        partition_pairs = pairs[np.isin(pairs, sites).all(axis=1)]
        if len(unpaired_sites := np.setdiff1d(sites, partition_pairs)):
            raise InputError(
                f"+DOUBLET needs every site to be paired with another of its partition, and these are not: "
                f"{abbreviate_sites(unpaired_sites)}. List them in `pairs`, or give them another partition."
            )
        yield _SiteGroup(recoding.encode_doublets(alignment, partition_pairs), all_sites, partition_pairs)
    elif model.unit:
        codon_offsets = np.searchsorted(partition_sites, sites[: len(sites) // 3 * 3]).reshape(-1, 3)
        if len(partial_codons := codon_offsets[codon_offsets[:, 2] - codon_offsets[:, 0] != 2]):
            raise InputError(
                f"only part of the codon at site {partition_sites[partial_codons[0, 0]] + 1:,} is excluded. "
                "Exclude all of it."
            )
        encode = recoding.translate_codons if model.unit == "NT2AA" else recoding.encode_codons
        yield _SiteGroup(encode(alignment, sites, partition.genetic_code or ""), all_sites, sites.reshape(-1, 3))
    else:
        yield _SiteGroup(alignment, all_sites if len(sites) == full_alignment.site_count else sites, sites[:, None])


def _apply_ascertainment(
    partition_name: str, model: ParsedModel, groups: list[_SiteGroup], uses_all_taxa: bool, notices: list[str]
) -> list[RecodedSubset]:
    """Return a subset for each of `groups`, without the sites that `model.codings` exclude.

    If `uses_all_taxa`, the correction treats every taxon as scored for every character.
    """
    subsets, dropped_columns = [], []
    for group in groups:
        alignment, sites, columns, is_ordered, classes, _ = group
        patterns, excluded = group.compress_sites(sites), None
        if model.codings:
            is_pattern_ordered = is_ordered if patterns.is_ordered is None else patterns.is_ordered
            # A site with no data has the pattern -1, and is dropped too.
            is_dropped = np.append(
                is_excluded_pattern(patterns, model.codings, is_pattern_ordered, uses_all_taxa), True
            )[patterns.pattern_by_site]
            dropped_columns += columns[is_dropped, 0].tolist()
            if is_dropped.all():
                continue
            patterns, columns = (
                group.compress_sites(np.arange(alignment.site_count)[sites][~is_dropped]),
                columns[~is_dropped],
            )
            excluded = build_excluded_patterns(patterns, model.codings, get_symmetry(model, is_ordered), uses_all_taxa)
        state_range = " to ".join(map(str, [*sorted(classes.state_counts)[:1], len(patterns.alphabet.states)]))
        state_description = f"{state_range} {'ordered ' * is_ordered}states"
        name = f"{partition_name} ({state_description})" if len(groups) > 1 else partition_name
        subsets.append(
            RecodedSubset(name, partition_name, model, patterns, columns, excluded, is_ordered, classes=classes)
        )
    if dropped_columns:
        count_text = "1 character" if len(dropped_columns) == 1 else f"{len(dropped_columns):,} characters"
        notices.append(
            f"the coding of {model} says that {count_text} could not have been recorded, being constant or "
            f"uninformative among the scored taxa, or empty. Excluded: {abbreviate_sites(np.array(dropped_columns))}."
        )
    if model.codings and uses_all_taxa and not all(find_scored_cells(subset.patterns).all() for subset in subsets):
        notices.append(
            'coding_taxa = "all" conditions each character as if no cell were missing, as MrBayes does. '
            "These data have missing or ambiguous cells, so branch lengths are biased."
        )
    return subsets
