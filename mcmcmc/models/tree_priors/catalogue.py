"""The list of tree priors. The prior `a-b` is the object `TREE_PRIOR` of the module `a_b` in this package."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcmcmc.models.tree_priors.definition import TreePriorDefinition

TREE_PRIOR_NAMES = (
    "constant",
    "exponential",
    "skyline",
    "skygrid",
    "yule",
    "birth-death",
    "fossilized-birth-death",
    "birth-death-skyline",
    "uniform",
)


def get_tree_prior(name: str) -> "TreePriorDefinition":
    """Return the tree prior `name`. Modules are imported on first use, so that `--help` does not load numba."""
    definition: TreePriorDefinition = import_module(f"{__package__}.{name.replace('-', '_')}").TREE_PRIOR
    return definition
