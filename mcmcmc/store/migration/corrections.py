"""Detect stores of earlier formats whose posterior has since been corrected, and describe the model that they sampled.

The format version indicates which corrections the samples have, so that a release which lacks them refuses to continue.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcmcmc.characters.alignment import Alignment
from mcmcmc.config.coding_checks import check_ascertainment
from mcmcmc.config.data_checks import check_data
from mcmcmc.config.settings import Settings
from mcmcmc.errors import InputError
from mcmcmc.formats.data_file import DataFile
from mcmcmc.spec.analysis import Analysis
from mcmcmc.store.migration.coding import (
    FORMAT_1_CODING,
    FORMAT_2_CODING,
    FORMAT_3_CODING,
    describe_coding_change,
    has_ordered_characters_in_mixture,
    uses_state_count_mixture,
)
from mcmcmc.store.migration.time_priors import find_time_change


@dataclass(frozen=True)
class Correction:
    """A change of the posterior that affects one stored analysis.

    `reason` is a clause that says what was wrong. `setting_updates` are the values of `Settings` fields under which
    the current release describes the model that was sampled.
    """

    reason: str
    setting_updates: dict[str, Any] = field(default_factory=dict)

    @property
    def notice(self) -> str:
        return f"these samples come from an earlier release, in which {self.reason}. Run the analysis again."


def _detect_coding_change(alignment: Alignment, settings: Settings) -> Correction | None:
    reason = describe_coding_change(alignment, settings)
    return Correction(reason, FORMAT_1_CODING) if reason else None


def _detect_time_tree_change(alignment: Alignment, settings: Settings) -> Correction | None:
    change = find_time_change(alignment, settings)
    return Correction(change[0], {"time": change[1]}) if change else None


def _detect_state_count_mixture(alignment: Alignment, settings: Settings) -> Correction | None:
    reason = "characters could not have more states than their symbols imply, which biases branch lengths"
    return Correction(reason, FORMAT_2_CODING) if uses_state_count_mixture(alignment, settings) else None


def _detect_ordered_classes(alignment: Alignment, settings: Settings) -> Correction | None:
    reason = "ordered characters could not have more states than their symbols imply, which biases branch lengths"
    return Correction(reason, FORMAT_3_CODING) if has_ordered_characters_in_mixture(alignment, settings) else None


CORRECTION_DETECTORS: tuple[tuple[int, Callable[[Alignment, Settings], Correction | None]], ...] = (
    (2, _detect_coding_change),
    (2, _detect_time_tree_change),
    (3, _detect_state_count_mixture),
    (4, _detect_ordered_classes),
)
"""The first format with each correction, and a function that returns None if an earlier analysis is unaffected."""


def find_corrections(alignment: Alignment, settings: Settings, format_version: int) -> tuple[Correction, ...]:
    """Return the corrections that affect a store of `format_version` with this `alignment` and these `settings`."""
    corrections: list[Correction] = []
    for first_version, detect in CORRECTION_DETECTORS:
        if format_version < first_version and (found := detect(alignment, migrate_settings(settings, corrections))):
            corrections.append(found)
    return tuple(corrections)


def migrate_settings(settings: Settings, corrections: Sequence[Correction]) -> Settings:
    """Return the stored `settings`, updated to describe the model that was sampled before the `corrections`."""
    for correction in corrections:
        settings = settings.model_copy(update=correction.setting_updates)
    return settings


def rebuild_notices(data_file: str, alignment: Alignment, settings: Settings, analysis: Analysis) -> tuple[str, ...]:
    """Return the notices of a run that began in format 1, which stored none and did not check for suspicious data.

    `analysis` is resolved from the `alignment` that was read from `data_file`, and from `settings`.
    """
    try:
        data_notices = check_data(DataFile(Path(data_file), alignment), settings)
        check_ascertainment(analysis, settings, has_mrbayes_block=False)
    except InputError as error:
        return (f"the current release would refuse these data: {error}", *analysis.alignment.notices)
    return (*data_notices, *analysis.alignment.notices)
