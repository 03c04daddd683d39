"""The interface of a move.

A move is an `@entry` function of the `State` and a `Move`. It edits the state through the edit functions of the tree
and the parameters, and returns its log Hastings ratio, including any Jacobian. It returns REJECT if it has no valid
proposal. The sampler evaluates the prior and the likelihood, and then commits or rolls back the edits.
"""

import math
from collections.abc import Callable

from mcmcmc.jit import Struct
from mcmcmc.jit.arrays import Floats, Floats2, Indices, Indices2
from mcmcmc.models.state import State

REJECT = -math.inf
WHOLE_TREE, VIRTUAL_ROOT_EDGE, MOVING_END, BOTH_ENDS, PARENT_END, UNMAPPED = range(6)
"""A move's scope, which is the set of edges whose split uncertainty determines how often it is proposed.

A WHOLE_TREE move is never skipped. VIRTUAL_ROOT_EDGE is that edge alone, MOVING_END is the two other edges at the node
that a regraft moves, and BOTH_ENDS is the virtual root's edge with its four neighbors. PARENT_END is the two other
edges at the older end of the virtual root's edge in a time tree. An UNMAPPED move has no edges: it is skipped in
the chain whose mapped subchain does the same work.
"""
NO_SUBCHAIN, MAPPED_SUBCHAIN, FIXED_LENGTH_SUBCHAIN, SITE_MODEL_SUBCHAIN = range(4)
"""Where a move is proposed: in the generations of a round, or in one of the subchains of `sampler/subchains.py`."""


class Move(Struct):
    """A move's function and its tuning at one temperature level.

    `step_size`, `scope` and `min_visit_rate` are described in `MoveSpec`. The move's block is the parameter
    `coordinates` with these indices, followed by the log tree length if `includes_tree_length` is 1.

    For a fitted move, warm-up estimates the block's `mean`, the `cholesky_factor` of its covariance, and each
    coordinate's `skew_lambda`, which is the parameter of a transform that removes skewness. `deviates` is workspace of
    the block's length. For a discrete coordinate, `adjacent_levels[i, j]` is 1 if it may jump from level i to level j.
    A move that `counts_inner_steps` makes Metropolis-Hastings steps of its own, and counts those as its proposals.
    In a subchain, a move that has accepted or rejected steps without logging its edits reports them in
    `inner_step_count` and `inner_accepted_count`. The sampler then recomputes the prior and commits.
    """

    propose: Callable[[State, "Move"], float]
    step_size: float
    scope: int
    min_visit_rate: float
    coordinates: Indices
    includes_tree_length: int
    mean: Floats
    skew_lambda: Floats
    cholesky_factor: Floats2
    deviates: Floats
    adjacent_levels: Indices2
    counts_inner_steps: int = 0
    inner_step_count: int = 0
    inner_accepted_count: int = 0
