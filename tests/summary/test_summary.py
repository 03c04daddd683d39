"""Summary trees, clades and result files, on posteriors small enough to compute by hand."""

import csv
import json
from dataclasses import replace

import dendropy
import numpy as np
import pytest
from posterior_helpers import (
    COLUMNS,
    TAXA,
    WITH_AB,
    WITH_AC,
    InMemoryRun,
    draw_random_trees,
    get_split_lengths,
    list_internal_splits,
    list_split_sides,
    make_mixed_runs,
    make_posterior,
    make_run,
    parse_trees,
    simulate_autoregressive,
    simulate_two_state_chain,
)

from mcmcmc.errors import InputError
from mcmcmc.postprocess.model_summary import ModelSummary
from mcmcmc.postprocess.results import RESULT_FILES, write_result_files
from mcmcmc.samples import Column, Trees
from mcmcmc.summary import branches
from mcmcmc.summary.nexus import newick
from mcmcmc.summary.summary import Summary
from mcmcmc.summary.trees import TREE_KINDS

pytestmark = pytest.mark.filterwarnings("error")

# The first is the most frequent tree, but the second's splits are each in more trees: AB in 6, DE in 7.
COUNTS = {"((A,C),B,(F,(D,E)));": 4, "((A,B),C,(F,(D,E)));": 3, "((A,B),C,(D,(E,F)));": 3}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def summarize_counts(counts, taxa=TAXA, rooted=False):
    blocks = [parse_trees(text, taxa) for text, count in counts.items() for _ in range(count)]
    posterior = make_posterior([InMemoryRun(np.empty((len(blocks), 0)), blocks)], (), taxa)
    return Summary(replace(posterior, rooted=rooted), burn_in=0)


def get_clade_support(tree, taxa=TAXA):
    """Return the support by clade, as DendroPy reads it from the Newick of `tree`."""
    parsed_tree = dendropy.Tree.get(data=newick(tree, taxa), schema="newick")
    nodes = parsed_tree.internal_nodes(exclude_seed_node=True)
    return {"".join(sorted(leaf.taxon.label for leaf in node.leaf_iter())): float(node.label) for node in nodes}


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("strict", {"DEF": 1}),
        ("majority", {"DEF": 1, "DE": 0.7, "CDEF": 0.6}),
        ("map", {"DEF": 1, "DE": 0.7, "BDEF": 0.4}),
        ("mcc", {"DEF": 1, "DE": 0.7, "CDEF": 0.6}),
    ],
)
def test_summary_tree_kinds(kind, expected):
    assert get_clade_support(summarize_counts(COUNTS).tree(kind)) == expected


def test_majority_rule_excludes_frequency_one_half():
    summary = summarize_counts({WITH_AB: 5, WITH_AC: 5})
    assert get_clade_support(summary.tree("majority")) == {"DEF": 1, "EF": 1}
    assert sorted(get_clade_support(summary.tree("allcompat")).values()) == [0.5, 1, 1]


def test_credible_sets_and_top_topologies():
    summary = summarize_counts(COUNTS)
    assert [summary.topologies.credible_set(level) for level in (0.4, 0.41, 0.7, 0.95, 1)] == [1, 2, 2, 3, 3]
    assert np.array_equal(summary.read_top_topologies(5), [parse_trees(text).parents[0] for text in COUNTS])


def test_allcompat_consensus_matches_set_reference(rng):
    trees = draw_random_trees(rng, 70, 150)
    summary = Summary(make_posterior([InMemoryRun(np.empty((150, 0)), [trees])], (), map(str, range(70))), burn_in=0)
    selected = list_internal_splits(summary.tree("allcompat").parents, 70)
    sampled = [list_internal_splits(tree, 70) for tree in trees.parents]
    counts = {split: sum(split in tree for tree in sampled) for split in set().union(*sampled)}
    # Each split that was not selected must conflict with one that is at least as frequent.
    for split in counts.keys() - selected:
        assert any(
            counts[other_split] >= counts[split] and split & other_split and split - other_split and other_split - split
            for other_split in selected
        )
    for kind in ("map", "mcc"):
        assert list_internal_splits(summary.tree(kind).parents, 70) in sampled


