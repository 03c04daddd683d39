"""The coalescent with a constant population size (Kingman 1982)."""

from collections.abc import Mapping

import numpy as np

from mcmcmc.jit.arrays import Floats, Floats2
from mcmcmc.models.tree_priors.coalescent import (
    Coalescent,
    fill_grid_curve,
    get_size_labels,
    make_population_curve,
    sum_grid_intervals,
)
from mcmcmc.models.tree_priors.kernel import TreePriorKernel
from mcmcmc.models.tree_priors.simulation import SimulatedTree, SimulationInput, simulate_coalescent
from mcmcmc.spec.analysis import TimeModel, TreePrior


def _compute_sizes(prior: TreePrior, samples: Mapping[str, Floats], node_ages: Floats2, ages: Floats) -> Floats2:
    return np.outer(samples[get_size_labels(prior)[0]], np.ones(len(ages)))


class ConstantCoalescent(Coalescent):
    description = "coalescent with a constant population size"
    aliases = ("coalescent",)
    curve = make_population_curve(_compute_sizes, is_parametric=True)

    def make_kernel(self, time: TimeModel, has_calibrated_clades: bool) -> TreePriorKernel:
        return TreePriorKernel(
            ("size",), interval_sum=sum_grid_intervals, table_shape=(2, 1), fill_curve=fill_grid_curve
        )

    def simulate_tree(self, inputs: SimulationInput, rng: np.random.Generator) -> SimulatedTree | None:
        (size,) = inputs.values["size"]
        return simulate_coalescent(inputs.tip_ages, lambda age, intensity, _: age + intensity * size, rng)


TREE_PRIOR = ConstantCoalescent()
