"""The reference distribution of generalized stepping-stone sampling (Fan et al. 2011), which approximates the
posterior.

The topology has the conditional clade distribution of the warm-up trees (Larget 2013). `unrooted_reference.py` and
`time_reference.py` add the tree's continuous variables. Each continuous parameter of the site models is normal in its
coordinates, and everything else keeps its prior. The distribution has the same total mass as the prior.

A division of a clade that warm-up never saw is an unsupported split, and the reference gives a tree with one no mass.
The levels between the reference and the posterior must reach such trees, so they apply a fixed penalty for each
unsupported split instead.
"""

import math
from collections.abc import Callable
from typing import Self

from mcmcmc.jit import Struct, compiled, entry
from mcmcmc.jit.arrays import Floats, Indices, Indices2, Integers
from mcmcmc.jit.random import Random, draw_normal, draw_uniform
from mcmcmc.models.state import State, evaluate_log_likelihood, evaluate_log_prior, finalize_proposal
from mcmcmc.moves.move import Move
from mcmcmc.moves.parameters.block_coordinates import multiply_cholesky_row
from mcmcmc.tree.orientation import invalidate_all_nodes
from mcmcmc.tree.split_keys import EMPTY


class TreeReference(Struct):
    """A conditional clade distribution. A subclass adds the tree's continuous variables and supplies the entries.

    Clade 0 is the root's, the single taxa follow from clade 1 on, and the last clade represents all unseen ones.
    `slots` is the hash table of their `keys`. The splits of a clade have the indices from `first_split[clade]` up to
    `first_split[clade + 1]`. Each has two `children` and an entry in `log_split_probabilities`. An unsupported split
    has `log_penalty` instead.

    `compute_log_ratio` returns log(reference density / prior density) of the tree's variables, and sets
    `unsupported_split_count`. `draw_tree` replaces those variables by an exact draw.
    """

    keys: Integers
    slots: Indices
    first_split: Indices
    children: Indices2
    log_split_probabilities: Floats
    log_penalty: float
    unsupported_split_count: int = 0
    compute_log_ratio: Callable[[Self, State], float]
    draw_tree: Callable[[Self, State], None]


class ReferenceDistribution(Struct):
    """The reference distribution of the tree and the parameters.

    `trees` is empty if the tree keeps its prior, and otherwise has one entry. `normals[i]` holds the normal fit of the
    free parameter with index `parameters[i]`, and `log_constant` normalizes all those fits. `compute_log_ratio` also
    sets `unsupported_split_count`.
    """

    trees: list[TreeReference]
    normals: list[Move]
    parameters: Indices
    log_constant: float
    unsupported_split_count: int = 0
    compute_log_ratio: Callable[["ReferenceDistribution", State], float]
    draw_state: Callable[["ReferenceDistribution", State], None]


@compiled
def find_split(clades: TreeReference, clade: int, child: int) -> int:
    """Return the index of the split of `clade` that has this `child`, or EMPTY if it is unsupported."""
    for split in range(clades.first_split[clade], clades.first_split[clade + 1]):
        if clades.children[split, 0] == child or clades.children[split, 1] == child:
            return split
    return EMPTY


@compiled
def draw_split(clades: TreeReference, clade: int, random: Random) -> int:
    """Draw the index of a split of `clade`."""
    split = clades.first_split[clade]
    remaining = draw_uniform(random) - math.exp(clades.log_split_probabilities[split])
    while remaining >= 0 and split + 1 < clades.first_split[clade + 1]:
        split += 1
        remaining -= math.exp(clades.log_split_probabilities[split])
    return int(split)


@compiled
def draw_log_gamma(random: Random, shape: float) -> float:
    """Draw the log of a gamma(`shape`, 1) variable.

    That variable is Marsaglia and Tsang's (2000) draw for shape + 1, times uniform ** (1 / shape).
    """
    center = shape + 2 / 3
    while True:
        deviate = draw_normal(random)
        cube = (1 + deviate / math.sqrt(9 * center)) ** 3
        if cube > 0 and math.log(1 - draw_uniform(random)) < deviate**2 / 2 + center * (1 - cube + math.log(cube)):
            return math.log(center * cube) + math.log(1 - draw_uniform(random)) / shape


@entry
def compute_log_reference_ratio(reference: ReferenceDistribution, state: State) -> float:
    """Return log(reference density / prior density) at `state`, whose prior must be up to date."""
    parameters, log_ratio = state.parameters, reference.log_constant
    reference.unsupported_split_count = 0
    for tree_reference in reference.trees:
        log_ratio += tree_reference.compute_log_ratio(tree_reference, state)
        reference.unsupported_split_count = tree_reference.unsupported_split_count
    for index, normal in enumerate(reference.normals):
        for row, coordinate in enumerate(normal.coordinates):
            normal.deviates[row] = 0.0
            deviation = parameters.coordinates[coordinate] - normal.mean[row]
            normal.deviates[row] = (deviation - multiply_cholesky_row(normal, row)) / normal.cholesky_factor[row, row]
            log_ratio -= normal.deviates[row] ** 2 / 2
        parameter_index = reference.parameters[index]
        log_ratio -= parameters.log_priors[parameter_index] + parameters.log_jacobians[parameter_index]
    return log_ratio


@entry
def draw_reference_state(reference: ReferenceDistribution, state: State) -> None:
    """Replace the tree of `state` by an exact draw from `reference`, not all of which local moves are sure to reach.

    A draw whose prior or likelihood rounds to 0 is repeated, because no level accepts such a state.
    """
    tree_reference = reference.trees[0]
    while True:
        tree_reference.draw_tree(tree_reference, state)
        invalidate_all_nodes(state.parsimony.orientation, state.tree)
        state.log_prior = evaluate_log_prior(state, True)
        if math.isfinite(state.log_prior):
            state.log_likelihood = evaluate_log_likelihood(state, True)
            finalize_proposal(state, True)
            if math.isfinite(state.log_likelihood):
                return
