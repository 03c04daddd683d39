"""Redraw a block of parameters jointly, from a multivariate Student distribution that warm-up has fitted.

The logarithm of a poorly known rate has a long left tail, so each coordinate x is first deskewed to u =
(exp(skew_lambda * (x - mean)) - 1) / skew_lambda, and then standardized to z with the Cholesky factor. In d dimensions
and with f degrees of freedom, z is normal given a variance v. The move draws v given z, which is (f + |z|^2) /
chi-square(f + d), and then

    z' = sqrt(1 - step_size^2) z + step_size sqrt(v) e,   with e standard normal.

This is reversible with respect to the Student density t, so the Hastings ratio is t(z) / t(z') times the Jacobians of
z. A small `step_size` gives a random walk. A `step_size` of 1, which a good fit allows, gives a nearly independent draw
for one likelihood evaluation. `grouping_fit.py` derives z for exchange rates whose grouping is sampled.
"""

import math

from mcmcmc.jit import compiled
from mcmcmc.jit.arrays import Floats
from mcmcmc.jit.random import Random, draw_normal, draw_uniform
from mcmcmc.models.parameters import Parameters
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.parameters.block_coordinates import multiply_cholesky_row
from mcmcmc.moves.parameters.grouping_fit import (
    RATIO_COUNT,
    GroupingFit,
    draw_grouping,
    embed_auxiliaries,
    extract_auxiliaries,
    is_free_ratio,
    tie_rates,
    untie_rates,
)

NO_LEVEL = -1
_REGROUPING_PROBABILITY = 0.8
_SHORT_STEP_PROBABILITY, _SHORT_STEP_FACTOR = 0.3, 0.6
"""Independent draws are rejected for a long time at a point that the fit underrates, and shorter steps can leave it."""


class FittedBlock(Move):
    """A move that edits a copy of its block: the continuous coordinates in `point`, and the discrete one in `level`.

    `level_coordinate` is the index of the latter in `Parameters.coordinates`, or NO_LEVEL. `grouping_fits` has an item
    if the block begins with grouped exchange rates.
    """

    point: Floats
    level: int = 0
    level_coordinate: int
    grouping_fits: list[GroupingFit]


@compiled
def read_point(block: FittedBlock, parameters: Parameters) -> None:
    """Copy the coordinates of `parameters` to `block`. A row for the tree length is left to the caller."""
    for row, index in enumerate(block.coordinates):
        block.point[row] = parameters.coordinates[index]
    if block.level_coordinate != NO_LEVEL:
        block.level = int(parameters.coordinates[block.level_coordinate])


@compiled
def write_point(block: FittedBlock, parameters: Parameters) -> None:
    """Invert `read_point`. The caller must then call `apply_coordinates`."""
    for row, index in enumerate(block.coordinates):
        parameters.coordinates[index] = block.point[row]
    if block.level_coordinate != NO_LEVEL:
        parameters.coordinates[block.level_coordinate] = block.level


@compiled
def _get_skew(block: FittedBlock, row: int) -> tuple[float, bool]:
    """Return the skew parameter of `row`, and whether the row has a term in the Jacobian."""
    for fit in block.grouping_fits:
        if row < RATIO_COUNT:
            return block.skew_lambda[0], is_free_ratio(fit, block.level, row)
    return block.skew_lambda[row], True


@compiled
def _standardize_point(block: FittedBlock) -> float:
    """Compute `block.deviates` from its point, and return their log Jacobian up to a constant."""
    log_jacobian = 0.0
    for fit in block.grouping_fits:
        tie_rates(fit, block.level, block.point)
    for row in range(len(block.deviates)):
        skew_lambda, is_free = _get_skew(block, row)
        exponent = skew_lambda * (block.point[row] - block.mean[row])
        log_jacobian += is_free * exponent
        deskewed, block.deviates[row] = math.expm1(exponent) / skew_lambda, 0.0
        block.deviates[row] = (deskewed - multiply_cholesky_row(block, row)) / block.cholesky_factor[row, row]
    for fit in block.grouping_fits:
        log_jacobian += embed_auxiliaries(fit, block, block.level)
    return log_jacobian


@compiled
def _restore_point(block: FittedBlock) -> float:
    """Invert `_standardize_point` and return that function's log Jacobian, or infinity if there is no such point."""
    log_jacobian = 0.0
    for fit in block.grouping_fits:
        log_jacobian += extract_auxiliaries(fit, block, block.level)
    for row in range(len(block.deviates)):
        skew_lambda, is_free = _get_skew(block, row)
        exponent = math.log1p(skew_lambda * multiply_cholesky_row(block, row))
        if not math.isfinite(exponent):
            return math.inf
        log_jacobian += is_free * exponent
        block.point[row] = block.mean[row] + exponent / skew_lambda
    for fit in block.grouping_fits:
        untie_rates(fit, block.point)
    return log_jacobian


@compiled
def _draw_chi_square(random: Random, degrees_of_freedom: int) -> float:
    """Each two `degrees_of_freedom` add an exponential variable of mean 2."""
    total = draw_normal(random) ** 2 if degrees_of_freedom % 2 else 0.0
    for _ in range(degrees_of_freedom // 2):
        total -= 2 * math.log(1 - draw_uniform(random))
    return total


@compiled
def _redraw_deviates(random: Random, block: FittedBlock) -> float:
    """Replace z in `block.deviates` by z', and return log(t(z) / t(z'))."""
    dimension_count = len(block.deviates)
    degrees_of_freedom = 4 + dimension_count // 2
    old_square_sum = new_square_sum = float(degrees_of_freedom)
    for deviate in block.deviates:
        old_square_sum += deviate**2
    variance = old_square_sum / _draw_chi_square(random, degrees_of_freedom + dimension_count)
    step_size = block.step_size * (_SHORT_STEP_FACTOR if draw_uniform(random) < _SHORT_STEP_PROBABILITY else 1.0)
    correlation, noise_scale = math.sqrt(1 - step_size**2), step_size * math.sqrt(variance)
    for row in range(dimension_count):
        block.deviates[row] = correlation * block.deviates[row] + noise_scale * draw_normal(random)
        new_square_sum += block.deviates[row] ** 2
    return (degrees_of_freedom + dimension_count) / 2 * math.log(new_square_sum / old_square_sum)


@compiled
def redraw_point(random: Random, block: FittedBlock) -> float:
    """Replace the point of `block` and any grouping by a proposal, and return the log Hastings ratio or REJECT."""
    log_ratio = _standardize_point(block) + _redraw_deviates(random, block)
    for fit in block.grouping_fits:
        # Where the fit is poor and the step is small, most jumps would fail at any step size.
        if draw_uniform(random) < _REGROUPING_PROBABILITY * block.step_size:
            block.level, log_jump_ratio = draw_grouping(random, fit, block, block.level)
            log_ratio += log_jump_ratio
    log_ratio -= _restore_point(block)
    return log_ratio if math.isfinite(log_ratio) else REJECT
