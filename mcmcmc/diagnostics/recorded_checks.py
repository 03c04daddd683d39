"""The meaning, under a job's current settings, of a convergence check that it recorded under earlier ones.

A `check` is an item of `Progress.checks`. Those of releases before 0.4.0 lack the keys of the two-part verdict.
"""

from typing import Any

from mcmcmc.config.settings import Settings


def has_check_passed(check: dict[str, Any], settings: Settings) -> bool:
    """Return whether `check` passed the criteria that `settings.stop_on` selects, at `settings.tolerance` or finer.

    The parameters alone count only in a check made with `stop_on = "parameters"`. Other checks do not confirm them on
    all draws until the tree passes too.
    """
    verdict = check["verdict"]
    has_passed_parameters = (
        verdict.get("stop_on") == settings.stop_on == "parameters" and verdict["parameters_converged"]
    )
    return bool(verdict["converged"] or has_passed_parameters) and check["precision"] <= settings.tolerance


def get_check_shortfall(check: dict[str, Any], settings: Settings) -> float | None:
    """Return the factor by which the runs must grow after `check`, or None if it was made for another target."""
    verdict = check["verdict"]
    has_same_target = verdict.get("stop_on", "all") == settings.stop_on and check["precision"] == settings.tolerance
    return verdict["shortfall"] if has_same_target else None
