"""Move the root along the unrooted tree, whose lengths in substitutions stay the same.

The likelihood of a reversible model does not depend on the root. Under a relaxed clock the root's position is often
the least certain feature of the tree, and no move that changes lengths can explore it on a long alignment.
"""

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_bactrian, draw_boolean
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import get_children, get_root
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.time.branch_lengths import divide_distance, preserve_dirty_distances, transfer_distance
from mcmcmc.moves.time.narrow_exchange import can_exchange, draw_child, exchange_with_uncle


@entry
def propose_root_slide(state: State, move: Move) -> float:
    """Take a symmetric step in the log ratio of the rates of the root's two branches, keeping their total length."""
    time_tree, lengths = state.time_trees[0], state.tree.length[0]
    first, second = get_children(time_tree, get_root(time_tree))
    if not (lengths[first] > 0 and lengths[second] > 0):
        return REJECT
    shift = move.step_size * draw_bactrian(state.random)
    log_rate_ratio = time_tree.log_rate[first] - time_tree.log_rate[second] + shift
    divide_distance(time_tree, first, second, lengths[first] + lengths[second], log_rate_ratio)
    return 0.0


@entry
def propose_reroot(state: State, move: Move) -> float:
    """Move the root past one of its children, to the branch of a grandchild. This is a narrow exchange at the root."""
    time_tree = state.time_trees[0]
    node, sibling = get_children(time_tree, get_root(time_tree))
    if draw_boolean(state.random):
        node, sibling = sibling, node
    if not can_exchange(time_tree, node):
        return REJECT
    child = draw_child(time_tree, node, state.random)
    log_ratio = exchange_with_uncle(time_tree, child, state.random)
    preserve_dirty_distances(time_tree)
    transfer_distance(time_tree, node, sibling, child)
    return log_ratio
