"""How often the root-to-tip test decides the direction of time, and how often it is wrong.

Each replicate is a serially sampled coalescent tree with lognormal branch rates and Jukes-Cantor sequences. The
scenarios range from a sampling window much longer than the tree's height to one much shorter, where there is no signal.
In half of the replicates, the tips are sampled in batches that share a date.
"""

import argparse
import itertools
from collections import Counter

import numpy as np

from analysis.simulation import simulate_coalescent_tree
from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import DNA
from mcmcmc.config.time.temporal_signal import infer_direction_from_sequences

SITE_COUNT = 1000
TREE_HEIGHT = 0.05
"""In expected substitutions per site."""


def simulate_alignment(
    ages: np.ndarray, population_size: float, rate_deviation: float, rng: np.random.Generator
) -> Alignment:
    """Simulate sequences for tips of `ages`. `rate_deviation` is the standard deviation of a branch's log rate."""
    parents, node_ages = simulate_coalescent_tree(ages, population_size, rng)
    clock_rate = TREE_HEIGHT / node_ages[-1]
    states = np.empty((len(node_ages), SITE_COUNT), np.intp)
    states[-1] = rng.integers(4, size=SITE_COUNT)
    for node in reversed(range(len(node_ages) - 1)):
        length = (node_ages[parents[node]] - node_ages[node]) * clock_rate * rng.lognormal(0, rate_deviation)
        is_redrawn = rng.random(SITE_COUNT) < -np.expm1(-4 * length / 3)
        states[node] = np.where(is_redrawn, rng.integers(4, size=SITE_COUNT), states[parents[node]])
    is_single_state = DNA.state_sets.sum(axis=1) == 1
    codes = np.array([np.flatnonzero(is_single_state & DNA.state_sets[:, state])[0] for state in range(4)])
    names = tuple(f"t{index}" for index in range(len(ages)))
    return Alignment(names, codes[states[: len(ages)]].astype(DNA.code_dtype), DNA)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("replicates", type=int, nargs="?", default=100, metavar="REPLICATES")


def main(arguments: argparse.Namespace) -> bool:
    rng = np.random.default_rng(1)
    print("taxa  population/window  rate sd  right  undecided  wrong")
    for taxon_count, population_size, deviation in itertools.product((10, 30, 100), (0.01, 0.1, 1, 30), (0, 0.8)):
        counts: Counter[str | None] = Counter()
        for replicate in range(arguments.replicates):
            ages = rng.choice(rng.random(8), taxon_count) if replicate % 2 else rng.random(taxon_count)
            alignment = simulate_alignment(ages, population_size, deviation, rng)
            counts[infer_direction_from_sequences(alignment, dict(zip(alignment.taxa, ages, strict=True)))] += 1
        outcomes = f"{counts['backward']:5}  {counts[None]:9}  {counts['forward']:5}"
        print(f"{taxon_count:4}  {population_size:17}  {deviation:7}  {outcomes}", flush=True)
    return True
