"""Hamiltonian Monte Carlo on all free ages, uncorrelated branch rates and the clock rate, given a mutation history.

An age's coordinate is the logit of its ratio: the proportion of the way from its floor, which is the oldest fixed age
below it, to its parent (Ji et al. 2023). The root's is the log of its height above its floor. A rate's coordinate is
its log plus a fixed proportion of the log of its expected substitutions, as in `mapped_rates.py`, which leaves it
nearly independent of the ages. The masses depend only on the topology and the mutation counts.

The leapfrog integrator is reversible and preserves volume for any force that depends only on the position. The force
may therefore be approximate: it treats the rates' prior as lognormal, and omits the clock rate's. The Hastings ratio is
the loss of kinetic energy plus the change in the log Jacobian of the ratios.
"""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.random import draw_normal, draw_uniform
from mcmcmc.models.clocks.densities import compute_expected_substitutions, compute_log_rate_moments
from mcmcmc.models.parameters import apply_coordinates
from mcmcmc.models.state import State
from mcmcmc.models.time.prior_cache import compute_relative_rate
from mcmcmc.models.time.prior_gradient import compute_age_slope, prepare_age_slopes
from mcmcmc.models.time.time_tree import (
    TimeTree,
    fill_preorder,
    get_parent,
    has_fixed_age,
    is_uncorrelated,
    mark_dirty,
)
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.time.mapped_rates import compute_rate_information

_LEAPFROG_STEP_COUNT = 10
_AGES, _RATES = 0, 4
_POSITION, _MOMENTUM, _INVERSE_MASS, _FORCE = range(4)
_FLOOR, _COUPLING = 8, 9
"""Rows of `TimeTree.workspace`. The first four names are offsets from `_AGES` and `_RATES`.

A variable that does not move has an inverse mass of 0. The clock rate takes the column of a dummy taxon in `_RATES`.
`_COUPLING` is the proportion of the log expected substitutions in a rate's coordinate.
"""


@compiled
def _is_free(time_tree: TimeTree, node: int) -> bool:
    return bool(time_tree.workspace[_AGES + _INVERSE_MASS, node] > 0)


@compiled
def _set_masses(state: State, move: Move) -> None:
    """Fill the floors, couplings and inverse masses. An age's mass grows with the information on the ages below it."""
    time_tree, mutation_map = state.time_trees[0], state.mutation_maps[0]
    workspace, total_count = time_tree.workspace, 0.0
    subtree_stiffness = workspace[_AGES + _FORCE]
    for row in range(len(workspace)):
        for column in range(workspace.shape[1]):
            workspace[row, column] = 0.0
    for index in range(len(time_tree.preorder) - 1, -1, -1):
        node = time_tree.preorder[index]
        count, information = mutation_map.counts[node], compute_rate_information(time_tree, mutation_map, node)
        effective_count, parent = count / (1 + information), get_parent(time_tree, node)
        if node < time_tree.taxon_count or has_fixed_age(time_tree, node):
            workspace[_FLOOR, node], subtree_stiffness[node] = time_tree.age[node], 0.0
        else:
            mass = 0.3 + (0.2 if index else 0.5) * (effective_count + subtree_stiffness[node])
            workspace[_AGES + _INVERSE_MASS, node] = 1 / mass
        workspace[_FLOOR, parent] = max(workspace[_FLOOR, parent], workspace[_FLOOR, node])
        subtree_stiffness[parent] += effective_count + 0.5 + 0.5 * subtree_stiffness[node]
        if is_uncorrelated(time_tree):
            typical_substitutions = (count + 0.5) / (mutation_map.exposures[node] + 1)
            variance = compute_log_rate_moments(time_tree, node, typical_substitutions)[1]
            workspace[_RATES + _INVERSE_MASS, node] = 1 / (count + 1 / variance)
            workspace[_COUPLING, node] = information / (1 + information)
        total_count += effective_count
    workspace[_RATES + _INVERSE_MASS, time_tree.taxon_count] = len(move.coordinates) / (total_count + 1)


@compiled
def _compute_rate_offset(time_tree: TimeTree, node: int) -> float:
    """Return the difference between the rate coordinate of `node` and its log rate."""
    coupling = time_tree.workspace[_COUPLING, node]
    return coupling * math.log(compute_expected_substitutions(time_tree, node)) if coupling > 0 else 0.0


@compiled
def _read_positions(state: State, move: Move) -> None:
    time_tree = state.time_trees[0]
    workspace, age = time_tree.workspace, time_tree.age
    for index, node in enumerate(time_tree.preorder):
        if _is_free(time_tree, node):
            duration = age[get_parent(time_tree, node)] - age[node] if index else 1.0
            workspace[_AGES + _POSITION, node] = math.log((age[node] - workspace[_FLOOR, node]) / duration)
        workspace[_RATES + _POSITION, node] = time_tree.log_rate[node] + _compute_rate_offset(time_tree, node)
    for coordinate in move.coordinates:
        workspace[_RATES + _POSITION, time_tree.taxon_count] = state.parameters.coordinates[coordinate]


