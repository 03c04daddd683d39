"""The birth-death skyline, compared with its differential equations and with simulation, and end to end."""

import csv
import json
import math
from itertools import pairwise

import numpy as np
import pytest
from scenarios.dated import build_state_at, make_dated_analysis
from scenarios.time_trees import make_time_point
from scipy import integrate, stats

from mcmcmc import api
from mcmcmc.errors import InputError
from mcmcmc.jit.random import RandomStream
from mcmcmc.models.time.time_tree import TREE_TERM
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.models.tree_priors.simulation import SimulationInput
from mcmcmc.sampler.build import StateBuilder
from mcmcmc.sampler.starting import choose_starting_variables

SKYLINE = "birth-death-skyline"
ORIGIN = 3.0


def make_skyline_analysis(tip_ages, priors, **settings):
    ages = {f"t{tip}": age for tip, age in enumerate(tip_ages)}
    return make_dated_analysis(len(ages), tree_prior=SKYLINE, clock_rate=1, ages=ages, priors=priors, **settings)


def number_epochs(name, values):
    return {f"{name}_{epoch + 1}": value for epoch, value in enumerate(values)}


def compute_log_density(analysis, parents, ages):
    point = make_time_point(
        np.array(parents, np.int32), np.array(ages, float), np.zeros(len(ages)), [], np.random.default_rng(0)
    )
    return build_state_at(analysis, point).time_trees[0].sums[TREE_TERM]


@pytest.mark.parametrize("rho", [0, 0.4])
@pytest.mark.parametrize("boundaries", [None, (0.3, 2.6)])
@pytest.mark.parametrize("numbers", [(2.0, 0.4, 1.3), (0.2, 0.5, 0.9), (1, 1, 1), (30, 1e-3, 8)])
def test_density_matches_differential_equations(numbers, boundaries, rho):
    priors = number_epochs("reproductive_number", numbers) | {"origin": ORIGIN, "rho": rho}
    priors |= number_epochs("become_uninfectious_rate", (1.5, 0.7)) | number_epochs("sampling_proportion", (0.3, 0))
    # The first shift coincides with a boundary of the equal epochs.
    shifts = {"become_uninfectious_rate": [1.0], "sampling_proportion": [1.7]}
    settings = (
        {"shifts": shifts | {"reproductive_number": boundaries}} if boundaries else {"shifts": shifts, "intervals": 3}
    )
    tip_ages, node_ages = [0, 0, 0.8, 1.5], [0.5, 1.9, 2.4]
    analysis, boundaries = make_skyline_analysis(tip_ages, priors, **settings), boundaries or (1, 2)

    def get_rates(age):
        delta = 1.5 if age <= 1 else 0.7
        return numbers[np.searchsorted(boundaries, age)] * delta, delta, 0.3 * delta * (age <= 1.7)

    def compute_derivatives(_, state, birth_rate, delta, sampling_rate):
        # Stadler et al. (2013), with p the probability of leaving no sample.
        p = state[0]
        return delta - sampling_rate - (
            birth_rate + delta
        ) * p + birth_rate * p**2, 2 * birth_rate * p - birth_rate - delta

    states = {0: (1 - rho, 0)}
    for start, end in pairwise(sorted({*tip_ages, *node_ages, *boundaries, 1, 1.7, ORIGIN})):
        options = {"args": get_rates(end), "rtol": 1e-12, "atol": 1e-14}
        states[end] = integrate.solve_ivp(compute_derivatives, (start, end), states[start], "DOP853", **options).y[
            :, -1
        ]
    expected = states[ORIGIN][1] - math.log(1 - states[ORIGIN][0]) - math.log(2 * 2 if rho else 24)
    expected += sum(math.log(2 * get_rates(age)[0]) + states[age][1] for age in node_ages)
    expected += sum(math.log(rho if rho and not age else get_rates(age)[2]) - states[age][1] for age in tip_ages)
    parents = [4, 4, 5, 5, 6, 6]
    assert compute_log_density(analysis, parents, tip_ages + node_ages) == pytest.approx(expected, abs=1e-8)
    assert compute_log_density(analysis, parents, [*tip_ages, 0.5, 1.9, ORIGIN + 0.1]) == -math.inf


