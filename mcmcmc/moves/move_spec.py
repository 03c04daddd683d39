"""The catalogue entry of a move, and the selectors that find a move's targets in an analysis."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from mcmcmc.jit import Entry
from mcmcmc.models.parameters import ParameterLayout
from mcmcmc.models.state import State
from mcmcmc.moves.move import NO_SUBCHAIN, WHOLE_TREE, Move
from mcmcmc.spec.analysis import Analysis, Parameter


@dataclass(frozen=True)
class MoveTarget:
    """One application of a move, for example to the `coordinates` of some `parameters`.

    `weight_factor` multiplies the move's weight, and `label` is appended to its name. If `includes_tree_length`, the
    log tree length is the last coordinate of the block. If the first of the `parameters` of a fitted block has a
    discrete choice, `level_coordinate` is the index of that choice among all coordinates. Warm-up does not lower the
    move's weight below `min_weight`. `subchain` says where the move is proposed. If `is_local`, it acts at the
    virtual root.
    """

    weight_factor: float = 1.0
    label: str = ""
    parameters: tuple[Parameter, ...] = ()
    coordinates: tuple[int, ...] = ()
    includes_tree_length: bool = False
    level_coordinate: int | None = None
    min_weight: float = 0.0
    subchain: int = NO_SUBCHAIN
    is_local: bool = False

    @property
    def dimension_count(self) -> int:
        """The number of continuous coordinates in the block."""
        return len(self.coordinates) + self.includes_tree_length

    @property
    def is_grouped(self) -> bool:
        """Whether the block begins with exchange rates whose grouping is sampled."""
        return self.level_coordinate is not None and self.parameters[0].support == "grouped"


TargetSelector = Callable[[Analysis], Iterable[MoveTarget]]


@dataclass(frozen=True)
class MoveSpec:
    """A move's catalogue entry: where it applies, how often it is proposed, and what warm-up adapts.

        name: The name in `move_weights` and in reports.
        propose: The move's function, as `moves/move.py` specifies it.
        select_targets: Returns the move's targets in an analysis, and none if the move does not apply.
        weight: The number of proposals per round, which each target's `weight_factor` multiplies.
        required_for: Names a quantity that cannot be sampled unless a move with this value has a positive weight.

    Adaptation of the step size:

        step_size: The initial value. A larger value must give larger changes.
        target_acceptance: The acceptance rate toward which the step size is tuned, within `step_limits`.
        step_size_source: The name of an earlier move in the catalogue whose step size this move copies.

    Adaptation to the target's coordinates:

        is_fitted: Fit `Move.mean` and `Move.cholesky_factor` to the warm-up samples.
        fits_skew: Also fit `Move.skew_lambda`. The move is then a `FittedBlock`.
        is_random_walk: The move is a fitted random walk. For stepping stones, its fit is the parameter's reference
            distribution, or else its steps are widened toward the prior.
        is_discrete_jump: The move changes the target's discrete parameter, if any, by `Move.adjacent_levels`.

    Adaptation of the weight. All fields but the first apply only where `adapts_to_splits` holds:

        warmup_weight: Multiplies `weight` during warm-up.
        adaptive_weight: Replaces `weight`.
        is_weight_adapted: For a WHOLE_TREE move, whether its weight follows the mixing of its target's coordinates.
        max_weight_boost: After warm-up, multiplies the weight by up to this factor if the topology is nearly certain.
        scope: The edges whose split uncertainty determines whether the move is skipped.
        min_visit_rate: The proportion of rounds in which the move is proposed even at certain edges.
    """

    name: str
    propose: Entry[[State, Move], float]
    select_targets: TargetSelector
    weight: float = 1.0
    step_size: float = 1.0
    target_acceptance: float | None = None
    step_limits: tuple[float, float] = (1e-6, 20.0)
    step_size_source: str = ""
    warmup_weight: float = 1.0
    is_fitted: bool = False
    required_for: str = ""
    scope: int = WHOLE_TREE
    min_visit_rate: float = 0.1
    adaptive_weight: float | None = None
    max_weight_boost: float = 1.0
    fits_skew: bool = False
    is_random_walk: bool = False
    is_discrete_jump: bool = False
    is_weight_adapted: bool = True

    def get_weight(self, analysis: Analysis) -> float:
        return self.adaptive_weight if self.adaptive_weight and adapts_to_splits(analysis) else self.weight


def apply_once(analysis: Analysis) -> list[MoveTarget]:
    """Select one target of unit weight."""
    return [MoveTarget()]


def select_length_sets(analysis: Analysis) -> list[MoveTarget]:
    """Select one target, weighted by the number of sets of branch lengths."""
    return [MoveTarget(analysis.length_set_count)]


def select_edges(analysis: Analysis) -> list[MoveTarget]:
    """Select one target, weighted by the number of edges of the unrooted tree."""
    return [MoveTarget(2 * len(analysis.alignment.taxa) - 3, is_local=True)]


def select_branch_lengths(analysis: Analysis) -> list[MoveTarget]:
    """Select one target, weighted by the number of branch lengths in all sets."""
    return [MoveTarget((2 * len(analysis.alignment.taxa) - 3) * analysis.length_set_count, is_local=True)]


def apply_if(condition: Callable[[Analysis], object], select_targets: TargetSelector) -> TargetSelector:
    """Return a selector that applies `select_targets` only to analyses that satisfy `condition`."""
    return lambda analysis: select_targets(analysis) if condition(analysis) else ()


def make_block_target(
    analysis: Analysis, parameters: Sequence[Parameter], label: str = "", includes_tree_length: bool = False
) -> list[MoveTarget]:
    """Return a list of one target on all continuous coordinates of `parameters`, or an empty list if there are none."""
    return (
        make_joint_target(ParameterLayout(analysis.parameters), parameters, label, includes_tree_length)
        if parameters
        else []
    )


def make_joint_target(
    layout: ParameterLayout, parameters: Sequence[Parameter], label: str, includes_tree_length: bool = False
) -> list[MoveTarget]:
    coordinates = tuple(index for parameter in parameters for index in layout.continuous.get(parameter.name, ()))
    return [MoveTarget(1.0, label, tuple(parameters), coordinates, includes_tree_length)] if coordinates else []


def has_free_lengths(analysis: Analysis) -> bool:
    """Return whether `analysis` samples the branch lengths of an unrooted tree."""
    return analysis.time is None and analysis.branch_prior.family != "fixed"


def adapts_to_splits(analysis: Analysis) -> bool:
    """Return whether warm-up learns a proposal table of splits.

    Stepping stones have no one posterior to learn from, and the sparse engine's moves follow the mutations instead.
    """
    return not analysis.evidence and analysis.engine != "sparse" and has_free_topology(analysis)


def adapts_to_lengths(analysis: Analysis) -> bool:
    """Return whether the proposal table also predicts branch lengths, which requires one set of free lengths."""
    return adapts_to_splits(analysis) and has_free_lengths(analysis) and analysis.length_set_count == 1


def has_free_topology(analysis: Analysis) -> bool:
    """Return whether the constraints of `analysis` allow more than one topology."""
    taxon_count = len(analysis.alignment.taxa)
    sides = {clade.taxa for clade in analysis.constraints}
    if analysis.time:
        return sum(1 < len(side) < taxon_count for side in sides) < taxon_count - 2
    sides = {frozenset(range(taxon_count)) - side if 0 in side else side for side in sides}
    return has_free_lengths(analysis) and sum(1 < len(side) < taxon_count - 1 for side in sides) < taxon_count - 3
