"""Tests of rank placement, resource limits and launcher detection."""

import itertools
import os

import pytest
from analysis_helpers import make_analysis, simulate_dna

from mcmcmc.errors import InputError
from mcmcmc.run import resources
from mcmcmc.run.launcher import choose_mpi_library, get_rank_and_size
from mcmcmc.run.placement import Host, Placement, choose_placement, estimate_rank_bytes, recommend_placement
from mcmcmc.sampler.plan import make_plan

SMALL_PLAN, LARGE_PLAN = (
    make_plan(make_analysis(simulate_dna(30, site_count, 0.3), "GTR+G4")) for site_count in (100, 40_000)
)


def make_hosts(rank_count, memory_bytes=10**12):
    return [Host("a", memory_bytes)] * rank_count


@pytest.mark.parametrize("plan", [SMALL_PLAN, LARGE_PLAN], ids=["small", "large"])
def test_every_shard_of_every_chain_is_on_exactly_one_rank(plan):
    for run_count, rank_count in itertools.product(range(1, 6), range(1, 40)):
        placement = choose_placement(plan, run_count, make_hosts(rank_count))
        assignments = placement.assign_ranks(run_count, 4)
        assigned_shards = [
            (run, chain, assignment.shard_index)
            for assignment in assignments
            for run in assignment.runs
            for chain in assignment.chains
        ]
        assert sorted(assigned_shards) == list(
            itertools.product(range(run_count), range(4), range(placement.shard_count))
        )
        assert len(assignments) <= rank_count


def test_runs_are_divided_first_and_then_chains_or_long_alignments():
    assert (
        choose_placement(SMALL_PLAN, 4, make_hosts(2))
        == choose_placement(LARGE_PLAN, 4, make_hosts(2))
        == Placement(2, 1, 1)
    )
    assert (
        choose_placement(SMALL_PLAN, 2, make_hosts(100))
        == recommend_placement(SMALL_PLAN, 2, 100)
        == Placement(2, 4, 1)
    )
    assert choose_placement(LARGE_PLAN, 2, make_hosts(8)) == Placement(2, 1, 4)
    assert recommend_placement(LARGE_PLAN, 2, 100).rank_count > 50


def test_sites_are_not_divided_between_different_toolchains():
    assert choose_placement(LARGE_PLAN, 1, [Host("a", 10**12, b"avx2"), Host("b", 10**12, b"avx512")]) == Placement(
        1, 2, 1
    )


def test_the_tightest_core_and_memory_limits_apply(tmp_path, monkeypatch):
    (tmp_path / "user" / "job").mkdir(parents=True)
    files = {"self": "0::/user/job\n", "user/job/memory.max": "max\n", "user/memory.max": "3000000\n"}
    for name, text in (files | {"user/job/cpu.max": "100000 100000\n"}).items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_PROCESS_CGROUP_FILE", tmp_path / "self")
    assert (resources.count_usable_cores(), resources.get_memory_limit()) == (1, 3_000_000)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2")
    assert resources.get_memory_limit() == 2 << 20


def test_cgroup_v1_limits_apply(tmp_path, monkeypatch):
    files = {
        "self": "5:cpu,cpuacct:/slurm/job\n4:memory:/slurm/job\n0::/\n",
        "memory/slurm/job/memory.limit_in_bytes": "9223372036854771712\n",
        "memory/slurm/memory.limit_in_bytes": "5000000\n",
        "cpu/slurm/job/cpu.cfs_quota_us": "100000\n",
        "cpu/slurm/job/cpu.cfs_period_us": "100000\n",
        "cpu/cpu.cfs_quota_us": "-1\n",
        "cpu/cpu.cfs_period_us": "100000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_PROCESS_CGROUP_FILE", tmp_path / "self")
    assert (resources.count_usable_cores(), resources.get_memory_limit()) == (1, 5_000_000)


def test_the_process_memory_limit_applies_to_each_rank():
    limit = estimate_rank_bytes(LARGE_PLAN, Placement(1, 1, 1).assign_ranks(1, 4)[0])
    host = Host("a", 10**13, process_memory=limit)
    assert choose_placement(LARGE_PLAN, 2, [host, host]).rank_count == 2
    with pytest.raises(InputError, match="ulimit"):
        choose_placement(LARGE_PLAN, 2, [host])


def test_memory_is_summed_by_host_and_decreases_with_sharding():
    run_bytes = estimate_rank_bytes(LARGE_PLAN, Placement(1, 1, 1).assign_ranks(1, 4)[0])
    assert choose_placement(LARGE_PLAN, 2, [Host("a", run_bytes), Host("b", run_bytes)]) == Placement(2, 1, 1)
    with pytest.raises(InputError, match=rf"GB of memory on a, where it may use {run_bytes / 1e9:.1f} GB"):
        choose_placement(LARGE_PLAN, 2, make_hosts(2, run_bytes))
    assignments = Placement(1, 1, 4).assign_ranks(1, 4)
    array_bytes = [
        estimate_rank_bytes(LARGE_PLAN, assignment) - estimate_rank_bytes(LARGE_PLAN, None)
        for assignment in assignments
    ]
    assert max(array_bytes) < 1.15 * (run_bytes - estimate_rank_bytes(LARGE_PLAN, None)) / 4


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}, None),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "3"}, (3, 4)),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0", "SLURM_PTY_PORT": "1"}, None),
        ({"SLURM_STEP_NUM_TASKS": "1", "SLURM_PROCID": "0", "SLURM_PTY_PORT": "1"}, None),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "1", "SLURM_TASK_PID": str(os.getpid())}, (0, 4)),
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "1", "PMI_SIZE": "2", "MPI_LOCALNRANKS": "2"}, (0, 2)),
        ({"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "0", "PMI_SIZE": "6", "PMI_RANK": "5"}, (5, 6)),
    ],
)
def test_a_launcher_is_distinguished_from_an_allocation(monkeypatch, variables, expected):
    monkeypatch.setattr("os.environ", variables)
    assert get_rank_and_size() == expected


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"OMPI_COMM_WORLD_SIZE": "2"}, "openmpi"),
        ({"PMIX_RANK": "0"}, "openmpi"),
        ({"PMI_SIZE": "2"}, None),
        ({"PMIX_RANK": "0", "MPI4PY_MPIABI": "mpich"}, "mpich"),
        ({"OMPI_COMM_WORLD_SIZE": "2", "MPI4PY_LIBMPI": "libmpi.so"}, None),
    ],
)
def test_the_mpi_library_matches_the_launcher_unless_overridden(variables, expected):
    choose_mpi_library(variables)
    assert variables.get("MPI4PY_MPIABI") == expected
