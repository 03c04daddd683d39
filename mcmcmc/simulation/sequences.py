"""Simulate the evolution of sites on a tree, under the same rate matrices and categories as the likelihood."""

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.sparse_matrix import MIN_SPARSE_CELLS
from mcmcmc.formats.newick.tree import Tree
from mcmcmc.spec.analysis import SiteModel

# Sites evolve in blocks, which bounds the memory for the inner nodes' states and the random numbers.
_SITES_PER_BLOCK = 1 << 15
# In a large alignment, a branch with a lower probability of change draws only the sites that may change.
_MAX_THINNED_PROBABILITY = 0.01


def evolve_sequences(tree: Tree, model: SiteModel, site_count: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Return [taxon, site] states, evolved on `tree` under a `model` whose parameters are all fixed."""
    return evolve_classified_sites(tree, model, site_count, rng)[0]


def evolve_classified_sites(
    tree: Tree, model: SiteModel, site_count: int, rng: np.random.Generator
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return the result of `evolve_sequences` for these arguments, and the class of each site."""
    # Imported here because it loads numba.
    from mcmcmc.models.substitution.kernel import compute_mixture

    mixture = compute_mixture(model)
    (class_count, state_count), pinvar = mixture.frequencies.shape, mixture.invariant_proportion
    # [class, category], with a category of rate 0 for the invariable sites before the others.
    rates = np.insert(mixture.rates.reshape(class_count, -1), 0, 0, axis=1)
    weights = mixture.weights.reshape(class_count, -1)
    weights = np.insert(weights, 0, weights.sum(axis=1) * pinvar / (1 - pinvar), axis=1)
    # The largest eigenvalue is zero but for rounding, which a very long branch would magnify.
    eigenvalues = np.minimum(mixture.eigenvalues - mixture.eigenvalues[:, -1:], 0)
    # [class, 1, state, mode] and [class, 1, mode, state]
    right_eigenvectors = mixture.right_eigenvectors[:, None, :, :state_count].swapaxes(2, 3)
    left_eigenvectors = mixture.left_eigenvectors[:, None]

    tip_states, site_classes = np.empty((len(tree.taxa), site_count), np.uint8), np.empty(site_count, np.uint8)
    may_thin = tip_states.size > MIN_SPARSE_CELLS
    for start in range(0, site_count, _SITES_PER_BLOCK):
        block_size = min(_SITES_PER_BLOCK, site_count - start)
        categories = rng.choice(weights.size, block_size, p=weights.ravel())
        row_offsets = categories * state_count
        # The states of the inner nodes that have a child left to evolve.
        states = {len(tree.parents): _draw_states(mixture.frequencies, categories // weights.shape[1], rng)}
        pending_counts = np.bincount(tree.parents)
        for node, parent in reversed(list(enumerate(tree.parents.tolist()))):
            decay = np.exp(tree.lengths[node] * rates[..., None] * eigenvalues[:, None, :])
            # [class, category, parent's state, child's state]
            transitions = (right_eigenvectors * decay[..., None, :]) @ left_eigenvectors
            states[node] = _evolve_branch(transitions, row_offsets, states[parent], may_thin, rng)
            pending_counts[parent] -= 1
            if not pending_counts[parent]:
                del states[parent]
            if node < len(tree.taxa):
                tip_states[node, start : start + block_size] = states.pop(node)
        site_classes[start : start + block_size] = categories // weights.shape[1]
    return tip_states, site_classes


def _evolve_branch(
    transitions: NDArray[np.float64],
    row_offsets: NDArray[np.intp],
    parent_states: NDArray[np.uint8],
    may_thin: bool,
    rng: np.random.Generator,
) -> NDArray[np.uint8]:
    """Draw the states below a branch. A site follows the row of `transitions` at its offset plus its parent's state.

    If no state changes with a probability above p, then P = (1 - p) I + p T for a transition matrix T. If `may_thin`
    and p is small, T is applied to a random proportion p of the sites.
    """
    state_count, site_count = transitions.shape[-1], len(parent_states)
    probability = max(1 - float(transitions.diagonal(0, -2, -1).min()), 0.0)
    if not may_thin or probability > _MAX_THINNED_PROBABILITY:
        return _draw_states(transitions.reshape(-1, state_count), row_offsets + parent_states, rng)
    states = parent_states.copy()
    if len(sites := rng.choice(site_count, rng.binomial(site_count, probability), replace=False)):
        thinned = (transitions - (1 - probability) * np.eye(state_count)) / probability
        states[sites] = _draw_states(thinned.reshape(-1, state_count), row_offsets[sites] + states[sites], rng)
    return states


def _draw_states(
    probabilities: NDArray[np.float64], rows: NDArray[np.intp], rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Draw a state for each of `rows` from that row of `probabilities` [row, state], by inverting its distribution."""
    uniforms, states = rng.random(len(rows)), np.zeros(len(rows), np.uint8)
    for cumulative_probabilities in probabilities.cumsum(axis=1).T[:-1]:
        states += cumulative_probabilities.take(rows) <= uniforms
    return states
