"""Options that several commands share. An omitted option is None, so that a config file can set it."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mcmcmc.models.clocks.catalogue import CLOCK_NAMES
from mcmcmc.models.tree_priors.catalogue import TREE_PRIOR_NAMES

Command = Callable[..., None]


def _make_option(value_type: Any, flags: str, metavar: str, help: str, **keywords: Any) -> Any:
    """Return the annotation of an optional `value_type` option with the space-separated `flags`."""
    return Annotated[value_type | None, Option(*flags.split(), metavar=metavar or None, help=help, **keywords)]


Data = Annotated[
    list[Path],
    Argument(
        metavar="DATA...",
        help="An alignment in FASTA, MAPLE, PHYLIP, NEXUS, TNT, Clustal, Stockholm or MSF, plain or compressed, "
        "with any MrBayes block. Several are concatenated by taxon name, as partitions.",
    ),
]
Output = Annotated[Path, Option("--output", "-o", metavar="OUT", help="The output directory.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
Ranks = Annotated[
    int | None,
    Option(
        "--ranks", metavar="N", min=1, help="Processes to start, if there is no MPI launcher.  [default: automatic]"
    ),
]
FixedModel = Annotated[
    str | None,
    Option("--model", "-m", metavar="MODEL", help="A model with all parameters fixed: JC, 'K80{2.5}+G4{0.6}'."),
]
Precision = Annotated[
    float | None,
    Option("--precision", metavar="ERROR", help="Maximum standard error of a split's probability.  [default: 0.02]"),
]
StopOn = Annotated[
    str | None,
    Option(
        "--stop-on",
        metavar="all|parameters",
        help="What must converge: the parameters and the tree, or only the parameters and dates.  [default: all]",
    ),
]
StandardError = Annotated[
    float | None,
    Option("--error", metavar="ERROR", help="Maximum standard error of the log marginal likelihood.  [default: 0.3]"),
]
Evidence = Annotated[bool, Option("--evidence", help="Apply to the command `evidence` instead of `run`.")]
CheckpointEvery = Annotated[
    str | None, Option("--checkpoint-every", metavar="TIME", help="The interval between checkpoints.  [default: 30s]")
]

_ANALYSIS_OPTIONS = {
    "config": _make_option(Path, "--config", "FILE", "Settings in TOML. Command-line options override them."),
    "model": _make_option(
        str,
        "--model -m",
        "MODEL",
        "In IQ-TREE's notation: HKY+I+G4, WAG+F, MK+ASC; GTR+NY98 for codons. Braces fix values, and need quotes: "
        "'HKY{2.5}+G4{0.6}'.  [default: GTR+G4, LG+G4 or MK+ASC+G4]",
    ),
    "partitions": _make_option(Path, "--partitions", "FILE", "A RAxML, IQ-TREE or PartitionFinder partition file."),
    "fitted_values": _make_option(
        str,
        "--fitted-values",
        "start|fixed",
        "Use a partition file's values in braces as starting or fixed values.  "
        "[default: start, if a program fitted them]",
    ),
    "branch_lengths": _make_option(
        str, "--branch-lengths", "KIND", "Among partitions: proportional, equal or unlinked.  [default: proportional]"
    ),
    "data_type": _make_option(
        str, "--data-type", "TYPE", "dna, protein, standard, restriction, mixed(...).  [default: detected]"
    ),
    "accept": _make_option(
        str,
        "--accept",
        "CHECKS",
        "Analyze input that is refused as a probable mistake: data-type, repeated-sites, variable-sites or "
        "date-outliers, separated by commas.",
    ),
    "genetic_code": _make_option(
        str, "--genetic-code", "CODE", "A name, such as vertmt, or NCBI's number.  [default: 1]"
    ),
    "constant_sites": _make_option(
        str, "--constant-sites", "A,C,G,T", "Counts of the constant sites omitted from a DNA alignment."
    ),
    "branch_prior": _make_option(
        str,
        "--branch-prior",
        "PRIOR",
        "'exponential(rate)' or 'gamma-dirichlet(shape,rate,alpha,c)'.  [default: gamma-dirichlet(1,0.1,1,1)]",
    ),
    "outgroup": _make_option(str, "--outgroup", "TAXA", "Root the summary tree on these comma-separated taxa."),
    "start_tree": _make_option(Path, "--start-tree", "FILE", "Start from this tree."),
    "fixed_topology": _make_option(Path, "--fixed-topology", "FILE", "Constrain every clade of this tree."),
    "tree_prior": _make_option(
        str,
        "--tree-prior",
        "PRIOR",
        f"Use a time tree with this prior: {', '.join(TREE_PRIOR_NAMES)}.  [default: an unrooted tree]",
    ),
    "clock": _make_option(str, "--clock", "CLOCK", f"{', '.join(CLOCK_NAMES)}.  [default: strict]"),
    "clock_rate": _make_option(str, "--clock-rate", "RATE", "A number, or a prior such as 'lognormal(-5,1.25)'."),
    "dates": _make_option(Path, "--dates", "FILE", "Tip dates, as a CSV or TSV table or a workbook."),
    "date_pattern": _make_option(
        str, "--date-pattern", "REGEX", "Take each tip's date from its name, using this pattern's capture group."
    ),
    "date_format": _make_option(
        str, "--date-format", "FORMAT", "day-first, month-first, decimal or age, if the dates are ambiguous."
    ),
    "date_column": _make_option(str, "--date-column", "NAME", "The column of --dates to use, or two for a range."),
    "undated": _make_option(str, "--undated", "POLICY", "For tips without a date: sample (their ages) or drop."),
    "add_taxa": _make_option(
        str, "--add-taxa", "TAXA", "Add these taxa as tips without characters, or `all` unmatched rows of --dates."
    ),
    "engine": _make_option(
        str,
        "--engine",
        "dense|sparse",
        "The likelihood engine. `sparse` is for time trees of nearly identical genomes.  [default: automatic]",
    ),
    "runs": _make_option(int, "--runs", "N", "Independent runs.  [default: 4]"),
    "chains": _make_option(int, "--chains", "N", "Chains per run, cold and heated.  [default: automatic]"),
    "seed": _make_option(int, "--seed", "N", "The random seed.  [default: random, and printed]"),
    "precision": Precision,
    "stop_on": StopOn,
    "max_time": _make_option(str, "--max-time", "TIME", "The time limit for this invocation, such as 90s or 12h."),
    "generations": _make_option(
        str, "--generations", "N", "The limit on proposals per chain, including resumed jobs, such as 1e7."
    ),
    "auto_stop": _make_option(
        bool,
        "--auto-stop/--no-auto-stop",
        "",
        "Stop at convergence, or run to the limit.  [default: auto-stop]",
        show_default=False,
    ),
    "prior_only": _make_option(bool, "--prior-only", "", "Ignore the data, and sample from the prior."),
}


def add_analysis_options(*names: str, exclude: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Return a decorator that adds analysis options to a command, which receives them as `**settings`.

    It adds the options in `names`, or all if `names` is empty, except those in `exclude`. The help lists them before
    the command's other optional parameters.
    """

    def decorate_command(command: Command) -> Command:
        keyword = inspect.Parameter.KEYWORD_ONLY
        *command_parameters, _ = (
            parameter.replace(kind=keyword) for parameter in inspect.signature(command).parameters.values()
        )
        shared_parameters = [
            inspect.Parameter(name, keyword, default=None, annotation=_ANALYSIS_OPTIONS[name])
            for name in names or _ANALYSIS_OPTIONS
            if name not in exclude
        ]
        parameters = sorted(
            [*shared_parameters, *command_parameters], key=lambda parameter: parameter.default is not parameter.empty
        )
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return decorate_command
