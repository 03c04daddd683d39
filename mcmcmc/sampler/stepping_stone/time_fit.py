"""Fit the reference distribution of a time tree."""

import math

import numpy as np

from mcmcmc.jit.arrays import Floats, Floats2, Floats3, Indices
from mcmcmc.models.parameters import ParameterLayout
from mcmcmc.models.state import State
from mcmcmc.models.time.build import count_coalescence_groups, get_time_model
from mcmcmc.sampler.stepping_stone.prior_mass import compute_log_prior_mass
from mcmcmc.sampler.stepping_stone.reference_fit import FittedArrays, fit_topology, make_topology_fields
from mcmcmc.sampler.stepping_stone.time_reference import (
    CHILD_KEY,
    CONSTRAINT_INDEX,
    COORDINATE,
    IS_BOUNDED,
    KEY,
    LENGTH,
    LOG_CLOCK_RATE,
    PRIOR_SCORE,
    PRIOR_VARIANCE,
    TimeTreeIndex,
    TimeTreeReference,
    compute_log_time_tree_ratio,
    draw_time_tree,
    tabulate_time_tree,
)
from mcmcmc.spec.analysis import Analysis
from mcmcmc.tree.split_keys import EMPTY, make_taxon_keys

_PSEUDOCOUNT = 5
"""The weight, in samples, with which a slope or a Poisson likelihood is shrunk toward 0."""
_SKEW_PSEUDOCOUNT = 30
_MAX_RARE_COUNT = 3
"""The clades with at most this many samples stand in for the unseen ones."""
_UNIFORM_LOGIT_VARIANCE = math.pi**2 / 3
_MIN_SHAPE = 0.7
"""With a smaller shape of a beta variable, a drawn age would too often round to its bound."""


