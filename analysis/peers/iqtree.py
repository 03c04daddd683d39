"""Run Debian's IQ-TREE 2 as a reference for log likelihoods."""

import re
from pathlib import Path

from analysis.measurement import measure_command


def run_iqtree(data_file: Path, directory: Path, *options: object) -> float:
    """Run IQ-TREE on one thread, and return the log likelihood of its tree. It writes `directory`/iqtree.*."""
    command = ["iqtree2", "-s", data_file.resolve(), "-pre", "iqtree", "-nt", 1, "-seed", 1, "-keep-ident", "-redo"]
    measure_command([*command, *options], directory)
    return float(re.search(r"Log-likelihood of the tree: (\S+)", (directory / "iqtree.iqtree").read_text())[1])
