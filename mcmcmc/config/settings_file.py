"""Read, validate and write settings as TOML, and locate each error at its option or line."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ValidationError

from mcmcmc.characters.names import quote_text, suggest_match
from mcmcmc.config.model_string import parse_model
from mcmcmc.config.parameters import DEFAULT_PARAMETERS
from mcmcmc.config.settings import ConstraintSettings, PartitionSettings, SettingError, Settings
from mcmcmc.config.time.settings import TimeSettings
from mcmcmc.errors import InputError
from mcmcmc.formats.newick.tree import format_newick, quote_name
from mcmcmc.formats.newick.tree_file import read_tree
from mcmcmc.formats.text import read_text

MAX_TOML_CHARACTERS = 10_000_000
_NESTED_TABLES: dict[str, type[BaseModel]] = {
    "partitions": PartitionSettings,
    "constraints": ConstraintSettings,
    "time": TimeSettings,
}


@dataclass(frozen=True)
class SettingsSource:
    """The `values` of one source of settings, such as the options or a TOML file.

    `make_input_error` converts a `SettingError` to an error that names the entry's option, or its file and line.
    """

    values: dict[str, Any]
    make_input_error: Callable[[SettingError], InputError]

    def count_matching_keys(self, keys: Sequence[str]) -> int:
        """Return the length of the longest prefix of the key path `keys` that exists in `values`."""
        table: Any = self.values
        for depth, key in enumerate(keys):
            if not isinstance(table, Mapping) or key not in table:
                return depth
            table = table[key]
        return len(keys)


def make_option_source(options: Mapping[str, Any]) -> SettingsSource:
    """Return the command-line or API `options` as a source. An option that is None is unset."""

    def make_input_error(error: SettingError) -> InputError:
        name = error.keys[0]
        return error if isinstance(options[name], Mapping) else InputError(f"--{name.replace('_', '-')}: {error.cause}")

    return SettingsSource({name: value for name, value in options.items() if value is not None}, make_input_error)


def read_config_source(config: str | PathLike[str] | None) -> SettingsSource:
    """Return the TOML file `config` as a source, which is empty if `config` is None."""
    path = None if config is None else Path(config)
    return _make_toml_source(read_text(path, MAX_TOML_CHARACTERS) if path else "", path)


def parse_settings_toml(text: str) -> Settings:
    """Parse and validate the TOML `text`, such as a stored analysis.toml."""
    source = _make_toml_source(text, None)
    with attach_error_location([source]):
        return validate_settings(source.values)


def format_settings_toml(settings: Settings) -> str:
    """Format `settings` as TOML that `parse_settings_toml` and `--config` accept, with default priors written out."""
    free_names = (
        name
        for partition in settings.get_partitions().values()
        if partition.model
        for name in parse_model(partition.model).free_names
    )
    values = settings.model_dump(exclude_none=True) | {
        "priors": {name: str(DEFAULT_PARAMETERS[name].prior) for name in free_names} | settings.priors,
        "partitions": {
            name: partition.model_dump(exclude_defaults=True) for name, partition in settings.partitions.items()
        },
        "time": settings.time.to_table() if settings.time else {},
    }
    # An explicitly set empty value is written, since it may override the value in a MrBayes block.
    omitted_keys = {"branch_lengths"} if not settings.partitions else set()
    omitted_keys |= {"genetic_code"} if settings.genetic_code == "universal" else set()
    omitted_keys |= {name for name, value in values.items() if value in ("", ())}
    omitted_keys |= {
        name for name in ("coding_taxa", "state_counts") if values[name] == Settings.model_fields[name].default
    }
    omitted_keys -= settings.model_fields_set
    return tomli_w.dumps({name: value for name, value in values.items() if value != {} and name not in omitted_keys})


def validate_settings(values: Mapping[str, Any], *, is_provisional: bool = False) -> Settings:
    """Return `values` as `Settings`, or raise a `SettingError` for the first invalid entry.

    If `is_provisional`, checks across fields are skipped, since other sources or the data may still add values.
    """
    try:
        return Settings.model_validate(values, context={"provisional": is_provisional})
    except ValidationError as error:
        details = error.errors()[0]
    keys = [key for key in details["loc"] if isinstance(key, str) and key.isprintable()]
    keys = [key for key in keys if key not in ("float", "str") and not key.startswith("function-")]
    if details["type"] == "value_error":
        inner_error = details["ctx"]["error"]
        has_keys = isinstance(inner_error, SettingError)
        raise SettingError(
            inner_error.cause if has_keys else str(inner_error), *keys, *(inner_error.keys if has_keys else ())
        )
    if details["type"] == "extra_forbidden":
        valid_fields = (_NESTED_TABLES[keys[0]] if len(keys) > 1 else Settings).model_fields
        hint = suggest_match(str(details["loc"][-1]), valid_fields)
        message = f"unknown setting.{hint} The settings are {', '.join(valid_fields)}."
    elif details["type"] == "missing":
        message = f"{keys.pop()} must be given."
    elif details["type"] in ("dict_type", "model_type"):
        name = ".".join(keys) + ".NAME" * (keys in (["partitions"], ["constraints"]))
        message = f"this must be a table: write [{name}], and its settings below it."
    else:
        message = f"{details['msg'].replace('Input', 'it', 1)}, not {quote_text(str(details['input']))}."
    raise SettingError(message, *keys)


def validate_source(source: SettingsSource, directory: Path = Path()) -> SettingsSource:
    """Return `source` with its values validated and normalized, and its tree files read relative to `directory`.

    The `time` table is passed through, since `load_time_settings` validates it.
    """
    values = {key: value for key, value in source.values.items() if key != "time"}
    for key in ("start_tree", "fixed_topology"):
        name = values.get(key)
        is_file_name = isinstance(name, str) and name.isprintable() and name.lstrip()[:1] not in "(["
        if is_file_name or isinstance(name, PathLike):
            tree = read_tree(directory / values[key], require_lengths=False)
            lengths = tree.lengths if (tree.lengths >= 0).all() else None
            values[key] = format_newick(
                [quote_name(taxon) for taxon in tree.taxa], tree.parents, lengths, number_format="%r"
            )
    with attach_error_location([source]):
        normalized_values = validate_settings(values, is_provisional=True).model_dump(exclude_unset=True)
    return replace(source, values=source.values | normalized_values)


@contextmanager
def attach_error_location(sources: Sequence[SettingsSource]) -> Iterator[None]:
    """Re-raise a `SettingError` at the last of the `sources` that matches most of its keys."""
    try:
        yield
    except SettingError as error:
        depths = [source.count_matching_keys(error.keys) for source in reversed(sources)]
        origin = sources[-1 - depths.index(max(depths))]
        raise (origin.make_input_error(error) if origin.count_matching_keys(error.keys) else error) from None


def _make_toml_source(text: str, path: Path | None) -> SettingsSource:
    """Parse the TOML `text` of the file `path` into a source whose errors have line numbers."""

    def make_input_error(error: SettingError) -> InputError:
        keys, position = error.keys, 0
        for key in keys:
            key_pattern = re.escape(key).replace("_", "[-_]")
            entry_pattern = re.compile(
                rf"^[^#\n]*?(?<![\w-]){key_pattern}[\"']?[ \t]*[=\].]", re.MULTILINE | re.IGNORECASE
            )
            position = match.start() if (match := entry_pattern.search(text, position)) else position
        # In TOML, every key after a table header belongs to that table.
        table_fields = _NESTED_TABLES[keys[0]].model_fields if keys[0] in _NESTED_TABLES else {}
        is_top_level_key = len(keys) > 1 and keys[-1] in Settings.model_fields.keys() - table_fields.keys()
        if is_top_level_key and error.cause.startswith(("unknown", "it should")):
            error = SettingError(f"this setting belongs above the line [{'.'.join(keys[:-1])}].", *keys)
        return InputError(str(error), path, text.count("\n", 0, position) + 1)

    return SettingsSource(_parse_toml(text, path), make_input_error)


def _parse_toml(text: str, path: Path | None) -> dict[str, Any]:
    """Parse the TOML `text`. Top-level keys are case-insensitive and may have hyphens, as options do."""
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise InputError("the values are nested too deeply.", path) from None
    except ValueError as error:
        line_match = re.search(r"at line (\d+)", str(error))
        line = int(line_match[1]) if line_match else text.count("\n") + 1
        quoted_line = quote_text(text.split("\n")[line - 1])
        remedy = 'Write each setting like runs = 4 or model = "HKY+G4".'
        if "\\" in quoted_line:
            remedy = r"Put text with a backslash in single quotes, as in sites = '1-900\3'."
        raise InputError(f"{quoted_line} is not valid TOML: {error}. {remedy}", path, line) from None
    values = {name.lower().replace("-", "_"): value for name, value in table.items()}
    if len(values) < len(table):
        raise InputError("a setting is given twice, in two spellings.", path)
    return values
