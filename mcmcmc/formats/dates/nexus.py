"""Tip dates in a NEXUS file, as BEAUti reads them: TIPCALIBRATION, and CALIBRATE of a taxon."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mcmcmc.characters.names import match_names, quote_text
from mcmcmc.errors import InputError
from mcmcmc.formats.dates.direction import DirectionTest
from mcmcmc.formats.dates.tip_dates import RawDate, TipDates, parse_tip_dates
from mcmcmc.formats.nexus.tokens import Command, Token, parse_assignments, split_commands
from mcmcmc.formats.text import read_text

_BLOCKS = ("calibration", "assumptions", "sets")
_DIRECTION_FORMATS = {"forward": "decimal", "backward": "age"}
_KEYWORDS = ("tipcalibration", "calibrate")


def read_date_commands(path: Path) -> list[Command]:
    """Return the date commands at `path` with their OPTIONS, or [] if there are none. MrBayes blocks are ignored."""
    text = read_text(path)
    lowercase_text = text.lower()
    if "calibrat" not in lowercase_text or not re.search(r"\bbegin\s", lowercase_text):
        return []
    commands = [command for command in split_commands(text, path) if command.block in _BLOCKS]
    if not any(command.name in _KEYWORDS for command in commands):
        return []
    return [command for command in commands if command.name in (*_KEYWORDS, "options")]


def parse_date_commands(
    commands: Sequence[Command],
    taxa: Sequence[str],
    date_format: str | None,
    path: Path,
    direction_test: DirectionTest | None = None,
) -> TipDates:
    """Return the dates that `commands` give to `taxa`. An integer year is an instant, not a range.

    The direction of time comes from `date_format`, else from OPTIONS DIRECTION, else from the values and
    `direction_test`.
    """
    options = {
        name: value
        for command in commands
        if command.name == "options"
        for name, value in parse_assignments(command).items()
    }
    entries = [entry for command in commands if command.name != "options" for entry in _parse_raw_dates(command, path)]
    try:
        indices = match_names([entry.taxon for entry in entries], taxa)
    except InputError as error:
        remedy = "Only tips are dated here: calibrate a clade by a constraint with an age, in --config."
        raise InputError(f"{error} {remedy}", path, commands[-1].line) from None
    entries = [entry._replace(taxon=taxa[index]) for entry, index in zip(entries, indices, strict=True)]
    unit = options.get("scale", "").lower()
    stated_direction = options.get("direction", "").lower().removesuffix("s")
    if stated_direction and stated_direction not in _DIRECTION_FORMATS:
        message = f"DIRECTION is FORWARDS or BACKWARDS, not {quote_text(options['direction'])}."
        raise InputError(message, path, commands[0].line)
    date_format = date_format or _DIRECTION_FORMATS.get(stated_direction)
    dates = parse_tip_dates(entries, date_format, path, direction_test=direction_test, exact_years=True)
    direction = "older" if dates.are_ages else "later"
    notice = f"{path}, line {entries[0].line}: the tips are dated as this file says. Larger numbers are {direction}."
    return replace(
        dates, unit=unit.removesuffix("s") + "s" if unit.isalpha() else None, notices=(notice, *dates.notices)
    )


def _parse_raw_dates(command: Command, path: Path) -> Iterator[RawDate]:
    """Yield the entries of `command`: `label = date: taxon taxon, ...`, or `taxon = uniform(1991,1997), ...`."""
    command_tokens = command.split_tokens()
    # Published files often have no semicolon between the last date and END.
    if (
        command_tokens
        and command_tokens[-1].text.lower() in ("end", "endblock")
        and command_tokens[-2:][0].is_punctuation(")")
    ):
        command_tokens.pop()
    for tokens in _split_at_commas(command_tokens):
        if len(tokens) > 1 and tokens[0].text.lower() == command.name and not tokens[1].is_punctuation("="):
            tokens = tokens[1:]
        is_tip_list = command.name == "tipcalibration"
        if (
            len(tokens) < 3 + 2 * is_tip_list
            or not tokens[1].is_punctuation("=")
            or (is_tip_list and tokens[3].text != ":")
        ):
            example = "label = 1994: taxon" if is_tip_list else "taxon = uniform(1991,1997)"
            entry_text = quote_text(" ".join(token.text for token in tokens[:20]))
            raise InputError(f"cannot read the date {entry_text}. Write it like {example}.", path, tokens[0].line)
        if is_tip_list:
            yield from (RawDate(token.text, tokens[2].text, token.line) for token in tokens[4:])
        else:
            yield RawDate(tokens[0].text, "".join(token.text for token in tokens[2:]), tokens[0].line)


def _split_at_commas(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    """Split `tokens` at the commas outside parentheses, dropping empty groups."""
    groups: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        depth += token.is_punctuation("(") - token.is_punctuation(")")
        if token.is_punctuation(",") and not depth:
            groups.append([])
        else:
            groups[-1].append(token)
    return filter(None, groups)
