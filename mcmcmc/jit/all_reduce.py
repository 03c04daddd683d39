"""MPI's sum over ranks, callable from compiled code. Importing this module does not load MPI."""

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from mcmcmc.jit import Struct, entry
from mcmcmc.jit.arrays import Floats, Indices, Integers
from mcmcmc.jit.foreign import wrap_ctypes_function

if TYPE_CHECKING:
    from mpi4py import MPI

_POLLS_BEFORE_YIELDING = 100


class AllReduce(Struct):
    """Buffers and MPI functions for a sum over ranks.

    `reduce` writes the elementwise sum of every rank's `local_values` to `sums`. `start`, `test` and `yield_cpu` are
    the C functions MPI_Iallreduce, MPI_Test and sched_yield, and the remaining fields are their arguments. An MPI
    handle is an int in MPICH and a pointer in Open MPI; both are passed as 64-bit integers.
    """

    local_values: Floats
    sums: Floats
    reduce: Callable[["AllReduce"], None]

    start: Callable[[int, int, int, int, int, int, int], None]
    test: Callable[[int, int, int], None]
    yield_cpu: Callable[[], None]
    datatype: int
    operation: int
    communicator: int
    request: Integers
    status: Integers
    is_done: Indices


def make_all_reduce(communicator: "MPI.Intracomm", value_count: int) -> AllReduce:
    """Return an `AllReduce` that sums `value_count` floats over the ranks of `communicator`."""
    from mpi4py import MPI

    library = ctypes.CDLL(MPI.__file__)
    datatype, operation, communicator_handle = (
        ctypes.c_int64(mpi_object.handle).value for mpi_object in (MPI.DOUBLE, MPI.SUM, communicator)
    )
    return AllReduce(
        local_values=np.zeros(value_count),
        sums=np.zeros(value_count),
        reduce=_reduce_values,
        start=wrap_ctypes_function(library.MPI_Iallreduce, library),
        test=wrap_ctypes_function(library.MPI_Test, library),
        yield_cpu=wrap_ctypes_function(library.sched_yield, library),
        datatype=datatype,
        operation=operation,
        communicator=communicator_handle,
        request=np.zeros(1, np.int64),
        status=np.zeros(8, np.int64),
        is_done=np.zeros(1, np.int32),
    )


@entry
def _reduce_values(all_reduce: AllReduce) -> None:
    """Sum `all_reduce.local_values` over the ranks, and wait for the result.

    This polls a nonblocking call, because the blocking call busy-waits and would starve a rank on the same core.
    """
    request, value_count = all_reduce.request.ctypes.data, len(all_reduce.local_values)
    all_reduce.start(
        all_reduce.local_values.ctypes.data,
        all_reduce.sums.ctypes.data,
        value_count,
        all_reduce.datatype,
        all_reduce.operation,
        all_reduce.communicator,
        request,
    )
    all_reduce.is_done[0] = poll_count = 0
    while not all_reduce.is_done[0]:
        if poll_count > _POLLS_BEFORE_YIELDING:
            all_reduce.yield_cpu()
        all_reduce.test(request, all_reduce.is_done.ctypes.data, all_reduce.status.ctypes.data)
        poll_count += 1
