"""Checks that a job has the same data, settings and sampler as the stored job that it would continue."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from mcmcmc import __version__
from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.names import format_name_list
from mcmcmc.config.differences import list_setting_changes
from mcmcmc.errors import InputError
from mcmcmc.run.job import Job
from mcmcmc.sampler.plan import Plan, make_plan
from mcmcmc.spec.analysis import Analysis
from mcmcmc.store.reader import Store, open_store


def adopt_stored_choices(job: Job) -> Analysis:
    """Return the analysis of `job`, with the engine and the number of chains of a stored run, unless it sets them."""
    analysis = job.analysis
    if not job.overwrite:
        # A missing or damaged store is handled when the output directory is opened.
        with suppress(InputError, OSError), open_store(job.output_directory) as store:
            stored = analysis if job.settings.engine else replace(analysis, engine=store.origin.engine)
            if analysis.chain_count or analysis.evidence or store.origin.chains == make_plan(stored).chains:
                return stored
            return replace(stored, chain_count=store.origin.chains)
    return analysis


def require_same_analysis(store: Store, job: Job, plan: Plan) -> None:
    """Raise InputError, naming the differences, unless `job` with `plan` can continue the samples in `store`."""
    if reasons := [correction.reason for correction in store.corrections]:
        raise InputError(
            f"this run cannot be continued: it was sampled by mcmcmc {store.origin.version}, in which "
            f"{'; and '.join(reasons)}. New samples would come from a different posterior. Choose another -o, "
            "or replace it with --overwrite. It can still be summarized, reported and exported.",
            job.output_directory,
        )
    changes = _list_data_differences(store.alignment, job.alignment)
    changes += list_setting_changes(store.settings, job.settings)
    if job.settings.engine and job.analysis.engine != store.origin.engine:
        changes.append(f"engine was {store.origin.engine}, and is now {job.settings.engine}")
    if changes:
        raise InputError(
            f"this directory contains a different analysis, and was not changed: {'; '.join(changes)}. "
            "To continue it, repeat its data and options. Otherwise choose another -o, or replace it with --overwrite.",
            job.output_directory,
        )
    metadata = store.origin
    if (metadata.chains, store.columns) != (plan.chains, plan.columns):
        raise InputError(
            f"this run was started by mcmcmc {metadata.version}, whose sampler differs from that of {__version__}. "
            "Continue it with that version. This version can still summarize, report and export it.",
            job.output_directory,
        )


def _list_data_differences(stored: Alignment, current: Alignment) -> list[str]:
    """Describe how the `current` alignment differs from the `stored` one. The list is empty if they are equal."""
    if stored.taxa != current.taxa:
        removed_taxa, added_taxa = set(stored.taxa) - set(current.taxa), set(current.taxa) - set(stored.taxa)
        changes = [
            f"the data {verb} {format_name_list(sorted(names))}"
            for verb, names in (("lack", removed_taxa), ("gained", added_taxa))
            if names
        ]
        return changes or ["the data have the taxa in a different order"]
    if stored.site_count != current.site_count:
        return [f"the data had {stored.site_count:,} sites and now have {current.site_count:,}"]
    if stored.data_type != current.data_type:
        return [f"the data were {stored.data_type} and are now {current.data_type}"]
    if stored.segments != current.segments:
        return ["the data differ in their symbols, or in the data types of their sites"]
    change_count, first_location = 0, ""
    for taxon, stored_row, row in zip(stored.taxa, stored.matrix, current.matrix, strict=True):
        if len(sites := np.flatnonzero(stored_row != row)):
            change_count, first_location = (
                change_count + len(sites),
                first_location or f"site {sites[0] + 1} of {taxon}",
            )
    return [f"the data differ in {change_count:,} of their cells, first at {first_location}"] if change_count else []
