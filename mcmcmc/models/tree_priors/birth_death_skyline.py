"""The birth-death skyline (Stadler et al. 2013), conditional on the origin and on at least one sample.

An epidemic starts with one lineage at the age `origin`. In terms of the reproductive number R, the rate delta at which
lineages become uninfectious, and the sampling proportion s, each of which is constant within epochs, a lineage
transmits at the rate R delta, is sampled at the rate s delta, and is lost unsampled at the rate (1 - s) delta. Sampling
ends a lineage, so there are no sampled ancestors. Lineages that reach the present are sampled with the probability
`rho`. With p and q as in `epochs.py`, the density has these factors:

    the origin: q / (1 - p)        a split: 2 R delta q        a tip: s delta / q, or rho if it is in the present

If `rho` is 0, a tip in the present is sampled at the rate s delta like any other.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from mcmcmc.errors import InputError
from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Floats, Floats2
from mcmcmc.models.densities import get_bounds, get_typical_value
from mcmcmc.models.time.parameter_spec import ParameterSpec
from mcmcmc.models.time.time_tree import TimeTree
from mcmcmc.models.tree_priors import epochs
from mcmcmc.models.tree_priors.definition import CurveSpec, TreePriorBuilder, TreePriorDefinition
from mcmcmc.models.tree_priors.kernel import TreePriorKernel
from mcmcmc.models.tree_priors.simulation import (
    BirthDeathProcess,
    Epoch,
    SimulatedTree,
    SimulationInput,
    list_epoch_values,
)
from mcmcmc.spec.analysis import Distribution, Parameter, TimeModel, TreePrior

_DEFAULT_EPOCH_COUNT = 5
_ORIGIN_TO_ROOT_RATIO = 1.5
_FIXED_ZERO, _FLAT = Distribution("fixed", (0.0,)), Distribution("beta", (1.0, 1.0))
_REPRODUCTIVE_NUMBER, _UNINFECTIOUS_RATE, _SAMPLING_PROPORTION, _RHO, _ORIGIN = range(5)
_PARAMETERS = (
    ParameterSpec(
        "reproductive_number",
        "positive",
        "the reproductive number",
        "Expected transmissions from one infection: above 1, the epidemic grows; epochs count from the present",
        default_prior=Distribution("lognormal", (0.0, 1.0)),
    ),
    ParameterSpec(
        "become_uninfectious_rate",
        "positive",
        "the rate of becoming uninfectious",
        "Rate of recovery, death or sampling: the inverse of the mean infectious period",
        time_power=-1,
        estimate=lambda root_age, taxon_count: math.log(taxon_count) / root_age,
    ),
    ParameterSpec(
        "sampling_proportion",
        "unit",
        "the sampling proportion",
        "Proportion of the infections that end by being sampled",
        default_prior=_FLAT,
        allows_zero=True,
    ),
    ParameterSpec(
        "rho",
        "unit",
        "the probability of sampling in the present",
        "Probability that a lineage that is infectious in the present is sampled then",
        default_prior=_FIXED_ZERO,
        allows_zero=True,
    ),
    ParameterSpec(
        "origin",
        "positive",
        "the age of the origin",
        "Age of the first infection, which is older than the root",
        time_power=1,
        estimate=lambda root_age, taxon_count: _ORIGIN_TO_ROOT_RATIO * root_age,
    ),
)


@compiled
def _compute_log_q(time_tree: TimeTree, epoch: int, age: float) -> float:
    return float(time_tree.table[epoch, epochs.LOG_Q] + epochs.propagate_to_age(time_tree, epoch, age)[2])


@entry
def _prepare_table(time_tree: TimeTree) -> float:
    """Fill `table`. The constant covers the origin and the labelings of the taxa."""
    table, rho = time_tree.table, epochs.get_value_before(time_tree, _RHO, 0.0)
    origin = epochs.get_value_before(time_tree, _ORIGIN, 0.0)
    if time_tree.sampling_strategy:
        boundaries = time_tree.epoch_parameters[_REPRODUCTIVE_NUMBER].times
        for index in range(len(boundaries)):
            boundaries[index] = origin * (index + 1) / (len(boundaries) + 1)
    table[0, epochs.P_SAMPLED], table[0, epochs.P_UNSAMPLED] = rho, 1 - rho
    start = 0.0
    for epoch in range(len(table)):
        if epoch:
            start = epochs.find_next_shift(time_tree, start)
            epochs.start_epoch(time_tree, epoch, start)
        reproductive_number = epochs.get_value_before(time_tree, _REPRODUCTIVE_NUMBER, start)
        delta = epochs.get_value_before(time_tree, _UNINFECTIOUS_RATE, start)
        proportion = epochs.get_value_before(time_tree, _SAMPLING_PROPORTION, start)
        birth_rate, net_rate = reproductive_number * delta, (reproductive_number - 1) * delta
        epochs.set_epoch_rates(time_tree, epoch, birth_rate, (1 - proportion) * delta, proportion * delta, net_rate)

    present_count = 0.0
    for tip in range(time_tree.taxon_count if rho > 0 else 0):
        present_count += time_tree.age[tip] == 0
    epoch = epochs.find_epoch(time_tree, origin)
    p_sampled = epochs.propagate_to_age(time_tree, epoch, origin)[0]
    if not p_sampled > 0:
        # It underflows only at rates so extreme that the density is negligible.
        return -math.inf
    log_labelings = math.lgamma(present_count + 1) + math.lgamma(time_tree.taxon_count - present_count + 1)
    return _compute_log_q(time_tree, epoch, origin) - math.log(p_sampled) - log_labelings


@entry
def _compute_node_term(time_tree: TimeTree, node: int) -> float:
    age, rho = time_tree.age[node], time_tree.table[0, epochs.P_SAMPLED]
    if age >= epochs.get_value_before(time_tree, _ORIGIN, 0.0):
        return -math.inf
    if age == 0 and rho > 0:
        return math.log(rho)
    epoch = epochs.find_epoch(time_tree, age)
    if node < time_tree.taxon_count:
        return math.log(time_tree.table[epoch, epochs.SAMPLING_RATE]) - _compute_log_q(time_tree, epoch, age)
    return math.log(2 * time_tree.table[epoch, epochs.BIRTH_RATE]) + _compute_log_q(time_tree, epoch, age)


def _has_equal_epochs(prior: TreePrior) -> bool:
    """Return whether the epochs of the reproductive number divide the time since the origin equally."""
    return "reproductive_number" not in prior.times


def _list_boundaries(prior: TreePrior, origin: float) -> tuple[float, ...]:
    """Return the ages between the epochs of the reproductive number, given the `origin`."""
    epoch_count = len(prior.parameters["reproductive_number"])
    equal_boundaries = tuple(origin * index / epoch_count for index in range(1, epoch_count))
    return prior.times.get("reproductive_number", equal_boundaries)


def _compute_reproductive_numbers(
    prior: TreePrior, samples: Mapping[str, Floats], node_ages: Floats2, ages: Floats
) -> Floats2:
    def get_samples(parameter: Parameter) -> Floats:
        return samples[parameter.name] if parameter.is_free else np.full(len(node_ages), parameter.prior.arguments[0])

    values = np.column_stack([get_samples(parameter) for parameter in prior.parameters["reproductive_number"]])
    origins = get_samples(prior.parameters["origin"][0])
    epoch_indices = np.array([np.searchsorted(_list_boundaries(prior, origin), ages) for origin in origins])
    return np.take_along_axis(values, epoch_indices, axis=1)


def _choose_initial_origin(origin: Parameter, builder: TreePriorBuilder) -> Parameter:
    """Return `origin` with a starting value that is older than the youngest possible root."""
    min_age, max_age = get_bounds(origin.prior)
    if max_age <= builder.min_root_age:
        raise InputError(
            f"time.priors.origin: the origin is {origin.prior}, but must be older than the root, whose age is at "
            f"least {builder.min_root_age:g}. Ages count back from the youngest tip."
        )
    min_age = max(min_age, builder.min_root_age)
    candidates = (_ORIGIN_TO_ROOT_RATIO * builder.root_age_estimate, get_typical_value(origin.prior), 2 * min_age)
    start = next((age for age in candidates if min_age < age < max_age), (min_age + max_age) / 2)
    return replace(origin, start=(start,))


def _is_fixed_at_zero(parameter: Parameter) -> bool:
    return parameter.prior == _FIXED_ZERO


class BirthDeathSkyline(TreePriorDefinition):
    description = "birth-death skyline"
    aliases = ("bdsky",)
    parameters: ClassVar = {spec.name: spec for spec in _PARAMETERS}
    scale_roles = ("become_uninfectious_rate", "origin")
    shiftable_roles = ("reproductive_number", "become_uninfectious_rate", "sampling_proportion")
    settings = ("intervals",)
    min_interval_count = 1
    tip_ages = "generated"
    has_correlated_parameters = True
    curve = CurveSpec(
        "reproductive_number",
        "Reproductive number through time",
        "Reproductive number",
        "The expected transmissions from one infection: the median and the central 95% of the posterior. "
        "The epidemic grows where it is above 1.",
        _compute_reproductive_numbers,
        reference_value=1.0,
    )

    def list_unused_settings(self, table: Mapping[str, Any]) -> list[str]:
        return ["intervals"] if table.get("shifts", {}).get("reproductive_number") else []

    def count_epochs(self, role: str, table: Mapping[str, Any]) -> int:
        if role != "reproductive_number" or self.list_unused_settings(table):
            return super().count_epochs(role, table)
        return count if isinstance(count := table.get("intervals"), int) else _DEFAULT_EPOCH_COUNT

    def build_prior(self, builder: TreePriorBuilder) -> TreePrior:
        """By default, tips are sampled through time, or only in the present if all of them are there."""
        is_serial = any(age != _FIXED_ZERO for age in builder.tip_ages)
        prior = builder.build_prior(None if is_serial else {"sampling_proportion": _FIXED_ZERO, "rho": _FLAT})
        (rho,), (origin,) = prior.parameters["rho"], prior.parameters["origin"]
        cannot_sample_present = _is_fixed_at_zero(rho) and _is_fixed_at_zero(prior.parameters["sampling_proportion"][0])
        if cannot_sample_present and _FIXED_ZERO in builder.tip_ages:
            raise InputError(
                "time.priors: rho and the youngest epoch's sampling_proportion are both 0, so no tip can be in the "
                "present. Give one of them a prior or a positive value."
            )
        return replace(prior, parameters=prior.parameters | {"origin": (_choose_initial_origin(origin, builder),)})

    def list_sampling_intervals(self, prior: TreePrior) -> list[tuple[float, float]]:
        max_age = self.get_max_initial_root_age(prior)
        intervals = epochs.list_nonzero_intervals(prior, ["sampling_proportion"])
        return [(start, min(end, max_age)) for start, end in intervals if start < max_age]

    def get_max_initial_root_age(self, prior: TreePrior) -> float:
        # The margin covers the rounding of the starting value in its conversion to a coordinate.
        return prior.parameters["origin"][0].start[0] * (1 - 1e-9)

    def guess_initial_values(self, prior: TreePrior, node_ages: Floats) -> dict[str, float]:
        return {"become_uninfectious_rate": math.log((len(node_ages) + 1) // 2) / node_ages[-1]}

    def make_kernel(self, time: TimeModel, has_calibrated_clades: bool) -> TreePriorKernel:
        prior = time.tree_prior
        moving_boundary_count = len(prior.parameters["reproductive_number"]) - 1 if _has_equal_epochs(prior) else 0
        return TreePriorKernel(
            tuple(self.parameters),
            _prepare_table,
            _compute_node_term,
            table_shape=(1 + len(epochs.list_shift_ages(prior)) + moving_boundary_count, epochs.COLUMN_COUNT),
            sampling_strategy=_has_equal_epochs(prior),
        )

    def simulate_tree(self, inputs: SimulationInput, rng: np.random.Generator) -> SimulatedTree | None:
        (origin,), (rho,) = inputs.values["origin"], inputs.values["rho"]
        shifts = {**inputs.prior.times, "reproductive_number": _list_boundaries(inputs.prior, origin)}
        rates = []
        for start, values in list_epoch_values(inputs.values, shifts):
            reproductive_number, delta, proportion = (values[role] for role in self.shiftable_roles)
            rates.append(Epoch(start, reproductive_number * delta, (1 - proportion) * delta, proportion * delta))
        return BirthDeathProcess(rates, rho, removes_sampled=True).simulate_tree(origin, 1, len(inputs.tip_ages), rng)

    def describe(self, prior: TreePrior, unit: str) -> str:
        text, epoch_count = super().describe(prior, unit), len(prior.parameters["reproductive_number"])
        if epoch_count == 1:
            return f"{text} with a constant reproductive number"
        return f"{text} with {epoch_count} equal epochs since the origin" if _has_equal_epochs(prior) else text

    def list_notices(self, prior: TreePrior) -> list[str]:
        roles = ("become_uninfectious_rate", "sampling_proportion", "rho")
        free_roles = [role for role in roles if any(parameter.is_free for parameter in prior.parameters[role])]
        if roles[0] not in free_roles or len(free_roles) < 2:
            return []
        return [
            f"a tree cannot determine reproductive_number, {' and '.join(free_roles)} together, so their estimates "
            "depend on their priors. The prior of one of them should come from other evidence."
        ]


TREE_PRIOR = BirthDeathSkyline()
