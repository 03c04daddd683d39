"""The shared test that a move leaves its target distribution invariant.

Draw states exactly from the prior, take some steps whose target is the prior, and compare each statistic before and
after. Guided proposals still use the data, which strongly favor some trees and so expose a wrong Hastings ratio. The
replicates are independent, so each mean difference is normal with a known standard error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from mcmcmc.jit import entry
from mcmcmc.jit.arrays import Floats
from mcmcmc.jit.random import RandomStream
from mcmcmc.models.state import State
from mcmcmc.moves.move import MAPPED_SUBCHAIN, NO_SUBCHAIN
from mcmcmc.sampler.adaptation.tuning import make_temperature_levels
from mcmcmc.sampler.build import TREE_FIELDS, StateBuilder, recompute_state
from mcmcmc.sampler.plan import make_plan
from mcmcmc.sampler.step import ACCEPTED, TemperatureLevel, run_steps
from mcmcmc.sampler.subchains import Subchain, run_subchain
from mcmcmc.spec.analysis import Analysis
from mcmcmc.tree.clade_table import make_clade_table
from mcmcmc.tree.orientation import STALE
from mcmcmc.tree.split_index import SplitProposalTable
from mcmcmc.tree.split_keys import EMPTY, make_hash_slots, make_taxon_keys

REPLICATE_COUNT = 4000
FALSE_POSITIVE_RATE = 1e-5
"""The probability that a correct move fails one test."""


@entry
def take_steps(
    state: State,
    level: TemperatureLevel,
    cumulative_weights: Floats,
    uncertainty_threshold: float,
    first_generation: int,
    end_generation: int,
) -> None:
    run_steps(state, level, cumulative_weights, uncertainty_threshold, first_generation, end_generation)


@entry
def take_subchain_steps(subchain: Subchain, state: State, level: TemperatureLevel, index: int, is_mapped: bool) -> None:
    run_subchain(subchain, state, level, index, is_mapped)


def draw_mutation_counts(state, exposure, generator):
    """Draw Poisson counts for the tree of `state`. The tree and they are then an exact draw of a mapped target."""
    (mutation_map,) = state.mutation_maps
    mutation_map.has_stale_polytomies = 1
    mutation_map.exposures[:], mutation_map.counts[:] = exposure, generator.poisson(exposure * state.tree.length[0])


def list_split_keys(taxon_count):
    """Return the key of each subset of all taxa but the first, in the order of the subsets' bit masks."""
    bits = np.arange(2 ** (taxon_count - 1))[:, np.newaxis] >> np.arange(taxon_count - 1) & 1
    return np.bitwise_xor.reduce(bits * make_taxon_keys(taxon_count)[1:], axis=1)


def make_split_table(taxon_count):
    """Return a proposal table that has every split, each as uncertain as any other, and no tripartition."""
    keys = np.append(list_split_keys(taxon_count), EMPTY)
    ones = dict.fromkeys(("split_uncertainty", "weight", "scale", "deviation"), np.ones(len(keys)))
    return SplitProposalTable(keys=keys, slots=make_hash_slots(keys), **ones)


def make_proposal_table(taxon_count):
    """Return arbitrary values for three quarters of all splits and tripartitions, so that no Hastings term is
    trivial.
    """
    generator, subsets = np.random.default_rng(5), np.arange(2 ** (taxon_count - 1))
    splits = list_split_keys(taxon_count)
    first_splits, second_splits = (
        part[(subsets & subsets[:, np.newaxis]) == 0] for part in np.meshgrid(splits, splits)
    )
    nodes = np.array([first_splits, second_splits, first_splits ^ second_splits])[
        :, (first_splits > 0) & (second_splits > 0)
    ]
    tripartitions = np.unique(
        [
            split ^ (np.minimum(left, right) >> 1)
            for split, left, right in (np.roll(nodes, shift, 0) for shift in range(3))
        ]
    )
    is_tripartition = np.repeat([False, True, False], [len(splits), len(tripartitions), 1])
    is_included = np.append(generator.random(len(is_tripartition) - 1) < 0.75, True)
    keys, is_tripartition = np.concatenate([splits, tripartitions, [EMPTY]])[is_included], is_tripartition[is_included]
    return SplitProposalTable(
        keys=keys,
        slots=make_hash_slots(keys),
        split_uncertainty=generator.random(len(keys)) ** 2,
        weight=generator.lognormal(0, 1, len(keys)),
        scale=generator.lognormal(np.where(is_tripartition, 0, -0.45), 0.08),
        deviation=generator.uniform(0.08, 0.2, len(keys)),
    )


