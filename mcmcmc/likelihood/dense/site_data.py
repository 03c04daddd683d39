"""One partition's site patterns, converted to the memory layout that the kernels read."""

from collections.abc import Sequence

import numpy as np

from mcmcmc.characters.alignment import Patterns
from mcmcmc.characters.excluded_patterns import ExcludedPatterns
from mcmcmc.jit import Struct
from mcmcmc.jit.arrays import Bytes, Bytes2, Floats, Floats2, Indices2, Integers, Integers2
from mcmcmc.jit.lanes import allocate_aligned_rows
from mcmcmc.likelihood.dense.layout import ZERO_EXPONENT, Layout


class OrderedClasses(Struct):
    """The ordered classes of a mixture over state counts.

    Attributes:
        state_counts: [class] In ascending order.
        matrix_offsets: [class + 1] The class's first element in an edge's matrices.
        row_offsets: [block, class] The first row in an internal node's partial.
        embedding_bounds: [observed block, class + 1] The class's first element in `tip_rows`.
        tip_rows: The flattened results of `list_embeddings`.
    """

    state_counts: Integers
    matrix_offsets: Integers
    row_offsets: Integers2
    embedding_bounds: Integers2
    tip_rows: Integers


class StateCountClasses(Struct):
    """The site classes of a mixture over state counts, and where a shard's blocks have them; see `mk_mixture/`.

    Attributes:
        rate_count: The number of rate categories in each class.
        state_counts: [unordered class] In ascending order.
        first_classes: [observed block] The first unordered class that has as many states as the block's patterns show.
            For ordered patterns, it is the number of unordered classes.
        labeling_counts: [observed block, class] The number of the class's patterns that a pattern stands for.
        row_offsets: [block + 1] The block's first row for the unordered classes in an internal node's partial.
        ordered: The classes that follow the unordered ones.
    """

    rate_count: int
    state_counts: Integers
    first_classes: Integers
    labeling_counts: Floats2
    row_offsets: Integers
    ordered: OrderedClasses


class SiteData(Struct):
    """The data of one shard of a partition. Its first `observed_block_count` blocks hold the observed patterns.

    The other blocks hold the terms of the excluded patterns. `tip_partials` is [tip, byte]. `state_masks[tip, block]`
    has a bit for each state that any lane allows, or is 0 if all lanes are gaps. `invariant_partial` marks the states
    that all taxa allow, for invariant sites.

    `weights` is [block][lane], for the patterns and then the terms; from `weighted_block_count` on, the patterns' are
    1. `mask_weights` is [group][lane], the number of sites with each mask; from `weighted_group_count` on, they are 1.

    For the operation count, `matrix_cost` is 0 except in the primary shard, and `branch_cost` is the cost of
    propagating a partial along one branch. `products`, `coefficients` and `is_lumped` are those of `ExcludedPatterns`.
    `classes` has one item under a mixture over state counts, and otherwise none.
    """

    block_count: int
    observed_block_count: int
    weighted_block_count: int
    blocks_per_chunk: int
    rounding_step: float
    matrix_cost: int
    branch_cost: int
    tip_partials: Bytes2
    state_masks: Integers2
    invariant_partial: Bytes
    weights: Bytes

    term_count: int
    blocks_per_excluded_chunk: int
    weighted_group_count: int
    mask_weights: Bytes
    products: Indices2
    coefficients: Floats
    is_lumped: int
    classes: list[StateCountClasses]


def _select_columns(weights: Integers, lane_count: int, first_block: int, end_block: int) -> tuple[Integers, Integers]:
    """The indices and `weights` of the columns in the blocks from `first_block` up to `end_block`.

    Padding repeats column 0 with a weight of 0. It comes first, in the blocks that need weights in any case.
    """
    columns = np.arange(-(-len(weights) % lane_count), len(weights))[
        max(first_block, 0) * lane_count : max(end_block, 0) * lane_count
    ]
    return np.maximum(columns, 0), np.where(columns < 0, 0, weights[np.maximum(columns, 0)])


