"""A chain starts with a finite log prior, or raises an error that names the conflict."""

import dataclasses

import numpy as np
import pytest
from scenarios.dated import build_state_at, make_dated_analysis

from mcmcmc.errors import InputError
from mcmcmc.jit.random import RandomStream
from mcmcmc.sampler.build import StateBuilder
from mcmcmc.sampler.starting import choose_starting_variables
from mcmcmc.spec.analysis import Clade, Distribution, UserTree

FBD = "fossilized-birth-death"


def start_chain(analysis, seed=0, engine="dense"):
    """Return the time tree of the start that `engine` would get. It is always evaluated by the dense engine."""
    builder = StateBuilder(dataclasses.replace(analysis, engine=engine))
    state = build_state_at(analysis, choose_starting_variables(builder, RandomStream(seed)))
    assert np.isfinite([state.log_prior, state.log_likelihood]).all()
    return state.time_trees[0]


def make_ladder_tree(taxon_count):
    return UserTree(
        np.array(
            [taxon_count, *range(taxon_count, 2 * taxon_count - 1), *range(taxon_count + 1, 2 * taxon_count - 1)],
            np.int32,
        )
    )


def draw_age_prior(age, generator):
    """Return a random prior whose support contains `age`, possibly close to a bound."""
    lower_margin, upper_margin = age * 10 ** generator.uniform(-7, 0, 2)
    return generator.choice(
        [
            f"fixed({age})",
            f"uniform({age - lower_margin},{age + upper_margin})",
            f"uniform({age - lower_margin},{age + 1e3 * upper_margin})",
            f"{age - lower_margin}+exponential({1 / upper_margin})",
            f"{age - lower_margin}+gamma(3,{1 / upper_margin})",
            f"{age - lower_margin}+lognormal(0,2)",
            f"normal({age * generator.uniform(0.1, 10)},{upper_margin})",
        ]
    )


@pytest.mark.parametrize("seed", range(80))
def test_feasible_calibrations_give_finite_start(seed):
    generator = np.random.default_rng(seed)
    taxon_count, unit = int(generator.choice([3, 4, 9, 30])), 10.0 ** generator.integers(0, 9)
    prior = str(generator.choice([FBD, "uniform", "skygrid", "birth-death"]))
    is_fossil = generator.random(taxon_count) < 0.5 * (prior != "birth-death")
    lineages = [([taxon], unit * generator.uniform(0.01, 1) * is_fossil[taxon]) for taxon in range(taxon_count)]
    ages = {f"t{members[0]}": draw_age_prior(age, generator) for members, age in lineages if age}
    clades = []
    while len(lineages) > 1:
        (first_taxa, first_age), (second_taxa, second_age) = (
            lineages.pop(generator.integers(len(lineages))) for _ in range(2)
        )
        lineages.append((first_taxa + second_taxa, max(first_age, second_age) + unit * 10 ** generator.uniform(-5, 0)))
        if generator.random() < 0.5:
            clades.append(
                (
                    first_taxa + second_taxa,
                    draw_age_prior(lineages[-1][1], generator) if generator.random() < 0.7 else None,
                )
            )
    settings = {
        "clock": str(generator.choice(["strict", "lognormal", "igr", "tk02"])),
        "clock_rate": [None, 1.0, 1e-3][generator.integers(3)],
        "strategy": "diversity" if "birth" in prior and seed % 2 else "random",
    }
    analysis = make_dated_analysis(taxon_count, clades, tree_prior=prior, ages=ages, **settings)
    for engine in ("dense", "sparse"):
        time_tree = start_chain(analysis, seed, engine)
        assert set(time_tree.tree.constraint_index) >= set(range(1, len(analysis.constraints) + 1))


@pytest.mark.parametrize(
    "settings",
    [
        {"tree_prior": "exponential", "priors": {"population_size": "1/x", "growth_rate": "uniform(-2e-4,-1e-4)"}},
        {"tree_prior": "exponential", "priors": {"population_size": "uniform(1e4,2e4)", "growth_rate": 0}},
        {"tree_prior": "skyline", "intervals": 4, "clock_rate": "uniform(1e-7,2e-7)"},
        {"tree_prior": "skygrid", "intervals": 30, "cutoff": 1e4, "clock_rate": "1/x"},
        {"tree_prior": "constant", "root_age": "uniform(100,101)"},
    ],
)
@pytest.mark.parametrize("site_count", [1, 40])
def test_the_sparse_start_is_within_the_priors(settings, site_count):
    ages = {"t0": 3, "t1": "uniform(0,5)", "t2": "normal(2,1)"}
    start_chain(make_dated_analysis(6, sites=site_count, ages=ages, **settings), engine="sparse")


def test_a_ladder_of_2000_taxa_between_an_old_fossil_and_a_close_root():
    analysis = make_dated_analysis(2000, tree_prior="uniform", ages={"t0": 228}, root_age=228.1, clock="igr")
    time_tree = start_chain(dataclasses.replace(analysis, start_tree=make_ladder_tree(2000)))
    assert time_tree.age[0] == 228 and time_tree.age[time_tree.nodes].max() == 228.1
    assert (np.diff(time_tree.age[time_tree.tree.node[3:4000:2]]) > 0).all()


def test_2000_taxa_with_many_fossils_give_finite_start():
    start_chain(
        make_dated_analysis(2000, tree_prior=FBD, ages={f"t{n}": f"uniform({n},{n + 5})" for n in range(0, 2000, 3)})
    )


def test_soft_calibrations_start_at_their_means():
    clades = [(range(3), "normal(20,0.1)"), (range(6), "normal(25,0.1)")]
    time_tree = start_chain(make_dated_analysis(12, clades, tree_prior="yule", root_age="normal(400,1)"))
    assert {20, 25, 400} <= set(time_tree.age)


@pytest.mark.parametrize("engine", ["dense", "sparse"])
def test_a_given_tree_keeps_its_root(engine):
    analysis = dataclasses.replace(make_dated_analysis(7, tree_prior="yule"), start_tree=make_ladder_tree(7))
    time_tree = start_chain(analysis, engine=engine)
    assert (np.diff(time_tree.age[time_tree.tree.node[3:14:2]]) > 0).all()


def test_a_fossil_starts_in_an_epoch_that_has_fossils():
    settings = {"tree_prior": FBD, "shifts": {"fossilization": [10]}, "priors": {"fossilization_1": 0}}
    assert 10 < start_chain(make_dated_analysis(5, ages={"t0": "uniform(1,11)"}, **settings)).age[0] < 11
    for age in ("uniform(1,10)", 10):
        with pytest.raises(InputError, match=r"t0 has the age .* no fossils"):
            start_chain(make_dated_analysis(5, ages={"t0": age}, **settings))


def test_conflicting_calibrations_error_names_both_clades():
    outer = Clade("outer", frozenset(range(4)), Distribution("uniform", (1, 5)))
    inner = Clade("inner", frozenset(range(2)), Distribution("exponential", (1,), 5))
    analysis = dataclasses.replace(make_dated_analysis(6, tree_prior="yule"), constraints=(outer, inner))
    with pytest.raises(InputError, match="outer is at most 5 old, but it holds inner, which is at least 5"):
        start_chain(analysis)
