import numpy as np
import pytest
from posterior_helpers import make_posterior, make_run
from scipy.spatial.distance import pdist, squareform

from mcmcmc.report.parameters import build_parameter_figures
from mcmcmc.report.trees import compute_principal_coordinates
from mcmcmc.summary.summary import Summary


@pytest.mark.parametrize("shape", [(40, 6), (12, 50)])
def test_principal_coordinates_match_classical_scaling_of_robinson_foulds_distances(shape):
    indicators = np.random.default_rng(1).random(shape) < 0.4
    centering = np.eye(len(indicators)) - 1 / len(indicators)
    robinson_foulds = squareform(pdist(indicators, "cityblock"))
    variances, axes = np.linalg.eigh(-centering @ robinson_foulds @ centering / 2)
    coordinates, explained_variance = compute_principal_coordinates(indicators)
    assert pdist(coordinates) == pytest.approx(pdist(axes[:, -2:] * np.sqrt(variances[-2:])))
    assert explained_variance == pytest.approx(variances[::-1][:2] / variances.sum())


def test_kernel_density_is_unbiased_at_the_bounds():
    generator, sample_count = np.random.default_rng(1), 100_000
    run = make_run(generator, np.zeros(sample_count, int), values=generator.random((sample_count, 2)))
    density = build_parameter_figures(Summary(make_posterior([run]), burn_in=0), None)["figures"][0]["density"]
    # Five standard errors of a histogram with the same 100 bins, which smoothing only lowers.
    assert density["runs"][0] == pytest.approx([1] * 100, abs=5 * np.sqrt(100 / sample_count))
