"""Scenarios with three partitions and rate multipliers, on an unrooted tree and on a time tree."""

from dataclasses import replace

import numpy as np
from invariance import Scenario

from mcmcmc.spec.analysis import Distribution
from mcmcmc.spec.groupings import GROUPINGS
from scenarios import tree_priors, unrooted
from scenarios.unrooted import make_parameter

MULTIPLIERS = make_parameter("multiplier", 3, "simplex", "dirichlet", 2.0, 0.8, 1.5, scales=(3, 3, 3))
GROUPED_RATES = make_parameter("grouped", 7, "grouped", "dirichlet", *[1.5] * 6, levels=GROUPINGS)
PINVAR = make_parameter("pinvar", 1, "unit", "beta", 2, 3)


class SweepScenario(Scenario):
    """Other scenarios test each of the other moves."""

    @property
    def move_specs(self):
        return [spec for spec in super().move_specs if spec.name == "partition-sweep"]


def add_partitions(scenario, name, tree_statistics):
    """Return `scenario` with three partitions, which have `GROUPED_RATES`, `PINVAR` and no parameter of their own."""
    (partition,) = scenario.analysis.partitions
    gtr_model = unrooted.GTR_ANALYSIS.partitions[0].model
    model = replace(
        gtr_model,
        exchangeabilities=(make_parameter("rates", 6, "simplex", "fixed", *[1 / 6] * 6),),
        frequencies=make_parameter("equal", 4, "simplex", "fixed", *[0.25] * 4),
        site_rates=None,
        pinvar=None,
    )
    models = (replace(model, exchangeabilities=(GROUPED_RATES,)), replace(model, pinvar=PINVAR), model)
    analysis = replace(
        scenario.analysis,
        partitions=tuple(
            replace(partition, name=f"p{index}", model=replace(model, multiplier=(MULTIPLIERS, index)))
            for index, model in enumerate(models)
        ),
    )
    assert analysis.free_parameters[:3] == (GROUPED_RATES, MULTIPLIERS, PINVAR)
    samplers = [unrooted.draw_grouped_coordinates, *map(unrooted.make_coordinate_sampler, (MULTIPLIERS, PINVAR))]

    def draw_state(generator):
        point = scenario.draw(generator)
        time_coordinates = point["coordinates"] if analysis.time else []
        return point | {"coordinates": np.concatenate([*(draw(generator) for draw in samplers), time_coordinates])}

    def compute_statistics(**points):
        groups = np.array([list(name) for name in GROUPINGS])[points["coordinates"][:, 5].astype(int)]
        ties = [groups[:, first] == groups[:, second] for first in range(6) for second in range(first)]
        return [*tree_statistics(**points), *ties]

    return SweepScenario(name, analysis, draw_state, compute_statistics)


def make_time_scenario():
    """The clock rate's prior has two bounds, so that scaling it is not a shift of its coordinate."""
    scenario = tree_priors.make_scenario("constant", "constant", "igr", clock_rate="uniform(0.1,0.9)")
    assert scenario.analysis.time.clock_rate.prior == Distribution("uniform", (0.1, 0.9))
    return add_partitions(scenario, "multipliers-time", scenario.statistics)


SCENARIOS = [
    add_partitions(unrooted.SCENARIOS[0], "multipliers-unrooted", unrooted.compute_statistics),
    make_time_scenario(),
]
