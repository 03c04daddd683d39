"""`diagnose`: the verdict, result files and report for other programs' output."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mcmcmc.characters.names import quote_text
from mcmcmc.diagnostics.stopping_rule import DEFAULT_PRECISION
from mcmcmc.diagnostics.verdict import STOP_TARGETS, Verdict
from mcmcmc.errors import InputError, RunError
from mcmcmc.formats.logs.reader import ParsedLogs, read_logs
from mcmcmc.manifest import Manifest
from mcmcmc.postprocess.model_summary import ModelSummary
from mcmcmc.postprocess.results import RESULT_FILES, write_result_files
from mcmcmc.report.methods import describe_external_methods, format_count
from mcmcmc.report.page import REPORT_FILE, ReportMetadata, write_page
from mcmcmc.run.limits import MIN_TOLERANCE
from mcmcmc.store.records import STORE_FILE

SOURCES_FILE = "diagnosed.json"
"""Lists the input files. Results for the same paths can be replaced without --overwrite, as the files grow."""


@dataclass(frozen=True)
class Diagnosis:
    """`status` is `converged` or `not-converged`. `text` is what the command prints."""

    status: str
    verdict: Verdict
    report: Path
    text: str


def diagnose_logs(
    paths: Sequence[Path], directory: Path, precision: float | None, stop_on: str, overwrite: bool
) -> Diagnosis:
    """Assess the logs at `paths` against the split `precision`, and write the results to `directory`.

    `stop_on` selects the part of the verdict that decides the status. Results for other input files are
    replaced only with `overwrite`.
    """
    precision = DEFAULT_PRECISION if precision is None else precision
    if not MIN_TOLERANCE <= precision <= 0.5:
        raise InputError(f"--precision is {precision:g}, and must be from {MIN_TOLERANCE:g} to 0.5.")
    if stop_on not in STOP_TARGETS:
        raise InputError(f"--stop-on is {quote_text(stop_on)}, and must be {' or '.join(STOP_TARGETS)}.")
    sources = json.dumps({"files": sorted({os.path.realpath(path) for path in paths})}, indent=2) + "\n"
    manifest = _open_manifest(directory, paths, sources, overwrite)
    logs = read_logs(paths)
    summary = ModelSummary(logs.posterior, precision=precision, stop_on=stop_on, external_program=logs.program or "")
    status = "converged" if summary.verdict.is_target_met else "not-converged"
    metadata = _build_metadata(logs, summary, status)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        manifest.create()
    except OSError as error:
        raise InputError(f"cannot write the output here: {error.strerror}. Choose another -o.", directory) from None
    try:
        with manifest.stage() as staging_directory:
            overview = write_result_files(summary, staging_directory, status=status, notices=logs.notices)
            write_page(summary, metadata, staging_directory)
            (staging_directory / SOURCES_FILE).write_text(sources, encoding="utf-8")
            manifest.remove((*RESULT_FILES, REPORT_FILE))
    except OSError as error:
        raise RunError(f"Cannot write the results in {directory}: {error.strerror}.") from error
    report = directory / REPORT_FILE
    run_lines = [f"  Run {number}: {', '.join(files)}" for number, files in enumerate(logs.sources, 1)]
    introduction = "\n".join([f"Read {', '.join(metadata.facts)}.", *run_lines, *logs.notices])
    text = f"{introduction}\n\n{overview}\n\nThe report is {report}."
    return Diagnosis(status, summary.verdict, report, text.encode(errors="replace").decode())


def _open_manifest(directory: Path, paths: Sequence[Path], sources: str, overwrite: bool) -> Manifest:
    """The manifest of `directory`, once it is known to be safe to write there.

    Raises InputError if the results would replace one of the input `paths`, a file that mcmcmc did not write or,
    without `overwrite`, results whose SOURCES_FILE differs from `sources`.
    """
    if os.path.lexists(directory / STORE_FILE):
        raise InputError(
            "this directory contains a run of mcmcmc, whose results would be lost. Choose another -o.", directory
        )
    existing_paths = [
        directory / name for name in (*RESULT_FILES, REPORT_FILE, SOURCES_FILE) if os.path.lexists(directory / name)
    ]
    if input_paths := [path for path in existing_paths if os.path.realpath(path) in map(os.path.realpath, paths)]:
        raise InputError(
            "the results would replace this file, which is one of those given. Choose another -o.", input_paths[0]
        )
    try:
        is_repeat = (directory / SOURCES_FILE).read_bytes() == sources.encode()
    except OSError:
        is_repeat = False
    if existing_paths and not (is_repeat or overwrite):
        raise InputError(
            f"{existing_paths[0].name} is already here, and is not about these files. "
            "Choose another -o, or replace it with --overwrite.",
            directory,
        )
    manifest = Manifest(directory, "diagnose")
    # Releases without a manifest left only SOURCES_FILE as a sign of their results.
    if (directory / SOURCES_FILE) in existing_paths and not manifest.read_entries(SOURCES_FILE):
        manifest.unverified_names = [path.name for path in existing_paths]
    manifest.require_replaceable(path.name for path in existing_paths)
    return manifest


def _build_metadata(logs: ParsedLogs, summary: ModelSummary, status: str) -> ReportMetadata:
    """The report's title, facts and methods for the parsed `logs`."""
    posterior = logs.posterior
    facts = [
        format_count(len(posterior.runs), "run") + (f" of {logs.program}" if logs.program else ""),
        format_count(sum(len(run.values) for run in posterior.runs), "sample"),
        f"{len(posterior.taxa):,} taxa" if posterior.taxa else "no trees",
    ]
    return ReportMetadata(
        Path(logs.sources[0][0]).name + (" and others" if sum(map(len, logs.sources)) > 1 else ""),
        status,
        facts,
        describe_external_methods(logs.program, summary),
        sources=tuple(logs.sources),
        notices=tuple(logs.notices),
    )
