"""Kill a job repeatedly with SIGKILL, resume it on one or two ranks, and compare it with an undisturbed job.

With one run, two ranks divide its three chains. With two runs, they take one each. A checkpoint is written every 20 ms,
so that many kills interrupt a checkpoint or a compaction.
"""

import argparse
import random
import signal
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from analysis import jobs

PHASES = ["sampling"] * 7 + ["starting"] + ["stopping"] * 2
"""When the job is killed, with repeats as weights."""


def describe_temporary_file(path: Path) -> str:
    target_name = path.name.split(".")[1:-2]
    return "a compaction" if target_name == ["samples", "h5"] else "a segment" if "h5" in target_name else "results"


def start_and_kill_job(output_directory: Path, options: list, rng: random.Random) -> list[str]:
    """Return labels that describe the kill and the partly written files that it left."""
    previous_generation = jobs.read_saved_generation(output_directory)
    rank_count, launcher = rng.choice(jobs.LAUNCH_MODES)
    options = [*options, "--generations", "1e12", "--checkpoint-every", 0.02, "--ranks", rank_count]
    job = jobs.start_job(output_directory, *options, launcher=launcher)
    phase, target = rng.choice(PHASES), rng.choice(["one rank", "all"])
    if phase != "starting":
        jobs.wait_for_checkpoint(job, output_directory, after=previous_generation)
    if phase == "stopping":
        jobs.send_signal(jobs.find_rank_pids(job), signal.SIGUSR1)
    time.sleep(rng.uniform(0, 1.0 if phase == "starting" else 0.4))
    job_pids = [job.pid, *jobs.find_descendants(job.pid)]
    jobs.send_signal(job_pids if target == "all" else [rng.choice(jobs.find_rank_pids(job))], signal.SIGKILL)
    jobs.wait_for_job(job, None, timeout=30)
    jobs.wait_for_exit(job_pids)
    assert jobs.read_saved_generation(output_directory) >= previous_generation
    return [
        f"on {rank_count} rank(s)",
        f"of {target}",
        f"while {phase}",
        *(f"leaving {describe_temporary_file(path)} partly written" for path in output_directory.glob(".*.tmp")),
    ]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1)


def main(arguments: argparse.Namespace) -> bool:
    options = ["--runs", arguments.runs, "--chains", 3, "--seed", arguments.seed, "--no-auto-stop"]
    rng, label_counts = random.Random(arguments.seed), Counter()
    with TemporaryDirectory() as directory:
        output_directory, reference_directory = Path(directory, "killed"), Path(directory, "undisturbed")
        for _ in range(arguments.kills):
            label_counts.update(start_and_kill_job(output_directory, options, rng))
        generation_count = jobs.read_saved_generation(output_directory) + 100_000
        options += ["--generations", generation_count]
        jobs.wait_for_job(jobs.start_job(output_directory, *options, "--ranks", 2), 0)
        jobs.wait_for_job(jobs.start_job(reference_directory, *options, "--ranks", 1), 0)
        jobs.assert_identical_jobs(output_directory, reference_directory)
        jobs.assert_same_file_names(output_directory, reference_directory)
    for label, count in sorted(label_counts.items()):
        print(f"{count:4} {label}")
    print(f"After {arguments.kills} kills and {generation_count:,} generations, samples and checks are identical.")
    return True
