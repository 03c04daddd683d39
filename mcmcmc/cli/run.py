"""The `mcmcmc run` command."""

import os
import sys
from collections.abc import Callable
from typing import Any

from typer import Context, Exit

from mcmcmc import api
from mcmcmc.cli import options
from mcmcmc.cli.streams import StandardOutputError
from mcmcmc.run.launcher import is_root_rank, limit_threads


@options.add_analysis_options()
def run_command(
    context: Context,
    data: options.Data,
    output: options.Output,
    overwrite: options.Overwrite = False,
    ranks: options.Ranks = None,
    checkpoint_every: options.CheckpointEvery = None,
    **settings: Any,
) -> None:
    """Sample until convergence, then write the results.

    Repeating the command resumes the job. Exit status: 0 done, 3 limit reached without convergence, 75 interrupted and
    saved, 2 invalid input, 1 any other failure.
    """
    run_job(api.run, context)


def run_job(api_function: Callable[..., Any], context: Context) -> None:
    """Call `api_function` with the options in `context`, print its summary, and exit with its status."""
    limit_threads(os.environ)
    outcome = api_function(**context.params)
    if is_root_rank():
        try:
            print(outcome.summary, flush=True)
        except StandardOutputError as error:
            # The results are in files, and a batch script needs the job's exit status.
            print(error, file=sys.stderr)
    raise Exit(outcome.exit_status)
