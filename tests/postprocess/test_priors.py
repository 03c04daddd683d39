"""Power-scaling weights must convert a prior into the one suggested for a rerun. scipy gives both densities."""

import numpy as np
import pytest
from job_helpers import run_job, write_alignment
from scipy import stats

from mcmcmc.config.priors import make_scipy_distribution
from mcmcmc.postprocess.top_level_priors import FLAT_REASON, ScalablePrior, iter_top_level_priors
from mcmcmc.store.reader import open_store


def run_and_list_priors(tmp_path, **options):
    output = run_job(write_alignment(tmp_path / "data.nex", "ABCDE"), tmp_path / "out", 30, runs=1, chains=1, **options)
    with open_store(output) as store:
        columns = dict(zip((column.name for column in store.columns), store.runs[0].values.T, strict=True))
        return (
            {prior.name: prior for prior in iter_top_level_priors(store.analysis, columns)},
            columns,
            next(store.runs[0].trees()),
        )


def assert_power_scaling(prior, log_density):
    ratio = log_density(prior.raise_to_power(4)) - log_density(prior.distribution)
    assert np.ptp(ratio) > 0.01 and np.ptp(ratio - 3 * prior.log_density) < 1e-3 * np.ptp(ratio)


@pytest.mark.parametrize("kappa", ["gamma(2,1)", "1+lognormal(1,0.5)", "beta-prime(3,2)", "normal(2,1)"])
def test_parameter_priors(tmp_path, kappa):
    prior_settings = {"kappa": kappa, "pinvar": "beta(2,5)", "frequencies": "dirichlet(2,3,4,5)"}
    priors, columns, _ = run_and_list_priors(tmp_path, model="HKY+I+G4", priors=prior_settings)
    for name in ("kappa", "pinvar", "gamma_shape"):
        assert_power_scaling(
            priors[name], lambda prior, values=columns[name]: make_scipy_distribution(prior).logpdf(values)
        )
    frequencies = [columns[f"freq_{base}"] for base in "acgt"]
    assert_power_scaling(priors["frequencies"], lambda prior: stats.dirichlet.logpdf(frequencies, prior.arguments))


@pytest.mark.parametrize("branch_prior", ["exponential(10)", "gamma-dirichlet(2,3,2,1.5)"])
def test_branch_length_priors_with_two_length_sets(tmp_path, branch_prior):
    partitions = {"a": {"sites": "1-20"}, "b": {"sites": "21-40"}}
    priors, _, trees = run_and_list_priors(
        tmp_path, branch_prior=branch_prior, partitions=partitions, branch_lengths="unlinked"
    )
    lengths = np.array([trees.lengths, trees.get_lengths(1)], float)

    def compute_log_density(prior):
        if prior.family == "exponential":
            return stats.expon(0, 1 / prior.arguments[0]).logpdf(lengths).sum(axis=(0, 2))
        shape, rate, terminal, ratio = prior.arguments
        proportions, totals = stats.dirichlet([terminal] * 5 + [terminal * ratio] * 2), lengths.sum(axis=2)
        return sum(
            stats.gamma(shape, 0, 1 / rate).logpdf(total)
            + proportions.logpdf(set_lengths.T / total)
            - 6 * np.log(total)
            for set_lengths, total in zip(lengths, totals, strict=True)
        )

    assert_power_scaling(priors["tree length"], compute_log_density)
    if branch_prior == "exponential(10)":
        assert priors["branch proportions"].reason == priors["topology"].reason == FLAT_REASON
    else:
        assert_power_scaling(priors["branch proportions"], compute_log_density)


def test_only_top_level_time_tree_priors_are_scaled(tmp_path):
    time = {"tree_prior": "yule", "clock": "lognormal", "root_age": "uniform(1,9)", "clock_rate": "exponential(10)"}
    constraints = {"pair": {"taxa": ["A", "B"], "age": "lognormal(0,0.3)"}}
    priors, columns, _ = run_and_list_priors(tmp_path, time=time, constraints=constraints)
    scaled = {name for name, prior in priors.items() if isinstance(prior, ScalablePrior)}
    assert scaled == {"age.pair", "clock_rate", "clock_deviation"}
    assert priors.keys() - scaled == {"tree prior", "branch rates", "root_age", "diversification"}
    assert "relative to root_age" in priors["diversification"].reason
    for name in scaled:
        assert_power_scaling(
            priors[name], lambda prior, values=columns[name]: make_scipy_distribution(prior).logpdf(values)
        )
