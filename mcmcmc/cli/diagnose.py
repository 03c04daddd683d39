"""The `mcmcmc diagnose` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from mcmcmc import api
from mcmcmc.cli import options
from mcmcmc.errors import ExitStatus


def run_command(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="The parameter logs and tree files of all runs.")],
    output: options.Output,
    precision: options.Precision = None,
    stop_on: options.StopOn = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Assess the convergence of another program's runs.

    Reads the output of MrBayes, BEAST, RevBayes, ExaBayes or PhyloBayes, and writes the same verdict, summary and
    report as for a run of mcmcmc. The exit status is 3 if the runs have not converged.
    """
    diagnosis = api.diagnose(files, output, precision=precision, stop_on=stop_on, overwrite=overwrite)
    print(diagnosis.text)
    raise Exit(ExitStatus.DONE if diagnosis.verdict.is_target_met else ExitStatus.NOT_CONVERGED)
