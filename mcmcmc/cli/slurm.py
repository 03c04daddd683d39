"""The `mcmcmc slurm` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from mcmcmc import api
from mcmcmc.cli import options


@options.add_analysis_options()
def run_command(
    context: Context,
    data: Annotated[list[Path], Argument(metavar="DATA...", help="An alignment, or several for a job array.")],
    output: options.Output = Path("out"),
    time_limit: Annotated[str, Option("--time", metavar="TIME", help="SLURM's time limit, such as 12h or 2d.")] = "24h",
    nodes: Annotated[int, Option("--nodes", metavar="N", min=1, help="Nodes for each analysis.")] = 1,
    ranks: Annotated[
        int | None,
        Option("--ranks", metavar="N", min=1, help="Total MPI processes.  [default: automatic, up to 16 per node]"),
    ] = None,
    requeue: Annotated[bool, Option("--requeue", help="Requeue at each time limit, until converged.")] = False,
    partition: Annotated[str | None, Option("--partition", metavar="NAME", help="SLURM's partition.")] = None,
    concatenate: Annotated[bool, Option("--concatenate", help="Concatenate the alignments in one analysis.")] = False,
    account: Annotated[str | None, Option("--account", metavar="NAME", help="The account to charge.")] = None,
    evidence: options.Evidence = False,
    error: options.StandardError = None,
    **settings: Any,
) -> None:
    """Print a SLURM job script for an analysis.

    Takes the options of `run`, validates them and the data, and estimates the cores and memory to request. Save the
    script and submit it with sbatch.
    """
    print(api.slurm(**context.params), end="")
