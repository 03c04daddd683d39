"""Ages and sampled ancestors of a dated analysis, as values and as text."""

import math

import numpy as np

from mcmcmc.config.time.description import format_age_as_date
from mcmcmc.spec.analysis import TimeModel
from mcmcmc.summary.summary import AgeSummary, Summary


def format_age_values(age: AgeSummary) -> list[str]:
    """Format the median and the HPD limits of `age`, with decimals that give the interval's width three digits."""
    width = age.hpd95[1] - age.hpd95[0]
    number_format = f".{max(0, 2 - math.floor(math.log10(width)))}f" if 1e-6 < width < 1e9 else ".6g"
    return [format(value, number_format) for value in (age.median, *age.hpd95)]


def describe_age(age: AgeSummary, time: TimeModel | None) -> str:
    """Describe `age` and its HPD interval, with the unit and the dates if the `time` model has them."""
    median, low, high = format_age_values(age)
    text = f"{median}{f' {time.unit}' if time else ''} (95% HPD {low} to {high})"
    if time is None or time.present is None:
        return text
    date, earliest, latest = (
        format_age_as_date(time, value, age.hpd95[1] - age.hpd95[0]) for value in (age.median, *reversed(age.hpd95))
    )
    return f"{text}, dating it to {date} ({earliest} to {latest})"


def get_root_age(summary: Summary) -> AgeSummary | None:
    """Return the summary of the column `root_age`, or None without a time model.

    In another program's log, that column may have a different origin from the trees' ages.
    """
    ages = [
        AgeSummary(parameter.mean, parameter.median, parameter.hpd95)
        for parameter in summary.parameters
        if parameter.name == "root_age"
    ]
    return ages[0] if ages and summary.time else None


def compute_ancestor_probabilities(summary: Summary) -> dict[str, float]:
    """Return the probability of being a sampled ancestor by taxon name, highest first, omitting zeros."""
    if summary.dated_trees is None:
        return {}
    probabilities = summary.dated_trees.is_sampled_ancestor.mean(axis=0)
    return {
        summary.taxa[taxon]: float(probabilities[taxon])
        for taxon in np.argsort(-probabilities, kind="stable")
        if probabilities[taxon]
    }
