"""Other programs read the exports, and get the same values as h5py reads from the store."""

import csv
import json
import os
import re
import subprocess
from collections import Counter

import dendropy
import h5py
import numpy as np
import pytest
from job_helpers import SPECIAL_CHARACTER_NAMES, run_job, write_alignment
from posterior_helpers import get_split_lengths

from mcmcmc import api
from mcmcmc.cli import main
from mcmcmc.errors import InputError
from mcmcmc.formats.logs.reader import read_logs

TAXON_NAMES = ("Homo sapiens", "Pan_paniscus", "A-1", "d", "e", "f")
MRBAYES_TAXON_NAMES = tuple(name.replace(" ", "_") for name in TAXON_NAMES)


class Job:
    """A finished job for the taxa `names`, with its samples read directly by h5py."""

    def __init__(self, directory, names):
        self.data = write_alignment(directory / "my genes.nex", names)
        self.output = run_job(self.data, directory / "out", 400, model="GTR+I+G4")
        self.burn_in = json.loads((self.output / "summary.json").read_text())["verdict"]["burn_in"]
        with h5py.File(self.output / "samples.h5") as file:
            self.columns = list(file["columns/names"].asstr())
            self.runs = [{name: array[:] for name, array in file[f"runs/{run}"].items()} for run in range(2)]

    def get_retained(self, name):
        return [run[name][start:] for run, start in zip(self.runs, self.burn_in, strict=True)]

    def get_column(self, name):
        return [values[:, self.columns.index(name)] for values in self.get_retained("values")]

    def list_split_lengths(self, run):
        trees = zip(self.get_retained("parents")[run], self.get_retained("lengths")[run], strict=True)
        return [get_split_lengths(parents, lengths, 6) for parents, lengths in trees]

    def compute_split_frequencies(self, runs=(0, 1)):
        trees = [tree for run in runs for tree in self.list_split_lengths(run)]
        return {side: count / len(trees) for side, count in Counter(side for tree in trees for side in tree).items()}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("job"), TAXON_NAMES)


@pytest.fixture(scope="module")
def special_job(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("special"), SPECIAL_CHARACTER_NAMES)


def read_trees(path, schema="nexus"):
    return dendropy.TreeList.get(path=path, schema=schema, preserve_underscores=True, store_tree_weights=True)


def get_split_side(node, names):
    """The indices in `names` of the taxa on the side of `node`'s branch that excludes the first taxon."""
    side = frozenset(names.index(leaf.taxon.label) for leaf in node.leaf_iter())
    return frozenset(range(len(names))) - side if 0 in side else side


def get_tree_split_lengths(tree, names):
    lengths = Counter()
    for node in tree.nodes()[1:]:
        lengths[get_split_side(node, names)] += node.edge.length or 0
    return dict(lengths)


def read_table(path):
    """The header of the MrBayes table at `path`, and its rows by their first cell."""
    header, *rows = (line.split() for line in path.read_text().splitlines() if not line.startswith("[ID"))
    return header, {row[0]: dict(zip(header, row, strict=True)) for row in rows}


@pytest.mark.parametrize(("format", "suffix"), [("mrbayes", "t"), ("beast", "trees"), ("newick", "nwk")])
def test_dendropy_reads_all_trees_and_taxon_names(special_job, tmp_path, format, suffix):
    api.export(special_job.output, format, tmp_path)
    for run in range(2):
        trees = read_trees(tmp_path / f"my_genes.run{run + 1}.{suffix}", "newick" if suffix == "nwk" else "nexus")
        for tree, expected in zip(trees, special_job.list_split_lengths(run), strict=True):
            assert get_tree_split_lengths(tree, SPECIAL_CHARACTER_NAMES) == pytest.approx(expected, rel=2e-6)


