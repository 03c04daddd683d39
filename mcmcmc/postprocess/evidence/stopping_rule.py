"""The stopping rule for an estimate of the marginal likelihood."""

from collections.abc import Sequence

from mcmcmc.diagnostics.dynamic_array import DynamicArray
from mcmcmc.diagnostics.verdict import Criterion, Verdict
from mcmcmc.jit.arrays import Floats2
from mcmcmc.postprocess.evidence.bridge_sampling import (
    BURN_IN_FRACTION,
    MIN_SAMPLES,
    PooledEstimate,
    estimate_marginal_likelihood,
)
from mcmcmc.samples import Draws

_MIN_ESS = 200
_MIN_OVERLAPPING_SAMPLES = 50
_MAX_DRIFT_Z_SCORE = 3


class BridgeMonitor:
    """The counterpart of `ConvergenceMonitor` for `evidence`. It holds each run's log ratios: the last columns."""

    def __init__(self, log_ratios: Sequence[Floats2]) -> None:
        self._log_ratios = [DynamicArray(rows) for rows in log_ratios]

    def add_draws(self, run: int, draws: Draws) -> None:
        self._log_ratios[run].extend(draws.values[:, -self._log_ratios[run].rows.shape[1] :])

    def thin_samples(self) -> None:
        for run in self._log_ratios:
            run.thin_rows()

    def assess_convergence(self, max_error: float, stop_on: str = "all") -> Verdict:
        """Return the verdict on the estimate. `stop_on` has no effect, because this verdict has one part."""
        samples = [run.rows for run in self._log_ratios]
        return assess_estimate(estimate_marginal_likelihood(samples), tuple(map(len, samples)), max_error)


def assess_estimate(estimate: PooledEstimate | None, sample_counts: tuple[int, ...], max_error: float) -> Verdict:
    """Return the verdict on `estimate`, from runs of `sample_counts`. `max_error` limits its sampling error."""
    burn_in = tuple(int(BURN_IN_FRACTION * count) for count in sample_counts)
    if estimate is None:
        return Verdict(
            False,
            (_check_at_least("samples", "Samples in a run", min(sample_counts), MIN_SAMPLES),),
            sample_counts,
            burn_in,
        )
    overlap_count = min(float(run.overlaps.min()) * len(run.influences) for run in estimate.runs)
    # Each half has half of the samples, so their difference has twice the standard error.
    max_drift = round(max(max_error, _MAX_DRIFT_Z_SCORE * 2 * estimate.within_error), 4)
    detail = f"of the log marginal likelihood, {estimate.value:.2f}"
    error = estimate.sampling_error
    criteria = (
        Criterion("error", "Standard error", error, max_error, True, error <= max_error, detail),
        Criterion("drift", "Change between halves", estimate.drift, max_drift, True, estimate.drift <= max_drift),
        _check_at_least("ess", "Effective samples", estimate.ess, _MIN_ESS),
        _check_at_least("overlap", "Overlapping samples, weakest bridge", overlap_count, _MIN_OVERLAPPING_SAMPLES),
    )
    length_factors = (
        1,
        (error / max_error) ** 2,
        _MIN_ESS / max(estimate.ess, 1),
        _MIN_OVERLAPPING_SAMPLES / overlap_count,
    )
    return Verdict(
        converged=all(criterion.passed for criterion in criteria),
        criteria=criteria,
        samples=sample_counts,
        burn_in=burn_in,
        shortfall=max(length_factors) if overlap_count >= 1 else None,
        advice=("Two adjacent stepping stones barely overlap. Start again with more --chains.",)
        * (overlap_count < _MIN_OVERLAPPING_SAMPLES / 10),
        notes=("One run cannot show that it missed a peak of the posterior. Use several --runs.",)
        * (len(sample_counts) < 2),
    )


def _check_at_least(name: str, label: str, value: float, threshold: float) -> Criterion:
    return Criterion(name, label, value, threshold, False, value >= threshold)
