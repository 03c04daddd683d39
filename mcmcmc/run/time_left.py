"""Estimates of the time until a job converges and, separately, until it reaches each of its limits."""

from math import isfinite

from mcmcmc.store.records import Progress


def update_time_left(
    progress: Progress,
    convergence_generation: int | None,
    generation_limit: int | None,
    generations_per_second: float,
    time_budget: float,
) -> None:
    """Set `progress.seconds_left` and `progress.seconds_to_limits`.

    `convergence_generation` is None if there is no estimate, and `generation_limit` if there is no limit. `time_budget`
    is the seconds of sampling that --max-time still allows, which is infinite without that option.
    """

    def estimate_seconds_until(generation: int) -> float:
        return max(0, generation - progress.generation) / generations_per_second

    progress.seconds_left = None if convergence_generation is None else estimate_seconds_until(convergence_generation)
    progress.seconds_to_limits = {"--max-time": max(0.0, time_budget)} if isfinite(time_budget) else {}
    if generation_limit is not None:
        progress.seconds_to_limits["--generations"] = estimate_seconds_until(generation_limit)
