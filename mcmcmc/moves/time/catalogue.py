"""The catalogue of moves for time trees."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from mcmcmc.likelihood.mutation_map import uses_mutation_mapping
from mcmcmc.models.clocks.catalogue import get_clock
from mcmcmc.models.densities import get_bounds
from mcmcmc.models.parameters import ParameterLayout
from mcmcmc.models.time.build import allows_sampled_ancestors, count_coalescence_groups, get_time_model
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.models.tree_priors.kernel import has_fossils
from mcmcmc.moves.move import PARENT_END, UNMAPPED, VIRTUAL_ROOT_EDGE
from mcmcmc.moves.move_spec import (
    MoveSpec,
    MoveTarget,
    TargetSelector,
    adapts_to_splits,
    apply_if,
    apply_once,
    has_free_topology,
    make_block_target,
    select_edges,
)
from mcmcmc.moves.parameters.parameter_walk import propose_parameter_walk
from mcmcmc.moves.time.allocation import allocate_proposals, has_uncorrelated_clock, uses_coalescent_sweep
from mcmcmc.moves.time.ancestor_jump import propose_ancestor_jump
from mcmcmc.moves.time.autocorrelated_rates import propose_autocorrelated_clock
from mcmcmc.moves.time.branch_rate import propose_branch_rate, propose_mapped_branch_rate
from mcmcmc.moves.time.coalescent_sweep import run_coalescent_sweep
from mcmcmc.moves.time.constant_distance import (
    propose_constant_distance_age,
    propose_constant_distance_clock,
    propose_constant_distance_tip_age,
)
from mcmcmc.moves.time.hamiltonian import propose_hamiltonian
from mcmcmc.moves.time.hyperparameter_slice import slice_sample_hyperparameter
from mcmcmc.moves.time.mutation_regraft import propose_mutation_regraft
from mcmcmc.moves.time.narrow_exchange import propose_narrow_exchange
from mcmcmc.moves.time.node_age import propose_mapped_node_age, propose_node_age
from mcmcmc.moves.time.polytomy import propose_polytomy_exchange, propose_polytomy_regraft
from mcmcmc.moves.time.population_sizes import propose_population_sizes
from mcmcmc.moves.time.rate_spread import propose_rate_spread
from mcmcmc.moves.time.regraft import propose_learned_time_regraft, propose_time_regraft
from mcmcmc.moves.time.root_age import propose_root_age
from mcmcmc.moves.time.root_mutation import propose_root_mutation
from mcmcmc.moves.time.root_position import propose_reroot, propose_root_slide
from mcmcmc.moves.time.skygrid_block import propose_skygrid_block
from mcmcmc.moves.time.skyline_groups import propose_skyline_groups
from mcmcmc.moves.time.stretch import propose_constant_distance_stretch, propose_stretch
from mcmcmc.moves.time.tip_age import propose_tip_age
from mcmcmc.moves.time.upper_ages import propose_upper_ages
from mcmcmc.spec.analysis import Analysis, TimeModel


def _apply_if_time(condition: Callable[[TimeModel], object], selector: TargetSelector) -> TargetSelector:
    """Return `selector`, restricted to analyses whose time model satisfies `condition`."""
    return apply_if(lambda analysis: analysis.time and condition(analysis.time), selector)


def _has_log_sizes(time: TimeModel) -> bool:
    """Return whether there are several free population sizes, and their coordinates are their logarithms."""
    sizes = time.tree_prior.parameters.get("size", ())
    return any(size.is_free and len(size.labels) > 1 and get_bounds(size.prior) == (0, float("inf")) for size in sizes)


def _select_hyperparameters(analysis: Analysis) -> list[MoveTarget]:
    """Return a target for each free parameter of the time model, except the clock rate and later population sizes."""
    time, coordinates = get_time_model(analysis), ParameterLayout(analysis.parameters).coordinates
    return [
        MoveTarget(1.0, label, (parameter,), (index,))
        for parameter in time.parameters[1:]
        for label, index in zip(parameter.labels, coordinates.get(parameter.name, ()), strict=False)
        if label == parameter.labels[0] or not _has_log_sizes(time)
    ]


def _select_coalescent_parameters(analysis: Analysis) -> list[MoveTarget]:
    """Return the hyperparameters of a coalescent, which are cheap to update since no node's term depends on them."""
    time = analysis.time
    if time is None or not get_tree_prior(time.tree_prior.kind).is_coalescent:
        return []
    return [target for target in _select_hyperparameters(analysis) if target.parameters[0] is not time.clock_variance]


