"""A history in which each mutation is explicit, so that moves can edit it and roll their edits back.

Given each site's rate category, an edge of length l contributes

    product over its mutations of (l * Q[start, end]) * exp(-exposure * l)

to the joint density of the history and the data, where a mutation's position is a proportion of its edge. Missing and
ambiguous cells have states like any others, which are drawn again in every round.
"""

import math

import numpy as np

from mcmcmc.errors import RunError
from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Bytes, Floats, Floats2, Floats3, Indices, Indices2
from mcmcmc.jit.structs import make_downcast
from mcmcmc.likelihood.mutation_map import MutationMap, allocate_map_fields
from mcmcmc.likelihood.sparse.ambiguities import Ambiguities
from mcmcmc.likelihood.sparse.columns import STATE_COUNT
from mcmcmc.likelihood.sparse.engine import SparseEngine
from mcmcmc.tree.tree import Tree

NO_INDEX = -1


class MutationHistory(MutationMap):
    """The mutations of all the partitions' `engines`. Edge v is the branch above node v, as in a time tree.

    Each of the `site_count` sites with a mutation has a column of `ambiguities`, a state at the root, and one of the
    `rate_matrices`, which include the rate of its category. The first `mutation_count` mutations have a site, an edge,
    two states and a position, which is 0 at the edge's upper end. A removed mutation has the edge `NO_INDEX`. The
    `first_*` and `next_*` arrays link the mutations of each edge and of each site, in no particular order.
    `exit_rates[edge]` is the total rate at which the sequence at the edge's lower end mutates.

    `mutation_edits` and `edge_edits` are logs for rollback, and `edited_edges` has the edge of each of the latter.
    The remaining arrays are workspaces, which their users leave zeroed unless they are lists.
    """

    engines: list[SparseEngine]
    ambiguities: Ambiguities
    rate_matrices: Floats3
    has_failed: int = 0

    site_count: int = 0
    columns: Indices
    root_states: Bytes
    matrix_indices: Indices
    first_at_site: Indices

    mutation_count: int = 0
    sites: Indices
    edges: Indices
    start_states: Bytes
    end_states: Bytes
    positions: Floats
    next_at_site: Indices
    next_on_edge: Indices
    first_on_edge: Indices
    exit_rates: Floats

    mutation_edits: Indices2
    mutation_edit_count: int = 0
    edge_edits: Floats2
    edited_edges: Indices
    edge_edit_count: int = 0

    node_list: Indices
    node_states: Bytes
    node_masses: Floats
    marked_nodes: Indices
    marked_count: int = 0
    site_changes: Bytes
    subtree_masks: Bytes
    changed_sites: Indices
    changed_count: int = 0
    has_changed_subtree: int = 0

    def raise_if_failed(self) -> None:
        if self.has_failed:
            raise RunError(
                "These sequences have too many mutations on a branch for the sparse engine. Run again with "
                "--engine dense and another -o. If they are nearly identical, check the dates and the clock rate."
            )


as_history = make_downcast(MutationHistory)


def make_mutation_history(
    tree: Tree, engines: list[SparseEngine], ambiguities: Ambiguities, capacity: int
) -> MutationHistory:
    """Allocate a history of up to `capacity` mutations."""
    site_capacity = sum(len(engine.statistics.mutation_counts) for engine in engines)
    columns, matrix_indices, first_at_site, changed_sites = np.zeros((4, site_capacity), np.int32)
    root_states, site_changes, subtree_masks = np.zeros((3, site_capacity), np.uint8)
    sites, edges, next_at_site, next_on_edge = np.zeros((4, capacity), np.int32)
    start_states, end_states = np.zeros((2, capacity), np.uint8)
    edited_edges, node_list, marked_nodes = np.zeros((3, tree.edge_count), np.int32)
    return MutationHistory(
        **allocate_map_fields(tree),
        mappers=[],
        finalize=finalize_history,
        engines=engines,
        ambiguities=ambiguities,
        rate_matrices=np.zeros((sum(len(engine.log_rates) for engine in engines), STATE_COUNT, STATE_COUNT)),
        columns=columns,
        root_states=root_states,
        matrix_indices=matrix_indices,
        first_at_site=first_at_site,
        sites=sites,
        edges=edges,
        start_states=start_states,
        end_states=end_states,
        positions=np.zeros(capacity),
        next_at_site=next_at_site,
        next_on_edge=next_on_edge,
        first_on_edge=np.full(tree.edge_count, NO_INDEX, np.int32),
        exit_rates=np.zeros(tree.edge_count),
        mutation_edits=np.zeros((2 * capacity + site_capacity, 5), np.int32),
        edge_edits=np.zeros((tree.edge_count, 3)),
        edited_edges=edited_edges,
        node_list=node_list,
        node_states=np.zeros(tree.edge_count, np.uint8),
        node_masses=np.zeros(tree.edge_count),
        marked_nodes=marked_nodes,
        site_changes=site_changes,
        subtree_masks=subtree_masks,
        changed_sites=changed_sites,
    )


@compiled
def place_mutation(history: MutationHistory, mutation: int, edge: int, start_state: int, end_state: int) -> None:
    """Put `mutation` on `edge`, which may be `NO_INDEX`, with these states. The edit is not logged."""
    old_edge, next_on_edge = history.edges[mutation], history.next_on_edge
    if old_edge != NO_INDEX:
        previous = history.first_on_edge[old_edge]
        if previous == mutation:
            history.first_on_edge[old_edge] = next_on_edge[mutation]
        else:
            while next_on_edge[previous] != mutation:
                previous = next_on_edge[previous]
            next_on_edge[previous] = next_on_edge[mutation]
    if edge != NO_INDEX:
        next_on_edge[mutation], history.first_on_edge[edge] = history.first_on_edge[edge], mutation
    history.edges[mutation], history.start_states[mutation], history.end_states[mutation] = edge, start_state, end_state


