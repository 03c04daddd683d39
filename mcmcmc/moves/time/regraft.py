"""Regraft the subtree below the virtual root's edge to a branch that is old enough.

The branch is drawn as in `guided-spr` or `learned-spr`, with the same Hastings ratio. Independently of the state, each
proposal first draws which ages change, and that determines the valid branches:

- The subtree's parent keeps its age.
- The parent draws an age on the part of the branch that is older than the subtree. A fossil within the branch's span
  becomes a sampled ancestor instead in half of these proposals, so it can change its branch and its status at once.
- Under an uncorrelated clock, up to three levels of the subtree may also follow the parent (`subtree_ages.py`), so that
  the subtree can move to a much younger branch.

The ratio is multiplied by that of the proposal densities of the old and new ages. The subtree's rate then keeps
its standard score. Under an uncorrelated clock there are two alternatives. One preserves the subtree's lengths in
substitutions and the path lengths of the rest of the tree (Douglas, Zhang and Bouckaert 2021), which suits long
branches. The other refits the rates to the branches' parsimony steps (`refitted_rates.py`), which suits short ones.
"""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.random import draw_boolean, draw_index, draw_uniform
from mcmcmc.models.state import State, has_mapped_subchain, prepare_engines, update_split_index
from mcmcmc.models.time.time_tree import (
    STRICT,
    TimeTree,
    can_regraft,
    get_children,
    get_parent,
    get_sibling,
    is_real_node,
    is_root,
    is_sampled_ancestor,
    is_uncorrelated,
    regraft_parent,
    set_age,
)
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.time.age_proposal import compute_log_age_density, draw_age, get_attachment_bounds
from mcmcmc.moves.time.branch_lengths import preserve_dirty_distances, transfer_distance
from mcmcmc.moves.time.refitted_rates import standardize_fitted_rates, unstandardize_fitted_rates
from mcmcmc.moves.time.standardized_rates import standardize_rate, unstandardize_rate
from mcmcmc.moves.time.subtree_ages import follow_parent_age, list_following_nodes
from mcmcmc.moves.unrooted.guided_spr import draw_parsimony_tolerance, weight_by_parsimony
from mcmcmc.tree.parsimony import exclude_equivalent_candidates
from mcmcmc.tree.regraft_candidates import compute_edge_probability, draw_candidate
from mcmcmc.tree.split_index import weight_by_split_counts

_KEEP_AGES = -1
"""In place of a depth, this means that the subtree's parent keeps its age too."""
_DEPTHS = (_KEEP_AGES, _KEEP_AGES, _KEEP_AGES, 0, 0, 0, 0, 1, 2, 3)
_KEEP_RATES, _KEEP_LENGTHS, _REFIT_RATES = range(3)
_KEEP_RATES_PROBABILITY = 0.2
_REFIT_PROBABILITY, _MAPPED_REFIT_PROBABILITY = 0.1, 0.5
"""Parsimony steps predict lengths well only on data like those whose mutations are mapped, and not for fossils."""
_MATCHED_SEARCH_PROBABILITY = 0.15


@compiled
def _draw_depth(state: State) -> int:
    """Draw the number of levels of the subtree whose ages follow that of its parent, or `_KEEP_AGES`."""
    depth = _DEPTHS[draw_index(state.random, len(_DEPTHS))]
    return depth if is_uncorrelated(state.time_trees[0]) else min(depth, 0)


@compiled
def _draw_rate_mode(state: State) -> int:
    uniform = draw_uniform(state.random)
    if uniform < _KEEP_RATES_PROBABILITY or not is_uncorrelated(state.time_trees[0]):
        return _KEEP_RATES
    refit_probability = _MAPPED_REFIT_PROBABILITY if len(state.mutation_maps) else _REFIT_PROBABILITY
    return _REFIT_RATES if 1 - uniform < refit_probability else _KEEP_LENGTHS


