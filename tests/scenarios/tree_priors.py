"""Scenarios with time trees, drawn by the simulations of the tree priors and clocks.

Every tree prior, strategy and clock in the catalogues gets a scenario. Those at the end add special settings.
"""

import math
from functools import cache
from itertools import cycle

import numpy as np
from invariance import Scenario

from mcmcmc.models.clocks.catalogue import CLOCK_NAMES, get_clock
from mcmcmc.models.densities import get_bounds
from mcmcmc.models.supports import get_support
from mcmcmc.models.tree_priors.catalogue import TREE_PRIOR_NAMES, get_tree_prior
from mcmcmc.simulation.time_trees import TimeTreeSimulator
from mcmcmc.tree.constraints import list_clades
from scenarios.dated import make_dated_analysis
from scenarios.time_trees import compute_time_statistics, make_time_analysis, make_time_point

FBD = "fossilized-birth-death"
CLOCK_RATE_PRIOR, CLOCK_VARIATION_PRIOR = "lognormal(-1,0.5)", "gamma(4,16)"
# Narrow priors keep the rejection rate of the simulations low.
PRIORS_BY_SUPPORT_AND_TIME_POWER = {
    ("positive", 1): "gamma(9,6)",
    ("positive", 0): "gamma(3,1.5)",
    ("positive", -1): "gamma(9,18)",
    ("unit", 0): "beta(6,5)",
    ("real", -1): "uniform(0,2)",
}
TIP_AGES = {
    "zero": (0,) * 5,
    "given": (0, 0, 0.3, 0.3, 0.5, 0.6),
    "generated": (0, 0, 0, "uniform(0,2)", "uniform(0,2)"),
}
CLOCK_VARIANTS = [(clock, name) for clock in CLOCK_NAMES for name in get_clock(clock).variants_by_parameter or [None]]


def make_scenario(
    label,
    tree_prior,
    clock,
    clock_parameter=None,
    tip_ages=None,
    clades=(),
    priors=None,
    clock_rate=CLOCK_RATE_PRIOR,
    **settings,
):
    """Return a scenario whose parameters have narrow priors, unless they are in `priors`.

    `clades` holds pairs of taxa and an exponential calibration, which is applied by rejection.
    """
    definition, priors = get_tree_prior(tree_prior), priors or {}
    tip_ages = tip_ages or TIP_AGES[definition.tip_ages]
    has_direct_rates = any(spec.name in priors for spec in definition.direct_rates.values())
    specs = definition.get_parameter_specs(has_direct_rates).values()
    priors = {spec.name: PRIORS_BY_SUPPORT_AND_TIME_POWER[spec.support, spec.time_power] for spec in specs} | priors
    if variants := get_clock(clock).variants:
        priors[clock_parameter or variants[0].parameter.name] = CLOCK_VARIATION_PRIOR
    settings |= {"intervals": 2 * definition.min_interval_count, "cutoff": 2.5}
    used_keys = {"strategy", "shifts", *definition.settings} - set(definition.list_unused_settings(settings))
    settings = {key: value for key, value in settings.items() if key in used_keys}
    resolved = make_dated_analysis(
        len(tip_ages),
        clades,
        tree_prior=tree_prior,
        clock=clock,
        clock_rate=clock_rate,
        root_age="uniform(0.7,2)" if definition.conditions_on_root else None,
        ages={f"t{tip}": age for tip, age in enumerate(tip_ages)},
        priors=priors,
        **settings,
    )
    time, constraints = resolved.time, resolved.constraints
    make_simulator = cache(lambda generator: TimeTreeSimulator(time, generator))
    min_ages, max_ages = np.transpose([get_bounds(age) for age in time.tip_ages])

    def satisfies_conditions(tree, generator):
        ages = tree.ages[: len(tip_ages)]
        if not ((min_ages <= ages) & (ages <= max_ages) & ((ages == 0) == (max_ages == 0))).all():
            return False
        tree_clades = list_clades(tree.parents) if constraints else []
        for clade in constraints:
            if clade.taxa not in tree_clades:
                return False
            excess = tree.ages[len(tip_ages) + tree_clades.index(clade.taxa)] - clade.age.offset
            if excess <= 0 or generator.random() >= math.exp(-clade.age.arguments[0] * excess):
                return False
        return True

    def draw_state(generator):
        while not satisfies_conditions((draw := make_simulator(generator).draw()).tree, generator):
            pass
        return make_point_from_draw(time, draw, generator, [clade.taxa for clade in constraints])

    return Scenario(f"{label}-{clock}", make_time_analysis(time, constraints), draw_state, compute_time_statistics)


