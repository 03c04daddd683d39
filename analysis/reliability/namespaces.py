"""Rerun a command in private Linux namespaces, so that its mounts and networks do not affect the machine."""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from analysis.paths import REPOSITORY


def add_namespace_argument(parser: argparse.ArgumentParser) -> None:
    """Add the hidden option by which the rerun command gets its temporary directory."""
    parser.add_argument("--namespace-directory", type=Path, help=argparse.SUPPRESS)


def rerun_in_namespaces(command_name: str, *unshare_options: str) -> bool:
    """Run `python -m analysis command_name` under `unshare`, and return whether it passed."""
    with TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "analysis", command_name, "--namespace-directory", directory]
        return subprocess.call(["unshare", *unshare_options, *command], cwd=REPOSITORY) == 0
