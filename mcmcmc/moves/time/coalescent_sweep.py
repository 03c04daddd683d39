"""Sweep over a coalescent tree with the steps of `node-age`, `tip-age` and `polytomy-regraft`, given a history.

The sampler's own step updates the sorted ages, which costs time in proportion to the nodes that an age passes. Here
`models/time/lineage_integral.py` decides each step in constant time, and the caches are recomputed once at the end.
That makes a step about ten times as fast on a few hundred tips.

Only the coalescent and the history's branch terms may change, so the top node of each constraint keeps its age, as
does any node that N(t) depends on. Each branch keeps its rate, whose prior must not depend on its duration.
"""

import math

from mcmcmc.jit import compiled, entry, inlined
from mcmcmc.jit.random import Random, draw_uniform
from mcmcmc.likelihood.mutation_map import MutationMap
from mcmcmc.models.state import State
from mcmcmc.models.time.lineage_integral import LineageIntegral, load_ages, try_move_node
from mcmcmc.models.time.prior_cache import compute_calibration_term, compute_relative_rate
from mcmcmc.models.time.time_tree import (
    TimeTree,
    get_calibration_index,
    get_children,
    get_parent,
    get_root,
    get_sibling,
    has_fixed_age,
)
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.time.age_proposal import get_attachment_bounds
from mcmcmc.moves.time.polytomy import draw_polytomy_target, update_polytomies
from mcmcmc.tree.tree import has_same_constraint, swap_half_edges

PASS_COUNT = 3
_RATE_ROW = 0
_BUCKETED_PROPORTION = 0.98
_MAX_INTENSITY = 1e8
"""Beyond this intensity at the root, differences of intensities would lose too much precision."""
_STEP_OPERATIONS = 150


@inlined
def _compute_branch_change(
    time_tree: TimeTree, mutation_map: MutationMap, node: int, old_duration: float, duration: float
) -> float:
    """Return the change in the log density of the history, if the branch above `node` takes `duration`."""
    rate, count = time_tree.workspace[_RATE_ROW, node], mutation_map.counts[node]
    if rate * duration > mutation_map.max_length:
        return -math.inf
    change = mutation_map.exposures[node] * rate * (old_duration - duration)
    return float(change + count * math.log(duration / old_duration) if count else change)


@inlined
def _try_age(
    time_tree: TimeTree, integral: LineageIntegral, node: int, age: float, log_ratio: float, random: Random
) -> bool:
    """Give `node` this `age` if the test accepts it. `log_ratio` has every term but the coalescent's."""
    threshold = math.log(1 - draw_uniform(random)) - log_ratio
    is_accepted = threshold < math.inf and try_move_node(integral, node, time_tree.age[node], age, threshold)
    if is_accepted:
        time_tree.age[node] = age
    return is_accepted


@inlined
def _draw_nearby_age(random: Random, age: float, low: float, high: float, mutation_count: float) -> float:
    """Take a symmetric step from `age` on the circle from `low` to `high`. Many mutations make it smaller."""
    span = high - low
    age += span * (draw_uniform(random) - 0.5) * min(1.5 / math.sqrt(1 + mutation_count), 1.0)
    return age + span * ((age < low) - (age > high))


@compiled
def _step_inner_age(
    time_tree: TimeTree, mutation_map: MutationMap, integral: LineageIntegral, node: int, random: Random
) -> bool:
    ages, counts, (first, second) = time_tree.age, mutation_map.counts, get_children(time_tree, node)
    low, high, old_age = max(ages[first], ages[second]), ages[get_parent(time_tree, node)], ages[node]
    age = _draw_nearby_age(random, old_age, low, high, counts[node] + counts[first] + counts[second])
    log_ratio = _compute_branch_change(time_tree, mutation_map, node, high - old_age, high - age)
    for child in (first, second):
        log_ratio += _compute_branch_change(time_tree, mutation_map, child, old_age - ages[child], age - ages[child])
    return low < age < high and _try_age(time_tree, integral, node, age, log_ratio, random)