@compiled
def allocate_mutation(history: MutationHistory, site: int) -> int:
    """Return a mutation at `site` that is on no edge, or `NO_INDEX` if the history is full."""
    mutation = history.first_at_site[site]
    while mutation != NO_INDEX and history.edges[mutation] != NO_INDEX:
        mutation = history.next_at_site[mutation]
    if mutation == NO_INDEX and history.mutation_count < len(history.sites):
        mutation = history.mutation_count
        history.mutation_count += 1
        history.sites[mutation], history.edges[mutation] = site, NO_INDEX
        history.next_at_site[mutation], history.first_at_site[site] = history.first_at_site[site], mutation
    return int(mutation)


@compiled
def edit_mutation(history: MutationHistory, mutation: int, edge: int, start_state: int, end_state: int) -> None:
    """Log `mutation` and its site's state at the root, and then call `place_mutation`.

    A move must call `update_edge` for each edge that it has edited.
    """
    row = history.mutation_edits[history.mutation_edit_count]
    row[0], row[1], row[2] = mutation, history.edges[mutation], history.start_states[mutation]
    row[3], row[4] = history.end_states[mutation], history.root_states[history.sites[mutation]]
    history.mutation_edit_count += 1
    history.is_edited = 1
    place_mutation(history, mutation, edge, start_state, end_state)


@compiled
def move_mutation(history: MutationHistory, mutation: int, edge: int) -> None:
    edit_mutation(history, mutation, edge, int(history.start_states[mutation]), int(history.end_states[mutation]))


@compiled
def compute_log_mutation_rate(history: MutationHistory, mutation: int) -> float:
    matrix = history.rate_matrices[history.matrix_indices[history.sites[mutation]]]
    return math.log(matrix[history.start_states[mutation], history.end_states[mutation]])


@compiled
def compute_exit_rate_change(history: MutationHistory, mutation: int) -> float:
    matrix = history.rate_matrices[history.matrix_indices[history.sites[mutation]]]
    start_state, end_state = history.start_states[mutation], history.end_states[mutation]
    return float(matrix[start_state, start_state] - matrix[end_state, end_state])


@compiled
def summarize_edge(history: MutationHistory, edge: int, upper_exit_rate: float) -> None:
    """Set the count, exposure and exit rate of `edge` from its mutations and the exit rate at its upper end."""
    count, exposure, exit_rate, mutation = 0, upper_exit_rate, upper_exit_rate, history.first_on_edge[edge]
    while mutation != NO_INDEX:
        change = compute_exit_rate_change(history, mutation)
        count, exposure, exit_rate = (
            count + 1,
            exposure + change * (1 - history.positions[mutation]),
            exit_rate + change,
        )
        mutation = history.next_on_edge[mutation]
    history.counts[edge], history.exposures[edge], history.exit_rates[edge] = count, exposure, exit_rate


@compiled
def update_edge(history: MutationHistory, edge: int, upper_exit_rate: float) -> float:
    """Log `edge` and call `summarize_edge`. Return the change in its log density at its committed length, without Q.

    The sampler adds the effect of a new length. A proposal may update each edge once.
    """
    row, length = history.edge_edits[history.edge_edit_count], history.tree.stored_length[0, edge]
    row[0], row[1], row[2] = history.counts[edge], history.exposures[edge], history.exit_rates[edge]
    history.edited_edges[history.edge_edit_count] = edge
    history.edge_edit_count += 1
    history.is_edited = 1
    summarize_edge(history, edge, upper_exit_rate)
    count_change, log_ratio = history.counts[edge] - row[0], (row[1] - history.exposures[edge]) * length
    return float(log_ratio + count_change * math.log(length) if count_change else log_ratio)


@compiled
def find_only_mutation(history: MutationHistory, edge: int, site: int) -> tuple[int, bool]:
    """Return the last mutation at `site` on `edge` or `NO_INDEX`, and whether the edge has no other at that site."""
    last, count, mutation = NO_INDEX, 0, history.first_on_edge[edge]
    while mutation != NO_INDEX:
        if history.sites[mutation] == site:
            last = mutation if count == 0 or history.positions[mutation] > history.positions[last] else last
            count += 1
        mutation = history.next_on_edge[mutation]
    return last, count < 2


@entry
def finalize_history(history: MutationHistory, accepted: bool) -> None:
    """Commit the logged edits if `accepted`, and otherwise roll them back."""
    for index in range(0 if accepted else history.edge_edit_count):
        edge, row = history.edited_edges[index], history.edge_edits[index]
        history.counts[edge], history.exposures[edge], history.exit_rates[edge] = row[0], row[1], row[2]
    for index in range(-1 if accepted else history.mutation_edit_count - 1, -1, -1):
        edit = history.mutation_edits[index]
        place_mutation(history, int(edit[0]), int(edit[1]), int(edit[2]), int(edit[3]))
        history.root_states[history.sites[edit[0]]] = edit[4]
    history.has_stale_polytomies |= accepted
    history.mutation_edit_count = history.edge_edit_count = history.is_edited = 0
