"""Each codon's posterior probability of positive selection, under models with several omega classes (NY98 and M3).

Given one MCMC sample, the probability of a class at a site is proportional to its weight times the site's likelihood
under it. The posterior probability is the total for the classes with omega above 1, averaged over the samples
(Huelsenbeck and Dyer 2004).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass

import numpy as np

from mcmcmc.diagnostics.series import FloatArray
from mcmcmc.postprocess.draws import get_parameter_values, subsample_draws
from mcmcmc.samples import Posterior
from mcmcmc.spec.analysis import Analysis, Partition
from mcmcmc.summary.tables import format_tsv

DRAW_COUNT = 400
_BATCH_COUNT = 20
_PROBABILITY_THRESHOLD, _MAX_LISTED_CODONS = 0.5, 30


@dataclass(frozen=True)
class CodonEstimate:
    """`codon` counts within the partition, and `site` is its first column in the data, both from 1.

    `error` is the Monte Carlo standard error of `probability`, and `omega` the posterior mean of the site's ratio.
    """

    partition: str
    codon: int
    site: int
    probability: float
    error: float
    omega: float


def estimate_positive_selection(
    analysis: Analysis, posterior: Posterior, burn_in: Sequence[int]
) -> list[CodonEstimate]:
    """Return an estimate for each codon, from about `DRAW_COUNT` evenly spaced samples after each run's `burn_in`.

    The result is empty if no partition has several omega classes, or if the data were ignored.
    """
    partitions = {
        index: partition for index, partition in enumerate(analysis.partitions) if partition.model.has_site_table
    }
    if not partitions or analysis.prior_only:
        return []
    from mcmcmc.sampler.evaluate import LikelihoodEvaluator

    evaluate = LikelihoodEvaluator(analysis)
    draws: dict[int, list[FloatArray]] = {index: [] for index in partitions}
    for values, parents, lengths in subsample_draws(analysis, posterior, burn_in, DRAW_COUNT):
        log_likelihoods = evaluate(values, parents, lengths)
        for index, partition in partitions.items():
            draws[index].append(_compute_conditional_estimates(partition, values, log_likelihoods[index]))
    return [
        codon
        for index, partition in partitions.items()
        for codon in _summarize_codons(partition, np.array(draws[index]))
    ]


def _compute_conditional_estimates(
    partition: Partition, values: Mapping[str, float], log_likelihoods: FloatArray
) -> FloatArray:
    """Return P(omega > 1) and the mean omega given one sample's `values`, as [statistic, pattern].

    `log_likelihoods` is [class, pattern], and includes the class weights. A last pattern is added for codons without
    data.
    """
    selection = partition.model.selection
    assert selection and partition.model.class_weights
    omegas = np.concatenate([get_parameter_values(omega, values) for omega in selection.omegas])
    class_weights = np.column_stack(
        [
            np.exp(log_likelihoods - log_likelihoods.max(axis=0)),
            get_parameter_values(partition.model.class_weights, values),
        ]
    )
    return np.asarray(np.array([omegas > 1, omegas]) @ (class_weights / class_weights.sum(axis=0)))


def _summarize_codons(partition: Partition, draws: FloatArray) -> Iterator[CodonEstimate]:
    """Yield each codon's means of `draws`, [draw, statistic, pattern]. Errors are by batch means."""
    assert partition.columns is not None and partition.patterns.pattern_by_site is not None
    batch_means = np.array([batch.mean(axis=0) for batch in np.array_split(draws[:, 0], min(_BATCH_COUNT, len(draws)))])
    errors = (
        batch_means.std(axis=0) / np.sqrt(len(batch_means) - 1) if len(batch_means) > 1 else batch_means[0] * np.nan
    )
    probabilities, omegas = draws.mean(axis=0)
    table = np.array([probabilities, errors, omegas]).T[partition.patterns.pattern_by_site].tolist()
    for number, (site, row) in enumerate(zip(partition.columns[:, 0].tolist(), table, strict=True), 1):
        yield CodonEstimate(partition.name, number, site + 1, *row)


def list_positively_selected(codons: Sequence[CodonEstimate]) -> list[CodonEstimate]:
    """Return the `codons` whose probability is above `_PROBABILITY_THRESHOLD`, most probable first."""
    return sorted(
        (codon for codon in codons if codon.probability > _PROBABILITY_THRESHOLD), key=lambda codon: -codon.probability
    )


def format_selection(codons: Sequence[CodonEstimate]) -> str:
    """Return the positively selected `codons` as text for a terminal."""
    selected = list_positively_selected(codons)
    lines = [
        f"Positive selection: {len(selected):,} of {len(codons):,} codons "
        f"have a probability above {_PROBABILITY_THRESHOLD}."
    ]
    is_partitioned = len({codon.partition for codon in codons}) > 1
    lines += [
        f"  {f'{estimate.partition}, ' * is_partitioned}codon {estimate.codon:,} (site {estimate.site:,}): "
        f"{estimate.probability:.3f} ({estimate.error:.3f}), mean omega {estimate.omega:.3g}"
        for estimate in selected[:_MAX_LISTED_CODONS]
    ]
    return "\n".join(lines + ["  ..."] * (len(selected) > _MAX_LISTED_CODONS)) if codons else ""


def format_selection_tsv(codons: Sequence[CodonEstimate]) -> str:
    """Return the content of selection.tsv."""
    return format_tsv(list(asdict(codons[0])), [astuple(codon) for codon in codons], ".4g")
