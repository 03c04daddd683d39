"""Tests of the compile cache, run in new processes on a copy of the `jit` package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mcmcmc

CALLEE = "from mcmcmc.jit import compiled\n@compiled\ndef get_value():\n    return {}\n"
CALLER = """from mcmcmc.callee import get_value
from mcmcmc.jit import entry
@entry
def call_callee() -> int:
    return get_value()
"""
SCRIPT = """from mcmcmc.caller import call_callee
from mcmcmc.jit import set_compile_listener
set_compile_listener(lambda: print("compiling"))
print(call_callee(), "loaded" if call_callee._dispatcher.stats.cache_hits else "built")
"""


@pytest.fixture
def package(tmp_path):
    source, copy = Path(mcmcmc.__file__).parent, tmp_path / "mcmcmc"
    shutil.copytree(source / "jit", copy / "jit")
    for name in ("__init__.py", "errors.py"):
        shutil.copy(source / name, copy)
    (copy / "callee.py").write_text(CALLEE.format(1))
    (copy / "caller.py").write_text(CALLER)
    return copy


def start_script(package):
    environment = {**os.environ, "MCMCMC_CACHE_DIR": str(package.parent / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.Popen(command, cwd=package.parent, env=environment, stdout=subprocess.PIPE, text=True)


def read_output_tokens(process):
    return process.communicate(timeout=120)[0].split()


def test_code_is_compiled_once_and_again_when_a_callee_changes(package):
    assert read_output_tokens(start_script(package)) == ["compiling", "1", "built"]
    assert read_output_tokens(start_script(package)) == ["1", "loaded"]
    (package / "callee.py").write_text(CALLEE.format(2))
    assert read_output_tokens(start_script(package)) == ["compiling", "2", "built"]


@pytest.mark.parametrize(
    "statement",
    [
        "import mcmcmc.callee\nget_value = mcmcmc.callee.get_value",
        "from .callee import get_value",
        "from . import callee\nget_value = callee.get_value",
        "def load():\n    pass\n\n\nif True:\n    from mcmcmc.callee import \\\n        get_value",
    ],
)
def test_every_form_of_import_is_followed(package, statement):
    (package / "caller.py").write_text(CALLER.replace("from mcmcmc.callee import get_value", statement))
    assert read_output_tokens(start_script(package)) == ["compiling", "1", "built"]
    (package / "callee.py").write_text(CALLEE.format(2))
    assert read_output_tokens(start_script(package)) == ["compiling", "2", "built"]


def test_corrupt_cache_files_are_recompiled(package):
    read_output_tokens(start_script(package))
    for pattern, corrupt in [("*.nbi", lambda content: b""), ("*.nbc", lambda content: content[:-1] + b"!")]:
        for file in (package.parent / "cache").rglob(pattern):
            file.write_bytes(corrupt(file.read_bytes()))
        assert read_output_tokens(start_script(package)) == ["compiling", "1", "built"]
    assert read_output_tokens(start_script(package)) == ["1", "loaded"]


def test_a_reinstalled_package_compiles_nothing(package):
    read_output_tokens(start_script(package))
    os.utime(package / "caller.py", (0, 0))
    assert read_output_tokens(start_script(package)) == ["1", "loaded"]


def test_only_one_of_several_processes_compiles(package):
    results = [read_output_tokens(process)[-2:] for process in [start_script(package) for _ in range(3)]]
    assert sorted(results) == [["1", "built"], ["1", "loaded"], ["1", "loaded"]]


def test_partial_files_of_a_killed_compiler_are_not_used(package):
    read_output_tokens(start_script(package))
    for file in (package.parent / "cache").rglob("*.nb?"):
        file.write_bytes(file.read_bytes()[:20])
    next((package.parent / "cache").rglob("complete")).unlink()
    assert read_output_tokens(start_script(package)) == ["compiling", "1", "built"]
