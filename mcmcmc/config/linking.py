"""Link parameters and branch lengths among partitions, and build the partitions' rate multipliers."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from mcmcmc.characters.alignment import Patterns
from mcmcmc.config.model_string import parse_model
from mcmcmc.config.parameters import parse_parameter_prior
from mcmcmc.config.settings import RATE_MULTIPLIER, PartitionSettings, SettingError, Settings, attach_setting_keys
from mcmcmc.config.site_model import build_partition_parameters, build_site_model, estimate_empirical_frequencies
from mcmcmc.config.subsets import RecodedSubset
from mcmcmc.errors import InputError
from mcmcmc.models.substitution.parameters import STATE_COUNT_WEIGHTS, make_state_count_weights
from mcmcmc.spec.analysis import Distribution, Parameter, Partition


def link_partitions(subsets: Sequence[RecodedSubset], settings: Settings) -> tuple[Partition, ...]:
    """Return a partition for each of `subsets`, with parameters and branch lengths linked as `settings` specify.

    A parameter that only some partitions share has their names as a suffix, as in `kappa.first+second`.
    """
    partitions = settings.get_partitions()
    site_counts: dict[str, int] = {}
    for subset in subsets:
        site_counts[subset.partition_name] = (
            site_counts.get(subset.partition_name, 0) + subset.columns.size + subset.constant_site_count
        )
    suffixes = _make_column_suffixes(list(site_counts))
    length_sets = _assign_length_sets({name: partitions[name] for name in site_counts}, settings)
    multipliers = build_rate_multipliers(settings, site_counts, length_sets)
    return tuple(
        Partition(
            subset.name,
            subset.patterns,
            build_site_model(
                subset.model,
                parameters,
                subset.patterns.alphabet.states,
                genetic_code=partitions[subset.partition_name].genetic_code or "",
                is_ordered=subset.is_ordered,
                multiplier=multipliers.get(subset.partition_name),
                classes=subset.classes,
            ),
            subset.excluded,
            length_sets[subset.partition_name],
            subset.columns,
        )
        for subset, parameters in zip(subsets, _link_parameters(subsets, partitions, settings, suffixes), strict=True)
    )


def _make_column_suffixes(names: Sequence[str]) -> dict[str, str]:
    """Return a unique suffix for each of the partition `names`, made of characters that other programs can read."""
    suffixes = [re.sub(r"[^\w-]", "_", name) for name in names]
    if len(set(suffixes)) < len(suffixes):
        suffixes = [str(index + 1) for index in range(len(names))]
    return dict(zip(names, suffixes, strict=True))


def _link_parameters(
    subsets: Sequence[RecodedSubset],
    partitions: Mapping[str, PartitionSettings],
    settings: Settings,
    suffixes: Mapping[str, str],
) -> list[dict[str, Parameter]]:
    """Return the parameters of each of `subsets`, by name without suffix. Linked parameters are one object.

    `partitions` and `suffixes` are keyed by partition name. Linked empirical frequencies come from the pooled data.
    """

    def get_link_key(subset: RecodedSubset, name: str, labels: Hashable) -> Hashable:
        if link_group := partitions[subset.partition_name].link.get(name):
            return "link", link_group
        return ("all", labels) if name in settings.linked else ("partition", subset.partition_name)

    frequency_keys = [
        (subset.model.frequency_mode, subset.patterns.alphabet.states, get_link_key(subset, "frequencies", ()))
        for subset in subsets
    ]
    patterns_by_key: dict[tuple[str, Sequence[str], Hashable], list[Patterns]] = {}
    for key, subset in zip(frequency_keys, subsets, strict=True):
        patterns_by_key.setdefault(key, []).append(subset.patterns)
    empirical_frequencies = {
        key: estimate_empirical_frequencies(key[0], pattern_sets) for key, pattern_sets in patterns_by_key.items()
    }
    parameter_sets = [
        build_partition_parameters(subset.model, partitions[subset.partition_name], key[1], empirical_frequencies[key])
        for key, subset in zip(frequency_keys, subsets, strict=True)
    ]
    for subset, parameters in zip(subsets, parameter_sets, strict=True):
        if subset.classes.state_counts:
            parameters[STATE_COUNT_WEIGHTS] = make_state_count_weights(subset.classes.unordered, subset.classes.ordered)
    link_groups: dict[str, dict[Hashable, list[int]]] = {}
    for index, parameters in enumerate(parameter_sets):
        for name, parameter in parameters.items():
            link_key = get_link_key(subsets[index], name, parameter.labels) if parameter.is_free else parameter
            link_groups.setdefault(name, {}).setdefault(link_key, []).append(index)
    for name, indices_by_key in link_groups.items():
        used_suffixes: set[str] = set()
        for indices in indices_by_key.values():
            parameter_by_partition = {subsets[index].partition_name: parameter_sets[index][name] for index in indices}
            group_suffixes = [suffixes[partition_name] for partition_name in parameter_by_partition]
            suffix = (
                "+".join(group_suffixes)
                if len(group_suffixes) <= 3
                else f"{group_suffixes[0]}+{len(group_suffixes) - 1}_more"
            )
            # Under Mk, one partition has fixed frequencies for each number of states.
            if suffix in used_suffixes or (name == "frequencies" and subsets[indices[0]].model.is_mk):
                suffix += f".{len(parameter_sets[indices[0]][name].labels)}_states"
            used_suffixes.add(suffix)
            # The frequencies of a mixture over state counts are only those of its largest class.
            has_suffix = len(indices_by_key) > 1 or (name == "frequencies" and subsets[indices[0]].classes.state_counts)
            linked_parameter = _add_suffix(
                _merge_linked_parameter(name, parameter_by_partition), suffix if has_suffix else ""
            )
            for index in indices:
                parameter_sets[index][name] = linked_parameter
    return parameter_sets


def _merge_linked_parameter(name: str, parameter_by_partition: Mapping[str, Parameter]) -> Parameter:
    """Return the one parameter `name` that the partitions share, or raise InputError if their definitions conflict."""
    (first_name, merged), *remaining = parameter_by_partition.items()
    for partition_name, parameter in remaining:
        if replace(parameter, start=()) != replace(merged, start=()):
            difference = "priors" if parameter.labels == merged.labels else "models"
            raise InputError(
                f"the partitions {first_name} and {partition_name} cannot share {name}, "
                f"since they have different {difference} for it. Make them the same, or unlink it."
            )
        if parameter.start and merged.start and parameter.start != merged.start:
            raise InputError(
                f"the partitions {first_name} and {partition_name} share {name}, but start it at different values."
            )
        merged = merged if merged.start else parameter
    return merged


def _add_suffix(parameter: Parameter, suffix: str) -> Parameter:
    """Return `parameter` with `suffix` appended to its name and labels, after a period."""
    if not suffix:
        return parameter
    return replace(
        parameter, name=f"{parameter.name}.{suffix}", labels=tuple(f"{label}.{suffix}" for label in parameter.labels)
    )


def _assign_length_sets(partitions: Mapping[str, PartitionSettings], settings: Settings) -> dict[str, int]:
    """Return the zero-based index of each partition's set of branch lengths, by partition name."""
    is_unlinked = settings.branch_lengths == "unlinked"
    link_keys = {
        name: partition.link.get("branch_lengths") or (is_unlinked and (name,))
        for name, partition in partitions.items()
    }
    index_by_key = {key: index for index, key in enumerate(dict.fromkeys(link_keys.values()))}
    if len(index_by_key) > 1 and (settings.time or settings.branch_prior == "fixed"):
        reason = "a time tree has one set of ages" if settings.time else "they are fixed"
        raise SettingError(f"branch lengths cannot be unlinked, since {reason}.", "branch_lengths")
    return {name: index_by_key[key] for name, key in link_keys.items()}


