"""The sampler's plan for an analysis: chains, moves, warm-up, precision and sample columns.

It depends only on the data and the settings, and making it compiles nothing.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcmcmc.errors import InputError
from mcmcmc.jit.arrays import Floats
from mcmcmc.likelihood.catalogue import make_engine_factory
from mcmcmc.likelihood.engine import EngineFactory, list_evaluated_partitions
from mcmcmc.models.terms.catalogue import list_term_specs
from mcmcmc.models.terms.term import TermSpec
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.moves import catalogue
from mcmcmc.moves.move import MAPPED_SUBCHAIN
from mcmcmc.moves.move_spec import MoveSpec, MoveTarget, adapts_to_splits
from mcmcmc.moves.time.allocation import count_sparse_sweeps
from mcmcmc.sampler.adaptation.stage import WARMUP_WINDOW_COUNT
from mcmcmc.sampler.stepping_stone.design import choose_chain_and_bridge_counts, samples_trees_from_prior
from mcmcmc.samples import Column, get_length_set_name
from mcmcmc.spec.analysis import Analysis

TREES_PER_WINDOW = 12
"""For a marginal likelihood, warm-up records each chain's tree this many times in a window."""

MAX_FLOAT32_ERROR = 0.005
"""The largest error allowed in a float32 log likelihood, so that a log likelihood ratio is within 0.01."""

_DEFAULT_CHAIN_COUNT = 4
_TIME_TREE_STEPS_PER_GENERATION = 4
"""Most steps of a time tree are regrafts that are skipped, so that about one in this many makes a proposal."""
_WARMUP_SECONDS = 3.0
"""The modelled time that one run may spend on warm-up although its samples show no drift."""
_MIN_ROUNDS_PER_WINDOW = 2


@dataclass(frozen=True)
class PlannedMove:
    """The catalogue's move `spec`, applied to one `target`. `weight` is its number of proposals in a round."""

    spec: MoveSpec
    target: MoveTarget
    weight: float

    @property
    def name(self) -> str:
        return f"{self.spec.name} {self.target.label}".strip()


@dataclass(frozen=True)
class Plan:
    """Each run has `chains` chains. A round is `swap_interval` generations and a swap.

    `warmup` is the minimum length of warm-up in generations, which a job extends until its samples stop drifting. With
    `warms_up_cold_chain_only`, rounds are so costly that the heated chains wait for the end of warm-up.

    `schedule` lists the moves, `term_specs` the terms of the log prior, and `pattern_counts` the site patterns of each
    evaluated partition. For a marginal likelihood, `bridge_count` stepping stones lead from the reference distribution,
    at level 0, to the cold level. With `adapts_heated_chain_period`, warm-up may make the heated chains skip rounds.

    On the sparse engine, the mapped subchain has `sparse_sweep_count` sweeps. A generation then has no step of its own,
    and stands for one taxon's part of a sweep.
    """

    chains: int
    swap_interval: int
    warmup: int
    float_bits: int
    schedule: tuple[PlannedMove, ...]
    term_specs: tuple[TermSpec, ...]
    engine_factory: EngineFactory
    taxon_count: int
    branch_count: int
    pattern_counts: tuple[int, ...]
    bridge_count: int = 0
    steps_per_generation: int = 1
    sparse_sweep_count: int = 0
    adapts_heated_chain_period: bool = False
    warms_up_cold_chain_only: bool = False

    @property
    def window_length(self) -> int:
        """The number of generations in each of the first windows of warm-up."""
        return self.warmup // WARMUP_WINDOW_COUNT

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """The columns of a sample: the two totals, every term's statistics, every term's components, the bridges."""
        return (
            Column("log_likelihood"),
            Column("log_prior"),
            *(column for spec in self.term_specs for column in spec.columns),
            *(Column(f"log_prior.{name}", "term") for spec in self.term_specs for name in spec.component_names),
            *(
                Column(f"bridge.{bridge}.{side}", "bridge")
                for bridge in range(self.bridge_count)
                for side in ("lower", "upper")
            ),
        )

    @property
    def branch_attributes(self) -> tuple[str, ...]:
        """The names of the per-branch values that a sampled tree has besides its lengths."""
        names = (name for spec in self.term_specs for name in spec.branch_attributes)
        return tuple(name for name in names if name != get_length_set_name(0))

    @property
    def max_shard_count(self) -> int:
        """The largest number of shards into which the sites can be divided."""
        is_mapped = any(move.target.subchain == MAPPED_SUBCHAIN for move in self.schedule)
        return 1 if is_mapped else self.engine_factory.max_shard_count

    @property
    def bytes_per_chain(self) -> int:
        return self.estimate_bytes(self.chains) // self.chains

    def estimate_bytes(
        self, chain_count: int, shard_index: int = 0, shard_count: int = 1, with_self_check: bool = True
    ) -> int:
        """The memory of the likelihood engines of `chain_count` chains in one process, for one shard of the sites."""
        run_count = math.ceil(chain_count / self.chains)
        return self.engine_factory.estimate_bytes(chain_count, run_count, shard_index, shard_count, with_self_check)

    def estimate_step_seconds(self, shard_count: int) -> float:
        """The time of a typical generation of one chain, with the sites in `shard_count` shards."""
        return self.engine_factory.estimate_step_seconds(shard_count)

    @property
    def moves(self) -> dict[str, float]:
        """Each move's proportion of the proposals, by name."""
        total_weight = sum(move.weight for move in self.schedule)
        return {move.name: move.weight / total_weight for move in self.schedule}

    def get_move_weights(self, warming_up: bool) -> Floats:
        """The moves' weights in a round's generations. Warm-up favors parameters, which must be fitted."""
        weights = [move.weight * (move.spec.warmup_weight if warming_up else 1) for move in self.schedule]
        return np.where([move.target.subchain for move in self.schedule], 0.0, weights)


