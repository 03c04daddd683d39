"""The in-memory form of MCMC samples, which the sampler produces and the diagnostics and summaries read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

RATE_ATTRIBUTE = "rate"
"""The branch attribute of a relaxed clock: each branch's rate relative to the clock rate."""


def get_length_set_name(length_set: int) -> str:
    """The name of the unlinked branch lengths with the 0-based index `length_set`: length, length.2, and so on."""
    return f"length.{length_set + 1}" if length_set else "length"


@dataclass(frozen=True)
class Column:
    """One sampled scalar, by its `name` and `kind`.

    A `discrete` column with `levels` holds an index into them. A `term` column is a component of the log prior, which
    the stopping rule ignores. `bridge` columns come last, hold the log density ratios between adjacent stepping stones,
    and are not part of a `Posterior`.
    """

    name: str
    kind: Literal["continuous", "discrete", "term", "bridge"] = "continuous"
    levels: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Trees:
    """A block of trees. `parents`, `lengths` and each of the `branch_attributes` have the shape [tree, branch].

    The taxa are nodes 0 to n - 1, in the alignment's order, and branch i is above node i. Every node precedes its
    parent, and the root is the node after the last branch. An unrooted binary tree has 2n - 3 branches and a root of
    degree 3. A time tree has 2n - 2, with `lengths` in units of time; a sampled ancestor is a taxon of length 0.

    `branch_attributes` holds any further per-branch values by name, as the density terms declare them.
    """

    parents: NDArray[np.int32]
    lengths: NDArray[np.float32]
    branch_attributes: Mapping[str, NDArray[np.float32]] = field(default_factory=dict)

    def select_rows(self, rows: slice | NDArray[np.intp]) -> "Trees":
        """The trees with the indices `rows`."""
        attributes = {name: values[rows] for name, values in self.branch_attributes.items()}
        return Trees(self.parents[rows], self.lengths[rows], attributes)

    def get_lengths(self, length_set: int) -> NDArray[np.float32]:
        """The unlinked branch lengths with the index `length_set`. Set 0 is `lengths`."""
        return self.branch_attributes[get_length_set_name(length_set)] if length_set else self.lengths


def concatenate_trees(blocks: Sequence[Trees]) -> Trees:
    """The trees of one or more `blocks`, in order."""
    return Trees(
        np.concatenate([block.parents for block in blocks]),
        np.concatenate([block.lengths for block in blocks]),
        {
            name: np.concatenate([block.branch_attributes[name] for block in blocks])
            for name in blocks[0].branch_attributes
        },
    )


@dataclass(frozen=True, eq=False)
class Draws:
    """Consecutive samples of one run's cold chain: their `generations`, `values` as [sample, column], and `trees`."""

    generations: NDArray[np.int64]
    values: NDArray[np.float64]
    trees: Trees

    def select_rows(self, rows: NDArray[np.intp]) -> "Draws":
        """The samples with the indices `rows`."""
        return Draws(self.generations[rows], self.values[rows], self.trees.select_rows(rows))


def concatenate_draws(batches: Sequence[Draws]) -> Draws:
    """The samples of one or more `batches`, in order."""
    return Draws(
        np.concatenate([batch.generations for batch in batches]),
        np.concatenate([batch.values for batch in batches]),
        concatenate_trees([batch.trees for batch in batches]),
    )


class RunSamples(Protocol):
    """All the samples of one run, equally spaced, including the burn-in. Trees are read from disk on demand."""

    @property
    def generations(self) -> NDArray[np.int64]: ...

    @property
    def values(self) -> NDArray[np.float64]: ...

    def trees(self, start: int = 0) -> Iterator[Trees]:
        """The trees from the sample index `start` on, in blocks of a few megabytes."""
        ...


@dataclass(frozen=True, eq=False)
class Posterior:
    """The samples of the independent `runs` of one analysis. `rooted` is true for time trees."""

    taxa: tuple[str, ...]
    columns: tuple[Column, ...]
    runs: Sequence[RunSamples]
    rooted: bool = False
