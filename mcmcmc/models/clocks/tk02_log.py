"""The autocorrelated clock of Thorne and Kishino (2002), as in MrBayes 3.2.8.

A node's rate is lognormal, with its parent's rate as the mean. The variance of the log rate is the parameter times
the branch's expected substitutions.
"""

from mcmcmc.models.clocks.definition import ClockDefinition, ClockVariant, draw_log_lognormal, make_variance_spec
from mcmcmc.models.time.time_tree import TK02_LOG

_VARIANT = ClockVariant(
    make_variance_spec(1.0),
    TK02_LOG,
    lambda variance, length, parent_log_rate, rng: draw_log_lognormal(parent_log_rate, variance * length, rng),
)

CLOCK = ClockDefinition(
    "autocorrelated lognormal (TK02) relaxed clock, with its variance on the log scale",
    (_VARIANT,),
    is_autocorrelated=True,
    needs_branch=True,
)
