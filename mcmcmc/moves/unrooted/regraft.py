"""Shared by the regraft moves: the node that moves, and the treatment of the branch lengths around it."""

import math

from mcmcmc.jit import compiled
from mcmcmc.jit.random import draw_uniform
from mcmcmc.models.state import State, update_split_index
from mcmcmc.tree.tree import Tree, get_remaining_half_edge, is_internal, regraft_subtree, set_length

_CUT_PROBABILITY = 0.25


@compiled
def get_moving_half_edge(tree: Tree) -> int:
    """Return the virtual root, or its opposite half-edge if the virtual root is at a taxon."""
    return tree.virtual_root if is_internal(tree, tree.virtual_root) else tree.virtual_root ^ 1


@compiled
def regraft_with_lengths(state: State, source: int, target: int) -> float:
    """Call `regraft_subtree` with `source` and `target`, update the branch lengths, and return the log Jacobian.

    One of two maps is drawn. In the first, each edge keeps its length, or its ratio to the predicted length if there is
    a proposal table. This suits a short edge whose resolution is uncertain.

    In the second, the rest of the tree keeps its path lengths, which suits a rogue subtree. The remaining and source
    edges are merged, and the target edge is cut at a uniform point. The Jacobian is the length of the target edge
    divided by the merged length.
    """
    tree = state.tree
    remaining = get_remaining_half_edge(tree, source)
    regraft_subtree(tree, source, target)
    is_cut = draw_uniform(state.random) < _CUT_PROBABILITY
    log_jacobian = update_split_index(state, not is_cut)
    if is_cut:
        for length_set in range(len(tree.length)):
            lengths = tree.length[length_set]
            merged_length, target_length = lengths[remaining >> 1] + lengths[source >> 1], lengths[target >> 1]
            proportion = draw_uniform(state.random)
            set_length(tree, length_set, remaining >> 1, merged_length)
            set_length(tree, length_set, source >> 1, target_length * proportion)
            set_length(tree, length_set, target >> 1, target_length * (1 - proportion))
            log_jacobian += math.log(target_length / merged_length)
    return log_jacobian
