"""The lengths and windows of the stages of adaptation that can follow a job's first. All start and end on a round."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

from mcmcmc.sampler.adaptation.stage import EXPLORING_WINDOW_COUNT, WARMUP_WINDOW_COUNT, Stage

_EXTENSION_WINDOW_COUNT = 4
_RETUNING_WINDOW_COUNT = 12
_EXPLORING_WINDOW_ROUNDS = 10


def _compute_window_length(length: int, window_count: int, round_length: int) -> int:
    """Divide `length` generations by `window_count`, and round up to two or more rounds, so that every pair swaps."""
    return round_length * max(ceil(length / (window_count * round_length)), 2)


def extend_warmup(stage: Stage, round_length: int) -> Stage:
    """Return the stage that continues the warm-up of `stage`. Its windows grow in proportion to the warm-up so far."""
    window_length = _compute_window_length(stage.end - stage.warmup_start, WARMUP_WINDOW_COUNT, round_length)
    end = stage.end + _EXTENSION_WINDOW_COUNT * window_length
    stage = replace(stage, heated_chains="idle" if stage.heated_chains == "idle" else "active", notice="")
    return replace(stage, start=stage.end, end=end, window_length=window_length, warmup_end=end)


def make_search_stage(stages: Sequence[Stage], start: int, round_length: int, notice: str) -> Stage:
    """Return a warm-up from `start` with new starts for the heated chains. It is as long as the first in `stages`."""
    first_warmup = max(stage.warmup_end for stage in stages if stage.warmup_start == 0)
    window_length = _compute_window_length(first_warmup, WARMUP_WINDOW_COUNT, round_length)
    end = start + WARMUP_WINDOW_COUNT * window_length
    return Stage(start, end, window_length, start, end, "restarted", stages[-1].heating_boost, notice)


def make_retuning_stage(
    stage: Stage,
    start: int,
    length: int,
    round_length: int,
    notice: str = "",
    window_count: int = _RETUNING_WINDOW_COUNT,
) -> Stage:
    """Return a stage after `stage` that keeps the samples. It lasts at least `length` generations from `start`."""
    window_length = _compute_window_length(length, window_count, round_length)
    end = start + window_count * window_length
    return replace(stage, start=start, end=end, window_length=window_length, heated_chains="active", notice=notice)


def make_exploring_stage(stage: Stage, start: int, round_length: int, notice: str) -> Stage:
    """Return a warm-up from `start`, after `stage`, in which the heated chains repeatedly get new trees."""
    window_length = _EXPLORING_WINDOW_ROUNDS * round_length
    end = start + EXPLORING_WINDOW_COUNT * window_length
    return Stage(start, end, window_length, start, end, "exploring", stage.heating_boost, notice)
