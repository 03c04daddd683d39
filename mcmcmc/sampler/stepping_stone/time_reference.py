"""The reference distribution of a time tree, of its rates, and of the parameters of its clock and tree prior.

It is a product of conditional distributions, in this order:

1. Each coordinate of a parameter, given the previous coordinate and the clock rate.
2. The rooted topology, and the uncertain ages of the taxa.
3. From the root down, the age of each inner node between its minimum and its parent, within any calibration and
   given the clock rate. Its coordinate is the logit of its position in that interval, or the log of its excess if
   there is no upper bound.
4. From the root down, each log rate. It has the clock's distribution, updated by a Poisson likelihood of the length.

A coordinate is a linear function of two predictors plus the logit of a beta variable, which is skewed and has
exponential tails like the log of a short branch. A skyline's groups keep their prior.
"""

import math

from mcmcmc.jit import Struct, compiled, entry
from mcmcmc.jit.arrays import Flags, Floats, Floats2, Indices, Integers
from mcmcmc.jit.random import Random, draw_boolean, draw_index, draw_normal
from mcmcmc.models.clocks.densities import compute_expected_substitutions, compute_log_rate_moments
from mcmcmc.models.densities import compute_normal_log_density
from mcmcmc.models.parameters import apply_coordinates
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import (
    GAMMA,
    IGR,
    NO_INDEX,
    STRICT,
    TimeTree,
    fill_preorder,
    get_calibration_index,
    get_children,
    get_parent,
    is_root,
)
from mcmcmc.sampler.stepping_stone.reference import TreeReference, draw_log_gamma, draw_split, find_split
from mcmcmc.tree.split_keys import EMPTY, find_key
from mcmcmc.tree.tree import Tree

COORDINATE, LOCAL_PREDICTOR, LOG_CLOCK_RATE, IS_BOUNDED, KEY, CHILD_KEY, CONSTRAINT_INDEX = range(7)
LENGTH, PRIOR_SCORE, PRIOR_VARIANCE = range(7, 10)
"""The columns of a state's table: see `tabulate_time_tree`."""
INTERCEPT, LOCAL_SLOPE, CLOCK_SLOPE, ALPHA, BETA, LOG_CONSTANT = range(6)
"""The columns of a regression. ALPHA and BETA are the shapes of the beta variable, and LOG_CONSTANT normalizes it."""
SUBSTITUTIONS, SITES = range(2)
"""The columns of a Poisson likelihood, which is length ** SUBSTITUTIONS * exp(-SITES * length)."""

_MAX_LOG_RATIO = 1e9
"""A step adds the log ratio to the log prior, which for a larger ratio leaves mostly rounding error.

Such a ratio is therefore infinite. Steps from and to its state are rejected, and only the reference's draws reach it.
"""


class TimeTreeIndex(Struct):
    """The indices of the time model's free `parameters` and of their `coordinates`, the clock rate's first.

    `node_keys` has the key of each node's clade, and is constant for the taxa. `min_ages` has the largest of the ages
    of the clade's taxa and of the lower bounds of its calibrations.
    """

    parameters: Indices
    coordinates: Indices
    has_free_clock_rate: int
    node_keys: Integers
    min_ages: Floats


class TimeTreeReference(TreeReference):
    """`parameter_regressions` is by coordinate, and `age_regressions` and `poisson_likelihoods` are by clade.

    `constraint_indices` has the constraint index of each clade's node, which is the same in every tree that has it.
    `log_constant` is the log of the prior's mass, plus the log prior of a skyline's groups.

    The other fields cache the terms of the log density, by node or in total, with the values from which they were
    computed. An evaluation recomputes the terms whose inputs differ, so its result does not depend on the cache.
    """

    index: TimeTreeIndex
    parameter_regressions: Floats2
    age_regressions: Floats2
    poisson_likelihoods: Floats2
    constraint_indices: Indices
    log_constant: float

    node_clades: Indices
    node_terms: Floats
    is_unsupported: Flags
    is_changed: Flags
    parameter_term: float = 0.0
    cached_coordinates: Floats
    cached_clock_rate: float = 0.0
    cached_clock_variation: float = 0.0
    cached_parents: Indices
    cached_keys: Integers
    cached_ages: Floats
    cached_min_ages: Floats
    cached_log_rates: Floats


