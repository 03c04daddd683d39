"""Compare the free parameters, links and prior densities of translated blocks with those that MrBayes samples."""

import re

import numpy as np
import pytest
from mrbayes_helpers import DNA, MIXED, interpret_block, run_mrbayes, write_nexus

from mcmcmc.config.loading import load_analysis
from mcmcmc.config.priors import make_scipy_distribution, parse_prior

THREE_DIVISIONS = "partition p = 3: 1-6, 7-12, 13-18; set partition=p;"
SIX_DIVISIONS = "partition p = 6: 1-18, 19-21, 22-24, 25-27, 28-30, 31-36; set partition=p;"
PAIRS = "pairs 1:2, 3:4, 5:6;"


def list_link_groups(parameter_ids):
    """Return for each division the index of the first division with the same entry in `parameter_ids`, or None."""
    return [None if parameter_id is None else parameter_ids.index(parameter_id) for parameter_id in parameter_ids]


def find_free_parameter(*parameters):
    return next((parameter.name for parameter in parameters if parameter and parameter.is_free), None)


@pytest.mark.parametrize(
    ("rows", "commands"),
    [
        (DNA, THREE_DIVISIONS + "lset nst=6 rates=invgamma; prset ratepr=variable;"),
        (
            DNA,
            THREE_DIVISIONS
            + "lset nst=2 rates=invgamma; unlink tratio=(all) shape=(1) pinvar=(2-3); link tratio=(1,3);",
        ),
        (DNA, THREE_DIVISIONS + "lset nst=6; lset app=(2) nst=mixed; lset app=(3) nst=2; unlink brlens=(3);"),
        (
            DNA,
            THREE_DIVISIONS
            + "lset rates=gamma; lset applyto=(1) ngammacat=6; prset applyto=(3) statefreqpr=dir(2,2,2,2);",
        ),
        (
            DNA,
            THREE_DIVISIONS + "lset rates=invgamma; prset app=(1) shapepr=exp(2); prset app=(2) pinvarpr=fixed(0.2);",
        ),
        (
            DNA,
            THREE_DIVISIONS
            + PAIRS
            + "lset nst=6 rates=invgamma; lset app=(1) nucmodel=doublet; lset app=(3) nucmodel=codon;",
        ),
        (DNA, THREE_DIVISIONS + "lset nst=2 nucmodel=codon; lset app=(2) code=yeast; lset app=(3) omegavar=ny98;"),
        (DNA, THREE_DIVISIONS + "lset nucmodel=codon omegavar=m3; unlink omega=(2); prset app=(1,2) ratepr=variable;"),
        (
            DNA,
            f"lset nst=6; {THREE_DIVISIONS} prset statefreqpr=fixed(equal); "
            "lset app=(1) nucmodel=4by4; unlink statefr=(all);",
        ),
        (MIXED, SIX_DIVISIONS + "lset rates=gamma coding=all; prset aamodelpr=mixed;"),
        (MIXED, SIX_DIVISIONS + "lset rates=invgamma coding=all; prset aamodelpr=mixed; unlink aamodel=(all);"),
        (
            MIXED,
            SIX_DIVISIONS
            + "lset nst=6 coding=all; prset app=(2) aamodelpr=fixed(gtr); prset app=(3) aamodelpr=fixed(equalin);",
        ),
        (
            MIXED,
            SIX_DIVISIONS + "lset coding=all; prset aamodelpr=fixed(wag); prset app=(2,3) statefreqpr=dirichlet(20);",
        ),
    ],
)
def test_parameters_are_free_and_linked_as_in_mrbayes(program, tmp_path, rows, commands):
    path = write_nexus(tmp_path, commands, rows)
    analysis, values = load_analysis(path).analysis, interpret_block(path).values
    # A division of standard characters is split into one partition per state count.
    first_sites = [int(partition["sites"].split("-")[0]) - 1 for partition in values["partitions"].values()]
    partitions = [
        next(partition for partition in analysis.partitions if site in partition.columns) for site in first_sites
    ]
    models = [partition.model for partition in partitions]
    ids_by_column_pattern = {
        "kappa|r\\(": [find_free_parameter(*model.exchangeabilities) for model in models],
        "pi\\([A-Z0]": [find_free_parameter(model.frequencies) for model in models],
        "alpha": [model.site_rates and find_free_parameter(*model.site_rates.parameters) for model in models],
        "pinvar": [find_free_parameter(model.pinvar) for model in models],
        "omega": [model.selection and find_free_parameter(*model.selection.omegas) for model in models],
        "aamodel": [find_free_parameter(model.matrix_choice) for model in models],
        "m\\{": [
            model.multiplier and find_free_parameter(model.multiplier[0]) and model.multiplier[1] for model in models
        ],
        "TL": [partition.length_set for partition in partitions],
    }
    _, columns = run_mrbayes(program("mb"), tmp_path, commands, rows)
    for pattern, parameter_ids in ids_by_column_pattern.items():
        mrbayes_ids = [None] * len(partitions)
        for name in (name for name in columns if re.match(pattern, name) and not name.startswith("pi(N)")):
            numbers = re.search(r"\{(.*)\}", name)[1]
            for number in range(1, len(partitions) + 1) if numbers == "all" else map(int, numbers.split(",")):
                mrbayes_ids[number - 1] = numbers
        assert list_link_groups(parameter_ids) == list_link_groups(mrbayes_ids), pattern


