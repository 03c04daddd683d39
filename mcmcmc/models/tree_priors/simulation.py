"""Direct simulation of time trees. It shares no code with the densities, so each is a check of the other."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mcmcmc.jit.arrays import Floats, Indices
from mcmcmc.spec.analysis import TreePrior

_MAX_EVENT_COUNT = 3_000_000
"""A forward simulation with more events than this is abandoned."""


@dataclass(frozen=True)
class SimulationInput:
    """The input to a tree prior's simulation.

    `values` has, by role, a draw for each epoch; for a vector it has the first element only. A prior that generates
    tip ages uses only the length of `tip_ages`. `root_age` is NaN unless the prior is conditional on it.
    """

    prior: TreePrior
    values: Mapping[str, Sequence[float]]
    tip_ages: Sequence[float]
    root_age: float


@dataclass(frozen=True, eq=False)
class SimulatedTree:
    """`parents` is as in `samples.Trees`, and `ages` is by node. A sampled ancestor has its parent's age.

    `vectors` has the complete values of the roles that are vectors. `group_ends` is as in `TimeTree`.
    """

    parents: Indices
    ages: Floats
    vectors: Mapping[str, Floats] = field(default_factory=dict)
    group_ends: Sequence[int] = ()


def simulate_coalescent(
    tip_ages: Sequence[float], advance_age: Callable[[float, float, int], float], rng: np.random.Generator
) -> SimulatedTree | None:
    """Simulate backward in time from `tip_ages`. Return None if the last lineages never coalesce.

    `advance_age(age, intensity, coalescence_count)` returns the age at which the integral of 1 / N from `age` reaches
    `intensity`, or infinity, after `coalescence_count` coalescences.
    """
    ages, parents = list(tip_ages), np.zeros(2 * len(tip_ages) - 2, np.int32)
    pending_tips: list[int] = np.argsort(tip_ages)[::-1].tolist()
    lineages: list[int] = []
    age = 0.0
    while pending_tips or len(lineages) > 1:
        pair_count = math.comb(len(lineages), 2)
        age = advance_age(age, rng.exponential() / pair_count, len(ages) - len(tip_ages)) if pair_count else math.inf
        if pending_tips and tip_ages[pending_tips[-1]] <= age:
            lineages.append(pending_tips.pop())
            age = tip_ages[lineages[-1]]
        elif age == math.inf:
            return None
        else:
            for _ in range(2):
                parents[lineages.pop(rng.integers(len(lineages)))] = len(ages)
            lineages.append(len(ages))
            ages.append(age)
    return SimulatedTree(parents, np.array(ages))


def join_lineages(tip_ages: Sequence[float], node_ages: Sequence[float], rng: np.random.Generator) -> SimulatedTree:
    """Return a tree in which the node at each of `node_ages` joins two random lineages that are younger."""
    ages, parents = np.array([*tip_ages, *sorted(node_ages)]), np.zeros(2 * len(tip_ages) - 2, np.int32)
    lineages: list[int] = []
    for node in np.argsort(ages, kind="stable").tolist():
        if node >= len(tip_ages):
            for _ in range(2):
                parents[lineages.pop(rng.integers(len(lineages)))] = node
        lineages.append(node)
    return SimulatedTree(parents, ages)


class Epoch(NamedTuple):
    """The rates per lineage from the age `start` back to the start of the next epoch."""

    start: float
    birth_rate: float
    death_rate: float
    sampling_rate: float = 0.0


def list_epoch_values(
    values: Mapping[str, Sequence[float]], shifts: Mapping[str, Sequence[float]]
) -> list[tuple[float, dict[str, float]]]:
    """Return the start of each interval between `shifts`, youngest first, with the `values` by role that hold in it."""
    starts = sorted({0.0, *(age for ages in shifts.values() for age in ages)})
    return [
        (start, {role: epochs[sum(age <= start for age in shifts.get(role, ()))] for role, epochs in values.items()})
        for start in starts
    ]


@dataclass(frozen=True)
class BirthDeathProcess:
    """Lineages split, die and are sampled at the rates of `epochs`, youngest first.

    Each lineage that reaches the present is sampled with the probability `rho`. If `removes_sampled`, sampling ends a
    lineage; otherwise it continues, and the sample may become a sampled ancestor.
    """

    epochs: Sequence[Epoch]
    rho: float
    removes_sampled: bool = False

    def simulate_tree(
        self, start_age: float, lineage_count: int, taxon_count: int, rng: np.random.Generator
    ) -> SimulatedTree | None:
        """Simulate forward from `start_age`. Return None unless there are `taxon_count` samples.

        `lineage_count` is 1 at an origin and 2 at a root. Each lineage is conditional on leaving a sample. The tips
        in the present come first, and the order is otherwise random.
        """
        stream = random.Random(int(rng.integers(2**62)))
        tip_ages: list[float] = []
        # For each event, its age and the index of the event before it. The index -1 is the start.
        events: list[tuple[float, int]] = []
        tip_events: list[int] = []
        for _ in range(lineage_count):
            previous_tip_count, stack = len(tip_ages), list[tuple[float, int]]()
            while stack or len(tip_ages) == previous_tip_count:
                age, parent = stack.pop() if stack else (start_age, -1)
                age, is_sample, descendant_count = self._draw_event(age, stream)
                if is_sample:
                    tip_ages.append(age)
                    tip_events.append(len(events))
                stack += [(age, len(events))] * descendant_count
                events.append((age, parent))
                if len(tip_ages) > taxon_count or len(events) > _MAX_EVENT_COUNT:
                    return None
        if len(tip_ages) < taxon_count:
            return None
        order = sorted(range(taxon_count), key=lambda tip: (tip_ages[tip] > 0, stream.random()))
        return _prune_unsampled_lineages(events, [tip_events[tip] for tip in order], start_age)

    def _draw_event(self, age: float, stream: random.Random) -> tuple[float, bool, int]:
        """Return the age of a lineage's next event after `age`, whether it is a sample, and how many lineages go on."""
        for start, birth_rate, death_rate, sampling_rate in reversed(self.epochs):
            if age <= start:
                continue
            total_rate = birth_rate + death_rate + sampling_rate
            age = max(age - stream.expovariate(total_rate), start)
            if age > start:
                choice = stream.random() * total_rate
                if choice < sampling_rate:
                    return age, True, 0 if self.removes_sampled else 1
                return age, False, 2 if choice < sampling_rate + birth_rate else 0
        return 0.0, stream.random() < self.rho, 0


def _prune_unsampled_lineages(
    events: Sequence[tuple[float, int]], tip_events: Sequence[int], start_age: float
) -> SimulatedTree:
    """Return the tree of the samples `tip_events`. `events` holds (age, parent event), each after its parent."""
    ages, parents = [events[event][0] for event in tip_events], np.zeros(2 * len(tip_events) - 2, np.int32)
    subtrees = {event: [tip] for tip, event in enumerate(tip_events)}
    for event, (age, parent) in reversed([(-1, (start_age, -2)), *enumerate(events)]):
        children = subtrees.pop(event, [])
        if len(children) == 2:
            parents[children] = len(ages)
            children = [len(ages)]
            ages.append(age)
        if children:
            subtrees.setdefault(parent, []).extend(children)
    return SimulatedTree(parents, np.array(ages))
