"""Select the targets of the moves on parameters. These leave out whatever `partition-sweep` updates."""

from dataclasses import replace

from mcmcmc.models.parameters import ParameterLayout
from mcmcmc.moves.move_spec import MoveTarget, has_free_lengths, make_joint_target
from mcmcmc.moves.parameters.sweep_targets import list_site_parameters, list_swept_names
from mcmcmc.spec.analysis import Analysis, Parameter

_MAX_JOINED_BLOCKS = 8
_MAX_FITTED_COORDINATES, _SLICE_COORDINATES = 256, 32
"""A covariance matrix grows quadratically, so a parameter with more coordinates than the limit is moved in slices."""


def _make_slice_targets(analysis: Analysis, layout: ParameterLayout, parameter: Parameter) -> list[MoveTarget]:
    """Return targets on consecutive slices of a long `parameter`, such as hundreds of rate multipliers.

    The list is empty for a short parameter. It is also empty for a marginal likelihood, whose reference distribution
    needs the fit of each complete parameter.
    """
    coordinates = layout.continuous.get(parameter.name, range(0))
    if len(coordinates) <= _MAX_FITTED_COORDINATES or analysis.evidence:
        return []
    return [
        MoveTarget(
            1.0, f"{parameter.name} from {start + 1}", (parameter,), tuple(coordinates[start:][:_SLICE_COORDINATES])
        )
        for start in range(0, len(coordinates), _SLICE_COORDINATES)
    ]


def _list_unswept_parameters(analysis: Analysis) -> list[tuple[Parameter, frozenset[int]]]:
    """Return the items of `list_site_parameters` that `partition-sweep` does not update."""
    swept_names = list_swept_names(analysis)
    return [item for item in list_site_parameters(analysis) if item[0].name not in swept_names]


def select_parameters(analysis: Analysis) -> list[MoveTarget]:
    """Select each continuous parameter of the likelihood and each hyperparameter, in slices if it is long."""
    layout = ParameterLayout(analysis.parameters)
    parameters = [parameter for parameter, _ in _list_unswept_parameters(analysis)]
    parameters += [analysis.time.clock_rate] if analysis.time else []
    parameters += dict.fromkeys(source for child in analysis.parameters for _, source in child.hyperparameters)
    return [
        target
        for parameter in parameters
        for target in _make_slice_targets(analysis, layout, parameter)
        or make_joint_target(layout, [parameter], parameter.name)
    ]


def select_parameter_blocks(analysis: Analysis) -> list[MoveTarget]:
    """Select blocks of parameters that belong to the same partitions, and so share one likelihood evaluation.

    The block that all partitions share includes the tree length. A partition's parameters can be strongly correlated
    with that block, as a gamma shape is with the partition's rate. With few blocks, each is therefore also joined with
    the shared block.
    """
    layout = ParameterLayout(analysis.parameters)
    blocks: dict[frozenset[int], list[Parameter]] = {}
    slice_targets: list[MoveTarget] = []
    for parameter, partition_indices in _list_unswept_parameters(analysis):
        if slices := _make_slice_targets(analysis, layout, parameter):
            slice_targets += slices
        else:
            blocks.setdefault(partition_indices, []).append(parameter)
    shared_parameters = blocks.pop(frozenset(range(len(analysis.partitions))), [])
    includes_tree_length = has_free_lengths(analysis) and analysis.length_set_count == 1
    separate_targets = [
        target for block in blocks.values() for target in make_joint_target(layout, block, block[0].name)
    ]
    joined_targets = [
        replace(target, weight_factor=1 / len(blocks))
        for block in (blocks.values() if len(blocks) <= _MAX_JOINED_BLOCKS else ())
        for target in make_joint_target(
            layout, [*block, *shared_parameters], f"{block[0].name} and shared", includes_tree_length
        )
    ]
    shared_label = "shared" if slice_targets else ""
    targets = [
        *make_joint_target(layout, shared_parameters, shared_label, includes_tree_length),
        *separate_targets,
        *joined_targets,
        *slice_targets,
    ]
    # A long vector takes more proposals to fit and to mix.
    return [
        replace(
            target,
            weight_factor=target.weight_factor * max(1, len(target.coordinates) / 15),
            level_coordinate=layout.get_level_coordinate(target.parameters[0]),
        )
        for target in targets
    ]


def select_discrete_parameters(analysis: Analysis) -> list[MoveTarget]:
    """Select a target for each free parameter with a discrete choice, which is its last coordinate."""
    layout, swept_names = ParameterLayout(analysis.parameters), list_swept_names(analysis)
    return [
        MoveTarget(1.0, parameter.name, (parameter,), (index,), level_coordinate=index)
        for parameter in analysis.free_parameters
        if (index := layout.get_level_coordinate(parameter)) is not None and parameter.name not in swept_names
    ]
