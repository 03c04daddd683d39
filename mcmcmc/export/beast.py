"""BEAST's `.log` and `.trees`, for Tracer, LogCombiner and TreeAnnotator."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mcmcmc import __version__
from mcmcmc.export.destination import FileWriter, make_text_writer
from mcmcmc.export.sample_selection import TIME_LENGTH_FORMAT, SampleSelection, format_annotated_trees
from mcmcmc.formats.newick.tree import quote_name
from mcmcmc.samples import RATE_ATTRIBUTE
from mcmcmc.summary.ages import DatedTrees

_BEAST_NAMES = {"log_likelihood": "likelihood", "log_prior": "prior", "tree_length": "treeLength"}


def make_writers(selection: SampleSelection) -> dict[str, FileWriter]:
    """The writer of each file of `selection`, by file name."""
    formatters = {}
    for run in selection.run_indices:
        formatters[f"run{run + 1}.log"] = partial(_format_log, selection, run)
        for prefix, set_selection in selection.split_by_length_set().items():
            formatters[f"{prefix}run{run + 1}.trees"] = partial(_format_trees, set_selection, run)
    return {f"{selection.file_stem}.{suffix}": make_text_writer(formatter) for suffix, formatter in formatters.items()}


def _format_log(selection: SampleSelection, run: int) -> Iterator[str]:
    """Yield the lines of the parameter log of the run with index `run`."""
    names, values = selection.column_names, selection.get_values(run)
    posterior = values[:, names.index("log_likelihood")] + values[:, names.index("log_prior")]
    yield f"# mcmcmc {__version__}\n"
    for column in selection.posterior.columns:
        if column.levels:
            yield f"# {column.name}: {', '.join(f'{code} = {level}' for code, level in enumerate(column.levels))}\n"
    yield "\t".join(["state", "posterior", *(_BEAST_NAMES.get(name, name) for name in names)]) + "\n"
    yield from selection.format_rows(run, np.column_stack([posterior, values]), "\t")


def _format_trees(selection: SampleSelection, run: int) -> Iterator[str]:
    """Yield the lines of the tree log of the run with index `run`.

    BEAST's tools read only rooted binary trees. An unrooted tree is rooted on the first taxon, so that its clades are
    its splits.
    """
    names = [quote_name(name) for name in selection.posterior.taxa]
    numbers = [str(number) for number in range(1, len(names) + 1)]
    yield f"#NEXUS\n{selection.warning_comment}\nBegin taxa;\n\tDimensions ntax={len(names)};\n\tTaxlabels\n"
    yield from (f"\t\t{name}\n" for name in names)
    yield "\t\t;\nEnd;\n\nBegin trees;\n\tTranslate\n"
    yield ",\n".join(f"\t\t{number} {name}" for number, name in zip(numbers, names, strict=True)) + "\n\t\t;\n"
    time, rooting_flag = selection.summary.time, "R" if selection.posterior.rooted else "U"
    if time and time.clock != "strict":
        newicks = selection.format_dated_trees(run, partial(_format_newicks_with_rates, numbers))
    else:
        newicks = selection.format_newicks(run, numbers, rooted=True, annotated=True)
    yield from (f"tree STATE_{generation} = [&{rooting_flag}] {newick}\n" for generation, newick in newicks)
    yield "End;\n"


def _format_newicks_with_rates(labels: Sequence[str], block: DatedTrees) -> list[str]:
    """The Newick strings of the time trees in `block`, with tip `labels` and each branch's absolute rate."""
    assert block.rates is not None
    annotations: dict[str, NDArray[np.floating]] = {**block.trees.branch_attributes, RATE_ATTRIBUTE: block.rates}
    return format_annotated_trees(labels, block.trees, annotations, TIME_LENGTH_FORMAT)
