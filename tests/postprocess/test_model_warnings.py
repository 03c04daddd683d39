"""The warnings that accompany a verdict: a branch-length prior in conflict with the data, and failed model checks."""

import json

import numpy as np
import pytest
from job_helpers import run_job
from posterior_helpers import parse_trees

from analysis import jobs
from mcmcmc import api
from mcmcmc.postprocess.branch_prior_conflict import ParsimonyLength, compute_parsimony_length, find_distortion


def test_parsimony_length_equals_a_manual_count(tmp_path):
    # By site: 1, 2, 3, 0, 0 and 1 changes on ((A,B),C,D).
    sequences = {"A": "AAAAAA", "B": "ACCARN", "C": "CAGAAC", "D": "CCTAAC"}
    path = tmp_path / "data.fasta"
    path.write_text("".join(f">{name}\n{sequence}\n" for name, sequence in sequences.items()))
    parents = parse_trees("((A,B),C,D);", "ABCD").parents[0]
    assert compute_parsimony_length(api.check(path).analysis.partitions, parents) == pytest.approx((7, 6, 23 / 24))


@pytest.mark.parametrize(
    ("tree_length", "parsimony", "shape", "rate", "expected_direction"),
    [
        pytest.param(100, (1700, 650, 1), 1085, 10, "long", id="at the prior's mean"),
        pytest.param(4.3, (1700, 650, 1), 1085, 10, "long", id="inflated by the prior's shape"),
        pytest.param(45, (7900, 1300, 0.5), 1085, 10, "long", id="between the data and the prior"),
        pytest.param(0.43, (790, 1949, 1), 51, 10, None, id="far from the prior, but decided by the data"),
        pytest.param(12, (1700, 1000, 1), 1, 0.2, None, id="saturated, under a diffuse prior"),
        pytest.param(12, (1700, 1000, 1), 51, 10, None, id="saturated, and longer than the prior expects"),
        pytest.param(10, (1700, 1000, 0.2), 101, 10, None, id="mostly missing data"),
        pytest.param(0.6, (1150, 900, 1), 21, 1000, "short", id="too short"),
    ],
)
def test_distortion_is_attributed_only_to_a_prior_that_explains_it(
    tree_length, parsimony, shape, rate, expected_direction
):
    assert find_distortion(tree_length, ParsimonyLength(*parsimony), shape, rate) == expected_direction


@pytest.mark.parametrize(("branch_prior", "expected_count"), [("exponential(10)", 1), ("exponential(100)", 0)])
def test_conflicting_branch_prior_is_named_with_its_remedy(tmp_path, branch_prior, expected_count):
    # Each taxon differs from the others at one site of 100, and the prior of rate 10 expects branches of 0.1.
    path = tmp_path / "data.fasta"
    rows = np.where(np.eye(20, 100), "C", "A")
    path.write_text("".join(f">t{index}\n{''.join(row)}\n" for index, row in enumerate(rows)))
    directory = run_job(path, tmp_path / "out", 150, branch_prior=branch_prior)
    warnings = json.loads((directory / "summary.json").read_text())["model_warnings"]
    assert len(warnings) == expected_count
    assert all("exponential(10)" in text and "too long" in text and "--branch-prior" in text for text in warnings)


def test_failed_model_check_is_mentioned_beside_converged(tmp_path):
    # JC ignores the primates' unequal base frequencies and their rate variation.
    outcome = api.run(jobs.PRIMATES, tmp_path, model="JC", runs=2, chains=2, seed=1, ranks=1, quiet=True)
    for text in (outcome.summary, api.status(tmp_path).text, api.summarize(tmp_path).text):
        headline, warning, *_ = text.splitlines()
        assert headline.startswith("Converged") and warning.startswith("Warning: The model fails")
    page = (tmp_path / "report.html").read_text()
    assert "The model fails" in page[page.index('<section id="verdict">') : page.index('<table id="criteria">')]
    assert "+FO would sample them" in page
