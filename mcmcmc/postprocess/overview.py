"""All the results of a job, as text for a terminal and as the content of summary.json."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from mcmcmc.characters.names import format_name_list
from mcmcmc.postprocess.dating import build_dating_record, format_dating
from mcmcmc.postprocess.model_summary import CladeAssessment, ModelSummary
from mcmcmc.postprocess.model_warnings import list_model_warnings
from mcmcmc.postprocess.monophyly import format_monophyly
from mcmcmc.postprocess.notices import collect_notices
from mcmcmc.postprocess.selection import format_selection
from mcmcmc.spec.analysis import TimeModel
from mcmcmc.summary.dating import describe_age
from mcmcmc.summary.tables import (
    CREDIBLE_LEVELS,
    NO_ESTIMATES,
    build_parameter_record,
    format_parameters,
    format_topologies,
    get_convergence_message,
)


def format_overview(summary: ModelSummary, status: str) -> str:
    """Return the verdict, parameters, credible sets and model results as text. `status` is the job's."""
    if not summary.retained_count:
        return NO_ESTIMATES
    headline, warnings = get_convergence_message(summary, status), list_model_warnings(summary, status)
    parts = [summary.verdict.format_text(headline, warnings), format_parameters(summary)]
    if summary.has_trees:
        parts += [format_topologies(summary.topologies), format_dating(summary), format_selection(summary.selection)]
    return "\n\n".join(part for part in parts if part)


def format_clade(clade: CladeAssessment, tree_count: int, time: TimeModel | None = None) -> str:
    """Describe `clade`, which was estimated from `tree_count` trees. `time` gives the unit and origin of its age."""
    name = f"Clade ({format_name_list(clade.taxa, 8)})"
    details = f"\n  {format_monophyly(clade.monophyly)}"
    details += (
        f"\n  The age of their most recent common ancestor is {describe_age(clade.age, time)}." if clade.age else ""
    )
    if clade.probability in (0, 1):
        quantifier = "all" if clade.probability else "none"
        return f"{name}: probability {clade.probability:.0f}, in {quantifier} of the {tree_count:,} trees.{details}"
    return f"{name}: probability {clade.probability:.4f}, standard error {clade.error:.4f}.{details}"


def build_summary_record(summary: ModelSummary, status: str, notices: Sequence[str] = ()) -> dict[str, Any]:
    """Return the content of summary.json. `notices` are the store's; `collect_notices` adds those of `summary`."""
    record: dict[str, Any] = {
        "status": status,
        "notices": collect_notices(summary, notices),
        "model_warnings": list_model_warnings(summary, status),
        "asdsf": summary.verdict.asdsf,
        "parameters": {parameter.name: build_parameter_record(parameter) for parameter in summary.parameters},
        "verdict": summary.verdict.to_dict(),
        "topologies": None,
    }
    if summary.has_trees:
        topologies = summary.topologies
        record["topologies"] = {
            "trees": summary.retained_count,
            "distinct": len(topologies.counts),
            "best_probability": float(topologies.probability[0]),
            "credible_sets": {f"{level:g}": topologies.credible_set(level) for level in CREDIBLE_LEVELS},
        }
    if summary.selection:
        record["selection"] = [asdict(codon) for codon in summary.selection]
    if summary.time:
        record["time"] = build_dating_record(summary)
    return record
