"""A job's output directory: locking it, saving checkpoints in it, and writing the results."""

import os
import secrets
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from mcmcmc import __version__
from mcmcmc.config.settings_file import format_settings_toml
from mcmcmc.diagnostics.monitor import ConvergenceMonitor
from mcmcmc.errors import InputError, RunError
from mcmcmc.files import find_temporary_files, is_input
from mcmcmc.manifest import ForeignFileError, compute_digest
from mcmcmc.postprocess.evidence.results import MarginalLikelihood
from mcmcmc.postprocess.evidence.stopping_rule import BridgeMonitor
from mcmcmc.postprocess.model_summary import ModelSummary
from mcmcmc.postprocess.provisional import ProvisionalResults
from mcmcmc.postprocess.results import write_result_files
from mcmcmc.run.display import LineDisplay, TeeDisplay
from mcmcmc.run.job import SETTINGS_FILE, Job, Outcome
from mcmcmc.run.output_checks import (
    check_existing_files,
    find_finished_outcome,
    has_estimates,
    has_outdated_results,
    is_new_run,
)
from mcmcmc.run.ownership import is_foreign_log, is_redirected_log, list_all_result_names, list_segments
from mcmcmc.run.results_cost import estimate_results_cost
from mcmcmc.run.resume_checks import require_same_analysis
from mcmcmc.run.schedule import Schedule
from mcmcmc.run.status import count_samples_per_run
from mcmcmc.run.warmup_samples import WarmupSamples
from mcmcmc.sampler.adaptation.stage import make_first_stage
from mcmcmc.sampler.plan import Plan
from mcmcmc.samples import Draws
from mcmcmc.spec.analysis import Analysis
from mcmcmc.store.lock import LOG_FILE, open_locked_log
from mcmcmc.store.reader import open_store
from mcmcmc.store.records import STORE_FILE, Checkpoint, JobMetadata, Progress
from mcmcmc.store.writer import StoreWriter, translate_disk_errors

_ADVICE_BY_STATUS = {
    "converged": "",
    "not-converged": " Repeat the command to continue, with a higher --generations if that limit was reached.",
    "interrupted": " Interrupted and saved: repeat the command to continue.",
}


