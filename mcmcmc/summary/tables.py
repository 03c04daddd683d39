"""Parameter and topology summaries as terminal text, tab-separated tables and JSON."""

import csv
import io
import json
import math
from collections.abc import Sequence
from typing import Any

from mcmcmc.diagnostics.verdict import format_ess
from mcmcmc.formats.text_table import format_table
from mcmcmc.summary.parameters import ParameterSummary
from mcmcmc.summary.summary import Summary
from mcmcmc.summary.topologies import Topologies

CREDIBLE_LEVELS = (0.5, 0.9, 0.95, 0.99)
NO_ESTIMATES = "There are no estimates yet: sampling starts after the warm-up."
_MAX_SINGLETON_FRACTION = 0.05
_MAX_LISTED_CATEGORIES = 10


def get_convergence_message(summary: Summary, status: str) -> str:
    """Return the verdict's headline, unless the criteria are met but the job's `status` is not yet `converged`."""
    if summary.verdict.is_target_met and status != "converged":
        scope = "" if summary.verdict.converged else f" for the {summary.verdict.parameter_part_name}"
        return f"Every criterion{scope} is met now, but convergence is declared only after two checks in a row."
    return summary.verdict.headline


def format_parameter_cells(parameter: ParameterSummary) -> list[str]:
    """Format the mean, median, HPD limits, bulk and tail ESS, and PSRF of `parameter`.

    The number of decimals gives the HPD interval's width three digits.
    """
    width = parameter.hpd95[1] - parameter.hpd95[0]
    number_format = f".{max(0, 2 - math.floor(math.log10(width)))}f" if 1e-6 < width < 1e9 else ".6g"

    def format_cell(value: float, cell_format: str) -> str:
        return "-" if math.isnan(value) else format(value, cell_format if abs(value) < 1e12 else ".3g")

    return [
        *(format_cell(value, number_format) for value in (parameter.mean, parameter.median, *parameter.hpd95)),
        *("-" if math.isnan(ess) else format_ess(ess) for ess in (parameter.ess_bulk, parameter.ess_tail)),
        format_cell(parameter.psrf, ".3f"),
    ]


def _get_row_values(parameter: ParameterSummary) -> tuple[float, ...]:
    return parameter.mean, parameter.median, *parameter.hpd95, parameter.ess_bulk, parameter.ess_tail, parameter.psrf


def format_parameters(summary: Summary) -> str:
    """Return the parameter table. A parameter with named levels has no mean, so only its probabilities are listed."""
    categorical_names = {column.name for column in summary.statistics.columns if column.levels}
    rows = [["Parameter", "Mean", "Median", "95% HPD from", "to", "Bulk ESS", "Tail ESS", "PSRF"]]
    rows += [
        [parameter.name, *format_parameter_cells(parameter)]
        for parameter in summary.parameters
        if parameter.name not in categorical_names
    ]
    lines = format_table(rows, right_aligned=range(1, len(rows[0])))
    for parameter in summary.parameters:
        ranked_levels = sorted(parameter.probabilities.items(), key=lambda item: -item[1][0])[:_MAX_LISTED_CATEGORIES]
        if level_lines := [
            f"{level}: {probability:.3f} ({error:.3f})"
            for level, (probability, error) in ranked_levels
            if probability > 0
        ]:
            lines += [
                "",
                f"Most probable values of {parameter.name}, with standard errors:",
                *(f"  {row}" for row in level_lines),
            ]
    return "\n".join(lines) if summary.parameters else ""


def format_topologies(topologies: Topologies) -> str:
    """Describe the number of distinct `topologies` and the sizes of the credible sets."""
    set_sizes = ", ".join(f"{topologies.credible_set(level):,} for {level:.0%}" for level in CREDIBLE_LEVELS)
    text = (
        f"Topologies: {len(topologies.counts):,} in {topologies.counts.sum():,} trees. "
        f"The most probable has probability {topologies.probability[0]:.3g}.\nCredible set sizes: {set_sizes}."
    )
    if topologies.singleton_fraction > _MAX_SINGLETON_FRACTION:
        text += (
            f"\n{topologies.singleton_fraction:.0%} of the trees have a topology that was sampled only once, "
            "so the true sets are larger."
        )
    return text


def format_parameter_tsv(parameters: Sequence[ParameterSummary]) -> str:
    """Return the content of parameters.tsv."""
    header = ["parameter", "mean", "median", "hpd95_low", "hpd95_high", "ess_bulk", "ess_tail", "psrf"]
    return format_tsv(header, [(parameter.name, *_get_row_values(parameter)) for parameter in parameters], ".9g")


def format_tsv(header: Sequence[str], rows: Sequence[Sequence[Any]], number_format: str) -> str:
    """Return `header` and `rows` as tab-separated text. A row is a name followed by numbers; NaN is left empty."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(header)
    for name, *numbers in rows:
        cells = (
            value if isinstance(value, int) else "" if math.isnan(value) else format(value, number_format)
            for value in numbers
        )
        writer.writerow([escape_spreadsheet_cell(name), *cells])
    return text.getvalue()


def escape_spreadsheet_cell(name: str) -> str:
    """Prefix `name` with an apostrophe if a spreadsheet would otherwise evaluate it as a formula."""
    return "'" + name if name.lstrip().startswith(("=", "+", "-", "@")) else name


def build_parameter_record(parameter: ParameterSummary) -> dict[str, Any]:
    """Return the entry of `parameter` in summary.json."""
    record = {name: getattr(parameter, name) for name in ("mean", "median", "hpd95", "ess_bulk", "ess_tail", "psrf")}
    if parameter.probabilities:
        record["probabilities"] = {
            value: {"probability": probability, "error": error}
            for value, (probability, error) in parameter.probabilities.items()
        }
    return record


def format_strict_json(content: dict[str, Any]) -> str:
    """Return `content` as JSON, with null for NaN and infinity, which JSON cannot represent."""
    return json.dumps(json.loads(json.dumps(content), parse_constant=lambda _: None), indent=2) + "\n"
