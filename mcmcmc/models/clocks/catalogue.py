"""The list of clocks. The clock `a-b` is the object `CLOCK` of the module `a_b` in this package."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcmcmc.models.clocks.definition import ClockDefinition

CLOCK_NAMES = ("strict", "lognormal", "gamma", "igr", "tk02", "tk02-log")


def get_clock(name: str) -> "ClockDefinition":
    """Return the clock `name`. Modules are imported on first use, so that `--help` does not load numba."""
    definition: ClockDefinition = import_module(f"{__package__}.{name.replace('-', '_')}").CLOCK
    return definition
