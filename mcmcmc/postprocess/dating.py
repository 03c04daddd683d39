"""The results of a dated analysis that need its model: warnings, the root date and the population table."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcmcmc.config.priors import make_scipy_distribution
from mcmcmc.config.time.description import has_calendar_dates
from mcmcmc.formats.dates.calendar import format_calendar_date
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.postprocess.model_summary import ModelSummary
from mcmcmc.spec.analysis import TimeModel
from mcmcmc.summary.dating import compute_ancestor_probabilities, describe_age, get_root_age
from mcmcmc.summary.summary import AgeSummary

_MIN_ANCESTOR_PROBABILITY = 0.05
_MAX_LISTED_ANCESTORS = 10
# The data are uninformative about the clock rate if its 95% interval exceeds this fraction of the width of the
# prior's, on the log scale, or if the ratio of its ends exceeds this limit.
_MAX_RATE_WIDTH_FRACTION, _MAX_RATE_INTERVAL_RATIO = 0.8, 20


def list_dating_warnings(summary: ModelSummary) -> list[str]:
    """Return warnings about a poorly informed clock rate and unsuitable settings of the tree prior."""
    time, root = summary.time, get_root_age(summary)
    if time is None or root is None or (summary.analysis and summary.analysis.prior_only):
        return []
    prior_warnings = get_tree_prior(time.tree_prior.kind).list_warnings(time.tree_prior, root.median)
    return [*_iter_clock_rate_warnings(summary, time), *prior_warnings]


def _iter_clock_rate_warnings(summary: ModelSummary, time: TimeModel) -> Iterator[str]:
    if not time.clock_rate.is_free or summary.dated_trees is None:
        return
    low, high = np.quantile(summary.dated_trees.values["clock_rate"], [0.025, 0.975])
    prior = make_scipy_distribution(time.clock_rate.prior)
    prior_width = math.inf if prior is None else math.log(prior.ppf(0.975) / max(prior.ppf(0.025), 1e-300))
    if high > _MAX_RATE_INTERVAL_RATIO * low or math.log(high / low) > _MAX_RATE_WIDTH_FRACTION * prior_width:
        yield (
            f"The data say little about the clock rate: its 95% interval is {low:.2g} to {high:.2g}, under the prior "
            f"{time.clock_rate.prior}. The ages depend on that prior, so it should come from other evidence."
        )


def format_dating(summary: ModelSummary) -> str:
    """Return the root's age, the probable sampled ancestors and the warnings, for a terminal."""
    root = get_root_age(summary)
    lines = [f"The root's age is {describe_age(root, summary.time)}."] if root else []
    ancestors = [
        f"{name} {probability:.2f}"
        for name, probability in compute_ancestor_probabilities(summary).items()
        if probability >= _MIN_ANCESTOR_PROBABILITY
    ]
    if ancestors:
        suffix = (
            f", and {len(ancestors) - _MAX_LISTED_ANCESTORS} more" if len(ancestors) > _MAX_LISTED_ANCESTORS else ""
        )
        lines.append(
            f"Probabilities of being a sampled ancestor: {', '.join(ancestors[:_MAX_LISTED_ANCESTORS])}{suffix}."
        )
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in list_dating_warnings(summary))])


def build_dating_record(summary: ModelSummary) -> dict[str, Any]:
    """Return the entry `time` of summary.json."""
    time, root = summary.time, get_root_age(summary)
    assert time is not None
    record: dict[str, Any] = {"unit": time.unit, "present": time.present, "warnings": list_dating_warnings(summary)}
    if root and time.present is not None:
        record["root_date"] = build_date_record(root, time)
    return record | {"sampled_ancestors": compute_ancestor_probabilities(summary)}


def build_date_record(age: AgeSummary, time: TimeModel) -> dict[str, Any]:
    """Return the median and HPD interval of `age` as decimal dates, and as calendar dates if the tips have those."""
    assert time.present is not None
    median, earliest, latest = (time.present - value for value in (age.median, *reversed(age.hpd95)))
    calendar = {
        "calendar": format_calendar_date(median),
        "calendar_hpd95": [format_calendar_date(earliest), format_calendar_date(latest)],
    }
    return {"median": median, "hpd95": [earliest, latest]} | (calendar if has_calendar_dates(time) else {})


def format_population_rows(summary: ModelSummary, separator: str) -> Iterator[str]:
    """Yield the lines of the population table, with `separator` between cells: a header, and one line for each age."""
    time, curve = summary.time, summary.population
    assert time is not None and curve is not None
    dates = {} if time.present is None else {"date": time.present - curve.ages}
    sizes = {"median": curve.median, "lower95": curve.low, "upper95": curve.high}
    columns = {
        name: [f"{value:.9g}" for value in values] for name, values in ({"age": curve.ages} | dates | sizes).items()
    }
    if has_calendar_dates(time):
        columns["calendar_date"] = [format_calendar_date(date) for date in dates["date"]]
    yield from (separator.join(row) + "\n" for row in (columns, *zip(*columns.values(), strict=True)))
