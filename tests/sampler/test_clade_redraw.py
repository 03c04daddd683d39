"""The conditional clade table that a run learns, and the jumps between peaks that it allows."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from analysis_helpers import make_alignment, make_analysis, simulate_dna
from sampler_helpers import assert_means, run_sampler

from mcmcmc.run.stages import make_exploring_stage
from mcmcmc.sampler.adaptation.stage import make_first_stage
from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan
from mcmcmc.spec.analysis import Clade
from mcmcmc.tree.split_keys import make_taxon_keys


def test_every_resolution_divides_its_clade_into_its_children():
    taxon_count = 9
    analysis = make_analysis(simulate_dna(taxon_count, 30), "JC")
    ensemble, plan = build_ensembles(analysis, {0: range(4)})[0], make_plan(analysis)
    ensemble.advance_to(plan.warmup, plan.swap_interval)
    clades = ensemble.chains[0].state.split_indices[0].clades
    masks = np.arange(0, 2**taxon_count, 2)
    bits = masks[:, np.newaxis] >> np.arange(taxon_count) & 1
    mask_by_key = dict(zip(np.bitwise_xor.reduce(bits * make_taxon_keys(taxon_count), axis=1), masks, strict=True))
    # An odd clade is the side with taxon 0.
    clade_masks = np.array([mask_by_key[key] for key in clades.splits])
    clade_masks[1::2] ^= 2**taxon_count - 1
    left, right = clade_masks[clades.children].T
    assert len(left) > 10 * taxon_count
    assert np.array_equal(left | right, clade_masks[clades.parents]) and not (left & right).any()
    assert np.bincount(clades.parents, clades.probability)[clades.parents] == pytest.approx(1)


def test_redraws_keep_a_constraint_and_its_uniform_prior():
    group = frozenset({1, 2, 4, 5})
    analysis = make_analysis(simulate_dna(7, 10), "JC", prior_only=True)
    analysis = replace(analysis, constraints=(Clade("group", group),), move_weights={"clade-redraw": 20})
    draws, _, ensemble = run_sampler(analysis, 2000)
    assert next(move for move in ensemble.get_statistics()["moves"] if move["name"] == "clade-redraw")["accepted"] > 100
    topologies = [reference.list_splits(parents) for parents in draws.trees.parents]
    assert all(group in splits for splits in topologies)
    # Three of the 15 rooted trees of four taxa have a given pair.
    assert_means([frozenset({1, 2}) in splits for splits in topologies], 3 / 15)


def trace_peaks_after_exploration(**options):
    """Return whether chain 0, at any temperature, is on the first of two peaks, at intervals of five rounds.

    The sites support each pair of neighbors in a ring of eight taxa equally. A tree has at most four of those pairs, in
    one of two ways, and these have equal probability by symmetry. Any tree between them has at most three.
    """
    pairs = np.eye(8) + np.roll(np.eye(8), 1, axis=0)
    codes = np.hstack([np.repeat(pairs, 12, axis=1), np.zeros((8, 3000))]).astype(np.uint8)
    analysis = replace(make_analysis(make_alignment(codes), "JC", chains=3, heat=0.95), **options)
    ensemble, plan = build_ensembles(analysis, {0: range(3)})[0], make_plan(analysis)
    ensemble.advance_to(plan.warmup, plan.swap_interval)
    stage = make_exploring_stage(make_first_stage(plan.warmup), plan.warmup, plan.swap_interval, "")
    ensemble.set_stage(stage)
    first_pair, is_on_first_peak = np.bitwise_xor.reduce(make_taxon_keys(8)[:2]), []
    for index in range(800):
        ensemble.advance_to(stage.end + 5 * index * plan.swap_interval, plan.swap_interval)
        is_on_first_peak.append(first_pair in ensemble.chains[0].state.split_indices[0].keys)
    return np.array(is_on_first_peak)


def test_a_chain_jumps_between_distant_peaks_in_proportion_to_their_probability():
    assert np.ptp(trace_peaks_after_exploration(move_weights={"clade-redraw": 0}).astype(int)) == 0
    is_on_first_peak = trace_peaks_after_exploration()
    assert np.count_nonzero(np.diff(is_on_first_peak)) > 100
    assert_means(is_on_first_peak, 0.5)