@compiled
def _get_log_clock_rate(time_tree: TimeTree) -> float:
    return math.log(time_tree.parameters.values[time_tree.clock_rate_index])


@compiled
def _compute_location(regression: Floats, local_predictor: float, log_clock_rate: float) -> float:
    return float(
        regression[INTERCEPT] + regression[LOCAL_SLOPE] * local_predictor + regression[CLOCK_SLOPE] * log_clock_rate
    )


@compiled
def _compute_log_residual_density(regression: Floats, residual: float) -> float:
    slope = -regression[BETA] if residual > 0 else regression[ALPHA]
    curvature_term = (regression[ALPHA] + regression[BETA]) * math.log1p(math.exp(-abs(residual)))
    return float(regression[LOG_CONSTANT] + slope * residual - curvature_term)


@compiled
def _draw_residual(regression: Floats, random: Random) -> float:
    return draw_log_gamma(random, regression[ALPHA]) - draw_log_gamma(random, regression[BETA])


@compiled
def _get_parameter_predictors(index: TimeTreeIndex, time_tree: TimeTree, row: int) -> tuple[float, float]:
    """Return the predictors of `index.coordinates[row]`: the previous coordinate and the clock rate's, or 0."""
    coordinates = time_tree.parameters.coordinates
    return (
        coordinates[index.coordinates[row - 1]] if row > index.has_free_clock_rate else 0.0,
        coordinates[index.coordinates[0]] if row > 0 and index.has_free_clock_rate else 0.0,
    )


@compiled
def _get_prior_bounds(time_tree: TimeTree, node: int) -> tuple[float, float]:
    """Return the bounds of the prior or calibration of the age of `node`."""
    calibration_index = get_calibration_index(time_tree, node)
    if calibration_index == NO_INDEX:
        return 0.0, math.inf
    prior = time_tree.calibrations[calibration_index]
    return prior.lower_bound, prior.upper_bound


@compiled
def _get_age_bounds(index: TimeTreeIndex, time_tree: TimeTree, node: int) -> tuple[float, float]:
    """Return the bounds of the age of `node`, given the taxa's ages and its parent's. They are equal if it is fixed."""
    low, high = _get_prior_bounds(time_tree, node)
    if node < time_tree.taxon_count:
        return low, high
    return index.min_ages[node], min(high, time_tree.age[get_parent(time_tree, node)])


@compiled
def _compute_age_predictor(low: float, high: float, log_clock_rate: float) -> float:
    """Return the log of the width of an age's interval in substitutions, or 0 if `high` is infinite."""
    return math.log(high - low) + log_clock_rate if high < math.inf else 0.0


@compiled
def _compute_age_coordinate(age: float, low: float, high: float) -> float:
    return math.log((age - low) / (high - age) if high < math.inf else age - low)


@compiled
def _compute_gamma_shape(time_tree: TimeTree, expected_substitutions: float) -> float:
    """Return the shape of the clock's distribution of a rate if that is a gamma distribution, and otherwise 0."""
    numerator = expected_substitutions if time_tree.clock == IGR else 1.0 if time_tree.clock == GAMMA else 0.0
    return float(numerator / time_tree.parameters.values[time_tree.clock_variation_index])


