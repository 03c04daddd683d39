"""The coordinator, which runs on rank 0: it collects samples, checks convergence and requests each batch."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mcmcmc import __version__
from mcmcmc.diagnostics.monitor import ConvergenceMonitor
from mcmcmc.run.actions import choose_action
from mcmcmc.run.display import TeeDisplay
from mcmcmc.run.job import Outcome
from mcmcmc.run.output_directory import OutputDirectory
from mcmcmc.run.stages import extend_warmup, make_retuning_stage
from mcmcmc.run.status import describe_progress
from mcmcmc.run.time_left import update_time_left
from mcmcmc.sampler.adaptation.stage import WARMUP_WINDOW_COUNT, Stage
from mcmcmc.samples import Draws
from mcmcmc.store.records import Checkpoint

_BATCH_SECONDS = 0.25
_INITIAL_BATCH_SIZE = 16
_FIRST_CHECKPOINT_SECONDS = 2.0


@dataclass(frozen=True)
class BatchRequest:
    """An instruction to all ranks: advance to `end_generation`, sampling every `sample_interval` generations.

    `stage` is the latest stage of adaptation. With `should_checkpoint`, the ranks return their checkpoints instead of
    advancing.
    """

    end_generation: int
    sample_interval: int
    stage: Stage
    should_checkpoint: bool = False


@dataclass
class BatchResult:
    """One rank's response to a `BatchRequest`.

    `is_stop_requested` is whether the rank has received a stop signal. `draws`, `checkpoints` and the sampler's
    `statistics` are keyed by run index.
    """

    is_stop_requested: bool
    draws: dict[int, Draws] = field(default_factory=dict)
    checkpoints: dict[int, Checkpoint] = field(default_factory=dict)
    statistics: dict[int, dict[str, Any]] = field(default_factory=dict)


class Coordinator:
    """Divides a job into batches of generations, and decides when to checkpoint and when to stop.

    It also begins each stage of adaptation. Those decisions depend only on the samples and the generation. Batch sizes
    and checkpoint times depend on the wall clock, but have no effect on the samples.
    """

    def __init__(self, output: OutputDirectory, display: TeeDisplay) -> None:
        self._output, self._display = output, display
        self._job, self._schedule, self._progress = output.job, output.schedule, output.progress
        self._monitor = output.load_monitor()
        self._unsaved_draws: list[list[Draws]] = [[] for _ in range(output.metadata.runs)]
        self._previous_seconds = self._progress.seconds
        self._first_generation = self._progress.generation
        self._start_time = self._request_time = self._checkpoint_time = time.monotonic()
        self._batch_size = _INITIAL_BATCH_SIZE
        self._request: BatchRequest | None = None
        self._final_status: str | None = None
        self._thin_samples()

    def make_next_request(self, results: Sequence[BatchResult]) -> BatchRequest | Outcome:
        """Process all ranks' `results` of the last request, and return the next request or the job's outcome."""
        progress = self._progress
        if self._request and self._request.should_checkpoint:
            self._save_checkpoint(results)
            if self._final_status:
                return self._output.write_results(self._monitor)
        elif self._request:
            self._record_batch(self._request.end_generation, results)
        self._final_status = self._choose_final_status(any(result.is_stop_requested for result in results))
        self._request_time = time.monotonic()
        if self._final_status or self._is_checkpoint_due():
            self._request = BatchRequest(
                progress.generation, progress.interval, progress.stages[-1], should_checkpoint=True
            )
        else:
            max_batch_size = self._retune_changed_moves() or self._batch_size
            end_generation = min(progress.generation + max_batch_size, self._schedule.find_next_event(progress))
            self._request = BatchRequest(end_generation, progress.interval, progress.stages[-1])
        return self._request

    def _record_batch(self, generation: int, results: Sequence[BatchResult]) -> None:
        """Record the `results` of a batch that ended at `generation`, and check convergence if a check is due."""
        progress = self._progress
        generations_per_second = (generation - progress.generation) / (time.monotonic() - self._request_time)
        target_seconds = min(_BATCH_SECONDS, self._job.checkpoint_seconds)
        self._batch_size = max(1, min(int(generations_per_second * target_seconds), 8 * self._batch_size))
        is_check_due = self._schedule.is_check_due(progress, generation)
        progress.generation, progress.status = generation, "running"
        stage = progress.stages[-1]
        for result in results:
            for run, draws in result.draws.items():
                if generation <= stage.warmup_end:
                    self._output.warmup_samples.add_draws(run, draws, stage.warmup_start)
                else:
                    self._output.warmup_samples.clear()
                    self._monitor.add_draws(run, draws)
                    self._unsaved_draws[run].append(draws)
        if generation == stage.warmup_end and not self._output.metadata.bridges:
            self._assess_warmup(stage)
        self._thin_samples()
        if is_check_due:
            precision = self._job.settings.tolerance
            verdict = self._monitor.assess_convergence(precision, self._job.settings.stop_on).to_dict()
            progress.checks.append({"generation": generation, "precision": precision, "verdict": verdict})
            self._act_on_check()
        progress.seconds = self._previous_seconds + self._get_elapsed_seconds()
        self._update_time_left()
        self._display.show_progress(describe_progress(self._output.metadata, progress))

    def _assess_warmup(self, stage: Stage) -> None:
        """Extend the warm-up that `stage` has completed if it still drifts. Otherwise start any idle chains."""
        round_length = self._output.metadata.swap_interval
        if not self._output.warmup_samples.is_stationary():
            self._begin_stage(extend_warmup(stage, round_length))
        elif stage.heated_chains == "idle":
            self._begin_stage(make_retuning_stage(stage, stage.end, stage.end, round_length))

    def _act_on_check(self) -> None:
        """Begin any stage that the latest check calls for. A marginal likelihood keeps its first adaptation."""
        monitor, progress, metadata = self._monitor, self._progress, self._output.metadata
        if not isinstance(monitor, ConvergenceMonitor):
            return
        statistics = monitor.get_statistics(self._job.settings.tolerance)
        may_explore = "clade-redraw" in self._output.move_names
        if stage := choose_action(metadata, progress, statistics, self._job.analysis.heat is None, may_explore):
            self._begin_stage(stage)
            if stage.warmup_end > progress.generation:
                monitor.discard_samples()
                self._unsaved_draws = [[] for _ in self._unsaved_draws]
                progress.checks, progress.interval = [], metadata.swap_interval

    def _retune_changed_moves(self) -> int:
        """Retune a job that an earlier release tuned for other moves, at the first end of a round after warm-up.

        Returns the generations until the end of the round if the job has to wait for it, and otherwise 0.
        """
        metadata, progress = self._output.metadata, self._progress
        if metadata.moves == self._output.move_names or metadata.bridges or progress.generation < metadata.warmup:
            return 0
        if generations_left := -progress.generation % metadata.swap_interval:
            return generations_left
        metadata.moves, generation = self._output.move_names, progress.generation
        notice = f"At generation {generation:,}, the job began to tune the moves of mcmcmc {__version__}."
        stage, length, round_length = progress.stages[-1], progress.stages[0].length, metadata.swap_interval
        self._begin_stage(make_retuning_stage(stage, generation, length, round_length, notice, WARMUP_WINDOW_COUNT))
        return 0

    def _begin_stage(self, stage: Stage) -> None:
        self._progress.stages.append(stage)
        self._output.metadata.warmup = stage.warmup_end
        if stage.notice:
            self._display.write_message(stage.notice)

    def _thin_samples(self) -> None:
        while self._progress.generation >= self._schedule.find_next_thinning(self._progress.interval):
            self._progress.interval *= 2
            self._monitor.thin_samples()

    def _save_checkpoint(self, results: Sequence[BatchResult]) -> None:
        statistics = {run: run_statistics for result in results for run, run_statistics in result.statistics.items()}
        self._progress.statistics = [statistics[run] for run in sorted(statistics)]
        checkpoints = {run: checkpoint for result in results for run, checkpoint in result.checkpoints.items()}
        self._output.save_checkpoint(self._unsaved_draws, checkpoints, self._final_status or "running")
        self._unsaved_draws = [[] for _ in self._unsaved_draws]
        self._checkpoint_time = time.monotonic()

    def _is_checkpoint_due(self) -> bool:
        """Return whether to checkpoint now.

        The first checkpoints are more frequent, so that `status` has data and a full disk is detected early.
        """
        period_seconds = min(
            max(_FIRST_CHECKPOINT_SECONDS, self._checkpoint_time - self._start_time), self._job.checkpoint_seconds
        )
        return (
            self._request is not None
            and not self._request.should_checkpoint
            and time.monotonic() - self._checkpoint_time >= period_seconds
        )

    def _choose_final_status(self, is_stop_requested: bool) -> str | None:
        """Return the status with which the job ends now, or None if it continues."""
        schedule, progress = self._schedule, self._progress
        if not (schedule.is_finished(progress) or self._get_time_budget() <= 0):
            return "interrupted" if is_stop_requested else None
        # With --no-auto-stop a job can end between checks, so its final samples must pass a check too.
        settings = self._job.settings
        has_converged = schedule.has_converged(progress) or (
            not settings.auto_stop
            and schedule.count_passed_checks(progress) == 2
            and self._monitor.assess_convergence(settings.tolerance, settings.stop_on).is_target_met
        )
        return "converged" if has_converged else "not-converged"

    def _get_elapsed_seconds(self) -> float:
        return time.monotonic() - self._job.start_time

    def _get_time_budget(self) -> float:
        """Return the seconds of sampling that --max-time still allows, reserving time to write the results."""
        max_seconds = self._job.settings.max_time
        return (
            float("inf")
            if max_seconds is None
            else max_seconds - self._get_elapsed_seconds() - self._output.estimate_results_seconds()
        )

    def _update_time_left(self) -> None:
        progress, limit = self._progress, self._job.settings.generations
        generations_per_second = (progress.generation - self._first_generation) / (time.monotonic() - self._start_time)
        convergence_generation = self._schedule.estimate_convergence_generation(progress)
        warmup_left = self._output.metadata.warmup - progress.generation
        progress.seconds_of_warmup_left = warmup_left / generations_per_second if warmup_left > 0 else None
        update_time_left(progress, convergence_generation, limit, generations_per_second, self._get_time_budget())
