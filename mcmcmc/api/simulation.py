"""`simulate`: an alignment from a model and a given or random tree."""

import csv
import gzip
import io
import os
import secrets
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import DNA, STANDARD_STATES
from mcmcmc.characters.names import MAX_TAXA, MIN_TAXA, quote_text
from mcmcmc.config.linking import require_fixed_parameters
from mcmcmc.config.loading import FilePath, load_user_sources
from mcmcmc.config.merging import merge_settings
from mcmcmc.config.model_string import parse_model
from mcmcmc.config.partition_scheme import make_scheme_source
from mcmcmc.config.priors import parse_prior
from mcmcmc.config.settings import Settings
from mcmcmc.config.settings_file import attach_error_location, validate_settings
from mcmcmc.config.time.loading import TimeOptions
from mcmcmc.errors import InputError
from mcmcmc.files import replace_atomically, require_not_input, track_inputs
from mcmcmc.formats.alignment.writer import format_alignment
from mcmcmc.formats.newick.tree import Tree, format_newick, quote_name
from mcmcmc.formats.newick.tree_file import read_tree
from mcmcmc.formats.partition_file import read_partitions
from mcmcmc.formats.text import MAX_CHARACTERS
from mcmcmc.simulation.alignments import simulate_alignment
from mcmcmc.simulation.time_model import load_simulated_time_model
from mcmcmc.simulation.time_trees import TimeTreeSimulator, compute_branch_lengths
from mcmcmc.simulation.trees import draw_random_tree, make_taxon_names
from mcmcmc.spec.analysis import TimeModel

_DEFAULT_SITE_COUNT = 1000
_FORMATS = ("fasta", "maple", "phylip", "nexus")
_FORMAT_BY_SUFFIX = {
    ".maple": "maple",
    ".phy": "phylip",
    ".phylip": "phylip",
    ".nex": "nexus",
    ".nexus": "nexus",
    ".nxs": "nexus",
}


@dataclass(frozen=True)
class SimulationResult:
    """The simulated `alignment`, the true `tree` in substitutions per site, and the `seed`.

    Under a tree prior, `time_tree` is the same tree in units of time, `tip_ages` has each taxon's age, and `parameters`
    has the true values by column name.
    """

    alignment: Alignment
    tree: Tree
    seed: int
    time_tree: Tree | None = None
    tip_ages: dict[str, float] = field(default_factory=dict)
    parameters: dict[str, float] = field(default_factory=dict)


def simulate(
    output: FilePath | TextIO | None = None,
    *,
    model: str | None = None,
    config: FilePath | None = None,
    partitions: FilePath | Mapping[str, Any] | None = None,
    genetic_code: str | None = None,
    tree: FilePath | None = None,
    taxa: int | None = None,
    branch_prior: str | None = None,
    sites: int | None = None,
    states: int = 2,
    seed: int | None = None,
    format: str | None = None,
    tree_output: FilePath | None = None,
    dates_output: FilePath | None = None,
    overwrite: bool = False,
    **time_options: Any,
) -> SimulationResult:
    """Evolve sequences on the tree in the file `tree`, or on a random tree of `taxa` taxa.

    The random tree is a time tree if `config` has a `[time]` table or if there are `time_options`, which are those of
    `run`: `tree_prior`, `clock`, `clock_rate`, `dates` and so on. The alignment is written to `output`, a path or an
    open file, the true tree to `tree_output`, and the tips' ages to `dates_output`. The default `model` is JC. `states`
    is the number of states of each character under MK.
    """
    if not 1 <= (sites or 1) <= MAX_CHARACTERS // MIN_TAXA:
        raise InputError(f"--sites must be from 1 to {MAX_CHARACTERS // MIN_TAXA:,}, not {sites:,}.")
    if not 2 <= states <= len(STANDARD_STATES):
        raise InputError(f"--states must be from 2 to {len(STANDARD_STATES)}, not {states:,}.")
    options = {"model": model, "genetic_code": genetic_code, "branch_prior": branch_prior, "seed": seed}
    has_time_options = any(value is not None for value in time_options.values())
    time, taxon_names = None, make_taxon_names(0 if taxa is None else _validate_taxon_count(taxa))
    with track_inputs() as input_paths:
        settings, time_table = _load_fixed_settings(config, partitions, sites or _DEFAULT_SITE_COUNT, options)
        if tree is None and (has_time_options or time_table):
            time, taxon_names = load_simulated_time_model(
                settings, time_table, TimeOptions(**time_options), taxon_names
            )
    if (tree is None) != bool(taxon_names):
        raise InputError("give either --tree FILE, or --taxa N for a random tree.")
    if tree is not None and branch_prior is not None:
        raise InputError("--branch-prior is for a random tree. The tree of --tree keeps its branch lengths.")
    if tree is not None and has_time_options:
        raise InputError("--tree-prior, --clock and --dates are for a random tree. Give --taxa in place of --tree.")
    if time and branch_prior is not None:
        raise InputError("--branch-prior is for an unrooted tree. A time tree's branch lengths follow from its clock.")
    if dates_output is not None and not time:
        raise InputError("--dates-output needs a time tree. Give --tree-prior.")
    path = Path(output) if isinstance(output, str | os.PathLike) else None
    tree_path, dates_path = (None if name is None else Path(name) for name in (tree_output, dates_output))
    format = _choose_format(format, path)
    destinations = list(filter(None, (path, tree_path, dates_path)))
    for destination in destinations:
        require_not_input(destination, input_paths)
    _check_output_paths(destinations, tree, overwrite)

    input_tree = None if tree is None else read_tree(Path(tree))
    taxon_count = _validate_taxon_count(len(input_tree.taxa if input_tree else taxon_names), tree)
    if sites is None:
        sites = _DEFAULT_SITE_COUNT - _DEFAULT_SITE_COUNT % len(parse_model(settings.model or "JC").get_states()[0])
    max_site_count = MAX_CHARACTERS // taxon_count
    if not 1 <= sites <= max_site_count:
        raise InputError(f"--sites must be from 1 to {max_site_count:,} for {taxon_count:,} taxa, not {sites:,}.")
    seed = secrets.randbits(31) if settings.seed is None else settings.seed
    rng = np.random.default_rng(seed)
    if time:
        true_tree, time_fields = _draw_time_tree(time, taxon_names, rng)
    else:
        true_tree = input_tree or draw_random_tree(taxon_count, parse_prior(settings.branch_prior, "branches"), rng)
        time_fields = {}
    result = SimulationResult(
        simulate_alignment(true_tree, settings, sites, states, rng), true_tree, seed, **time_fields
    )

    files: dict[Path, Iterable[str]] = {path: format_alignment(result.alignment, format)} if path else {}
    if tree_path:
        labels = [quote_name(name, bare_underscores=True) for name in true_tree.taxa]
        lengths = (result.time_tree or true_tree).lengths
        files[tree_path] = [format_newick(labels, true_tree.parents, lengths, number_format="%r"), "\n"]
    if dates_path:
        table = io.StringIO()
        csv.writer(table, lineterminator="\n").writerows([("taxon", "age"), *result.tip_ages.items()])
        files[dates_path] = [table.getvalue()]
    _write_files(files)
    if output is not None and not isinstance(output, str | os.PathLike):
        output.writelines(format_alignment(result.alignment, format))
    return result


