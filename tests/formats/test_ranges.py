import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcmcmc.errors import InputError
from mcmcmc.formats.ranges import format_sites, parse_sites, parse_taxa

NAMED_SETS = {"12S": np.array([0, 1]), "EF1-a": np.array([4, 5, 6, 7]), "my set": np.array([8])}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"1-.\3", [1, 4, 7, 10]),
        (r"2 - 9 \ 4, 1", [1, 2, 6]),
        ("3- 4 4 -5 7\u20138", [3, 4, 5, 7, 8]),
        ("2-10/4", [2, 6, 10]),
        ("12s ef1-A .", [1, 2, 5, 6, 7, 8, 10]),
        (r"EF1-a \2 my_set", [5, 7, 9]),
        (r"ALL\5", [1, 6]),
        ("", []),
    ],
)
def test_site_list_gives_expected_sites(text, expected):
    assert (parse_sites(text, 10, NAMED_SETS) + 1).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n2-11", "line 6: there is no site 11"),
        ("0-3", "there is no site 0"),
        ("5-3", "'5-3' must run from one site to a later one"),
        ("5-", "a number must follow -"),
        (r"1-5\0", "step"),
        ("EF1-b", "'EF1-b' is not a site or a set. Did you mean 'EF1-a'"),
        ("9" * 5000, "is not a site"),
    ],
)
def test_invalid_site_list_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_sites(text, 10, NAMED_SETS, "file", 5)


def test_taxon_list_accepts_names_numbers_and_ranges():
    taxa = ["Homo sapiens", "p9-01", "1", "Pan", "Pongo"]
    assert parse_taxa("homo_sapiens p9-01", taxa).tolist() == [0, 1]
    assert parse_taxa("1 Pan-.", taxa).tolist() == [2, 3, 4]


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.sets(st.integers(0, 39)))
def test_site_list_round_trip(sites):
    assert parse_sites(format_sites(np.array(sorted(sites), np.intp)), 40).tolist() == sorted(sites)


def test_codon_positions_are_formatted_with_strides():
    assert format_sites(np.flatnonzero(np.arange(900) % 3 < 2)) == r"1-898\3 2-899\3"
