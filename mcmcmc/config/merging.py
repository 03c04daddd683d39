"""Merge the settings of several sources. A later source overrides an earlier one, including its partitions."""

from collections.abc import Mapping
from typing import Any

from mcmcmc.config.model_string import parse_model
from mcmcmc.config.settings import RATE_MULTIPLIER

_MERGED_TABLES = ("priors", "start", "move_weights", "constraints")
_PARAMETER_TABLES = ("priors", "start")


def merge_settings(earlier: Mapping[str, Any], later: Mapping[str, Any], notices: list[str]) -> dict[str, Any]:
    """Return the validated tables `earlier` and `later` merged, and append `notices` of unused or replaced models."""
    values = {**earlier, **later} | {
        key: earlier[key] | later[key] for key in _MERGED_TABLES if key in earlier and key in later
    }
    if "partitions" in earlier and "partitions" not in later:
        values["partitions"] = {
            name: _drop_overridden_entries(partition, later) for name, partition in earlier["partitions"].items()
        }
        if "model" in later:
            inheriting_names = [name for name, partition in values["partitions"].items() if "model" not in partition]
            if not inheriting_names:
                notices.append(f"the model {later['model']} is not used, since it fits the data of no partition.")
            elif replaced_names := [name for name in inheriting_names if "model" in earlier["partitions"][name]]:
                notices.append(f"{later['model']} replaces the models of {len(replaced_names):,} of the partitions.")
    return values


def _drop_overridden_entries(partition: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of `partition` without those that `later` sets for all partitions."""
    overridden: dict[str, set[str]] = {"link": set(), **{key: set(later.get(key, ())) for key in _PARAMETER_TABLES}}
    keys = set(partition) - ({"genetic_code"} & set(later))
    if "linked" in later:
        overridden["link"] |= partition.get("link", {}).keys() - {"branch_lengths"}
    if "branch_lengths" in later:
        overridden = {key: names | {"branch_lengths", RATE_MULTIPLIER} for key, names in overridden.items()}
    if "model" in later:
        model = parse_model(later["model"])
        if "model" in partition and set(model.data_types) & set(parse_model(partition["model"]).data_types):
            keys.remove("model")
            for key in _PARAMETER_TABLES:
                overridden[key] |= partition.get(key, {}).keys() - {*model.free_names, RATE_MULTIPLIER}
    tables = {
        key: {name: value for name, value in partition.get(key, {}).items() if name not in overridden[key]}
        for key in overridden
    }
    return {key: tables.get(key, partition[key]) for key in keys}


def filter_block_settings(block: Mapping[str, Any], later: Mapping[str, Any], notices: list[str]) -> dict[str, Any]:
    """Return the values of the MrBayes `block`, except those of a model or partitions that `later` replaces."""
    values = dict(block)
    models = [partition.get("model") for partition in later.get("partitions", {"": {}}).values()]
    models = [model or later.get("model") or block.get("model") for model in models]
    if "partitions" in later:
        values = {key: value for key, value in block.items() if key not in ("partitions", "linked", "branch_lengths")}
        if "partitions" in block and block["partitions"].keys() != later["partitions"].keys():
            notices.append("the partitions of the MrBayes block, with their models, are replaced by those given.")
    if later.keys() & {"model", "partitions"} and all(models) and "partitions" not in values:
        free_names = {name for model in models for name in parse_model(model).free_names}
        for key in _PARAMETER_TABLES:
            values[key] = {name: value for name, value in block.get(key, {}).items() if name in free_names}
            if unused_names := [name for name in block.get(key, {}) if name not in free_names]:
                notices.append(
                    f"what the MrBayes block says of {', '.join(unused_names)} is not used by the model given."
                )
    return values
