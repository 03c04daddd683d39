"""Felsenstein's pruning algorithm for one column at a time, recomputing only the nodes above the cells that change.

The tree is rooted at the end of its last taxon's edge. Its nodes are renumbered as positions, in which children come
before their parent and the root is last. A node's message is the likelihood of the data below it, given each state at
the upper end of its edge.
"""

import math

import numpy as np

from mcmcmc.jit import Struct, compiled, inlined
from mcmcmc.jit.arrays import Bytes, Floats, Floats3, Indices, Integers
from mcmcmc.jit.lanes import find_lowest_bit
from mcmcmc.likelihood.mixture import SubstitutionMixture
from mcmcmc.likelihood.sparse.columns import FULL_MASK, STATE_COUNT, Columns
from mcmcmc.tree.tree import Tree, is_internal

NO_CHILD = -1
SCALE_COUNT = STATE_COUNT
"""The index in a message of the number of times that it was multiplied by `_SCALE`."""
_SCALE = 2.0**256
LOG_SCALE = math.log(_SCALE)
_Position = int | np.unsignedinteger
"""The innermost loop has unsigned indices, for which numba omits the test for a negative one."""


class Pruning(Struct):
    """The messages of one column. The columns before `next_column` have been applied to the tips' `masks`.

    By position, `half_edges` lead toward the root, and the children are `last_children` and the position before that.
    `subtree_lengths` include the node's own edge, and `masks` have the states that all tips below allow. `matrices` is
    [position, category, start state * 4 + end state], and `messages` is [position, category, state or SCALE_COUNT].
    `dirty_words` has a bit for each position whose message is out of date. `tip_positions` is by taxon.
    """

    columns: Columns
    next_column: int = 0
    half_edges: Indices
    parents: Indices
    last_children: Indices
    tip_positions: Indices
    lengths: Floats
    subtree_lengths: Floats
    masks: Bytes
    matrices: Floats3
    messages: Floats3
    dirty_words: Integers


