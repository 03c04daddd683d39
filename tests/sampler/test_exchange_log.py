"""A move that overflows the tree's undo log stops the run, and writes nothing past the log."""

import numpy as np
import pytest
from analysis_helpers import make_analysis, simulate_dna

from mcmcmc.jit import entry
from mcmcmc.models.state import State
from mcmcmc.moves import catalogue
from mcmcmc.moves.move import Move
from mcmcmc.moves.move_spec import MoveSpec, apply_once
from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.tree.tree import MAX_EXCHANGES, exchange_half_edges

GUARD_VALUE = -7


@entry
def propose_repeated_nni(state: State, move: Move) -> float:
    """Make `move.step_size` exchanges across the first internal edge."""
    tree = state.tree
    first, second = tree.next[2 * tree.taxon_count], tree.next[2 * tree.taxon_count + 1]
    for _ in range(int(move.step_size)):
        exchange_half_edges(tree, first, second)
    return 0.0


def build_ensemble(monkeypatch, exchange_count):
    """Return an ensemble whose only move makes `exchange_count` exchanges, and the rows after its undo log."""
    spec = MoveSpec("repeated-nni", propose_repeated_nni, apply_once, weight=1, step_size=exchange_count)
    monkeypatch.setattr(catalogue, "CATALOGUE", (spec,))
    ensemble = build_ensembles(make_analysis(simulate_dna(5, 20), "JC", chains=1), {0: range(1)})[0]
    padded_log = np.full((2 * MAX_EXCHANGES, 2), GUARD_VALUE, np.int32)
    ensemble.chains[0].state.tree.exchanges = padded_log[:MAX_EXCHANGES]
    return ensemble, padded_log[MAX_EXCHANGES:]


def test_move_can_fill_the_log(monkeypatch):
    ensemble, guard_rows = build_ensemble(monkeypatch, MAX_EXCHANGES)
    ensemble.advance_to(10, 1)
    assert ensemble.get_statistics()["moves"][0]["accepted"] == 10
    assert (ensemble.chains[0].state.tree.exchanges != GUARD_VALUE).all() and (guard_rows == GUARD_VALUE).all()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_log_overflow_stops_the_run(monkeypatch):
    ensemble, guard_rows = build_ensemble(monkeypatch, MAX_EXCHANGES + 1)
    with pytest.raises(IndexError, match="MAX_EXCHANGES"):
        ensemble.advance_to(10, 1)
    assert (guard_rows == GUARD_VALUE).all()
