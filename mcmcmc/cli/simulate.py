"""The `simulate` command."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mcmcmc import api
from mcmcmc.cli import options
from mcmcmc.run.launcher import is_root_rank

_TIME_OPTIONS = ("tree_prior", "clock", "clock_rate", "dates", "date_format", "date_column")


@options.add_analysis_options("config", "partitions", "genetic_code", "seed", *_TIME_OPTIONS)
def run_command(
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The alignment.  [default: standard output]")
    ] = None,
    model: options.FixedModel = None,
    tree: Annotated[Path | None, Option("--tree", metavar="FILE", help="A tree with branch lengths.")] = None,
    taxa: Annotated[int | None, Option("--taxa", metavar="N", help="Draw a random tree of N taxa instead.")] = None,
    branch_prior: Annotated[
        str | None,
        Option("--branch-prior", metavar="PRIOR", help="For the random tree's lengths.  [default: exponential(10)]"),
    ] = None,
    sites: Annotated[
        int | None, Option("--sites", metavar="N", help="The alignment's length.  [default: 1000, or 999 for codons]")
    ] = None,
    states: Annotated[
        int, Option("--states", metavar="N", help="The number of states of each character under MK.")
    ] = 2,
    format: Annotated[
        str | None,
        Option(
            "--format",
            metavar="FORMAT",
            help="fasta, maple, phylip or nexus.  [default: by the file's extension, or fasta]",
        ),
    ] = None,
    tree_output: Annotated[
        Path | None,
        Option(
            "--tree-output", metavar="FILE", help="Also write the true tree, in Newick; a time tree in units of time."
        ),
    ] = None,
    dates_output: Annotated[
        Path | None, Option("--dates-output", metavar="FILE", help="Also write a time tree's tip ages, for --dates.")
    ] = None,
    overwrite: options.Overwrite = False,
    **settings: Any,
) -> None:
    """Simulate an alignment on a given or random tree."""
    if not is_root_rank():
        return
    simulated = api.simulate(
        output or sys.stdout,
        model=model,
        tree=tree,
        taxa=taxa,
        branch_prior=branch_prior,
        sites=sites,
        states=states,
        format=format,
        tree_output=tree_output,
        dates_output=dates_output,
        overwrite=overwrite,
        **settings,
    )
    taxon_count, site_count = simulated.alignment.matrix.shape
    print(f"Simulated {taxon_count:,} taxa and {site_count:,} sites with seed {simulated.seed}.", file=sys.stderr)
    for name, value in simulated.parameters.items():
        print(f"  {name} = {value:.6g}", file=sys.stderr)
