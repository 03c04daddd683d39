"""Detect stores of earlier formats whose characters had another ascertainment correction or number of states."""

from typing import Any

from mcmcmc.characters.alignment import Alignment
from mcmcmc.config.ascertainment import find_scored_cells
from mcmcmc.config.model_string import parse_model
from mcmcmc.config.resolution import list_retained_taxa
from mcmcmc.config.settings import SettingError, Settings
from mcmcmc.config.subsets import RecodedSubset, recode_partitions

FORMAT_1_CODING: dict[str, Any] = {"coding_taxa": "all", "state_counts": "character"}
"""The settings that describe how a store of format 1 conditioned its characters."""
FORMAT_2_CODING: dict[str, Any] = {"state_counts": "symbols"}
"""What the default number of states meant in format 2."""
FORMAT_3_CODING: dict[str, Any] = {"state_counts": "unordered"}
"""What the default number of states meant in format 3."""


def describe_coding_change(alignment: Alignment, settings: Settings) -> str | None:
    """Describe the error of FORMAT_1_CODING for `alignment` and `settings`, or return None if it has no effect."""
    if not any(part.model and parse_model(part.model).codings for part in settings.get_partitions().values()):
        return None
    taxon_indices = list_retained_taxa(alignment, settings)
    sampled = recode_partitions(alignment, taxon_indices, settings.model_copy(update=FORMAT_1_CODING), [])
    has_missing_cells = any(subset.excluded and not find_scored_cells(subset.patterns).all() for subset in sampled)
    if settings.prior_only or not has_missing_cells:
        try:
            corrected = recode_partitions(alignment, taxon_indices, settings.model_copy(update=FORMAT_2_CODING), [])
            if _list_groups(corrected) == _list_groups(sampled):
                return None
        except SettingError:
            # No character is recordable among its scored taxa.
            pass
    if has_missing_cells:
        return "+ASC conditioned each character as if no cell were missing, which biases branch lengths"
    return "characters that share a set of states got only as many as their highest symbol, which biases branch lengths"


def uses_state_count_mixture(alignment: Alignment, settings: Settings) -> bool:
    """Return whether `settings` give any characters of `alignment` a mixture over state counts."""
    return bool(_list_mixtures(alignment, settings))


def has_ordered_characters_in_mixture(alignment: Alignment, settings: Settings) -> bool:
    """Return whether `settings` give `alignment` other mixtures over state counts than FORMAT_3_CODING does."""
    return settings.state_counts == "auto" and _list_mixtures(alignment, settings) != _list_mixtures(
        alignment, settings.model_copy(update=FORMAT_3_CODING)
    )


def _list_mixtures(alignment: Alignment, settings: Settings) -> list[bytes]:
    """Return the columns of each mixture over state counts that `settings` give to `alignment`."""
    if not any(part.model and parse_model(part.model).is_mk for part in settings.get_partitions().values()):
        return []
    subsets = recode_partitions(alignment, list_retained_taxa(alignment, settings), settings, [])
    return [subset.columns.tobytes() for subset in subsets if subset.classes.state_counts]


def _list_groups(subsets: list[RecodedSubset]) -> list[tuple[int, bytes]]:
    """Return the number of states and the columns of each of the `subsets`."""
    return [(len(subset.patterns.alphabet.states), subset.columns.tobytes()) for subset in subsets]
