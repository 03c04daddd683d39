"""Convert a run's checkpoint from an earlier release to the only form that the sampler reads.

A checkpoint is recognized by its keys, not by the store's format, because a store can be rewritten around an
unchanged checkpoint. The differences from the present form are these:

- Up to 0.3.0, warm-up was a single stage of the planned length.
- Up to 0.2.1, the tuning was one array `move.NAME.FIELD` for each move and field, and `trace` began at round 0.
- Release 0.1.0 had no split statistics, no adapted move weights and no `moves` digest.
- Any release may have had other moves for the same analysis.
"""

import numpy as np

from mcmcmc.sampler.adaptation.proposal_adapter import make_initial_adapter_checkpoint
from mcmcmc.sampler.adaptation.stage import make_first_stage
from mcmcmc.sampler.adaptation.tuning import fit_blocks, make_temperature_levels
from mcmcmc.sampler.build import StateBuilder
from mcmcmc.sampler.ensemble import pack_stage
from mcmcmc.sampler.plan import Plan
from mcmcmc.sampler.tuning_checkpoint import TUNING_FIELDS, compute_move_digest, pack_tuning, unpack_tuning
from mcmcmc.spec.analysis import Analysis
from mcmcmc.store.migration.sweep_tuning import simulate_trace
from mcmcmc.store.records import Checkpoint


def migrate_checkpoint(checkpoint: Checkpoint, analysis: Analysis, plan: Plan) -> Checkpoint:
    """Return one run's `checkpoint` in the present form, for the moves that `plan` schedules for `analysis`.

    If the moves are unchanged, the run continues bit for bit. Otherwise it keeps its chains and the tuning of the
    moves that remain, and restarts its move counts, move weights and split statistics.
    """
    move_digest = compute_move_digest(plan)
    has_same_moves = checkpoint.get("moves") == move_digest
    migrated = {
        "trace_start": np.array(0),
        "stage": pack_stage(make_first_stage(plan.warmup)),
        "windows": np.array(min(int(checkpoint["generation"]), plan.warmup) // plan.window_length),
    } | {key: array for key, array in checkpoint.items() if not key.startswith("move.")}
    if "stage" not in checkpoint and checkpoint["generation"] >= plan.warmup:
        # No trace was saved at the end of warm-up, so later stages must start their own.
        migrated["trace_start"] = checkpoint["generation"] // plan.swap_interval
    if not has_same_moves or "tuning.moves" not in checkpoint:
        migrated |= _migrate_tuning(checkpoint, analysis, plan)
    if not has_same_moves:
        migrated |= make_initial_adapter_checkpoint(analysis, plan)
        migrated["tallies"] = np.zeros_like(checkpoint["tallies"], shape=(plan.chains, len(plan.schedule), 3))
        migrated["moves"] = np.array(move_digest)
        if not plan.bridge_count:
            # New moves need the large gains of the first windows.
            migrated["windows"] = np.array(0)
    return migrated


def _migrate_tuning(checkpoint: Checkpoint, analysis: Analysis, plan: Plan) -> Checkpoint:
    """Return the `tuning.*` arrays for the moves of `plan`, which are matched with those of `checkpoint` by name.

    A new move takes the step size of its `step_size_source`, and otherwise has its initial tuning.
    """
    stored_tuning = unpack_tuning(checkpoint) if "tuning.moves" in checkpoint else _read_tuning_by_move(checkpoint)
    builder = StateBuilder(analysis)
    levels = make_temperature_levels(plan, 2 * builder.taxon_count - 3, analysis.heat, builder.state_counts)
    if any(move.spec.name == "partition-sweep" for move in plan.schedule):
        fit_blocks(levels, plan, simulate_trace(checkpoint, stored_tuning, analysis))
    for level_index, level in enumerate(levels):
        for move, planned_move in zip(level.moves, plan.schedule, strict=True):
            if source_tuning := stored_tuning.get(planned_move.spec.step_size_source):
                move.step_size = source_tuning["step"][level_index]
            move_tuning = stored_tuning.get(planned_move.name)
            if move_tuning and move_tuning["mean"].shape[1] == len(move.mean):
                for key, (field, _) in TUNING_FIELDS.items():
                    setattr(move, field, np.array(move_tuning[key][level_index]))
    return pack_tuning(plan, levels)


def _read_tuning_by_move(checkpoint: Checkpoint) -> dict[str, Checkpoint]:
    """Group the `move.NAME.FIELD` arrays of `checkpoint` as `unpack_tuning` does."""
    tuning: dict[str, Checkpoint] = {}
    for key, array in checkpoint.items():
        if key.startswith("move."):
            name, _, field_key = key.removeprefix("move.").rpartition(".")
            tuning.setdefault(name, {})[field_key] = array
    return tuning
