"""Move a mutation from one of the root's branches to the other, and reverse it, which changes the root's sequence.

The model is reversible, so the frequency at the root times the mutation's rate stays the same. The mutation is one of
those on its branch in both directions, so the Hastings ratio is the ratio of their numbers.
"""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.random import draw_boolean, draw_index
from mcmcmc.likelihood.sparse.history import (
    NO_INDEX,
    MutationHistory,
    as_history,
    compute_exit_rate_change,
    edit_mutation,
    find_only_mutation,
    update_edge,
)
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import get_children, get_root
from mcmcmc.moves.move import REJECT, Move


@compiled
def _cross_root(history: MutationHistory, root: int, source: int, destination: int, index: int) -> float:
    """Move the mutation with this `index` on the branch of `source`, and return the log ratio."""
    mutation = history.first_on_edge[source]
    for _ in range(index):
        mutation = history.next_on_edge[mutation]
    site, start_state, end_state = history.sites[mutation], history.start_states[mutation], history.end_states[mutation]
    if (
        not find_only_mutation(history, source, site)[1]
        or find_only_mutation(history, destination, site)[0] != NO_INDEX
    ):
        return REJECT
    log_ratio = math.log(history.counts[source] / (history.counts[destination] + 1))
    exit_rate = history.exit_rates[root] + compute_exit_rate_change(history, mutation)
    edit_mutation(history, int(mutation), destination, int(end_state), int(start_state))
    history.root_states[site] = end_state
    for node in (root, source, destination):
        log_ratio += update_edge(history, node, exit_rate)
    return log_ratio


@entry
def propose_root_mutation(state: State, move: Move) -> float:
    history, root = as_history(state.mutation_maps[0]), get_root(state.time_trees[0])
    source, destination = get_children(state.time_trees[0], root)
    if draw_boolean(state.random):
        source, destination = destination, source
    if history is None or history.counts[source] == 0:
        return REJECT
    return _cross_root(history, root, source, destination, draw_index(state.random, int(history.counts[source])))
