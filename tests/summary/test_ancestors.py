"""A taxon that is a sampled ancestor in most trees has length 0 in every kind of summary tree."""

import dendropy
import numpy as np
import pytest

from mcmcmc.formats.logs.reader import read_logs
from mcmcmc.summary.nexus import format_nexus_tree
from mcmcmc.summary.summary import Summary
from mcmcmc.summary.trees import TREE_KINDS


def summarize_newicks(directory, newicks):
    path = directory / "sampled.trees"
    path.write_text("".join(f"{newick}\n" for newick in newicks))
    return Summary(read_logs([path]).posterior, burn_in=0)


def read_summary_tree(summary, kind):
    return dendropy.Tree.get(data=format_nexus_tree(summary.tree(kind), summary.taxa), schema="nexus")


def get_clade(node):
    return frozenset(leaf.taxon.label for leaf in node.leaf_iter())


@pytest.mark.parametrize("kind", TREE_KINDS)
def test_ancestor_of_uncertain_age_has_length_zero(tmp_path, kind):
    """F's age is uniform from 2 to 6. In 30% of the trees it is a side branch, which diverges at the age 8."""
    newicks = []
    for index, age in enumerate(np.linspace(2, 6, 101)):
        divergence = 8 if index % 10 < 3 else age
        newicks.append(f"(((A:1,B:1):{divergence - 1},F:{divergence - age}):{10 - divergence},C:10);")
    tree = read_summary_tree(summarize_newicks(tmp_path, newicks), kind)
    fossil = tree.find_node_with_taxon_label("F")
    assert fossil.edge_length == 0 and get_clade(fossil.parent_node) == set("ABF")
    assert fossil.distance_from_root() == pytest.approx(10 - 4)
    assert tree.find_node_with_taxon_label("A").distance_from_root() == pytest.approx(10)


@pytest.mark.parametrize("kind", TREE_KINDS)
def test_ancestor_is_placed_on_most_probable_lineage(tmp_path, kind):
    newicks = ["(((A:2,F:0):3,B:5):5,C:10);"] * 9 + ["((A:5,(B:2,F:0):3):5,C:10);"] * 7
    newicks += ["(((A:5,B:5):2,F:5):3,C:10);"] * 4
    tree = read_summary_tree(summarize_newicks(tmp_path, newicks), kind)
    fossil = tree.find_node_with_taxon_label("F")
    assert fossil.edge_length == 0 and get_clade(fossil.parent_node) == set("AF")
    assert float(fossil.parent_node.annotations.get_value("posterior")) == pytest.approx(9 / 20)
    assert fossil.parent_node.edge_length == pytest.approx(3)


def test_ancestor_in_polytomy_gets_majority_descendants(tmp_path):
    newicks = ["((((A:1,B:1):1,F:0):3,C:5):5,D:10);"] * 8 + ["((((A:1,C:1):3,F:2):1,B:5):5,D:10);"] * 2
    fossil = read_summary_tree(summarize_newicks(tmp_path, newicks), "strict").find_node_with_taxon_label("F")
    assert fossil.edge_length == 0 and get_clade(fossil.parent_node) == set("ABF")


def test_minority_ancestor_stays_a_side_branch(tmp_path):
    newicks = ["(((A:1,B:1):2,F:0):7,C:10);"] * 4 + ["(((A:1,B:1):4,F:2):5,C:10);"] * 6
    tree = read_summary_tree(summarize_newicks(tmp_path, newicks), "ccd0")
    assert tree.find_node_with_taxon_label("F").edge_length == pytest.approx(2)


def simulate_newick(generator, fossil_ages):
    """Add fossils of uncertain age to a tree of four extant taxa, 70% of them as sampled ancestors."""
    tree = dendropy.Tree.get(data="((A,B),(C,D));", schema="newick", rooting="force-rooted")
    ages = {node: 0 if node.is_leaf() else generator.uniform(1, 7) for node in tree}
    ages[tree.seed_node] = 12
    for name, mean_age in fossil_ages.items():
        age = mean_age + generator.uniform(-1, 1)
        lineages = [node for node in tree if node.parent_node and ages[node] < age < ages[node.parent_node]]
        child = lineages[min(generator.geometric(0.6), len(lineages)) - 1]
        parent = child.parent_node
        node = parent.insert_new_child(parent.child_nodes().index(child))
        node.add_child(parent.remove_child(child))
        ages[node.new_child(taxon=tree.taxon_namespace.new_taxon(name))] = age
        ages[node] = age if generator.random() < 0.7 else generator.uniform(age, ages[parent])
    for node in tree:
        node.edge_length = ages[node.parent_node] - ages[node] if node.parent_node else None
    return tree.as_string("newick").strip()


@pytest.mark.parametrize("seed", range(6))
def test_random_posteriors_keep_tip_ages_and_true_support(tmp_path, seed):
    generator = np.random.default_rng(seed)
    fossil_ages = {f"F{index}": generator.uniform(1.5, 9) for index in range(6)}
    newicks = [simulate_newick(generator, fossil_ages) for _ in range(61)]
    sampled_trees = [dendropy.Tree.get(data=newick, schema="newick") for newick in newicks]
    sampled_clades = [set(map(get_clade, tree)) for tree in sampled_trees]
    summary = summarize_newicks(tmp_path, newicks)
    for kind in TREE_KINDS:
        tree = read_summary_tree(summary, kind)
        for node in tree.preorder_node_iter(lambda node: node.parent_node is not None):
            assert node.edge_length >= 0 and len(node.child_nodes()) != 1
            expected_support = np.mean([get_clade(node) in clades for clades in sampled_clades])
            assert float(node.annotations.get_value("prob")) == pytest.approx(expected_support, abs=1e-6)
        for leaf in tree.leaf_node_iter():
            tips = [sampled_tree.find_node_with_taxon_label(leaf.taxon.label) for sampled_tree in sampled_trees]
            assert leaf.distance_from_root() == pytest.approx(np.median([tip.distance_from_root() for tip in tips]))
            if np.mean([tip.edge_length == 0 for tip in tips]) > 0.5:
                assert leaf.edge_length == 0


def test_nexus_is_compatible_with_regex_parsers(tmp_path):
    """augur and baltic fail on `e+` and on parentheses in annotations, and require these keywords."""
    for newick in ("((A:1e12,B:1e12):20,C:1e12);", "(A:25,B:1e12,(C:1e-9,D:3):1);"):
        summary = summarize_newicks(tmp_path, [newick] * 3)
        text = format_nexus_tree(summary.tree("majority"), summary.taxa)
        assert "\tTranslate\n" in text and "tree majority_1 = " in text and "e+" not in text
        tree = dendropy.Tree.get(data=text, schema="nexus")
        assert max(node.edge_length or 0 for node in tree) == pytest.approx(1e12)
        for node in tree.leaf_node_iter():
            annotations = node.annotations.values_as_dict()
            assert annotations["posterior"] == annotations["prob"] and "(" not in "".join(annotations)
