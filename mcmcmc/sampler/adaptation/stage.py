"""The stages of a job in which its sampler adapts. This module is light, because readers of a store import it."""

from dataclasses import dataclass
from typing import Literal

WARMUP_WINDOW_COUNT = 30
"""The number of windows in the first stage of warm-up."""
MAX_HEATING_BOOST = 2
EXPLORING_WINDOW_COUNT, _RESTART_COUNT = 16, 8
"""The number of windows in an exploring stage, and of those after which the heated chains restart."""


@dataclass(frozen=True)
class Stage:
    """The generations after `start` up to `end`, in windows of `window_length`. The sampler adapts after each window.

    The latest warm-up covers the generations after `warmup_start` up to `warmup_end`, and only later samples count. A
    stage that ends after it retunes the sampler while sampling continues.

    `heated_chains` is `idle` if only the cold chain runs; the next stage then starts the others from copies of it. It
    is `restarted` if they start the stage from new starting points, and `exploring` if they get new trees at its start
    and after each of its first windows. Each step of `heating_boost` widens the ladder and halves the period of the
    heated chains. `notice`, unless empty, tells the user why the job began this stage.
    """

    start: int
    end: int
    window_length: int
    warmup_start: int
    warmup_end: int
    heated_chains: Literal["active", "idle", "restarted", "exploring"] = "active"
    heating_boost: int = 0
    notice: str = ""

    @property
    def length(self) -> int:
        return self.end - self.start

    def restarts_topologies_at(self, generation: int) -> bool:
        """Return whether the heated chains get new trees after the window that ends at `generation`."""
        return self.heated_chains == "exploring" and generation <= self.start + _RESTART_COUNT * self.window_length


def make_first_stage(warmup: int, are_heated_chains_idle: bool = False) -> Stage:
    """Return the first stage of a job, whose warm-up lasts at least `warmup` generations."""
    return Stage(0, warmup, warmup // WARMUP_WINDOW_COUNT, 0, warmup, "idle" if are_heated_chains_idle else "active")