def compute_cumulative_weights(weights: Floats) -> Floats:
    """The cumulative sums of the moves' `weights`, normalized to end at 1."""
    sums = np.cumsum(weights)
    return np.asarray(sums / (sums[-1] or 1))


def make_plan(analysis: Analysis) -> Plan:
    """The plan for `analysis`, with defaults for whatever it leaves unset."""
    taxon_count = len(analysis.alignment.taxa)
    float_bits = 64 if analysis.engine == "sparse" else analysis.float_bits or _choose_float_bits(analysis)
    schedule = _make_schedule(analysis)
    chain_count, bridge_count = analysis.chain_count or _choose_chain_count(analysis), 0
    if analysis.evidence:
        chain_count, bridge_count = choose_chain_and_bridge_counts(analysis)
    steps_per_generation = _TIME_TREE_STEPS_PER_GENERATION if analysis.time and not analysis.evidence else 1
    step_count = sum(move.weight for move in schedule if not move.target.subchain)
    swap_interval = max(round(step_count / steps_per_generation), 32)
    if sparse_sweep_count := count_sparse_sweeps(analysis):
        steps_per_generation, swap_interval = 0, sparse_sweep_count * taxon_count
    engine_factory = make_engine_factory(analysis, float_bits)
    round_seconds = chain_count * swap_interval * engine_factory.estimate_step_seconds(1)
    max_window_rounds = math.inf if analysis.evidence else _WARMUP_SECONDS / (WARMUP_WINDOW_COUNT * round_seconds)
    window_rounds = min(
        _choose_rounds_per_window(analysis, chain_count), max(max_window_rounds, _MIN_ROUNDS_PER_WINDOW)
    )
    swap_interval, warmup = analysis.round_and_warmup_lengths or (
        swap_interval,
        WARMUP_WINDOW_COUNT * round(window_rounds) * swap_interval,
    )
    return Plan(
        chains=chain_count,
        swap_interval=swap_interval,
        warmup=warmup,
        float_bits=float_bits,
        schedule=schedule,
        term_specs=tuple(list_term_specs(analysis)),
        engine_factory=engine_factory,
        taxon_count=taxon_count,
        branch_count=2 * taxon_count - (2 if analysis.time else 3),
        pattern_counts=tuple(len(partition.patterns.weights) for partition in list_evaluated_partitions(analysis)),
        bridge_count=bridge_count,
        steps_per_generation=steps_per_generation,
        sparse_sweep_count=sparse_sweep_count,
        adapts_heated_chain_period=adapts_to_splits(analysis)
        and analysis.chain_count is None
        and analysis.heat is None,
        warms_up_cold_chain_only=chain_count > 1 and max_window_rounds < _MIN_ROUNDS_PER_WINDOW,
    )


