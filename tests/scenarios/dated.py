"""Time-tree analyses built from their settings, and chain states at given points."""

import dataclasses

from analysis_helpers import make_analysis, simulate_dna

from mcmcmc.config.time.resolution import resolve_time_model
from mcmcmc.config.time.settings import TimeSettings
from mcmcmc.config.time.values import parse_age
from mcmcmc.jit.random import RandomStream
from mcmcmc.sampler.build import StateBuilder
from mcmcmc.spec.analysis import Clade


def make_dated_analysis(taxon_count, clades=(), sites=40, **settings):
    """Return an analysis of the taxa t0, t1 and so on. `clades` holds pairs of taxa and a calibration or None."""
    alignment = simulate_dna(taxon_count, sites, 0.1)
    constraints = [
        Clade(f"clade{index}", frozenset(members), age and parse_age(age))
        for index, (members, age) in enumerate(clades)
    ]
    time, constraints = resolve_time_model(TimeSettings(**settings), alignment, constraints)
    return dataclasses.replace(make_analysis(alignment, "JC"), time=time, constraints=constraints)


def build_state_at(analysis, point):
    builder = StateBuilder(analysis)
    return builder.build_state(point, RandomStream(0), 64, builder.make_pools(64, 1))
