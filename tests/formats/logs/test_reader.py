"""Reading of other programs' output.

The layouts follow each program's real files, or the source code that writes them.
"""

import random
import re

import dendropy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcmcmc.errors import InputError
from mcmcmc.formats.logs import tree_log
from mcmcmc.formats.logs.columns import normalize_column_names
from mcmcmc.formats.logs.reader import read_logs

TAXA = ("ant", "bee", "cod", "dog", "eel")
TRANSLATE = "translate\n" + ",\n".join(f"  {number} {name}" for number, name in enumerate(TAXA, 1)) + ";\n"


def get_split_lengths(posterior, run=0):
    """For each tree of `run`, map each split, as `normalize_split` represents it, to its branch length."""
    split_lengths = []
    for block in posterior.runs[run].trees():
        for parents, lengths in zip(block.parents, block.lengths, strict=True):
            assert len(parents) == 2 * len(posterior.taxa) - 3 + posterior.rooted
            descendants = [{name} for name in posterior.taxa] + [set() for _ in posterior.taxa]
            for node, parent in enumerate(parents):
                assert parent > node
                descendants[parent] |= descendants[node]
            split_lengths.append({})
            for node, length in enumerate(lengths.tolist()):
                key = normalize_split(descendants[node], posterior.taxa)
                split_lengths[-1][key] = split_lengths[-1].get(key, 0) + length
    return split_lengths


def normalize_split(names, taxa):
    """Return `names` or its complement in `taxa`, whichever lacks the alphabetically first taxon."""
    return frozenset(set(taxa) - names if min(taxa) in names else names)


def write_files(directory, **texts):
    """Write each of `texts` to `directory`, with `__` in its name replaced by a dot. Return the paths."""
    for name, text in texts.items():
        (directory / name.replace("__", ".")).write_bytes(text.encode())
    return [directory / name.replace("__", ".") for name in texts]


def make_mrbayes_log(generations, shift=0.0):
    rows = "".join(
        f"{generation}\t{-100 - generation - shift:.6e}\t1.500000e+00\t{0.5 + generation / 1000:.6e}\n"
        for generation in generations
    )
    return f"[ID: 1]\nGen\tLnL\tLnPr\talpha\n{rows}"


def make_mrbayes_trees(generations, shift=0.0):
    rows = "".join(
        f"   tree gen.{generation} = [&U] ((2:1,3:1):{generation + shift},(4:1,5:1):1,1:1);\n"
        for generation in generations
    )
    return f"#NEXUS\n[ID: 1]\n[Param: tree]\nbegin trees;\n{TRANSLATE}{rows}end;\n"


def get_column(logs, name, run=0):
    return logs.posterior.runs[run].values[:, [column.name for column in logs.posterior.columns].index(name)].tolist()


@pytest.mark.parametrize(("rooted", "rooting_comment"), [(True, ""), (False, ""), (True, "[&U] ")])
@pytest.mark.parametrize("taxon_count", [3, 4, 70])
def test_random_trees_agree_with_dendropy(tmp_path, monkeypatch, taxon_count, rooted, rooting_comment):
    monkeypatch.setattr(tree_log, "_BLOCK_BYTES", 3000)
    monkeypatch.setattr(tree_log, "_MAX_MEMORY_BYTES", 5000)
    rng = random.Random(taxon_count)
    names = [f"t{number}" for number in range(taxon_count - 1)] + ["it's (odd); [x]"]
    lines = []
    for _ in range(20):
        nodes = ["'" + name.replace("'", "''") + "'" if " " in name else name for name in names]
        while len(nodes) > 1:
            rng.shuffle(nodes)
            child_count = 3 if len(nodes) == 3 and not rooted else 2
            length_format = rng.choice([":{:.6e}", "[&a={{1,2}}]:{!r}", ":[&rate=1]{:.8E}", " : {:.9f} "])
            children = ",".join(node + length_format.format(rng.expovariate(10)) for node in nodes[:child_count])
            nodes[:child_count] = [f"({children}){rng.choice(['', '0.95'])}"]
        lines.append(rooting_comment + nodes[0] + ";\n")
    posterior = read_logs(write_files(tmp_path, trees="".join(lines))).posterior
    assert posterior.rooted == (rooted and not rooting_comment)
    for line, actual in zip(lines, get_split_lengths(posterior), strict=True):
        expected = {}
        for node in dendropy.Tree.get(data=line, schema="newick").nodes()[1:]:
            key = normalize_split({leaf.taxon.label for leaf in node.leaf_iter()}, names)
            expected[key] = expected.get(key, 0) + node.edge.length
        assert actual == pytest.approx(expected, rel=1e-6)
    later_parents = np.concatenate([block.parents for block in posterior.runs[0].trees(7)])
    assert np.array_equal(later_parents, np.concatenate([block.parents for block in posterior.runs[0].trees()])[7:])


