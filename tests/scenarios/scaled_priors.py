"""Coalescent trees whose parameters have priors that are relative to the sampled clock rate or a calibrated age.

Each is drawn under unscaled priors, and then rescaled in time.
"""

from dataclasses import replace
from functools import cache

import numpy as np
from invariance import Scenario

from mcmcmc.models.tree_priors.simulation import simulate_coalescent
from mcmcmc.simulation.time_trees import TimeTreeDraw, TimeTreeSimulator, draw_log_rates
from mcmcmc.spec.analysis import Clade, Distribution, Parameter, Scaling, TimeModel, TreePrior
from mcmcmc.tree.constraints import list_clades
from scenarios.time_trees import compute_time_statistics, make_positive_parameter, make_time_analysis
from scenarios.tree_priors import make_point_from_draw

TAXON_COUNT = 6
CLADE = frozenset({0, 2, 3})
CALIBRATION = Distribution("lognormal", (0.3, 0.4))
CLOCK_RATE = make_positive_parameter("clock_rate", "lognormal", -1, 0.5)
CLOCK_VARIANCE = make_positive_parameter("clock_variance", "gamma", 4, 16)
SIZE = make_positive_parameter("size", "lognormal", 0, 0.5)
REFERENCE_RATE = 0.4


def scale_prior(parameter, *scaling, **options):
    return replace(parameter, prior=replace(parameter.prior, scaling=Scaling(*scaling, **options)))


def make_time_model(prior, clock, clock_rate=CLOCK_RATE):
    tip_ages = (Distribution("fixed", (0,)),) * TAXON_COUNT
    return TimeModel(tip_ages, prior, clock_rate, clock, None if clock == "strict" else CLOCK_VARIANCE)


def make_point(time, tree, values, generator, clades=()):
    """Return the state with `tree`, the parameters' `values` by name, and branch rates drawn given both."""
    log_rates = draw_log_rates(time, tree, {name: vector[0] for name, vector in values.items()}, generator)
    return make_point_from_draw(time, TimeTreeDraw(tree, values, log_rates), generator, clades)


def make_rate_scaled_scenario(prior, clock, time_powers):
    """Return a scenario in which time is inversely proportional to the clock rate. `time_powers` is by role."""
    scaled_parameters = {
        role: (scale_prior(prior.parameters[role][0], "clock_rate", REFERENCE_RATE, -power),)
        for role, power in time_powers.items()
    }
    grid_scaling = Scaling("clock_rate", REFERENCE_RATE, -1) if prior.times else None
    scaled_prior = replace(prior, parameters=prior.parameters | scaled_parameters, grid_scaling=grid_scaling)
    time = make_time_model(scaled_prior, clock)
    make_simulator = cache(lambda generator: TimeTreeSimulator(make_time_model(prior, clock), generator))

    def draw_state(generator):
        draw = make_simulator(generator).draw()
        factor = REFERENCE_RATE / draw.values["clock_rate"][0]
        values = {name: vector * factor ** time_powers.get(name, 0) for name, vector in draw.values.items()}
        return make_point(time, replace(draw.tree, ages=draw.tree.ages * factor), values, generator)

    return Scenario(f"scaled-{prior.kind}-{clock}", make_time_analysis(time), draw_state, compute_time_statistics)


def make_calibrated_scenario(clock):
    """Return a scenario with the size relative to the age A of a calibrated clade, and the clock rate to the root's.

    In units of the size, the target of the tree is the coalescent's density times a normal density of log A. It is
    drawn by rejection and then rescaled so that A follows its calibration, which must therefore be its marginal.
    """
    prior = TreePrior("constant", {"size": (scale_prior(SIZE, "age.group", 1.0, 1, is_normalized=False),)})
    time = make_time_model(prior, clock, scale_prior(CLOCK_RATE, "root_age", 2.0, -1))

    def draw_state(generator):
        while True:
            tree = simulate_coalescent([0] * TAXON_COUNT, lambda age, intensity, _: age + intensity, generator)
            # Tips are exchangeable, so a random clade of the right size can be relabeled. There are at most two.
            candidates = [index for index, clade in enumerate(list_clades(tree.parents)) if len(clade) == len(CLADE)]
            if (choice := generator.integers(2)) < len(candidates):
                clade_age = tree.ages[TAXON_COUNT + candidates[choice]]
                if generator.random() < np.exp(-((np.log(clade_age) / SIZE.prior.arguments[1]) ** 2) / 2):
                    break
        members, tips = list_clades(tree.parents)[candidates[choice]], set(range(TAXON_COUNT))
        old_tips = [*generator.permutation(sorted(members)), *generator.permutation(sorted(tips - members))]
        tree.parents[[*sorted(CLADE), *sorted(tips - CLADE)]] = tree.parents[old_tips]
        size = generator.lognormal(*CALIBRATION.arguments, 1) / clade_age
        values = {
            "size": size,
            "clock_rate": generator.lognormal(*CLOCK_RATE.prior.arguments) * 2.0 / (size * tree.ages[-1]),
            "clock_variance": generator.gamma(4, 1 / 16, 1),
        }
        return make_point(time, replace(tree, ages=size * tree.ages), values, generator, [CLADE])

    analysis = make_time_analysis(time, (Clade("group", CLADE, CALIBRATION),))
    return Scenario(f"scaled-calibrated-{clock}", analysis, draw_state, compute_time_statistics)


SKYGRID = TreePrior(
    "skygrid",
    {
        "size": (make_positive_parameter("size", "lognormal", 0, 0.5, size=4),),
        "precision": (make_positive_parameter("precision", "gamma", 4, 2),),
    },
    {"size": (0.4, 1.0, 2.5)},
)
GROWTH = TreePrior(
    "exponential",
    {"size": (SIZE,), "growth": (Parameter("growth", ("growth",), "real", Distribution("laplace", (0, 0.5))),)},
)
SCENARIOS = [
    make_rate_scaled_scenario(SKYGRID, "strict", {"size": 1}),
    make_rate_scaled_scenario(GROWTH, "tk02-log", {"size": 1, "growth": -1}),
    make_calibrated_scenario("lognormal"),
]
