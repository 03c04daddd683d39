"""Accumulation of a job's samples, for convergence checks while it runs."""

from collections.abc import Sequence

import numpy as np

from mcmcmc.diagnostics.burn_in import choose_burn_in
from mcmcmc.diagnostics.dynamic_array import DynamicArray
from mcmcmc.diagnostics.sample_statistics import SampleStatistics
from mcmcmc.diagnostics.stopping_rule import apply_stopping_rule
from mcmcmc.diagnostics.tree_history import TreeHistory
from mcmcmc.diagnostics.verdict import Verdict
from mcmcmc.samples import Column, Draws, Posterior


class ConvergenceMonitor:
    """Holds each run's parameter values and split indicators, but not its trees. If `rooted`, splits are clades."""

    def __init__(self, taxa: Sequence[str], columns: Sequence[Column], run_count: int, rooted: bool = False) -> None:
        self.taxa, self.columns = tuple(taxa), tuple(columns)
        self._values = [DynamicArray(np.empty((0, len(columns)))) for _ in range(run_count)]
        self._history = TreeHistory(len(taxa), run_count, rooted)
        self._statistics_cache: dict[tuple[float, float | None], SampleStatistics] = {}

    @classmethod
    def from_posterior(cls, posterior: Posterior) -> "ConvergenceMonitor":
        """Return a monitor with all the samples of `posterior`. This reads every tree once."""
        monitor = cls(posterior.taxa, posterior.columns, len(posterior.runs), posterior.rooted)
        for index, run in enumerate(posterior.runs):
            monitor._values[index] = DynamicArray(np.asarray(run.values, np.float64))
            for trees in run.trees():
                monitor._history.add_trees(index, trees)
        return monitor

    @property
    def sample_counts(self) -> tuple[int, ...]:
        return tuple(len(run.rows) for run in self._values)

    def add_draws(self, run: int, draws: Draws) -> None:
        """Append `draws` to the samples of the run with index `run`."""
        self._statistics_cache.clear()
        self._values[run].extend(draws.values)
        self._history.add_trees(run, draws.trees)

    def discard_samples(self) -> None:
        self._statistics_cache.clear()
        self._values = [DynamicArray(np.empty((0, len(self.columns)))) for _ in self._values]
        self._history = TreeHistory(len(self.taxa), len(self._values), self._history.table.rooted)

    def thin_samples(self) -> None:
        """Keep samples 1, 3, 5, ... of every run."""
        self._statistics_cache.clear()
        for run in self._values:
            run.thin_rows()
        self._history.thin_samples()

    def get_statistics(self, precision: float, burn_in: float | None = None) -> SampleStatistics:
        """Return the statistics after burn-in, which are cached until the samples change.

        `precision` is the target standard error of split probabilities. `burn_in` is the proportion of each run to
        discard, or None to choose it automatically.
        """
        if (precision, burn_in) not in self._statistics_cache:
            values = [run.rows for run in self._values]
            if burn_in is None:
                burn_in_counts = choose_burn_in(values, self.columns)
            else:
                burn_in_counts = tuple(int(burn_in * len(run)) for run in values)
            statistics = SampleStatistics(self.taxa, self.columns, values, self._history, burn_in_counts, precision)
            self._statistics_cache[precision, burn_in] = statistics
        return self._statistics_cache[precision, burn_in]

    def assess_convergence(self, precision: float, stop_on: str = "all") -> Verdict:
        """Apply the stopping rule. The verdict depends only on the samples, not on batching or earlier checks."""
        return apply_stopping_rule(self.get_statistics(precision), use_all_draws=False, stop_on=stop_on)
