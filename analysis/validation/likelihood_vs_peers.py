"""Compare log likelihoods with those of MrBayes, IQ-TREE and codeml, for every data type and for partitions.

Each case simulates 8 taxa on one tree, and most add gaps and ambiguous cells. Fails if a difference exceeds 0.001.
IQ-TREE prints four decimals, and MrBayes computes discrete characters in single precision.
"""

import argparse
import re
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from analysis.measurement import measure_command
from analysis.peers.iqtree import run_iqtree
from analysis.validation.likelihood_cases import CASES, Case
from mcmcmc import api

TOLERANCE = 0.001
TREE = "(t1:0.11,(t2:0.23,(t3:0.05,t4:0.31):0.12):0.07,((t5:0.17,t6:0.09):0.21,(t7:0.4,t8:0.13):0.06):0.15);"
AMBIGUITY_CODES = {"dna": ("A", "R"), "standard": ("1", "{12}")}
"""By data type, a state and the ambiguity code that replaces some of its cells."""


def write_data(case: Case, directory: Path) -> None:
    """Simulate the data of `case`, and write data.nex, data.phy and tree.nwk to `directory`."""
    tree_file, genetic_code = directory / "tree.nwk", case.settings.get("genetic_code")
    tree_file.write_text(TREE)
    rng, rows, type_ranges, total_site_count = np.random.default_rng(1), np.empty((8, 0), object), [], 0
    for seed, (model, site_count, state_count) in enumerate(case.blocks):
        alignment = api.simulate(
            model=model, tree=tree_file, sites=site_count, states=state_count, seed=seed, genetic_code=genetic_code
        ).alignment
        alphabet = alignment.alphabet
        cells = np.array(list(alphabet.symbols), object)[alignment.codes]
        if case.has_gaps:
            cells[rng.random(cells.shape) < 0.03] = "-"
            state, ambiguity_code = AMBIGUITY_CODES.get(alphabet.name, ("", ""))
            allows_ambiguity = state_count > 2 or state == "A"
            cells[(cells == state) & (rng.random(cells.shape) < 0.1) & allows_ambiguity] = ambiguity_code
        elif alphabet.name == "standard":
            # IQ-TREE gives all characters the same states, so each character must show the highest one.
            cells[:2] = [["0"], [alphabet.states[-1]]]
        rows = np.hstack([rows, cells])
        type_ranges.append((alphabet.name, f"{total_site_count + 1}-{total_site_count + site_count}"))
        total_site_count += site_count
    is_mixed = len(dict(type_ranges)) > 1
    data_type = f"mixed({','.join(map(':'.join, type_ranges))})" if is_mixed else type_ranges[0][0]
    matrix = "".join(f"t{taxon}  {''.join(row)}\n" for taxon, row in enumerate(rows, 1))
    (directory / "data.phy").write_text(f"8 {total_site_count}\n{matrix}")
    (directory / "data.nex").write_text(
        f"#NEXUS\nbegin data;\ndimensions ntax=8 nchar={total_site_count};\n"
        f"format datatype={data_type} gap=- missing=?;\nmatrix\n{matrix};\nend;\n"
    )


def evaluate_with_mrbayes(case: Case, directory: Path) -> float:
    """Return the log likelihood of MrBayes' first sample, which is its starting state."""
    (directory / "mb.nex").write_text(
        f"{(directory / 'data.nex').read_text()}begin trees; tree start = [&U] {TREE} end;\n"
        f"begin mrbayes;\nset autoclose=yes nowarnings=yes precision=12 beagleprecision=double;\n{case.peer_model};\n"
        "startvals tau=start v=start;\nmcmc ngen=1 nruns=1 nchains=1 samplefreq=1 filename=mb;\nquit;\nend;\n"
    )
    measure_command(["mb", "mb.nex"], directory)
    return float((directory / "mb.p").read_text().splitlines()[2].split()[1])


def evaluate_with_iqtree(case: Case, directory: Path) -> float:
    (directory / "scheme.nex").write_text(case.peer_model)
    options = ["-q", "scheme.nex"] if case.peer_model.startswith("#nexus") else case.peer_model.split()
    return run_iqtree(directory / "data.phy", directory, "-te", "tree.nwk", "-blfix", *options)


def evaluate_with_codeml(case: Case, directory: Path) -> float:
    """codeml's branch lengths are in substitutions per codon, and so three times mcmcmc's."""
    (directory / "codons.nwk").write_text(re.sub(r"(?<=:)[0-9.]+", lambda match: f"{3 * float(match[0]):.6f}", TREE))
    options = (
        "seqfile=data.phy treefile=codons.nwk outfile=out seqtype=1 fix_blength=2 fix_kappa=1 fix_omega=1 fix_alpha=1 "
        + case.peer_model
    )
    (directory / "codeml.ctl").write_text("".join(f"{option.replace('=', ' = ')}\n" for option in options.split()))
    measure_command(["codeml"], directory)
    return float(re.search(r"lnL\(.*\): +(\S+)", (directory / "out").read_text())[1])


EVALUATORS = {"mrbayes": evaluate_with_mrbayes, "iqtree": evaluate_with_iqtree, "codeml": evaluate_with_codeml}


def compare_likelihoods(case: Case, directory: Path) -> tuple[float, float]:
    """Return the log likelihoods of mcmcmc and of the peer for `case`. The files go to `directory`."""
    write_data(case, directory)
    settings = {"coding_taxa": "all" if case.peer == "mrbayes" else "scored", **case.settings}
    actual = api.likelihood(directory / "data.nex", directory / "tree.nwk", case.model, **settings)
    return actual, EVALUATORS[case.peer](case, directory)


def main(arguments: argparse.Namespace) -> bool:
    differences = defaultdict(list)
    print("data\tmodel\tpeer\tmcmcmc\tpeer's\tdifference")
    for case in CASES:
        with TemporaryDirectory() as directory:
            actual, expected = compare_likelihoods(case, Path(directory))
        differences[case.peer].append(abs(actual - expected))
        numbers = f"{actual:.5f}\t{expected:.5f}\t{actual - expected:.5f}"
        print(f"{case.name}\t{case.model!s:.50}\t{case.peer}\t{numbers}", flush=True)
    maxima = {peer: np.max(values) for peer, values in differences.items()}
    print(f"Largest differences in {len(CASES)} cases:", *(f"{peer} {value:.5f}" for peer, value in maxima.items()))
    return all(value <= TOLERANCE for value in maxima.values())
