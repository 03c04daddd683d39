"""The top-level priors of an analysis, as densities that can be raised to a power.

A power of a density depends on its parameterization. Each prior uses the one in which a power stays in its family: the
logarithm for a lognormal, x / (1 + x) for a beta-prime, and the tree length T and its proportions for branch lengths.
The stored prior terms are densities of the untransformed values, so the Jacobian is removed from them. Otherwise the
default prior on b branches would contain the factor T^(1 - b), and appear influential for any data.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mcmcmc.config.priors import make_scipy_distribution
from mcmcmc.diagnostics.series import FloatArray
from mcmcmc.postprocess.calibrations import get_calibration_priors
from mcmcmc.spec.analysis import Analysis, Distribution, Parameter

TREE_LENGTH, BRANCH_PROPORTIONS = "tree length", "branch proportions"
FLAT_REASON = "Flat, so power-scaling does not change it"
_LOWER_LEVEL_REASON = "Not a top-level prior: the priors of its parameters are scaled instead"


@dataclass(frozen=True, eq=False)
class ScalablePrior:
    """A prior that can be power-scaled. `distribution` is as stated in the settings.

    `log_density` is [sample], up to a constant. `taxon_count` is set only for the priors on branch lengths.
    """

    name: str
    distribution: Distribution
    log_density: FloatArray
    taxon_count: int = 0

    def raise_to_power(self, power: float) -> Distribution | None:
        """Return the distribution that is proportional to this prior raised to `power`, or None if it is improper."""
        family, arguments = self.distribution.family, self.distribution.arguments

        def scale_shape(shape: float) -> float:
            return power * (shape - 1) + 1

        if self.name in (TREE_LENGTH, BRANCH_PROPORTIONS):
            shape, rate, terminal, ratio = _get_gamma_dirichlet_arguments(self.distribution, self.taxon_count)
            concentrations = scale_shape(terminal), scale_shape(terminal * ratio) / (scale_shape(terminal) or math.nan)
            scaled_arguments = (
                (shape, rate, *concentrations)
                if self.name == BRANCH_PROPORTIONS
                else (scale_shape(shape), rate * power, terminal, ratio)
            )
            family = "gamma-dirichlet"
            return (
                Distribution(family, _round_arguments(scaled_arguments))
                if all(value > 0 for value in scaled_arguments)
                else None
            )
        first, last = arguments[0], arguments[-1]
        powered_arguments = {
            "exponential": lambda: (first * power,),
            "truncated-exponential": lambda: (first * power,),
            "gamma": lambda: (scale_shape(first), last * power),
            "normal": lambda: (first, last / math.sqrt(power)),
            "lognormal": lambda: (first, last / math.sqrt(power)),
            "laplace": lambda: (first, last / power),
            "categorical": lambda: tuple(weight**power for weight in arguments),
        }.get(family, lambda: tuple(map(scale_shape, arguments)))()
        is_proper = family in ("normal", "lognormal", "laplace") or min(powered_arguments) > 0
        return replace(self.distribution, arguments=_round_arguments(powered_arguments)) if is_proper else None


@dataclass(frozen=True)
class UnassessedPrior:
    """A prior that cannot be power-scaled, with the `reason` for the report."""

    name: str
    reason: str


def iter_top_level_priors(
    analysis: Analysis, columns: Mapping[str, FloatArray]
) -> Iterator[ScalablePrior | UnassessedPrior]:
    """Yield each prior of `analysis`. `columns` maps each column's name to its samples."""
    yield from _iter_time_priors(analysis, columns) if analysis.time else _iter_unrooted_priors(analysis, columns)
    for parameter in analysis.free_parameters:
        yield _make_parameter_prior(parameter, columns)


