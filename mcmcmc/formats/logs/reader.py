"""Reading of MrBayes, BEAST, RevBayes, ExaBayes and PhyloBayes output as a `Posterior`.

The kind of each file is detected from its content.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.names import MIN_TAXA, format_name_list
from mcmcmc.errors import InputError
from mcmcmc.formats.logs.columns import (
    MAX_LEVELS,
    PHYLOBAYES_COUNTERS,
    classify_column,
    is_branch_column,
    normalize_column_names,
)
from mcmcmc.formats.logs.parameter_log import LOG_HEADER, ParameterLog, read_parameter_log
from mcmcmc.formats.logs.pruning import TaxonOccurrences
from mcmcmc.formats.logs.runs import (
    LoggedRun,
    align_generations,
    drop_duplicate_runs,
    drop_superseded_samples,
    pair_logs_with_trees,
)
from mcmcmc.formats.logs.tree_log import LogParseContext, TaxonMismatchError, TreeSeries, is_tree_line, read_tree_log
from mcmcmc.formats.text import read_lines
from mcmcmc.samples import Posterior

# A shell pattern such as `primates.nex.*` also matches these files, some of which resemble sample files.
_NON_SAMPLE_FILE_NAME = re.compile(
    r".*\.(mcmc|ckp|[pltvm]stat|parts|trprobs|con|con\.tre|ops|state|xml|rev)~?|.*\.[pt]~"
    r"|(ExaBayes|Yggdrasil)_(?!parameters(?!tatistics)|topologies).*",
    re.IGNORECASE,
)
# The other files of a PhyloBayes chain. Their suffixes are common, so they count only beside a .trace of that name.
_PHYLOBAYES_SUFFIXES = (".chain", ".monitor", ".param", ".run")
# The headers of the summary tables of ExaBayes' postProcParam and MrBayes' sump, for files that were renamed.
_SUMMARY_HEADER = re.compile(r"(paramName|Parameter)\s+mean\s", re.IGNORECASE)
_PROGRAMS = {
    "state": "BEAST 1",
    "sample": "BEAST 2",
    "iteration": "RevBayes",
    "gen": "MrBayes",
    **dict.fromkeys(("iter", "#iter", "#cycle"), "PhyloBayes"),
}
_MAX_NAMES_LISTED = 10
_DENSITY_COLUMNS = {"Posterior", "Likelihood", "Prior"}

_RunSources = tuple[ParameterLog | None, TreeSeries | None]
_Columns = dict[str, list[NDArray[np.float64]]]
"""Each column's values in each run."""


@dataclass(frozen=True)
class ParsedLogs:
    """The `posterior` read from other programs' files, and the `program` that wrote them, if it is known.

    `sources` names each run's files. `notices` tell the user of everything that was omitted or assumed.
    """

    posterior: Posterior
    program: str | None
    sources: list[tuple[str, ...]]
    notices: list[str]


def read_logs(paths: Sequence[Path]) -> ParsedLogs:
    """Read the parameter logs, the tree files, or both, at `paths`. They must be independent runs of one analysis."""
    context = LogParseContext()
    try:
        program, run_sources = _read_files(context, paths)
    except TaxonMismatchError as mismatch:
        context = _restrict_to_shared_taxa(paths, mismatch)
        program, run_sources = _read_files(context, paths)
    notices = context.notices
    logs, series = _choose_sources(run_sources)
    logs = drop_duplicate_runs([drop_superseded_samples(log, notices) for log in logs], notices)
    series = drop_duplicate_runs([drop_superseded_samples(trees, notices) for trees in series], notices)
    if logs and series:
        aligned_runs = [align_generations(log, trees, notices) for log, trees in pair_logs_with_trees(logs, series)]
        logs, series = [log for log, _ in aligned_runs], [trees for _, trees in aligned_runs]
    columns = _select_columns(logs, context)
    if not columns and not series:
        raise InputError("none of the files contains samples. Give the parameter logs, the sampled trees, or both.")
    if not columns:
        notices.append("There is no parameter log, so the likelihood and the model's parameters were not assessed.")
    tree_lengths = [trees.spool.tree_lengths[trees.rows] for trees in series]
    if tree_lengths and all(np.isfinite(run).all() for run in tree_lengths):
        columns.setdefault("tree_length", tree_lengths)
    runs = [
        _make_run(log, trees, [values[run] for values in columns.values()])
        for run, (log, trees) in enumerate(zip_longest(logs, series))
    ]
    column_specs = tuple(classify_column(name, np.concatenate(values)) for name, values in columns.items())
    posterior = Posterior(tuple(context.taxa), column_specs, runs, _reconcile_rooting(series, notices))
    return ParsedLogs(posterior, program, [run.sources for run in runs], notices)


def _restrict_to_shared_taxa(paths: Sequence[Path], mismatch: TaxonMismatchError) -> LogParseContext:
    """Return a context that prunes to the taxa in every tree of `paths`.

    Raise `mismatch` if the files are unrelated.
    """
    occurrences = TaxonOccurrences()
    _read_files(LogParseContext(occurrences=occurrences), paths)
    if not occurrences.is_one_analysis:
        raise mismatch
    shared_names = occurrences.shared_names
    if len(shared_names) < MIN_TAXA:
        raise InputError(
            f"the trees' tips vary, and only {len(shared_names)} taxa are in every tree. "
            "Give the runs of one analysis, or only their logs."
        )
    context = LogParseContext(retained_names=shared_names)
    if dropped_names := sorted(occurrences.all_names - shared_names):
        examples = format_name_list(dropped_names, _MAX_NAMES_LISTED, quote=True)
        context.notices.append(
            f"The trees' tips vary, so the trees are pruned to the {len(shared_names):,} taxa that all of them have. "
            f"This leaves out {len(dropped_names):,}: {examples}."
        )
    return context


