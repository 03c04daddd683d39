"""Restore the constant sites of a variable-sites DNA alignment from their counts (`constant_sites`)."""

from collections.abc import Sequence

import numpy as np

from mcmcmc.characters.alignment import Patterns
from mcmcmc.characters.sparse_matrix import SparseMatrix, join_columns
from mcmcmc.config.model_string import ParsedModel
from mcmcmc.errors import InputError

_MAX_MISSING_FRACTION = 0.1


def find_constant_site_partition(models: Sequence[tuple[str, ParsedModel]]) -> int:
    """Return the index of the only DNA partition in `models`, a sequence of (partition name, model).

    Raise an `InputError` if there is not exactly one, or if its model is incompatible with constant-site counts.
    """
    indices = [index for index, (_, model) in enumerate(models) if "dna" in model.data_types]
    if not indices:
        raise InputError(
            "these are counts of A, C, G and T, and no partition is DNA. Remove them. "
            "For other data without constant sites, add +ASC to the model."
        )
    if len(indices) > 1:
        first, second = (models[index][0] for index in indices[:2])
        raise InputError(
            f"it is ambiguous how the counts divide among the {len(indices)} DNA partitions, such as {first} and "
            f"{second}. Analyze the DNA as one partition, or replace the counts by +ASC in each model."
        )
    model = models[indices[0]][1]
    if model.codings:
        raise InputError(
            f"the counts restore the constant sites, and {model} says that there are none. Remove +ASC or the counts."
        )
    if model.unit:
        raise InputError(f"these are counts of single sites, which {model} does not model. Give the full alignment.")
    return indices[0]


def add_constant_sites(patterns: Patterns, counts: Sequence[int], notices: list[str]) -> Patterns:
    """Return `patterns` with `counts[state]` additional constant sites of each state.

    A taxon without any data is missing at those sites too. A notice is appended to `notices` if some taxa have so much
    missing data that the counts probably overstate their coverage.
    """
    alphabet = patterns.alphabet
    known_counts = patterns.count_known_sites()
    has_data = known_counts > 0
    if sparse_count := int((known_counts[has_data] < (1 - _MAX_MISSING_FRACTION) * patterns.weights.sum()).sum()):
        notices.append(
            f"the constant sites count as sequenced in every taxon, but {sparse_count:,} of the taxa lack more than "
            f"{_MAX_MISSING_FRACTION:.0%} of the alignment's sites, so their branches may be too short. "
            "Analyze the full alignment to avoid that."
        )
    constant_codes = np.where(has_data[:, None], np.arange(len(counts)), alphabet.missing_code).astype(
        alphabet.code_dtype
    )
    weights, is_new = patterns.weights.copy(), np.array(counts) > 0
    is_constant = patterns.count_states() == has_data.sum()
    for state in np.flatnonzero(is_new).tolist():
        if len(matches := np.flatnonzero(is_constant[:, state])):
            weights[matches[0]] += counts[state]
            is_new[state] = False
    weights, new_codes = np.append(weights, np.array(counts, np.int64)[is_new]), constant_codes[:, is_new]
    if isinstance(patterns.matrix, SparseMatrix):
        new_columns = SparseMatrix.from_rows(new_codes, new_codes[has_data.argmax()])
        return Patterns(join_columns([patterns.matrix, new_columns]), weights, alphabet, patterns.pattern_by_site)
    codes = np.hstack([patterns.matrix, new_codes])
    order = np.argsort(-weights, kind="stable")
    new_indices = np.append(np.argsort(order), -1)
    return Patterns(
        np.ascontiguousarray(codes[:, order]), weights[order], alphabet, new_indices[patterns.pattern_by_site]
    )
