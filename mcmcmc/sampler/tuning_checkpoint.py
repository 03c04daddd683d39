"""Save and restore the moves' tuning, as a fixed number of arrays however many moves there are."""

import json
import zlib
from collections.abc import Sequence

import numpy as np

from mcmcmc.sampler.build import Checkpoint
from mcmcmc.sampler.plan import Plan
from mcmcmc.sampler.step import TemperatureLevel

TUNING_FIELDS = {
    "step": ("step_size", 0),
    "mean": ("mean", 1),
    "bend": ("skew_lambda", 1),
    "factor": ("cholesky_factor", 2),
}
"""By checkpoint key, a tuned field of `Move` and its number of axes. Each axis has the length of the move's block."""


def compute_move_digest(plan: Plan) -> int:
    """Return a checksum of the names of the moves in `plan`, which shows whether a checkpoint has the same moves."""
    return zlib.crc32(repr(list(plan.moves)).encode())


def pack_tuning(plan: Plan, levels: Sequence[TemperatureLevel]) -> Checkpoint:
    """Return the tuning of the moves of `levels` as checkpoint arrays.

    `tuning.moves` is JSON of each move's name and block size. Each `tuning.KEY` has one row for each level, in which
    the moves' flattened values are concatenated.
    """
    block_sizes = [
        (planned_move.name, len(move.mean)) for planned_move, move in zip(plan.schedule, levels[0].moves, strict=True)
    ]
    checkpoint = {"tuning.moves": np.frombuffer(json.dumps(block_sizes).encode(), np.uint8)}
    for key, (field, _) in TUNING_FIELDS.items():
        rows = [np.concatenate([np.ravel(getattr(move, field)) for move in level.moves]) for level in levels]
        checkpoint[f"tuning.{key}"] = np.array(rows)
    return checkpoint


def unpack_tuning(checkpoint: Checkpoint) -> dict[str, Checkpoint]:
    """Return the tuning in `checkpoint` by move name and key of `TUNING_FIELDS`, with the level as first axis."""
    block_sizes = json.loads(checkpoint["tuning.moves"].tobytes())
    tuning: dict[str, Checkpoint] = {name: {} for name, _ in block_sizes}
    for key, (_, axis_count) in TUNING_FIELDS.items():
        packed, start = checkpoint[f"tuning.{key}"], 0
        for name, block_size in block_sizes:
            end = start + block_size**axis_count
            tuning[name][key] = packed[:, start:end].reshape(len(packed), *[block_size] * axis_count)
            start = end
    return tuning


def restore_tuning(plan: Plan, levels: Sequence[TemperatureLevel], checkpoint: Checkpoint) -> None:
    """Give the moves of `levels` the tuning in `checkpoint`, which must have the moves of `plan`."""
    tuning = unpack_tuning(checkpoint)
    for level_index, level in enumerate(levels):
        for move, planned_move in zip(level.moves, plan.schedule, strict=True):
            for key, (field, _) in TUNING_FIELDS.items():
                setattr(move, field, np.array(tuning[planned_move.name][key][level_index]))
