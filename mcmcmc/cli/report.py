"""The `mcmcmc report` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mcmcmc import api


def run_command(
    output: Annotated[Path, Argument(metavar="OUT", help="A run's output directory.")],
    whole_data: Annotated[
        bool,
        Option(
            "--whole-data", help="Run the posterior predictive checks on all of a large data set. This can be slow."
        ),
    ] = False,
) -> None:
    """Write report.html, during or after a run.

    The page works offline, and shows the convergence verdict, the consensus tree, the parameters and the diagnostics.
    """
    print(api.report(output, whole_data=whole_data))
