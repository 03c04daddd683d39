"""Resolution of the `[time]` settings: dates, default priors, notices and errors."""

import math

import numpy as np
import pytest
from pydantic import ValidationError

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import DNA
from mcmcmc.config.priors import make_scipy_distribution
from mcmcmc.config.time.description import format_time_lines, list_time_notices
from mcmcmc.config.time.divergence import fit_root_to_tip
from mcmcmc.config.time.resolution import SUBSTITUTION_UNIT, resolve_time_model
from mcmcmc.config.time.settings import TimeSettings
from mcmcmc.config.time.values import get_parameter_specs, parse_age
from mcmcmc.errors import InputError
from mcmcmc.models.tree_priors.catalogue import TREE_PRIOR_NAMES, get_tree_prior
from mcmcmc.spec.analysis import Analysis, Clade, Distribution

TAXA = tuple("abcde")
# The tree (((a,b),c),(d,e)) with its root at age 20, and one unique substitution for each unit of branch length.
AGES = dict(zip(TAXA, (0, 4, 9, 2, 12), strict=True))
BRANCHES = {"a": 6, "b": 2, "ab": 5, "c": 2, "abc": 9, "d": 13, "e": 3, "de": 5}
SITE_COUNT = 2000
CHANGES = np.repeat([[taxon in clade for clade in BRANCHES] for taxon in TAXA], list(BRANCHES.values()), axis=1)
CODES = np.pad(CHANGES, ((0, 0), (0, SITE_COUNT - CHANGES.shape[1])))
ALIGNMENT = Alignment(TAXA, np.where(CODES, DNA.symbols.index("C"), DNA.symbols.index("A")).astype(np.uint8), DNA)


def resolve_analysis(constraints=(), **table):
    time, constraints = resolve_time_model(TimeSettings(**{"tree_prior": "constant", **table}), ALIGNMENT, constraints)
    return Analysis(ALIGNMENT, (), Distribution("exponential", (10,)), 0, constraints=constraints, time=time)


def make_clade(names, age):
    return Clade(names, frozenset(map(TAXA.index, names)), parse_age(age))


def test_regression_recovers_root_of_perfect_clock():
    matrix = (CHANGES[:, None] != CHANGES).sum(axis=2) * 0.5
    ages = np.array(list(AGES.values()), float)
    regression = fit_root_to_tip(matrix, np.arange(5), ages)
    assert regression.distances == pytest.approx(0.5 * (20 - ages))
    assert (regression.rate, regression.present_distance, regression.correlation) == pytest.approx((0.5, 10, 1))


def test_dates_become_ages():
    dates = {"a": 2000.5, "b": "1999-XX", "c": "uniform(1990,2001)", "d": "normal(1980,2)", "e": "1998-07-02"}
    analysis = resolve_analysis(dates=dates)
    assert analysis.time.present == 2001
    assert list(map(str, analysis.time.tip_ages)) == [
        *("fixed(0.5)", "uniform(1,2)", "uniform(0,11)", "normal(21,2)", "fixed(2.5)")
    ]
    assert "  b  1999 to 2000 (1999-01-01 to 1999-12-31), age uniform(1,2)" in format_time_lines(
        analysis, include_tips=True
    )


@pytest.mark.parametrize("unit", [1e-6, 1, 365])
@pytest.mark.parametrize("kind", [name for name in TREE_PRIOR_NAMES if get_tree_prior(name).tip_ages != "zero"])
def test_default_priors_are_proper_and_follow_the_unit(kind, unit):
    time = resolve_analysis(
        tree_prior=kind, clock="lognormal", ages={name: age * unit for name, age in AGES.items()}
    ).time
    rate = make_scipy_distribution(time.clock_rate.prior)
    assert rate.median() == pytest.approx(1 / SITE_COUNT / unit, rel=0.3)
    assert rate.ppf(0.975) / rate.ppf(0.025) > 1e4
    assert all(parameter.prior.family != "one-over-x" for parameter in time.parameters)
    if kind == "skygrid":
        assert time.tree_prior.times["size"][-1] == pytest.approx(20 * unit, rel=0.05)
        assert len(time.tree_prior.parameters["size"][0].labels) == len(time.tree_prior.times["size"]) + 1
    if kind in ("uniform", "fossilized-birth-death"):
        assert time.root_age.offset == 12 * unit and 0.05 < make_scipy_distribution(time.root_age).cdf(20 * unit) < 0.95


