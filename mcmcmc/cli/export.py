"""The `mcmcmc export` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mcmcmc import api


def run_command(
    output: Annotated[Path, Argument(metavar="OUT", help="A run's output directory, or its samples.h5.")],
    format: Annotated[str, Option("--format", metavar="FORMAT", help="mrbayes, beast, newick, csv or arviz.")],
    to: Annotated[Path, Option("--to", metavar="DIR", help="The destination directory.")],
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The file name prefix.  [default: the alignment's name]")
    ] = None,
    keep_burnin: Annotated[bool, Option("--keep-burnin", help="Include the burn-in samples.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that are not this run's exports.")] = False,
) -> None:
    """Export a run's samples for other programs.

    The burn-in is already removed, so set the other program's burn-in to zero.
    """
    for path in api.export(output, format, to, name=name, keep_burnin=keep_burnin, overwrite=overwrite):
        print(path)
