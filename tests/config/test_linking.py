import numpy as np
import pytest
from analysis_helpers import make_settings

from mcmcmc.characters.alignment import Alignment, Segment
from mcmcmc.characters.alphabet import DNA, PROTEIN, make_standard_alphabet
from mcmcmc.config.priors import make_marginal_density
from mcmcmc.config.resolution import resolve_analysis
from mcmcmc.errors import InputError
from mcmcmc.formats.newick.tree import parse_newick
from mcmcmc.spec.groupings import GROUPINGS

# Without T there is no stop codon.
CODES = np.random.default_rng(1).integers(3, size=(6, 60), dtype=np.uint8)
PARTITIONS = {"a": {"sites": "1-6"}, "b": {"sites": "7-30"}, "c c": {"sites": "31-."}}


def resolve_options(data_types=DNA, **options):
    return resolve_analysis(Alignment(tuple("ABCDEF"), CODES, data_types), make_settings(**options))


def make_partitions(**overrides):
    """Return `PARTITIONS` with `overrides`, which are keyed by the first letter of a partition's name."""
    return {name: partition | overrides.get(name[0], {}) for name, partition in PARTITIONS.items()}


def get_free_parameters(analysis):
    return {parameter.name: parameter for parameter in analysis.free_parameters}


def test_defaults_are_unlinked_parameters_and_proportional_lengths():
    analysis = resolve_options(model="K80", partitions=PARTITIONS)
    assert (sorted(get_free_parameters(analysis)), analysis.length_set_count) == (
        ["kappa.a", "kappa.b", "kappa.c_c", "rate_multiplier"],
        1,
    )
    multiplier = get_free_parameters(analysis)["rate_multiplier"]
    assert multiplier.scales == (10, 2.5, 2)
    assert [partition.model.multiplier for partition in analysis.partitions] == [
        (multiplier, index) for index in range(3)
    ]
    # The multiplier is 10 times a Beta(1, 2) variable.
    assert make_marginal_density(analysis, "rate_multiplier.a")(5.0) == pytest.approx(2 * 0.5 / 10)


def test_link_groups_determine_parameter_names():
    link = {"link": {"kappa": "x", "gamma_shape": "x"}}
    partitions = make_partitions(a=link, c={"link": {"kappa": "x"}})
    analysis = resolve_options(
        model="K80+I+G4", partitions=partitions, linked=["pinvar", "gamma_shape"], branch_lengths="equal"
    )
    assert set(get_free_parameters(analysis)) == {
        "kappa.a+c_c",
        "kappa.b",
        "pinvar",
        "gamma_shape.a",
        "gamma_shape.b+c_c",
    }


def test_rate_multipliers_are_per_length_set():
    separate_lengths = {"link": {"branch_lengths": "own"}}
    analysis = resolve_options(
        model="JC", partitions=make_partitions(b=separate_lengths), start={"rate_multiplier": [3.5, 1, 0.5]}
    )
    assert [partition.length_set for partition in analysis.partitions] == [0, 1, 0]
    (multiplier,) = analysis.free_parameters
    assert np.multiply(multiplier.start, multiplier.scales) == pytest.approx([3.5, 0.5])
    assert analysis.partitions[1].model.multiplier is None
    analysis = resolve_options(model="JC", partitions=PARTITIONS, branch_lengths="unlinked")
    assert (analysis.length_set_count, analysis.free_parameters) == (3, ())


def test_mixed_data_get_a_partition_and_a_model_for_each_type():
    data_types = (
        Segment(DNA, 0, 20),
        Segment(PROTEIN, 20, 40),
        Segment(make_standard_alphabet("012"), 40, 50),
        Segment(DNA, 50, 60),
    )
    analysis = resolve_options(data_types, model="K80", linked=["gamma_shape"])
    assert set(get_free_parameters(analysis)) == {"kappa", "gamma_shape", "state_count_weights", "rate_multiplier"}
    assert get_free_parameters(analysis)["rate_multiplier"].labels == tuple(
        f"rate_multiplier.{name}" for name in ("dna", "protein", "standard")
    )
    assert analysis.partitions[0].columns.ravel().tolist() == [*range(20), *range(50, 60)]


def test_distinct_fixed_parameters_have_distinct_names():
    analysis = resolve_options(
        partitions=make_partitions(a={"model": "K80{2}"}, b={"model": "K80{5}"}, c={"model": "HKY+M0+FQ"})
    )
    all_parameters = set(analysis.parameters)
    assert all(
        parameter in all_parameters for partition in analysis.partitions for parameter in partition.model.parameters
    )


