"""Open a run from Python, and then with h5py alone.

python analysis/examples/open_a_run.py OUT
"""

import json
import sys
from pathlib import Path

import h5py
import numpy as np

from mcmcmc.store.reader import open_store
from mcmcmc.summary.nexus import newick
from mcmcmc.summary.summary import Summary

output_directory = Path(sys.argv[1])

# Through mcmcmc. This works during a run too.
with open_store(output_directory) as store:
    summary = Summary(store.posterior, precision=store.settings.precision)
    tree_length = next(parameter for parameter in summary.parameters if parameter.name == "tree_length")
    print(summary.verdict.headline)
    print(f"Mean tree length: {tree_length.mean:.6f}, with an ESS of {tree_length.ess_bulk:.0f}")
    print("Consensus:", newick(summary.tree("majority"), store.taxa))

# With h5py alone. Once a job has stopped, all of its samples are in this one file, burn-in included.
burn_in = json.loads((output_directory / "summary.json").read_text())["verdict"]["burn_in"]
with h5py.File(output_directory / "samples.h5") as file:
    column = list(file["columns/names"].asstr()).index("tree_length")
    tree_lengths = [file[f"runs/{run}/values"][start:, column] for run, start in enumerate(burn_in)]
    print(f"Mean tree length: {np.concatenate(tree_lengths).mean():.6f}, by h5py")

    # A tree is each node's parent and the length of the branch to it. The taxa are the first nodes.
    taxa, parents, branch_lengths = file["data/taxa"].asstr(), file["runs/0/parents"][-1], file["runs/0/lengths"][-1]
    print(f"In the last tree, the parent of {taxa[1]} is node {parents[1]}, at a distance of {branch_lengths[1]:.4f}")
