"""CPU time of the default Mk model, against one that conditions on all taxa and has fixed numbers of states.

For each matrix and model, it prints the median time of a full likelihood and of a generation.
The two settings are timed alternately. With `--ordered`, the baseline is instead the mixture without ordered classes.
"""

import argparse
import time
from itertools import product
from pathlib import Path

import numpy as np

from mcmcmc.config.loading import load_analysis
from mcmcmc.sampler.build import recompute_state
from mcmcmc.sampler.ensemble import build_ensembles

MODELS = ("MK+ASC", "MK+ASC+G4")
REPEAT_COUNT, GENERATION_COUNT = 30, 200


def measure_microseconds(operation, *arguments):
    start = time.process_time()
    operation(*arguments)
    return 1e6 * (time.process_time() - start)


def measure_costs(ensemble):
    """The microseconds of one full likelihood and of one generation, in the one chain of `ensemble`."""
    likelihood_cost = min(measure_microseconds(recompute_state, ensemble.chains[0].state) for _ in range(4))
    batch_cost = measure_microseconds(ensemble.advance_to, ensemble.generation + GENERATION_COUNT, GENERATION_COUNT)
    return likelihood_cost, batch_cost / GENERATION_COUNT


def build_ensemble(path, model, settings):
    analysis = load_analysis(path, model=model, runs=1, chains=1, seed=1, **settings).analysis
    return build_ensembles(analysis, {0: range(1)})[0]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("matrices", type=Path, nargs="+", metavar="MATRIX")
    parser.add_argument("--ordered", action="store_true")


def main(arguments: argparse.Namespace) -> bool:
    print("| Matrix | Model | Likelihood, µs | Ratio | Generation, µs | Ratio |\n|---|---|--:|--:|--:|--:|")
    baseline = {"state_counts": "unordered"} if arguments.ordered else {"coding_taxa": "all"}
    for path, model in product(arguments.matrices, MODELS):
        ensembles = [build_ensemble(path, model, settings) for settings in ({}, baseline)]
        medians = np.median([list(map(measure_costs, ensembles)) for _ in range(REPEAT_COUNT)], axis=0)
        cells = " | ".join(f"{cost:.1f} | {cost / baseline_cost:.2f}" for cost, baseline_cost in medians.T)
        print(f"| {path.name} | {model} | {cells} |", flush=True)
    return True