def test_exported_tables_match_sump_and_sumt(job, tmp_path, program):
    export_directory, mrbayes_directory = tmp_path / "export", tmp_path / "mrbayes"
    api.export(job.output, "mrbayes", export_directory, name="x")
    for path in api.export(job.output, "mrbayes", mrbayes_directory, name="x"):
        if ".run" not in path.name:
            path.unlink()
    (mrbayes_directory / "go.nex").write_text(
        job.data.read_text().replace("'Homo sapiens'", "Homo_sapiens").replace("'", "")
        + "begin mrbayes;\nset autoclose=yes nowarnings=yes;\n"
        "sump filename=x relburnin=no burnin=0;\nsumt filename=x relburnin=no burnin=0;\nend;\n"
    )
    subprocess.run(
        [program("mb"), "go.nex"], cwd=mrbayes_directory, stdin=subprocess.DEVNULL, capture_output=True, check=True
    )

    def read_by_bipartition(directory, suffix):
        parts = read_table(directory / "x.parts")[1]
        header, rows = read_table(directory / f"x.{suffix}")
        return header, {
            parts[key.strip("length[]")]["Partition"] if suffix != "pstat" else key: row for key, row in rows.items()
        }

    # Of an even number of samples, sump takes the upper of the middle two for the median.
    median = float(read_table(export_directory / "x.pstat")[1]["TL"]["Median"])
    assert median == pytest.approx(np.median(np.concatenate(job.get_column("tree_length"))), rel=1e-6)
    moment_columns = ["Mean", "Variance"]
    frequency_columns = ["#obs", "Probability(=s)", "Stddev(s)", "Min(s)", "Max(s)", "Nruns"]
    for suffix, columns in {
        "pstat": moment_columns,
        "tstat": frequency_columns,
        "vstat": [*moment_columns, "Nruns"],
    }.items():
        (exported_header, exported_rows), (header, rows) = (
            read_by_bipartition(export_directory, suffix),
            read_by_bipartition(mrbayes_directory, suffix),
        )
        assert (exported_header, exported_rows.keys()) == (header, rows.keys())
        assert len(rows) > 3
        for key, row in rows.items():
            assert [float(exported_rows[key][column]) for column in columns] == pytest.approx(
                [float(row[column]) for column in columns], rel=1e-5
            )
    mean = float(read_table(mrbayes_directory / "x.pstat")[1]["r(A<->G)"]["Mean"])
    assert mean == pytest.approx(np.concatenate(job.get_column("rate_ag")).mean(), rel=1e-5)

    def read_weights(directory):
        return {
            frozenset(get_tree_split_lengths(tree, MRBAYES_TAXON_NAMES)): tree.weight
            for tree in read_trees(directory / "x.trprobs")
        }

    assert read_weights(export_directory) == pytest.approx(read_weights(mrbayes_directory), abs=2e-6)

    def read_annotations(directory):
        (tree,) = read_trees(directory / "x.con.tre")
        text = (directory / "x.con.tre").read_text()
        support = {
            get_split_side(node, MRBAYES_TAXON_NAMES): float(node.annotations.get_value("prob"))
            for node in tree.nodes()[1:]
        }
        return tree.label, set(re.findall(r"[&,]([a-z][^=,]+)=", text)), support

    *layout, support = read_annotations(mrbayes_directory)
    assert read_annotations(export_directory) == (*layout, pytest.approx(support))


def test_loganalyser_and_treeannotator_read_the_beast_export(job, tmp_path, program):
    api.export(job.output, "beast", tmp_path, name="x")
    options = {"cwd": tmp_path, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "check": True}
    text = subprocess.run([program("loganalyser"), "-burnin", "0", "x.run1.log"], **options).stdout
    for beast_name, column_name in {"likelihood": "log_likelihood", "gamma_shape": "gamma_shape"}.items():
        assert float(re.search(rf"^{beast_name}\s+(\S+)", text, re.M)[1]) == pytest.approx(
            job.get_column(column_name)[0].mean(), rel=1e-3
        )
    subprocess.run([program("treeannotator"), "-heights", "keep", "x.run1.trees", "mcc.tre"], **options)
    (tree,) = read_trees(tmp_path / "mcc.tre")
    support = {
        get_split_side(node, TAXON_NAMES): float(node.annotations.get_value("posterior"))
        for node in tree.internal_nodes()[1:]
    }
    assert len(support) == 4
    assert support == pytest.approx({side: job.compute_split_frequencies([0])[side] for side in support})


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_reads_the_samples_and_agrees_on_ess(job, tmp_path):
    arviz = __import__("arviz") if os.environ.get("CI") else pytest.importorskip("arviz")
    (path,) = api.export(job.output, "arviz", tmp_path, keep_burnin=True)
    data = arviz.from_netcdf(path)
    assert data.posterior["pinvar"].dims == ("chain", "draw")
    assert np.array_equal(data.posterior["pinvar"], job.get_column("pinvar"))
    assert np.array_equal(data.sample_stats["generation"], job.get_retained("generations"))
    expected = json.loads((job.output / "summary.json").read_text())["parameters"]["pinvar"]
    assert float(arviz.ess(data)["pinvar"]) == pytest.approx(expected["ess_bulk"], rel=1e-6)


