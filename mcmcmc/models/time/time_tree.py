"""The ages and rates of a rooted tree, stored beside the same `Tree` structure that unrooted analyses use.

Two dummy taxa and one dummy inner node lie above the root, so every real node has a parent. Edge v is always the branch
above node v: half-edge 2v is at v, and half-edge 2v + 1 is at its parent. The real taxa are nodes 0 to n - 1, the dummy
taxa are n and n + 1, the real inner nodes are n + 2 to 2n, and the last node joins the root to the dummy taxa.

A taxon whose age equals its parent's is a sampled ancestor.
"""

from collections.abc import Callable

from mcmcmc.jit import Struct, compiled
from mcmcmc.jit.arrays import Flags, Floats, Floats2, Indices
from mcmcmc.models.densities import Density
from mcmcmc.models.parameters import Parameters
from mcmcmc.models.time.lineage_integral import LineageIntegral
from mcmcmc.tree.tree import Tree, exchange_half_edges

TREE_TERM, CALIBRATION_TERM, RATE_TERM = 0, 1, 2
STRICT, LOG_DEVIATION, LOGNORMAL, GAMMA, IGR, TK02, TK02_LOG = range(7)
NO_INDEX = -1


class EpochParameter(Struct):
    """A role of a tree prior: its `value_indices`, youngest epoch first, and the `times` between the epochs."""

    value_indices: Indices
    times: Floats


class ScaleFactor(Struct):
    """The compiled form of a `Scaling`.

    It depends on the parameter at `value_index`, or else on the age of the clade `constraint_index`, which contains
    `taxon`. If both indices are `NO_INDEX`, it depends on the root's age.
    """

    value_index: int
    constraint_index: int
    taxon: int
    reference: float
    offset: float
    power: int


class ScaledPrior(Struct):
    """The prior of the parameter at `value_index`, or of the root's age if `NO_INDEX`. `density` is unscaled."""

    value_index: int
    density: Density
    scale: ScaleFactor
    is_normalized: int


class TimeTree(Struct):
    """A time tree and the cache of its log prior.

    `nodes` lists the real nodes. `age` and `log_rate` are by node; a rate is relative to the clock rate, and belongs to
    the branch above. `group_ends` has the cumulative number of coalescences at the end of each group of a skyline.
    `tilt_exponent` is described in `clocks/heating.py`.

    The log prior has three parts: `TREE_TERM`, `CALIBRATION_TERM` and `RATE_TERM`. `terms` is [node, part], and `sums`
    has their totals. The total of `TREE_TERM` also includes the other terms of the `TreePriorKernel` and the
    `scaled_priors`. Edits mark nodes as dirty, and only those nodes' terms are recomputed. All are recomputed if a
    parameter in `input_indices` changes, or an age that is at most `full_update_age` before or after the edit. If no
    node is dirty and no parameter in `node_input_indices` has changed, the nodes' terms are kept even then. The
    `stored_*` fields serve for rollback.

    `calibration_indices` indexes `calibrations`, by taxon and then by constraint index. `calibrated_constraint` has the
    smallest calibrated clade that contains each constrained clade, or 0. `grid_factor` multiplies a skygrid's
    boundaries, and is the product of `grid_scales`. The `event_*` fields are described in `events.py`.
    `lineage_integrals` has one item if the tree prior has a `fill_curve`, and otherwise none.

    When time is stretched, each of `scaled_coordinates` follows with the matching exponent in `scaled_powers`.
    `growth_coordinate` is that of a real-valued rate that has a scaled prior, or `NO_INDEX`. `statistic_indices` has
    the index in `statistics` of each sampled age, and is indexed like `calibration_indices`.
    """

    tree: Tree
    parameters: Parameters
    taxon_count: int
    nodes: Indices
    age: Floats
    log_rate: Floats
    group_ends: Floats

    clock: int
    clock_rate_index: int
    clock_variation_index: int
    tilt_exponent: float

    epoch_parameters: list[EpochParameter]
    sampling_strategy: int
    table: Floats2
    full_update_age: float = 0.0
    allows_sampled_ancestors: int
    has_direct_rates: int
    prepare: Callable[["TimeTree"], float]
    node_term: Callable[["TimeTree", int], float]
    interval_sum: Callable[["TimeTree", int, int], float]
    global_term: Callable[["TimeTree"], float]
    fill_curve: Callable[["TimeTree"], None]
    lineage_integrals: list[LineageIntegral]

    calibrations: list[Density]
    calibration_indices: Indices
    calibrated_constraint: Indices
    scaled_priors: list[ScaledPrior]
    grid_scales: list[ScaleFactor]
    grid_factor: float = 1.0

    event_age: Floats
    event_node: Indices
    event_index: Indices
    lineage_counts: Indices

    input_indices: Indices
    node_input_indices: Indices
    terms: Floats2
    sums: Floats
    global_value: float = 0.0
    needs_full_update: int = 0
    dirty_nodes: Indices
    is_dirty: Flags
    dirty_count: int = 0
    stored_age: Floats
    stored_log_rate: Floats
    stored_group_ends: Floats
    stored_terms: Floats2
    stored_sums: Floats
    stored_global_value: float = 0.0

    scaled_coordinates: Indices
    scaled_powers: Floats
    growth_coordinate: int
    workspace: Floats2
    preorder: Indices
    statistics: Floats
    branch_attributes: Floats2
    statistic_indices: Indices
    operation_count: int = 0

    update_log_prior: Callable[["TimeTree", bool], float]
    finalize: Callable[["TimeTree", bool], None]
    fill_sample: Callable[["TimeTree"], int]


