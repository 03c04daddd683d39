"""Loading an analysis: precedence of sources, round trips through TOML, error locations and setting changes."""

import copy
import shlex
from pathlib import Path

import numpy as np
import pytest
import tomli_w

from mcmcmc import api
from mcmcmc.config.differences import list_setting_changes
from mcmcmc.config.loading import load_analysis
from mcmcmc.config.parameters import DEFAULT_PARAMETERS
from mcmcmc.config.resolution import resolve_analysis
from mcmcmc.config.settings import PartitionSettings, Settings
from mcmcmc.config.settings_file import format_settings_toml, parse_settings_toml
from mcmcmc.errors import InputError

MATRIX = "a ACGTACGTACGA\nb ACGTACGAACGA\nc ACCTACGTAGGA\nd GCGTACTTACGA\ne GCGTACTTACGC\n"
FILES = {
    "dna.phy": "5 12\n" + MATRIX,
    "protein.fa": ">b\nMKLE\n>a\nMRLE\n>f\nMKIQ\n",
    "block.nex": "#NEXUS\nbegin data; dimensions ntax=5 nchar=12; format datatype=dna; matrix\n"
    + MATRIX
    + ";end;\nbegin mrbayes; partition two = 2: 1-6, 7-12; set partition=two; exclude 12; outgroup c;\n"
    "lset nst=2; prset tratiopr=beta(2,2); mcmc nchains=2; end;",
    "sets.nex": "#NEXUS\nbegin data; dimensions ntax=5 nchar=12; format datatype=dna; matrix\n"
    + MATRIX
    + ";end;\nbegin sets; charset head = 1-6; charset tail = 7-12; end;\nbegin assumptions; exset * out = 2; end;",
    "scheme.txt": "DNA, first = 1-9\\3\nTIM2uf+I, rest = 2-9\\3, 3-9\\3\n",
    "tree.nwk": "((a:0.1,b:0.1):0.1,c:0.2,(d:0.1,e:0.3):0.2);",
    "sub/c.toml": "start_tree = '../tree.nwk'\nchains = 3\nlinked = ['gamma_shape']\n",
}


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sub").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)


def get_models(loaded):
    return {name: partition.model for name, partition in loaded.settings.partitions.items()}


def test_each_data_file_is_partition_with_default_model():
    loaded = load_analysis(["dna.phy", "protein.fa"])
    assert get_models(loaded) == {"dna": "GTR+G4", "protein": "LG+G4"}
    assert get_models(load_analysis(["dna.phy", "protein.fa"], model="WAG")) == {"dna": "GTR+G4", "protein": "WAG"}
    assert loaded.alignment.codes.shape == (6, 16)


def test_partition_file_excludes_unlisted_sites():
    loaded = load_analysis("dna.phy", "sub/c.toml", partitions="scheme.txt")
    assert get_models(loaded) == {"first": "GTR+G4", "rest": "TIM2+I"}
    assert (loaded.settings.exclude, loaded.settings.linked) == ("10-12", ("gamma_shape",))
    assert "3 sites are in no partition" in loaded.notices[0]
    loaded = load_analysis("dna.phy", partitions="scheme.txt", model="HKY")
    assert set(get_models(loaded).values()) == {"HKY"} and "HKY replaces the models of 1" in loaded.notices[-1]


def test_later_sources_take_precedence():
    block = load_analysis("block.nex")
    assert (set(get_models(block).values()), block.settings.branch_lengths) == ({"HKY"}, "equal")
    assert [str(parameter.prior) for parameter in block.analysis.free_parameters if parameter.name == "kappa"] == [
        "beta-prime(2,2)"
    ]
    assert (
        load_analysis("block.nex", "sub/c.toml").settings.chains,
        load_analysis("block.nex", "sub/c.toml", chains=5).settings.chains,
    ) == (3, 5)
    loaded = load_analysis("block.nex", priors={"kappa": "beta-prime(1,1)"}, branch_lengths="proportional")
    priors = {parameter.name: str(parameter.prior) for parameter in loaded.analysis.free_parameters}
    assert (priors["kappa"], priors["rate_multiplier"]) == ("beta-prime(1,1)", "dirichlet(1,1)")
    assert load_analysis("block.nex", model="JC").analysis.free_parameters == ()
    loaded = load_analysis("block.nex", partitions="scheme.txt")
    assert (list(get_models(loaded)), loaded.settings.branch_lengths) == (["first", "rest"], "proportional")


