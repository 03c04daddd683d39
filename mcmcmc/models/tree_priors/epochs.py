"""Code shared by birth-death priors with sampling through time, at rates that are constant within epochs.

Let p(t) be the probability that a lineage of age t leaves no sample. A branch from age x down to age y has the density
q(x) / q(y) (Stadler 2010). Both p and 1 - p are computed as sums of positive terms, so neither loses precision at
extreme rates.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

from mcmcmc.jit import compiled
from mcmcmc.models.time.time_tree import TimeTree
from mcmcmc.spec.analysis import TreePrior

# `TimeTree.table` has a row for each epoch, and these columns. UP and -DOWN are the roots of
# x^2 - (birth - death - sampling) x - birth * sampling. P_SAMPLED, P_UNSAMPLED and LOG_Q are 1 - p, p and log q at the
# age START, which is the epoch's younger end.
START, BIRTH_RATE, DEATH_RATE, SAMPLING_RATE, UP, DOWN, P_SAMPLED, P_UNSAMPLED, LOG_Q, COLUMN_COUNT = range(10)
_CRITICAL_NET_RATE = 1e-12
"""If both roots are 0 the formulas are 0 / 0, so the net rate is set to this multiple of the birth rate."""


@compiled
def propagate_to_age(time_tree: TimeTree, epoch: int, age: float) -> tuple[float, float, float]:
    """Return 1 - p and p at `age`, and the increase in log q from the start of `epoch` to `age`."""
    row = time_tree.table[epoch]
    up, down, p_sampled, death_rate = row[UP], row[DOWN], row[P_SAMPLED], row[DEATH_RATE]
    exponent = (up + down) * (age - row[START])
    decay, complement = math.exp(-exponent), -math.expm1(-exponent)
    denominator = down + up * decay + row[BIRTH_RATE] * p_sampled * complement
    limit_term = 2 * down * (death_rate / (row[BIRTH_RATE] + death_rate + row[SAMPLING_RATE] + up + down))
    return (
        (p_sampled * (up + down * decay) + row[SAMPLING_RATE] * complement) / denominator,
        (row[P_UNSAMPLED] * (limit_term + (up + row[SAMPLING_RATE]) * decay) + p_sampled * death_rate * complement)
        / denominator,
        -exponent - 2 * math.log(denominator / (up + down)),
    )


@compiled
def get_value_before(time_tree: TimeTree, role: int, age: float) -> float:
    """Return the value of `epoch_parameters[role]` at ages just above `age`."""
    index = 0
    for shift_age in time_tree.epoch_parameters[role].times:
        index += shift_age <= age
    return float(time_tree.parameters.values[time_tree.epoch_parameters[role].value_indices[index]])


@compiled
def find_next_shift(time_tree: TimeTree, age: float) -> float:
    """Return the youngest age above `age` at which any parameter changes, or infinity."""
    next_age = math.inf
    for parameter in time_tree.epoch_parameters:
        for shift_age in parameter.times:
            next_age = min(next_age, shift_age) if shift_age > age else next_age
    return next_age


@compiled
def find_epoch(time_tree: TimeTree, age: float) -> int:
    """Return the row of `table` whose epoch contains `age`. A boundary belongs to the younger epoch."""
    epoch = 0
    while epoch + 1 < len(time_tree.table) and time_tree.table[epoch + 1, START] < age:
        epoch += 1
    return epoch


@compiled
def start_epoch(time_tree: TimeTree, epoch: int, start: float) -> None:
    """Fill the boundary values of `epoch`, which begins at the age `start`, from the next younger epoch."""
    table = time_tree.table
    p_sampled, p_unsampled, log_q_increase = propagate_to_age(time_tree, epoch - 1, start)
    table[epoch, START], table[epoch, P_SAMPLED], table[epoch, P_UNSAMPLED] = start, p_sampled, p_unsampled
    table[epoch, LOG_Q] = table[epoch - 1, LOG_Q] + log_q_increase


@compiled
def set_epoch_rates(
    time_tree: TimeTree, epoch: int, birth_rate: float, death_rate: float, sampling_rate: float, net_rate: float
) -> None:
    """Fill the rates of `epoch`. `net_rate` is the first minus the other two, computed without cancellation."""
    row = time_tree.table[epoch]
    if net_rate == 0 and sampling_rate == 0:
        net_rate = _CRITICAL_NET_RATE * birth_rate
    larger = (math.hypot(net_rate, 2 * math.sqrt(birth_rate) * math.sqrt(sampling_rate)) + abs(net_rate)) / 2
    smaller = birth_rate * (sampling_rate / larger)
    row[BIRTH_RATE], row[DEATH_RATE], row[SAMPLING_RATE] = birth_rate, death_rate, sampling_rate
    row[UP], row[DOWN] = (larger, smaller) if net_rate > 0 else (smaller, larger)


def list_shift_ages(prior: TreePrior) -> list[float]:
    """Return the distinct ages at which any parameter of `prior` changes, in ascending order."""
    return sorted({age for ages in prior.times.values() for age in ages})


def list_nonzero_intervals(prior: TreePrior, roles: Sequence[str]) -> list[tuple[float, float]]:
    """Return the maximal intervals of age in which none of `roles` is fixed at 0, youngest first."""
    intervals: list[tuple[float, float]] = []
    for start, end in pairwise([0.0, *list_shift_ages(prior), math.inf]):
        parameters = [prior.parameters[role][bisect_right(prior.times.get(role, ()), start)] for role in roles]
        if all(parameter.is_free or parameter.prior.arguments[0] > 0 for parameter in parameters):
            intervals.append((intervals.pop()[0] if intervals and intervals[-1][1] == start else start, end))
    return intervals
