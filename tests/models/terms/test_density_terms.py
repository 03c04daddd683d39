"""A new density term needs one declaration, and a prior's argument can be a parameter."""

from dataclasses import replace

import dendropy
import numpy as np
import pytest
import reference
from analysis_helpers import make_analysis, simulate_dna, write_fasta
from job_helpers import run_job

from mcmcmc import api
from mcmcmc.jit import entry
from mcmcmc.models.terms import catalogue
from mcmcmc.models.terms.term import DensityTerm, TermSpec
from mcmcmc.postprocess.draws import subsample_draws
from mcmcmc.sampler.ensemble import build_ensembles
from mcmcmc.sampler.plan import make_plan
from mcmcmc.samples import Column
from mcmcmc.spec.analysis import Distribution, Parameter
from mcmcmc.store.reader import open_store
from mcmcmc.tree.tree import Tree, compute_tree_length

SITE_COUNT = 50
PENALTY = 10.0


class LengthPenalty(DensityTerm):
    """A log density of -PENALTY times the tree length. It reports each branch's expected number of substitutions."""

    tree: Tree


@entry
def add_penalty(term: LengthPenalty, log_prior: float, from_scratch: bool) -> float:
    return log_prior - PENALTY * compute_tree_length(term.tree, 0)


@entry
def fill_penalty_sample(term: LengthPenalty) -> None:
    term.statistics[0] = SITE_COUNT * compute_tree_length(term.tree, 0)
    term.log_components[0] = -PENALTY * compute_tree_length(term.tree, 0)
    for edge in range(term.tree.edge_count):
        term.branch_attributes[0, edge] = SITE_COUNT * term.tree.length[0, edge]


def make_penalty(tree, parameters, variables):
    return LengthPenalty(
        tree=tree,
        statistics=np.zeros(1),
        log_components=np.zeros(1),
        branch_attributes=np.zeros((1, tree.edge_count)),
        evaluate=add_penalty,
        fill_sample=fill_penalty_sample,
    )


PENALTY_SPEC = TermSpec(make_penalty, (Column("total_substitutions"),), ("penalty",), ("substitutions",))


def register_term(monkeypatch, spec):
    monkeypatch.setattr(catalogue, "TERM_CATALOGUE", [*catalogue.TERM_CATALOGUE, lambda analysis: [spec]])


def sample_columns(analysis, sample_count):
    """The samples of one run by column name, in the order of the columns."""
    plan = make_plan(analysis)
    ensemble = build_ensembles(analysis, {0: range(plan.chains)})[0]
    draws = ensemble.advance_to(plan.warmup + sample_count * plan.swap_interval, plan.swap_interval)
    return dict(zip((column.name for column in plan.columns), draws.values.T, strict=True))


def assert_mean_equals(series, expected):
    assert abs(np.mean(series) - expected) < 4 * reference.compute_batch_means_error(series)


def test_new_term_changes_target_and_adds_columns(monkeypatch):
    """The penalty turns the exponential(10) prior on each of 7 branches into exponential(20)."""
    register_term(monkeypatch, PENALTY_SPEC)
    analysis = make_analysis(simulate_dna(5, SITE_COUNT), "K80", branch_prior="exponential(10)", prior_only=True)
    columns = sample_columns(analysis, 20_000)
    components = [f"log_prior.{name}" for name in ("topology", "branch_lengths", "kappa", "penalty")]
    assert list(columns) == ["log_likelihood", "log_prior", "tree_length", "kappa", "total_substitutions", *components]
    assert_mean_equals(columns["tree_length"], 7 / 20)
    assert columns["total_substitutions"] == pytest.approx(SITE_COUNT * columns["tree_length"])
    assert columns["log_prior"] == pytest.approx(sum(columns[name] for name in components))


def test_term_that_differs_from_its_declaration_is_refused(monkeypatch):
    register_term(monkeypatch, replace(PENALTY_SPEC, columns=()))
    with pytest.raises(ValueError, match=r"LengthPenalty .* TermSpec declares"):
        build_ensembles(make_analysis(simulate_dna(5, SITE_COUNT), "JC", chains=1), {0: range(1)})


@pytest.mark.parametrize(
    ("options", "expected_attributes"),
    [
        ({}, ["substitutions"]),
        (
            {"tree_prior": "birth-death", "clock": "lognormal", "clock_rate": "lognormal(-2,1)"},
            ["rate", "substitutions"],
        ),
    ],
    ids=["unrooted", "relaxed-clock"],
)
def test_new_branch_attribute_reaches_store_and_export(options, expected_attributes, monkeypatch, tmp_path):
    register_term(monkeypatch, PENALTY_SPEC)
    data = write_fasta(tmp_path / "data.fasta", simulate_dna(5, SITE_COUNT))
    output_directory = run_job(data, tmp_path / "out", 50, **options)
    with open_store(output_directory) as store:
        (trees,) = store.posterior.runs[0].trees()
        draws = list(subsample_draws(store.analysis, store.posterior, [0, 0], 100))[:50]
    assert list(trees.branch_attributes) == expected_attributes
    substitutions = trees.branch_attributes["substitutions"]
    # Each draw has one set of lengths in substitutions per site, into which the new attribute is not multiplied.
    assert np.concatenate([draw.lengths for draw in draws]) == pytest.approx(substitutions / SITE_COUNT, rel=1e-5)

    api.export(output_directory, "beast", tmp_path / "beast", keep_burnin=True)
    exported_trees = dendropy.TreeList.get(path=tmp_path / "beast" / "data.run1.trees", schema="nexus")
    for tree, expected in zip(exported_trees, substitutions, strict=True):
        by_taxon = {leaf.taxon.label: float(leaf.annotations["substitutions"].value) for leaf in tree.leaf_nodes()}
        assert [by_taxon[f"t{taxon}"] for taxon in range(5)] == pytest.approx(expected[:5], rel=1e-5)


def test_hyperparameter_gives_exact_marginal_prior():
    """With kappa ~ exponential(rate) and rate ~ gamma(3, 2), kappa is Lomax: P(kappa > x) = (1 + x / 2) ** -3."""
    analysis = make_analysis(simulate_dna(4, SITE_COUNT), "K80", prior_only=True)
    (partition,) = analysis.partitions
    rate = Parameter("kappa_rate", ("kappa_rate",), "positive", Distribution("gamma", (3, 2)))
    (kappa,) = partition.model.exchangeabilities
    kappa = replace(kappa, prior=Distribution("exponential", (10,)), hyperparameters=((0, rate),))
    partition = replace(partition, model=replace(partition.model, exchangeabilities=(kappa,)))
    columns = sample_columns(replace(analysis, partitions=(partition,)), 40_000)
    assert_mean_equals(columns["kappa_rate"], 3 / 2)
    assert_mean_equals(columns["kappa"] > 2, 1 / 8)
    expected = np.log(columns["kappa_rate"]) - columns["kappa_rate"] * columns["kappa"]
    assert columns["log_prior.kappa"] == pytest.approx(expected)
