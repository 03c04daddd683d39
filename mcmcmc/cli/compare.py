"""The `mcmcmc compare` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mcmcmc import api


def run_command(
    outputs: Annotated[
        list[Path], Argument(metavar="OUT...", help="Two or more output directories of `evidence`, or of `run`.")
    ],
    page: Annotated[
        Path | None, Option("--to", metavar="FILE", help="Save the tables and the figure as an HTML page.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file given with --to.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Compute Bayes factors, or show how posteriors differ.

    Outputs of `evidence` must be for the same data. For outputs of `run`, it lists the splits and parameters that
    differ by more than Monte Carlo error.
    """
    comparison = api.compare(outputs, page=page, overwrite=overwrite)
    figure_note = f"The figure is in {page}." if page else "For a figure, add --to comparison.html."
    print(comparison.to_json().rstrip() if as_json else f"{comparison.text}\n\n{figure_note}")
