"""The catalogue: every move, where it applies, its weight and what warm-up adapts.

An entry here also enrolls the move in the invariance tests. `MoveSpec` describes the fields.
"""

from dataclasses import replace

from mcmcmc.moves.move import BOTH_ENDS, MOVING_END, VIRTUAL_ROOT_EDGE
from mcmcmc.moves.move_spec import (
    MoveSpec,
    MoveTarget,
    adapts_to_lengths,
    adapts_to_splits,
    apply_if,
    has_free_lengths,
    has_free_topology,
    select_branch_lengths,
    select_edges,
    select_length_sets,
)
from mcmcmc.moves.parameters.model_jump import propose_model_jump
from mcmcmc.moves.parameters.parameter_block import propose_parameter_block
from mcmcmc.moves.parameters.parameter_walk import propose_parameter_walk
from mcmcmc.moves.parameters.partition_sweep import propose_partition_sweep
from mcmcmc.moves.parameters.sweep_targets import select_sweep_blocks
from mcmcmc.moves.parameters.targets import select_discrete_parameters, select_parameter_blocks, select_parameters
from mcmcmc.moves.time.allocation import allocate_site_model_proposals
from mcmcmc.moves.time.catalogue import TIME_CATALOGUE
from mcmcmc.moves.unrooted.branch_length import propose_branch_length
from mcmcmc.moves.unrooted.branch_scale import propose_branch_scale
from mcmcmc.moves.unrooted.clade_redraw import propose_clade_redraw
from mcmcmc.moves.unrooted.fitted_length import propose_fitted_length
from mcmcmc.moves.unrooted.guided_spr import propose_guided_spr
from mcmcmc.moves.unrooted.learned_spr import propose_learned_spr
from mcmcmc.moves.unrooted.local_spr import propose_local_spr
from mcmcmc.moves.unrooted.nni import propose_nni
from mcmcmc.moves.unrooted.tbr import propose_tbr
from mcmcmc.moves.unrooted.tree_length import propose_tree_length
from mcmcmc.spec.analysis import Analysis

_select_free_lengths = apply_if(has_free_lengths, select_branch_lengths)
_select_topology = apply_if(lambda analysis: analysis.time is None and has_free_topology(analysis), select_edges)


def _select_unfitted_lengths(analysis: Analysis) -> list[MoveTarget]:
    """Select the free branch lengths, at an eighth of the weight where `fitted-length` also updates them."""
    divisor = 8 if adapts_to_lengths(analysis) else 1
    return [replace(target, weight_factor=target.weight_factor / divisor) for target in _select_free_lengths(analysis)]


CATALOGUE = (
    MoveSpec(
        name="branch-length",
        propose=propose_branch_length,
        select_targets=_select_unfitted_lengths,
        weight=0.8,
        step_size=0.025,
        target_acceptance=0.35,
        required_for="the branch lengths",
        scope=BOTH_ENDS,
        min_visit_rate=0.25,
    ),
    MoveSpec(
        name="fitted-length",
        propose=propose_fitted_length,
        select_targets=apply_if(adapts_to_lengths, select_edges),
        weight=0.7,
        step_size=0.025,
        step_size_source="branch-length",
        scope=BOTH_ENDS,
        min_visit_rate=0.25,
    ),
    MoveSpec(
        name="branch-scale",
        propose=propose_branch_scale,
        select_targets=_select_free_lengths,
        weight=0.06,
        step_size=1.0,
        target_acceptance=0.35,
        required_for="the branch lengths",
        scope=BOTH_ENDS,
        min_visit_rate=0.25,
    ),
    MoveSpec(
        name="nni",
        propose=propose_nni,
        select_targets=_select_topology,
        weight=0.2,
        adaptive_weight=0.05,
        step_size=0.025,
        step_size_source="branch-length",
        required_for="the topology",
        scope=VIRTUAL_ROOT_EDGE,
    ),
    MoveSpec(
        name="local-spr",
        propose=propose_local_spr,
        select_targets=_select_topology,
        weight=0.06,
        adaptive_weight=0.03,
        step_size=0.5,
        target_acceptance=0.04,
        step_limits=(0.3, 0.7),
        required_for="the topology",
        scope=MOVING_END,
    ),
    MoveSpec(
        name="guided-spr",
        propose=propose_guided_spr,
        select_targets=_select_topology,
        weight=0.8,
        adaptive_weight=0.65,
        step_size=2.0,
        target_acceptance=0.12,
        step_limits=(1.0, 10.0),
        scope=MOVING_END,
        min_visit_rate=0.15,
    ),
    # Where the tree is nearly certain, this is the only cheap move that tries to leave the best topology.
    MoveSpec(
        name="learned-spr",
        propose=propose_learned_spr,
        select_targets=apply_if(adapts_to_splits, _select_topology),
        weight=0.65,
        max_weight_boost=7.5,
        step_size=2.0,
        scope=MOVING_END,
        min_visit_rate=0,
    ),
    MoveSpec(
        name="clade-redraw",
        propose=propose_clade_redraw,
        select_targets=apply_if(adapts_to_lengths, select_edges),
        weight=0.3,
        step_size=10.0,
        is_weight_adapted=False,
    ),
    MoveSpec(
        name="tbr",
        propose=propose_tbr,
        select_targets=_select_topology,
        weight=0.2,
        step_size=2.0,
        step_size_source="guided-spr",
        scope=BOTH_ENDS,
    ),
    MoveSpec(
        name="tree-length",
        propose=propose_tree_length,
        select_targets=apply_if(has_free_lengths, select_length_sets),
        weight=0.2,
        warmup_weight=3,
        step_size=0.05,
        target_acceptance=0.35,
    ),
    *(replace(spec, is_weight_adapted=False) for spec in TIME_CATALOGUE),
    MoveSpec(
        name="parameter-walk",
        propose=propose_parameter_walk,
        select_targets=allocate_site_model_proposals(select_parameters, 30),
        weight=0.1,
        warmup_weight=8,
        step_size=1.0,
        target_acceptance=0.3,
        is_fitted=True,
        is_random_walk=True,
        required_for="the parameters",
    ),
    MoveSpec(
        name="parameter-block",
        propose=propose_parameter_block,
        select_targets=allocate_site_model_proposals(select_parameter_blocks, 8),
        weight=1.0,
        warmup_weight=2,
        step_size=0.5,
        target_acceptance=0.25,
        step_limits=(1e-06, 1.0),
        is_fitted=True,
        fits_skew=True,
    ),
    MoveSpec(
        name="partition-sweep",
        propose=propose_partition_sweep,
        select_targets=allocate_site_model_proposals(select_sweep_blocks, 3),
        weight=1.0,
        warmup_weight=0.6,
        step_size=0.5,
        target_acceptance=0.25,
        step_limits=(1e-03, 1.0),
        is_fitted=True,
        fits_skew=True,
        is_discrete_jump=True,
        required_for="the partitions' parameters",
    ),
    MoveSpec(
        name="model-jump",
        propose=propose_model_jump,
        select_targets=allocate_site_model_proposals(select_discrete_parameters, 20),
        weight=0.4,
        is_discrete_jump=True,
        required_for="the choice of model",
    ),
)
