"""The `summarize` command and function, on a real store."""

import json
import shutil

import dendropy
import pytest
from posterior_helpers import list_internal_splits

from mcmcmc import api
from mcmcmc.cli import main
from mcmcmc.errors import InputError
from mcmcmc.store.reader import open_store


@pytest.fixture(scope="module")
def alignment(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "five.fasta"
    rows = {"A_a": "AAAAACGT", "B,b": "AAAAACGA", "C": "CCAAACGT", "D": "CCGGACTT", "E": "CCGGTCGT"}
    path.write_text("".join(f">{name}\n{row}\n" for name, row in rows.items()))
    return path


@pytest.fixture(scope="module")
def output_directory(alignment):
    api.run(alignment, alignment.parent / "out", model="JC", seed=1, ranks=1, precision=0.05, quiet=True)
    return alignment.parent / "out"


@pytest.fixture
def summarize_command(capsys):
    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(["summarize", *map(str, arguments)])
        return exit_info.value.code, *capsys.readouterr()

    return run_command


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_store_alone_reproduces_summary_json(output_directory, tmp_path, summarize_command):
    shutil.copy(output_directory / "samples.h5", tmp_path)
    original_files = read_directory(tmp_path)
    status, stdout, _ = summarize_command(tmp_path, "--json")
    stored = json.loads((output_directory / "summary.json").read_text())
    assert status == 0 and {key: json.loads(stdout)[key] for key in stored} == stored
    assert read_directory(tmp_path) == original_files


def test_clade_and_outgroup_options(output_directory, tmp_path, summarize_command):
    tree_path = tmp_path / "rooted.tre"
    options = ["--clade", "D, E", "--clade", 'A a,"B,b"', "--outgroup", "E", "--tree", "mcc", "--burnin", "0"]
    status, stdout, _ = summarize_command(output_directory, *options, "--to", tree_path)
    with open_store(output_directory) as store:
        trees = [
            list_internal_splits(parents, 5)
            for run in store.posterior.runs
            for block in run.trees()
            for parents in block.parents
        ]
    for label, side in (("D, E", {3, 4}), ("A_a, B,b", {2, 3, 4})):
        assert f"({label}): probability {sum(side in tree for tree in trees) / len(trees):.4f}, standard" in stdout
    tree = dendropy.Tree.get(path=tree_path, schema="nexus")
    assert status == 0 and tree.is_rooted
    assert [child.taxon and child.taxon.label for child in tree.seed_node.child_nodes()] == ["E", None]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--clade", "D,Z"], "not a taxon"),
        (["--clade", ""], "from 2 to 3"),
        (["--outgroup", "A_a,E"], "no branch"),
        (["--tree", "best"], "Choose from"),
        (["--burnin", "1000"], "proportion of each run"),
        (["--burnin", "nan"], "proportion of each run"),
        (["--to", "consensus.tre"], "--overwrite"),
        (["--to", "samples.h5", "--overwrite"], "over a store"),
        (["--to", "absent/tree.tre"], "cannot be written"),
    ],
)
def test_invalid_options_are_rejected_without_writing(
    output_directory, summarize_command, monkeypatch, options, message
):
    monkeypatch.chdir(output_directory)
    original_files = read_directory(output_directory)
    status, stdout, stderr = summarize_command(output_directory, *options)
    assert (status, stdout) == (2, "") and message in stderr
    assert read_directory(output_directory) == original_files


def test_job_in_warmup_has_no_estimates(alignment, tmp_path, summarize_command):
    api.run(alignment, tmp_path, model="JC", seed=1, ranks=1, generations=10, quiet=True)
    status, stdout, _ = summarize_command(tmp_path, "--clade", "D,E")
    assert status == 3 and "no estimates yet" in stdout


def test_api_summarize(output_directory):
    result = api.summarize(output_directory, outgroup="A_a", clades=[["D", "E"]])
    assert result.verdict.converged and result.tree.rooted
    assert result.clades[0].probability in result.tree.support
    with pytest.raises(InputError, match="list of taxa"):
        api.summarize(output_directory, clades=["D", "E"])
