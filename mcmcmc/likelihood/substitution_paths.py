"""Draw the mutations of one site along one edge, by uniformization (Hobolth and Stone 2009).

With q the highest rate of leaving any state, a rate matrix Q is equivalent to events at the constant rate q, each of
which changes the state by the matrix U = I + Q / q. An event that leaves the state unchanged is not a mutation.
"""

import numpy as np

from mcmcmc.jit import Struct, compiled
from mcmcmc.jit.arrays import Floats, Floats2, Floats3, Indices
from mcmcmc.jit.random import Random, draw_uniform, draw_weighted_index
from mcmcmc.likelihood.mixture import SubstitutionMixture

_MAX_EVENT_COUNT = 96
"""A Poisson count with the mean `MAX_EXPECTED_EVENTS` exceeds this with a probability of 1e-14."""
_SERIES_TOLERANCE = 1e-9


class PathSampler(Struct):
    """The uniformized form of one rate matrix. `powers` is [n, start state, end state], for U ** n.

    `exit_rates` are by state, and `event_rate` is the largest. `end_likelihoods` is the input of `draw_path`, and
    `mutation_count` and `mean_exit_rate` are its outputs, with each mutation's position as a proportion of the edge and
    its new state. `path_weights` and `step_weights` are workspaces.
    """

    exit_rates: Floats
    event_rate: float = 0.0
    powers: Floats3
    end_likelihoods: Floats
    mutation_count: int = 0
    mean_exit_rate: float = 0.0
    mutation_positions: Floats
    mutation_states: Indices
    path_weights: Floats
    step_weights: Floats


def make_path_sampler(state_count: int) -> PathSampler:
    powers = np.zeros((_MAX_EVENT_COUNT + 1, state_count, state_count))
    powers[0] = np.eye(state_count)
    return PathSampler(
        exit_rates=np.zeros(state_count),
        powers=powers,
        end_likelihoods=np.zeros(state_count),
        mutation_positions=np.zeros(_MAX_EVENT_COUNT),
        mutation_states=np.zeros(_MAX_EVENT_COUNT, np.int32),
        path_weights=np.zeros(_MAX_EVENT_COUNT * state_count),
        step_weights=np.zeros(state_count),
    )


@compiled
def _multiply_matrices(product: Floats2, left: Floats2, right: Floats2) -> None:
    for row in range(len(product)):
        for column in range(len(product)):
            total = 0.0
            for inner in range(len(product)):
                total += left[row, inner] * right[inner, column]
            product[row, column] = total


@compiled
def fill_rate_matrix(matrix: Floats2, mixture: SubstitutionMixture, matrix_index: int) -> None:
    """Write the rate matrix of the site class of `mixture` with `matrix_index` to `matrix`."""
    right, left = mixture.right_eigenvectors[matrix_index], mixture.left_eigenvectors[matrix_index]
    for start in range(len(matrix)):
        for end in range(len(matrix)):
            matrix[start, end] = 0.0
            for mode in range(len(matrix) - 1):
                matrix[start, end] += right[mode, start] * mixture.eigenvalues[matrix_index, mode] * left[mode, end]


@compiled
def uniformize(sampler: PathSampler, mixture: SubstitutionMixture, matrix_index: int) -> None:
    """Fill the rates and powers of `sampler` for the site class of `mixture` with `matrix_index`."""
    state_count, step = len(sampler.exit_rates), sampler.powers[1]
    fill_rate_matrix(step, mixture, matrix_index)
    sampler.event_rate = 0.0
    for start in range(state_count):
        sampler.exit_rates[start] = -step[start, start]
        sampler.event_rate = max(sampler.event_rate, sampler.exit_rates[start])
    for start in range(state_count):
        for end in range(state_count):
            step[start, end] = max(step[start, end] / sampler.event_rate + (start == end), 0.0)
    for exponent in range(2, len(sampler.powers)):
        _multiply_matrices(sampler.powers[exponent], sampler.powers[exponent - 1], step)


@compiled
def _weight_paths(sampler: PathSampler, start: int, expected_event_count: float) -> float:
    """Fill `path_weights`, as [event count - 1][end state], for the paths with a mutation. Return their sum."""
    state_count, powers = len(sampler.exit_rates), sampler.powers
    total, poisson_term, unmutated_probability = 0.0, 1.0, 1.0
    for event_count in range(1, len(powers)):
        poisson_term *= expected_event_count / event_count
        unmutated_probability *= powers[1, start, start]
        if event_count > expected_event_count and poisson_term <= _SERIES_TOLERANCE * total:
            break
        for end in range(state_count):
            probability = max(powers[event_count, start, end] - (end == start) * unmutated_probability, 0.0)
            weight = poisson_term * probability * sampler.end_likelihoods[end]
            sampler.path_weights[(event_count - 1) * state_count + end] = weight
            total += weight
    return total


@compiled
def draw_path(sampler: PathSampler, random: Random, start: int, length: float) -> int:
    """Draw a path of `length` from the state `start`, given that it has a mutation, and return its end state.

    `sampler.end_likelihoods` must hold the likelihood of the data beyond the edge for each end state, at any scale.
    If rounding error has asked for an impossible path, the path has no mutation.
    """
    state_count, powers = len(sampler.exit_rates), sampler.powers
    sampler.mutation_count, sampler.mean_exit_rate = 0, 0.0
    event_count, end = 0, start
    total = _weight_paths(sampler, start, sampler.event_rate * length)
    if total > 0:
        index = draw_weighted_index(random, sampler.path_weights, total)
        event_count, end = index // state_count + 1, index % state_count

    state, remaining_proportion = start, 1.0
    for later_count in range(event_count - 1, -1, -1):
        # The first of n uniform points leaves the proportion u ** (1 / n) of an interval after it.
        uniform = draw_uniform(random)
        later_proportion = remaining_proportion * (uniform ** (1 / (later_count + 1)) if later_count else uniform)
        sampler.mean_exit_rate += (remaining_proportion - later_proportion) * sampler.exit_rates[state]
        remaining_proportion, next_state, total = later_proportion, end, 0.0
        if later_count:
            for candidate in range(state_count):
                probability = powers[later_count, candidate, end]
                if sampler.mutation_count == 0 and candidate == end == start:
                    probability = max(probability - powers[1, start, start] ** later_count, 0.0)
                sampler.step_weights[candidate] = powers[1, state, candidate] * probability
                total += sampler.step_weights[candidate]
            next_state = draw_weighted_index(random, sampler.step_weights, total) if total > 0 else end
        sampler.mutation_positions[sampler.mutation_count] = 1 - later_proportion
        sampler.mutation_states[sampler.mutation_count] = next_state
        sampler.mutation_count += next_state != state
        state = next_state
    sampler.mean_exit_rate += remaining_proportion * sampler.exit_rates[end]
    return end
