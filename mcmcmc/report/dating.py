"""The report's section on time: the tree prior's curve, root-to-tip distances, calibrations and sampled ancestors."""

from typing import Any

import numpy as np

from mcmcmc.config.priors import make_scipy_distribution
from mcmcmc.config.time.defaults import TreeScales
from mcmcmc.config.time.description import has_calendar_dates
from mcmcmc.diagnostics.series import FloatArray, compute_psrf_and_ess
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.postprocess.calibrations import get_calibration_priors, sample_effective_priors
from mcmcmc.postprocess.curves import CurveSummary
from mcmcmc.postprocess.model_summary import ModelSummary
from mcmcmc.report.numbers import choose_decimals, round_for_json, round_significant
from mcmcmc.report.parameters import estimate_densities
from mcmcmc.spec.analysis import Analysis, Distribution, TimeModel
from mcmcmc.summary.dating import compute_ancestor_probabilities, describe_age, format_age_values, get_root_age
from mcmcmc.summary.summary import AgeSummary, Summary

_CURVE_POINT_COUNT = 100
_MIN_PRIOR_ESS = 100


def build_time_axis(summary: Summary) -> dict[str, Any]:
    """Return the time axis of the figures: dates if the tips have them, and otherwise ages."""
    time = summary.time
    if time is None:
        return {"present": None, "calendar": False, "title": "Age, in the units of the tree files"}
    date_title = "Year" if has_calendar_dates(time) else f"Date, in {time.unit}"
    title = f"Age, in {time.unit}" if time.present is None else date_title
    return {"present": time.present, "calendar": has_calendar_dates(time), "title": title}


def build_dating_section(summary: ModelSummary) -> dict[str, Any] | None:
    """Return the data of the section, or None if `summary` has no time model or no samples."""
    analysis, time, root = summary.analysis, summary.time, get_root_age(summary)
    if analysis is None or time is None or root is None:
        return None
    curve = summary.population
    return {
        "unit": time.unit,
        "root": describe_age(root, time),
        "population": curve and _build_curve_figure(curve, time),
        "cutoff": None if time.tree_prior.grid_scaling else time.tree_prior.times.get("size", [None])[-1],
        "rootToTip": _build_root_to_tip_figure(analysis),
        "calibrations": _build_calibration_table(summary, analysis),
        "ancestors": [
            (name, probability)
            for name, probability in compute_ancestor_probabilities(summary).items()
            if probability >= 0.005
        ],
    }


def _build_curve_figure(curve: CurveSummary, time: TimeModel) -> dict[str, Any]:
    spec = get_tree_prior(time.tree_prior.kind).curve
    assert spec is not None
    return {
        **{name: _round_to_six_digits(getattr(curve, name)) for name in ("ages", "median", "low", "high")},
        "name": spec.name,
        "title": spec.title,
        "axisLabel": spec.axis_label.format(unit=time.unit),
        "caption": spec.caption,
        "referenceValue": spec.reference_value,
    }


def _round_to_six_digits(values: FloatArray) -> list[float]:
    return [float(f"{value:.6g}") for value in values]


def _build_root_to_tip_figure(analysis: Analysis) -> dict[str, Any] | None:
    assert analysis.time is not None
    scales = TreeScales(analysis.alignment, analysis.time.tip_ages)
    if analysis.prior_only or (regression := scales.regression) is None:
        return None
    return {
        "taxa": [analysis.alignment.taxa[tip] for tip in regression.tips],
        "ages": _round_to_six_digits(scales.ages[regression.tips]),
        "distances": _round_to_six_digits(regression.distances),
        "rate": regression.rate,
        "atPresent": regression.present_distance,
        "correlation": regression.correlation,
    }


def _build_calibration_table(summary: Summary, analysis: Analysis) -> dict[str, Any] | None:
    columns = {column.name: index for index, column in enumerate(summary.posterior.columns)}
    stated_priors = {name: prior for name, prior in get_calibration_priors(analysis).items() if name in columns}
    # Tips that are dated to a month or a year are no calibrations, and would make the table too long.
    if analysis.time and analysis.time.present is not None:
        tip_columns = {f"age.{name}" for name in summary.taxa}
        stated_priors = {name: prior for name, prior in stated_priors.items() if name not in tip_columns}
    if not stated_priors:
        return None
    posterior_draws = {
        name: np.concatenate([run[:, columns[name]] for run in summary.statistics.retained_values])
        for name in stated_priors
    }
    effective_draws = posterior_draws if analysis.prior_only else sample_effective_priors(analysis)
    rows = [
        _build_calibration_row(name, prior, effective_draws.get(name), posterior_draws[name])
        for name, prior in stated_priors.items()
    ]
    return {
        "rows": rows,
        "hasEffective": bool(effective_draws),
        "anyImprecise": any(row["is_imprecise"] for row in rows),
    }


def _build_calibration_row(
    name: str, stated_prior: Distribution, effective_draws: FloatArray | None, posterior_draws: FloatArray
) -> dict[str, Any]:
    """Return the row of the age `name`: the median, central 95% and density of each of the three distributions."""

    def format_interval(quantiles: FloatArray) -> str:
        low, median, high = quantiles.tolist()
        return "{} ({} to {})".format(*format_age_values(AgeSummary(median, median, (low, high))))

    def build_curve(grid: FloatArray, density: FloatArray) -> dict[str, Any]:
        return {"x": round_for_json(grid, 2 + choose_decimals(float(np.ptp(grid)))), "y": round_significant(density)}

    prior, levels = make_scipy_distribution(stated_prior), [0.025, 0.5, 0.975]
    low, high = prior.ppf([0.0005, 0.99 if stated_prior.family != "uniform" else 1])
    grid = np.linspace(low - (high - low) / 50, high + (high - low) / 50, _CURVE_POINT_COUNT)
    row: dict[str, Any] = {
        "name": name,
        "prior": str(stated_prior),
        "cells": [format_interval(prior.ppf(levels))],
        "curves": [build_curve(grid, prior.pdf(grid))],
        "is_imprecise": effective_draws is not None
        and not compute_psrf_and_ess(effective_draws[None, None])[1, 0] >= _MIN_PRIOR_ESS,
    }
    for draws in (effective_draws, posterior_draws):
        row["cells"].append("\N{EN DASH}" if draws is None else format_interval(np.quantile(draws, levels)))
        if draws is None or not np.ptp(draws) > 0:
            row["curves"].append(None)
        else:
            grid, (density,) = estimate_densities([draws], _CURVE_POINT_COUNT)
            row["curves"].append(build_curve(grid, density))
    return row
