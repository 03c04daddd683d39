import pytest

from mcmcmc.characters.names import format_name_list


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        ("", {}, ""),
        ("abcd", {}, "a, b, c, d"),
        ("abcde", {}, "a, b, c and 2 more"),
        ("abcde", {"max_count": 2, "quote": True}, "'a' and 4 more"),
    ],
)
def test_name_list_is_truncated_to_max_count(names, options, expected):
    assert format_name_list(list(names), **options) == expected
