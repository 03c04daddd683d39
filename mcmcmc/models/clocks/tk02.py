"""The autocorrelated clock of Thorne and Kishino (2002), as in MrBayes 3.2.7.

A node's rate is lognormal, with its parent's rate as the mean. The variance of the rate is the parameter times the
branch's expected substitutions.
"""

import math

import numpy as np

from mcmcmc.models.clocks.definition import ClockDefinition, ClockVariant, draw_log_lognormal, make_variance_spec
from mcmcmc.models.time.time_tree import TK02


def _draw_log_rate(variance: float, length: float, parent_log_rate: float, rng: np.random.Generator) -> float:
    log_variance = float(np.logaddexp(0, math.log(variance * length) - 2 * parent_log_rate))
    return draw_log_lognormal(parent_log_rate, log_variance, rng)


CLOCK = ClockDefinition(
    "autocorrelated lognormal (TK02) relaxed clock",
    (ClockVariant(make_variance_spec(1.0), TK02, _draw_log_rate),),
    is_autocorrelated=True,
    needs_branch=True,
)
