"""The interface of a molecular clock: its parameter, simulation and description."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from mcmcmc.models.time.parameter_spec import ParameterSpec
from mcmcmc.spec.analysis import Distribution

LogRateSampler = Callable[[float, float, float, np.random.Generator], float]
"""Draws a node's log rate from the parameter, the branch's expected substitutions and the parent's log rate."""


@dataclass(frozen=True)
class ClockVariant:
    """A parameterization of a relaxed clock. `code` selects its branch in `densities.py`."""

    parameter: ParameterSpec
    code: int
    draw_log_rate: LogRateSampler


@dataclass(frozen=True)
class ClockDefinition:
    """A clock. `description` is its name in prose, for `check` and the methods paragraph.

    A relaxed clock has one parameter: that of the first of `variants`, unless the user gives a prior to another's.
    If `is_autocorrelated`, rates belong to nodes and depend on the parent's rate. `needs_branch` says whether the
    distribution of a rate depends on its branch's length.
    """

    description: str
    variants: tuple[ClockVariant, ...] = ()
    aliases: tuple[str, ...] = field(default=(), kw_only=True)
    is_autocorrelated: bool = field(default=False, kw_only=True)
    needs_branch: bool = field(default=False, kw_only=True)

    @property
    def variants_by_parameter(self) -> Mapping[str, ClockVariant]:
        return {variant.parameter.name: variant for variant in self.variants}


def make_variance_spec(default_rate: float) -> ParameterSpec:
    """Return the spec of `clock_variance`, whose default prior is exponential with `default_rate`, as in MrBayes."""
    return ParameterSpec(
        "clock_variance",
        "positive",
        "the variance of the relaxed clock",
        "Variance of the relaxed clock",
        default_prior=Distribution("exponential", (default_rate,)),
    )


def draw_log_lognormal(log_mean: float, log_variance: float, rng: np.random.Generator) -> float:
    """Return the log of a lognormal draw with the mean exp(`log_mean`). `log_variance` is the variance of the log."""
    return float(rng.normal(log_mean - log_variance / 2, np.sqrt(log_variance)))


def draw_log_gamma(shape: float, rng: np.random.Generator) -> float:
    """Return the log of a gamma draw with mean 1, without underflow if `shape` is small."""
    return float(np.log(rng.gamma(shape + 1) / shape) - rng.exponential() / shape)
