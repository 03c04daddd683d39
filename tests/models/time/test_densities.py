"""Densities of tree priors and clocks, compared with differential equations, integrals and MrBayes' logs."""

import itertools
import math
import subprocess

import numpy as np
import pytest
from scenarios.dated import build_state_at, make_dated_analysis
from scenarios.time_trees import make_time_point
from scipy import integrate, stats

from mcmcmc.config.loading import load_analysis
from mcmcmc.formats.logs.reader import read_logs
from mcmcmc.models.time.build import list_distinct_clades
from mcmcmc.models.time.time_tree import RATE_TERM, TREE_TERM

FBD = "fossilized-birth-death"


def build_time_tree(analysis, parents, ages, log_rates=None):
    """Return the evaluated `TimeTree` with `parents` and `ages`. Every parameter of `analysis` must be fixed."""
    clades = [clade.taxa for clade in list_distinct_clades(analysis)]
    log_rates = np.zeros(len(ages)) if log_rates is None else log_rates
    parents, generator = np.array(parents, np.int32), np.random.default_rng(0)
    return build_state_at(
        analysis, make_time_point(parents, np.array(ages, float), log_rates, [], generator, clades)
    ).time_trees[0]


def make_fixed_analysis(taxon_count, **settings):
    return make_dated_analysis(taxon_count, clock_rate=1, root_age="exponential(1)", **settings)


@pytest.mark.parametrize("net_rate", [1e-12, 0.3, 1e9])
def test_yule_is_a_product_of_waiting_times(net_rate):
    analysis = make_fixed_analysis(4, tree_prior="yule", priors={"diversification": net_rate})
    # k lineages split at the rate k * net_rate. There are 18 labelled histories.
    expected = math.log(2 * net_rate * 3 * net_rate / 18) - net_rate * (2 * 3 + 3 * 1.5 + 4 * 0.5)
    assert build_time_tree(analysis, [4, 4, 5, 5, 6, 6], [0, 0, 0, 0, 0.5, 2, 5]).sums[TREE_TERM] == pytest.approx(
        expected, rel=1e-12
    )


@pytest.mark.parametrize("strategy", ["random", "diversity", "cluster"])
def test_birth_death_integrates_to_probability_of_species_count(strategy):
    priors = {"diversification": 0.5, "turnover": 0.6, "sampling": 0.5}
    analysis = make_fixed_analysis(3, tree_prior="birth-death", strategy=strategy, priors=priors)
    total, _ = integrate.fixed_quad(
        np.vectorize(
            lambda age: 3 * math.exp(build_time_tree(analysis, [3, 3, 4, 4], [0, 0, 0, age, 2]).sums[TREE_TERM])
        ),
        0,
        2,
        n=14,
    )
    # Kendall (1948): the descendants of a surviving lineage are geometric.
    ratio = 1.25 * math.expm1(1) / (1.25 * math.e - 0.75)
    assert total == pytest.approx(stats.nbinom.pmf(6 - 2, 2, 1 - ratio), rel=1e-8)


def test_the_uniform_prior_integrates_to_one():
    analysis = make_fixed_analysis(3, tree_prior="uniform", ages={"t1": 0.4, "t2": 1.5})
    tips, total = [0, 0.4, 1.5], 0.0
    for outgroup, (low, high) in itertools.product(range(3), [(0.4, 1.5), (1.5, 2)]):
        time_tree = build_time_tree(
            analysis, [3 + (tip == outgroup) for tip in range(3)] + [4], [*tips, (low + high) / 2, 2]
        )
        total += (high - low) * math.exp(time_tree.sums[TREE_TERM])
    assert total == pytest.approx(1, rel=1e-12)


@pytest.mark.parametrize(
    ("net_rate", "turnover", "fossilization", "sampling"),
    [
        (0.4, 0.5, 0.3, 0.6),
        (1e-9, 1 - 1e-9, 1e-9, 1e-8),
        (3, 1e-12, 1e-12, 1),
        (0.5, 0.5, 0.999, 1e-6),
        (400, 0.2, 0.5, 1),
    ],
)
def test_fossilized_birth_death_matches_differential_equations(net_rate, turnover, fossilization, sampling):
    priors = {"diversification": net_rate, "turnover": turnover, "fossilization": fossilization, "sampling": sampling}
    analysis = make_fixed_analysis(4, tree_prior=FBD, ages={"t2": 0.8, "t3": 1.5}, priors=priors)
    birth_rate = net_rate / (1 - turnover)
    death_rate = birth_rate * turnover
    fossil_rate = death_rate * fossilization / (1 - fossilization)

    def compute_derivatives(_, state):
        p_sampled, p_unsampled, _ = state
        return (
            fossil_rate + (net_rate - fossil_rate) * p_sampled - birth_rate * p_sampled**2,
            death_rate * p_sampled - p_unsampled * (birth_rate * p_sampled + fossil_rate),
            net_rate - fossil_rate - 2 * birth_rate * p_sampled,
        )

    start = sampling, 1 - sampling, 0
    solution = integrate.solve_ivp(
        compute_derivatives, (0, 2), start, "LSODA", [0.5, 0.8, 2], rtol=1e-11, atol=[1e-28, 1e-28, 1e-12]
    )
    p_sampled, p_unsampled, log_q = solution.y
    expected = math.log(sampling**2 * fossil_rate**2 * p_unsampled[1] * 2 * birth_rate * 2 / 4 / p_sampled[2] ** 2)
    expected += log_q[0] - log_q[1] + 2 * log_q[2]
    time_tree = build_time_tree(analysis, [4, 4, 6, 5, 5, 6], [0, 0, 0.8, 1.5, 0.5, 1.5, 2])
    assert time_tree.sums[TREE_TERM] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("clock", ["gamma", "igr", "tk02", "tk02-log"])
