"use strict";
// The figure data and the helpers that all other scripts use.
// Users' text must reach the page only through textContent, and Plotly only through `escapeMarkup`.

const figures = JSON.parse(document.getElementById("figures").textContent);
const getElement = (id) => document.getElementById(id);

// Based on the Okabe-Ito palette, which color-blind readers can distinguish.
const PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a6a00", "#555555"];
const TEXT_COLOR = "#1c2530";
const REFERENCE_LINE = { color: "#6b7684", width: 1.3, dash: "dash" };
const GENERATION_AXIS = ["Generation", { exponentformat: "SI" }];

const getRunColor = (run) => PALETTE[run % PALETTE.length];
const formatRunName = (run) => `Run ${run + 1}`;

/** Escape `text` so that Plotly does not interpret it as HTML. */
const escapeMarkup = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function createElement(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

/** Return a Plotly line trace in each run's color, extended by the result of `getAttributes(runs[run], run)`. */
function buildRunTraces(runs, getAttributes) {
  return runs.map((runData, run) => ({
    name: formatRunName(run),
    mode: "lines",
    line: { color: getRunColor(run), width: 1.6 },
    marker: { color: getRunColor(run) },
    ...getAttributes(runData, run),
  }));
}

/** Draw `traces` in the element `id`. Each axis is [title, Plotly axis options], and `layout` overrides the defaults. */
function drawPlot(id, traces, [xTitle, xOptions], [yTitle, yOptions], layout = {}) {
  const buildAxis = (title, options) => ({
    title: { text: title, standoff: 8 },
    automargin: true,
    zeroline: false,
    gridcolor: "#edf0f3",
    linecolor: "#b8c0c9",
    exponentformat: "none",
    ...options,
  });
  const defaultLayout = {
    xaxis: buildAxis(xTitle, xOptions),
    yaxis: buildAxis(yTitle, yOptions),
    margin: { l: 10, r: 12, t: 26, b: 10 },
    font: { family: "system-ui, Arial, sans-serif", size: 12, color: TEXT_COLOR },
    hovermode: "closest",
    showlegend: traces.length > 1 && traces.length <= PALETTE.length + 1,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", font: { size: 10 }, itemwidth: 30, bgcolor: "#fff0" },
    modebar: { orientation: "v" },
  };
  // With Plotly.react, a reset would restore the axis ranges of the element's first figure. Zooming mutates the
  // layout's arrays, which figures share, so each figure gets a deep copy.
  return Plotly.newPlot(id, traces, structuredClone({ ...defaultLayout, ...layout }), {
    responsive: true,
    displaylogo: false,
    modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
    toImageButtonOptions: { format: "svg", filename: id },
  });
}

/** Call `onSelect(index, row)` when a row of the table `id` is selected by mouse or keyboard. `initialIndex` is optional. */
function enableRowSelection(id, onSelect, initialIndex) {
  const rows = [...(getElement(id)?.tBodies[0].rows ?? [])];
  const selectRow = (selectedIndex) => {
    rows.forEach((row, index) => row.classList.toggle("selected", index === selectedIndex));
    onSelect(selectedIndex, rows[selectedIndex]);
  };
  rows.forEach((row, index) => {
    row.addEventListener("click", () => selectRow(index));
    row.addEventListener("keydown", (event) => event.key === "Enter" && selectRow(index));
  });
  if (rows[initialIndex]) selectRow(initialIndex);
}

if (figures.parameters || figures.trees) {
  figures.burnIn.slice(0, PALETTE.length).forEach((_, run) => {
    const swatch = createElement("i");
    swatch.style.background = getRunColor(run);
    getElement("legend").append(swatch, formatRunName(run));
  });
}
