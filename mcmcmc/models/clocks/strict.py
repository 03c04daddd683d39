"""The strict clock: every branch has the clock rate."""

from mcmcmc.models.clocks.definition import ClockDefinition

CLOCK = ClockDefinition("strict clock")
