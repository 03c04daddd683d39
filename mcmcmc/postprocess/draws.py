"""Single posterior samples, in the form that a likelihood evaluation or a simulation takes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcmcmc.diagnostics.series import FloatArray, select_spaced_indices
from mcmcmc.samples import RATE_ATTRIBUTE, Posterior, Trees
from mcmcmc.spec.analysis import Analysis, Parameter


class Draw(NamedTuple):
    """One sample. `values` are keyed by column name, and `lengths` is [length set, branch], in substitutions."""

    values: dict[str, float]
    parents: NDArray[np.int32]
    lengths: FloatArray


def subsample_draws(
    analysis: Analysis, posterior: Posterior, burn_in: Sequence[int], draw_count: int
) -> Iterator[Draw]:
    """About `draw_count` evenly spaced samples, equally many from each run, after its `burn_in` samples."""
    column_names = [column.name for column in posterior.columns]
    for run, start in zip(posterior.runs, burn_in, strict=True):
        rows, block_start = run.values[start:], 0
        indices = select_spaced_indices(len(rows), -(-draw_count // len(posterior.runs)))
        for trees in run.trees(start) if len(rows) else ():
            block_end = block_start + len(trees.parents)
            for index in indices[(indices >= block_start) & (indices < block_end)] - block_start:
                values = dict(zip(column_names, rows[block_start + index].tolist(), strict=True))
                yield Draw(values, trees.parents[index].copy(), _compute_lengths(analysis, trees, index, values))
            block_start = block_end


def _compute_lengths(analysis: Analysis, trees: Trees, index: int, values: Mapping[str, float]) -> FloatArray:
    """[length set, branch]: the lengths of tree `index` in substitutions per site. `values` are its sample's."""
    lengths = np.array([trees.get_lengths(length_set)[index] for length_set in range(analysis.length_set_count)])
    if analysis.time is None:
        return lengths
    if RATE_ATTRIBUTE in trees.branch_attributes:
        lengths = lengths * trees.branch_attributes[RATE_ATTRIBUTE][index]
    return lengths * get_parameter_values(analysis.time.clock_rate, values)


def get_parameter_values(parameter: Parameter, values: Mapping[str, float]) -> FloatArray:
    """The values of `parameter` in one sample's `values`, or its fixed values."""
    return np.array([values[label] for label in parameter.labels] if parameter.is_free else parameter.prior.arguments)
