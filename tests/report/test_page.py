"""The content of the report, in a real browser."""

import json
import re
from xml.etree import ElementTree

import pytest
from job_helpers import SPECIAL_CHARACTER_NAMES, run_job, write_alignment

from mcmcmc import api
from mcmcmc.report.page import write_report
from mcmcmc.store.reader import open_store

PARAMETER_PLOTS = {"trace", "density", "autocorrelation"}
TREE_PLOTS = {"split-pairs", "tree-space", "cumulative", "asdsf", "credible"}
HEATED_CHAIN_PLOTS = {"ladder", "swaps", "round-trips"}


@pytest.fixture(scope="module")
def converged_output(tmp_path_factory, primates):
    output = tmp_path_factory.mktemp("good") / "out"
    api.run(primates, output, model="HKY", runs=3, chains=2, seed=5, ranks=1, quiet=True)
    return output


def list_drawn_plots(page):
    return set(page.eval_on_selector_all(".plot:has(.main-svg)", "plots => plots.map(plot => plot.id)"))


def save_and_read_svg_texts(page, button_selector):
    with page.expect_download() as download:
        page.click(button_selector)
    return ["".join(text.itertext()) for text in ElementTree.parse(download.value.path()).findall(".//{*}text")]


def test_converged_report_matches_the_summary(report_page, converged_output):
    summary = json.loads((converged_output / "summary.json").read_text())
    with report_page(converged_output) as page:
        assert page.inner_text(".banner.success h2").startswith("Converged")
        assert page.locator("#criteria .text-success").count() == len(summary["verdict"]["criteria"])
        assert list_drawn_plots(page) >= PARAMETER_PLOTS | HEATED_CHAIN_PLOTS
        row = page.locator("#parameter-table tr", has_text="kappa")
        assert float(row.locator("td").nth(1).inner_text()) == pytest.approx(
            summary["parameters"]["kappa"]["mean"], abs=0.01
        )
        row.click()
        *runs, prior = page.evaluate("getElement('density').data")
        assert prior["y"] == pytest.approx([1 / (1 + x) ** 2 for x in prior["x"]], rel=0.01)
        assert [sum(run["y"]) * (run["x"][-1] - run["x"][0]) / 99 for run in runs] == pytest.approx([1] * 3, abs=0.01)
        page.hover("#trace")
        assert "kappa" in save_and_read_svg_texts(page, "#trace .modebar-btn >> nth=0")
        methods = page.inner_text("#methods")
        assert all(fact in methods for fact in ("HKY", "seed 5", "Dirichlet(1, 1, 1, 1)", "were met", "mcmcmc run"))


def test_tree_is_to_scale_and_can_be_searched_and_rerooted(report_page, converged_output):
    def get_tip_positions():
        labels = page.locator("#tree .taxon").all()
        return {label.text_content(): [float(label.get_attribute(axis)) for axis in "xy"] for label in labels}

    nexus = (converged_output / "consensus.tre").read_text()
    homo_length, pan_length = (float(re.search(rf"[(,]{taxon}\[[^]]*\]:([^[]+)", nexus)[1]) for taxon in (3, 4))
    with report_page(converged_output) as page:
        scale_bar_width = float(re.search(r"h([\d.]+)", page.get_attribute("#tree-scale path", "d"))[1])
        pixels_per_unit = scale_bar_width / float(page.text_content("#tree-scale text").split()[0])
        assert get_tip_positions()["Pan"][0] - get_tip_positions()["Homo_sapiens"][0] == pytest.approx(
            (pan_length - homo_length) * pixels_per_unit, abs=0.2
        )
        assert page.locator("#tree .support").count() == 9
        page.fill("#tree-search", "homo sap")
        assert page.locator("#tree .match").all_text_contents() == ["Homo_sapiens"]
        page.locator("#tree .handle", has_text="Pongo").dispatch_event("click")
        assert next(iter(get_tip_positions())) == "Pongo"
        assert (len(get_tip_positions()), page.locator("#tree .support").count()) == (12, 9)


