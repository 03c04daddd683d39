"""Independent lognormal branch rates with mean 1 (Drummond et al. 2006).

The parameter is the standard deviation of the log rates, as in BEAST, or the variance of the rates, as in MrBayes.
"""

import math

from mcmcmc.models.clocks.definition import ClockDefinition, ClockVariant, draw_log_lognormal, make_variance_spec
from mcmcmc.models.time.parameter_spec import ParameterSpec
from mcmcmc.models.time.time_tree import LOG_DEVIATION, LOGNORMAL
from mcmcmc.spec.analysis import Distribution

CLOCK_DEVIATION = ParameterSpec(
    "clock_deviation",
    "positive",
    "the standard deviation of the branches' log rates",
    "Standard deviation of the branches' log rates",
    default_prior=Distribution("exponential", (3.0,)),
)
_BY_DEVIATION = ClockVariant(
    CLOCK_DEVIATION, LOG_DEVIATION, lambda deviation, _length, _parent, rng: draw_log_lognormal(0.0, deviation**2, rng)
)
_BY_VARIANCE = ClockVariant(
    make_variance_spec(1.0),
    LOGNORMAL,
    lambda variance, _length, _parent, rng: draw_log_lognormal(0.0, math.log1p(variance), rng),
)

CLOCK = ClockDefinition(
    "uncorrelated lognormal relaxed clock", (_BY_DEVIATION, _BY_VARIANCE), aliases=("ucln", "iln", "relaxed")
)
