"""The memory layout of site patterns and partial likelihoods.

Patterns are grouped in blocks, with one pattern in each SIMD lane. A partial is [block][category][row][lane], with a
row for each state and then a row of integer exponents: the power of two that was divided out of that pattern and
category. A tip's data have the same layout with one category, and all chains share them.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mcmcmc.jit.arrays import Integers
from mcmcmc.jit.lanes import VECTOR_BYTES

ZERO_EXPONENT = -(2**24)
"""The exponent of a likelihood that is zero."""
MAX_UNMASKED_STATES = 8
"""With at most this many states, testing a block's state mask costs more than skipping its absent states saves."""
MAX_CHUNK_BLOCKS = 64
"""The largest number of blocks in a chunk. A product of this many mantissas cannot overflow."""
_MAX_SPARE_BYTES, _LOCAL_SPARE_COUNT = 256 << 20, 6


@dataclass(frozen=True)
class Layout:
    """The dimensions of one partition. `category_count` counts every pair of a rate and a rate matrix.

    The blocks of the `pattern_count` observed patterns come first. If the coding excludes patterns, `excluded_count`
    masks of scored taxa follow, in groups of one mask for each lane, and each group has `term_count` blocks.

    A shard has the blocks from `first_block` up to `end_block`, by default all of them. Each chunk's log likelihood is
    rounded to a multiple of `rounding_step`.
    """

    state_count: int
    category_count: int
    matrix_count: int
    pattern_count: int
    excluded_count: int
    float_bits: int
    rounding_step: float
    first_block: int = 0
    end_block: int | None = None
    term_count: int = 1

    @property
    def float_type(self) -> type[np.floating]:
        return np.float32 if self.float_bits == 32 else np.float64

    @property
    def lane_count(self) -> int:
        return VECTOR_BYTES * 8 // self.float_bits

    @property
    def observed_block_count(self) -> int:
        return -(-self.pattern_count // self.lane_count)

    @property
    def total_block_count(self) -> int:
        return self.observed_block_count - (-self.excluded_count // self.lane_count) * self.term_count

    @property
    def block_count(self) -> int:
        """The number of blocks in this shard."""
        return (self.end_block or self.total_block_count) - self.first_block

    @property
    def node_cost(self) -> int:
        """The number of vector multiplications in the update of one node, over this shard's blocks."""
        return 2 * self.block_count * self.category_count * self.state_count**2

    @property
    def matrix_cost(self) -> int:
        """The cost of one edge's transition matrices, in the units of `node_cost`."""
        return self.category_count * (60 + self.state_count**3 // 6)

    @property
    def blocks_per_chunk(self) -> int:
        """A traversal processes one chunk at a time, so that partials are still in the CPU cache when they are read."""
        return min(max(2**14 // (self.category_count * self.state_count**2), 8), MAX_CHUNK_BLOCKS)

    @property
    def blocks_per_excluded_chunk(self) -> int:
        """A chunk of excluded patterns has complete groups, since the terms of a mask are summed in one logarithm."""
        return max(self.blocks_per_chunk // self.term_count, 1) * self.term_count

    @property
    def chunk_bounds(self) -> Integers:
        """The first block of each chunk of the partition, followed by `total_block_count`."""
        observed_starts = range(0, self.observed_block_count, self.blocks_per_chunk)
        excluded_starts = range(self.observed_block_count, self.total_block_count, self.blocks_per_excluded_chunk)
        return np.array([*observed_starts, *excluded_starts, self.total_block_count])

    @property
    def tile_size(self) -> int:
        """The number of states whose sums the kernels accumulate in registers at once."""
        tile_count = -(-self.state_count // 12)
        return -(-self.state_count // tile_count)

    @property
    def padded_state_count(self) -> int:
        return self.state_count + -self.state_count % self.tile_size

    @property
    def tip_bytes(self) -> int:
        return self.block_count * (self.state_count + 1) * VECTOR_BYTES

    @property
    def partial_bytes(self) -> int:
        return self.category_count * self.tip_bytes

    @property
    def matrix_bytes(self) -> int:
        return self.category_count * self.state_count * self.padded_state_count * self.float_bits // 8


def count_spare_partials(tip_count: int, layouts: Iterable[Layout]) -> int:
    """Enough spare buffers for all internal nodes, or only for local edits if that would exceed _MAX_SPARE_BYTES."""
    is_large = (tip_count - 2) * sum(layout.partial_bytes for layout in layouts) > _MAX_SPARE_BYTES
    return min(tip_count - 2, _LOCAL_SPARE_COUNT) if is_large else tip_count - 2
