"""Joint draws of a time model's parameters, tree and branch rates, by the simulations of its tree prior and clock."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from time import process_time

import numpy as np
from numpy.typing import NDArray

from mcmcmc.config.priors import make_scipy_distribution
from mcmcmc.errors import InputError
from mcmcmc.models.clocks.catalogue import get_clock
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.models.tree_priors.simulation import SimulatedTree, SimulationInput
from mcmcmc.spec.analysis import Distribution, TimeModel

_BATCH_SIZE = 256
_TIMEOUT_CPU_SECONDS = 30


@dataclass(frozen=True, eq=False)
class TimeTreeDraw:
    """A `tree` with the `values` of the parameters by name, and the `log_rates` relative to the clock rate by node."""

    tree: SimulatedTree
    values: dict[str, NDArray[np.float64]]
    log_rates: NDArray[np.float64]


class TimeTreeSimulator:
    """Draws from the prior of the model `time`, which has no calibrated clades and no scaled priors.

    The draws are conditional on the taxon count. If the tree prior generates the tips' ages, `time.tip_ages` gives
    only that count.
    """

    def __init__(self, time: TimeModel, rng: np.random.Generator) -> None:
        self._time, self._rng, self._definition = time, rng, get_tree_prior(time.tree_prior.kind)
        if time.tree_prior.strategy in self._definition.unsimulated_strategies:
            raise InputError(
                f"time.strategy: {time.tree_prior.kind} cannot be simulated with {time.tree_prior.strategy}."
            )
        if time.root_age and not self._definition.conditions_on_root:
            raise InputError(f"time.root_age: {time.tree_prior.kind} generates the root's age. Remove this setting.")
        self._parameters = {
            parameter.name: _iter_draws(parameter.name, parameter.prior, parameter.support == "real", rng)
            for parameter in time.parameters
        }
        self._tip_ages = [_iter_draws("a tip's age", age, False, rng) for age in time.tip_ages]
        self._root_ages = _iter_draws("root_age", time.root_age or Distribution("fixed", (math.nan,)), False, rng)

    def draw(self) -> TimeTreeDraw:
        """Repeat the simulation, with new parameters each time, until a tree has the right number of tips."""
        prior, deadline = self._time.tree_prior, process_time() + _TIMEOUT_CPU_SECONDS
        while process_time() < deadline:
            scalars = {name: next(draws) for name, draws in self._parameters.items()}
            by_role = {role: [scalars[epoch.name] for epoch in epochs] for role, epochs in prior.parameters.items()}
            inputs = SimulationInput(prior, by_role, list(map(next, self._tip_ages)), next(self._root_ages))
            if tree := self._definition.simulate_tree(inputs, self._rng):
                values = {name: np.array([value]) for name, value in scalars.items()}
                values |= {prior.parameters[role][0].name: vector for role, vector in tree.vectors.items()}
                return TimeTreeDraw(tree, values, draw_log_rates(self._time, tree, scalars, self._rng))
        raise InputError(
            f"{prior.kind} gave no tree of {len(self._tip_ages):,} taxa in {_TIMEOUT_CPU_SECONDS} seconds. Give fewer "
            "taxa, or values under [time] in a --config file that make this number likely."
        )


def _iter_draws(name: str, prior: Distribution, is_real: bool, rng: np.random.Generator) -> Iterator[float]:
    """Yield draws from `prior`, the prior of `name`. They are made in batches, because a call to scipy is slow."""
    if prior.family == "one-over-x":
        raise InputError(f"the 1/x prior of {name} is improper, so it cannot be drawn from. Give a value.")
    distribution = None if prior.family == "fixed" else make_scipy_distribution(prior, is_real)
    while True:
        yield from distribution.rvs(_BATCH_SIZE, rng).tolist() if distribution else prior.arguments


def draw_log_rates(
    time: TimeModel, tree: SimulatedTree, values: dict[str, float], rng: np.random.Generator
) -> NDArray[np.float64]:
    """Draw the log rate of each node of `tree` under the clock of `time`, given the parameters' `values` by name."""
    log_rates = np.zeros(len(tree.ages))
    if time.clock_variance is None:
        return log_rates
    clock, root = get_clock(time.clock), len(tree.parents)
    variant, parameter = clock.variants_by_parameter[time.clock_variance.name], values[time.clock_variance.name]
    for node in range(root, -1, -1):
        parent = tree.parents[node] if node < root else root
        length = (tree.ages[parent] - tree.ages[node]) * values[time.clock_rate.name]
        if clock.needs_branch and length == 0:
            log_rates[node] = rng.normal()
        else:
            log_rates[node] = variant.draw_log_rate(parameter, length, log_rates[parent] if parent < root else 0.0, rng)
    return log_rates


def compute_branch_lengths(time: TimeModel, draw: TimeTreeDraw) -> NDArray[np.float64]:
    """Return the length of each branch of `draw` in expected substitutions per site."""
    parents, rates = draw.tree.parents, np.exp(draw.log_rates[:-1])
    if get_clock(time.clock).is_autocorrelated:
        rates = (rates + np.append(rates, 1.0)[parents]) / 2
    return np.asarray((draw.tree.ages[parents] - draw.tree.ages[:-1]) * rates * draw.values[time.clock_rate.name])
