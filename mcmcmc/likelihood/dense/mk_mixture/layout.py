"""The memory layout of a mixture over state counts.

All the patterns of a block have the same `BlockKind`. An internal node's partial is [block][rate][row][lane], where the
rows are those of each unordered class that has enough states, and then one row of exponents. A block of masks is
[rate][class][row][lane]. The rows of any ordered classes follow those of all the blocks. Tips have the ordinary
layout, in which each pattern's span of states comes first.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alignment import Patterns
from mcmcmc.characters.excluded_patterns import ExcludedPatterns
from mcmcmc.jit.arrays import Integers, Integers2
from mcmcmc.jit.lanes import VECTOR_BYTES
from mcmcmc.likelihood.dense.layout import Layout
from mcmcmc.likelihood.dense.mk_mixture.embeddings import list_embeddings
from mcmcmc.likelihood.dense.site_data import OrderedClasses, SiteData, StateCountClasses, make_site_data
from mcmcmc.spec.analysis import SiteModel

ROWS_PER_TERM = 3
"""A term of the excluded patterns has rows for the common state, any absent state, and its singleton states."""
_OPERATIONS_PER_ROW, _OPERATIONS_PER_MATRIX = 2, 60


def count_ordered_terms(layout: Layout) -> int:
    """The number of terms for each common state of an ordered class: 4 if uninformative patterns are excluded."""
    return 1 if layout.term_count == 1 else 4


class BlockKind(NamedTuple):
    """A pattern's flag in `Patterns.is_ordered`, and the number of states that it shows or, if it is ordered, spans."""

    is_ordered: bool
    span: int


