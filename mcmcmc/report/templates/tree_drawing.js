"use strict";
// The visible SVG elements of the summary tree. `nodes` are from tree_layout.js, with the pixel coordinates `x` and `y`
// that tree_viewer.js adds. `getAgeX` converts an age to an x coordinate. All sizes are in pixels.

// Each entry is [minimum posterior probability, color].
const SUPPORT_COLORS = [[0.95, TEXT_COLOR], [0.75, "#a86400"], [0, "#c4261d"]];
const MIN_SUPPORT_ROUNDED_TO_ONE = 0.995;
const TREE_MARGIN = 14;

const getSupportColor = (support) => SUPPORT_COLORS.find(([minSupport]) => support >= minSupport)[1];

/** Return a new SVG element, appended to `parent` unless that is null. */
function createSvgElement(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  parent?.append(element);
  return element;
}

/** Draw the color legend and, unless `pixelsPerUnit` is null, the scale bar or the title of the time axis. */
function drawScaleAndLegend(group, pixelsPerUnit, width) {
  const textStyle = { y: 18, fill: TEXT_COLOR };
  if (pixelsPerUnit && figures.consensus.ages) {
    createSvgElement(group, "text", { x: TREE_MARGIN, ...textStyle }, figures.timeAxis.title);
  } else if (pixelsPerUnit) {
    const magnitude = 10 ** Math.floor(Math.log10(160 / pixelsPerUnit));
    const length = magnitude * [5, 2, 1].find((factor) => factor * magnitude * pixelsPerUnit <= 160.001);
    const barWidth = length * pixelsPerUnit;
    createSvgElement(group, "path", { d: `M${TREE_MARGIN} 10v8m0-4h${barWidth}m0-4v8`, stroke: TEXT_COLOR, fill: "none" });
    const label = `${Number(length.toPrecision(1))} ${figures.lengthUnit}`;
    createSvgElement(group, "text", { x: TREE_MARGIN + (barWidth + 8), ...textStyle }, label);
  }
  const legend = createSvgElement(group, "text", { x: width - TREE_MARGIN, "text-anchor": "end", ...textStyle }, "Support:");
  ["0.95 or more", "0.75 to 0.95", "under 0.75"].forEach((label, index) => {
    createSvgElement(legend, "tspan", { dx: 10, fill: SUPPORT_COLORS[index][1] }, `━ ${label}`);
  });
}

/** Draw grid lines of the given `height` in `gridGroup`, and the axis from `maxAge` to the present in `axisGroup`. */
function drawTimeAxis(gridGroup, axisGroup, getAgeX, maxAge, height) {
  const ticks = computeTimeTicks(maxAge, (getAgeX(0) - getAgeX(maxAge)) / 100);
  createSvgElement(gridGroup, "path", { d: ticks.map(({ age }) => `M${getAgeX(age)} 0V${height}`).join(""), stroke: "#e6eaee" });
  const tickPath = ticks.map(({ age }) => `M${getAgeX(age)} 0v5`).join("");
  createSvgElement(axisGroup, "path", { d: `M${getAgeX(maxAge)} 0.5H${getAgeX(0)}${tickPath}`, stroke: TEXT_COLOR, fill: "none" });
  for (const { age, text } of ticks) {
    createSvgElement(axisGroup, "text", { x: getAgeX(age), y: 18, "text-anchor": "middle", fill: TEXT_COLOR }, text);
  }
}

/** Draw a bar for the 95% HPD interval of each node's age. */
function drawAgeBars(group, tree, nodes, getAgeX, thickness) {
  for (const { id, y, branch, children } of nodes) {
    const [, minAge, maxAge] = tree.ages.estimates[id];
    if (minAge === maxAge) continue;
    const stroke = children.length ? "#0072b2" : "#009e73";
    const opacity = tree.support[branch] < 0.5 ? 0.14 : 0.33;
    createSvgElement(group, "path", { d: `M${getAgeX(maxAge)} ${y}H${getAgeX(minAge)}`, stroke, opacity, "stroke-width": thickness });
  }
}

function drawBranches(group, tree, nodes, thickness) {
  for (const { parent, x, y, branch } of nodes.filter((node) => node.parent)) {
    const color = getSupportColor(tree.support[branch]);
    createSvgElement(group, "path", { d: `M${parent.x} ${parent.y}V${y}`, stroke: TEXT_COLOR, "stroke-width": thickness });
    const strokeWidth = thickness * (color === TEXT_COLOR ? 1 : 2);
    createSvgElement(group, "path", { d: `M${parent.x} ${y}H${x}`, stroke: color, class: "branch", "stroke-width": strokeWidth });
  }
}

/** Draw a dot for each sampled ancestor, whose branch has length 0. */
function drawSampledAncestors(group, tree, nodes, radius) {
  for (const { id, x, y } of nodes) {
    if (id < tree.taxa.length && tree.lengths[id][0] === 0) createSvgElement(group, "circle", { cx: x, cy: y, r: radius, fill: TEXT_COLOR });
  }
}

/**
 * Return a function `reserveBox(left, right, y)`, which reserves a label's box and returns true unless the box overlaps
 * a reserved one. Boxes are bucketed by `y` in steps of `fontSize`, so only three buckets are searched.
 */
function makeLabelAllocator(fontSize) {
  const buckets = new Map();
  return (left, right, y) => {
    const bucket = Math.floor(y / fontSize);
    const nearbyBoxes = [bucket - 1, bucket, bucket + 1].flatMap((index) => buckets.get(index) ?? []);
    if (nearbyBoxes.some((box) => left < box.right && box.left < right && Math.abs(box.y - y) < 0.8 * fontSize)) return false;
    buckets.set(bucket, [...(buckets.get(bucket) ?? []), { left, right, y }]);
    return true;
  };
}

/**
 * Draw each node's support above its branch, or else below it. Where labels would overlap, lower support has priority
 * and the others are omitted. Return the box of each label drawn, in the form of `computeHandleBoxes`.
 */
function drawSupportLabels(group, tree, nodes, taxonFontSize, reserveBox) {
  const boxes = [];
  const fontSize = Math.min(11.5, 0.85 * taxonFontSize);
  for (const node of nodes.sort((a, b) => tree.support[a.branch] - tree.support[b.branch])) {
    const support = tree.support[node.branch];
    const x = node.x - 3;
    const candidateYs = [-1, 1].map((side) => node.y + side * (0.4 * fontSize + 3));
    const y = candidateYs.find((candidateY) => reserveBox(x - 2.1 * fontSize, x, candidateY));
    if (y === undefined) continue;
    // Round down, so that the label never reaches the threshold of a higher color class.
    const text = (support >= MIN_SUPPORT_ROUNDED_TO_ONE ? 1 : Math.floor(100 * support + 1e-9) / 100).toFixed(2);
    const position = { x, y, dy: "0.35em", "text-anchor": "end" };
    const outline = { stroke: "white", "stroke-width": 3, "paint-order": "stroke" };
    const style = { class: "support", fill: getSupportColor(support), "font-size": fontSize };
    createSvgElement(group, "text", { ...position, ...outline, ...style }, text);
    boxes.push({ node, left: x - 2 * fontSize, right: x, y, thickness: 0.8 * fontSize });
  }
  return boxes;
}