def test_csv_is_exact_and_contains_no_spreadsheet_formula(special_job, tmp_path):
    samples, parameters, splits = (
        list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
        for path in api.export(special_job.output, "csv", tmp_path)
    )
    assert [float(row["pinvar"]) for row in samples if row["run"] == "2"] == special_job.get_column("pinvar")[
        1
    ].tolist()
    means = {row["parameter"]: float(row["mean"]) for row in parameters}
    assert means["freq_a"] == pytest.approx(np.concatenate(special_job.get_column("freq_a")).mean())
    assert any(SPECIAL_CHARACTER_NAMES[3] in row["taxa"] for row in splits)
    for row in splits:
        assert row["taxa"].startswith("(")
        side = get_split_side(
            dendropy.Tree.get(data=row["taxa"] + ";", schema="newick").seed_node, SPECIAL_CHARACTER_NAMES
        )
        assert float(row["probability"]) == pytest.approx(special_job.compute_split_frequencies()[side])


@pytest.mark.parametrize("format", ["mrbayes", "beast"])
def test_burn_in_is_exported_only_with_keep_burnin(job, tmp_path, monkeypatch, format):
    monkeypatch.setattr("mcmcmc.diagnostics.monitor.choose_burn_in", lambda *_: (30, 70))
    for keep_burn_in, starts in ((False, (30, 70)), (True, (0, 0))):
        logs = read_logs(api.export(job.output, format, tmp_path, keep_burnin=keep_burn_in))
        for parsed_run, stored_run, start in zip(logs.posterior.runs, job.runs, starts, strict=True):
            assert np.array_equal(parsed_run.generations, stored_run["generations"][start:])
            assert sum(len(block.parents) for block in parsed_run.trees()) == 400 - start


def test_export_replaces_only_unmodified_files_of_the_same_job(job, special_job, tmp_path):
    first_path, second_path = api.export(job.output, "newick", tmp_path)
    assert api.export(job.output / "samples.h5", "newick", tmp_path) == [first_path, second_path]
    with pytest.raises(InputError, match="--overwrite"):
        api.export(special_job.output, "newick", tmp_path)
    first_path.unlink()
    second_path.write_text("user content")
    with pytest.raises(InputError, match="--overwrite"):
        api.export(job.output, "newick", tmp_path)
    assert (first_path.exists(), second_path.read_text()) == (False, "user content")
    api.export(job.output, "newick", tmp_path, overwrite=True)
    assert second_path.read_text().startswith("(")


def test_invalid_arguments_exit_with_an_error_message(job, tmp_path, capsys):
    warmup_output = run_job(job.data, tmp_path / "early", 0)
    destination = str(tmp_path / "to")
    for arguments, message in [
        ([job.output, "--format", "mrbays", "--to", destination], "Did you mean 'mrbayes'"),
        ([job.output, "--format", "csv", "--to", destination, "--name", "../x"], "cannot begin a file's name"),
        ([job.output, "--format", "csv", "--to", job.data], "cannot write here"),
        ([warmup_output, "--format", "csv", "--to", destination], "no samples yet"),
        ([tmp_path, "--format", "csv", "--to", destination], "no run here"),
    ]:
        with pytest.raises(SystemExit, match="2"):
            main(["export", *map(str, arguments)])
        assert message in capsys.readouterr().err
    assert not os.path.exists(destination)


def test_overwrite_removes_files_of_surplus_runs(job, tmp_path):
    api.export(job.output, "newick", tmp_path / "to")
    paths = api.export(run_job(job.data, tmp_path / "one", 10, runs=1), "newick", tmp_path / "to", overwrite=True)
    assert list((tmp_path / "to").glob("*.nwk")) == paths
