"""The state of one chain: a point of the posterior, with the caches that make a small edit cheap to evaluate."""

from mcmcmc.jit import Struct, compiled
from mcmcmc.jit.all_reduce import AllReduce
from mcmcmc.jit.random import Random
from mcmcmc.likelihood.engine import LikelihoodEngine, switch_mixture
from mcmcmc.likelihood.mutation_map import MutationMap
from mcmcmc.models.branch_prior import BranchPrior
from mcmcmc.models.clocks.heating import compute_tilt
from mcmcmc.models.parameters import Parameters, finalize_parameters, has_changed_values
from mcmcmc.models.substitution.kernel import SiteModelKernel
from mcmcmc.models.terms.term import DensityTerm
from mcmcmc.models.time.time_tree import TimeTree
from mcmcmc.tree.orientation import invalidate_exchanged_nodes
from mcmcmc.tree.parsimony import Parsimony
from mcmcmc.tree.regraft_candidates import RegraftCandidates
from mcmcmc.tree.split_index import SplitIndex, finalize_split_index
from mcmcmc.tree.tree import Tree, commit_edits, is_edited, rollback_edits


class State(Struct):
    """The log prior is the sum of the `terms`, and the log likelihood is the sum over the `engines`.

    `engines` and `site_models` have one item for each partition with sites in this process. `operation_count` is the
    cumulative cost of evaluating them, in all shards. `power` is the exponent of the likelihood in the chain's current
    target. `regraft_candidates` is a workspace for moves.

    A struct has no optional fields, so the other lists have one item or none. `branch_priors` (on an unrooted tree) and
    `time_trees` give moves typed access to the tree's term. `split_indices` has an item if the run adapts to splits,
    `mutation_maps` if it `uses_mutation_mapping`, and `all_reduces` if other processes have other shards of the sites.
    """

    tree: Tree
    parameters: Parameters
    terms: list[DensityTerm]
    engines: list[LikelihoodEngine]
    site_models: list[SiteModelKernel]
    branch_priors: list[BranchPrior]
    time_trees: list[TimeTree]
    mutation_maps: list[MutationMap]
    parsimony: Parsimony
    split_indices: list[SplitIndex]
    regraft_candidates: RegraftCandidates
    all_reduces: list[AllReduce]
    random: Random
    power: float = 1.0
    log_likelihood: float = 0.0
    log_prior: float = 0.0
    operation_count: int = 0


@compiled
def prepare_engines(state: State) -> None:
    """Update the engines for the current virtual root. This is valid whether or not the next proposal is accepted."""
    for engine in state.engines:
        engine.prepare(engine)


@compiled
def has_mapped_subchain(state: State) -> bool:
    """Whether the chain is at a level that ends each round with the mapped subchain."""
    return len(state.mutation_maps) > 0 and state.power == 1


@compiled
def compute_log_tilt_ratio(state: State, power: float) -> float:
    """The change that the recorded edits make to the clock's tilt in the log target of a chain at `power`."""
    if power == 1 or len(state.time_trees) == 0 or not state.parameters.is_edited:
        return 0.0
    time_tree, parameters = state.time_trees[0], state.parameters
    return (1 - power) * (
        compute_tilt(time_tree, parameters.values) - compute_tilt(time_tree, parameters.stored_values)
    )


@compiled
def update_split_index(state: State, with_lengths: bool) -> float:
    """Update any split index after a topology edit.

    With `with_lengths`, also fit the nearby branch lengths to the new topology, and return the log Jacobian of that.
    """
    log_jacobian = 0.0
    for split_index in state.split_indices:
        if split_index.applied_exchange_count != state.tree.exchange_count:
            log_jacobian += split_index.update(split_index, with_lengths)
    return log_jacobian


@compiled
def has_edits(state: State) -> bool:
    """Whether a move has edited any variable since the last `finalize_proposal`."""
    if is_edited(state.tree) or state.parameters.is_edited != 0:
        return True
    is_any_edited = False
    for term in state.terms:
        is_any_edited |= term.has_edits(term)
    for engine in state.engines:
        is_any_edited |= engine.is_edited != 0
    return is_any_edited


@compiled
def evaluate_log_prior(state: State, from_scratch: bool) -> float:
    """The log prior after the recorded edits. Call it before the likelihood, since it sets a time tree's lengths."""
    log_prior = 0.0
    for term in state.terms:
        log_prior = term.evaluate(term, log_prior, from_scratch)
    return log_prior


@compiled
def evaluate_log_likelihood(state: State, from_scratch: bool) -> float:
    """The log likelihood after the recorded edits, summed over partitions and shards."""
    log_likelihood, operation_count = 0.0, 0
    for index, engine in enumerate(state.engines):
        site_model, engine.operation_count = state.site_models[index], 0
        if from_scratch or has_changed_values(state.parameters, site_model.input_indices):
            site_model.fill_mixture(site_model, switch_mixture(engine))
        log_likelihood += engine.evaluate(engine)
        operation_count += engine.operation_count
    for all_reduce in state.all_reduces:
        all_reduce.local_values[0], all_reduce.local_values[1] = log_likelihood, operation_count
        all_reduce.reduce(all_reduce)
        log_likelihood, operation_count = all_reduce.sums[0], int(all_reduce.sums[1])
    state.operation_count += operation_count
    return log_likelihood


@compiled
def finalize_proposal(state: State, accepted: bool) -> None:
    """Commit the recorded edits if `accepted`, and otherwise roll them back."""
    for engine in state.engines:
        if accepted:
            engine.commit(engine)
        else:
            engine.rollback(engine)
        engine.is_edited = 0
    if not accepted:
        rollback_edits(state.tree)
    invalidate_exchanged_nodes(state.parsimony.orientation, state.tree)
    for split_index in state.split_indices:
        finalize_split_index(split_index, accepted)
    commit_edits(state.tree)
    finalize_parameters(state.parameters, accepted)
    for term in state.terms:
        term.finalize(term, accepted)


@compiled
def count_operations(state: State) -> int:
    """The cumulative number of vector operations: a measure of cost that is the same on any machine and after a resume.

    It excludes `prepare_engines`, whose work is already done when a state is rebuilt from a checkpoint.
    """
    operation_count = state.operation_count + state.parsimony.operation_count
    for term in state.terms:
        operation_count += term.count_operations(term)
    return operation_count
