"""Redraw a skygrid's precision and all its log sizes jointly (Knorr-Held and Rue 2002; Gill et al. 2013).

The precision takes a symmetric step in its coordinate. Given it and the tree, the log sizes x have the log density

    sum of (-coalescences * x - exposure * exp(-x)) - precision / 2 * sum of squared differences,

which is nearly normal. They are drawn from the normal approximation at the mode. Its inverse covariance is tridiagonal,
so the cost is linear in the number of cells. The reverse density uses the approximation for the old precision.
"""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.random import draw_bactrian, draw_normal
from mcmcmc.models.parameters import apply_coordinates
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import TimeTree
from mcmcmc.models.tree_priors.coalescent import COALESCENCES, EXPOSURE, PRECISION
from mcmcmc.moves.move import Move
from mcmcmc.moves.time.population_sizes import compute_cell_statistics

_MODE, _DIAGONAL, _SUBDIAGONAL, _STEP = 0, 1, 2, 3
_NEWTON_STEP_COUNT = 7


@compiled
def _fit_normal_approximation(time_tree: TimeTree) -> None:
    """Write the mode and the bidiagonal Cholesky factor of the negative Hessian to `time_tree.workspace`.

    Newton's method starts from a point that depends only on the tree, so the result does not depend on the present
    sizes.
    """
    mode, diagonal, subdiagonal, step = (
        time_tree.workspace[_MODE],
        time_tree.workspace[_DIAGONAL],
        time_tree.workspace[_SUBDIAGONAL],
        time_tree.workspace[_STEP],
    )
    exposure, coalescences = time_tree.table[EXPOSURE], time_tree.table[COALESCENCES]
    cell_count, precision, total_exposure = (
        len(exposure),
        time_tree.parameters.values[time_tree.epoch_parameters[PRECISION].value_indices[0]],
        0.0,
    )
    for cell in range(cell_count):
        total_exposure += exposure[cell]
    for cell in range(cell_count):
        mode[cell] = math.log(total_exposure / (time_tree.taxon_count - 1))
    for _ in range(_NEWTON_STEP_COUNT):
        for cell in range(cell_count):
            curvature = exposure[cell] * math.exp(-mode[cell])
            slope = curvature - coalescences[cell]
            subdiagonal[cell] = 0.0
            if cell > 0:
                subdiagonal[cell] = -precision / diagonal[cell - 1]
                slope += precision * (mode[cell - 1] - mode[cell]) - subdiagonal[cell] * step[cell - 1]
                curvature += precision - subdiagonal[cell] ** 2
            if cell < cell_count - 1:
                slope += precision * (mode[cell + 1] - mode[cell])
                curvature += precision
            diagonal[cell] = math.sqrt(curvature)
            step[cell] = slope / diagonal[cell]
        for cell in range(cell_count - 1, -1, -1):
            step[cell] = (
                step[cell] - (subdiagonal[cell + 1] * step[cell + 1] if cell < cell_count - 1 else 0.0)
            ) / diagonal[cell]
            mode[cell] += max(-1.5, min(step[cell], 1.5))


@compiled
def _evaluate_log_proposal(state: State, move: Move, should_draw: bool) -> float:
    """Return the log density of the log sizes under the approximation. If `should_draw`, first draw them from it."""
    time_tree, coordinates = state.time_trees[0], state.parameters.coordinates
    _fit_normal_approximation(time_tree)
    mode, diagonal, subdiagonal = (
        time_tree.workspace[_MODE],
        time_tree.workspace[_DIAGONAL],
        time_tree.workspace[_SUBDIAGONAL],
    )
    log_density = subdiagonal_term = 0.0
    for cell in range(time_tree.table.shape[1] - 1, -1, -1):
        index = move.coordinates[cell]
        if should_draw:
            coordinates[index] = mode[cell] + (draw_normal(state.random) - subdiagonal_term) / diagonal[cell]
        offset = coordinates[index] - mode[cell]
        log_density += math.log(diagonal[cell]) - (diagonal[cell] * offset + subdiagonal_term) ** 2 / 2
        subdiagonal_term = subdiagonal[cell] * offset
    return log_density


@entry
def propose_skygrid_block(state: State, move: Move) -> float:
    """`move.coordinates` are those of the sizes and then, if it is free, of the precision."""
    time_tree = state.time_trees[0]
    compute_cell_statistics(time_tree)
    log_ratio = _evaluate_log_proposal(state, move, False)
    if len(move.coordinates) > time_tree.table.shape[1]:
        state.parameters.coordinates[move.coordinates[len(move.coordinates) - 1]] += move.step_size * draw_bactrian(
            state.random
        )
        log_ratio += apply_coordinates(state.parameters)
    log_ratio -= _evaluate_log_proposal(state, move, True)
    return log_ratio + apply_coordinates(state.parameters)
