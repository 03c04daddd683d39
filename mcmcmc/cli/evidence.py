"""The `mcmcmc evidence` command."""

from typing import Any

from typer import Context

from mcmcmc import api
from mcmcmc.cli import options
from mcmcmc.cli.run import run_job


@options.add_analysis_options(exclude=("precision", "stop_on", "prior_only"))
def run_command(
    context: Context,
    data: options.Data,
    output: options.Output,
    error: options.StandardError = None,
    overwrite: options.Overwrite = False,
    ranks: options.Ranks = None,
    checkpoint_every: options.CheckpointEvery = None,
    **settings: Any,
) -> None:
    """Estimate the log marginal likelihood and its standard error.

    Takes the options of `run`, resumes in the same way, and has the same exit statuses.
    """
    run_job(api.evidence, context)
