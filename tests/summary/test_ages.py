"""Summaries of time trees, compared with slow reference computations."""

from collections import Counter
from functools import cache
from itertools import combinations
from math import log

import dendropy
import numpy as np
import pytest
from posterior_helpers import InMemoryRun

from mcmcmc.postprocess.curves import compute_curves
from mcmcmc.postprocess.dating import list_dating_warnings
from mcmcmc.postprocess.model_summary import ModelSummary
from mcmcmc.samples import Column, Posterior, Trees
from mcmcmc.spec.analysis import Analysis, Distribution, Parameter, TimeModel, TreePrior
from mcmcmc.summary.ages import DatedTrees
from mcmcmc.summary.nexus import format_nexus_tree

TAXA = tuple("ABCDEFGH")
TIP_AGES = np.array([1, 1, 1.5, 2, 1, 3, 1, 1.25])
WIDE_PRIOR = Distribution("lognormal", (0, 2.5))


def make_size_parameters(count):
    return {
        "size": (Parameter("population_size", tuple(f"n{index}" for index in range(count)), "positive", WIDE_PRIOR),)
    }


class RandomTimeTrees:
    """Random time trees and their `summary`. `clades` has each tree as {taxa: (age, branch rate)}."""

    def __init__(self, seed, tree_count=40, rate_spread=0.1, cutoff=7.0):
        rng, taxon_count = np.random.default_rng(seed), len(TAXA)
        parents, ages = (
            np.zeros((tree_count, 2 * taxon_count - 2), np.int32),
            np.zeros((tree_count, 2 * taxon_count - 1)),
        )
        relative_rates, clock_rates = (
            rng.lognormal(size=(tree_count, 1, 2 * taxon_count - 2)),
            rng.lognormal(0, rate_spread, tree_count),
        )
        ages[:, :taxon_count], self.clades = TIP_AGES, []
        for tree in range(tree_count):
            subtree_roots, descendants = list(range(taxon_count)), [frozenset([taxon]) for taxon in range(taxon_count)]
            for node in range(taxon_count, 2 * taxon_count - 1):
                pair = [subtree_roots.pop(rng.integers(len(subtree_roots))) for _ in range(2)]
                parents[tree, pair], ages[tree, node] = node, ages[tree, pair].max() + rng.exponential()
                subtree_roots.append(node)
                descendants.append(descendants[pair[0]] | descendants[pair[1]])
            self.clades.append(
                dict(
                    zip(
                        descendants,
                        zip(ages[tree], [*relative_rates[tree, 0] * clock_rates[tree], None], strict=True),
                        strict=True,
                    )
                )
            )
        lengths = (np.take_along_axis(ages, parents, axis=1) - ages[:, :-1]).astype(np.float32)
        run = InMemoryRun(np.column_stack([ages[:, -1], clock_rates]), [])
        trees = Trees(parents, lengths, {"rate": relative_rates[:, 0].astype(np.float32)})
        run.trees = lambda start=0: iter([trees.select_rows(slice(start, None))])
        self.time = TimeModel(
            tuple(Distribution("fixed", (age,)) for age in TIP_AGES),
            TreePrior("skygrid", make_size_parameters(3), {"size": (cutoff / 2, cutoff)}),
            Parameter("clock_rate", ("clock_rate",), "positive", WIDE_PRIOR),
            "lognormal",
            present=2000.0,
        )
        posterior = Posterior(TAXA, (Column("root_age"), Column("clock_rate")), [run], rooted=True)
        self.summary = ModelSummary(posterior, burn_in=0, analysis=Analysis(None, (), WIDE_PRIOR, 0, time=self.time))

    def list_mrca_ages(self, taxa):
        return [min(age for clade, (age, _) in tree.items() if taxa <= clade) for tree in self.clades]


def list_clades(tree):
    clades = [frozenset([node] if node < len(TAXA) else []) for node in range(len(tree.parents) + 1)]
    for node, parent in enumerate(tree.parents):
        clades[parent] |= clades[node]
    return clades


