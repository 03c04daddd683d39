"""The `mcmcmc summarize` command."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from mcmcmc import api
from mcmcmc.characters.names import split_names
from mcmcmc.errors import ExitStatus

_MAX_TERMINAL_TREE_TAXA = 300


def run_command(
    output: Annotated[Path, Argument(metavar="OUT", help="The output directory of a finished or running job.")],
    tree: Annotated[
        str | None,
        Option(
            "--tree",
            metavar="KIND",
            help="A consensus (majority, strict, allcompat), the most probable tree (map), "
            "the maximum clade credibility tree (mcc), or the best tree composed of sampled clades (ccd0).  "
            "[default: majority; ccd0 for time trees]",
        ),
    ] = None,
    collapse: Annotated[
        bool, Option("--collapse", help="In a time tree, replace the branches that have no mutation by polytomies.")
    ] = False,
    outgroup: Annotated[
        list[str] | None, Option("--outgroup", metavar="TAXA", help="Root the tree on these comma-separated taxa.")
    ] = None,
    clade: Annotated[
        list[str] | None,
        Option(
            "--clade",
            metavar="TAXA",
            help="Report the posterior and prior probability that these taxa form a clade, the Bayes factor, "
            "and in a time tree its age. May be repeated.",
        ),
    ] = None,
    burn_in: Annotated[
        float | None,
        Option(
            "--burnin", metavar="P", help="The proportion of each run to discard, such as 0.25.  [default: automatic]"
        ),
    ] = None,
    tree_file: Annotated[
        Path | None, Option("--to", metavar="FILE", help="Save the tree as NEXUS, for FigTree.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file given with --to.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print the diagnostics, parameters, a tree and clade support."""
    summary = api.summarize(
        output,
        tree=tree,
        outgroup=[name for names in outgroup or () for name in split_names(names)],
        clades=[split_names(names) for names in clade or ()],
        burn_in=burn_in,
        tree_file=tree_file,
        overwrite=overwrite,
        collapse=collapse,
    )
    text = summary.text
    if summary.newick and len(summary.taxa) > _MAX_TERMINAL_TREE_TAXA and sys.stdout.isatty():
        text = text.replace(summary.newick, "It is too large for a terminal. Save it with --to FILE.")
    print(summary.to_json().rstrip() if as_json else text)
    if summary.tree is None:
        raise Exit(ExitStatus.NOT_CONVERGED)