def test_runs_are_paired_by_name_and_summary_files_are_skipped(tmp_path):
    paths = write_files(
        tmp_path,
        x__run10__t=make_mrbayes_trees([0, 10], 0.5),
        x__run1__p=make_mrbayes_log([0, 10, 20]),
        x__mcmc="[ID: 1]\nGen\tSwap(1<>2)$acc\n0\tNA\n",
        x__run10__p=make_mrbayes_log([0, 10], 0.5),
        x__run1__t=make_mrbayes_trees([0, 10, 20]),
        x="#NEXUS\nbegin data; dimensions ntax=1 nchar=1; matrix a A; end;",
    )
    logs = read_logs(paths)
    assert logs.program == "MrBayes"
    assert [column.name for column in logs.posterior.columns] == [
        "log_likelihood",
        "log_prior",
        "gamma_shape",
        "tree_length",
    ]
    assert get_column(logs, "log_likelihood", 1) == [-100.5, -110.5]
    assert get_column(logs, "tree_length", 0) == [6, 16, 26]
    assert get_column(logs, "tree_length", 1) == [6.5, 16.5]
    assert logs.notices == ["Skipped, as they are not files of samples: x.mcmc, x."]


def test_translate_tables_may_differ(tmp_path):
    beast_trees = "#NEXUS\nBegin trees;\nTranslate 1 eel, 2 dog, 3 'cod', 4 bee, 5 ant;\n"
    beast_trees += "tree STATE_0 [&lnP=-1,posterior=-1] = [&R] (((4:1,3:1):7,(2:1,1:1):1):0.5,5:0.5):0.0;\nEnd;"
    posterior = read_logs(write_files(tmp_path, a=make_mrbayes_trees([7]), b=beast_trees)).posterior
    assert get_split_lengths(posterior, 0) == get_split_lengths(posterior, 1)


def test_truncation_at_any_byte_gives_no_wrong_value(tmp_path):
    beast = "# BEAST\nstate\tlikelihood\tkappa\n0\t-9.5\t0.25\n10\t-8.5\t1.2345E-4\n20\t-7.5\t1.5E-10\n"
    for text, name in [
        (make_mrbayes_log([0, 10, 20]), "gamma_shape"),
        (beast, "kappa"),
        (make_mrbayes_trees([0, 10, 20]), "tree_length"),
    ]:
        all_values = get_column(read_logs(write_files(tmp_path, file=text)), name)
        third_row_start = re.search(r"\n(20|\s*tree gen.20)", text).start() + 1
        for end in range(third_row_start, len(text)):
            for padding in ("", "\0" * 9):
                assert get_column(read_logs(write_files(tmp_path, file=text[:end] + padding)), name) in (
                    all_values[:2],
                    all_values,
                )
        assert "ends in the middle" in read_logs(write_files(tmp_path, file=text[: third_row_start + 9])).notices[0]


def test_trees_and_parameters_are_restricted_to_common_generations(tmp_path):
    logs = read_logs(
        write_files(tmp_path, a=make_mrbayes_log(range(0, 100, 10)), b=make_mrbayes_trees(range(0, 200, 30)))
    )
    assert logs.posterior.runs[0].generations.tolist() == [0, 30, 60, 90]
    assert get_column(logs, "log_likelihood") == [-100, -130, -160, -190]
    assert get_column(logs, "tree_length") == [6, 36, 66, 96]
    assert "4 that are in both" in logs.notices[0]


def test_samples_after_resume_supersede_earlier_ones(tmp_path):
    text = make_mrbayes_log([0, 10, 20, 30]) + make_mrbayes_log([20, 30, 40], 0.5).split("\n", 2)[2]
    assert get_column(read_logs(write_files(tmp_path, a=text)), "log_likelihood") == [
        -100,
        -110,
        -120.5,
        -130.5,
        -140.5,
    ]


def test_duplicate_run_is_dropped(tmp_path):
    paths = write_files(
        tmp_path, a=make_mrbayes_log([0, 10]), b=make_mrbayes_log([0, 10, 20]), c=make_mrbayes_trees([0, 10, 20])
    )
    logs = read_logs([*paths, paths[2]])
    assert [len(run.values) for run in logs.posterior.runs] == [3]


