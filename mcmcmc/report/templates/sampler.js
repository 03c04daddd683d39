"use strict";
// The figures of the heated chains: powers, swap rates and round trips. The data come from sampler.py.

function drawHeatedChains(ladders) {
  const chainLabels = ladders[0].powers.map((_, level) => (level ? String(level + 1) : "cold"));
  const pairLabels = chainLabels.slice(1).map((label, index) => `${chainLabels[index]}–${label}`);
  const categorical = { type: "category" };

  const powerTraces = buildRunTraces(ladders, ({ powers }) => ({ x: chainLabels, y: powers, mode: "lines+markers" }));
  drawPlot("ladder", powerTraces, ["Chain", categorical], ["Power of the likelihood", { range: [0, 1.05] }]);

  const swapTraces = buildRunTraces(ladders, ({ swapRates }) => ({ type: "bar", x: pairLabels, y: swapRates }));
  drawPlot("swaps", swapTraces, ["Pair of chains", categorical], ["Swaps accepted", { range: [0, 1], tickformat: ".0%" }]);

  const roundTripTraces = buildRunTraces(ladders, ({ roundTripCount }, run) => ({
    type: "bar", x: [formatRunName(run)], y: [roundTripCount], text: [roundTripCount.toLocaleString("en")],
  }));
  const layout = { showlegend: false, barmode: "stack" };
  drawPlot("round-trips", roundTripTraces, [""], ["Round trips", { rangemode: "nonnegative" }], layout);
}

if (figures.ladders.length) drawHeatedChains(figures.ladders);