def _choose_chain_count(analysis: Analysis) -> int:
    """Heated chains help between distant modes. Under a strict clock, coalescent trees seldom have any."""
    time = analysis.time
    is_strict_coalescent = time and get_tree_prior(time.tree_prior.kind).is_coalescent and not time.clock_variance
    return (
        1 if analysis.prior_only or analysis.engine == "sparse" else 2 if is_strict_coalescent else _DEFAULT_CHAIN_COUNT
    )


def _choose_rounds_per_window(analysis: Analysis, chain_count: int) -> int:
    """The number of rounds in a window of warm-up, if rounds are cheap.

    An unrooted tree's burn-in takes a similar number at any size, and a large tree observes more splits a round.
    """
    if analysis.engine == "sparse":
        return 12
    taxon_count = len(analysis.alignment.taxa)
    round_count = max(18 if len(analysis.partitions) > 1 else 12, 36 // chain_count)
    if adapts_to_splits(analysis):
        return round(round_count * min(max(math.sqrt(50 / taxon_count), 0.5), 1))
    round_count += taxon_count // 20
    return TREES_PER_WINDOW * round(2 * round_count / TREES_PER_WINDOW) if analysis.evidence else round_count


def _choose_float_bits(analysis: Analysis) -> int:
    """The initial precision. A run measures its actual rounding error, and changes to float64 if that is too large.

    A float32 probability has an error of up to 3e-8, which is equal at every site and independent between branches.
    """
    if any(partition.excluded for partition in analysis.partitions):
        # P(recordable) is 1 - P(excluded), which cancels badly on a short tree.
        return 64
    if analysis.evidence and samples_trees_from_prior(analysis):
        # The first stepping stones sample trees from the prior, which can have any length.
        return 64
    site_count = sum(int(partition.patterns.weights.sum()) for partition in analysis.partitions)
    return 32 if 3e-8 * site_count * math.sqrt(2 * len(analysis.alignment.taxa)) < MAX_FLOAT32_ERROR / 2 else 64


def _make_schedule(analysis: Analysis) -> tuple[PlannedMove, ...]:
    """The catalogue's moves that apply to `analysis` and have a positive weight."""
    move_names = list(dict.fromkeys(spec.name for spec in catalogue.CATALOGUE))
    if unknown_names := analysis.move_weights.keys() - set(move_names):
        raise InputError(f"there is no move named {min(unknown_names)!r}. The moves are: {', '.join(move_names)}.")
    moves = [
        PlannedMove(
            spec, target, spec.get_weight(analysis) * target.weight_factor * analysis.move_weights.get(spec.name, 1.0)
        )
        for spec in catalogue.CATALOGUE
        for target in spec.select_targets(analysis)
    ]
    # A chain that cannot update some variable would appear to converge, on the wrong posterior.
    for variable in dict.fromkeys(move.spec.required_for for move in moves if move.spec.required_for):
        sufficient_moves = {move.spec.name: move.weight for move in moves if move.spec.required_for == variable}
        if not any(sufficient_moves.values()):
            raise InputError(
                f"the move weights leave no sure way to sample {variable}. "
                f"Keep {' or '.join(sufficient_moves)} above 0."
            )
    if not moves:
        raise InputError(
            "the tree and every parameter are fixed, so there is nothing to sample. Use `mcmcmc likelihood`."
        )
    return tuple(move for move in moves if move.weight > 0)
