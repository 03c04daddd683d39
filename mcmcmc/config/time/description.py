"""Text that describes a time model, for `check`, the header of a run and the report."""

from typing import Any

from mcmcmc.config.time.ages import FIXED_ZERO, get_bounds, get_typical_value, list_calibrated_nodes
from mcmcmc.config.time.defaults import MIN_CORRELATION, TreeScales
from mcmcmc.config.time.resolution import SUBSTITUTION_UNIT
from mcmcmc.formats.dates.calendar import format_calendar_date
from mcmcmc.formats.dates.tip_dates import CALENDAR_YEAR_RANGE
from mcmcmc.models.clocks.catalogue import get_clock
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.spec.analysis import Analysis, Distribution, TimeModel

_MAX_LISTED_TIPS = 500


def has_calendar_dates(time: TimeModel) -> bool:
    """Return whether the dates of `time` are calendar years rather than a count from another origin."""
    return (
        time.present is not None
        and time.unit == "years"
        and CALENDAR_YEAR_RANGE[0] <= time.present <= CALENDAR_YEAR_RANGE[1] + 1
    )


def format_age_as_date(time: TimeModel, age: float, interval_width: float = 0.0) -> str:
    """Return the date of `age`, as a day, a month or a year, whichever suits an uncertainty of `interval_width`."""
    assert time.present is not None
    date = time.present - age
    if not has_calendar_dates(time):
        return f"{date:.4g}" if interval_width > abs(date) / 100 else f"{date:.7g}"
    parts = format_calendar_date(date).lstrip("0").split("-")
    return "-".join(parts[: 1 if interval_width > 20 else 2 if interval_width > 1 else 3])


def describe_tree_prior(time: TimeModel) -> str:
    return get_tree_prior(time.tree_prior.kind).describe(time.tree_prior, time.unit)


def describe_tip_ages(time: TimeModel) -> str:
    if all(age == FIXED_ZERO for age in time.tip_ages):
        return "all in the present" if time.present is None else f"all dated {format_age_as_date(time, 0)}"
    max_age = max(get_bounds(age)[1] if age.family == "uniform" else get_typical_value(age) for age in time.tip_ages)
    uncertain_count = sum(age.family != "fixed" for age in time.tip_ages)
    uncertain_note = f" ({uncertain_count} of the {len(time.tip_ages)} uncertain, and sampled)" * bool(uncertain_count)
    if time.present is None:
        return f"of ages up to {max_age:g}, with {time.tip_ages.count(FIXED_ZERO)} in the present{uncertain_note}"
    return f"dated from {time.present - max_age:.7g} to {time.present:.7g}{uncertain_note}"


def _format_tip_date(time: TimeModel, age: Distribution) -> str:
    """Return the date that the prior `age` represents, or "" if the tips have no dates."""
    if time.present is None:
        return ""
    if age.family == "normal":
        return f"{time.present - age.arguments[0]:.7g} with a standard deviation of {age.arguments[1]:g}"
    dates = [time.present - value for value in reversed(age.arguments)]
    numbers = " to ".join(f"{date:.7g}" for date in dates)
    if not has_calendar_dates(time):
        return numbers
    # A range ends at the midnight after its last day.
    offsets = (1e-4, -1e-4) if age.family == "uniform" else (0.0,)
    days = " to ".join(format_calendar_date(date + offset) for date, offset in zip(dates, offsets, strict=True))
    return f"{numbers} ({days})"


def describe_time(analysis: Analysis) -> dict[str, Any]:
    """Return the entry `time` of `check --json`."""
    time = analysis.time
    assert time is not None
    tips = zip(analysis.alignment.taxa, time.tip_ages, strict=True)
    return {
        "tree_prior": describe_tree_prior(time),
        "clock": time.clock,
        "unit": time.unit,
        "present": time.present,
        "priors": {parameter.name: str(parameter.prior) for parameter in time.parameters},
        "root_age": time.root_age and str(time.root_age),
        "calibrations": {clade.name: str(clade.age) for clade in analysis.constraints if clade.age},
        "tips": {
            name: {
                "age": age.arguments[0] if age.family == "fixed" else str(age),
                "date": _format_tip_date(time, age) or None,
            }
            for name, age in tips
        },
    }


def format_time_lines(analysis: Analysis, include_tips: bool = False) -> list[str]:
    """Return the time model as lines of text, without its parameters' priors. `include_tips` adds each tip's age."""
    time = analysis.time
    assert time is not None
    reference_date = "the present" if time.present is None else f"{time.present:.7g}"
    lines = [
        f"tree prior: {describe_tree_prior(time)}",
        f"clock: {get_clock(time.clock).description}",
        f"ages: in {time.unit}, back from {reference_date}",
        *([f"  root_age ~ {time.root_age}"] if time.root_age else []),
        *(f"  age.{clade.name} ~ {clade.age}" for clade in analysis.constraints if clade.age),
        f"tips: {describe_tip_ages(time)}",
    ]
    if include_tips and len(time.tip_ages) > _MAX_LISTED_TIPS:
        lines.append("  `check --json` lists the age of each tip.")
    elif include_tips and any(age != FIXED_ZERO for age in time.tip_ages):
        width = min(max(map(len, analysis.alignment.taxa)), 60)
        for name, age in zip(analysis.alignment.taxa, time.tip_ages, strict=True):
            age_text = f"{age.arguments[0]:.7g}" if age.family == "fixed" else str(age)
            cells = filter(None, (_format_tip_date(time, age), f"age {age_text}"))
            lines.append(f"  {name:<{width}}  {', '.join(cells)}")
    return lines


def list_time_notices(analysis: Analysis) -> list[str]:
    """Return what the user should know about the time model of `analysis` before sampling."""
    time = analysis.time
    if time is None:
        return []
    return [
        *_list_time_scale_notices(analysis, time),
        *get_tree_prior(time.tree_prior.kind).list_notices(time.tree_prior),
    ]


def _list_time_scale_notices(analysis: Analysis, time: TimeModel) -> list[str]:
    if time.unit == SUBSTITUTION_UNIT:
        return ["no date, calibration or clock rate sets a scale, so time is in expected substitutions per site."]
    nodes = list_calibrated_nodes(time.root_age, analysis.constraints, len(time.tip_ages))
    scales = TreeScales(analysis.alignment, time.tip_ages, [clade for _, clade in nodes])
    notices = [
        f"{name} has the age {clade.age}, which looks like a year. Ages count back from {time.present:.7g}."
        for name, clade in nodes
        if clade.age
        and has_calendar_dates(time)
        and scales.ages.max() < 200
        and abs(get_typical_value(clade.age) - 1950) < 150
    ]
    if not time.clock_rate.is_free or analysis.prior_only or nodes:
        return notices
    if scales.regression is None:
        notices.append(
            "the tips have one age and no node is calibrated, so the data say nothing about the clock rate. "
            "The ages will follow from its prior alone."
        )
    elif scales.regression.correlation <= MIN_CORRELATION:
        notices.append(
            f"divergence from the root hardly grows with the date (correlation {scales.regression.correlation:.2f}), "
            "so the data may say little about the clock rate. Check the dates, or give --clock-rate a prior "
            "from other studies."
        )
    return notices
