"""Prior probabilities and Bayes factors of clades."""

import math
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from job_helpers import run_job, write_alignment
from posterior_helpers import TAXA, draw_random_trees, list_internal_splits, make_mixed_runs, make_posterior

from mcmcmc import api
from mcmcmc.postprocess.model_summary import ModelSummary
from mcmcmc.postprocess.monophyly import compute_log_clade_prior, format_monophyly
from mcmcmc.spec.analysis import Clade


def make_unrooted_analysis(constraints=(), taxa=TAXA):
    clades = [Clade("", frozenset(side)) for side in constraints]
    return SimpleNamespace(alignment=SimpleNamespace(taxa=taxa), constraints=clades, time=None)


@pytest.fixture(scope="module")
def all_trees():
    topologies = {
        frozenset(list_internal_splits(row, 7))
        for row in draw_random_trees(np.random.default_rng(1), 7, 20_000).parents
    }
    assert len(topologies) == 945
    return topologies


@pytest.mark.parametrize("constraints", [[], [{1, 2}], [{1, 2, 3, 4}], [{1, 2}, {1, 2, 3, 4, 5}, {3, 4}]])
def test_clade_prior_matches_enumeration(all_trees, constraints):
    allowed = [tree for tree in all_trees if all(frozenset(side) in tree for side in constraints)]
    for clade in (set(taxa) for size in range(2, 6) for taxa in combinations(range(7), size)):
        side = frozenset(set(range(7)) - clade if 0 in clade else clade)
        expected = sum(side in tree for tree in allowed) / len(allowed)
        assert math.exp(compute_log_clade_prior(make_unrooted_analysis(constraints, range(7)), clade)) == pytest.approx(
            expected
        )


def test_bayes_factors_and_bounds():
    """Of the 105 trees of six taxa, 15 have a given pair. The samples are independent."""
    summary = ModelSummary(
        make_posterior(make_mixed_runs(np.random.default_rng(1), 1000)), burn_in=0, analysis=make_unrooted_analysis()
    )
    sometimes, always, never = (summary.assess_clade(list(names)).monophyly for names in ("AB", "EF", "AF"))
    assert sometimes.error == pytest.approx(1 / math.sqrt(4000 * 0.21), rel=0.4) and sometimes.bound is None
    assert sometimes.log_bayes_factor == pytest.approx(math.log(0.7 / 0.3 * 6), abs=4 * sometimes.error)
    assert (always.bound, never.bound) == ("lower", "upper")
    assert math.log(6 * 2000 / 3) < always.log_bayes_factor < math.log(6 * 4000 / 2.99)
    assert always.log_bayes_factor + never.log_bayes_factor == pytest.approx(2 * math.log(6))
    assert "under" in format_monophyly(never)


def test_time_tree_clade_prior_is_sampled(tmp_path):
    """Under the coalescent, two given taxa of n are a clade with probability 2 / (3 (n - 1))."""
    data = write_alignment(tmp_path / "data.nex", "ABCDE")
    result = api.summarize(run_job(data, tmp_path / "free", 300, tree_prior="constant"), clades=[["A", "B"]])
    prior = result.clades[0].monophyly
    assert prior.prior == pytest.approx(1 / 6, abs=4 * prior.prior_error) and prior.prior_error < 0.02
    assert "Bayes factor for the clade" in result.text
    constrained_output = run_job(
        data, tmp_path / "constrained", 10, tree_prior="constant", constraints={"DE": {"taxa": ["D", "E"]}}
    )
    required, excluded = (
        clade.monophyly for clade in api.summarize(constrained_output, clades=[["DE"], ["A", "D"]]).clades
    )
    assert (required.prior, excluded.prior, required.log_bayes_factor, excluded.log_bayes_factor) == (1, 0, None, None)
