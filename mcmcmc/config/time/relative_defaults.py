"""Default priors for an analysis in which the user gave a prior to a quantity that has a unit of time.

Sequences of one age determine only products such as rate * age, so a default with a fixed center would be a second
prior on the user's quantity. These defaults are therefore priors on dimensionless ratios:

    default                                          relative to the first of these that applies
    clock_rate                                       root_age
    parameters of a prior conditional on the root    root_age
    root_age                                         the user's parameter of the tree prior; the oldest calibrated
                                                     clade; the user's clock_rate
    parameters of any other tree prior               the oldest calibrated node; the user's clock_rate
    cutoff                                           the same, if all tips have one age

Every tree prior is a scale family, so integrating out the ratios leaves the user's prior as the marginal. A calibrated
node of age A also gets a density proportional to 1 / A from the tree prior, which an unnormalized scaling cancels. So a
tree prior that is not conditional on the root must have exactly one parameter whose unit is time.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from mcmcmc.config.time.ages import get_bounds, get_typical_value
from mcmcmc.config.time.defaults import TreeScales
from mcmcmc.config.time.values import get_parameter_specs
from mcmcmc.models.time.parameter_spec import CLOCK_RATE, ParameterSpec, strip_epoch_number
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.spec.analysis import Clade, Distribution, Scaling

_NEARLY_SCALE_INVARIANT_SIGMA = 10.0
"""The sigma of the prior of the root's age where the birth-death process itself constrains that age."""
_MIN_HEIGHT_FRACTION = 0.1
"""The estimate of a calibrated node's height above its oldest tip is at least this fraction of its estimated age."""


def is_proper_and_free(prior: Distribution | None) -> bool:
    return prior is not None and prior.family not in ("fixed", "one-over-x")


def should_use_relative_defaults(user_priors: Iterable[Distribution], calibrations: Iterable[Clade]) -> bool:
    """Return whether any of `calibrations` or of `user_priors`, those that set the time scale, is proper and free."""
    return any(map(is_proper_and_free, (*user_priors, *(clade.age for clade in calibrations))))


@dataclass(frozen=True, eq=False)
class RelativeDefaults:
    """The defaults of the prior `tree_prior`. `user_priors` has the user's priors that set the time scale, by name."""

    scales: TreeScales
    tree_prior: str
    user_priors: Mapping[str, Distribution]

    def make_prior(self, spec: ParameterSpec) -> Distribution:
        """Return the default prior of the parameter `spec`."""
        scales = self.scales
        if spec.time_power == 0:
            return scales.make_prior(spec)
        root_scaling = Scaling("root_age", scales.root_age, spec.time_power)
        if spec is CLOCK_RATE:
            return replace(scales.make_lognormal(self._reference_rate), scaling=root_scaling)
        if get_tree_prior(self.tree_prior).conditions_on_root:
            return replace(scales.make_prior(spec), scaling=root_scaling)
        scaling = self._choose_height_scaling() if spec.time_power == 1 else self._choose_time_scaling(-1)
        return replace(scales.make_prior(spec), scaling=scaling)

    def make_root_prior(self) -> Distribution:
        """Return the default prior of the root's age."""
        scales, definition = self.scales, get_tree_prior(self.tree_prior)
        wide_prior = scales.make_lognormal(scales.root_age, _NEARLY_SCALE_INVARIANT_SIGMA)
        for name, prior in self.user_priors.items():
            if name != CLOCK_RATE.name and prior.family != "one-over-x":
                spec = get_parameter_specs()[strip_epoch_number(name)]
                scaling = Scaling(name, scales.estimate_value(spec), spec.time_power)
                return replace(wide_prior, scaling=scaling if prior.family != "fixed" else None)
        if self._calibrated_node:
            clade, column = self._calibrated_node
            assert clade.age is not None
            reference = scales.round_estimate(min(self._estimate_age(clade), get_typical_value(clade.age)))
            # A prior that is conditional on a calibrated node's age gives it no density to cancel.
            scaling = Scaling(column, reference, 1, is_normalized=definition.conditions_on_calibrations)
            return replace(scales.make_root_prior(), offset=0.0, scaling=scaling)
        if definition.tip_ages == "generated" and self._has_dated_tips:
            # The tips' ages inform the root's age, and a scaling would pass that on to the prior of the clock rate.
            return wide_prior
        return replace(scales.make_root_prior(), scaling=self._choose_time_scaling(1))

    def choose_grid_scaling(self) -> Scaling | None:
        return None if self._has_dated_tips else self._choose_time_scaling(1)

    @property
    def _has_dated_tips(self) -> bool:
        return bool(self.scales.ages.max() > 0)

    @property
    def _reference_rate(self) -> float:
        return self.scales.round_estimate(self.scales.height / self.scales.root_age)

    @cached_property
    def _calibrated_node(self) -> tuple[Clade, str] | None:
        """The root if it is calibrated, or else the oldest calibrated clade, with the column name of its age."""
        calibrations = self.scales.calibrations
        if not calibrations:
            return None
        if len(calibrations[-1].taxa) == len(self.scales.tip_ages):
            return calibrations[-1], "root_age"
        oldest_clade = max(calibrations, key=lambda clade: get_typical_value(clade.age) if clade.age else 0.0)
        return oldest_clade, f"age.{oldest_clade.name}"

    def _estimate_age(self, clade: Clade) -> float:
        return self.scales.round_estimate(self.scales.root_age / self.scales.compute_root_ratio(clade))

    def _choose_time_scaling(self, power: int) -> Scaling | None:
        """Return the scaling of a quantity whose unit is time ** `power`."""
        if self._calibrated_node:
            clade, column = self._calibrated_node
            return Scaling(column, self._estimate_age(clade), power)
        has_rate_prior = is_proper_and_free(self.user_priors.get(CLOCK_RATE.name))
        return Scaling(CLOCK_RATE.name, self._reference_rate, -power) if has_rate_prior else None

    def _choose_height_scaling(self) -> Scaling | None:
        """Return the scaling of a parameter, such as a population size, that sets a node's height above its tips."""
        if not self._calibrated_node:
            return self._choose_time_scaling(1)
        clade, column = self._calibrated_node
        age = self._estimate_age(clade)
        max_tip_age = max(get_bounds(self.scales.tip_ages[tip])[0] for tip in clade.taxa)
        height = self.scales.round_estimate(max(age - max_tip_age, _MIN_HEIGHT_FRACTION * age))
        return Scaling(column, height, 1, max_tip_age, is_normalized=False)
