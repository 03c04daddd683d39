"""Draw a history from its exact conditional distribution, given the tree, the model and the data.

The engines' last evaluation gives each column's probability of having no mutation, so only the columns in which some
site has one are pruned again. As in the dense engine, one uniform variate decides for a succession of edges or whole
subtrees that they have no mutation, so a site costs time only on the paths to its mutations.
"""

import math

from mcmcmc.jit import compiled
from mcmcmc.jit.random import Random, draw_binomial, draw_uniform, draw_weighted_index
from mcmcmc.likelihood.mutation_map import MAX_EXPECTED_EVENTS
from mcmcmc.likelihood.sparse.columns import STATE_COUNT
from mcmcmc.likelihood.sparse.engine import (
    SparseEngine,
    load_rates,
    weight_categories,
    weight_root_states,
    weight_unmutated_states,
)
from mcmcmc.likelihood.sparse.history import (
    NO_INDEX,
    MutationHistory,
    allocate_mutation,
    place_mutation,
    summarize_edge,
)
from mcmcmc.likelihood.sparse.pruning import (
    LOG_SCALE,
    NO_CHILD,
    SCALE_COUNT,
    advance_to_column,
    compute_partial,
    rewind_columns,
)
from mcmcmc.likelihood.substitution_paths import draw_path, uniformize
from mcmcmc.tree.tree import compute_tree_length

_MESSAGE_OPERATIONS, _VISIT_OPERATIONS = 30, 100


@compiled
def _compute_unmutated_probability(engine: SparseEngine, position: int, category: int, state: int) -> float:
    """Return the probability of no mutation on or below the edge of `position`, given `state` at its upper end."""
    pruning, rate = engine.pruning, engine.mixtures[engine.mixture_index].rates[category]
    if not pruning.masks[position] >> state & 1:
        return 0.0
    message = pruning.messages[position, category]
    log_survival = engine.rate_matrix[state, state] * rate * pruning.subtree_lengths[position]
    return float(math.exp(log_survival + message[SCALE_COUNT] * LOG_SCALE) / message[state])


@compiled
def _draw_mutated_edge(
    history: MutationHistory, engine: SparseEngine, random: Random, position: int, rate: float, state: int
) -> int:
    """Add mutations of the newest site to the edge of `position`, from `state` on. Return the last state."""
    sampler, statistics, length = engine.path_sampler, engine.statistics, engine.pruning.lengths[position]
    history.has_failed |= rate * length * sampler.event_rate > MAX_EXPECTED_EVENTS
    draw_path(sampler, random, state, rate * length)
    dwell_lengths, start_position = statistics.dwell_lengths[statistics.site_count], 0.0
    for index in range(sampler.mutation_count):
        mutation, end_state = allocate_mutation(history, history.site_count), int(sampler.mutation_states[index])
        if mutation == NO_INDEX:
            history.has_failed = 1
            break
        place_mutation(history, mutation, int(engine.pruning.half_edges[position] >> 1), state, end_state)
        history.positions[mutation] = sampler.mutation_positions[index]
        dwell_lengths[state] += (history.positions[mutation] - start_position) * length
        statistics.transition_counts[state, end_state] += 1
        statistics.mutation_counts[statistics.site_count] += 1
        state, start_position = end_state, history.positions[mutation]
    dwell_lengths[state] += (1 - start_position) * length
    return state


