"""The compiled form of a tree prior's log density."""

from dataclasses import dataclass

from mcmcmc.jit import Entry, entry
from mcmcmc.models.densities import get_bounds
from mcmcmc.models.time.time_tree import TimeTree
from mcmcmc.spec.analysis import TimeModel


@entry
def return_zero(time_tree: TimeTree) -> float:
    return 0.0


@entry
def return_zero_for_node(time_tree: TimeTree, node: int) -> float:
    return 0.0


@entry
def return_zero_for_intervals(time_tree: TimeTree, first: int, end: int) -> float:
    return 0.0


@entry
def fill_no_curve(time_tree: TimeTree) -> None:
    pass


@dataclass(frozen=True)
class TreePriorKernel:
    """The log density of a tree is the sum of four terms, any of which may be left at zero.

    `prepare` returns the term that depends only on the parameters, and may fill `TimeTree.table`, whose shape is
    `table_shape`. `node_term` is summed over the nodes, and is recomputed only for nodes next to an edit.
    `interval_sum` returns the sum over a range of the intervals between sorted node ages. `global_term` is recomputed
    after every edit.

    `parameter_names` lists the roles in the order of `TimeTree.epoch_parameters`. `sampling_strategy` is copied to
    the field of that name. A coalescent's `fill_curve` writes N(t) to its `LineageIntegral`, for `coalescent-sweep`.
    """

    parameter_names: tuple[str, ...] = ()
    prepare: Entry[[TimeTree], float] = return_zero
    node_term: Entry[[TimeTree, int], float] = return_zero_for_node
    interval_sum: Entry[[TimeTree, int, int], float] = return_zero_for_intervals
    global_term: Entry[[TimeTree], float] = return_zero
    table_shape: tuple[int, int] = (0, 0)
    sampling_strategy: int = 0
    fill_curve: Entry[[TimeTree], None] = fill_no_curve

    @property
    def has_curve(self) -> bool:
        return self.fill_curve is not fill_no_curve

    @property
    def needs_events(self) -> bool:
        """Whether the nodes must be sorted by age."""
        return self.interval_sum is not return_zero_for_intervals or self.global_term is not return_zero


def has_fossils(time: TimeModel) -> bool:
    """Return whether any taxon of `time` can be older than the present."""
    return any(get_bounds(age)[1] > 0 for age in time.tip_ages)