@dataclass(frozen=True)
class MkMixtureLayout(Layout):
    """The state counts of the unordered and the ordered classes, each ascending, and the kind of each observed block.

    `is_consecutive` is true if no ordered pattern skips a symbol.
    """

    unordered_counts: tuple[int, ...] = ()
    ordered_counts: tuple[int, ...] = ()
    block_kinds: tuple[BlockKind, ...] = ()
    is_consecutive: bool = False

    @property
    def rate_count(self) -> int:
        return self.category_count // self.matrix_count

    @cached_property
    def embeddings(self) -> dict[BlockKind, list[Integers2]]:
        """The result of `list_embeddings` for each kind of block and each ordered class."""
        return {
            kind: [
                list_embeddings(count, kind.span, kind.is_ordered, self.is_consecutive) for count in self.ordered_counts
            ]
            for kind in set(self.block_kinds)
        }

    @cached_property
    def row_offsets(self) -> Integers:
        """The first row of each block of this shard in an internal node's partial, followed by the number of rows.

        These are the rows of the unordered classes. All the rows of a group of masks belong to its first block.
        """
        state_counts, row_counts = np.array(self.unordered_counts, np.int64), np.zeros(self.total_block_count, np.int64)
        for block, (is_ordered, span) in enumerate(self.block_kinds):
            class_rows = np.minimum(state_counts[state_counts >= span], max(span, 2) + 1)
            row_counts[block] = 0 if is_ordered else class_rows.sum() + 1
        term_rows = ROWS_PER_TERM * np.minimum(state_counts, self.term_count) - 1
        row_counts[self.observed_block_count :: self.term_count] = term_rows.sum()
        return np.append(0, np.cumsum(self.rate_count * row_counts[self.first_block :][: self.block_count]))

    @cached_property
    def _vector_counts(self) -> Integers2:
        """[block, ordered class] The number of vectors of states in this shard: embeddings, or terms of masks."""
        counts = np.zeros((self.total_block_count, len(self.ordered_counts)), np.int64)
        counts[: self.observed_block_count] = [list(map(len, self.embeddings[kind])) for kind in self.block_kinds]
        term_counts = [(count + 1) // 2 * count_ordered_terms(self) for count in self.ordered_counts]
        counts[self.observed_block_count :: self.term_count] = term_counts
        return self.rate_count * counts[self.first_block :][: self.block_count]

    @cached_property
    def _ordered_row_counts(self) -> Integers2:
        """[block, ordered class] The number of rows in this shard. Only observed blocks have exponents."""
        has_exponents = self.first_block + np.arange(self.block_count)[:, None] < self.observed_block_count
        return np.asarray(self._vector_counts * (np.array(self.ordered_counts, np.int64) + has_exponents))

    @property
    def ordered_row_offsets(self) -> Integers2:
        """[block, ordered class] The first row in an internal node's partial."""
        row_counts = self._ordered_row_counts
        return np.asarray(self.row_offsets[-1] + row_counts.cumsum().reshape(row_counts.shape) - row_counts)

    @cached_property
    def matrix_offsets(self) -> Integers:
        """The first element of each ordered class in an edge's matrices, followed by the number of elements."""
        sizes = [2 * len(self.unordered_counts), *(count**2 for count in self.ordered_counts)]
        return np.asarray(self.rate_count * np.cumsum(sizes))

    @property
    def node_cost(self) -> int:
        ordered_cost = (self._vector_counts * np.square(self.ordered_counts)).sum()
        return 2 * int(_OPERATIONS_PER_ROW * self.row_offsets[-1] + ordered_cost)

    @property
    def matrix_cost(self) -> int:
        ordered_cost = sum(count**2 * self.state_count // 2 for count in self.ordered_counts)
        return self.category_count * _OPERATIONS_PER_MATRIX + self.rate_count * ordered_cost

    @property
    def partial_bytes(self) -> int:
        return int(self.row_offsets[-1] + self._ordered_row_counts.sum()) * VECTOR_BYTES

    @property
    def matrix_bytes(self) -> int:
        return int(self.matrix_offsets[-1]) * self.float_bits // 8


def _get_ordered_flags(patterns: Patterns) -> NDArray[np.bool_]:
    """Return [pattern]: whether each of `patterns` is ordered."""
    return np.zeros(len(patterns.weights), np.bool_) if patterns.is_ordered is None else patterns.is_ordered


def _sort_into_blocks(patterns: Patterns, lane_count: int) -> tuple[Patterns, tuple[BlockKind, ...]]:
    """`patterns` sorted by kind, each kind padded to whole blocks by weight 0, and the kind of each block."""
    is_ordered = _get_ordered_flags(patterns)
    kinds = np.column_stack([is_ordered, _find_spanned_states(patterns).sum(axis=1)])
    groups = [np.flatnonzero((kinds == kind).all(axis=1)) for kind in np.unique(kinds, axis=0)]
    indices = np.concatenate([np.pad(group, (0, -len(group) % lane_count), "edge") for group in groups])
    weights = np.concatenate([np.pad(patterns.weights[group], (0, -len(group) % lane_count)) for group in groups])
    block_kinds = tuple(BlockKind(bool(flag), span) for flag, span in kinds[indices[::lane_count]].tolist())
    return Patterns(patterns.codes[:, indices], weights, patterns.alphabet, None, is_ordered[indices]), block_kinds


def _find_spanned_states(patterns: Patterns) -> NDArray[np.bool_]:
    """Return [pattern, state]: the states that `patterns` show and, if they are ordered, those in between."""
    is_ordered = _get_ordered_flags(patterns)
    is_shown = patterns.find_shown_states()
    is_between = (is_shown.cumsum(axis=1) > 0) & (is_shown[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)
    return np.where(is_ordered[:, None], is_between, is_shown)


def make_mk_mixture_layout(layout: Layout, patterns: Patterns, model: SiteModel) -> MkMixtureLayout:
    """The layout of `patterns` under the classes of `model`. `layout` gives the other dimensions."""
    block_kinds = _sort_into_blocks(patterns, layout.lane_count)[1]
    unordered_class_count = model.class_count - model.ordered_class_count
    return MkMixtureLayout(
        **vars(layout) | {"pattern_count": len(block_kinds) * layout.lane_count},
        unordered_counts=model.class_state_counts[:unordered_class_count],
        ordered_counts=model.class_state_counts[unordered_class_count:],
        block_kinds=block_kinds,
        is_consecutive=np.array_equal(_find_spanned_states(patterns), patterns.find_shown_states()),
    )


def _lump_terms(excluded: ExcludedPatterns, state_count: int) -> ExcludedPatterns:
    """`excluded` with ROWS_PER_TERM rows for a tip's term, and weights without the number of choices of states."""
    tip_partials = np.zeros_like(excluded.tip_partials)
    tip_partials[..., :ROWS_PER_TERM] = excluded.tip_partials[..., [0, -1, 1]]
    choice_counts = [[float(state_count * comb(state_count - 1, term))] for term in range(excluded.term_count)]
    return replace(excluded, tip_partials=tip_partials, term_weights=excluded.term_weights / choice_counts)


def _make_ordered_classes(layout: MkMixtureLayout, block_kinds: tuple[BlockKind, ...]) -> OrderedClasses:
    """The ordered classes of `layout`, whose shard has observed blocks of `block_kinds`."""
    tip_rows: list[int] = []
    bounds_by_kind = {}
    for kind, embeddings in layout.embeddings.items():
        bounds_by_kind[kind] = np.cumsum([len(tip_rows), *(class_rows.size for class_rows in embeddings)])
        tip_rows += [row for class_rows in embeddings for row in class_rows.ravel().tolist()]
    bounds = np.array([bounds_by_kind[kind] for kind in block_kinds], np.int64)
    return OrderedClasses(
        state_counts=np.array(layout.ordered_counts, np.int64),
        matrix_offsets=layout.matrix_offsets,
        row_offsets=layout.ordered_row_offsets,
        embedding_bounds=bounds.reshape(-1, len(layout.ordered_counts) + 1),
        tip_rows=np.array(tip_rows, np.int64),
    )


def _make_classes(layout: MkMixtureLayout) -> StateCountClasses:
    """The classes of `layout`, for the blocks of its shard."""
    block_kinds, state_counts = layout.block_kinds[layout.first_block : layout.end_block], layout.unordered_counts
    labeling_counts = [
        [
            *(comb(count, kind.span) * (not kind.is_ordered) for count in state_counts),
            *map(len, layout.embeddings[kind]),
        ]
        for kind in block_kinds
    ]
    first_classes = [
        len(state_counts) if is_ordered else np.searchsorted(state_counts, span) for is_ordered, span in block_kinds
    ]
    return StateCountClasses(
        rate_count=layout.rate_count,
        state_counts=np.array(state_counts, np.int64),
        first_classes=np.array(first_classes, np.int64),
        labeling_counts=np.array(labeling_counts, float).reshape(-1, layout.matrix_count),
        row_offsets=layout.row_offsets,
        ordered=_make_ordered_classes(layout, block_kinds),
    )


def make_mk_mixture_site_data(
    observed: Patterns, excluded: ExcludedPatterns | None, layout: MkMixtureLayout, tip_count: int
) -> SiteData:
    """Like `make_site_data`, for a mixture over state counts."""
    state_count, lane_count = layout.state_count, layout.lane_count
    observed, excluded = _sort_into_blocks(observed, lane_count)[0], excluded and _lump_terms(excluded, state_count)
    sites = make_site_data(observed, excluded, layout, tip_count, [_make_classes(layout)])
    sites.branch_cost = layout.node_cost // 2
    state_order = np.argsort(~_find_spanned_states(observed), kind="stable").reshape(-1, lane_count, state_count)
    # [block, state, lane]
    state_order = state_order[layout.first_block : layout.end_block].swapaxes(1, 2)
    for partial in (*sites.tip_partials, sites.invariant_partial):
        cells = partial.view(layout.float_type).reshape(-1, state_count + 1, lane_count)[: len(state_order), :-1]
        cells[:] = np.take_along_axis(cells, state_order, axis=1)
    return sites
