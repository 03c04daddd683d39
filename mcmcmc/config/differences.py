"""Compare the settings of a stored run with those of a request to resume it."""

from dataclasses import replace
from typing import Any

from mcmcmc.config.model_string import parse_model
from mcmcmc.config.settings import RATE_MULTIPLIER, PartitionSettings, Settings

_MAX_LISTED_CHANGES = 8
_STOPPING_SETTINGS = {"precision", "error", "max_time", "generations", "auto_stop", "stop_on"}
# The data themselves are compared, as is the engine that the job used. The outgroup only roots the summary.
_IGNORED_SETTINGS = {"data_type", "accept", "add_taxa", "engine", "outgroup"}
_PER_ENTRY_SETTINGS = {"model", "genetic_code", "priors", "start", "partitions", "constraints", "time", "move_weights"}
_AUTOMATIC_SETTINGS = ("chains", "heat", "float_bits", "move_weights", "model")


def list_setting_changes(stored: Settings, requested: Settings) -> list[str]:
    """Describe the differences between `stored` and `requested` that would change what a resumed run samples."""
    stored_values, requested_values = _flatten_settings(stored), _flatten_settings(requested)
    if requested.seed is None:
        requested_values["seed"] = stored_values["seed"]
    changes = [
        f"{name} was {_format_value(name, stored_values[name])}, "
        f"and is now {_format_value(name, requested_values[name])}"
        for name in requested_values
        if name in stored_values and stored_values[name] != requested_values[name]
    ]
    omitted_count = len(changes) - _MAX_LISTED_CHANGES
    return changes[:_MAX_LISTED_CHANGES] + [f"and there are {omitted_count:,} more changes"] * (omitted_count > 0)


def _flatten_settings(settings: Settings) -> dict[str, Any]:
    """Return the values of `settings` that determine the samples, keyed by their label in messages.

    If a key exists for only one of two settings, some shared key differs too, so only shared keys need comparing.
    """
    values = settings.model_dump(exclude=_STOPPING_SETTINGS | _IGNORED_SETTINGS | _PER_ENTRY_SETTINGS)
    values |= {name: sorted(set(values[name])) for name in ("linked", "delete")}
    if len(settings.partitions) < 2:
        del values["linked"], values["branch_lengths"]
    values["move_weights"] = {name: weight for name, weight in sorted(settings.move_weights.items()) if weight != 1}
    values["the list of partitions"] = list(settings.partitions)
    values |= _flatten_multiplier(settings, "")
    for name, partition in settings.get_partitions().items():
        values |= _flatten_partition(partition, f" in partition {name}" if settings.partitions else "")
    values["the list of constraints"] = list(settings.constraints)
    for name, constraint in settings.constraints.items():
        values |= {f"constraint {name}": sorted(set(constraint.taxa)), f"the age of {name}": constraint.age}
    values["the command"] = "evidence" if settings.error else "run"
    values["the tree"] = "a time tree" if settings.time else "unrooted"
    for name, value in (settings.time.model_dump() if settings.time else {}).items():
        values[f"time.{name}"] = sorted(value) if isinstance(value, dict) else value
        values |= {f"time.{name}.{key}": entry for key, entry in value.items()} if isinstance(value, dict) else {}
    return values


def _flatten_partition(partition: PartitionSettings, suffix: str) -> dict[str, Any]:
    """Return the values of `partition` with `suffix` on each key. `HKY{2}` and a `fixed(2)` prior compare equal."""
    values: dict[str, Any] = {
        "sites": partition.sites,
        "model": partition.model,
        "link": dict(sorted(partition.link.items())),
    }
    if partition.model:
        model = parse_model(partition.model)
        frequencies = "sampled" if model.frequency_mode == "given" else model.frequency_mode
        values["model"] = str(replace(model, fixed={}, frequency_mode=frequencies))
        values |= {"genetic_code": partition.genetic_code} if model.unit else {}
        for name, parameter in model.build_parameters(
            partition.priors, model.get_states(partition.genetic_code or "")
        ).items():
            levels = f" over {', '.join(parameter.levels)}" * (parameter.support == "choice")
            values[f"the prior of {name}"] = f"{parameter.prior}{levels}"
            values[f"the start of {name}"] = partition.start.get(name)
    return {name + suffix: value for name, value in values.items()} | (
        _flatten_multiplier(partition, suffix) if suffix else {}
    )


def _flatten_multiplier(table: Settings | PartitionSettings, suffix: str) -> dict[str, Any]:
    return {
        f"the prior of {RATE_MULTIPLIER}{suffix}": table.priors.get(RATE_MULTIPLIER),
        f"the start of {RATE_MULTIPLIER}{suffix}": table.start.get(RATE_MULTIPLIER),
    }


def _format_value(name: str, value: Any) -> str:
    if value in (None, "", [], {}):
        return "left to the program" if name in _AUTOMATIC_SETTINGS else "not given"
    text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return text.lower() if isinstance(value, bool) else text if len(text) <= 200 else text[:197] + "..."
