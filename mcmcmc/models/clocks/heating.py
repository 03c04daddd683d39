"""Heated chains loosen a relaxed clock, as well as flattening the likelihood.

On a time tree, the barrier between two peaks often lies in the clock's prior: one topology needs extreme rates. A
flatter likelihood does not lower that barrier, and only favors the more clock-like peak. A chain at power b therefore
has the target

    likelihood ** b * prior * exp((1 - b) * tilt)

where the tilt increases with the variance of the log rates. It is bounded above, so the target is proper.
"""

import math

from mcmcmc.jit import compiled
from mcmcmc.jit.arrays import Floats
from mcmcmc.models.time.time_tree import GAMMA, LOG_DEVIATION, LOGNORMAL, TimeTree

_TILT_PER_BRANCH = 0.2
"""With this, the standard deviation of the log rates roughly doubles as the power halves."""
_MAX_DEVIATION = 1.5


def get_tilt_exponent(clock: int, branch_count: int) -> float:
    """Return `TimeTree.tilt_exponent`. It is 0 unless the parameter of `clock` is dimensionless."""
    return _TILT_PER_BRANCH * branch_count * (clock in (LOG_DEVIATION, LOGNORMAL, GAMMA))


@compiled
def compute_tilt(time_tree: TimeTree, values: Floats) -> float:
    """Return the tilt at the parameter `values`."""
    if time_tree.tilt_exponent == 0:
        return 0.0
    parameter = values[time_tree.clock_variation_index]
    deviation = parameter if time_tree.clock == LOG_DEVIATION else math.sqrt(math.log1p(parameter))
    return float(time_tree.tilt_exponent * math.log(min(deviation, _MAX_DEVIATION)))