def make_pruning(columns: Columns, tip_count: int, category_count: int) -> Pruning:
    position_count = 2 * tip_count - 1
    half_edges, parents, last_children = np.zeros((3, position_count), np.int32)
    return Pruning(
        columns=columns,
        half_edges=half_edges,
        parents=parents,
        last_children=last_children,
        tip_positions=np.zeros(tip_count, np.int32),
        lengths=np.zeros(position_count),
        subtree_lengths=np.zeros(position_count),
        masks=np.zeros(position_count, np.uint8),
        matrices=np.zeros((position_count, category_count, STATE_COUNT**2)),
        messages=np.zeros((position_count, category_count, STATE_COUNT + 1)),
        dirty_words=np.zeros(position_count // 64 + 1, np.int64),
    )


@compiled
def _add_children(pruning: Pruning, position: int, child: int, half_edge: int, other_half_edge: int) -> None:
    pruning.last_children[position] = child
    pruning.parents[child] = pruning.parents[child - 1] = position
    pruning.half_edges[child], pruning.half_edges[child - 1] = half_edge, other_half_edge


@compiled
def load_tree(pruning: Pruning, tree: Tree, length_set: int) -> None:
    """Number the nodes of `tree` in reverse breadth-first order, and read their lengths in `length_set`."""
    root, last_half_edge = len(pruning.parents) - 1, 2 * (tree.taxon_count - 1)
    pruning.parents[root], child = root, root - 3
    _add_children(pruning, root, root - 1, last_half_edge, last_half_edge + 1)
    for position in range(root - 1, -1, -1):
        half_edge = pruning.half_edges[position]
        pruning.lengths[position] = 0.0 if position == root - 2 else tree.length[length_set, half_edge >> 1]
        if is_internal(tree, half_edge):
            _add_children(pruning, position, child, tree.next[half_edge] ^ 1, tree.next[tree.next[half_edge]] ^ 1)
            child -= 2
        else:
            pruning.last_children[position], pruning.tip_positions[tree.node[half_edge]] = NO_CHILD, position
    totals = pruning.subtree_lengths
    for position, child in enumerate(pruning.last_children):
        totals[position] = pruning.lengths[position] + (0.0 if child == NO_CHILD else totals[child] + totals[child - 1])


@compiled
def fill_matrices(pruning: Pruning, mixture: SubstitutionMixture) -> None:
    """Compute the transition probabilities as I + (exp(Q t) - I), which is accurate on the shortest edges."""
    right, left, eigenvalues = mixture.right_eigenvectors[0], mixture.left_eigenvectors[0], mixture.eigenvalues[0]
    for position, length in enumerate(pruning.lengths):
        for category, rate in enumerate(mixture.rates):
            matrix, distance = pruning.matrices[position, category], rate * length
            first, second = math.expm1(eigenvalues[0] * distance), math.expm1(eigenvalues[1] * distance)
            third = math.expm1(eigenvalues[2] * distance)
            for start in range(STATE_COUNT):
                for end in range(STATE_COUNT):
                    change = first * right[0, start] * left[0, end] + second * right[1, start] * left[1, end]
                    change += third * right[2, start] * left[2, end]
                    matrix[start * STATE_COUNT + end] = max(change + (start == end), 0.0)


@inlined
def _mark_dirty(dirty_words: Integers, position: _Position) -> None:
    dirty_words[position >> 6] |= 1 << (position & 63)


@compiled
def rewind_columns(pruning: Pruning) -> None:
    """Return to before the first column. Tips that the columns lack, such as a time tree's dummy taxa, are missing."""
    pruning.next_column = 0
    for position in pruning.tip_positions:
        pruning.masks[position] = FULL_MASK
        _mark_dirty(pruning.dirty_words, position)


@inlined
def compute_partial(pruning: Pruning, position: _Position, category: int) -> tuple[float, float, float, float, float]:
    """Return the likelihood of the data below `position` for each state of its node, and the scale count."""
    child, messages = pruning.last_children[position], pruning.messages
    if child == NO_CHILD:
        mask = pruning.masks[position]
        return float(mask & 1), float(mask >> 1 & 1), float(mask >> 2 & 1), float(mask >> 3), 0.0
    first, second = messages[np.uintp(child), category], messages[np.uintp(child - 1), category]
    scale_count = first[SCALE_COUNT] + second[SCALE_COUNT]
    return first[0] * second[0], first[1] * second[1], first[2] * second[2], first[3] * second[3], scale_count


@inlined
def _update_message(pruning: Pruning, position: _Position) -> None:
    child = pruning.last_children[position]
    if child != NO_CHILD:
        pruning.masks[position] = pruning.masks[np.uintp(child)] & pruning.masks[np.uintp(child - 1)]
    for category in range(pruning.messages.shape[1]):
        a, c, g, t, scale_count = compute_partial(pruning, position, category)
        while 0 < a + c + g + t < 1 / _SCALE:
            a, c, g, t, scale_count = a * _SCALE, c * _SCALE, g * _SCALE, t * _SCALE, scale_count + 1
        matrix, message = pruning.matrices[position, category], pruning.messages[position, category]
        for state in range(STATE_COUNT):
            row = state * STATE_COUNT
            message[state] = (matrix[row] * a + matrix[row + 1] * c) + (matrix[row + 2] * g + matrix[row + 3] * t)
        message[SCALE_COUNT] = scale_count


@compiled
def advance_to_column(pruning: Pruning, column: int) -> int:
    """Compute the messages of `column`, which must not precede the present one. Return the number that changed."""
    columns, dirty_words, update_count = pruning.columns, pruning.dirty_words, 0
    for change in range(columns.change_starts[pruning.next_column], columns.change_starts[column + 1]):
        position = pruning.tip_positions[columns.change_taxa[change]]
        pruning.masks[position] = columns.change_masks[change]
        _mark_dirty(dirty_words, position)
    pruning.next_column, root = column + 1, len(pruning.parents) - 1
    for word in range(len(dirty_words)):
        while dirty_words[word]:
            position = np.uintp(64 * word + find_lowest_bit(dirty_words[word]))
            _update_message(pruning, position)
            dirty_words[word] &= dirty_words[word] - 1
            if position != root:
                _mark_dirty(dirty_words, np.uint32(pruning.parents[position]))
            update_count += 1
    return update_count