@compiled
def _evaluate_log_rate(reference: TimeTreeReference, state: State, node: int, should_draw: bool) -> float:
    """Return the log density of the log rate of `node`. If `should_draw`, first draw it.

    A gamma distribution is conjugate to the Poisson likelihood. A normal one is updated by a Newton step from the mode
    that a gamma distribution of the same precision would have.
    """
    time_tree, likelihood = state.time_trees[0], reference.poisson_likelihoods[reference.node_clades[node]]
    expected_substitutions = compute_expected_substitutions(time_tree, node)
    count, exposure = likelihood[SUBSTITUTIONS], likelihood[SITES] * expected_substitutions
    prior_shape = _compute_gamma_shape(time_tree, expected_substitutions)
    if prior_shape > 0:
        shape, log_inverse_scale = prior_shape + count, math.log(prior_shape + exposure)
        if should_draw:
            time_tree.log_rate[node] = draw_log_gamma(state.random, shape) - log_inverse_scale
        log_standard_rate = time_tree.log_rate[node] + log_inverse_scale
        return float(shape * log_standard_rate - math.exp(log_standard_rate) - math.lgamma(shape))
    prior_mean, prior_variance = compute_log_rate_moments(time_tree, node, expected_substitutions)
    mean_count = exposure * math.exp(prior_mean)
    factor = (1 + prior_variance * count) / (1 + prior_variance * mean_count)
    shift, curvature = math.log(factor), mean_count * factor
    variance = 1 / (1 / prior_variance + curvature)
    mean = prior_mean + shift + variance * (count - shift / prior_variance - curvature * (1 + variance / 2))
    if should_draw:
        time_tree.log_rate[node] = mean + math.sqrt(variance) * draw_normal(state.random)
    return compute_normal_log_density(time_tree.log_rate[node], mean, variance)


@compiled
def _update_index(index: TimeTreeIndex, time_tree: TimeTree) -> None:
    """Compute the key and the minimum age of every node, and fill `time_tree.preorder`."""
    fill_preorder(time_tree)
    for position in range(len(time_tree.preorder) - 1, -1, -1):
        node = time_tree.preorder[position]
        if node < time_tree.taxon_count:
            index.min_ages[node] = time_tree.age[node]
        else:
            first, second = get_children(time_tree, node)
            index.node_keys[node] = index.node_keys[first] ^ index.node_keys[second]
            lower_bound, _ = _get_prior_bounds(time_tree, node)
            index.min_ages[node] = max(index.min_ages[first], index.min_ages[second], lower_bound)


@entry
def tabulate_time_tree(index: TimeTreeIndex, time_tree: TimeTree, table: Floats2) -> None:
    """Write a row of the zeroed `table` for each node, and then one for each of `index.coordinates`.

    A row has a COORDINATE and its two predictors. That of a node also has whether its age IS_BOUNDED above, its clade's
    KEY, the smaller CHILD_KEY and its CONSTRAINT_INDEX. Under a relaxed clock, it has the LENGTH of the branch above at
    the node's rate, the PRIOR_SCORE, which is the derivative of the log prior by the log rate, and the log rate's
    PRIOR_VARIANCE.
    """
    _update_index(index, time_tree)
    log_clock_rate = _get_log_clock_rate(time_tree)
    for row_index, node in enumerate(time_tree.nodes):
        row = table[row_index]
        low, high = _get_age_bounds(index, time_tree, node)
        row[KEY], row[CONSTRAINT_INDEX] = index.node_keys[node], time_tree.tree.constraint_index[node]
        if low < high:
            row[COORDINATE], row[IS_BOUNDED] = _compute_age_coordinate(time_tree.age[node], low, high), high < math.inf
            row[LOCAL_PREDICTOR], row[LOG_CLOCK_RATE] = (
                _compute_age_predictor(low, high, log_clock_rate),
                log_clock_rate,
            )
        if node >= time_tree.taxon_count:
            first, second = get_children(time_tree, node)
            row[CHILD_KEY] = min(index.node_keys[first], index.node_keys[second])
        if time_tree.clock != STRICT:
            expected_substitutions, log_rate = compute_expected_substitutions(time_tree, node), time_tree.log_rate[node]
            mean, variance = compute_log_rate_moments(time_tree, node, expected_substitutions)
            shape = _compute_gamma_shape(time_tree, expected_substitutions)
            row[LENGTH], row[PRIOR_VARIANCE] = expected_substitutions * math.exp(log_rate), variance
            row[PRIOR_SCORE] = -shape * math.expm1(log_rate) if shape > 0 else (mean - log_rate) / variance
    for row_index, coordinate in enumerate(index.coordinates):
        row = table[len(time_tree.nodes) + row_index]
        row[COORDINATE] = time_tree.parameters.coordinates[coordinate]
        row[LOCAL_PREDICTOR], row[LOG_CLOCK_RATE] = _get_parameter_predictors(index, time_tree, row_index)


