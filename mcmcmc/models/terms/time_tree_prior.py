"""The density term for a time tree: its tree prior, its calibrations and its branch rates."""

from collections.abc import Mapping

import numpy as np

from mcmcmc.jit import entry
from mcmcmc.models.parameters import Parameters
from mcmcmc.models.terms.term import DensityTerm, TermSpec
from mcmcmc.models.time.build import list_statistic_columns, make_time_tree
from mcmcmc.models.time.time_tree import TimeTree
from mcmcmc.samples import RATE_ATTRIBUTE, get_length_set_name
from mcmcmc.spec.analysis import Analysis
from mcmcmc.tree.tree import Tree


class TimeTreePrior(DensityTerm):
    """Evaluating it also sets the tree's branch lengths in substitutions, from the ages and rates of `time_tree`."""

    time_tree: TimeTree

    def get_variables(self) -> dict[str, np.ndarray]:
        return {
            "age": self.time_tree.age.copy(),
            "log_rate": self.time_tree.log_rate.copy(),
            "group_ends": self.time_tree.group_ends.copy(),
        }

    def get_running_sums(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        return {"prior_sums": (self.time_tree.sums, self.time_tree.stored_sums)}


def declare_time_tree_prior(analysis: Analysis) -> list[TermSpec]:
    if analysis.time is None:
        return []

    def make_term(tree: Tree, parameters: Parameters, variables: Mapping[str, np.ndarray]) -> TimeTreePrior:
        time_tree = make_time_tree(
            analysis, tree, parameters, variables["age"], variables["log_rate"], variables["group_ends"]
        )
        return TimeTreePrior(
            time_tree=time_tree,
            statistics=time_tree.statistics,
            log_components=time_tree.sums,
            branch_attributes=time_tree.branch_attributes,
            evaluate=_add_log_prior,
            fill_sample=_fill_sample,
            finalize=_finalize,
            has_edits=_has_edits,
            count_operations=_count_operations,
        )

    rate_attributes = (RATE_ATTRIBUTE,) if analysis.time.clock != "strict" else ()
    return [
        TermSpec(
            make_term,
            columns=tuple(list_statistic_columns(analysis)),
            component_names=("tree", "calibrations", "branch_rates"),
            branch_attributes=(get_length_set_name(0), *rate_attributes),
        )
    ]


@entry
def _add_log_prior(term: TimeTreePrior, log_prior: float, from_scratch: bool) -> float:
    return log_prior + term.time_tree.update_log_prior(term.time_tree, from_scratch)


@entry
def _fill_sample(term: TimeTreePrior) -> None:
    term.time_tree.fill_sample(term.time_tree)


@entry
def _finalize(term: TimeTreePrior, accepted: bool) -> None:
    term.time_tree.finalize(term.time_tree, accepted)


@entry
def _has_edits(term: TimeTreePrior) -> bool:
    return term.time_tree.dirty_count > 0 or term.time_tree.needs_full_update != 0


@entry
def _count_operations(term: TimeTreePrior) -> int:
    return term.time_tree.operation_count