@compiled
def _draw_site(
    history: MutationHistory, engine: SparseEngine, random: Random, category: int, root_state: int, variate: float
) -> None:
    """Draw the newest site's path along every edge. `variate` exceeds the probability that it has no mutation."""
    pruning, statistics, end_likelihoods = engine.pruning, engine.statistics, engine.path_sampler.end_likelihoods
    rate = engine.mixtures[engine.mixture_index].rates[category]
    dwell_lengths, positions, states = (
        statistics.dwell_lengths[statistics.site_count],
        history.node_list,
        history.node_states,
    )
    positions[0], states[0], stack_size = len(pruning.parents) - 1, root_state, 1
    while stack_size:
        stack_size -= 1
        position, state = int(positions[stack_size]), int(states[stack_size])
        history.operation_count += _VISIT_OPERATIONS
        probability = _compute_unmutated_probability(engine, position, category, state)
        if variate < probability:
            variate /= probability
            dwell_lengths[state] += pruning.subtree_lengths[position]
            continue
        partial, likelihood, length = compute_partial(pruning, position, category), 0.0, pruning.lengths[position]
        for end in range(STATE_COUNT):
            end_likelihoods[end] = partial[end]
            likelihood += pruning.matrices[position, category, state * STATE_COUNT + end] * partial[end]
        probability = math.exp(engine.rate_matrix[state, state] * rate * length) * end_likelihoods[state] / likelihood
        if variate < probability:
            variate /= probability
            dwell_lengths[state] += length
        else:
            state, variate = _draw_mutated_edge(history, engine, random, position, rate, state), draw_uniform(random)
        child = pruning.last_children[position]
        if child != NO_CHILD:
            positions[stack_size], positions[stack_size + 1] = child, child - 1
            states[stack_size] = states[stack_size + 1] = state
            stack_size += 2


