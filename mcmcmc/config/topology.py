"""Resolve the constraints, the fixed topology and the starting tree on the analyzed taxa."""

from collections.abc import Sequence

import numpy as np

from mcmcmc.characters.names import match_names, quote_text
from mcmcmc.config.settings import SettingError, Settings, attach_setting_keys
from mcmcmc.config.time.values import parse_age
from mcmcmc.errors import InputError
from mcmcmc.formats.newick.tree import parse_newick
from mcmcmc.spec.analysis import Clade, UserTree


def resolve_topology(
    settings: Settings, all_taxa: Sequence[str], taxon_indices: Sequence[int], notices: list[str]
) -> tuple[tuple[Clade, ...], UserTree | None]:
    """Return the constraint clades and the starting tree of `settings`, and append any `notices`.

    `taxon_indices` are the positions of the analyzed taxa in `all_taxa`, and the results are numbered by position in
    `taxon_indices`. On an unrooted tree, a constraint is stored as the side of its split without the first taxon.
    """
    retained_indices = {taxon: index for index, taxon in enumerate(taxon_indices)}
    taxa, is_rooted = [all_taxa[taxon] for taxon in taxon_indices], settings.time is not None
    constraints = []
    for name, constraint in settings.constraints.items():
        with attach_setting_keys("constraints", name):
            members = frozenset(
                retained_indices[taxon] for taxon in match_names(constraint.taxa, all_taxa) if taxon in retained_indices
            )
            if constraint.age is not None and len(members) < 2:
                raise InputError("a node with an age needs two taxa or more. A tip's own age goes in [time.ages].")
        clade = Clade(name, members, None if constraint.age is None else parse_age(constraint.age))
        if clade.age or _is_nontrivial_clade(members, len(taxa), is_rooted):
            constraints.append(clade)
        else:
            notices.append(f"the constraint {name} has no effect: every tree of these taxa satisfies it.")
    for index, clade in enumerate(constraints):
        with attach_setting_keys("constraints", clade.name):
            _require_compatible([clade], constraints[:index], "the constraint {}", taxa, is_rooted)

    fixed_tree, start_tree = (
        _parse_user_tree(settings, key, all_taxa, retained_indices) for key in ("fixed_topology", "start_tree")
    )
    fixed_clades, start_clades = (
        _list_clades(tree, len(taxa), is_rooted) if tree else [] for tree in (fixed_tree, start_tree)
    )
    with attach_setting_keys("fixed_topology"):
        _require_compatible(fixed_clades, constraints, "the constraint {}", taxa, is_rooted)
    with attach_setting_keys("start_tree"):
        _require_compatible(start_clades, constraints, "the constraint {}", taxa, is_rooted)
        start_taxon_sets = {clade.taxa for clade in start_clades}
        missing_clades = [clade for clade in fixed_clades if clade.taxa not in start_taxon_sets]
        _require_compatible(start_clades, missing_clades, "the fixed topology", taxa, is_rooted)

    clade_by_taxa: dict[frozenset[int], Clade] = {}
    for clade in (*constraints, *fixed_clades):
        members = _normalize_split(clade.taxa, len(taxa), is_rooted)
        duplicate = clade_by_taxa.get(members)
        if duplicate and duplicate.age and clade.age:
            raise SettingError(f"it calibrates the same node as {duplicate.name}.", "constraints", clade.name)
        if clade.age or not duplicate:
            clade_by_taxa[members] = Clade(clade.name, members, clade.age)
    if settings.branch_prior == "fixed":
        is_resolved = len({_normalize_split(clade.taxa, len(taxa), False) for clade in fixed_clades}) == len(taxa) - 3
        if is_rooted or not (fixed_tree and fixed_tree.lengths is not None and is_resolved):
            cause = "fixed lengths need an unrooted fixed_topology with no polytomy and a length on every branch."
            raise SettingError(cause, "branch_prior")
        start_tree = fixed_tree
    return tuple(clade_by_taxa.values()), start_tree


