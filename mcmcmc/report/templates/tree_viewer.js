"use strict";
// The interactive view of the summary tree: its controls, taxon search, overview, printing and SVG download.
// All sizes are in pixels.

const AXIS_HEIGHT = 28;
const PRINT_WIDTH = 1000;
// A tree with more taxa is drawn only near the visible rows, and starts with its branches without mutations collapsed.
const MAX_SMALL_TREE_TAXA = 500;

const getSvgSize = (svg) => ["width", "height"].map((name) => Number(svg.getAttribute(name)));
const normalizeName = (name) => name.toLowerCase().replaceAll("_", " ").trim();

/** Return whether the comma-separated `mutations` include `query`, which is a mutation in lowercase or a site. */
const hasMutation = (mutations, query) =>
  mutations.toLowerCase().split(", ").some((mutation) => mutation === query || mutation.slice(1, -1) === query);

function createSvg(width, height) {
  return createSvgElement(null, "svg", { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": "Arial, sans-serif" });
}

/** Return the width of each of `names` at a font size of 1 pixel. */
function measureNameWidths(names) {
  const context = createElement("canvas").getContext("2d");
  context.font = "100px Arial";
  return names.map((name) => context.measureText(name).width / 100);
}

/** Draw a miniature of the tree that marks the part visible in `viewport` and the search matches at `matchYs`. */
function drawOverview(viewport, nodes, matchYs) {
  const [width, height] = getSvgSize(viewport.firstChild);
  const svg = createSvgElement(null, "svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", fill: "none" });
  const unscaledStroke = { "vector-effect": "non-scaling-stroke" };
  // The outline keeps the area visible in a tree of thousands of taxa.
  const areaStyle = { fill: "#c9dff2", stroke: "#5b9bd0", ...unscaledStroke };
  const visibleArea = createSvgElement(svg, "rect", { width, height: viewport.clientHeight, ...areaStyle });
  const matchPath = matchYs.map((y) => `M0 ${y}H${width}`).join("");
  createSvgElement(svg, "path", { d: matchPath, stroke: "#f2b800", "stroke-width": 3, ...unscaledStroke });
  const treePath = nodes.slice(1).map(({ parent, x, y }) => `M${parent.x} ${parent.y}V${y}H${x}`).join("");
  createSvgElement(svg, "path", { d: treePath, stroke: TEXT_COLOR, "stroke-width": 0.5, ...unscaledStroke });
  viewport.onscroll = () => visibleArea.setAttribute("y", viewport.scrollTop);
  viewport.onscroll();
  svg.onpointerdown = svg.onpointermove = (event) => {
    const bounds = svg.getBoundingClientRect();
    if (event.buttons) viewport.scrollTop = ((event.clientY - bounds.top) / bounds.height) * height - viewport.clientHeight / 2;
  };
  getElement("tree-overview").replaceChildren(svg);
}

/** Download the tree in `viewport`, with its axis and legend below it, as one SVG file. */
function downloadTree(viewport) {
  const svg = viewport.firstChild.cloneNode(true);
  const [width, height] = getSvgSize(svg);
  svg.querySelector(".handles").remove();
  const footerGroups = [...document.querySelectorAll("#tree-axis g, #tree-scale g")];
  footerGroups.forEach((group, index) => {
    svg.appendChild(group.cloneNode(true)).setAttribute("transform", `translate(0 ${height + index * AXIS_HEIGHT})`);
  });
  const totalHeight = height + footerGroups.length * AXIS_HEIGHT;
  svg.setAttribute("height", totalHeight);
  svg.setAttribute("viewBox", `0 0 ${width} ${totalHeight}`);
  const file = new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
  Object.assign(createElement("a"), { href: URL.createObjectURL(file), download: "consensus.svg" }).click();
}

/** Draw `tree`, and redraw it whenever a control or the window changes. */
function initializeTreeViewer(tree) {
  const viewport = getElement("tree");
  const searchInput = getElement("tree-search");
  const heightSlider = getElement("tree-height");
  const widthSlider = getElement("tree-width");
  const lengthsCheckbox = getElement("tree-lengths");
  const fullSupportCheckbox = getElement("tree-full-support");
  const ageBarsCheckbox = getElement("tree-age-bars"); // Null unless the tree is dated.
  const collapseCheckbox = getElement("tree-collapse"); // Null unless the tree has mutations.
  const isLarge = tree.taxa.length > MAX_SMALL_TREE_TAXA;
  const nameWidths = measureNameWidths(tree.taxa);
  const maxNameWidth = nameWidths.reduce((maxWidth, width) => Math.max(maxWidth, width));
  let rootBranch, matchYs, nextMatchIndex, drawRows, drawnScrollTop;
  let isPrinting = false;

  function drawTree() {
    const lengths = lengthsCheckbox.checked ? tree.lengths : null;
    const allNodes = buildRootedNodes(tree, rootBranch);
    const nodes = collapseCheckbox?.checked ? collapseNodes(allNodes, tree.isCollapsible) : allNodes;
    layOutNodes(nodes, lengths);
    const rowHeight = Number(heightSlider.value);
    const fontSize = Math.min(14, 0.85 * rowHeight);
    const height = 2 * TREE_MARGIN + rowHeight * tree.taxa.length;
    getElement("tree-overview").hidden = height < 1.3 * window.innerHeight;
    const marginWidth = 2 * TREE_MARGIN + 24 + maxNameWidth * Math.max(fontSize, 12);
    // Printing ignores the width slider: a wider drawing would be scaled down to fit, and its text would be illegible.
    const [viewWidth, widthFactor] = isPrinting ? [PRINT_WIDTH, 1] : [viewport.clientWidth, widthSlider.value];
    const treeWidth = Math.max(250, viewWidth - marginWidth) * widthFactor;
    const ages = lengths && tree.ages?.estimates;
    const hasAgeBars = ages && ageBarsCheckbox.checked;
    const [rootAge, , rootUpperBound] = ages?.at(-1) ?? [];
    // The axis ends at twice the root's median age at most, because a long HPD interval would compress the tree.
    const maxAge = ages && Math.min(hasAgeBars ? rootUpperBound : rootAge, 2 * rootAge);
    const pixelsPerUnit = treeWidth / (maxAge || nodes.reduce((maxDepth, node) => Math.max(maxDepth, node.depth), 0) || 1);
    const getDepthX = (depth) => +(TREE_MARGIN + 16 + pixelsPerUnit * depth).toFixed(1);
    const getAgeX = (age) => getDepthX(maxAge - age);
    for (const node of nodes) {
      node.x = ages ? getAgeX(ages[node.id][0]) : getDepthX(node.depth);
      node.y = +(TREE_MARGIN + rowHeight * (node.row + 0.5)).toFixed(1);
    }

    const width = Math.floor(treeWidth + marginWidth);
    const svg = createSvg(width, height);
    const [gridGroup, backgroundGroup, lineGroup, labelGroup, handleGroup] =
      ["grid", "background", "lines", "labels", "handles"].map((name) => createSvgElement(svg, "g", { class: name, fill: "none" }));
    const axisSvg = createSvg(width, AXIS_HEIGHT);
    if (ages) drawTimeAxis(gridGroup, createSvgElement(axisSvg, "g", { "font-size": 12 }), getAgeX, maxAge, height);

    const query = normalizeName(searchInput.value);
    const isNameMatch = ({ id }) => query && id >= 0 && id < tree.taxa.length && normalizeName(tree.taxa[id]).includes(query);
    const isMutationMatch = ({ branch }) => query && hasMutation(tree.mutations?.[branch] ?? "", query);
    matchYs = nodes.filter((node) => isNameMatch(node) || isMutationMatch(node)).map(({ y }) => y).sort((a, b) => a - b);

    /** Draw the part of the tree between the y coordinates `top` and `bottom`, in place of any other part. */
    drawRows = (top, bottom, hasHandles) => {
      for (const group of [backgroundGroup, lineGroup, labelGroup, handleGroup]) group.replaceChildren();
      const rowNodes = nodes.filter(({ y }) => top <= y && y <= bottom);
      const crossingNodes = nodes.filter(({ y, parent }) => parent && top <= Math.max(y, parent.y) && Math.min(y, parent.y) <= bottom);
      if (hasAgeBars) drawAgeBars(lineGroup, tree, rowNodes, getAgeX, Math.max(1, Math.min(7, 0.45 * rowHeight)));
      drawBranches(lineGroup, tree, crossingNodes, rowHeight < 5 ? 0.6 : 1.3);
      if (ages) drawSampledAncestors(lineGroup, tree, rowNodes, Math.min(3, rowHeight / 3));
      const highlightHeight = Math.max(rowHeight, 4);
      for (const y of matchYs.filter((matchY) => top <= matchY && matchY <= bottom)) {
        createSvgElement(backgroundGroup, "rect", { x: 0, y: y - highlightHeight / 2, width, height: highlightHeight, fill: "#ffe88a" });
      }

      const reserveBox = makeLabelAllocator(fontSize);
      for (const node of rowNodes.filter(({ children }) => !children.length).sort((a, b) => a.row - b.row)) {
        const { id, x, y } = node;
        const isMatch = isNameMatch(node);
        const labelSize = isMatch ? Math.max(fontSize, 12) : fontSize;
        if (labelSize < 4) continue;
        const labelX = 5 + (hasAgeBars ? Math.max(x, getAgeX(ages[id][1])) : x);
        const style = { class: isMatch ? "taxon match" : "taxon", fill: TEXT_COLOR, "font-size": labelSize };
        createSvgElement(labelGroup, "text", { x: labelX, y, dy: "0.35em", ...style }, tree.taxa[id]);
        reserveBox(labelX, labelX + labelSize * nameWidths[id], y);
      }
      const hasSupportLabel = ({ branch, children }) =>
        children.length && branch >= tree.taxa.length && (fullSupportCheckbox.checked || tree.support[branch] < MIN_SUPPORT_ROUNDED_TO_ONE);
      const labelBoxes = fontSize >= 7 ? drawSupportLabels(labelGroup, tree, rowNodes.filter(hasSupportLabel), fontSize, reserveBox) : [];
      if (!hasHandles) return;
      drawHandles(handleGroup, tree, rowNodes, labelBoxes, (node) => {
        if (tree.rooted) return;
        rootBranch = node.branch;
        drawTree();
      });
    };

    viewport.replaceChildren(svg);
    drawVisibleRows();
    getElement("tree-axis").replaceChildren(...(ages ? [axisSvg] : []));
    const legendSvg = createSvg(width, AXIS_HEIGHT);
    drawScaleAndLegend(createSvgElement(legendSvg, "g", { "font-size": 12 }), lengths && pixelsPerUnit, viewWidth);
    getElement("tree-scale").replaceChildren(legendSvg);
    drawOverview(viewport, nodes, matchYs);
    const hint = matchYs.length > 1 ? "; press Enter for the next" : "";
    getElement("tree-search-status").textContent = query ? `${matchYs.length} found${hint}` : "";
  }

  /** Draw the rows within a window's height of the visible ones, or all rows of a small or printed tree. */
  function drawVisibleRows() {
    drawnScrollTop = viewport.scrollTop;
    const margin = isLarge && !isPrinting ? window.innerHeight : Infinity;
    drawRows(drawnScrollTop - margin, drawnScrollTop + viewport.clientHeight + margin, !isPrinting);
  }

  function scrollToNextMatch() {
    if (matchYs.length) viewport.scrollTop = matchYs[nextMatchIndex++ % matchYs.length] - viewport.clientHeight / 2;
  }

  function resetView() {
    rootBranch = null;
    heightSlider.value = Math.max(15, Math.min(28, 560 / tree.taxa.length));
    [widthSlider.value, searchInput.value] = [1, ""];
    [lengthsCheckbox.checked, lengthsCheckbox.disabled] = [Boolean(tree.lengths), !tree.lengths];
    if (collapseCheckbox) collapseCheckbox.checked = isLarge;
    fullSupportCheckbox.checked = tree.taxa.length <= 40;
    drawTree();
  }

  for (const control of [heightSlider, widthSlider, lengthsCheckbox, fullSupportCheckbox, ageBarsCheckbox, collapseCheckbox]) {
    control?.addEventListener("input", drawTree);
  }
  viewport.addEventListener("scroll", () => {
    getElement("tree-axis").style.textIndent = `${-viewport.scrollLeft}px`;
    if (isLarge && Math.abs(viewport.scrollTop - drawnScrollTop) > window.innerHeight / 2) drawVisibleRows();
  });
  searchInput.addEventListener("input", () => {
    nextMatchIndex = 0;
    drawTree();
    scrollToNextMatch();
  });
  searchInput.addEventListener("keydown", (event) => event.key === "Enter" && scrollToNextMatch());
  getElement("tree-reset").addEventListener("click", resetView);
  getElement("tree-save").addEventListener("click", () => {
    drawRows(-Infinity, Infinity, false);
    downloadTree(viewport);
    drawVisibleRows();
  });
  window.addEventListener("resize", drawTree);
  for (const eventType of ["beforeprint", "afterprint"]) {
    window.addEventListener(eventType, () => {
      isPrinting = eventType === "beforeprint";
      drawTree();
    });
  }
  resetView();
}

if (figures.consensus) initializeTreeViewer(figures.consensus);
