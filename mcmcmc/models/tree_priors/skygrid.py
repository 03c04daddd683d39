"""The skygrid (Gill et al. 2013): the population size is constant within cells that have fixed boundaries.

The log sizes follow a Gaussian random walk from the present backward. The last cell begins at the cutoff.
"""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from mcmcmc.jit.arrays import Floats, Floats2
from mcmcmc.models.time.parameter_spec import ParameterSpec
from mcmcmc.models.tree_priors.coalescent import (
    POPULATION_SIZE,
    Coalescent,
    compute_log_smoothing_prior,
    fill_grid_curve,
    get_size_labels,
    make_population_curve,
    require_free_sizes,
    sum_grid_intervals,
)
from mcmcmc.models.tree_priors.definition import TreePriorBuilder
from mcmcmc.models.tree_priors.kernel import TreePriorKernel
from mcmcmc.models.tree_priors.simulation import SimulatedTree, SimulationInput, simulate_coalescent
from mcmcmc.spec.analysis import Distribution, TimeModel, TreePrior

_ROOT_TO_CUTOFF_RANGE = (0.5, 1.5)
"""A ratio of the root's median age to the cutoff outside this range causes a warning."""

SKYGRID_PRECISION = ParameterSpec(
    "skygrid_precision",
    "positive",
    "the skygrid's precision",
    "Smoothness of the skygrid: the inverse variance of a step in log size",
    # With a smaller shape, the sizes of cells beyond the root can overflow.
    default_prior=Distribution("gamma", (1.0, 0.1)),
)


def _compute_sizes(prior: TreePrior, samples: Mapping[str, Floats], node_ages: Floats2, ages: Floats) -> Floats2:
    sizes = np.column_stack([samples[label] for label in get_size_labels(prior)])
    scaling = prior.grid_scaling
    factors = scaling.compute_factor(samples[scaling.column]) if scaling else np.ones(len(sizes))
    cells = np.searchsorted(prior.times["size"], ages / factors[:, None], side="right")
    return np.take_along_axis(sizes, cells, axis=1)


class Skygrid(Coalescent):
    description = "skygrid coalescent"
    parameters: ClassVar = {"size": POPULATION_SIZE, "precision": SKYGRID_PRECISION}
    settings = ("intervals", "cutoff")
    curve = make_population_curve(_compute_sizes, is_parametric=False)

    def build_prior(self, builder: TreePriorBuilder) -> TreePrior:
        """By default there is a cell for every 5 coalescences, and there are 5 to 50 cells."""
        cell_count = builder.interval_count or min(max((len(builder.tip_ages) - 1) // 5, 5), 50)
        prior = require_free_sizes(builder.build_prior(value_counts={"size": cell_count}))
        boundaries, scaling = builder.build_grid(cell_count)
        return replace(prior, times={"size": boundaries}, grid_scaling=scaling)

    def make_kernel(self, time: TimeModel, has_calibrated_clades: bool) -> TreePriorKernel:
        table_shape = (2, len(get_size_labels(time.tree_prior)))
        return TreePriorKernel(
            ("size", "precision"),
            compute_log_smoothing_prior,
            interval_sum=sum_grid_intervals,
            table_shape=table_shape,
            fill_curve=fill_grid_curve,
        )

    def simulate_tree(self, inputs: SimulationInput, rng: np.random.Generator) -> SimulatedTree | None:
        boundaries, (precision,) = inputs.prior.times["size"], inputs.values["precision"]
        sizes = inputs.values["size"][0] * np.exp(np.cumsum([0, *rng.normal(0, precision**-0.5, len(boundaries))]))

        def advance_age(age: float, intensity: float, coalescence_count: int) -> float:
            cell = bisect_right(boundaries, age)
            while cell < len(boundaries) and age + intensity * sizes[cell] > boundaries[cell]:
                intensity -= (boundaries[cell] - age) / sizes[cell]
                age, cell = boundaries[cell], cell + 1
            return float(age + intensity * sizes[cell])

        tree = simulate_coalescent(inputs.tip_ages, advance_age, rng)
        return tree and replace(tree, vectors={"size": sizes})

    def describe(self, prior: TreePrior, unit: str) -> str:
        boundaries = prior.times["size"]
        factor = f" * {prior.grid_scaling}" if prior.grid_scaling else ""
        return f"{self.description} with {len(boundaries) + 1} cells and a cutoff of {boundaries[-1]:g}{factor} {unit}"

    def list_warnings(self, prior: TreePrior, median_root_age: float) -> list[str]:
        boundaries = prior.times["size"]
        cutoff, (min_ratio, max_ratio) = boundaries[-1], _ROOT_TO_CUTOFF_RANGE
        if prior.grid_scaling or min_ratio * cutoff <= median_root_age <= max_ratio * cutoff:
            return []
        if median_root_age > cutoff:
            direction = "beyond"
            effect = f"the curve is flat by assumption for {1 - cutoff / median_root_age:.0%} of its length"
        else:
            direction, used_count = "short of", int(np.searchsorted(boundaries, median_root_age)) + 1
            effect = f"the tree reaches only {used_count} of its {len(boundaries) + 1} cells"
        return [
            f"The root's age, {median_root_age:.3g}, is far {direction} the skygrid's cutoff, {cutoff:g}, so {effect}. "
            f"Set `cutoff = {float(f'{median_root_age:.2g}'):g}` under [time] in a --config file, and run again."
        ]


TREE_PRIOR = Skygrid()
