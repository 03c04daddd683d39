"""Communication between ranks, which are the MPI processes of a job."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from mcmcmc.likelihood.shards import SiteShard

T = TypeVar("T")


class Communicator:
    """The communicator of a single process. `mpi.MpiCommunicator` overrides its methods for several ranks.

    `rank` is this process's index among the `size` ranks. Every method is collective: all ranks must call it, in the
    same order.
    """

    rank = 0
    size = 1

    def call_on_root(self, function: Callable[[], T]) -> T:
        """Call `function` on rank 0. All ranks return its result, or raise its `InputError` or `RunError`."""
        return function()

    def gather(self, item: T) -> list[T]:
        """Return every rank's `item` on rank 0, and an empty list on the other ranks."""
        return [item]

    def scatter(self, items: list[T]) -> T:
        """Return this rank's element of the `items` that rank 0 passed."""
        return items[0]

    def all_gather(self, item: T) -> list[T]:
        """Return every rank's `item` on all ranks."""
        return [item]

    def all_reduce(self, values: NDArray[np.float64]) -> None:
        """Replace `values` in place with their elementwise sums over all ranks."""

    def make_site_shard(self) -> "SiteShard | None":
        """Return this rank's shard when these ranks divide a chain's sites, or None for a single rank."""
        return None

    def split(self, group: int) -> "Communicator":
        """Return a communicator of the ranks that pass the same `group`, in their current order."""
        return self
