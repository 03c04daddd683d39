"""Redraw a connected region of the tree from the conditional clade distribution that warm-up learned.

The move draws another resolution of the clade at the virtual root, and then resolves each child clade in turn until it
reaches clades that the present tree has. Those keep their subtrees. They are the largest clades that the two trees
share, so the reverse move stops at the same ones. The Hastings ratio of the topology is therefore the product of the
probabilities of the old region's resolutions, divided by that of the new region's. One proposal can thus cross between
peaks that are many splits apart, without visiting the poor trees between them.

The lengths of the region's inner edges are drawn anew, and those of the edges around it are rescaled as in a regraft.
A proposal is evaluated with the largest `visit_rate` of any split that it gains or loses, which is symmetric. Most
attempts therefore end before any evaluation, and one step makes `step_size` of them.
"""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Indices
from mcmcmc.jit.random import draw_boolean, draw_normal, draw_uniform, should_accept
from mcmcmc.models.branch_prior import LENGTH_SUM
from mcmcmc.models.state import (
    State,
    evaluate_log_likelihood,
    evaluate_log_prior,
    finalize_proposal,
    prepare_engines,
    update_split_index,
)
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.unrooted.regraft import get_moving_half_edge
from mcmcmc.tree.clade_table import CladeTable
from mcmcmc.tree.split_index import SplitIndex, get_tripartition_key
from mcmcmc.tree.split_keys import find_key
from mcmcmc.tree.tree import MAX_EXCHANGES, Tree, exchange_half_edges, is_edited, reverse_neighbor_order, set_length

_MAX_NODES = MAX_EXCHANGES // 2
"""Each node of the region takes at most two exchanges."""
_ABSENT = -1
_MAX_REGION_FRACTION = 0.9
_PRESENT_DISCOUNT = 0.75
"""The fraction of the present resolution's probability that is removed. The remainder is the choice of no move."""


@compiled
def _find_resolution(split_index: SplitIndex, half_edge: int) -> int:
    """Return the index of the resolution at the node of `half_edge`, as seen from its edge, or _ABSENT."""
    clades = split_index.clades
    resolution = find_key(clades.slots, clades.keys, get_tripartition_key(split_index, half_edge))
    return resolution if resolution < len(clades.parents) else _ABSENT


@compiled
def _find_edge(split_index: SplitIndex, split: int) -> int:
    """Return the edge whose key is `split`, or _ABSENT. The loop has no exit, so that it is vectorized."""
    keys, result = split_index.keys, _ABSENT
    for edge in range(len(keys)):
        result += (edge + 1) * (keys[edge] == split)
    return result


@compiled
def _draw_resolution(clades: CladeTable, clade: int, excluded: int, quantile: float) -> int:
    """Return the resolution of `clade`, other than `excluded`, at the cumulative probability `quantile`, or _ABSENT."""
    for resolution in range(clades.starts[clade], clades.starts[clade + 1]):
        quantile -= clades.probability[resolution] * (resolution != excluded)
        if quantile < 0:
            return resolution
    return _ABSENT


@compiled
def _draw_region(state: State, top_resolution: int, resolutions: Indices, children: Indices) -> int:
    """Draw the new region below `top_resolution`, and return its number of nodes, or 0 if that fails.

    Node k gets `resolutions[k]`. Its `children[2k]` and `children[2k + 1]` are either a half-edge of the edge of a
    retained clade, or minus the index of a later node.
    """
    split_index, node, node_count = state.split_indices[0], 0, 1
    clades, resolutions[0] = split_index.clades, top_resolution
    while node < node_count:
        for side in range(2):
            clade = clades.children[resolutions[node], side]
            edge = _find_edge(split_index, clades.splits[clade])
            children[2 * node + side] = -node_count if edge == _ABSENT else 2 * edge
            if edge == _ABSENT:
                resolution = _draw_resolution(clades, clade, _ABSENT, draw_uniform(state.random))
                if resolution == _ABSENT or node_count == _MAX_NODES:
                    return 0
                resolutions[node_count] = resolution
                node_count += 1
        node += 1
    return node_count


@compiled
def _list_old_region(tree: Tree, top: int, entrances: Indices, children: Indices) -> None:
    """Write to `entrances` the half-edge by which each node of the old region is reached from the half-edge `top`.

    Each retained clade in `children` gets the half-edge that is attached to the region.
    """
    entrances[0], node_count = top, 1
    for node in range(len(entrances)):
        half_edge = entrances[node]
        for _ in range(2):
            half_edge, is_retained = tree.next[half_edge], False
            for index in range(len(children)):
                if children[index] >> 1 == half_edge >> 1:
                    children[index], is_retained = half_edge, True
            if not is_retained:
                entrances[node_count] = half_edge ^ 1
                node_count += 1


@compiled
def _rewire_region(state: State, entrances: Indices, children: Indices) -> None:
    """Attach the `children` to the nodes of `entrances`, and redraw the cyclic order at each node."""
    tree = state.tree
    for node, entrance in enumerate(entrances):
        first, second = children[2 * node], children[2 * node + 1]
        first, second = entrances[-first] ^ 1 if first < 0 else first, entrances[-second] ^ 1 if second < 0 else second
        for _ in range(2):
            if tree.node[first] != tree.node[entrance]:
                occupant = tree.next[entrance]
                exchange_half_edges(tree, tree.next[occupant] if occupant == second else occupant, first)
            first, second = second, first
        if draw_boolean(state.random):
            reverse_neighbor_order(tree, entrance)


