"""Build the compiled moves of one temperature level from the plan, with their initial tuning, and the subchains."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mcmcmc.jit.arrays import Floats, Floats2, Integers, Integers2
from mcmcmc.models.parameters import ParameterLayout
from mcmcmc.models.supports import estimate_log_ratio_covariance, find_adjacent_levels
from mcmcmc.moves.move import FIXED_LENGTH_SUBCHAIN, MAPPED_SUBCHAIN, SITE_MODEL_SUBCHAIN, Move
from mcmcmc.moves.move_spec import MoveTarget
from mcmcmc.moves.parameters.fitted_block import NO_LEVEL, FittedBlock
from mcmcmc.moves.parameters.grouping_fit import make_grouping_fit
from mcmcmc.moves.parameters.partition_sweep import NO_CLOCK, PartitionSweep, SweepBlock
from mcmcmc.moves.parameters.sweep_targets import SweepTarget
from mcmcmc.sampler.adaptation.block_fit import MIN_SKEW_LAMBDA
from mcmcmc.sampler.plan import Plan, PlannedMove
from mcmcmc.sampler.sparse_round import run_sparse_round
from mcmcmc.sampler.step import ACCEPTED, PROPOSED
from mcmcmc.sampler.subchains import Subchain, Subchains, run_subchains

_INITIAL_DEVIATION, _INITIAL_CONCENTRATION = 0.1, 40.0


def make_moves(plan: Plan, move_counts: Integers2, state_counts: Mapping[str, Floats]) -> list[Move]:
    """Return the moves of `plan` for the level with these `move_counts`. `state_counts` is as in `StateBuilder`."""
    sweep_targets = [move.target for move in plan.schedule if isinstance(move.target, SweepTarget)]
    sweep = _make_sweep(sweep_targets) if sweep_targets else None
    moves: list[Move] = []
    for planned_move, counts in zip(plan.schedule, move_counts, strict=True):
        fields, target = _make_move_fields(planned_move, state_counts), planned_move.target
        if sweep and isinstance(target, SweepTarget):
            moves.append(_make_sweep_block(sweep, target, counts, fields | _make_block_fields(target)))
        elif planned_move.spec.fits_skew:
            moves.append(FittedBlock(**fields, **_make_block_fields(target)))
        else:
            moves.append(Move(**fields))
    if sweep:
        sweep.blocks = [move for move in moves if isinstance(move, SweepBlock)]
    return moves


def make_subchains(plan: Plan) -> list[Subchains]:
    """Return a list of one item, or an empty list if no move of `plan` is in a subchain."""

    def make_subchain(kind: int, sweep_count: int = 0) -> Subchain:
        indices = [index for index, move in enumerate(plan.schedule) if move.target.subchain == kind]
        weights = np.array([plan.schedule[index].weight for index in indices], float)
        sweep_count = sweep_count or math.ceil(weights.max(initial=0) / plan.branch_count)
        return Subchain(move_indices=np.array(indices, np.int32), weights=weights, sweep_count=sweep_count)

    if not any(move.target.subchain for move in plan.schedule):
        return []
    return [
        Subchains(
            mapped=make_subchain(MAPPED_SUBCHAIN, plan.sparse_sweep_count),
            fixed_length=make_subchain(FIXED_LENGTH_SUBCHAIN),
            site_models=make_subchain(SITE_MODEL_SUBCHAIN),
            run=run_sparse_round if plan.sparse_sweep_count else run_subchains,
        )
    ]


def _make_initial_cholesky_factor(
    target: MoveTarget, dimension_count: int, state_counts: Mapping[str, Floats]
) -> Floats2:
    """Return the Cholesky factor of the initial covariance of `target`.

    A simplex starts with the correlations of a Dirichlet distribution. The covariance of state frequencies is estimated
    from their `state_counts`, since warm-up would be slow to learn it for dozens of states.
    """
    covariance, start = _INITIAL_DEVIATION**2 * np.eye(dimension_count), 0
    for parameter in target.parameters if dimension_count else ():
        size = len(ParameterLayout([parameter]).continuous[parameter.name])
        if parameter.support in ("simplex", "grouped") and start + size <= dimension_count:
            concentrations = state_counts.get(parameter.name, np.full(size + 1, _INITIAL_CONCENTRATION))
            covariance[start : start + size, start : start + size] = estimate_log_ratio_covariance(concentrations)
        start += size
    return np.asarray(np.linalg.cholesky(covariance), float)


def _make_move_fields(planned_move: PlannedMove, state_counts: Mapping[str, Floats]) -> dict[str, Any]:
    """Return the fields of `Move`, by name."""
    spec, target = planned_move.spec, planned_move.target
    dimension_count = target.dimension_count * spec.is_fitted
    is_jump = spec.is_discrete_jump and target.level_coordinate is not None
    return {
        "propose": spec.propose,
        "step_size": spec.step_size,
        "scope": spec.scope,
        "min_visit_rate": spec.min_visit_rate,
        "coordinates": np.array(target.coordinates, np.int32),
        "includes_tree_length": target.includes_tree_length,
        "mean": np.zeros(dimension_count),
        "cholesky_factor": _make_initial_cholesky_factor(target, dimension_count, state_counts),
        "deviates": np.zeros(dimension_count),
        "skew_lambda": np.full(dimension_count, MIN_SKEW_LAMBDA),
        "adjacent_levels": find_adjacent_levels(target.parameters[0]) if is_jump else np.zeros((0, 0), np.int32),
    }


def _make_block_fields(target: MoveTarget) -> dict[str, Any]:
    """Return the fields that `FittedBlock` adds to `Move`, by name."""
    return {
        "point": np.zeros(target.dimension_count),
        "level_coordinate": NO_LEVEL if target.level_coordinate is None else target.level_coordinate,
        "grouping_fits": [make_grouping_fit(target.parameters[0])] if target.is_grouped else [],
    }


def _make_sweep(targets: list[SweepTarget]) -> PartitionSweep:
    """Return the sweep of `targets`, without its blocks."""
    layout = targets[0].sweep
    return PartitionSweep(
        blocks=[],
        block_by_partition=np.array(layout.block_by_partition, np.int32),
        multiplier_coordinates=np.array(layout.multiplier_coordinates, np.int32),
        clock_rate_index=NO_CLOCK if layout.clock_rate_index is None else layout.clock_rate_index,
        log_likelihoods=np.zeros(len(targets) + 1),
    )


def _make_sweep_block(
    sweep: PartitionSweep, target: SweepTarget, counts: Integers, fields: dict[str, Any]
) -> SweepBlock:
    """Return the block of `sweep` for `target`, given its row of move `counts` and the `fields` of its base classes."""
    multiplier = target.sweep.multiplier
    return SweepBlock(
        **fields,
        counts_inner_steps=1,
        sweep=sweep,
        free_indices=np.array(target.free_indices, np.int32),
        multiplier_index=target.sweep.multiplier_values[target.block_index] if multiplier else 0,
        concentration=multiplier.prior.arguments[target.block_index] if multiplier else 0.0,
        proposed_count=counts[PROPOSED : PROPOSED + 1],
        accepted_count=counts[ACCEPTED : ACCEPTED + 1],
        accepted_point=np.zeros(target.dimension_count),
    )