def _is_nontrivial_clade(members: frozenset[int], taxon_count: int, is_rooted: bool) -> bool:
    return 2 <= len(members) <= taxon_count - (1 if is_rooted else 2)


def _normalize_split(members: frozenset[int], taxon_count: int, is_rooted: bool) -> frozenset[int]:
    """Return `members`, or on an unrooted tree the side of its split that excludes taxon 0."""
    return members if is_rooted or 0 not in members else frozenset(range(taxon_count)) - members


def _require_compatible(
    clades: Sequence[Clade],
    other_clades: Sequence[Clade],
    description_template: str,
    taxa: Sequence[str],
    is_rooted: bool,
) -> None:
    """Raise an `InputError` if one of `clades` conflicts with one of `other_clades`.

    `description_template` is formatted with the name of the conflicting clade for the message.
    """
    for other_clade in other_clades:
        for clade in clades:
            intersection = clade.taxa & other_clade.taxa
            if len(intersection) in (0, len(clade.taxa), len(other_clade.taxa)):
                continue
            if is_rooted or len(clade.taxa) + len(other_clade.taxa) - len(intersection) < len(taxa):
                shared_taxon, first_only_taxon, second_only_taxon = (
                    quote_text(taxa[min(side)])
                    for side in (intersection, clade.taxa - intersection, other_clade.taxa - intersection)
                )
                raise InputError(
                    f"no tree can meet both this and {description_template.format(other_clade.name)}. This groups "
                    f"{shared_taxon} with {first_only_taxon} and without {second_only_taxon}; that groups it with "
                    f"{second_only_taxon} and without {first_only_taxon}."
                )


def _parse_user_tree(
    settings: Settings, key: str, all_taxa: Sequence[str], retained_indices: dict[int, int]
) -> UserTree | None:
    """Parse the tree in the setting `key`, prune the deleted taxa and suppress unary nodes. Return None if it is unset.

    `retained_indices` maps an index in `all_taxa` to the index among the analyzed taxa.
    """
    if (text := getattr(settings, key)) is None:
        return None
    with attach_setting_keys(key):
        tree = parse_newick(text)
        tips = match_names(tree.taxa, all_taxa)
        if missing_taxa := sorted(retained_indices.keys() - set(tips)):
            raise InputError(f"the tree lacks {quote_text(all_taxa[missing_taxa[0]])}.")
        if len(set(tips)) < len(tips) or (tree.lengths < 0).any():
            raise InputError("the tree has a taxon twice, or a negative length.")
    # For each node of the input tree, its nearest descendants in the pruned tree, as (new index, path length).
    retained_children: list[list[tuple[int, float]]] = [
        [(retained_indices[tip], 0.0)] if tip in retained_indices else [] for tip in tips
    ]
    retained_children += [[] for _ in range(len(tree.parents) + 1 - len(tips))]
    branches: dict[int, tuple[int, float]] = {}
    node_count = len(retained_indices)
    for node, children in enumerate(retained_children):
        if len(children) > 1:
            branches |= {child: (node_count, length) for child, length in children}
            children, node_count = [(node_count, 0.0)], node_count + 1
        if node < len(tree.parents):
            retained_children[tree.parents[node]] += [
                (child, length + tree.lengths[node]) for child, length in children
            ]
    parents, lengths = (
        np.array(column) for column in zip(*(branches[node] for node in range(node_count - 1)), strict=True)
    )
    return UserTree(parents.astype(np.int32), None if np.isnan(lengths).any() else lengths)


def _list_clades(tree: UserTree, taxon_count: int, is_rooted: bool) -> list[Clade]:
    """Return the nontrivial clades of `tree`, whose nodes are in postorder."""
    descendant_taxa = [{node} if node < taxon_count else set() for node in range(len(tree.parents) + 1)]
    for node, parent in enumerate(tree.parents):
        descendant_taxa[parent] |= descendant_taxa[node]
    taxon_sets = (
        members for members in map(frozenset, descendant_taxa) if _is_nontrivial_clade(members, taxon_count, is_rooted)
    )
    return [Clade(f"node_{number}", members) for number, members in enumerate(taxon_sets, 1)]
