"""The Bayesian skyline (Drummond et al. 2005): the population size is constant within groups of coalescences.

The group boundaries are sampled. Each size is exponential, with the size of the next younger group as its mean.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mcmcmc.errors import InputError
from mcmcmc.jit import entry
from mcmcmc.jit.arrays import Floats, Floats2
from mcmcmc.models.time.events import count_coalescences_through
from mcmcmc.models.time.time_tree import TimeTree
from mcmcmc.models.tree_priors.coalescent import (
    Coalescent,
    compute_log_smoothing_prior,
    copy_curve_sizes,
    count_lineage_pairs,
    ends_in_coalescence,
    finish_cell,
    get_size_labels,
    make_population_curve,
    require_free_sizes,
)
from mcmcmc.models.tree_priors.definition import TreePriorBuilder
from mcmcmc.models.tree_priors.kernel import TreePriorKernel
from mcmcmc.models.tree_priors.simulation import SimulatedTree, SimulationInput, simulate_coalescent
from mcmcmc.spec.analysis import TimeModel, TreePrior


@entry
def _sum_skyline_intervals(time_tree: TimeTree, first: int, end: int) -> float:
    group_ends, ages = time_tree.group_ends, time_tree.event_age
    group, log_density, exposure, coalescence_count = 0, 0.0, 0.0, 0.0
    for interval in range(first, end):
        while group < len(group_ends) - 1 and group_ends[group] <= count_coalescences_through(time_tree, interval):
            if interval > first:
                log_density += finish_cell(time_tree, group, exposure, coalescence_count)
            exposure, coalescence_count, group = 0.0, 0.0, group + 1
        exposure += count_lineage_pairs(time_tree, interval) * (ages[interval + 1] - ages[interval])
        coalescence_count += ends_in_coalescence(time_tree, interval)
    return log_density + finish_cell(time_tree, group, exposure, coalescence_count)


@entry
def _fill_skyline_curve(time_tree: TimeTree) -> None:
    copy_curve_sizes(time_tree)
    index = 0
    for group, end in enumerate(time_tree.group_ends[:-1]):
        while count_coalescences_through(time_tree, index) < end:
            index += 1
        time_tree.lineage_integrals[0].cell_starts[group + 1] = time_tree.event_age[index]


def _compute_sizes(prior: TreePrior, samples: Mapping[str, Floats], node_ages: Floats2, ages: Floats) -> Floats2:
    sizes = np.column_stack([samples[label] for label in get_size_labels(prior)])
    group_sizes = np.column_stack([samples[f"group_size_{group + 1}"] for group in range(sizes.shape[1] - 1)])
    boundaries = np.take_along_axis(np.sort(node_ages), np.cumsum(group_sizes, axis=1).astype(np.intp) - 1, axis=1)
    return np.take_along_axis(sizes, np.column_stack([(boundaries < age).sum(axis=1) for age in ages]), axis=1)


class Skyline(Coalescent):
    description = "Bayesian skyline coalescent"
    aliases = ("bayesian-skyline",)
    settings = ("intervals",)
    curve = make_population_curve(_compute_sizes, is_parametric=False)

    def build_prior(self, builder: TreePriorBuilder) -> TreePrior:
        """By default a group has 12 coalescences, and there are 2 to 10 groups."""
        coalescence_count = len(builder.tip_ages) - 1
        group_count = builder.interval_count or min(max(coalescence_count // 12, 2), 10)
        if group_count > coalescence_count:
            raise InputError(
                f"time.intervals: a skyline of {coalescence_count + 1} taxa has at most {coalescence_count} groups."
            )
        return require_free_sizes(builder.build_prior(value_counts={"size": group_count}))

    def count_groups(self, prior: TreePrior) -> int:
        return len(get_size_labels(prior))

    def make_kernel(self, time: TimeModel, has_calibrated_clades: bool) -> TreePriorKernel:
        table_shape = (2, self.count_groups(time.tree_prior))
        return TreePriorKernel(
            ("size",),
            compute_log_smoothing_prior,
            interval_sum=_sum_skyline_intervals,
            table_shape=table_shape,
            fill_curve=_fill_skyline_curve,
        )

    def simulate_tree(self, inputs: SimulationInput, rng: np.random.Generator) -> SimulatedTree | None:
        group_count, coalescence_count = self.count_groups(inputs.prior), len(inputs.tip_ages) - 1
        sizes = np.cumprod([*inputs.values["size"], *rng.exponential(size=group_count - 1)])
        ends = [*np.sort(rng.choice(coalescence_count - 1, group_count - 1, replace=False)) + 1, coalescence_count]

        def advance_age(age: float, intensity: float, past_coalescence_count: int) -> float:
            return float(age + intensity * sizes[np.searchsorted(ends, past_coalescence_count, "right")])

        tree = simulate_coalescent(inputs.tip_ages, advance_age, rng)
        return tree and replace(tree, vectors={"size": sizes}, group_ends=ends)

    def describe(self, prior: TreePrior, unit: str) -> str:
        return f"{self.description} with {self.count_groups(prior)} groups"


TREE_PRIOR = Skyline()
