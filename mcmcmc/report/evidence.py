"""The report of a job that estimates the marginal likelihood."""

from typing import TYPE_CHECKING, Any

from mcmcmc.postprocess.evidence.bridge_sampling import BURN_IN_FRACTION
from mcmcmc.postprocess.evidence.results import MarginalLikelihood
from mcmcmc.report.methods import describe_model, format_count

if TYPE_CHECKING:
    from mcmcmc.store.reader import Store


def build_evidence_context(store: "Store") -> dict[str, Any]:
    """The context of the template evidence.html for `store`."""
    metadata, settings = store.origin, store.settings
    result = MarginalLikelihood(store.log_ratios, settings.tolerance, store.status, store.analysis)
    estimate = result.estimate
    design = f"{format_count(metadata.runs, 'run')} of {format_count(metadata.bridges + 1, 'stepping stone')}"
    data = f"{len(store.taxa):,} taxa", format_count(store.alignment.site_count, "site")
    methods = [
        f"We estimated the marginal likelihood of an alignment of {' and '.join(data)} under the "
        f"{settings.model_text} model, by generalized stepping-stone sampling in mcmcmc {metadata.version}.",
        *describe_model(store),
        f"We performed {design} and {store.generation:,} generations (seed {settings.seed}), discarded the warm-up "
        f"and the first {BURN_IN_FRACTION:.0%} of the samples, and combined adjacent powers by Bennett's "
        "acceptance ratio.",
        f"Its logarithm was {estimate.value:.2f}, with a Monte Carlo standard error of {estimate.error:.2g}."
        if estimate
        else "",
        "CONVERGENCE WAS NOT ESTABLISHED." * (store.status != "converged"),
    ]
    return {
        "data_file": metadata.data_file,
        "facts": [*data, settings.model_text, design, format_count(store.generation, "generation")],
        "result": result,
        "notices": store.notices,
        "runs": list(zip(estimate.runs, (run["stones"] for run in store.statistics), strict=True)) if estimate else [],
        "methods": " ".join(filter(None, methods)),
        "command": metadata.command,
    }
