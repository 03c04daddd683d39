"""Posterior probabilities of positive selection by codon."""

from types import SimpleNamespace

import numpy as np
import pytest

from analysis.validation.likelihood_cases import Case
from analysis.validation.likelihood_vs_peers import TREE, evaluate_with_mrbayes, write_data
from mcmcmc import api
from mcmcmc.config.loading import load_analysis
from mcmcmc.formats.newick.tree import parse_newick
from mcmcmc.postprocess.selection import estimate_positive_selection
from mcmcmc.samples import Column, Posterior, Trees


@pytest.mark.parametrize("time", [None, {"tree_prior": "yule", "clock": "lognormal", "clock_rate": 0.5}])
def test_probabilities_agree_with_mrbayes(program, tmp_path, time):
    """Two samples of M3, of which one has two classes above 1, after one that is burn-in."""
    program("mb")
    samples, expected = [(9, 10, 11), (0.1, 0.7, 2.5), (0.2, 1.3, 4)], []
    for omegas in samples[1:]:
        commands = (
            f"lset nucmodel=codon omegavar=m3; prset m3omegapr=fixed{omegas} codoncatfreqs=fixed(0.6,0.3,0.1) "
            "statefreqpr=fixed(equal); report possel=yes siteomega=yes"
        )
        case = Case("mrbayes", "", "", commands, [("JC+M3{0.1,1,4,0.5,0.3,0.2}", 90, 2)])
        write_data(case, tmp_path)
        evaluate_with_mrbayes(case, tmp_path)
        row = dict(zip(*(line.split() for line in (tmp_path / "mb.p").read_text().splitlines()[1:3]), strict=True))
        expected.append(
            [[float(value) for name, value in row.items() if name.startswith(prefix)] for prefix in ("pr+(", "omega(")]
        )
    expected = np.mean([[site_values[-30:] for site_values in sample] for sample in expected], axis=0)

    options = {"model": "JC+M3", "priors": {"omega_weights": "fixed(0.6,0.3,0.1)"}, "time": time}
    analysis = load_analysis(tmp_path / "data.nex", **options).analysis
    tree = parse_newick(TREE).reorder_taxa(analysis.alignment.taxa)
    parents, lengths = np.tile(tree.parents, (3, 1)), np.tile(tree.lengths, (3, 1))
    trees = Trees(parents, lengths / 2, {"rate": np.full_like(lengths, 4)}) if time else Trees(parents, lengths)
    run = SimpleNamespace(
        values=np.array(samples, float),
        trees=lambda start: [trees.select_rows(slice(start, None))],
    )
    posterior = Posterior(analysis.alignment.taxa, tuple(Column(f"omega_{number}") for number in (1, 2, 3)), [run])
    codons = estimate_positive_selection(analysis, posterior, [1])
    assert [codon.site for codon in codons] == list(range(1, 90, 3))
    assert pytest.approx(expected, abs=1e-4) == np.array([(codon.probability, codon.omega) for codon in codons]).T


def test_run_writes_selection_table(tmp_path):
    (tmp_path / "data").write_text(">a\nCAAA---CCCGGG\n>b\nCAAA---GATGGG\n>c\nCAAA---TGGGGA\n")
    options = {"model": "JC+NY98{0.1,5,0.5,0.3,0.2}", "exclude": "1", "runs": 2, "chains": 1, "seed": 1}
    generations = api.check(tmp_path / "data", **options).plan.warmup + 500
    api.run(tmp_path / "data", tmp_path / "out", generations=generations, ranks=1, quiet=True, **options)
    header, *rows = (line.split("\t") for line in (tmp_path / "out" / "selection.tsv").read_text().splitlines())
    assert header == ["partition", "codon", "site", "probability", "error", "omega"]
    assert [row[2] for row in rows] == ["2", "5", "8", "11"]
    constant, empty, changing, _ = (float(row[3]) for row in rows)
    assert constant < empty == 0.2 < changing
    result = api.summarize(tmp_path / "out")
    assert result.record["selection"][2]["probability"] == pytest.approx(changing, abs=1e-4)
    assert "Positive selection" in result.text
    table = (tmp_path / "out" / "report.html").read_text().partition('id="selection"')[2].partition("</section>")[0]
    assert "1 of 4 codons" in table and f"{result.record['selection'][2]['probability']:.3f}" in table
