"""Estimate the mean, skew and covariance of blocks of coordinates from warm-up samples.

Near a mode, heating keeps the mean and divides the covariance by the power. Samples are therefore weighted by their
powers, and all chains contribute to one fit.
"""

from collections.abc import Sequence

import numpy as np

from mcmcmc.jit.arrays import Floats, Floats2, Floats3, Floats4
from mcmcmc.models.parameters import ParameterLayout
from mcmcmc.models.supports import DENOMINATOR_INDEX, REPRESENTATIVES
from mcmcmc.moves.move_spec import MoveTarget
from mcmcmc.moves.parameters.grouping_fit import RATE_COUNT, RATIO_COUNT
from mcmcmc.moves.parameters.sweep_targets import SweepTarget
from mcmcmc.sampler.plan import PlannedMove

MIN_SKEW_LAMBDA = 1e-6
_IMPUTATION_COUNT = 6
_LOG_RATIO_SKEW_LAMBDA = 0.5
"""The typical skew parameter of a simplex's coordinates. Grouped rates, which need a common value, have this one."""
_RESIDUAL_INFLATION = 1.15
"""Widens the fit of grouped rates in the directions in which they were seldom untied."""
_MIN_DESKEWED_RATIO = 0.02


def _extract_blocks(trace: Floats3, targets: Sequence[MoveTarget]) -> Floats4:
    """Return the samples of `targets`, which have one dimension count, as [block, coordinate, round, chain].

    `trace` is [column, round, chain], and its columns are the coordinates, the log tree length and the power.
    """
    samples = trace[[[*target.coordinates, *[-2] * target.includes_tree_length] for target in targets]]
    log_multipliers = None
    for block_samples, target in zip(samples, targets, strict=True):
        if isinstance(target, SweepTarget) and target.includes_tree_length:
            if log_multipliers is None:
                log_multipliers = np.insert(trace[target.sweep.multiplier_coordinates], DENOMINATOR_INDEX, 0, axis=0)
                log_multipliers -= np.log(np.exp(log_multipliers).sum(axis=0))
            block_samples[-1] += log_multipliers[target.block_index]
        if target.is_grouped:
            rows = block_samples.reshape(len(block_samples), -1)
            rows[:] = _impute_untied_rates(rows, trace[target.level_coordinate].ravel(), trace[-1].ravel())
    return np.asarray(samples)


def _impute_untied_rates(samples: Floats2, levels: Floats, powers: Floats) -> Floats2:
    """Convert `samples`, [coordinate, sample], from the groupings in `levels` to samples of the posterior under GTR.

    If that posterior is normal once deskewed, it is the sum of the posterior under a grouping and an independent
    residual that breaks the ties. The residuals are missing data, so this alternates between fitting the distribution
    and redrawing them (stochastic EM). The auxiliary variables in `samples` are the first residuals.
    """
    groupings, grouping_indices = np.unique(levels.astype(int), return_inverse=True)
    log_rates = np.insert(np.eye(RATIO_COUNT, len(samples)), DENOMINATOR_INDEX, 0, axis=0)
    is_representative = REPRESENTATIVES[groupings] == np.arange(RATE_COUNT)
    # [grouping, rate, coordinate]: the linear map to each rate's log ratio to its representative.
    ties = log_rates - log_rates[REPRESENTATIVES[groupings]]
    auxiliaries = np.einsum("nrc,cn->rn", ties[grouping_indices], samples)
    tied_samples = samples.copy()
    tied_samples[:RATIO_COUNT] -= np.delete(auxiliaries - auxiliaries[DENOMINATOR_INDEX], DENOMINATOR_INDEX, axis=0)
    samples = samples.copy()
    for array in (samples, tied_samples):
        array[:RATIO_COUNT] = np.expm1(_LOG_RATIO_SKEW_LAMBDA * array[:RATIO_COUNT])
    noise = _RESIDUAL_INFLATION * np.random.default_rng(0).standard_normal((RATIO_COUNT, len(powers))) / np.sqrt(powers)
    for _ in range(_IMPUTATION_COUNT):
        mean = np.average(samples, axis=1, weights=powers)[:, np.newaxis]
        deviations = samples - mean
        covariance = np.einsum("in,jn->ij", deviations * powers, deviations) / len(powers) + 1e-6 * np.eye(len(mean))
        untied = mean[:RATIO_COUNT] + np.linalg.cholesky(covariance[:RATIO_COUNT, :RATIO_COUNT]) @ noise
        tie_covariances = ties @ covariance @ ties.mT + is_representative[:, np.newaxis] * np.eye(RATE_COUNT)
        projections = covariance @ ties.mT @ np.linalg.solve(tie_covariances, ties[:, :, :RATIO_COUNT])
        samples = tied_samples + np.einsum("nij,jn->in", projections[grouping_indices], untied)
    samples[:RATIO_COUNT] = np.log(np.maximum(1 + samples[:RATIO_COUNT], _MIN_DESKEWED_RATIO)) / _LOG_RATIO_SKEW_LAMBDA
    return samples


