"""Posterior predictive checks: whether the data resemble data simulated under the fitted model.

Each replicate is simulated from one posterior sample and has the same missing cells as the data. A partly ambiguous
cell counts as missing in both. Large alignments are checked on a random subsample of taxa and sites, which reduces
power but adds no bias.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.sparse_matrix import SparseMatrix
from mcmcmc.config.model_string import ParsedModel, parse_model
from mcmcmc.config.settings import Settings
from mcmcmc.diagnostics.series import FloatArray, is_constant
from mcmcmc.formats.newick.tree import Tree
from mcmcmc.postprocess.draws import Draw, subsample_draws
from mcmcmc.simulation.replicates import (
    AscertainmentError,
    fix_model_parameters,
    is_observable,
    prune_tree,
    simulate_replicate,
)
from mcmcmc.spec.analysis import Analysis, Partition
from mcmcmc.summary.summary import Summary

REPLICATE_COUNT = 100
MULTINOMIAL, DIVERSITY = "Multinomial likelihood", "Site diversity"
COMPOSITION, FREQUENCIES = "Compositional homogeneity", "Overall composition"
_ONE_SIDED_STATISTICS = (COMPOSITION, FREQUENCIES)
MAX_TAXA, MAX_SITES = 50, 2000
TIME_LIMIT_REASON = "Skipped to save time"
_MAX_ASCERTAINMENT_TAXA = 300
_MAX_SPARSE_TAXA = 500
"""Replicates are dense, so even `whole_data` subsamples the genomes of an alignment that is stored as differences."""
_TIME_BUDGET_SECONDS = 3.0
_MIN_FAILING_Z_SCORE, _SIGNIFICANCE_LEVEL = 3.0, 0.05


@dataclass(frozen=True, eq=False)
class PredictiveCheck:
    """One `statistic`: its `observed` value in the data, and its values in the simulated `replicates`.

    `failing_taxa` are the taxa that fail the test of composition individually, worst first.
    """

    statistic: str
    observed: float
    replicates: FloatArray
    failing_taxa: tuple[str, ...] = ()

    @property
    def z_score(self) -> float:
        """The observed value's distance from the replicates' mean, in standard deviations. NaN if all are equal."""
        with np.errstate(divide="ignore", invalid="ignore"):
            is_same = is_constant(np.append(self.replicates, self.observed))
            return math.nan if is_same else float((self.observed - self.replicates.mean()) / self.replicates.std())

    @property
    def tail_count(self) -> int:
        """The number of replicates at least as extreme as the data, in the upper tail or else the smaller tail."""
        higher_count, lower_count = (
            int((self.replicates >= self.observed).sum()),
            int((self.replicates <= self.observed).sum()),
        )
        return higher_count if self.statistic in _ONE_SIDED_STATISTICS else min(higher_count, lower_count)

    @property
    def p_value(self) -> float:
        side_count = 1 if self.statistic in _ONE_SIDED_STATISTICS else 2
        return min(1.0, side_count * (self.tail_count + 1) / (len(self.replicates) + 1))

    @property
    def outcome(self) -> str:
        """`fails`, `doubtful`, `passes` or `cannot vary`. The diversity of variable binary characters cannot vary."""
        if math.isnan(self.z_score):
            return "cannot vary"
        if self.tail_count == 0 and abs(self.z_score) >= _MIN_FAILING_Z_SCORE:
            return "fails"
        return "doubtful" if self.p_value < _SIGNIFICANCE_LEVEL else "passes"


@dataclass(frozen=True)
class PartitionAdequacy:
    """One partition's `checks`, on `taxon_count` taxa and `site_count` of its `total_site_count` sites.

    If the partition was not checked, `skip_reason` says why.
    """

    partition: str
    total_site_count: int
    taxon_count: int = 0
    site_count: int = 0
    checks: tuple[PredictiveCheck, ...] = ()
    skip_reason: str = ""


def assess_model_adequacy(
    summary: Summary, analysis: Analysis, settings: Settings, whole_data: bool = False
) -> list[PartitionAdequacy]:
    """Return the predictive checks of each partition of `analysis`, from the samples of `summary`.

    Unless `whole_data`, large partitions are subsampled, and partitions are checked from the largest down while they
    fit in `_TIME_BUDGET_SECONDS`.
    """
    draws = list(subsample_draws(analysis, summary.posterior, summary.burn_in, REPLICATE_COUNT))
    # A few replicates would fail by chance, so a short run simulates several from each sample.
    draws = list(islice(cycle(draws), max(len(draws), REPLICATE_COUNT)))
    models = {
        name: parse_model(partition_settings.model or "")
        for name, partition_settings in settings.get_partitions().items()
    }
    results, seconds = {}, 0.0
    for index, partition in sorted(enumerate(analysis.partitions), key=lambda item: -_count_sites(item[1])):
        result = PartitionAdequacy(partition.name, _count_sites(partition))
        taxon_count, site_count = _choose_subsample_size(partition, whole_data)
        reason, partition_seconds = (
            _find_skip_reason(partition, whole_data),
            _estimate_partition_seconds(partition, taxon_count, site_count),
        )
        if not reason and not whole_data and seconds and seconds + partition_seconds > _TIME_BUDGET_SECONDS:
            reason = TIME_LIMIT_REASON
        if not reason:
            seconds += partition_seconds
            generator = np.random.default_rng([analysis.seed, index])
            try:
                model = _get_partition_model(partition, models)
                result = _check_partition(
                    result, partition, model, summary.taxa, draws, taxon_count, site_count, generator
                )
            except AscertainmentError:
                reason = "On the sampled trees, almost no simulated character meets the ascertainment condition"
        results[index] = replace(result, skip_reason=reason)
    return [results[index] for index in sorted(results)]


def estimate_adequacy_seconds(analysis: Analysis) -> float:
    """Return the approximate time that `assess_model_adequacy` takes for `analysis`, without `whole_data`."""
    costs = [
        _estimate_partition_seconds(partition, *_choose_subsample_size(partition, False))
        for partition in analysis.partitions
    ]
    return 0.0 if analysis.prior_only else min(sum(costs), max(_TIME_BUDGET_SECONDS, *costs))


class AlignmentStatistics(NamedTuple):
    """Goldman's (1993) unconstrained log likelihood, the mean number of states at a site, and [taxon, state] counts."""

    multinomial: float
    diversity: float
    state_counts: NDArray[np.intp]