def test_revbayes_replicates_and_sampled_ancestor_are_read(tmp_path):
    tree = (
        "((ant[&index=1]:{},bee[&index=2]:1)[&index=6]:1,((cod:1)dog[&sampled_ancestor=true]:2,eel:1):1)[&index=9]:0;"
    )
    densities = "Iteration\tReplicate_ID\tPosterior\tLikelihood\tPrior"
    log = "".join(f"{row}\t{row % 2}\t-1\t{-row - 0.5}\t-1\t0.1\t{row % 3}\n" for row in range(10))
    trees = "".join(f"{row}\t{row % 2}\t-1\t-1\t-1\t{tree.format(row)}\n" for row in range(6))
    logs = read_logs(write_files(tmp_path, log=f"{densities}\tbl[1]\tk\n{log}", trees=f"{densities}\tpsi\n{trees}"))
    assert logs.program == "RevBayes"
    kinds = {column.name: column.kind for column in logs.posterior.columns}
    assert list(kinds) == ["log_posterior", "log_likelihood", "log_prior", "k", "tree_length"]
    assert kinds["k"] == "discrete"
    assert get_column(logs, "log_likelihood", 1) == [-1.5, -5.5, -9.5]
    lengths = get_split_lengths(logs.posterior, 1)[0]
    assert (lengths[frozenset({"dog"})], lengths[frozenset({"cod", "dog"})]) == (0, 2)
    assert get_column(read_logs([tmp_path / "trees"]), "tree_length", 1) == [8, 10, 12]


def test_exabayes_text_column_is_discrete(tmp_path):
    header = "[ID: 5]\nGen\tLnPr\tLnL\tTL{0,1}\tr{0}(A<->C)\talpha{0}\talpha{1}\taaModel{1}\n"
    rows = "0\t1.5\t-9.{0}\t0.5\t0.1\t0.2\t0.3\t{1}\n500\t1.5\t-8.5\t0.5\t0.1\t0.2\t0.3\tLG\n"
    trees = re.sub(r"gen\.\d+", r"\g<0>.{0,1}", make_mrbayes_trees([0, 500])).replace("1:1);", "1:1):0.0;")
    logs = read_logs(
        write_files(
            tmp_path,
            ExaBayes_parameters__x__0=header + rows.format(1, "WAG"),
            ExaBayes_parameters__x__1=header + rows.format(2, "LG"),
            ExaBayes_topologies__x__1=trees.replace("2:1", "2:2"),
            ExaBayes_topologies__x__0=trees,
            ExaBayes_info__x="anything",
        )
    )
    assert logs.program == "ExaBayes"
    assert [[source[-1] for source in sources] for sources in logs.sources] == [["0", "0"], ["1", "1"]]
    assert [column.name for column in logs.posterior.columns][2:6] == [
        "tree_length",
        "rate_ac",
        "gamma_shape{0}",
        "gamma_shape{1}",
    ]
    assert logs.posterior.columns[-1].kind == "discrete"
    assert (get_column(logs, "aaModel{1}", 0), get_column(logs, "aaModel{1}", 1)) == ([0, 1], [1, 1])


def test_beast_column_names_are_normalized():
    assert normalize_column_names(["treeLikelihood", "Tree.height", "pi(A){all}"]) == [
        "log_likelihood",
        "root_age",
        "freq_a",
    ]
    assert normalize_column_names(["likelihood", "treeLikelihood", "joint", "posterior"])[:2] == [
        "log_likelihood",
        "treeLikelihood",
    ]
    assert normalize_column_names(["joint", "posterior"]) == ["joint", "posterior"]


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "My analysis\n\n" + text.replace("\n", "\t\n\n"),
        lambda text: text.replace("\t", ","),
        lambda text: text.replace("\t", "  "),
        lambda text: re.sub(r"[^\t\n]+", r'"\g<0>"', text),
        lambda text: text.rstrip(),
    ],
)
def test_log_is_read_with_any_delimiter_and_line_ending(tmp_path, transform):
    logs = read_logs(write_files(tmp_path, log=transform(make_mrbayes_log([0, 10, 20]))))
    assert get_column(logs, "gamma_shape") == [0.5, 0.51, 0.52]
    assert (logs.posterior.taxa, list(logs.posterior.runs[0].trees())) == ((), [])


