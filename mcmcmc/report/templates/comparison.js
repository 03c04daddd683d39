"use strict";
// The figures of `mcmcmc compare`. The data come from `Comparison.write_page` in comparison.py.

const STRONG_EVIDENCE_LOG_BAYES_FACTOR = -3;

function drawBayesFactors(factors) {
  const points = {
    x: factors.map((factor) => factor.log_bayes_factor),
    y: factors.map((_, index) => index),
    error_x: { array: factors.map((factor) => 2 * factor.error), color: PALETTE[0] },
    text: factors.map((factor) => escapeMarkup(factor.model)),
    hovertemplate: "%{text}: %{x:.2f}<extra></extra>",
    mode: "markers",
    marker: { color: PALETTE[0], size: 8 },
  };
  const ticktext = factors.map((factor) => escapeMarkup(factor.name));
  const yOptions = { tickvals: points.y, ticktext, range: [factors.length - 0.5, -0.5] };
  const threshold = STRONG_EVIDENCE_LOG_BAYES_FACTOR;
  const shapes = [{ type: "line", x0: threshold, x1: threshold, y0: 0, y1: 1, yref: "paper", line: REFERENCE_LINE }];
  drawPlot("factors", [points], ["Log Bayes factor", {}], ["", yOptions], { shapes });
}

/** Plot the split probabilities of the two analyses `names`. Each split is [first, second, label, isDifferent]. */
function drawSplitProbabilities({ names, splits }, pairIndex) {
  const points = {
    x: splits.map(([first]) => first),
    y: splits.map(([, second]) => second),
    text: splits.map(([, , label]) => escapeMarkup(label)),
    hovertemplate: "%{text}<br>%{x:.3f} and %{y:.3f}<extra></extra>",
    mode: "markers",
    marker: { color: splits.map(([, , , isDifferent]) => (isDifferent ? "#b3261e" : "#6f8499")), size: 8 },
  };
  const shapes = [{ type: "line", x0: 0, x1: 1, y0: 0, y1: 1, line: REFERENCE_LINE, layer: "below" }];
  const [xAxis, yAxis] = names.map((name) => [escapeMarkup(name), { range: [-0.04, 1.04] }]);
  drawPlot(`pair-${pairIndex}`, [points], xAxis, yAxis, { shapes });
}

if (figures.factors.length) drawBayesFactors(figures.factors);
figures.pairs.forEach(drawSplitProbabilities);
