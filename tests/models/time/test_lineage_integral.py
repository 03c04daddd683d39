"""The constant-time test of a move of one node decides as the coalescent's own density does."""

import numpy as np
import pytest
from scenarios.dated import make_dated_analysis

from mcmcmc.jit import entry
from mcmcmc.models.time.lineage_integral import load_ages, try_move_node
from mcmcmc.models.time.time_tree import TREE_TERM, TimeTree
from mcmcmc.sampler.build import StateBuilder, recompute_state
from mcmcmc.sampler.chain import Chain

TAXON_COUNT = 150


@entry
def load_integral(time_tree: TimeTree, max_bucket_age: float) -> None:
    time_tree.fill_curve(time_tree)
    load_ages(time_tree.lineage_integrals[0], time_tree.age, time_tree.nodes, max_bucket_age)


@entry
def call_try_move_node(time_tree: TimeTree, node: int, old_age: float, threshold: float) -> bool:
    return try_move_node(time_tree.lineage_integrals[0], node, old_age, time_tree.age[node], threshold)


@pytest.mark.parametrize("tree_prior", ["constant", "exponential", "skygrid"])
def test_decisions_are_those_of_the_exact_density(tree_prior):
    generator = np.random.default_rng(2)
    ages = {f"t{tip}": int(generator.integers(20)) * (tip > 0) for tip in range(TAXON_COUNT)}
    settings = {"cutoff": 30} if tree_prior == "skygrid" else {}
    builder = StateBuilder(make_dated_analysis(TAXON_COUNT, tree_prior=tree_prior, ages=ages, **settings))
    state = Chain(builder, (0, 0), 64, builder.make_pools(64, 1), None).state
    (time_tree,), parents, state.engines = state.time_trees, state.tree.node[1::2], []
    load_integral(time_tree, np.quantile(time_tree.event_age, 0.9))
    for node in generator.choice(time_tree.nodes[parents[time_tree.nodes] != state.tree.edge_count], 600):
        old_age, old_log_density = time_tree.age[node], time_tree.sums[TREE_TERM]
        low = time_tree.age[:-1][parents == node].max(initial=0)
        time_tree.age[node] = generator.uniform(low, time_tree.age[parents[node]])
        recompute_state(state)
        change, margin = time_tree.sums[TREE_TERM] - old_log_density, 10 ** generator.uniform(-7, 0)
        assert not call_try_move_node(time_tree, node, old_age, change + margin)
        assert call_try_move_node(time_tree, node, old_age, change - margin)