def test_clocks_have_the_variances_that_mrbayes_defines(clock):
    analysis = make_fixed_analysis(3, tree_prior="uniform", clock=clock, priors={"clock_variance": 0.3})
    rates = np.array([0.5, 1.2, 0.9, 1.7, 1.0])
    time_tree = build_time_tree(analysis, [3, 3, 4, 4], [0, 0, 0, 0.5, 2], np.log(rates))
    for node, parent, duration in [(0, 3, 0.5), (2, 4, 2)]:
        mean, variance = {
            "gamma": (1, 0.3),
            "igr": (1, 0.3 / duration),
            "tk02": (rates[parent], 0.3 * duration),
            "tk02-log": (rates[parent], rates[parent] ** 2 * math.expm1(0.3 * duration)),
        }[clock]
        moment_ratio = 1 + variance / mean**2
        distribution = (
            stats.gamma(1 / variance, 0, variance)
            if clock in ("gamma", "igr")
            else stats.lognorm(np.log(moment_ratio) ** 0.5, 0, mean / moment_ratio**0.5)
        )
        assert distribution.stats() == pytest.approx((mean, variance))
        assert time_tree.terms[node, RATE_TERM] == pytest.approx(distribution.logpdf(rates[node]) + np.log(rates[node]))


TIPS = "calibrate e=uniform(0.1,0.9) f=fixed(0.5) g=uniform(0.6,2);"
CLADE = "constraint group = a b e; prset topologypr=constraints(group); calibrate group=offsetexponential(0.2,1);"
RATES_FIXED = "speciationpr=fixed(0.8) extinctionpr=fixed(0.6) sampleprob=0.3"
FOSSILS = f"{TIPS} prset brlenspr=clock:fossilization {RATES_FIXED} fossilizationpr=fixed(0.4)"
BLOCKS = {
    "uniform": "prset brlenspr=clock:uniform;",
    "uniform-dated": f"{TIPS} {CLADE} prset brlenspr=clock:uniform;",
    **{
        f"birth-death-{strategy}": f"{CLADE} prset brlenspr=clock:birthdeath {RATES_FIXED} samplestrat={strategy};"
        for strategy in ("random", "diversity", "cluster")
    },
    "fossils": f"{CLADE} {FOSSILS};",
    "fossil-tips": f"{FOSSILS} samplestrat=fossiltip;",
    "fossils-diversity": f"{FOSSILS} samplestrat=diversity;",
    "fossils-shifts": f"{FOSSILS} samplestrat=random 1: 0.3;",
    "fossils-diversity-shifts": f"{FOSSILS} samplestrat=diversity 1: 0.3;",
}


@pytest.mark.parametrize("name", BLOCKS)
def test_differences_of_the_log_prior_are_those_of_mrbayes(name, program, tmp_path):
    matrix = "\n".join(f"{taxon} A" for taxon in "abcdefg")
    (tmp_path / "in.nex").write_text(
        f"#NEXUS\nbegin data; dimensions ntax=7 nchar=1; format datatype=dna; matrix\n{matrix}\n; end;\n"
        f"begin mrbayes; set autoclose=yes usebeagle=no seed=1 swapseed=1 precision=15; {BLOCKS[name]}\n"
        "prset nodeagepr=calibrated statefreqpr=fixed(0.25,0.25,0.25,0.25) treeagepr=offsetexponential(0.55,1.5);\n"
        "mcmc data=no nruns=1 nchains=1 ngen=6000 samplefreq=100 checkpoint=no; end;\n"
    )
    subprocess.run([program("mb"), "in.nex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    analysis, logged = load_analysis(tmp_path / "in.nex").analysis, read_logs([tmp_path / "in.nex.t"]).posterior
    assert logged.taxa == analysis.alignment.taxa
    trees, log_priors = next(logged.runs[0].trees()), []
    for parents, lengths in zip(trees.parents, trees.lengths.astype(float), strict=True):
        depths = np.zeros(len(parents) + 1)
        for node in reversed(range(len(parents))):
            depths[node] = depths[parents[node]] + lengths[node]
        ages = depths[0] - depths
        for exact_age in (0, 0.5):
            ages[np.abs(ages - exact_age) < 1e-6] = exact_age
        log_priors.append(build_time_tree(analysis, parents, ages).sums.sum())
    expected_log_priors = np.loadtxt(tmp_path / "in.nex.p", skiprows=2)[:, 2]
    # The trees are read in single precision, and the first has its fossils at the bounds of their ranges.
    is_root_child = trees.parents == trees.parents.shape[1]
    has_root_fossil = (is_root_child & (trees.lengths == 0)).any(axis=1)[1:]
    differences = (log_priors - expected_log_priors)[1:]
    assert np.all(differences[has_root_fossil] == -np.inf)
    assert np.ptp(differences[~has_root_fossil]) < 1e-3 and np.ptp(expected_log_priors[1:][~has_root_fossil]) > 1


def test_critical_fossilized_birth_death_without_fossils_is_the_limit_of_a_growing_one():
    log_densities = []
    for extinction_rate in (0.5, 0.5 - 1e-7):
        priors = {"speciation_rate": 0.5, "extinction_rate": extinction_rate, "fossil_rate": 0, "sampling": 0.4}
        analysis = make_fixed_analysis(4, tree_prior=FBD, priors=priors)
        log_densities.append(build_time_tree(analysis, [4, 4, 6, 5, 5, 6], [0, 0, 0, 0, 0.5, 1.5, 2]).sums[TREE_TERM])
    assert log_densities[0] == pytest.approx(log_densities[1], abs=1e-5)
