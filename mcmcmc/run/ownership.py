"""Identification of the files in an output directory that belong to its run.

Result files are identified by the manifest. The store and the log change while a job runs, so they are identified by
their content.
"""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from mcmcmc.errors import InputError
from mcmcmc.manifest import Manifest
from mcmcmc.models.tree_priors.catalogue import TREE_PRIOR_NAMES, get_tree_prior
from mcmcmc.postprocess.provisional import PROVISIONAL_TREE_FILE
from mcmcmc.postprocess.results import CONSENSUS_FILE, CURVE_FILE, PARAMETER_FILE, SELECTION_FILE, SUMMARY_FILE
from mcmcmc.run.job import SETTINGS_FILE
from mcmcmc.spec.analysis import Analysis
from mcmcmc.store.hdf5 import CheckedFile
from mcmcmc.store.lock import LOG_FILE
from mcmcmc.store.records import FORMAT, STORE_FILE, get_segment_path, list_segment_numbers

REPORT_FILE = "report.html"
COMMON_RESULTS = (REPORT_FILE, SUMMARY_FILE, PARAMETER_FILE, CONSENSUS_FILE)
_LOG_HEADER = re.compile(rb"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d mcmcmc \S+: ", re.MULTILINE)
_LOG_PREFIX_BYTES = 1 << 20


def list_all_result_names() -> tuple[str, ...]:
    """Return the result files that any job can write, in the order of removal, which is the reverse of writing."""
    return (*COMMON_RESULTS, *_list_curve_files(TREE_PRIOR_NAMES), SELECTION_FILE, PROVISIONAL_TREE_FILE)


def _list_curve_files(tree_priors: Collection[str]) -> list[str]:
    return sorted({CURVE_FILE.format(curve.name) for name in tree_priors if (curve := get_tree_prior(name).curve)})


def list_result_names(analysis: Analysis) -> tuple[str, ...]:
    """Return the names of the result files that a job of `analysis` writes."""
    curve_files = _list_curve_files([analysis.time.tree_prior.kind] if analysis.time else [])
    has_selection = not analysis.prior_only and any(partition.model.has_site_table for partition in analysis.partitions)
    return (*COMMON_RESULTS, *curve_files, *[SELECTION_FILE] * has_selection, PROVISIONAL_TREE_FILE)


def open_manifest(output_directory: Path, identity: str, result_names: Collection[str]) -> Manifest:
    """Return the manifest of the run with the ID `identity`.

    If the run was started by a release without a manifest, its `result_names` and settings file are unverified.
    """
    manifest = Manifest(output_directory, identity)
    if all(owner != identity for _, owner, _ in manifest.read_entries(STORE_FILE)):
        manifest.unverified_names = (*result_names, SETTINGS_FILE)
    return manifest


def list_segments(output_directory: Path) -> list[Path]:
    """Return the paths of the store's checkpoint segments in `output_directory`, oldest first."""
    store_path = output_directory / STORE_FILE
    return [get_segment_path(store_path, number) for number in list_segment_numbers(store_path)]


def has_log_header(output_directory: Path) -> bool:
    """Return whether the log in `output_directory` has the header line that every job writes."""
    path = output_directory / LOG_FILE
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as log:
                return bool(_LOG_HEADER.search(log.read(_LOG_PREFIX_BYTES)))
    return False


def is_foreign_log(output_directory: Path) -> bool:
    """Return whether another program's file has the log's name. An empty file, left by a killed job, does not count."""
    path = output_directory / LOG_FILE
    return path.exists() and not (path.is_file() and (not path.stat().st_size or has_log_header(output_directory)))


def is_redirected_log(output_directory: Path) -> bool:
    """Return whether this process's standard output or standard error is redirected to the log."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), (output_directory / LOG_FILE).stat()):
                return True
    return False


def is_store_file(path: Path) -> bool:
    """Return whether `path` is a store or one of its segments.

    An unreadable file counts as a damaged store if the log or the manifest shows that a job has run in its directory.
    """
    if not path.is_file():
        return False
    try:
        source = CheckedFile(path, "")
        with source.file:
            # Only the main file contains the alignment, so a copy of it is not mistaken for a segment.
            is_main, file_format = "data" in source.list_members("/"), source.read_attribute("format")
            return (
                isinstance(file_format, bytes)
                and file_format == FORMAT.encode()
                and is_main == (path.name == STORE_FILE)
            )
    except InputError:
        return has_log_header(path.parent) or bool(Manifest(path.parent, "").read_entries(STORE_FILE))