@compiled
def _exclude_invalid_targets(state: State, node: int, depth: int) -> None:
    """Give the weight 0 to each candidate on which the constraints or the ages do not allow the parent of `node`."""
    time_tree, candidates = state.time_trees[0], state.regraft_candidates
    parent, min_age = get_parent(time_tree, node), list_following_nodes(time_tree, node, depth)[1]
    for candidate in range(2, candidates.count):
        target = candidates.target[candidate] >> 1
        if candidates.weight[candidate] > 0:
            low, high = get_attachment_bounds(time_tree, min_age, target)
            is_in_range = time_tree.age[target] < time_tree.age[parent] < high if depth == _KEEP_AGES else low < high
            if not (is_in_range and is_real_node(time_tree, target) and can_regraft(time_tree, parent, target)):
                candidates.weight[candidate] = 0.0


@compiled
def _can_be_ancestor(time_tree: TimeTree, node: int) -> bool:
    """Return whether `node` is a fossil that could be a sampled ancestor of its sibling."""
    is_fossil = time_tree.allows_sampled_ancestors != 0 and node < time_tree.taxon_count
    return bool(is_fossil and time_tree.age[get_sibling(time_tree, node)] < time_tree.age[node])


@compiled
def _get_parent_bounds(time_tree: TimeTree, node: int, min_age: float) -> tuple[float, float]:
    sibling_age = time_tree.age[get_sibling(time_tree, node)]
    return max(min_age, sibling_age), time_tree.age[get_parent(time_tree, get_parent(time_tree, node))]


@compiled
def _compute_log_parent_density(time_tree: TimeTree, node: int, min_age: float) -> float:
    """Return the log density with which `_draw_parent_age` proposes the present age of the parent of `node`."""
    log_density = -math.log(2.0) * _can_be_ancestor(time_tree, node)
    if is_sampled_ancestor(time_tree, node):
        return log_density
    low, high = _get_parent_bounds(time_tree, node, min_age)
    return log_density + compute_log_age_density(low, high, time_tree.age[get_parent(time_tree, node)])


@compiled
def _draw_parent_age(state: State, node: int, min_age: float) -> float:
    time_tree = state.time_trees[0]
    if _can_be_ancestor(time_tree, node) and draw_boolean(state.random):
        return float(time_tree.age[node])
    low, high = _get_parent_bounds(time_tree, node, min_age)
    return draw_age(state.random, low, high)


@compiled
def _list_changed_branches(time_tree: TimeTree, node: int, target: int, count: int) -> int:
    """Extend the `count` listed nodes with the others whose mutations the regraft reassigns. Return the new count."""
    nodes = time_tree.preorder
    if count == 1 and node >= time_tree.taxon_count:
        nodes[1], nodes[2] = get_children(time_tree, node)
        count = 3
    nodes[count], nodes[count + 1], nodes[count + 2] = get_parent(time_tree, node), get_sibling(time_tree, node), target
    return count + 3


@compiled
def _move_subtree(state: State, node: int, target: int, depth: int) -> float:
    """Regraft `node` above `target`, update the ages and rates, and return their part of the log Hastings ratio."""
    time_tree = state.time_trees[0]
    parent, origin = get_parent(time_tree, node), get_sibling(time_tree, node)
    count, min_age = list_following_nodes(time_tree, node, depth)
    branches = time_tree.preorder[: _list_changed_branches(time_tree, node, target, count)]
    rate_mode = _draw_rate_mode(state)
    log_ratio = standardize_fitted_rates(state, branches) if rate_mode == _REFIT_RATES else 0.0
    log_jacobian = 0.0 if time_tree.clock == STRICT else standardize_rate(time_tree, node)
    was_root, was_ancestor = is_root(time_tree, parent), is_sampled_ancestor(time_tree, node)

    if depth == _KEEP_AGES:
        regraft_parent(time_tree, node, target)
    else:
        log_ratio += _compute_log_parent_density(time_tree, node, min_age)
        regraft_parent(time_tree, node, target)
        set_age(time_tree, parent, _draw_parent_age(state, node, min_age))
        log_ratio += follow_parent_age(time_tree, count) - _compute_log_parent_density(time_tree, node, min_age)

    if rate_mode == _REFIT_RATES:
        return log_ratio + unstandardize_fitted_rates(state, branches)
    if rate_mode == _KEEP_LENGTHS:
        preserve_dirty_distances(time_tree)
        if not (was_root or is_root(time_tree, parent)):
            transfer_distance(time_tree, parent, origin, target)
        if not (was_ancestor or is_sampled_ancestor(time_tree, node)):
            return log_ratio
    return log_ratio if time_tree.clock == STRICT else log_ratio + log_jacobian + unstandardize_rate(time_tree, node)


