"""Read-only checks of what an output directory already contains, made before a job writes to it."""

import os

from mcmcmc.errors import InputError
from mcmcmc.files import require_not_input
from mcmcmc.manifest import ForeignFileError, Manifest
from mcmcmc.postprocess.evidence.results import MarginalLikelihood
from mcmcmc.postprocess.results import SUMMARY_FILE
from mcmcmc.run.job import SETTINGS_FILE, Job, Outcome
from mcmcmc.run.ownership import (
    COMMON_RESULTS,
    REPORT_FILE,
    has_log_header,
    is_foreign_log,
    is_redirected_log,
    is_store_file,
    list_all_result_names,
    list_result_names,
    list_segments,
    open_manifest,
)
from mcmcmc.run.resume_checks import require_same_analysis
from mcmcmc.run.schedule import Schedule
from mcmcmc.run.status import count_samples_per_run, read_status
from mcmcmc.sampler.plan import Plan
from mcmcmc.store.lock import LOG_FILE
from mcmcmc.store.reader import Store, open_store
from mcmcmc.store.records import STORE_FILE


def is_new_run(job: Job) -> bool:
    """Return whether `job` starts a new run instead of resuming a stored one."""
    return job.overwrite or not (job.output_directory / STORE_FILE).exists()


def check_existing_files(job: Job) -> Manifest:
    """Raise InputError if `job` would replace an input or a foreign file. Return the existing run's manifest."""
    directory, result_names = job.output_directory, list_result_names(job.analysis)
    if not directory.is_dir():
        return Manifest(directory, "")
    store_paths = [path for path in (directory / STORE_FILE, *list_segments(directory)) if os.path.lexists(path)]
    is_new = is_new_run(job)
    written_names = (*[SETTINGS_FILE] * is_new, *result_names)
    for name in (*written_names, LOG_FILE):
        require_not_input(directory / name, job.input_paths)
    for path in store_paths:
        if not is_store_file(path):
            raise ForeignFileError(path)
    if is_new and is_foreign_log(directory) and not is_redirected_log(directory):
        raise ForeignFileError(directory / LOG_FILE)

    try:
        with open_store(directory) as store:
            manifest = open_manifest(directory, store.origin.identity, result_names)
            if is_new and manifest.unverified_names:
                manifest.unverified_names = (*list_result_names(store.analysis), SETTINGS_FILE)
    except InputError:
        # The store is missing or damaged.
        manifest = Manifest(directory, "")
        if has_log_header(directory) and not manifest.read_entries(STORE_FILE):
            manifest.unverified_names = (*COMMON_RESULTS, SETTINGS_FILE)
    removed_names = [
        name for name in list_all_result_names() if manifest.get_owner(name) or manifest.is_unverified(name)
    ]
    manifest.require_replaceable(dict.fromkeys([*written_names, *removed_names]), job.input_paths)
    existing_names = [*removed_names, *(path.name for path in store_paths)]
    existing_names += [SETTINGS_FILE] * (directory / SETTINGS_FILE).exists()
    if is_new and existing_names and not job.overwrite:
        raise InputError(
            f"{existing_names[0]} already exists, but there is no {STORE_FILE} to resume from. "
            "Choose another -o, or replace it with --overwrite.",
            directory,
        )
    return manifest


def find_finished_outcome(job: Job, plan: Plan) -> Outcome | None:
    """Return the outcome of the stored run if `job` has nothing to sample or write, and otherwise None.

    Raises InputError if the store is damaged or belongs to a different analysis.
    """
    directory = job.output_directory
    if not is_store_file(directory / STORE_FILE):
        return None
    with open_store(directory) as store:
        require_same_analysis(store, job, plan)
        store.verify_samples()
        store.read_checkpoint()
        schedule = Schedule(store.origin, job.settings, len(store.taxa))
        required_names = (
            COMMON_RESULTS if count_samples_per_run(store.origin, store.progress) else (SUMMARY_FILE, REPORT_FILE)
        )
        is_written = not list_segments(directory) and all((directory / name).exists() for name in required_names)
        if not (is_written and schedule.has_final_status(store.progress)) or has_outdated_results(store, job):
            return None
        summary = f"{read_status(directory).text}\n\nThe job has already finished. Results are in {directory}."
        return Outcome.from_status(store.progress.status, job.settings.auto_stop, has_estimates(store), summary)


def has_outdated_results(store: Store, job: Job) -> bool:
    """Return whether `job` changes a setting that affects the results written from `store`.

    A new tolerance does not count if the run has converged: it meets a looser one, and resumes for a tighter one.
    """
    stored, current = store.settings, job.settings
    has_new_thresholds = stored.tolerance != current.tolerance and store.progress.status != "converged"
    return (stored.outgroup, stored.stop_on) != (current.outgroup, current.stop_on) or has_new_thresholds


def has_estimates(store: Store) -> bool:
    """Return whether `store` has a posterior sample or, for `evidence`, a marginal likelihood estimate."""
    if target_error := store.settings.error:
        return MarginalLikelihood(store.log_ratios, target_error, store.progress.status).estimate is not None
    return count_samples_per_run(store.origin, store.progress) > 0