def make_point_from_draw(time, draw, generator, clades=()):
    """Return the chain's state for the `TimeTreeDraw` `draw` of the model `time`."""
    free_parameters = [parameter for parameter in time.parameters if parameter.is_free]
    coordinates = np.concatenate(
        [get_support(parameter).unconstrain(draw.values[parameter.name]) for parameter in free_parameters]
    )
    tree = draw.tree
    return make_time_point(tree.parents, tree.ages, draw.log_rates, coordinates, generator, clades, tree.group_ends)


def list_catalogue_scenarios():
    """Return a scenario for each tree prior and strategy. The clocks take turns, and each is used at least once."""
    cases = [
        (name, strategy)
        for name in TREE_PRIOR_NAMES
        for strategy in ("random", *get_tree_prior(name).strategies)
        if strategy not in get_tree_prior(name).unsimulated_strategies
    ]
    assert len(cases) >= len(CLOCK_VARIANTS)
    return [
        make_scenario(f"{name}-{strategy}", name, *clock, strategy=strategy)
        for (name, strategy), clock in zip(cases, cycle(CLOCK_VARIANTS))
    ]


THREE_FOSSILS = (0, 0, *["uniform(0,2)"] * 3)
SHIFTED_FOSSIL_RATES = {
    "tip_ages": THREE_FOSSILS,
    "shifts": {"fossilization": [0.4]},
    "priors": {
        "diversification": 0.5,
        "turnover": 0.5,
        "fossilization_1": 0.7 / 1.2,
        "fossilization_2": 0.5,
        "sampling": 0.6,
    },
}
# With independent rates, extinction often exceeds speciation.
DIRECT_RATES = {**dict.fromkeys(("speciation_rate", "extinction_rate", "fossil_rate"), "gamma(6,8)"), "sampling": 0.6}

SCENARIOS = [
    *list_catalogue_scenarios(),
    make_scenario(
        "constant-calibrated",
        "constant",
        "strict",
        tip_ages=(0, 0, 0.3, 0.3, 0.8, "uniform(0.2,2)"),
        clades=[((0, 2, 3), "0.45+exponential(0.7)")],
    ),
    make_scenario("constant-undated", "constant", "igr", tip_ages=(0,) * 6),
    make_scenario("skyline-dated", "skyline", "tk02", tip_ages=(0, 0, 0.3, 0.3, 0.8, 1.5)),
    make_scenario("uniform-undated", "uniform", "strict", tip_ages=(0,) * 5),
    *(
        make_scenario(
            f"seven-species-{strategy}", "birth-death", "strict", strategy=strategy, priors={"sampling": 5 / 7}
        )
        for strategy in ("random", "diversity", "cluster")
    ),
    make_scenario("fossil-shifts", FBD, "igr", **SHIFTED_FOSSIL_RATES),
    make_scenario("fossil-shifts", FBD, "tk02", **SHIFTED_FOSSIL_RATES),
    make_scenario(
        "fossil-calibrated",
        FBD,
        "lognormal",
        "clock_variance",
        clades=[((0, 1, 2), "exponential(0.3)")],
        **SHIFTED_FOSSIL_RATES,
    ),
    make_scenario(
        "serial-skyline",
        "birth-death-skyline",
        "strict",
        tip_ages=["uniform(0,3)"] * 5,
        shifts={"reproductive_number": [0.6], "sampling_proportion": [1.0]},
        priors={"reproductive_number_1": "gamma(3,4)", "become_uninfectious_rate": "gamma(4,2.2)", "rho": 0},
    ),
    make_scenario("direct-rates", FBD, "gamma", tip_ages=THREE_FOSSILS, priors=DIRECT_RATES),
]
