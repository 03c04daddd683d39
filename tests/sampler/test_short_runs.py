"""Short runs that together execute every move, both floating-point precisions and stepping stones.

`make test-bounds` repeats this file with bounds checks in the compiled code.
"""

from dataclasses import replace

import numpy as np
import pytest
from analysis_helpers import make_analysis, simulate_dna
from scenarios import SCENARIOS, outbreaks

from mcmcmc.moves.catalogue import CATALOGUE
from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan


def select_covering_scenarios():
    """Return a few scenarios that together use every move of the catalogue, by greedy set cover."""
    specs_by_name = {scenario.name: set(scenario.move_specs) for scenario in SCENARIOS}
    uncovered_specs, selection = set().union(*specs_by_name.values()), []
    while uncovered_specs:
        selection.append(max(SCENARIOS, key=lambda scenario: len(specs_by_name[scenario.name] & uncovered_specs)))
        uncovered_specs -= specs_by_name[selection[-1].name]
    return selection


COVERING_SCENARIOS, SPARSE_SCENARIO = select_covering_scenarios(), outbreaks.SCENARIOS[0]


def assert_every_move_runs(analysis):
    """Run `analysis` past warm-up, which includes the sampler's self-check, and return its statistics."""
    plan = make_plan(analysis)
    ensemble = build_ensembles(analysis, {0: range(plan.chains)})[0]
    draws = ensemble.advance_to(plan.warmup + 1000 * plan.swap_interval, plan.swap_interval)
    statistics = ensemble.get_statistics()
    assert np.isfinite(draws.values[:, :2]).all() and (draws.values[:, 0] < 0).all()
    assert [move["name"] for move in statistics["moves"] if not move["proposed"]] == []
    return statistics


def test_selected_scenarios_cover_the_catalogue():
    assert {spec for scenario in (*COVERING_SCENARIOS, SPARSE_SCENARIO) for spec in scenario.move_specs} == set(
        CATALOGUE
    )


@pytest.mark.parametrize("scenario", COVERING_SCENARIOS, ids=lambda scenario: scenario.name)
@pytest.mark.parametrize("float_bits", [32, 64])
def test_every_scheduled_move_is_proposed(scenario, float_bits):
    analysis = replace(scenario.analysis, float_bits=float_bits)
    if analysis.time and not analysis.partitions[0].model.multiplier:
        # A learned regraft proposes only topologies that warm-up saw, so the data must leave more than one plausible.
        weak_data = make_analysis(simulate_dna(len(analysis.alignment.taxa), 10), "JC")
        analysis = replace(analysis, alignment=weak_data.alignment, partitions=weak_data.partitions)
    statistics = assert_every_move_runs(analysis)
    assert statistics["float_bits"] == float_bits


def test_sparse_run_proposes_every_move():
    assert assert_every_move_runs(replace(SPARSE_SCENARIO.analysis, float_bits=32))["float_bits"] == 64


def test_stepping_stone_run_proposes_every_move():
    statistics = assert_every_move_runs(replace(make_analysis(simulate_dna(6, 40), "HKY"), evidence=True))
    assert statistics["stones"]["powers"][0] == 0