def build_rate_multipliers(
    settings: Settings, site_counts: Mapping[str, int], length_sets: Mapping[str, int]
) -> dict[str, tuple[Parameter, int]]:
    """Return `SiteModel.multiplier` by partition name, omitting multipliers that are fixed at 1.

    Within each of the `length_sets`, the free multipliers have a mean of 1, weighted by `site_counts`. They are sampled
    as a simplex of the partitions' proportions of all substitutions.
    """
    priors, starts = _parse_multiplier_settings(settings)
    suffixes = _make_column_suffixes(list(site_counts))
    multipliers: dict[str, tuple[Parameter, int]] = {}
    names_by_length_set: dict[int, list[str]] = {}
    for name in site_counts:
        if priors[name].family != "fixed":
            names_by_length_set.setdefault(length_sets[name], []).append(name)
        elif priors[name].arguments != (1,):
            multipliers[name] = (
                _add_suffix(Parameter(RATE_MULTIPLIER, (RATE_MULTIPLIER,), "positive", priors[name]), suffixes[name]),
                0,
            )
    names_by_length_set = {length_set: names for length_set, names in names_by_length_set.items() if len(names) > 1}
    for length_set, names in names_by_length_set.items():
        total_site_count, start_weights = (
            sum(site_counts[name] for name in names),
            [starts.get(name, 1) * site_counts[name] for name in names],
        )
        parameter = Parameter(
            RATE_MULTIPLIER + f"s.{length_set + 1}" * (len(names_by_length_set) > 1),
            tuple(f"{RATE_MULTIPLIER}.{suffixes[name]}" for name in names),
            "simplex",
            Distribution("dirichlet", tuple(priors[name].arguments[0] for name in names)),
            scales=tuple(total_site_count / site_counts[name] for name in names),
            start=tuple(weight / sum(start_weights) for weight in start_weights) if starts.keys() & set(names) else (),
        )
        multipliers |= {name: (parameter, index) for index, name in enumerate(names)}
    return multipliers