class TimeTreeFitter:
    """The `TreeFitter` of a time tree. `tabulate_time_tree` describes its tables."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._time = analysis, get_time_model(analysis)
        self._taxon_count, layout = len(analysis.alignment.taxa), ParameterLayout(analysis.parameters)
        parameters = [parameter for parameter in self._time.parameters if parameter.is_free]
        # The key of one more taxon is that of the clade of all the others.
        self._first_keys, self._node_count = make_taxon_keys(self._taxon_count + 1), 2 * self._taxon_count + 2
        self._index = TimeTreeIndex(
            parameters=np.array([analysis.free_parameters.index(parameter) for parameter in parameters], np.int32),
            coordinates=np.array(
                [index for parameter in parameters for index in layout.coordinates[parameter.name]], np.int32
            ),
            has_free_clock_rate=self._time.clock_rate.is_free,
            node_keys=np.pad(self._first_keys[1:], (0, self._node_count - self._taxon_count)),
            min_ages=np.zeros(self._node_count),
        )
        self.table_shape = (2 * self._taxon_count - 1 + len(self._index.coordinates), PRIOR_VARIANCE + 1)

    def tabulate_state(self, state: State) -> Floats2:
        table = np.zeros(self.table_shape)
        tabulate_time_tree(self._index, state.time_trees[0], table)
        return table

    def fit_arrays(self, tables: Floats3) -> FittedArrays:
        node_rows, parameter_rows = (
            rows.reshape(-1, tables.shape[2]) for rows in np.split(tables, [2 * self._taxon_count - 1], axis=1)
        )
        arrays, clades = fit_topology(node_rows[:, KEY], node_rows[:, CHILD_KEY], self._first_keys)
        counts, clade_count = np.bincount(clades)[clades], len(arrays["keys"])
        constraint_indices = np.zeros(clade_count, np.int32)
        constraint_indices[clades] = node_rows[:, CONSTRAINT_INDEX]
        is_rare = counts <= _MAX_RARE_COUNT
        node_rows = np.vstack([node_rows, node_rows[is_rare]])
        clades = np.append(clades, np.full(is_rare.sum(), clade_count - 1, np.int32))
        coordinate_count, group_count = len(self._index.coordinates), count_coalescence_groups(self._time)
        coordinates = np.tile(np.arange(coordinate_count, dtype=np.int32), len(tables))
        grouping_count = math.comb(self._taxon_count - 2, group_count - 1) if group_count else 1
        return arrays | {
            "parameter_regressions": _fit_regressions(parameter_rows, coordinates, coordinate_count),
            "age_regressions": _fit_regressions(node_rows, clades, clade_count),
            "poisson_likelihoods": _fit_poisson_likelihoods(
                node_rows, clades, clade_count, self._analysis.alignment.total_site_count
            ),
            "constraint_indices": constraint_indices,
            "log_constant": np.array(compute_log_prior_mass(self._analysis) - math.log(grouping_count)),
        }

    def make_tree_reference(self, arrays: FittedArrays) -> TimeTreeReference:
        node_count = self._node_count
        return TimeTreeReference(
            **make_topology_fields(arrays, self._taxon_count),
            index=self._index,
            parameter_regressions=arrays["parameter_regressions"],
            age_regressions=arrays["age_regressions"],
            poisson_likelihoods=arrays["poisson_likelihoods"],
            constraint_indices=arrays["constraint_indices"],
            log_constant=float(arrays["log_constant"]),
            node_clades=np.zeros(node_count, np.int32),
            node_terms=np.zeros(node_count),
            is_unsupported=np.zeros(node_count, np.bool_),
            is_changed=np.zeros(node_count, np.bool_),
            cached_coordinates=np.full(len(self._index.coordinates), np.nan),
            cached_parents=np.full(node_count, EMPTY, np.int32),
            cached_keys=np.full(node_count, EMPTY, np.int64),
            cached_ages=np.zeros(node_count),
            cached_min_ages=np.zeros(node_count),
            cached_log_rates=np.zeros(node_count),
            compute_log_ratio=compute_log_time_tree_ratio,
            draw_tree=draw_time_tree,
        )


def _average_by_group(values: Floats, groups: Indices, group_count: int, weights: Floats | None = None) -> Floats:
    """Return the weighted mean of the `values` in each of the `groups`, or 0 if a group has no weight."""
    weights = np.ones(len(values)) if weights is None else weights
    totals = np.bincount(groups, weights, group_count)
    return np.asarray(np.bincount(groups, weights * values, group_count) / np.where(totals > 0, totals, 1))


def _fit_regressions(rows: Floats2, groups: Indices, group_count: int) -> Floats2:
    """Fit the regression of the coordinate to the table `rows` of each of the `groups`, and return [group, column].

    The slopes are ridge estimates. The shapes of the beta variable match the variance and the third moment of the
    residuals, since the log of a gamma variable with the variance v has a third central moment near -v ** 2.
    """
    from scipy.special import betaln, digamma

    def average(values: Floats) -> Floats:
        return _average_by_group(values, groups, group_count)

    counts, columns = np.bincount(groups, minlength=group_count), rows[:, COORDINATE : LOG_CLOCK_RATE + 1].T
    means = np.array([average(column) for column in columns])
    deviations = columns - means[:, groups]
    # [group, coordinate or predictor, predictor]
    covariances = np.array([[average(first * second) for second in deviations[1:]] for first in deviations])
    covariances = covariances.transpose(2, 0, 1)
    diagonal_factors = 1 + np.eye(2) * (2 * _PSEUDOCOUNT / np.maximum(counts, 1))[:, None, None]
    # The constant term gives a predictor that never varies the slope 0.
    slopes = np.linalg.solve(covariances[:, 1:] * diagonal_factors + 1e-9 * np.eye(2), covariances[:, 0, :, None])
    slopes = slopes[:, :, 0].T
    residuals = deviations[0] - (slopes[:, groups] * deviations[1:]).sum(axis=0)

    # The weight of the default variance vanishes quickly, since it would swamp that of a well-determined coordinate.
    default_weights = _PSEUDOCOUNT**2 / (_PSEUDOCOUNT + counts)
    variances = (counts * average(residuals**2) + default_weights * _UNIFORM_LOGIT_VARIANCE) / (
        counts + default_weights
    )
    # The balance is (alpha - beta) / (alpha + beta). By default, a position in an interval has a beta distribution.
    default_balances = np.tanh(means[0] / 2) * average(rows[:, IS_BOUNDED])
    balances = (counts * average(residuals**3) / variances + _SKEW_PSEUDOCOUNT * default_balances) / (
        counts * variances + _SKEW_PSEUDOCOUNT
    )
    log_gamma_variances = variances * (1 + np.outer([-1, 1], balances.clip(-0.95, 0.95))) / 2
    # This inverts 1 / shape + 0.645 / shape ** 2, which approximates the trigamma function.
    alphas, betas = np.maximum((1 + np.sqrt(1 + 2.58 * log_gamma_variances)) / (2 * log_gamma_variances), _MIN_SHAPE)
    intercepts = means[0] - (slopes * means[1:]).sum(axis=0) - digamma(alphas) + digamma(betas)
    return np.column_stack([intercepts, *slopes, alphas, betas, -betaln(alphas, betas)])


def _fit_poisson_likelihoods(rows: Floats2, clades: Indices, clade_count: int, site_count: int) -> Floats2:
    """Fit a Poisson likelihood to the table `rows` of each of the `clades`, and return [clade, SUBSTITUTIONS or SITES].

    Score matching (Hyvärinen 2005) is linear in these two numbers, and allows for each sample's own prior. A sample has
    less weight the narrower that prior is. A branch has at most the information of `site_count` sites.
    """
    weights = rows[:, PRIOR_VARIANCE] / (1 + rows[:, PRIOR_VARIANCE])

    def average(values: Floats) -> Floats:
        return _average_by_group(values, clades, clade_count, weights)

    lengths, scores = rows[:, LENGTH], rows[:, PRIOR_SCORE]
    mean_lengths, counts = average(lengths), np.bincount(clades, minlength=clade_count)
    deviations = lengths - mean_lengths[clades]
    sites = np.clip((average(scores * deviations) + mean_lengths) / (average(deviations**2) + 1e-30), 0, site_count)
    substitutions = np.maximum(sites * mean_lengths - average(scores), 0) * (mean_lengths > 0)
    return np.asarray(np.column_stack([substitutions, sites]) * (counts / (counts + _PSEUDOCOUNT))[:, None])