@pytest.mark.parametrize(
    ("outgroup", "expected"),
    [
        ("F", {"ABCDE", "ABCD", "ABC", "AB"}),
        ("A", {"BCDEF", "CDEF", "DEF", "EF"}),
        ("ABC", {"ABC", "AB", "DEF", "EF"}),
        ("FE", {"EF", "ABCD", "ABC", "AB"}),
        ("ABCDE", {"ABCDE", "ABCD", "ABC", "AB"}),
    ],
)
def test_rooting_preserves_splits_and_lengths(outgroup, expected):
    text = "((A:1,B:2):3,C:4,(D:5,(E:6,F:7):8):9);"
    tree = summarize_counts({text: 3}).tree(outgroup=list(outgroup))
    assert tree.rooted and get_clade_support(tree).keys() == expected
    original = parse_trees(text)
    assert get_split_lengths(tree.parents, tree.lengths, 6) == get_split_lengths(
        original.parents[0], original.lengths[0], 6
    )


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda summary: summary.tree(outgroup=["A", "F"]), "no branch"),
        (lambda summary: summary.tree(outgroup=TAXA), "every taxon"),
        (lambda summary: summary.tree(outgroup=["G"]), "not a taxon"),
        (lambda summary: summary.tree("best"), "majority, strict"),
        (lambda summary: summary.summarize_clade(["A", "A"]), "from 2 to 4"),
        (lambda summary: summary.summarize_clade(TAXA[1:]), "from 2 to 4"),
        (lambda summary: Summary(summary.posterior, burn_in=25), "proportion of each run"),
    ],
)
def test_invalid_arguments_are_rejected(operation, message):
    with pytest.raises(InputError, match=message):
        operation(summarize_counts(COUNTS))


def test_rooted_trees_are_summarized_by_clades():
    # All three are the same unrooted tree.
    counts = {"((A,B),(C,D));": 2, "(((A,B),C),D);": 4, "(A,(B,(C,D)));": 4}
    summary = summarize_counts(counts, "ABCD", rooted=True)
    assert summary.topologies.counts.tolist() == [4, 4, 2]
    assert summary.tree().rooted and get_clade_support(summary.tree("allcompat"), "ABCD") == {"AB": 0.6, "CD": 0.6}
    assert get_clade_support(summary.tree("map"), "ABCD") == {"AB": 0.6, "ABC": 0.4}
    assert summary.summarize_clade(["B", "C", "D"]).probability == 0.4
    assert {summary.splits.format_label(row) for row in range(4)} == {"(A, B)", "(C, D)", "(A, B, C)", "(B, C, D)"}
    assert summarize_counts(counts, "ABCD").topologies.counts.tolist() == [10]
    overlapping = summarize_counts({"(((A,B),C),D);": 3, "(A,((B,C),D));": 1, "(A,((B,D),C));": 1}, "ABCD", rooted=True)
    assert get_clade_support(overlapping.tree("allcompat"), "ABCD") == {"AB": 0.6, "ABC": 0.6}
    with pytest.raises(InputError, match="their own root"):
        summary.tree(outgroup=["A"])


def test_clade_probability_and_error(rng):
    choices = [simulate_two_state_chain(rng, 20_000, 0.7, 0.9) for _ in range(4)]
    summary = Summary(make_posterior([make_run(rng, run) for run in choices]), burn_in=0)
    clade = summary.summarize_clade(["B", "A"])
    assert clade.probability == np.mean(choices) == summary.summarize_clade(list("CDEF")).probability
    # The larger of two estimates, one of them on three degrees of freedom.
    assert 0.8 < clade.error / np.sqrt(0.21 * 19 / 80_000) < 2.2
    assert summary.summarize_clade(["A", "F"]).probability == 0


def test_rogue_taxon_has_highest_instability():
    newicks = ["(((A,X),B),C,(D,(E,F)));", "((A,B),(C,X),(D,(E,F)));", "((A,B),C,(D,(E,(F,X))));"]
    scores = summarize_counts(dict(zip(newicks, (4, 3, 3), strict=True)), "ABCDEFX").instability
    assert scores[-1] > 2 * scores[:-1].max()
    assert not summarize_counts({WITH_AB: 3}).instability.any()