def _round_arguments(values: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(float(f"{value:.6g}") for value in values)


def _get_gamma_dirichlet_arguments(prior: Distribution, taxon_count: int) -> tuple[float, ...]:
    """Return `prior` in gamma-Dirichlet form. Exponential lengths equal a gamma tree length with flat proportions."""
    return (2 * taxon_count - 3, prior.arguments[0], 1, 1) if prior.family == "exponential" else prior.arguments


def _iter_unrooted_priors(
    analysis: Analysis, columns: Mapping[str, FloatArray]
) -> Iterator[ScalablePrior | UnassessedPrior]:
    branch_prior, taxon_count = analysis.branch_prior, len(analysis.alignment.taxa)
    if len(analysis.constraints) < taxon_count - 3:
        yield UnassessedPrior("topology", FLAT_REASON)
    if branch_prior.family == "fixed":
        return
    shape, rate, terminal, ratio = _get_gamma_dirichlet_arguments(branch_prior, taxon_count)
    lengths = np.array([values for name, values in columns.items() if name.partition(".")[0] == "tree_length"])
    log_lengths = np.log(lengths).sum(axis=0)
    length_log_density = (shape - 1) * log_lengths - rate * lengths.sum(axis=0)
    yield ScalablePrior(TREE_LENGTH, branch_prior, length_log_density, taxon_count)
    if terminal == 1 and (ratio == 1 or taxon_count == 3):
        yield UnassessedPrior(BRANCH_PROPORTIONS, FLAT_REASON)
    else:
        yield ScalablePrior(
            BRANCH_PROPORTIONS,
            branch_prior,
            columns["log_prior.branch_lengths"] + (2 * taxon_count - 4) * log_lengths - length_log_density,
            taxon_count,
        )


def _iter_time_priors(
    analysis: Analysis, columns: Mapping[str, FloatArray]
) -> Iterator[ScalablePrior | UnassessedPrior]:
    """Yield the priors of a time tree. Calibrations are stored as one sum, so each is recomputed from its age."""
    time = analysis.time
    assert time is not None
    has_free_parameters = any(
        parameter.is_free for epochs in time.tree_prior.parameters.values() for parameter in epochs
    )
    yield UnassessedPrior(
        "tree prior",
        _LOWER_LEVEL_REASON if has_free_parameters else "A power of this density is not a valid tree prior",
    )
    if time.clock != "strict":
        yield UnassessedPrior("branch rates", _LOWER_LEVEL_REASON)
    ages = {name: prior for name, prior in get_calibration_priors(analysis).items() if name in columns}
    if time.present is not None and (tip_columns := ages.keys() & {f"age.{name}" for name in analysis.alignment.taxa}):
        yield UnassessedPrior("uncertain tip dates", "Treated as data")
        ages = {name: prior for name, prior in ages.items() if name not in tip_columns}
    for name, prior in ages.items():
        if _is_flat(prior):
            yield UnassessedPrior(name, FLAT_REASON)
        else:
            yield ScalablePrior(
                name,
                prior,
                make_scipy_distribution(prior).logpdf(columns[name]) + _compute_log_jacobian(prior, columns[name]),
            )


def _make_parameter_prior(parameter: Parameter, columns: Mapping[str, FloatArray]) -> ScalablePrior | UnassessedPrior:
    name, prior = parameter.name, parameter.prior
    if parameter.support == "grouped":
        return UnassessedPrior(name, "Its dimension changes from sample to sample")
    if prior.scaling:
        return UnassessedPrior(name, f"A default that is relative to {prior.scaling.column}")
    if _is_flat(prior):
        return UnassessedPrior(name, FLAT_REASON)
    return ScalablePrior(
        name, prior, columns[f"log_prior.{name}"] + _compute_log_jacobian(prior, columns[parameter.labels[0]])
    )


def _is_flat(prior: Distribution) -> bool:
    """Return whether `prior` is flat in its parameterization, as 1/x is in the logarithm.

    Ordered ratios are those of a flat Dirichlet distribution.
    """
    if prior.family in ("beta", "beta-prime", "dirichlet"):
        return set(prior.arguments) == {1}
    if prior.family == "categorical":
        return len(set(prior.arguments)) == 1
    return prior.family in ("uniform", "one-over-x", "ordered-ratios")


def _compute_log_jacobian(prior: Distribution, values: FloatArray) -> FloatArray | float:
    """Return the term that converts the log density of `values` to the parameterization of `prior`."""
    if prior.family == "lognormal":
        return np.log(values - prior.offset)
    return 2 * np.log1p(values) if prior.family == "beta-prime" else 0.0
