"""The report's figures stay accurate when they are printed, zoomed or hovered over."""

import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from job_helpers import run_job, write_alignment

from mcmcmc import api

DATES = {"oldest": 1990.0, "second": 1993.5, "third": 1996.25, "fourth": 1999.0, "youngest": 2000.0}
LABEL_OFFSET = 5


@pytest.fixture(scope="module")
def dated_output(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dated")
    time = {"tree_prior": "constant", "clock_rate": 0.02, "dates": DATES}
    return run_job(write_alignment(directory / "data.nex", list(DATES)), directory / "out", 30, time=time)


@pytest.fixture(scope="module")
def large_output(tmp_path_factory):
    """An unrooted tree of 150 taxa whose branch lengths span four orders of magnitude, and whose support varies."""
    directory, generator = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    subtrees = [[f"t{taxon}:{generator.exponential(0.1)}"] * 40 for taxon in range(150)]
    while len(subtrees) > 4:
        first, second, third = (subtrees.pop(generator.integers(len(subtrees))) for _ in range(3))
        inner_length, outer_length = 10 ** generator.uniform(-5, -1, 2)
        rows = zip(first, second, third, np.arange(40) < generator.integers(21, 45), strict=True)
        subtrees.append(
            [
                f"(({a},{b if is_majority else c}):{inner_length},{c if is_majority else b}):{outer_length}"
                for a, b, c, is_majority in rows
            ]
        )
    newicks = [f"({a},{b},({c},{d}):0.01);\n" for a, b, c, d in zip(*subtrees, strict=True)]
    (directory / "trees").write_text("".join(generator.permutation(newicks * 3)))
    api.diagnose(directory / "trees", directory / "out")
    return directory / "out"


def set_width(page, width):
    page.fill("#tree-width", str(width))
    page.evaluate("getElement('tree').scrollLeft = 300")


def get_client_boxes(page, selector):
    script = "elements => elements.map(node => [node.textContent, node.getBoundingClientRect().toJSON()])"
    return page.eval_on_selector_all(selector, script)


@pytest.mark.parametrize("width", [1, 2, 8])
def test_tips_lie_at_their_dates_in_a_pdf(report_page, dated_output, program, tmp_path, width):
    with report_page(dated_output) as page:
        set_width(page, width)
        page.add_style_tag(content="header, nav, footer, section:not(#consensus), .lead { display: none }")
        page.pdf(path=tmp_path / "report.pdf", format="A4")
    command = [program("pdftotext"), "-bbox", tmp_path / "report.pdf", "-"]
    text_elements = ElementTree.fromstring(subprocess.check_output(command)).findall(".//{*}word")
    extents = {element.text: (float(element.get("xMin")), float(element.get("xMax"))) for element in text_elements}
    years = [text for text in extents if text.isdigit()]
    slope, intercept = np.polyfit(list(map(int, years)), [np.mean(extents[year]) for year in years], 1)
    offsets = [extents[name][0] - (intercept + slope * date) for name, date in DATES.items()]
    # A name begins LABEL_OFFSET pixels after its tip, and a pixel of a scaled-down drawing is under 0.75 points.
    assert 0 < min(offsets) <= max(offsets) < min(0.75 * LABEL_OFFSET, min(offsets) + 0.5)


@pytest.mark.parametrize("width", [1, 3])
def test_printing_scales_the_axis_and_scale_bar_with_the_tree(report_page, dated_output, large_output, width):
    for output in (dated_output, large_output):
        with report_page(output) as page:
            set_width(page, width)
            page.emulate_media(media="print")
            page.add_style_tag(content="body { width: 700px }")
            script = "elements => elements.map(svg => svg.getScreenCTM()).map(matrix => [matrix.a, matrix.e])"
            tree_transform, *footer_transforms = page.eval_on_selector_all(
                "#tree svg, #tree-axis svg, #tree-scale svg", script
            )
            assert tree_transform[0] < 0.7 / width and len(footer_transforms) == 1 + (output is dated_output)
            for scale, left in footer_transforms:
                assert scale == pytest.approx(tree_transform[0], rel=0.003) and left == pytest.approx(
                    tree_transform[1], abs=1
                )


def zoom_and_reset(page, figure):
    """Return the axis ranges of `figure` before a zoom and after the reset."""
    script = "id => ['xaxis', 'yaxis'].flatMap(axis => getElement(id)._fullLayout[axis].range)"
    initial = page.evaluate(script, figure)
    page.evaluate("id => getElement(id).scrollIntoView({block: 'center', behavior: 'instant'})", figure)
    ((_, box),) = get_client_boxes(page, f"#{figure} .nsewdrag")
    page.mouse.move(box["x"] + 0.3 * box["width"], box["y"] + 0.3 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 0.6 * box["height"], steps=3)
    page.mouse.up()
    assert page.evaluate(script, figure) != initial
    page.click(f"#{figure} .modebar-btn >> nth=-1")
    return initial, page.evaluate(script, figure)


def test_reset_restores_the_axes_of_the_selected_parameter(report_page, dated_output):
    with report_page(dated_output) as page:
        for name in ("log_likelihood", "root_age"):
            page.locator("#parameter-table tbody tr", has_text=name).press("Enter")
            for figure in ("trace", "density", "autocorrelation"):
                initial, restored = zoom_and_reset(page, figure)
                assert restored == pytest.approx(initial), (name, figure)


def test_selecting_another_split_resets_the_zoom(report_page, large_output):
    with report_page(large_output) as page:
        page.evaluate("Plotly.relayout('cumulative', {'yaxis.range[0]': 0.4, 'yaxis.range[1]': 0.5})")
        page.locator("#split-table tbody tr").nth(1).press("Enter")
        for figure in ("cumulative", "split-pairs", "credible"):
            initial, restored = zoom_and_reset(page, figure)
            assert initial[2] <= 0 and initial[3] >= 1 and restored == pytest.approx(initial)


@pytest.mark.parametrize("row_height", [15, 6])
def test_tooltip_describes_the_branch_under_the_pointer(report_page, large_output, row_height):
    script = """elements => elements.map(node => {
      const box = node.getBoundingClientRect();
      const target = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
      return [node.textContent, target.querySelector(":scope > title")?.textContent];
    })"""
    with report_page(large_output) as page:
        page.set_viewport_size({"width": 1280, "height": 4000})
        page.fill("#tree-height", str(row_height))
        expected = page.evaluate(
            """() => {
              const nodes = buildRootedNodes(figures.consensus, null);
              layOutNodes(nodes, null);
              return nodes.slice(1).map(node => formatTooltip(figures.consensus, node));
            }"""
        )
        assert len(expected) == 2 * 150 - 3
        assert [title for _, title in page.eval_on_selector_all("#tree .branch", script)] == expected
        labels = page.eval_on_selector_all("#tree .support", script)
        assert len(labels) > 30 or row_height == 6
        for label, title in labels:
            assert float(title.split("Support ")[1].split(",")[0]) == pytest.approx(float(label), abs=0.01)


def test_every_section_of_estimates_is_provisional_before_convergence(report_page, dated_output):
    with report_page(dated_output) as page:
        for section in ("consensus", "dating", "parameters", "trees"):
            assert "Provisional" in page.inner_text(f"#{section}")
