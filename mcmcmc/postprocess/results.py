"""The result files that a job writes whenever it stops."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from mcmcmc.diagnostics.verdict import TREE_WARNING
from mcmcmc.files import write_atomically
from mcmcmc.postprocess.dating import format_population_rows
from mcmcmc.postprocess.model_summary import ModelSummary
from mcmcmc.postprocess.overview import build_summary_record, format_overview
from mcmcmc.postprocess.selection import format_selection_tsv
from mcmcmc.summary.nexus import format_nexus_tree
from mcmcmc.summary.summary import Summary
from mcmcmc.summary.tables import format_parameter_tsv, format_strict_json

RESULT_FILES = CONSENSUS_FILE, PARAMETER_FILE, SUMMARY_FILE = "consensus.tre", "parameters.tsv", "summary.json"
CURVE_FILE = "{}.tsv"
"""Takes the name of the tree prior's curve, such as `population`. Written only if the prior has one."""
SELECTION_FILE = "selection.tsv"
"""Written only under the codon models NY98 and M3."""


def write_result_files(
    summary: ModelSummary,
    directory: str | PathLike[str],
    *,
    status: str,
    outgroup: Sequence[str] = (),
    extra_fields: Mapping[str, Any] | None = None,
    notices: Sequence[str] = (),
) -> str:
    """Write each result file of `summary` atomically to `directory`, and return the overview to print.

    `status` is the job's, `outgroup` roots the summary tree, and `extra_fields` and `notices` are added to
    summary.json. Without samples, only summary.json is written.
    """
    directory = Path(directory)
    if summary.has_trees:
        text = format_nexus_tree(
            summary.get_tree_for_outgroup(outgroup),
            summary.taxa,
            get_convergence_warning(status, summary),
            summary.time,
        )
        write_atomically(directory / CONSENSUS_FILE, text)
    if summary.population:
        curve_path = directory / CURVE_FILE.format(summary.population.name)
        write_atomically(curve_path, "".join(format_population_rows(summary, "\t")))
    if summary.selection:
        write_atomically(directory / SELECTION_FILE, format_selection_tsv(summary.selection))
    if summary.retained_count:
        write_atomically(directory / PARAMETER_FILE, format_parameter_tsv(summary.parameters))
    # Write it last, so that the other files exist when a script that waits for it continues.
    write_atomically(
        directory / SUMMARY_FILE,
        format_strict_json({**build_summary_record(summary, status, notices), **(extra_fields or {})}),
    )
    return format_overview(summary, status)


def get_convergence_warning(status: str, summary: Summary) -> str:
    """Return the warning for a tree file, which may be shared without its verdict, or "" if the tree converged.

    The job's `status` is not sufficient: it may refer to the parameters alone, to a marginal likelihood, or to a
    different burn-in.
    """
    if status == "converged" and summary.verdict.is_target_met:
        return "" if summary.verdict.converged else TREE_WARNING
    return "NOT CONVERGED: do not rely on this tree yet."
