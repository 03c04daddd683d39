"""The report's sections on prior sensitivity and model adequacy."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcmcmc.characters.names import format_name_list
from mcmcmc.postprocess.adequacy import (
    COMPOSITION,
    DIVERSITY,
    FREQUENCIES,
    MULTINOMIAL,
    TIME_LIMIT_REASON,
    PartitionAdequacy,
    PredictiveCheck,
)
from mcmcmc.postprocess.model_summary import ModelSummary
from mcmcmc.postprocess.sensitivity import (
    MIN_SAMPLES,
    POWERS,
    SENSITIVITY_THRESHOLD,
    MeanEstimate,
    PowerScalingResult,
    SensitiveQuantity,
    assess_prior_sensitivity,
)
from mcmcmc.postprocess.top_level_priors import BRANCH_PROPORTIONS, TREE_LENGTH
from mcmcmc.report.numbers import choose_decimals, round_for_json
from mcmcmc.run.job import SETTINGS_FILE
from mcmcmc.spec.analysis import SiteModel

if TYPE_CHECKING:
    from mcmcmc.store.reader import Store

Section = dict[str, Any]
_MAX_LISTED_QUANTITIES = 12
_PRIOR_OPTIONS = {TREE_LENGTH: "--branch-prior", BRANCH_PROPORTIONS: "--branch-prior", "clock_rate": "--clock-rate"}
# Keyed by the statistic, and by whether its observed value is above the mean of the replicates.
_FAILURE_DESCRIPTIONS = {
    (MULTINOMIAL, True): "Sites repeat the same patterns more than the model expects.",
    (MULTINOMIAL, False): "Sites have more varied patterns than the model expects.",
    (COMPOSITION, True): "The taxa differ in composition, and taxa of similar composition may be grouped wrongly.",
    (FREQUENCIES, True): "State frequencies differ from the model's.",
    (DIVERSITY, True): "Sites show more states than the model expects.",
    (DIVERSITY, False): "Sites show fewer states than the model expects, so it may underestimate multiple hits.",
}


def build_check_sections(store: "Store", summary: ModelSummary, whole_data: bool) -> dict[str, Section]:
    """The template context of each section, by name. It is empty for a run without data or samples.

    A section that cannot be computed has only `skip_reason`. With `whole_data`, adequacy is checked on all the data.
    """
    if store.analysis.prior_only or not summary.retained_count:
        return {}
    return {
        "sensitivity": _try_build_section(summary, lambda: _build_sensitivity_section(store, summary)),
        "adequacy": _try_build_section(summary, lambda: _build_adequacy_section(store, summary, whole_data)),
    }


def _try_build_section(summary: ModelSummary, build_section: Callable[[], Section]) -> Section:
    """The result of `build_section`, or a `skip_reason` if it raises or `summary` has too few samples."""
    if summary.retained_count < MIN_SAMPLES:
        return {
            "skip_reason": f"This needs {MIN_SAMPLES} samples after burn-in, and there are {summary.retained_count}."
        }
    try:
        return {"skip_reason": ""} | build_section()
    except Exception as error:
        # An error in an optional check must not prevent the report.
        return {
            "skip_reason": f"This check failed, but the other sections are unaffected. {type(error).__name__}: {error}"
        }


def _build_sensitivity_section(store: "Store", summary: ModelSummary) -> Section:
    assessment = assess_prior_sensitivity(summary, store.analysis)
    unassessed: dict[str, list[str]] = {}
    for prior in assessment.unassessed:
        unassessed.setdefault(prior.reason, []).append(prior.name)
    rows = [
        _build_prior_row(store, result)
        for result in sorted(assessment.results, key=lambda result: not result.sensitive_quantities)
    ]
    return {
        "sample_count": assessment.sample_count,
        "threshold": SENSITIVITY_THRESHOLD,
        "priors": rows,
        "influential_priors": format_name_list([row["name"] for row in rows if row["sensitive_rows"]], 8),
        "unassessed_priors": {reason: format_name_list(names, 12) for reason, names in unassessed.items()},
    }


def _build_prior_row(store: "Store", result: PowerScalingResult) -> Section:
    prior, weights_by_power = result.prior, list(zip(POWERS, result.weights, strict=True))
    parameters, probabilities = (
        [quantity for quantity in result.sensitive_quantities if quantity.is_probability == is_probability]
        for is_probability in (False, True)
    )
    listed_quantities = parameters[:_MAX_LISTED_QUANTITIES] + probabilities[:_MAX_LISTED_QUANTITIES]
    # One rerun is enough, and the weaker prior is the more informative one to try.
    unreliable_powers = [power for power, weights in weights_by_power if not weights.is_reliable]
    return {
        "name": prior.name,
        "distribution": str(prior.distribution),
        "weight_diagnostics": [
            (f"{weights.pareto_k:.2f}" if np.isfinite(weights.pareto_k) else "", weights.is_reliable)
            for _, weights in weights_by_power
        ],
        "sensitive_rows": list(map(_format_quantity_cells, listed_quantities)),
        "omitted_count": len(result.sensitive_quantities) - len(listed_quantities),
        "rerun": _build_rerun_commands(store, result, unreliable_powers[0]) if unreliable_powers else None,
    }


def _format_quantity_cells(quantity: SensitiveQuantity) -> list[str]:
    decimals = 3 if quantity.is_probability else max(0, choose_decimals(quantity.mean.error) - 1)

    def format_cell(estimate: MeanEstimate | None) -> str:
        return f"{estimate.mean:.{decimals}f} ± {estimate.error:.{decimals}f}" if estimate else "unreliable"

    weaker_prior_mean, stronger_prior_mean = quantity.scaled_means
    return [
        quantity.name,
        f"{quantity.sensitivity:.2f}",
        format_cell(weaker_prior_mean),
        format_cell(quantity.mean),
        format_cell(stronger_prior_mean),
    ]


def _build_rerun_commands(store: "Store", result: PowerScalingResult, power: float) -> Section:
    """Commands that repeat the job of `store` with the prior of `result` raised to `power`, and compare the two.

    They run from the job's original working directory. If that prior would be improper, `power` is moved toward 1.
    """
    while (prior := result.prior.raise_to_power(power)) is None:
        power = (1 + power) / 2
    arguments = shlex.split(store.origin.command)
    output_index = arguments.index("-o")
    output_directory, option = Path(arguments[output_index + 1]), _PRIOR_OPTIONS.get(result.prior.name)
    config_arguments = [str(output_directory / SETTINGS_FILE), option, str(prior)] if option else ["rerun.toml"]
    rerun_directory = (
        output_directory.with_name(f"{output_directory.name}-rerun")
        if output_directory.name
        else output_directory / "rerun"
    )
    rerun_command = shlex.join([*arguments[:output_index], "-o", str(rerun_directory), "--config", *config_arguments])
    compare_command = shlex.join(["mcmcmc", "compare", str(output_directory), str(rerun_directory)])
    return {
        "power": f"{power:.3g}",
        "prior": str(prior),
        "needs_file": not option,
        "commands": f"{rerun_command}\n{compare_command}",
    }


def _build_adequacy_section(store: "Store", summary: ModelSummary, whole_data: bool) -> Section:
    if store.status in ("running", "interrupted") and not whole_data:
        # An interrupted job may be killed within seconds.
        return {"skip_reason": "These checks run when the job ends. `mcmcmc report` with --whole-data runs them now."}
    partitions = summary.adequacy
    checked_partitions = [adequacy for adequacy in partitions if adequacy.checks]
    names_by_skip_reason: dict[str, list[str]] = {}
    for adequacy in (adequacy for adequacy in partitions if adequacy.skip_reason):
        names_by_skip_reason.setdefault(adequacy.skip_reason, []).append(adequacy.partition)
    outcomes = [
        check.outcome for adequacy in checked_partitions for check in adequacy.checks if check.outcome != "cannot vary"
    ]
    subsamples = [_describe_subsample(adequacy, len(summary.taxa)) for adequacy in checked_partitions]
    models = {partition.name: partition.model for partition in store.analysis.partitions}
    return {
        "replicate_count": len(checked_partitions[0].checks[0].replicates) if checked_partitions else 0,
        "is_partitioned": len(partitions) > 1,
        "partitions": [
            {
                "name": adequacy.partition,
                "subsample": subsample,
                "checks": [_build_check_row(check, models[adequacy.partition]) for check in adequacy.checks],
            }
            for adequacy, subsample in zip(checked_partitions, subsamples, strict=True)
        ],
        "check_count": len(outcomes),
        "failed_count": outcomes.count("fails"),
        "doubtful_count": outcomes.count("doubtful"),
        "skipped_partitions": {reason: format_name_list(names, 12) for reason, names in names_by_skip_reason.items()},
        "is_partial": not whole_data and (any(subsamples) or TIME_LIMIT_REASON in names_by_skip_reason),
    }


def _describe_subsample(adequacy: PartitionAdequacy, taxon_count: int) -> str:
    """How many of the `taxon_count` taxa, and of the sites, `adequacy` used. It is empty if it used all."""
    parts = [f"{adequacy.taxon_count:,} of the {taxon_count:,} taxa"] * (adequacy.taxon_count < taxon_count)
    return " and ".join(
        parts
        + [f"{adequacy.site_count:,} of the {adequacy.total_site_count:,} sites"]
        * (adequacy.site_count < adequacy.total_site_count)
    )


def _build_check_row(check: PredictiveCheck, model: SiteModel) -> Section:
    """The table row of `check` on a partition with this `model`. Positions are percentages of its plot's width."""
    values = np.append(check.replicates, check.observed)
    low, high = np.quantile(check.replicates, [0.025, 0.975])
    decimals = max(0, choose_decimals(float(high - low)) - 1) if high > low else 2
    is_variable = check.outcome != "cannot vary"
    *replicate_positions, observed_position = round_for_json(
        2 + 96 * (values - values.min()) / np.ptp(values) if is_variable else values * 0 + 50, 1
    )
    interpretation = (
        _FAILURE_DESCRIPTIONS.get((check.statistic, check.z_score > 0), "") if check.outcome == "fails" else ""
    )
    if interpretation and check.statistic == FREQUENCIES and not (model.frequencies.is_free or model.matrix_choice):
        interpretation += " The model fixes them, and +FO would sample them."
    return {
        "name": check.statistic,
        "outcome": check.outcome,
        "interpretation": interpretation
        + (f" The most deviant taxa: {format_name_list(check.failing_taxa, 5)}." if check.failing_taxa else ""),
        "cells": [
            f"{check.observed:.{decimals}f}",
            f"{low:.{decimals}f} to {high:.{decimals}f}",
            f"{check.z_score:+.1f}" if np.isfinite(check.z_score) else "",
            f"{'≤ ' * (check.tail_count == 0)}{check.p_value:.2f}" if is_variable else "",
        ],
        "replicate_positions": replicate_positions,
        "observed_position": observed_position,
    }
