import json
import subprocess

import dendropy
import numpy as np
import pytest

from mcmcmc import api
from mcmcmc.cli import main
from mcmcmc.errors import InputError


def run_diagnose(*arguments):
    """Run `mcmcmc diagnose` with `arguments`, and return its exit status."""
    with pytest.raises(SystemExit) as exit_info:
        main(["diagnose", *map(str, arguments)])
    return exit_info.value.code


def write_logs(directory, sample_counts, shift=0.0):
    """Write a BEAST log of independent draws for each of `sample_counts`, with a truncated last line.

    `shift` is added to kappa in the last run.
    """
    directory.mkdir(exist_ok=True)
    for run, sample_count in enumerate(sample_counts):
        values = np.random.default_rng(run).normal(
            (-100, 2 + shift * (run == len(sample_counts) - 1)), 0.1, (sample_count, 2)
        )
        rows = "".join(f"{10 * row}\t{likelihood}\t{kappa}\n" for row, (likelihood, kappa) in enumerate(values))
        (directory / f"{run}.log").write_text(f"# BEAST\nstate\tlikelihood\tkappa\n{rows}{10 * sample_count}\t-1")
    return sorted(directory.glob("*.log"))


def test_mrbayes_stopped_at_2000_generations_has_not_converged(tmp_path, primates, program, capsys):
    (tmp_path / "x.nex").write_text(
        primates.read_text() + "begin mrbayes;\nset autoclose=yes nowarnings=yes seed=1 swapseed=1 "
        "beagleprecision=double;\nlset nst=6 rates=invgamma;\nmcmc ngen=2000 samplefreq=10;\nsump;\nsumt;\nend;\n"
    )
    subprocess.run([program("mb"), "x.nex"], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    assert run_diagnose(*tmp_path.glob("x.nex*"), "-o", tmp_path / "out") == 3
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    failed = {criterion["name"] for criterion in summary["verdict"]["criteria"] if not criterion["passed"]}
    assert summary["status"] == "not-converged"
    assert failed >= {"psrf", "ess_bulk", "ess_tail"}
    assert {"log_likelihood", "tree_length", "rate_ac", "gamma_shape", "pinvar"} <= summary["parameters"].keys()
    assert "effective sample size of" in " ".join(capsys.readouterr().out.split())
    assert "effective sample size of" in (tmp_path / "out" / "report.html").read_text()


def test_truncated_logs_of_unequal_length_converge_only_if_they_agree(tmp_path):
    assert run_diagnose(*write_logs(tmp_path, [3000, 2000]), "-o", tmp_path / "out") == 0
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["verdict"]["samples"] == [3000, 2000]
    assert "ends in the middle" in json.loads((tmp_path / "out" / "summary.json").read_text())["notices"][0]
    diagnosis = api.diagnose(write_logs(tmp_path, [3000, 2000], shift=0.1), tmp_path / "out")
    assert diagnosis.status == "not-converged"
    assert "kappa" in " ".join(diagnosis.verdict.findings)


def test_unrelated_files_and_results_are_not_replaced(tmp_path):
    first_logs, second_logs, output = (
        write_logs(tmp_path / "a", [20]),
        write_logs(tmp_path / "b", [20]),
        tmp_path / "out",
    )
    api.diagnose(first_logs, output)
    (output / "consensus.tre").write_text("user content")
    with pytest.raises(InputError, match="--overwrite"):
        api.diagnose(second_logs, output)
    with pytest.raises(InputError, match="one of those given"):
        api.diagnose(output / "consensus.tre", output, overwrite=True)
    with pytest.raises(InputError, match="never replaced"):
        api.diagnose(second_logs, output, overwrite=True)
    (output / "consensus.tre").rename(output / "user.tre")
    api.diagnose(second_logs, output, overwrite=True)
    (output / "samples.h5").touch()
    with pytest.raises(InputError, match="contains a run of mcmcmc"):
        api.diagnose(second_logs, output, overwrite=True)


def test_bad_input_writes_nothing(tmp_path, primates):
    logs = write_logs(tmp_path, [20])
    for arguments in ([primates], [tmp_path / "absent"], [tmp_path], [*logs, "--precision", "0"]):
        assert run_diagnose(*arguments, "-o", tmp_path / "out") == 2
    assert not (tmp_path / "out").exists()
    assert run_diagnose(*logs, "-o", logs[0]) == 2


@pytest.mark.parametrize(("proportions", "status"), [((0.9, 0.9), "converged"), ((0.9, 0.5), "not-converged")])
def test_runs_must_agree_on_the_root(tmp_path, proportions, status):
    """One unrooted tree, rooted on two different branches, and written in two orders."""
    rootings = ["(a:{},(b:1,(c:1,d:1):1):1);", "((b:1,(d:1,c:1):1):1,a:{});", "((a:{},b:1):1,(c:1,d:1):1);"]
    for run, proportion in enumerate(proportions):
        generator = np.random.default_rng(run)
        choices = generator.choice(3, 3000, p=[proportion / 2, proportion / 2, 1 - proportion])
        (tmp_path / str(run)).write_text("\n".join(rootings[choice].format(generator.random()) for choice in choices))
    diagnosis = api.diagnose([tmp_path / "0", tmp_path / "1"], tmp_path / "out")
    assert diagnosis.status == status
    tree = dendropy.Tree.get(path=tmp_path / "out" / "consensus.tre", schema="nexus")
    support = float(tree.mrca(taxon_labels="bcd").annotations.get_value("prob"))
    # Four standard errors, if half of the 6,000 trees are burn-in and the probability is 0.5.
    assert tree.is_rooted and support == pytest.approx(np.mean(proportions), abs=4 * 0.5 / np.sqrt(3000))
