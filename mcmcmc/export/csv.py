"""Tables for R and spreadsheets: the samples, the parameters' summaries and the splits."""

import csv
import io
import math
from collections.abc import Callable, Iterator
from functools import partial

from mcmcmc.export.destination import FileWriter, make_text_writer
from mcmcmc.export.sample_selection import SampleSelection
from mcmcmc.formats.newick.tree import quote_name
from mcmcmc.postprocess.dating import format_population_rows


def make_writers(selection: SampleSelection) -> dict[str, FileWriter]:
    """The writer of each file of `selection`, by file name."""
    tables: dict[str, Callable[[SampleSelection], Iterator[str]]]
    tables = {"samples": _format_samples, "parameters": _format_parameters, "splits": _format_splits}
    if any(column.levels for column in selection.posterior.columns):
        tables["levels"] = _format_levels
    if selection.summary.time:
        tables["nodes"] = _format_nodes
    if selection.summary.population:
        tables[selection.summary.population.name] = lambda selection: format_population_rows(selection.summary, ",")
    return {
        f"{selection.file_stem}.{name}.csv": make_text_writer(partial(formatter, selection))
        for name, formatter in tables.items()
    }


def _format_row(*cells: object) -> str:
    """One CSV line of `cells`, in which NaN is an empty cell."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(
        "" if isinstance(cell, float) and math.isnan(cell) else cell for cell in cells
    )
    return text.getvalue()


def _format_samples(selection: SampleSelection) -> Iterator[str]:
    yield _format_row("run", "generation", *selection.column_names)
    for run in selection.run_indices:
        yield from (f"{run + 1},{row}" for row in selection.format_rows(run, selection.get_values(run), ","))


def _format_parameters(selection: SampleSelection) -> Iterator[str]:
    yield _format_row(
        "parameter", "mean", "variance", "median", "hpd95_low", "hpd95_high", "ess_bulk", "ess_tail", "psrf"
    )
    for row in selection.summary.parameters:
        yield _format_row(
            row.name, row.mean, row.variance, row.median, *row.hpd95, row.ess_bulk, row.ess_tail, row.psrf
        )


def _format_levels(selection: SampleSelection) -> Iterator[str]:
    """Yield a row for each level of each discrete parameter: its code in the samples, its name and its probability."""
    discrete_names = {column.name for column in selection.posterior.columns if column.levels}
    yield _format_row("parameter", "code", "level", "probability", "standard_error")
    for row in selection.summary.parameters:
        if row.name in discrete_names:
            yield from (
                _format_row(row.name, code, level, *estimate)
                for code, (level, estimate) in enumerate(row.probabilities.items())
            )


def _format_splits(selection: SampleSelection) -> Iterator[str]:
    """Yield a row for each split, with the taxa of its smaller side.

    The taxa are in parentheses, so that a spreadsheet does not read a name such as =A1 as a formula.
    """
    splits, branches = selection.summary.splits, selection.summary.branches
    names = [quote_name(name, bare_underscores=True) for name in selection.posterior.taxa]
    run_columns = (f"run{run + 1}" for run in selection.run_indices)
    yield _format_row("probability", "standard_error", *run_columns, "length_mean", "length_median", "taxa")
    for row in range(len(splits.ids)):
        lengths = branches.mean[len(names) + row], branches.median[len(names) + row]
        numbers = map(float, (splits.probability[row], splits.error[row], *splits.by_run[:, row], *lengths))
        yield _format_row(*numbers, f"({','.join(names[taxon] for taxon in splits.list_side(row))})")


def _format_nodes(selection: SampleSelection) -> Iterator[str]:
    """Yield a row for each internal node of the summary tree, with the root last."""
    tree, time = selection.summary.tree(), selection.summary.time
    assert tree.ages and time
    members = [[quote_name(name, bare_underscores=True)] for name in selection.posterior.taxa]
    taxon_count = len(members)
    members += [[] for _ in range(taxon_count, len(tree.parents) + 1)]
    for node, parent in enumerate(tree.parents.tolist()):
        members[parent] += members[node]
    date_columns = ("date_median", "date_hpd95_low", "date_hpd95_high") * (time.present is not None)
    yield _format_row("probability", "age_median", "age_hpd95_low", "age_hpd95_high", *date_columns, "taxa")
    for node, support in enumerate([*tree.support[taxon_count:].tolist(), 1.0], taxon_count):
        median, (low, high) = float(tree.ages.median[node]), tree.ages.hpd95[node].tolist()
        years = () if time.present is None else (time.present - age for age in (median, high, low))
        yield _format_row(support, median, low, high, *years, f"({','.join(members[node])})")
