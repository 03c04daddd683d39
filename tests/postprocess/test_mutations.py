"""The mutations on a summary tree, and the collapse of branches without any."""

import sys

import dendropy
import numpy as np
import pytest
from Bio.Data.IUPACData import ambiguous_dna_values
from outbreak_helpers import write_time_tree_store

from mcmcmc import api
from mcmcmc.cli import summarize
from mcmcmc.errors import InputError
from mcmcmc.postprocess.mutations import reconstruct_mutations
from mcmcmc.store.reader import open_store
from mcmcmc.summary.trees import SummaryTree

# ((((t0, t1), t2), t3), (t4, t5)). The root's branch to (t4, t5) is its longer one.
PARENTS, AGES = [6, 6, 7, 8, 9, 9, 7, 8, 10, 10], [0] * 6 + [1, 2, 5, 1, 6]
SEQUENCES = ["NTAAGAT", "NTAAGAT", "NNAAGAT", "NCARGAC", "NCACTAC", "NCACTAC"]


def read_mutations(path):
    """Return each clade's mutations and branch length in the NEXUS file at `path`, as DendroPy reads them."""
    nodes = list(dendropy.Tree.get(path=path, schema="nexus"))[1:]
    return {
        "".join(sorted(leaf.taxon.label[1] for leaf in node.leaf_iter())): (
            ",".join(np.atleast_1d(node.annotations.get_value("mutations", ""))).strip("{}"),
            node.edge_length,
        )
        for node in nodes
    }


@pytest.mark.parametrize("partitions", [None, {"odd": {"sites": "1-7\\2"}, "even": {"sites": "2-6\\2"}}])
def test_mutations_have_alignment_coordinates_and_ignore_missing_data(tmp_path, partitions):
    write_time_tree_store(tmp_path, SEQUENCES, PARENTS, AGES, partitions=partitions)
    api.summarize(tmp_path, tree_file=tmp_path / "tree.tre")
    mutations = {clade: text for clade, (text, _) in read_mutations(tmp_path / "tree.tre").items() if text}
    assert mutations == {"01": "C2T", "012": "C7T", "45": "A4C,G5T"}


def test_collapse_removes_only_internal_branches_without_mutations(tmp_path):
    write_time_tree_store(tmp_path, SEQUENCES, PARENTS, AGES)
    result = api.summarize(tmp_path, collapse=True, tree_file=tmp_path / "tree.tre")
    tips = {str(taxon): ("", length) for taxon, length in enumerate([1, 1, 2, 6, 1, 1])}
    assert read_mutations(tmp_path / "tree.tre") == tips | {"01": ("C2T", 1), "012": ("C7T", 4), "45": ("A4C,G5T", 5)}
    assert sorted(result.tree.mutations[6:]) == [("A4C", "G5T"), ("C2T",), ("C7T",)]


def test_divergent_sequences_have_no_mutations_and_cannot_be_collapsed(tmp_path):
    write_time_tree_store(tmp_path, SEQUENCES, PARENTS, AGES, clock_rate=1)
    assert api.summarize(tmp_path).tree.mutations is None
    with pytest.raises(InputError, match="--tree majority"):
        api.summarize(tmp_path, collapse=True)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_large_tree_is_not_printed_to_a_terminal(tmp_path, monkeypatch, capsys, is_terminal):
    write_time_tree_store(tmp_path, SEQUENCES, PARENTS, AGES)
    monkeypatch.setattr(summarize, "_MAX_TERMINAL_TREE_TAXA", len(SEQUENCES) - 1)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    summarize.run_command(tmp_path, collapse=True)
    output = capsys.readouterr().out
    assert ("--to FILE" in output, "t5:1" in output) == (is_terminal, not is_terminal)


def count_changes_by_sankoff(parents, symbols):
    costs = np.zeros((len(parents) + 1, 4))
    costs[: len(symbols)] = [[0 if base in ambiguous_dna_values[cell] else 99 for base in "ACGT"] for cell in symbols]
    for node, parent in enumerate(parents):
        costs[parent] += np.minimum(costs[node], costs[node].min() + 1)
    return costs[-1].min()


def test_histories_on_polytomies_explain_the_data_with_fewest_changes(tmp_path):
    rng, taxon_count, site_count = np.random.default_rng(1), 12, 300
    cells = rng.choice(list("ACGTNRYB"), (site_count, taxon_count), p=[0.4, 0.15, 0.1, 0.05, 0.2, 0.04, 0.04, 0.02])
    cells[100:130, 3], cells[:5], cells[7] = "N", "C", cells[200]
    ladder = [12, *range(12, 23), *range(13, 23)]
    write_time_tree_store(tmp_path, list(map("".join, cells.T)), ladder)
    parents = np.array([12, 12, 12, 13, 13, 14, 14, 15, 15, 15, 15, 17, 14, 16, 16, 17, 17], np.int32)
    with open_store(tmp_path) as store:
        mutations = reconstruct_mutations(store.analysis, SummaryTree("majority", True, parents, *[np.ones(17)] * 6))

    for site, symbols in enumerate(cells, 1):
        changes = {node: text for node, texts in enumerate(mutations) for text in texts if text[1:-1] == str(site)}
        assert len(changes) == count_changes_by_sankoff(parents, symbols)
        if changes:
            states = {len(parents): changes[max(changes)][0]}
            for node in reversed(range(len(parents))):
                change = changes.get(node, states[parents[node]])
                assert change[0] == states[parents[node]]
                states[node] = change[-1]
            for taxon, symbol in enumerate(symbols):
                assert states[taxon] in (symbol, *ambiguous_dna_values[symbol])
