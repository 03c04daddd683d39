"""Complete runs, compared with results that are computed without MCMC."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from analysis_helpers import make_analysis, simulate_dna
from sampler_helpers import assert_means, run_sampler
from scipy import stats

from mcmcmc.spec.analysis import Distribution, Parameter


@pytest.fixture(scope="module")
def exact_topology_posterior():
    """The alignment, its 15 topologies, and their posterior probabilities with standard errors.

    Each topology's likelihood is averaged over branch lengths that are drawn from the prior.
    """
    alignment, generator = simulate_dna(5, 14, 0.15), np.random.default_rng(1)
    topologies = {
        reference.list_splits(parents): parents
        for parents in (reference.draw_random_tree(5, generator) for _ in range(400))
    }
    assert len(topologies) == 15
    tips, means, errors = np.eye(4)[alignment.codes], [], []
    for parents in topologies.values():
        no_event_probabilities = np.exp(-4 / 3 * generator.exponential(0.1, (7, 40_000, 1, 1)))
        partials = dict(enumerate(tips))
        for node, parent in enumerate(parents):
            branch_partial = no_event_probabilities[node] * partials[node] + (
                1 - no_event_probabilities[node]
            ) * partials[node].mean(axis=-1, keepdims=True)
            partials[parent] = partials.get(parent, 1) * branch_partial
        likelihoods = partials[7].mean(axis=2).prod(axis=1)
        means.append(likelihoods.mean())
        errors.append(stats.sem(likelihoods))
    probabilities, errors = np.array(means) / sum(means), np.array(errors) / sum(means)
    gradient = np.eye(15) - probabilities[:, np.newaxis]
    return alignment, list(topologies), probabilities, np.sqrt(gradient**2 @ errors**2)


@pytest.mark.parametrize("chains", [1, 4, None])
def test_topology_frequencies(exact_topology_posterior, chains):
    alignment, topologies, probabilities, errors = exact_topology_posterior
    draws, _, ensemble = run_sampler(
        make_analysis(alignment, "JC", branch_prior="exponential(10)", chains=chains), 40_000
    )
    distinct_parents, tree_indices = np.unique(draws.trees.parents, axis=0, return_inverse=True)
    topology_indices = np.array([topologies.index(reference.list_splits(parents)) for parents in distinct_parents])[
        tree_indices
    ]
    assert_means(np.eye(15)[topology_indices], probabilities, errors)
    assert chains == 1 or (
        ensemble.get_statistics()["round_trips"] > 100 and ensemble.get_statistics()["powers"][-1] < 0.5
    )


PRIORS = {
    "kappa_ag": ("beta-prime(3,4)", stats.betaprime(3, 4)),
    "kappa_ct": ("lognormal(1,0.5)", stats.lognorm(0.5, scale=np.e)),
    "gamma_shape": ("gamma(2,3)", stats.gamma(2, scale=1 / 3)),
    "pinvar": ("beta(2,5)", stats.beta(2, 5)),
}
OTHER_PRIORS = {
    "kappa_ag": ("exponential(0.2)", stats.expon(scale=5)),
    "gamma_shape": ("uniform(2,50)", stats.uniform(2, 48)),
    "pinvar": ("uniform(0,1)", stats.uniform()),
}


@pytest.mark.parametrize("priors", [PRIORS, OTHER_PRIORS])
def test_prior_only_run_matches_the_prior_and_its_log_densities(priors):
    texts = {name: text for name, (text, _) in priors.items()} | {"frequencies": "dirichlet(1,2,3,4)"}
    options = {"priors": texts, "prior_only": True, "branch_prior": "gamma-dirichlet(2,0.5,0.8,2)"}
    draws, values, _ = run_sampler(make_analysis(simulate_dna(6, 10), "TN+I+G4", **options), 30_000)
    marginals = {name: prior for name, (_, prior) in priors.items()}
    marginals |= {"tree_length": stats.gamma(2, scale=2), "freq_c": stats.beta(2, 8)}
    quantiles = np.array([prior.cdf(values[name]) for name, prior in marginals.items()]).T
    for level in (0.1, 0.5, 0.9):
        assert_means(quantiles < level, level)

    for name, (_, prior) in priors.items():
        assert values[f"log_prior.{name}"] == pytest.approx(prior.logpdf(values[name]))
    frequencies = [values[f"freq_{base}"] for base in "acgt"]
    assert values["log_prior.frequencies"] == pytest.approx(stats.dirichlet([1, 2, 3, 4]).logpdf(frequencies))
    assert values["log_prior.topology"] == pytest.approx(-np.log(105))
    lengths = draws.trees.lengths.astype(float)
    length = lengths.sum(axis=1)
    log_proportion_density = stats.dirichlet([0.8] * 6 + [1.6] * 3).logpdf(lengths.T / length)
    expected = marginals["tree_length"].logpdf(length) + log_proportion_density - 8 * np.log(length)
    assert values["log_prior.branch_lengths"] == pytest.approx(expected, abs=1e-4)
    assert values["log_prior"] == pytest.approx(
        sum(term for name, term in values.items() if name.startswith("log_prior."))
    )


def test_sampled_likelihoods_belong_to_the_sampled_trees():
    alignment = simulate_dna(9, 200)
    draws, values, _ = run_sampler(make_analysis(alignment, "HKY+I+G4"), 10)
    for row, (parents, lengths) in enumerate(zip(draws.trees.parents, draws.trees.lengths, strict=True)):
        frequencies, kappa = np.array([values[f"freq_{base}"][row] for base in "acgt"]), values["kappa"][row]
        matrix = reference.make_rate_matrix([1, kappa, 1, 1, kappa, 1], frequencies)
        rates = reference.compute_gamma_rates(values["gamma_shape"][row], 4)
        model = (matrix, frequencies, rates, values["pinvar"][row])
        expected = reference.compute_site_log_likelihoods(np.eye(4)[alignment.codes], parents, lengths, *model).sum()
        assert values["log_likelihood"][row] == pytest.approx(expected, abs=0.005)


def sample_single_parameter(support, prior):
    """Return the sampled values and log prior densities of a parameter that only its `prior` constrains."""
    analysis = make_analysis(simulate_dna(3, 10), "K80", prior_only=True)
    (partition,) = analysis.partitions
    model = replace(partition.model, exchangeabilities=(Parameter("value", ("value",), support, prior),))
    _, values, _ = run_sampler(replace(analysis, partitions=(replace(partition, model=model),)), 10_000)
    return values["value"], values["log_prior.value"]


@pytest.mark.parametrize(
    ("support", "prior", "expected"),
    [
        ("real", Distribution("normal", (-1, 2)), stats.norm(-1, 2)),
        ("real", Distribution("laplace", (0.5, 3)), stats.laplace(0.5, 3)),
        ("positive", Distribution("normal", (4, 2), 3), stats.truncnorm(-0.5, np.inf, 4, 2)),
        ("positive", Distribution("exponential", (2,), 5), stats.expon(5, 0.5)),
        ("positive", Distribution("gamma", (3, 2), 5), stats.gamma(3, 5, 0.5)),
        ("positive", Distribution("lognormal", (0, 0.7), 5), stats.lognorm(0.7, 5)),
    ],
    ids=lambda value: str(value) if isinstance(value, Distribution) else "",
)
def test_real_truncated_and_offset_priors(support, prior, expected):
    values, log_densities = sample_single_parameter(support, prior)
    assert log_densities == pytest.approx(expected.logpdf(values))
    levels = np.array([0.1, 0.5, 0.9])
    assert_means(expected.cdf(values)[:, np.newaxis] < levels, levels)


def test_improper_prior_has_density_one_over_x():
    values, log_densities = sample_single_parameter("positive", Distribution("one-over-x", ()))
    assert np.ptp(log_densities) > 1
    assert log_densities == pytest.approx(-np.log(values))
