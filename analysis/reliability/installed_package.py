"""Check that the package works outside the checkout, installed from a built wheel and from a git URL.

It installs the code into a new virtual environment, which is not on the PATH, and runs the example.
"""

import argparse
import json
import shutil
import subprocess
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

from analysis.paths import PRIMATES, REPOSITORY


def run_installed(directory: Path, program: str, *arguments: object) -> None:
    """Run `program` from the virtual environment in `directory`, and require that it succeeds."""
    command = [directory / "venv/bin" / program, *map(str, arguments)]
    subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)


def check_example(directory: Path, source: str, *command: object) -> None:
    """Run the example with `command`. `source` says what the package was installed from, and names the output."""
    run_installed(directory, *command, "run", PRIMATES.name, "-o", source)
    assert json.loads((directory / source / "summary.json").read_text())["status"] == "converged"
    assert all((directory / source / name).stat().st_size for name in ("consensus.tre", "report.html", "samples.h5"))
    print(f"Installed from a {source}: the example converged.")


def main(arguments: argparse.Namespace) -> bool:
    with TemporaryDirectory() as temporary:
        directory = Path(temporary)
        venv.create(directory / "venv", with_pip=True)
        shutil.copy(PRIMATES, directory)
        run_installed(directory, "pip", "--quiet", "wheel", "--no-deps", REPOSITORY)
        run_installed(directory, "pip", "--quiet", "install", "--no-compile", next(directory.glob("mcmcmc-*.whl")))
        check_example(directory, "wheel", "mcmcmc")
        run_installed(directory, "mcmcmc", "slurm", PRIMATES.name)
        git_url = f"git+{REPOSITORY.as_uri()}"
        run_installed(directory, "pip", "--quiet", "install", "--force-reinstall", "--no-deps", git_url)
        check_example(directory, "git URL", "mpiexec", "-n", 2, directory / "venv/bin/mcmcmc")
    return True