def _select_population_sizes(analysis: Analysis) -> list[MoveTarget]:
    """Return one target: the population sizes, followed by any precision."""
    parameters = get_time_model(analysis).tree_prior.parameters
    return make_block_target(analysis, [*parameters["size"], *parameters.get("precision", ())])


def _select_clock_rate(analysis: Analysis) -> list[MoveTarget]:
    return make_block_target(analysis, [get_time_model(analysis).clock_rate])


def _has_smooth_prior(time: TimeModel) -> bool:
    """Return whether no parameter of the tree prior changes abruptly with age."""
    parameters = time.tree_prior.parameters.values()
    return all(sum(len(parameter.labels) for parameter in epochs) == 1 for epochs in parameters)


def _select_smooth_ages(analysis: Analysis) -> list[MoveTarget]:
    """Return one target, with any free clock rate, unless the tree prior has discontinuities that a gradient misses."""
    return _select_clock_rate(analysis) or [MoveTarget()] if analysis.time and _has_smooth_prior(analysis.time) else []


def _select_mapped_ages(analysis: Analysis) -> list[MoveTarget]:
    """Select the branches, with more weight where local steps must do the work of `hamiltonian`."""
    return _scale_weights(_select_branches(analysis), 1 if _select_smooth_ages(analysis) else 3)


def _select_regraft_edges(analysis: Analysis) -> list[MoveTarget]:
    """Select the edges, with more weight if there are fossils, whose placement usually converges last."""
    favors_regrafts = _select_fossils(analysis) and not analysis.evidence and not uses_mutation_mapping(analysis)
    return _scale_weights(_select_topology_edges(analysis), 2.5 if favors_regrafts else 1)


def _scale_weights(targets: Iterable[MoveTarget], factor: float) -> list[MoveTarget]:
    return [replace(target, weight_factor=factor * target.weight_factor) for target in targets]


def _select_clock_variation(analysis: Analysis) -> list[MoveTarget]:
    variation = get_time_model(analysis).clock_variance
    return make_block_target(analysis, [variation] if variation else [])


def _select_clock_parameters(analysis: Analysis) -> list[MoveTarget]:
    return make_block_target(analysis, get_time_model(analysis).parameters[:2])


def _select_tree_prior_parameters(analysis: Analysis) -> list[MoveTarget]:
    """Return one target for all free parameters of the tree prior, if there are several. They are correlated."""
    epochs = get_time_model(analysis).tree_prior.parameters.values()
    targets = make_block_target(analysis, [parameter for role in epochs for parameter in role if parameter.is_free])
    return [target for target in targets if len(target.coordinates) > 1]


def _is_relaxed(time: TimeModel) -> bool:
    return time.clock_variance is not None


_select_topology_edges = _apply_if_time(bool, apply_if(has_free_topology, select_edges))
_select_uncertain_tips = _apply_if_time(lambda time: any(age.family != "fixed" for age in time.tip_ages), select_edges)
_select_fossils = _apply_if_time(lambda time: allows_sampled_ancestors(time) and has_fossils(time), select_edges)
_select_autocorrelated_clock = _apply_if_time(
    lambda time: get_clock(time.clock).is_autocorrelated and time.clock_rate.is_free, _select_clock_parameters
)
_select_correlated_parameters = _apply_if_time(
    lambda time: get_tree_prior(time.tree_prior.kind).has_correlated_parameters, _select_tree_prior_parameters
)
_select_size_and_growth = _apply_if_time(
    lambda time: "growth" in time.tree_prior.parameters, _select_tree_prior_parameters
)
_select_skyline_groups = _apply_if_time(
    lambda time: count_coalescence_groups(time) > 1,
    lambda analysis: [MoveTarget(count_coalescence_groups(get_time_model(analysis)))],
)
_select_skygrid_block = _apply_if_time(
    lambda time: "precision" in time.tree_prior.parameters and _has_log_sizes(time), _select_population_sizes
)

_select_tree, _select_branches = _apply_if_time(bool, apply_once), _apply_if_time(bool, select_edges)
_select_swept_tree = apply_if(uses_coalescent_sweep, apply_once)
_select_relaxed_branches = _apply_if_time(_is_relaxed, select_edges)

