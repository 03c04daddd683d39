"""Let the upper nodes of a subtree follow a change in the age of its parent.

A following node keeps its ratio: the proportion of the way from its floor to its parent at which it lies. Its floor is
the age of the oldest node below it that does not follow, so the ages stay in order for any tip dates.
"""

import math

from mcmcmc.jit import compiled
from mcmcmc.models.time.time_tree import TimeTree, get_children, get_parent, has_fixed_age, set_age

_FLOOR_ROW = 0


@compiled
def list_following_nodes(time_tree: TimeTree, node: int, depth: int) -> tuple[int, float]:
    """Let the free inner nodes in the top `depth` levels of the subtree of `node` follow, down to any fixed node.

    Write `node` and their children to the start of `time_tree.preorder`, parents first. Return the number of these and
    the floor of the subtree's parent.
    """
    nodes, floors = time_tree.preorder, time_tree.workspace[_FLOOR_ROW]
    nodes[0], level_start, count = node, 0, 1
    floors[node] = time_tree.age[node]
    for _ in range(depth):
        level_end = count
        for index in range(level_start, level_end):
            if nodes[index] >= time_tree.taxon_count and not has_fixed_age(time_tree, nodes[index]):
                first, second = nodes[count], nodes[count + 1] = get_children(time_tree, nodes[index])
                floors[first], floors[second] = time_tree.age[first], time_tree.age[second]
                count += 2
        level_start = level_end
    for index in range(count - 2, 0, -2):
        floors[get_parent(time_tree, nodes[index])] = max(floors[nodes[index]], floors[nodes[index + 1]])
    return count, floors[node]


@compiled
def follow_parent_age(time_tree: TimeTree, count: int, skips_first: bool = False) -> float:
    """Update the following nodes among the `count` listed ones, and return the log Jacobian.

    With `skips_first`, the caller has set the age of the subtree's top node.
    """
    floors, jacobian = time_tree.workspace[_FLOOR_ROW], 1.0
    for index in range(1 + 2 * skips_first, count, 2):
        node = get_parent(time_tree, time_tree.preorder[index])
        parent, floor = get_parent(time_tree, node), floors[node]
        factor = (time_tree.age[parent] - floor) / (time_tree.stored_age[parent] - floor)
        set_age(time_tree, node, floor + (time_tree.age[node] - floor) * factor)
        jacobian *= factor
    return math.log(jacobian)
