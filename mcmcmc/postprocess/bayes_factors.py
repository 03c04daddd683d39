"""Bayes factors between analyses whose marginal likelihoods have been estimated."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcmcmc.spec.analysis import Analysis

_SUPPORT_CATEGORIES = ((5, "very strong"), (3, "strong"), (1, "positive"), (0, "barely worth a mention"))
"""The categories of Kass and Raftery (1995), by the lower bound of the natural log Bayes factor."""


@dataclass(frozen=True)
class MarginalEstimate:
    """The log marginal likelihood of the analysis called `name`, whose `model` is a description for display."""

    name: str
    model: str
    log_marginal_likelihood: float
    standard_error: float


@dataclass(frozen=True)
class BayesFactor(MarginalEstimate):
    """An analysis compared with the best one, so that `log_bayes_factor` is at most 0. `error` is its standard error.

    `probability` is the model's posterior probability if all those compared have equal priors. `support` is the
    strength of the evidence for the best analysis over this one.
    """

    log_bayes_factor: float
    error: float
    probability: float
    support: str


def compute_bayes_factors(marginals: Sequence[MarginalEstimate]) -> list[BayesFactor]:
    """Return the Bayes factors of `marginals`, best first. The estimates are independent, so their variances add."""
    ranked = sorted(marginals, key=lambda marginal: -marginal.log_marginal_likelihood)
    best, rows = ranked[0], []
    total = sum(math.exp(marginal.log_marginal_likelihood - best.log_marginal_likelihood) for marginal in ranked)
    for marginal in ranked:
        log_bayes_factor = marginal.log_marginal_likelihood - best.log_marginal_likelihood
        error = 0.0 if marginal is best else math.hypot(marginal.standard_error, best.standard_error)
        support = "" if marginal is best else _classify_support(-log_bayes_factor, error)
        rows.append(
            BayesFactor(
                **vars(marginal),
                log_bayes_factor=log_bayes_factor,
                error=error,
                probability=math.exp(log_bayes_factor) / total,
                support=support,
            )
        )
    return rows


def _classify_support(log_bayes_factor: float, error: float) -> str:
    """Return the category of `log_bayes_factor` minus twice its standard `error`."""
    return next(
        (category for lower_bound, category in _SUPPORT_CATEGORIES if log_bayes_factor - 2 * error > lower_bound),
        "within Monte Carlo error",
    )


def hash_analyzed_data(analysis: Analysis) -> bytes:
    """Return a hash of the observations whose probability `analysis` models, in any order of taxa and sites.

    Codons and doublets are hashed as their bases, but translated DNA as its amino acids. Empty sites are ignored.
    """
    alignment, site_keys = analysis.alignment, []
    for partition in analysis.partitions:
        assert partition.columns is not None
        is_translated = partition.patterns.alphabet.name == "protein"
        patterns = partition.patterns if is_translated else alignment.compress_sites(partition.columns.ravel())
        alphabet, keys = patterns.alphabet, np.zeros(len(patterns.weights), np.uint64)
        code_hashes = (
            np.array([_hash_text("".join(meaning)) for meaning in alphabet.meanings], np.uint64) * alphabet.is_known
        )
        for taxon, codes in zip(alignment.taxa, patterns.matrix, strict=True):
            keys += (code_hashes * np.uint64(_hash_text(normalize_taxon_name(taxon)) | 1))[codes]
        site_keys.append(np.repeat(keys, patterns.weights))
    constant_counts = np.trim_zeros(np.array(alignment.constant_sites, np.uint64), "b")
    return hashlib.sha256(np.sort(np.concatenate(site_keys)).tobytes() + constant_counts.tobytes()).digest()


def normalize_taxon_name(name: str) -> str:
    """Replace the spaces in `name` by underscores, since only some file formats allow spaces."""
    return name.replace(" ", "_")


def _hash_text(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
