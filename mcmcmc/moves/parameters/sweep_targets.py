"""Divide the parameters of a partitioned analysis into the blocks of `partition-sweep`."""

import math
from dataclasses import dataclass

from mcmcmc.likelihood.engine import list_evaluated_partitions
from mcmcmc.models.parameters import ParameterLayout
from mcmcmc.models.supports import get_support
from mcmcmc.moves.move_spec import MoveTarget, has_free_lengths
from mcmcmc.spec.analysis import Analysis, Parameter

_MAX_VALUE_COUNT = 20
"""A parameter with more values needs many more proposals than the others, and so keeps moves of its own."""
_REFERENCE_TAXON_COUNT = 32
"""The number of taxa at which a sweep has the catalogue's weight. A larger tree can afford more sweeps in a round."""
_MANY_BLOCKS, _MANY_BLOCKS_MIN_WEIGHT = 100, 0.6
"""The stopping rule waits for the worst of all parameters, so the more blocks there are, the more sweeps it needs."""
_GROUPED_MIN_WEIGHT = 0.8
"""Rare groupings of the exchange rates fill the tails of the rates, which mix more slowly than warm-up can measure."""


@dataclass(frozen=True)
class SweepLayout:
    """The indices that all blocks of a sweep share.

    If the sweep updates the `multiplier` parameter, block k has its value k. `multiplier_values` and
    `multiplier_coordinates` are then its indices in `Parameters`, and on a time tree `clock_rate_index` is the clock
    rate's index in `Parameters.free`. `block_by_partition` has an element for each evaluated partition,
    which is the number of blocks if the partition is in none.
    """

    block_by_partition: tuple[int, ...]
    multiplier: Parameter | None
    multiplier_values: range
    multiplier_coordinates: range
    clock_rate_index: int | None


@dataclass(frozen=True, kw_only=True)
class SweepTarget(MoveTarget):
    """Block `block_index` of a sweep. `free_indices` are the indices of its `parameters` in `Parameters.free`.

    If it `includes_tree_length`, its last coordinate is the log of the tree length times its multiplier's value.
    """

    sweep: SweepLayout
    block_index: int
    free_indices: tuple[int, ...]


def list_site_parameters(analysis: Analysis) -> list[tuple[Parameter, frozenset[int]]]:
    """Return each free parameter of the site models, with the indices of the partitions that use it."""
    entries_by_name: dict[str, tuple[Parameter, list[int]]] = {}
    for index, partition in enumerate(analysis.partitions):
        for parameter in partition.model.parameters:
            if parameter.is_free:
                entries_by_name.setdefault(parameter.name, (parameter, []))[1].append(index)
    return [(parameter, frozenset(indices)) for parameter, indices in entries_by_name.values()]


def _find_swept_multiplier(analysis: Analysis) -> Parameter | None:
    """Return the rate multipliers if they cover all partitions, and the tree can be rescaled to compensate for them."""
    multipliers = [partition.model.multiplier for partition in analysis.partitions]
    if not (first := multipliers[0]) or any(not item or item[0].name != first[0].name for item in multipliers):
        return None
    is_scalable = analysis.time.clock_rate.is_free if analysis.time else has_free_lengths(analysis)
    is_free_simplex = first[0].is_free and first[0].support == "simplex"
    return first[0] if is_scalable and is_free_simplex and analysis.length_set_count == 1 else None


def select_sweep_blocks(analysis: Analysis) -> list[SweepTarget]:
    """Select a block for each partition, or for each set of partitions with one rate multiplier, or else none.

    A block has the parameters that no other block's partitions use. A marginal likelihood has no sweep, because its
    reference distribution is made of the fits of `parameter-walk`.
    """
    if analysis.evidence or len(analysis.partitions) < 2:
        return []
    layout, multiplier = ParameterLayout(analysis.parameters), _find_swept_multiplier(analysis)
    keys = [
        partition.model.multiplier[1] if multiplier and partition.model.multiplier else index
        for index, partition in enumerate(analysis.partitions)
    ]
    hyperparameter_names = {source.name for child in analysis.parameters for _, source in child.hyperparameters}
    parameters_by_key: dict[int, list[Parameter]] = {key: [] for key in sorted(keys)}
    for parameter, partition_indices in list_site_parameters(analysis):
        key, *other_keys = {keys[index] for index in partition_indices}
        if not other_keys and len(parameter.labels) <= _MAX_VALUE_COUNT and parameter.name not in hyperparameter_names:
            parameters_by_key[key].append(parameter)
    blocks = {
        key: sorted(parameters, key=lambda parameter: not get_support(parameter).is_discrete)
        for key, parameters in parameters_by_key.items()
        if multiplier or any(layout.continuous[parameter.name] for parameter in parameters)
    }
    if len(blocks) < 2:
        return []

    block_by_key = {key: index for index, key in enumerate(blocks)}
    name_by_key = {key: partition.name for key, partition in zip(keys, analysis.partitions, strict=True)}
    free_index_by_name = {parameter.name: index for index, parameter in enumerate(analysis.free_parameters)}
    evaluated_partitions = set(list_evaluated_partitions(analysis))
    sweep = SweepLayout(
        block_by_partition=tuple(
            block_by_key.get(key, len(blocks))
            for key, partition in zip(keys, analysis.partitions, strict=True)
            if partition in evaluated_partitions
        ),
        multiplier=multiplier,
        multiplier_values=layout.values[multiplier.name] if multiplier else range(0),
        multiplier_coordinates=layout.coordinates[multiplier.name] if multiplier else range(0),
        clock_rate_index=free_index_by_name.get(analysis.time.clock_rate.name) if analysis.time else None,
    )
    total_weight = max(math.sqrt(len(analysis.alignment.taxa) / _REFERENCE_TAXON_COUNT), 1)
    min_total_weight = _MANY_BLOCKS_MIN_WEIGHT * min(math.sqrt(len(blocks) / _MANY_BLOCKS), 1)
    if any(parameter.support == "grouped" for parameters in blocks.values() for parameter in parameters):
        min_total_weight = _GROUPED_MIN_WEIGHT
    return [
        SweepTarget(
            weight_factor=total_weight / len(blocks),
            min_weight=min_total_weight / len(blocks),
            label=name_by_key[key],
            parameters=tuple(parameters),
            coordinates=tuple(index for parameter in parameters for index in layout.continuous[parameter.name]),
            includes_tree_length=multiplier is not None,
            level_coordinate=layout.get_level_coordinate(parameters[0]) if parameters else None,
            sweep=sweep,
            block_index=block_by_key[key],
            free_indices=tuple(free_index_by_name[parameter.name] for parameter in parameters),
        )
        for key, parameters in blocks.items()
    ]


def list_swept_names(analysis: Analysis) -> set[str]:
    """Return the names of the parameters that `partition-sweep` updates in `analysis`."""
    blocks = select_sweep_blocks(analysis)
    return {
        parameter.name for block in blocks for parameter in (*block.parameters, block.sweep.multiplier) if parameter
    }
