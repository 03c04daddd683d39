"""Node ages that fit the mutation counts of a starting tree.

A branch of duration t with k mutations has the log likelihood k log t - rate * t. The tree prior acts like half a
further event on each branch, since a binary tree has one coalescence for two branches, and raises the rate of events.
The ages therefore maximize the sum of (k + 1/2) log t - event_rate * t, which is concave and keeps durations positive.
"""

import numpy as np

from mcmcmc.jit.arrays import Floats, Indices

_MAX_ITERATIONS = 100
_DURATION_TOLERANCE = 0.02
_STEP_TO_BOUNDARY = 0.9


def fit_ages(parents: Indices, counts: Floats, ages: Floats, event_rate: float) -> Floats:
    """Return the optimal ages, by node of the binary tree `parents`, for its mutation `counts` and `event_rate`.

    The initial `ages` must give every branch a positive duration, and the tips keep theirs. The method is Newton's, on
    the primal and dual variables together, and a step takes time linear in the nodes.
    """
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    ages, taxon_count, event_counts = ages.copy(), int(parents.min()), counts + 0.5
    nodes = sparse.eye_array(len(ages), format="csr")
    # [branch, inner node]: the derivative of a duration with respect to an age.
    incidence = (nodes[parents] - nodes[:-1])[:, taxon_count:]
    # At the optimum, a branch's dual variable is its event count divided by its duration.
    duals = np.full(len(parents), event_rate, np.float64)
    for _ in range(_MAX_ITERATIONS):
        durations = ages[parents] - ages[:-1]
        densities = event_counts / durations
        hessian = incidence.T @ incidence.multiply((duals / durations)[:, None])
        # Every node precedes its parent, so elimination in that order creates no new entries.
        age_steps = spsolve(hessian.tocsc(), incidence.T @ (densities - event_rate), "NATURAL")
        relative_steps = incidence @ age_steps / durations
        relative_dual_steps = densities / duals - 1 - relative_steps
        ages[taxon_count:] += _limit_step(relative_steps) * age_steps
        duals *= 1 + _limit_step(relative_dual_steps) * relative_dual_steps
        if np.abs(relative_steps).max() < _DURATION_TOLERANCE:
            break
    return ages


def _limit_step(relative_steps: Floats) -> float:
    """Return the fraction, at most 1, of `relative_steps` that keeps every value positive."""
    return _STEP_TO_BOUNDARY / max(-float(relative_steps.min()), _STEP_TO_BOUNDARY)