def test_nexus_sets_are_applied_or_reported():
    loaded = load_analysis("sets.nex")
    assert loaded.settings.exclude == "2" and "--partitions sets.nex" in loaded.notices[-1]
    assert list(get_models(load_analysis("sets.nex", partitions="sets.nex"))) == ["head", "tail"]
    loaded = load_analysis("sets.nex", partitions={"x": {"sites": "head"}, "y": {"sites": "tail"}})
    assert loaded.settings.partitions["y"].sites == "7-12"


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("block.nex", {}),
        ("block.nex", {"model": "K80+I", "exclude": "", "outgroup": "a,b"}),
        ("block.nex", {"partitions": "scheme.txt", "tree_prior": "yule", "clock": "lognormal"}),
        ("block.nex", {"partitions": {"one": {"sites": "1-."}}, "branch_lengths": "unlinked"}),
        (["dna.phy", "protein.fa"], {"model": "AAMIX+G4", "delete": ["f"], "fixed_topology": "tree.nwk"}),
        ("dna.phy", {"model": "GTRMIX+M3", "config": "sub/c.toml", "genetic_code": "5"}),
    ],
)
def test_stored_settings_reproduce_analysis(data, options):
    original = load_analysis(data, **options)
    Path("analysis.toml").write_text(format_settings_toml(original.settings))
    for name in ("scheme.txt", "tree.nwk", "sub/c.toml"):
        Path(name).unlink()
    stored, reloaded = (
        parse_settings_toml(format_settings_toml(original.settings)),
        load_analysis(data, "analysis.toml"),
    )
    assert stored == original.settings == reloaded.settings
    assert list_setting_changes(stored, reloaded.settings) == []
    assert resolve_analysis(original.alignment, stored).parameters == original.analysis.parameters


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"exclude": "1"}, "exclude was 12, and is now 1"),
        ({"delete": "a"}, "delete was not given, and is now a"),
        ({"branch_lengths": "unlinked"}, "branch_lengths was equal, and is now unlinked"),
        ({"model": "HKY+I"}, "model in partition 1 was HKY, and is now HKY+I"),
        ({"priors": {"kappa": 3}}, "the prior of kappa in partition 2 was beta-prime(2,2), and is now fixed(3)"),
        ({"start": {"kappa": 3}}, "the start of kappa in partition 1 was not given, and is now 3.0"),
        ({"partitions": "scheme.txt"}, "the list of partitions was 1, 2, and is now first, rest"),
        ({"constraints": {"x": {"taxa": ["a", "b"]}}}, "the list of constraints was not given, and is now x"),
        ({"tree_prior": "yule"}, "the tree was unrooted, and is now a time tree"),
    ],
)
def test_setting_change_is_reported(change, expected):
    stored = load_analysis("block.nex").settings
    names = dict(zip("12", stored.partitions, strict=True))
    expected = expected.replace("partition 1", f"partition {names['1']}").replace(
        "partition 2", f"partition {names['2']}"
    )
    assert expected.replace("1, 2", ", ".join(names.values())) in list_setting_changes(
        stored, load_analysis("block.nex", **change).settings
    )


