"""The eigendecomposition of a reversible rate matrix."""

import math
from collections.abc import Callable

import numpy as np

from mcmcmc.jit import Struct, compiled
from mcmcmc.jit.arrays import Bytes, Floats, Floats2, Indices
from mcmcmc.jit.foreign import load_cython_function
from mcmcmc.likelihood.mixture import SubstitutionMixture


class Eigensolver(Struct):
    """LAPACK's `dsyev` and its arguments, which it takes by address.

    The caller fills `exchangeabilities` [state, state] above the diagonal. The fields after `dsyev` are its
    arguments JOBZ, UPLO, N, WORK, LWORK and INFO.
    """

    exchangeabilities: Floats2
    dsyev: Callable[[int, int, int, int, int, int, int, int, int], None]
    job: Bytes
    triangle: Bytes
    size: Indices
    workspace: Floats
    workspace_size: Indices
    status: Indices


def make_eigensolver(state_count: int) -> Eigensolver:
    return Eigensolver(
        exchangeabilities=np.zeros((state_count, state_count)),
        dsyev=load_cython_function("scipy.linalg.cython_lapack", "dsyev"),
        job=np.array([ord("V")], np.uint8),
        # Fortran's lower triangle is the upper triangle of a C-ordered array.
        triangle=np.array([ord("L")], np.uint8),
        size=np.array([state_count], np.int32),
        workspace=np.zeros(3 * state_count),
        workspace_size=np.array([3 * state_count], np.int32),
        status=np.zeros(1, np.int32),
    )


@compiled
def decompose_rate_matrix(solver: Eigensolver, mixture: SubstitutionMixture, site_class: int) -> float:
    """Store in `mixture` the eigensystem of Q[i, j] = exchangeabilities[i, j] * frequencies[`site_class`, j].

    Return the mean substitution rate of Q, or NaN if LAPACK fails. `solver.exchangeabilities` is overwritten.

    With D the diagonal matrix of the frequencies' square roots, D Q D^-1 is symmetric. Each of its eigenvectors v
    gives the right eigenvector D^-1 v and the left eigenvector D v of Q.
    """
    symmetric, frequencies = solver.exchangeabilities, mixture.frequencies[site_class]
    state_count, mean_rate = len(frequencies), 0.0
    for state in range(state_count):
        symmetric[state, state] = 0.0
    for row in range(state_count):
        for column in range(row + 1, state_count):
            exchangeability = symmetric[row, column]
            symmetric[row, row] -= exchangeability * frequencies[column]
            symmetric[column, column] -= exchangeability * frequencies[row]
            symmetric[row, column] = exchangeability * math.sqrt(frequencies[row] * frequencies[column])
            mean_rate += 2 * exchangeability * frequencies[row] * frequencies[column]
    solver.dsyev(
        solver.job.ctypes.data,
        solver.triangle.ctypes.data,
        solver.size.ctypes.data,
        symmetric.ctypes.data,
        solver.size.ctypes.data,
        mixture.eigenvalues[site_class].ctypes.data,
        solver.workspace.ctypes.data,
        solver.workspace_size.ctypes.data,
        solver.status.ctypes.data,
    )
    for state in range(state_count):
        sqrt_frequency = math.sqrt(frequencies[state])
        for mode in range(state_count):
            mixture.right_eigenvectors[site_class, mode, state] = symmetric[mode, state] / sqrt_frequency
            mixture.left_eigenvectors[site_class, mode, state] = symmetric[mode, state] * sqrt_frequency
    return mean_rate if solver.status[0] == 0 else math.nan
