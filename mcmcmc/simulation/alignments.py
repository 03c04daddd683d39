"""Simulate an alignment from settings whose parameters are all fixed. Every partition evolves on the same tree."""

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alignment import Alignment, Patterns, Segment, Sites
from mcmcmc.characters.alphabet import DNA, PROTEIN, RESTRICTION, STANDARD_STATES, Alphabet, make_standard_alphabet
from mcmcmc.config.ascertainment import is_excluded_pattern
from mcmcmc.config.linking import build_rate_multipliers
from mcmcmc.config.model_string import ParsedModel, parse_model
from mcmcmc.config.settings import PartitionSettings, Settings, attach_setting_keys
from mcmcmc.config.site_model import build_partition_parameters, build_site_model
from mcmcmc.config.subsets import abbreviate_sites, parse_pairs
from mcmcmc.errors import InputError
from mcmcmc.formats.newick.tree import Tree
from mcmcmc.formats.ranges import parse_sites
from mcmcmc.simulation.sequences import evolve_sequences
from mcmcmc.spec.analysis import Parameter, SiteModel

# Under a coding, sites are drawn by rejection sampling.
_MAX_REJECTION_ROUNDS = 1000


def simulate_alignment(
    tree: Tree, settings: Settings, site_count: int, state_count: int, rng: np.random.Generator
) -> Alignment:
    """Return an alignment of `site_count` columns, three for each codon. Mk characters have `state_count` states."""
    partitions = settings.get_partitions()
    columns = {}
    for name, partition in partitions.items():
        with attach_setting_keys("partitions", name, "sites"):
            columns[name] = parse_sites(partition.sites, site_count)
    if len(
        invalid_sites := np.flatnonzero(np.bincount(np.concatenate(list(columns.values())), minlength=site_count) != 1)
    ):
        raise InputError(
            f"each of the {site_count:,} sites (--sites) must be in one partition. "
            f"These are not: {abbreviate_sites(invalid_sites)}."
        )
    multipliers = build_rate_multipliers(
        settings, {name: len(sites) for name, sites in columns.items()}, dict.fromkeys(partitions, 0)
    )
    codes, alphabet_indices = np.empty((len(tree.taxa), site_count), np.uint8), np.empty(site_count, np.intp)
    alphabets: dict[Alphabet, int] = {}
    for name, partition in partitions.items():
        model = parse_model(partition.model or "")
        alphabet = _choose_alphabet(model, state_count)
        alphabet_indices[columns[name]] = alphabets.setdefault(alphabet, len(alphabets))
        is_ordered = np.isin(columns[name], parse_sites(settings.ordered, site_count)) | (
            model.family.name == "ORDERED"
        )
        is_ordered &= model.is_mk
        for is_ordered_group in np.unique(is_ordered).tolist():
            site_columns = _group_columns(
                model, columns[name][is_ordered == is_ordered_group], parse_pairs(settings.pairs, site_count)
            )
            partition_codes = _simulate_partition(
                tree, model, partition, alphabet, len(site_columns), is_ordered_group, multipliers.get(name), rng
            )
            for row, partition_row in zip(codes, partition_codes, strict=True):
                row[site_columns] = partition_row
    segment_starts = np.flatnonzero(np.diff(alphabet_indices, prepend=-1)).tolist()
    segments = (
        Segment(list(alphabets)[alphabet_indices[start]], start, end)
        for start, end in zip(segment_starts, [*segment_starts[1:], site_count], strict=True)
    )
    return Alignment(tree.taxa, codes, tuple(segments))


def _choose_alphabet(model: ParsedModel, state_count: int) -> Alphabet:
    if model.unit == "NT2AA":
        raise InputError("+NT2AA does not say which codons stand for the amino acids. Simulate without it.")
    if model.is_mk:
        return make_standard_alphabet(STANDARD_STATES[:state_count])
    return {"dna": DNA, "protein": PROTEIN}.get(model.data_types[0], RESTRICTION)


def _group_columns(model: ParsedModel, sites: Sites, pairs: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return [model site, column]: `sites` grouped into codons or doublets. Without `pairs`, doublets are adjacent."""
    columns_per_site = len(model.get_states()[0])
    if columns_per_site == 2 and len(pairs):
        partition_pairs = pairs[np.isin(pairs, sites).all(axis=1)]
        if partition_pairs.size < len(sites):
            raise InputError(
                "these sites are not paired within their partition: "
                f"{abbreviate_sites(np.setdiff1d(sites, partition_pairs))}."
            )
        return np.asarray(partition_pairs)
    if len(sites) % columns_per_site:
        raise InputError(f"{model} needs a number of sites that divides by {columns_per_site}, not {len(sites):,}.")
    return sites.reshape(-1, columns_per_site)


def _simulate_partition(
    tree: Tree,
    model: ParsedModel,
    partition: PartitionSettings,
    alphabet: Alphabet,
    site_count: int,
    is_ordered: bool,
    multiplier: tuple[Parameter, int] | None,
    rng: np.random.Generator,
) -> NDArray[np.uint8]:
    """Return [taxon, model site, column] codes of `alphabet`, for `site_count` sites of `model`."""
    genetic_code = partition.genetic_code or ""
    states = alphabet.states if model.is_mk else model.get_states(genetic_code)
    parameters = build_partition_parameters(model, partition, states)
    site_model = build_site_model(
        model, parameters, states, genetic_code=genetic_code, is_ordered=is_ordered, multiplier=multiplier
    )
    if model.codings:
        return _simulate_ascertained_sites(tree, model, site_model, alphabet, site_count, is_ordered, rng)[..., None]
    codes_by_state = np.array([[alphabet.states.index(letter) for letter in state] for state in states], np.uint8)
    tip_states = evolve_sequences(tree, site_model, site_count, rng)
    return codes_by_state[tip_states] if model.unit else tip_states[..., None]


def _simulate_ascertained_sites(
    tree: Tree,
    model: ParsedModel,
    site_model: SiteModel,
    alphabet: Alphabet,
    site_count: int,
    is_ordered: bool,
    rng: np.random.Generator,
) -> NDArray[np.uint8]:
    """Return [taxon, site] states of `site_count` characters that `model.codings` allow."""
    batches, remaining_count = [], site_count
    for _ in range(_MAX_REJECTION_ROUNDS):
        tip_states = evolve_sequences(tree, site_model, min(max(site_count, 1000), 50_000 + remaining_count), rng)
        patterns = Patterns(tip_states, np.ones(tip_states.shape[1], np.int64), alphabet)
        batches.append(tip_states[:, ~is_excluded_pattern(patterns, model.codings, is_ordered)][:, :remaining_count])
        if not (remaining_count := remaining_count - batches[-1].shape[1]):
            return np.hstack(batches)
    raise InputError(f"on this tree, hardly any character can be recorded under {model}. Lengthen the tree.")
