"""Model strings and partition files in RAxML-NG and IQ-TREE syntax, including fitted parameter values."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from mcmcmc import api
from mcmcmc.config.loading import load_analysis
from mcmcmc.config.model_string import parse_model
from mcmcmc.errors import InputError

# The index in RAxML-NG's braces of the rates AC, AG, AT, CG, CT and GT. A key holds the names of a model with equal
# and with free frequencies.
RAXML_RATE_INDICES = {
    ("K80", "HKY"): "010010",
    ("TN93ef", "TN93"): "010020",
    ("K81", "K81uf"): "012210",
    ("TPM2", "TPM2uf"): "010212",
    ("TPM3", "TPM3uf"): "012012",
    ("TIM1", "TIM1uf"): "012230",
    ("TIM2", "TIM2uf"): "010232",
    ("TIM3", "TIM3uf"): "012032",
    ("TVMef", "TVM"): "012314",
    ("SYM", "GTR"): "012345",
}
RATES = (2.0, 5.0, 0.5, 7.0, 3.0, 1.25)
IQTREE_FILE = (
    "#nexus\nbegin sets; charset a = 1-100; charset b = 101-300; charpartition mymodels =\n"
    "HKY{2.5}+F{0.1,0.2,0.3,0.4}+G4{0.8}: a{0.8}, K3P{3,0.5}+FQ+I{0}: b{0.2}; end;"
)
RAXML_FILE = "HKY{1/2.5}+FU{0.1/0.2/0.3/0.4}+G4m{0.8}+BU{2.0}, a = 1-100\nK81{1/3/0.5}+FE+IU{0}+BU{0.5}, b = 101-300\n"


def write_alignment(name, seed):
    generator = np.random.default_rng(seed)
    shape = (5, 300)
    codes = np.where(generator.random(shape) < 0.2, generator.integers(4, size=shape), generator.integers(4, size=300))
    rows = np.array(list("ACGT"))[codes]
    Path(name).write_text("".join(f">{taxon}\n{''.join(row)}\n" for taxon, row in zip("abcde", rows, strict=True)))


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_alignment("dna.fasta", 0)
    Path("tree.nwk").write_text("((a:0.1,b:0.2):0.05,c:0.15,(d:0.1,e:0.3):0.02);")


def load_scheme(text, name="scheme.txt", data="dna.fasta", **options):
    Path(name).write_text(text)
    return load_analysis(data, partitions=name, **options)


def compute_iqtree_likelihood(*arguments, data="dna.fasta"):
    command = ["iqtree2", "-s", data, "-te", "tree.nwk", "--prefix", "iq", "-redo", "-quiet", *arguments]
    subprocess.run(command, check=True, capture_output=True)
    return float(re.search(r"Log-likelihood of the tree: (\S+)", Path("iq.iqtree").read_text())[1])


@pytest.mark.parametrize("names", RAXML_RATE_INDICES, ids=str)
def test_raxml_rates_are_in_order_of_first_appearance(names):
    indices = RAXML_RATE_INDICES[names]
    braces = "{" + "/".join(map(str, RATES[: len(set(indices))])) + "}"
    all_rates = ",".join(str(RATES[int(index)]) for index in indices)
    expected = api.likelihood("dna.fasta", "tree.nwk", f"SYM{{{all_rates}}}")
    assert api.likelihood("dna.fasta", "tree.nwk", names[0] + braces) == pytest.approx(expected, abs=1e-6)
    assert parse_model(names[1] + braces).frequency_mode == "sampled"
    model = parse_model(names[0] + braces)
    assert parse_model(str(model)) == model


@pytest.mark.parametrize("names", RAXML_RATE_INDICES, ids=str)
def test_iqtree_rates_agree_with_iqtree(names, program):
    program("iqtree2")
    rates = ",".join(map(str, RATES[: len(set(RAXML_RATE_INDICES[names])) - 1]))
    name = names[1].removesuffix("uf") if names[1].startswith("TIM") else names[1]
    model = f"{name}{{{rates}}}+F{{0.1,0.2,0.3,0.4}}"
    expected = compute_iqtree_likelihood("-m", model, "-blfix")
    assert api.likelihood("dna.fasta", "tree.nwk", model) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("TIM2+G", "TIM2+G4"),
        ("TIM2+G4m", "TIM2e+G4"),
        ("TIM1+FO+G4m", "TIM+G4"),
        ("K81{5,0.5,1}", "K81{5,0.5,1}"),
        ("K81{5/0.5}", "K81{5,0.5}"),
        ("HKY{2/8}", "HKY{4}"),
        ("BIN{1.0}+FU{0.4/0.6}", "GTR2+F{0.4,0.6}"),
        ("LG+FU+G4", "LG+G4"),
        ("F81+FO{0.1,0.2,0.3,0.4}", "F81+F{0.1,0.2,0.3,0.4}"),
    ],
)
def test_model_option_has_iqtree_meaning_unless_syntax_is_raxml(text, expected):
    assert str(parse_model(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("LG+C20", "unknown term"),
        ("GTR+G4a", "median"),
        ("GTR+IC", "empirical proportion"),
        ("GTR+ASC_STAM{1/2/3/4}", "--constant-sites"),
        ("Q.plant+G4", "unknown model"),
        ("HKY{0/1}", "greater than 0"),
    ],
)
def test_error_names_unsupported_model_term(text, message):
    with pytest.raises(InputError, match=message):
        parse_model(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("TIM2+G, a = 1-100\nTIM3uf, b = 101-300", ["TIM2e+G4", "TIM3"]),
        ("TIM2+G, a = 1-100\nTNe, b = 101-300", ["TIM2+G4", "TNe"]),
        ("#nexus\nbegin sets; charpartition p = TIM2+G: 1-100, HKY: 101-300; end;", ["TIM2+G4", "HKY"]),
        ("DNAF, a = 1-100\nDNAX, b = 101-300", ["GTR+G4", "GTR+G4"]),
        ("HKY{2}+G, a = 1-100\nJC+B, b = 101-300", ["HKY{2}+G4", "JC"]),
    ],
)
def test_partition_file_dialect_is_detected(text, expected):
    assert [partition.model for partition in load_scheme(text).settings.partitions.values()] == expected


@pytest.mark.parametrize("text", [IQTREE_FILE, RAXML_FILE])
def test_fitted_values_are_start_values_unless_fixed(text):
    loaded = load_scheme(text)
    first, second = loaded.settings.partitions.values()
    assert (first.model, second.model) == ("HKY+G4", "K81+I")
    expected = {"kappa": (2.5,), "frequencies": (0.1, 0.2, 0.3, 0.4), "gamma_shape": (0.8,), "rate_multiplier": (2.0,)}
    assert first.start == expected
    assert second.start.keys() == {"rates", "rate_multiplier"}
    assert any("are starting values" in notice for notice in loaded.notices)
    fixed = load_scheme(text, fitted_values="fixed")
    assert not any(parameter.is_free for parameter in fixed.analysis.parameters)
    assert fixed.settings.partitions["b"].priors == {"rate_multiplier": "fixed(0.5)"}


@pytest.mark.parametrize(
    "options",
    [{"model": "GTR+G4"}, {"linked": ["rates"]}, {"branch_lengths": "equal"}, {"priors": {"kappa": "uniform(5,9)"}}],
)
def test_explicit_settings_override_fitted_values(options):
    text = "HKY{1/2}, a = 1-100\nK81{1/3/0.5}+BU{2}, b = 101-200\nK81{1/4/2}, c = 201-300"
    assert len(load_scheme(text, **options).analysis.partitions) == 3


def test_likelihood_at_fitted_values_equals_iqtree(program):
    program("iqtree2")
    Path("in.nex").write_text("#nexus\nbegin sets; charset a = 1-100; charset b = 101-300;\n"
                              "charpartition p = TIM2+FO+G4:a, TVMe+I:b; end;")  # fmt: skip
    expected = compute_iqtree_likelihood("-p", "in.nex")
    # IQ-TREE writes six significant digits, at a maximum of the likelihood.
    assert api.likelihood("dna.fasta", "iq.treefile", partitions="iq.best_model.nex") == pytest.approx(
        expected, abs=5e-3
    )


def test_vt_in_partition_file_is_iqtree_matrix(program):
    program("iqtree2")
    rows = np.random.default_rng(0).choice(list("ARNDCQEGHILKMFPSTWYV"), (5, 100))
    records = (f">{taxon}\n{''.join(row)}\n" for taxon, row in zip("abcde", rows, strict=True))
    Path("protein.fasta").write_text("".join(records))
    Path("scheme.txt").write_text("VT, a = 1-100")
    expected = compute_iqtree_likelihood("-m", "VT", "-blfix", data="protein.fasta")
    assert api.likelihood("protein.fasta", "tree.nwk", partitions="scheme.txt") == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("ranges", "expected"), [("", "1-300 601-900"), ("DNA, *  *", "1-300 601-900"), ("1-50  11-20", "1-50 611-620")]
)
def test_charset_may_list_several_files(ranges, expected):
    paths = ["dna.fasta", "b.fasta", "c.fasta"]
    write_alignment("b.fasta", 1)
    write_alignment("c.fasta", 2)
    text = f"#nexus\nbegin sets; charset ac = loci/dna.fasta,loci/c.fasta: {ranges}; charset b = loci/b.fasta: ; end;"
    partitions = load_scheme(text, data=paths).settings.partitions
    assert (partitions["ac"].sites, partitions["b"].sites) == (expected, "301-600")
    with pytest.raises(InputError, match="2 files and 3 ranges"):
        load_scheme(text.replace(f": {ranges};", ": 1-5 7-9 1-3;", 1), data=paths)
