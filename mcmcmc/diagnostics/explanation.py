"""The sentences of a verdict: why a job has not converged, and how that was assessed."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcmcmc.characters.names import format_name_list
from mcmcmc.diagnostics.failures import ConvergenceFailure
from mcmcmc.diagnostics.sample_statistics import SampleStatistics
from mcmcmc.diagnostics.series import is_constant
from mcmcmc.diagnostics.verdict import Criterion

TOO_FEW_SAMPLES = "There are too few samples to compute any diagnostic."
_MAX_LISTED_SPLITS = 3


def iter_findings(
    statistics: SampleStatistics, criteria: Sequence[Criterion], failures: list[ConvergenceFailure]
) -> Iterator[str]:
    """Yield a sentence for each of `failures`, and then for each kind of `criteria` that is not met."""
    yield from (failure.message for failure in failures)
    criteria_by_name = {criterion.name: criterion for criterion in criteria if not criterion.passed}
    group_label = "runs" if len(statistics.retained_values) > 1 else "halves of the run"
    if "samples" in criteria_by_name:
        yield "There are too few samples to trust the other criteria."
    if criteria_by_name.keys() & {"asdsf", "split_error"}:
        yield (
            "Support values are not yet precise. The least precise splits, "
            f"with their range between the {group_label}: "
            f"{_describe_imprecise_splits(statistics)}."
        )
    if criterion := criteria_by_name.get("topological_ess"):
        yield f"The topology mixes slowly: the effective sample size of the trees is {criterion.formatted_value}."
    if criterion := criteria_by_name.get("discrete_error"):
        yield f"The probability of {criterion.detail} is not yet precise."
    if (criterion := criteria_by_name.get("psrf")) and criterion.value is not None:
        yield f"The {group_label} disagree on {criterion.detail}, or it is still drifting."
    if ess_criteria := [criteria_by_name[name] for name in ("ess_bulk", "ess_tail") if name in criteria_by_name]:
        worst_criterion = min(ess_criteria, key=lambda criterion: criterion.value or 0)
        yield (f"The effective sample size of {worst_criterion.detail} is only {worst_criterion.formatted_value}.")


def _describe_imprecise_splits(statistics: SampleStatistics) -> str:
    """List the splits with the largest standard errors, each with its range of frequencies among runs."""
    splits = statistics.splits
    rows = np.argsort(-splits.error, kind="stable")[:_MAX_LISTED_SPLITS]
    return "; ".join(
        f"{splits.format_label(row)}, from {splits.by_group[:, row].min():.2f} to {splits.by_group[:, row].max():.2f}"
        for row in rows
        if splits.error[row] > 0
    )


def iter_notes(statistics: SampleStatistics) -> Iterator[str]:
    """Yield remarks on how the diagnostics were computed, such as the burn-in and the excluded columns."""
    discarded_count, sample_count = sum(statistics.burn_in), sum(statistics.sample_counts)
    yield (
        f"Burn-in: {discarded_count:,} of {sample_count:,} samples "
        f"({discarded_count / sample_count:.0%}) were discarded."
    )
    if 2 * discarded_count >= sample_count - len(statistics.sample_counts):
        yield "The burn-in is at its maximum of 50%, so the runs may not have reached stationarity."
    if len(statistics.retained_values) == 1:
        yield "There is one run, so its halves were compared. That cannot reveal a peak which the run never found."
    if len(set(statistics.sample_counts)) > 1:
        yield "The runs differ in length. For PSRF and ESS, each was thinned to the length of the shortest."
    if not statistics.has_trees:
        yield "There are no trees, so only the parameters were assessed."
    elif statistics.history.table.max_splits_per_tree < 1:
        yield "With this number of taxa, only one topology is possible."
    elif statistics.splits.joint_ess is None:
        yield "Every sampled tree has the same topology."
    draws = statistics.thinned_draws
    is_constant_column = is_constant(draws.reshape(len(draws), draws.shape[1] * draws.shape[2]))
    if is_constant_column.any():
        names = [statistics.continuous_names[column] for column in np.flatnonzero(is_constant_column)]
        yield f"Constant, and therefore not assessed: {format_name_list(names)}."