@compiled
def _add_mutated_site(history: MutationHistory, engine: SparseEngine, random: Random, column: int) -> bool:
    """Draw a site of the present `column` given that it has a mutation. Return False if rounding left it without."""
    statistics, weights, root, total = engine.statistics, engine.weights, len(engine.pruning.parents) - 1, 0.0
    if statistics.site_count == len(statistics.mutation_counts):
        history.has_failed = 1
        return False
    weight_root_states(engine)
    for index in range(len(weights) - 1):
        if weights[index] > 0:
            probability = _compute_unmutated_probability(engine, root, index // STATE_COUNT, index % STATE_COUNT)
            weights[index] *= max(1 - probability, 0.0)
        total += weights[index]
    if not total > 0:
        return False
    category, state = divmod(draw_weighted_index(random, weights, total), STATE_COUNT)
    site, first_column = history.site_count, history.ambiguities.first_columns[engine.partition_index]
    history.columns[site] = first_column + engine.pruning.columns.source_indices[column]
    history.root_states[site], history.first_at_site[site] = state, NO_INDEX
    statistics.mutation_counts[statistics.site_count] = 0.0
    for dwell_state in range(STATE_COUNT):
        statistics.dwell_lengths[statistics.site_count, dwell_state] = 0.0
    probability = _compute_unmutated_probability(engine, root, category, state)
    _draw_site(history, engine, random, category, state, probability + (1 - probability) * draw_uniform(random))
    if history.first_at_site[site] == NO_INDEX:
        return False
    statistics.root_counts[state] += 1
    statistics.site_count += 1
    history.site_count += 1
    return True


@compiled
def _draw_partition(history: MutationHistory, engine: SparseEngine, random: Random) -> None:
    """Draw the sites of `engine`. The mutated ones are the points of a Poisson process on their cumulative hazard."""
    pruning, statistics, columns = engine.pruning, engine.statistics, engine.pruning.columns
    statistics.site_count, statistics.tree_length = 0, pruning.subtree_lengths[len(pruning.parents) - 1]
    for start in range(STATE_COUNT):
        statistics.root_counts[start] = 0.0
        for end in range(STATE_COUNT):
            statistics.transition_counts[start, end] = 0.0
    for shared_mask in range(len(statistics.unmutated_counts)):
        statistics.unmutated_counts[shared_mask] = 0
        likelihood = weight_unmutated_states(engine, shared_mask, statistics.tree_length)
        statistics.log_unmutated_likelihoods[shared_mask] = math.log(likelihood)
    uniformize(engine.path_sampler, engine.mixtures[engine.mixture_index], 0)
    rewind_columns(pruning)
    waiting_hazard = -math.log(1 - draw_uniform(random))
    for column, shared_mask in enumerate(columns.shared_masks):
        hazard = max(engine.column_log_likelihoods[column] - statistics.log_unmutated_likelihoods[shared_mask], 0.0)
        remaining_count = unmutated_count = columns.weights[column]
        while remaining_count and waiting_hazard < remaining_count * hazard:
            remaining_count -= min(int(waiting_hazard / hazard) + 1, remaining_count)
            history.operation_count += _MESSAGE_OPERATIONS * len(engine.log_rates) * advance_to_column(pruning, column)
            unmutated_count -= _add_mutated_site(history, engine, random, column)
            waiting_hazard = -math.log(1 - draw_uniform(random))
        waiting_hazard -= remaining_count * hazard if remaining_count else 0.0
        statistics.unmutated_counts[shared_mask] += unmutated_count


@compiled
def draw_mutations(history: MutationHistory, random: Random) -> None:
    """Replace the mutations of `history`, and make its engines conditional. They must have just evaluated the state.

    Set `has_failed` if the sequences are so divergent that the mutations exceed the capacity, or an edge is saturated.
    """
    history.site_count = history.mutation_count = 0
    for edge in range(len(history.first_on_edge)):
        history.first_on_edge[edge] = NO_INDEX
    for engine in history.engines:
        _draw_partition(history, engine, random)
        engine.is_conditional = 1


@compiled
def _draw_unmutated_exit_rate(engine: SparseEngine, random: Random, tree_length: float) -> float:
    """Draw the categories and states of the sites without mutations, and return their total exit rate."""
    rates, exit_rate = engine.mixtures[engine.mixture_index].rates, 0.0
    for shared_mask, remaining_count in enumerate(engine.statistics.unmutated_counts):
        remaining_weight = weight_unmutated_states(engine, shared_mask, tree_length)
        for index in range(len(engine.weights) - 1):
            if remaining_count and engine.weights[index] > 0:
                count = draw_binomial(random, remaining_count, engine.weights[index] / remaining_weight)
                state = index % STATE_COUNT
                exit_rate -= count * rates[index // STATE_COUNT] * engine.rate_matrix[state, state]
                remaining_count, remaining_weight = remaining_count - count, remaining_weight - engine.weights[index]
    return exit_rate


@compiled
def draw_categories(history: MutationHistory, random: Random) -> None:
    """Draw each site's rate category given the mutations, and summarize the edges. The engines become marginal."""
    exit_rate, first_site, first_matrix = 0.0, 0, 0
    for engine in history.engines:
        load_rates(engine)
        for category, rate in enumerate(engine.mixtures[engine.mixture_index].rates):
            for start in range(STATE_COUNT):
                for end in range(STATE_COUNT):
                    history.rate_matrices[first_matrix + category, start, end] = rate * engine.rate_matrix[start, end]
        tree_length = compute_tree_length(history.tree, 0)
        for site in range(engine.statistics.site_count):
            total = weight_categories(engine, site, tree_length / engine.statistics.tree_length)[0]
            matrix_index = first_matrix + draw_weighted_index(random, engine.weights, total)
            state, history.matrix_indices[first_site + site] = history.root_states[first_site + site], matrix_index
            exit_rate -= history.rate_matrices[matrix_index, state, state]
        exit_rate += _draw_unmutated_exit_rate(engine, random, tree_length)
        first_site, first_matrix = first_site + engine.statistics.site_count, first_matrix + len(engine.log_rates)
        engine.is_conditional = 0
    for engine in history.engines[:1]:
        half_edges, parents, root = engine.pruning.half_edges, engine.pruning.parents, len(engine.pruning.parents) - 1
        for position in range(root - 1, -1, -1):
            parent = parents[position]
            upper_exit_rate = exit_rate if parent == root else history.exit_rates[half_edges[parent] >> 1]
            summarize_edge(history, int(half_edges[position] >> 1), upper_exit_rate)
    history.has_stale_polytomies = 1
