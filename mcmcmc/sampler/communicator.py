"""The collective operations that a run needs when several processes divide its chains."""

from typing import Protocol, TypeVar

import numpy as np

from mcmcmc.jit.arrays import Floats

T = TypeVar("T")


class RunCommunicator(Protocol):
    """Collective operations over the processes that divide one run's chains."""

    def all_reduce(self, values: Floats) -> None:
        """Replace each of the `values` by its sum over the processes."""

    def all_gather(self, item: T) -> list[T]:
        """Return every process's `item`, in rank order."""


class SingleProcess:
    """The `RunCommunicator` of a run whose chains are all in one process."""

    def all_reduce(self, values: Floats) -> None:
        pass

    def all_gather(self, item: T) -> list[T]:
        return [item]


def sum_over_processes(communicator: RunCommunicator, array: np.ndarray) -> np.ndarray:
    """Return the sum of every process's `array`."""
    return np.asarray(np.sum(communicator.all_gather(array), axis=0))
