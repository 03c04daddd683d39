"""Fit the reference distribution to warm-up samples. A poor fit costs time but causes no bias."""

import math
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from mcmcmc.jit.arrays import Floats, Floats2, Floats3, Indices, Integers
from mcmcmc.models.state import State
from mcmcmc.moves.move import Move
from mcmcmc.sampler.stepping_stone.reference import (
    ReferenceDistribution,
    TreeReference,
    compute_log_reference_ratio,
    draw_reference_state,
)
from mcmcmc.tree.split_keys import EMPTY, make_hash_slots

FittedArrays = dict[str, np.ndarray]
"""The fitted fields of a `TreeReference`, by name."""


class TreeFitter(Protocol):
    """Fits the `TreeReference` of one kind of tree to tables of `table_shape`, each of which describes a state."""

    table_shape: tuple[int, int]

    def tabulate_state(self, state: State) -> Floats2:
        """Return the table of `state`."""

    def fit_arrays(self, tables: Floats3) -> FittedArrays:
        """Return the fit to `tables`, which is [sample, row, column]."""

    def make_tree_reference(self, arrays: FittedArrays) -> TreeReference:
        """Build the distribution from the result of `fit_arrays`."""


def fit_topology(clade_keys: Floats, child_keys: Floats, first_keys: Integers) -> tuple[FittedArrays, Indices]:
    """Fit a conditional clade distribution to the nodes of many trees. Return it, and the clade index of each node.

    `clade_keys` has each node's key, and `child_keys` the smaller key of its children, or 0 for a taxon. `first_keys`
    are those of the root's clade and of the single taxa.
    """
    node_keys, is_internal = clade_keys.astype(np.int64), child_keys > 0
    keys = np.concatenate([first_keys, np.setdiff1d(node_keys, first_keys)])
    order = np.argsort(keys)

    def find_clades(query_keys: Integers) -> Indices:
        return order[np.searchsorted(keys, query_keys, sorter=order)].astype(np.int32)

    clades, smaller_keys = find_clades(node_keys), child_keys[is_internal].astype(np.int64)
    triples = np.column_stack(
        [clades[is_internal], find_clades(smaller_keys), find_clades(node_keys[is_internal] ^ smaller_keys)]
    )
    splits, split_counts = np.unique(triples, axis=0, return_counts=True)
    return {
        "keys": np.append(keys, EMPTY),
        "first_split": np.searchsorted(splits[:, 0], np.arange(len(keys) + 2)).astype(np.int32),
        "children": np.ascontiguousarray(splits[:, 1:]),
        "log_split_probabilities": np.log(split_counts / np.bincount(clades)[splits[:, 0]]),
    }, clades


def make_topology_fields(arrays: FittedArrays, taxon_count: int) -> dict[str, Any]:
    """Return the arguments for the data fields of `TreeReference`, given `arrays` that include `fit_topology`'s."""
    return {
        **{field: arrays[field] for field in ("keys", "first_split", "children", "log_split_probabilities")},
        "slots": make_hash_slots(arrays["keys"]),
        # There are fewer than (2n)^n trees, so this penalty leaves the unsupported ones little total mass.
        "log_penalty": -math.log(2 * taxon_count),
    }


def make_reference(trees: list[TreeReference], normals: Mapping[int, Move]) -> ReferenceDistribution:
    """Build the reference distribution.

    `trees` is empty if the tree keeps its prior. `normals` are the fitted moves, by the index of their parameter among
    the free parameters.
    """
    scales = [scale for normal in normals.values() for scale in np.diag(normal.cholesky_factor)]
    return ReferenceDistribution(
        trees=trees,
        normals=list(normals.values()),
        parameters=np.array(list(normals), np.int32),
        log_constant=-sum(math.log(scale * math.sqrt(2 * math.pi)) for scale in scales),
        compute_log_ratio=compute_log_reference_ratio,
        draw_state=draw_reference_state,
    )
