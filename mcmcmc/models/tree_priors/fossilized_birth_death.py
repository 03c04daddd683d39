"""The fossilized birth-death process, conditional on the root's age and on samples from both of its sides.

Lineages split, die and leave fossils at rates that are constant within epochs (Stadler 2010; Gavryushkina et al.
2014; Zhang et al. 2016). With p and q as in `epochs.py`, the density has a factor for each node:

    a split: 2 birth q        a fossil tip: fossil p / q      a living taxon: sampling
    the root: 2 (q / (1 - p))^2        a sampled ancestor: fossil

The strategy `fossiltip` ends a lineage at its fossil. `diversity` has no fossils below a cutoff just under the
youngest event, and the sample lacks a known number of splits below that cutoff.

The root is always a split. The process is conditional on the root's age, so a sampled ancestor there would have a
weight with the unit 1 / time, and the posterior would depend on that unit. BEAST's SA package excludes it too.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Floats
from mcmcmc.models.time.parameter_spec import ParameterSpec
from mcmcmc.models.time.time_tree import TimeTree, has_sampled_ancestor_child, is_root, is_sampled_ancestor
from mcmcmc.models.tree_priors.birth_death import DIVERSIFICATION, SAMPLING, TURNOVER, BirthDeath
from mcmcmc.models.tree_priors.definition import TreePriorBuilder, TreePriorDefinition
from mcmcmc.models.tree_priors.epochs import (
    BIRTH_RATE,
    COLUMN_COUNT,
    DOWN,
    LOG_Q,
    P_SAMPLED,
    P_UNSAMPLED,
    SAMPLING_RATE,
    START,
    UP,
    find_epoch,
    find_next_shift,
    get_value_before,
    list_nonzero_intervals,
    list_shift_ages,
    propagate_to_age,
    set_epoch_rates,
    start_epoch,
)
from mcmcmc.models.tree_priors.kernel import TreePriorKernel
from mcmcmc.models.tree_priors.simulation import (
    BirthDeathProcess,
    Epoch,
    SimulatedTree,
    SimulationInput,
    list_epoch_values,
)
from mcmcmc.spec.analysis import Distribution, TimeModel, TreePrior

_RANDOM, _FOSSIL_TIP, _DIVERSITY = range(3)
_DIVERSIFICATION, _TURNOVER, _FOSSILIZATION, _SAMPLING = range(4)
_CUTOFF_FRACTION = 0.95
"""Under `diversity`, the cutoff is this fraction of the age of the youngest event."""

FOSSILIZATION = replace(
    TURNOVER,
    name="fossilization",
    phrase="the relative fossilization rate",
    description="Rate of fossil sampling, divided by the sum of that rate and the death rate",
)


def _make_rate_spec(name: str, noun: str, allows_zero: bool) -> ParameterSpec:
    description = f"{noun.capitalize()} per lineage"
    return replace(DIVERSIFICATION, name=name, phrase=f"the {noun}", description=description, allows_zero=allows_zero)


@compiled
def _set_rates(time_tree: TimeTree, epoch: int) -> None:
    start = time_tree.table[epoch, START]
    net_rate = get_value_before(time_tree, _DIVERSIFICATION, start)
    turnover = get_value_before(time_tree, _TURNOVER, start)
    is_below_cutoff = time_tree.sampling_strategy == _DIVERSITY and epoch == 0
    fossilization = 0.0 if is_below_cutoff else get_value_before(time_tree, _FOSSILIZATION, start)
    if time_tree.has_direct_rates:
        birth_rate, death_rate, fossil_rate = net_rate, turnover, fossilization
        net_rate = birth_rate - death_rate - fossil_rate
    elif time_tree.sampling_strategy == _FOSSIL_TIP:
        birth_rate = net_rate / (1 - turnover)
        death_rate, fossil_rate = birth_rate * turnover * (1 - fossilization), birth_rate * turnover * fossilization
    else:
        birth_rate = net_rate / (1 - turnover)
        death_rate, fossil_rate = birth_rate * turnover, birth_rate * turnover * fossilization / (1 - fossilization)
        net_rate -= fossil_rate
    set_epoch_rates(time_tree, epoch, birth_rate, death_rate, fossil_rate, net_rate)


@entry
def _prepare_table(time_tree: TimeTree) -> float:
    """Fill `table`. The constant covers the living taxa, the labelings of the taxa, and the splits below the cutoff."""
    table, sampling = time_tree.table, get_value_before(time_tree, _SAMPLING, 0.0)
    living_count, youngest_age = 0.0, find_next_shift(time_tree, 0.0)
    for node in time_tree.nodes:
        living_count += time_tree.age[node] == 0
        youngest_age = min(youngest_age, time_tree.age[node]) if time_tree.age[node] > 0 else youngest_age
    has_cutoff = time_tree.sampling_strategy == _DIVERSITY
    time_tree.full_update_age = youngest_age if has_cutoff else 0.0

    table[0, P_SAMPLED] = 1.0 if has_cutoff else sampling
    table[0, P_UNSAMPLED] = 1 - table[0, P_SAMPLED]
    _set_rates(time_tree, 0)
    for epoch in range(1, len(table)):
        is_cutoff = has_cutoff and epoch == 1
        start = _CUTOFF_FRACTION * youngest_age if is_cutoff else find_next_shift(time_tree, table[epoch - 1, START])
        start_epoch(time_tree, epoch, start)
        _set_rates(time_tree, epoch)

    log_density = -math.lgamma(living_count + 1) - math.lgamma(time_tree.taxon_count - living_count + 1)
    if has_cutoff:
        unsampled_count, net_rate = (living_count / sampling + 0.5) // 1 - living_count, table[0, UP] - table[0, DOWN]
        odds = net_rate / (table[0, BIRTH_RATE] * math.expm1(net_rate * table[1, START]))
        return log_density - unsampled_count * math.log1p(odds)
    return log_density + living_count * math.log(sampling) if living_count else log_density


@entry
def _compute_node_term(time_tree: TimeTree, node: int) -> float:
    age = time_tree.age[node]
    has_ancestor_child = node >= time_tree.taxon_count and has_sampled_ancestor_child(time_tree, node)
    if has_ancestor_child and is_root(time_tree, node):
        return -math.inf
    if age == 0 or has_ancestor_child:
        return 0.0
    epoch = find_epoch(time_tree, age)
    row = time_tree.table[epoch]
    if is_sampled_ancestor(time_tree, node):
        return math.log(row[SAMPLING_RATE])
    p_sampled, p_unsampled, log_q_increase = propagate_to_age(time_tree, epoch, age)
    log_q = float(row[LOG_Q] + log_q_increase)
    if node < time_tree.taxon_count:
        is_removed = time_tree.sampling_strategy == _FOSSIL_TIP
        return math.log(row[SAMPLING_RATE] if is_removed else row[SAMPLING_RATE] * p_unsampled) - log_q
    if not is_root(time_tree, node):
        return math.log(2 * row[BIRTH_RATE]) + log_q
    return log_q + (log_q + math.log(2.0)) - 2 * math.log(p_sampled)


class FossilizedBirthDeath(TreePriorDefinition):
    description = "fossilized birth-death process"
    aliases = ("fbd", "fossilised-birth-death")
    parameters: ClassVar = {
        "diversification": DIVERSIFICATION,
        "turnover": TURNOVER,
        "fossilization": FOSSILIZATION,
        "sampling": SAMPLING,
    }
    direct_rates: ClassVar = {
        "diversification": _make_rate_spec("speciation_rate", "speciation rate", allows_zero=False),
        "turnover": _make_rate_spec("extinction_rate", "extinction rate", allows_zero=True),
        "fossilization": _make_rate_spec("fossil_rate", "rate of fossil sampling", allows_zero=True),
    }
    scale_roles = ("diversification",)
    shiftable_roles = ("diversification", "turnover", "fossilization")
    strategies: ClassVar = {"diversity": BirthDeath.strategies["diversity"], "fossiltip": "with no sampled ancestors"}
    unsimulated_strategies = ("diversity",)
    tip_ages = "generated"
    conditions_on_root = True
    has_correlated_parameters = True

    def list_unused_settings(self, table: Mapping[str, Any]) -> list[str]:
        return [spec.name for spec in self.direct_rates.values()] if table.get("strategy") == "fossiltip" else []

    def build_prior(self, builder: TreePriorBuilder) -> TreePrior:
        # Species are counted, but the proportion of infections on the last day that were sequenced is unknown.
        return builder.build_prior({"sampling": Distribution("beta", (1.0, 1.0))} if builder.has_dates else None)

    def allows_sampled_ancestors(self, strategy: str) -> bool:
        return strategy != "fossiltip"

    def list_sampling_intervals(self, prior: TreePrior) -> list[tuple[float, float]]:
        roles = ["fossilization"] if prior.has_direct_rates else ["turnover", "fossilization"]
        return list_nonzero_intervals(prior, roles)

    def make_kernel(self, time: TimeModel, has_calibrated_clades: bool) -> TreePriorKernel:
        prior = time.tree_prior
        return TreePriorKernel(
            tuple(self.parameters),
            _prepare_table,
            _compute_node_term,
            table_shape=(1 + len(list_shift_ages(prior)) + (prior.strategy == "diversity"), COLUMN_COUNT),
            sampling_strategy={"random": _RANDOM, "fossiltip": _FOSSIL_TIP, "diversity": _DIVERSITY}[prior.strategy],
        )

    def guess_initial_values(self, prior: TreePrior, node_ages: Floats) -> dict[str, float]:
        height = node_ages[-1] - node_ages.min()
        rates = {"turnover": 0.3 / height, "fossilization": 0.3 / height} if prior.has_direct_rates else {}
        return {"diversification": math.log((len(node_ages) + 1) // 2) / height} | rates

    def simulate_tree(self, inputs: SimulationInput, rng: np.random.Generator) -> SimulatedTree | None:
        removes_sampled, epochs = inputs.prior.strategy == "fossiltip", []
        for start, values in list_epoch_values(inputs.values, inputs.prior.times):
            diversification, turnover, fossilization = (values[role] for role in self.shiftable_roles)
            if inputs.prior.has_direct_rates:
                epochs.append(Epoch(start, diversification, turnover, fossilization))
                continue
            birth_rate = diversification / (1 - turnover)
            # The sum of the death rate and the fossil rate. Under `fossiltip`, the turnover counts fossils as deaths.
            total_rate = birth_rate * turnover / (1 if removes_sampled else 1 - fossilization)
            epochs.append(Epoch(start, birth_rate, total_rate * (1 - fossilization), total_rate * fossilization))
        process = BirthDeathProcess(epochs, inputs.values["sampling"][0], removes_sampled)
        return process.simulate_tree(inputs.root_age, 2, len(inputs.tip_ages), rng)


TREE_PRIOR = FossilizedBirthDeath()
