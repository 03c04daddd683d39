"""`export`, `report` and `diagnose`: a run's samples in other formats, and diagnostics of other programs' runs."""

import logging
import re
from collections.abc import Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from mcmcmc.characters.names import quote_text, suggest_match
from mcmcmc.errors import InputError

if TYPE_CHECKING:
    from mcmcmc.report.diagnosis import Diagnosis

FilePath = str | PathLike[str]

EXPORT_FORMATS = ("mrbayes", "beast", "newick", "csv", "arviz")


def export(
    output: FilePath,
    format: str,
    to: FilePath,
    *,
    name: str | None = None,
    keep_burnin: bool = False,
    overwrite: bool = False,
) -> list[Path]:
    """Export the run in `output` to the directory `to` in one of `EXPORT_FORMATS`, and return the files' paths.

    File names begin with `name`, by default that of the data file. `keep_burnin` includes the burn-in samples, and
    `overwrite` allows existing files to be replaced.
    """
    from mcmcmc.export.destination import write_files
    from mcmcmc.export.sample_selection import SampleSelection
    from mcmcmc.postprocess.model_summary import ModelSummary
    from mcmcmc.postprocess.notices import collect_notices
    from mcmcmc.store.reader import open_store

    if format.lower() not in EXPORT_FORMATS:
        choices = ", ".join(EXPORT_FORMATS)
        raise InputError(
            f"the format {quote_text(format)} is none of {choices}.{suggest_match(format, EXPORT_FORMATS)}"
        )
    if name is not None and not re.fullmatch(r"[^/\\\0.][^/\\\0]{0,99}", name):
        raise InputError(f"the name {quote_text(name)} cannot begin a file's name. Give the directory with --to.")
    with open_store(output) as store:
        if not any(len(run.generations) for run in store.posterior.runs):
            raise InputError("the run has no samples yet. Continue it past its warm-up, then export it.", output)
        # The programs that read these files fail on spaces and punctuation in file names.
        stem = Path(store.provenance["data_file"].removesuffix(".gz")).stem
        name = name or re.sub(r"[^\w.-]+", "_", stem, flags=re.ASCII).strip("._-")[:100] or "samples"
        summary = ModelSummary.from_settings(store.posterior, store.settings, store.analysis)
        selection = SampleSelection(
            store.posterior, summary, name, store.provenance["identity"], store.status, keep_burnin
        )
        writers = import_module(f"mcmcmc.export.{format.lower()}").make_writers(selection)
        paths = write_files(Path(to), selection.identity, writers, overwrite)
        for notice in collect_notices(summary, store.notices):
            logging.getLogger("mcmcmc").warning("Notice: %s", notice)
        if selection.convergence_warning:
            logging.getLogger("mcmcmc").warning("Warning: %s", selection.convergence_warning)
        return paths


def report(output: FilePath, *, whole_data: bool = False) -> Path:
    """Write `report.html` for the run in `output`, which may still be running, and return its path.

    With `whole_data`, the predictive checks use all of a large alignment instead of a random subsample.
    """
    from mcmcmc.report.page import REPORT_FILE, write_report
    from mcmcmc.run.ownership import open_manifest
    from mcmcmc.store.reader import open_store

    with open_store(output) as store:
        try:
            was_running = store.status == "running"
            manifest = open_manifest(store.path.parent, store.origin.identity, [REPORT_FILE])
            manifest.require_replaceable([REPORT_FILE])
            with manifest.stage() as staging_directory:
                write_report(store, staging_directory, whole_data=whole_data)
            path = store.path.parent / REPORT_FILE
        except OSError as error:
            raise InputError(f"cannot write the report here: {error.strerror}.", store.path.parent) from None
    # If the job stopped meanwhile, this page may have replaced its final one.
    with open_store(output) as store:
        return report(output, whole_data=whole_data) if was_running and store.status != "running" else path


def diagnose(
    files: FilePath | Sequence[FilePath],
    output: FilePath,
    *,
    precision: float | None = None,
    stop_on: str | None = None,
    overwrite: bool = False,
) -> "Diagnosis":
    """Assess the convergence of the log and tree `files` of MrBayes, BEAST, RevBayes, ExaBayes or PhyloBayes.

    Results are written to the directory `output`. `precision` is the target standard error of split probabilities.
    With `stop_on="parameters"`, the status does not depend on the tree. `overwrite` allows earlier results to be
    replaced.
    """
    from mcmcmc.report.diagnosis import diagnose_logs

    paths = [Path(files)] if isinstance(files, str | PathLike) else [Path(file) for file in files]
    return diagnose_logs(paths, Path(output), precision, stop_on or "all", overwrite)
