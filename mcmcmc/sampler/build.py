"""Build the states of chains from an analysis."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Bytes2, Floats
from mcmcmc.jit.random import RandomStream
from mcmcmc.likelihood.catalogue import make_engine_factory
from mcmcmc.likelihood.engine import list_evaluated_partitions
from mcmcmc.likelihood.mutation_map import uses_mutation_mapping
from mcmcmc.likelihood.shards import SiteShard
from mcmcmc.models.branch_prior import BranchPrior
from mcmcmc.models.parameters import ParameterLayout, apply_coordinates, make_parameters
from mcmcmc.models.state import State, evaluate_log_likelihood, evaluate_log_prior, finalize_proposal
from mcmcmc.models.substitution.kernel import make_site_model_kernel
from mcmcmc.models.terms.catalogue import list_term_specs
from mcmcmc.models.terms.time_tree_prior import TimeTreePrior
from mcmcmc.moves.move_spec import adapts_to_splits
from mcmcmc.spec.analysis import Analysis
from mcmcmc.tree.orientation import invalidate_all_nodes
from mcmcmc.tree.parsimony import Parsimony, count_private_steps, make_fitch_sets, make_parsimony
from mcmcmc.tree.regraft_candidates import make_regraft_candidates
from mcmcmc.tree.split_index import make_empty_table, make_split_index, recompute_split_index
from mcmcmc.tree.tree import Tree, make_tree

Checkpoint = dict[str, np.ndarray]
TREE_FIELDS = {
    "node": "node",
    "next": "next",
    "length": "length",
    "region": "constraint_index",
    "focus": "virtual_root",
}
"""Fields of `Tree`, by checkpoint key."""


def get_tree_variables(tree: Tree) -> Checkpoint:
    """Copies of the arrays that define `tree`, by checkpoint key."""
    return {key: np.array(getattr(tree, field)) for key, field in TREE_FIELDS.items()}


def get_state_variables(state: State) -> Checkpoint:
    """Copies of all the sampled variables of `state`, from which `build_state` can recompute the rest."""
    variables = get_tree_variables(state.tree)
    for term in state.terms:
        variables |= term.get_variables()
    for engine in state.engines:
        variables |= engine.get_variables()
    return variables | {"coordinates": state.parameters.coordinates.copy()}


class StateBuilder:
    """Builds the states of one process's chains, which share its copy of the data for its `shard` of the sites."""

    def __init__(self, analysis: Analysis, shard: SiteShard | None = None) -> None:
        self.analysis, self.shard = analysis, shard or SiteShard()
        self.taxon_count = len(analysis.alignment.taxa)
        self.partitions = list_evaluated_partitions(analysis)
        self.parameter_layout = ParameterLayout(analysis.parameters)
        self._site_count = sum(int(partition.patterns.weights.sum()) for partition in self.partitions)
        self._term_specs = list_term_specs(analysis)
        self._engine_factories = {float_bits: make_engine_factory(analysis, float_bits) for float_bits in (32, 64)}

    @cached_property
    def fitch_sets(self) -> Bytes2:
        return make_fitch_sets([partition.patterns for partition in self.partitions], self.taxon_count)

    @cached_property
    def _private_steps(self) -> Floats | None:
        patterns = [partition.patterns for partition in self.partitions]
        return count_private_steps(patterns, self.taxon_count) if self.analysis.time else None

    @cached_property
    def state_counts(self) -> dict[str, Floats]:
        """For each free frequency parameter, by name: 1 plus each state's count in a sequence, averaged over 8 taxa."""
        counts: dict[str, Floats] = {}
        for partition in self.partitions:
            frequencies, patterns = partition.model.frequencies, partition.patterns
            if frequencies.is_free:
                state_sets, sequences = patterns.alphabet.state_sets, patterns.matrix[:: 1 + self.taxon_count // 8]
                code_counts = np.mean(
                    [np.bincount(sequence, patterns.weights, len(state_sets)) for sequence in sequences], axis=0
                )
                unambiguous_counts = (code_counts * (state_sets.sum(axis=1) == 1)) @ state_sets
                counts[frequencies.name] = counts.get(frequencies.name, 1) + unambiguous_counts
        return counts

    def _make_parsimony(self, tree: Tree) -> Parsimony:
        """The sparse engine's moves need no parsimony scores, so it gets those of no sites."""
        if self.analysis.engine == "sparse":
            return make_parsimony(tree, make_fitch_sets([], self.taxon_count), None, 0)
        return make_parsimony(tree, self.fitch_sets, self._private_steps, self._site_count)

    def make_pools(self, float_bits: int, chain_count: int) -> Sequence[Any]:
        """Allocate the memory that the likelihood engines of `chain_count` chains share."""
        return self._engine_factories[float_bits].make_pools(self.shard, chain_count)

    def build_state(
        self, variables: Mapping[str, np.ndarray], stream: RandomStream, float_bits: int, pools: Sequence[Any]
    ) -> State:
        """The state with these `variables`, with its prior and likelihood computed. `pools` are from `make_pools`."""
        tree = make_tree(variables["node"], variables["next"], variables["length"], variables["region"])
        tree.virtual_root = int(variables["focus"])
        parameters = make_parameters(self.analysis.parameters)
        parameters.coordinates[:] = variables.get("coordinates", parameters.coordinates)
        terms = [spec.build(tree, parameters, variables) for spec in self._term_specs]
        factory = self._engine_factories[float_bits]
        engines = factory.make_engines(tree, self.shard, pools, variables)
        state = State(
            tree=tree,
            parameters=parameters,
            terms=terms,
            engines=engines,
            site_models=[
                make_site_model_kernel(
                    self.partitions[engine.partition_index].model, engine.state_count, parameters, self.parameter_layout
                )
                for engine in engines
            ],
            branch_priors=[term for term in terms if isinstance(term, BranchPrior)],
            time_trees=[term.time_tree for term in terms if isinstance(term, TimeTreePrior)],
            mutation_maps=[factory.make_mutation_map(tree, engines)] if uses_mutation_mapping(self.analysis) else [],
            parsimony=self._make_parsimony(tree),
            split_indices=[make_split_index(tree, make_empty_table())] if adapts_to_splits(self.analysis) else [],
            regraft_candidates=make_regraft_candidates(tree),
            all_reduces=[self.shard.all_reduce] if self.shard.all_reduce else [],
            random=stream.random,
        )
        recompute_state(state)
        return state


@compiled
def refresh_caches(state: State) -> None:
    """Recompute the likelihood and the caches of the topology from the tree and the parameters, and commit them."""
    invalidate_all_nodes(state.parsimony.orientation, state.tree)
    for split_index in state.split_indices:
        recompute_split_index(split_index)
    state.log_likelihood = evaluate_log_likelihood(state, True)
    finalize_proposal(state, True)


@entry
def recompute_state(state: State) -> None:
    """Compute the prior and the likelihood of `state` from its variables alone."""
    apply_coordinates(state.parameters)
    state.log_prior = evaluate_log_prior(state, True)
    refresh_caches(state)
