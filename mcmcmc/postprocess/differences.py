"""The splits and parameters on which posteriors differ by more than Monte Carlo error.

Every pair of analyses is tested on each split and parameter. Holm's method limits the probability of any false positive
among all these tests to `FAMILYWISE_ERROR_RATE`.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from mcmcmc.diagnostics.sample_statistics import SplitEstimates
from mcmcmc.diagnostics.series import FloatArray
from mcmcmc.postprocess.bayes_factors import normalize_taxon_name
from mcmcmc.summary.parameters import ParameterSummary
from mcmcmc.summary.summary import Summary

FAMILYWISE_ERROR_RATE = 0.05
MIN_PROBABILITY = 0.05
"""A split or a model is compared if it has at least this probability in one of the two analyses."""


@dataclass(frozen=True)
class Contrast:
    """One quantity in a pair of `analyses`. `kind` is `split`, `model` (a discrete choice) or `parameter`.

    `values` are probabilities or means, and `error` is the Monte Carlo standard error of their difference. `shift` is
    a parameter's difference in posterior standard deviations, and `taxa` are one side of a split.
    """

    analyses: tuple[str, str]
    kind: str
    name: str
    values: tuple[float, float]
    error: float
    shift: float | None = None
    taxa: tuple[str, ...] = ()

    @property
    def p_value(self) -> float:
        """The two-sided p-value of the difference, by the normal approximation."""
        difference = abs(self.values[1] - self.values[0])
        return math.erfc(difference / self.error / math.sqrt(2)) if self.error else float(difference == 0)


def compute_contrasts(summaries: Mapping[str, Summary], ignored_columns: set[str]) -> list[Contrast]:
    """Return the contrasts between every pair of `summaries`, except for the parameters in `ignored_columns`.

    The summaries must have the same taxa, and be all rooted or all unrooted.
    """
    return [
        contrast
        for first, second in combinations(summaries, 2)
        for compare in (_compare_splits, _compare_parameters)
        for contrast in compare((first, second), (summaries[first], summaries[second]))
        if contrast.kind == "split" or contrast.name not in ignored_columns
    ]


def select_significant(contrasts: list[Contrast]) -> list[Contrast]:
    """Return the `contrasts` that are significant by Holm's method, with the largest differences first."""
    significant = []
    for rank, contrast in enumerate(sorted(contrasts, key=lambda contrast: contrast.p_value)):
        if contrast.p_value > FAMILYWISE_ERROR_RATE / (len(contrasts) - rank):
            break
        significant.append(contrast)
    return sorted(significant, key=lambda contrast: -abs(contrast.shift or contrast.values[1] - contrast.values[0]))


def _compare_splits(names: tuple[str, str], pair: tuple[Summary, Summary]) -> Iterator[Contrast]:
    sorted_names = sorted(map(normalize_taxon_name, pair[0].taxa))
    # For each analysis, the index of each of its taxa in the common order.
    taxon_orders = [
        np.searchsorted(sorted_names, [normalize_taxon_name(taxon) for taxon in summary.taxa]) for summary in pair
    ]
    # Each split once, as its sorted taxa in the common order. An unrooted split is the side without the first taxon.
    sides: dict[bytes, NDArray[np.intp]] = {}
    for summary, order in zip(pair, taxon_orders, strict=True):
        for row in np.flatnonzero(summary.splits.probability >= MIN_PROBABILITY).tolist():
            side = np.sort(order[summary.splits.list_side(row)])
            side = side if summary.posterior.rooted or side[0] else np.delete(np.arange(len(order)), side)
            sides[side.tobytes()] = side
    if not sides:
        return
    first, second = (
        _estimate_splits(summary, sides.values(), np.argsort(order))
        for summary, order in zip(pair, taxon_orders, strict=True)
    )
    errors = _compute_difference_errors(
        pair, np.array([first.probability, second.probability]), np.array([first.error, second.error])
    )
    for row, values in enumerate(zip(first.probability.tolist(), second.probability.tolist(), strict=True)):
        source = first if values[0] else second
        taxa = tuple(source.list_taxa(row))
        yield Contrast(names, "split", source.format_label(row, 6), values, float(errors[row]), taxa=taxa)


