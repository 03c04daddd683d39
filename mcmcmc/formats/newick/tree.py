"""Conversion between Newick text and arrays of parents and branch lengths, numbered as in `samples.Trees`.

No function recurses, so deep trees are safe. Large files of sampled trees are parsed by `logs.scanner` instead.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcmcmc.characters.names import MAX_TAXA, check_names, match_names, quote_text
from mcmcmc.errors import InputError
from mcmcmc.formats.nexus.tokens import QUOTED, Annotation, count_lines, split_statements, unquote

_UNQUOTED_NAME = re.compile(r"[A-Za-z0-9._]+")
_NODE = re.compile(rf"([\s(]*+)({QUOTED}|[^(),:]*+)\s*+(?::([^(),]*+))?([,)]?)")


@dataclass(frozen=True, eq=False)
class Tree:
    """A rooted or unrooted tree, in which a node may have any number of children.

    The first nodes are `taxa`, and the last is the root. `parents` and `lengths` have an entry for each node but the
    root. A missing length is NaN. `annotations` maps a node to the text of its `[&...]` comments, joined by commas.
    """

    taxa: tuple[str, ...]
    parents: NDArray[np.int32]
    lengths: NDArray[np.float64]
    annotations: dict[int, str] = field(default_factory=dict)

    def reorder_taxa(self, taxa: Sequence[str], path: Path | None = None) -> "Tree":
        """Return the tree with its tips numbered as in `taxa`. Raise InputError for `path` if it has other taxa."""
        indices = match_names(self.taxa, taxa, path)
        if absent_indices := sorted(set(range(len(taxa))) - set(indices)):
            count_text = f" and {len(absent_indices) - 1} more of the data's taxa" if len(absent_indices) > 1 else ""
            raise InputError(f"the tree lacks {quote_text(taxa[absent_indices[0]])}{count_text}.", path)
        if len(indices) > len(taxa):
            raise InputError("the tree has a taxon twice, spelled with a space and with an underscore.", path)
        order = np.arange(len(self.parents))
        order[indices] = np.arange(len(taxa))
        annotations = {indices[node] if node < len(taxa) else node: text for node, text in self.annotations.items()}
        return Tree(tuple(taxa), self.parents[order], self.lengths[order], annotations)


def quote_name(name: str, bare_underscores: bool = False) -> str:
    """Return `name`, quoted if Newick and NEXUS require it.

    Strict readers convert an unquoted underscore to a space, so a name with one is quoted, unless `bare_underscores` is
    set for a reader that rejects quotes, such as MrBayes.
    """
    if _UNQUOTED_NAME.fullmatch(name) and (bare_underscores or "_" not in name):
        return name
    return "'" + name.replace("'", "''") + "'"


def parse_newick(text: str) -> Tree:
    """Parse the first tree in `text`. Internal node labels and comments other than `[&...]` are ignored."""
    for statement in split_statements(text):
        return parse_tree(statement.text, annotations=statement.annotations)
    raise InputError("there is no tree.")


def parse_tree(
    text: str,
    path: Path | None = None,
    line: int = 1,
    *,
    require_lengths: bool = False,
    annotations: Sequence[Annotation] = (),
) -> Tree:
    """Parse `text`, a statement or its suffix from `split_statements` that starts on `line` of `path`.

    Taxa are numbered in order of appearance. With `require_lengths`, a missing or negative branch length raises
    InputError. Each of the statement's `annotations` is assigned to the node whose label, closing parenthesis or length
    it follows. Those before a node, such as `[&R]`, are ignored.
    """
    names: list[str] = []
    lines: list[int] = []
    # The tip count is not yet known, so tip i has the provisional index i, and the j-th internal node to close has -j.
    branches: list[tuple[int, int, float]] = []
    open_nodes: list[list[tuple[int, float]]] = []
    closed_count, position, is_tip = 0, 0, True
    pending_annotations = list(reversed(annotations))
    annotations_by_node: dict[int, list[str]] = {}

    def make_input_error(message: str) -> InputError:
        return InputError(message, path, line)

    while True:
        match = _NODE.match(text, position)
        assert match  # The pattern matches the empty string.
        opening, label, length_text, delimiter = match.groups()
        line += count_lines(opening)
        position = match.end()
        if ("(" in opening and not is_tip) or (not delimiter and position < len(text)):
            raise make_input_error(
                f"a comma, parenthesis or semicolon is missing near {quote_text(text[match.start(2) :], 30)}."
            )
        if max(len(names) + 1, closed_count / 2, len(open_nodes) + opening.count("(")) > MAX_TAXA:
            raise make_input_error(f"the tree is over the limit of {MAX_TAXA:,} taxa or levels.")
        open_nodes += [[] for _ in range(opening.count("("))]
        if is_tip:
            names.append(unquote(label.strip()))
            lines.append(line)
        node = len(names) - 1 if is_tip else -closed_count
        while pending_annotations and len(text) + pending_annotations[-1].offset < position:
            annotation = pending_annotations.pop()
            if not is_tip or len(text) + annotation.offset >= match.start(2):
                annotations_by_node.setdefault(node, []).append(annotation.text)
        if not open_nodes:
            if delimiter or is_tip:
                raise make_input_error(
                    "this is not a Newick tree: its parentheses must enclose all of its taxa, and balance."
                )
            break
        if not delimiter:
            raise make_input_error(f"the tree ends with {len(open_nodes)} of its parentheses still open.")
        length = _parse_length(length_text)
        if length is None or (require_lengths and not length >= 0):
            branch_description = (
                f"the branch to {quote_text(names[-1])}"
                if is_tip
                else f"the branch to the group ending in {quote_text(names[-1])}"
            )
            length_description = "no length" if length_text is None else f"the length {quote_text(length_text.strip())}"
            raise make_input_error(
                f"{branch_description} has {length_description}. It needs a number, zero or more, after a colon."
            )
        open_nodes[-1].append((node, length))
        is_tip = delimiter == ","
        if not is_tip:
            closed_count += 1
            branches += [(child, closed_count, child_length) for child, child_length in open_nodes.pop()]
        line += count_lines(text[match.start(2) : position])

    check_names(names, lines, path)
    children, parents, lengths = (np.array(column) for column in zip(*branches, strict=True))
    order = np.argsort(np.where(children < 0, len(names) - 1 - children, children))
    node_annotations = {
        node if node >= 0 else len(names) - 1 - node: ",".join(texts) for node, texts in annotations_by_node.items()
    }
    return Tree(tuple(names), (parents[order] + len(names) - 1).astype(np.int32), lengths[order], node_annotations)


def _parse_length(text: str | None) -> float | None:
    """Return the branch length in `text`: NaN if `text` is None, and None if it is not a finite number."""
    if text is None:
        return math.nan
    try:
        # `float` does not strip the control character that replaces a newline in a comment.
        length = float(text.strip())
    except ValueError:
        return None
    return length if math.isfinite(length) else None


def format_newick(
    labels: Sequence[str],
    parents: ArrayLike,
    lengths: ArrayLike | None = None,
    suffixes: Sequence[str] | None = None,
    branch_comments: Sequence[str] | None = None,
    number_format: str = "%.6e",
) -> str:
    """Format the tree given by `parents` and `lengths`, with its semicolon.

    The taxon `labels` are written unchanged: see `quote_name`. `suffixes` and `branch_comments` have one text for each
    node, such as a support value or a `[&...]` comment, to write before and after its length. The root's text comes
    last and may be omitted.
    """
    parents = np.asarray(parents)
    node_count = len(parents) + 1

    def pad_texts(texts: Sequence[str] | None) -> list[str]:
        return [*(texts if texts is not None else ()), *[""] * node_count][:node_count]

    length_texts = (
        None if lengths is None else [":" + number_format % length for length in np.asarray(lengths).tolist()]
    )
    parts = zip(
        pad_texts(labels), pad_texts(suffixes), pad_texts(length_texts), pad_texts(branch_comments), strict=True
    )
    return format_newick_trees(["".join(part) for part in parts], parents[None])[0]


def format_newick_trees(
    labels: Sequence[str],
    parents: NDArray[np.integer],
    lengths: NDArray[np.floating] | None = None,
    number_format: str = "%.6e",
) -> list[str]:
    """Format each tree of `parents`, which is [tree, branch], with its semicolon. `labels` name the first nodes.

    `lengths` is [tree, branch], or [tree, branch, value] for a `number_format` that takes several values.
    """
    tree_count, branch_count = parents.shape
    order, opening_counts, is_last = _compute_text_layout(parents)
    depths, depth_indices = np.unique(opening_counts, return_inverse=True)
    values = np.empty((tree_count, branch_count, 0)) if lengths is None else np.atleast_3d(lengths)
    fields = np.empty((tree_count, branch_count, 3 + values.shape[2]), object)
    fields[..., 0] = np.array(["(" * depth for depth in depths.tolist()], object)[depth_indices.reshape(order.shape)]
    names = np.array([*labels, *[""] * (branch_count + 1 - len(labels))], object)
    fields[..., 1] = names[order]
    fields[..., -1] = np.array([",", ")"], object)[is_last]
    fields[..., 2:-1] = np.take_along_axis(values, order[..., None], axis=1)
    template = ("%s%s%s" if lengths is None else f"%s%s:{number_format}%s") * branch_count + "%s;"
    return [template % (*row, names[-1]) for row in fields.reshape(tree_count, branch_count * fields.shape[2]).tolist()]


def _compute_text_layout(parents: NDArray[np.integer]) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Return three [tree, position] arrays that lay out the Newick text of `parents`, which is [tree, branch].

    They are the node at each position in postorder, the number of parentheses that open before it, and whether it is
    its parent's last child. The loops run over nodes and are vectorized over trees.
    """
    tree_count, branch_count = parents.shape
    flat_parents = parents.T.astype(np.intp) * tree_count + np.arange(tree_count)
    subtree_sizes = np.ones((branch_count + 1, tree_count), np.intp)
    sibling_offsets = np.empty((branch_count, tree_count), np.intp)
    for node in range(branch_count):
        sibling_offsets[node] = subtree_sizes.take(flat_parents[node]) - 1
        subtree_sizes.put(flat_parents[node], sibling_offsets[node] + 1 + subtree_sizes[node])
    subtree_starts, opening_counts = np.zeros_like(subtree_sizes), np.zeros_like(subtree_sizes)
    for node in reversed(range(branch_count)):
        subtree_starts[node] = subtree_starts.take(flat_parents[node]) + sibling_offsets[node]
        opening_counts[node] = (opening_counts.take(flat_parents[node]) + 1) * (sibling_offsets[node] == 0)
    order = np.empty((tree_count, branch_count), np.intp)
    np.put_along_axis(order, (subtree_starts + subtree_sizes - 1)[:-1].T, np.arange(branch_count), axis=1)
    is_last = (sibling_offsets + subtree_sizes[:-1] == subtree_sizes.take(flat_parents) - 1).astype(np.intp)
    tip_opening_counts = (opening_counts * (subtree_sizes == 1))[:-1]
    return order, np.take_along_axis(tip_opening_counts.T, order, axis=1), np.take_along_axis(is_last.T, order, axis=1)
