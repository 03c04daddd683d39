"""Posterior predictive replicates: a partition's data, simulated from one MCMC sample."""

from collections.abc import Mapping, Set
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alignment import Patterns
from mcmcmc.characters.alphabet import Alphabet
from mcmcmc.config.ascertainment import is_excluded_pattern
from mcmcmc.formats.newick.tree import Tree
from mcmcmc.simulation.sequences import evolve_classified_sites, evolve_sequences
from mcmcmc.spec.analysis import Distribution, Parameter, SiteModel

_MAX_REJECTION_ROUNDS, _SITES_PER_ROUND = 30, 2000


class AscertainmentError(Exception):
    """Rejection sampling failed, because the coding excludes nearly every site that evolves on the tree."""


def fix_model_parameters(model: SiteModel, values: Mapping[str, float]) -> SiteModel:
    """Return `model` with each free parameter fixed at `values`, which are keyed by column label."""
    choice = model.matrix_choice
    level_count, level = (len(choice.levels), int(values[choice.labels[0]])) if choice else (1, 0)

    def fix_parameter(parameter: Parameter, block_count: int = 1, block_index: int = 0) -> Parameter:
        """Fix `parameter` at block `block_index` of its values, which are divided into `block_count` equal blocks."""
        numbers = tuple(values[label] for label in parameter.labels) if parameter.is_free else parameter.prior.arguments
        size = len(numbers) // block_count
        block = numbers[block_index * size : (block_index + 1) * size]
        return replace(parameter, prior=Distribution("fixed", block), scales=())

    site_rates, selection, multiplier = model.site_rates, model.selection, model.multiplier
    if site_rates:
        site_rates = replace(site_rates, parameters=tuple(map(fix_parameter, site_rates.parameters)))
    if selection:
        selection = replace(selection, omegas=tuple(map(fix_parameter, selection.omegas)))
    if multiplier:
        multipliers, index = multiplier
        fixed_multiplier = fix_parameter(multipliers, len(multipliers.labels), index)
        multiplier = replace(fixed_multiplier, name=multipliers.labels[index]), 0
    return replace(
        model,
        exchangeabilities=tuple(fix_parameter(parameter, level_count, level) for parameter in model.exchangeabilities),
        frequencies=fix_parameter(model.frequencies, level_count, level),
        site_rates=site_rates,
        pinvar=model.pinvar and fix_parameter(model.pinvar),
        selection=selection,
        class_weights=model.class_weights and fix_parameter(model.class_weights),
        matrix_choice=None,
        multiplier=multiplier,
    )


def prune_tree(tree: Tree, taxon_indices: NDArray[np.intp]) -> Tree:
    """Return the subtree that `taxon_indices` induce, with its taxa in that order; or `tree`, if they are all its taxa.

    Under a reversible model, their sites have the same distribution on both trees.
    """
    if len(taxon_indices) == len(tree.taxa):
        return tree
    # For each node of `tree`, the new nodes below it that have no parent yet, with their distances from it.
    pending_children = {int(taxon): [(new_node, 0.0)] for new_node, taxon in enumerate(taxon_indices)}
    new_branches: dict[int, tuple[int, float]] = {}
    node_count = len(taxon_indices)
    branches = zip([*tree.parents.tolist(), -1], [*tree.lengths.tolist(), 0], strict=True)
    for node, (parent, length) in enumerate(branches):
        children = pending_children.pop(node, [])
        if len(children) > 1:
            new_branches |= {child: (node_count, distance) for child, distance in children}
            children, node_count = [(node_count, 0.0)], node_count + 1
        for child, distance in children:
            pending_children.setdefault(parent, []).append((child, distance + length))
    parents, lengths = zip(*(new_branches[node] for node in range(node_count - 1)), strict=True)
    return Tree(tuple(tree.taxa[taxon] for taxon in taxon_indices), np.array(parents, np.int32), np.array(lengths))


def is_observable(
    codes: NDArray[np.unsignedinteger], alphabet: Alphabet, codings: Set[str], is_ordered: bool | NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return [site] whether `codings` allow each site of `codes` [taxon, site], given `is_ordered` [site]."""
    return ~is_excluded_pattern(Patterns(codes, np.ones(codes.shape[1], np.int64), alphabet), codings, is_ordered)


def simulate_replicate(
    tree: Tree,
    model: SiteModel,
    is_missing: NDArray[np.bool_],
    alphabet: Alphabet,
    codings: Set[str],
    rng: np.random.Generator,
) -> NDArray[np.unsignedinteger]:
    """Return [taxon, site] codes of `alphabet`, with missing data wherever `is_missing` [taxon, site].

    Each site is redrawn until `codings` allow its scored cells. Raise AscertainmentError if that takes too long.
    """
    missing_code = alphabet.code_dtype.type(alphabet.missing_code)
    if not codings:
        return np.where(is_missing, missing_code, evolve_sequences(tree, model, is_missing.shape[1], rng))
    codes, remaining_sites = np.empty(is_missing.shape, alphabet.code_dtype), np.arange(is_missing.shape[1])
    for _ in range(_MAX_REJECTION_ROUNDS):
        sites = np.repeat(remaining_sites, -(-_SITES_PER_ROUND // len(remaining_sites)))
        states, site_classes = evolve_classified_sites(tree, model, len(sites), rng)
        candidates = np.where(is_missing[:, sites], missing_code, states)
        is_ordered = site_classes >= model.class_count - model.ordered_class_count
        accepted = np.flatnonzero(is_observable(candidates, alphabet, codings, is_ordered))
        completed_sites, first_indices = np.unique(sites[accepted], return_index=True)
        codes[:, completed_sites] = candidates[:, accepted[first_indices]]
        if not len(remaining_sites := np.setdiff1d(remaining_sites, completed_sites)):
            return codes
    raise AscertainmentError