def test_gtrmix_and_aamix_parameters():
    rates = get_free_parameters(resolve_options(model="GTRMIX", start={"rates": [1, 4, 1, 1, 4, 2]}))["rates"]
    assert (rates.labels[6], rates.prior.arguments, GROUPINGS[int(rates.start[6])]) == ("submodel", (1,) * 6, "121123")
    weights = "categorical(0,3,0,0,0,1,0,0,0,0)"
    model = resolve_options(PROTEIN, model="AAMIX", priors={"matrix": weights}).partitions[0].model
    assert (model.matrix_choice.levels, model.matrix_choice.prior.arguments) == (("JTT", "WAG"), (0.75, 0.25))
    single_models = [resolve_options(PROTEIN, model=name).partitions[0].model for name in ("JTT", "WAG")]
    assert model.exchangeabilities[0].prior.arguments == sum(
        (single_model.exchangeabilities[0].prior.arguments for single_model in single_models), ()
    )
    assert model.frequencies.prior.arguments == sum(
        (single_model.frequencies.prior.arguments for single_model in single_models), ()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"partitions": make_partitions(b={"sites": "6-30"})}, "b.sites: these sites are also in a: 6"),
        ({"partitions": make_partitions(b={"sites": "9-30"})}, "in no partition: 7-8"),
        ({"partitions": make_partitions(a={"model": "WAG"})}, "a.model: WAG is for protein data"),
        ({"model": "MK"}, "and these are dna"),
        (
            {"partitions": make_partitions(a={"priors": {"kappa": 2}})},
            "a.priors.kappa: the model GTR.G4 does not sample it",
        ),
        ({"partitions": PARTITIONS, "priors": {"kappa": 2}}, "no partition samples it"),
        (
            {"partitions": make_partitions(a={"priors": {"gamma_shape": "exp(3)"}}), "linked": "gamma_shape"},
            "different priors",
        ),
        ({"partitions": PARTITIONS, "priors": {"rate_multiplier": "dirichlet(1,2)"}}, "each of the 3 partitions"),
        ({"partitions": PARTITIONS, "branch_lengths": "unlinked", "time": {"tree_prior": "yule"}}, "one set of ages"),
        ({"model": "JC+NY98", "start": {"omega_positive": 0.5}}, "inside the range"),
        ({"model": "JC+M0", "exclude": "5-7"}, "part of the codon at site 4"),
        ({"model": "JC+M0", "exclude": "60"}, "do not divide into codons"),
        ({"model": "JC+M0", "genetic_code": 2}, "stop codon AG"),
        ({"model": "JC+DOUBLET", "pairs": "1:60, 2 : 59"}, "these are not: 3-58"),
        ({"pairs": "1:2 3:2"}, "site 2 is paired twice"),
        ({"exclude": "1-."}, "no site is left"),
        ({"delete": list("ABCD")}, "leaves 2 of the taxa"),
        ({"outgroup": "G"}, "outgroup: 'G' is not a taxon"),
        ({"priors": {"gamma_shape": "1/x"}, "prior_only": True}, "improper"),
        (
            {"constraints": {"x": {"taxa": ["A", "B"]}, "y": {"taxa": ["B", "C"]}}},
            "y: no tree can meet both this and the constraint x. This groups 'B' with 'C' and without 'A'",
        ),
        ({"constraints": {"x": {"taxa": ["A", "C"]}}, "start_tree": "((A,B),C,D,E,F);"}, "start_tree: no tree can"),
        ({"fixed_topology": "((A,C),B,D,E,F);", "start_tree": "((A,B),C,D,E,F);"}, "and the fixed topology"),
        ({"constraints": {"x": {"taxa": ["A", "B"], "age": 3}}}, "needs a time tree"),
        ({"start_tree": "(A,B,C,D,E);"}, "lacks 'F'"),
        ({"fixed_topology": "((A:1,B:1):1,C:1,D:1,E:1,F:1);", "branch_prior": "fixed"}, "no polytomy"),
    ],
)
def test_invalid_settings_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        resolve_options(**options)


def test_constraints_are_splits_of_an_unrooted_tree_and_clades_of_a_rooted_one():
    constraints = {name: {"taxa": list(name)} for name in ("ABCD", "CDEF", "EF", "BCDEF")}
    analysis = resolve_options(constraints=constraints)
    assert [sorted(clade.taxa) for clade in analysis.constraints] == [[4, 5], [2, 3, 4, 5]]
    assert "BCDEF has no effect" in analysis.alignment.notices[0]
    with pytest.raises(InputError, match="no tree can meet"):
        resolve_options(constraints=constraints, time={"tree_prior": "yule"})


def test_deleted_taxa_are_pruned_from_trees_and_constraints():
    tree = "(F:1,(((B:1,A:2):3,(D:4,C:5):6):7,E:8):9);"
    analysis = resolve_options(
        delete=["A", "F"], fixed_topology=tree, branch_prior="fixed", constraints={"x": {"taxa": list("ACDF")[1:]}}
    )
    expected = parse_newick("((B:4,(D:4,C:5):6):7,E:8);").reorder_taxa("BCDE")
    assert analysis.alignment.taxa == tuple("BCDE")
    assert [sorted(clade.taxa) for clade in analysis.constraints] == [[1, 2]]
    assert np.array_equal(
        [analysis.start_tree.parents, analysis.start_tree.lengths], [expected.parents, expected.lengths]
    )