@compiled
def _can_prune(time_tree: TimeTree, node: int) -> bool:
    return (
        is_real_node(time_tree, node)
        and not is_root(time_tree, node)
        and not is_sampled_ancestor(time_tree, get_sibling(time_tree, node))
    )


@compiled
def _weight_targets(state: State, node: int, depth: int, rate: float, tolerance: float) -> None:
    """Weight the valid candidates by parsimony. With a mapped subchain, omit those that its moves reach cheaply."""
    weight_by_parsimony(state, 2 * node + 1, rate, tolerance)
    _exclude_invalid_targets(state, node, depth)
    if has_mapped_subchain(state):
        exclude_equivalent_candidates(state.parsimony, state.regraft_candidates, 2 * node + 1)


@compiled
def _get_search_probability(state: State, step_count: int) -> float:
    """Return the probability of a search, for a subtree that adds `step_count` parsimony steps where it is.

    A subtree that adds none has only equivalent and worse alternatives.
    """
    return _MATCHED_SEARCH_PROBABILITY if step_count == 0 and has_mapped_subchain(state) else 1.0


@entry
def propose_time_regraft(state: State, move: Move) -> float:
    time_tree, candidates, node = state.time_trees[0], state.regraft_candidates, state.tree.virtual_root >> 1
    if not _can_prune(time_tree, node):
        return REJECT
    parsimony, steps = state.parsimony, state.parsimony.added_steps
    parsimony.score_candidates(parsimony, candidates, 2 * node + 1, 0, 0.0)
    search_probability = _get_search_probability(state, steps[0])
    if draw_uniform(state.random) >= search_probability:
        return REJECT
    origin, depth = get_sibling(time_tree, node), _draw_depth(state)
    rate, tolerance = draw_parsimony_tolerance(state)
    _weight_targets(state, node, depth, rate, tolerance)
    candidate, forward_probability = draw_candidate(candidates, 1 / move.step_size, draw_uniform(state.random))
    if forward_probability == 0:
        return REJECT
    extra_steps = steps[candidate] - steps[0]
    log_ratio = rate * extra_steps + math.log(_get_search_probability(state, steps[candidate]) / search_probability)
    prepare_engines(state)
    log_ratio += _move_subtree(state, node, candidates.target[candidate] >> 1, depth)
    _weight_targets(state, node, depth, rate, tolerance - extra_steps)
    return log_ratio + math.log(compute_edge_probability(candidates, 1 / move.step_size, origin) / forward_probability)


@entry
def propose_learned_time_regraft(state: State, move: Move) -> float:
    time_tree, candidates, node = state.time_trees[0], state.regraft_candidates, state.tree.virtual_root >> 1
    if not _can_prune(time_tree, node):
        return REJECT
    origin, depth = get_sibling(time_tree, node), _draw_depth(state)
    weight_by_split_counts(state.split_indices[0], candidates, 2 * node + 1)
    _exclude_invalid_targets(state, node, depth)
    candidate, forward_probability = draw_candidate(candidates, 1 / move.step_size, draw_uniform(state.random))
    if forward_probability == 0:
        return REJECT
    prepare_engines(state)
    log_ratio = _move_subtree(state, node, candidates.target[candidate] >> 1, depth)
    update_split_index(state, False)
    weight_by_split_counts(state.split_indices[0], candidates, 2 * node + 1)
    _exclude_invalid_targets(state, node, depth)
    return log_ratio + math.log(compute_edge_probability(candidates, 1 / move.step_size, origin) / forward_probability)
