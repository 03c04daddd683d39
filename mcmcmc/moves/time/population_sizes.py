"""Update every population size of a skyline or a skygrid, in a few sweeps of Metropolis steps.

Given the tree, the coalescent density of a size depends only on its cell's exposure and number of coalescences, so each
step is very cheap. The direction of the sweeps is random, which makes the update reversible with respect to the prior.
Its Hastings ratio therefore cancels the prior ratio, and it is always accepted.
"""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.random import draw_bactrian, draw_boolean, should_accept
from mcmcmc.models.parameters import apply_coordinates
from mcmcmc.models.state import State, evaluate_log_prior
from mcmcmc.models.time.time_tree import TimeTree
from mcmcmc.models.tree_priors.coalescent import COALESCENCES, EXPOSURE, SIZE, compute_log_smoothing_term
from mcmcmc.moves.move import REJECT, Move

_SWEEP_COUNT = 3


@compiled
def compute_cell_statistics(time_tree: TimeTree) -> None:
    """Write every cell's exposure and number of coalescences to `time_tree.table`."""
    for cell in range(time_tree.table.shape[1]):
        time_tree.table[EXPOSURE, cell] = time_tree.table[COALESCENCES, cell] = 0.0
    time_tree.interval_sum(time_tree, 0, len(time_tree.event_age) - 1)


@compiled
def _compute_log_conditional(time_tree: TimeTree, cell: int) -> float:
    """Return the log conditional density of the log size of `cell`, up to a constant."""
    size_indices, values = time_tree.epoch_parameters[SIZE].value_indices, time_tree.parameters.values
    size = values[size_indices[cell]]
    log_density = (1 - time_tree.table[COALESCENCES, cell]) * math.log(size) - time_tree.table[EXPOSURE, cell] / size
    if cell + 1 < len(size_indices):
        log_density += compute_log_smoothing_term(time_tree, size, values[size_indices[cell + 1]])
    return float(log_density + compute_log_smoothing_term(time_tree, values[size_indices[cell - 1]], size))


@entry
def propose_population_sizes(state: State, move: Move) -> float:
    """Update all sizes but the first, which has a separate prior and is updated by the slice sampler."""
    time_tree, coordinates = state.time_trees[0], state.parameters.coordinates
    size_indices, values, is_forward = (
        time_tree.epoch_parameters[SIZE].value_indices,
        time_tree.parameters.values,
        draw_boolean(state.random),
    )
    compute_cell_statistics(time_tree)
    for step in range(_SWEEP_COUNT * (len(size_indices) - 1)):
        cell = (
            1 + step % (len(size_indices) - 1) if is_forward else len(size_indices) - 1 - step % (len(size_indices) - 1)
        )
        index, old_log_density, size = (
            move.coordinates[cell],
            _compute_log_conditional(time_tree, cell),
            values[size_indices[cell]],
        )
        shift = 2 * draw_bactrian(state.random) / math.sqrt(time_tree.table[COALESCENCES, cell] + 2)
        values[size_indices[cell]] = math.exp(coordinates[index] + shift)
        if should_accept(state.random, _compute_log_conditional(time_tree, cell) - old_log_density):
            coordinates[index] += shift
        else:
            values[size_indices[cell]] = size
    if apply_coordinates(state.parameters) == REJECT:
        return REJECT
    return state.log_prior - evaluate_log_prior(state, False)
