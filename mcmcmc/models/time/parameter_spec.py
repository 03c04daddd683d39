"""The declaration of a parameter of a tree prior or a clock."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from mcmcmc.spec.analysis import Distribution


@dataclass(frozen=True)
class ParameterSpec:
    """A parameter that users can give a prior under `[time.priors]`. Models that share a `name` share the spec.

    `phrase` names it in the methods paragraph, and `description` explains it in the report's parameter table.
    Its unit is time ** `time_power`. A dimensionless parameter has a `default_prior`. Any other has an `estimate`,
    a function of the root's age and the taxon count that gives its order of magnitude, and its default prior is
    centered there. `allows_zero` and `allows_one` say whether it can be fixed at a bound of its `support`.
    """

    name: str
    support: Literal["positive", "unit", "real"]
    phrase: str
    description: str
    default_prior: Distribution | None = None
    time_power: int = 0
    estimate: Callable[[float, int], float] | None = None
    allows_zero: bool = False
    allows_one: bool = True


CLOCK_RATE = ParameterSpec(
    "clock_rate", "positive", "the clock rate", "Substitutions per site and unit of time", time_power=-1
)
"""Every time tree has it. Its estimate comes from the sequences, in `config/time/defaults.py`."""


def strip_epoch_number(name: str) -> str:
    """Return `turnover` for the `name` `turnover_2`."""
    return re.sub(r"_[0-9]+$", "", name)
