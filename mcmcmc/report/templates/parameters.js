"use strict";
// A sparkline in each row of the parameter table, and three figures for the selected row. The data come from parameters.py.

/** Draw each run's trace of `parameter` after burn-in on a canvas in the table `cell`. */
function drawSparkline(cell, parameter) {
  const canvas = Object.assign(createElement("canvas"), { width: 400, height: 52 });
  const context = cell.appendChild(canvas).getContext("2d");
  const { generations } = figures.parameters;
  const burnInEnds = generations.map((runGenerations, run) => figures.burnIn[run]?.[1] ?? runGenerations[0]);
  const firstGeneration = Math.min(...burnInEnds.filter(Number.isFinite));
  const lastGeneration = Math.max(...generations.map((runGenerations) => runGenerations.at(-1) ?? firstGeneration));
  const [minValue, maxValue] = parameter.range ?? [];
  context.globalAlpha = 0.65;
  parameter.traces.forEach((values, run) => {
    const stride = Math.ceil(values.length / 200);
    context.beginPath();
    for (let index = 0; index < values.length; index += stride) {
      if (generations[run][index] < burnInEnds[run] || values[index] === null) continue;
      const x = (canvas.width * (generations[run][index] - firstGeneration)) / (lastGeneration - firstGeneration);
      const relativeValue = parameter.range ? (values[index] - minValue) / (maxValue - minValue) : 0.5;
      context.lineTo(x, 50 - 48 * relativeValue);
    }
    context.strokeStyle = getRunColor(run);
    context.lineWidth = 1.5;
    context.stroke();
  });
}

function drawTrace(parameter) {
  const { generations } = figures.parameters;
  const traces = buildRunTraces(parameter.traces, (y, run) => ({
    x: generations[run],
    y,
    mode: y.length < 20 ? "lines+markers" : "lines",
    opacity: 0.7,
    line: { color: getRunColor(run), width: 1 },
  }));
  const distinctBurnIns = [...new Map(figures.burnIn.filter(Boolean).map((interval) => [interval.join(), interval])).values()];
  const shapes = distinctBurnIns.map(([x0, x1], index) => ({
    type: "rect", x0, x1, y0: 0, y1: 1, yref: "paper", line: { width: 0 },
    fillcolor: `rgba(120, 130, 140, ${0.25 / distinctBurnIns.length})`,
    label: { text: index ? "" : "burn-in", textposition: "top left", font: { size: 11 } },
  }));
  // The y range excludes the burn-in, whose extreme values would flatten the rest of the trace.
  const [minValue, maxValue] = parameter.range ?? [];
  const padding = 0.15 * (maxValue - minValue);
  const range = parameter.range && [minValue - padding, maxValue + padding];
  drawPlot("trace", traces, GENERATION_AXIS, [escapeMarkup(parameter.name), { range }], { shapes });
}

/** Plot `bars` for a discrete parameter, or `density` and the `hpd` interval for a continuous one. A constant has neither. */
function drawDensity({ name, bars, density, hpd }) {
  if (bars) {
    const traces = buildRunTraces(bars.runs, (y) => ({ type: "bar", x: bars.x.map(String), y }));
    return drawPlot("density", traces, [escapeMarkup(name), { type: "category" }], ["Probability"]);
  }
  if (!density) {
    const hiddenAxis = ["", { visible: false }];
    const message = { text: "The value is constant.", showarrow: false, xref: "paper", yref: "paper", x: 0.5, y: 0.6 };
    return drawPlot("density", [], hiddenAxis, hiddenAxis, { annotations: [message] });
  }
  const traces = buildRunTraces(density.runs, (y) => ({ x: density.x, y }));
  const yMax = 1.15 * Math.max(...density.runs.flat());
  if (density.prior) {
    traces.push({ name: "Prior", mode: "lines", x: density.x, y: density.prior, line: { ...REFERENCE_LINE, color: TEXT_COLOR } });
  }
  const hpdBand = {
    type: "rect", x0: hpd[0], x1: hpd[1], y0: 0, y1: 1, yref: "paper", layer: "below", line: { width: 0 },
    fillcolor: "rgba(0, 114, 178, 0.07)", label: { text: "95% HPD", textposition: "top left", font: { size: 11 } },
  };
  const shapes = hpd.includes(null) ? [] : [hpdBand];
  drawPlot("density", traces, [escapeMarkup(name)], ["Density", { range: [-0.02 * yMax, yMax] }], { shapes });
}

function drawAutocorrelation({ lags, runs }) {
  const traces = buildRunTraces(runs, (y) => ({ x: lags, y }));
  const yAxis = ["Correlation", { range: [Math.min(-0.1, ...runs.flat()) - 0.05, 1.05], zeroline: true }];
  drawPlot("autocorrelation", traces, ["Lag, in samples"], yAxis, { showlegend: false });
}

function drawParameterFigures(index) {
  const parameter = figures.parameters.figures[index];
  getElement("parameter-title").replaceChildren(parameter.name, createElement("small", parameter.description));
  getElement("prior-note").hidden = !parameter.density?.prior;
  drawTrace(parameter);
  drawDensity(parameter);
  drawAutocorrelation(parameter.autocorrelation);
}

if (figures.parameters) {
  const table = getElement("parameter-table");
  const cells = table.querySelectorAll(".sparkline");
  figures.parameters.figures.forEach((parameter, index) => drawSparkline(cells[index], parameter));
  enableRowSelection("parameter-table", drawParameterFigures, figures.parameters.initialIndex);
  const container = table.parentElement;
  const selectedRow = table.querySelector(".selected");
  if (selectedRow.offsetTop + selectedRow.offsetHeight > container.clientHeight) {
    container.scrollTop = selectedRow.offsetTop - container.clientHeight / 2;
  }
  const scrollToFigures = () => getElement("parameter-figures").scrollIntoView({ block: "nearest", behavior: "smooth" });
  table.tBodies[0].addEventListener("click", scrollToFigures);
}
