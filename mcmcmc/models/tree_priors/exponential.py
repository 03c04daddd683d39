"""The coalescent with exponential growth: N(t) = size * exp(-growth * t) at the age t (Griffiths and Tavaré 1994)."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from mcmcmc.jit import entry
from mcmcmc.jit.arrays import Floats, Floats2
from mcmcmc.models.time.parameter_spec import ParameterSpec
from mcmcmc.models.time.time_tree import TimeTree
from mcmcmc.models.tree_priors.coalescent import (
    POPULATION_SIZE,
    SIZE,
    Coalescent,
    copy_curve_sizes,
    count_lineage_pairs,
    ends_in_coalescence,
    get_size_labels,
    make_population_curve,
)
from mcmcmc.models.tree_priors.kernel import TreePriorKernel
from mcmcmc.models.tree_priors.simulation import SimulatedTree, SimulationInput, simulate_coalescent
from mcmcmc.spec.analysis import TimeModel, TreePrior

_GROWTH = 1
_MAX_EXPONENT = 600
"""The curve could otherwise overflow long before the age of the oldest root."""

GROWTH_RATE = ParameterSpec(
    "growth_rate",
    "real",
    "the growth rate",
    "Rate of exponential growth toward the present",
    time_power=-1,
    estimate=lambda root_age, taxon_count: 10 / root_age,
)


@entry
def _sum_growth_intervals(time_tree: TimeTree, first: int, end: int) -> float:
    values, ages = time_tree.parameters.values, time_tree.event_age
    size = values[time_tree.epoch_parameters[SIZE].value_indices[0]]
    growth_rate = values[time_tree.epoch_parameters[_GROWTH].value_indices[0]]
    log_density, log_size = 0.0, math.log(size)
    for interval in range(first, end):
        duration = ages[interval + 1] - ages[interval]
        if growth_rate * duration != 0:
            duration = math.exp(growth_rate * ages[interval]) * math.expm1(growth_rate * duration) / growth_rate
        log_density -= count_lineage_pairs(time_tree, interval) * duration / size
        if ends_in_coalescence(time_tree, interval):
            log_density -= log_size - growth_rate * ages[interval + 1]
    return log_density


@entry
def _fill_growth_curve(time_tree: TimeTree) -> None:
    copy_curve_sizes(time_tree)
    growth_index = time_tree.epoch_parameters[_GROWTH].value_indices[0]
    time_tree.lineage_integrals[0].growth_rate = time_tree.parameters.values[growth_index]


def _compute_sizes(prior: TreePrior, samples: Mapping[str, Floats], node_ages: Floats2, ages: Floats) -> Floats2:
    exponents = np.clip(-np.outer(samples[GROWTH_RATE.name], ages), -_MAX_EXPONENT, _MAX_EXPONENT)
    return np.asarray(samples[get_size_labels(prior)[0]][:, None] * np.exp(exponents))


class ExponentialCoalescent(Coalescent):
    description = "coalescent with exponential growth"
    parameters: ClassVar = {"size": POPULATION_SIZE, "growth": GROWTH_RATE}
    curve = make_population_curve(_compute_sizes, is_parametric=True)

    def make_kernel(self, time: TimeModel, has_calibrated_clades: bool) -> TreePriorKernel:
        return TreePriorKernel(("size", "growth"), interval_sum=_sum_growth_intervals, fill_curve=_fill_growth_curve)

    def guess_initial_values(self, prior: TreePrior, node_ages: Floats) -> dict[str, float]:
        # Faster growth or decline could overflow over the height of the tree.
        return super().guess_initial_values(prior, node_ages) | {"growth": 0.1 / node_ages[-1]}

    def simulate_tree(self, inputs: SimulationInput, rng: np.random.Generator) -> SimulatedTree | None:
        (size,), (growth_rate,) = inputs.values["size"], inputs.values["growth"]

        def advance_age(age: float, intensity: float, coalescence_count: int) -> float:
            if growth_rate == 0:
                return age + intensity * size
            increase = intensity * size * growth_rate * math.exp(min(-growth_rate * age, _MAX_EXPONENT))
            return age + math.log1p(increase) / growth_rate if increase > -1 else math.inf

        return simulate_coalescent(inputs.tip_ages, advance_age, rng)


TREE_PRIOR = ExponentialCoalescent()
