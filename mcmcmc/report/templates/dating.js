"use strict";
// The figures of a dated analysis: the tree prior's curve, root-to-tip distances and calibrations. The data come from dating.py.

/** Return a Plotly shape: a vertical line at `age`, labeled with `text`. */
function buildAgeMarker(age, text) {
  const label = { text, textposition: "end", textangle: 0, xanchor: "left", yanchor: "top", font: { size: 11 } };
  const x = convertAgeToAxis(age);
  return { type: "line", x0: x, x1: x, y0: 0, y1: 1, yref: "paper", line: REFERENCE_LINE, label };
}

/** Plot the median and interval of `curve` through time. `cutoff` is the age at which the skygrid ends, or null. */
function drawTreePriorCurve(curve, cutoff) {
  const x = curve.ages.map(convertAgeToAxis);
  const bound = { x, mode: "lines", line: { width: 0 } };
  const traces = [
    { ...bound, name: "Lower", y: curve.low },
    { ...bound, name: "Upper", y: curve.high, fill: "tonexty", fillcolor: "rgba(0, 114, 178, 0.18)" },
    { x, name: "Median", y: curve.median, mode: "lines", line: { color: PALETTE[0], width: 2.2 } },
  ];
  const maxAge = curve.ages.at(-1);
  const log10Range = Math.log10(Math.max(...curve.high) / Math.min(...curve.low));
  const tickOptions = log10Range > 3 ? { dtick: Math.ceil(log10Range / 8), exponentformat: "power" } : { minorloglabels: "complete" };
  const yAxis = [escapeMarkup(curve.axisLabel), { type: "log", ...tickOptions }];
  const shapes = cutoff !== null && cutoff < 0.97 * maxAge ? [buildAgeMarker(cutoff, " end of the grid")] : [];
  const reference = curve.referenceValue;
  if (reference !== null) shapes.push({ type: "line", x0: 0, x1: 1, xref: "paper", y0: reference, y1: reference, line: REFERENCE_LINE });
  drawPlot("population", traces, buildTimeAxis(maxAge, 0), yAxis, { shapes, showlegend: false, hovermode: "x unified" });
}

/** Plot root-to-tip `distances` against tip `ages`, with the regression line `atPresent` - `rate` * age. */
function drawRootToTip({ taxa, ages, distances, rate, atPresent }) {
  const [maxAge, minAge] = [Math.max(...ages), Math.min(...ages)];
  const padding = 0.05 * (maxAge - minAge);
  const regressionLine = {
    x: [maxAge, minAge].map(convertAgeToAxis), y: [maxAge, minAge].map((age) => atPresent - rate * age),
    mode: "lines", line: REFERENCE_LINE, hoverinfo: "skip",
  };
  const points = {
    x: ages.map(convertAgeToAxis), y: distances, text: taxa.map(escapeMarkup), hoverinfo: "text+x",
    mode: "markers", marker: { color: PALETTE[0], size: 7, opacity: 0.6 },
  };
  const xAxis = buildTimeAxis(maxAge + padding, minAge - padding);
  drawPlot("root-to-tip", [regressionLine, points], xAxis, ["Substitutions per site"], { showlegend: false });
}

/** Plot the densities of the age `name`. `curves` are in the order of `styles`, with null for a missing one. */
function drawCalibration({ name, curves }, unit) {
  const styles = [
    { name: "Specified prior", line: { ...REFERENCE_LINE, color: TEXT_COLOR } },
    { name: "Effective prior", line: { color: PALETTE[1], width: 2 } },
    { name: "Posterior", line: { color: PALETTE[0], width: 2 }, fill: "tozeroy", fillcolor: "rgba(0, 114, 178, 0.12)" },
  ];
  const traces = curves.flatMap((curve, index) => (curve ? [{ ...curve, mode: "lines", ...styles[index] }] : []));
  drawPlot("calibration", traces, [escapeMarkup(`${name}, in ${unit}`)], ["Density", { rangemode: "tozero" }]);
}

if (figures.dating) {
  const { population, cutoff, rootToTip, calibrations, unit } = figures.dating;
  if (population) drawTreePriorCurve(population, cutoff);
  if (rootToTip) drawRootToTip(rootToTip);
  enableRowSelection("calibration-table", (index) => drawCalibration(calibrations.rows[index], unit), 0);
}