def test_special_characters_in_names_are_escaped(report_page, tmp_path):
    output = run_job(write_alignment(tmp_path / "<i>x<i>.nex", SPECIAL_CHARACTER_NAMES), tmp_path / "out", 60)
    with report_page(output) as page:
        assert page.inner_text(".banner.failure h2").startswith("Not converged")
        assert "Run longer" in page.inner_text(".banner")
        assert list_drawn_plots(page) == PARAMETER_PLOTS | TREE_PLOTS | HEATED_CHAIN_PLOTS
        assert page.inner_text("h1") == "<i>x<i>.nex"
        assert set(page.locator("#tree .taxon").all_text_contents()) == set(SPECIAL_CHARACTER_NAMES)
        assert set(SPECIAL_CHARACTER_NAMES) <= set(save_and_read_svg_texts(page, "#tree-save"))
        hovered_labels = ""
        for point, label in enumerate(page.evaluate("figures.trees.splits.labels")):
            page.evaluate("pointNumber => Plotly.Fx.hover('split-pairs', [{curveNumber: 0, pointNumber}])", point)
            page.wait_for_function(
                "label => getElement('split-pairs').textContent.includes(label)", arg=label, timeout=5000
            )
            hovered_labels += label
        assert all(name in hovered_labels for name in SPECIAL_CHARACTER_NAMES)
        page.click("#taxon-table tbody tr")
        assert page.locator("#tree .match").count() == 1
        assert page.locator("main img, main a, h1 *").count() == 0
        assert page.evaluate("window.hacked") is None


@pytest.mark.parametrize(
    ("taxon_count", "sample_count", "options", "expected_plots", "expected_text"),
    [
        (5, 0, {}, set(), "no estimates yet"),
        (5, 1, {"runs": 1}, PARAMETER_PLOTS | HEATED_CHAIN_PLOTS, "too few samples"),
        (5, 100, {"runs": 1, "chains": 1}, PARAMETER_PLOTS | TREE_PLOTS, "first half against second half"),
        (3, 100, {}, PARAMETER_PLOTS | HEATED_CHAIN_PLOTS, "only one unrooted topology"),
        (90, 20, {"prior_only": True, "chains": 1}, PARAMETER_PLOTS | TREE_PLOTS, "describes the prior"),
    ],
)
def test_edge_case_jobs_draw_the_applicable_plots(
    report_page, tmp_path, taxon_count, sample_count, options, expected_plots, expected_text
):
    data = write_alignment(tmp_path / "data.nex", [f"t{number}" for number in range(taxon_count)])
    with report_page(run_job(data, tmp_path / "out", sample_count, **options)) as page:
        assert list_drawn_plots(page) == expected_plots
        assert expected_text in page.inner_text("main")
        assert page.locator("#tree .taxon").count() == (taxon_count if sample_count else 0)
        assert page.locator("#tree-overview").is_visible() == (taxon_count > 50)


def test_running_job_is_not_reported_as_converged_and_low_acceptance_is_flagged(
    report_page, converged_output, tmp_path
):
    with open_store(converged_output) as store:
        store.status = "running"
        for run in store.statistics:
            next(move for move in run["moves"] if move["tunable"])["accepted"] = 0
        write_report(store, tmp_path)
    with report_page(tmp_path) as page:
        assert "still running" in page.inner_text(".banner.warning")
        assert page.inner_text(".banner code") == "mcmcmc report"
        assert "NOT ESTABLISHED" in page.inner_text("blockquote")
        assert page.locator("#moves .flagged").first.inner_text() == "low 0.0%"


def test_external_log_with_discrete_constant_and_nonfinite_columns(report_page, tmp_path):
    for run, sample_count in ((1, 60), (2, 9)):
        rows = [
            f"{state}\t{-(state * run * 37 % 11) - 0.5}\t{state % 3}\t1.0\t{'-Infinity' if state % 7 else 0.5}\tNaN\n"
            for state in range(sample_count)
        ]
        (tmp_path / f"{run}.log").write_text("state\t<b>x</b>\tmodel\tfixed\tinfinite\tmissing\n" + "".join(rows))
    api.diagnose(sorted(tmp_path.glob("*.log")), tmp_path / "out")
    with report_page(tmp_path / "out") as page:
        for row in page.locator("#parameter-table tbody tr").all():
            row.click()
            assert page.text_content("#trace .ytitle") == row.locator("th").inner_text()
        assert list_drawn_plots(page) == PARAMETER_PLOTS


def test_external_trees_with_one_topology_and_no_branch_lengths(report_page, tmp_path):
    (tmp_path / "trees").write_text("((a,b),(c,(d,e)));\n" * 20)
    api.diagnose(tmp_path / "trees", tmp_path / "out")
    with report_page(tmp_path / "out") as page:
        assert page.locator("#tree .support").all_text_contents() == ["1.00"] * 3
        assert "have the same topology" in page.inner_text("#trees")
        assert "unrooted" not in page.inner_text("#consensus")


