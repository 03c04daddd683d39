"""The results of `compare`, as text, JSON and an HTML page."""

from dataclasses import asdict, dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from mcmcmc.formats.text_table import format_table
from mcmcmc.postprocess.bayes_factors import BayesFactor
from mcmcmc.postprocess.differences import FAMILYWISE_ERROR_RATE, Contrast
from mcmcmc.report.numbers import choose_decimals
from mcmcmc.report.page import write_html
from mcmcmc.summary.tables import format_strict_json

_MAX_PRINTED_ROWS = 25
_BAYES_FACTOR_HEADER = [
    "Analysis",
    "Model",
    "Log marginal likelihood",
    "Log Bayes factor",
    "Probability",
    "Evidence against",
]


@dataclass(frozen=True)
class Table:
    """A table of formatted cells. The first `text_column_count` columns are text, and the others are numbers."""

    title: str
    header: list[str]
    rows: list[list[str]]
    text_column_count: int = 1


@dataclass(frozen=True, eq=False)
class Comparison:
    """A comparison of the output directories named in `analyses`.

    Outputs of `evidence` give `bayes_factors`. Outputs of `run` give the `tested` contrasts, of which `differences` are
    those that exceed Monte Carlo error.
    """

    analyses: tuple[str, ...]
    notes: tuple[str, ...]
    bayes_factors: tuple[BayesFactor, ...] = ()
    tested: tuple[Contrast, ...] = ()
    differences: tuple[Contrast, ...] = ()

    @property
    def headline(self) -> str:
        if not self.bayes_factors:
            return (
                f"{len(self.differences):,} of {len(self.tested):,} comparisons differ by more than Monte Carlo error. "
                f"The probability that any of them is a false positive is about {FAMILYWISE_ERROR_RATE:.0%} or less."
            )
        best, second = self.bayes_factors[:2]
        factor_text = f"a log Bayes factor of {abs(second.log_bayes_factor):.2f} ± {second.error:.2f}"
        if second.support.startswith("within"):
            return f"{best.name} and {second.name} cannot be told apart: {factor_text}."
        return f"{best.name} is the best, by {factor_text} over {second.name}."

    @property
    def tables(self) -> list[Table]:
        if self.bayes_factors:
            title = "Natural logarithms, with standard errors. Each factor is against the first analysis."
            return [Table(title, _BAYES_FACTOR_HEADER, list(map(_format_bayes_factor_cells, self.bayes_factors)), 2)]
        return [table for pair in combinations(self.analyses, 2) for table in self._build_pair_tables(pair)]

    @property
    def text(self) -> str:
        parts = [self.headline, *(f"Note: {note}" for note in self.notes)]
        for table in self.tables:
            visible_rows = table.rows if self.bayes_factors else table.rows[:_MAX_PRINTED_ROWS]
            lines = (
                format_table([table.header, *visible_rows], range(table.text_column_count, len(table.header)))
                if visible_rows
                else []
            )
            remainder_lines = [f"and {len(table.rows) - len(visible_rows):,} more, which --json and --to give"] * (
                visible_rows != table.rows
            )
            parts.append("\n".join([table.title, *lines, *remainder_lines]))
        return "\n\n".join(parts)

    def to_json(self) -> str:
        record: dict[str, Any] = {"analyses": self.analyses, "notes": self.notes}
        if self.bayes_factors:
            return format_strict_json(record | {"bayes_factors": list(map(asdict, self.bayes_factors))})
        return format_strict_json(
            record | {"tested": len(self.tested), "differences": list(map(asdict, self.differences))}
        )

    def write_page(self, path: Path) -> None:
        """Write the HTML page to `path`."""
        figures: dict[str, Any] = {"factors": list(map(asdict, self.bayes_factors)), "pairs": []}
        differences = set(self.differences)
        for pair in combinations(self.analyses, 2):
            if splits := [
                contrast for contrast in self.tested if contrast.analyses == pair and contrast.kind == "split"
            ]:
                points = [(*contrast.values, contrast.name, contrast in differences) for contrast in splits]
                figures["pairs"].append({"names": pair, "splits": points})
        write_html(path, "comparison.html", ("page", "comparison"), True, comparison=self, figures=figures)

    def _build_pair_tables(self, pair: tuple[str, str]) -> list[Table]:
        """A table of the differences between the two analyses in `pair`, for each kind of quantity."""
        tables = []
        for kind, noun in (("split", "splits"), ("model", "models' probabilities"), ("parameter", "parameters' means")):
            tested, differences = (
                [contrast for contrast in contrasts if contrast.analyses == pair and contrast.kind == kind]
                for contrasts in (self.tested, self.differences)
            )
            header = [kind.capitalize(), *pair, "Difference", *["In posterior SDs"] * (kind == "parameter")]
            title = f"{pair[0]} and {pair[1]} differ in {len(differences):,} of {len(tested):,} {noun}."
            tables += [Table(title, header, list(map(_format_contrast_cells, differences)))] if tested else []
        return tables


def _format_bayes_factor_cells(row: BayesFactor) -> list[str]:
    marginal = f"{row.log_marginal_likelihood:.2f} ± {row.standard_error:.2f}"
    factor = f"{row.log_bayes_factor:.2f} ± {row.error:.2f}" if row.support else "0"
    return [row.name, row.model, marginal, factor, f"{row.probability:.3f}", row.support]


def _format_contrast_cells(contrast: Contrast) -> list[str]:
    (first, second), shift = contrast.values, contrast.shift
    decimals = 3 if shift is None else max(0, choose_decimals(contrast.error) - 1)
    numbers = (
        f"{first:.{decimals}f}",
        f"{second:.{decimals}f}",
        f"{second - first:+.{decimals}f} ± {contrast.error:.{decimals}f}",
    )
    return [contrast.name, *numbers, *([] if shift is None else [f"{shift:+.2f}"])]
