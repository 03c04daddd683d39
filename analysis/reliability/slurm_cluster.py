"""Start a SLURM cluster of two nodes, run every job template and launcher on it, and stop it.

It needs root, and Debian's slurm-wlm, munge, libpmix-dev and openmpi-bin. The nodes are two network namespaces, joined
by a veth pair, each with its host name and /dev/shm. Nothing outside them is reached or changed.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from analysis import jobs
from analysis.paths import MCMCMC, MPIEXEC, PRIMATES, REPOSITORY
from analysis.reliability.namespaces import add_namespace_argument, rerun_in_namespaces

NODE_ADDRESSES = {"node1": "10.77.0.1", "node2": "10.77.0.2"}
TEMPLATE_DIRECTORY = REPOSITORY / "slurm"
LONG_JOB_OPTIONS = ["--model", "JC", "--seed", "1", "--runs", "2", "--chains", "2", "--precision", "0.001"]
SHORT_JOB_OPTIONS = ["--model", "JC", "--seed", "1", "--runs", "1", "--chains", "4"]
CONFIGURATION = """\
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthInfo=socket={directory}/munge.sock,cred_expire=10
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool-%n
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd-%n.pid
SlurmctldLogFile={directory}/slurmctld.txt
SlurmdLogFile={directory}/slurmd-%n.txt
TmpFS={directory}/tmp-%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1000
SlurmdParameters=config_overrides
ReturnToService=2
MinJobAge=3600
NodeName=node[1-2] CPUs=16 RealMemory=32000
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""


def run_command(*command) -> str:
    """Run `command`, assert that it succeeds, and return its standard output."""
    result = subprocess.run(list(map(str, command)), capture_output=True, output=True, timeout=300)
    assert result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
    return result.stdout.strip()


