"""Change the rates of an uncorrelated clock so that lengths in substitutions follow an edit of the ages or topology.

The data constrain those lengths and little else. Each function shifts log rates by amounts that depend on the ages and
on differences between the log rates that it preserves, so each has a Jacobian of 1.
"""

import math

from mcmcmc.jit import compiled
from mcmcmc.models.clocks.densities import compute_expected_substitutions
from mcmcmc.models.time.time_tree import TimeTree, set_log_rate


@compiled
def preserve_distance(time_tree: TimeTree, node: int) -> None:
    """Give the branch above `node` its committed length. Do nothing if that or its duration is zero."""
    length = time_tree.tree.stored_length[0, node]
    expected_substitutions = compute_expected_substitutions(time_tree, node)
    if length > 0 and expected_substitutions > 0:
        set_log_rate(time_tree, node, math.log(length / expected_substitutions))


@compiled
def preserve_dirty_distances(time_tree: TimeTree) -> None:
    """Give every branch next to an edit its committed length."""
    for index in range(time_tree.dirty_count):
        preserve_distance(time_tree, time_tree.dirty_nodes[index])


@compiled
def divide_distance(time_tree: TimeTree, first: int, second: int, length: float, log_rate_ratio: float) -> None:
    """Make the branches above the nodes `first` and `second` sum to `length`.

    `log_rate_ratio` is the log of the rate of `first` over that of `second`.
    """
    expected_substitutions = math.exp(log_rate_ratio) * compute_expected_substitutions(time_tree, first)
    log_rate = math.log(length / (expected_substitutions + compute_expected_substitutions(time_tree, second)))
    set_log_rate(time_tree, first, log_rate + log_rate_ratio)
    set_log_rate(time_tree, second, log_rate)


@compiled
def transfer_distance(time_tree: TimeTree, node: int, origin: int, target: int) -> None:
    """Preserve path lengths after the branch above `node` has left the path of `origin` for that of `target`.

    The branch of `origin` takes the committed lengths of both, and that of `target` is divided. The ratio of the rates
    of `node` and `origin` becomes that of `node` and `target`, so exchanging `origin` and `target` inverts the map.
    """
    lengths, log_rates = time_tree.tree.stored_length[0], time_tree.stored_log_rate
    merged_length = lengths[origin] + lengths[node]
    set_log_rate(time_tree, origin, math.log(merged_length / compute_expected_substitutions(time_tree, origin)))
    divide_distance(time_tree, node, target, lengths[target], log_rates[node] - log_rates[origin])
