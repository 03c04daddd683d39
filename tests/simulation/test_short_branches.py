"""On a short branch of a large alignment, only the sites that may change are drawn."""

import numpy as np
from scipy.linalg import expm

from mcmcmc.simulation.sequences import _evolve_branch


def test_thinning_keeps_the_transition_probabilities():
    rng = np.random.default_rng(1)
    rates = rng.uniform(0.1, 1, (4, 4))
    rates -= np.diag(rates.sum(axis=1))
    transitions = np.array([expm(rates * length) for length in (0.0, 0.001, 0.003)])
    rows = np.arange(12).repeat(300_000)
    states = _evolve_branch(transitions, rows // 4 * 4, (rows % 4).astype(np.uint8), True, rng)
    counts, expected = np.bincount(4 * rows + states, minlength=48), 300_000 * transitions.ravel()
    assert (np.abs(counts - expected) <= 4 * np.sqrt(expected * (1 - transitions.ravel()))).all()
