"""The cold chains' latest states in warm-up, which decide when it ends and give provisional results."""

from collections.abc import Sequence

import numpy as np

from mcmcmc.diagnostics.stationarity import is_stationary
from mcmcmc.samples import Draws, concatenate_draws

_MIN_THINNED_COUNT = 64


class WarmupSamples:
    """Holds each run's samples from the last third of the warm-up so far, thinned to at most 128.

    Which samples are held depends only on the generation, not on batches or resumes. `draws` has those held so
    far, by run. A round is `round_length` generations.
    """

    def __init__(self, draws: Sequence[Draws], round_length: int) -> None:
        self._draws, self._round_length = dict(enumerate(draws)), round_length

    def add_draws(self, run: int, draws: Draws, warmup_start: int) -> None:
        """Append `draws`, which has one sample a round, to `run`. The warm-up began at generation `warmup_start`."""
        merged = concatenate_draws([self._draws[run], draws]) if run in self._draws else draws
        rounds = (merged.generations - warmup_start) // self._round_length
        stride = 1 << max(int(rounds[-1]) // (3 * _MIN_THINNED_COUNT), 1).bit_length() - 1
        self._draws[run] = merged.select_rows(np.flatnonzero((3 * rounds > 2 * rounds[-1]) & (rounds % stride == 0)))

    def is_stationary(self) -> bool:
        """Return whether the log likelihood and the log prior, which are the first two columns, have no trend."""
        return is_stationary([draws.values[:, :2] for draws in self.list_draws()])

    def list_draws(self) -> list[Draws]:
        """Return each run's samples, or an empty list before the first round."""
        return [self._draws[run] for run in sorted(self._draws)]

    def clear(self) -> None:
        self._draws.clear()
