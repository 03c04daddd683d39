"""The interface of a density term: one additive part of the log prior, with its own variables and outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from mcmcmc.jit import Struct, entry
from mcmcmc.jit.arrays import Floats, Floats2
from mcmcmc.models.parameters import Parameters
from mcmcmc.samples import Column
from mcmcmc.tree.tree import Tree


@entry
def _finalize_nothing(term: "DensityTerm", accepted: bool) -> None:
    pass


@entry
def _has_no_edits(term: "DensityTerm") -> bool:
    return False


@entry
def _count_no_operations(term: "DensityTerm") -> int:
    return 0


class DensityTerm(Struct):
    """The compiled state of one term in one chain. A subclass adds its fields and supplies these entries.

    `evaluate(term, log_prior, from_scratch)` returns `log_prior` plus the term's log density after the recorded edits.
    It may be called more than once for a proposal, and with `from_scratch` it must use no cached value.

    `finalize(term, accepted)` commits the edits if `accepted`, and otherwise rolls them back. The tree and the
    parameters are finalized before it. `has_edits` is whether a move has edited the term's own variables.
    `count_operations` is the term's cumulative cost, for weighting moves. A term without state can omit these three.

    `fill_sample` updates `statistics`, `log_components` and `branch_attributes` [attribute, edge] before a sample is
    recorded. The term's `TermSpec` names their elements.
    """

    statistics: Floats
    log_components: Floats
    branch_attributes: Floats2

    evaluate: Callable[[Self, float, bool], float]
    fill_sample: Callable[[Self], None]
    finalize: Callable[[Self, bool], None] = _finalize_nothing
    has_edits: Callable[[Self], bool] = _has_no_edits
    count_operations: Callable[[Self], int] = _count_no_operations

    def get_variables(self) -> dict[str, np.ndarray]:
        """Copies of the variables that the term samples besides the tree and the parameters, by checkpoint key."""
        return {}

    def get_running_sums(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The current and the stored array of each incrementally updated sum, by checkpoint key.

        A checkpoint saves these, since a resume must reproduce their rounding error.
        """
        return {}


@dataclass(frozen=True)
class TermSpec:
    """The declaration of a term, which compiles nothing until `make_term` is called.

    `make_term(tree, parameters, variables)` makes one chain's term; `variables` are the chain's starting values or its
    checkpoint. `columns` name the term's `statistics`. Each of the `component_names` names one of its `log_components`,
    which is recorded as the column `log_prior.NAME`. `branch_attributes` name the rows of its array of that name.
    """

    make_term: Callable[[Tree, Parameters, Mapping[str, np.ndarray]], DensityTerm]
    columns: tuple[Column, ...] = ()
    component_names: tuple[str, ...] = ()
    branch_attributes: tuple[str, ...] = ()

    def build(self, tree: Tree, parameters: Parameters, variables: Mapping[str, np.ndarray]) -> DensityTerm:
        """Make the term, and check its outputs against this declaration, since compiled code checks no bounds."""
        term = self.make_term(tree, parameters, variables)
        shapes = (len(term.statistics), len(term.log_components), term.branch_attributes.shape)
        expected = (len(self.columns), len(self.component_names), (len(self.branch_attributes), tree.edge_count))
        if shapes != expected:
            raise ValueError(
                f"the statistics, log_components and branch_attributes of {type(term).__name__} have the shapes "
                f"{shapes}, but its TermSpec declares {expected}"
            )
        return term
