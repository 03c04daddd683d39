"""The density term for an unrooted tree: a uniform prior on the allowed topologies, and compound Dirichlet lengths.

The tree length T is Gamma(shape, rate), and the branches' proportions of it are Dirichlet with concentration a for a
terminal branch and a * c for an internal one (Rannala, Zhu and Yang 2012). With A the sum of the concentrations,

    log density = constant + (shape - A) log T - rate T + sum of (concentration - 1) log length.

Independent exponential lengths are the case where shape is the number of branches and a = c = 1.
"""

import math
from collections.abc import Mapping

import numpy as np

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Floats2
from mcmcmc.models.parameters import Parameters
from mcmcmc.models.terms.term import DensityTerm, TermSpec
from mcmcmc.samples import Column, get_length_set_name
from mcmcmc.spec.analysis import Analysis, Distribution
from mcmcmc.tree.tree import Tree, compute_tree_length

LENGTH_SUM, LOG_SUM = 0, 1


class BranchPrior(DensityTerm):
    """The coefficients of the log density, which are all 0 if the lengths are fixed.

    `sums` is [length set, LENGTH_SUM or LOG_SUM]: the tree length, and the last term of the log density.
    """

    tree: Tree
    log_topology_prior: float
    constant: float = 0.0
    length_exponent: float = 0.0
    rate: float = 0.0
    terminal_exponent: float = 0.0
    internal_exponent: float = 0.0
    sums: Floats2
    stored_sums: Floats2

    def get_running_sums(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        return {"prior_sums": (self.sums, self.stored_sums)}


def declare_branch_prior(analysis: Analysis) -> list[TermSpec]:
    if analysis.time:
        return []

    def make_term(tree: Tree, parameters: Parameters, variables: Mapping[str, np.ndarray]) -> BranchPrior:
        return _make_branch_prior(analysis.branch_prior, tree)

    length_names = tuple(map(get_length_set_name, range(analysis.length_set_count)))
    columns = tuple(Column(f"tree_{name}") for name in length_names)
    return [TermSpec(make_term, columns, ("topology", "branch_lengths"), length_names)]


def _compute_log_topology_prior(tree: Tree) -> float:
    """Minus the log number of allowed topologies. The m nodes of one constraint have (2m - 1)!! arrangements."""
    return -sum(
        float(np.log(np.arange(1, 2 * node_count, 2)).sum())
        for node_count in np.bincount(tree.constraint_index[tree.taxon_count :])
    )


def _make_branch_prior(distribution: Distribution, tree: Tree) -> BranchPrior:
    length_set_count, terminal_count, internal_count = len(tree.length), tree.taxon_count, tree.taxon_count - 3
    prior = BranchPrior(
        tree=tree,
        log_topology_prior=_compute_log_topology_prior(tree),
        sums=np.zeros((length_set_count, 2)),
        stored_sums=np.zeros((length_set_count, 2)),
        statistics=np.zeros(length_set_count),
        log_components=np.zeros(2),
        branch_attributes=tree.length,
        evaluate=_add_log_prior,
        fill_sample=_fill_sample,
        finalize=_finalize,
    )
    if distribution.family == "fixed":
        return prior
    is_exponential = distribution.family == "exponential"
    arguments = (tree.edge_count, *distribution.arguments, 1, 1) if is_exponential else distribution.arguments
    shape, rate, terminal_concentration, concentration_ratio = arguments
    internal_concentration = terminal_concentration * concentration_ratio
    total_concentration = terminal_concentration * terminal_count + internal_concentration * internal_count
    log_dirichlet_constant = (
        math.lgamma(total_concentration)
        - terminal_count * math.lgamma(terminal_concentration)
        - internal_count * math.lgamma(internal_concentration)
    )
    prior.constant = shape * math.log(rate) - math.lgamma(shape) + log_dirichlet_constant
    prior.length_exponent, prior.rate = shape - total_concentration, rate
    prior.terminal_exponent, prior.internal_exponent = terminal_concentration - 1, internal_concentration - 1
    return prior


@compiled
def _add_branch(prior: BranchPrior, length_set: int, edge: int, length: float, sign: float) -> None:
    """Add a branch of `length` to the sums if `sign` is 1, or remove it if `sign` is -1."""
    exponent = prior.terminal_exponent if edge < prior.tree.taxon_count else prior.internal_exponent
    prior.sums[length_set, LENGTH_SUM] += sign * length
    if exponent != 0:
        prior.sums[length_set, LOG_SUM] += sign * exponent * math.log(length)


@compiled
def _update_sums(prior: BranchPrior, from_scratch: bool) -> None:
    """Apply the tree's recorded edits to the sums. Recomputing `from_scratch` also clears their rounding error."""
    tree = prior.tree
    for length_set in range(len(tree.length)):
        if from_scratch or tree.resized_count == tree.edge_count:
            prior.sums[length_set, LENGTH_SUM] = prior.sums[length_set, LOG_SUM] = 0.0
            for edge in range(tree.edge_count):
                _add_branch(prior, length_set, edge, tree.length[length_set, edge], 1.0)
        else:
            # Starting from the stored sums makes a repeated evaluation of one proposal give the same result.
            prior.sums[length_set, LENGTH_SUM] = prior.stored_sums[length_set, LENGTH_SUM]
            prior.sums[length_set, LOG_SUM] = prior.stored_sums[length_set, LOG_SUM]
            for edge in tree.resized_edges[: tree.resized_count]:
                _add_branch(prior, length_set, edge, tree.length[length_set, edge], 1.0)
                _add_branch(prior, length_set, edge, tree.stored_length[length_set, edge], -1.0)


@compiled
def compute_log_branch_prior(prior: BranchPrior) -> float:
    """The log density of the branch lengths, from the current `sums`."""
    log_density = 0.0
    for length_set in range(len(prior.sums)):
        tree_length = prior.sums[length_set, LENGTH_SUM]
        log_density += prior.constant + prior.length_exponent * math.log(tree_length) - prior.rate * tree_length
        log_density += prior.sums[length_set, LOG_SUM]
    return log_density


@entry
def _add_log_prior(prior: BranchPrior, log_prior: float, from_scratch: bool) -> float:
    _update_sums(prior, from_scratch)
    return log_prior + (prior.log_topology_prior + compute_log_branch_prior(prior))


@entry
def _fill_sample(prior: BranchPrior) -> None:
    for length_set in range(len(prior.statistics)):
        prior.statistics[length_set] = compute_tree_length(prior.tree, length_set)
    prior.log_components[0], prior.log_components[1] = prior.log_topology_prior, compute_log_branch_prior(prior)


@entry
def _finalize(prior: BranchPrior, accepted: bool) -> None:
    source, destination = (prior.sums, prior.stored_sums) if accepted else (prior.stored_sums, prior.sums)
    for length_set in range(len(source)):
        destination[length_set, LENGTH_SUM] = source[length_set, LENGTH_SUM]
        destination[length_set, LOG_SUM] = source[length_set, LOG_SUM]
