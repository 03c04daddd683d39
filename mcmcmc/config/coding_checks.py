"""Checks of ascertainment correction: whether it is missing, or differs from that of MrBayes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mcmcmc.characters.sparse_matrix import count_cells
from mcmcmc.config.settings import Settings
from mcmcmc.errors import InputError
from mcmcmc.spec.analysis import Analysis, Partition

_MIN_SITE_COUNT = 50
_MAX_SAMPLED_SITES = 20_000
_MAX_CONSTANT_FRACTION = 0.02
_MIN_BIALLELIC_FRACTION = 0.85
_MIN_EXPECTED_TO_OBSERVED_RATIO = 10


def check_ascertainment(analysis: Analysis, settings: Settings, has_mrbayes_block: bool) -> Analysis:
    """Reject alignments of only variable sites, unless `settings` correct for the ascertainment or accept it.

    Return `analysis`, with notices if it `has_mrbayes_block` and models its characters differently from MrBayes.
    """
    if not (analysis.prior_only or "variable-sites" in settings.accept):
        for partitions in _find_uncorrected_groups(analysis):
            _require_constant_sites(partitions, len(analysis.partitions))
    notices = (*analysis.alignment.notices, *(_list_mrbayes_differences(analysis) if has_mrbayes_block else ()))
    return replace(analysis, alignment=replace(analysis.alignment, notices=notices))


def _list_mrbayes_differences(analysis: Analysis) -> Iterator[str]:
    """Yield a notice for each way in which `analysis` models its characters differently from MrBayes."""
    if any(partition.excluded and not partition.excluded.masks.all() for partition in analysis.partitions):
        yield (
            "each character is conditioned on the taxa that are scored for it. MrBayes conditions as if no cell were "
            'missing, which biases branch lengths. To reproduce MrBayes, set coding_taxa = "all" in a --config file.'
        )
    if any(partition.model.class_state_counts for partition in analysis.partitions):
        yield (
            "a character may have more states than it shows. MrBayes counts only up to its highest symbol, "
            'which can lengthen the tree. For that, set state_counts = "character" in a --config file.'
        )


def _find_uncorrected_groups(analysis: Analysis) -> Iterator[list[Partition]]:
    """Yield the uncorrected partitions of each sequence type as one group, and then each contiguous one alone.

    A non-contiguous partition is not checked alone, since a scheme may have grouped the sites by rate.
    """
    for data_type in ("protein",) if analysis.alignment.constant_sites else ("dna", "protein"):
        partitions = [
            partition
            for partition in analysis.partitions
            if partition.patterns.alphabet.name == data_type and not partition.excluded
        ]
        if partitions:
            yield partitions
        for partition in partitions if len(partitions) > 1 else ():
            if partition.columns is not None and np.ptp(partition.columns) + 1 == partition.columns.size:
                yield [partition]


def _count_states(partitions: Sequence[Partition]) -> np.ndarray:
    """Return taxon counts [site, state] at evenly spaced sites of `partitions` with two or more scored taxa.

    A site that may vary only in its ambiguous cells, such as heterozygotes, is omitted.
    """
    stride = 1 + sum(int(partition.patterns.weights.sum()) for partition in partitions) // _MAX_SAMPLED_SITES
    tables = []
    for partition in partitions:
        patterns, alphabet = partition.patterns, partition.patterns.alphabet
        matrix = patterns.matrix[:, np.repeat(np.arange(len(patterns.weights)), patterns.weights)[::stride]]
        is_ambiguous_code = alphabet.is_known & (alphabet.state_sets.sum(axis=1) > 1)
        counts = count_cells(matrix, np.column_stack([alphabet.is_state_code, is_ambiguous_code]))
        counts, has_ambiguity = counts[:, :-1], counts[:, -1] > 0
        tables.append(counts[~has_ambiguity | ((counts > 0).sum(axis=1) > 1)])
    table = np.vstack(tables)
    return np.asarray(table[table.sum(axis=1) > 1])


def _is_variable_only(state_counts: np.ndarray) -> bool:
    """Return whether `state_counts` [site, state] has almost no constant sites although it is far from saturated.

    Saturated sites have many states, and many taxa that differ from the majority state. Either of two criteria rules
    out saturation. Nearly all sites are biallelic; or the numbers f1 and f2 of sites at which one and two taxa differ
    imply far more constant sites than are observed, by the lower bound f1 ** 2 / (2 * f2) of Chao (1984).
    """
    site_count = len(state_counts)
    minority_counts = state_counts.sum(axis=1) - state_counts.max(axis=1, initial=0)
    constant_count, singleton_count, doubleton_count = np.bincount(minority_counts, minlength=3)[:3]
    if site_count < _MIN_SITE_COUNT or constant_count > _MAX_CONSTANT_FRACTION * site_count:
        return False
    # Data recoded to two states are biallelic even when saturated.
    has_many_states = state_counts.any(axis=0).sum() > 2
    is_biallelic = ((state_counts > 0).sum(axis=1) == 2).mean() >= _MIN_BIALLELIC_FRACTION
    expected_count = singleton_count**2 / (2 * (doubleton_count + 1))
    constant_count_bound = constant_count + 2 * math.sqrt(constant_count) + 2
    return bool(
        (has_many_states and is_biallelic) or expected_count > _MIN_EXPECTED_TO_OBSERVED_RATIO * constant_count_bound
    )


def _require_constant_sites(partitions: Sequence[Partition], partition_count: int) -> None:
    """Raise an `InputError` if the constant sites of `partitions` were almost certainly removed.

    `partition_count` is the number of partitions in the analysis.
    """
    state_counts = _count_states(partitions)
    if not _is_variable_only(state_counts):
        return
    constant_fraction = ((state_counts > 0).sum(axis=1) == 1).mean()
    subject = f"partition {partitions[0].name}" if len(partitions) == 1 < partition_count else "the alignment"
    remedies = "Add +ASC to the model"
    if partitions[0].patterns.alphabet.name == "dna":
        remedies = "Give the counts of the omitted sites with --constant-sites A,C,G,T, or add +ASC to the model"
    amount = f"only {constant_fraction:.1%}" if constant_fraction else "no"
    raise InputError(
        f"{subject} has {amount} constant sites, though its sites are not saturated, so it seems to contain variable "
        f"sites only. Branch lengths, rates and ages would be wrong. {remedies}. "
        "To analyze the data as they are, add --accept variable-sites."
    )
