"""A random descent from a pivot node to a new attachment for a pruned subtree, guided by the mutations that it shares.

The subtree's parent stays in the tree, but has passed its mutations to the sibling and is skipped. A mutation's factor
weights attachments below it: small if the subtree lacks it, large if the subtree has it,
and 1 if the subtree's data allow either state. Each shared mutation marks its ancestors with a mass, so that the
descent finds it in a large polytomy. All of this depends only on the pruned tree, the subtree and the pivot, so the
reverse move has the same guide.
"""

from mcmcmc.jit import compiled
from mcmcmc.jit.random import Random, draw_uniform
from mcmcmc.likelihood.sparse.ambiguities import find_ambiguous_mask
from mcmcmc.likelihood.sparse.columns import FULL_MASK
from mcmcmc.likelihood.sparse.history import NO_INDEX, MutationHistory, find_only_mutation
from mcmcmc.models.time.time_tree import TimeTree, get_children, get_parent, get_sibling, is_root

_SHARED_FACTOR = 60.0
"""The factor of a shared mutation. The posterior odds of sharing are far higher for any one position, but there are
many more positions that do not share it. A larger factor would seldom propose those, and so seldom accept leaving them.
"""
_MIN_MASS, _MAX_MASS = 0.1, 1e100
_SUBTREE_WEIGHT = 2.0
"""The weight of a branch that the descent must pass, relative to one on which it ends."""
_LISTED = 4
"""A bit of `site_changes`, for a site that is in `changed_sites`. The lower bits are an exclusive or of states."""


@compiled
def get_pruned_parent(time_tree: TimeTree, subtree: int, node: int) -> int:
    parent = get_parent(time_tree, node)
    return get_parent(time_tree, parent) if parent == get_parent(time_tree, subtree) else parent


@compiled
def _get_pruned_children(time_tree: TimeTree, subtree: int, node: int) -> tuple[int, int]:
    first, second = get_children(time_tree, node)
    if first == get_parent(time_tree, subtree):
        return get_sibling(time_tree, subtree), second
    return first, get_sibling(time_tree, subtree) if second == get_parent(time_tree, subtree) else second


@compiled
def _toggle_change(history: MutationHistory, mutation: int) -> None:
    """Add `mutation` to the difference between two sequences in `site_changes`, or cancel it."""
    site = history.sites[mutation]
    if not history.site_changes[site]:
        history.changed_sites[history.changed_count] = site
        history.changed_count += 1
    change = history.start_states[mutation] ^ history.end_states[mutation]
    history.site_changes[site] = (history.site_changes[site] | _LISTED) ^ change


@compiled
def toggle_path_changes(history: MutationHistory, time_tree: TimeTree, node: int, ancestor: int) -> None:
    """Toggle every mutation between `node` and its `ancestor`."""
    while node != ancestor:
        mutation = history.first_on_edge[node]
        while mutation != NO_INDEX:
            _toggle_change(history, mutation)
            mutation = history.next_on_edge[mutation]
        node = get_parent(time_tree, node)


@compiled
def get_site_change(history: MutationHistory, site: int) -> int:
    """Return the exclusive or of the two sequences' states at `site`."""
    return int(history.site_changes[site] % _LISTED)


@compiled
def find_state(history: MutationHistory, time_tree: TimeTree, node: int, site: int) -> int:
    """Return the state of `site` at `node`."""
    while not is_root(time_tree, node):
        mutation = find_only_mutation(history, node, site)[0]
        if mutation != NO_INDEX:
            return int(history.end_states[mutation])
        node = get_parent(time_tree, node)
    return int(history.root_states[site])


@compiled
def find_free_states(history: MutationHistory, time_tree: TimeTree, subtree: int, site: int) -> int:
    """Return the mask of the states that all of `subtree` could have at `site`, if there are several, and else 0.

    It is also 0 if the site has a mutation within the subtree.
    """
    stack, stack_size, mask = history.node_list, 1, FULL_MASK
    stack[0] = subtree
    while stack_size and mask & (mask - 1):
        stack_size -= 1
        node = int(stack[stack_size])
        if node != subtree and find_only_mutation(history, node, site)[0] != NO_INDEX:
            return 0
        if node < time_tree.taxon_count:
            mask &= find_ambiguous_mask(history.ambiguities, node, history.columns[site])
        else:
            stack[stack_size], stack[stack_size + 1] = get_children(time_tree, node)
            stack_size += 2
    return mask if mask & (mask - 1) else 0


@compiled
def compute_mutation_factor(history: MutationHistory, time_tree: TimeTree, subtree: int, mutation: int) -> float:
    site, end_state = history.sites[mutation], history.end_states[mutation]
    mask = history.subtree_masks[site]
    if not mask:
        return 1.0 if find_free_states(history, time_tree, subtree, site) >> end_state & 1 else 1 / _SHARED_FACTOR
    if mask >> end_state & 1:
        return _SHARED_FACTOR
    return 1 / _SHARED_FACTOR if mask >> history.start_states[mutation] & 1 else 1.0


