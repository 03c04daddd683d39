"use strict";
// Handles: the invisible pointer targets that give each branch of the summary tree its tooltip and click action.
// All sizes are in pixels.

const HANDLE_THICKNESS = 9;
const MIN_HANDLE_LENGTH = 6;

/** Return the tooltip of the branch above `node`. */
function formatTooltip(tree, node) {
  const { branch } = node;
  const lines = [node.children.length ? `${node.tipCount} taxa` : tree.taxa[node.id]];
  if (branch >= tree.taxa.length) {
    lines.push(`Support ${tree.support[branch]}, standard error ${tree.error[branch] ?? "unknown"}`);
    lines.push(`Support in each run: ${tree.supportByRun[branch].join(", ")}`);
  }
  if (tree.ages) lines.push(...tree.ages.tooltipLines[node.id]);
  else if (tree.lengths) lines.push(`Median length ${tree.lengths[branch][0]}, 95% HPD ${tree.lengths[branch].slice(1).join(" to ")}`);
  if (tree.mutations) lines.push(tree.mutations[branch] ? `Mutations: ${tree.mutations[branch]}` : "No mutation");
  return lines.join("\n");
}

const doBoxesOverlap = (a, b) => a.left < b.right && b.left < a.right && 2 * Math.abs(a.y - b.y) < a.thickness + b.thickness;

/** Return the handle of the branch above each of `nodes`, as { node, left, right, y, thickness }. No two overlap. */
function computeHandleBoxes(nodes) {
  const boxes = nodes.map((node) => {
    const padding = Math.max(0, MIN_HANDLE_LENGTH - (node.x - node.parent.x)) / 2;
    return { node, left: node.parent.x - padding, right: node.x + padding, y: node.y, thickness: HANDLE_THICKNESS };
  });
  boxes.sort((a, b) => a.y - b.y);
  boxes.forEach((upperBox, upperIndex) => {
    for (let index = upperIndex + 1; index < boxes.length && boxes[index].y - upperBox.y < HANDLE_THICKNESS; index++) {
      const lowerBox = boxes[index];
      if (!doBoxesOverlap(upperBox, lowerBox)) continue;
      const [leftBox, rightBox] = [upperBox, lowerBox].sort((a, b) => a.node.x - b.node.x || a.node.parent.x - b.node.parent.x);
      const distance = lowerBox.y - upperBox.y;
      if (distance < 2 && leftBox.node.x <= rightBox.node.parent.x) {
        // Shift the boundary up to 2 pixels into the longer branch, so that a branch of length 0 keeps a handle.
        const [leftShift, rightShift] = [leftBox, rightBox].map(({ node }) => Math.min(2, (node.x - node.parent.x) / 4));
        const boundary = (leftBox.node.x + rightBox.node.parent.x) / 2 + rightShift - leftShift;
        [leftBox.right, rightBox.left] = [Math.min(leftBox.right, boundary), Math.max(rightBox.left, boundary)];
      } else {
        for (const box of [upperBox, lowerBox]) box.thickness = Math.min(box.thickness, distance);
      }
    }
  });
  return boxes;
}

/** Draw the handles of the branches above `nodes` and of the `labelBoxes` from `drawSupportLabels`. A click calls `onClick(node)`. */
function drawHandles(group, tree, nodes, labelBoxes, onClick) {
  const branchBoxes = computeHandleBoxes(nodes.filter((node) => node.parent));
  // Later handles lie on top. A label points to its branch, except on the line of another branch that passes under it.
  const lineBoxes = branchBoxes
    .map((box) => ({ ...box, thickness: Math.min(box.thickness, 3) }))
    .filter((box) => labelBoxes.some((labelBox) => doBoxesOverlap(box, labelBox)));
  for (const [className, boxes] of [["handle", branchBoxes], ["label-handle", labelBoxes], ["line-handle", lineBoxes]]) {
    for (const { node, left, right, y, thickness } of boxes) {
      const attributes = { d: `M${left} ${y}H${right}`, "stroke-width": thickness, class: className, stroke: "#0000" };
      const handle = createSvgElement(group, "path", attributes);
      createSvgElement(handle, "title", {}, formatTooltip(tree, node));
      handle.addEventListener("click", () => onClick(node));
    }
  }
}
