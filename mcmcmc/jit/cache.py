"""The on-disk cache of compiled machine code.

numba checks only a function's own source file, so a cached caller would keep a changed callee's old code, and numba's
index is not safe against concurrent writers. Each function therefore has its own cache directory, named by a hash of
the source files that it imports, the compiler and the CPU. One process fills the directory under a lock and then
records a checksum of its files. A directory that fails the checksum, because the writer was killed or a file is
corrupt, is emptied and filled again.
"""

import ast
import getpass
import hashlib
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

import llvmlite.binding
import numba
import platformdirs

from mcmcmc.errors import RunError

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
_CHECKSUM_FILE = "complete"
_listeners: list[Callable[[], None]] = []


def set_compile_listener(listener: Callable[[], None]) -> None:
    """Call `listener` once, at the next cache miss."""
    _listeners[:] = [listener]


@cache
def _find_cache_root() -> Path:
    """Return the first writable of $MCMCMC_CACHE_DIR, the user's cache directory and a private temporary directory."""
    for directory in (os.environ.get("MCMCMC_CACHE_DIR"), platformdirs.user_cache_dir("mcmcmc")):
        if directory and _ensure_writable(Path(directory)):
            return Path(directory)
    private_directory = Path(tempfile.gettempdir(), f"mcmcmc-{getpass.getuser()}")
    # Cached code is executed, so a directory that another user owns cannot be trusted.
    if _ensure_writable(private_directory) and private_directory.lstat().st_uid == os.getuid():
        return private_directory
    raise RunError("There is no writable directory for compiled code. Set MCMCMC_CACHE_DIR to one.")


def _ensure_writable(directory: Path) -> bool:
    """Create `directory` if necessary, and return whether it is writable."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(directory, os.W_OK)


def _list_imports(statements: Iterable[ast.AST], package: str) -> Iterator[str]:
    """Yield the absolute names imported by `statements`, nested ones included, of a module in `package`."""
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
        elif not isinstance(node, ast.expr):
            yield from _list_imports(ast.iter_child_nodes(node), package)


def _parse_through_imports(source: bytes) -> ast.Module:
    """Parse `source` up to the end of the top-level definition that contains its last import.

    Parsing the remainder would slow every start-up.
    """
    end = source.find(b"\n\n\n", max(source.rfind(b"import"), 0))
    try:
        return ast.parse(source[:end] if end >= 0 else source)
    except SyntaxError:
        return ast.parse(source)


@cache
def _scan_source_file(path: Path) -> tuple[bytes, list[Path]]:
    """Return the SHA-256 digest of the file at `path`, and the mcmcmc source files that it imports."""
    source = path.read_bytes()
    is_in_package = path.is_relative_to(_PACKAGE_DIRECTORY)
    package = ".".join(path.parent.relative_to(_PACKAGE_DIRECTORY.parent).parts) if is_in_package else path.parent.name
    names = [name.split(".") for name in _list_imports(_parse_through_imports(source).body, package)]
    stems = [_PACKAGE_DIRECTORY.joinpath(*parts[1:]) for parts in names if parts[0] == _PACKAGE_DIRECTORY.name]
    files = [file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py") if file.is_file()]
    return hashlib.sha256(source).digest(), files


@cache
def get_toolchain_id() -> bytes:
    """Identify the compiler, CPU and installation. Processes with equal identifiers run the same machine code."""
    cpu = numba.config.CPU_NAME or llvmlite.binding.get_host_cpu_name()
    features = numba.config.CPU_FEATURES or llvmlite.binding.get_host_cpu_features().flatten()
    return repr((sys.version, numba.__version__, cpu, features, numba.config.BOUNDSCHECK, _PACKAGE_DIRECTORY)).encode()


@cache
def _compute_cache_key(source_file: Path) -> str:
    """Hash the toolchain, `source_file` and every mcmcmc source file that it imports, directly or indirectly."""
    dependencies = [source_file]
    for path in dependencies:
        dependencies.extend(file for file in dict.fromkeys(_scan_source_file(path)[1]) if file not in dependencies)
    return hashlib.sha256(
        get_toolchain_id() + b"".join(_scan_source_file(path)[0] for path in dependencies)
    ).hexdigest()[:20]


def _compute_checksum(cache_directory: Path) -> bytes:
    """Return the CRC-32 of each numba index and data file under `cache_directory`."""
    paths = sorted(cache_directory.glob("*/*.nb[ic]"))
    return repr([(path.name, zlib.crc32(path.read_bytes())) for path in paths]).encode()


def _is_intact(cache_directory: Path) -> bool:
    """Return whether `cache_directory` matches its checksum. Corrupt machine code could compute wrong values."""
    try:
        return (cache_directory / _CHECKSUM_FILE).read_bytes() == _compute_checksum(cache_directory)
    except OSError:
        return False


@contextmanager
def use_cache_directory(name: str, source_file: Path) -> Iterator[None]:
    """Point numba's cache at the directory for function `name` of `source_file`, and lock it on a cache miss."""
    cache_directory = _find_cache_root() / f"{name}-{_compute_cache_key(source_file)}"
    previous_directory, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_directory)
    try:
        if not _is_intact(cache_directory):
            from filelock import FileLock

            if _listeners:
                _listeners.pop()()
            with FileLock(f"{cache_directory}.lock"):
                if not _is_intact(cache_directory):
                    if cache_directory.is_file():
                        cache_directory.unlink()
                    shutil.rmtree(cache_directory, ignore_errors=True)
                    yield
                    (cache_directory / _CHECKSUM_FILE).write_bytes(_compute_checksum(cache_directory))
                    return
        yield
    except OSError as error:
        raise RunError(
            f"Cannot cache compiled code in {_find_cache_root()}: {error.strerror or error}. Free some space "
            "there, delete that directory, or set MCMCMC_CACHE_DIR to another."
        ) from error
    finally:
        numba.config.CACHE_DIR = previous_directory
