"use strict";
// Rooting and layout of the summary tree. `tree` is the result of `build_consensus_figure` in trees.py.
// Branch i is the branch above node i in the Python arrays, wherever the displayed tree is rooted.

/**
 * Return the nodes of `tree`, parents first, each as { id, branch, parent, children }.
 * The root is a new node (id -1) at the midpoint of `rootBranch`, or the last node if `rootBranch` is null.
 */
function buildRootedNodes(tree, rootBranch) {
  const neighbors = Array.from({ length: tree.parents.length + 1 }, () => []);
  tree.parents.forEach((parent, child) => {
    neighbors[child].push({ id: parent, branch: child });
    neighbors[parent].push({ id: child, branch: child });
  });
  const rootNeighbors = [rootBranch, tree.parents[rootBranch]].map((id) => ({ id, branch: rootBranch, isHalfBranch: true }));
  const nodes = [{ id: rootBranch === null ? tree.parents.length : -1, children: [] }];
  for (const node of nodes) {
    for (const neighbor of neighbors[node.id] ?? rootNeighbors) {
      if (neighbor.branch === node.branch) continue;
      nodes.push({ ...neighbor, parent: node, children: [] });
      node.children.push(nodes.at(-1));
    }
  }
  return nodes;
}

/** Return `nodes`, parents first, without those for which `isCollapsible[branch]` is set. Their children move up. */
function collapseNodes(nodes, isCollapsible) {
  const retainedNodes = nodes.filter((node) => !isCollapsible[node.branch]);
  for (const node of nodes) {
    node.children = [];
    if (isCollapsible[node.parent?.branch]) node.parent = node.parent.parent;
  }
  for (const node of retainedNodes) node.parent?.children.push(node);
  return retainedNodes;
}

/**
 * Ladderize `nodes`, smaller clades first, and set each node's `tipCount`, `depth` from the root and `row`.
 * `lengths[branch][0]` is a branch's length. If `lengths` is null, the layout is a cladogram with aligned tips.
 */
function layOutNodes(nodes, lengths) {
  const childrenFirst = [...nodes].reverse();
  for (const node of childrenFirst) {
    node.tipCount = node.children.reduce((sum, child) => sum + child.tipCount, 0) || 1;
    node.height = Math.max(-1, ...node.children.map((child) => child.height)) + 1;
  }
  for (const node of nodes) {
    const length = lengths && node.parent ? Math.max(0, lengths[node.branch][0]) / (node.isHalfBranch ? 2 : 1) : 0;
    node.depth = lengths ? (node.parent?.depth ?? 0) + length : nodes[0].height - node.height;
    let nextRow = node.firstRow ?? 0;
    for (const child of node.children.sort((a, b) => a.tipCount - b.tipCount || a.id - b.id)) {
      child.firstRow = nextRow;
      nextRow += child.tipCount;
    }
  }
  for (const node of childrenFirst) {
    node.row = node.children.length ? (node.children[0].row + node.children.at(-1).row) / 2 : node.firstRow;
  }
}