def _renumber_states(cells: NDArray[np.unsignedinteger], state_count: int) -> NDArray[np.unsignedinteger]:
    """Return `cells` [taxon, site] with each site's `state_count` states numbered in order of first appearance."""
    has_state = np.array([cells == state for state in range(state_count)])
    first_taxa = np.where(has_state.any(axis=1), has_state.argmax(axis=1), len(cells))
    ranks = first_taxa.argsort(axis=0).argsort(axis=0).astype(cells.dtype)
    return np.where(cells < state_count, np.take_along_axis(ranks, np.minimum(cells, state_count - 1), axis=0), cells)


def compute_alignment_statistics(
    cells: NDArray[np.unsignedinteger], state_count: int, is_unlabeled: bool = False
) -> AlignmentStatistics:
    """Return the statistics of `cells`, [taxon, site], in which any code of `state_count` or more is missing.

    If `is_unlabeled`, patterns that differ only in the numbering of their states count as the same.
    """
    taxon_count, site_count = cells.shape
    if is_unlabeled:
        cells = _renumber_states(cells, state_count)
    columns = np.ascontiguousarray(cells.T).view(f"V{taxon_count * cells.itemsize}").ravel()
    pattern_counts = np.unique(columns, return_counts=True)[1]
    codes = np.minimum(cells, state_count).astype(np.intp)
    counts = np.bincount(
        (codes + (state_count + 1) * np.arange(taxon_count)[:, None]).ravel(), minlength=taxon_count * (state_count + 1)
    )
    is_observed = np.zeros((state_count + 1) * site_count, np.bool_)
    is_observed[codes * site_count + np.arange(site_count)] = True
    diversity = np.count_nonzero(is_observed[: state_count * site_count]) / site_count
    return AlignmentStatistics(
        float(pattern_counts @ np.log(pattern_counts / site_count)),
        float(diversity),
        counts.reshape(taxon_count, -1)[:, :state_count],
    )


def check_composition(counts: NDArray[np.intp], taxa: Sequence[str]) -> tuple[PredictiveCheck, PredictiveCheck]:
    """Return the chi-square checks of homogeneity among `taxa` and of the overall state frequencies.

    `counts` is [data set, taxon, state], with the observed data first. The expected overall counts are the mean of all
    the data sets, which treats the data and the replicates alike.
    """

    def compute_chi_square(observed: NDArray[np.intp], expected: FloatArray) -> FloatArray:
        return np.asarray(((observed - expected) ** 2 / np.where(expected > 0, expected, 1)).sum(axis=-1))

    totals = counts.sum(axis=1)
    by_taxon = compute_chi_square(counts, counts.sum(axis=2, keepdims=True) * totals[:, None] / max(1, totals[0].sum()))
    homogeneity = _make_check(COMPOSITION, by_taxon.sum(axis=1))
    if homogeneity.outcome == "fails":
        taxon_checks = {name: _make_check(COMPOSITION, values) for name, values in zip(taxa, by_taxon.T, strict=True)}
        # Outlying taxa shift the expected counts of all the others, which then fail too, but by less.
        excess = {
            name: check.observed - check.replicates.mean()
            for name, check in taxon_checks.items()
            if check.outcome == "fails"
        }
        failing_taxa = sorted(excess, key=lambda name: -excess[name])
        homogeneity = replace(homogeneity, failing_taxa=tuple(failing_taxa))
    return homogeneity, _make_check(FREQUENCIES, compute_chi_square(totals, totals.mean(axis=0)))


