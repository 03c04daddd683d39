"""Tests of job scripts, run by bash with stubs for SLURM. `python -m analysis slurm-cluster` uses real SLURM."""

import os
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest

from mcmcmc import api
from mcmcmc.errors import InputError

SHELL_METACHARACTER_NAME = 'it\'s $(touch injected) `touch injected` "x"\n#SBATCH.nex'


def run_script(script, directory, exit_status):
    """Run `script` with an srun stub that returns `exit_status`. Return the arguments of srun and scontrol."""
    for name, stub_exit_status in {"srun": exit_status, "scontrol": 0}.items():
        (directory / name).write_text(f'#!/bin/sh\nprintf "%s\\0" "$@" > {name}.arguments\nexit {stub_exit_status}\n')
        (directory / name).chmod(0o755)
    slurm_variables = {"SLURM_JOB_ID": "7", "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "1"}
    environment = os.environ | slurm_variables | {"PATH": f"{directory}:{os.environ['PATH']}"}
    assert subprocess.run(["bash", "-c", script], cwd=directory, env=environment).returncode == exit_status
    return {path.stem: path.read_text().split("\0")[:-1] for path in directory.glob("*.arguments")}


@pytest.mark.parametrize("exit_status", [0, 1, 3, 75])
@pytest.mark.parametrize("is_array", [False, True])
def test_arguments_arrive_intact_and_only_an_interruption_requeues(primates, tmp_path, is_array, exit_status):
    data, output_directory = Path(shutil.copy(primates, tmp_path / SHELL_METACHARACTER_NAME)), tmp_path / "a b"
    script = api.slurm(
        [primates] * is_array + [data], output_directory, requeue=True, model="HKY{2}+G4", prior_only=True
    )
    arguments = run_script(script, tmp_path, exit_status)
    expected = [
        "run",
        str(data),
        "-o",
        str(output_directory / SHELL_METACHARACTER_NAME if is_array else output_directory),
        "--model",
        "HKY{2}+G4",
        "--prior-only",
    ]
    assert arguments["srun"][-len(expected) :] == expected
    assert arguments.get("scontrol") == (["requeue", "7_1" if is_array else "7"] if exit_status == 75 else None)
    assert not (tmp_path / "injected").exists()


def test_the_job_is_sized_to_the_analysis(primates):
    one_node_lines = api.slurm(primates, runs=2, chains=3, time_limit="2d", partition="long").splitlines()
    assert {"#SBATCH --ntasks=1", "#SBATCH --cpus-per-task=6", "#SBATCH --time=48:00:00"} <= set(one_node_lines)
    assert {"#SBATCH --signal=B:USR1@300", "#SBATCH --partition=long"} <= set(one_node_lines)
    multi_node_lines = api.slurm(primates, runs=8, chains=8, nodes=2, time_limit="10m").splitlines()
    assert {"#SBATCH --nodes=2", "#SBATCH --ntasks=32", "#SBATCH --signal=USR1@60"} <= set(multi_node_lines)


@pytest.mark.parametrize(
    "options", [{"time_limit": "60"}, {"partition": "a\nb"}, {"nodes": 99}, {"auto_stop": False}, {"heat": 0.5}]
)
def test_invalid_script_options_are_refused(primates, options):
    with pytest.raises(InputError):
        api.slurm(primates, **options)


def test_alignments_that_would_share_an_output_are_refused(primates, tmp_path):
    with pytest.raises(InputError, match="share an output"):
        api.slurm([primates, shutil.copy(primates, tmp_path)])


def test_repository_scripts_equal_the_package_templates():
    repository_scripts = {
        path.name: path.read_text() for path in (Path(__file__).parents[2] / "slurm").glob("*.sbatch")
    }
    assert len(repository_scripts) == 4
    assert repository_scripts == {path.name: path.read_text() for path in (files("mcmcmc.run") / "templates").iterdir()}
