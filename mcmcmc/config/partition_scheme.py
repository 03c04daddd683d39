"""Convert a partition file to settings."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mcmcmc.characters.names import quote_text
from mcmcmc.config.model_dialects import is_iqtree_syntax
from mcmcmc.config.model_string import ParsedModel, parse_model
from mcmcmc.config.parameters import apply_prior, apply_start_values
from mcmcmc.config.settings import RATE_MULTIPLIER, SettingError
from mcmcmc.config.settings_file import SettingsSource, validate_source
from mcmcmc.errors import InputError
from mcmcmc.formats.data_file import Subset
from mcmcmc.formats.partition_file import PartitionScheme
from mcmcmc.formats.ranges import format_sites
from mcmcmc.models.substitution.catalogue import FAMILY_BY_NAME
from mcmcmc.models.substitution.codons import CODON_MODELS

_FITTED_FILE_NAME = re.compile(r"best.?model", re.IGNORECASE)


def make_scheme_source(
    scheme: PartitionScheme,
    config: SettingsSource,
    options: SettingsSource,
    notices: list[str],
    fitted_values: str | None = "fixed",
) -> SettingsSource:
    """Return the settings of `scheme`, whose precedence is between that of `config` and `options`.

    `fitted_values` is "start" or "fixed", and says what the values in the file's braces are. If it is None, they are
    starting values in a file that a program fitted, and are fixed in any other.
    """
    if fitted_values not in (None, "start", "fixed"):
        raise InputError(f"--fitted-values must be start or fixed, not {quote_text(str(fitted_values))}.")
    notices += scheme.notices
    user_values, path = config.values | options.values, scheme.subsets[0].path
    dialect = scheme.format_name
    if dialect == "nexus" or (dialect == "raxml" and any(is_iqtree_syntax(subset.model) for subset in scheme.subsets)):
        dialect = "iqtree"
    models = [_parse_subset_model(subset, dialect, options, notices) for subset in scheme.subsets]
    rates = _compute_partition_rates(scheme, user_values)
    has_values = bool(rates) or any(model and model.fixed for model in models)
    are_starts = fitted_values == "start" or (fitted_values is None and _is_fitted(scheme, models))
    if has_values and are_starts:
        notices.append(
            f"{path}: the fitted values in braces are starting values, and their parameters are sampled. "
            "To fix them, add --fitted-values fixed."
        )
    elif has_values and fitted_values is None:
        notices.append(f"{path}: the values in braces are fixed. To sample them, add --fitted-values start.")

    partitions = {}
    for subset, model in zip(scheme.subsets, models, strict=True):
        partition = _build_partition(subset, user_values.get("model"), has_model=model is not None)
        starts: dict[str, Any] = {}
        if model and are_starts:
            sampled_model = _unfix_parameters(model)
            if not _is_replaced(model, options):
                starts = _select_starts(model, partition.get("genetic_code"), config.values, options.values)
            model = sampled_model
        if subset.name in rates and are_starts:
            starts[RATE_MULTIPLIER] = rates[subset.name]
        elif subset.name in rates:
            partition["priors"] = {RATE_MULTIPLIER: rates[subset.name]}
        partitions[subset.name] = partition | ({"model": str(model)} if model else {})
        partitions[subset.name] |= {"start": starts} if starts else {}
    values: dict[str, Any] = {"branch_lengths": "unlinked"} if scheme.branch_lengths == "unlinked" else {}
    line_numbers = {subset.name: subset.line for subset in scheme.subsets}

    def make_input_error(error: SettingError) -> InputError:
        return InputError(str(error), path, line_numbers.get(error.keys[1]) if len(error.keys) > 1 else None)

    return validate_source(SettingsSource(values | {"partitions": partitions}, make_input_error))


def _parse_subset_model(
    subset: Subset, dialect: str, options: SettingsSource, notices: list[str]
) -> ParsedModel | None:
    """Return the model of `subset`, or None if it has none, or has an unsupported one that --model replaces.

    `dialect` is the program whose meaning the name has: iqtree, raxml or partitionfinder.
    """
    if not subset.model:
        return None
    try:
        model = parse_model(subset.model, is_raxml=dialect == "raxml")
        if subset.data_type.startswith("codon") and model.unit not in CODON_MODELS:
            raise InputError(f"{subset.model} is no codon model, such as HKY+M0.")
    except InputError as error:
        if "model" not in options.values:
            raise InputError(f"{error} --model sets one for all partitions.", subset.path, subset.line) from None
        notices.append(f"{options.values['model']} replaces {subset.model}, the model of {subset.name}.")
        return None
    if _is_replaced(model, options):
        return model
    if model.frequency_mode != parse_model(subset.model).frequency_mode:
        notices.append(
            f"{subset.path}, line {subset.line}: as in RAxML-NG, {subset.model} has equal frequencies. "
            "For sampled frequencies, which the name has in IQ-TREE, add +FO."
        )
    if model.is_mk:
        notices.append(
            f"{subset.path}: as in MrBayes, each character has its own number of states. "
            "IQ-TREE and RAxML-NG give all characters the same number."
        )
    if model.family.name == "VT" and dialect != "partitionfinder":
        return replace(model, family=FAMILY_BY_NAME["VT_IQTREE"])
    return model


def _is_replaced(model: ParsedModel, options: SettingsSource) -> bool:
    """Return whether --model is given for the data type of `model`."""
    return "model" in options.values and not set(model.data_types).isdisjoint(
        parse_model(options.values["model"]).data_types
    )


def _build_partition(subset: Subset, common_model: str | None, has_model: bool) -> dict[str, Any]:
    """Return the settings of `subset`: its sites and, for codons, the genetic code and a default model."""
    partition = {"sites": format_sites(subset.sites)}
    if subset.data_type.startswith("codon"):
        if genetic_code := subset.data_type.removeprefix("codon"):
            partition["genetic_code"] = genetic_code
        if not has_model and not (common_model and parse_model(common_model).unit in CODON_MODELS):
            partition["model"] = "HKY+M0"
    return partition


def _is_fitted(scheme: PartitionScheme, models: Sequence[ParsedModel | None]) -> bool:
    """Return whether a program fitted the values: the file is named so, or gives every parameter but frequencies."""
    path = scheme.subsets[0].path
    is_complete = all(set(model.free_names) <= {"frequencies"} for model in models if model)
    return is_complete or bool(path and _FITTED_FILE_NAME.search(path.name))


def _unfix_parameters(model: ParsedModel) -> ParsedModel:
    """Return `model` with every parameter that had a value in braces sampled."""
    return replace(
        model, fixed={}, frequency_mode="sampled" if model.frequency_mode == "given" else model.frequency_mode
    )


def _select_starts(
    model: ParsedModel, genetic_code: str | None, config: Mapping[str, Any], options: Mapping[str, Any]
) -> dict[str, tuple[float, ...]]:
    """Return the values in the braces of `model` that are valid starts under the settings `config` and `options`.

    A linked parameter has no one fitted value, and an estimate such as pinvar = 0 can lie outside the prior's support.
    """
    user_values = {**config, **options}
    priors = config.get("priors", {}) | options.get("priors", {})
    skipped_names = {*user_values.get("linked", ()), *config.get("start", ())}
    states = model.get_states(genetic_code or user_values.get("genetic_code", "universal"))
    starts = {}
    for name, values in model.fixed.items():
        if name not in skipped_names:
            with suppress(InputError):
                apply_start_values(apply_prior(model.make_default_parameter(name, states), priors.get(name)), values)
                starts[name] = values
    return starts


def _compute_partition_rates(scheme: PartitionScheme, user_values: Mapping[str, Any]) -> dict[str, float]:
    """Return each partition's rate multiplier by name, if the file gives them and branch lengths are proportional."""
    subsets = scheme.subsets
    if len(subsets) < 2 or user_values.get("branch_lengths", "proportional") != "proportional":
        return {}
    if not all(subset.tree_length for subset in subsets):
        return {subset.name: subset.rate for subset in subsets if subset.rate}
    lengths = np.array([subset.tree_length for subset in subsets])
    rates = lengths / np.average(lengths, weights=[len(subset.sites) for subset in subsets])
    return {subset.name: float(rate) for subset, rate in zip(subsets, rates, strict=True)}
