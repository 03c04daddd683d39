"""Scenarios for the sparse engine, whose moves depend on the data.

Each replicate draws a point from the prior and then an alignment from the model, so the point is an exact draw from
that alignment's posterior. A round with some of the moves must leave the joint distribution of the point, its history
and the data unchanged. The alignments have homoplasy, blocks of missing data and ambiguity codes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import reference
from analysis_helpers import make_alignment, make_analysis
from invariance import Scenario, load_point, make_untuned_level
from scipy import special

from mcmcmc.characters.alphabet import DNA
from mcmcmc.jit.random import RandomStream
from mcmcmc.likelihood.sparse.ambiguities import make_ambiguities
from mcmcmc.likelihood.sparse.columns import make_columns
from mcmcmc.models.state import State
from mcmcmc.models.supports import get_support
from mcmcmc.moves.move import FIXED_LENGTH_SUBCHAIN, MAPPED_SUBCHAIN, NO_SUBCHAIN, SITE_MODEL_SUBCHAIN, Move
from mcmcmc.sampler.build import StateBuilder
from mcmcmc.sampler.plan import make_plan
from mcmcmc.sampler.sparse_round import run_sparse_round
from mcmcmc.sampler.step import ACCEPTED
from mcmcmc.sampler.subchains import Subchain, Subchains
from scenarios.time_trees import compute_time_statistics
from scenarios.tree_priors import FBD, SHIFTED_FOSSIL_RATES, make_scenario

SITE_COUNT, CATEGORY_COUNT = 10, 2
SITE_MODEL_PRIORS = {
    "kappa": "gamma(6,2)",
    "frequencies": "dirichlet(9,3,3,6)",
    "gamma_shape": "gamma(4,4)",
    "pinvar": "beta(2,8)",
}
SPARSE_MOVES = ("coalescent-sweep", "mutation-regraft", "root-mutation")
SUBCHAIN_FIELDS = {"mapped": MAPPED_SUBCHAIN, "fixed_length": FIXED_LENGTH_SUBCHAIN, "site_models": SITE_MODEL_SUBCHAIN}
TRANSITION_CODES = np.array([DNA.symbols.index(symbol) for symbol in "RYRY"], np.uint8)


class WrappedMove(Move):
    """A move whose function can call the `original` one through a pointer, and so does not compile it again."""

    original: Callable[[State, Move], float]


def wrap_move(move, replacement):
    fields = {name: getattr(move, name) for name in Move.__annotations__}
    return WrappedMove(**fields | {"propose": replacement}, original=move.propose)


def draw_site_model(generator):
    """Draw the parameters of `SITE_MODEL_PRIORS`, by name."""
    return {
        "kappa": generator.gamma(6, 1 / 2, 1),
        "frequencies": generator.dirichlet([9, 3, 3, 6]),
        "gamma_shape": generator.gamma(4, 1 / 4, 1),
        "pinvar": generator.beta(2, 8, 1),
    }


def simulate_codes(state, values, generator):
    """Simulate [taxon, site] on the tree of `state`, and hide some cells. `values` come from `draw_site_model`."""
    (kappa,), frequencies, (shape,), (pinvar,) = values.values()
    low_rate = 2 * special.gammainc(shape + 1, special.gammaincinv(shape, 0.5))
    rates = generator.choice([0, low_rate, 2 - low_rate], SITE_COUNT, p=[pinvar, *[(1 - pinvar) / 2] * 2])
    eigenvalues, vectors = np.linalg.eig(reference.make_rate_matrix([1, kappa, 1, 1, kappa, 1], frequencies))
    (time_tree,), tree = state.time_trees, state.tree
    factors = np.exp(np.multiply.outer(np.outer(tree.length[0], rates / (1 - pinvar)), eigenvalues))
    cumulative = ((vectors * factors[..., np.newaxis, :]) @ np.linalg.inv(vectors)).real.cumsum(axis=-1)[..., :-1]
    states, sites = np.zeros((tree.edge_count + 1, SITE_COUNT), np.uint8), np.arange(SITE_COUNT)
    states[-1] = generator.choice(4, SITE_COUNT, p=frequencies)
    for node in sorted(time_tree.nodes, key=lambda node: (-time_tree.age[node], -node)):
        thresholds = cumulative[node, sites, states[tree.node[2 * node + 1]]]
        states[node] = (generator.random((SITE_COUNT, 1)) > thresholds).sum(axis=1)
    codes = states[: time_tree.taxon_count]
    codes = np.where(generator.random(codes.shape) < 0.15, TRANSITION_CODES[codes], codes)
    starts, lengths = generator.integers(SITE_COUNT, size=(2, len(codes), 1))
    codes[1:][((starts <= sites) & (sites < starts + lengths))[1:]] = DNA.missing_code
    return codes


def compute_history_statistics(state):
    (history,), lengths = state.mutation_maps, state.tree.length[0]
    counts, parents = history.counts, state.tree.node[1::2]
    is_root_child = parents == np.argmax(state.time_trees[0].age[:-1])
    return [
        state.log_likelihood,
        counts.sum(),
        (counts > 0).sum(),
        counts[: state.tree.taxon_count].sum(),
        counts @ lengths / lengths.mean(),
        (counts**2) @ is_root_child,
        np.diff(counts[is_root_child])[0] * np.diff(lengths[is_root_child])[0] / lengths[is_root_child].sum(),
        history.exposures @ lengths,
    ]


@dataclass
class SparseScenario(Scenario):
    """`draw` returns a point without the site model's coordinates. Only `move_names` are tested singly, if given."""

    move_names: tuple = ()

    @property
    def move_keys(self):
        return [key for key in super().move_keys if key[0] in self.move_names or not self.move_names]

    stream: RandomStream = field(default_factory=lambda: RandomStream(7))

    @cached_property
    def state(self):
        builder = StateBuilder(self.analysis)
        point = self.draw(np.random.default_rng(0))
        return builder.build_state({key: point[key] for key in point.keys() - {"coordinates"}}, self.stream, 64, [])

    @cached_property
    def replicates(self):
        """Each point, with the `Columns` and `Ambiguities` of its alignment."""
        generator, replicates = np.random.default_rng(9), []
        for point in self.points:
            values = draw_site_model(generator)
            parameters = [parameter for parameter in self.analysis.free_parameters if parameter.name in values]
            coordinates = [get_support(parameter).unconstrain(values[parameter.name]) for parameter in parameters]
            point = point | {"coordinates": np.concatenate([*coordinates, point["coordinates"]])}
            load_point(self.state, point)
            patterns = make_alignment(codes := simulate_codes(self.state, values, generator)).compress_sites()
            columns = make_columns(patterns.differences, DNA, len(codes))
            replicates.append((point, columns, make_ambiguities([patterns], len(codes))))
        return replicates

    def run_rounds(self, level, weights_by_subchain):
        """Run one round from each replicate, with a weight for each move, and return the statistics of the results."""
        state, points, history_statistics, saturated_count = self.state, [], [], 0
        subchains = Subchains(
            run=run_sparse_round,
            **{
                name: Subchain(
                    move_indices=np.flatnonzero(weights).astype(np.int32), weights=weights[weights > 0], sweep_count=3
                )
                for name, weights in weights_by_subchain.items()
            },
        )
        stream_states = np.random.default_rng(4).integers(2**63, size=(len(self.points), 4), dtype=np.uint64)
        (engine,), (history,) = state.engines, state.mutation_maps
        for index, (point, engine.pruning.columns, history.ambiguities) in enumerate(self.replicates):
            # Every test of a replicate starts from the same history, which makes its differences less noisy.
            arrays, self.stream.state = load_point(state, point), stream_states[index]
            run_sparse_round(subchains, state, level, index)
            points.append({"focus": point["focus"], **{key: array.copy() for key, array in arrays.items()}})
            history_statistics.append(compute_history_statistics(state))
            # The tail of a prior can give a branch too long for a history. That replicate then takes no step.
            saturated_count, history.has_failed = saturated_count + history.has_failed, 0
        assert saturated_count < len(points) / 200
        return np.concatenate([self.compute_statistics(points), np.transpose(history_statistics)])

    @cached_property
    def initial_statistics(self):
        level = make_untuned_level(make_plan(self.analysis))
        return self.run_rounds(level, dict.fromkeys(SUBCHAIN_FIELDS, np.zeros(len(level.moves))))

    def is_invariant(self, move_name=None, replacement=None, subchain=NO_SUBCHAIN):
        """As in `Scenario`, except that `NO_SUBCHAIN` means all the moves, and `replacement` gets a `WrappedMove`."""
        plan = make_plan(self.analysis)
        level = make_untuned_level(plan)
        level.moves = [
            wrap_move(move, replacement) if replacement and planned_move.spec.name == move_name else move
            for move, planned_move in zip(level.moves, plan.schedule, strict=True)
        ]
        step_counts = np.array(
            [(200 if move.target.is_local else 12) * (move_name in (None, move.spec.name)) for move in plan.schedule],
            float,
        )
        kinds = np.array([move.target.subchain for move in plan.schedule])
        # The fixed-length subchain runs after the history is discarded, so the history's statistics would be stale.
        step_counts *= kinds == subchain if move_name else 0.25 * (kinds != FIXED_LENGTH_SUBCHAIN)
        statistics = self.run_rounds(
            level, {name: step_counts * (kinds == kind) for name, kind in SUBCHAIN_FIELDS.items()}
        )
        assert level.move_counts[:, ACCEPTED].sum() > 500, "too few moves were accepted for the test to detect an error"
        return self.compare_statistics(self.initial_statistics, statistics)