def make_random_clade_table(taxon_count):
    """Return arbitrary weights and visit rates for nine tenths of all possible nodes."""
    generator, subsets = np.random.default_rng(6), np.arange(2 ** (taxon_count - 1))
    splits = list_split_keys(taxon_count)
    left, right = np.nonzero(np.triu((subsets & subsets[:, np.newaxis]) == 0) & (subsets > 0)[:, np.newaxis])
    nodes = np.column_stack([left | right, left, right])
    nodes = nodes[generator.random(len(nodes)) < 0.9]
    return make_clade_table(
        splits, generator.uniform(0.3, 1, len(splits)), nodes, generator.lognormal(0, 1, len(nodes))
    )


def shuffle_neighbor_orders(node, next_half_edge, generator):
    """Return `next_half_edge` with the cyclic order at each node reversed with probability 1/2."""
    return np.where((generator.random(node.max() + 1) < 0.5)[node], next_half_edge[next_half_edge], next_half_edge)


def make_untuned_level(plan, move_name=None, replacement=None):
    """Return the cold level of `plan`, with the function `replacement`, if given, for the move `move_name`."""
    level = make_temperature_levels(plan, 10, None)[0]
    for move, planned_move in zip(level.moves, plan.schedule, strict=True):
        # Large steps and an off-center, skewed and correlated fit, so that no Hastings term is trivial.
        # A Hamiltonian trajectory has ten steps, and diverges under a gamma-distributed rate if they are as large.
        move.step_size = max(move.step_size, 0.12 if planned_move.spec.name == "hamiltonian" else 0.3)
        if planned_move.spec.name == "clade-redraw":
            move.step_size = 2  # One attempt within the move, and one that the sampler resolves.
        move.mean[:], move.skew_lambda[:], move.cholesky_factor[:] = (
            0.3,
            0.15,
            np.tril(0.1 + 0.8 * np.eye(len(move.mean))),
        )
        if replacement and planned_move.spec.name == move_name:
            move.propose = replacement
    return level


def load_point(state, point):
    """Give `state` the variables of `point` and recompute it. Return its arrays for them, by checkpoint key."""
    tree = state.tree
    arrays = {
        key: getattr(struct, field)
        for struct in (tree, state.parameters, *state.time_trees)
        for key in point.keys() - {"focus"}
        if (field := TREE_FIELDS.get(key, key)) in type(struct).__annotations__
    }
    for key, array in arrays.items():
        array[:] = point[key]
    tree.virtual_root, tree.stored_length[:] = point["focus"], tree.length
    state.parsimony.orientation.root_half_edge[tree.taxon_count :] = STALE
    recompute_state(state)
    return arrays


