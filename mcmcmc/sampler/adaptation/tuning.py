"""Warm-up tuning of step sizes, of the fits of parameter blocks, and of the temperature ladder.

Tuning runs between warm-up windows, on totals over all chains of a run, so every process of that run gets the same
result. Independent runs share nothing.
"""

import math
from collections.abc import Mapping

import numpy as np

from mcmcmc.jit.arrays import Floats, Floats2, Floats3
from mcmcmc.moves.parameters.sweep_targets import SweepTarget
from mcmcmc.sampler.adaptation.block_fit import fit_moves
from mcmcmc.sampler.build_moves import make_moves
from mcmcmc.sampler.plan import Plan
from mcmcmc.sampler.step import ACCEPTED, PROPOSED, TemperatureLevel

SWAP_RATE = 0.25
"""Unless `heat` is set, the ladder extends as far as it can while adjacent levels swap at this rate.

A higher rate is slightly better for a unimodal posterior, but 0.4 crosses between the modes of the DS1 benchmark half
as fast.
"""

_MIN_POWER = 0.2


def make_temperature_levels(
    plan: Plan, edge_count: int, heat: float | None, state_counts: Mapping[str, Floats] | None = None
) -> list[TemperatureLevel]:
    """Return the temperature levels of `plan` with their initial powers and tuning.

    In d dimensions, the log likelihood at power b has a standard deviation near sqrt(d / 2) / b, which sets the
    spacing. d counts `edge_count` free lengths and the partitions' own parameters. `heat`, if given, is the lowest
    power. `state_counts` is as in `StateBuilder`.
    """
    dimension_count = edge_count + sum(
        move.target.dimension_count for move in plan.schedule if isinstance(move.target, SweepTarget)
    )
    gaps = np.full(plan.chains - plan.bridge_count - 1, 1.6 / math.sqrt(dimension_count / 2))
    powers = (*np.ones(plan.bridge_count), *_compute_powers(gaps, heat))
    return [
        TemperatureLevel(
            power=power, moves=make_moves(plan, counts, state_counts or {}), move_counts=counts, references=[]
        )
        for power, counts in zip(powers, np.zeros((len(powers), len(plan.schedule), 3), np.int64), strict=True)
    ]


def _compute_powers(gaps: Floats, heat: float | None) -> Floats:
    """Return powers whose logarithms differ by `gaps`, rescaled to end at `heat` or at no less than `_MIN_POWER`."""
    if len(gaps):
        total_gap = min(gaps.sum(), -math.log(_MIN_POWER)) if heat is None else -math.log(heat)
        gaps = gaps * total_gap / gaps.sum()
    return np.exp(-np.concatenate([[0], np.cumsum(gaps)]))


def _compute_gain(window: int) -> float:
    """Return the Robbins-Monro gain after warm-up window number `window`."""
    return 4 / math.sqrt(window + 2)


def tune_ladder(
    levels: list[TemperatureLevel],
    swap_sums: Floats,
    swap_counts: Floats,
    heat: float | None,
    window: int,
    swap_rate: float = SWAP_RATE,
) -> None:
    """Move the powers of `levels` toward `swap_rate`, given the rates `swap_sums / swap_counts` of adjacent pairs."""
    gaps = -np.diff(np.log([level.power for level in levels]))
    gaps *= np.exp(0.4 * _compute_gain(window) * (swap_sums / swap_counts - swap_rate))
    for level, power in zip(levels, _compute_powers(gaps, heat), strict=True):
        level.power = power


def tune_step_sizes(level: TemperatureLevel, plan: Plan, move_counts: Floats2, window: int) -> None:
    """Move each step size of `level` toward its target acceptance, given the `move_counts` of the last `window`."""
    step_sizes: dict[str, float] = {}
    for move, planned_move, counts in zip(level.moves, plan.schedule, move_counts, strict=True):
        spec = planned_move.spec
        if spec.target_acceptance is not None:
            # A pseudocount of two proposals at the target rate damps the update of a rarely proposed move.
            excess = (counts[ACCEPTED] - spec.target_acceptance * counts[PROPOSED]) / (counts[PROPOSED] + 2)
            error = excess / (2 * math.sqrt(spec.target_acceptance * (1 - spec.target_acceptance)))
            move.step_size = min(
                max(move.step_size * math.exp(_compute_gain(window) * error), spec.step_limits[0]), spec.step_limits[1]
            )
        step_sizes[planned_move.name] = move.step_size = step_sizes.get(spec.step_size_source, move.step_size)


def fit_blocks(levels: list[TemperatureLevel], plan: Plan, trace: Floats3) -> None:
    """Fit the block of each move that `is_fitted` to `trace`, which is [round, chain, column].

    The columns are the parameter coordinates, the log tree length and the power. Blocks of one size share a call.
    """
    indices_by_size: dict[int, list[int]] = {}
    for index, planned_move in enumerate(plan.schedule):
        if planned_move.spec.is_fitted:
            indices_by_size.setdefault(planned_move.target.dimension_count, []).append(index)
    columns = np.ascontiguousarray(np.moveaxis(trace, 2, 0))
    for indices in indices_by_size.values():
        previous_factors = np.array([levels[0].moves[index].cholesky_factor for index in indices])
        fits = fit_moves([plan.schedule[index] for index in indices], columns, previous_factors)
        for level in levels:
            moves, scale = level.moves, 1 / math.sqrt(level.power)
            for index, mean, skew_lambda, factor in zip(indices, *fits, strict=True):
                move = moves[index]
                move.mean[:], move.skew_lambda[:], move.cholesky_factor[:] = mean, skew_lambda, scale * factor