def _count_weighted_blocks(weights: Integers, lane_count: int) -> int:
    """The number of leading blocks that have padding or any of the `weights` other than 1."""
    weighted_count = int(np.flatnonzero(weights != 1).max(initial=-1)) + 1 + -len(weights) % lane_count
    return -(-weighted_count // lane_count)


def _copy_aligned(values: np.ndarray, layout: Layout) -> Bytes:
    """`values` as aligned lanes in the precision of `layout`."""
    memory: Bytes = allocate_aligned_rows(1, values.size * layout.float_bits // 8)[0]
    memory.view(layout.float_type)[:] = values.ravel()
    return memory


def _compute_state_masks(cells: np.ndarray) -> Integers:
    """One tip's row of `SiteData.state_masks`, from its `cells` [block, state, lane]."""
    return np.where(cells.all(axis=(1, 2)), 0, cells.any(axis=2) @ (1 << np.arange(cells.shape[1])))


def _fill_excluded(cells: np.ndarray, excluded: ExcludedPatterns, mask_indices: Integers) -> np.ndarray:
    """Fill `cells` [taxon, block, state, lane] for the masks with `mask_indices`, and return the blocks' weights."""
    lane_count = cells.shape[-1]
    is_scored = np.zeros((len(cells), len(mask_indices)), np.uint8)
    is_scored[: len(excluded.masks)] = excluded.masks[:, mask_indices]
    for taxon_cells, taxon_is_scored in zip(cells, is_scored, strict=True):
        partials_by_lane = excluded.tip_partials[taxon_is_scored.reshape(-1, lane_count)]
        taxon_cells[:] = partials_by_lane.transpose(0, 2, 3, 1).reshape(taxon_cells.shape)
    return excluded.term_weights[:, mask_indices.reshape(-1, lane_count)].transpose(1, 0, 2).ravel()


def make_site_data(
    observed: Patterns,
    excluded: ExcludedPatterns | None,
    layout: Layout,
    tip_count: int,
    classes: Sequence[StateCountClasses] = (),
) -> SiteData:
    """The blocks of `layout` for `tip_count` tips. Dummy taxa, which follow those of `observed`, get missing data."""
    lane_count, term_count, end_block = layout.lane_count, layout.term_count, layout.first_block + layout.block_count
    columns, weights = _select_columns(observed.weights, lane_count, layout.first_block, end_block)
    observed_block_count = len(columns) // lane_count
    rows = allocate_aligned_rows(tip_count + 1, layout.tip_bytes)
    cells = rows.view(layout.float_type).reshape(len(rows), layout.block_count, layout.state_count + 1, lane_count)
    cells[:, :, :-1] = 1
    for taxon, codes in enumerate(observed.codes):
        is_allowed = observed.alphabet.state_sets[codes[columns]].reshape(
            observed_block_count, lane_count, layout.state_count
        )
        cells[taxon, :observed_block_count, :-1] = is_allowed.transpose(0, 2, 1)
        cells[-1] *= cells[taxon]
    cells[-1].view(f"int{layout.float_bits}")[:, -1] = np.where(cells[-1].any(axis=1), 0, ZERO_EXPONENT)

    all_mask_weights = excluded.weights if excluded else np.zeros(0, np.int64)
    first_group = max(layout.first_block - layout.observed_block_count, 0) // term_count
    end_group = (end_block - layout.observed_block_count) // term_count
    mask_indices, mask_weights = _select_columns(all_mask_weights, lane_count, first_group, end_group)
    if excluded:
        weights = np.append(weights, _fill_excluded(cells[:-1, observed_block_count:, :-1], excluded, mask_indices))
    unpadded_block_count = layout.block_count - int((mask_weights == 0).sum()) * term_count // lane_count
    return SiteData(
        block_count=layout.block_count,
        observed_block_count=observed_block_count,
        weighted_block_count=_count_weighted_blocks(observed.weights, lane_count) - layout.first_block,
        blocks_per_chunk=layout.blocks_per_chunk,
        rounding_step=layout.rounding_step,
        matrix_cost=layout.matrix_cost * (layout.first_block == 0),
        branch_cost=unpadded_block_count * layout.category_count * layout.state_count**2,
        tip_partials=rows[:-1],
        state_masks=np.array([_compute_state_masks(tip_cells[:, :-1]) for tip_cells in cells[:-1]]),
        invariant_partial=rows[-1],
        weights=_copy_aligned(weights, layout),
        term_count=term_count,
        blocks_per_excluded_chunk=layout.blocks_per_excluded_chunk,
        weighted_group_count=_count_weighted_blocks(all_mask_weights, lane_count) - first_group,
        mask_weights=_copy_aligned(mask_weights, layout),
        products=excluded.products if excluded else np.zeros((0, 6), np.int32),
        coefficients=excluded.coefficients if excluded else np.zeros(0),
        is_lumped=bool(excluded and excluded.is_lumped),
        classes=list(classes),
    )
