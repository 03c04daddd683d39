"""The unit of time changes no posterior, and default priors leave the marginal of a user's prior unchanged."""

import math

import numpy as np
import pytest
from job_helpers import run_job, write_alignment
from scenarios.dated import build_state_at, make_dated_analysis
from scenarios.time_trees import make_time_point
from scipy import stats

from mcmcmc.config.time.values import get_parameter_specs
from mcmcmc.diagnostics.series import compute_psrf_and_ess
from mcmcmc.models.clocks.catalogue import CLOCK_NAMES
from mcmcmc.models.supports import get_support
from mcmcmc.models.time.build import count_coalescence_groups, list_distinct_clades
from mcmcmc.models.time.parameter_spec import strip_epoch_number
from mcmcmc.models.tree_priors.catalogue import TREE_PRIOR_NAMES, get_tree_prior
from mcmcmc.store.reader import open_store

FBD = "fossilized-birth-death"
DAYS_PER_YEAR = 365.25
TREE_PRIORS = [
    (kind, strategy) for kind in TREE_PRIOR_NAMES for strategy in ("random", *get_tree_prior(kind).strategies)
]
TIME_POWERS = {"clock_rate": -1} | {name: spec.time_power for name, spec in get_parameter_specs().items()}
# (((t0,t1),t2),t3),t4), whose clade (t0,t1,t2) may be calibrated.
PARENTS, CLADE = np.array([5, 5, 6, 7, 8, 6, 7, 8], np.int32), (0, 1, 2)
UNDATED_TREES = [[0, 0, 0, 0, 0, 1, 2.5, 3.5, 6], [0, 0, 0, 0, 0, 0.2, 4, 7, 8]]
DATED_TREES = [[0, 0, 1.5, 2.8, 4, 1, 2.5, 3.5, 6], [0, 0, 1.5, 3.1, 4, 0.2, 4, 7, 8]]
ANCESTOR_TREES = [[0, 0, 1.5, 2.8, 4, 1, 1.5, 3.5, 6], [0, 0, 1.5, 3.1, 4, 1, 1.5, 3.1, 5]]
ROOT_ANCESTOR_TREE = [0, 0, 1.5, 2.8, 4, 1, 2.5, 3.5, 4]
# The defaults' arguments have six significant digits.
TOLERANCE = 1e-4


def make_lognormal(median):
    return f"lognormal({math.log(median)!r},0.7)"


def make_analysis(kind, strategy, clock, user_priors, is_dated, unit=1.0, **settings):
    """`user_priors` names the quantities that have a prior. Every age is multiplied by `unit`."""
    priors = {name: make_lognormal(unit ** TIME_POWERS[name]) for name in user_priors if name in TIME_POWERS}
    settings |= {"clock_rate": priors.pop("clock_rate", None), "priors": priors}
    if "root_age" in user_priors:
        settings["root_age"] = make_lognormal(5 * unit)
    if is_dated:
        settings["ages"] = {"t2": 1.5 * unit, "t3": f"uniform({2 * unit},{3.5 * unit})", "t4": 4 * unit}
    if kind == "skygrid" and "population_size" in user_priors:
        # With no relative default, the default cutoff has two digits. The test of rounding covers that.
        settings["cutoff"] = 5.5 * unit
    if get_tree_prior(kind).strategies:
        priors["sampling"] = 0.5
    clades = [(CLADE, make_lognormal(2 * unit))] * ("age.clade0" in user_priors)
    return make_dated_analysis(5, clades, tree_prior=kind, strategy=strategy, clock=clock, **settings)


def compute_log_posterior(analysis, ages, seed, factor):
    """Return the log posterior at `ages` and `seed` with time scaled by `factor`, plus the log Jacobian."""
    generator, time, ages = np.random.default_rng(seed), analysis.time, np.array(ages, float)
    dimension = np.count_nonzero(ages[5:]) - np.count_nonzero(ages[PARENTS] == ages[:-1])
    dimension += sum(age.family != "fixed" for age in time.tip_ages)
    coordinates = []
    for parameter in analysis.free_parameters:
        power = TIME_POWERS.get(strip_epoch_number(parameter.name), 0)
        # A duration exceeds every root's age, as an origin must.
        values = (generator.uniform(0.05, 0.5, len(parameter.labels)) + 8 * (power == 1)) * factor**power
        coordinates += get_support(parameter).unconstrain(values).tolist()
        dimension += power * len(values)
    point = make_time_point(
        PARENTS,
        ages * factor,
        generator.normal(0, 0.3, len(ages)),
        coordinates,
        generator,
        [clade.taxa for clade in list_distinct_clades(analysis)],
        [2, 4][: count_coalescence_groups(time)],
    )
    state = build_state_at(analysis, point)
    return state.log_prior + state.log_likelihood + dimension * math.log(factor)


def list_user_priors(kind):
    parameters = [get_tree_prior(kind).parameters[role].name for role in get_tree_prior(kind).scale_roles]
    return ["clock_rate", "root_age", "age.clade0", *parameters]


def assert_unit_invariant(trees, *arguments, shift_age=None):
    log_posteriors = []
    for unit in (1.0, DAYS_PER_YEAR):
        shifts = {role: [shift_age * unit] for role in ("diversification", "fossilization")} if shift_age else {}
        analysis = make_analysis(*arguments, unit, shifts=shifts)
        log_posteriors.append([compute_log_posterior(analysis, ages, seed, unit) for seed, ages in enumerate(trees)])
    assert np.isfinite(log_posteriors).all()
    in_years, in_days = np.diff(log_posteriors)
    assert in_days == pytest.approx(in_years, abs=TOLERANCE)


