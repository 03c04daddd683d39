"""Resolve an alignment and its settings to an `Analysis`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mcmcmc.characters.alignment import Alignment, Sites
from mcmcmc.characters.names import MIN_TAXA, match_names
from mcmcmc.config.engine_choice import choose_engine
from mcmcmc.config.linking import link_partitions
from mcmcmc.config.model_string import parse_model
from mcmcmc.config.priors import parse_prior
from mcmcmc.config.settings import PartitionSettings, SettingError, Settings, attach_setting_keys
from mcmcmc.config.settings_file import validate_settings
from mcmcmc.config.subsets import abbreviate_sites, recode_partitions
from mcmcmc.config.time.description import list_time_notices
from mcmcmc.config.time.resolution import resolve_time_model
from mcmcmc.config.topology import resolve_topology
from mcmcmc.errors import InputError
from mcmcmc.formats.ranges import format_sites, parse_sites
from mcmcmc.models.substitution.catalogue import DEFAULT_MODELS
from mcmcmc.spec.analysis import Analysis, Distribution


def resolve_analysis(alignment: Alignment, settings: Settings) -> Analysis:
    """Return the analysis of `alignment` under `settings`, with new notices appended to those of its alignment.

    An unset seed becomes 0, so a run must draw its seed first.
    """
    settings, notices = complete_settings(alignment, settings), list(alignment.notices)
    taxon_indices = list_retained_taxa(alignment, settings)
    partitions = link_partitions(recode_partitions(alignment, taxon_indices, settings, notices), settings)
    if not any(partition.patterns.weights.size for partition in partitions) and not settings.prior_only:
        raise InputError("the alignment holds only gaps and missing data. To sample from the prior, use --prior-only.")
    constraints, start_tree = resolve_topology(settings, alignment.taxa, taxon_indices, notices)
    analyzed_alignment = alignment.select_taxa(taxon_indices) if settings.delete else alignment
    analyzed_alignment = replace(analyzed_alignment, constant_sites=settings.constant_sites)
    if settings.time and settings.outgroup:
        notices.append("the outgroup is not used, since a time tree has its own root. A constraint can impose one.")
    time = None
    if settings.time:
        time, constraints = resolve_time_model(settings.time, analyzed_alignment, constraints, alignment.taxa)
    is_fixed = settings.branch_prior == "fixed"
    analysis = Analysis(
        alignment=analyzed_alignment,
        partitions=partitions,
        branch_prior=Distribution("fixed", ()) if is_fixed else parse_prior(settings.branch_prior, "branches"),
        seed=settings.seed or 0,
        run_count=settings.runs,
        chain_count=settings.chains,
        prior_only=settings.prior_only,
        heat=settings.heat,
        move_weights=dict(settings.move_weights),
        float_bits=settings.float_bits,
        engine=settings.engine,
        constraints=tuple(constraints),
        start_tree=start_tree,
        time=time,
        evidence=settings.error is not None,
    )
    for parameter in analysis.parameters if settings.prior_only else ():
        if parameter.prior.family == "one-over-x":
            raise InputError(f"the 1/x prior of {parameter.name} is improper, so --prior-only cannot sample from it.")
    notices += list_time_notices(analysis) if time else []
    analysis = choose_engine(analysis, notices)
    return replace(analysis, alignment=replace(analyzed_alignment, notices=tuple(dict.fromkeys(notices))))


def list_retained_taxa(alignment: Alignment, settings: Settings) -> list[int]:
    """Return the indices of the taxa of `alignment` that `settings` do not delete."""
    with attach_setting_keys("delete"):
        taxon_indices = sorted(set(range(len(alignment.taxa))) - set(match_names(settings.delete, alignment.taxa)))
        if len(taxon_indices) < MIN_TAXA:
            raise InputError(f"this leaves {len(taxon_indices)} of the taxa. An analysis needs at least {MIN_TAXA}.")
    return taxon_indices


def complete_settings(
    alignment: Alignment, settings: Settings, named_sets: Mapping[str, Sites] | None = None
) -> Settings:
    """Return `settings` with the defaults that depend on `alignment` filled in, and sites and taxa normalized.

    Each partition then has one data type and a model; mixed data get one partition per type. Site lists may refer to
    `named_sets`.
    """
    values: dict[str, Any] = settings.model_dump(exclude_unset=True)
    site_lists = {}
    for key in ("exclude", "ordered"):
        with attach_setting_keys(key):
            site_lists[key] = parse_sites(getattr(settings, key), alignment.site_count, named_sets)
        values |= {key: format_sites(site_lists[key])} if len(site_lists[key]) else {}
    for key in ("delete", "outgroup"):
        with attach_setting_keys(key):
            values |= {key: _resolve_taxon_names(getattr(settings, key), alignment)} if key in values else {}
    if settings.outgroup:
        values["outgroup"] = [name for name in values["outgroup"] if name not in values.get("delete", ())]
        if len(values["outgroup"]) + len(values.get("delete", ())) == len(alignment.taxa):
            raise SettingError("it must leave some taxon for the ingroup.", "outgroup")
    for name, constraint in settings.constraints.items():
        with attach_setting_keys("constraints", name):
            values["constraints"][name]["taxa"] = _resolve_taxon_names(constraint.taxa, alignment)

    partitions = _split_partitions_by_type(alignment, settings, site_lists["exclude"], named_sets)
    if settings.partitions or len(partitions) > 1:
        values |= {"model": None, "partitions": partitions}
    else:
        values["model"] = next(iter(partitions.values()))["model"]
    return validate_settings(values)


def _resolve_taxon_names(names: tuple[str, ...], alignment: Alignment) -> list[str]:
    return [alignment.taxa[taxon] for taxon in sorted(set(match_names(names, alignment.taxa)))]


def _split_partitions_by_type(
    alignment: Alignment, settings: Settings, excluded: Sites, named_sets: Mapping[str, Sites] | None
) -> dict[str, dict[str, Any]]:
    """Return the settings of each partition by name, split by data type and each with a model.

    Every site that is not `excluded` must be in exactly one partition.
    """
    declared_partitions = settings.partitions or {"": PartitionSettings(sites="1-.")}
    partition_indices = np.full(alignment.site_count, -1)
    is_included = np.ones(alignment.site_count, np.bool_)
    is_included[excluded] = False
    partitions: dict[str, dict[str, Any]] = {}
    types_without_model, shared_model = set(), settings.model
    for index, (name, partition) in enumerate(declared_partitions.items()):
        with attach_setting_keys("partitions", name, "sites"):
            sites = parse_sites(partition.sites, alignment.site_count, named_sets)
            if not len(sites):
                raise InputError("the list is empty.")
            if len(overlap := sites[partition_indices[sites] >= 0]):
                other_name = list(declared_partitions)[partition_indices[overlap[0]]]
                raise InputError(f"these sites are also in {other_name}: {abbreviate_sites(overlap)}.")
        partition_indices[sites] = index
        sites_by_type = alignment.group_sites_by_type(sites)
        sites_by_type = {
            alphabet: type_sites for alphabet, type_sites in sites_by_type.items() if is_included[type_sites].any()
        } or sites_by_type
        for alphabet, type_sites in sites_by_type.items():
            if partition.model:
                with attach_setting_keys("partitions", name, "model"):
                    _check_model_data_type(partition.model, {alphabet.name})
            else:
                types_without_model.add(alphabet.name)
            is_applicable = shared_model and alphabet.name in parse_model(shared_model).data_types
            model = partition.model or (shared_model if is_applicable else DEFAULT_MODELS[alphabet.name])
            partition_name = (
                name if name and len(sites_by_type) == 1 else f"{name}_{alphabet.name}".removeprefix("_" * (not name))
            )
            if partition_name != name and partition_name in declared_partitions:
                raise SettingError("it has several data types. Give each a partition of its own.", "partitions", name)
            partitions[partition_name] = partition.model_dump(exclude_unset=True) | {
                "sites": format_sites(type_sites),
                "model": model,
            }
    if shared_model and types_without_model:
        with attach_setting_keys("model"):
            _check_model_data_type(shared_model, types_without_model)
    if len(unassigned_sites := np.flatnonzero(is_included & (partition_indices < 0))):
        raise SettingError(
            f"these sites are in no partition: {abbreviate_sites(unassigned_sites)}. Add or `exclude` them.",
            "partitions",
        )
    return partitions


def _check_model_data_type(model: str, data_types: set[str]) -> None:
    """Raise an `InputError` unless `model` applies to at least one of `data_types`."""
    if not data_types & set(model_types := parse_model(model).data_types):
        data_type = min(data_types)
        raise InputError(
            f"{model} is for {' or '.join(model_types)} data, and these are {' and '.join(sorted(data_types))}. "
            f"Choose a model such as {DEFAULT_MODELS[data_type]} or, if the data were misread, give --data-type."
        )
