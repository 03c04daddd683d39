"""Whether runs that are on different peaks of the topology may also differ in their parameters."""

import numpy as np

from mcmcmc.diagnostics.sample_statistics import SampleStatistics

MAX_PEAK_SHIFT = 0.1
"""In posterior standard deviations. It is twice the standard error of a mean at an ESS of 400."""


def do_peaks_affect_parameters(statistics: SampleStatistics) -> bool:
    """Return whether the estimates of parameters or dates may depend on the unknown weights of the topology's peaks.

    In a time tree they do, because a node's age depends on which clades exist. In an unrooted tree they do if any
    column's mean differs by over `MAX_PEAK_SHIFT` between two runs, or between the halves of a single run.
    """
    if statistics.splits.rooted:
        return True
    runs, columns = statistics.retained_values, statistics.find_columns("continuous")
    groups = runs if len(runs) > 1 else np.array_split(runs[0], 2)
    with np.errstate(invalid="ignore"):
        means = np.array([group.mean(axis=0)[columns] for group in groups])
        deviations = np.mean([group.std(axis=0)[columns] for group in groups], axis=0)
        # The second term keeps the rounding error of a constant column from counting as a shift.
        return bool((np.ptp(means, axis=0) > MAX_PEAK_SHIFT * deviations + 1e-9 * np.abs(means[0])).any())
