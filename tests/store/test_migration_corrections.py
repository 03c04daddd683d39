"""Stores of format 1 whose posterior has been corrected are detected, and their sampled priors are recovered."""

from dataclasses import replace

import pytest
from analysis_helpers import simulate_dna

from mcmcmc.config.resolution import complete_settings, resolve_analysis
from mcmcmc.config.settings_file import validate_settings
from mcmcmc.store.migration import find_corrections, migrate_settings, rebuild_notices

ALIGNMENT = simulate_dna(5, 40)
FOSSILS = {"tree_prior": "fossilized-birth-death", "ages": {"t3": 2, "t4": 5}}
RATE_PRIOR = {"clock_rate": "lognormal(-5,1.25)"}


def make_settings(time, **options):
    return complete_settings(ALIGNMENT, validate_settings({"model": "JC", "time": time, **options}))


@pytest.mark.parametrize(
    ("time", "reason"),
    [
        (FOSSILS, "at the root"),
        (FOSSILS | {"root_age": "uniform(6,9)"}, "narrowed"),
        (FOSSILS | {"root_age": 9}, None),
        (FOSSILS | {"strategy": "fossiltip"}, None),
        ({"tree_prior": "birth-death"} | RATE_PRIOR, "narrowed"),
        ({"tree_prior": "birth-death", "clock_rate": 0.01}, None),
        ({"tree_prior": "skygrid", "ages": {"t4": 5}}, None),
        ({"tree_prior": "skygrid", "ages": {"t4": 5}, "priors": {"population_size": "1/x"}}, None),
        ({"tree_prior": "skygrid", "ages": {"t4": 5}, "priors": {"population_size": "exp(1)"}} | RATE_PRIOR, None),
    ],
)
def test_only_a_changed_posterior_has_a_correction(time, reason):
    reasons = [correction.reason for correction in find_corrections(ALIGNMENT, make_settings(time), 1)]
    assert len(reasons) == (reason is not None) and all(reason in text for text in reasons)


def test_fossils_inside_a_constraint_were_never_at_the_root():
    settings = make_settings(FOSSILS, constraints={"ingroup": {"taxa": ["t1", "t3", "t4"]}})
    assert not find_corrections(ALIGNMENT, settings, 1)


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        (FOSSILS, ["5+exponential(0.033)", "lognormal(-4.1,2.5)", "lognormal(-2.2,2.5)", None]),
        (
            {"tree_prior": "birth-death"} | RATE_PRIOR,
            ["exponential(0.014)", "lognormal(-5,1.25)", "lognormal(-3.1,2.5)", None],
        ),
        ({"tree_prior": "skygrid"} | RATE_PRIOR, ["None", "lognormal(-5,1.25)", "lognormal(2.9,2.5)", 35.0]),
        (
            {"tree_prior": "constant", "root_age": "uniform(6,9)"},
            ["uniform(6,9)", "lognormal(-3.5,2.5)", "lognormal(1.3,2.5)", None],
        ),
    ],
)
def test_migrated_settings_give_the_priors_that_release_0_2_1_resolved(time, expected):
    settings = make_settings(time)
    model = resolve_analysis(ALIGNMENT, migrate_settings(settings, find_corrections(ALIGNMENT, settings, 1))).time
    cutoff = model.tree_prior.times.get("size", [None])[-1]
    assert [str(model.root_age), *(str(parameter.prior) for parameter in model.parameters[:2]), cutoff] == expected


@pytest.mark.parametrize("has_constant_sites", [True, False])
def test_format_1_store_of_variable_sites_gets_a_notice(has_constant_sites):
    alignment = simulate_dna(8, 3000, 0.01)
    if not has_constant_sites:
        alignment = replace(alignment, matrix=alignment.codes[:, (alignment.codes != alignment.codes[0]).any(axis=0)])
    settings = complete_settings(alignment, validate_settings({"model": "JC"}))
    notices = rebuild_notices("snps.fasta", alignment, settings, resolve_analysis(alignment, settings))
    assert any("--constant-sites" in notice for notice in notices) != has_constant_sites
