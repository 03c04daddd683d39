"""Regraft the subtree below the virtual root's edge to a different sequence, and edit the history to match.

1. The parent's mutations join the sibling's. Going up from there, each node below a mutation becomes the pivot with
   probability 1/2, and the top of the constraint does if none has.
2. The parent keeps its age, or its height above the subtree is multiplied by a factor. `regraft_guide.py` draws the
   target, a branch of that age below the pivot.
3. Each mutation of the target goes above or below the new parent, with odds from their durations and its factor.
4. Where the parent's state has changed, a subtree whose data allow it takes the new state. Any other keeps its own,
   and its branch gains, loses or alters one mutation.

The reverse move chooses the same pivot. Every mutation keeps its position, and a new one draws it uniformly, so the
Hastings ratio consists of the probabilities of steps 1 to 3 and the factor of step 2. A proposal is rejected if it
involves two mutations of one site on one branch, or if `polytomy-regraft` could make it. Both rules are symmetric.
"""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.random import Random, draw_bactrian, draw_boolean, draw_uniform
from mcmcmc.likelihood.sparse.history import (
    NO_INDEX,
    MutationHistory,
    allocate_mutation,
    as_history,
    compute_log_mutation_rate,
    edit_mutation,
    find_only_mutation,
    move_mutation,
    update_edge,
)
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import (
    TimeTree,
    get_children,
    get_parent,
    get_sibling,
    has_fixed_age,
    is_root,
    regraft_parent,
    set_age,
)
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.time.regraft_guide import (
    clear_guide,
    compute_mutation_factor,
    compute_target_probability,
    draw_target,
    find_free_states,
    find_state,
    find_subtree_differences,
    get_pruned_parent,
    get_site_change,
    mark_shared_mutations,
    toggle_path_changes,
)
from mcmcmc.tree.tree import has_same_constraint


@compiled
def _has_repeated_site(history: MutationHistory, node: int, other_node: int) -> bool:
    """Return whether two of the mutations above `node` and `other_node` are at one site."""
    for edge, other_edge in ((node, other_node), (other_node, node)):
        mutation = history.first_on_edge[edge]
        while mutation != NO_INDEX:
            site, mutation = history.sites[mutation], history.next_on_edge[mutation]
            if not find_only_mutation(history, edge, site)[1] or find_only_mutation(history, other_edge, site)[0] >= 0:
                return True
    return False


@compiled
def _draw_pivot(history: MutationHistory, time_tree: TimeTree, node: int, random: Random) -> int:
    while has_same_constraint(time_tree.tree, 2 * node, 2 * node + 1) and (
        history.first_on_edge[node] == NO_INDEX or draw_boolean(random)
    ):
        node = get_parent(time_tree, node)
    return node


@compiled
def _compute_attachment_probability(
    history: MutationHistory, time_tree: TimeTree, subtree: int, pivot: int, target: int, age: float
) -> float:
    """Return the probability of drawing `target` and leaving it all its mutations, over that of `pivot` from there.

    A factor that depends only on the pivot is omitted.
    """
    probability = compute_target_probability(history, time_tree, subtree, pivot, age, target)
    node = get_pruned_parent(time_tree, subtree, target)
    while node != pivot:
        probability *= 1 + (history.first_on_edge[node] != NO_INDEX)
        node = get_parent(time_tree, node)
    mutation = history.first_on_edge[target]
    while mutation != NO_INDEX:
        probability /= 1 + _compute_upper_odds(history, time_tree, subtree, target, age, mutation)
        mutation = history.next_on_edge[mutation]
    return probability


@compiled
def _compute_upper_odds(
    history: MutationHistory, time_tree: TimeTree, subtree: int, target: int, age: float, mutation: int
) -> float:
    """Return the odds that `mutation` lies above an attachment at `age` on the branch of `target`."""
    upper_duration = time_tree.age[get_pruned_parent(time_tree, subtree, target)] - age
    factor = compute_mutation_factor(history, time_tree, subtree, mutation)
    return float(factor * upper_duration / (age - time_tree.age[target]))


@compiled
def _divide_mutations(
    history: MutationHistory, time_tree: TimeTree, subtree: int, target: int, age: float, random: Random
) -> float:
    """Give some mutations of `target` to the parent of `subtree`, and return the product of their odds."""
    odds_product, mutation = 1.0, history.first_on_edge[target]
    while mutation != NO_INDEX:
        odds = _compute_upper_odds(history, time_tree, subtree, target, age, mutation)
        next_mutation = history.next_on_edge[mutation]
        if draw_uniform(random) * (1 + odds) < odds:
            move_mutation(history, mutation, get_parent(time_tree, subtree))
            odds_product *= odds
        mutation = next_mutation
    return odds_product


