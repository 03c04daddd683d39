"""Start many ranks on an empty compile cache, interrupt them while they compile, and start them again."""

import argparse
import os
import signal
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from analysis import jobs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ranks", type=int, nargs="?", default=6, metavar="RANKS")


def main(arguments: argparse.Namespace) -> bool:
    with TemporaryDirectory() as directory:
        cold_output, warm_output = Path(directory, "cold"), Path(directory, "warm")
        options = ["--seed", 1, "--ranks", arguments.ranks]
        environment = os.environ | {"MCMCMC_CACHE_DIR": str(Path(directory, "cache"))}

        job = jobs.start_job(cold_output, *options, env=environment)
        assert any("Compiling" in line for line in job.stdout)
        start_time = time.perf_counter()
        job.send_signal(signal.SIGINT)
        jobs.wait_for_job(job, 75)
        print(f"Ctrl-C while compiling: exit 75 after {time.perf_counter() - start_time:.1f} s")

        for output_directory, expected_notice_count in ((cold_output, 1), (warm_output, 0)):
            start_time = time.perf_counter()
            output = jobs.wait_for_job(jobs.start_job(output_directory, *options, env=environment), 0)
            assert output.count("Compiling") == expected_notice_count, output
            seconds = time.perf_counter() - start_time
            print(f"{arguments.ranks} ranks on a {output_directory.name} cache: converged after {seconds:.1f} s")
        jobs.assert_identical_jobs(cold_output, warm_output)
    return True
