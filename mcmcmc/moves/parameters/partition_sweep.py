"""Update the parameters of all partitions, each by its own Metropolis-Hastings steps, at a cost linear in their number.

Given the tree and the shared parameters, the blocks of different partitions are independent, except that the rate
multipliers w are a simplex. The sweep therefore works with a[k] = log(w[k] * tree length), which determines the
likelihood of block k whatever the other blocks do. The map from the log ratios of w and the log tree length to a has a
Jacobian of 1. With S = sum(exp(a)) / (the present tree length), the sweep's target is

    sum over blocks of (power * log likelihood + log prior + concentration[k] * a[k])  +  h(S),

where h has the normalization of the Dirichlet prior on w and, on an unrooted tree, the prior of the tree length.

Each pass proposes a point for every block, evaluates them all at once, and tests them one after another. Its direction
is random, which makes it reversible, and so a series of passes is reversible too. Their result is thus a proposal whose
Hastings ratio is the inverse ratio of the sweep's target (Liu 2001, the surrogate transition method). It normalizes w,
and scales the branch lengths or the clock rate by S. The sampler's own test then corrects for whatever the sweep's
target omits, such as the prior of the clock rate, and almost always accepts.
"""

import math

from mcmcmc.jit import Struct, compiled, entry
from mcmcmc.jit.arrays import Floats, Indices, Integers
from mcmcmc.jit.random import Random, draw_bactrian, draw_boolean, draw_uniform, should_accept
from mcmcmc.jit.structs import make_downcast
from mcmcmc.models.parameters import Parameters, apply_coordinates
from mcmcmc.models.state import State, evaluate_log_likelihood, finalize_proposal
from mcmcmc.models.supports import DENOMINATOR_INDEX
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.parameters.block_coordinates import multiply_cholesky_row
from mcmcmc.moves.parameters.fitted_block import NO_LEVEL, FittedBlock, read_point, redraw_point, write_point
from mcmcmc.moves.parameters.model_jump import draw_adjacent_level
from mcmcmc.tree.tree import compute_tree_length, scale_lengths

NO_CLOCK = -1
_PASS_COUNT = 6
_WALK_PROBABILITY, _JUMP_PROBABILITY = 0.08, 0.1
"""A random walk and a jump to an adjacent model need no good fit, and so can leave any point."""
_MAX_WALK_SCALE, _LOG_WALK_SCALE_RANGE = 3.0, 2.0


class SweepBlock(FittedBlock):
    """One block of `sweep`. Selecting any of its blocks as a move runs the entire sweep.

    `free_indices` are the block's parameters in `Parameters.free`. If it `includes_tree_length`, the last row of its
    point is a[k], and `multiplier_index` is w[k] in `Parameters.values`.
    `proposed_count` and `accepted_count` are views of one element of the level's move counts.

    The remaining fields are workspace: the last accepted point with its term of the sweep's target, and the proposal's
    term and `log_ratio`. Only a proposal that `is_redrawn` is counted, since no other uses the step size.
    """

    sweep: "PartitionSweep"
    free_indices: Indices
    multiplier_index: int
    concentration: float
    proposed_count: Integers
    accepted_count: Integers

    accepted_point: Floats
    accepted_level: int = 0
    accepted_log_density: float = 0.0
    log_density: float = 0.0
    log_ratio: float = 0.0
    is_redrawn: int = 0


class PartitionSweep(Struct):
    """See `SweepLayout`. `multiplier_coordinates` is empty if the sweep does not update the multipliers.

    `log_likelihoods` is workspace, with an element for each block and one for the partitions that are in no block.
    h(S) is `scale_exponent` * log(S) - `scale_rate` * S, and `scale` is S at the accepted points.
    """

    blocks: list[SweepBlock]
    block_by_partition: Indices
    multiplier_coordinates: Indices
    clock_rate_index: int
    log_likelihoods: Floats
    log_tree_length: float = 0.0
    scale_exponent: float = 0.0
    scale_rate: float = 0.0
    scale: float = 1.0


_as_sweep_block = make_downcast(SweepBlock)


@compiled
def _evaluate_blocks(state: State, sweep: PartitionSweep) -> None:
    """Set each block's `log_density` at its point, from the present log likelihoods of the engines and log priors."""
    log_likelihoods, parameters = sweep.log_likelihoods, state.parameters
    for index in range(len(log_likelihoods)):
        log_likelihoods[index] = 0.0
    for engine in state.engines:
        log_likelihoods[sweep.block_by_partition[engine.partition_index]] += engine.log_likelihood
    for all_reduce in state.all_reduces:
        for start in range(0, len(sweep.blocks), len(all_reduce.sums)):
            segment = log_likelihoods[start : start + len(all_reduce.sums)]
            for offset in range(len(segment)):
                all_reduce.local_values[offset] = segment[offset]
            all_reduce.reduce(all_reduce)
            for offset in range(len(segment)):
                segment[offset] = all_reduce.sums[offset]
    for index, block in enumerate(sweep.blocks):
        block.log_density = state.power * log_likelihoods[index] + block.concentration * block.point[-1]
        for free_index in block.free_indices:
            block.log_density += parameters.log_priors[free_index] + parameters.log_jacobians[free_index]


@compiled
def _commit_point(block: SweepBlock) -> None:
    for row, coordinate in enumerate(block.point):
        block.accepted_point[row] = coordinate
    block.accepted_level, block.accepted_log_density = block.level, block.log_density


@compiled
def _rollback_point(block: SweepBlock) -> None:
    for row, coordinate in enumerate(block.accepted_point):
        block.point[row] = coordinate
    block.level = block.accepted_level


