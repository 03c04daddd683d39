"""The table of parameters, and each parameter's traces, densities and autocorrelation."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmcmc.config.parameters import COLUMN_DESCRIPTIONS
from mcmcmc.config.priors import make_marginal_density
from mcmcmc.config.time.values import get_parameter_specs
from mcmcmc.diagnostics.series import FloatArray, is_constant, select_spaced_indices
from mcmcmc.diagnostics.stopping_rule import MAX_PSRF, MIN_ESS
from mcmcmc.report.numbers import choose_decimals, round_for_json, round_significant
from mcmcmc.spec.analysis import Analysis
from mcmcmc.summary.parameters import ParameterSummary
from mcmcmc.summary.summary import Summary
from mcmcmc.summary.tables import format_parameter_cells

_MAX_TRACE_POINTS = 1000
_MAX_CURVE_POINTS = 100
_MAX_TOTAL_POINTS = 400_000
_MIN_TRACE_POINTS = 20
_MAX_PLOTTED_LEVELS = 10

_DESCRIPTIONS = {
    "log_likelihood": "Log probability of the data, given the tree and the model",
    "log_prior": "Log prior density of the tree and the parameters",
    "log_posterior": "Log likelihood plus log prior",
    "tree_length": "Sum of the branch lengths",
    "root_age": "Age of the root",
    "clock_rate": "Substitutions per site and unit of time",
    "age": "Age of this tip, or of this clade's most recent common ancestor",
    "mean_rate": "Substitutions per site and unit of time, averaged over the whole tree",
    "rate_variation": "Coefficient of variation of the branches' rates: near 0, a strict clock is adequate",
    "group_size": "Coalescences in this group of the skyline",
    **{name: spec.description for name, spec in get_parameter_specs().items()},
    "sampled_ancestors": "Fossils that are direct ancestors of other taxa",
    **COLUMN_DESCRIPTIONS,
}


def _describe_parameter(name: str) -> str:
    """The description of the column `name`, ignoring a suffix such as `.partition` or `_3`."""
    return _DESCRIPTIONS.get(re.sub(r"_[0-9]+$", "", name.partition(".")[0]), "")


def build_parameter_rows(summary: Summary) -> list[dict[str, Any]]:
    """The rows of the parameter table. Each cell is its text and whether it fails its threshold."""
    rows, discrete_names = [], {column.name for column in summary.posterior.columns if column.levels}
    for row in summary.parameters:
        mean, median, low, high, *diagnostics = format_parameter_cells(row)
        failures = (row.ess_bulk < MIN_ESS, row.ess_tail < MIN_ESS, row.psrf > MAX_PSRF)
        cells = [(text, False) for text in (mean, median, f"{low} to {high}")]
        if row.name in discrete_names:
            mode = max(row.probabilities, key=lambda level: row.probabilities[level][0])
            cells = [("", False), ("", False), (f"most probable: {mode} ({row.probabilities[mode][0]:.2f})", False)]
        cells += [
            (text, has_failed and row.kind == "continuous")
            for text, has_failed in zip(diagnostics, failures, strict=True)
        ]
        rows.append({"name": row.name, "description": _describe_parameter(row.name), "cells": cells})
    return rows


def build_parameter_figures(summary: Summary, analysis: Analysis | None) -> dict[str, Any]:
    """The data from which parameters.js draws each parameter's figures. Priors are drawn if `analysis` is given.

    The number of points falls as the number of parameters grows, to limit the size of the page.
    """
    runs, rows = summary.posterior.runs, summary.parameters
    trace_point_count = max(
        _MIN_TRACE_POINTS, min(_MAX_TRACE_POINTS, _MAX_TOTAL_POINTS // max(1, len(rows) * len(runs)))
    )
    curve_point_count = min(_MAX_CURVE_POINTS, trace_point_count)
    trace_indices = [select_spaced_indices(len(run.values), trace_point_count) for run in runs]
    columns = {column.name: index for index, column in enumerate(summary.posterior.columns)}
    figures = []
    for row in rows:
        column = columns[row.name]
        column_values = (np.ascontiguousarray(run[:, column]) for run in summary.statistics.retained_values)
        finite_values = [values[np.isfinite(values)] for values in column_values]
        pooled = np.concatenate(finite_values)
        decimals = 1 + choose_decimals(row.hpd95[1] - row.hpd95[0])
        figure = {
            "name": row.name,
            "description": _describe_parameter(row.name),
            "traces": [
                round_for_json(run.values[indices, column], decimals)
                for run, indices in zip(runs, trace_indices, strict=True)
            ],
            "range": [pooled.min(), pooled.max()] if len(pooled) and not is_constant(pooled) else None,
            "hpd": round_for_json(row.hpd95, decimals),
            "autocorrelation": _build_autocorrelation_figure(summary, column, row, curve_point_count),
        }
        if row.kind == "discrete":
            values = np.unique(pooled)
            frequencies = [
                np.bincount(np.searchsorted(values, run), minlength=len(values)) / max(1, len(run))
                for run in finite_values
            ]
            figure["bars"] = {"x": values.tolist(), "runs": round_for_json(frequencies)}
            if levels := summary.posterior.columns[column].levels:
                plotted_indices = np.argsort(-np.sum(frequencies, axis=0), kind="stable")[:_MAX_PLOTTED_LEVELS]
                figure["bars"] = {
                    "x": [levels[int(code)] for code in values[plotted_indices]],
                    "runs": round_for_json(np.array(frequencies)[:, plotted_indices]),
                }
        elif figure["range"]:
            grid, curves = estimate_densities(finite_values, curve_point_count)
            prior = make_marginal_density(analysis, row.name) if analysis else None
            figure["density"] = {
                "x": round_for_json(grid, decimals + 1),
                "runs": round_significant(curves),
                "prior": round_significant(prior(grid)) if prior else None,
            }
        figures.append(figure)
    min_ess_index = min(range(len(rows)), key=lambda index: np.nan_to_num(rows[index].ess_bulk, nan=np.inf), default=0)
    return {
        "generations": [run.generations[indices].tolist() for run, indices in zip(runs, trace_indices, strict=True)],
        "figures": figures,
        "initialIndex": min_ess_index if rows and rows[min_ess_index].ess_bulk < MIN_ESS else 0,
    }


def estimate_densities(runs: Sequence[FloatArray], point_count: int) -> tuple[FloatArray, FloatArray]:
    """A grid of `point_count` values, and the Gaussian kernel density of each of `runs` on it, as [run, point].

    Kernels are reflected at the ends, so that a density that is high at a bound does not appear to fall there.
    """
    pooled = np.sort(np.concatenate(runs))
    low, high = _get_central_interval(pooled, 0.0005)
    if high - low <= 1e-12 * abs(high):
        low, high = pooled[0], pooled[-1]
    bin_width = (high - low) / point_count
    bins = np.arange(point_count)
    distances = np.abs([bins[:, None] - centers for centers in (bins, -1 - bins, 2 * point_count - 1 - bins)])
    curves = np.full((len(runs), point_count), np.nan)
    for density, run in zip(curves, map(np.sort, runs), strict=True):
        if len(run):
            # Silverman's bandwidth, in bins. The interquartile range prevents oversmoothing of a long-tailed density.
            spread = min(run.std(), np.ptp(_get_central_interval(run, 0.25)) / 1.34)
            bandwidth = max(0.7, 0.9 * spread * len(run) ** -0.2 / bin_width)
            kernel = np.exp(-0.5 * (np.arange(2 * point_count) / bandwidth) ** 2)[distances].sum(axis=0)
            counts = np.bincount(
                np.minimum((run[(low <= run) & (run <= high)] - low) / bin_width, point_count - 1).astype(np.intp),
                minlength=point_count,
            )
            density[:] = (kernel / kernel.sum(axis=0)) @ counts / (len(run) * bin_width)
    return low + bin_width * (bins + 0.5), curves


def _get_central_interval(sorted_values: FloatArray, tail_proportion: float) -> tuple[float, float]:
    """The limits of `sorted_values` without `tail_proportion` of them at each end. `np.quantile` is much slower."""
    tail_count = int(tail_proportion * len(sorted_values))
    return sorted_values[tail_count], sorted_values[-1 - tail_count]


def _build_autocorrelation_figure(
    summary: Summary, column: int, row: ParameterSummary, point_count: int
) -> dict[str, Any]:
    """Each run's autocorrelation of `column` at `point_count` lags, up to five times its autocorrelation time."""
    max_sample_count = max(map(len, summary.statistics.retained_values))
    autocorrelation_time = summary.retained_count / row.ess_bulk if row.ess_bulk > 0 else 1
    lag_count = int(min(max(30, 5 * autocorrelation_time), max_sample_count // 2 + 1))
    lags = select_spaced_indices(lag_count, point_count)
    return {
        "lags": lags.tolist(),
        "runs": round_for_json(summary.compute_autocorrelation(column, lag_count)[:, lags], 3),
    }
