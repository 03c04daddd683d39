"use strict";
// The figures that compare the trees of different runs. The data come from `build_tree_figures` in trees.py.

const FREQUENCY_AXIS_OPTIONS = { range: [-0.03, 1.03] };

/** Plot one run's split `frequencies` ([run][split]) against another's, starting with the pair that differs most. */
function drawSplitFrequencies({ labels, frequencies }) {
  const names = figures.burnIn.length > 1 ? frequencies.map((_, run) => formatRunName(run)) : ["First half", "Second half"];
  const drawPair = (xRun, yRun) => {
    const points = {
      x: frequencies[xRun], y: frequencies[yRun], text: labels.map(escapeMarkup), mode: "markers",
      marker: { color: "#33506b", size: 7, opacity: 0.6 },
      hovertemplate: `%{text}<br>${names[xRun]}: %{x}<br>${names[yRun]}: %{y}<extra></extra>`,
    };
    const shapes = [{ type: "line", x0: 0, y0: 0, x1: 1, y1: 1, line: REFERENCE_LINE, layer: "below" }];
    drawPlot("split-pairs", [points], [names[xRun], FREQUENCY_AXIS_OPTIONS], [names[yRun], FREQUENCY_AXIS_OPTIONS], { shapes });
  };
  const computeDistance = ([xRun, yRun]) =>
    frequencies[xRun].reduce((sum, frequency, split) => sum + (frequency - frequencies[yRun][split]) ** 2, 0);
  const pairs = frequencies.flatMap((_, yRun) => frequencies.slice(0, yRun).map((_, xRun) => [xRun, yRun]));
  const initialPair = pairs.reduce((maxPair, pair) => (computeDistance(pair) > computeDistance(maxPair) ? pair : maxPair));
  const menus = [getElement("pair-x"), getElement("pair-y")].filter(Boolean);
  menus.forEach((menu, axis) => {
    menu.append(...names.map((name) => createElement("option", name)));
    menu.selectedIndex = initialPair[axis];
    menu.addEventListener("change", () => drawPair(...menus.map(({ selectedIndex }) => selectedIndex)));
  });
  drawPair(...initialPair);
}

function drawTreeSpace({ runs, explainedVariance }) {
  const traces = buildRunTraces(runs, ({ x, y, proportions }, run) => ({
    x, y, customdata: proportions, mode: "markers", cliponaxis: false,
    marker: {
      symbol: "circle-open", color: getRunColor(run), opacity: 0.85, line: { width: 1.5 },
      // Later runs get slightly larger circles, so that circles of equal frequency do not hide each other.
      size: proportions.map((proportion) => Math.max(5, 50 * Math.sqrt(proportion)) * (1 + (0.4 * run) / runs.length)),
    },
    hovertemplate: "%{customdata:.1%} of the run's trees",
  }));
  const [xAxis, yAxis] = explainedVariance.map((proportion, index) => [
    `Axis ${index + 1} (${Math.round(100 * proportion)}% of the variance)`,
    { showticklabels: false },
  ]);
  drawPlot("tree-space", traces, xAxis, yAxis);
}

function drawCumulativeFrequency(splitIndex) {
  const { labels, generations, frequencies } = figures.trees.cumulative;
  getElement("split-title").textContent = labels[splitIndex];
  const traces = buildRunTraces(frequencies[splitIndex], (y, run) => ({ x: generations[run], y }));
  drawPlot("cumulative", traces, GENERATION_AXIS, ["Cumulative frequency", FREQUENCY_AXIS_OPTIONS]);
}

function drawAsdsf({ x, y }) {
  const curve = { x, y, name: "ASDSF", mode: "lines", line: { color: "#33506b" } };
  const threshold = figures.precision / 2;
  const thresholdLine = { x: [x[0], x.at(-1)], y: [threshold, threshold], name: "Threshold", mode: "lines", line: REFERENCE_LINE };
  // Runs that agree exactly have an ASDSF of 0, which a log scale cannot show.
  const yOptions = y.includes(0) ? { rangemode: "tozero" } : { type: "log", dtick: "D2", tickformat: "~g" };
  drawPlot("asdsf", [curve, thresholdLine], GENERATION_AXIS, ["ASDSF", yOptions]);
}

function drawCredibleSet({ x, y }) {
  const curve = {
    x, y, mode: x.length < 30 ? "lines+markers" : "lines", line: { color: "#33506b" },
    hovertemplate: "Top %{x:,}: cumulative probability %{y:.1%}<extra></extra>",
  };
  const shapes = [{ type: "line", x0: 0, x1: 1, xref: "paper", y0: 0.95, y1: 0.95, line: REFERENCE_LINE }];
  const xAxis = ["Topologies, most probable first", x.at(-1) > 15 ? { type: "log", dtick: 1 } : { dtick: 1 }];
  const yAxis = ["Cumulative probability", { ...FREQUENCY_AXIS_OPTIONS, tickformat: ".0%" }];
  drawPlot("credible", [curve], xAxis, yAxis, { shapes });
}

function showTaxonInTree(name) {
  getElement("tree-search").value = name;
  getElement("consensus").scrollIntoView();
  getElement("tree-search").dispatchEvent(new Event("input"));
}

if (figures.trees) {
  drawSplitFrequencies(figures.trees.splits);
  drawTreeSpace(figures.trees.treeSpace);
  enableRowSelection("split-table", drawCumulativeFrequency, 0);
  drawAsdsf(figures.trees.asdsf);
  drawCredibleSet(figures.trees.credibleSet);
  enableRowSelection("taxon-table", (_, row) => showTaxonInTree(row.cells[0].textContent));
}
