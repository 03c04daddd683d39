from itertools import product

import numpy as np
import pytest
from analysis_helpers import make_settings
from scipy.linalg import expm

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import make_standard_alphabet
from mcmcmc.config.resolution import resolve_analysis
from mcmcmc.errors import InputError
from mcmcmc.sampler.evaluate import compute_log_likelihood

PARENTS, LENGTHS = np.array([5, 5, 6, 7, 7, 6, 7]), np.array([0.1, 0.4, 0.3, 0.2, 0.6, 0.15, 0.25])


def make_mk_analysis(columns, **options):
    alphabet = make_standard_alphabet("0123456789")
    codes = np.array([[alphabet.symbols.index(str(cell)) for cell in column] for column in columns], np.uint8).T
    return resolve_analysis(Alignment(tuple(map(str, range(len(codes)))), codes, alphabet), make_settings(**options))


def compute_pattern_probabilities(state_count, is_ordered):
    """The probability of every pattern of five taxa under Mk, as an array with one axis for each taxon."""
    steps = np.abs(np.subtract.outer(range(state_count), range(state_count)))
    matrix = ((steps == 1) if is_ordered else (steps > 0)).astype(float)
    matrix = (matrix - np.diag(matrix.sum(axis=1))) / matrix.sum() * state_count
    return np.einsum("xa,xb,yc,zd,ze,yx,zy->abcde", *(expm(matrix * length) for length in LENGTHS)) / state_count


def is_informative(pattern, is_ordered):
    """By definition: some trees need fewer steps than others."""
    if is_ordered:
        return any(2 <= sum(state > cut for state in pattern) <= len(pattern) - 2 for cut in range(max(pattern)))
    return (np.bincount(pattern) > 1).sum() > 1


@pytest.mark.parametrize("states", [2, 3, 4, 5, 6])
@pytest.mark.parametrize("base", ["MK", "ORDERED"])
@pytest.mark.parametrize("coding", ["ASC", "ASC_INF", "ASC_NOSINGLETONS"])
def test_coding_conditions_on_recordable_patterns(states, base, coding):
    is_ordered, patterns = base == "ORDERED", list(product(range(states), repeat=5))
    rules = {"ASC": lambda p: len(set(p)) > 1, "ASC_INF": lambda p: is_informative(p, is_ordered)}
    rules["ASC_NOSINGLETONS"] = lambda p: rules["ASC_INF"](p) or not rules["ASC"](p)
    allowed, probabilities = list(filter(rules[coding], patterns)), compute_pattern_probabilities(states, is_ordered)
    total = sum(probabilities[pattern] for pattern in allowed)
    expected = sum(np.log(probabilities[pattern] / total) for pattern in allowed if max(pattern) == states - 1)
    analysis = make_mk_analysis(
        [pattern for pattern in patterns if max(pattern) == states - 1],
        model=f"{base}+{coding}",
        state_counts="character",
    )
    assert compute_log_likelihood(analysis, PARENTS, LENGTHS) == pytest.approx(expected, rel=1e-9)


def test_identical_characters_keep_their_ordering_and_share_parameters():
    column = (0, 2, 1, 2, 0)
    expected = np.log(compute_pattern_probabilities(3, True)[column] * compute_pattern_probabilities(3, False)[column])
    analysis = make_mk_analysis([column] * 2, model="MK", ordered="2", state_counts="character")
    assert compute_log_likelihood(analysis, PARENTS, LENGTHS) == pytest.approx(expected)
    analysis = make_mk_analysis([column, column, "01010"], ordered="2-3", state_counts="character")
    assert (len(analysis.partitions), [parameter.name for parameter in analysis.free_parameters]) == (
        3,
        ["gamma_shape"],
    )


def test_excluded_characters_are_listed_in_a_notice():
    analysis = make_mk_analysis(["00110", "11?11", "?????", "00010", "00000"])
    assert analysis.partitions[0].columns.ravel().tolist() == [0, 3]
    assert "3 characters" in analysis.alignment.notices[0] and analysis.alignment.notices[0].endswith(": 2-3 5.")
    with pytest.raises(InputError, match="no site is left"):
        make_mk_analysis(["00010"], model="MK+ASC_INF")


def test_state_count_includes_deleted_taxa():
    assert len(make_mk_analysis(["00112"], delete=["4"]).partitions[0].patterns.alphabet.states) == 3
