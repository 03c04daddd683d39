import re
import subprocess

import numpy as np
import pytest
from analysis_helpers import make_analysis, simulate_dna
from job_helpers import run_job, write_alignment
from scipy import stats

from mcmcmc import api
from mcmcmc.config.model_string import parse_model
from mcmcmc.errors import InputError
from mcmcmc.models.substitution.kernel import compute_mixture
from mcmcmc.simulation.replicates import fix_model_parameters
from mcmcmc.store.reader import open_store

FALSE_POSITIVE_RATE = 1e-4
# IQ-TREE prints four decimals of a log likelihood, and six significant digits of a fitted value.
IQTREE_TOLERANCE = 1e-3


def make_site_model(model_text):
    return make_analysis(simulate_dna(4, 20), model_text).partitions[0].model


@pytest.fixture
def simulated_files(tmp_path):
    """The paths of a simulated alignment and of its tree."""
    alignment_path, tree_path = tmp_path / "data.fasta", tmp_path / "tree.nwk"
    tree_path.write_text("((a:0.1,b:0.4):0.2,(c:0.3,e:0.05):0.1,d:0.6);")
    api.simulate(alignment_path, model="K80{3}+I{0.2}+R3{0.5,0.2,0.3,1,0.2,3}", tree=tree_path, sites=600, seed=1)
    return alignment_path, tree_path


def run_iqtree(executable, alignment_path, tree_path, *arguments):
    """Return IQ-TREE's log likelihood on a fixed topology. Its files are named `iqtree.*`, beside the alignment."""
    command = [executable, "-s", alignment_path, "-te", tree_path, "--prefix", "iqtree", "-nt", "1", "-quiet"]
    subprocess.run([*command, *arguments], cwd=alignment_path.parent, check=True)
    report = (alignment_path.parent / "iqtree.iqtree").read_text()
    return float(re.search(r"Log-likelihood of the tree: (\S+)", report)[1])


@pytest.mark.parametrize("term", ["R3{0.5,0.2,0.3,1,0.2,3}", "R4{0.2,6,0.4,0.2,0.3,1,0.1,1}"])
def test_likelihood_equals_iqtree(term, simulated_files, program):
    model = "HKY{2.5}+F{0.3,0.2,0.22,0.28}+" + term
    expected = run_iqtree(program("iqtree2"), *simulated_files, "-m", model, "-blfix")
    assert api.likelihood(*simulated_files, model) == pytest.approx(expected, abs=IQTREE_TOLERANCE)


def test_likelihood_with_invariable_sites_equals_iqtree(simulated_files, program, tmp_path):
    """IQ-TREE cannot fix the values of +I+R, so this evaluates the values and branch lengths that it fitted."""
    scheme_path = tmp_path / "scheme.nex"
    scheme_path.write_text(
        "#nexus\nbegin sets;\ncharset a=1-300;\ncharset b=301-600;\ncharpartition p=K80+I+R2:a,JC+R3:b;\nend;\n"
    )
    expected = run_iqtree(program("iqtree2"), *simulated_files, "-p", scheme_path)
    fitted_tree, fitted_scheme = tmp_path / "iqtree.treefile", tmp_path / "iqtree.best_model.nex"
    actual = api.likelihood(simulated_files[0], fitted_tree, partitions=fitted_scheme)
    assert actual == pytest.approx(expected, abs=IQTREE_TOLERANCE)


def test_categories_are_sorted_and_normalized():
    mixture = compute_mixture(make_site_model("JC+I{0.5}+R3{0.2,6,0.5,0.4,0.3,2}"))
    assert mixture.weights == pytest.approx([0.25, 0.15, 0.1])
    # The rates also normalize the matrix, whose mean rate is 3/4 when every exchangeability is 1.
    assert mixture.rates * 0.75 == pytest.approx([0.4, 2, 6])


def test_flat_prior_is_uniform_over_ascending_rates():
    """With two categories and mean 1, the slower rate lies in (0, 1) whatever the weights."""
    model, generator = make_site_model("JC+R2"), np.random.default_rng(1)
    slow_rates = []
    for _ in range(400):
        values = {}
        for parameter in model.site_rates.parameters:
            values |= zip(parameter.labels, generator.dirichlet([1, 1]), strict=True)
        slow_rates.append(compute_mixture(fix_model_parameters(model, values)).rates[0] * 0.75)
    assert stats.kstest(slow_rates, "uniform").pvalue > FALSE_POSITIVE_RATE


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gtr+r", "GTR+R4"),
        ("GTR+R3+I+F", "GTR+F+I+R3"),
        ("JC+R2{.7,1.5,.3,.1}", "JC+R2{0.7,1.5,0.3,0.1}"),
        ("JC+R2{0.1/2}{0.4/0.6}", "JC+R2{0.4,0.1,0.6,2}"),
    ],
)
def test_canonical_model_string(text, expected):
    assert str(parse_model(text)) == str(parse_model(expected)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("JC+R1", "from 2 to 32"),
        ("JC+R3+G4", r"more than one \+G or \+R"),
        ("JC+R2{0.1,2}", "takes 4 values"),
        ("JC+R2{0,1,1,2}", "greater than 0"),
        ("JC+R2{0.1,0.5,2,0.5}", "sum to 2.1"),
        ("JC+R2{0.1/2}{1}", "2 rates and 1 weights"),
    ],
)
def test_invalid_term_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_model(text)


def test_run_reports_the_model_and_its_settings_round_trip(tmp_path):
    data_path = write_alignment(tmp_path / "data.nex", "ABCDE")
    output_directory = run_job(data_path, tmp_path / "out", 20, model="JC+I+R3")
    with open_store(output_directory) as store:
        names = [column.name for column in store.posterior.columns]
        weights, rates = (
            store.posterior.runs[0].values[:, [names.index(f"{label}_{number}") for number in (1, 2, 3)]]
            for label in ("free_rate_weight", "free_rate")
        )
    assert len(np.unique(rates[:, 0])) > 1 and (np.diff(rates) > 0).all()
    assert (weights * rates).sum(axis=1) == pytest.approx(1)
    assert "a free-rate distribution with 3 categories" in (output_directory / "report.html").read_text()
    restored = api.check(data_path, config=output_directory / "analysis.toml").analysis
    assert restored.parameters == api.check(data_path, model="JC+I+R3").analysis.parameters