@compiled
def _reconnect_site(history: MutationHistory, time_tree: TimeTree, subtree: int, site: int, random: Random) -> float:
    """Take step 4 at `site`. Return the change in the log of its mutations' rates, or REJECT."""
    new_state = find_state(history, time_tree, get_parent(time_tree, subtree), site)
    old_state, free_states = (
        new_state ^ get_site_change(history, site),
        find_free_states(history, time_tree, subtree, site),
    )
    mutation, is_only = find_only_mutation(history, subtree, site)
    if mutation == NO_INDEX:
        if free_states >> new_state & 1:
            history.has_changed_subtree = 1
            return 0.0
        mutation = allocate_mutation(history, site)
        if mutation == NO_INDEX:
            return REJECT
        history.positions[mutation] = draw_uniform(random)
        edit_mutation(history, mutation, subtree, new_state, old_state)
        return compute_log_mutation_rate(history, mutation)
    end_state, old_log_rate = int(history.end_states[mutation]), compute_log_mutation_rate(history, mutation)
    # Without its mutation, a subtree that allows `old_state` would take that state in the reverse move.
    if not is_only or (end_state == new_state and free_states >> old_state & 1):
        return REJECT
    if end_state == new_state:
        move_mutation(history, mutation, NO_INDEX)
        return -old_log_rate
    edit_mutation(history, mutation, subtree, new_state, end_state)
    return compute_log_mutation_rate(history, mutation) - old_log_rate


@compiled
def _update_edges(history: MutationHistory, time_tree: TimeTree, subtree: int, origin: int, target: int) -> float:
    """Call `update_edge` for each edge that the regraft has changed, parents first, and return the sum."""
    nodes, node_count, index, log_ratio = history.node_list, 3, 0, 0.0
    nodes[0], nodes[1], nodes[2] = get_parent(time_tree, subtree), target, origin
    node_count -= origin == target
    nodes[node_count], first_subtree_index = subtree, node_count
    while index <= node_count:
        node = int(nodes[index])
        log_ratio += update_edge(history, node, history.exit_rates[get_parent(time_tree, node)])
        if history.has_changed_subtree and index >= first_subtree_index and node >= time_tree.taxon_count:
            nodes[node_count + 1], nodes[node_count + 2] = get_children(time_tree, node)
            node_count += 2
        index += 1
    return log_ratio


@compiled
def _attach_subtree(
    history: MutationHistory, time_tree: TimeTree, subtree: int, pivot: int, age: float, random: Random
) -> float:
    """Take steps 2 to 4 with the guide prepared, and return their log ratio. The edits so far are those of step 1."""
    parent, origin = get_parent(time_tree, subtree), get_sibling(time_tree, subtree)
    old_age, old_edits = time_tree.age[parent], history.mutation_edits[: history.mutation_edit_count]
    target = draw_target(history, time_tree, subtree, pivot, age, random)
    if target == NO_INDEX:
        return REJECT
    ratio = _compute_attachment_probability(history, time_tree, subtree, pivot, origin, old_age)
    for edit in old_edits:
        ratio *= _compute_upper_odds(history, time_tree, subtree, origin, old_age, edit[0])
    ratio /= _compute_attachment_probability(history, time_tree, subtree, pivot, target, age)
    ratio /= _divide_mutations(history, time_tree, subtree, target, age, random)
    if _has_repeated_site(history, parent, target):
        return REJECT

    # Turn the changes between the subtree and the pivot into those between its old and its new parent.
    toggle_path_changes(history, time_tree, subtree, get_parent(time_tree, parent))
    node = get_pruned_parent(time_tree, subtree, target)
    while node != pivot:
        toggle_path_changes(history, time_tree, node, get_parent(time_tree, node))
        node = get_pruned_parent(time_tree, subtree, node)
    changed_sites, has_change = history.changed_sites[: history.changed_count], False
    for site in changed_sites:
        has_change |= get_site_change(history, site) > 0
    if not has_change and (target == origin or not history.is_edited):
        return REJECT

    if target != origin:
        regraft_parent(time_tree, subtree, target)
    set_age(time_tree, parent, age)
    log_ratio, history.has_changed_subtree = math.log(ratio), 0
    for site in changed_sites:
        if get_site_change(history, site):
            log_ratio += _reconnect_site(history, time_tree, subtree, site, random)
    return log_ratio + _update_edges(history, time_tree, subtree, origin, target)


@entry
def propose_mutation_regraft(state: State, move: Move) -> float:
    """`move.step_size` is the scale of the log of the factor on the parent's height."""
    history, time_tree = as_history(state.mutation_maps[0]), state.time_trees[0]
    subtree = state.tree.virtual_root >> 1
    if history is None or is_root(time_tree, subtree):
        return REJECT
    parent, origin = get_parent(time_tree, subtree), get_sibling(time_tree, subtree)
    if (
        not has_same_constraint(state.tree, 2 * parent, 2 * parent + 1)
        or has_fixed_age(time_tree, parent)
        or _has_repeated_site(history, parent, origin)
    ):
        return REJECT
    pivot = _draw_pivot(history, time_tree, get_parent(time_tree, parent), state.random)
    find_subtree_differences(history, time_tree, subtree, pivot)
    while history.first_on_edge[parent] != NO_INDEX:
        move_mutation(history, int(history.first_on_edge[parent]), origin)
    mark_shared_mutations(history, time_tree, subtree, pivot)
    age, log_factor = time_tree.age[parent], 0.0
    if draw_boolean(state.random):
        log_factor = move.step_size * draw_bactrian(state.random)
        age = time_tree.age[subtree] + (age - time_tree.age[subtree]) * math.exp(log_factor)
    log_ratio = _attach_subtree(history, time_tree, subtree, pivot, age, state.random)
    clear_guide(history)
    return log_ratio + log_factor
