"""Detection of a branch-length prior that conflicts with the data.

Independent exponential branch lengths imply a tree length that grows with the number of taxa, and a narrow prior on it.
With rate variation among sites, the likelihood barely resists: the tree becomes far too long, and the extra changes go
to a few fast sites (Brown et al. 2010; Rannala, Zhu and Yang 2012). The parsimony length depends on no prior, and so
serves as the reference.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alignment import Patterns
from mcmcmc.config.settings import DEFAULT_BRANCH_PRIOR
from mcmcmc.samples import get_length_set_name
from mcmcmc.spec.analysis import Analysis, Partition
from mcmcmc.summary.summary import Summary

_PRIOR_TAIL_PROBABILITY = 0.001
_MAX_SATURATION_RATIO, _USUAL_SATURATION_RATIO = 5, 3
"""Multiple hits seldom make a tree more than this many times its parsimony length. The lower ratio applies if the
posterior is far below the prior, which shows that the data resist it."""
_MAX_PRIOR_RATIO = 1.5
"""The factor by which a prior may change the tree length before it is reported."""


class ParsimonyLength(NamedTuple):
    """`change_count` changes in `site_count` sites, of whose cells the proportion `known_fraction` have data.

    For codons, `site_count` is in the sites to which branch lengths refer.
    """

    change_count: float
    site_count: float
    known_fraction: float


def iter_branch_prior_warnings(summary: Summary, analysis: Analysis) -> Iterator[str]:
    """Yield a warning, with the remedy, for each set of branch lengths that the prior of `analysis` distorts."""
    prior = analysis.branch_prior
    if analysis.time or analysis.prior_only or prior.family == "fixed" or str(prior) == DEFAULT_BRANCH_PRIOR:
        return
    run = summary.posterior.runs[0]
    parents = next(run.trees(len(run.generations) - 1)).parents[-1]
    shape, rate = (len(parents), *prior.arguments) if prior.family == "exponential" else prior.arguments[:2]
    medians = {parameter.name: parameter.median for parameter in summary.parameters}
    for length_set in range(analysis.length_set_count):
        column = f"tree_{get_length_set_name(length_set)}"
        partitions = [partition for partition in analysis.partitions if partition.length_set == length_set]
        parsimony = compute_parsimony_length(partitions, parents)
        direction = find_distortion(medians[column], parsimony, shape, rate)
        # Characters that were selected for being variable have more changes than the tree's length implies.
        if direction == "long" or (direction and not any(partition.excluded for partition in partitions)):
            yield (
                f"The branch-length prior {prior} conflicts with the data, and probably makes the tree too "
                f"{direction}. It expects a {column} of {shape / rate:.3g}, parsimony needs "
                f"{parsimony.change_count / parsimony.site_count:.3g} changes per site, and the posterior median is "
                f"{medians[column]:.3g}. Use the default prior, in a new output directory: "
                f"--branch-prior '{DEFAULT_BRANCH_PRIOR}'."
            )


def find_distortion(tree_length: float, parsimony: ParsimonyLength, shape: float, rate: float) -> str | None:
    """Return `long` or `short` if a gamma prior with `shape` and `rate` explains such a posterior `tree_length`."""
    from scipy.special import gammaincinv

    prior_low, prior_high = gammaincinv(shape, [_PRIOR_TAIL_PROBABILITY, 1 - _PRIOR_TAIL_PROBABILITY]) / rate
    min_length = parsimony.change_count / parsimony.site_count
    if max(prior_high, _MAX_PRIOR_RATIO * tree_length) < min_length:
        return "short"
    # Changes in missing cells are not counted. If the count is Poisson, a gamma prior adds its shape to the changes and
    # its rate to the sites.
    observed_site_count = parsimony.site_count * parsimony.known_fraction
    data_length = (parsimony.change_count + 1) / observed_site_count
    length_with_prior = (parsimony.change_count + shape) / (observed_site_count + rate)
    is_inflated = (
        min(tree_length, length_with_prior) > _MAX_PRIOR_RATIO * data_length
        or tree_length > (_USUAL_SATURATION_RATIO if tree_length < prior_low else _MAX_SATURATION_RATIO) * data_length
    )
    return "long" if is_inflated and prior_low > _MAX_PRIOR_RATIO * data_length and tree_length < prior_high else None


def compute_parsimony_length(partitions: Sequence[Partition], parents: NDArray[np.int32]) -> ParsimonyLength:
    """Return the Fitch length of `partitions` on the tree `parents`, which is numbered as in `samples.Trees`."""
    all_patterns = [partition.patterns for partition in partitions]
    weights = np.concatenate([patterns.weights for patterns in all_patterns])
    state_sets = dict(enumerate(np.hstack([_encode_state_sets(patterns) for patterns in all_patterns])))
    change_count = 0
    for node, parent in enumerate(parents.tolist()):
        child_sets = state_sets.pop(node)
        sibling_sets = state_sets.get(parent, child_sets)
        intersection = child_sets & sibling_sets
        is_disjoint = intersection == 0
        change_count += int(weights[is_disjoint].sum())
        state_sets[parent] = np.where(is_disjoint, child_sets | sibling_sets, intersection)
    known_fractions = [patterns.alphabet.is_known[patterns.codes].mean(axis=0) for patterns in all_patterns]
    return ParsimonyLength(
        change_count,
        sum(float(partition.patterns.weights.sum()) * partition.model.changes_per_length for partition in partitions),
        float(np.average(np.concatenate(known_fractions), weights=weights)),
    )


def _encode_state_sets(patterns: Patterns) -> NDArray[np.unsignedinteger]:
    """Return the states that each cell of `patterns` allows as a bit mask, [taxon, pattern]."""
    state_sets = patterns.alphabet.state_sets
    dtype = np.min_scalar_type(2 ** state_sets.shape[1] - 1)
    masks = (state_sets.astype(dtype) << np.arange(state_sets.shape[1], dtype=dtype)).sum(axis=1, dtype=dtype)
    return np.asarray(masks[patterns.codes])
