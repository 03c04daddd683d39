"""Tips without a date or without characters, and the notices about how the dates were interpreted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.names import MAX_TAXA, check_names, format_name_list, quote_text
from mcmcmc.characters.sparse_matrix import append_rows
from mcmcmc.config.time.ages import get_typical_value
from mcmcmc.config.time.outliers import is_calendar_scale
from mcmcmc.errors import InputError
from mcmcmc.formats.dates.calendar import format_calendar_date
from mcmcmc.spec.analysis import Distribution

# A range ends at the midnight after its last day, so its bounds are moved inward by this many years for display.
_BOUND_OFFSET_YEARS = 1e-4


def append_empty_taxa(alignment: Alignment, names: Sequence[str]) -> Alignment:
    """Return `alignment` with a row of missing data for each of `names` that it lacks."""
    existing = {taxon.replace(" ", "_") for taxon in alignment.taxa}
    added = [name for name in dict.fromkeys(names) if name.replace(" ", "_") not in existing]
    if not added:
        return alignment
    if len(alignment.taxa) + len(added) > MAX_TAXA:
        raise InputError(f"with {len(added):,} added taxa, the data are over the limit of {MAX_TAXA:,} taxa.")
    check_names(added, range(1, len(added) + 1), None)
    matrix = append_rows(alignment.matrix, [alignment.make_empty_row()] * len(added))
    return replace(alignment, taxa=(*alignment.taxa, *added), matrix=matrix)


def compute_date_span(tips: Mapping[str, Distribution]) -> Distribution:
    """Return the uniform prior over the dates or ages in `tips`, for sampling those of undated taxa."""
    values = [
        value
        for date in tips.values()
        for value in (date.arguments if date.family == "uniform" else [get_typical_value(date)])
    ]
    if len(set(values)) < 2:
        raise InputError(
            "--undated sample needs dated tips that span an interval. Give each undated taxon a range such as "
            "1990..2005, or give --undated drop."
        )
    return Distribution("uniform", (min(values), max(values)))


def describe_extreme_tips(tips: Mapping[str, Distribution], are_ages: bool, unit: str | None) -> str:
    """Return the notice that names the oldest and the youngest of `tips`, with their dates or ages."""
    is_calendar = is_calendar_scale(tips, are_ages, unit)
    positions = {
        taxon: date.arguments[0] if date.family == "normal" else get_typical_value(date) for taxon, date in tips.items()
    }
    extremes = [select(positions, key=positions.__getitem__) for select in (min, max)]
    oldest, youngest = reversed(extremes) if are_ages else extremes

    def describe_tip(taxon: str) -> str:
        date = tips[taxon]
        if date.family not in ("fixed", "uniform"):
            value = str(date)
        elif is_calendar:
            offsets = (_BOUND_OFFSET_YEARS, -_BOUND_OFFSET_YEARS) if date.family == "uniform" else (0.0,)
            value = " to ".join(
                format_calendar_date(year + step) for year, step in zip(date.arguments, offsets, strict=True)
            )
        else:
            value = " to ".join(f"{date.offset + bound:.7g}" for bound in date.arguments)
        suffix = f" {unit}" if unit and not is_calendar else ""
        return f"{quote_text(taxon)} ({'age' if are_ages else 'date'} {value}{suffix})"

    if len(set(positions.values())) == 1:
        return f"no tip is older or younger than {describe_tip(oldest)}."
    meaning = "ages, so larger numbers are older" if are_ages else "dates, so larger numbers are later"
    return (
        f"the oldest tip is {describe_tip(oldest)} and the youngest is {describe_tip(youngest)}. These are {meaning}."
    )


def describe_unmatched_rows(names: Sequence[str], source: object) -> str:
    """Return the notice for the rows `names` of the table `source` that match no taxon."""
    return (
        f"{source}: the rows of {format_name_list(names, 10, quote=True)} match no taxon of the data, and are not "
        "used. To keep such a taxon as a tip without characters, give --add-taxa NAME,NAME or --add-taxa all."
    )