@compiled
def get_parent(time_tree: TimeTree, node: int) -> int:
    return int(time_tree.tree.node[2 * node + 1])


@compiled
def get_children(time_tree: TimeTree, node: int) -> tuple[int, int]:
    first = time_tree.tree.next[2 * node]
    return first >> 1, time_tree.tree.next[first] >> 1


@compiled
def get_sibling(time_tree: TimeTree, node: int) -> int:
    first, second = get_children(time_tree, get_parent(time_tree, node))
    return first + second - node


@compiled
def is_root(time_tree: TimeTree, node: int) -> bool:
    return get_parent(time_tree, node) == time_tree.tree.edge_count


@compiled
def get_root(time_tree: TimeTree) -> int:
    half_edge = time_tree.tree.next[2 * time_tree.taxon_count + 1]
    return int(time_tree.tree.next[half_edge] if half_edge >> 1 == time_tree.taxon_count + 1 else half_edge) >> 1


@compiled
def is_real_node(time_tree: TimeTree, node: int) -> bool:
    """Return whether `node` is not a dummy node."""
    return node < time_tree.taxon_count or time_tree.tree.taxon_count <= node < time_tree.tree.edge_count


@compiled
def is_sampled_ancestor(time_tree: TimeTree, node: int) -> bool:
    return node < time_tree.taxon_count and time_tree.age[node] == time_tree.age[get_parent(time_tree, node)]


@compiled
def has_sampled_ancestor_child(time_tree: TimeTree, node: int) -> bool:
    """Return whether the inner `node` attaches a sampled ancestor, and so is not a split."""
    first, second = get_children(time_tree, node)
    return is_sampled_ancestor(time_tree, first) or is_sampled_ancestor(time_tree, second)


@compiled
def get_oldest_child_age(time_tree: TimeTree, node: int) -> float:
    first, second = get_children(time_tree, node)
    return float(max(time_tree.age[first], time_tree.age[second]))


@compiled
def get_calibration_index(time_tree: TimeTree, node: int) -> int:
    """Return the index in `calibrations` of the prior of the age of `node`, or `NO_INDEX`."""
    if node < time_tree.taxon_count:
        return int(time_tree.calibration_indices[node])
    constraint_index = time_tree.tree.constraint_index[node]
    return (
        NO_INDEX
        if constraint_index == time_tree.tree.constraint_index[get_parent(time_tree, node)]
        else int(time_tree.calibration_indices[time_tree.taxon_count + constraint_index])
    )