def _make_check(statistic: str, values: FloatArray) -> PredictiveCheck:
    """Return the check whose observed value is `values[0]`, and whose replicates are the other `values`."""
    return PredictiveCheck(statistic, float(values[0]), values[1:])


def _count_sites(partition: Partition) -> int:
    return int(partition.patterns.weights.sum())


def _choose_subsample_size(partition: Partition, whole_data: bool) -> tuple[int, int]:
    """Return the numbers of taxa and sites to check. Ascertainment depends on all taxa, so it keeps them all."""
    taxon_count, site_count = len(partition.patterns.matrix), _count_sites(partition)
    if whole_data:
        is_sparse = isinstance(partition.patterns.matrix, SparseMatrix) and not partition.excluded
        return min(taxon_count, _MAX_SPARSE_TAXA) if is_sparse else taxon_count, site_count
    max_taxon_count = MAX_TAXA // 2 if len(partition.patterns.alphabet.states) > 20 else MAX_TAXA
    return taxon_count if partition.excluded else min(taxon_count, max_taxon_count), min(site_count, MAX_SITES)


def _estimate_partition_seconds(partition: Partition, taxon_count: int, site_count: int) -> float:
    """Return the time from a cost model. A measured time would let the same samples give different reports."""
    state_count, model = len(partition.patterns.alphabet.states), partition.model
    site_count = 3 * MAX_SITES if partition.excluded else site_count
    matrix_count = model.class_count * (model.category_count + 1)
    branch_microseconds = (
        20 + state_count * (3 + site_count / 500) + site_count / 70 + matrix_count * state_count**2 / 150
    )
    return (
        REPLICATE_COUNT * (500 + model.class_count * state_count**2 / 5 + 2 * taxon_count * branch_microseconds) / 1e6
    )


def _find_skip_reason(partition: Partition, whole_data: bool) -> str:
    """Return why `partition` cannot be checked, or an empty string."""
    patterns = partition.patterns
    state_count = len(patterns.alphabet.states)
    if not any((row < state_count).any() for row in patterns.matrix):
        return "It has no unambiguous data"
    if patterns.alphabet.name == "standard" and state_count > 2 and not partition.model.class_state_counts:
        return (
            "Multistate characters are modeled with their observed number of states, "
            "and simulated ones would have fewer"
        )
    if partition.excluded and len(patterns.matrix) > _MAX_ASCERTAINMENT_TAXA and not whole_data:
        return TIME_LIMIT_REASON
    return ""


def _get_partition_model(partition: Partition, models: Mapping[str, ParsedModel]) -> ParsedModel:
    """Return the item of `models` for `partition`. Under Mk, its name has an added suffix in parentheses."""
    return models[partition.name if partition.name in models else partition.name.rpartition(" (")[0]]


def _check_partition(
    result: PartitionAdequacy,
    partition: Partition,
    model: ParsedModel,
    names: Sequence[str],
    draws: Sequence[Draw],
    taxon_count: int,
    site_count: int,
    generator: np.random.Generator,
) -> PartitionAdequacy:
    """Return `result` with the checks on a random `taxon_count` taxa and `site_count` sites of `partition`.

    One replicate is simulated from each of `draws`. `names` are the names of all the taxa.
    """
    patterns, alphabet, codings = partition.patterns, partition.patterns.alphabet, model.codings
    state_count, taxon_indices = len(alphabet.states), np.sort(generator.choice(len(names), taxon_count, replace=False))
    pattern_indices = np.searchsorted(
        patterns.weights.cumsum(), generator.choice(result.total_site_count, site_count, replace=False), "right"
    )
    cells = np.asarray(patterns.matrix[taxon_indices])[:, pattern_indices].astype(alphabet.code_dtype)
    cells[cells >= state_count] = alphabet.missing_code
    is_ordered = False if patterns.is_ordered is None else patterns.is_ordered[pattern_indices]
    if codings and not (cells := cells[:, is_observable(cells, alphabet, codings, is_ordered)]).size:
        raise AscertainmentError
    is_missing, statistics = cells >= state_count, [compute_alignment_statistics(cells, state_count, model.is_mk)]
    for values, parents, lengths in draws:
        tree = prune_tree(Tree(tuple(names), parents, lengths[partition.length_set].astype(np.float64)), taxon_indices)
        simulated = simulate_replicate(
            tree, fix_model_parameters(partition.model, values), is_missing, alphabet, codings, generator
        )
        statistics.append(compute_alignment_statistics(simulated, state_count, model.is_mk))
    multinomial, diversity, counts = map(np.array, zip(*statistics, strict=True))
    # Under Mk the state labels are arbitrary, so composition is undefined.
    composition = () if model.is_mk else check_composition(counts, [names[taxon] for taxon in taxon_indices])
    checks = _make_check(MULTINOMIAL, multinomial), _make_check(DIVERSITY, diversity), *composition
    return replace(result, taxon_count=taxon_count, site_count=cells.shape[1], checks=checks)