@pytest.mark.parametrize("rho", [0, 0.5])
def test_density_integrates_to_simulated_probability(rho):
    """The event is a tree of three tips, two of them in the present if `rho` is positive."""
    priors = {"reproductive_number_1": 0.6, "reproductive_number_2": 1.8, "become_uninfectious_rate": 0.6}
    priors |= {"sampling_proportion": 0.4, "rho": rho, "origin": ORIGIN}
    is_serial = np.array([not rho, not rho, True])
    analysis = make_skyline_analysis([f"uniform(0,{ORIGIN})" if flag else 0 for flag in is_serial], priors, intervals=2)
    rng, prior, draw_count = np.random.default_rng(0), analysis.time.tree_prior, 40_000

    values = {role: [epoch.prior.arguments[0] for epoch in epochs] for role, epochs in prior.parameters.items()}
    inputs = SimulationInput(prior, values, [0] * 3, math.nan)
    trees = (get_tree_prior(SKYLINE).simulate_tree(inputs, rng) for _ in range(draw_count))
    is_event = [tree is not None and np.array_equal(tree.ages[:3] > 0, is_serial) for tree in trees]

    # Monte Carlo integration over the three labeled topologies and ages that are uniform in their ranges.
    weights = []
    for outgroup in range(3):
        parents = np.array([3 + (tip == outgroup) for tip in range(3)] + [4], np.int32)
        point = make_time_point(parents, np.array([0, 0, 0.1, 1, 2]), np.zeros(5), [], rng)
        time_tree = build_state_at(analysis, point).time_trees[0]
        update_log_prior = time_tree.update_log_prior
        for tip_ages in rng.uniform(0, ORIGIN, (draw_count // 6, 3)) * is_serial:
            min_age = np.delete(tip_ages, outgroup).max()
            age = rng.uniform(min_age, ORIGIN)
            min_root_age = max(age, tip_ages[outgroup])
            time_tree.age[time_tree.nodes] = *tip_ages, age, rng.uniform(min_root_age, ORIGIN)
            update_log_prior(time_tree, True)
            volume = 3 * ORIGIN ** is_serial.sum() * (ORIGIN - min_age) * (ORIGIN - min_root_age)
            weights.append(volume * math.exp(time_tree.sums[TREE_TERM]))
    standard_error = math.hypot(stats.sem(is_event), stats.sem(weights))
    assert standard_error < 0.03 * np.mean(is_event)
    assert abs(np.mean(is_event) - np.mean(weights)) < stats.norm.isf(5e-6) * standard_error


@pytest.mark.parametrize(
    "origin", [4.001, "uniform(0,4.5)", "uniform(1e3,2e3)", "lognormal(0,1)", "1/x", "9+gamma(1,1)"]
)
def test_starting_tree_is_younger_than_origin(origin):
    analysis = make_skyline_analysis([0, 1, 2, 4, "uniform(3,50)"], {"origin": origin})
    for seed in range(5):
        state = build_state_at(analysis, choose_starting_variables(StateBuilder(analysis), RandomStream(seed)))
        assert np.isfinite(state.log_prior)


@pytest.mark.parametrize(
    ("priors", "message"), [({"origin": "uniform(1,4)"}, "older than the root"), ({"sampling_proportion": 0}, "both 0")]
)
def test_priors_that_exclude_the_tips_are_refused(priors, message):
    with pytest.raises(InputError, match=message):
        make_skyline_analysis([0, 1, 4], priors)


def test_simulated_epidemic_runs_resumes_and_reports(tmp_path):
    config, data, dates, output = (tmp_path / name for name in ("time.toml", "data.fasta", "ages.csv", "out"))
    config.write_text(f'[time]\ntree_prior = "{SKYLINE}"\nintervals = 2\npriors.reproductive_number_1 = 0.5\n')
    api.simulate(data, config=config, taxa=8, sites=200, seed=1, dates_output=dates)
    options = {"ranks": 1, "auto_stop": False}
    api.run(data, output, config=config, dates=dates, model="JC", runs=2, chains=1, generations=60_000, **options)
    api.run(data, output, config=output / "analysis.toml", generations=80_000, **options)
    parameters = json.loads((output / "summary.json").read_text())["parameters"]
    assert parameters["origin"]["mean"] > parameters["root_age"]["mean"] and "reproductive_number_2" in parameters
    rows = list(csv.DictReader((output / "reproductive_number.tsv").read_text().splitlines(), delimiter="\t"))
    assert float(rows[0]["median"]) == 0.5 and float(rows[-1]["lower95"]) < float(rows[-1]["upper95"])
    report = (output / "report.html").read_text()
    assert "Reproductive number through time" in report and "the reproductive number of epoch 2" in report
