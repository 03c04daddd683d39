"""The `mcmcmc check` command."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mcmcmc import api
from mcmcmc.cli import options
from mcmcmc.run.launcher import is_root_rank


@options.add_analysis_options()
def run_command(
    data: options.Data,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    evidence: options.Evidence = False,
    error: options.StandardError = None,
    # These do not affect the analysis. They are accepted so that any `run` command line works with `check`.
    output: Annotated[Path | None, Option("--output", "-o", hidden=True)] = None,
    overwrite: Annotated[bool, Option("--overwrite", hidden=True)] = False,
    ranks: Annotated[int | None, Option("--ranks", min=1, hidden=True)] = None,
    checkpoint_every: Annotated[str | None, Option("--checkpoint-every", hidden=True)] = None,
    **settings: Any,
) -> None:
    """Show the analysis that `run` would perform.

    Takes the options of `run`, and prints the data, model, priors, moves and memory requirements. Nothing is sampled or
    written.
    """
    if not is_root_rank():
        return
    checked_analysis = api.check(data, evidence=evidence, error=error, **settings)
    print(json.dumps(checked_analysis.to_dict(), indent=2) if as_json else checked_analysis)