@pytest.mark.parametrize("clock", CLOCK_NAMES)
@pytest.mark.parametrize(("kind", "strategy"), TREE_PRIORS)
def test_posterior_ratios_do_not_depend_on_the_unit(kind, strategy, clock):
    is_dated = get_tree_prior(kind).tip_ages != "zero"
    trees = (DATED_TREES if is_dated else UNDATED_TREES) + ANCESTOR_TREES * get_tree_prior(
        kind
    ).allows_sampled_ancestors(strategy)
    user_priors = list_user_priors(kind)
    for prior_names in (["clock_rate"], ["root_age"], ["age.clade0"], user_priors):
        assert_unit_invariant(trees, kind, strategy, clock, prior_names, is_dated)


@pytest.mark.parametrize("strategy", ["random", "diversity"])
@pytest.mark.parametrize("shift_age", [None, 2.0])
@pytest.mark.parametrize("user_priors", [[], ["speciation_rate", "extinction_rate", "fossil_rate"]])
def test_sampled_ancestors_do_not_depend_on_the_unit(strategy, shift_age, user_priors):
    arguments = FBD, strategy, "strict", user_priors, True
    assert_unit_invariant(DATED_TREES + ANCESTOR_TREES, *arguments, shift_age=shift_age)
    assert compute_log_posterior(make_analysis(*arguments), ROOT_ANCESTOR_TREE, 0, 1.0) == -math.inf


@pytest.mark.parametrize("kind", ["constant", "exponential", "skyline", "skygrid", "uniform"])
def test_rounding_of_absolute_defaults_is_within_its_documented_bound(kind):
    def list_defaults(unit):
        time = make_analysis(kind, "random", "strict", [], True, unit).time
        priors = [(parameter.prior, TIME_POWERS.get(parameter.name)) for parameter in time.parameters]
        scales = [cutoff / unit for cutoff in time.tree_prior.times.get("size", ())[-1:]]
        for prior, power in [*priors, (time.root_age, -1)]:
            if prior and power:
                scale = math.exp(prior.arguments[0]) if prior.family == "lognormal" else prior.arguments[-1]
                scales.append(scale / unit**power)
        return np.log(scales)

    # A guess is rounded at most three times, each by at most 5%, in each of two units.
    assert np.ptp([list_defaults(unit) for unit in (1, 12, 52.18, DAYS_PER_YEAR, 1e-6)], axis=0).max() < 6 * 0.05


@pytest.mark.parametrize("clock", CLOCK_NAMES)
@pytest.mark.parametrize(("kind", "strategy"), TREE_PRIORS)
def test_only_the_users_prior_determines_the_time_scale(kind, strategy, clock):
    """Along every rescaling of a state the posterior follows the user's prior, so that prior is the marginal."""
    factors = np.array([0.01, 0.3, 1.0, 40.0])
    for name in ("clock_rate", "root_age", "age.clade0"):
        analysis = make_analysis(kind, strategy, clock, [name], False)
        for seed, ages in enumerate(UNDATED_TREES):
            rate = np.random.default_rng(seed).uniform(0.05, 0.5)
            ratios = {
                "clock_rate": rate / factors,
                "root_age": ages[8] * factors / 5,
                "age.clade0": ages[6] * factors / 2,
            }
            expected = stats.norm.logpdf(np.log(ratios[name]), 0, 0.7)
            actual = [compute_log_posterior(analysis, ages, seed, factor) for factor in factors]
            assert np.diff(actual) == pytest.approx(np.diff(expected), abs=TOLERANCE), name


@pytest.mark.parametrize(
    ("name", "time_table", "prior_only"),
    [
        ("clock_rate", 'tree_prior = "birth-death"\nclock_rate = "{}"', False),
        ("root_age", 'tree_prior = "constant"\nroot_age = "{}"', False),
        ("diversification", 'tree_prior = "birth-death"\npriors.diversification = "{}"', True),
        ("population_size", 'tree_prior = "constant"\nages.b = 1e-7\npriors.population_size = "{}"', False),
        ("clock_rate", 'tree_prior = "constant"\nages.b = 1e-7\nclock_rate = "{}"', False),
    ],
)
def test_samples_of_an_uninformed_quantity_follow_its_prior(tmp_path, name, time_table, prior_only):
    """An age of 1e-7 is a date that carries no information about the rate."""
    config = tmp_path / "time.toml"
    config.write_text("[time]\n" + time_table.format("lognormal(-2,1.25)"))
    data = write_alignment(tmp_path / "data.nex", "abcde", site_count=200)
    output = run_job(data, tmp_path / "out", 4000, config=config, prior_only=prior_only, chains=1)
    with open_store(output) as store:
        column = [column.name for column in store.posterior.columns].index(name)
        scores = (np.log([run.values[:, column] for run in store.runs]) + 2) / 1.25
    # Each of the two statistics fails by chance once in 100,000 runs.
    for values, expected in ((scores, 0), (scores**2, 1)):
        standard_error = values.std() / math.sqrt(compute_psrf_and_ess(values[None])[1, 0])
        assert standard_error < 0.06
        assert abs(values.mean() - expected) < stats.norm.isf(5e-6) * standard_error
