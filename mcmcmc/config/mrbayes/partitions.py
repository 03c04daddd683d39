"""Translate the site selection, the partition, its rate multipliers and its branch-length sets into settings."""

import re
from typing import Any

import numpy as np

from mcmcmc.config.mrbayes.priors import translate_prior
from mcmcmc.config.mrbayes.session import Division, Session
from mcmcmc.config.mrbayes.site_models import (
    DivisionModel,
    assign_link_groups,
    describe_mrbayes_overrides,
    translate_division_model,
)
from mcmcmc.formats.ranges import format_sites
from mcmcmc.spec.analysis import Distribution


def list_active_divisions(session: Session) -> list[Division]:
    """Return the divisions with an included site, after checking that the partition has no gaps or overlaps."""
    if session.is_excluded.all():
        raise session.last_locations["exclude"].make_error("every site is excluded.")
    division_counts = np.bincount(
        np.concatenate([division.sites for division in session.divisions]), minlength=len(session.is_excluded)
    )
    is_unassigned = (division_counts == 0) & ~session.is_excluded
    for is_invalid, cause in (
        (is_unassigned, "in none of its parts"),
        (division_counts > 1, "in more than one of its parts"),
    ):
        if len(sites := np.flatnonzero(is_invalid)):
            site_list = format_sites(sites[:30]) + " ..." * (len(sites) > 30)
            raise session.scheme.location.make_error(f"the partition has sites {cause}: {site_list}.")
    return [division for division in session.divisions if not session.is_excluded[division.sites].all()]


def translate_site_settings(session: Session, divisions: list[Division]) -> tuple[dict[str, Any], list[DivisionModel]]:
    """Return the settings of the sites and their substitution models, and the model of each of `divisions`."""
    models = [translate_division_model(division, session.notices) for division in divisions]
    session.notices += describe_mrbayes_overrides(models)
    values: dict[str, Any] = {
        "exclude": format_sites(np.flatnonzero(session.is_excluded)),
        "ordered": _format_ordered_sites(session, divisions),
        "pairs": _format_site_pairs(session, models),
        "prior_only": not any(_has_data(session, division) for division in divisions),
    }
    if values["prior_only"]:
        session.notices.append("the matrix holds only missing data, so the run samples from the prior, as in MrBayes.")
        for division_model in models:
            division_model.model = re.sub(r"\+ASC\w*", "", division_model.model)
    tables = [
        {"model": division_model.model, "genetic_code": division_model.genetic_code, "priors": division_model.priors}
        for division_model in models
    ]
    has_multipliers = _add_multipliers(models, session.notices)
    if len(models) == 1:
        return drop_empty_values(values | tables[0]), models

    links = assign_link_groups(models)
    if len({division.get_link_group("brlens") for division in divisions}) > 1:
        first_division_by_group = {division.get_link_group("brlens"): division.name for division in reversed(divisions)}
        for link, division in zip(links, divisions, strict=True):
            link["branch_lengths"] = first_division_by_group[division.get_link_group("brlens")]
    values["branch_lengths"] = "proportional" if has_multipliers else "equal"
    values["partitions"] = {
        division.name: drop_empty_values({"sites": format_sites(division.sites)} | table)
        | drop_empty_values({"link": link})
        for division, table, link in zip(divisions, tables, links, strict=True)
    }
    return drop_empty_values(values), models


def _has_data(session: Session, division: Division) -> bool:
    """Return whether `division` has an observed state. Users analyze tip dates alone with an all-missing matrix."""
    sites = division.sites[~session.is_excluded[division.sites]]
    is_known = session.alignment.get_alphabet(sites).is_known
    return any(is_known[row[sites]].any() for row in session.alignment.matrix)


def drop_empty_values(table: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of `table` whose values are truthy."""
    return {name: value for name, value in table.items() if value}


def _add_multipliers(models: list[DivisionModel], notices: list[str]) -> bool:
    """Set the `rate_multiplier` prior of all `models` if any multiplier is variable, and return whether one is."""
    groups: dict[tuple[int, int], list[DivisionModel]] = {}
    for model in models:
        division = model.division
        if division["ratepr"].keyword != "fixed":
            groups.setdefault(
                (division.get_link_group("brlens"), division.get_link_group("ratemultiplier")), []
            ).append(model)
    variable_groups: dict[int, list[DivisionModel]] = {}
    for (branch_length_group, _), members in groups.items():
        if len(members) == 1:
            location = members[0].division["ratepr"].source.location
            notices.append(
                f"{location}: a rate multiplier stays at 1 if it is the only variable one in its link group. "
                "MrBayes 3.2.7 samples it without that constraint."
            )
        elif variable_groups.setdefault(branch_length_group, members) is not members:
            linked_model = next(
                model
                for model in members + variable_groups[branch_length_group]
                if "ratemultiplier" in model.division.links
            )
            raise linked_model.division.links["ratemultiplier"][1].make_error(
                "makes several sets of rate multipliers on the same branch lengths, which is not supported."
            )
    for model in models if variable_groups else ():
        model.priors["rate_multiplier"] = "fixed(1)"
    for model in (model for members in variable_groups.values() for model in members):
        setting = model.division["ratepr"]
        model.priors["rate_multiplier"] = translate_prior(
            setting, "simplex", Distribution("dirichlet", setting.numbers or (1.0,))
        )
    return bool(variable_groups)


def _format_ordered_sites(session: Session, divisions: list[Division]) -> str:
    """Format the included standard characters whose last `ctype` is "ordered" as a site list."""
    last_ctype_indices = np.full(len(session.is_excluded), -1)
    for index, (_, sites, _) in enumerate(session.character_types):
        last_ctype_indices[sites] = index
    is_standard = np.zeros_like(session.is_excluded)
    for division in divisions:
        is_standard[division.sites] = division.data_type == "standard"
    last_ctype_indices[session.is_excluded | ~is_standard] = -1
    for index in np.unique(last_ctype_indices[last_ctype_indices >= 0]):
        kind, _, location = session.character_types[index]
        if kind not in ("ordered", "unordered"):
            raise location.make_error(f"ctype {kind} is not supported. Characters are ordered or unordered.")
    ordered_indices = [index for index, (kind, _, _) in enumerate(session.character_types) if kind == "ordered"]
    return format_sites(np.flatnonzero(np.isin(last_ctype_indices, ordered_indices)))


def _format_site_pairs(session: Session, models: list[DivisionModel]) -> str:
    """Format the site pairs of the doublet `models`. As in MrBayes, each pair starts with its lower site."""
    pairs = []
    for division in (model.division for model in models if "+DOUBLET" in model.model):
        sites = set(division.sites[~session.is_excluded[division.sites]].tolist())
        if unpaired_sites := [site for site in sites if session.paired_sites.get(site) not in sites]:
            raise division["nucmodel"].source.make_error(
                f"needs a partner for each site, in the same part, but site {min(unpaired_sites) + 1} has none. "
                "See the pairs command."
            )
        pairs += [
            f"{site + 1}:{session.paired_sites[site] + 1}"
            for site in sorted(sites)
            if site < session.paired_sites[site]
        ]
    return " ".join(pairs)
