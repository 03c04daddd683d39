"""The `mcmcmc status` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mcmcmc import api


def run_command(
    output: Annotated[Path, Argument(metavar="OUT", help="The output directory of a running or stopped job.")],
    watch: Annotated[bool, Option("--watch", help="Update the display until the job stops.")] = False,
) -> None:
    """Show the convergence criteria and the remaining time.

    Reads the last checkpoint, and does not affect a running job.
    """
    print(api.status(output, watch=watch).text)