def _find_log_ratios(target: MoveTarget) -> list[bool]:
    """Return whether each coordinate of `target` is the log ratio of two values of a simplex."""
    is_log_ratio = [
        parameter.support in ("simplex", "grouped")
        for parameter in target.parameters
        for _ in ParameterLayout([parameter]).continuous.get(parameter.name, ())
    ]
    return is_log_ratio[: len(target.coordinates)] + [False] * (target.dimension_count - len(is_log_ratio))


def fit_moves(
    moves: Sequence[PlannedMove], trace: Floats3, previous_factors: Floats3
) -> tuple[Floats2, Floats2, Floats3]:
    """Return the mean, skew parameters and Cholesky factor of each of `moves`, whose blocks have one dimension count.

    `trace` is as for `_extract_blocks`. The smaller the effective sample size, the more the estimates are shrunk toward
    `previous_factors` and toward the typical skew.
    """
    samples, powers = _extract_blocks(trace, [move.target for move in moves]), trace[-1]
    block_count, dimension_count = samples.shape[:2]
    squared_jumps = np.einsum("bcrh,rh->bc", np.diff(samples, axis=2) ** 2, powers[1:])
    rows, weights = samples.reshape(block_count, dimension_count, -1), powers.ravel() / powers.sum()

    def compute_weighted_mean(values: Floats3) -> Floats2:
        return np.asarray(np.einsum("bcn,n->bc", values, weights))

    means, previous_variances = compute_weighted_mean(rows), (previous_factors**2).sum(axis=2)
    deviations = rows - means[:, :, np.newaxis]
    squares = deviations**2
    variances = compute_weighted_mean(squares) + 1e-3 * previous_variances
    # For a strongly autocorrelated series, this approximates the effective sample size.
    effective_counts = (squared_jumps / variances).mean(axis=1, keepdims=True) / 4
    # The logarithm of a gamma variable has a skewness near -sd, and its cube root has almost none.
    skew_lambdas = np.clip(-compute_weighted_mean(squares * deviations) / variances**2 / 3, -0.4, 0.6)
    typical_lambdas = _LOG_RATIO_SKEW_LAMBDA * np.array([_find_log_ratios(move.target) for move in moves])
    skew_lambdas += (typical_lambdas - skew_lambdas) * 6 / (effective_counts * variances + 6)
    skew_lambdas *= [[move.spec.fits_skew] for move in moves]
    skew_lambdas[np.abs(skew_lambdas) < MIN_SKEW_LAMBDA] = MIN_SKEW_LAMBDA
    skew_lambdas[[move.target.is_grouped for move in moves], :RATIO_COUNT] = _LOG_RATIO_SKEW_LAMBDA
    exponentials = np.exp(skew_lambdas[:, :, np.newaxis] * deviations)
    mean_exponentials = compute_weighted_mean(exponentials)
    means += np.log(mean_exponentials) / skew_lambdas

    deskewed = (exponentials - mean_exponentials[:, :, np.newaxis]) * np.sqrt(powers.ravel() / powers.size)
    deskewed /= (mean_exponentials * skew_lambdas)[:, :, np.newaxis]
    covariances = np.einsum("bin,bjn->bij", deskewed, deskewed)
    covariance_weights = (effective_counts / (effective_counts + 4 * dimension_count))[:, :, np.newaxis]
    variance_weights = effective_counts / (effective_counts + 5 + dimension_count / 2)
    variances = variance_weights * np.einsum("bii->bi", covariances) + (1 - variance_weights) * previous_variances
    rescaled = previous_factors * np.sqrt(variances / previous_variances)[:, :, np.newaxis]
    previous_covariances = 0.98 * np.einsum("bik,bjk->bij", rescaled, rescaled)
    previous_covariances += 0.02 * variances[:, np.newaxis] * np.eye(dimension_count)
    blended = covariance_weights * covariances + (1 - covariance_weights) * previous_covariances
    return means, skew_lambdas, np.asarray(np.linalg.cholesky(blended), float)