class OutputDirectory:
    """A locked directory with the store of `job`. Nothing is written to it before `start` is called.

    `metadata`, `progress`, `warmup_samples` and `schedule` describe the new or resumed run, and `job` has its seed.

    Earlier result files are removed just before a final checkpoint is saved. Result files next to a stopped store
    therefore always describe that store, and any that are missing have yet to be written.
    """

    def __init__(self, job: Job, analysis: Analysis, plan: Plan, display: TeeDisplay, log: BinaryIO) -> None:
        self._display, self._taxa, self._log = display, analysis.alignment.taxa, log
        self._manifest = check_existing_files(job)
        self.is_started = self._owns_log = self.has_outdated_results = False
        self._results_cost = estimate_results_cost(analysis, plan)
        self.move_names = list(plan.moves)
        self._is_new = is_new_run(job)
        if self._is_new:
            warmup_draws = []
            seed, sequence = secrets.randbelow(2**31) if job.settings.seed is None else job.settings.seed, 0
            self.metadata = _make_job_metadata(job, analysis, plan)
            first_stage = make_first_stage(plan.warmup, plan.warms_up_cold_chain_only)
            self.progress = Progress(plan.swap_interval, stages=[first_stage])
        else:
            with open_store(job.output_directory) as store:
                require_same_analysis(store, job, plan)
                seed, sequence = store.settings.seed or 0, store.sequence
                self.metadata, self.progress = store.origin, store.progress
                warmup_draws = [run.read_draws() for run in store.warmup_runs]
                self.has_outdated_results = has_outdated_results(store, job)
        self.job = replace(job, settings=job.settings.model_copy(update={"seed": seed}))
        self.warmup_samples = WarmupSamples(warmup_draws, self.metadata.swap_interval)
        self.schedule = Schedule(self.metadata, self.job.settings, len(self._taxa))
        self._writer = StoreWriter(
            job.output_directory, self.metadata, job.alignment, self._taxa, plan.columns, self.job.settings, sequence
        )

    def start(self) -> None:
        """Remove temporary files, create the store of a new run, open the log and write the settings.

        Call this after the sampler is built, so that a job that cannot start changes nothing.
        """
        directory, manifest = self.job.output_directory, self._manifest
        self.is_started = True
        with translate_disk_errors(directory):
            manifest.remove_staging_directories()
            # Releases without a manifest wrote each result under a separate temporary name.
            for path in [
                path
                for name in (*list_all_result_names(), SETTINGS_FILE)
                for path in find_temporary_files(directory, name)
            ]:
                path.unlink(missing_ok=True)
            self._writer.remove_temporary_files()
            if self._is_new:
                self._replace_run()
            self._open_log()
            self._write_settings()

    def _replace_run(self) -> None:
        """Remove any earlier run, in an order that leaves a valid store at every step, and create the new store."""
        directory, manifest = self.job.output_directory, self._manifest
        manifest.remove([*list_all_result_names(), SETTINGS_FILE])
        for path in reversed(list_segments(directory)):
            path.unlink()
        if manifest.get_owner(LOG_FILE):
            self._log.truncate(0)
        manifest.owner, manifest.unverified_names = self.metadata.identity, ()
        manifest.record(STORE_FILE)
        self._writer.create_store(self.progress)

    def _open_log(self) -> None:
        """Start copying the display's output to the log, unless the log is foreign or already receives it."""
        if is_redirected_log(self.job.output_directory):
            return
        if is_foreign_log(self.job.output_directory):
            self._display.write_message(
                f"{self.job.output_directory / LOG_FILE} is not this run's log, so nothing is written to it."
            )
            return
        # An edited log, or that of a killed job, is appended to but not recorded, so it is never truncated.
        self._owns_log = not os.fstat(self._log.fileno()).st_size or bool(self._manifest.get_owner(LOG_FILE))
        self._display.log = LineDisplay(lambda text: self._log.write(text.encode(errors="backslashreplace")))
        self._display.log.write_message(
            f"{time.strftime('%Y-%m-%d %H:%M:%S')} mcmcmc {__version__}: {self.job.command}"
        )

    def _write_settings(self) -> None:
        """Write the settings file, unless it is an input of this job or the user has edited it."""
        path, text = self.job.output_directory / SETTINGS_FILE, format_settings_toml(self.job.settings)
        if is_input(path, self.job.input_paths):
            return
        if self._manifest.is_foreign(SETTINGS_FILE):
            self._display.write_message(
                f"{path} has been edited, so it is not replaced. It is read only if given as --config."
            )
        elif self._manifest.is_unverified(SETTINGS_FILE) and path.read_bytes() == text.encode():
            self._manifest.record(SETTINGS_FILE, compute_digest(path))
        else:
            with self._manifest.stage() as staging_directory:
                (staging_directory / SETTINGS_FILE).write_text(text, encoding="utf-8")

    def record_log(self) -> None:
        """Record the final log in the manifest, so that --overwrite can detect whether the user has edited it."""
        if self._owns_log:
            with suppress(OSError):
                self._manifest.record(LOG_FILE, compute_digest(self.job.output_directory / LOG_FILE))

    def load_checkpoint(self) -> dict[int, Checkpoint]:
        """Return the last checkpoint of each run by run index, or an empty dict for a new run."""
        if self._is_new:
            return {}
        with open_store(self.job.output_directory) as store:
            return store.read_checkpoint()

    def load_monitor(self) -> ConvergenceMonitor | BridgeMonitor:
        """Return the monitor that decides when to stop, initialized with the stored samples."""
        with open_store(self.job.output_directory) as store:
            return (
                BridgeMonitor(store.log_ratios)
                if self.metadata.bridges
                else ConvergenceMonitor.from_posterior(store.posterior)
            )

    def save_checkpoint(
        self, draws: Sequence[Sequence[Draws]], checkpoints: Mapping[int, Checkpoint], status: str
    ) -> None:
        """Append a segment with the job's `status`, the `checkpoints` and each run's unsaved batches of `draws`."""
        self.progress.status = status
        if status != "running":
            with translate_disk_errors(self.job.output_directory):
                self._manifest.remove(list_all_result_names())
        if status == "converged":
            self.progress.seconds_left = None
        self._writer.append_segment(draws, self.progress, checkpoints, self.warmup_samples.list_draws())

    def estimate_results_seconds(self) -> float:
        """Return the estimated duration of `write_results`.

        The fixed cost is capped at half of --max-time, so that a short time limit still allows sampling.
        """
        sample_count = count_samples_per_run(self.metadata, self.progress) * self.metadata.runs
        fixed_seconds = min(self._results_cost.fixed_seconds, (self.job.settings.max_time or 0) / 2)
        return fixed_seconds + sample_count * self._results_cost.seconds_per_sample

    def write_results(self, monitor: ConvergenceMonitor | BridgeMonitor | None) -> Outcome:
        """Compact the store into one file, write the results and the report, and return the job's outcome.

        `monitor`, if given, has the statistics of the samples, which then need not be recomputed.
        """
        directory, status = self.job.output_directory, self.progress.status
        self._writer.compact_segments()
        with translate_disk_errors(directory), open_store(directory) as store:
            monitor = monitor if isinstance(monitor, ConvergenceMonitor) else None
            model_summary = ModelSummary.from_settings(store.posterior, store.settings, store.analysis, monitor)
            target_error = store.settings.error
            evidence = (
                MarginalLikelihood(store.log_ratios, target_error, status, store.analysis) if target_error else None
            )
            provisional = ProvisionalResults(store.warmup_samples) if store.warmup_samples and not evidence else None
            extra_results = evidence or provisional
            try:
                with self._manifest.stage() as staging_directory:
                    if provisional:
                        provisional.write_tree(staging_directory, store.settings.outgroup, store.analysis.time)
                    summary = write_result_files(
                        model_summary,
                        staging_directory,
                        status=status,
                        outgroup=store.settings.outgroup,
                        extra_fields=extra_results.build_record() if extra_results else None,
                        notices=store.notices,
                    )
                with self._manifest.stage() as staging_directory:
                    self.job.write_report(store, staging_directory, model_summary)
            except ForeignFileError as error:
                raise RunError(f"The samples are saved, but not all results are written. {error}") from error
            summary = evidence.format_text() if evidence else summary
            is_estimated = has_estimates(store)
        if not count_samples_per_run(self.metadata, self.progress):
            summary += f"\n\nWarm-up ends at generation {self.metadata.warmup:,} at the earliest."
        if provisional:
            summary += f"\n\n{provisional.format_text()}"
        if backup_names := ", ".join(path.name for path in self._manifest.backup_paths):
            summary += (
                f"\n\nNo record shows whether the earlier results were edited, so they are kept as {backup_names}."
            )
        summary += f"\n\nStopped at generation {self.progress.generation:,}. Results are in {directory}."
        summary += _ADVICE_BY_STATUS[status]
        self._display.log.write_message(summary)
        return Outcome.from_status(status, self.job.settings.auto_stop, is_estimated, summary)