@compiled
def _update_parameter_term(reference: TimeTreeReference, time_tree: TimeTree) -> None:
    """Set `parameter_term` to the log ratio of the reference to the prior, for the time model's parameters."""
    index, parameters, is_changed = reference.index, time_tree.parameters, False
    for row, coordinate in enumerate(index.coordinates):
        is_changed |= parameters.coordinates[coordinate] != reference.cached_coordinates[row]
        reference.cached_coordinates[row] = parameters.coordinates[coordinate]
    if is_changed:
        term = 0.0
        for row, regression in enumerate(reference.parameter_regressions):
            previous_coordinate, clock_coordinate = _get_parameter_predictors(index, time_tree, row)
            location = _compute_location(regression, previous_coordinate, clock_coordinate)
            term += _compute_log_residual_density(regression, reference.cached_coordinates[row] - location)
        for parameter in index.parameters:
            term -= parameters.log_priors[parameter] + parameters.log_jacobians[parameter]
        reference.parameter_term = term


@compiled
def _mark_changed_nodes(reference: TimeTreeReference, time_tree: TimeTree) -> None:
    """Set `is_changed` where a node's values differ from the cached ones, and update those and `node_clades`."""
    values, index, needs_index_update = time_tree.parameters.values, reference.index, False
    clock_rate = values[time_tree.clock_rate_index]
    variation = values[time_tree.clock_variation_index] if time_tree.clock != STRICT else 0.0
    is_clock_changed = clock_rate != reference.cached_clock_rate or variation != reference.cached_clock_variation
    reference.cached_clock_rate, reference.cached_clock_variation = clock_rate, variation
    ages, log_rates, cached_ages = time_tree.age, time_tree.log_rate, reference.cached_ages
    cached_parents, cached_log_rates, is_changed = (
        reference.cached_parents,
        reference.cached_log_rates,
        reference.is_changed,
    )
    half_edge_nodes, taxon_count = time_tree.tree.node, time_tree.taxon_count
    for node in time_tree.nodes:
        parent = half_edge_nodes[2 * node + 1]
        has_new_parent, has_new_age = parent != cached_parents[node], ages[node] != cached_ages[node]
        needs_index_update |= has_new_parent | (has_new_age & (node < taxon_count))
        is_changed[node] = is_clock_changed | has_new_parent | has_new_age | (log_rates[node] != cached_log_rates[node])
        cached_parents[node], cached_ages[node], cached_log_rates[node] = parent, ages[node], log_rates[node]
    if needs_index_update:
        _update_index(index, time_tree)
        for node in time_tree.nodes:
            key, min_age = index.node_keys[node], index.min_ages[node]
            if key != reference.cached_keys[node] or min_age != reference.cached_min_ages[node]:
                reference.cached_keys[node], reference.cached_min_ages[node] = key, min_age
                reference.node_clades[node], is_changed[node] = find_key(reference.slots, reference.keys, key), True


@compiled
def _update_node_term(reference: TimeTreeReference, state: State, node: int, log_clock_rate: float) -> None:
    """Compute the log density of the age and rate of `node`, plus half of that of its parent's split."""
    time_tree, clade, term = state.time_trees[0], reference.node_clades[node], 0.0
    reference.is_unsupported[node] = False
    if not is_root(time_tree, node):
        split = find_split(reference, reference.node_clades[get_parent(time_tree, node)], clade)
        reference.is_unsupported[node] = split == EMPTY
        term = (reference.log_penalty if split == EMPTY else reference.log_split_probabilities[split]) / 2
    age, (low, high) = time_tree.age[node], _get_age_bounds(reference.index, time_tree, node)
    if low < high:
        regression = reference.age_regressions[clade]
        location = _compute_location(regression, _compute_age_predictor(low, high, log_clock_rate), log_clock_rate)
        term += _compute_log_residual_density(regression, _compute_age_coordinate(age, low, high) - location)
        term += math.log(1 / (age - low) + 1 / (high - age))
    if time_tree.clock != STRICT:
        term += _evaluate_log_rate(reference, state, node, False)
    reference.node_terms[node] = term


