"""Splits, ASDSF and consensus trees against MrBayes' `sumt` and DendroPy, on the same files."""

import re
import subprocess
from collections import defaultdict

import dendropy
import numpy as np
import pytest
from posterior_helpers import InMemoryRun, get_split_lengths, list_internal_splits, list_split_sides, make_posterior

from mcmcmc.formats.newick.tree import parse_newick
from mcmcmc.samples import Trees
from mcmcmc.summary.nexus import format_nexus_tree
from mcmcmc.summary.summary import Summary

RUN_COUNT, SAMPLE_COUNT, BURN_IN = 3, 401, 100


@pytest.fixture(scope="module")
def mrbayes_directory(program, primates, tmp_path_factory):
    """The output of MrBayes on 70 sites, which leave much of the topology uncertain."""
    directory = tmp_path_factory.mktemp("sumt")
    matrix = dendropy.DnaCharacterMatrix.get(path=primates, schema="nexus", preserve_underscores=True)
    rows = "\n".join(f"{taxon.label} {matrix[taxon].symbols_as_string()[:70]}" for taxon in matrix)
    (directory / "in.nex").write_text(
        f"#NEXUS\nbegin data;\ndimensions ntax=12 nchar=70;\nformat datatype=dna gap=-;\nmatrix\n{rows}\n;\nend;\n"
        "begin mrbayes;\nset autoclose=yes nowarnings=yes usebeagle=no seed=1 swapseed=1;\n"
        f"mcmc nruns={RUN_COUNT} nchains=1 ngen=20000 samplefreq=50 filename=mb;\n"
        "sumt contype=allcompat outputname=allcompat;\nsumt contype=halfcompat outputname=majority;\nend;\n"
    )
    stdout = subprocess.check_output([program("mb"), "in.nex"], cwd=directory, stdin=subprocess.DEVNULL, text=True)
    (directory / "stdout.txt").write_text(stdout)
    return directory


@pytest.fixture(scope="module")
def summary(mrbayes_directory):
    runs, numbers = [], [str(number) for number in range(1, 13)]
    for run in range(1, RUN_COUNT + 1):
        text = (mrbayes_directory / f"mb.run{run}.t").read_text()
        trees = [parse_newick(newick).reorder_taxa(numbers) for newick in re.findall(r"\[&U\] (.*;)", text)]
        block = Trees(
            np.array([tree.parents for tree in trees]), np.array([tree.lengths for tree in trees], np.float32)
        )
        runs.append(InMemoryRun(np.empty((SAMPLE_COUNT, 0)), [block]))
    taxa = re.findall(r"^\s+\d+ (\w+)[,;]$", text, re.MULTILINE)
    return Summary(make_posterior(runs, (), taxa), burn_in=0.25)


def read_table(path):
    return [line.split() for line in path.read_text().splitlines()[2:]]


def read_partitions(mrbayes_directory):
    rows = read_table(mrbayes_directory / "majority.parts")
    return {number: frozenset(taxon for taxon, mark in enumerate(marks) if mark == "*") for number, marks in rows}


def read_trees(taxa, **source):
    namespace = dendropy.TaxonNamespace(taxa)
    trees = dendropy.TreeList.get(schema="nexus", taxon_namespace=namespace, preserve_underscores=True, **source)
    assert len(namespace) == len(taxa)
    return trees


def index_nodes_by_split(tree):
    """Return the nodes of `tree`, keyed by the side of their branch without the first taxon."""
    index = {taxon: number for number, taxon in enumerate(tree.taxon_namespace)}
    sides = {node: frozenset(index[leaf.taxon] for leaf in node.leaf_iter()) for node in tree if node.parent_node}
    return {frozenset(index.values()) - side if 0 in side else side: node for node, side in sides.items()}


@pytest.fixture(scope="module")
def lengths(summary):
    lengths_by_split = defaultdict(list)
    for run in summary.posterior.runs:
        (trees,) = run.trees(BURN_IN)
        for tree in zip(trees.parents, trees.lengths, strict=True):
            for side, length in get_split_lengths(*tree, 12).items():
                lengths_by_split[side].append(length)
    return lengths_by_split


