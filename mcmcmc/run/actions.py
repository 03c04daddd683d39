"""What a job does when a check finds its runs on different peaks, drifting, stalled or mixing slowly.

A search discards samples only if a run's log likelihood is clearly lower than another's. At similar log likelihoods,
both peaks may hold posterior mass, and discarding samples until the runs agree would hide one. An exploration discards
them too, but each run keeps a chain on its peak and can jump back to it. No action copies anything between runs.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from mcmcmc.diagnostics.burn_in import find_primary_column
from mcmcmc.diagnostics.failures import find_failures
from mcmcmc.diagnostics.sample_statistics import SampleStatistics
from mcmcmc.diagnostics.verdict import Criterion, Verdict
from mcmcmc.run.stages import make_exploring_stage, make_retuning_stage, make_search_stage
from mcmcmc.sampler.adaptation.stage import MAX_HEATING_BOOST, Stage
from mcmcmc.store.records import JobMetadata, Progress

MAX_SEARCH_COUNT = 3
"""Each search gives runs that cannot cross between peaks another chance to agree by coincidence."""
MAX_EXPLORATION_COUNT = 2
_MIN_STALLED_SHORTFALL = 8
_MIN_STALLED_RATIO = 0.75
"""Of a criterion's shortfall to that with half of the samples. It is 0.5 for runs that mix."""
_MIN_SAMPLING_RATIO = 15
"""Slow mixing justifies retuning if sampling is expected to last this many times as long as all adaptation so far."""
_FULL_WARMUP_ROUNDS = 300
"""Slow mixing justifies retuning only after fewer rounds of adaptation, as when costly rounds shortened warm-up."""
_AMPLE_ADAPTATION_ROUNDS = 1000
"""Longer adaptation has little more to learn about a stationary posterior."""


def choose_action(
    metadata: JobMetadata,
    progress: Progress,
    statistics: SampleStatistics,
    may_boost_heating: bool,
    may_explore: bool = False,
) -> Stage | None:
    """Return the stage to begin after the check that `progress` has just recorded of `statistics`, or None.

    `may_boost_heating` is false if the user has set `heat`. `may_explore` is true if the moves include `clade-redraw`,
    which can jump to the peaks that exploration finds.
    """
    verdict = Verdict.from_dict(progress.checks[-1]["verdict"])
    stage, generation = progress.stages[-1], progress.generation
    if verdict.is_target_met:
        return None
    findings = {failure.kind: failure.message for failure in find_failures(statistics)}
    # Peaks that do not hold back the target of `stop_on` leave a shortfall.
    peaks = findings.get("peaks") if verdict.shortfall is None else None
    search_count = sum(earlier.heated_chains == "restarted" for earlier in progress.stages)
    exploration_count = sum(earlier.heated_chains == "exploring" for earlier in progress.stages)
    discard_notice = f"At generation {generation:,}, the job discarded its {verdict.samples[0]:,} samples per run"
    if peaks and metadata.chains > 1 and search_count < MAX_SEARCH_COUNT and (gap := _find_likelihood_gap(statistics)):
        notice = (
            f"{discard_notice} and returned to warm-up, with the heated chains at new starting points. {peaks} The "
            f"runs' mean log likelihoods differed by {gap:.1f}. A peak that the runs abandon is assumed to have "
            "negligible probability."
        )
        return make_search_stage(progress.stages, generation, metadata.swap_interval, notice)
    if peaks and metadata.chains > 1 and may_explore and exploration_count < MAX_EXPLORATION_COUNT:
        notice = f"{discard_notice} and returned to warm-up, to learn to jump between peaks. {peaks}"
        return make_exploring_stage(stage, generation, metadata.swap_interval, notice)

    sampled_length, adapted_length = generation - stage.warmup_end, sum(earlier.length for earlier in progress.stages)
    # An action gets as long to show its effect as the job had sampled by its end.
    if sampled_length < 2 * (stage.end - stage.warmup_end):
        return None
    ample_length = _AMPLE_ADAPTATION_ROUNDS * metadata.swap_interval

    def retune(change: str, reason: str) -> Stage:
        notice = f"At generation {generation:,}, the job began to {change}, and kept its samples. {reason}"
        return make_retuning_stage(stage, generation, min(adapted_length, ample_length), metadata.swap_interval, notice)

    barrier = peaks or _describe_stalled_tree(progress.checks, stage.warmup_end)
    if barrier and may_boost_heating and metadata.chains > 1 and stage.heating_boost < MAX_HEATING_BOOST:
        return replace(retune("use more heating and retune its moves", barrier), heating_boost=stage.heating_boost + 1)
    if "drifting" in findings:
        return retune("retune its moves", findings["drifting"])
    if peaks and adapted_length < ample_length:
        return retune("retune its moves", peaks)
    is_slow = sampled_length * (verdict.shortfall or 0) >= _MIN_SAMPLING_RATIO * adapted_length
    # A time tree's regrafts seldom cross to a peak that warm-up did not see, and its splits then have large errors.
    max_length = _FULL_WARMUP_ROUNDS * metadata.swap_interval
    if metadata.rooted and _is_limited_by_one_split(verdict):
        max_length = ample_length
    elif not metadata.rooted and _is_limited_by_tree(verdict):
        # An unrooted tree's proposals gain too little from a longer warm-up to repay its heated chains.
        return None
    if is_slow and adapted_length < max_length:
        return retune("retune its moves", "The runs were mixing slowly.")
    return None


