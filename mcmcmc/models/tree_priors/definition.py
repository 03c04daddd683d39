"""The interface of a tree prior: its parameters, settings, density, simulation and description."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol

import numpy as np

from mcmcmc.jit.arrays import Floats, Floats2
from mcmcmc.models.time.parameter_spec import ParameterSpec
from mcmcmc.models.tree_priors.kernel import TreePriorKernel
from mcmcmc.models.tree_priors.simulation import SimulatedTree, SimulationInput
from mcmcmc.spec.analysis import Distribution, Scaling, TimeModel, TreePrior


class TreePriorBuilder(Protocol):
    """The user's settings and the scale of the data, from which a definition builds its `TreePrior`."""

    @property
    def tip_ages(self) -> Sequence[Distribution]:
        """The prior of each taxon's age."""

    @property
    def has_dates(self) -> bool:
        """Whether the tips were given dates, as sequences are, rather than ages, as fossils are."""

    @property
    def interval_count(self) -> int | None:
        """The setting `intervals`."""

    @property
    def root_age_estimate(self) -> float:
        """A rough estimate of the root's age."""

    @property
    def min_root_age(self) -> float:
        """The lower bound that tip ages and calibrations put on the root's age."""

    def build_prior(
        self, defaults: Mapping[str, Distribution] | None = None, value_counts: Mapping[str, int] | None = None
    ) -> TreePrior:
        """Build each role's parameters. `defaults` replace the specs' priors; `value_counts` make roles vectors."""

    def build_grid(self, cell_count: int) -> tuple[tuple[float, ...], Scaling | None]:
        """Return the boundaries of `cell_count` equal cells up to the setting `cutoff`, and their scaling."""


@dataclass(frozen=True)
class CurveSpec:
    """A quantity that a tree prior reports through time, in the file `name`.tsv and as a figure of the report.

    `axis_label` may contain `{unit}`. The figure has a horizontal line at `reference_value`. `compute` takes the
    prior, the samples by column name, the inner nodes' ages [sample, node] and the ages to evaluate, and returns
    [sample, age].
    """

    name: str
    title: str
    axis_label: str
    caption: str
    compute: Callable[[TreePrior, Mapping[str, Floats], Floats2, Floats], Floats2]
    reference_value: float | None = None


class TreePriorDefinition(ABC):
    """A tree prior. A subclass sets the attributes that differ from these defaults.

    A role is the key of a parameter in `TreePrior.parameters`, which has one `Parameter` for each of its epochs.
    """

    description: ClassVar[str]
    """The name in prose, for `check` and the methods paragraph."""
    aliases: ClassVar[tuple[str, ...]] = ()
    parameters: ClassVar[Mapping[str, ParameterSpec]] = {}
    """By role."""
    direct_rates: ClassVar[Mapping[str, ParameterSpec]] = {}
    """Parameters without defaults that replace those of the same roles if the user gives them priors."""
    scale_roles: ClassVar[tuple[str, ...]] = ()
    """The roles whose priors, if the user gives them, determine the time scale."""
    shiftable_roles: ClassVar[tuple[str, ...]] = ()
    """The roles that `[time.shifts]` can divide into epochs."""
    strategies: ClassVar[Mapping[str, str]] = {}
    """The values of the setting `strategy` other than `random`, with their descriptions."""
    unsimulated_strategies: ClassVar[tuple[str, ...]] = ()
    """The strategies whose density is not that of a generative process."""
    settings: ClassVar[tuple[str, ...]] = ()
    """Which of `intervals` and `cutoff` it accepts."""
    min_interval_count: ClassVar[int] = 2
    tip_ages: ClassVar[Literal["zero", "given", "generated"]] = "given"
    """Whether all tips are in the present, the density is conditional on their ages, or it includes their ages."""
    is_coalescent: ClassVar[bool] = False
    conditions_on_root: ClassVar[bool] = False
    """Whether the density is conditional on the root's age, which then needs a prior of its own."""
    conditions_on_calibrations: ClassVar[bool] = False
    has_correlated_parameters: ClassVar[bool] = False
    """Whether the free parameters need a joint move."""
    curve: ClassVar[CurveSpec | None] = None

    @abstractmethod
    def make_kernel(self, time: TimeModel, has_calibrated_clades: bool) -> TreePriorKernel:
        """Return the compiled log density for the model `time`."""

    @abstractmethod
    def simulate_tree(self, inputs: SimulationInput, rng: np.random.Generator) -> SimulatedTree | None:
        """Draw a tree without using the kernel, or return None if the draw does not have the requested taxon count.

        The caller then redraws the parameters too, so that accepted draws follow the joint distribution.
        """

    def get_parameter_specs(self, has_direct_rates: bool) -> Mapping[str, ParameterSpec]:
        """Return the spec of each role."""
        return {**self.parameters, **self.direct_rates} if has_direct_rates else self.parameters

    def list_unused_settings(self, table: Mapping[str, Any]) -> list[str]:
        """Return the settings and parameter names that have no effect given the others in the `[time]` `table`."""
        return []

    def count_epochs(self, role: str, table: Mapping[str, Any]) -> int:
        """Return the number of epochs of `role` under the `[time]` `table`."""
        return len(table.get("shifts", {}).get(role, ())) + 1 if role in self.shiftable_roles else 1

    def build_prior(self, builder: TreePriorBuilder) -> TreePrior:
        """Return the resolved prior. Raise InputError if it cannot produce the data's tips."""
        return builder.build_prior()

    def allows_sampled_ancestors(self, strategy: str) -> bool:
        return False

    def count_groups(self, prior: TreePrior) -> int:
        """Return the number of groups of successive coalescences whose boundaries are sampled."""
        return 0

    def list_sampling_intervals(self, prior: TreePrior) -> list[tuple[float, float]]:
        """Return the intervals of age in which the fixed parameters allow tips before the present, youngest first."""
        return [(0.0, math.inf)]

    def get_max_initial_root_age(self, prior: TreePrior) -> float:
        """Return the age below which the root of a starting tree must be."""
        return math.inf

    def guess_initial_values(self, prior: TreePrior, node_ages: Floats) -> dict[str, float]:
        """Return values by role that suit a starting tree with `node_ages`: the tips first and the root last."""
        return {}

    def describe(self, prior: TreePrior, unit: str) -> str:
        """Return `description` with the settings of `prior`. `unit` is the unit of time."""
        strategy = f" {self.strategies[prior.strategy]}" if prior.strategy in self.strategies else ""
        shifts = [f"{role} shifts at {', '.join(f'{age:g}' for age in ages)}" for role, ages in prior.times.items()]
        return self.description + strategy + (f" ({'; '.join(shifts)})" if shifts else "")

    def list_notices(self, prior: TreePrior) -> list[str]:
        """Return what the user should know before sampling."""
        return []

    def list_warnings(self, prior: TreePrior, median_root_age: float) -> list[str]:
        """Return warnings about settings that do not suit the posterior `median_root_age`."""
        return []
