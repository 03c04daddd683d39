"""The site patterns that an ascertainment correction excludes, encoded so that one tree traversal sums them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class ExcludedPatterns:
    """For each mask of scored taxa, the probability of an excluded pattern is a weighted sum of terms.

    A term is a set of patterns, and has a partial likelihood at each node.

    - `masks` is [taxon, mask], true where the taxon is scored. `weights` counts the sites of each mask, descending.
    - `tip_partials` is [unscored or scored, term, state], and `term_weights` is [term, mask].
    - `products` is empty if each term is one pattern, which ordinary pruning evaluates. Otherwise it is
      [product, 6], a term and a state of the node, of its left child and of its right child: each row adds the product
      of the children's entries and one of the `coefficients` to the node's entry.
    - If `is_lumped`, the only term is the constant pattern of state 0, and the model is symmetric in its states.
    """

    masks: NDArray[np.bool_]
    weights: NDArray[np.int64]
    tip_partials: NDArray[np.float64]
    term_weights: NDArray[np.float64]
    products: NDArray[np.int32]
    coefficients: NDArray[np.float64]
    is_lumped: bool

    @property
    def term_count(self) -> int:
        return len(self.term_weights)
