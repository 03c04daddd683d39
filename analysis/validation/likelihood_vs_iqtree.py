"""Compare log likelihoods with IQ-TREE's, for every DNA model, on one tree for each alignment.

DATA contains DS1.fasta, DS4.fasta and rrna150.phy, directly or in benchmark/. The tree is IQ-TREE's fast estimate under
JC. Fails if a difference exceeds 0.01.
"""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from analysis.paths import find_benchmark_directory
from analysis.peers.iqtree import run_iqtree
from mcmcmc import api

TOLERANCE = 0.01
ALIGNMENTS = ("DS1.fasta", "DS4.fasta", "rrna150.phy")
FREQUENCIES = "+F{0.3,0.2,0.22,0.28}"
RATES = "{1.2,3.1,0.7,0.9,4.4}"
BASE_MODELS = (
    "JC",
    "K80{2.7}",
    "F81" + FREQUENCIES,
    "HKY{2.7}" + FREQUENCIES,
    "TN{2.2,4.1}" + FREQUENCIES,
    "SYM" + RATES,
    "GTR" + RATES + FREQUENCIES,
)
SITE_RATE_TERMS = ("", "+I{0.2}", "+G4{0.6}", "+I{0.2}+G4{0.6}")
MODELS = (*map("".join, itertools.product(BASE_MODELS, SITE_RATE_TERMS)), f"GTR{RATES}+F+G8{{0.3}}")


def compare_likelihoods(
    data_file: Path, directory: Path, models: Sequence[str] = MODELS
) -> Iterator[tuple[str, float, float]]:
    """Yield each of `models` with the log likelihoods of mcmcmc and of IQ-TREE, which runs in `directory`."""
    run_iqtree(data_file, directory, "-m", "JC", "-fast")
    tree_file = (directory / "iqtree.treefile").rename(directory / "tree.nwk")
    for model in models:
        expected = run_iqtree(data_file, directory, "-m", model, "-te", tree_file.name, "-blfix")
        yield model, api.likelihood(data_file, tree_file, model), expected


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")


def main(arguments: argparse.Namespace) -> bool:
    data_directory, differences = find_benchmark_directory(arguments.data), []
    print("data\tmodel\tmcmcmc\tiqtree\tdifference")
    for name in ALIGNMENTS:
        with TemporaryDirectory() as directory:
            for model, actual, expected in compare_likelihoods(data_directory / name, Path(directory)):
                differences.append(abs(actual - expected))
                print(f"{name}\t{model}\t{actual:.4f}\t{expected:.4f}\t{actual - expected:.5f}", flush=True)
    print(f"Largest difference of {len(differences)}: {max(differences):.5f}")
    return all(difference <= TOLERANCE for difference in differences)
