"""The Python interface: each command is a function here. A function's module is imported on first use."""

from importlib import import_module
from typing import Any

# No module may have the name of a function, because importing the module would shadow the function.
_FUNCTION_MODULES = {
    "run": "running",
    "evidence": "running",
    "status": "running",
    "slurm": "running",
    "check": "checking",
    "likelihood": "tree_likelihood",
    "report": "reporting",
    "export": "reporting",
    "diagnose": "reporting",
    "simulate": "simulation",
    "summarize": "summaries",
    "compare": "comparison",
}


def __getattr__(name: str) -> Any:
    if name not in _FUNCTION_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    function = globals()[name] = getattr(import_module(f"{__name__}.{_FUNCTION_MODULES[name]}"), name)
    return function


def __dir__() -> list[str]:
    return sorted(_FUNCTION_MODULES)
