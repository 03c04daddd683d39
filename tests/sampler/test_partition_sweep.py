"""`partition-sweep` evaluates likelihoods itself, so its ratio is also tested with data."""

import numpy as np
import pytest
from analysis_helpers import make_analysis, simulate_dna
from sampler_helpers import assert_means, run_sampler

from mcmcmc.sampler.plan import make_plan
from mcmcmc.spec.groupings import GROUPINGS

SITE_COUNTS = np.array([6, 10, 14])
SITE_BOUNDS = np.append(0, SITE_COUNTS.cumsum())
PARTITIONS = {f"p{index}": {"sites": f"{SITE_BOUNDS[index] + 1}-{SITE_BOUNDS[index + 1]}"} for index in range(3)}


def compute_k80_likelihoods(codes, lengths, kappas):
    """Return the likelihood of three sequences `codes`, for `lengths` [draw, taxon] and `kappas` [draw]."""
    times = lengths / (kappas[:, np.newaxis] + 2)
    slow, fast = np.exp(-4 * times), np.exp(-2 * times * (kappas[:, np.newaxis] + 1))
    # In the order ACGT, the exclusive or of two bases is 0 if they are equal and 2 for a transition.
    probabilities = np.array([1 + slow + 2 * fast, 1 - slow, 1 + slow - 2 * fast, 1 - slow]) / 4
    return np.prod(
        [sum(probabilities[site ^ root, :, range(3)].prod(axis=0) for root in range(4)) / 4 for site in codes.T], axis=0
    )


def test_posterior_matches_importance_sampling_from_the_prior():
    alignment, generator, draw_count = (
        simulate_dna(3, SITE_COUNTS.sum(), 0.2, seed=1),
        np.random.default_rng(0),
        100_000,
    )
    lengths, kappas = generator.exponential(0.2, (draw_count, 3)), generator.lognormal(0.5, 1, (3, draw_count))
    multipliers = (generator.dirichlet([2] * 3, draw_count) * SITE_COUNTS.sum() / SITE_COUNTS).T
    weights = np.prod(
        [
            compute_k80_likelihoods(codes, lengths * multiplier[:, np.newaxis], kappa)
            for codes, multiplier, kappa in zip(
                np.split(alignment.codes, SITE_BOUNDS[1:-1], axis=1), multipliers, kappas, strict=True
            )
        ],
        axis=0,
    )
    weights /= weights.sum()

    def compute_statistics(*series):
        return np.concatenate([np.log(series), np.log(series) ** 2]).T

    statistics = compute_statistics(lengths.sum(axis=1), *multipliers, *kappas)
    expected = weights @ statistics
    analysis = make_analysis(
        alignment,
        "K80",
        partitions=PARTITIONS,
        branch_prior="exponential(5)",
        priors={"kappa": "lognormal(0.5,1)", "rate_multiplier": "dirichlet(2)"},
    )
    _, values, _ = run_sampler(analysis, 4000)
    names = [
        "tree_length",
        *(f"{name}.{partition}" for name in ("rate_multiplier", "kappa") for partition in PARTITIONS),
    ]
    assert_means(
        compute_statistics(*(values[name] for name in names)),
        expected,
        np.sqrt(weights**2 @ (statistics - expected) ** 2),
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, []),
        ({"linked": ["gamma_shape"]}, ["gamma_shape"]),
        ({"branch_lengths": "unlinked"}, []),
        ({"evidence": True}, ["gamma_shape.p0", "gamma_shape.p1", "gamma_shape.p2", "rate_multiplier"]),
    ],
)
def test_parameters_outside_the_sweep_keep_a_random_walk(options, expected):
    plan = make_plan(make_analysis(simulate_dna(4, 30), "JC+G4", partitions=PARTITIONS, **options))
    assert sorted(move.target.label for move in plan.schedule if move.spec.name == "parameter-walk") == expected


def test_fitted_jumps_sample_the_groupings_uniformly_from_the_prior():
    """Unequal concentrations give the rates unequal fitted means, on which the Jacobian of a jump depends."""
    options = {"partitions": PARTITIONS, "prior_only": True, "priors": {"rates": "dirichlet(1,8,2,1,4,2)"}}
    _, values, _ = run_sampler(make_analysis(simulate_dna(3, 30), "GTRMIX", **options), 4000)
    groups = np.array([list(name) for name in GROUPINGS])
    is_tied = np.array([groups[:, first] == groups[:, second] for first in range(6) for second in range(first)]).T
    sampled_ties = np.mean([is_tied[values[f"submodel.{name}"].astype(int)] for name in PARTITIONS], axis=0)
    assert_means(sampled_ties, is_tied.mean(axis=0))