def test_cumulative_frequencies_asdsf_history_and_autocorrelation(rng):
    choices = np.array([simulate_two_state_chain(rng, 1000, 0.5, 0.9) for _ in range(2)])
    values = np.array([[simulate_autoregressive(rng, 1000, 0.6), np.ones(1000)] for _ in range(2)]).transpose(0, 2, 1)
    runs = [make_run(rng, run, values=columns) for run, columns in zip(choices, values, strict=True)]
    summary = Summary(make_posterior(runs), burn_in=0.2)
    row = list_split_sides(summary.splits.members).index(frozenset({2, 3, 4, 5}))

    samples, frequencies = summary.compute_cumulative_frequencies([row], point_count=4)
    assert samples.tolist() == [[400, 600, 800, 1000]] * 2
    np.testing.assert_allclose(frequencies[:, 0].T, [choices[:, 200:end].mean(axis=1) for end in samples[0]])
    # Two of the four splits are certain, and the other two deviate alike.
    samples, history = summary.compute_asdsf_history(point_count=2)
    assert history == pytest.approx([choices[:, end // 5 : end].mean(axis=1).std(ddof=1) / 2 for end in samples[0]])
    run, index, indicators = summary.subsample_split_indicators(limit=50)
    assert len(run) == 50 and index.min() == 200 and np.array_equal(indicators[:, row], choices[run, index])
    deviations = values[1, 200:, 0] - values[1, 200:, 0].mean()
    assert summary.compute_autocorrelation(0, 3)[1, 2] == pytest.approx(
        deviations[2:] @ deviations[:-2] / (deviations @ deviations)
    )
    assert np.isnan(summary.compute_autocorrelation(1, 3)).all()


def test_branch_medians_use_evenly_spaced_subsample(rng, monkeypatch):
    monkeypatch.setattr(branches, "_MAX_BUFFERED_LENGTHS", 1000)
    (run,) = make_mixed_runs(rng, 999, run_count=1)
    trees = run.blocks[0]
    trees.lengths[:, 0] = np.arange(999)
    run.blocks = [
        Trees(trees.parents[start : start + 7], trees.lengths[start : start + 7]) for start in range(0, 999, 7)
    ]
    lengths = Summary(make_posterior([run]), burn_in=0).branches
    assert (lengths.tree_counts[0], lengths.mean[0], lengths.median[0]) == (999, 499, np.median(np.arange(0, 999, 10)))


def write_and_read_results(posterior, directory, status="not-converged"):
    text = write_result_files(ModelSummary(posterior), directory, status=status)
    return text, json.loads((directory / "summary.json").read_text(), parse_constant=pytest.fail)


def test_result_files(rng, tmp_path):
    runs = make_mixed_runs(rng)
    text, record = write_and_read_results(make_posterior(runs), tmp_path, "converged")
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(RESULT_FILES)
    assert text.startswith("Converged") and record["status"] == "converged" and record["asdsf"] < 0.01
    retained_values = np.array([run.values[record["verdict"]["burn_in"][0] :, 1] for run in runs])
    length = record["parameters"]["tree_length"]
    assert length.keys() == {"mean", "median", "hpd95", "ess_bulk", "ess_tail", "psrf"}
    assert (length["mean"], length["median"]) == pytest.approx((retained_values.mean(), np.median(retained_values)))
    assert "NOT CONVERGED" not in (tmp_path / "consensus.tre").read_text()
    text, _ = write_and_read_results(make_posterior(runs), tmp_path, "interrupted")
    assert "two checks" in text and "NOT CONVERGED" in (tmp_path / "consensus.tre").read_text()


@pytest.mark.parametrize("lengths", [(0, 0), (1,), (0, 7), (2, 3), (30, 9)])
def test_few_samples_constants_and_infinities(rng, tmp_path, lengths):
    runs = [
        make_run(rng, np.arange(sample_count) % 2, values=np.tile((0, -np.inf), (sample_count, 1)))
        for sample_count in lengths
    ]
    text, record = write_and_read_results(make_posterior(runs), tmp_path)
    assert ("no estimates yet" in text) == (not any(lengths)) != (tmp_path / "consensus.tre").exists()
    if any(lengths):
        assert record["parameters"]["log_likelihood"]["mean"] == 0
        assert record["parameters"]["log_likelihood"]["psrf"] is record["parameters"]["tree_length"]["mean"] is None


@pytest.mark.parametrize("kind", sorted(TREE_KINDS.keys() - {"ccd0"}))
def test_three_taxa(kind):
    tree = summarize_counts({"(A:1,B:2,C:4);": 2}, "ABC").tree(kind, ["C"])
    assert newick(tree, "ABC") == "(C:2,(A:1,B:2)1.000:2);"


def test_discrete_parameter_level_probabilities(rng, tmp_path):
    runs = make_mixed_runs(rng, 1000)
    for run in runs:
        run.values[:] = np.column_stack((np.arange(1000) % 2, 2 * (np.arange(1000) % 4 > 0)))
    text, record = write_and_read_results(
        make_posterior(runs, (COLUMNS[0], Column("m", "discrete", ("WAG", "JTT", "LG")))), tmp_path
    )
    probabilities = {level: entry["probability"] for level, entry in record["parameters"]["m"]["probabilities"].items()}
    assert probabilities == pytest.approx({"WAG": 0.25, "JTT": 0, "LG": 0.75}, abs=0.001)
    assert "LG: 0.75" in text


def test_special_characters_in_names_are_escaped(rng, tmp_path):
    taxa = ("it's", "a b", "a_b", "x[&prob=0];", "(1,2):3", "Ørn")
    write_and_read_results(
        make_posterior(make_mixed_runs(rng, 100), (Column("=1+1"), Column('a\t"b"')), taxa), tmp_path
    )
    tree = dendropy.Tree.get(data=(tmp_path / "consensus.tre").read_text(encoding="utf-8"), schema="nexus")
    assert {leaf.taxon.label for leaf in tree.leaf_node_iter()} == set(taxa)
    rows = list(csv.reader((tmp_path / "parameters.tsv").read_text().splitlines(), delimiter="\t"))
    assert [row[0] for row in rows] == ["parameter", "'=1+1", 'a\t"b"']
