"""Incremental updates of a time tree's log prior and of its branch lengths, after edits to its ages and rates."""

import math

from mcmcmc.jit import compiled, entry
from mcmcmc.models.clocks.densities import compute_expected_substitutions, compute_log_rate_density
from mcmcmc.models.parameters import has_changed_values
from mcmcmc.models.time.events import move_event, sort_events
from mcmcmc.models.time.scaling import compute_grid_factor, compute_scaled_log_priors
from mcmcmc.models.time.time_tree import (
    CALIBRATION_TERM,
    NO_INDEX,
    RATE_TERM,
    TREE_TERM,
    TimeTree,
    get_calibration_index,
    get_parent,
    get_root,
    get_sibling,
    is_autocorrelated,
    is_root,
    mark_dirty,
)
from mcmcmc.tree.tree import set_length

_LENGTH_TOLERANCE = 1e-12
"""A smaller relative change in a branch length is rounding error, and does not invalidate the likelihood."""


@compiled
def compute_relative_rate(time_tree: TimeTree, node: int) -> float:
    """Return the rate of the branch above `node`, relative to the clock rate.

    Under an autocorrelated clock it is the mean of the rates at its ends. The root's rate is 1.
    """
    if time_tree.clock_variation_index == NO_INDEX:
        return 1.0
    rate, parent = math.exp(time_tree.log_rate[node]), get_parent(time_tree, node)
    if is_autocorrelated(time_tree):
        return (rate + (1.0 if is_root(time_tree, parent) else math.exp(time_tree.log_rate[parent]))) / 2
    return rate


@compiled
def compute_calibration_term(time_tree: TimeTree, node: int) -> float:
    index = get_calibration_index(time_tree, node)
    if index == NO_INDEX:
        return 0.0
    prior = time_tree.calibrations[index]
    prior.values[0] = time_tree.age[node]
    return (
        float(prior.log_density(prior)) if prior.lower_bound <= time_tree.age[node] <= prior.upper_bound else -math.inf
    )


@compiled
def _is_younger_than_parent(time_tree: TimeTree, node: int) -> bool:
    """Return whether `node` is younger than its parent, or is a valid sampled ancestor."""
    age, parent_age = time_tree.age[node], time_tree.age[get_parent(time_tree, node)]
    if age == parent_age and time_tree.allows_sampled_ancestors and node < time_tree.taxon_count:
        return bool(time_tree.age[get_sibling(time_tree, node)] < age)
    return bool(age < parent_age)


@compiled
def _recompute_node(time_tree: TimeTree, node: int) -> None:
    """Update the length of the branch above `node`, and the node's row of `terms`."""
    expected_substitutions = compute_expected_substitutions(time_tree, node)
    length = expected_substitutions * compute_relative_rate(time_tree, node) if expected_substitutions > 0 else 0.0
    if not abs(length - time_tree.tree.length[0, node]) <= _LENGTH_TOLERANCE * length:
        set_length(time_tree.tree, 0, node, length)
    terms = time_tree.terms[node]
    terms[TREE_TERM] = time_tree.node_term(time_tree, node) if _is_younger_than_parent(time_tree, node) else -math.inf
    terms[CALIBRATION_TERM] = compute_calibration_term(time_tree, node)
    terms[RATE_TERM] = compute_log_rate_density(time_tree, node, expected_substitutions)


@compiled
def _has_age_change_needing_full_update(time_tree: TimeTree) -> bool:
    has_change = False
    for node in time_tree.dirty_nodes[: time_tree.dirty_count if time_tree.full_update_age else 0]:
        old_age, new_age = time_tree.stored_age[node], time_tree.age[node]
        has_change |= old_age != new_age and min(old_age, new_age) <= time_tree.full_update_age
    return has_change


@compiled
def _recompute_sums(time_tree: TimeTree, with_nodes: bool) -> None:
    """Recompute `sums` without the global terms. Unless `with_nodes`, the nodes' ages and terms are still valid."""
    if with_nodes:
        sort_events(time_tree)
    tree_sum, calibration_sum, rate_sum = time_tree.prepare(time_tree), 0.0, 0.0
    if len(time_tree.event_age):
        tree_sum += time_tree.interval_sum(time_tree, 0, len(time_tree.event_age) - 1)
    terms, sums = time_tree.terms, time_tree.sums
    for node in time_tree.nodes:
        if with_nodes:
            mark_dirty(time_tree, node)
            _recompute_node(time_tree, node)
        tree_sum += terms[node, TREE_TERM]
        calibration_sum += terms[node, CALIBRATION_TERM]
        rate_sum += terms[node, RATE_TERM]
    sums[TREE_TERM], sums[CALIBRATION_TERM], sums[RATE_TERM] = tree_sum, calibration_sum, rate_sum
    time_tree.global_value = 0.0
    time_tree.operation_count += 10 * len(time_tree.nodes)