@compiled
def _start_sweep(state: State, sweep: PartitionSweep) -> None:
    """Read the blocks' points and the coefficients of h from `state`."""
    tree, parameters = state.tree, state.parameters
    tree_length = compute_tree_length(tree, 0)
    sweep.log_tree_length, sweep.scale, sweep.scale_exponent, sweep.scale_rate = math.log(tree_length), 1.0, 0.0, 0.0
    for prior in state.branch_priors:
        sweep.scale_rate = prior.rate * tree_length
        sweep.scale_exponent = (
            prior.length_exponent
            + (prior.terminal_exponent + 1) * tree.taxon_count
            + (prior.internal_exponent + 1) * (tree.edge_count - tree.taxon_count)
        )
    for block in sweep.blocks:
        read_point(block, parameters)
        sweep.scale_exponent -= block.concentration
        if block.includes_tree_length:
            block.point[-1] = math.log(parameters.values[block.multiplier_index]) + sweep.log_tree_length
    _evaluate_blocks(state, sweep)
    for block in sweep.blocks:
        _commit_point(block)


@compiled
def _propose_point(random: Random, block: SweepBlock) -> float:
    """Replace the point of `block` by a proposal of a random kind, and return its log Hastings ratio or REJECT."""
    quantile, block.is_redrawn = draw_uniform(random), 0
    if quantile < _WALK_PROBABILITY:
        scale = _MAX_WALK_SCALE * math.exp(-_LOG_WALK_SCALE_RANGE * draw_uniform(random)) / math.sqrt(len(block.point))
        for row in range(len(block.point)):
            block.deviates[row] = scale * draw_bactrian(random)
            block.point[row] += multiply_cholesky_row(block, row)
        return 0.0
    if quantile < _WALK_PROBABILITY + _JUMP_PROBABILITY and block.level_coordinate != NO_LEVEL:
        block.level, log_ratio = draw_adjacent_level(random, block, block.level)
        return log_ratio
    block.is_redrawn = 1
    return redraw_point(random, block)


@compiled
def _test_proposal(random: Random, sweep: PartitionSweep, block: SweepBlock) -> float:
    """Accept or reject the point of `block`, and return the resulting change in the log of the sweep's target."""
    log_change, scale = block.log_density - block.accepted_log_density, sweep.scale
    if block.includes_tree_length:
        scale += math.exp(block.point[-1] - sweep.log_tree_length)
        scale -= math.exp(block.accepted_point[-1] - sweep.log_tree_length)
        log_change += sweep.scale_exponent * math.log(scale / sweep.scale) - sweep.scale_rate * (scale - sweep.scale)
    is_accepted = math.isfinite(log_change) and should_accept(random, log_change + block.log_ratio)
    block.proposed_count[0] += block.is_redrawn
    block.accepted_count[0] += block.is_redrawn * is_accepted
    if not is_accepted:
        _rollback_point(block)
        return 0.0
    _commit_point(block)
    sweep.scale = scale
    return log_change


@compiled
def _run_pass(state: State, sweep: PartitionSweep) -> float:
    """Take one step in every block, without editing `state`, and return the change in the sweep's log target."""
    parameters, blocks = state.parameters, sweep.blocks
    for block in blocks:
        block.log_ratio = _propose_point(state.random, block)
        if block.log_ratio != REJECT:
            write_point(block, parameters)
            if block.includes_tree_length:
                parameters.values[block.multiplier_index] = math.exp(block.point[-1] - sweep.log_tree_length)
    apply_coordinates(parameters)
    evaluate_log_likelihood(state, False)
    _evaluate_blocks(state, sweep)
    finalize_proposal(state, False)
    log_change, is_backward = 0.0, draw_boolean(state.random)
    for index in range(len(blocks)):
        log_change += _test_proposal(state.random, sweep, blocks[len(blocks) - 1 - index if is_backward else index])
    return log_change


@compiled
def _scale_clock_rate(parameters: Parameters, free_index: int, factor: float) -> float:
    """Multiply the clock rate by `factor`, and return the log Jacobian of that, or REJECT if it leaves its bounds."""
    prior, coordinates = parameters.free[free_index].prior, parameters.free[free_index].coordinates
    rate = prior.values[0] * factor
    coordinates[0] = math.log(rate - prior.lower_bound)
    if prior.upper_bound < math.inf:
        coordinates[0] -= math.log(prior.upper_bound - rate)
    return math.log(factor) if math.isfinite(apply_coordinates(parameters)) else REJECT


@compiled
def _apply_points(state: State, sweep: PartitionSweep) -> float:
    """Edit `state` to have the blocks' points, and return the log Jacobian of that."""
    parameters, blocks = state.parameters, sweep.blocks
    for block in blocks:
        write_point(block, parameters)
    for row, index in enumerate(sweep.multiplier_coordinates):
        block = blocks[row + (row >= DENOMINATOR_INDEX)]
        parameters.coordinates[index] = block.point[-1] - blocks[DENOMINATOR_INDEX].point[-1]
    log_jacobian = apply_coordinates(parameters)
    if len(sweep.multiplier_coordinates) == 0:
        return log_jacobian
    if sweep.clock_rate_index != NO_CLOCK:
        return log_jacobian + _scale_clock_rate(parameters, sweep.clock_rate_index, sweep.scale)
    scale_lengths(state.tree, 0, sweep.scale)
    return log_jacobian + state.tree.edge_count * math.log(sweep.scale)


@entry
def propose_partition_sweep(state: State, move: Move) -> float:
    block = _as_sweep_block(move)
    if block is None:
        return REJECT
    _start_sweep(state, block.sweep)
    log_change = 0.0
    for _ in range(_PASS_COUNT):
        log_change += _run_pass(state, block.sweep)
    return _apply_points(state, block.sweep) - log_change
