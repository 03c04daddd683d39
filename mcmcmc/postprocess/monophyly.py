"""A clade's prior probability, and the Bayes factor for it: its posterior odds over its prior odds."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from mcmcmc.diagnostics.monitor import ConvergenceMonitor
from mcmcmc.diagnostics.sample_statistics import SampleStatistics
from mcmcmc.diagnostics.stopping_rule import DEFAULT_PRECISION
from mcmcmc.postprocess.calibrations import run_prior_chain
from mcmcmc.spec.analysis import Analysis

_BOUND_ALPHA = 0.05
_NO_PRIOR_RUN_NOTE = (
    "A short run could not sample the prior, because the tree is too large or the prior is improper. "
    "If it is proper, a run with --prior-only gives the clade's prior probability."
)


@dataclass(frozen=True)
class Monophyly:
    """A clade's `prior` probability, and the natural `log_bayes_factor` in its favor, with their standard errors.

    `prior_error` is 0 if the prior is exact. `bound` is `lower` or `upper` if a run sampled the clade always or never.
    The Bayes factor is then a 95% bound, and has no `error`. `note` says why a value is missing.
    """

    prior: float | None = None
    prior_error: float | None = None
    log_bayes_factor: float | None = None
    error: float | None = None
    bound: str | None = None
    note: str = ""


@dataclass(frozen=True)
class _LogOdds:
    """Log odds with a standard `error`. `bound_sign` is 1 if `value` is a lower bound, and -1 if an upper bound."""

    value: float
    error: float = 0.0
    bound_sign: int = 0


def sample_prior_clades(analysis: Analysis) -> SampleStatistics | None:
    """Return the statistics of a short run of `analysis` without the data, or None if there can be no such run."""
    if not (prior_run := run_prior_chain(analysis)):
        return None
    monitor = ConvergenceMonitor(analysis.alignment.taxa, prior_run[0], 1, rooted=True)
    monitor.add_draws(0, prior_run[1])
    return monitor.get_statistics(DEFAULT_PRECISION, 0.1)


def compute_log_clade_prior(analysis: Analysis, clade: Collection[int]) -> float:
    """Return the log proportion of the allowed topologies that contain `clade`: 0 if all do, and -inf if none does.

    The clade must lie within one node of the constraint tree. If it takes k of that node's m children, the proportion
    is R(k) R(m - k + 1) / R(m), where R(n) = (2n - 3)!! is the number of rooted trees with n tips.
    """
    all_taxa = frozenset(range(len(analysis.alignment.taxa)))
    sides = [frozenset(clade), *(constraint.taxa for constraint in analysis.constraints)]
    if not analysis.time:
        sides, all_taxa = [all_taxa - side if 0 in side else side for side in sides], all_taxa - {0}
    clade_taxa, *constraints = sides
    if any(
        clade_taxa & constraint_taxa and not (clade_taxa <= constraint_taxa or constraint_taxa <= clade_taxa)
        for constraint_taxa in constraints
    ):
        return -math.inf
    enclosing_taxa = min(
        (constraint_taxa for constraint_taxa in (*constraints, all_taxa) if clade_taxa <= constraint_taxa), key=len
    )

    def count_children(taxa: frozenset[int]) -> int:
        remaining_taxa, group_count = set(taxa), 0
        for constraint_taxa in sorted(
            (constraint_taxa for constraint_taxa in constraints if constraint_taxa < enclosing_taxa),
            key=len,
            reverse=True,
        ):
            if constraint_taxa <= remaining_taxa:
                remaining_taxa, group_count = remaining_taxa - constraint_taxa, group_count + 1
        return len(remaining_taxa) + group_count

    def compute_log_tree_count(tip_count: int) -> float:
        return float(np.log(np.arange(1, 2 * tip_count - 2, 2)).sum())

    inside_count, total_count = count_children(clade_taxa), count_children(enclosing_taxa)
    return (
        compute_log_tree_count(inside_count)
        + compute_log_tree_count(total_count - inside_count + 1)
        - compute_log_tree_count(total_count)
    )


def make_constrained_result(log_prior: float) -> Monophyly | None:
    """Return the result for a clade that every allowed tree has, or that none has. Return None for any other."""
    if log_prior not in (0, -math.inf):
        return None
    cause = (
        "Every tree that the prior allows has this clade" if log_prior == 0 else "The constraints exclude this clade"
    )
    return Monophyly(math.exp(log_prior), 0.0, note=f"{cause}, so there is no Bayes factor.")


def compare_with_exact_prior(posterior: SampleStatistics, clade: Collection[int], log_prior: float) -> Monophyly:
    """Return the Bayes factor for the taxon indices `clade`, whose prior probability is exp(`log_prior`)."""
    prior = _LogOdds(log_prior - math.log(-math.expm1(log_prior)))
    return _compute_bayes_factor(math.exp(log_prior), 0.0, prior, _estimate_clade_odds(posterior, clade)[2])


def compare_with_sampled_prior(
    posterior: SampleStatistics, clade: Collection[int], prior: SampleStatistics | None
) -> Monophyly:
    """Return the Bayes factor for the taxon indices `clade`, with its probability estimated from a `prior` run."""
    return (
        _compute_bayes_factor(*_estimate_clade_odds(prior, clade), _estimate_clade_odds(posterior, clade)[2])
        if prior
        else Monophyly(note=_NO_PRIOR_RUN_NOTE)
    )


def _estimate_clade_odds(statistics: SampleStatistics, clade: Collection[int]) -> tuple[float, float, _LogOdds]:
    """Return the probability of `clade`, its standard error and its log odds.

    If n independent trees all lack the clade, the bound on its probability p solves (1 - p)^n = `_BOUND_ALPHA`.
    """
    estimates = statistics.estimate_splits(np.array([statistics.history.table.find_split(list(clade))]))
    probability, error = float(estimates.probability[0]), float(estimates.error[0])
    if 0 < probability < 1:
        return (
            probability,
            error,
            _LogOdds(math.log(probability / (1 - probability)), error / (probability * (1 - probability))),
        )
    bound_sign = 1 if probability else -1
    return (
        probability,
        error,
        _LogOdds(-bound_sign * math.log(_BOUND_ALPHA ** (-1 / statistics.min_ess) - 1), bound_sign=bound_sign),
    )


def _compute_bayes_factor(
    prior_probability: float, prior_error: float, prior: _LogOdds, posterior: _LogOdds
) -> Monophyly:
    if posterior.bound_sign and posterior.bound_sign == prior.bound_sign:
        frequency = "always" if prior.bound_sign > 0 else "never"
        return Monophyly(
            prior_probability,
            None,
            note=f"The clade was {frequency} sampled, with or without the data, so the Bayes factor is unknown.",
        )
    bound_sign, error = posterior.bound_sign or -prior.bound_sign, math.hypot(posterior.error, prior.error)
    # Widen a bound by two standard errors of the other log odds.
    log_bayes_factor = posterior.value - prior.value - bound_sign * 2 * error
    bound = {1: "lower", -1: "upper"}.get(bound_sign)
    return Monophyly(
        prior_probability,
        None if prior.bound_sign else prior_error,
        log_bayes_factor,
        None if bound_sign else error,
        bound,
    )


def format_monophyly(monophyly: Monophyly) -> str:
    """Describe the prior probability and the Bayes factor in sentences."""
    if monophyly.prior is None:
        return monophyly.note
    if monophyly.prior_error is None:
        prior = f"A short run without the data {'always' if monophyly.prior else 'never'} sampled the clade."
    elif monophyly.prior_error:
        prior = (
            f"Prior probability {monophyly.prior:.3g}, standard error {monophyly.prior_error:.2g}, from a short run."
        )
    else:
        has_underflow = monophyly.prior == 0 and monophyly.log_bayes_factor is not None
        prior = f"Prior probability {'under 1e-300' if has_underflow else format(monophyly.prior, '.3g')}."
    if (log_bayes_factor := monophyly.log_bayes_factor) is None:
        return f"{prior} {monophyly.note}"
    factor = (
        format(math.exp(log_bayes_factor), ".3g")
        if abs(log_bayes_factor) < 700
        else f"1e{log_bayes_factor / math.log(10):+.0f}"
    )
    if not monophyly.bound:
        return (
            f"{prior} Bayes factor for the clade {factor} (log {log_bayes_factor:.2f}, "
            f"standard error {monophyly.error:.2f})."
        )
    text = f"{prior} Bayes factor for the clade {'over' if monophyly.bound == 'lower' else 'under'} {factor} "
    text += f"(log {log_bayes_factor:.2f}), a 95% bound if the runs mix."
    return text + " It does not show whether the data favor the clade." * (
        (log_bayes_factor > 0) != (monophyly.bound == "lower")
    )