def _read_files(context: LogParseContext, paths: Sequence[Path]) -> tuple[str | None, list[_RunSources]]:
    """Return the programs that wrote `paths`, if known, and the parameter log and trees of each run in them."""
    run_sources: list[_RunSources] = []
    programs, skipped_names = [], []
    for context.path in paths:
        program, file_runs = _read_file(context)
        if any(len(samples) == 0 for run in file_runs for samples in run if samples is not None):
            raise InputError("the file has no complete sample yet. Wait for some, or leave this run out.", context.path)
        run_sources += file_runs
        programs += [program] if program else []
        skipped_names += [] if file_runs else [context.path.name]
    if skipped_names:
        context.notices.append(f"Skipped, as they are not files of samples: {', '.join(skipped_names)}.")
    return " and ".join(dict.fromkeys(programs)) or None, run_sources


def _choose_sources(run_sources: Sequence[_RunSources]) -> tuple[list[ParameterLog], list[TreeSeries]]:
    """Return the parameter logs and tree series to use from `run_sources`.

    RevBayes can write trees in its parameter logs, and writes densities in its tree files. These secondary copies are
    used only if there is no other source.
    """
    logs = [log for log, trees in run_sources if log and not (trees and set(log.names) <= _DENSITY_COLUMNS)]
    tree_files = [trees for log, trees in run_sources if trees and log not in logs]
    return logs or [log for log, _ in run_sources if log], tree_files or [trees for _, trees in run_sources if trees]


def _read_file(context: LogParseContext) -> tuple[str | None, Sequence[_RunSources]]:
    """Return the program that wrote `context.path`, if known, and the parameter log and trees of each run in it."""
    is_chain_state = context.path.suffix in _PHYLOBAYES_SUFFIXES and context.path.with_suffix(".trace").is_file()
    if not (is_chain_state or _NON_SAMPLE_FILE_NAME.fullmatch(context.path.name)):
        lines = enumerate(read_lines(context.path), 1)
        for line_number, line in lines:
            if header := LOG_HEADER.match(line):
                program = "ExaBayes" if re.match(r"Gen\s+LnPr\s+LnL", line) else _PROGRAMS[header[1].lower()]
                return program, read_parameter_log(
                    context, line, lines, PHYLOBAYES_COUNTERS if program == "PhyloBayes" else ()
                )
            if _SUMMARY_HEADER.match(line):
                break
            if line.lstrip().lower().startswith(("#nexus", "begin ")) or is_tree_line(line):
                series = read_tree_log(context, chain([(line_number, line)], lines))
                if series is not None:
                    return None, [(None, series)]
                break
        else:
            raise InputError(
                "this is neither a file of sampled trees nor a parameter log, whose header begins with Gen, state, "
                "Sample, Iteration or iter. Give the output of MrBayes, BEAST, RevBayes, ExaBayes or PhyloBayes.",
                context.path,
            )
    return None, []


def _select_columns(logs: Sequence[ParameterLog], context: LogParseContext) -> _Columns:
    """Return the usable columns of `logs` by canonical name. Raise InputError unless all logs have the same columns."""
    if not logs:
        return {}
    names = list(dict.fromkeys(logs[0].names))
    for log in logs[1:]:
        if unshared_names := sorted(set(names) ^ set(log.names)):
            raise InputError(
                f"the columns are not those of {logs[0].source}: {unshared_names[0]} is in only one of the two. "
                "Give the runs of one analysis.",
                log.source,
            )
    levels = context.levels
    branch_columns = [name for name in names if is_branch_column(name)]
    text_columns = [name for name in names if len(levels.get(name, ())) > MAX_LEVELS]
    if branch_columns:
        context.notices.append(
            f"{len(branch_columns):,} columns such as {branch_columns[0]} are excluded: each refers to a branch by "
            "its index, which changes with the tree."
        )
    context.notices += [f"The column {name} contains text, and is excluded." for name in text_columns]
    context.notices += [
        f"In {name}, {', '.join(f'{code} is {level}' for level, code in levels[name].items())}."
        for name in names
        if name in levels and name not in text_columns
    ]
    excluded_names = {*branch_columns, *text_columns}
    names = [name for name in names if name not in excluded_names]
    columns_by_run = [dict(zip(log.names, log.values.T, strict=True)) for log in logs]
    return {
        canonical_name: [run[name] for run in columns_by_run]
        for name, canonical_name in zip(names, normalize_column_names(names), strict=True)
    }


def _reconcile_rooting(series: Sequence[TreeSeries], notices: list[str]) -> bool:
    """Return whether all of `series` are rooted. If only some are, mark all as unrooted and add to `notices`."""
    rooted_flags = [trees.spool.is_rooted for trees in series]
    if any(rooted_flags) and not all(rooted_flags):
        notices.append("Only some of the files contain rooted trees, so all are compared without their roots.")
        for trees in series:
            trees.spool.is_rooted = False
    return bool(rooted_flags) and all(rooted_flags)


def _make_run(log: ParameterLog | None, series: TreeSeries | None, columns: Sequence[NDArray[np.float64]]) -> LoggedRun:
    parts = [part for part in (log, series) if part is not None]
    generations = next((part.generations for part in parts if part.generations is not None), np.arange(len(parts[0])))
    values = np.column_stack([np.empty((len(generations), 0)), *columns])
    return LoggedRun(tuple(dict.fromkeys(part.source for part in parts)), generations, values, series)