LOG, TREES = make_mrbayes_log([0, 10, 20]), make_mrbayes_trees([0, 10, 20])


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([""], "neither a file of sampled trees"),
        ([make_mrbayes_log([])], "no complete sample"),
        ([make_mrbayes_trees([])], "no complete sample"),
        ([LOG.replace(".", ",")], "line 3: LnL is '-1,000000e"),
        ([LOG.replace("10\t-1.100000e+02", "10")], "line 4: this row has 3 values"),
        ([LOG.replace("-1.000000e+02", "n/a")], "line 4: LnL is a number here, but was 'n/a'"),
        ([LOG + LOG.split("\n", 2)[2]], "several runs joined"),
        ([LOG, make_mrbayes_log([0, 10], 1).replace("alpha", "kappa")], "alpha is in only one"),
        ([LOG, make_mrbayes_log([0, 10], 1), TREES], "have 2 runs and the tree files"),
        ([LOG, make_mrbayes_trees([5, 15])], "no generation in common"),
        ([TREES, TREES.replace("eel", "elk")], "'elk' is in only one"),
        ([TREES.replace("3:1):10", "9:1):10")], "line 12: the tree has a taxon that is in neither"),
        ([TREES.replace("3:1):10", "2:1):10")], "a taxon twice"),
        ([TREES.replace("(4:1,5:1):1", "4:1,5:1")], "more than two children"),
        ([TREES.replace("4:1", "4:x")], "not a number"),
        ([TREES.replace("((", "(" * 100_000)], "not valid Newick"),
        ([TREES.replace("&U", "&W 0.5")], "weighted summary"),
        ([TREES.replace("1:1);", "1", 1)], "line 11: this line is not one complete tree"),
    ],
)
def test_error_names_cause(tmp_path, texts, message):
    with pytest.raises(InputError, match=message):
        read_logs(write_files(tmp_path, **{f"file{number}": text for number, text in enumerate(texts)}))


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([LOG, TREES, "((a,b),(c,d));\n" * 2]), st.data())
def test_corrupted_file_is_valid_or_rejected(tmp_path_factory, text, data):
    start = data.draw(st.integers(0, len(text)))
    text = (
        text[:start]
        + data.draw(st.text("()[],:;'\"\n\t\0 1e-.", max_size=4))
        + text[start + data.draw(st.integers(0, 3)) :]
    )
    try:
        posterior = read_logs(write_files(tmp_path_factory.mktemp("damaged"), file=text)).posterior
    except InputError:
        return
    assert len(get_split_lengths(posterior)) == (len(posterior.runs[0].values) if posterior.taxa else 0)


def get_column_names(logs):
    return [column.name for column in logs.posterior.columns]


@pytest.mark.parametrize("counters", ["iter\ttime\ttopo", "#iter\ttime\ttopo", "#cycle\t#treegen\ttime"])
def test_phylobayes_chain_is_read_without_its_timings(tmp_path, counters):
    rows = "".join(f"{cycle}\t0.{cycle}\t4{cycle}\t-9{cycle}.5\t2.{cycle}\t0.7{cycle}\n" for cycle in range(3))
    tree = "(ant:1,bee:1,(cod:1,dog:1):1);\n"
    trace = f"{counters}\tloglik\tlength\talpha\n{rows}"
    paths = write_files(tmp_path, a__trace=trace, a__treelist=3 * tree, a__param=f"CAT\n{tree}7\n", a__run="0\n")
    logs = read_logs(paths)
    assert logs.program == "PhyloBayes" and len(get_split_lengths(logs.posterior)) == 3
    assert get_column_names(logs) == ["log_likelihood", "tree_length", "gamma_shape"]
    assert get_column(logs, "log_likelihood") == [-90.5, -91.5, -92.5]


@pytest.mark.parametrize(
    ("cells", "expected_count"),
    [
        (["1.0", "2.513", "2.61", "2.7345"], 4),
        (["1.0", "2.5131", "2.6102", "2.7"], 3),
        (["3", "3", "4", "5"], 4),
        (["31", "35", "42", "5"], 3),
        (["0.25", "0.125", "0.5", "1.5E-10"], 4),
        (["0.25", "0.125", "1.25E-4", "0.375"], 4),
        (["0.25", "0.125", "1.25E-4", "1.375"], 3),
        (["HKY", "GTR", "HKY", "HKY"], 4),
        (["HKY", "GTR", "HKY", "HK"], 3),
    ],
)
def test_last_row_without_newline_is_kept_unless_truncated(tmp_path, cells, expected_count):
    rows = "".join(f"\n{index}\t-{index}.5\t{cell}" for index, cell in enumerate(cells))
    logs = read_logs(write_files(tmp_path, log=f"state\tlikelihood\tlast{rows}"))
    assert len(get_column(logs, "last")) == expected_count
    assert any("ends in the middle" in notice for notice in logs.notices) == (expected_count == 3)


