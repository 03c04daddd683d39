"""Assembly of runs from parameter logs and tree files: deduplication, pairing, and alignment of generations."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from mcmcmc.errors import InputError
from mcmcmc.formats.logs.parameter_log import ParameterLog
from mcmcmc.formats.logs.tree_log import TreeSeries
from mcmcmc.samples import Trees

Series = TypeVar("Series", ParameterLog, TreeSeries)


@dataclass(frozen=True, eq=False)
class LoggedRun:
    """One run of another program, with the interface of `samples.RunSamples`. `sources` names its files."""

    sources: tuple[str, ...]
    generations: NDArray[np.int64]
    values: NDArray[np.float64]
    series: TreeSeries | None

    def trees(self, start: int = 0) -> Iterator[Trees]:
        if self.series is not None:
            yield from self.series.spool.read_rows(self.series.rows[start:])


def drop_superseded_samples(series: Series, notices: list[str]) -> Series:
    """Return `series` without the samples that were redrawn after a resume from an earlier checkpoint."""
    generations = series.generations
    if generations is None or np.all(np.diff(generations) > 0):
        return series
    if np.any(generations[1:] <= generations[0]):
        raise InputError(
            "the generations start again part of the way through, so this is several runs joined. "
            "Give each run in a separate file.",
            series.source,
        )
    suffix_minima = np.minimum.accumulate(generations[::-1])[::-1]
    rows = np.flatnonzero(np.append(generations[:-1] < suffix_minima[1:], True))
    notices.append(
        f"{series.source} repeats {len(series) - len(rows):,} generations after a resume. The later are used."
    )
    return series.select_rows(rows)


def drop_duplicate_runs(runs: Sequence[Series], notices: list[str]) -> list[Series]:
    """Keep only the longest of `runs` that begin with the same samples, since copies would look converged."""
    distinct_runs: list[Series] = []
    for run in sorted(runs, key=lambda run: (run.generations is None, -len(run))):
        original = next((candidate for candidate in distinct_runs if _has_same_prefix(run, candidate)), None)
        if original is None:
            distinct_runs.append(run)
        else:
            notices.append(f"{run.source} has the same samples as {original.source}, so it is not counted again.")
    return [run for run in runs if run in distinct_runs]


def _has_same_prefix(first: Series, second: Series) -> bool:
    """Return whether `first` and `second` have the same source, or begin with the same non-constant samples.

    Constant values, and trees without lengths, can also be equal in independent runs.
    """
    rows = np.arange(min(len(first), len(second), 100))
    first_values, second_values = (
        run.values[rows] if isinstance(run, ParameterLog) else run.spool.tree_lengths[run.rows[rows]]
        for run in (first, second)
    )
    varies = bool(np.any(first_values[1:] > first_values[0]) or np.any(first_values[1:] < first_values[0]))
    return first.source == second.source or (varies and np.array_equal(first_values, second_values, equal_nan=True))


def pair_logs_with_trees(
    logs: Sequence[ParameterLog], series: Sequence[TreeSeries]
) -> list[tuple[ParameterLog, TreeSeries]]:
    """Pair each of `logs` with the one of `series` whose path is most similar. Ties are resolved in input order."""
    if len(logs) != len(series):
        log_names, tree_names = (", ".join(run.source for run in runs) for runs in (logs, series))
        raise InputError(
            f"the logs ({log_names}) have {len(logs)} runs and the tree files ({tree_names}) have {len(series)}. "
            "Give one log and one tree file for each run, or only the logs, or only the trees."
        )
    candidates = [(log_index, series_index) for log_index in range(len(logs)) for series_index in range(len(series))]
    candidates.sort(key=lambda pair: _score_path_similarity(logs[pair[0]].source, series[pair[1]].source), reverse=True)
    series_by_log: dict[int, int] = {}
    for log_index, series_index in candidates:
        if log_index not in series_by_log and series_index not in series_by_log.values():
            series_by_log[log_index] = series_index
    return [(log, series[series_by_log[log_index]]) for log_index, log in enumerate(logs)]


def _score_path_similarity(first: str, second: str) -> tuple[bool, int]:
    """Return whether two paths contain the same numbers, as a run's files do, and the length of their common prefix."""
    first, second = (re.sub("_(parameters|topologies)", "", os.path.abspath(path)) for path in (first, second))
    prefix_length = sum(takewhile(bool, map(str.__eq__, first, second)))
    return re.findall(r"\d+", first) == re.findall(r"\d+", second), prefix_length


def align_generations(log: ParameterLog, series: TreeSeries, notices: list[str]) -> tuple[ParameterLog, TreeSeries]:
    """Restrict `log` and `series` to the samples that both have. Add to `notices` if more than one is dropped."""
    if log.generations is not None and series.generations is not None:
        _, log_rows, tree_rows = np.intersect1d(log.generations, series.generations, True, return_indices=True)
    else:
        # Files that one job wrote end together, so their sample counts give the ratio of their sampling intervals.
        sample_counts = np.array([len(log), len(series)])
        strides = np.maximum(1, np.round((sample_counts - 1) / max(1, sample_counts.min() - 1))).astype(np.int64)
        log_rows, tree_rows = strides[:, None] * np.arange(np.min(-(-sample_counts // strides)))
    if not len(log_rows):
        raise InputError(f"it has no generation in common with {series.source}. Give the files of one run.", log.source)
    if max(len(log), len(series)) > len(log_rows) + 1:
        notices.append(
            f"{log.source} has {len(log):,} samples and {series.source} has {len(series):,}. The {len(log_rows):,} "
            "that are in both are used. Given alone, either file is used in full."
        )
    return log.select_rows(log_rows), series.select_rows(tree_rows)
