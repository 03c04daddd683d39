"""Slow float64 reference implementations for tests. They share no code with the package."""

import numpy as np
from scipy import integrate, linalg, special, stats


def draw_random_tree(taxon_count, generator):
    """A uniformly drawn unrooted topology as a parent array, by adding each taxon to a random branch."""
    edges = [(0, taxon_count), (1, taxon_count), (2, taxon_count)]
    for taxon in range(3, taxon_count):
        new_node = taxon_count + taxon - 2
        first_node, second_node = edges.pop(generator.integers(len(edges)))
        edges += [(first_node, new_node), (second_node, new_node), (taxon, new_node)]
    neighbors = [[] for _ in range(2 * taxon_count - 2)]
    for first_node, second_node in edges:
        neighbors[first_node].append(second_node)
        neighbors[second_node].append(first_node)
    preorder, parent_by_node = [taxon_count], {taxon_count: None}
    for node in preorder:
        for child in neighbors[node]:
            if child not in parent_by_node:
                parent_by_node[child] = node
                preorder.append(child)
    internal_nodes = [node for node in reversed(preorder) if node >= taxon_count]
    index_by_node = {node: taxon_count + index for index, node in enumerate(internal_nodes)}
    return np.array(
        [index_by_node[parent_by_node[node]] for node in [*range(taxon_count), *internal_nodes[:-1]]], np.int32
    )


def make_rate_matrix(exchangeabilities, frequencies):
    """The reversible rate matrix with a mean rate of 1. `exchangeabilities` are its upper triangle, by row."""
    matrix = np.zeros((len(frequencies),) * 2)
    matrix[np.triu_indices(len(frequencies), 1)] = exchangeabilities
    matrix = (matrix + matrix.T) * frequencies
    np.fill_diagonal(matrix, -matrix.sum(axis=1))
    return matrix / -(np.diag(matrix) @ frequencies)


def compute_gamma_rates(shape, category_count):
    """The mean rate of each discrete gamma category, by integrating the quantile function."""
    quantile = stats.gamma(shape, scale=1 / shape).ppf
    bounds = np.linspace(0, 1, category_count + 1)
    lower_rates = [
        integrate.quad(quantile, bounds[index], bounds[index + 1], epsabs=0)[0] * category_count
        for index in range(category_count - 1)
    ]
    return np.array([*lower_rates, category_count - sum(lower_rates)])


def simulate_sites(parents, lengths, matrix, frequencies, site_rates, generator):
    """The tips' states as [taxon, site], simulated with the rate `matrix` times each of the `site_rates`."""
    states = {len(parents): generator.choice(len(frequencies), len(site_rates), p=frequencies)}
    rates, rate_indices = np.unique(site_rates, return_inverse=True)
    for node in reversed(range(len(parents))):
        cumulative = linalg.expm(matrix * rates[:, None, None] * lengths[node]).cumsum(axis=2)[:, :, :-1]
        uniforms = generator.random(len(site_rates))[:, None]
        states[node] = (uniforms > cumulative[rate_indices, states[parents[node]]]).sum(axis=1)
    return np.array([states[taxon] for taxon in range(min(parents))], np.uint8)


def compute_site_log_likelihoods(
    tip_partials, parents, lengths, matrix, frequencies, rates=(1.0,), invariant_proportion=0.0
):
    """Each site's log likelihood by pruning. `tip_partials` is [taxon, site, state]; the `rates` have equal weight."""
    category_log_likelihoods = []
    for rate in rates:
        transitions = linalg.expm(matrix * (np.asarray(lengths) * rate / (1 - invariant_proportion))[:, None, None])
        partials, log_scale = dict(enumerate(tip_partials.astype(float))), 0.0
        for node, parent in enumerate(parents):
            product = partials.get(parent, 1.0) * (partials.pop(node) @ transitions[node].T)
            scales = product.max(axis=1)
            partials[parent], log_scale = product / scales[:, None], log_scale + np.log(scales)
        category_log_likelihoods.append(
            np.log(partials[len(parents)] @ frequencies * (1 - invariant_proportion) / len(rates)) + log_scale
        )
    with np.errstate(divide="ignore"):
        category_log_likelihoods.append(np.log(invariant_proportion * (tip_partials.all(axis=0) @ frequencies)))
    return special.logsumexp(category_log_likelihoods, axis=0)


def list_splits(parents):
    """The nontrivial splits, each as the set of taxa on the side without taxon 0."""
    taxon_count = min(parents)
    clades = [{node} if node < taxon_count else set() for node in range(len(parents) + 1)]
    for node, parent in enumerate(parents):
        clades[parent] |= clades[node]
    sides = (clades[-1] - side if 0 in side else side for side in clades)
    return frozenset(frozenset(side) for side in sides if 1 < len(side) < taxon_count - 1)


def compute_batch_means_error(series, batch_count=40):
    """The standard error of a correlated series' mean, from the means of long batches."""
    series = np.asarray(series, float)
    means = series[: len(series) // batch_count * batch_count].reshape(batch_count, -1, *series.shape[1:]).mean(axis=1)
    return means.std(axis=0, ddof=1) / np.sqrt(batch_count)
