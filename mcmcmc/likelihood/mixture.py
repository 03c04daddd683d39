"""A partition's substitution model, in the numerical form that the likelihood engine and the simulator use."""

import numpy as np

from mcmcmc.jit import Struct
from mcmcmc.jit.arrays import Floats, Floats2, Floats3, Indices
from mcmcmc.jit.lanes import allocate_aligned_rows


class SubstitutionMixture(Struct):
    """A mixture of reversible rate matrices, one for each site class, and a proportion of invariable sites.

    A category is a site class with a rate. The matrix of class m is

        Q[i, j] = sum over k of right_eigenvectors[m, k, i] * eigenvalues[m, k] * left_eigenvectors[m, k, j]

    Attributes:
        frequencies: [class, state] The equilibrium frequencies. The dense engine's general kernels read only the
            first row at the virtual root, so a model that uses them and whose rows differ must also extend them.
        invariant_proportion: The probability that a site is invariable.
        weights: [category] Probabilities, which sum to 1 - `invariant_proportion`.
        rates: [category] The factor on a branch's length.
        matrix_index: [category] The site class. The categories of a class are consecutive.
        eigenvalues: [class, mode] In ascending order, so the last is zero.
        right_eigenvectors: [class, mode, state] Rows are padded to a whole number of SIMD vectors.
        left_eigenvectors: [class, mode, state]
    """

    frequencies: Floats2
    invariant_proportion: float = 0.0
    weights: Floats
    rates: Floats
    matrix_index: Indices
    eigenvalues: Floats2
    right_eigenvectors: Floats3
    left_eigenvectors: Floats3


def make_mixture(state_count: int, category_count: int, class_count: int) -> SubstitutionMixture:
    """Allocate a mixture. `category_count` is the total over all `class_count` site classes."""
    padded_rows = allocate_aligned_rows(class_count * state_count, 8 * state_count).view(float)
    return SubstitutionMixture(
        frequencies=np.zeros((class_count, state_count)),
        weights=np.zeros(category_count),
        rates=np.zeros(category_count),
        matrix_index=np.repeat(np.arange(class_count, dtype=np.int32), category_count // class_count),
        eigenvalues=np.zeros((class_count, state_count)),
        right_eigenvectors=padded_rows.reshape(class_count, state_count, -1),
        left_eigenvectors=np.zeros((class_count, state_count, state_count)),
    )
