"""The test of whether the cold chains have stopped drifting, which ends warm-up."""

from collections.abc import Sequence

import numpy as np

from mcmcmc.diagnostics.series import FloatArray

_MIN_SAMPLES = 8
_MAX_COMMON_SHIFT, _MAX_SINGLE_SHIFT = 1.0, 2.5
"""In standard deviations. A linear trend without noise shifts the mean by 3.5."""


def is_stationary(runs: Sequence[FloatArray]) -> bool:
    """Return whether `runs`, each [sample, (log likelihood, log prior)] with equal lengths, are free of a trend.

    A shift is the difference between the means of a run's two halves, divided by the standard deviation within them.
    Burn-in shifts all runs in one direction, whereas the shifts of slow mixing cancel. A single run fails the test if
    its log likelihood still rises.
    """
    half_length = len(runs[0]) // 2
    if 2 * half_length < _MIN_SAMPLES:
        return False
    halves = np.array([(run[:half_length], run[-half_length:]) for run in runs])
    means, deviations = halves.mean(axis=2), np.sqrt(halves.var(axis=2).mean(axis=1))
    # The floor gives a column that is constant up to rounding a shift of zero.
    shifts = (means[:, 1] - means[:, 0]) / np.maximum(deviations, 1e-6)
    return not ((np.abs(shifts.mean(axis=0)) > _MAX_COMMON_SHIFT).any() or (shifts[:, 0] > _MAX_SINGLE_SHIFT).any())
