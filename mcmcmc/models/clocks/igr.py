"""The white-noise clock (Lepage et al. 2007), which MrBayes 3.2.7 calls IGR.

A branch with b expected substitutions has a gamma length, with the mean b and the variance b times the parameter.
"""

from mcmcmc.models.clocks.definition import ClockDefinition, ClockVariant, draw_log_gamma, make_variance_spec
from mcmcmc.models.time.time_tree import IGR

_VARIANT = ClockVariant(
    make_variance_spec(10.0), IGR, lambda variance, length, _parent, rng: draw_log_gamma(length / variance, rng)
)

CLOCK = ClockDefinition("independent gamma rates (IGR) relaxed clock", (_VARIANT,), aliases=("wn",), needs_branch=True)
