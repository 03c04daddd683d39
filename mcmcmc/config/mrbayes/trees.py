"""Translate the taxon selection, the topology and branch-length priors, and the user trees of a script."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from mcmcmc.characters.names import MIN_TAXA, format_name_list, make_name_key, quote_text, suggest_match
from mcmcmc.config.mrbayes.grammar import Setting
from mcmcmc.config.mrbayes.priors import translate_prior
from mcmcmc.config.mrbayes.session import Constraint, Division, Session
from mcmcmc.config.mrbayes.syntax import Option, SourceLocation, match_abbreviation
from mcmcmc.formats.data_file import DataFile
from mcmcmc.formats.newick.tree import Tree, format_newick, quote_name
from mcmcmc.formats.ranges import parse_sites
from mcmcmc.spec.analysis import Distribution

_BRANCH_PRIORS = {"unconstrained:exponential": "exponential", "unconstrained:gammadirichlet": "gamma-dirichlet"}


class UserTrees:
    """The trees of the TREES blocks in all of a script's files."""

    def __init__(self, files: Iterable[DataFile]) -> None:
        self._files = list(files)

    @cached_property
    def _trees(self) -> dict[str, Tree]:
        return {make_name_key(name): tree for file in self._files for name, tree in file.parse_trees().items()}

    def find_tree(self, name: str, location: SourceLocation) -> Tree:
        """Return the tree with the abbreviated name or 1-based number `name`, or raise an error at `location`."""
        keys_by_number = {str(number): [key] for number, key in enumerate(self._trees, 1)}
        keys = keys_by_number.get(name) or match_abbreviation(make_name_key(name), self._trees)
        if len(keys) != 1:
            raise location.make_error(
                f"no TREES block has a tree named {quote_text(name)}.{suggest_match(name, self._trees)}"
            )
        return self._trees[keys[0]]


def format_user_tree(tree: Tree, session: Session, location: SourceLocation) -> str:
    """Format `tree` as Newick with the matrix's taxon names. Its labels may be taxon numbers or differ in case."""
    taxa, labels = session.alignment.taxa, []
    for label in tree.taxa:
        index = session.find_taxon(label)
        if index is None and not (label.isdecimal() and len(label) < 10 and 1 <= int(label) <= len(taxa)):
            raise location.make_error(
                f"{quote_text(label)} in the tree is not a taxon of the data.{suggest_match(label, taxa)}"
            )
        labels.append(quote_name(taxa[int(label) - 1 if index is None else index]))
    return format_newick(labels, tree.parents, tree.lengths if np.all(tree.lengths >= 0) else None, number_format="%r")


def get_shared_setting(divisions: list[Division], name: str) -> Setting:
    """Return the tree setting `name`, which must be equal in all `divisions`."""
    first_setting, *other_settings = (division[name] for division in divisions)
    for setting in other_settings:
        if setting != first_setting:
            raise (setting.option or first_setting.source).make_error(
                f"does not apply to all parts of the data. They share one tree, so they need the same {name}."
            )
    return first_setting


def require_linked(divisions: list[Division], parameters: Iterable[str], reason: str) -> None:
    """Raise an `InputError` that gives `reason` if any of `parameters` is unlinked among `divisions`."""
    for parameter in parameters:
        if len({division.get_link_group(parameter) for division in divisions}) > 1:
            _, option = max(division.links[parameter] for division in divisions if parameter in division.links)
            raise option.make_error(f"leaves {parameter} unlinked, which is not supported: {reason}.")


def translate_taxon_settings(session: Session) -> dict[str, Any]:
    """Return the `delete` and `outgroup` settings."""
    taxa = session.alignment.taxa
    if np.count_nonzero(~session.is_deleted) < MIN_TAXA:
        raise session.last_locations["delete"].make_error(f"fewer than {MIN_TAXA} taxa are left.")
    outgroup = () if session.outgroup_taxa is None else session.outgroup_taxa
    return {
        "delete": [taxa[index] for index in np.flatnonzero(session.is_deleted)],
        "outgroup": [taxa[index] for index in outgroup if not session.is_deleted[index]],
    }


def translate_tree_settings(session: Session, divisions: list[Division], trees: UserTrees) -> dict[str, Any]:
    """Return the `fixed_topology` setting, if any, and `branch_prior` for a non-clock tree."""
    topology, branch_prior = get_shared_setting(divisions, "topologypr"), get_shared_setting(divisions, "brlenspr")
    for setting in (topology, branch_prior):
        if "speciestree" in setting.keyword:
            raise setting.source.make_error("is not supported: there is no multispecies coalescent.")
    require_linked(divisions, ["topology"], "all parts of the data share one topology")
    values, tree = {}, None
    if topology.keyword == "fixed":
        tree = trees.find_tree(",".join(topology.names), topology.source.location)
        values["fixed_topology"] = format_user_tree(tree, session, topology.source.location)
    if branch_prior.keyword == "fixed":
        if trees.find_tree(",".join(branch_prior.names), branch_prior.source.location) is not tree:
            raise branch_prior.source.make_error("needs topologypr=fixed with the same tree.")
        values["branch_prior"] = "fixed"
    elif branch_prior.keyword in _BRANCH_PRIORS:
        prior = Distribution(_BRANCH_PRIORS[branch_prior.keyword], branch_prior.numbers)
        values["branch_prior"] = translate_prior(branch_prior, "branches", prior)
    elif branch_prior.keyword.startswith("unconstrained"):
        raise branch_prior.source.make_error(
            "is not supported. Use unconstrained:gammadir(1,0.1,1,1) or :exponential(10)."
        )
    elif branch_prior.keyword == "clock:fixed":
        raise branch_prior.source.make_error(
            "is not supported. Fix the topology with topologypr, and ages with calibrate."
        )
    return values


def get_active_constraints(session: Session, divisions: list[Division]) -> dict[str, Constraint]:
    """Return the constraints that topologypr enforces, by key, and add a notice of the others."""
    topology = get_shared_setting(divisions, "topologypr")
    names = topology.names if topology.keyword == "constraints" else ()
    keys = {key for name in names for key in _find_constraint_keys(name, session, topology.source)}
    active = {key: constraint for key, constraint in session.constraints.items() if key in keys}
    for constraint in active.values():
        if constraint.kind != "hard":
            raise constraint.location.make_error(
                f"the constraint {quote_text(constraint.name)} is {constraint.kind}, and only hard ones are supported."
            )
    if unused_constraints := [constraint for key, constraint in session.constraints.items() if key not in keys]:
        unused_names = format_name_list([constraint.name for constraint in unused_constraints], 8)
        session.notices.append(
            f"{unused_constraints[0].location}: defined but never used, so not enforced: the "
            f"constraint{'s' * (len(unused_constraints) > 1)} {unused_names}. "
            "List a constraint in prset topologypr=constraints(...) to enforce it."
        )
    return active


def _find_constraint_keys(name: str, session: Session, option: Option) -> list[str]:
    """Return the keys of the constraints that `name` selects, by name or as a list of 1-based numbers."""
    if make_name_key(name) in session.constraints:
        return [make_name_key(name)]
    if not name[:1].isdecimal() or any(map(str.isalpha, name)):
        raise option.location.make_error(
            f"no constraint is named {quote_text(name)}.{suggest_match(name, session.constraints)}"
        )
    with option.location.locate_errors("the numbers of the constraints"):
        keys = list(session.constraints)
        return [keys[index] for index in parse_sites(name, len(keys))]
