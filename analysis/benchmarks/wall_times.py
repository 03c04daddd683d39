"""The benchmark's wall times: each command by command line and by API, and both programs on two ranks.

They need an idle machine.
"""

import statistics
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from analysis.benchmarks.cases import Case
from analysis.measurement import measure_command
from analysis.paths import MCMCMC, MPIEXEC, PRIMATES
from analysis.peers import mrbayes
from mcmcmc import api


def time_call(action: Callable[[], object], repeat_count: int = 3) -> float:
    """Return the median wall seconds of `repeat_count` calls of `action`, after one call that fills the caches."""
    return statistics.median(timeit.repeat(action, "gc.enable()", repeat=1 + repeat_count, number=1)[1:])


def time_command(command: list, directory: Path, repeat_count: int = 3) -> float:
    return time_call(partial(measure_command, command, directory, (0, 3)), repeat_count)


def print_command_times(analyses: dict[str, tuple[Path, list[str]]]) -> None:
    """Time the commands that read a run. `analyses` maps a column title to a data file and options of `run`."""
    rows: dict[str, list[str]] = {}
    for data_file, options in analyses.values():
        with TemporaryDirectory() as temporary:
            directory = Path(temporary)
            output, logs, diagnosis = (directory / name for name in ("out", "logs", "diagnosis"))
            measure_command([*MCMCMC, "run", data_file, "-o", output, "--seed", 1, *options], directory, (0, 3))
            log_files = [path for path in api.export(output, "mrbayes", logs) if path.suffix in (".p", ".t")]
            commands = {
                "check": ([data_file], partial(api.check, data_file)),
                "summarize": ([output], partial(api.summarize, output)),
                "report": ([output], partial(api.report, output)),
                "export": (
                    [output, "--format", "mrbayes", "--to", logs, "--overwrite"],
                    partial(api.export, output, "mrbayes", logs, overwrite=True),
                ),
                "diagnose": (
                    [*log_files, "-o", diagnosis, "--overwrite"],
                    partial(api.diagnose, log_files, diagnosis, overwrite=True),
                ),
            }
            rows.setdefault("Samples", []).append(f"{4 * api.status(output).samples:,} | ")
            for name, (arguments, api_call) in commands.items():
                command_seconds = time_command([*MCMCMC, name, *arguments], directory)
                rows.setdefault(f"`{name}`", []).append(f"{command_seconds:.2f} | {time_call(api_call):.2f}")
    print(f"\n| Seconds | {' | '.join(f'{title}: command line | API' for title in analyses)} |")
    print(*(f"| {name} | {' | '.join(cells)} |" for name, cells in rows.items()), sep="\n")
    with TemporaryDirectory() as temporary:
        for title, arguments in {
            "--help": ["--help"],
            "The primates, to convergence": ["run", PRIMATES, "-o", "out", "--overwrite", "--seed", 1],
        }.items():
            print(f"{title}: {time_command([*MCMCMC, *arguments], Path(temporary)):.2f} s")


def print_two_rank_times(case: Case, data_directory: Path, mrbayes_mpi: Path | None) -> None:
    """Time each program's default runs for a fixed number of generations. The rank count does not affect mixing.

    `mrbayes_mpi` must be built from source: Debian's `mrbayes-mpi` 3.2.7a-6 is linked without MPI, and runs copies.
    """
    with TemporaryDirectory() as temporary:
        directory = Path(temporary)
        run_command = "mcmc nruns=2 nchains=4 ngen=15000"
        mrbayes.write_input(directory, data_directory / case.data_file, case.commands, 1, run_command)
        command = [*MCMCMC, "run", "input.nex", "-o", "out", "--overwrite", "--seed", 1, "--no-auto-stop"]
        commands = {"mcmcmc": [[*command, "--generations", 1_500_000, "--ranks", count] for count in (1, 2)]}
        if mrbayes_mpi:
            commands["MrBayes"] = [[MPIEXEC, "-n", count, mrbayes_mpi.resolve(), "input.nex"] for count in (1, 2)]
        for program, command_pair in commands.items():
            serial, parallel = (time_command(command, directory, repeat_count=1) for command in command_pair)
            times = f"{serial:.1f} s on one rank and {parallel:.1f} s on two"
            print(f"{program}, {case.name}: {times}, a speedup of {serial / parallel:.2f}")
