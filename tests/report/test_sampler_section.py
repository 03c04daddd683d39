"""The flags on acceptance rates in the report."""

import pytest

from mcmcmc.report.sampler import build_sampler_section


@pytest.mark.parametrize(
    ("accepted_count", "is_at_limit", "expected_flag"), [(84, True, ""), (84, False, "high"), (5, True, "low")]
)
def test_high_acceptance_is_not_flagged_at_the_step_limit(accepted_count, is_at_limit, expected_flag):
    move = {"name": "block", "tunable": True, "proposed": 100, "accepted": accepted_count, "work": 1}
    section = build_sampler_section([{"moves": [move | {"at_step_limit": is_at_limit}], "powers": [1.0]}])
    assert section["moves"][0]["flag"] == expected_flag
