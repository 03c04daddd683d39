"""The time model of `simulate`, which has no sequences from which to scale the default priors."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import DNA
from mcmcmc.characters.names import MAX_TAXA, MIN_TAXA, check_names
from mcmcmc.config.settings import Settings
from mcmcmc.config.settings_file import validate_settings
from mcmcmc.config.time.defaults import TreeScales
from mcmcmc.config.time.loading import TimeOptions, load_time_settings
from mcmcmc.config.time.resolution import resolve_time_model
from mcmcmc.errors import InputError
from mcmcmc.formats.dates.table import MAX_TABLE_CHARACTERS
from mcmcmc.formats.dates.workbook import is_workbook
from mcmcmc.formats.text import read_text
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.spec.analysis import Clade, Distribution, TimeModel

_ROOT_HEIGHT = 0.2
"""In substitutions per site. The defaults aim at this height."""
_DEFAULT_SIGMA = 0.1


class _SimulationScales(TreeScales):
    """Narrow default priors that give a tree of a typical height."""

    height = _ROOT_HEIGHT
    regression = None

    def compute_root_ratio(self, clade: Clade) -> float:
        return 1.0

    def make_lognormal(self, median: float, sigma: float = _DEFAULT_SIGMA) -> Distribution:
        return super().make_lognormal(median, sigma)

    def make_root_prior(self) -> Distribution:
        return Distribution("fixed", (self.root_age,))


def _read_taxon_names(path: Path) -> list[str]:
    """Return the first column of the text table of dates in `path`. A first row without a date is a header."""
    if is_workbook(path):
        raise InputError("simulate takes the taxa from the first column of a CSV or TSV table. Save it as one.", path)
    lines = [
        line.strip()
        for line in read_text(path, MAX_TABLE_CHARACTERS).splitlines()
        if line.strip() and not line.startswith("#")
    ]
    delimiter = next((character for character in "\t,;" if lines and character in lines[0]), " ")
    try:
        rows = list(csv.reader(lines, delimiter=delimiter))
    except csv.Error as error:
        raise InputError(f"this is not a table of names and dates: {error}.", path) from None
    has_header = bool(rows) and not any(re.match(r"\W*[0-9]", cell) for cell in rows[0][1:])
    return [row[0].strip() for row in rows[has_header:]]


def _list_dated_taxa(table: Mapping[str, Any]) -> list[str]:
    """Return the names in the `dates` and `ages` of the `[time]` `table`."""
    return [name for key in ("dates", "ages") if isinstance(table.get(key), Mapping) for name in table[key]]


def load_simulated_time_model(
    settings: Settings, table: Mapping[str, Any] | None, options: TimeOptions, taxa: Sequence[str]
) -> tuple[TimeModel, tuple[str, ...]]:
    """Return the model of the `[time]` `table` and `options`, and its taxa: `taxa`, or else all that have dates."""
    if not isinstance(table, Mapping | None):
        raise InputError("time must be a table: write [time], and its settings below it.")
    if settings.constraints:
        raise InputError("a tree cannot be simulated under constraints. Remove [constraints].")
    taxa = taxa or (_read_taxon_names(Path(options.dates)) if options.dates else _list_dated_taxa(table or {}))
    if not MIN_TAXA <= len(taxa) <= MAX_TAXA:
        raise InputError(
            f"give the number of taxa by --taxa, or from {MIN_TAXA} to {MAX_TAXA:,} names with their dates by --dates."
        )
    check_names(taxa, range(1, len(taxa) + 1), None)
    alignment = Alignment(tuple(taxa), np.full((len(taxa), 1), DNA.missing_code, np.uint8), DNA)
    values: dict[str, Any] = {"accept": ("date-outliers",)}
    alignment, values = load_time_settings([table], None, alignment, values, options)
    time_settings = validate_settings({"time": values["time"]}, is_provisional=True).time
    assert time_settings is not None
    if get_tree_prior(time_settings.tree_prior).tip_ages == "generated":
        if time_settings.dates or time_settings.ages:
            raise InputError(
                f"{time_settings.tree_prior} generates the tips' ages, so it cannot be simulated at given dates. "
                "Give --taxa in place of the dates, and --dates-output to save the ages."
            )
        # One tip of unknown age selects the defaults for sampling through time.
        time_settings = time_settings.model_copy(update={"ages": {alignment.taxa[0]: "uniform(0,1)"}})
    time, _ = resolve_time_model(time_settings, alignment, with_absolute_defaults=True, scales_type=_SimulationScales)
    return time, alignment.taxa
