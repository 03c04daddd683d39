"""The decorators for compiled code. Nothing is compiled or loaded at import.

Compiled code neither allocates memory nor counts references: Python allocates every array and keeps it alive. Division
by zero gives infinity. `fastmath` is off, because it assumes finite values and a log density of minus infinity is how a
proposal is rejected.
"""

import types
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar, cast, get_type_hints

import numba
from numba.core.registry import CPUDispatcher

from mcmcmc.jit.cache import use_cache_directory
from mcmcmc.jit.structs import get_numba_type

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_INTERNAL_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class _WideningDispatcher(CPUDispatcher):
    """Passes int32 arguments as int64. numba would otherwise compile a function for each mixture of the two."""

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        widened = tuple(numba.int64 if argument == numba.int32 else argument for argument in arguments)
        return super().get_call_template(widened, keywords)


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a `function` that only compiled code calls. Its types are inferred from the arguments of each call."""
    dispatcher = numba.njit(**_INTERNAL_OPTIONS)(function)
    dispatcher.__class__ = _WideningDispatcher
    return cast(Callable[P, R], dispatcher)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """Like `compiled`, but always inline `function` into its caller, so that SIMD vectors stay in registers."""
    return cast(Callable[P, R], numba.njit(**_INTERNAL_OPTIONS, forceinline=True)(function))


class Entry(Generic[P, R]):
    """An entry point: a compiled function that Python can call or a struct's `Callable` field can hold.

    `function` is the Python original, whose annotations define the only signature that is compiled.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self.function = function
        self.__doc__ = function.__doc__

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return cast(R, self._dispatcher(*args, **kwargs))

    def load(self) -> None:
        """Compile the function or load it from the cache now, instead of at the first call from Python."""
        _ = self._dispatcher

    @property
    def address(self) -> int:
        """The function pointer through which compiled code calls the function."""
        return int(self._callback.address)

    @cached_property
    def _dispatcher(self) -> Any:
        return self._compile_or_load(numba.njit, "call", no_cfunc_wrapper=True, nogil=True)

    @cached_property
    def _callback(self) -> Any:
        return self._compile_or_load(numba.cfunc, "pointer")

    def _compile_or_load(self, decorator: Any, cache_suffix: str, **options: bool) -> Any:
        """Apply the numba `decorator` with `options`, in a cache directory whose name includes `cache_suffix`."""
        hints = get_type_hints(self.function, include_extras=True)
        signature = get_numba_type(hints.pop("return"))(*map(get_numba_type, hints.values()))
        name = f"{self.function.__qualname__}-{cache_suffix}"
        with use_cache_directory(name, Path(self.function.__code__.co_filename)):
            return decorator(signature, cache=True, **_OPTIONS, **options)(self.function)


def entry(function: Callable[P, R]) -> Entry[P, R]:
    """Decorate `function` as an `Entry`. The cache detects changed callees through its module's imports."""
    return Entry(function)


def specialize_entry(template: Entry[P, R], label: str, **constants: object) -> Entry[P, R]:
    """Return a copy of `template` that is compiled with the given values for its module's global `constants`.

    `label` is appended to the copy's name, and must be unique to those values because it names the cache directory.
    """
    original = cast(types.FunctionType, template.function)
    copy = types.FunctionType(original.__code__, {**original.__globals__, **constants})
    copy.__qualname__ = copy.__name__ = f"{original.__name__}_{label}"
    copy.__annotations__ = original.__annotations__
    return Entry(copy)
