"""Wrappers that let a struct's `Callable` field hold a C function, such as one of numpy, scipy or MPI."""

import ctypes
from dataclasses import dataclass
from typing import Any

from numba.extending import get_cython_function_address


@dataclass(frozen=True)
class _ForeignFunction:
    """The `address` of a C function, and the `owner` object that must stay alive while it is used."""

    address: int | None
    owner: object = None


def load_cython_function(module: str, name: str) -> Any:
    """Return the C function `name` that the Cython `module` exports. Pointers are passed to it as integers."""
    return _ForeignFunction(get_cython_function_address(module, name))


def wrap_ctypes_function(function: Any, owner: object) -> Any:
    """Wrap the ctypes `function`, keeping `owner` alive for as long as the wrapper is referenced."""
    return _ForeignFunction(ctypes.cast(function, ctypes.c_void_p).value, owner)
