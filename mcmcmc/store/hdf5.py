"""HDF5 files that are written once, atomically, with a checksum on every dataset.

The HDF5 1.10 layout checksums its own metadata. Its Fletcher filter accepts a zeroed chunk, and variable-length strings
are not checked at all, so datasets have a CRC-32 and strings have a fixed length.
"""

import io
import math
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import DTypeLike

from mcmcmc.errors import InputError
from mcmcmc.files import replace_atomically

_BLOCK_BYTES = 4 << 20


class _DeferredErrorFile(io.FileIO):
    """A file that records a write error instead of raising it. After one, HDF5 cannot close the file, and crashes."""

    deferred_error: OSError | None = None

    def write(self, data: Any) -> int:
        remaining = memoryview(data).cast("B")
        size = len(remaining)
        try:
            while remaining and not self.deferred_error:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.deferred_error = error.with_traceback(None)
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.deferred_error = self.deferred_error or error
            return 0


@contextmanager
def create_hdf5_file(path: Path) -> Iterator[h5py.File]:
    """Yield an empty HDF5 file, which replaces `path` only after it is completely written to disk."""
    with replace_atomically(path) as temporary, _DeferredErrorFile(temporary, "w+") as output:
        with h5py.File(output, "w", libver=("v110", "v110")) as file:
            yield file
        if output.deferred_error:
            raise output.deferred_error


def encode_text(text: str | Iterable[str]) -> np.ndarray:
    """Return one string or several as a fixed-length UTF-8 array."""
    encoded = np.char.encode(text if isinstance(text, str) else list(text), "utf-8", "backslashreplace")
    return encoded.astype(h5py.string_dtype("utf-8", max(encoded.itemsize, 1)))


def write_array(group: h5py.Group, name: str, array: np.ndarray) -> None:
    """Write `array` and its checksum as the dataset `name` of `group`."""
    group.create_dataset(name, data=array).attrs["crc32"] = np.uint32(zlib.crc32(array.tobytes()))


def write_rows(
    group: h5py.Group, name: str, shape: tuple[int, ...], dtype: DTypeLike, blocks: Iterable[np.ndarray]
) -> None:
    """Write the dataset `name` of `group`, with this `shape` and `dtype`, from consecutive `blocks` of its rows."""
    dataset = group.create_dataset(name, shape, dtype)
    row = checksum = 0
    for block in blocks:
        block = np.ascontiguousarray(block, dtype)
        dataset[row : row + len(block)] = block
        row, checksum = row + len(block), zlib.crc32(block.data, checksum)
    dataset.attrs["crc32"] = np.uint32(checksum)


class CheckedFile:
    """An open HDF5 file whose datasets are verified before any of their data is returned.

    Corruption raises an `InputError` whose message ends with `recovery_advice`.
    """

    def __init__(self, path: Path, recovery_advice: str) -> None:
        self.path, self._recovery_advice = path, recovery_advice
        self._verified_datasets: set[str] = set()
        with self.translate_read_errors():
            self.file = h5py.File(path, "r", locking=False)

    def make_corruption_error(self, cause: str) -> InputError:
        return InputError(f"the file is damaged ({cause}). {self._recovery_advice}", self.path)

    @contextmanager
    def translate_read_errors(self) -> Iterator[None]:
        """Convert h5py's exceptions to `InputError`, except for `FileNotFoundError`."""
        try:
            yield
        except FileNotFoundError:
            raise
        except (OSError, KeyError, RuntimeError) as error:
            if getattr(error, "errno", None):
                raise InputError(f"cannot read the file: {error}", self.path) from error
            raise self.make_corruption_error(str(error.args[0])) from error

    def read_attribute(self, name: str) -> Any:
        with self.translate_read_errors():
            return self.file.attrs.get(name)

    def list_members(self, group: str) -> list[str]:
        with self.translate_read_errors():
            return list(self.file[group])

    def read_array(self, name: str) -> np.ndarray:
        with self.translate_read_errors():
            array = np.asarray(self.file[name][...])
            self._verify_checksum(name, zlib.crc32(array.tobytes()))
        return array

    def read_text(self, name: str) -> Any:
        """Return the dataset `name` as a string or a list of strings."""
        return np.char.decode(self.read_array(name), "utf-8").tolist()

    def read_row_blocks(self, name: str, start: int, block_size: int) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the dataset `name` from row `start` on, in blocks of `block_size` rows, each after its first index."""
        self.verify_dataset(name)
        return self._iter_blocks(name, start, block_size)

    def verify_dataset(self, name: str) -> None:
        """Raise `InputError` unless the dataset `name` matches its checksum. Each dataset is verified only once."""
        if name not in self._verified_datasets:
            checksum = 0
            for _, block in self._iter_blocks(name):
                checksum = zlib.crc32(block.data, checksum)
            self._verify_checksum(name, checksum)
            self._verified_datasets.add(name)

    def _iter_blocks(
        self, name: str, start: int = 0, block_size: int | None = None
    ) -> Iterator[tuple[int, np.ndarray]]:
        with self.translate_read_errors():
            dataset = self.file[name]
            block_size = block_size or max(1, _BLOCK_BYTES // (4 * math.prod(dataset.shape[1:])))
            for row in range(start, len(dataset), block_size):
                yield row, dataset[row : row + block_size]

    def _verify_checksum(self, name: str, checksum: int) -> None:
        if checksum != self.file[name].attrs["crc32"]:
            raise self.make_corruption_error(f"{name} fails its checksum")
