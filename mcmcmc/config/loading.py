"""Load an analysis from files and options. This is the entry point of `run`, `check`, `slurm` and `likelihood`.

The sources, in increasing precedence, are the data files, their MrBayes block, the config file, the partition file and
the other options. Files that they reference are inlined as values, so the alignment and the settings suffice to rebuild
the analysis.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.names import split_names
from mcmcmc.characters.sparse_matrix import SparseMatrix
from mcmcmc.config.coding_checks import check_ascertainment
from mcmcmc.config.data_checks import check_data
from mcmcmc.config.evidence_checks import check_evidence_settings
from mcmcmc.config.merging import filter_block_settings, merge_settings
from mcmcmc.config.mrbayes import Script, interpret_script, read_script
from mcmcmc.config.partition_scheme import make_scheme_source
from mcmcmc.config.resolution import complete_settings, resolve_analysis
from mcmcmc.config.settings import DEFAULT_EVIDENCE_ERROR, SettingError, Settings
from mcmcmc.config.settings_file import (
    SettingsSource,
    attach_error_location,
    make_option_source,
    read_config_source,
    validate_settings,
    validate_source,
)
from mcmcmc.config.time.loading import TimeOptions, load_time_settings
from mcmcmc.errors import InputError
from mcmcmc.formats.alignment.reader import concatenate_files, read_data_file
from mcmcmc.formats.data_file import DataFile, Sets
from mcmcmc.formats.nexus.sets import read_sets
from mcmcmc.formats.partition_file import read_declared_types, read_partitions
from mcmcmc.formats.ranges import format_sites
from mcmcmc.spec.analysis import Analysis

FilePath = str | PathLike[str]


@dataclass(frozen=True, eq=False)
class LoadedAnalysis:
    """The data file `paths`, the completed `settings`, and the `analysis` that they resolve to.

    `alignment` is the matrix as read, with the notices from loading; `analysis.alignment` also has those from
    resolution. `has_block_limit` is whether `settings.generations` is the `ngen` of a MrBayes block.
    """

    paths: tuple[Path, ...]
    alignment: Alignment
    settings: Settings
    analysis: Analysis
    has_block_limit: bool = False

    @property
    def notices(self) -> tuple[str, ...]:
        return self.analysis.alignment.notices


def list_data_paths(data: FilePath | Sequence[FilePath]) -> tuple[Path, ...]:
    paths = (Path(data),) if isinstance(data, str | PathLike) else tuple(map(Path, data))
    if not paths:
        raise InputError("no data file is given.")
    return paths


def load_analysis(
    data: FilePath | Sequence[FilePath], config: FilePath | None = None, *, evidence: bool = False, **options: Any
) -> LoadedAnalysis:
    """Load and validate the analysis of the files `data`, with the TOML file `config` and `options`.

    `options` are fields of `Settings` or `TimeOptions`, or `fitted_values`; `partitions` may also be the path of a
    partition file. With `evidence`, the analysis estimates the marginal likelihood.
    """
    paths, notices = list_data_paths(data), list[str]()
    time_options = TimeOptions(**{field.name: options.pop(field.name, None) for field in fields(TimeOptions)})
    partition_file = None if isinstance(options.get("partitions"), Mapping) else options.pop("partitions", None)
    fitted_values = options.pop("fitted_values", None)
    if fitted_values and not partition_file:
        raise InputError("--fitted-values applies to the values in a partition file. Give one with --partitions.")
    options |= {key: split_names(options[key]) for key in ("outgroup", "add_taxa") if isinstance(options.get(key), str)}
    config_source, option_source = load_user_sources(config, options)
    if "error" in option_source.values and not evidence:
        raise InputError("--error applies only to a marginal likelihood. Use `mcmcmc evidence`, or --precision.")
    if evidence and (config_source.values | option_source.values).get("stop_on") == "parameters":
        raise InputError("--stop-on parameters does not apply to a marginal likelihood. Remove `stop_on`.")

    data_type = (config_source.values | option_source.values).get("data_type")
    file, script = _read_data_files(
        paths, data_type, read_declared_types(partition_file) if partition_file and len(paths) == 1 else None
    )
    assert file.alignment
    sets = read_sets(file)
    user_sources = [config_source, option_source]
    if partition_file:
        scheme = read_partitions(partition_file, file.alignment, file)
        user_sources.insert(1, make_scheme_source(scheme, config_source, option_source, notices, fitted_values))
    data_source = (
        _make_block_source(script, file, sets, user_sources, notices)
        if script
        else _make_data_file_source(file, sets, notices)
    )

    sources, values = [data_source, *user_sources], dict[str, Any]()
    for source in sources:
        values = merge_settings(values, source.values, notices)
    if partition_file:
        unassigned_sites = np.setdiff1d(
            np.arange(file.alignment.site_count), np.concatenate([subset.sites for subset in scheme.subsets])
        )
        if len(unassigned_sites):
            values["exclude"] = f"{values.get('exclude', '')} {format_sites(unassigned_sites)}"
    elif not values.get("partitions") and not script and (sets.charpartitions or sets.charsets):
        notices.append(
            f"{file.path} defines sets of sites. To analyze them as partitions, add --partitions {file.path}."
        )
    if evidence:
        values.setdefault("error", DEFAULT_EVIDENCE_ERROR)
    elif values.pop("error", None):
        notices.append("the setting `error` is used only by `mcmcmc evidence`.")
    time_tables = [source.values.get("time") for source in sources]
    alignment = replace(file.alignment, notices=(*file.alignment.notices, *notices))
    # Only NEXUS can have commands that give dates, and its matrix is dense. A larger file is not read twice.
    command_path = None if isinstance(alignment.matrix, SparseMatrix) else file.path
    alignment, values = load_time_settings(time_tables, command_path, alignment, values, time_options)
    with attach_error_location(sources):
        settings = complete_settings(alignment, validate_settings(values, is_provisional=True), sets.charsets)
        alignment = replace(alignment, notices=(*alignment.notices, *check_data(file, settings)))
        analysis = check_ascertainment(resolve_analysis(alignment, settings), settings, script is not None)
        if evidence:
            check_evidence_settings(analysis, settings)
        has_block_limit = "generations" in data_source.values and all(
            "generations" not in source.values for source in user_sources
        )
        return LoadedAnalysis(paths, alignment, settings, analysis, has_block_limit)


def load_user_sources(config: FilePath | None, options: Mapping[str, Any]) -> tuple[SettingsSource, SettingsSource]:
    """Return the TOML file `config` and the `options` as validated sources. No data are read."""
    config_directory = Path() if config is None else Path(config).parent
    config_source = validate_source(read_config_source(config), config_directory)
    return config_source, validate_source(make_option_source(options), Path())


def _read_data_files(
    paths: Sequence[Path], data_type: str | None, suggested_type: str | None
) -> tuple[DataFile, Script | None]:
    """Return the concatenated matrices of `paths`, and the MrBayes script that applies to them or None.

    `data_type` is the user's explicit choice, and `suggested_type` is what a partition file declares.
    """
    files = [read_data_file(path, data_type, suggested_type) for path in paths]
    matrix_files = [file for file in files if file.alignment is not None]
    command_files = [file for file in files if file.alignment is None]
    if len(command_files) > 1 or (command_files and len(matrix_files) > 1):
        raise InputError(
            "a file of commands needs exactly one data file. To join several, use `execute`.", command_files[0].path
        )
    if len(matrix_files) > 1:
        return concatenate_files(matrix_files), None
    script = read_script((command_files or matrix_files)[0], data_type)
    if script and script.data:
        if command_files and matrix_files and script.data.path.resolve() != matrix_files[0].path.resolve():
            raise InputError(f"this executes its own data, so omit {matrix_files[0].path}.", command_files[0].path)
        return script.data, script
    if not matrix_files:
        raise InputError(
            "there is no MATRIX in a DATA or CHARACTERS block. Give the file that holds the data.", paths[0]
        )
    if command_files and (script is None or read_script(matrix_files[0], data_type)):
        cause = f"{matrix_files[0].path} has commands too. To run both, start this file with `execute`."
        raise InputError(
            cause if script else "this file has neither a matrix nor MrBayes commands.", command_files[0].path
        )
    return matrix_files[0], script


def _make_data_file_source(file: DataFile, sets: Sets, notices: list[str]) -> SettingsSource:
    """Return the settings of a `file` without MrBayes commands: its active `sets`, and one partition per matrix."""
    notices += sets.notices
    values: dict[str, Any] = {}
    if len(file.matrices) > 1:
        values["partitions"] = {matrix.name: {"sites": format_sites(matrix.sites)} for matrix in file.matrices}
    if len(sets.excluded):
        values["exclude"] = format_sites(sets.excluded)
        notices.append(f"{sets.locations['excluded']}: this excludes {len(sets.excluded):,} of the sites.")
    if len(sets.ordered):
        values["ordered"] = format_sites(sets.ordered)
        notices.append(
            f"{sets.locations['ordered']}: this orders the states of {len(sets.ordered):,} of the characters."
        )
    return SettingsSource(values, lambda error: InputError(str(error), file.path))


def _make_block_source(
    script: Script, file: DataFile, sets: Sets, later_sources: Sequence[SettingsSource], notices: list[str]
) -> SettingsSource:
    """Return the settings of the MrBayes `script`, without those that `later_sources` make obsolete."""
    block = interpret_script(script, file)
    notices += block.notices
    notices += [
        f"{location}: this is not applied, as MrBayes reads only its own block."
        for key, location in sets.locations.items()
        if key != "partition"
    ]

    def make_input_error(error: SettingError) -> InputError:
        location = block.locations.get(".".join(error.keys[:2])) or block.locations.get(error.keys[0])
        return InputError(str(error), *(location or (file.path,)))

    later_values = {key: value for source in later_sources for key, value in source.values.items()}
    block_source = validate_source(SettingsSource(block.values, make_input_error))
    return SettingsSource(filter_block_settings(block_source.values, later_values, notices), make_input_error)
