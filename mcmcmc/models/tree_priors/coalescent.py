"""Code shared by the coalescent priors, in which each pair of lineages coalesces at the rate 1 / N(t) (Kingman 1982).

An interval with k lineages adds -k (k - 1) / 2 times the integral of 1 / N to the log density, and a coalescence
adds -log N. A cell is a period of constant N. Its exposure is the integral of k (k - 1) / 2 over time.
"""

import math
from collections.abc import Callable, Mapping
from typing import ClassVar

from mcmcmc.errors import InputError
from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Floats, Floats2
from mcmcmc.models.densities import compute_normal_log_density
from mcmcmc.models.time.parameter_spec import ParameterSpec
from mcmcmc.models.time.time_tree import TimeTree
from mcmcmc.models.tree_priors.definition import CurveSpec, TreePriorDefinition
from mcmcmc.spec.analysis import TreePrior

SIZE, PRECISION = 0, 1
"""Indices into `TimeTree.epoch_parameters`."""
EXPOSURE, COALESCENCES = 0, 1
"""Rows of `TimeTree.table`, which has a column for each cell."""

POPULATION_SIZE = ParameterSpec(
    "population_size",
    "positive",
    "the present population size",
    "Effective population size times the generation time; intervals count from the present",
    time_power=1,
    estimate=lambda root_age, taxon_count: root_age / 2,
)


@compiled
def count_lineage_pairs(time_tree: TimeTree, interval: int) -> float:
    return float(time_tree.lineage_counts[interval] * (time_tree.lineage_counts[interval] - 1.0) / 2)


@compiled
def ends_in_coalescence(time_tree: TimeTree, interval: int) -> bool:
    return bool(time_tree.lineage_counts[interval + 1] < time_tree.lineage_counts[interval])


@compiled
def finish_cell(time_tree: TimeTree, cell: int, exposure: float, coalescence_count: float) -> float:
    """Return the log density of `cell`, and store its `exposure` and `coalescence_count` in `table` for the moves."""
    time_tree.table[EXPOSURE, cell], time_tree.table[COALESCENCES, cell] = exposure, coalescence_count
    size = time_tree.parameters.values[time_tree.epoch_parameters[SIZE].value_indices[cell]]
    return float(-exposure / size - coalescence_count * math.log(size))


@entry
def sum_grid_intervals(time_tree: TimeTree, first: int, end: int) -> float:
    """Return the log density of the intervals from `first` up to `end`, if N changes only at fixed ages."""
    boundaries, ages, factor = time_tree.epoch_parameters[SIZE].times, time_tree.event_age, time_tree.grid_factor
    cell, log_density, exposure, coalescence_count = 0, 0.0, 0.0, 0.0
    while cell < len(boundaries) and factor * boundaries[cell] < ages[first]:
        cell += 1
    for interval in range(first, end):
        start = ages[interval]
        while cell < len(boundaries) and factor * boundaries[cell] < ages[interval + 1]:
            boundary = factor * boundaries[cell]
            exposure += count_lineage_pairs(time_tree, interval) * (boundary - start)
            log_density += finish_cell(time_tree, cell, exposure, coalescence_count)
            start, exposure, coalescence_count, cell = boundary, 0.0, 0.0, cell + 1
        exposure += count_lineage_pairs(time_tree, interval) * (ages[interval + 1] - start)
        coalescence_count += ends_in_coalescence(time_tree, interval)
    return log_density + finish_cell(time_tree, cell, exposure, coalescence_count)


@compiled
def copy_curve_sizes(time_tree: TimeTree) -> None:
    for cell, index in enumerate(time_tree.epoch_parameters[SIZE].value_indices):
        time_tree.lineage_integrals[0].sizes[cell] = time_tree.parameters.values[index]


@entry
def fill_grid_curve(time_tree: TimeTree) -> None:
    copy_curve_sizes(time_tree)
    for cell, boundary in enumerate(time_tree.epoch_parameters[SIZE].times):
        time_tree.lineage_integrals[0].cell_starts[cell + 1] = time_tree.grid_factor * boundary


@compiled
def compute_log_smoothing_term(time_tree: TimeTree, previous_size: float, size: float) -> float:
    """Return the log density of `size` given `previous_size`: exponential in a skyline, lognormal in a skygrid."""
    if len(time_tree.group_ends):
        return -size / previous_size - math.log(previous_size)
    precision = time_tree.parameters.values[time_tree.epoch_parameters[PRECISION].value_indices[0]]
    return compute_normal_log_density(math.log(size / previous_size), 0.0, 1 / precision) - math.log(size)


@entry
def compute_log_smoothing_prior(time_tree: TimeTree) -> float:
    """Return the log prior of all sizes but the first, and of a skyline's groups, which is uniform."""
    size_indices, values = time_tree.epoch_parameters[SIZE].value_indices, time_tree.parameters.values
    group_count, log_density = len(time_tree.group_ends), 0.0
    for cell in range(1, len(size_indices)):
        log_density += compute_log_smoothing_term(time_tree, values[size_indices[cell - 1]], values[size_indices[cell]])
    if group_count:
        log_density -= (
            math.lgamma(time_tree.taxon_count - 1.0)
            - math.lgamma(group_count + 0.0)
            - math.lgamma(time_tree.taxon_count - group_count + 0.0)
        )
    return log_density


def get_size_labels(prior: TreePrior) -> tuple[str, ...]:
    """Return the column name of each cell's population size, youngest first."""
    return prior.parameters["size"][0].labels


def require_free_sizes(prior: TreePrior) -> TreePrior:
    """Return `prior`, or raise InputError if its vector of sizes is fixed."""
    if not prior.parameters["size"][0].is_free:
        raise InputError(f"time.priors.population_size: the {prior.kind} samples its sizes. Give a prior.")
    return prior


def make_population_curve(
    compute: Callable[[TreePrior, Mapping[str, Floats], Floats2, Floats], Floats2], is_parametric: bool
) -> CurveSpec:
    """Return the curve of N(t) that `compute` evaluates. `is_parametric` says whether its shape is assumed."""
    caveat = (
        "Its shape is assumed by the tree prior, not estimated."
        if is_parametric
        else "Toward the root few lineages are left, and the curve follows its prior."
    )
    return CurveSpec(
        "population",
        "Population size through time",
        "Size \N{MULTIPLICATION SIGN} generation time, in {unit}",
        f"The effective size times the generation time: the median and the central 95% of the posterior. {caveat}",
        compute,
    )


class Coalescent(TreePriorDefinition):
    """The base class of the coalescent priors."""

    parameters: ClassVar[Mapping[str, ParameterSpec]] = {"size": POPULATION_SIZE}
    scale_roles = ("size",)
    is_coalescent = True

    def guess_initial_values(self, prior: TreePrior, node_ages: Floats) -> dict[str, float]:
        return {"size": node_ages[-1] - node_ages.min()}
