import dendropy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcmcmc.errors import InputError
from mcmcmc.formats.logs.scanner import TreeScanner
from mcmcmc.formats.newick.tree import format_newick, format_newick_trees, parse_newick, quote_name
from mcmcmc.formats.newick.tree_file import read_tree
from mcmcmc.simulation.trees import draw_random_tree
from mcmcmc.spec.analysis import Distribution


def get_clade_lengths(tree):
    """Map the set of taxa below each branch of `tree` to the branch's length."""
    descendants = [{name} for name in tree.taxa] + [set() for _ in range(len(tree.parents) + 1 - len(tree.taxa))]
    for node, parent in enumerate(tree.parents):
        assert node < parent
        descendants[parent] |= descendants[node]
    return dict(zip(map(frozenset, descendants[:-1]), tree.lengths.tolist(), strict=True))


@pytest.fixture
def tree_reader(tmp_path):
    def read_content(content):
        (tmp_path / "tree").write_text(content, encoding="utf-8")
        return read_tree(tmp_path / "tree")

    return read_content


@pytest.mark.parametrize(
    "content",
    [
        "((a:1,'b c':2):3,(d:4,e:5,f:6):0);",
        "[&R] ( (a : 1e0,\r\n b c:2.0 )95/0.9:3[&x={1,2}], (d[;]:4,e:[&r=1]5,f:6)'x,y':0 )root:0.0\n",
        "#NEXUS\nbegin trees; translate 1 a, 2 'b c'; tree 'x=y' [&p=1] = [&U] ((1:1,2:2):3,(d:4,e:5,f:6):0); end;",
        "#NEXUS\nbegin taxa; taxlabels f e d 'b c' a; end; begin trees; tree t=((5:1,4:2):3,(3:4,2:5,1:6):0); end;",
    ],
)
def test_all_variants_give_same_tree(tree_reader, content):
    tree = tree_reader(content)
    assert tree.taxa == ("a", "b c", "d", "e", "f")
    assert tree.parents.tolist() == [5, 5, 6, 6, 6, 7, 7]
    assert tree.lengths.tolist() == [1, 2, 4, 5, 6, 3, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no tree"),
        ("(a:1,b:1,c:1);(a:1,b:1,c:1);", "more than one tree"),
        ("(a:1,\nb,c:1);", "line 2: the branch to 'b' has no length"),
        ("((a:1,b:1),c:1);", "the group ending in 'b' has no length"),
        ("(a:1,[\n\n]b:-0.1,c:1);", "line 3: the branch to 'b' has the length '-0.1'"),
        ("(a:1,b:nan,c:1);", "the length 'nan'"),
        ("(a:1,b:1e999,c:1);", "the length '1e999'"),
        ("(a:1,b:1 c:1);", "the length '1 c:1'"),
        ("((a:1,b:1):1,c:1;", "1 of its parentheses still open"),
        ("(a:1,b:1):1,c:1);", "not a Newick tree"),
        ("((a:1,b:1)(c:1,d:1));", "a comma, parenthesis or semicolon is missing"),
        ("(a:1,:1,c:1);", "a taxon has no name"),
        ("(a:1,b:1,\na:1);", "line 2: the name 'a' is repeated"),
        (">a\nACGT\n", "not a Newick tree"),
        pytest.param("(" * 200_000, "over the limit", id="deep"),
    ],
)
def test_error_names_cause(tree_reader, content, message):
    with pytest.raises(InputError, match=message):
        tree_reader(content)


def test_reordering_preserves_tree_and_reports_unknown_taxa():
    tree = parse_newick("((Homo_sapiens:1,Pan:2):3,Gorilla:4,Pongo:5);")
    reordered_tree = tree.reorder_taxa(["Pongo", "Homo sapiens", "Gorilla", "Pan"])
    assert reordered_tree.parents.tolist() == [5, 4, 5, 4, 5]
    assert reordered_tree.lengths.tolist() == [5, 1, 4, 2, 3]
    with pytest.raises(InputError, match=r"'Gorilla' is not a taxon of the data\. Did you mean 'gorila'"):
        tree.reorder_taxa(["Pongo", "Homo sapiens", "gorila", "Pan"])
    with pytest.raises(InputError, match="the tree lacks 'Mus'"):
        tree.reorder_taxa([*tree.taxa, "Mus"])


@pytest.mark.parametrize(
    "template",
    ["[&R] {}", "#NEXUS\nbegin trees; translate 1 a; tree STATE_0 [&lnP=-1] = [&R] {} end;"],
)
def test_annotations_are_assigned_to_nodes(tree_reader, template):
    newick = (
        "((1[&rate=1,set={2,3}]:1,[note]b:[&x=\"y;z\"]2[\n])[&height=3]95:4[&prob=0.5],\n'c d'[note]:5[&e])[&root];"
    )
    tree = tree_reader(template.format(newick))
    assert tree.lengths.tolist() == [1, 2, 5, 4]
    assert tree.annotations == {0: "rate=1,set={2,3}", 1: 'x="y;z"', 2: "e", 3: "height=3,prob=0.5", 4: "root"}
    reordered_tree = tree.reorder_taxa([tree.taxa[index] for index in (1, 2, 0)])
    assert reordered_tree.annotations == {**tree.annotations, 0: 'x="y;z"', 1: "e", 2: "rate=1,set={2,3}"}