@compiled
def has_fixed_age(time_tree: TimeTree, node: int) -> bool:
    """Return whether the age of `node` is fixed by its calibration or by a sampled ancestor that it attaches."""
    index = get_calibration_index(time_tree, node)
    if index != NO_INDEX and time_tree.calibrations[index].lower_bound == time_tree.calibrations[index].upper_bound:
        return True
    return (
        node >= time_tree.taxon_count
        and time_tree.allows_sampled_ancestors != 0
        and has_sampled_ancestor_child(time_tree, node)
    )


@compiled
def is_autocorrelated(time_tree: TimeTree) -> bool:
    return time_tree.clock == TK02 or time_tree.clock == TK02_LOG


@compiled
def is_uncorrelated(time_tree: TimeTree) -> bool:
    """Return whether the clock is relaxed, and each branch's length depends on no other branch's rate."""
    return time_tree.clock != STRICT and not is_autocorrelated(time_tree)


@compiled
def mark_dirty(time_tree: TimeTree, node: int) -> None:
    if not time_tree.is_dirty[node] and is_real_node(time_tree, node):
        time_tree.is_dirty[node] = True
        time_tree.dirty_nodes[time_tree.dirty_count] = node
        time_tree.dirty_count += 1


@compiled
def _mark_neighbors_dirty(time_tree: TimeTree, node: int) -> None:
    """Mark `node` as dirty, and its children, or its parent if it is a tip."""
    mark_dirty(time_tree, node)
    if node < time_tree.taxon_count:
        mark_dirty(time_tree, get_parent(time_tree, node))
    else:
        first, second = get_children(time_tree, node)
        mark_dirty(time_tree, first)
        mark_dirty(time_tree, second)


@compiled
def set_age(time_tree: TimeTree, node: int, age: float) -> None:
    time_tree.age[node] = age
    _mark_neighbors_dirty(time_tree, node)


@compiled
def set_log_rate(time_tree: TimeTree, node: int, log_rate: float) -> None:
    time_tree.log_rate[node] = log_rate
    if is_autocorrelated(time_tree):
        _mark_neighbors_dirty(time_tree, node)
    else:
        mark_dirty(time_tree, node)


@compiled
def can_regraft(time_tree: TimeTree, node: int, target: int) -> bool:
    """Return whether the constraints allow the inner `node` to move into the branch above `target`."""
    constraint_index = time_tree.tree.constraint_index
    return (
        constraint_index[node] == constraint_index[target]
        or constraint_index[node] == constraint_index[get_parent(time_tree, target)]
    )


@compiled
def regraft_parent(time_tree: TimeTree, node: int, target: int) -> None:
    """Move `node` and its parent into the branch above `target`. The old sibling as `target` reverses the move."""
    parent, sibling = get_parent(time_tree, node), get_sibling(time_tree, node)
    exchange_half_edges(time_tree.tree, 2 * sibling + 1, 2 * parent + 1)
    exchange_half_edges(time_tree.tree, 2 * parent + 1, 2 * target + 1)
    _mark_neighbors_dirty(time_tree, sibling)
    _mark_neighbors_dirty(time_tree, parent)
    _mark_neighbors_dirty(time_tree, target)


@compiled
def fill_preorder(time_tree: TimeTree) -> None:
    """Fill `preorder` with the real nodes, each before its children."""
    time_tree.preorder[0], count = get_root(time_tree), 1
    for index in range(len(time_tree.preorder)):
        if time_tree.preorder[index] >= time_tree.taxon_count:
            time_tree.preorder[count], time_tree.preorder[count + 1] = get_children(
                time_tree, time_tree.preorder[index]
            )
            count += 2
