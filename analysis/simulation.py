"""Simulate coalescent trees and DNA sequences with none of mcmcmc's code, so that checks have an independent truth.

Nodes are numbered with the tips first and the root last. `parents[node]` is defined for every node but the root.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy import linalg

BASE_FREQUENCIES = np.array([0.35, 0.2, 0.15, 0.3])


def simulate_coalescent_tree(
    tip_ages: Sequence[float], population_size: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the parents and the node ages. A pair of lineages coalesces at the rate 1 / `population_size`."""
    ages, parents = list(tip_ages), np.zeros(2 * len(tip_ages) - 2, int)
    pending_tips, lineages, age = list(np.argsort(tip_ages, kind="stable")[::-1]), [], 0.0
    while len(ages) <= len(parents):
        pair_count = len(lineages) * (len(lineages) - 1) / 2
        age += rng.exponential(population_size / pair_count) if pair_count else np.inf
        if pending_tips and tip_ages[pending_tips[-1]] <= age:
            age = tip_ages[pending_tips[-1]]
            lineages.append(pending_tips.pop())
        else:
            for _ in range(2):
                parents[lineages.pop(rng.integers(len(lineages)))] = len(ages)
            lineages.append(len(ages))
            ages.append(age)
    return parents, np.array(ages, float)


def compute_hky_transitions(kappa: float, branch_lengths: np.ndarray) -> np.ndarray:
    """Return transition probabilities [branch, from, to] for `branch_lengths` in substitutions per site."""
    rates = np.where(np.add.outer(range(4), range(4)) % 2, 1, kappa) * BASE_FREQUENCIES
    rates -= np.diag(rates.sum(axis=1))
    return linalg.expm(rates / -(BASE_FREQUENCIES @ np.diag(rates)) * branch_lengths[:, None, None])


def simulate_tip_states(
    parents: np.ndarray, transitions: np.ndarray, site_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return nucleotide indices [tip, site], evolved under `transitions` [branch, from, to]."""
    states = np.tile(rng.choice(4, site_count, p=BASE_FREQUENCIES), (len(parents) + 1, 1))
    for node in reversed(range(len(parents))):
        cumulative_probabilities = transitions[node].cumsum(axis=1)[states[parents[node]], :3]
        states[node] = (cumulative_probabilities < rng.random((site_count, 1))).sum(axis=1)
    return states[: len(parents) // 2 + 1]


def write_fasta(path: Path, names: Iterable[str], states: np.ndarray) -> None:
    sequences = ("".join(row) for row in np.array(list("ACGT"))[states])
    path.write_text("".join(f">{name}\n{sequence}\n" for name, sequence in zip(names, sequences, strict=True)))


def write_dated_alignment(
    path: Path, tip_ages: np.ndarray, site_count: int, population_size: float, rate: float, rng: np.random.Generator
) -> float:
    """Simulate HKY sequences under a strict clock of `rate`, and write them with names that end in `_YEAR`.

    `tip_ages` are in years before 2020. Return the age of the root above the youngest tip.
    """
    parents, ages = simulate_coalescent_tree(tip_ages, population_size, rng)
    transitions = compute_hky_transitions(6, rate * (ages[parents] - ages[:-1]))
    names = [f"t{tip}_{2020 - age:.3f}" for tip, age in enumerate(tip_ages)]
    write_fasta(path, names, simulate_tip_states(parents, transitions, site_count, rng))
    return ages[-1] - tip_ages.min()
