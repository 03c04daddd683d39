"""Fit the reference distribution of an unrooted tree."""

import math

import numpy as np

from mcmcmc.jit.arrays import Floats, Floats2, Floats3, Indices, Integers
from mcmcmc.models.state import State
from mcmcmc.sampler.stepping_stone.reference_fit import FittedArrays, fit_topology, make_topology_fields
from mcmcmc.sampler.stepping_stone.unrooted_reference import (
    UnrootedReference,
    compute_log_unrooted_ratio,
    draw_unrooted_tree,
    write_clade_keys,
)
from mcmcmc.spec.analysis import Analysis
from mcmcmc.tree.split_keys import make_taxon_keys

_KEY, _CHILD_KEY, _IS_CONSTRAINED, _LENGTHS = range(4)
_MIN_SHAPE = 0.05
"""With a smaller gamma shape, a drawn length could underflow."""


class UnrootedFitter:
    """The `TreeFitter` of an unrooted tree.

    A table has one row for each branch of the tree, rooted at taxon 0. The columns are the clade's key, the smaller key
    of its children, whether it is constrained, and the branch's length in each length set.
    """

    def __init__(self, analysis: Analysis) -> None:
        self._taxon_keys = make_taxon_keys(len(analysis.alignment.taxa))
        self.table_shape = (2 * len(self._taxon_keys) - 3, _LENGTHS + analysis.length_set_count)

    def tabulate_state(self, state: State) -> Floats2:
        tree = state.tree
        parents, parent_half_edges = np.zeros(tree.edge_count, np.int32), np.zeros(tree.edge_count + 1, np.int32)
        keys, child_keys = np.zeros((2, tree.edge_count + 1), np.int64)
        write_clade_keys(tree, self._taxon_keys, parents, parent_half_edges, keys)
        child_keys[parents[1:]] = keys[1:-1]
        constraint_indices, is_internal = (
            tree.constraint_index[tree.node],
            np.arange(tree.edge_count + 1) >= tree.taxon_count,
        )
        columns = (
            keys,
            np.minimum(child_keys, child_keys ^ keys),
            is_internal & (constraint_indices[parent_half_edges] != constraint_indices[parent_half_edges ^ 1]),
        )
        return np.column_stack([*columns, tree.length[:, parent_half_edges >> 1].T])[1:]

    def fit_arrays(self, tables: Floats3) -> FittedArrays:
        rows = tables.reshape(-1, tables.shape[2])
        arrays, clades = fit_topology(rows[:, _KEY], rows[:, _CHILD_KEY], self._taxon_keys)
        counts = np.bincount(clades, minlength=len(arrays["keys"]))
        return arrays | {
            "is_constrained": np.bincount(clades, rows[:, _IS_CONSTRAINED], len(counts)) > 0,
            "gammas": np.stack([_fit_gammas(lengths, clades, counts) for lengths in rows[:, _LENGTHS:].T], axis=1),
        }

    def make_tree_reference(self, arrays: FittedArrays) -> UnrootedReference:
        edge_count = self.table_shape[0]
        return UnrootedReference(
            **make_topology_fields(arrays, len(self._taxon_keys)),
            is_constrained=arrays["is_constrained"],
            gammas=arrays["gammas"],
            parents=np.zeros(edge_count, np.int32),
            parent_half_edges=np.zeros(edge_count + 1, np.int32),
            node_keys=np.zeros(edge_count + 1, np.int64),
            node_clades=np.zeros(edge_count + 1, np.int32),
            edge_terms=np.zeros(edge_count),
            compute_log_ratio=compute_log_unrooted_ratio,
            draw_tree=draw_unrooted_tree,
        )


def _fit_gammas(lengths: Floats, clades: Indices, counts: Integers) -> Floats2:
    """Fit a gamma distribution to the `lengths` of each clade, and return [clade, SHAPE or RATE or CONSTANT].

    `clades` has the clade of each length, and `counts` the number of lengths of each clade. Each clade also has one
    pseudo-observation, which is exponential with the mean length of the rarer clades.
    """
    prior_mean = np.average(lengths, weights=1 / counts[clades] ** 2)
    sums, log_sums = (np.bincount(clades, values, len(counts)) for values in (lengths, np.log(lengths)))
    # The log of the mean minus the mean of the logs gives the shape, by Minka's (2002) approximation.
    log_gap_sums = counts * np.log(np.where(counts > 0, sums / np.maximum(counts, 1), 1)) - log_sums
    log_gap = (log_gap_sums + np.euler_gamma) / (counts + 1)
    shapes = np.maximum((3 - log_gap + np.sqrt((log_gap - 3) ** 2 + 24 * log_gap)) / (12 * log_gap), _MIN_SHAPE)
    rates = shapes * (counts + 1) / (sums + prior_mean)
    return np.column_stack([shapes, rates, shapes * np.log(rates) - np.vectorize(math.lgamma)(shapes)])
