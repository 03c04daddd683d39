"""The result of a convergence check. This module imports no large library, so a stored verdict prints quickly."""

import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from mcmcmc.formats.text_table import format_table

STOP_TARGETS = ("all", "parameters")
TREE_WARNING = "The tree has NOT CONVERGED: do not rely on its topology or support values."


def format_ess(value: float) -> str:
    """Format the ESS or count `value`, rounded down so that 399.7 is not shown as meeting a threshold of 400."""
    return f"{int(value):,}"


@dataclass(frozen=True)
class Criterion:
    """One condition for stopping: `value` must be at most `threshold` if `at_most`, and otherwise at least that.

    `name` is its key in summary.json, and `label` is for display. `detail` names the worst split or parameter, or says
    why `value` is None.
    """

    name: str
    label: str
    value: float | None
    threshold: float
    at_most: bool
    passed: bool
    detail: str = ""

    @property
    def is_topological(self) -> bool:
        return self.name in ("asdsf", "split_error", "topological_ess")

    @property
    def formatted_value(self) -> str:
        if self.value is None:
            return "-"
        return f"{self.value:.4f}" if self.at_most else format_ess(self.value)

    @property
    def formatted_threshold(self) -> str:
        return f"at most {self.threshold:g}" if self.at_most else f"at least {self.threshold:,.0f}"


@dataclass(frozen=True)
class Verdict:
    """The result of the stopping rule. `samples` and `burn_in` are each run's total and discarded sample counts.

    `converged` needs both parts, `parameters_converged` and `topology_converged`. A part is None if it was not
    assessed: without trees, for a marginal likelihood, or by a release before 0.4.0. `stop_on` is one of
    `STOP_TARGETS`, and `has_dates` is whether the trees are time trees.

    `findings` say why the job has not converged, and `advice` what to do. `shortfall` is the factor by which the runs
    must be extended to meet the target of `stop_on`: 1 once it is met, and None if it cannot be estimated.
    """

    converged: bool
    criteria: tuple[Criterion, ...]
    samples: tuple[int, ...]
    burn_in: tuple[int, ...]
    asdsf: float | None = None
    topological_ess: float | None = None
    shortfall: float | None = None
    findings: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    parameters_converged: bool | None = None
    topology_converged: bool | None = None
    stop_on: str = "all"
    has_dates: bool = False

    @property
    def is_target_met(self) -> bool:
        """Whether the part of the verdict that `stop_on` selects has converged."""
        return self.converged or (self.stop_on == "parameters" and bool(self.parameters_converged))

    @property
    def required_criteria(self) -> list[Criterion]:
        """The criteria that `stop_on` selects."""
        return [criterion for criterion in self.criteria if self.stop_on == "all" or not criterion.is_topological]

    @property
    def parameter_part_name(self) -> str:
        return "parameters and dates" if self.has_dates else "parameters"

    @property
    def headline(self) -> str:
        if self.converged:
            return "Converged: every criterion is met."
        if self.is_target_met:
            return f"Converged for the {self.parameter_part_name} only. {TREE_WARNING}"
        return f"Not converged: do not rely on {'the tree' if self.parameters_converged else 'these results'} yet."

    def describe_parts(self) -> list[str]:
        """Return a sentence for each part of the verdict that was assessed."""
        parts = {self.parameter_part_name.capitalize(): self.parameters_converged, "Tree": self.topology_converged}
        return [
            f"{name}: {'converged' if has_converged else 'not converged'}."
            for name, has_converged in parts.items()
            if has_converged is not None
        ]

    def format_text(self, headline: str | None = None, warnings: Sequence[str] = ()) -> str:
        """Return the verdict for a terminal or a log. `headline` replaces the first line, and `warnings` follow it."""
        rows = [
            (
                "ok" if criterion.passed else "FAIL",
                criterion.label,
                criterion.formatted_value,
                criterion.formatted_threshold,
                criterion.detail,
            )
            for criterion in self.criteria
        ]
        lines = [headline or self.headline, *(_fill_paragraph(warning, "Warning: ") for warning in warnings), ""]
        lines += [f"  {line}" for line in self.describe_parts()] + [""] * bool(self.describe_parts())
        lines += [f"  {line}" for line in format_table(rows, right_aligned=[2])]
        for title, sentences in (("Why", self.findings), ("What to do", self.advice), ("Notes", self.notes)):
            if sentences:
                lines += ["", f"{title}:", *(_fill_paragraph(sentence, "  - ") for sentence in sentences)]
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as a dictionary that is valid as strict JSON."""
        return {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Verdict":
        """Rebuild a verdict from `stored`, a result of `to_dict`."""
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()
        }
        fields["criteria"] = tuple(Criterion(**criterion) for criterion in stored["criteria"])
        return cls(**fields)


def _fill_paragraph(text: str, prefix: str) -> str:
    return textwrap.fill(
        text,
        100,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_long_words=False,
        break_on_hyphens=False,
    )
