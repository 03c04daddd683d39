"""Warnings that the model or a prior does not fit the data. They accompany the verdict, which is about sampling."""

from contextlib import suppress

from mcmcmc.postprocess.branch_prior_conflict import iter_branch_prior_warnings
from mcmcmc.postprocess.model_summary import ModelSummary


def list_model_warnings(summary: ModelSummary, status: str) -> list[str]:
    """Return the warnings about the branch-length prior and, if the job's `status` is `converged`, the model's fit."""
    analysis = summary.analysis
    if analysis is None or analysis.prior_only or not summary.retained_count:
        return []
    warnings = list(iter_branch_prior_warnings(summary, analysis))
    if status == "converged" and not analysis.evidence:
        # An error in an optional check must not prevent the results. The report's section on adequacy shows it.
        with suppress(Exception):
            warnings += _list_adequacy_warnings(summary)
    return warnings


def _list_adequacy_warnings(summary: ModelSummary) -> list[str]:
    checks = [check for adequacy in summary.adequacy for check in adequacy.checks if check.outcome != "cannot vary"]
    failed_statistics = [check.statistic.lower() for check in checks if check.outcome == "fails"]
    if not failed_statistics:
        return []
    return [
        f"The model fails {len(failed_statistics)} of {len(checks)} checks of its fit to the data "
        f"({', '.join(dict.fromkeys(failed_statistics))}). Convergence does not show that the model is right: "
        "see Model adequacy in the report."
    ]