@entry
def update_log_prior(time_tree: TimeTree, from_scratch: bool) -> float:
    """Return the log prior of the ages and rates, recomputing the dirty nodes, or all of them if `from_scratch`.

    It may be called repeatedly before `finalize_time_tree`.
    """
    has_events = len(time_tree.event_age) > 0
    old_grid_factor, time_tree.grid_factor = time_tree.grid_factor, compute_grid_factor(time_tree)
    is_global_change = 4 * time_tree.dirty_count > len(time_tree.nodes) + 40 or _has_age_change_needing_full_update(
        time_tree
    )
    is_global_change |= time_tree.grid_factor != old_grid_factor
    if (
        from_scratch
        or is_global_change
        or time_tree.needs_full_update
        or has_changed_values(time_tree.parameters, time_tree.input_indices)
    ):
        time_tree.needs_full_update = 1
        node_inputs = time_tree.node_input_indices
        _recompute_sums(
            time_tree,
            from_scratch or time_tree.dirty_count > 0 or has_changed_values(time_tree.parameters, node_inputs),
        )
    else:
        for node in time_tree.dirty_nodes[: time_tree.dirty_count]:
            for term_index in range(len(time_tree.sums)):
                time_tree.sums[term_index] -= time_tree.terms[node, term_index]
            _recompute_node(time_tree, node)
            for term_index in range(len(time_tree.sums)):
                time_tree.sums[term_index] += time_tree.terms[node, term_index]
            if has_events and time_tree.age[node] != time_tree.event_age[time_tree.event_index[node]]:
                time_tree.sums[TREE_TERM] += move_event(time_tree, node, True)
    global_value = time_tree.global_term(time_tree) + compute_scaled_log_priors(time_tree)
    time_tree.sums[TREE_TERM] += global_value - time_tree.global_value
    time_tree.global_value = global_value
    time_tree.operation_count += 100 * time_tree.dirty_count
    return float(time_tree.sums[TREE_TERM] + time_tree.sums[CALIBRATION_TERM] + time_tree.sums[RATE_TERM])


@entry
def finalize_time_tree(time_tree: TimeTree, accepted: bool) -> None:
    """Commit the edits if `accepted`, or else roll them back. The tree and the parameters must be finalized first."""
    for node in time_tree.dirty_nodes[: time_tree.dirty_count]:
        time_tree.is_dirty[node] = False
        if accepted:
            time_tree.stored_age[node], time_tree.stored_log_rate[node] = time_tree.age[node], time_tree.log_rate[node]
        else:
            time_tree.age[node], time_tree.log_rate[node] = time_tree.stored_age[node], time_tree.stored_log_rate[node]
            if len(time_tree.event_age) and not time_tree.needs_full_update:
                move_event(time_tree, node, False)
        source, destination = (
            (time_tree.terms, time_tree.stored_terms) if accepted else (time_tree.stored_terms, time_tree.terms)
        )
        for term_index in range(len(time_tree.sums)):
            destination[node, term_index] = source[node, term_index]
    for term_index in range(len(time_tree.sums)):
        time_tree.sums[term_index] = time_tree.stored_sums[term_index] = (
            time_tree.sums[term_index] if accepted else time_tree.stored_sums[term_index]
        )
    time_tree.global_value = time_tree.stored_global_value = (
        time_tree.global_value if accepted else time_tree.stored_global_value
    )
    if time_tree.needs_full_update:
        for group in range(len(time_tree.group_ends)):
            end = time_tree.group_ends[group] if accepted else time_tree.stored_group_ends[group]
            time_tree.group_ends[group] = time_tree.stored_group_ends[group] = end
        if not accepted:
            time_tree.grid_factor = compute_grid_factor(time_tree)
            if time_tree.dirty_count:
                sort_events(time_tree)
            time_tree.prepare(time_tree)
    time_tree.dirty_count = time_tree.needs_full_update = 0


@entry
def fill_sample(time_tree: TimeTree) -> int:
    """Fill `branch_attributes` with durations and rates, and `statistics` as in `list_statistic_columns`.

    Return the root.
    """
    duration_sum = rate_sum = squared_rate_sum = 0.0
    ancestor_count, statistics, root = 0, time_tree.statistics, get_root(time_tree)
    for node in time_tree.nodes:
        duration = 0.0 if node == root else time_tree.age[get_parent(time_tree, node)] - time_tree.age[node]
        rate = compute_relative_rate(time_tree, node) if duration > 0 else 1.0
        time_tree.branch_attributes[0, node] = duration
        if time_tree.clock_variation_index != NO_INDEX:
            time_tree.branch_attributes[1, node] = rate
        duration_sum += duration
        rate_sum += duration * rate
        squared_rate_sum += duration * rate**2
        ancestor_count += duration == 0 and node != root
        constraint_index = time_tree.tree.constraint_index[node]
        if (
            node < time_tree.taxon_count
            or constraint_index != time_tree.tree.constraint_index[get_parent(time_tree, node)]
        ):
            column = time_tree.statistic_indices[
                node if node < time_tree.taxon_count else time_tree.taxon_count + constraint_index
            ]
            if column != NO_INDEX:
                statistics[column] = time_tree.age[node]
    statistics[0], statistics[1] = duration_sum, time_tree.age[root]

    column = len(statistics) - len(time_tree.group_ends)
    for group, end in enumerate(time_tree.group_ends):
        statistics[column + group] = end - (time_tree.group_ends[group - 1] if group else 0.0)
    if time_tree.clock_variation_index != NO_INDEX:
        mean, column = rate_sum / duration_sum, column - 2
        statistics[column] = mean * time_tree.parameters.values[time_tree.clock_rate_index]
        statistics[column + 1] = math.sqrt(max(squared_rate_sum / duration_sum / mean**2 - 1, 0.0))
    if time_tree.allows_sampled_ancestors:
        statistics[column - 1] = ancestor_count
    return root