def _validate_taxon_count(taxon_count: int, tree_path: FilePath | None = None) -> int:
    if not MIN_TAXA <= taxon_count <= MAX_TAXA:
        raise InputError(f"the number of taxa must be from {MIN_TAXA} to {MAX_TAXA:,}, not {taxon_count:,}.", tree_path)
    return taxon_count


def _draw_time_tree(time: TimeModel, taxa: tuple[str, ...], rng: np.random.Generator) -> tuple[Tree, dict[str, Any]]:
    """Return a tree from the prior of `time`, in substitutions per site, and the time fields of `SimulationResult`."""
    draw = TimeTreeSimulator(time, rng).draw()
    parents, ages = draw.tree.parents, draw.tree.ages
    tree = Tree(taxa, parents, compute_branch_lengths(time, draw))
    parameters = {"root_age": float(ages[-1])}
    for parameter in time.parameters:
        parameters |= zip(parameter.labels, draw.values[parameter.name].tolist(), strict=True)
    return tree, {
        "time_tree": replace(tree, lengths=ages[parents] - ages[:-1]),
        "tip_ages": dict(zip(taxa, ages[: len(taxa)].tolist(), strict=True)),
        "parameters": parameters,
    }


def _load_fixed_settings(
    config: FilePath | None, partitions: FilePath | Mapping[str, Any] | None, site_count: int, options: dict[str, Any]
) -> tuple[Settings, Mapping[str, Any] | None]:
    """Return the settings, in which every site model's values must be fixed, and the `[time]` table of `config`."""
    is_table = isinstance(partitions, Mapping)
    sources = list(load_user_sources(config, options | {"partitions": partitions if is_table else None}))
    if partitions and not isinstance(partitions, Mapping):
        empty_alignment = Alignment((), np.empty((0, site_count), np.uint8), DNA)
        sources.insert(1, make_scheme_source(read_partitions(partitions, empty_alignment), sources[0], sources[1], []))
    values: dict[str, Any] = {"model": "JC", "branch_prior": "exponential(10)"}
    for source in sources:
        values = merge_settings(values, source.values, [])
    with attach_error_location(sources):
        return require_fixed_parameters(validate_settings(values), has_data=False), sources[0].values.get("time")


def _choose_format(format: str | None, path: Path | None) -> str:
    if format is None:
        return _FORMAT_BY_SUFFIX.get(Path(path.name.lower().removesuffix(".gz")).suffix, "fasta") if path else "fasta"
    if format.lower() not in _FORMATS:
        raise InputError(f"--format must be one of {', '.join(_FORMATS)}, not {quote_text(format)}.")
    return format.lower()


def _check_output_paths(paths: list[Path], tree_path: FilePath | None, overwrite: bool) -> None:
    real_paths = [os.path.realpath(path) for path in (*paths, tree_path) if path]
    if len(set(real_paths)) < len(real_paths):
        raise InputError("--output, --tree, --tree-output and --dates-output must be different files.")
    for path in filter(os.path.exists, paths):
        if not path.is_file():
            raise InputError("this is a directory or a device. Name a file to write.", path)
        if not overwrite:
            raise InputError("the file exists. Choose another name, or add --overwrite.", path)


def _write_files(files: dict[Path, Iterable[str]]) -> None:
    """Write the lines of `files` by path. No file is renamed to its path until all are written."""
    try:
        with ExitStack() as stack:
            for path, lines in files.items():
                temporary = stack.enter_context(replace_atomically(Path(os.path.realpath(path))))
                with (gzip.open if path.suffix == ".gz" else open)(temporary, "wt", encoding="utf-8") as file:
                    file.writelines(lines)
    except OSError as error:
        raise InputError(f"cannot write the file: {error.strerror}.", path) from None