@compiled
def _write_positions(state: State, move: Move) -> float:
    """Edit `state` to have the positions, and return the resulting change in the clock rate's log Jacobian."""
    time_tree, log_jacobian = state.time_trees[0], 0.0
    workspace, age = time_tree.workspace, time_tree.age
    for coordinate in move.coordinates:
        state.parameters.coordinates[coordinate] = workspace[_RATES + _POSITION, time_tree.taxon_count]
        log_jacobian = apply_coordinates(state.parameters)
    for index, node in enumerate(time_tree.preorder):
        if _is_free(time_tree, node):
            odds, floor = math.exp(workspace[_AGES + _POSITION, node]), workspace[_FLOOR, node]
            age[node] = floor + odds * ((age[get_parent(time_tree, node)] - floor) / (1 + odds) if index else 1.0)
        if is_uncorrelated(time_tree):
            time_tree.log_rate[node] = workspace[_RATES + _POSITION, node] - _compute_rate_offset(time_tree, node)
    return log_jacobian


@compiled
def _compute_log_jacobian(time_tree: TimeTree) -> float:
    """Return the log determinant of the derivatives of the free ages by their coordinates."""
    age, log_jacobian = time_tree.age, 0.0
    for index, node in enumerate(time_tree.preorder):
        if _is_free(time_tree, node):
            floor, parent_age = time_tree.workspace[_FLOOR, node], age[get_parent(time_tree, node)]
            complement = (parent_age - age[node]) / (parent_age - floor) if index else 1.0
            log_jacobian += math.log((age[node] - floor) * complement)
    return log_jacobian


@compiled
def _compute_forces(state: State) -> None:
    """Differentiate the log density of the coordinates, from the tips to the root.

    Until a node is reached, its age's force accumulates the derivative by its age at fixed coordinates of other nodes.
    """
    time_tree, mutation_map = state.time_trees[0], state.mutation_maps[0]
    workspace, age, clock_force = time_tree.workspace, time_tree.age, 0.0
    age_forces, rate_forces = workspace[_AGES + _FORCE], workspace[_RATES + _FORCE]
    prepare_age_slopes(time_tree)
    for node in time_tree.nodes:
        age_forces[node] = compute_age_slope(time_tree, node) if _is_free(time_tree, node) else 0.0
    for index in range(len(time_tree.preorder) - 1, -1, -1):
        node = time_tree.preorder[index]
        parent, expected = get_parent(time_tree, node), compute_expected_substitutions(time_tree, node)
        length = expected * compute_relative_rate(time_tree, node) if expected > 0 else 0.0
        length_force = mutation_map.counts[node] - mutation_map.exposures[node] * length
        if is_uncorrelated(time_tree):
            mean, variance = compute_log_rate_moments(time_tree, node, expected)
            rate_forces[node] = length_force - (time_tree.log_rate[node] - mean) / variance
            length_force -= workspace[_COUPLING, node] * rate_forces[node]
        clock_force += length_force
        if expected > 0:
            age_forces[parent] += length_force / (age[parent] - age[node])
            age_forces[node] -= length_force / (age[parent] - age[node])
        if _is_free(time_tree, node):
            height, span = age[node] - workspace[_FLOOR, node], age[parent] - workspace[_FLOOR, node]
            # The root's parent is infinitely old, so its ratio is 0.
            ratio = height / span
            age_forces[parent] += age_forces[node] * ratio + 1 / span
            age_forces[node] = age_forces[node] * height * (1 - ratio) + 1 - 2 * ratio
    rate_forces[time_tree.taxon_count] = clock_force


@compiled
def _update_momenta(time_tree: TimeTree, force_step: float, position_step: float) -> float:
    """Apply the forces for `force_step`, then move the positions for `position_step`. Return the kinetic energy."""
    workspace, energy = time_tree.workspace, 0.0
    for row in (_AGES, _RATES):
        for column in range(time_tree.tree.edge_count):
            inverse_mass = workspace[row + _INVERSE_MASS, column]
            if inverse_mass > 0:
                momentum = workspace[row + _MOMENTUM, column] + force_step * workspace[row + _FORCE, column]
                workspace[row + _MOMENTUM, column] = momentum
                workspace[row + _POSITION, column] += position_step * inverse_mass * momentum
                energy += inverse_mass * momentum**2 / 2
    return energy


@entry
def propose_hamiltonian(state: State, move: Move) -> float:
    """`move.coordinates` has the clock rate's coordinate if that is free."""
    time_tree, workspace = state.time_trees[0], state.time_trees[0].workspace
    fill_preorder(time_tree)
    _set_masses(state, move)
    _read_positions(state, move)
    for node in time_tree.nodes:
        mark_dirty(time_tree, node)
    time_tree.needs_full_update = 1
    for row in (_AGES, _RATES):
        for column in range(time_tree.tree.edge_count):
            if workspace[row + _INVERSE_MASS, column] > 0:
                deviation = 1 / math.sqrt(workspace[row + _INVERSE_MASS, column])
                workspace[row + _MOMENTUM, column] = deviation * draw_normal(state.random)

    step_size = move.step_size * (0.7 + 0.6 * draw_uniform(state.random))
    _compute_forces(state)
    log_ratio = _update_momenta(time_tree, 0.0, 0.0) - _compute_log_jacobian(time_tree)
    for step in range(_LEAPFROG_STEP_COUNT):
        if not math.isfinite(_update_momenta(time_tree, step_size if step else step_size / 2, step_size)):
            return REJECT
        log_ratio += _write_positions(state, move)
        _compute_forces(state)
    time_tree.operation_count += 100 * _LEAPFROG_STEP_COUNT * len(time_tree.nodes)
    return log_ratio + _compute_log_jacobian(time_tree) - _update_momenta(time_tree, step_size / 2, 0.0)