@pytest.mark.parametrize("name", ["ExaBayes_parameterStatistics.x", "statistics.txt"])
def test_exabayes_summary_table_is_skipped(tmp_path, name):
    texts = {"ExaBayes_parameters.x.0": make_mrbayes_log([0, 10]), name: "paramName\tmean\tsd\nalpha{0}\t0.5\t0.1\n"}
    logs = read_logs(write_files(tmp_path, **texts))
    assert len(logs.sources) == 1 and name in logs.notices[0]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Gen\tLnL\t\t\talpha", "{}\t-5.5\t7\t8\t0.25"),
        ("Gen\tLnL\t\t\talpha", "{}\t-5.5\t\t\t0.25"),
        ("Gen\tLnL\t\t\talpha", "{}\t-5.5\t0.25"),
        ("Gen\tLnL\talpha\t\t", "{}\t-5.5\t0.25\t7\t8"),
        ("Gen\tLnL\talpha\t\t", "{}\t-5.5\t0.25"),
        ("Gen\tLnL\talpha_symdir\talpha", "{}\t-5.5\t0.25"),
    ],
)
def test_empty_headings_are_ignored(tmp_path, header, row):
    logs = read_logs(write_files(tmp_path, a__p=f"{header}\n{row.format(0)}\n{row.format(10)}\n"))
    assert get_column_names(logs) == ["log_likelihood", "gamma_shape"]
    assert logs.posterior.runs[0].values.tolist() == [[-5.5, 0.25]] * 2


def test_revbayes_branch_vectors_are_omitted(tmp_path):
    names = ["branch_rate_multiplier[1]", "branchRates[2]", "br_rate[3]", "er[1]", "branch_sd", "branching_times[1]"]
    logs = read_logs(write_files(tmp_path, log="\t".join(["Iteration", *names]) + "\n0" + "\t0.5" * len(names) + "\n"))
    assert get_column_names(logs) == names[3:]


@pytest.mark.parametrize("base_degree", [2, 3])
def test_trees_whose_tips_vary_are_pruned_as_by_dendropy(tmp_path, base_degree):
    rng, newicks = random.Random(base_degree), []
    for _ in range(40):
        subtrees = [*TAXA, *rng.sample(["fossil1", "fossil2", "fossil3", "fossil4"], rng.randrange(4))]
        subtrees = [f"{name}[&index=1]:{rng.randint(1, 9)}" for name in subtrees]
        while len(subtrees) > base_degree:
            rng.shuffle(subtrees)
            subtrees.append(f"({subtrees.pop()},{subtrees.pop()}):{rng.randint(1, 9)}")
        newicks.append(f"({','.join(subtrees)});\n")
    logs = read_logs(write_files(tmp_path, a="".join(newicks[:20]), b="".join(newicks[20:])))
    assert sorted(logs.posterior.taxa) == list(TAXA) and logs.posterior.rooted == (base_degree == 2)
    assert "5 taxa" in logs.notices[0] and "fossil4" in logs.notices[0]
    for newick, actual in zip(
        newicks, get_split_lengths(logs.posterior, 0) + get_split_lengths(logs.posterior, 1), strict=True
    ):
        tree, expected = dendropy.Tree.get(data=newick, schema="newick", rooting="force-rooted"), {}
        tree.retain_taxa_with_labels(TAXA)
        for node in tree.preorder_node_iter(lambda node: node.parent_node is not None):
            key = normalize_split({leaf.taxon.label for leaf in node.leaf_iter()}, TAXA)
            expected[key] = expected.get(key, 0) + node.edge_length
        assert actual == expected


def test_translated_trees_that_lack_a_taxon_are_pruned(tmp_path):
    logs = read_logs(write_files(tmp_path, a=make_mrbayes_trees([0, 10]).replace("(2:1,3:1):10.0", "2:11")))
    assert logs.posterior.taxa == ("ant", "bee", "dog", "eel")
    assert [tree[frozenset(["bee"])] for tree in get_split_lengths(logs.posterior)] == [1, 11]


def test_trees_that_share_too_few_taxa_are_rejected(tmp_path):
    with pytest.raises(InputError, match="only 2 taxa are in every tree"):
        read_logs(write_files(tmp_path, a="(a,b,(c,d));\n(a,b,(e,f));\n"))