def test_equivalent_notation_and_outgroup_are_not_setting_changes():
    stored = load_analysis("dna.phy", exclude="1 2 3 12", delete=["b", "a"], outgroup="c").settings
    assert (
        list_setting_changes(
            stored, load_analysis("dna.phy", exclude=". 1-3", delete=["a", "b"], model="rev+g").settings
        )
        == []
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.toml", "[partitions.a]\nsites = '1-6'\n[partitions.b]\nsites = '7-13'", "line 4: .*no site 13"),
        ("c.toml", "[partitions.a]\nsites = '1-.'\nmodle = 'JC'", "line 3: .*Did you mean 'model'"),
        ("c.toml", "[partitions.a]\nsites = '1-.'\nruns = 2", r"line 3: .*above the line \[partitions.a\]"),
        ("c.toml", "[partitions.a]\nmodel = 'JC'", "line 1: .*sites must be given"),
        ("c.toml", '[partitions.a]\nsites = "1-12\\3"', "line 2: .*single quotes"),
        ("c.toml", "[[partitions]]\nsites = '1-.'", r"line 1: .*write \[partitions.NAME\]"),
        ("c.toml", "\n[constraints.x]\ntaxa = ['a', 'z']", "line 2: .*'z' is not a taxon"),
        ("c.toml", "[priors]\nkappa = 2", r"line 2: .*GTR\+G4 does not sample it"),
        ("p.txt", "DNA, a = 1-6\nGTR+G4A, b = 7-12", "line 2: .G4A: median"),
        ("p.txt", "DNA, a = 1-6\nCODON5, b = 7-11", "line 2: .*do not divide into codons"),
    ],
)
def test_error_reports_source_file_and_line(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(InputError, match=f"{name}, {message}"):
        load_analysis("dna.phy", **{"config" if name == "c.toml" else "partitions": name})


def test_check_lists_partitions():
    check_result = api.check("block.nex", constraints={"pair": {"taxa": ["d", "e"]}}, delete="a")
    summary = check_result.to_dict()
    assert (summary["taxa"], summary["taxa_analysed"], summary["sites"]) == (5, 4, 12)
    assert [(partition["sites"], partition["model"]) for partition in summary["partitions"]] == [(6, "HKY"), (5, "HKY")]
    assert all(text in str(check_result) for text in ("2 partitions", "excluded: 12", "constraint pair: d, e"))


def test_log_likelihood_is_sum_over_partitions():
    partitions = {"a": {"sites": "1-6", "model": "K80{3}"}, "b": {"sites": "7-12", "model": "JC+G4{1}"}}
    log_likelihoods = [
        api.likelihood("dna.phy", "tree.nwk", model, exclude=excluded_sites)
        for model, excluded_sites in (("K80{3}", "7-12"), ("JC+G4{1}", "1-6"))
    ]
    assert api.likelihood("dna.phy", "tree.nwk", partitions=partitions) == pytest.approx(np.sum(log_likelihoods))
    with pytest.raises(InputError, match="rate_multiplier is a free parameter"):
        api.likelihood("dna.phy", "tree.nwk", partitions=partitions, priors={"rate_multiplier": "dirichlet(2)"})


def test_slurm_script_uses_absolute_paths():
    script = api.slurm(["dna.phy", "protein.fa"], concatenate=True, partitions="scheme.txt")
    assert all(shlex.quote(str(Path(name).absolute())) in script for name in ("dna.phy", "protein.fa", "scheme.txt"))
    assert "--array" not in script


def test_fuzzed_config_loads_or_raises_input_error():
    """Each trial replaces one random entry of a valid config file with an edge-case value."""
    valid_config = {
        "model": "HKY+G4",
        "linked": ["kappa"],
        "exclude": "12",
        "delete": ["e"],
        "outgroup": ["a"],
        "start_tree": FILES["tree.nwk"],
        "priors": {"kappa": "gamma(2,1)", "rate_multiplier": "dirichlet(2)"},
        "start": {"kappa": 2, "rate_multiplier": [1, 2]},
        "constraints": {"x": {"taxa": ["a", "b"]}},
        "partitions": {
            "p": {"sites": "1-6", "model": "GTRMIX+NY98", "genetic_code": 5, "link": {"rates": "x"}},
            "q": {"sites": "7-.", "priors": {"frequencies": "dirichlet(3)"}, "start": {"gamma_shape": 1}},
        },
    }
    values = [0, -1, 2.5, 1e300, True, "", " ", "a", "1:2", "3-", "fixed", "fixed(0)", "1/x", "(a,b);", "(", "\0"]
    values += [
        "MK",
        "WAG+NT2AA",
        "AAMIX+NT2AA",
        "JC+DOUBLET",
        "JC+ASC",
        "JC+M3+F3X4",
        [],
        [[]],
        [1, 2],
        ["a"],
        {},
        {"a": {}},
    ]
    keys = [*Settings.model_fields, *PartitionSettings.model_fields, *DEFAULT_PARAMETERS, "age", "taxa"]
    generator, outcomes = np.random.default_rng(1), set()
    for _ in range(700):
        config = table = copy.deepcopy(valid_config)
        while (
            subtables := [value for value in table.values() if isinstance(value, dict)]
        ) and generator.random() < 0.7:
            table = subtables[generator.integers(len(subtables))]
        table[str(generator.choice(list(table) if generator.random() < 0.5 else keys))] = values[
            generator.integers(len(values))
        ]
        Path("c.toml").write_text(tomli_w.dumps(config))
        try:
            outcomes.add(bool(str(api.check("dna.phy", config="c.toml"))))
        except InputError:
            outcomes.add(False)
    assert outcomes == {True, False}