def _is_limited_by_one_split(verdict: Verdict) -> bool:
    """Return whether the largest standard error of a split is further from its threshold than the ASDSF is."""
    ratios = {item.name: (item.value or 0) / item.threshold for item in verdict.criteria if item.at_most}
    return ratios.get("split_error", 0) > ratios.get("asdsf", 0)


def _is_limited_by_tree(verdict: Verdict) -> bool:
    """Return whether a criterion of the tree needs more samples than any effective sample size of a parameter."""
    criteria = [item for item in verdict.required_criteria if item.value and (item.is_topological or not item.at_most)]
    return bool(criteria) and max(criteria, key=lambda item: _compute_shortfall(item, item.threshold)).is_topological


def _compute_shortfall(criterion: Criterion, target: float) -> float:
    """Return the factor by which the runs must lengthen for the value of `criterion` to reach `target`.

    Squared errors are inversely proportional to the run length, and an ESS is proportional to it.
    """
    return float(((criterion.value or 0) / target) ** (2 if criterion.at_most else -1))


def _find_likelihood_gap(statistics: SampleStatistics) -> float | None:
    """Return the range of the runs' mean log likelihoods, or None unless it exceeds their mean standard deviation."""
    draws = statistics.thinned_draws[find_primary_column(statistics.continuous_names)]
    gap = float(np.ptp(draws.mean(axis=1)))
    return gap if gap > draws.std(axis=1).mean() else None


def _describe_stalled_tree(checks: list[dict[str, Any]], warmup_end: int) -> str | None:
    """Describe a criterion of the tree that is far from its threshold and barely improved as the samples doubled."""
    max_earlier_generation = (checks[-1]["generation"] + warmup_end) / 2
    earlier_checks = [check for check in checks if check["generation"] <= max_earlier_generation]
    if not earlier_checks:
        return None
    earlier_values = {criterion["name"]: criterion["value"] for criterion in earlier_checks[-1]["verdict"]["criteria"]}
    for criterion in Verdict.from_dict(checks[-1]["verdict"]).required_criteria:
        value, earlier_value = criterion.value, earlier_values.get(criterion.name)
        if criterion.is_topological and value and earlier_value:
            shortfall = _compute_shortfall(criterion, criterion.threshold)
            ratio = _compute_shortfall(criterion, earlier_value)
            if shortfall >= _MIN_STALLED_SHORTFALL and ratio >= _MIN_STALLED_RATIO:
                return f"Doubling the samples had barely improved this criterion: {criterion.label}."
    return None