def test_dated_report_shows_dates_calibrations_and_population_size(report_page, tmp_path):
    data = write_alignment(tmp_path / "special.nex", SPECIAL_CHARACTER_NAMES)
    dates = dict(zip(SPECIAL_CHARACTER_NAMES, (2000, 1999.5, 1998, 1997, 2000, 1999), strict=True))
    time = {
        "tree_prior": "constant",
        "clock_rate": "lognormal(-3,0.3)",
        "dates": dates,
        "priors": {"population_size": 4},
    }
    pair = {"taxa": [SPECIAL_CHARACTER_NAMES[0], SPECIAL_CHARACTER_NAMES[4]], "age": "uniform(1,2)"}
    output = run_job(data, tmp_path / "out", 300, time=time, constraints={"pair": pair})
    with report_page(output) as page:
        assert list_drawn_plots(page) >= {"population", "root-to-tip", "calibration"}
        assert page.evaluate("window.hacked") is None
        assert page.evaluate("getElement('population').data.at(-1).y") == [4] * 101
        specified, effective, posterior = page.evaluate("getElement('calibration').data")
        assert max(specified["y"]) == 1 and 1 <= min(effective["x"] + posterior["x"]) < max(effective["x"]) <= 2
        # Each tip's label begins 5 pixels after the position of its date on the axis.
        ticks = page.eval_on_selector_all(
            "#tree-axis text", "ticks => ticks.map(tick => [+tick.textContent, +tick.getAttribute('x')])"
        )
        tip_positions = page.eval_on_selector_all(
            "#tree .taxon", "tips => tips.map(tip => [tip.textContent, tip.getAttribute('x') - 5])"
        )
        (first_date, first_x), (last_date, last_x) = ticks[0], ticks[-1]
        expected_positions = {
            name: first_x + (date - first_date) * (last_x - first_x) / (last_date - first_date)
            for name, date in dates.items()
        }
        assert dict(tip_positions) == pytest.approx(expected_positions, abs=0.5)
        year_labels = page.locator("#root-to-tip .xtick").all_text_contents()
        assert "1997.5" in year_labels and not any("," in label for label in year_labels)
        assert "Year" in save_and_read_svg_texts(page, "#tree-save")
        methods = page.inner_text("blockquote")
        assert "uniform from 1 to 2 on the age of pair" in methods and "unrooted" not in methods


def test_report_shows_prior_sensitivity_and_failed_adequacy_checks(report_page, converged_output):
    """Without rate variation, the model predicts too many states per site. The primates differ in composition."""
    with report_page(converged_output) as page:
        assert "No result is detectably sensitive" in page.inner_text("#sensitivity")
        for statistic in ("Site diversity", "Compositional homogeneity"):
            row = page.locator("#adequacy-table tr", has_text=statistic)
            assert row.locator(".outcome").inner_text() == "fails" and row.locator("path").count() > 100


def test_comparison_page_plots_splits_and_bayes_factors(report_page, tmp_path):
    data, options = (
        write_alignment(tmp_path / "special.nex", SPECIAL_CHARACTER_NAMES),
        {"runs": 2, "seed": 1, "ranks": 1, "quiet": True},
    )
    runs = [run_job(data, tmp_path / name, 300, prior_only=name == "<b>") for name in ("<img src=x>", "<b>")]
    for model in ("JC", "F81"):
        api.evidence(data, tmp_path / f"<i>{model}", model=model, **options)
    for directories, figure in ((runs, "pair-0"), ([tmp_path / "<i>JC", tmp_path / "<i>F81"], "factors")):
        comparison = api.compare(directories, page=tmp_path / "report.html", overwrite=True)
        with report_page(tmp_path) as page:
            assert list_drawn_plots(page) == {figure} and str(directories[0]) in page.text_content(f"#{figure}")
            assert page.locator("main img, main a, main b, main i").count() == 0
            assert page.evaluate("window.hacked") is None
            (points,) = page.evaluate(f"getElement('{figure}').data")
    assert points["x"] == [factor.log_bayes_factor for factor in comparison.bayes_factors]


def test_sampler_section_states_the_heated_chain_period_of_each_run(report_page, converged_output, tmp_path):
    with open_store(converged_output) as store:
        for run, period in zip(store.statistics, (8, 1, 4), strict=True):
            run["rest"] = period
        write_report(store, tmp_path)
    with report_page(tmp_path) as page:
        assert "8 in run 1, 1 in run 2, 4 in run 3." in page.inner_text("#sampler")
