"""Fill the disk under a running job, free it, resume, and compare the result with an undisturbed job.

A thread reads the store throughout. The disk is a small tmpfs in a private mount namespace, so the command needs root
or user namespaces.
"""

import argparse
import hashlib
import shutil
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from analysis import jobs
from analysis.reliability.namespaces import add_namespace_argument, rerun_in_namespaces

OPTIONS = ["--runs", 2, "--chains", 2, "--seed", 1, "--no-auto-stop"]
FILLER_FILE = "filler"


def fill_disk(mount_point: Path, free_bytes: int) -> None:
    """Leave only `free_bytes` free. The file grows in steps, because the job allocates and frees space meanwhile."""
    with (mount_point / FILLER_FILE).open("wb", buffering=0) as filler, suppress(OSError):
        while (excess_bytes := shutil.disk_usage(mount_point).free - free_bytes) > 0:
            filler.write(bytes(min(excess_bytes, 1 << 20)))


def poll_store(output_directory: Path, readings: list, stop_event: threading.Event) -> None:
    """Until `stop_event` is set, append to `readings` each sample array's size and digest, or the read's exception."""
    while not stop_event.wait(0.02):
        try:
            arrays = jobs.read_sample_bytes(output_directory)
            readings.append({name: (len(data), hashlib.sha256(data).digest()) for name, data in arrays.items()})
        except Exception as error:
            readings.append(error)


def assert_consistent_readings(readings: list, final_arrays: dict[str, bytes]) -> None:
    """Assert that each reading is a prefix of `final_arrays`, with one sample count that never decreases."""
    previous_proportion = 0.0
    for reading in readings:
        assert isinstance(reading, dict), reading
        for name, (size, digest) in reading.items():
            assert hashlib.sha256(final_arrays[name][:size]).digest() == digest
        (proportion,) = {size / len(final_arrays[name]) for name, (size, _) in reading.items()}
        assert proportion >= previous_proportion
        previous_proportion = proportion


def assert_clean_failure(job: subprocess.Popen, output_directory: Path, stage: str) -> None:
    """Assert that `job` exits with one message about the full disk and loses no checkpoint. Then free the disk."""
    start_time, previous_generation = time.monotonic(), jobs.read_saved_generation(output_directory)
    output = jobs.wait_for_job(job, 1, timeout=60)
    assert output.count("No space left") == 1 and "Traceback" not in output, output
    generation = jobs.read_saved_generation(output_directory)
    assert generation >= previous_generation
    (output_directory.parent / FILLER_FILE).unlink()
    print(f"Disk full {stage}: exit 1 after {time.monotonic() - start_time:.1f} s, at generation {generation:,}")


def run_with_disk_failures(mount_point: Path, output_directory: Path) -> list:
    """Fill the disk at each stage of a job, and return the options with which the job finally finished."""
    unlimited_options = [*OPTIONS, "--generations", "1e12", "--checkpoint-every", 0.05]
    for rank_count, launcher in jobs.LAUNCH_MODES:
        target_generation = jobs.read_saved_generation(output_directory) + 150_000
        job = jobs.start_job(output_directory, *unlimited_options, "--ranks", rank_count, launcher=launcher)
        jobs.wait_for_checkpoint(job, output_directory, target_generation)
        fill_disk(mount_point, free_bytes=400_000)
        stage = f"while sampling on {rank_count} rank(s){' under mpiexec' if launcher else ''}"
        assert_clean_failure(job, output_directory, stage)

    final_options = [*OPTIONS, "--generations", jobs.read_saved_generation(output_directory) + 1000]
    fill_disk(mount_point, free_bytes=600_000)
    assert_clean_failure(jobs.start_job(output_directory, *final_options), output_directory, "in the last compaction")
    jobs.wait_for_job(jobs.start_job(output_directory, *final_options), 0)
    (output_directory / "report.html").unlink()
    fill_disk(mount_point, free_bytes=100_000)
    assert_clean_failure(jobs.start_job(output_directory, *final_options), output_directory, "in the result files")
    jobs.wait_for_job(jobs.start_job(output_directory, *final_options), 0)
    return final_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_namespace_argument(parser)


def main(arguments: argparse.Namespace) -> bool:
    if not (directory := arguments.namespace_directory):
        return rerun_in_namespaces("full-disk", "--map-root-user", "--mount")
    mount_point, reference_directory = directory / "disk", directory / "undisturbed"
    mount_point.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", mount_point], check=True)
    output_directory, readings, stop_event = mount_point / "out", [], threading.Event()
    jobs.wait_for_job(jobs.start_job(output_directory, *OPTIONS, "--generations", 1000), 0)
    threading.Thread(target=poll_store, args=[output_directory, readings, stop_event]).start()
    try:
        final_options = run_with_disk_failures(mount_point, output_directory)
    finally:
        stop_event.set()
    jobs.wait_for_job(jobs.start_job(reference_directory, *final_options), 0)
    jobs.assert_identical_jobs(output_directory, reference_directory)
    jobs.assert_same_file_names(output_directory, reference_directory)
    assert_consistent_readings(readings, jobs.read_sample_bytes(reference_directory))
    print(f"Samples and checks are identical to an undisturbed job's. All {len(readings)} reads were consistent.")
    return True
