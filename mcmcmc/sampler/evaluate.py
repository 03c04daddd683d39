"""Likelihoods of given trees, computed by the sampler's engine.

A tree is a `parents` array as in `samples.Trees`, and may be rooted or have polytomies. Its `lengths` are in
substitutions per site, as [branch] or [length set, branch]. The precision is float64 unless the analysis sets float32.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from mcmcmc.jit.arrays import Floats2
from mcmcmc.jit.random import RandomStream
from mcmcmc.models.state import State
from mcmcmc.sampler.build import StateBuilder, get_tree_variables, recompute_state
from mcmcmc.spec.analysis import Analysis, Distribution
from mcmcmc.tree.parents import build_tree_from_parents


class LikelihoodEvaluator:
    """Evaluates successive trees in one state. `values` hold the free parameters' values by column name."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = replace(analysis, time=None, prior_only=False, branch_prior=Distribution("fixed", ()))
        self._builder = StateBuilder(self._analysis)
        self._state: State | None = None

    def load_state(self, values: Mapping[str, float], parents: ArrayLike, lengths: ArrayLike) -> State:
        """The state with these parameter `values` and this tree, evaluated. The next call overwrites it."""
        builder, analysis, float_bits = self._builder, self._analysis, self._analysis.float_bits or 64
        parents = np.asarray(parents, np.int32)
        lengths = np.broadcast_to(np.asarray(lengths, float), (analysis.length_set_count, len(parents)))
        tree = build_tree_from_parents(builder.taxon_count, parents, lengths)
        if self._state is None:
            self._state = builder.build_state(
                get_tree_variables(tree), RandomStream(0), float_bits, builder.make_pools(float_bits, 1)
            )
            if not analysis.free_parameters:
                return self._state
        state = self._state
        state.tree.node[:], state.tree.next[:], state.tree.length[:] = tree.node, tree.next, tree.length
        for parameter in analysis.free_parameters:
            scaled_values = np.array([values[label] for label in parameter.labels])
            value_indices = builder.parameter_layout.values[parameter.name]
            state.parameters.values[value_indices] = scaled_values / (parameter.scales or 1)
        recompute_state(state)
        return state

    def __call__(self, values: Mapping[str, float], parents: ArrayLike, lengths: ArrayLike) -> list[Floats2]:
        """For each partition, [class, pattern]: see `LikelihoodEngine.compute_class_log_likelihoods`."""
        state = self.load_state(values, parents, lengths)
        engines = dict(zip(self._builder.partitions, state.engines, strict=True))
        return [
            engines[partition].compute_class_log_likelihoods(len(partition.patterns.weights))
            if partition in engines
            else np.zeros((partition.model.class_count, 0))
            for partition in self._analysis.partitions
        ]


def compute_log_likelihood(analysis: Analysis, parents: ArrayLike, lengths: ArrayLike) -> float:
    """The log likelihood of one tree. Every parameter of `analysis` must be fixed."""
    return LikelihoodEvaluator(analysis).load_state({}, parents, lengths).log_likelihood