def _parse_multiplier_settings(settings: Settings) -> tuple[dict[str, Distribution], dict[str, float]]:
    """Return the one-argument prior of each partition's rate multiplier, and any starting values, by partition name."""
    names = list(settings.get_partitions())

    def broadcast_values(values: Sequence[float], count: int, *keys: str) -> Sequence[float]:
        if len(values) not in (1, count) or min(values) <= 0:
            expected = f"one value, or one for each of the {count} partitions," if count > 1 else "one value"
            raise SettingError(f"it needs {expected} greater than 0.", *keys, RATE_MULTIPLIER)
        return values if len(values) == count else [values[0]] * count

    default_prior = "dirichlet(1)" if settings.branch_lengths == "proportional" else "fixed(1)"
    common_prior = parse_parameter_prior(RATE_MULTIPLIER, settings.priors.get(RATE_MULTIPLIER, default_prior))
    arguments = broadcast_values(common_prior.arguments, len(names), "priors")
    priors = {name: Distribution(common_prior.family, (value,)) for name, value in zip(names, arguments, strict=True)}
    common_starts = settings.start.get(RATE_MULTIPLIER)
    starts = (
        dict(zip(names, broadcast_values(common_starts, len(names), "start"), strict=True)) if common_starts else {}
    )
    for name, partition in settings.partitions.items():
        if RATE_MULTIPLIER in partition.priors:
            priors[name] = parse_parameter_prior(RATE_MULTIPLIER, partition.priors[RATE_MULTIPLIER])
            broadcast_values(priors[name].arguments, 1, "partitions", name, "priors")
        if RATE_MULTIPLIER in partition.start:
            (starts[name],) = broadcast_values(partition.start[RATE_MULTIPLIER], 1, "partitions", name, "start")
    return priors, starts


def require_fixed_parameters(settings: Settings, has_data: bool = True) -> Settings:
    """Return `settings` for one tree with given branch lengths, or raise InputError if a parameter is free.

    Rate multipliers without a prior are fixed at 1. Empirical frequencies count as free unless `has_data`.
    """
    for name, partition in settings.get_partitions().items():
        model = parse_model(partition.model or "")
        with attach_setting_keys(*("partitions", name) if settings.partitions else ()):
            model.require_fixed_values(partition.priors, model.get_states(partition.genetic_code or ""), has_data)
    partitions = {
        name: partition.model_copy(update={"link": partition.link | {"branch_lengths": ""}})
        for name, partition in settings.partitions.items()
    }
    settings = settings.model_copy(update={"branch_lengths": "equal", "partitions": partitions})
    if len(partitions) > 1 and any(
        prior.family != "fixed" for prior in _parse_multiplier_settings(settings)[0].values()
    ):
        raise InputError(
            f"{RATE_MULTIPLIER} is a free parameter. Fix it in each partition: priors.{RATE_MULTIPLIER} = 1.5"
        )
    return settings
