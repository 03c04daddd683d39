"""The interface between the sampler and any algorithm that computes the likelihood.

A `LikelihoodEngine` is the compiled state of one partition in one chain. An `EngineFactory` makes the engines of an
analysis and estimates their cost. Outside this package, code uses only these two classes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from mcmcmc.jit import Struct, compiled
from mcmcmc.jit.arrays import Floats2
from mcmcmc.likelihood.mixture import SubstitutionMixture
from mcmcmc.likelihood.shards import SiteShard
from mcmcmc.spec.analysis import Analysis, Partition
from mcmcmc.tree.tree import Tree

_EIGENSYSTEM_BASE_OPERATIONS = 15_000


class LikelihoodEngine(Struct):
    """The likelihood of one partition, or of the sites of it that are in this process's shard.

    The sampler calls `prepare` before a local move, to update what depends on the virtual root; that work is valid
    whether or not the proposal is accepted. After the move it calls `evaluate` at most once, which sets and returns
    `log_likelihood` for the tree's recorded edits, and adds its cost to `operation_count`. It then calls `commit`, or
    calls `rollback` before the tree is rolled back. Either leaves `stored_log_likelihood` equal to `log_likelihood`.

    `partition_index` is an index into `list_evaluated_partitions`. Of the shards that divide a partition, exactly one
    `is_primary_shard`. `mixtures[mixture_index]` is the current substitution model, and the other is a spare. If
    `is_mixture_changed`, `evaluate` recomputes everything and `rollback` switches back; `commit` and `rollback` clear
    the flag. A move that edits variables of the engine itself sets `is_edited`, so that its proposal is evaluated.
    """

    partition_index: int
    is_primary_shard: int
    state_count: int

    mixtures: list[SubstitutionMixture]
    mixture_index: int = 0
    is_mixture_changed: int = 0
    is_edited: int = 0

    log_likelihood: float = 0.0
    stored_log_likelihood: float = 0.0
    operation_count: int = 0

    prepare: Callable[[Self], None]
    evaluate: Callable[[Self], float]
    commit: Callable[[Self], None]
    rollback: Callable[[Self], None]

    def get_variables(self) -> dict[str, np.ndarray]:
        """Copies of the variables that this engine samples, under checkpoint keys that no other partition uses."""
        return {}

    def compute_class_log_likelihoods(self, pattern_count: int) -> Floats2:
        """[class, pattern]: the log of each site class's weight times its likelihood, without ascertainment correction.

        Invariant sites belong to class 0. The mixture is overwritten, so recompute the state before any other use.
        """
        raise NotImplementedError(f"{type(self).__name__} does not compute likelihoods by site class")


class EngineFactory(ABC):
    """Makes the engines of one analysis at one precision. Only `make_engines` compiles anything."""

    @property
    @abstractmethod
    def max_shard_count(self) -> int:
        """The largest number of shards into which the sites can be divided."""

    @abstractmethod
    def estimate_bytes(
        self, chain_count: int, run_count: int, shard_index: int, shard_count: int, with_self_check: bool
    ) -> int:
        """The memory of the engines of `chain_count` chains, from `run_count` runs, for one shard of the sites.

        With `with_self_check`, this includes the temporary float64 copy of a float32 chain.
        """

    @abstractmethod
    def estimate_step_seconds(self, shard_count: int) -> float:
        """The time of a typical generation of one chain, with the sites in `shard_count` shards."""

    @abstractmethod
    def make_pools(self, shard: SiteShard, chain_count: int) -> Sequence[Any]:
        """Allocate the memory that `chain_count` chains share. They must not evaluate proposals at the same time."""

    @abstractmethod
    def make_engines(
        self, tree: Tree, shard: SiteShard, pools: Sequence[Any], variables: Mapping[str, np.ndarray]
    ) -> list[LikelihoodEngine]:
        """One chain's engines on `tree`, with nothing computed: one for each partition with sites in `shard`.

        `pools` come from `make_pools`. `variables` include those of `get_variables`, unless the chain is new.
        """

    def make_mutation_map(self, tree: Tree, engines: Sequence[Any]) -> Any:
        """The `MutationMap` of one chain's `tree` and `engines`, which have all the sites."""
        raise NotImplementedError(f"{type(self).__name__} does not draw histories of mutations")


def list_evaluated_partitions(analysis: Analysis) -> list[Partition]:
    """The partitions that have site patterns, or none if `analysis` samples from the prior."""
    if analysis.prior_only:
        return []
    return [partition for partition in analysis.partitions if len(partition.patterns.weights)]


@compiled
def switch_mixture(engine: LikelihoodEngine) -> SubstitutionMixture:
    """Make the spare mixture current, and return it for the caller to fill."""
    engine.mixture_index ^= 1
    engine.is_mixture_changed = 1
    if engine.is_primary_shard:
        matrix_count = len(engine.mixtures[0].eigenvalues)
        engine.operation_count += matrix_count * (_EIGENSYSTEM_BASE_OPERATIONS + 6 * engine.state_count**3)
    return engine.mixtures[engine.mixture_index]
