"""MrBayes' uniform prior on clock trees, conditional on the root's age (Ronquist et al. 2012).

Every tip but the youngest and the oldest has one node whose age is uniform between the tip's and the root's, and each
node joins two of the k lineages below it at random. A node could belong to k - 1 tips, or to k - 2 if it is older than
every tip. A calibrated node divides the tree into subtrees: it is the root of the one below and a tip of the one above.
"""

import math

import numpy as np

from mcmcmc.jit import compiled, entry
from mcmcmc.models.time.time_tree import TimeTree, get_parent, get_root, is_root
from mcmcmc.models.tree_priors.definition import TreePriorDefinition
from mcmcmc.models.tree_priors.kernel import TreePriorKernel, has_fossils
from mcmcmc.models.tree_priors.simulation import SimulatedTree, SimulationInput, join_lineages
from mcmcmc.spec.analysis import TimeModel

# Rows of `TimeTree.workspace`, which has a column for each subtree.
_ROOT_AGE, _LINEAGE_COUNT, _TIP_COUNT, _PRODUCT, _LOG_PRODUCT = range(5)
_MAX_PRODUCT = 1e100


@entry
def _compute_undated_node_term(time_tree: TimeTree, node: int) -> float:
    """With all tips in the present, the density depends only on the root's age."""
    if not is_root(time_tree, node):
        return 0.0
    taxon_count = time_tree.taxon_count
    log_normalizer = math.lgamma(taxon_count + 1.0) + math.log(taxon_count - 1.0) - (taxon_count - 1) * math.log(2.0)
    return -log_normalizer - (taxon_count - 2) * math.log(time_tree.age[node])


@compiled
def _multiply_density(time_tree: TimeTree, subtree: int, factor: float) -> None:
    """Multiply the density of `subtree` by `factor`. A running product saves a logarithm for each node."""
    workspace = time_tree.workspace
    workspace[_PRODUCT, subtree] *= factor
    if not 1 / _MAX_PRODUCT < workspace[_PRODUCT, subtree] < _MAX_PRODUCT:
        workspace[_LOG_PRODUCT, subtree] += math.log(workspace[_PRODUCT, subtree])
        workspace[_PRODUCT, subtree] = 1.0


@entry
def _compute_dated_log_density(time_tree: TimeTree) -> float:
    """Return the log density by one pass from the root to the present that counts the lineages of each subtree."""
    workspace, last = time_tree.workspace, len(time_tree.event_age) - 1
    constraint_index, subtree_index = time_tree.tree.constraint_index, time_tree.calibrated_constraint
    for subtree in range(len(subtree_index)):
        workspace[_LINEAGE_COUNT, subtree], workspace[_TIP_COUNT, subtree] = 2.0, 0.0
        workspace[_PRODUCT, subtree], workspace[_LOG_PRODUCT, subtree] = 1.0, 0.0
    workspace[_ROOT_AGE, subtree_index[constraint_index[get_root(time_tree)]]] = time_tree.event_age[last]
    for event in range(last - 1, -1, -1):
        node, age = time_tree.event_node[event], time_tree.event_age[event]
        if is_root(time_tree, node):
            return -math.inf
        subtree = subtree_index[constraint_index[get_parent(time_tree, node)]]
        if node >= time_tree.taxon_count and subtree_index[constraint_index[node]] == subtree:
            workspace[_LINEAGE_COUNT, subtree] += 1
            lineage_count = workspace[_LINEAGE_COUNT, subtree]
            if workspace[_TIP_COUNT, subtree]:
                factor = 2 / lineage_count
            else:
                factor = 2 * (lineage_count - 2) / (lineage_count * (lineage_count - 1))
            _multiply_density(time_tree, subtree, factor)
            continue
        if node >= time_tree.taxon_count:
            workspace[_ROOT_AGE, constraint_index[node]] = age
        if workspace[_TIP_COUNT, subtree] and workspace[_LINEAGE_COUNT, subtree] > 1:
            _multiply_density(time_tree, subtree, 1 / (workspace[_ROOT_AGE, subtree] - age))
        workspace[_TIP_COUNT, subtree] += 1
        workspace[_LINEAGE_COUNT, subtree] -= 1
    log_density = 0.0
    for subtree in range(len(subtree_index)):
        log_density += workspace[_LOG_PRODUCT, subtree] + math.log(workspace[_PRODUCT, subtree])
    return log_density


class Uniform(TreePriorDefinition):
    description = "uniform prior on clock trees"
    conditions_on_root = True
    conditions_on_calibrations = True

    def make_kernel(self, time: TimeModel, has_calibrated_clades: bool) -> TreePriorKernel:
        if has_calibrated_clades or has_fossils(time):
            return TreePriorKernel(global_term=_compute_dated_log_density)
        return TreePriorKernel(node_term=_compute_undated_node_term)

    def simulate_tree(self, inputs: SimulationInput, rng: np.random.Generator) -> SimulatedTree | None:
        if inputs.root_age <= max(inputs.tip_ages):
            return None
        node_ages = rng.uniform(sorted(inputs.tip_ages)[1:-1], inputs.root_age)
        return join_lineages(inputs.tip_ages, [*node_ages, inputs.root_age], rng)


TREE_PRIOR = Uniform()
