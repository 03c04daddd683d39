"""The notices that accompany results in summary.json, the report and `summarize`."""

from collections.abc import Sequence

from mcmcmc.postprocess.dating import list_dating_warnings
from mcmcmc.postprocess.model_summary import ModelSummary
from mcmcmc.spec.analysis import Analysis


def collect_notices(summary: ModelSummary, stored_notices: Sequence[str]) -> list[str]:
    """Return `stored_notices`, followed by the notices about the analysis and the samples, without duplicates."""
    return list(
        dict.fromkeys([*stored_notices, *_list_analysis_notices(summary.analysis), *list_dating_warnings(summary)])
    )


def _list_analysis_notices(analysis: Analysis | None) -> list[str]:
    notices = []
    if analysis and analysis.prior_only:
        notices.append("The data were ignored (--prior-only): every estimate describes the prior.")
    if analysis and analysis.length_set_count > 1:
        notices.append(f"Of the {analysis.length_set_count} sets of branch lengths, the summary tree has the first.")
    return notices


def format_notices(notices: Sequence[str]) -> str:
    """Return one line for each of `notices`, for a terminal."""
    return "\n".join(f"Notice: {notice}" for notice in notices)