def assert_same_median(actual, mrbayes, lengths):
    """For an even number of `lengths`, MrBayes takes the upper middle value, and mcmcmc the mean of both."""
    assert (actual, mrbayes) == pytest.approx((np.median(lengths), sorted(lengths)[len(lengths) // 2]), rel=1e-5)


def test_asdsf(mrbayes_directory, summary):
    stdout = re.search(
        r"Average standard deviation of split frequencies = (\S+)", (mrbayes_directory / "stdout.txt").read_text()
    )
    assert summary.burn_in == (BURN_IN,) * RUN_COUNT
    assert summary.verdict.asdsf == pytest.approx(float(stdout[1]), abs=1e-6)
    assert summary.compute_asdsf_history()[1][-1] == pytest.approx(float(stdout[1]), abs=1e-6)


def test_split_frequencies(mrbayes_directory, summary):
    actual = dict(zip(list_split_sides(summary.splits.members), summary.splits.by_run.T, strict=True))
    sides, rows = read_partitions(mrbayes_directory), read_table(mrbayes_directory / "majority.tstat")
    assert len(rows) == sum(by_run.max() >= 0.1 for by_run in actual.values()) > 12
    for number, _, *statistics, _ in rows:
        by_run = actual[sides[number]]
        expected = [by_run.mean(), by_run.std(ddof=1), by_run.min(), by_run.max()]
        assert [float(value) for value in statistics] == pytest.approx(expected, abs=1e-6)


def test_branch_lengths(mrbayes_directory, summary, lengths):
    tips = [frozenset(range(1, 12)), *(frozenset([taxon]) for taxon in range(1, 12))]
    rows = {side: row for row, side in enumerate(tips + list_split_sides(summary.splits.members))}
    sides, branches = read_partitions(mrbayes_directory), summary.branches
    for name, mean, variance, _, _, median, *_ in read_table(mrbayes_directory / "majority.vstat"):
        side = sides[re.search(r"\d+", name)[0]]
        row = rows[side]
        assert (branches.mean[row], branches.variance[row]) == pytest.approx((float(mean), float(variance)), rel=1e-5)
        assert_same_median(branches.median[row], float(median), lengths[side])


@pytest.mark.parametrize("kind", ["majority", "allcompat"])
def test_consensus_trees(mrbayes_directory, summary, lengths, kind):
    mrbayes = index_nodes_by_split(read_trees(summary.taxa, path=mrbayes_directory / f"{kind}.con.tre")[0])
    actual = index_nodes_by_split(read_trees(summary.taxa, data=format_nexus_tree(summary.tree(kind), summary.taxa))[0])
    assert actual.keys() == mrbayes.keys()
    assert (len(actual) == 21) == (kind == "allcompat")
    for side, node in mrbayes.items():
        assert_same_median(actual[side].edge.length, node.edge.length, lengths[side])
        supports = [float(annotated_node.annotations.get_value("prob")) for annotated_node in (node, actual[side])]
        assert supports[0] == pytest.approx(supports[1], abs=1e-6)


def test_topologies_and_credible_sets(mrbayes_directory, summary):
    weights = [
        float(weight) for weight in re.findall(r"\[&W (\S+)\]", (mrbayes_directory / "majority.trprobs").read_text())
    ]
    assert summary.topologies.probability == pytest.approx(weights, abs=1e-6)
    sets = re.findall(r"(\d+) % credible set contains (\d+) tree", (mrbayes_directory / "stdout.txt").read_text())
    assert len(sets) >= 4
    for level, size in sets:
        assert summary.topologies.credible_set(int(level) / 100) == int(size)


def test_strict_and_mcc_trees_match_dendropy(mrbayes_directory, summary):
    trees = read_trees(summary.taxa, path=mrbayes_directory / "mb.run1.t", tree_offset=BURN_IN)
    for run in range(2, RUN_COUNT + 1):
        trees.read(
            path=mrbayes_directory / f"mb.run{run}.t", schema="nexus", preserve_underscores=True, tree_offset=BURN_IN
        )
    expected = {"strict": trees.consensus(min_freq=1), "mcc": trees.maximum_product_of_split_support_tree()}
    for kind, tree in expected.items():
        assert list_internal_splits(summary.tree(kind).parents, 12) == {
            side for side in index_nodes_by_split(tree) if 1 < len(side) < 11
        }