@dataclass
class Scenario:
    """An analysis whose prior can be sampled exactly.

    `draw` takes a random generator and returns one point of the prior, with the keys of `get_state_variables`.
    `statistics` takes the stacked arrays of many points as keyword arguments, and returns the series to compare.
    """

    name: str
    analysis: Analysis
    draw: Callable
    statistics: Callable

    @cached_property
    def points(self):
        generator = np.random.default_rng(2024)
        return [self.draw(generator) for _ in range(REPLICATE_COUNT)]

    @cached_property
    def exposure(self):
        """The rate of mutations per unit of length that leaves about half of the branches without any."""
        builder = StateBuilder(self.analysis)
        states = (
            builder.build_state(point, RandomStream(7), 32, builder.make_pools(32, 1)) for point in self.points[:9]
        )
        return 1 / np.median([state.tree.length[state.tree.length > 0].mean() for state in states])

    @property
    def move_specs(self):
        return list(dict.fromkeys(move.spec for move in make_plan(self.analysis).schedule))

    @property
    def move_keys(self):
        """The distinct pairs of a move's name and its subchain."""
        return list(dict.fromkeys((move.spec.name, move.target.subchain) for move in make_plan(self.analysis).schedule))

    def is_invariant(self, move_name=None, replacement=None, subchain=NO_SUBCHAIN, wrap_move=None):
        """Return whether the prior is invariant under the move `move_name` of `subchain`, or under all of its moves.

        `replacement`, if given, is proposed in place of that move's function, and `wrap_move` returns a substitute for
        each `Move`. The z-scores are left in `scores`.
        """
        plan = make_plan(self.analysis)
        level = make_untuned_level(plan, move_name, replacement)
        if wrap_move:
            level.moves = [wrap_move(move) for move in level.moves]
        is_selected = [
            move_name in (None, move.spec.name) and move.target.subchain == subchain for move in plan.schedule
        ]
        cumulative_counts, move_indices = np.cumsum(is_selected), np.flatnonzero(is_selected).astype(np.int32)

        # Moves at the virtual root need many steps to visit the whole tree, and are cheap.
        step_count = 150 if any(plan.schedule[index].target.is_local for index in move_indices) else 15
        builder = StateBuilder(self.analysis)
        state = builder.build_state(self.points[0], RandomStream(7), 32, builder.make_pools(32, 1))
        state.engines = []
        # TBR is seldom accepted, and with a proposal table it also skips some edges.
        step_count *= 1 + 2 * (move_name == "tbr" and len(state.split_indices))
        # An untuned joint step in the six parameters of a birth-death skyline is seldom accepted.
        step_count *= 10 if move_name == "species-rates" else 1
        # In a small tree, these moves seldom apply.
        step_count *= {"reroot": 12, "polytomy-regraft": 5}.get(move_name, 1)
        for split_index in state.split_indices:
            split_index.table = make_proposal_table(state.tree.taxon_count)
            if state.branch_priors:
                split_index.clades = make_random_clade_table(state.tree.taxon_count)
        weights = np.full(len(move_indices), step_count / len(move_indices))
        steps, generator = Subchain(move_indices=move_indices, weights=weights, sweep_count=3), np.random.default_rng(8)
        final_points = []
        for index, point in enumerate(self.points):
            arrays = load_point(state, point)
            if subchain == MAPPED_SUBCHAIN:
                draw_mutation_counts(state, self.exposure * (0.3, 2)[index % 2], generator)
            if subchain:
                take_subchain_steps(steps, state, level, index, subchain == MAPPED_SUBCHAIN)
            else:
                # The target is the prior at any power, but a time tree's regrafts differ on heated chains.
                level.power = 0.8 if state.time_trees and index % 3 == 0 else 1.0
                first_step = index * step_count
                cumulative_weights = cumulative_counts / cumulative_counts[-1]
                take_steps(state, level, cumulative_weights, index % 10 / 15, first_step, first_step + step_count)
            final_points.append(
                {"focus": state.tree.virtual_root, **{field: array.copy() for field, array in arrays.items()}}
            )
        assert level.move_counts[:, ACCEPTED].sum() > 500, "too few moves were accepted for the test to detect an error"
        return self.compare_statistics(self.compute_statistics(self.points), self.compute_statistics(final_points))

    def compute_statistics(self, points):
        arrays = {field: np.array([point[field] for point in points]) for field in points[0]}
        return np.array(self.statistics(**arrays), float)

    def compare_statistics(self, before, after):
        """Return whether no statistic differs between `before` and `after`, which are [statistic, replicate]."""
        differences = (after - before)[~np.isclose(after, before, rtol=1e-9).all(axis=1)]
        self.scores = differences.mean(axis=1) / stats.sem(differences, axis=1)
        return np.abs(self.scores).max() < stats.norm.isf(FALSE_POSITIVE_RATE / 2 / len(self.scores))
