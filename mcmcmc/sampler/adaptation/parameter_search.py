"""Move a chain's site-model parameters toward their conditional mode, at the start of a time tree's warm-up.

On a long alignment they start hundreds of standard deviations from the mode. A time tree's round has few proposals for
them, so a random walk would take most of the warm-up to arrive, and their blocks would be fitted to that drift.

The search does not leave the posterior invariant, so it must only precede the samples. It uses no random numbers.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mcmcmc.jit.arrays import Floats
from mcmcmc.likelihood.engine import list_evaluated_partitions
from mcmcmc.models.parameters import ParameterLayout
from mcmcmc.models.supports import get_support
from mcmcmc.models.time.build import get_time_model
from mcmcmc.moves.parameters.sweep_targets import SweepLayout, list_site_parameters, select_sweep_blocks
from mcmcmc.sampler.build import recompute_state
from mcmcmc.sampler.chain import Chain
from mcmcmc.spec.analysis import Analysis

SEARCH_WINDOW_COUNT = 5
"""The search makes one pass after each of this many windows, in which the tree adjusts to the parameters."""
_PROBE_OFFSET, _MAX_OFFSET = 0.2, 1.0


def find_best_offsets(evaluate: Callable[[Floats], Floats], count: int) -> Floats:
    """Return an offset for each of `count` independent functions, at which it is no lower than at offset 0.

    `evaluate` maps the offsets to the functions' values. The offset is the best of three probes and a Newton step.
    """
    offsets = np.outer([0, -_PROBE_OFFSET, _PROBE_OFFSET, 0], np.ones(count))
    center, left, right = (evaluate(row) for row in offsets[:3])
    with np.errstate(invalid="ignore"):
        steps = _PROBE_OFFSET * (right - left) / (2 * np.maximum(2 * center - left - right, 1e-9))
    offsets[3] = np.nan_to_num(steps).clip(-_MAX_OFFSET, _MAX_OFFSET)
    values = np.array([center, left, right, evaluate(offsets[3])])
    return np.asarray(offsets[np.where(np.isfinite(values), values, -np.inf).argmax(axis=0), np.arange(count)])


class _Direction(NamedTuple):
    """A common shift of `coordinates`, of the free parameter with `free_index`, which affects only `partitions`."""

    coordinates: range
    free_index: int
    partitions: list[int]


def _list_batches(analysis: Analysis) -> list[list[_Direction]]:
    """Return the directions of the site models' parameters, in batches within which no two share a partition."""
    layout, batches = ParameterLayout(analysis.parameters), defaultdict(list)
    free_indices = {parameter.name: index for index, parameter in enumerate(analysis.free_parameters)}
    evaluated_indices = {partition.name: index for index, partition in enumerate(list_evaluated_partitions(analysis))}
    multiplier_names = {item[0].name for partition in analysis.partitions if (item := partition.model.multiplier)}
    batch_counts = np.zeros(len(evaluated_indices), int)
    for parameter, partition_indices in list_site_parameters(analysis):
        names = (analysis.partitions[index].name for index in sorted(partition_indices))
        partitions = [evaluated_indices[name] for name in names if name in evaluated_indices]
        if not partitions or parameter.start or parameter.name in multiplier_names:
            continue
        span = layout.continuous[parameter.name]
        # A simplex's coordinates are log ratios, so shifting all of them changes their common denominator.
        for coordinates in [range(index, index + 1) for index in span] + [span] * (len(span) > 1):
            batch_index = int(batch_counts[partitions].max())
            batches[batch_index].append(_Direction(coordinates, free_indices[parameter.name], partitions))
            batch_counts[partitions] = batch_index + 1
    return list(batches.values())


def search_parameters(analysis: Analysis, chains: list[Chain]) -> None:
    """Make one pass of coordinate ascent in each of `chains`. A parameter with a start value is left to the moves.

    Different partitions are searched together, so the time is proportional to their number. All the shards of a chain
    must make this call.
    """
    if not list_evaluated_partitions(analysis):
        return
    batches, blocks = _list_batches(analysis), select_sweep_blocks(analysis)
    clock_rate = get_time_model(analysis).clock_rate
    for chain in chains:
        if blocks:
            _search_multipliers(chain, blocks[0].sweep)
        if clock_rate.is_free and not clock_rate.start:
            _search_jointly(chain, ParameterLayout(analysis.parameters).coordinates[clock_rate.name])
        for batch in batches:
            _search_batch(chain, batch)


def _shift_coordinates(chain: Chain, spans: list[range], get_log_densities: Callable[[], Floats]) -> None:
    """Shift each of the `spans` of coordinates to a higher conditional log density, from `get_log_densities`."""
    coordinates, indices = chain.state.parameters.coordinates, np.concatenate(spans)
    start, sizes = coordinates[indices], list(map(len, spans))

    def evaluate(offsets: Floats) -> Floats:
        coordinates[indices] = start + np.repeat(offsets, sizes)
        recompute_state(chain.state)
        return get_log_densities()

    evaluate(find_best_offsets(evaluate, len(spans)))


def _search_jointly(chain: Chain, span: range) -> None:
    """Search along `span` by the whole posterior, for a parameter that other terms of the prior may depend on."""
    _shift_coordinates(chain, [span], lambda: np.array([chain.state.log_likelihood + chain.state.log_prior]))


def _search_batch(chain: Chain, batch: list[_Direction]) -> None:
    def get_log_densities() -> Floats:
        parameters, log_likelihoods = chain.state.parameters, chain.sum_partition_log_likelihoods()
        log_priors = parameters.log_priors + parameters.log_jacobians
        return np.array([log_priors[item.free_index] + log_likelihoods[item.partitions].sum() for item in batch])

    _shift_coordinates(chain, [direction.coordinates for direction in batch], get_log_densities)


def _search_multipliers(chain: Chain, sweep: SweepLayout) -> None:
    """Scale each rate multiplier of `sweep` separately, as if their prior were flat, and then normalize them."""
    if sweep.multiplier is None or sweep.multiplier.start:
        return
    parameters, count = chain.state.parameters, len(sweep.multiplier_values)
    start = parameters.values[sweep.multiplier_values]

    def evaluate(offsets: Floats) -> Floats:
        parameters.values[sweep.multiplier_values] = start * np.exp(offsets)
        recompute_state(chain.state)
        return np.asarray(offsets + np.bincount(sweep.block_by_partition, chain.sum_partition_log_likelihoods(), count))

    values = start * np.exp(find_best_offsets(evaluate, count))
    parameters.values[sweep.multiplier_values] = start
    parameters.coordinates[sweep.multiplier_coordinates] = get_support(sweep.multiplier).unconstrain(
        values / values.sum()
    )
    recompute_state(chain.state)
