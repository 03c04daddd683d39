import numpy as np
import pytest
from analysis_helpers import make_settings
from scipy.integrate import quad

from mcmcmc.characters.alignment import Alignment
from mcmcmc.characters.alphabet import DNA
from mcmcmc.config.model_string import parse_model
from mcmcmc.config.priors import make_marginal_density, parse_prior
from mcmcmc.config.resolution import resolve_analysis
from mcmcmc.errors import InputError


def resolve_rows(*rows, **options):
    """Return the analysis of the DNA sequences `rows`, or of four copies of ACGT, under `options`."""
    rows = rows or ("ACGT",) * 4
    codes = np.array([[DNA.symbols.index(symbol) for symbol in row] for row in rows], np.uint8)
    return resolve_analysis(Alignment(tuple("abcd"[: len(rows)]), codes, DNA), make_settings(**options))


def resolve_priors(*rows, **options):
    return {parameter.name: parameter.prior for parameter in resolve_rows(*rows, **options).parameters}


@pytest.mark.parametrize(
    ("text", "canonical_text", "free_names"),
    [
        ("jc69", "JC", ""),
        ("K2P+g", "K80+G4", "kappa gamma_shape"),
        ("F81 + I", "F81+I", "frequencies pinvar"),
        ("HKY85+F", "HKY+F", "kappa"),
        ("K80+FO", "HKY", "kappa frequencies"),
        ("TrN", "TN", "kappa_ag kappa_ct frequencies"),
        ("TN93+FQ", "TNe", "kappa_ag kappa_ct"),
        ("GTR+FQ", "SYM", "rates"),
        ("rev+g8{.5}+i", "GTR+I+G8{0.5}", "rates frequencies pinvar"),
        ("TN{2/3.0}+F{.1,.2,.3,.4}+I{0}", "TN{2,3}+F{0.1,0.2,0.3,0.4}+I{0}", ""),
        ("HKY{1e+2}", "HKY{100}", "frequencies"),
    ],
)
def test_canonical_string_and_free_parameters(text, canonical_text, free_names):
    assert str(parse_model(text)) == str(parse_model(canonical_text)) == canonical_text
    assert [parameter.name for parameter in resolve_rows(model=text).free_parameters] == free_names.split()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cannot read the model"),
        ("HKY{2", "cannot read the model"),
        ("GRT", "unknown model 'GRT'"),
        ("LG+M0", "does not go with LG"),
        ("HKY+F3X4", "for codon models"),
        ("MK+FO", "has equal frequencies"),
        ("MK+ASC+I", "do not go together"),
        ("MK+ASC_NOABSENCE", "for the binary models"),
        ("AAMIX+F", "its own frequencies"),
        ("HKY+M0+M3", "more than one codon"),
        ("HKY+M3{2,1,3,.5,.3,.2}", "strictly increasing"),
        ("HKY+NY98{.1,2}", "takes 5 values"),
        ("TIM{1,2}", "3 values"),
        ("GTR+H4", "unknown term"),
        ("GTR+G33", "from 2 to 32"),
        ("GTR+G4+G8", r"more than one \+G"),
        ("GTR+F+FO", r"more than one \+F"),
        ("JC{1}", "takes no values"),
        ("HKY{2,5}", "kappa needs 1 value, not 2"),
        ("HKY{0}", "greater than 0"),
        ("HKY{nan}", "needs numbers"),
        ("TN{2}", "takes 2 values"),
        ("GTR{1,2,3}", "5 values"),
        ("F81+F{0.2,0.2,0.2,0.2}", "These sum to 0.8"),
        ("JC+I{1}", "less than 1"),
    ],
)
def test_invalid_model_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_model(text)


def test_fixed_values_are_normalized():
    priors = resolve_priors(model="GTR{1,2,3,4,5}+F{0.33,0.33,0.22,0.11}")
    assert priors["rates"].arguments == pytest.approx(np.array([1, 2, 3, 4, 5, 1]) / 16)
    assert priors["frequencies"].arguments == pytest.approx(np.array([3, 3, 2, 1]) / 9)


def test_empirical_frequencies_apportion_ambiguous_cells():
    # Purines are 8 of the 12 cells with data, and A is 3 in 4 of the known purines.
    priors = resolve_priors("AAAGN", "RRRRN", "CCCTN", model="F81+F")["frequencies"]
    assert priors.arguments == pytest.approx([1 / 2, 1 / 4, 1 / 6, 1 / 12])


def test_absent_base_gets_minimum_frequency():
    priors = resolve_priors("AC", "AC", "AC", model="F81+F")["frequencies"]
    assert priors.arguments == pytest.approx([0.5, 0.5, 1e-4, 1e-4], rel=1e-3)


def test_empty_alignment_requires_prior_only():
    with pytest.raises(InputError, match="only gaps"):
        resolve_rows("N", "N", "N")
    assert resolve_priors("N", "N", "N", model="F81+F", prior_only=True)["frequencies"].arguments == (0.25,) * 4


@pytest.mark.parametrize(
    ("text", "support", "message"),
    [
        ("exponentail(1)", "positive", "Did you mean 'exponential'"),
        ("beta(1,1)", "positive", "not a supported prior"),
        ("exponential", "branches", r"exponential\(rate\)"),
        ("exponential(0)", "branches", "rate must be greater than 0"),
        ("exponential(inf)", "branches", "needs numbers"),
        ("gamma-dirichlet(1,1)", "branches", "wrong number of arguments"),
        ("uniform(2,1)", "positive", "low < high"),
        ("uniform(0,2)", "unit", "high <= 1"),
        ("lognormal(100,1)", "positive", "logarithm"),
    ],
)
def test_invalid_prior_is_rejected(text, support, message):
    with pytest.raises(InputError, match=message):
        parse_prior(text, support)


@pytest.mark.parametrize(
    ("options", "column", "expected_mean"),
    [
        ({"branch_prior": "exponential(10)"}, "tree_length", 5 / 10),
        ({"branch_prior": "gamma-dirichlet(3,2,1,4)"}, "tree_length", 3 / 2),
        ({"priors": {"frequencies": "dirichlet(1,2,3,4)"}}, "freq_g", 3 / 10),
        ({"priors": {"rates": "dirichlet(2)"}}, "rate_ct", 1 / 6),
        ({"priors": {"gamma_shape": "exponential(4)"}}, "gamma_shape", 1 / 4),
        ({"priors": {"gamma_shape": "gamma(3,4)"}}, "gamma_shape", 3 / 4),
        ({"priors": {"gamma_shape": "lognormal(-1,0.5)"}}, "gamma_shape", np.exp(-1 + 0.5**2 / 2)),
        ({"priors": {"gamma_shape": "uniform(1,4)"}}, "gamma_shape", 2.5),
        ({"model": "K80", "priors": {"kappa": "beta-prime(3,9)"}}, "kappa", 3 / 8),
        ({"model": "JC+I", "priors": {"pinvar": "beta(2,6)"}}, "pinvar", 1 / 4),
    ],
)
def test_marginal_density_has_analytic_mean(options, column, expected_mean):
    density = make_marginal_density(resolve_rows(**options), column)
    assert quad(lambda x: x * density(x), 0, 50, points=[1, 4])[0] == pytest.approx(expected_mean, rel=1e-6)
    assert make_marginal_density(resolve_rows(**options), "log_likelihood") is None