@pytest.mark.parametrize("taxon_count", [3, 4, 60])
@pytest.mark.parametrize("is_rooted", [False, True])
@pytest.mark.parametrize("length_format", [":{:.6e}", "[&rate={{1,2}}]:{!r}", ":[&x=1]{:.8E}", " : {:.9f} [a[b]]"])
def test_compiled_scanner_agrees_with_general_parser(taxon_count, is_rooted, length_format):
    rng = np.random.default_rng(taxon_count)
    taxa = ("it's (odd); [x]", "Müller", *(f"t{index}" for index in range(2, taxon_count)))
    scanner = TreeScanner({name: index for index, name in enumerate(taxa)}, taxon_count)
    for _ in range(10):
        subtrees = [quote_name(name) for name in taxa]
        while len(subtrees) > 1:
            rng.shuffle(subtrees)
            child_count = 3 if len(subtrees) == 3 and not is_rooted else 2
            children = [subtree + length_format.format(rng.exponential(0.1)) for subtree in subtrees[:child_count]]
            subtrees[:child_count] = [f"({','.join(children)}){rng.choice(['', '0.95'])}"]
        newick = subtrees[0] + ";"
        expected, scanned = parse_newick(newick).reorder_taxa(taxa), scanner.scan_trees([newick])
        assert scanned.parents[0].tolist() == expected.parents.tolist() + ([] if is_rooted else [-1])
        # The scanner stores float32.
        actual_lengths = scanned.lengths[0, : len(expected.lengths)]
        np.testing.assert_allclose(actual_lengths, expected.lengths, rtol=np.finfo(np.float32).eps)


def test_suffixes_precede_length_and_comments_follow_it():
    text = format_newick("abcd", [4, 4, 5, 5, 5], [1, 2, 3, 4, 5], [""] * 4 + ["95%", "[&r]"], ["[&n]"], "%g")
    assert text == "(c:3,d:4,(a:1[&n],b:2)95%:5)[&r];"
    assert format_newick("abc", [3, 3, 3]) == "(a,b,c);"


def test_formatted_trees_round_trip_and_match_dendropy():
    rng = np.random.default_rng(1)
    trees = [draw_random_tree(9, Distribution("exponential", (1,)), rng) for _ in range(30)]
    parents, lengths = np.array([tree.parents for tree in trees]), np.array([tree.lengths for tree in trees])
    for tree, text in zip(trees, format_newick_trees(trees[0].taxa, parents, lengths, "%r"), strict=True):
        nodes = dendropy.Tree.get(data=text, schema="newick").nodes(lambda node: node.parent_node)
        expected = {frozenset(tip.taxon.label for tip in node.leaf_iter()): node.edge_length for node in nodes}
        assert get_clade_lengths(tree) == expected == get_clade_lengths(parse_newick(text))
    assert format_newick_trees(trees[0].taxa, parents[:0], lengths[:0]) == []


def test_deep_caterpillar_tree_round_trips():
    text = "(" * 4999 + "t0:1" + "".join(f",t{index}:1):2" for index in range(1, 5000))
    tree = parse_newick(text)
    reparsed_tree = parse_newick(format_newick(tree.taxa, tree.parents, tree.lengths)).reorder_taxa(tree.taxa)
    assert tree.parents[:5000].tolist() == [5000, *range(5000, 9999)]
    assert np.array_equal(reparsed_tree.parents, tree.parents)
    assert np.array_equal(reparsed_tree.lengths, tree.lengths)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.text(st.sampled_from([*"ab1 _'\"[]();:,=%<&\\ü猫"]), min_size=2, max_size=8).filter(str.strip))
def test_quoted_name_round_trips(name):
    text = format_newick([quote_name(name), "x", "y"], [3, 3, 3], [1, 1, 1])
    assert parse_newick(text).taxa[0] == name
    assert dendropy.Tree.get(data=text, schema="newick").taxon_namespace[0].label == name


def test_corrupted_tree_is_valid_or_rejected():
    rng = np.random.default_rng(1)
    outcomes = set()
    for _ in range(4000):
        characters = list("((a:1,'b c':2)9:3[&x],(d:4,e:5):6,f:7);")
        for position in rng.integers(len(characters), size=rng.integers(1, 4)):
            characters[position] = rng.choice([*"()[],:;'\" \n-x", "", "(("])
        try:
            tree = parse_newick("".join(characters))
        except InputError:
            outcomes.add("rejected")
        else:
            outcomes.add("read")
            assert np.all(tree.parents > np.arange(len(tree.parents)))
            assert set(tree.parents) == set(range(len(tree.taxa), len(tree.parents) + 1))
    assert outcomes == {"read", "rejected"}
