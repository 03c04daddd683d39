"""Divide a time-tree move's proposals between the generations of a round and the subchains."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mcmcmc.likelihood.engine import list_evaluated_partitions
from mcmcmc.likelihood.mutation_map import uses_mutation_mapping
from mcmcmc.models.clocks.catalogue import get_clock
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.moves.move import FIXED_LENGTH_SUBCHAIN, MAPPED_SUBCHAIN, NO_SUBCHAIN, SITE_MODEL_SUBCHAIN
from mcmcmc.moves.move_spec import MoveTarget, TargetSelector
from mcmcmc.spec.analysis import Analysis, TimeModel

_LABELS = {NO_SUBCHAIN: "", MAPPED_SUBCHAIN: "given mutations", FIXED_LENGTH_SUBCHAIN: "given lengths"}
_CELLS_PER_SWEEP, _MAX_SWEEP_COUNT = 400, 60
"""The fixed-length subchain has one sweep for this many patterns times states, so its share of the time is constant."""
_MESSAGES_PER_TAXON, _MIN_SPARSE_SWEEPS = 80, 5


def has_uncorrelated_clock(time: TimeModel) -> bool:
    return time.clock_variance is not None and not get_clock(time.clock).is_autocorrelated


def _count_fixed_length_sweeps(analysis: Analysis) -> float:
    if not (analysis.time and has_uncorrelated_clock(analysis.time)):
        return 0
    if analysis.engine == "sparse":
        return 1
    cell_count = sum(
        len(partition.patterns.weights) * partition.patterns.alphabet.state_sets.shape[1] + _CELLS_PER_SWEEP / 2
        for partition in list_evaluated_partitions(analysis)
    )
    sweep_count = cell_count / _CELLS_PER_SWEEP / (4 if uses_mutation_mapping(analysis) else 1)
    return min(max(sweep_count, 1), _MAX_SWEEP_COUNT)


def count_sparse_sweeps(analysis: Analysis) -> int:
    """Return the number of sweeps in the sparse engine's mapped subchain, or 0 if `analysis` does not use it.

    They take about three times as long as the round's draw and evaluation, whose number of messages is estimated here.
    """
    if analysis.engine != "sparse" or not analysis.time:
        return 0
    taxon_count, message_count = len(analysis.alignment.taxa), 0.0
    for partition in list_evaluated_partitions(analysis):
        runs, state_count = partition.patterns.differences, len(partition.patterns.alphabet.states)
        cell_count, site_count = runs.count_substitutions(state_count)
        path_count = site_count + np.minimum(runs.stops - runs.starts, state_count)[runs.codes >= state_count].sum()
        message_count += 4 * (cell_count + path_count * math.log2(taxon_count)) * partition.model.category_count
    return min(max(round(message_count / _MESSAGES_PER_TAXON / taxon_count), _MIN_SPARSE_SWEEPS), _MAX_SWEEP_COUNT)


def uses_coalescent_sweep(analysis: Analysis) -> bool:
    """Return whether `coalescent-sweep` applies.

    The prior of a rate must not depend on a duration. Where branches have many mutations, as on the dense engine, a
    relaxed clock gains more from steps whose rates follow the ages.
    """
    time, clocks = analysis.time, ("strict", "lognormal", "gamma") if analysis.engine == "sparse" else ("strict",)
    return bool(
        time and get_tree_prior(time.tree_prior.kind).make_kernel(time, False).has_curve and time.clock in clocks
    )


def allocate_site_model_proposals(selector: TargetSelector, sparse: float) -> TargetSelector:
    """Return `selector`, except that the sparse engine has its targets in a subchain, at `sparse` times the weight."""

    def select_targets(analysis: Analysis) -> Iterable[MoveTarget]:
        if analysis.engine != "sparse":
            return selector(analysis)
        return [
            replace(target, weight_factor=target.weight_factor * sparse, subchain=SITE_MODEL_SUBCHAIN)
            for target in selector(analysis)
        ]

    return select_targets


def allocate_proposals(
    selector: TargetSelector,
    weight: float = 0,
    *,
    evidence: float = 0,
    mapped: float = 0,
    fixed_length: float = 0,
    sparse: float = 0,
    swept_factor: float = 1,
) -> TargetSelector:
    """Return a selector that repeats each target of `selector` with these weights, where they are positive.

    `weight` applies in the generations of a round, `mapped` in the mapped subchain, and `fixed_length` in each sweep of
    the fixed-length subchain. Stepping stones have no subchains, and use `evidence` in place of `weight` if it is set.
    The sparse engine has `sparse` in each sweep of its mapped subchain, and ignores `weight` and `mapped`. On either
    engine, `swept_factor` multiplies the weight in that subchain if it `uses_coalescent_sweep`.
    """

    def select_targets(analysis: Analysis) -> list[MoveTarget]:
        targets, weights = list(selector(analysis)), {NO_SUBCHAIN: evidence or weight}
        if targets and not analysis.evidence:
            weights = {
                NO_SUBCHAIN: weight,
                MAPPED_SUBCHAIN: mapped * uses_mutation_mapping(analysis),
                FIXED_LENGTH_SUBCHAIN: fixed_length * _count_fixed_length_sweeps(analysis),
            }
            if sweep_count := count_sparse_sweeps(analysis):
                weights |= {NO_SUBCHAIN: 0, MAPPED_SUBCHAIN: sparse * sweep_count}
            weights[MAPPED_SUBCHAIN] *= swept_factor if uses_coalescent_sweep(analysis) else 1
        return [
            replace(
                target,
                weight_factor=target.weight_factor * factor,
                label=f"{target.label} {_LABELS[subchain]}".strip(),
                subchain=subchain,
            )
            for subchain, factor in weights.items()
            for target in targets
            if factor > 0
        ]

    return select_targets