def compute_log_density(text, values, support="age"):
    return make_scipy_distribution(parse_prior(text, support)).logpdf(values)


def assert_same_prior(log_prior, columns):
    """Assert that `log_prior` equals the LnPr column up to a constant.

    MrBayes accumulates the prior ratios of its moves, so LnPr is the log density that it actually samples.
    """
    assert np.ptp(log_prior) > 0.5
    assert np.ptp(columns["LnPr"] - log_prior) < 1e-5


@pytest.mark.parametrize(
    "prior",
    [
        "",
        "offsetexp(.3,.5)",
        "truncatednormal(.3,.4,.2)",
        "lognormal(.5,.2)",
        "offsetlognormal(.3,.5,.1)",
        "gamma(.5,.2)",
        "offsetgamma(.3,.5,.1)",
    ],
)
def test_calibration_density_matches_mrbayes(program, tmp_path, prior):
    commands = f"prset brlenspr=clock:uniform {prior and 'treeagepr=' + prior}; prset statefreqpr=fixed(equal);"
    root_age = interpret_block(write_nexus(tmp_path, commands)).values["time"]["root_age"]
    _, columns = run_mrbayes(program("mb"), tmp_path, commands, generations=10000)
    # Given the root, the three other nodes are uniform below it.
    assert_same_prior(compute_log_density(root_age, columns["TH"]) - 3 * np.log(columns["TH"]), columns)


@pytest.mark.parametrize(
    ("ploidy", "prior", "growth"),
    [
        ("diploid", "gamma(2,4)", 0),
        ("haploid", "lognormal(1,1)", 0),
        ("zlinked", "normal(2,1)", 3),
        ("diploid", "uniform(1,9)", 2),
    ],
)
def test_coalescent_density_matches_mrbayes(program, tmp_path, ploidy, prior, growth):
    rows, rate = dict(list(DNA.items())[:3]), 0.1
    commands = (
        f"lset ploidy={ploidy}; prset brlenspr=clock:coalescence popsizepr={prior} growthpr=fixed({growth}) "
        f"clockratepr=fixed({rate}) statefreqpr=fixed(equal);"
    )
    priors = interpret_block(write_nexus(tmp_path, commands, rows)).values["time"]["priors"]
    _, columns = run_mrbayes(program("mb"), tmp_path, commands, rows, 3000)
    population_size = columns["popsize"] * {"haploid": 1, "zlinked": 1.5, "diploid": 2}[ploidy]
    root_age, node_age = columns["TH"] / rate, (columns["TL"] - 2 * columns["TH"]) / rate
    growth_rate = parse_prior(priors.get("growth_rate", "fixed(1e-9)"), "real").arguments[0]
    pair_intensity = (2 * np.expm1(growth_rate * node_age) + np.expm1(growth_rate * root_age)) / growth_rate
    log_tree_density = (
        growth_rate * (node_age + root_age) - 2 * np.log(population_size) - pair_intensity / population_size
    )
    assert_same_prior(log_tree_density + compute_log_density(priors["population_size"], population_size), columns)


def test_single_argument_dirichlet_matches_mrbayes(program, tmp_path):
    commands = "lset nst=6; prset revmatpr=dirichlet(30) statefreqpr=dirichlet(12) brlenspr=unconstrained:exp(4);"
    priors = interpret_block(write_nexus(tmp_path, commands)).values["priors"]
    _, columns = run_mrbayes(program("mb"), tmp_path, commands, generations=3000)
    log_prior = -4 * columns["TL"]
    for name, prefix in (("rates", "r("), ("frequencies", "pi(")):
        proportions = np.array([values for label, values in columns.items() if label.startswith(prefix)])
        log_prior += (np.array(parse_prior(priors[name], "simplex", len(proportions)).arguments) - 1) @ np.log(
            proportions
        )
    assert_same_prior(log_prior, columns)


@pytest.mark.parametrize("option", ["clockratepr=fixed(1)", "clockratepr=fixed(0.5)", "nodeagepr=calibrated"])
def test_calibrations_are_enabled_as_in_mrbayes(program, tmp_path, option):
    commands = f"calibrate Ant=fixed(7); prset brlenspr=clock:uniform treeagepr=uniform(1,20) {option};"
    time = interpret_block(write_nexus(tmp_path, commands)).values["time"]
    _, columns = run_mrbayes(program("mb"), tmp_path, commands, generations=5000)
    min_root_age = columns["TH"].min() / parse_prior(time["clock_rate"], "positive").arguments[0]
    assert bool(time.get("ages")) == (min_root_age > 7)
