"""Independent gamma branch rates with mean 1. The parameter is their variance."""

from mcmcmc.models.clocks.definition import ClockDefinition, ClockVariant, draw_log_gamma, make_variance_spec
from mcmcmc.models.time.time_tree import GAMMA

_VARIANT = ClockVariant(
    make_variance_spec(1.0), GAMMA, lambda variance, _length, _parent, rng: draw_log_gamma(1 / variance, rng)
)

CLOCK = ClockDefinition("uncorrelated gamma relaxed clock", (_VARIANT,))
