"""Options whose meaning differs between MrBayes 3.2.7 and 3.2.8. The expected values are from MrBayes' source."""

import pytest
from mrbayes_helpers import write_nexus

from mcmcmc.config.loading import load_analysis

FOSSILS = "calibrate Ant=fixed(1); prset nodeagepr=calibrated brlenspr=clock:fossilization;"


def load_block(directory, commands, **options):
    """Load `commands` with a fossil. Return the time model, its priors by name and the joined notices."""
    analysis = load_analysis(write_nexus(directory, FOSSILS + commands), **options).analysis
    priors = {parameter.name: str(parameter.prior) for parameter in analysis.time.parameters}
    return analysis.time, priors, " ".join(analysis.alignment.notices)


@pytest.mark.parametrize(
    ("commands", "clock", "variance_prior", "notice"),
    [
        ("prset clockvarpr=igr;", "igr", "exponential(10)", "--clock gamma, and add its default"),
        ("prset clockvarpr=tk02;", "tk02", "exponential(1)", "--clock tk02-log"),
        ("prset clockvarpr=wn;", "igr", "exponential(10)", ""),
        ("prset clockvarpr=wn wnvarpr=exp(3) igrvarpr=exp(4);", "igr", "exponential(3)", "without effect"),
        ("prset clockvarpr=iln;", "lognormal", "exponential(1)", ""),
        ("prset clockvarpr=igr extinctionpr=exp(2);", "gamma", "exponential(1)", "since extinctionpr="),
        ("prset clockvarpr=iln; prset clockvarpr=igr igrvarpr=exp(4);", "gamma", "exponential(4)", "since clockvarpr="),
        ("prset clockvarpr=tk; link wnvar=(all);", "tk02-log", "exponential(1)", "since wnvar="),
        ("prset clockvarpr=ibr wnvarpr=exp(3);", "igr", "exponential(10)", "meaning of MrBayes 3.2.7"),
    ],
)
def test_clock_semantics_follow_detected_version(tmp_path, commands, clock, variance_prior, notice):
    time, priors, notices = load_block(tmp_path, commands)
    assert (time.clock, priors["clock_variance"]) == (clock, variance_prior)
    assert notice in notices


def test_clock_option_overrides_version_and_preserves_variance_prior(tmp_path):
    time, priors, _ = load_block(tmp_path, "prset clockvarpr=igr igrvarpr=exp(4);", clock="gamma")
    assert (time.clock, priors["clock_variance"]) == ("gamma", "exponential(4)")


def test_exponential_extinction_prior_selects_direct_rates(tmp_path):
    time, priors, _ = load_block(tmp_path, "prset speciationpr=exp(3) extinctionpr=exp(2) samplestrat=random 1: 5;")
    assert time.tree_prior.has_direct_rates
    names = "speciation_rate", "extinction_rate", "fossil_rate_1", "fossil_rate_2"
    assert [priors[name] for name in names] == ["exponential(3)", "exponential(2)", "beta(1,1)", "beta(1,1)"]


def test_exponential_extinction_prior_applies_to_turnover_without_sampled_ancestors(tmp_path):
    time, priors, _ = load_block(tmp_path, "prset extinctionpr=exp(2) samplestrat=fossiltip;")
    assert not time.tree_prior.has_direct_rates
    assert priors["turnover"] == "truncated-exponential(2)"


@pytest.mark.parametrize(("root_prior", "has_notice"), [("gamma(1,1)", True), ("uniform(2,9)", False)])
def test_notice_when_mrbayes_allows_sampled_ancestor_at_root(tmp_path, root_prior, has_notice):
    _, _, notices = load_block(tmp_path, f"prset treeagepr={root_prior};")
    assert ("sampled ancestor at the root" in notices) == has_notice
