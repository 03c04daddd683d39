"""The nodes sorted by age, for tree priors that count lineages through time.

Each node is an event. Interval i lies between events i and i + 1, and has `lineage_counts[i]` lineages. An age that
moves past m events changes m + 2 intervals and no others.
"""

from mcmcmc.jit import compiled
from mcmcmc.models.time.time_tree import TimeTree

_DESCENTS_PER_GAP = 10


@compiled
def _is_event_after(time_tree: TimeTree, index: int, node: int) -> bool:
    """Return whether the event at `index` sorts after `node`. Node numbers break ties, so the order is reproducible."""
    age = time_tree.event_age[index]
    return bool(age > time_tree.age[node] or (age == time_tree.age[node] and time_tree.event_node[index] > node))


@compiled
def _find_event_index(time_tree: TimeTree, node: int) -> int:
    """Return the index in the event order at which `node` belongs, given its present age."""
    index = time_tree.event_index[node]
    while index > 0 and _is_event_after(time_tree, index - 1, node):
        index -= 1
    while index < len(time_tree.event_age) - 1 and not _is_event_after(time_tree, index + 1, node):
        index += 1
    return int(index)


@compiled
def move_event(time_tree: TimeTree, node: int, compute_change: bool) -> float:
    """Move `node` to the index for its age. If `compute_change`, return the change in `interval_sum`, and else 0."""
    old_index, new_index = time_tree.event_index[node], _find_event_index(time_tree, node)
    low, high = min(old_index, new_index), max(old_index, new_index)
    first, end = max(low - 1, 0), min(high + 1, len(time_tree.event_age) - 1)
    change = -time_tree.interval_sum(time_tree, first, end) if compute_change else 0.0
    direction = 1 if new_index > old_index else -1
    for index in range(old_index, new_index, direction):
        time_tree.event_age[index], time_tree.event_node[index] = (
            time_tree.event_age[index + direction],
            time_tree.event_node[index + direction],
        )
    time_tree.event_age[new_index], time_tree.event_node[new_index] = time_tree.age[node], node
    lineage_count = time_tree.lineage_counts[low - 1] if low > 0 else 0
    for index in range(low, high + 1):
        lineage_count += 1 if time_tree.event_node[index] < time_tree.taxon_count else -1
        time_tree.lineage_counts[index], time_tree.event_index[time_tree.event_node[index]] = lineage_count, index
    return change + time_tree.interval_sum(time_tree, first, end) if compute_change else 0.0


@compiled
def _insert_events(time_tree: TimeTree, gap: int) -> None:
    """Sort by insertion each sequence of events that are `gap` apart."""
    ages, nodes = time_tree.event_age, time_tree.event_node
    for index in range(gap, len(ages)):
        node = nodes[index]
        while index >= gap and _is_event_after(time_tree, index - gap, node):
            ages[index], nodes[index] = ages[index - gap], nodes[index - gap]
            index -= gap
        ages[index], nodes[index] = time_tree.age[node], node


@compiled
def sort_events(time_tree: TimeTree) -> None:
    """Sort all events by Shell's method, starting from a gap that suits their disorder, and recount the lineages."""
    ages, descent_count = time_tree.event_age, 0
    for index, node in enumerate(time_tree.event_node):
        ages[index] = time_tree.age[node]
        descent_count += index > 0 and ages[index] < ages[index - 1]
    gap = 1
    while _DESCENTS_PER_GAP * gap < descent_count:
        gap = 3 * gap + 1
    while gap:
        _insert_events(time_tree, gap)
        gap //= 3
    lineage_count = 0
    for index, node in enumerate(time_tree.event_node):
        lineage_count += 1 if node < time_tree.taxon_count else -1
        time_tree.lineage_counts[index], time_tree.event_index[node] = lineage_count, index


@compiled
def count_coalescences_through(time_tree: TimeTree, index: int) -> int:
    """Return the number of inner nodes among the events up to and including `index`."""
    return int(index + 1 - time_tree.lineage_counts[index]) // 2