@contextmanager
def open_output_directory(
    job: Job, analysis: Analysis, plan: Plan, display: TeeDisplay
) -> Iterator[OutputDirectory | Outcome]:
    """Yield `job`'s directory, locked but not yet started, or the outcome if the job needs no more samples."""
    try:
        outcome = None if job.overwrite else find_finished_outcome(job, plan)
        if not outcome:
            check_existing_files(job)
    except OSError as error:
        raise InputError(
            f"cannot use this directory: {error.strerror}. Choose another -o.", job.output_directory
        ) from error
    if outcome:
        yield outcome
        return
    new_paths = [
        path
        for path in (job.output_directory / LOG_FILE, job.output_directory, *job.output_directory.parents)
        if not os.path.lexists(path)
    ]
    output = None
    with open_locked_log(job.output_directory) as log:
        try:
            output = OutputDirectory(job, analysis, plan, display, log)
            if output.schedule.has_final_status(output.progress):
                output.start()
                if output.has_outdated_results:
                    output.save_checkpoint(
                        [[]] * output.metadata.runs, output.load_checkpoint(), output.progress.status
                    )
                yield output.write_results(None)
            else:
                yield output
        except RunError as error:
            display.log.write_message(str(error))
            raise
        finally:
            if output and output.is_started:
                output.record_log()
            else:
                _remove_if_empty(new_paths)


def _make_job_metadata(job: Job, analysis: Analysis, plan: Plan) -> JobMetadata:
    return JobMetadata(
        identity=uuid.uuid4().hex,
        version=__version__,
        command=job.command,
        data_file=job.data_file,
        runs=job.settings.runs,
        chains=plan.chains,
        swap_interval=plan.swap_interval,
        warmup=plan.warmup,
        moves=list(plan.moves),
        rooted=analysis.time is not None,
        layers=list(plan.branch_attributes),
        bridges=plan.bridge_count,
        notices=list(analysis.alignment.notices),
        engine=analysis.engine or "dense",
    )


def _remove_if_empty(paths: Sequence[Path]) -> None:
    """Remove the empty ones among `paths`: the log and the directories that were created only for the lock."""
    with suppress(OSError):
        for path in paths:
            if path.is_dir():
                path.rmdir()
            elif not path.stat().st_size:
                path.unlink()
