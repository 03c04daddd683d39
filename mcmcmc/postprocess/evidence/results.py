"""The marginal likelihood of a job, as text and for summary.json."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mcmcmc.jit.arrays import Floats2
from mcmcmc.postprocess.evidence.bridge_sampling import estimate_marginal_likelihood
from mcmcmc.postprocess.evidence.stopping_rule import assess_estimate
from mcmcmc.spec.analysis import Analysis


class MarginalLikelihood:
    """The `estimate` from each run's `log_ratios`, and the `verdict` on it for a standard error of `max_error`.

    The estimate is reliable only if the job's `status` is `converged`. Given the job's `analysis`, its error includes
    that of the prior's normalizing constant, which further sampling cannot reduce.
    """

    def __init__(
        self, log_ratios: Sequence[Floats2], max_error: float, status: str, analysis: Analysis | None = None
    ) -> None:
        self.estimate, self.status = estimate_marginal_likelihood(log_ratios), status
        self.verdict = assess_estimate(self.estimate, tuple(map(len, log_ratios)), max_error)
        if self.estimate and analysis and analysis.time:
            from mcmcmc.sampler.stepping_stone.prior_mass import estimate_prior_mass_error

            self.estimate = replace(self.estimate, prior_mass_error=estimate_prior_mass_error(analysis) or 0.0)

    @property
    def headline(self) -> str:
        if self.estimate is None:
            return "There is no estimate of the marginal likelihood yet: too few samples have been taken."
        return f"Log marginal likelihood: {self.estimate.value:.2f}, standard error {self.estimate.error:.2g}."

    @property
    def convergence_headline(self) -> str:
        if self.verdict.converged and self.status != "converged":
            return "Every criterion is met now, but convergence is declared only after two checks in a row."
        return self.verdict.headline

    def format_text(self) -> str:
        if self.estimate is None:
            return self.headline
        runs = ", ".join(f"{run.value:.2f}" for run in self.estimate.runs)
        return f"{self.verdict.format_text(self.convergence_headline)}\n\nBy run: {runs}\n{self.headline}"

    def build_record(self) -> dict[str, Any]:
        """Return the entries that are added to summary.json."""
        estimate = self.estimate
        return {
            "log_marginal_likelihood": estimate and estimate.value,
            "log_marginal_likelihood_se": estimate and estimate.error,
            "evidence": {
                "runs": [{"estimate": run.value, "se": run.error} for run in (estimate.runs if estimate else ())],
                "se_within_runs": estimate and estimate.within_error,
                "se_between_runs": estimate and estimate.between_error,
                "verdict": self.verdict.to_dict(),
            },
        }
