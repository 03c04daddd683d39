"""The generations at which a job thins its samples, checks convergence and stops.

They do not depend on the wall clock, so resuming a job does not change them.
"""

from dataclasses import dataclass
from math import ceil

from mcmcmc.config.settings import Settings
from mcmcmc.diagnostics.recorded_checks import get_check_shortfall, has_check_passed
from mcmcmc.store.records import JobMetadata, Progress

_CHECK_GROWTH_FACTOR = 1.15
_MAX_ROUNDS_BEFORE_FIRST_CHECK = 500
_MIN_RETAINED_SAMPLES = 512
_MAX_TAXA_WITH_FULL_MARGIN = 4096


def compute_sample_cap(taxon_count: int, run_count: int, precision: float) -> int:
    """Return the maximum number of samples per run, which is even.

    When a run reaches it, the sample interval doubles and every second sample is discarded. The standard error of a
    split frequency is at most 0.5 / sqrt(independent samples), so at least 8 / `precision` ** 2 samples over all
    `run_count` runs leave a margin for thinning and burn-in. Otherwise the cap decreases with `taxon_count`. Very large
    trees get half as many, with which independent samples still have a quarter of the standard error that is allowed.
    """
    total_sample_count = max(min(max(2**23 // taxon_count, 2**14), 2**18), 8 / precision**2)
    total_sample_count /= 2 if taxon_count > _MAX_TAXA_WITH_FULL_MARGIN else 1
    return 2 * max(ceil(total_sample_count / (2 * run_count)), _MIN_RETAINED_SAMPLES)


@dataclass(frozen=True)
class Schedule:
    """The schedule of a job with the stored `metadata`, the current `settings` and `taxon_count` taxa."""

    metadata: JobMetadata
    settings: Settings
    taxon_count: int

    def find_next_check(self, generation: int) -> int:
        """Return the first generation after `generation` at which convergence is assessed.

        Costly rounds give a short warm-up, and so an early first check.
        """
        round_length = self.metadata.swap_interval
        check_generation = self.metadata.warmup + min(
            _MAX_ROUNDS_BEFORE_FIRST_CHECK * round_length, 2 * self.metadata.warmup
        )
        while check_generation <= generation:
            check_generation = round_length * ceil(check_generation * _CHECK_GROWTH_FACTOR / round_length)
        return check_generation

    def is_check_due(self, progress: Progress, generation: int) -> bool:
        """Return whether to assess convergence after a batch that advanced from `progress` to `generation`.

        A job that continues past convergence (--no-auto-stop) is checked only each time its length doubles.
        """
        is_past_convergence = not self.settings.auto_stop and self.count_passed_checks(progress) == 2
        is_too_early = is_past_convergence and generation < 2 * progress.checks[-1]["generation"]
        return generation == self.find_next_check(progress.generation) and not is_too_early

    def find_next_thinning(self, interval: int) -> int:
        """Return the generation at which sampling every `interval` generations reaches the sample cap."""
        return self.metadata.warmup + interval * compute_sample_cap(
            self.taxon_count, self.metadata.runs, self.settings.precision
        )

    def find_next_event(self, progress: Progress) -> int:
        """Return the next generation at which a batch must end: for warm-up, a check, thinning or the limit."""
        events = [self.find_next_check(progress.generation), self.find_next_thinning(progress.interval)]
        events += [self.metadata.warmup] * (progress.generation < self.metadata.warmup)
        return min(*events, self.settings.generations or events[0])

    def count_passed_checks(self, progress: Progress) -> int:
        """Return the number of consecutive passed checks, at most 2, at the end of `progress`.

        A check passed at a looser tolerance than the current setting counts as failed.
        """
        pass_count = 0
        for check in progress.checks[-2:]:
            pass_count = pass_count + 1 if has_check_passed(check, self.settings) else 0
        return pass_count

    def has_converged(self, progress: Progress) -> bool:
        """Return whether the last two checks passed and apply to all the samples.

        They apply if the second was at the current generation, or if the job ended with the status `converged`.
        """
        return self.count_passed_checks(progress) == 2 and (
            progress.checks[-1]["generation"] == progress.generation or progress.status == "converged"
        )

    def is_finished(self, progress: Progress) -> bool:
        """Return whether the job has reached its generation limit or stops because it has converged."""
        limit = self.settings.generations
        is_at_limit = limit is not None and progress.generation >= limit
        return is_at_limit or (self.settings.auto_stop and self.has_converged(progress))

    def has_final_status(self, progress: Progress) -> bool:
        """Return whether a stored job needs no more samples and its status is valid under the current settings."""
        is_status_valid = progress.status == "not-converged" or (
            progress.status == "converged" and self.has_converged(progress)
        )
        return is_status_valid and self.is_finished(progress)

    def estimate_convergence_generation(self, progress: Progress) -> int | None:
        """Return the generation at which the job is expected to converge, or None if there is no estimate yet."""
        if pass_count := self.count_passed_checks(progress):
            return progress.generation if pass_count == 2 else self.find_next_check(progress.generation)
        if not (progress.checks and (shortfall := get_check_shortfall(progress.checks[-1], self.settings))):
            return None
        warmup = self.metadata.warmup
        projected_generation = warmup + int((progress.checks[-1]["generation"] - warmup) * shortfall)
        return self.find_next_check(self.find_next_check(max(projected_generation, progress.generation)))
