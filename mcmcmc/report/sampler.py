"""The report's section on acceptance rates and swaps."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from mcmcmc.report.numbers import round_for_json

ACCEPTANCE_RANGE = (0.1, 0.7)


def build_sampler_section(runs: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """The cold chains' move counts, summed over the statistics of `runs`, and each run's temperature ladder.

    A high acceptance rate is not flagged if the move has its largest step size, as an independence proposal does.
    Returns None if no proposal has been counted yet.
    """
    proposed, accepted, operations = Counter[str](), Counter[str](), Counter[str]()
    tunable_names, limited_names = set(), set()
    for move in (move for run in runs for move in run["moves"]):
        for total, key in ((proposed, "proposed"), (accepted, "accepted"), (operations, "work")):
            total[move["name"]] += move[key]
        if move["tunable"]:
            tunable_names.add(move["name"])
        # Releases before 0.4.0 did not record this, so their high rates cannot be attributed to poor tuning.
        if move.get("at_step_limit", True):
            limited_names.add(move["name"])
    if not proposed.total():
        return None
    min_acceptance, max_acceptance = ACCEPTANCE_RANGE
    moves = []
    for name, count in (+proposed).items():
        acceptance_rate = accepted[name] / count
        is_too_high = acceptance_rate > max_acceptance and name not in limited_names
        flag = "low" if acceptance_rate < min_acceptance else "high" if is_too_high else ""
        moves.append(
            {
                "name": name,
                "tunable": name in tunable_names,
                "proposal_proportion": count / proposed.total(),
                "acceptance_rate": acceptance_rate,
                "operation_proportion": operations[name] / operations.total() if operations.total() else None,
                "flag": flag if name in tunable_names else "",
            }
        )
    ladders = [
        {
            "powers": round_for_json(run["powers"]),
            "swapRates": round_for_json(run["swap_rates"]),
            "roundTripCount": int(run["round_trips"]),
        }
        for run in runs
        if len(run["powers"]) > 1
    ]
    return {"moves": moves, "ladders": ladders, "heated_chain_periods": [run.get("rest", 1) for run in runs]}