@compiled
def _step_tip_age(
    time_tree: TimeTree, mutation_map: MutationMap, integral: LineageIntegral, tip: int, random: Random
) -> bool:
    prior, old_age = time_tree.calibrations[get_calibration_index(time_tree, tip)], time_tree.age[tip]
    parent_age, log_ratio = time_tree.age[get_parent(time_tree, tip)], -compute_calibration_term(time_tree, tip)
    low, high = max(prior.lower_bound, 0.0), min(prior.upper_bound, parent_age)
    age = time_tree.age[tip] = _draw_nearby_age(random, old_age, low, high, mutation_map.counts[tip])
    log_ratio += compute_calibration_term(time_tree, tip)
    time_tree.age[tip] = old_age
    log_ratio += _compute_branch_change(time_tree, mutation_map, tip, parent_age - old_age, parent_age - age)
    return low < age < high and _try_age(time_tree, integral, tip, age, log_ratio, random)


@compiled
def _step_regraft(
    time_tree: TimeTree, mutation_map: MutationMap, integral: LineageIntegral, node: int, target: int, random: Random
) -> bool:
    """Try to move `node` and its parent to a uniform age on the branch of `target`."""
    ages, parent, origin = time_tree.age, get_parent(time_tree, node), get_sibling(time_tree, node)
    low, high = get_attachment_bounds(time_tree, ages[node], target)
    old_low, old_high = max(ages[node], ages[origin]), ages[get_parent(time_tree, parent)]
    old_age, age = ages[parent], low + (high - low) * draw_uniform(random)
    log_ratio = math.log((high - low) / (old_high - old_low))
    log_ratio += _compute_branch_change(time_tree, mutation_map, node, old_age - ages[node], age - ages[node])
    log_ratio += _compute_branch_change(
        time_tree, mutation_map, origin, old_age - ages[origin], old_high - ages[origin]
    )
    log_ratio += _compute_branch_change(time_tree, mutation_map, target, high - ages[target], age - ages[target])
    log_ratio += _compute_branch_change(time_tree, mutation_map, parent, old_high - old_age, high - age)
    if not (low < age < high and _try_age(time_tree, integral, parent, age, log_ratio, random)):
        return False
    swap_half_edges(time_tree.tree, 2 * origin + 1, 2 * parent + 1)
    swap_half_edges(time_tree.tree, 2 * parent + 1, 2 * target + 1)
    return True


@compiled
def _run_pass(state: State, move: Move, integral: LineageIntegral) -> None:
    time_tree, mutation_map, random = state.time_trees[0], state.mutation_maps[0], state.random
    for index in range(len(time_tree.nodes)):
        node = int(time_tree.nodes[index])
        target = draw_polytomy_target(time_tree, mutation_map, node, random)
        if target != node and time_tree.age[get_parent(time_tree, target)] > time_tree.age[node]:
            move.inner_step_count += 1
            move.inner_accepted_count += _step_regraft(time_tree, mutation_map, integral, node, target, random)
        if node >= time_tree.taxon_count:
            if has_same_constraint(time_tree.tree, 2 * node, 2 * node + 1):
                move.inner_step_count += 1
                move.inner_accepted_count += _step_inner_age(time_tree, mutation_map, integral, node, random)
        elif not has_fixed_age(time_tree, node):
            move.inner_step_count += 1
            move.inner_accepted_count += _step_tip_age(time_tree, mutation_map, integral, node, random)


@entry
def run_coalescent_sweep(state: State, move: Move) -> float:
    time_tree, mutation_map = state.time_trees[0], state.mutation_maps[0]
    integral, event_ages = time_tree.lineage_integrals[0], time_tree.event_age
    time_tree.fill_curve(time_tree)
    load_ages(integral, time_tree.age, time_tree.nodes, event_ages[int(_BUCKETED_PROPORTION * (len(event_ages) - 1))])
    if not integral.intensities[get_root(time_tree)] < _MAX_INTENSITY:
        return REJECT
    update_polytomies(time_tree, mutation_map)
    clock_rate = time_tree.parameters.values[time_tree.clock_rate_index]
    for node in time_tree.nodes:
        time_tree.workspace[_RATE_ROW, node] = clock_rate * compute_relative_rate(time_tree, node)
    for _ in range(PASS_COUNT):
        _run_pass(state, move, integral)
    time_tree.operation_count += _STEP_OPERATIONS * move.inner_step_count
    return 0.0