@compiled
def _compute_branch_factor(
    history: MutationHistory, time_tree: TimeTree, subtree: int, node: int, min_factor: float
) -> float:
    """Return the product of the factors of the mutations above `node`, each raised to at least `min_factor`."""
    product, mutation = 1.0, history.first_on_edge[node]
    while mutation != NO_INDEX:
        product *= max(compute_mutation_factor(history, time_tree, subtree, mutation), min_factor)
        mutation = history.next_on_edge[mutation]
    return min(product, _MAX_MASS)


@compiled
def _mark_ancestors(history: MutationHistory, time_tree: TimeTree, subtree: int, pivot: int, node: int) -> None:
    """Add the mass of attaching just below the shared mutations of `node` to it and its ancestors, up to `pivot`."""
    if node == subtree or time_tree.age[get_pruned_parent(time_tree, subtree, node)] <= time_tree.age[subtree]:
        return
    mass = _compute_branch_factor(history, time_tree, subtree, node, 1.0)
    while node != subtree and time_tree.age[node] < time_tree.age[pivot] and mass > _MIN_MASS:
        if history.node_masses[node] == 0:
            history.marked_nodes[history.marked_count] = node
            history.marked_count += 1
        history.node_masses[node] += mass
        node = get_pruned_parent(time_tree, subtree, node)
        mass = min(mass * _compute_branch_factor(history, time_tree, subtree, node, 0.0), _MAX_MASS)


@compiled
def find_subtree_differences(history: MutationHistory, time_tree: TimeTree, subtree: int, pivot: int) -> None:
    """Before pruning, fill `site_changes` between `subtree` and `pivot`, and `subtree_masks` where they must differ."""
    toggle_path_changes(history, time_tree, subtree, pivot)
    for site in history.changed_sites[: history.changed_count]:
        if get_site_change(history, site) and not find_free_states(history, time_tree, subtree, site):
            history.subtree_masks[site] = 1 << find_state(history, time_tree, subtree, site)


@compiled
def mark_shared_mutations(history: MutationHistory, time_tree: TimeTree, subtree: int, pivot: int) -> None:
    """After pruning, fill `node_masses`."""
    for site in history.changed_sites[: history.changed_count]:
        mutation = history.first_at_site[site]
        while mutation != NO_INDEX:
            if history.edges[mutation] != NO_INDEX and history.subtree_masks[site] >> history.end_states[mutation] & 1:
                _mark_ancestors(history, time_tree, subtree, pivot, int(history.edges[mutation]))
            mutation = history.next_at_site[mutation]


@compiled
def clear_guide(history: MutationHistory) -> None:
    for site in history.changed_sites[: history.changed_count]:
        history.site_changes[site] = history.subtree_masks[site] = 0
    for node in history.marked_nodes[: history.marked_count]:
        history.node_masses[node] = 0.0
    history.changed_count = history.marked_count = 0


@compiled
def _weight_child(history: MutationHistory, time_tree: TimeTree, subtree: int, child: int, age: float) -> float:
    if time_tree.age[child] < age:
        return float(1 + history.node_masses[child])
    constraint_index = time_tree.tree.constraint_index
    if constraint_index[child] != constraint_index[get_parent(time_tree, child)]:
        return 0.0
    factor = min(_compute_branch_factor(history, time_tree, subtree, child, 0.0), 1.0)
    return float(_SUBTREE_WEIGHT * factor + history.node_masses[child])


@compiled
def _compute_step_probabilities(
    history: MutationHistory, time_tree: TimeTree, subtree: int, first: int, second: int, age: float
) -> tuple[float, float]:
    """Return the probabilities of descending to two siblings. If neither is plausible, they sum to less than 1."""
    first_weight = _weight_child(history, time_tree, subtree, first, age)
    second_weight = _weight_child(history, time_tree, subtree, second, age)
    total = max(first_weight + second_weight, 1.0)
    return first_weight / total, second_weight / total


@compiled
def draw_target(
    history: MutationHistory, time_tree: TimeTree, subtree: int, pivot: int, age: float, random: Random
) -> int:
    """Descend from `pivot` to a branch that spans `age`, within one constraint. Return it, or `NO_INDEX`."""
    node = pivot
    while time_tree.age[node] >= age:
        first, second = _get_pruned_children(time_tree, subtree, node)
        probabilities, uniform = (
            _compute_step_probabilities(history, time_tree, subtree, first, second, age),
            draw_uniform(random),
        )
        if uniform >= probabilities[0] + probabilities[1]:
            return NO_INDEX
        node = first if uniform < probabilities[0] else second
    return NO_INDEX if node == pivot else node


@compiled
def compute_target_probability(
    history: MutationHistory, time_tree: TimeTree, subtree: int, pivot: int, age: float, target: int
) -> float:
    """Return the probability with which `draw_target` returns `target`."""
    probability, node = 1.0, target
    while node != pivot:
        parent = get_pruned_parent(time_tree, subtree, node)
        first, second = _get_pruned_children(time_tree, subtree, parent)
        probability *= _compute_step_probabilities(history, time_tree, subtree, node, first + second - node, age)[0]
        node = parent
    return probability
