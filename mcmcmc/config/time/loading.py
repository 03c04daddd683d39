"""Merging of MrBayes blocks, TOML, options and date files into one `[time]` table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.names import format_name_list, match_names, quote_text, suggest_match
from mcmcmc.config.time.ages import FIXED_ZERO
from mcmcmc.config.time.outliers import check_date_outliers
from mcmcmc.config.time.settings import find_unused_keys
from mcmcmc.config.time.temporal_signal import infer_direction_from_sequences
from mcmcmc.config.time.tips import append_empty_taxa, compute_date_span, describe_extreme_tips, describe_unmatched_rows
from mcmcmc.config.time.values import (
    normalize_choice,
    normalize_entry,
    parse_age,
    parse_date,
    serialize_prior,
    validate_choice,
)
from mcmcmc.errors import InputError
from mcmcmc.formats.dates.direction import DirectionTest
from mcmcmc.formats.dates.nexus import parse_date_commands, read_date_commands
from mcmcmc.formats.dates.table import read_date_table
from mcmcmc.formats.dates.tip_dates import DATE_FORMATS, TipDates, extract_name_dates
from mcmcmc.models.clocks.catalogue import CLOCK_NAMES, get_clock
from mcmcmc.models.tree_priors.catalogue import TREE_PRIOR_NAMES, get_tree_prior

_TIP_KEYS = ("dates", "ages")
_UNDATED_POLICIES = ("sample", "drop")


@dataclass(frozen=True)
class TimeOptions:
    """The command-line options of a time tree. None means that an option is not given."""

    tree_prior: str | None = None
    clock: str | None = None
    clock_rate: str | float | None = None
    dates: str | PathLike[str] | None = None
    date_pattern: str | None = None
    date_format: str | None = None
    date_column: str | None = None
    undated: str | None = None

    def __post_init__(self) -> None:
        choices = (("--date-format", self.date_format, DATE_FORMATS), ("--undated", self.undated, _UNDATED_POLICIES))
        for flag, value, valid_values in choices:
            if value not in (None, *valid_values):
                suggestion = suggest_match(str(value), valid_values)
                raise InputError(f"{flag}: {quote_text(str(value))} is none of {', '.join(valid_values)}.{suggestion}")
        if self.dates is not None and self.date_pattern is not None:
            raise InputError("give --dates or --date-pattern, not both.")
        if self.date_column is not None and self.dates is None:
            raise InputError("--date-column names a column of a table. Give the table by --dates.")


def load_time_settings(
    time_tables: Sequence[Mapping[str, Any] | None],
    data_path: Path | None,
    alignment: Alignment,
    settings: Mapping[str, Any],
    options: TimeOptions,
) -> tuple[Alignment, dict[str, Any]]:
    """Merge `time_tables`, `options` and the dates in `data_path`. Later tables win, then `options`.

    Return `alignment` with notices and any added taxa, and `settings` with `time` (None for an unrooted tree) and
    updated `delete` and `add_taxa`.
    """
    settings = dict(settings)
    added_taxa = tuple(settings.get("add_taxa", ()))
    adds_all_rows = added_taxa == ("all",)
    if adds_all_rows and options.dates is None:
        raise InputError("--add-taxa all adds the unmatched rows of a table. Give the table by --dates.")
    direction_test = partial(infer_direction_from_sequences, alignment)
    alignment = append_empty_taxa(alignment, () if adds_all_rows else added_taxa)
    tip_dates = _read_option_dates(alignment.taxa, options, direction_test, adds_all_rows)
    notices = list(tip_dates.notices) if tip_dates else []
    if tip_dates and adds_all_rows:
        settings["add_taxa"] = added_taxa = tuple(name for name in tip_dates.unmatched_rows if name in tip_dates.values)
        alignment = append_empty_taxa(alignment, added_taxa)
    elif tip_dates and tip_dates.unmatched_rows:
        notices.append(describe_unmatched_rows(tip_dates.unmatched_rows, options.dates))
    if added_taxa:
        notices.append(
            f"these taxa are added as tips without characters: {format_name_list(added_taxa, 10, quote=True)}."
        )

    table: dict[str, Any] = {}
    for source_table in (*time_tables, _make_option_table(options) | _make_date_table(tip_dates)):
        if source_table is not None and not isinstance(source_table, Mapping):
            raise InputError("time must be a table: write [time], and its settings below it.")
        table = _merge_time_tables(table, source_table or {}, notices)
    if data_path and (date_commands := read_date_commands(data_path)):
        if table and not any(table.get(key) for key in _TIP_KEYS):
            tip_dates = parse_date_commands(
                date_commands, alignment.taxa, options.date_format, data_path, direction_test
            )
            table = _make_date_table(tip_dates) | {key: value for key, value in table.items() if key not in _TIP_KEYS}
            notices += tip_dates.notices
        else:
            reason = "others are given" if table else "the tree is unrooted. To use them, give --tree-prior"
            notices.append(
                f"{data_path}, line {date_commands[-1].line}: the dates in this file are not used, as {reason}."
            )
    if options.date_format and not tip_dates:
        raise InputError("--date-format says how to read dates. Give them by --dates or --date-pattern.")
    if options.undated and not tip_dates and not table.get("dates"):
        raise InputError("--undated applies to tips that lack a date. Give the dates by --dates or --date-pattern.")
    if table and "tree_prior" not in table:
        table["tree_prior"] = "constant" if any(table.get(key) for key in _TIP_KEYS) else "birth-death"
        notices.append(f"the tree prior is {table['tree_prior']}, since none was chosen with --tree-prior.")
    if tip_dates and tip_dates.ranges_to_present and not _is_coalescent(normalize_choice(str(table["tree_prior"]))):
        table["ages"] |= dict.fromkeys(tip_dates.ranges_to_present, 0.0)
        notices.append(
            "a minimum age of 0 marks a living taxon, so the age of "
            f"{format_name_list(tip_dates.ranges_to_present, quote=True)} is 0. For a fossil, give a minimum above 0."
        )
    settings["time"] = table or None
    for key in _TIP_KEYS:
        if isinstance(tips := table.get(key), Mapping) and tips:
            table[key] = _order_by_taxon(tips, alignment.taxa, key)
            notices += _complete_tips(settings, key, alignment.taxa, tip_dates, options)
    return replace(alignment, notices=(*alignment.notices, *notices)), settings


def _is_coalescent(name: str) -> bool:
    return name in TREE_PRIOR_NAMES and get_tree_prior(name).is_coalescent


def _complete_tips(
    settings: dict[str, Any], key: str, taxa: Sequence[str], tip_dates: TipDates | None, options: TimeOptions
) -> list[str]:
    """Apply `options.undated` to `settings["time"][key]` and `settings["delete"]`, check the dates, return notices."""
    table, are_ages = settings["time"], key == "ages"
    try:
        deleted = {taxa[index] for index in match_names(settings.get("delete", ()), taxa)}
        values = {taxon: normalize_entry(key, taxon, value) for taxon, value in table[key].items()}
    except (InputError, ValueError):
        # Validation of the settings reports these errors with their source location.
        return []
    parse_tip = parse_age if are_ages else parse_date
    tips = {taxon: parse_tip(value) for taxon, value in values.items() if taxon not in deleted}
    undated = [taxon for taxon in taxa if taxon not in values and taxon not in deleted]
    notices = []
    if are_ages and not tip_dates:
        # In TOML and in a MrBayes block, a taxon without an age is in the present.
        tips |= dict.fromkeys(undated, FIXED_ZERO)
    elif undated and options.undated == "drop":
        settings["delete"] = (*settings.get("delete", ()), *undated)
        notices.append(f"these taxa have no date, and are excluded: {format_name_list(undated, 10, quote=True)}.")
    elif undated and options.undated == "sample":
        span = compute_date_span(tips)
        tips |= dict.fromkeys(undated, span)
        table[key] = _order_by_taxon(table[key] | dict.fromkeys(undated, serialize_prior(span)), taxa, key)
        notices.append(
            f"these taxa have no date, so each is sampled within the span of the dated tips, {span}: "
            f"{format_name_list(undated, 10, quote=True)}. If one may lie outside it, give it a range."
        )
    elif undated:
        raise InputError(
            f"there is no date for {format_name_list(undated, quote=True)}."
            f"{tip_dates.spelling_hint if tip_dates else ''} Give each a date or a range such as 1990..2005, "
            "or give --undated sample to estimate their dates or --undated drop to leave them out.",
            options.dates,
        )
    if not tips:
        return notices
    unit = str(table["unit"]) if table.get("unit") else None
    if "date-outliers" not in settings.get("accept", ()):
        check_date_outliers(tips, are_ages, unit)
    return [*notices, describe_extreme_tips(tips, are_ages, unit)]


def _make_option_table(options: TimeOptions) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for name in ("tree_prior", "clock", "clock_rate"):
        try:
            if (value := getattr(options, name)) is not None:
                table[name] = (
                    normalize_entry(name, name, value) if name == "clock_rate" else validate_choice(str(value), name)
                )
        except (InputError, ValueError) as error:
            raise InputError(f"--{name.replace('_', '-')}: {error}") from None
    return table


def _read_option_dates(
    taxa: Sequence[str], options: TimeOptions, direction_test: DirectionTest, include_unmatched: bool
) -> TipDates | None:
    if options.dates is not None:
        column = None if options.date_column is None else str(options.date_column)
        return read_date_table(
            Path(options.dates), taxa, options.date_format, column, direction_test, include_unmatched
        )
    if options.date_pattern is not None:
        return extract_name_dates(taxa, options.date_pattern, options.date_format, direction_test)
    return None


def _make_date_table(dates: TipDates | None) -> dict[str, Any]:
    if dates is None:
        return {}
    key = "ages" if dates.are_ages else "dates"
    try:
        tips = {name: normalize_entry(key, name, value) for name, value in dates.values.items()}
    except ValueError as error:
        raise InputError(f"the date of {error}") from None
    return {key: tips} | ({"unit": dates.unit} if dates.unit else {})


def _merge_time_tables(earlier: Mapping[str, Any], later: Mapping[str, Any], notices: list[str]) -> dict[str, Any]:
    """Return `earlier` updated by `later`. Priors merge by name, and the dates are replaced as a whole.

    A change of model drops the settings that only the earlier model used, with an entry in `notices`.
    """
    if not earlier and not later:
        return {}
    later = {name.lower().replace("-", "_"): value for name, value in later.items()}
    retained = {
        key: value for key, value in earlier.items() if key not in _TIP_KEYS or not later.keys() & set(_TIP_KEYS)
    }
    model_names = {key: normalize_choice(str((retained | later).get(key, "strict"))) for key in ("tree_prior", "clock")}
    tables = [source.get(key, {}) for source in (retained, later) for key in ("priors", "shifts")]
    if not all(isinstance(subtable, Mapping) for subtable in tables):
        return retained | later
    priors = dict(retained.pop("priors", {}))
    # A clock has one parameter, so a later prior of any clock parameter replaces an earlier one.
    clock_parameters = {name for clock in CLOCK_NAMES for name in get_clock(clock).variants_by_parameter}
    if later.get("priors", {}).keys() & clock_parameters:
        priors = {name: prior for name, prior in priors.items() if name not in clock_parameters}
    if (
        later.keys() & model_names.keys()
        and model_names["tree_prior"] in TREE_PRIOR_NAMES
        and model_names["clock"] in CLOCK_NAMES
    ):
        for keys in find_unused_keys(retained | model_names | {"priors": priors}):
            del (priors if len(keys) > 1 else retained)[keys[-1]]
            notices.append(f"{keys[-1]} is not used, since a later setting chose another tree prior or clock.")
    priors |= later.get("priors", {})
    return retained | later | ({"priors": priors} if priors else {})


def _order_by_taxon(tips: Mapping[str, Any], taxa: Sequence[str], key: str) -> dict[str, Any]:
    """Return `tips` with the spelling and order of `taxa`, so that neither can prevent a resume."""
    try:
        indices = match_names(list(tips), taxa)
    except InputError as error:
        raise InputError(f"time.{key}: {error}") from None
    entries = sorted(zip(indices, tips.values(), strict=True), key=lambda entry: entry[0])
    return {taxa[index]: value for index, value in entries}