def make_sparse_scenario(*arguments, move_names=SPARSE_MOVES, **settings):
    """Return the scenario of `make_scenario` for these arguments, on the sparse engine under HKY+I+G2."""
    scenario = make_scenario(*arguments, clock_rate="lognormal(-2,0.4)", **settings)
    # Every site of this alignment is a pattern of its own, so the engine has room for any other.
    codes = np.arange(SITE_COUNT) >> 2 * np.arange(len(scenario.analysis.alignment.taxa))[:, np.newaxis] & 3
    codes[2:4, 3:], codes[4, :5] = DNA.missing_code, TRANSITION_CODES[0]
    analysis = make_analysis(make_alignment(codes), f"HKY+I+G{CATEGORY_COUNT}", priors=SITE_MODEL_PRIORS)
    analysis = replace(
        analysis, time=scenario.analysis.time, constraints=scenario.analysis.constraints, engine="sparse"
    )
    return SparseScenario(scenario.name, analysis, scenario.draw, compute_time_statistics, move_names)


UNCERTAIN_TIPS = (0, 0, 0.3, 0.3, 0.8, "uniform(0.2,2)")
SCENARIOS = [
    make_sparse_scenario("sparse-exponential", "exponential", "strict", move_names=()),
    make_sparse_scenario(
        "sparse-calibrated",
        "constant",
        "strict",
        tip_ages=UNCERTAIN_TIPS,
        clades=[((0, 2, 3), "0.45+exponential(0.7)")],
    ),
    make_sparse_scenario("sparse-skyline", "skyline", "lognormal", move_names=SPARSE_MOVES[:2]),
    make_sparse_scenario(
        "sparse-skygrid", "skygrid", "gamma", move_names=SPARSE_MOVES[:1], priors={"skygrid_precision": "gamma(9,2)"}
    ),
    make_sparse_scenario("sparse-fossils", FBD, "igr", move_names=SPARSE_MOVES[1:2], **SHIFTED_FOSSIL_RATES),
]
