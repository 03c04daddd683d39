"""Tests of the process-monitoring helpers in `analysis.jobs`."""

import fcntl
import subprocess
import sys

from analysis import jobs

MAIN_THREAD_EXITS_FIRST_SCRIPT = """
import ctypes, fcntl, os, sys, threading
fcntl.flock(os.open(sys.argv[1], os.O_CREAT), fcntl.LOCK_EX)
threading.Timer(0.5, os._exit, [0]).start()
ctypes.CDLL(None).pthread_exit(None)
"""


def test_wait_for_exit_waits_for_the_last_thread(tmp_path):
    with subprocess.Popen([sys.executable, "-c", MAIN_THREAD_EXITS_FIRST_SCRIPT, tmp_path / "lock"]) as process:
        jobs.wait_for_exit([process.pid])
        with (tmp_path / "lock").open() as file:
            assert fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB) is None