@entry
def compute_log_time_tree_ratio(reference: TimeTreeReference, state: State) -> float:
    """Implement `TreeReference.compute_log_ratio`."""
    time_tree = state.time_trees[0]
    _update_parameter_term(reference, time_tree)
    _mark_changed_nodes(reference, time_tree)
    log_ratio, log_clock_rate = reference.log_constant + reference.parameter_term, _get_log_clock_rate(time_tree)
    is_changed, parents, unsupported_child_count = reference.is_changed, reference.cached_parents, 0
    node_terms, is_unsupported = reference.node_terms, reference.is_unsupported
    for node in time_tree.nodes:
        if is_changed[node] | is_changed[parents[node]]:
            _update_node_term(reference, state, node, log_clock_rate)
        log_ratio += node_terms[node]
        unsupported_child_count += is_unsupported[node]
    reference.unsupported_split_count = unsupported_child_count // 2
    for log_prior in time_tree.sums:
        log_ratio -= log_prior
    return log_ratio if log_ratio < _MAX_LOG_RATIO else math.inf


@compiled
def _join_half_edges(tree: Tree, node: int, first: int, second: int, third: int, random: Random) -> None:
    """Attach three half-edges to `node`, in a random cyclic order."""
    if draw_boolean(random):
        second, third = third, second
    tree.next[first], tree.next[second], tree.next[third] = second, third, first
    tree.node[first] = tree.node[second] = tree.node[third] = node


@compiled
def _draw_topology(reference: TimeTreeReference, time_tree: TimeTree, random: Random) -> None:
    """Draw the topology and the virtual root, and set `node_clades`. Each inner node precedes its inner children."""
    tree, taxon_count, node_clades = time_tree.tree, time_tree.taxon_count, reference.node_clades
    last_node = tree.taxon_count
    node_clades[last_node] = 0
    _join_half_edges(tree, tree.edge_count, 2 * last_node + 1, 2 * taxon_count + 1, 2 * taxon_count + 3, random)
    for node in range(tree.taxon_count, tree.edge_count):
        split, first_child, second_child = draw_split(reference, node_clades[node], random), 0, 0
        tree.constraint_index[node] = reference.constraint_indices[node_clades[node]]
        for clade in reference.children[split]:
            last_node += clade > taxon_count
            first_child, second_child = second_child, last_node if clade > taxon_count else clade - 1
            node_clades[second_child] = clade
        _join_half_edges(tree, node, 2 * node, 2 * first_child + 1, 2 * second_child + 1, random)
    tree.virtual_root = draw_index(random, 2 * tree.edge_count)


@compiled
def _draw_age(reference: TimeTreeReference, time_tree: TimeTree, node: int, random: Random) -> None:
    low, high = _get_age_bounds(reference.index, time_tree, node)
    time_tree.age[node] = low
    if low < high:
        regression, log_clock_rate = (
            reference.age_regressions[reference.node_clades[node]],
            _get_log_clock_rate(time_tree),
        )
        location = _compute_location(regression, _compute_age_predictor(low, high, log_clock_rate), log_clock_rate)
        odds = math.exp(location + _draw_residual(regression, random))
        time_tree.age[node] += (high - low) * odds / (1 + odds) if high < math.inf else odds


@entry
def draw_time_tree(reference: TimeTreeReference, state: State) -> None:
    """Implement `TreeReference.draw_tree`. The caller must evaluate the prior from scratch."""
    time_tree, index, random = state.time_trees[0], reference.index, state.random
    for row, regression in enumerate(reference.parameter_regressions):
        previous_coordinate, clock_coordinate = _get_parameter_predictors(index, time_tree, row)
        location = _compute_location(regression, previous_coordinate, clock_coordinate)
        state.parameters.coordinates[index.coordinates[row]] = location + _draw_residual(regression, random)
    apply_coordinates(state.parameters)
    _draw_topology(reference, time_tree, random)
    for taxon in range(time_tree.taxon_count):
        _draw_age(reference, time_tree, taxon, random)
    _update_index(index, time_tree)
    for node in time_tree.preorder:
        if node >= time_tree.taxon_count:
            _draw_age(reference, time_tree, node, random)
        if time_tree.clock != STRICT:
            _evaluate_log_rate(reference, state, node, True)
        # The draw has overwritten `index` and `node_clades`, so the next evaluation must recompute them.
        reference.cached_parents[node] = reference.cached_keys[node] = EMPTY
