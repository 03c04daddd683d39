"""The `mcmcmc likelihood` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mcmcmc import api
from mcmcmc.cli import options
from mcmcmc.run.launcher import is_root_rank


@options.add_analysis_options("config", "partitions", "data_type", "accept", "genetic_code", "constant_sites")
def run_command(
    data: options.Data,
    tree: Annotated[Path, Option("--tree", metavar="FILE", help="One tree with branch lengths, in Newick or NEXUS.")],
    model: options.FixedModel = None,
    **settings: Any,
) -> None:
    """Print the log likelihood of one tree."""
    if is_root_rank():
        print(f"{api.likelihood(data, tree, model, **settings):.6f}")
