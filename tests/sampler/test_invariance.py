"""Each move, and the complete schedule, leaves the prior invariant in every scenario that uses it."""

import pytest
from scenarios import SCENARIOS, outbreaks

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.random import draw_boolean
from mcmcmc.models.state import State, update_split_index
from mcmcmc.moves.catalogue import CATALOGUE
from mcmcmc.moves.move import FIXED_LENGTH_SUBCHAIN, MAPPED_SUBCHAIN, NO_SUBCHAIN, REJECT, Move
from mcmcmc.moves.parameters.parameter_walk import propose_parameter_walk
from mcmcmc.moves.unrooted.branch_length import perturb_length
from mcmcmc.moves.unrooted.clade_redraw import propose_clade_redraw
from mcmcmc.moves.unrooted.fitted_length import propose_fitted_length
from mcmcmc.moves.unrooted.guided_spr import regraft_by_parsimony
from mcmcmc.moves.unrooted.learned_spr import propose_learned_spr
from mcmcmc.moves.unrooted.regraft import get_moving_half_edge
from mcmcmc.tree.tree import exchange_half_edges, has_same_constraint

CASES = [(scenario, *key) for scenario in SCENARIOS for key in (*scenario.move_keys, (None, NO_SUBCHAIN))]
SUFFIXES = {NO_SUBCHAIN: "", MAPPED_SUBCHAIN: "-mapped", FIXED_LENGTH_SUBCHAIN: "-fixed-length"}


@pytest.mark.parametrize(
    ("scenario", "move", "subchain"),
    CASES,
    ids=[f"{scenario.name}-{move or 'all'}{SUFFIXES[subchain]}" for scenario, move, subchain in CASES],
)
def test_invariance(scenario, move, subchain):
    assert scenario.is_invariant(move, subchain=subchain), scenario.scores.round(1)


def test_every_move_is_in_some_scenario():
    assert {spec for scenario in (*SCENARIOS, *outbreaks.SCENARIOS) for spec in scenario.move_specs} == set(CATALOGUE)


@entry
def propose_length_without_jacobian(state: State, move: Move) -> float:
    perturb_length(state, 0, state.tree.virtual_root >> 1, move.step_size)
    return 0.0


@entry
def propose_guided_spr_with_scaled_ratio(state: State, move: Move) -> float:
    log_ratio = regraft_by_parsimony(state, move, get_moving_half_edge(state.tree))
    return REJECT if log_ratio == REJECT else 0.8 * log_ratio


call_learned_spr, call_fitted_length = compiled(propose_learned_spr.function), compiled(propose_fitted_length.function)


@entry
def propose_learned_spr_with_scaled_ratio(state: State, move: Move) -> float:
    return 0.8 * call_learned_spr(state, move)


@entry
def propose_fitted_length_with_scaled_ratio(state: State, move: Move) -> float:
    return 0.8 * call_fitted_length(state, move)


call_clade_redraw = compiled(propose_clade_redraw.function)


@entry
def propose_clade_redraw_with_scaled_ratio(state: State, move: Move) -> float:
    """Only the last of a step's attempts has the wrong ratio."""
    return 0.8 * call_clade_redraw(state, move)


@entry
def propose_nni_without_rescaling_jacobian(state: State, move: Move) -> float:
    tree = state.tree
    if not has_same_constraint(tree, tree.virtual_root, tree.virtual_root ^ 1):
        return REJECT
    near, far = tree.next[tree.virtual_root], tree.next[tree.virtual_root ^ 1]
    exchange_half_edges(
        tree,
        tree.next[near] if draw_boolean(state.random) else near,
        tree.next[far] if draw_boolean(state.random) else far,
    )
    update_split_index(state, True)
    return 0.0


@pytest.mark.parametrize(
    ("name", "incorrect_move"),
    [
        ("branch-length", propose_length_without_jacobian),
        ("guided-spr", propose_guided_spr_with_scaled_ratio),
        ("learned-spr", propose_learned_spr_with_scaled_ratio),
        ("fitted-length", propose_fitted_length_with_scaled_ratio),
        ("clade-redraw", propose_clade_redraw_with_scaled_ratio),
        ("nni", propose_nni_without_rescaling_jacobian),
    ],
)
def test_wrong_hastings_ratio_is_detected(name, incorrect_move):
    assert not SCENARIOS[0].is_invariant(name, incorrect_move)


def test_every_parameter_walk_declares_its_adaptation():
    walks = [spec for spec in CATALOGUE if spec.propose is propose_parameter_walk]
    assert len(walks) > 1 and all(spec.is_fitted and spec.is_random_walk for spec in walks)