@compiled
def _get_mean_cube_root(split_index: SplitIndex, edge: int) -> float:
    return float(split_index.scales[2 * edge] * split_index.scales[2 * edge + 1])


@compiled
def _compute_log_length_density(state: State, half_edges: Indices, outer_length: float, redraws: bool) -> float:
    """Return the log proposal density of the lengths of the edges of `half_edges`. If `redraws`, draw them first.

    As in `fitted-length`, the cube root of a relative length is normal. The tree length that it refers to is predicted
    from `outer_length`, the sum of the other lengths. The result is infinite if a drawn length is not positive.
    """
    split_index, region_fraction, log_density = state.split_indices[0], 0.0, 0.0
    for half_edge in half_edges:
        region_fraction += 1 - 1 / (1 + _get_mean_cube_root(split_index, half_edge >> 1) ** 3)
    tree_length = outer_length / (1 - min(region_fraction, _MAX_REGION_FRACTION))
    for half_edge in half_edges:
        edge = half_edge >> 1
        mean = _get_mean_cube_root(split_index, edge)
        deviation = split_index.table.deviation[split_index.rows[edge]] / math.sqrt(state.power)
        unit = tree_length / (1 + mean**3)
        if redraws:
            cube_root = mean + deviation * draw_normal(state.random)
            if not cube_root > 0:
                return math.inf
            set_length(state.tree, 0, edge, unit * cube_root**3)
        else:
            cube_root = (state.tree.length[0, edge] / unit) ** (1 / 3)
        log_density -= ((cube_root - mean) / deviation) ** 2 / 2 + math.log(deviation * unit * cube_root**2)
    return log_density


@compiled
def _redraw_region(state: State, entrances: Indices, children: Indices) -> float:
    """Give the region its new topology and lengths, and return the log Hastings ratio of the lengths."""
    tree, inner_half_edges, outer_length = state.tree, entrances[1:], state.branch_priors[0].sums[0, LENGTH_SUM]
    for half_edge in inner_half_edges:
        outer_length -= tree.length[0, half_edge >> 1]
    log_ratio = _compute_log_length_density(state, inner_half_edges, outer_length, False)
    _rewire_region(state, entrances, children)
    log_ratio += update_split_index(state, True)
    for half_edge in inner_half_edges:
        # The rescaling of the inner edges is undone, since they are redrawn.
        old_length = tree.stored_length[0, half_edge >> 1]
        log_ratio -= math.log(tree.length[0, half_edge >> 1] / old_length)
        set_length(tree, 0, half_edge >> 1, old_length)
    for edge in tree.resized_edges[: tree.resized_count]:
        outer_length += tree.length[0, edge] - tree.stored_length[0, edge]
    return log_ratio - _compute_log_length_density(state, inner_half_edges, outer_length, True)


@compiled
def _attempt_redraw(state: State, top: int, old_top: int) -> float:
    """Propose a new region at the half-edge `top`, whose resolution is `old_top`. Return the log Hastings ratio."""
    split_index = state.split_indices[0]
    clades = split_index.clades
    forward_total = 1 - _PRESENT_DISCOUNT * clades.probability[old_top]
    new_top = _draw_resolution(clades, clades.parents[old_top], old_top, forward_total * draw_uniform(state.random))
    if new_top == _ABSENT:
        return REJECT
    workspace, children = state.regraft_candidates.target, state.regraft_candidates.source
    node_count = _draw_region(state, new_top, workspace, children)
    if node_count == 0:
        return REJECT
    resolutions, entrances = workspace[:node_count], workspace[node_count : 2 * node_count]
    children = children[: 2 * node_count]
    _list_old_region(state.tree, top, entrances, children)

    probability_ratio, visit_rate = forward_total / (1 - _PRESENT_DISCOUNT * clades.probability[new_top]), 0.0
    for node in range(node_count):
        old, new = _find_resolution(split_index, entrances[node]), resolutions[node]
        if old == _ABSENT:
            return REJECT
        probability_ratio *= clades.probability[old] / clades.probability[new]
        if node > 0:
            visit_rate = max(visit_rate, clades.visit_rate[clades.parents[old]], clades.visit_rate[clades.parents[new]])
    if draw_uniform(state.random) >= visit_rate:
        return REJECT
    prepare_engines(state)
    return math.log(probability_ratio) + _redraw_region(state, entrances, children)


@compiled
def _resolve_attempt(state: State, log_ratio: float) -> None:
    """Accept or reject the recorded edits, whose log Hastings ratio is `log_ratio`."""
    log_prior, is_accepted = evaluate_log_prior(state, False), False
    log_ratio += log_prior - state.log_prior
    if math.isfinite(log_ratio):
        log_likelihood = evaluate_log_likelihood(state, False)
        is_accepted = should_accept(state.random, log_ratio + state.power * (log_likelihood - state.log_likelihood))
        if is_accepted:
            state.log_likelihood, state.log_prior = log_likelihood, log_prior
    finalize_proposal(state, is_accepted)


@entry
def propose_clade_redraw(state: State, move: Move) -> float:
    """Each attempt is a Metropolis-Hastings step. The last is left to the sampler, which counts only that one."""
    split_index, top = state.split_indices[0], get_moving_half_edge(state.tree)
    resolution = _find_resolution(split_index, top)
    if resolution == _ABSENT:
        return REJECT
    attempts_left = int(move.step_size)
    while True:
        log_ratio, attempts_left = _attempt_redraw(state, top, resolution), attempts_left - 1
        if attempts_left <= 0:
            return log_ratio
        if is_edited(state.tree):
            _resolve_attempt(state, log_ratio)
            resolution = _find_resolution(split_index, top)
