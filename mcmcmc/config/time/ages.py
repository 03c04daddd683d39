"""The ages of tips and calibrated nodes, and checks that some tree is compatible with all of them."""

import math
from collections.abc import Sequence

from mcmcmc.characters.names import format_name_list, quote_text
from mcmcmc.config.time.settings import TimeSettings
from mcmcmc.config.time.values import parse_age, parse_date
from mcmcmc.errors import InputError
from mcmcmc.spec.analysis import Clade, Distribution

FIXED_ZERO = Distribution("fixed", (0.0,))
# Ages cannot be negative, so the present lies this many standard deviations after a date with a normal error.
_NORMAL_SD_MARGIN = 4


def get_bounds(prior: Distribution) -> tuple[float, float]:
    """Return the minimum and maximum that `prior` allows for a positive number."""
    if prior.family in ("fixed", "uniform"):
        return prior.offset + prior.arguments[0], prior.offset + prior.arguments[-1]
    return prior.offset, math.inf


def get_typical_value(prior: Distribution) -> float:
    """Return a value near the center of `prior`, which must be proper."""
    first, last = prior.arguments[0], prior.arguments[-1]
    if prior.family == "normal":
        return first if first > prior.offset else prior.offset + last / 2
    centers = {
        "exponential": lambda: 1 / first,
        "gamma": lambda: first / last,
        "lognormal": lambda: math.exp(first),
        "beta-prime": lambda: first / last,
    }
    return prior.offset + centers.get(prior.family, lambda: (first + last) / 2)()


def resolve_tip_ages(settings: TimeSettings, taxa: Sequence[str]) -> tuple[tuple[Distribution, ...], float | None]:
    """Return the prior of the age of each of `taxa`, and the date of age 0, or None if the tips have no dates."""
    if not settings.dates:
        return tuple(parse_age(settings.ages[name]) if name in settings.ages else FIXED_ZERO for name in taxa), None
    if undated := [name for name in taxa if name not in settings.dates]:
        raise InputError(
            f"time.dates: there is no date for {format_name_list(undated, quote=True)}. "
            "Give each a date, or uniform(first,last)."
        )
    dates = [parse_date(settings.dates[name]) for name in taxa]
    present = max(
        date.arguments[0] + _NORMAL_SD_MARGIN * date.arguments[1] if date.family == "normal" else date.arguments[-1]
        for date in dates
    )

    def convert_to_age(date: Distribution) -> Distribution:
        ages = tuple(round(present - bound, 9) for bound in reversed(date.arguments))
        return Distribution(date.family, (ages[1], date.arguments[1]) if date.family == "normal" else ages)

    return tuple(map(convert_to_age, dates)), present


def extract_root_calibration(
    root_age: Distribution | None, constraints: Sequence[Clade], taxon_count: int
) -> tuple[Distribution | None, tuple[Clade, ...]]:
    """Return the root's calibration, from `root_age` or a clade of all taxa, and the other `constraints`."""
    for clade in constraints:
        if len(clade.taxa) == taxon_count and clade.age is not None:
            if root_age not in (None, clade.age):
                raise InputError(
                    f"the root has two calibrations, {root_age} and {clade.age}: "
                    f"the clade {quote_text(clade.name)} holds every taxon. Remove one."
                )
            root_age = clade.age
    return root_age, tuple(clade for clade in constraints if len(clade.taxa) < taxon_count)


def list_calibrated_nodes(
    root_age: Distribution | None, constraints: Sequence[Clade], taxon_count: int
) -> list[tuple[str, Clade]]:
    """Return the calibrated clades, smallest first and the root last, each with its name in messages."""
    nodes = [(f"the clade {quote_text(clade.name)}", clade) for clade in constraints if clade.age is not None]
    root = [("the root", Clade("root", frozenset(range(taxon_count)), root_age))] if root_age is not None else []
    return sorted(nodes, key=lambda node: len(node[1].taxa)) + root


def find_min_age(
    clade: Clade, nodes: Sequence[tuple[str, Clade]], tips: Sequence[Distribution], taxa: Sequence[str]
) -> tuple[float, str]:
    """Return the lower bound that the `tips` and calibrated `nodes` inside `clade` put on its age, and its cause."""
    oldest_tip = max(sorted(clade.taxa), key=lambda tip: get_bounds(tips[tip])[0])
    lower_bounds = [(get_bounds(tips[oldest_tip])[0], f"the taxon {quote_text(taxa[oldest_tip])}")]
    lower_bounds += [(get_bounds(node.age)[0], name) for name, node in nodes if node.age and node.taxa < clade.taxa]
    return max(lower_bounds, key=lambda entry: entry[0])


def check_calibrations(
    nodes: Sequence[tuple[str, Clade]], tips: Sequence[Distribution], taxa: Sequence[str], present: float | None
) -> None:
    """Raise InputError if no tree satisfies the calibrated `nodes` and the ages of the `tips`."""
    names_by_taxa: dict[frozenset[int], str] = {}
    for name, clade in nodes:
        assert clade.age is not None
        if len(clade.taxa) < 2:
            raise InputError(f"{name} has one taxon, and so no ancestor to calibrate. Put a tip's age in [time.ages].")
        if names_by_taxa.setdefault(clade.taxa, name) != name:
            raise InputError(f"{names_by_taxa[clade.taxa]} and {name} are one node with two calibrations. Remove one.")
        min_age, cause = find_min_age(clade, nodes, tips, taxa)
        if get_bounds(clade.age)[1] <= min_age:
            reference_note = "" if present is None else f" Ages count back from the latest date, {present:g}."
            raise InputError(
                f"no tree can meet the calibrations: {name} has the age {clade.age}, but must be older than "
                f"{cause} inside it, whose age is at least {min_age:g}.{reference_note} Change one of the two."
            )


def can_fossil_be_root(tips: Sequence[Distribution], root_age: Distribution | None, clades: Sequence[Clade]) -> bool:
    """Return whether the ages of the `tips`, `root_age` and `clades` allow a fossil to be the ancestor of all taxa."""
    constrained = {tip for clade in clades if 1 < len(clade.taxa) < len(tips) for tip in clade.taxa}
    node_ages = [get_bounds(age) for age in (root_age, *(clade.age for clade in clades)) if age]
    oldest_node = max((low for low, _ in node_ages), default=0.0)
    second_oldest_tip, oldest_tip = sorted(get_bounds(age)[0] for age in tips)[-2:]
    for tip, (low, high) in enumerate(map(get_bounds, tips)):
        oldest_other_tip = second_oldest_tip if low == oldest_tip else oldest_tip
        if tip not in constrained and high > oldest_other_tip and high >= oldest_node:
            return True
    return False