def test_time_is_in_substitutions_when_nothing_sets_the_scale():
    analysis = resolve_analysis(tree_prior="yule")
    assert (analysis.time.unit, str(analysis.time.clock_rate.prior)) == (SUBSTITUTION_UNIT, "fixed(1)")
    assert "substitutions" in list_time_notices(analysis)[0]
    assert analysis.time.tree_prior.parameters["turnover"][0].prior.arguments == (0,)
    for scaled in (
        resolve_analysis(root_age=20),
        resolve_analysis([make_clade("ab", 6)]),
        resolve_analysis(clock_rate=1e-3),
    ):
        assert scaled.time.unit != SUBSTITUTION_UNIT and not list_time_notices(scaled)


def test_notices_of_a_rate_that_the_data_do_not_inform():
    assert "say nothing about the clock rate" in list_time_notices(resolve_analysis(clock_rate="lognormal(-5,1)"))[0]
    assert not list_time_notices(resolve_analysis(ages=AGES))
    assert "hardly grows" in list_time_notices(resolve_analysis(ages=dict(zip(TAXA, (5, 0, 3, 4, 0), strict=True))))[0]


def test_epochs_and_improper_priors():
    priors = {"fossilization": "beta(2,3)", "fossilization_3": 0}
    table = {"tree_prior": "FBD", "ages": AGES, "shifts": {"fossilization": [10, 5]}, "priors": priors}
    prior = resolve_analysis(**table).time.tree_prior
    assert prior.times == {"fossilization": (5, 10)}
    assert [str(epoch.prior) for epoch in prior.parameters["fossilization"]] == ["beta(2,3)", "beta(2,3)", "fixed(0)"]
    assert TimeSettings(**TimeSettings(**table).to_table()) == TimeSettings(**table)
    (size,) = resolve_analysis(ages=AGES, priors={"population_size": "1/x"}).time.tree_prior.parameters["size"]
    assert size.prior.family == "one-over-x" and math.isfinite(size.start[0])


@pytest.mark.parametrize("name", TREE_PRIOR_NAMES)
def test_tree_priors_that_share_a_parameter_name_share_its_spec(name):
    for spec in get_tree_prior(name).parameters.values():
        assert get_parameter_specs()[spec.name] is spec
        assert (spec.time_power == 0) == (spec.estimate is None) == (spec.default_prior is not None)


def test_a_clade_of_all_taxa_calibrates_the_root():
    analysis = resolve_analysis([make_clade("abcde", "uniform(15,25)")])
    assert (str(analysis.time.root_age), analysis.constraints) == ("uniform(15,25)", ())


@pytest.mark.parametrize(
    ("constraints", "table", "message"),
    [
        ([make_clade("abc", "uniform(1,9)")], {"ages": AGES}, "'abc' has the age .* the taxon 'c' inside it"),
        (
            [make_clade("ab", "7+exponential(1)"), make_clade("abc", 7)],
            {},
            "'abc' has the age .* the clade 'ab' inside it",
        ),
        ([make_clade("de", "uniform(30,40)")], {"root_age": "uniform(0,30)"}, "the root has the age .* the clade 'de'"),
        ([make_clade("abcde", 5)], {"root_age": 6}, "two calibrations"),
        ([make_clade("ab", 5), make_clade("ba", 6)], {}, "two calibrations"),
        ([], {"tree_prior": "yule", "ages": AGES}, "every tip in the present.*'b'"),
        ([], {"dates": {"a": 2000}}, "no date for 'b'"),
        ([Clade("a", frozenset([0, 1]))], {"ages": {"a": "uniform(1,2)"}}, "both named 'a'"),
        ([], {"ages": {"f": 3}}, "'f' is not a taxon"),
        ([], {"tree_prior": "skyline", "intervals": 5}, "at most 4 groups"),
    ],
)
def test_impossible_analyses_are_refused(constraints, table, message):
    with pytest.raises(InputError, match=message):
        resolve_analysis(constraints, **table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"cutoff": 5}, "cutoff has no effect"),
        ({"priors": {"growth_rate": 0}}, "growth_rate has no effect"),
        ({"priors": {"populaton_size": 1}}, "Did you mean 'population_size'"),
        ({"clock_rate": 0}, "greater than 0"),
        ({"ages": {"a": -1}}, "cannot be -1"),
        ({"ages": {"a": 1}, "dates": {"a": 2000}}, "not both"),
        ({"tree_prior": "skygrid", "intervals": 1}, "at least 2"),
        ({"tree_prior": "yule", "strategy": "clustr"}, "Did you mean 'cluster'"),
        ({"tree_prior": "fbd", "shifts": {"sampling": [1]}}, "cannot shift"),
        ({"tree_prior": "fbd", "priors": {"turnover": 1}}, "at least 0 and less than 1"),
        ({"tree_prior": "skygird"}, "Did you mean 'skygrid'"),
    ],
)
def test_invalid_or_unused_settings_are_refused(table, message):
    with pytest.raises(ValidationError, match=message):
        TimeSettings(**{"tree_prior": "constant", **table})
