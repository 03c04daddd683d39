"""Exports of time trees and partitioned analyses, as read by TreeAnnotator, MrBayes and `diagnose`."""

import csv
import json
import subprocess

import dendropy
import numpy as np
import pytest
from job_helpers import run_job, write_alignment

from mcmcmc import api
from mcmcmc.store.reader import open_store

TAXON_NAMES = tuple("abcdef")
DATES = dict(zip(TAXON_NAMES, (2000, 1999.5, 1998, "uniform(1995,1997)", 2000, 1999), strict=True))
SUBPROCESS_OPTIONS = {"stdin": subprocess.DEVNULL, "capture_output": True, "check": True}


@pytest.fixture(scope="module")
def dated_output(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dated")
    time = {"tree_prior": "skyline", "clock": "lognormal", "clock_rate": "lognormal(-3,0.3)", "dates": DATES}
    return run_job(write_alignment(directory / "x.nex", TAXON_NAMES), directory / "out", 401, time=time)


def read_columns(path, skipped_line_count=0, separator="\t"):
    header, *rows = (line.split(separator) for line in path.read_text().splitlines()[skipped_line_count:])
    return dict(zip(header, np.array(rows, float).T, strict=True))


def run_mrbayes(program, directory, data, commands):
    (directory / "go.nex").write_text(
        f"{data.replace(chr(39), '')}begin mrbayes;\nset nowarnings=yes;\n{commands}\nend;\n"
    )
    subprocess.run([program("mb"), "go.nex"], cwd=directory, **SUBPROCESS_OPTIONS)


def test_beast_trees_have_the_logged_ages_and_rates(dated_output, tmp_path):
    api.export(dated_output, "beast", tmp_path)
    log = read_columns(tmp_path / "x.run1.log", skipped_line_count=1)
    for row, tree in enumerate(dendropy.TreeList.get(path=tmp_path / "x.run1.trees", schema="nexus")):
        ages = {leaf.taxon.label: log["root_age"][row] - leaf.distance_from_root() for leaf in tree.leaf_nodes()}
        expected = {"a": 0, "b": 0.5, "c": 2, "d": log["age.d"][row], "e": 0, "f": 1}
        assert tree.is_rooted and ages == pytest.approx(expected, abs=1e-6 * log["root_age"][row])
        branches = [(node.edge.length, float(node.annotations.get_value("rate"))) for node in tree.nodes()[1:]]
        lengths, rates = np.transpose(branches)
        assert lengths @ rates / lengths.sum() == pytest.approx(log["mean_rate"][row], rel=1e-5)


def test_treeannotator_and_diagnose_agree_on_ages(dated_output, tmp_path, program):
    api.export(dated_output, "beast", tmp_path)
    subprocess.run(
        [program("treeannotator"), "-heights", "ca", "x.run1.trees", "mcc.tre"], cwd=tmp_path, **SUBPROCESS_OPTIONS
    )
    treeannotator_tree = dendropy.Tree.get(path=tmp_path / "mcc.tre", schema="nexus")
    root_age = read_columns(tmp_path / "x.run1.log", skipped_line_count=1)["root_age"]
    assert treeannotator_tree.max_distance_from_root() == pytest.approx(root_age.mean(), rel=1e-4)
    assert all(node.annotations.get_value("rate") for node in treeannotator_tree.leaf_nodes())
    diagnosis = api.diagnose(tmp_path / "x.run1.trees", tmp_path / "diagnosis")
    diagnosed_tree = dendropy.Tree.get(path=tmp_path / "diagnosis" / "consensus.tre", schema="nexus")
    assert diagnosed_tree.max_distance_from_root() == pytest.approx(
        np.median(root_age[diagnosis.verdict.burn_in[0] :]), rel=1e-5
    )


def test_sumt_reproduces_clade_probabilities_ages_and_rates(dated_output, tmp_path, program):
    api.export(dated_output, "mrbayes", tmp_path)

    def read_rows(suffix):
        lines = (tmp_path / f"x.{suffix}").read_text().splitlines()
        return [line.split() for line in lines if not line.startswith("[ID")][1:]

    def read_clade_probabilities():
        return {dict(read_rows("parts"))[row[0]]: float(row[2]) for row in read_rows("tstat")}

    exported_probabilities = read_clade_probabilities()
    commands = "sumt filename=x relburnin=no burnin=0;\nsump filename=x relburnin=no burnin=0;"
    run_mrbayes(program, tmp_path, (dated_output.parent / "x.nex").read_text(), commands)
    assert exported_probabilities and exported_probabilities == pytest.approx(read_clade_probabilities(), rel=1e-5)
    means = {row[0]: float(row[1]) for row in read_rows("vstat") + read_rows("pstat")}
    parameters = json.loads((dated_output / "summary.json").read_text())["parameters"]
    expected = [parameters[name]["mean"] for name in ("root_age", "age.d", "clock_rate")]
    assert [means["age[0]"], means["age[4]"], means["clockrate"]] == pytest.approx(expected, rel=1e-4)
    assert means["TH"] == pytest.approx(means["height[0]"], rel=1e-5)
    tip = dendropy.Tree.get(path=dated_output / "consensus.tre", schema="nexus").leaf_nodes()[0]
    low, high = np.array(tip.annotations.get_value("rate_95%_HPD"), float) / means["clockrate"]
    assert low < means[f"RelaxedBrlens_rate[{TAXON_NAMES.index(tip.taxon.label) + 1}]"] < high


def test_csv_has_node_dates_and_population_sizes(dated_output, tmp_path):
    api.export(dated_output, "csv", tmp_path)
    *_, root = csv.DictReader((tmp_path / "x.nodes.csv").read_text().splitlines())
    summary = json.loads((dated_output / "summary.json").read_text())
    assert float(root["date_median"]) == pytest.approx(summary["time"]["root_date"]["median"])
    first_row = next(csv.DictReader((tmp_path / "x.population.csv").read_text().splitlines()))
    assert float(first_row["median"]) == pytest.approx(summary["parameters"]["population_size_1"]["median"])
    assert (tmp_path / "x.population.csv").read_text() == (dated_output / "population.tsv").read_text().replace(
        "\t", ","
    )


def test_partition_column_names_match_mrbayes(tmp_path, program):
    data = write_alignment(tmp_path / "x.nex", TAXON_NAMES, site_count=60)
    partitions = {
        "one": {"sites": "1-20", "model": "HKY+G4", "link": {"branch_lengths": "first"}},
        "two": {"sites": "21-40", "model": "GTRMIX+G4", "link": {"branch_lengths": "first"}},
        "three": {"sites": "41-60", "model": "JC+I"},
    }
    output = run_job(data, tmp_path / "out", 50, model=None, partitions=partitions, linked=["gamma_shape"])
    api.export(output, "mrbayes", tmp_path, name="exported", keep_burnin=True)
    exported_columns = read_columns(tmp_path / "exported.run1.p", skipped_line_count=1)
    commands = (
        "partition p = 3: 1-20, 21-40, 41-60; set partition=p; lset applyto=(1) nst=2 rates=gamma;"
        "lset applyto=(2) nst=mixed rates=gamma; lset applyto=(3) rates=propinv; unlink statefreq=(all) brlens=(3);"
        "prset applyto=(3) statefreqpr=fixed(equal); prset applyto=(1,2) ratepr=variable;"
        "mcmc ngen=1 nchains=1 nruns=1 filename=expected;"
    )
    run_mrbayes(program, tmp_path, data.read_text(), commands)
    assert set(exported_columns) == set(read_columns(tmp_path / "expected.p", skipped_line_count=1)) - {"k_revmat{2}"}
    with open_store(output) as store:
        index, column = next((index, column) for index, column in enumerate(store.columns) if column.levels)
        levels = [int(column.levels[int(code)]) for code in store.runs[0].values[:, index]]
    assert exported_columns["gtrsubmodel{2}"].tolist() == levels
    for name, length in (("exported.run1.t", "TL{1,2}"), ("exported.tree2.run1.t", "TL{3}")):
        trees = dendropy.TreeList.get(path=tmp_path / name, schema="nexus")
        assert [tree.length() for tree in trees] == pytest.approx(exported_columns[length], rel=1e-5)
