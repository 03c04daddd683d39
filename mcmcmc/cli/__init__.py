"""The command line. Each command's module declares its options and calls the API."""

import io
import sys
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from mcmcmc import __version__
from mcmcmc.cli.streams import StandardOutputError, guard_standard_streams
from mcmcmc.errors import ExitStatus, InputError, RunError
from mcmcmc.run.launcher import is_root_rank

_COMMANDS = (
    "run",
    "evidence",
    "status",
    "summarize",
    "compare",
    "check",
    "likelihood",
    "simulate",
    "report",
    "export",
    "diagnose",
    "slurm",
)

# Plain help, since importing rich would double the start-up time.
app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


@app.callback(invoke_without_command=True)
def _handle_global_options(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Bayesian phylogenetics by Metropolis-coupled MCMC. Start with: mcmcmc run DATA -o OUT"""
    if version or context.invoked_subcommand is None:
        if is_root_rank():
            print(f"mcmcmc {__version__}" if version else context.get_help())
        raise typer.Exit()


for _name in _COMMANDS:
    app.command(_name)(import_module(f"{__name__}.{_name}").run_command)


def main(arguments: list[str] | None = None) -> NoReturn:
    """Run the command given by `arguments`, by default those of the process, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names are printed as they were read, even under a batch job's ASCII locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with guard_standard_streams():
        try:
            exit_status = app(arguments, prog_name="mcmcmc", standalone_mode=False) or ExitStatus.DONE
            sys.stdout.flush()
            sys.exit(exit_status)
        except typer.TyperException as error:
            if not is_root_rank():
                # All ranks have this usage error. A nonzero exit here could get rank 0 killed before it prints it.
                sys.exit(ExitStatus.DONE)
            context = getattr(error, "ctx", None)
            command = context.command_path if context else "mcmcmc"
            _exit_with_error(f"{error.format_message()}\nSee '{command} --help'.", ExitStatus.BAD_INPUT)
        except InputError as error:
            _exit_with_error(str(error), ExitStatus.BAD_INPUT)
        except StandardOutputError as error:
            # A broken pipe, as with `| head`, needs no message.
            if error.is_broken_pipe:
                sys.exit(ExitStatus.FAILED)
            _exit_with_error(str(error), ExitStatus.FAILED)
        except RunError as error:
            _exit_with_error(str(error), ExitStatus.FAILED)
        except MemoryError:
            _exit_with_error(
                "There is not enough memory. Any saved samples are intact: repeat the command with more memory.",
                ExitStatus.FAILED,
            )


def _exit_with_error(message: str, exit_status: ExitStatus) -> NoReturn:
    if is_root_rank():
        print(f"Error: {message}", file=sys.stderr, flush=True)
    sys.exit(exit_status)
