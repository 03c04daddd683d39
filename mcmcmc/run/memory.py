"""Estimates of a rank's peak resident memory. `python -m analysis peak-memory` compares them with measurements."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcmcmc.config.settings import Settings
    from mcmcmc.sampler.plan import Plan

PROCESS_BYTES = 245_000_000
"""Python, the libraries and the compiled code."""
_CHAIN_BYTES, _PARTITION_BYTES, _MOVE_BYTES = 20_000, 23_000, 3_000
"""The Python objects of one chain, and of each of its partitions and moves."""
_SWEEP_BLOCK_BYTES = 2_000
"""The fields that a block of `partition-sweep` has in addition to those of a move."""
_MAPPER_BYTES, _MAPPER_BRANCH_BYTES = 20_000, 192
"""One partition's mutation mapper for 4 states and 4 rate categories: its fixed size, and its size per branch."""
_CELL_BYTES = 6
"""Bytes per alignment cell, over its copies: as read, as site patterns, as parsimony sets and for the store."""
_VALUE_COPIES = 4
"""The peak number of copies in memory of the sampled parameter values."""
_OUTBREAK_SPLIT_BYTES = 160_000_000
"""The records of splits, where nearly every sampled tree has new ones."""
_TYPICAL_SAMPLES_PER_RUN = 2_000
_MAX_WARMUP_SAMPLES_PER_RUN = 128
"""The most samples that `WarmupSamples` holds of one run, which are from the last third of its rounds."""


def _estimate_trace_bytes(plan: "Plan", warmup_generations: int) -> int:
    """Return the bytes of one run's warm-up trace, in a job that runs `warmup_generations` generations of warm-up.

    The whole trace is resident from the start. Fits and checkpoints copy the later half of its recorded rows twice.
    """
    from mcmcmc.moves.parameters.sweep_targets import SweepTarget

    targets = [move.target for move in plan.schedule]
    coordinates = {index for target in targets for index in target.coordinates}
    if sweep := next((target.sweep for target in targets if isinstance(target, SweepTarget)), None):
        coordinates.update(sweep.multiplier_coordinates)
    row_count = (plan.warmup + warmup_generations) // plan.swap_interval
    return 8 * row_count * plan.chains * (2 + len(coordinates))


def estimate_chain_bytes(
    plan: "Plan", run_count: int, chain_count: int, shard_index: int, shard_count: int, generations: int | None
) -> int:
    """Return the bytes for `chain_count` chains in each of `run_count` runs, on shard `shard_index` of `shard_count`.

    A job with a limit of `generations` may stop before it fills the warm-up trace or makes a float64 self-check.
    """
    from mcmcmc.moves.move import MAPPED_SUBCHAIN
    from mcmcmc.moves.parameters.sweep_targets import SweepTarget

    warmup_generations = min(generations or plan.warmup, plan.warmup)
    array_bytes = plan.estimate_bytes(
        run_count * chain_count, shard_index, shard_count, warmup_generations >= plan.warmup // 2
    )
    object_bytes = _CHAIN_BYTES + _PARTITION_BYTES * len(plan.pattern_counts) / shard_count
    is_dense = not plan.sparse_sweep_count
    if is_dense and any(move.target.subchain == MAPPED_SUBCHAIN for move in plan.schedule):
        object_bytes += len(plan.pattern_counts) * (_MAPPER_BYTES + _MAPPER_BRANCH_BYTES * plan.branch_count)
    # Every rank holds the tuning and the trace of all the chains of its runs.
    fitted_sizes = [len(move.target.coordinates) for move in plan.schedule if move.spec.is_fitted]
    move_bytes = _MOVE_BYTES * len(plan.schedule) + 16 * sum(size**2 for size in fitted_sizes)
    move_bytes += _SWEEP_BLOCK_BYTES * sum(isinstance(move.target, SweepTarget) for move in plan.schedule)
    run_bytes = chain_count * object_bytes + plan.chains * move_bytes + _estimate_trace_bytes(plan, warmup_generations)
    cell_count = is_dense * plan.taxon_count * sum(plan.pattern_counts)
    return int(array_bytes + run_count * run_bytes + _CELL_BYTES * cell_count)


def estimate_sample_bytes(plan: "Plan", settings: "Settings") -> int:
    """Return the bytes that rank 0 needs for the samples, assuming a typical length if the job stops at convergence."""
    from mcmcmc.run.schedule import compute_sample_cap

    sample_count = compute_sample_cap(plan.taxon_count, settings.runs, settings.precision)
    if settings.generations:
        sample_count = min(sample_count, max(settings.generations - plan.warmup, 0) // plan.swap_interval)
    if settings.auto_stop:
        sample_count = min(sample_count, _TYPICAL_SAMPLES_PER_RUN)
    warmup_round_count = min(settings.generations or plan.warmup, plan.warmup) // plan.swap_interval
    sample_count = max(sample_count, min(warmup_round_count // 3, _MAX_WARMUP_SAMPLES_PER_RUN))
    sample_bytes = 8 * (_VALUE_COPIES * len(plan.columns) + plan.branch_count)
    return settings.runs * sample_count * sample_bytes + _OUTBREAK_SPLIT_BYTES * bool(plan.sparse_sweep_count)
