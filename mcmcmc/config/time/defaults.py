"""Default priors that are proper, wide, and centered on estimates from the dates and the sequences' divergence.

No fixed prior suits both days and millions of years. Only the order of magnitude comes from the data.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alignment import Alignment
from mcmcmc.config.time.ages import get_bounds, get_typical_value
from mcmcmc.config.time.divergence import RootToTipRegression, compute_distances, fit_root_to_tip, subsample_tips
from mcmcmc.config.time.values import get_parameter_specs
from mcmcmc.models.time.parameter_spec import CLOCK_RATE, ParameterSpec, strip_epoch_number
from mcmcmc.spec.analysis import Clade, Distribution

_LOGNORMAL_SIGMA = 2.5
"""With this sigma, 95% of a lognormal is within a factor of 134 of its median."""
MIN_CORRELATION = 0.3
"""A root-to-tip regression with a lower correlation is not used to estimate the root's age."""


def has_data_scaled_default(name: str) -> bool:
    """Return whether `name` is a parameter of a tree prior whose default prior depends on the data."""
    spec = get_parameter_specs().get(strip_epoch_number(name))
    return spec is not None and spec.default_prior is None


@dataclass(frozen=True, eq=False)
class TreeScales:
    """Rough estimates of the tree's dimensions, and the default priors that they give.

    `calibrations` end with the root's, if it has one. `clock_rate` is the user's prior. Estimates are rounded to
    `significant_digits`; two digits move a lognormal's median by a few hundredths of its sigma.
    """

    alignment: Alignment
    tip_ages: Sequence[Distribution]
    calibrations: Sequence[Clade] = ()
    clock_rate: Distribution | None = None
    significant_digits: int = 2

    def round_estimate(self, value: float) -> float:
        return float(f"{value:.{self.significant_digits}g}")

    def make_lognormal(self, median: float, sigma: float = _LOGNORMAL_SIGMA) -> Distribution:
        return Distribution("lognormal", (round(math.log(median), self.significant_digits - 1) + 0.0, sigma))

    @cached_property
    def ages(self) -> NDArray[np.float64]:
        """The typical age of each tip."""
        return np.array([get_typical_value(age) for age in self.tip_ages])

    @cached_property
    def min_root_age(self) -> float:
        return max(get_bounds(age)[0] for age in (*self.tip_ages, *(clade.age for clade in self.calibrations)) if age)

    @cached_property
    def _distance_matrix(self) -> NDArray[np.float64]:
        return compute_distances(self.alignment, subsample_tips(self.ages))

    def _estimate_height(self, distances: NDArray[np.float64]) -> float:
        """Return a clade's height in substitutions per site from its `distances`. It is at least one substitution."""
        return max(float(distances.max()) / 2, 1 / self.alignment.total_site_count)

    @property
    def height(self) -> float:
        """The root's height in substitutions per site."""
        return self._estimate_height(self._distance_matrix)

    def compute_root_ratio(self, clade: Clade) -> float:
        """Return the root's height divided by that of `clade`, from the sequences' distances. It is at least 1."""
        members = np.array(sorted(clade.taxa))
        distances = compute_distances(self.alignment, members[subsample_tips(self.ages[members])])
        return max(self.height / self._estimate_height(distances), 1.0)

    @cached_property
    def regression(self) -> RootToTipRegression | None:
        """The root-to-tip regression, or None if all tips have the same age."""
        tips = subsample_tips(self.ages)
        return fit_root_to_tip(self._distance_matrix, tips, self.ages[tips]) if np.ptp(self.ages) > 0 else None

    @property
    def _reliable_regression(self) -> RootToTipRegression | None:
        return self.regression if self.regression and self.regression.correlation > MIN_CORRELATION else None

    @cached_property
    def root_age(self) -> float:
        """An estimate of the root's age from the most reliable source available."""
        height, clock_rate, max_tip_age = self.height, self.clock_rate, float(self.ages.max())
        if clock_rate is not None and clock_rate.family == "fixed":
            estimate = height / get_typical_value(clock_rate) + float(self.ages.mean())
        elif self._reliable_regression:
            estimate = self._reliable_regression.present_distance / self._reliable_regression.rate
        elif self.calibrations:
            clade = self.calibrations[-1]
            estimate = get_typical_value(clade.age) * self.compute_root_ratio(clade) if clade.age else 0.0
        elif clock_rate is not None and clock_rate.family != "one-over-x":
            estimate = height / get_typical_value(clock_rate) + float(self.ages.mean())
        else:
            estimate = 3 * max_tip_age or height
        return self.round_estimate(max(estimate, 1.1 * max_tip_age, 1.1 * self.min_root_age))

    def estimate_value(self, spec: ParameterSpec) -> float:
        """Return the order of magnitude of the parameter `spec`, which is 1 if it is dimensionless."""
        if spec is CLOCK_RATE and self._reliable_regression:
            return self.round_estimate(self._reliable_regression.rate)
        if spec is CLOCK_RATE:
            return self.round_estimate(self.height / (self.root_age - float(self.ages.mean())))
        estimate = spec.estimate(self.root_age, len(self.tip_ages)) if spec.estimate else 1.0
        # A multiple of the root's age is already rounded.
        return self.round_estimate(estimate) if spec.time_power < 0 else estimate

    def make_prior(self, spec: ParameterSpec) -> Distribution:
        """Return the default prior of the parameter `spec`."""
        if spec.default_prior:
            return spec.default_prior
        estimate = self.estimate_value(spec)
        return Distribution("laplace", (0.0, estimate)) if spec.support == "real" else self.make_lognormal(estimate)

    def make_root_prior(self) -> Distribution:
        """Return the default prior of the root's age."""
        return Distribution("exponential", (self.round_estimate(0.5 / self.root_age),), self.min_root_age)
