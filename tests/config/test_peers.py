"""Compare log likelihoods with those of MrBayes, IQ-TREE and codeml."""

import pytest

from analysis.validation.likelihood_cases import CASES
from analysis.validation.likelihood_vs_peers import TOLERANCE, compare_likelihoods

PROGRAMS = {"mrbayes": "mb", "iqtree": "iqtree2", "codeml": "codeml"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.name} {case.model!s:.30}")
def test_likelihood_matches_reference_program(case, program, tmp_path):
    program(PROGRAMS[case.peer])
    actual, expected = compare_likelihoods(case, tmp_path)
    assert actual == pytest.approx(expected, abs=TOLERANCE)
