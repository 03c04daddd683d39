"""Subtree prune and regraft at the virtual root, to a nearby edge that is found by a random walk.

The walk continues past each node with probability `step_size`, and takes either edge there with equal probability. The
reverse walk has the same length and so the same probability, which leaves only the Jacobian of the branch lengths.
"""

from mcmcmc.jit import entry
from mcmcmc.jit.random import draw_boolean, draw_uniform
from mcmcmc.models.state import State
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.unrooted.regraft import get_moving_half_edge, regraft_with_lengths
from mcmcmc.tree.tree import has_same_constraint


@entry
def propose_local_spr(state: State, move: Move) -> float:
    tree = state.tree
    source = tree.next[get_moving_half_edge(tree)]
    if draw_boolean(state.random):
        source = tree.next[source]
    target = source
    while target == source or draw_uniform(state.random) < move.step_size:
        if not has_same_constraint(tree, source, target ^ 1):
            return REJECT
        target = tree.next[target ^ 1]
        if draw_boolean(state.random):
            target = tree.next[target]
    return regraft_with_lengths(state, source, target)
