"""Plain Newick: one tree on each line, with the taxa's names as labels."""

from collections.abc import Iterator
from functools import partial

from mcmcmc.export.destination import FileWriter, make_text_writer
from mcmcmc.export.sample_selection import SampleSelection
from mcmcmc.formats.newick.tree import quote_name


def make_writers(selection: SampleSelection) -> dict[str, FileWriter]:
    """The writer of each file of `selection`, by file name."""
    return {
        f"{selection.file_stem}.{prefix}run{run + 1}.nwk": make_text_writer(partial(_format_trees, set_selection, run))
        for prefix, set_selection in selection.split_by_length_set().items()
        for run in selection.run_indices
    }


def _format_trees(selection: SampleSelection, run: int) -> Iterator[str]:
    for _, newick in selection.format_newicks(run, [quote_name(name) for name in selection.posterior.taxa]):
        yield newick + "\n"
