"""Choose between the dense and the sparse likelihood engine, which have the same posterior."""

from dataclasses import replace

from mcmcmc.spec.analysis import Analysis

_MIN_SPARSE_TAXON_COUNT = 50
_MAX_SPARSE_DIVERGENCE = 0.01
"""The largest proportion of cells that may differ from their column's commonest state."""
_DENSE_CELL_BYTES = 16
"""The dense engine's memory for each taxon, site pattern and rate category, in one chain."""


def _find_sparse_obstacle(analysis: Analysis) -> str | None:
    """Return a phrase for what the sparse engine cannot do in `analysis`, or None."""
    partitions = analysis.partitions
    obstacles = {
        "an unrooted tree": analysis.time is None,
        "a marginal likelihood": analysis.evidence,
        "data or models other than nucleotides": any(item.patterns.alphabet.name != "dna" for item in partitions),
        "an ascertainment correction": any(partition.excluded for partition in partitions),
        "heated chains": analysis.heat is not None or (analysis.chain_count or 1) > 1,
    }
    return next((phrase for phrase, is_present in obstacles.items() if is_present), None)


def _has_sparse_data(analysis: Analysis) -> bool:
    """Return whether `analysis` has many nucleotide sequences that are nearly identical."""
    taxon_count, all_patterns = len(analysis.alignment.taxa), [item.patterns for item in analysis.partitions]
    if taxon_count < _MIN_SPARSE_TAXON_COUNT or any(patterns.alphabet.name != "dna" for patterns in all_patterns):
        return False
    site_count = sum(int(patterns.weights.sum()) for patterns in all_patterns)
    cell_count = sum(patterns.differences.count_substitutions(4)[0] for patterns in all_patterns)
    return cell_count < _MAX_SPARSE_DIVERGENCE * taxon_count * site_count


def choose_engine(analysis: Analysis, notices: list[str]) -> Analysis:
    """Return `analysis` with its engine set. Add to `notices` if the sparse engine is suitable but cannot be used."""
    if analysis.engine == "dense" or not (analysis.engine or (analysis.time and _has_sparse_data(analysis))):
        return replace(analysis, engine="dense")
    if not (obstacle := _find_sparse_obstacle(analysis)):
        return replace(analysis, engine="sparse")
    cell_count = sum(len(item.patterns.weights) * item.model.category_count for item in analysis.partitions)
    megabytes = _DENSE_CELL_BYTES * len(analysis.alignment.taxa) * cell_count / 1e6
    notices.append(
        f"the sparse engine does not support {obstacle}, so this analysis uses the dense engine. That needs about "
        f"{megabytes:,.0f} MB a chain, and on hundreds of nearly identical sequences it is tens of times slower."
    )
    return replace(analysis, engine="dense")
