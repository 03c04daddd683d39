"""Tests of the command line: usage errors, and the commands `check`, `likelihood` and `simulate`."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer

from analysis.validation.likelihood_vs_iqtree import MODELS, compare_likelihoods
from mcmcmc import __version__, api, cli
from mcmcmc.formats.alignment.reader import read_data_file
from mcmcmc.formats.newick.tree_file import read_tree

PRIMATES = Path(__file__).parents[2] / "analysis/examples/primates.nex"


@pytest.fixture
def cli_runner(capsys, tmp_path, monkeypatch):
    """A function that runs a command in an empty directory, and returns its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exception_info:
            cli.main([str(argument) for argument in arguments])
        return exception_info.value.code, *capsys.readouterr()

    return run_command


def test_version_is_printed(cli_runner):
    assert cli_runner("--version") == (0, f"mcmcmc {__version__}\n", "")


def test_help_imports_no_slow_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "mcmcmc", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "pydantic", "rich", "scipy", "h5py", "mpi4py"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chekc"], "No such command"),
        (["check"], "Missing argument"),
        (["check", "x", "--runs", "many"], "--runs"),
        (["check", "x", "--runs", "0"], "--runs: it should be greater"),
        (["check", "x", "--model", "GTR+Y"], "--model: unknown term"),
        (["check", PRIMATES, "--no-auto-stop"], "needs a limit"),
        (["check", "x"], "x: cannot read the file"),
        (["likelihood", PRIMATES, "--tree", "y", "--model", "HKY+F+G"], "free parameters: kappa, gamma_shape"),
        (["simulate"], "either --tree FILE, or --taxa N"),
        (["simulate", "--taxa", "2"], "from 3 to"),
        (["simulate", "--taxa", "4", "--sites", "0"], "--sites must be"),
        (["simulate", "--taxa", "4", "--model", "F81+F"], "free parameters: frequencies"),
        (["simulate", "--taxa", "4", "--format", "xml"], "--format must be"),
        (["simulate", "--taxa", "4", "-o", "a", "--tree-output", "./a"], "different files"),
        (["simulate", "--taxa", "4", "-o", ".", "--overwrite"], "or a device"),
        (["simulate", "--taxa", "4", "-o", "a", "--tree-output", "absent/b"], "absent/b: cannot write"),
    ],
)
def test_invalid_input_prints_one_message_on_rank_0(cli_runner, monkeypatch, arguments, message):
    status, output, error = cli_runner(*arguments)
    assert (status, output, error.count("Error: "), os.listdir()) == (2, "", 1, [])
    assert message in error
    monkeypatch.setenv("PMI_SIZE", "2")
    monkeypatch.setenv("PMI_RANK", "1")
    assert cli_runner(*arguments)[1:] == ("", "")


def test_check_takes_all_the_options_of_run():
    commands = typer.main.get_command(cli.app).commands
    run_flags, check_flags = (
        {flag for option in commands[name].params for flag in option.opts} for name in ("run", "check")
    )
    assert run_flags <= check_flags


def test_check_shows_the_analysis_and_its_notices(cli_runner, primates):
    Path("data.nex").write_text(
        primates.read_text() + "begin mrbayes; lset nst=6; prset revmatpr=dirichlet(1,2,1,1,2,1); end;"
    )
    arguments = ["check", "data.nex", "--model", "hky+i", "--chains", "3", "-o", "out"]
    status, output, _ = cli_runner(*arguments, "--json")
    record = json.loads(output)
    assert (status, record["taxa"], record["sites"], len(record["partitions"]), record["chains"]) == (0, 12, 898, 1, 3)
    assert record["priors"]["kappa"] == "beta-prime(1,1)"
    assert sum(record["moves"].values()) == pytest.approx(1)
    text = cli_runner(*arguments)[1]
    assert all(phrase in text for phrase in ("12 taxa, 898 sites", "HKY+I", "says of rates is not used"))
    assert os.listdir() == ["data.nex"]


def test_likelihood_prints_only_the_number(cli_runner):
    Path("data").write_text(">c\nAC-\n>a b\nAA-\n>d\nNN-\n")
    Path("tree").write_text("((a_b:0.1,d:5):0.05,c:0.15);")
    decay = math.exp(-4 / 3 * 0.3)
    status, output, _ = cli_runner("likelihood", "data", "--tree", "tree", "--model", "JC")
    assert status == 0
    assert float(output) == pytest.approx(math.log((1 + 3 * decay) / 16 * (1 - decay) / 16), abs=1e-6)


def test_likelihoods_agree_with_iqtree(program, primates, tmp_path):
    program("iqtree2")
    # A stride of 3 includes every base model and every kind of rate variation.
    models = [*MODELS[::3], MODELS[-1]]
    for model, log_likelihood, iqtree_log_likelihood in compare_likelihoods(primates, tmp_path, models):
        assert log_likelihood == pytest.approx(iqtree_log_likelihood, abs=0.01), model


@pytest.mark.parametrize(
    ("name", "expected_prefix"), [("a.fa", b">t1"), ("a.phy", b"5 40"), ("a.NEX", b"#NEXUS"), ("a.nex.gz", b"\x1f\x8b")]
)
def test_simulate_writes_what_the_api_returns(cli_runner, name, expected_prefix):
    assert cli_runner("simulate", "--taxa", 5, "--sites", 40, "--seed", 7, "-o", name, "--tree-output", "tree")[0] == 0
    simulated = api.simulate(taxa=5, sites=40, seed=7)
    assert Path(name).read_bytes().startswith(expected_prefix)
    assert np.array_equal(read_data_file(name).alignment.codes, simulated.alignment.codes)
    assert sorted(read_tree(Path("tree")).lengths) == sorted(simulated.tree.lengths)


def test_simulate_keeps_a_trees_names_and_prints_its_seed(cli_runner):
    Path("tree").write_text("('a b':0.1,c:0.1,d:0.1);")
    _, output, error = cli_runner("simulate", "--tree", "tree")
    assert output.splitlines()[::2] == [">a b", ">c", ">d"]
    assert cli_runner("simulate", "--tree", "tree", "--seed", error.split()[-1].rstrip("."))[1] == output


def test_simulate_replaces_a_file_only_with_overwrite(cli_runner):
    Path("a").write_text("user content")
    assert cli_runner("simulate", "--taxa", 4, "-o", "a")[0] == 2
    assert cli_runner("simulate", "--taxa", 4, "-o", "b", "--tree-output", "a")[0] == 2
    assert (Path("a").read_text(), os.listdir()) == ("user content", ["a"])
    assert cli_runner("simulate", "--taxa", 4, "-o", "a", "--overwrite")[0] == 0
    assert read_data_file("a").alignment.site_count == 1000