@pytest.mark.parametrize("seed", range(5))
def test_ccd0_tree_maximizes_clade_probability_product(seed):
    time_trees = RandomTimeTrees(seed)
    counts = Counter(clade for tree in time_trees.clades for clade in tree)

    @cache
    def compute_best_score(clade):
        parts = (frozenset(part) for size in range(1, len(clade)) for part in combinations(clade, size))
        scores = [
            compute_best_score(part) + compute_best_score(clade - part)
            for part in parts
            if part in counts and clade - part in counts
        ]
        return log(counts[clade]) + (max(scores) if len(clade) > 1 else 0)

    clades = list_clades(time_trees.summary.tree())
    assert len(clades) == 2 * len(TAXA) - 1
    assert sum(log(counts[clade]) for clade in clades) == pytest.approx(compute_best_score(frozenset(range(len(TAXA)))))


@pytest.mark.parametrize("kind", ["ccd0", "mcc", "majority", "allcompat"])
def test_node_ages_are_median_mrca_ages(kind):
    time_trees = RandomTimeTrees(7)
    tree = time_trees.summary.tree(kind)
    clades = list_clades(tree)
    assert tree.ages.median == pytest.approx(
        [np.median(time_trees.list_mrca_ages(clade)) for clade in clades], rel=1e-5
    )
    assert tree.lengths.min() >= 0
    rates = [
        np.median([sampled_clades[clade][1] for sampled_clades in time_trees.clades if clade in sampled_clades])
        for clade in clades[:-1]
    ]
    assert tree.ages.rates[:, 0] == pytest.approx(rates, rel=1e-5)


@pytest.mark.parametrize("names", ["AB", "CFH", "ABCDEFGH"])
def test_clade_age_is_mrca_age(names):
    time_trees = RandomTimeTrees(8)
    age, expected = (
        time_trees.summary.summarize_clade(list(names)).age,
        time_trees.list_mrca_ages(frozenset(map(TAXA.index, names))),
    )
    assert (age.mean, age.median) == pytest.approx((np.mean(expected), np.median(expected)), rel=1e-5)


def test_nexus_has_dates_and_heights_from_youngest_tip():
    time_trees = RandomTimeTrees(9)
    tree = dendropy.Tree.get(
        data=format_nexus_tree(time_trees.summary.tree(), TAXA, time=time_trees.time), schema="nexus"
    )
    root_age = np.median(time_trees.list_mrca_ages(frozenset(range(len(TAXA)))))
    depths = {leaf.taxon.label: leaf.distance_from_root() for leaf in tree.leaf_nodes()}
    assert tree.is_rooted and depths == pytest.approx(dict(zip(TAXA, root_age - TIP_AGES, strict=True)), rel=1e-5)
    annotations = tree.seed_node.annotations.values_as_dict()
    assert float(annotations["date"]) == pytest.approx(2000 - root_age, abs=1e-4)
    assert np.array(annotations["height_95%_HPD"], float) == pytest.approx(
        np.array(annotations["age_95%_HPD"], float) - 1
    )


def test_population_sizes_at_given_ages():
    """Four coalescences at the ages 1 to 4, in groups of 1, 2 and 1."""
    values = {"n0": 10, "n1": 20, "n2": 30, "group_size_1": 1, "group_size_2": 2, "growth_rate": log(2)}
    time_trees = DatedTrees(
        None, np.array([[0, 0, 0, 0, 0, 2, 1, 3, 4.0]]), {name: np.array([value]) for name, value in values.items()}
    )
    ages = np.array([0, 0.9, 1.1, 2.9, 3.1, 9])
    assert compute_curves(TreePrior("skyline", make_size_parameters(3)), time_trees, ages).tolist() == [
        [10, 10, 20, 20, 30, 30]
    ]
    grid = TreePrior("skygrid", make_size_parameters(3), {"size": (2, 4)})
    assert compute_curves(grid, time_trees, ages).tolist() == [[10, 10, 10, 20, 20, 30]]
    assert compute_curves(TreePrior("exponential", make_size_parameters(1)), time_trees, ages)[0] == pytest.approx(
        10 * 0.5**ages
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, None), ({"rate_spread": 2.5}, "say little"), ({"cutoff": 2}, "far beyond"), ({"cutoff": 50}, "far short of")],
)
def test_dating_warnings(options, message):
    warnings = list_dating_warnings(RandomTimeTrees(10, **options).summary)
    assert [message in warning for warning in warnings] == [True] * bool(message)