_select_relaxed_clock = _apply_if_time(_is_relaxed, _select_clock_variation)
_select_uncorrelated_tree = _apply_if_time(has_uncorrelated_clock, apply_once)

# Each move has a few lines here, as a row of a table does.
# fmt: off
_AGE_MOVES = (
    # If most ages are weakly constrained, any step reaches the target acceptance, so the step size needs a limit.
    MoveSpec(
        "node-age", propose_node_age, allocate_proposals(_select_branches, 0.4, evidence=0.6),
        step_size=0.025, target_acceptance=0.4, step_limits=(1e-6, 0.07), scope=UNMAPPED, required_for="the ages",
    ),
    MoveSpec(
        "node-age", propose_mapped_node_age,
        allocate_proposals(_select_mapped_ages, mapped=4, sparse=1, swept_factor=0.05),
        step_size=2.0, target_acceptance=0.35,
    ),
    MoveSpec("coalescent-sweep", run_coalescent_sweep, allocate_proposals(_select_swept_tree, mapped=4, sparse=1)),
    MoveSpec(
        "hamiltonian", propose_hamiltonian, allocate_proposals(_select_smooth_ages, mapped=1),
        step_size=0.05, target_acceptance=0.6, step_limits=(1e-4, 1.0),
    ),
    MoveSpec(
        "constant-distance", propose_constant_distance_age,
        allocate_proposals(_apply_if_time(has_uncorrelated_clock, select_edges), evidence=2, fixed_length=1),
        step_size=0.5, target_acceptance=0.35,
    ),
    MoveSpec(
        "root-age", propose_root_age, allocate_proposals(_select_tree, 1, mapped=10, sparse=5),
        step_size=0.3, target_acceptance=0.35, scope=UNMAPPED,
    ),
    MoveSpec(
        "upper-ages", propose_upper_ages, allocate_proposals(_select_tree, sparse=10), target_acceptance=0.35,
    ),
    MoveSpec(
        "tip-age", propose_tip_age,
        allocate_proposals(_select_uncertain_tips, 0.3, evidence=1, mapped=2, sparse=1, swept_factor=0.5),
        scope=UNMAPPED, required_for="the taxa's ages",
    ),
    MoveSpec(
        "tip-age", propose_constant_distance_tip_age,
        allocate_proposals(_apply_if_time(has_uncorrelated_clock, _select_uncertain_tips), fixed_length=0.5),
    ),
    MoveSpec(
        "stretch", propose_stretch, allocate_proposals(_select_tree, 1, evidence=4, mapped=5, sparse=1),
        step_size=0.05, target_acceptance=0.35, scope=UNMAPPED,
    ),
    MoveSpec(
        "stretch-rates", propose_constant_distance_stretch,
        allocate_proposals(_select_uncorrelated_tree, evidence=6, fixed_length=1),
        step_size=0.05, target_acceptance=0.35,
    ),
)
_TOPOLOGY_MOVES = (
    MoveSpec(
        "time-regraft", propose_time_regraft, allocate_proposals(_select_regraft_edges, 4, evidence=0.35),
        step_size=3.0, target_acceptance=0.2, step_limits=(1.0, 20.0), scope=PARENT_END, min_visit_rate=0.06,
    ),
    MoveSpec(
        "learned-regraft", propose_learned_time_regraft,
        allocate_proposals(apply_if(adapts_to_splits, _select_regraft_edges), 6),
        step_size=2.0, scope=PARENT_END, min_visit_rate=0,
    ),
    MoveSpec(
        "narrow-exchange", propose_narrow_exchange, allocate_proposals(_select_topology_edges, 1, evidence=0.3),
        scope=VIRTUAL_ROOT_EDGE, min_visit_rate=0.05, required_for="the topology",
    ),
    MoveSpec(
        "polytomy-exchange", propose_polytomy_exchange,
        allocate_proposals(_select_topology_edges, mapped=4, sparse=1, swept_factor=0),
    ),
    MoveSpec(
        "polytomy-regraft", propose_polytomy_regraft,
        allocate_proposals(_select_topology_edges, mapped=4, sparse=2, swept_factor=0),
    ),
    MoveSpec(
        "mutation-regraft", propose_mutation_regraft, allocate_proposals(_select_topology_edges, sparse=0.1),
        required_for="the topology",
    ),
    MoveSpec("root-mutation", propose_root_mutation, allocate_proposals(_select_tree, sparse=4)),
    MoveSpec(
        "root-slide", propose_root_slide, allocate_proposals(_select_uncorrelated_tree, evidence=1, fixed_length=10),
        target_acceptance=0.35,
    ),
    MoveSpec(
        "reroot", propose_reroot,
        allocate_proposals(apply_if(has_free_topology, _select_uncorrelated_tree), evidence=1, fixed_length=20),
    ),
    MoveSpec(
        "ancestor-jump", propose_ancestor_jump, allocate_proposals(_select_fossils, 0.6, mapped=2, sparse=0.5),
        required_for="the sampled ancestors",
    ),
)
_CLOCK_MOVES = (
    MoveSpec(
        "branch-rate", propose_branch_rate, allocate_proposals(_select_relaxed_branches, 0.8),
        step_size=0.7, target_acceptance=0.35, scope=UNMAPPED, required_for="the branches' rates",
    ),
    MoveSpec(
        "branch-rate", propose_mapped_branch_rate, allocate_proposals(_select_relaxed_branches, mapped=3, sparse=1),
        step_size=2.0, target_acceptance=0.35,
    ),
    MoveSpec(
        "clock-rate", propose_parameter_walk,
        allocate_proposals(_apply_if_time(bool, _select_clock_rate), mapped=4, sparse=1),
        target_acceptance=0.35, is_fitted=True, is_random_walk=True,
    ),
    MoveSpec(
        "clock-against-rates", propose_constant_distance_clock,
        allocate_proposals(_apply_if_time(has_uncorrelated_clock, _select_clock_rate), evidence=2, fixed_length=1),
        step_size=0.05, target_acceptance=0.35,
    ),
    MoveSpec(
        "clock-against-rates", propose_autocorrelated_clock,
        allocate_proposals(_select_autocorrelated_clock, 2, mapped=4, sparse=1),
        step_size=0.05, target_acceptance=0.35, scope=UNMAPPED,
    ),
    MoveSpec(
        "rate-spread", propose_rate_spread,
        allocate_proposals(_select_relaxed_clock, 1, evidence=2, mapped=3, sparse=1),
        step_size=0.1, target_acceptance=0.35, scope=UNMAPPED,
    ),
    MoveSpec(
        "rate-variation", propose_parameter_walk,
        allocate_proposals(_select_relaxed_clock, mapped=3, fixed_length=1, sparse=1),
        target_acceptance=0.35, is_fitted=True, is_random_walk=True,
    ),
)
_PRIOR_MOVES = (
    MoveSpec(
        "species-rates", propose_parameter_walk,
        allocate_proposals(_select_correlated_parameters, 6, mapped=3, fixed_length=1, sparse=1),
        target_acceptance=0.3, is_fitted=True, is_random_walk=True,
    ),
    MoveSpec(
        "size-and-growth", propose_parameter_walk, allocate_proposals(_select_size_and_growth, mapped=16, sparse=8),
        target_acceptance=0.3, is_fitted=True, is_random_walk=True,
    ),
    MoveSpec(
        "slice", slice_sample_hyperparameter,
        allocate_proposals(_apply_if_time(bool, _select_hyperparameters), 0.8, sparse=0.5, swept_factor=0.5),
        is_fitted=True, required_for="the tree prior's and clock's parameters",
    ),
    MoveSpec(
        "slice", slice_sample_hyperparameter, allocate_proposals(_select_coalescent_parameters, mapped=3),
        is_fitted=True,
    ),
    MoveSpec(
        "population-sizes", propose_population_sizes,
        allocate_proposals(_apply_if_time(_has_log_sizes, _select_population_sizes), 2, mapped=8, sparse=1),
        required_for="the population sizes",
    ),
    MoveSpec(
        "skyline-groups", propose_skyline_groups, allocate_proposals(_select_skyline_groups, 4, mapped=12, sparse=2),
        step_size=2.0, target_acceptance=0.35, step_limits=(1.0, 100.0), required_for="the skyline's groups",
    ),
    MoveSpec(
        "skygrid-block", propose_skygrid_block, allocate_proposals(_select_skygrid_block, 3, mapped=2, sparse=1),
        step_size=0.5, target_acceptance=0.25, step_limits=(0.3, 3.0),
    ),
)
# fmt: on
TIME_CATALOGUE = (*_AGE_MOVES, *_TOPOLOGY_MOVES, *_CLOCK_MOVES, *_PRIOR_MOVES)
