"""The interface to numba: decorators, structs, SIMD vectors and the compile cache."""

from mcmcmc.jit.cache import get_toolchain_id, set_compile_listener
from mcmcmc.jit.compile import Entry, compiled, entry, inlined, specialize_entry
from mcmcmc.jit.structs import Struct

__all__ = [
    "Entry",
    "Struct",
    "compiled",
    "entry",
    "get_toolchain_id",
    "inlined",
    "set_compile_listener",
    "specialize_entry",
]
