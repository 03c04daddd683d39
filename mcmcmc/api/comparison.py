"""`compare`: Bayes factors between results of `evidence`, and differences between the posteriors of `run`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path

from mcmcmc.characters.names import format_name_list, quote_text
from mcmcmc.errors import InputError
from mcmcmc.postprocess.bayes_factors import (
    MarginalEstimate,
    compute_bayes_factors,
    hash_analyzed_data,
    normalize_taxon_name,
)
from mcmcmc.postprocess.differences import compute_contrasts, select_significant
from mcmcmc.postprocess.evidence.results import MarginalLikelihood
from mcmcmc.report.comparison import Comparison
from mcmcmc.store.reader import Store, open_store
from mcmcmc.summary.summary import Summary

_MIN_SAMPLE_COUNT = 100


def compare(
    outputs: Sequence[str | PathLike[str]], *, page: str | PathLike[str] | None = None, overwrite: bool = False
) -> Comparison:
    """Compare two or more output directories `outputs`, without modifying them.

    The tables and the figure are saved in the HTML file `page`, which may already exist only if `overwrite` is set.
    """
    if isinstance(outputs, str | PathLike) or len(outputs) < 2:
        raise InputError("give two or more output directories to compare.")
    page_path = None if page is None else _validate_page_path(Path(page), overwrite)
    with ExitStack() as stack:
        stores: dict[str, Store] = {}
        for output in outputs:
            store = stack.enter_context(open_store(output))
            if duplicate_name := next(
                (
                    name
                    for name, earlier_store in stores.items()
                    if earlier_store.origin.identity == store.origin.identity
                ),
                "",
            ):
                raise InputError(f"this is the same job as {duplicate_name}. Give each one once.", output)
            stores[str(Path(output))] = store
        evidence_names = [name for name, store in stores.items() if store.origin.bridges]
        if evidence_names and len(evidence_names) < len(stores):
            raise InputError(
                "this is the output of `run`, "
                f"and {evidence_names[0]} is that of `evidence`. Give outputs of one kind: "
                "a Bayes factor needs `mcmcmc evidence` for each model.",
                next(name for name in stores if name not in evidence_names),
            )
        comparison = _compare_evidence(stores) if evidence_names else _compare_posteriors(stores)
        corrections = [f"{name}: {change.notice}" for name, store in stores.items() for change in store.corrections]
        comparison = replace(comparison, notes=(*corrections, *comparison.notes))
    if page_path:
        try:
            comparison.write_page(page_path)
        except OSError as error:
            raise InputError(f"the page cannot be written: {error.strerror}.", page_path) from None
    return comparison


def _validate_page_path(path: Path, overwrite: bool) -> Path:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError("the figure is saved in a web page. Give a name such as comparison.html.", path)
    if path.exists() and not overwrite:
        raise InputError("this file exists. Give another name, or --overwrite to replace it.", path)
    return path


def _compare_evidence(stores: Mapping[str, Store]) -> Comparison:
    if mismatch_name := _find_data_mismatch(stores):
        first_name = next(iter(stores))
        sizes = [_describe_data_size(stores[name]) for name in (mismatch_name, first_name)]
        detail = " against ".join(sizes) if len(set(sizes)) > 1 else f"both {sizes[0]}, but not the same"
        raise InputError(
            f"its data are not those of {first_name} ({detail}), "
            "so there is no Bayes factor. Use one alignment, with the "
            "same taxa and sites excluded. +ASC excludes constant sites, and +NT2AA translates the data.",
            mismatch_name,
        )
    notes = [
        f"{name} has not converged, so the standard error of its estimate may be too small."
        for name, store in stores.items()
        if store.status != "converged"
    ]
    factors = compute_bayes_factors([_read_marginal_likelihood(name, store) for name, store in stores.items()])
    return Comparison(tuple(stores), tuple(notes), tuple(factors))


def _find_data_mismatch(stores: Mapping[str, Store]) -> str | None:
    """Return the name of the first of `stores` whose analyzed data differ from those of the first store, or None."""
    first_hash, *other_hashes = (hash_analyzed_data(store.analysis) for store in stores.values())
    return next(
        (name for name, data_hash in zip(list(stores)[1:], other_hashes, strict=True) if data_hash != first_hash), None
    )


def _describe_data_size(store: Store) -> str:
    site_count = sum(partition.columns.size for partition in store.analysis.partitions if partition.columns is not None)
    return f"{len(store.taxa):,} taxa and {site_count:,} sites"


def _read_marginal_likelihood(name: str, store: Store) -> MarginalEstimate:
    estimate = MarginalLikelihood(store.log_ratios, store.settings.tolerance, store.status, store.analysis).estimate
    if not estimate:
        raise InputError("it has no estimate yet. Run `evidence` for longer.", name)
    settings = store.settings
    descriptions = [
        settings.model_text,
        *([settings.time.tree_prior, f"{settings.time.clock} clock"] if settings.time else []),
    ]
    descriptions += [f"with {format_name_list(list(settings.constraints))}"] * bool(settings.constraints)
    return MarginalEstimate(name, ", ".join(descriptions), estimate.value, estimate.error)


def _compare_posteriors(stores: Mapping[str, Store]) -> Comparison:
    (first_name, first_store), *_ = stores.items()
    for name, store in stores.items():
        if unshared_taxa := set(map(normalize_taxon_name, store.taxa)) ^ set(
            map(normalize_taxon_name, first_store.taxa)
        ):
            cause = f"only one of them has {quote_text(min(unshared_taxa))}"
            raise InputError(f"its taxa are not those of {first_name}: {cause}. Compare runs of the same taxa.", name)
    notes, ignored_columns = [], {"log_prior"}
    is_rooted = all(store.posterior.rooted for store in stores.values())
    if not is_rooted and any(store.posterior.rooted for store in stores.values()):
        notes.append("The time trees are compared without their roots, and tree lengths not at all.")
        ignored_columns.add("tree_length")
    if mismatch_name := _find_data_mismatch(stores):
        notes.append(f"{first_name} and {mismatch_name} analyze different data.")
    if mismatch_name or any(store.analysis.prior_only for store in stores.values()):
        ignored_columns.add("log_likelihood")
    summaries = {}
    for name, store in stores.items():
        summary = summaries[name] = Summary(replace(store.posterior, rooted=is_rooted), None, store.settings.precision)
        if summary.retained_count < _MIN_SAMPLE_COUNT:
            cause = (
                f"it has {summary.retained_count} samples after the burn-in, and a comparison needs {_MIN_SAMPLE_COUNT}"
            )
            raise InputError(f"{cause}. Run it for longer.", name)
        if not summary.verdict.converged:
            notes.append(f"{name} has not converged, so its Monte Carlo errors may be too small.")
    contrasts = compute_contrasts(summaries, ignored_columns)
    return Comparison(
        tuple(stores), tuple(notes), tested=tuple(contrasts), differences=tuple(select_significant(contrasts))
    )