def _estimate_splits(
    summary: Summary, sides: Iterable[NDArray[np.intp]], taxon_indices: NDArray[np.intp]
) -> SplitEstimates:
    """Estimate the probabilities of `sides`, including any that `summary` never sampled.

    Each side is an array of indices into `taxon_indices`, which has the indices of the taxa in `summary`.
    """
    table = summary.statistics.history.table
    return summary.statistics.estimate_splits(np.array([table.find_split(taxon_indices[side]) for side in sides]))


def _compute_difference_errors(
    pair: tuple[Summary, Summary], probabilities: FloatArray, errors: FloatArray
) -> FloatArray:
    """Return the standard error of each event's difference. `probabilities` and `errors` are [analysis, event].

    Near 0 or 1 an estimate's standard error is too small, so its ESS is applied to the mean of the two probabilities.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        inverse_ess = errors**2 / (probabilities * (1 - probabilities))
    # An event that never varied in one analysis gets the smaller of its ESS in the other and that analysis' `min_ess`.
    fallback = np.fmax(inverse_ess[::-1], [[1 / summary.statistics.min_ess] for summary in pair])
    inverse_ess = np.where(np.isfinite(inverse_ess), inverse_ess, fallback)
    mean = probabilities.mean(axis=0)
    return np.asarray(np.sqrt(np.maximum(mean * (1 - mean) * inverse_ess.sum(axis=0), (errors**2).sum(axis=0))))


def _compare_parameters(names: tuple[str, str], pair: tuple[Summary, Summary]) -> Iterator[Contrast]:
    second_parameters = {parameter.name: parameter for parameter in pair[1].parameters}
    levels = [{column.name: column.levels for column in summary.statistics.columns} for summary in pair]
    for first in (parameter for parameter in pair[0].parameters if parameter.name in second_parameters):
        name, second = first.name, second_parameters[first.name]
        if levels[0][name]:
            yield from _compare_levels(names, pair, name)
        elif (standard_deviation := math.sqrt((first.variance + second.variance) / 2)) > 0:
            error = math.hypot(_estimate_mean_error(pair[0], first), _estimate_mean_error(pair[1], second))
            shift = (second.mean - first.mean) / standard_deviation
            yield Contrast(names, "parameter", name, (first.mean, second.mean), error, shift)


def _compare_levels(names: tuple[str, str], pair: tuple[Summary, Summary], name: str) -> Iterator[Contrast]:
    (first_levels, first), (second_levels, second) = (summary.statistics.discrete_estimates[name] for summary in pair)
    shared_levels = [level for level in first_levels if level in second_levels]
    rows = (
        [first_levels.index(level) for level in shared_levels],
        [second_levels.index(level) for level in shared_levels],
    )
    probabilities = np.array([first.probability[rows[0]], second.probability[rows[1]]])
    errors = _compute_difference_errors(pair, probabilities, np.array([first.error[rows[0]], second.error[rows[1]]]))
    for level, (first_probability, second_probability), error in zip(
        shared_levels, probabilities.T.tolist(), errors.tolist(), strict=True
    ):
        if max(first_probability, second_probability) >= MIN_PROBABILITY:
            yield Contrast(names, "model", f"{name} = {level}", (first_probability, second_probability), error)


def _estimate_mean_error(summary: Summary, parameter: ParameterSummary) -> float:
    """Return the standard error of the mean of `parameter`: the larger of those from its ESS and from the run means."""
    index = [column.name for column in summary.statistics.columns].index(parameter.name)
    means = np.array([run[:, index].mean() for run in summary.statistics.retained_values if len(run)])
    between_variance = means.var(ddof=1) / len(means) if len(means) > 1 else 0
    return math.sqrt(np.fmax(parameter.variance / parameter.ess_bulk, between_variance))
