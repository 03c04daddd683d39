"""The factors of `spec.analysis.Scaling`, and the densities of the default priors that are scaled by one."""

import math

from mcmcmc.jit import compiled
from mcmcmc.models.time.time_tree import NO_INDEX, ScaleFactor, TimeTree, get_parent, get_root


@compiled
def _get_clade_age(time_tree: TimeTree, constraint_index: int, taxon: int) -> float:
    """Return the age of the oldest node that has `constraint_index`. Its clade contains `taxon`."""
    node, constraint_indices = get_parent(time_tree, taxon), time_tree.tree.constraint_index
    while (
        constraint_indices[node] != constraint_index
        or constraint_indices[get_parent(time_tree, node)] == constraint_index
    ):
        node = get_parent(time_tree, node)
    return float(time_tree.age[node])


@compiled
def _compute_factor(time_tree: TimeTree, scale: ScaleFactor) -> float:
    if scale.value_index != NO_INDEX:
        value = time_tree.parameters.values[scale.value_index]
    elif scale.constraint_index != NO_INDEX:
        value = _get_clade_age(time_tree, scale.constraint_index, scale.taxon)
    else:
        value = time_tree.age[get_root(time_tree)]
    ratio = float((value - scale.offset) / scale.reference)
    return ratio if scale.power == 1 else 1 / ratio


@compiled
def compute_grid_factor(time_tree: TimeTree) -> float:
    """Return the factor that multiplies the boundaries of a skygrid's cells."""
    factor = 1.0
    for scale in time_tree.grid_scales:
        factor *= _compute_factor(time_tree, scale)
    return factor


@compiled
def compute_scaled_log_priors(time_tree: TimeTree) -> float:
    """Return the sum of the log densities of `time_tree.scaled_priors`."""
    log_density = 0.0
    for prior in time_tree.scaled_priors:
        factor, density = _compute_factor(time_tree, prior.scale), prior.density
        if not 0 < factor < math.inf:
            return -math.inf
        value = (
            time_tree.age[get_root(time_tree)]
            if prior.value_index == NO_INDEX
            else time_tree.parameters.values[prior.value_index]
        )
        offset = max(density.lower_bound, 0.0)
        density.values[0] = offset + (value - offset) / factor
        log_density += density.log_density(density) - prior.is_normalized * math.log(factor)
    return log_density
