"""The invariance test detects a wrong Hastings ratio in the moves of time trees, and in `partition-sweep`."""

import math

import pytest
from scenarios import SCENARIOS

from mcmcmc.jit import entry
from mcmcmc.jit.structs import make_downcast
from mcmcmc.models.state import State
from mcmcmc.moves.move import FIXED_LENGTH_SUBCHAIN, MAPPED_SUBCHAIN, NO_SUBCHAIN, REJECT, Move

SCENARIO_BY_NAME = {scenario.name: scenario for scenario in SCENARIOS}
UNDATED, PARTITIONED = "constant-undated-igr", "multipliers-time"


class BiasedMove(Move):
    """Proposes `inner`, but multiplies its log ratio by `ratio_factor` and adds a spurious log Jacobian.

    That is the one of the node ages and branch rates with respect to their logarithms, times `jacobian_factor`.
    """

    inner: Move
    ratio_factor: float
    jacobian_factor: float


as_biased_move = make_downcast(BiasedMove)


@entry
def propose_biased(state: State, move: Move) -> float:
    biased = as_biased_move(move)
    if biased is None:
        return REJECT
    log_ratio, time_tree, log_jacobian = biased.inner.propose(state, biased.inner), state.time_trees[0], 0.0
    for node in time_tree.nodes:
        log_jacobian += time_tree.log_rate[node] - time_tree.stored_log_rate[node]
        if time_tree.age[node] > 0:
            log_jacobian += math.log(time_tree.age[node] / time_tree.stored_age[node])
    return biased.ratio_factor * log_ratio + biased.jacobian_factor * log_jacobian if log_ratio > REJECT else REJECT


def is_invariant_with_bias(scenario_name, move_name, subchain, ratio_factor, jacobian_factor):
    def wrap_move(move):
        fields = {name: getattr(move, name) for name in Move.__annotations__} | {"propose": propose_biased}
        return BiasedMove(**fields, inner=move, ratio_factor=ratio_factor, jacobian_factor=jacobian_factor)

    return SCENARIO_BY_NAME[scenario_name].is_invariant(move_name, subchain=subchain, wrap_move=wrap_move)


def test_unbiased_wrapper_is_invariant():
    assert is_invariant_with_bias(UNDATED, "reroot", FIXED_LENGTH_SUBCHAIN, 1, 0)


@pytest.mark.parametrize(
    ("scenario_name", "move_name", "subchain", "ratio_factor", "jacobian_factor"),
    [
        (UNDATED, "time-regraft", NO_SUBCHAIN, 0.5, 0),
        (UNDATED, "learned-regraft", NO_SUBCHAIN, 0.5, 0),
        (UNDATED, "hamiltonian", MAPPED_SUBCHAIN, 0.5, 0),
        (UNDATED, "node-age", MAPPED_SUBCHAIN, 0.5, 0),
        (UNDATED, "polytomy-regraft", MAPPED_SUBCHAIN, 0.5, 0),
        (PARTITIONED, "partition-sweep", NO_SUBCHAIN, 0.5, 0),
        # The only term of these ratios is that of the intervals of the redrawn age.
        (UNDATED, "polytomy-exchange", MAPPED_SUBCHAIN, 0, 0),
        (PARTITIONED, "reroot", FIXED_LENGTH_SUBCHAIN, 0, 0),
        # These proposals are symmetric.
        (UNDATED, "branch-rate", MAPPED_SUBCHAIN, 1, 0.5),
        (UNDATED, "root-slide", FIXED_LENGTH_SUBCHAIN, 1, 0.5),
    ],
)
def test_wrong_hastings_ratio_is_detected(scenario_name, move_name, subchain, ratio_factor, jacobian_factor):
    assert not is_invariant_with_bias(scenario_name, move_name, subchain, ratio_factor, jacobian_factor)