@contextmanager
def run_cluster(directory: Path) -> Iterator[list]:
    """Run the cluster, with this process as node1. Yield the command prefix that runs a program on node2."""
    (directory / "hosts").write_text(
        "127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in NODE_ADDRESSES.items())
    )
    (directory / "slurm.conf").write_text(CONFIGURATION.format(directory=directory))
    (directory / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    os.environ["SLURM_CONF"] = str(directory / "slurm.conf")
    run_command("mount", "--bind", directory / "hosts", "/etc/hosts")
    node2_process = subprocess.Popen(
        ["unshare", "--net", "--uts", "--ipc", "--mount", "sh", "-c", "echo; exec sleep inf"], stdout=subprocess.PIPE
    )
    node2_process.stdout.readline()
    node2_prefix = ["nsenter", "--target", node2_process.pid, "--net", "--uts", "--ipc", "--mount", f"--wd={directory}"]
    try:
        run_command("ip", "link", "add", "eth0", "type", "veth", "peer", "name", "eth0", "netns", node2_process.pid)
        for (name, address), node_prefix in zip(NODE_ADDRESSES.items(), ([], node2_prefix), strict=True):
            (directory / f"tmp-{name}").mkdir()
            run_command(*node_prefix, "hostname", name)
            run_command(*node_prefix, "mount", "-t", "tmpfs", "tmpfs", "/dev/shm")
            run_command(*node_prefix, "ip", "address", "add", f"{address}/24", "dev", "eth0")
            for link in ("lo", "eth0"):
                run_command(*node_prefix, "ip", "link", "set", link, "up")
        run_command("mungekey", "--create", f"--keyfile={directory}/munge.key")
        files = {"socket": "sock", "key-file": "key", "pid-file": "pid", "log-file": "txt", "seed-file": "seed"}
        run_command(
            "munged", "--force", *(f"--{option}={directory}/munge.{suffix}" for option, suffix in files.items())
        )
        run_command("slurmctld", "-c")
        run_command("slurmd")
        run_command(*node2_prefix, "slurmd")
        jobs.wait_until(lambda: run_command("sinfo", "-h", "-o", "%D %t") == "2 idle", timeout=60, poll_interval=0.5)
        yield node2_prefix
    finally:
        daemons = [int(path.read_text()) for path in directory.glob("*.pid")] + [node2_process.pid]
        jobs.send_signal(daemons, signal.SIGTERM)
        jobs.wait_for_exit(daemons)


def find_job_pids(job_id: str) -> list[int]:
    """Return the Python processes of the SLURM job `job_id`. The PID namespace contains only this cluster."""
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_in_job = f"SLURM_JOB_ID={job_id}".encode() in (process / "environ").read_bytes().split(b"\0")
            if is_in_job and (process / "exe").samefile(sys.executable):
                pids.append(int(process.name))
    return pids


def has_time_limit_signal(pid: int) -> bool:
    """Return whether SLURM's SIGUSR1 has arrived: it is pending in a stopped rank, and wakes a batch script."""
    status = Path(f"/proc/{pid}/status").read_text()
    pending = int(re.search(r"ShdPnd:\s*(\w+)", status)[1], 16)
    return bool(pending >> (signal.SIGUSR1 - 1) & 1) or "(stopped)" not in status


def wait_for_slurm_job(job_id: str) -> list[tuple[str, ...]]:
    """Wait for the job or array `job_id`, and return the restart count and the exit status of each task."""
    jobs.wait_until(lambda: not run_command("squeue", "-h", "-j", job_id), timeout=900, poll_interval=1)
    return re.findall(r"Restarts=(\d+).* ExitCode=(\d+:\d+)", run_command("scontrol", "show", "job", job_id))


def submit_job(*arguments) -> str:
    return run_command("sbatch", "--parsable", *arguments)


def check_templates_as_shipped() -> None:
    for name in ("genes.fasta", "gene1.fasta", "gene2.fasta"):
        run_command(*MCMCMC, "simulate", "--taxa", 6, "--sites", 300, "--model", "JC", "--seed", 1, "-o", name)
    for template in sorted(TEMPLATE_DIRECTORY.glob("*.sbatch")):
        shutil.rmtree("out", ignore_errors=True)
        assert set(wait_for_slurm_job(submit_job(template))) == {("0", "0:0")}
        statuses = [run_command(*MCMCMC, "status", path).split()[0] for path in Path("out").rglob("samples.h5")]
        assert statuses == ["Converged."] * (2 if template.stem == "array" else 1)
        print(f"{template.name}, as shipped: converged", flush=True)


def check_time_limits() -> None:
    """Suspend each job from its first checkpoint until SLURM's time-limit signal, so that it cannot converge first."""
    special_name = shutil.copy(PRIMATES, 'it\'s $(a) "name".nex')
    template_arguments = {
        "one-node": [special_name],
        "several-nodes": [special_name, "--nodes", 2],
        "requeue": [special_name, "--requeue"],
        "array": [special_name, PRIMATES],
    }
    job_ids, suspended = {}, []
    for template, arguments in template_arguments.items():
        Path(f"{template}.sh").write_text(
            run_command(*MCMCMC, "slurm", *arguments, *LONG_JOB_OPTIONS, "-o", template, "--time", "2m", "--ranks", 2)
        )
        job_ids[template] = submit_job(f"{template}.sh")
        # The array's last task has the job id of the array. Its first task converges undisturbed, as the reference.
        output_directory = Path(template, PRIMATES.name if template == "array" else "")
        jobs.wait_until(
            lambda output_directory=output_directory: jobs.read_saved_generation(output_directory), poll_interval=0.1
        )
        suspended.append(find_job_pids(job_ids[template]))
        jobs.send_signal(suspended[-1], signal.SIGSTOP)
    time.sleep(1)  # Lets the last SIGSTOP take effect.
    while suspended:
        signaled = jobs.wait_until(
            lambda: next((pids for pids in suspended if any(map(has_time_limit_signal, pids))), None), poll_interval=0.5
        )
        jobs.send_signal(signaled, signal.SIGCONT)
        suspended.remove(signaled)
    for template, job_id in job_ids.items():
        task_results = sorted(wait_for_slurm_job(job_id))
        if template in ("one-node", "several-nodes"):
            assert task_results == [("0", "75:0")], task_results
            assert wait_for_slurm_job(submit_job(f"{template}.sh")) == [("0", "0:0")]
        else:
            assert task_results == [("0", "0:0")] * (template == "array") + [("1", "0:0")], task_results
        jobs.assert_identical_jobs(
            Path(template, PRIMATES.name if template == "array" else ""), Path("array", special_name)
        )
        print(
            f"{template}, generated: saved at the time limit's signal, continued, converged; identical samples",
            flush=True,
        )


def check_launchers(node2_prefix: list) -> None:
    """Each launcher divides one run's chains between the two hosts."""
    remote_shell = Path("remote-shell").absolute()
    remote_shell.write_text(
        f'#!/bin/sh\nwhile [ "$1" != node2 ]; do shift; done; shift\n'
        f'exec {" ".join(map(str, node2_prefix))} sh -c "$*"\n'
    )
    remote_shell.chmod(0o755)
    srun = ["srun", "--nodes=2", "--ntasks=2"]
    launchers = {
        "srun --mpi=pmi2": [*srun, "--mpi=pmi2"],
        "srun --mpi=pmix": [*srun, "--mpi=pmix"],
        "mpiexec": [MPIEXEC, "-launcher", "ssh", "-launcher-exec", remote_shell, "-hosts", "node1,node2"],
        "Open MPI": [
            "mpirun.openmpi",
            "--allow-run-as-root",
            "--bind-to",
            "none",
            "--mca",
            "plm_rsh_agent",
            remote_shell,
            "--host",
            "node1,node2",
        ],
    }
    jobs.wait_for_job(jobs.start_job("serial", *SHORT_JOB_OPTIONS, "--ranks", 1), 0)
    for name, launcher in launchers.items():
        assert sorted(run_command(*launcher, "hostname").split()) == list(NODE_ADDRESSES)
        assert "on 2 ranks" in jobs.wait_for_job(jobs.start_job(name, *SHORT_JOB_OPTIONS, launcher=launcher), 0)
        jobs.assert_identical_jobs(name, "serial")
        job = jobs.start_job(f"{name} killed", *LONG_JOB_OPTIONS, launcher=launcher)
        jobs.wait_for_checkpoint(job, f"{name} killed")
        rank_pids = [pid for pid in jobs.find_descendants(1) if is_rank(pid)]
        jobs.send_signal(rank_pids[-1:], signal.SIGKILL)
        jobs.wait_for_job(job, None, timeout=60)
        jobs.wait_for_exit(rank_pids)
        print(f"{name} on two hosts: identical samples; a killed rank ends the job", flush=True)
    output = jobs.wait_for_job(jobs.start_job("copies", launcher=srun), 2)
    assert output.count("--mpi=pmi2") == 1 and not Path("copies").exists(), output
    print("plain srun: refused with the remedy, nothing written")


def is_rank(pid: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[: len(MCMCMC)] == MCMCMC
    return False


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_namespace_argument(parser)


def main(arguments: argparse.Namespace) -> bool:
    if os.getpid() != 1 or not (directory := arguments.namespace_directory):
        namespaces = ["--net", "--uts", "--ipc", "--mount", "--pid", "--mount-proc", "--kill-child"]
        return rerun_in_namespaces("slurm-cluster", *namespaces)
    os.chdir(directory)
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"
    try:
        with run_cluster(directory) as node2_prefix:
            check_launchers(node2_prefix)
            check_templates_as_shipped()
            check_time_limits()
    except BaseException:
        for log in sorted([*directory.glob("*.log"), *directory.glob("slurm*.txt")]):
            print(f"--- {log.name}\n{log.read_text()[-600:]}", file=sys.stderr)
        raise
    return True
