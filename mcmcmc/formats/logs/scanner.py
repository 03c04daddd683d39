"""A compiled parser for the many thousands of binary Newick trees in a sampler's output.

It exists beside `newick.tree.parse_tree` for speed: 1,000 trees of 200 taxa take 0.04 s of CPU time here, and 1.7 s
there. It cannot replace that parser, because it takes 1.8 s to compile (0.3 s to load from the cache) against 2 ms to
parse one such tree in Python, needs the taxa in advance, rejects polytomies and drops annotations.
`tests/formats/newick/test_tree.py` checks that the two agree.

A sampled ancestor, which RevBayes writes as a labeled node with one child, becomes a tip on a zero-length branch.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from mcmcmc.jit import compiled, entry
from mcmcmc.jit.arrays import Bytes, Floats, Indices2, Integers, Singles2
from mcmcmc.samples import Trees

_OPEN, _CLOSE, _COMMA, _COLON, _SEMICOLON, _QUOTE, _COMMENT_OPEN, _COMMENT_CLOSE = b"(),:;'[]"
_SPACE, _MINUS, _PLUS, _POINT, _ZERO, _NINE, _EXPONENT = b" -+.09e"
_LOWERCASE_BIT = 32
_IS_DELIMITER = np.array([byte <= _SPACE or byte in b"(),:;[" for byte in range(256)])
_POWERS_OF_TEN = 10.0 ** np.arange(-300, 301)

# Labels are looked up by a polynomial hash, which stays below 2**63 while it is built.
_HASH_BASE, _HASH_MODULUS = 257, 2**53 - 111

_NO_ERROR, _MALFORMED, _UNKNOWN_TAXON, _REPEATED_TAXON, _MISSING_TAXON, _POLYTOMY, _BAD_LENGTH = range(7)
_ERROR_MESSAGES = {
    _MALFORMED: "the tree is not valid Newick",
    _UNKNOWN_TAXON: "the tree has a taxon that is in neither the translate table nor the first tree",
    _REPEATED_TAXON: "the tree has a taxon twice",
    _MISSING_TAXON: "the tree lacks some of the taxa",
    _POLYTOMY: "the tree has a node with more than two children, as summary trees do and sampled trees do not",
    _BAD_LENGTH: "the tree has a branch length that is not a number",
}


class TreeSyntaxError(ValueError):
    """An error in the tree at `tree_index` of a block. `context` is the text that precedes the error."""

    def __init__(self, error_code: int, context: str, tree_index: int) -> None:
        super().__init__(f"{_ERROR_MESSAGES[error_code]} (at the end of {context!r})")
        self.tree_index = tree_index
        self.has_missing_taxon, self.has_unknown_taxon = error_code == _MISSING_TAXON, error_code == _UNKNOWN_TAXON


class TreeScanner:
    """Converts Newick strings to arrays. `labels` maps each possible tip label to a taxon index below `taxon_count`."""

    def __init__(self, labels: Mapping[str, int], taxon_count: int) -> None:
        self._hashes, self._taxa = np.array(
            sorted((_hash_label(label), taxon) for label, taxon in labels.items())
        ).T.copy()
        self._taxon_count = taxon_count

    def scan_trees(self, newicks: Sequence[str]) -> Trees:
        """Parse `newicks` to arrays of shape [tree, 2 * taxon count - 2], or raise TreeSyntaxError.

        An unrooted tree has one branch fewer, so its last parent is -1.
        """
        shape = (len(newicks), 2 * self._taxon_count - 2)
        trees = Trees(np.empty(shape, np.int32), np.empty(shape, np.float32))
        encoded_newicks = [newick.encode(errors="surrogateescape") for newick in newicks]
        # The zero byte ends every loop of the scanner, so that it cannot run past a malformed tree.
        text = np.frombuffer(bytearray(b"\0".join([*encoded_newicks, b""])), np.uint8)
        starts = np.cumsum([0, *(len(newick) + 1 for newick in encoded_newicks)])
        workspace = np.empty((3, 4 * self._taxon_count), np.int32)
        node_lengths = np.empty(2 * self._taxon_count)
        error_location = np.zeros(2, np.int64)
        error_code = _scan_trees(
            text,
            starts,
            self._hashes,
            self._taxa,
            workspace,
            node_lengths,
            error_location,
            trees.parents,
            trees.lengths,
        )
        if error_code:
            tree_index, position = error_location
            context = text[max(starts[tree_index], position - 30) : position].tobytes().decode(errors="replace")
            raise TreeSyntaxError(error_code, context, int(tree_index))
        return trees


def _hash_label(label: str) -> int:
    value = 0
    for byte in label.encode(errors="surrogateescape"):
        value = _extend_hash.py_func(value, byte)  # type: ignore[attr-defined]
    return value


@compiled
def _extend_hash(value: int, byte: int) -> int:
    return (value * _HASH_BASE + byte) % _HASH_MODULUS


@compiled
def _skip_space_and_comments(text: Bytes, position: int) -> int:
    """Return the first position in `text`, from `position`, that is neither whitespace nor part of a comment."""
    depth = 0
    while text[position] != 0 and (depth > 0 or text[position] <= _SPACE or text[position] == _COMMENT_OPEN):
        depth += (text[position] == _COMMENT_OPEN) - (text[position] == _COMMENT_CLOSE)
        position += 1
    return position


@compiled
def _read_label(text: Bytes, position: int, hashes: Integers, taxa: Integers) -> tuple[int, int]:
    """Return the taxon index of the label at `position`, or -1 if it is unknown, and the position after it.

    `hashes` are the sorted hashes of the known labels, and `taxa` their taxon indices.
    """
    label_hash = 0
    if text[position] == _QUOTE:
        position += 1
        while text[position] != 0:
            if text[position] == _QUOTE:
                position += 1
                if text[position] != _QUOTE:
                    break
            label_hash = _extend_hash(label_hash, text[position])
            position += 1
    else:
        while not _IS_DELIMITER[text[position]]:
            label_hash = _extend_hash(label_hash, text[position])
            position += 1
    low, high = 0, len(hashes) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if hashes[middle] < label_hash else (low, middle)
    return (taxa[low] if hashes[low] == label_hash else -1), position


@compiled
def _read_digits(text: Bytes, position: int, value: float) -> tuple[float, int]:
    """Append the decimal digits at `position` to `value`. Return the new value and the position after them."""
    while _ZERO <= text[position] <= _NINE:
        value = 10 * value + (text[position] - _ZERO)
        position += 1
    return value, position


@compiled
def _read_sign(text: Bytes, position: int) -> tuple[int, int]:
    return (-1 if text[position] == _MINUS else 1), position + (text[position] == _MINUS or text[position] == _PLUS)


@compiled
def _read_number(text: Bytes, position: int) -> tuple[float, int]:
    """Return the decimal number at `position`, or NaN if it is malformed, and the position after it."""
    sign, start = _read_sign(text, position)
    mantissa, integer_end = _read_digits(text, start, 0.0)
    fraction_start = integer_end + (text[integer_end] == _POINT)
    mantissa, position = _read_digits(text, fraction_start, mantissa)
    is_number = integer_end > start or position > fraction_start
    power = float(fraction_start - position)
    if text[position] | _LOWERCASE_BIT == _EXPONENT:
        exponent_sign, position = _read_sign(text, position + 1)
        exponent, position = _read_digits(text, position, 0.0)
        power += exponent_sign * exponent
    if not (is_number and _IS_DELIMITER[text[position]]):
        return np.nan, position
    return sign * mantissa * _POWERS_OF_TEN[300 + int(max(-300.0, min(power, 300.0)))], position


@compiled
def _scan_tree(
    text: Bytes, position: int, hashes: Integers, taxa: Integers, workspace: Indices2, lengths: Floats
) -> tuple[int, int]:
    """Parse the tree at `position` into `workspace[0]` (each node's parent) and `lengths`.

    Return an error code and the position at which parsing stopped. `workspace[1]` is the stack of nodes whose parent is
    not yet closed, and `workspace[2]` has that stack's height at each open parenthesis.
    """
    parents, node_stack, heights_at_open = workspace[0], workspace[1], workspace[2]
    taxon_count = len(lengths) // 2
    for node in range(len(lengths)):
        parents[node], lengths[node] = -1, 0.0
    stack_height, depth, tip_count, next_node = 0, 0, 0, taxon_count
    expects_node = True
    while True:
        position = _skip_space_and_comments(text, position)
        byte = text[position]
        taxon, child_count = -1, 0
        if expects_node and byte == _OPEN and depth < len(heights_at_open):
            heights_at_open[depth] = stack_height
            depth, position = depth + 1, position + 1
        elif expects_node and not _IS_DELIMITER[byte]:
            taxon, position = _read_label(text, position, hashes, taxa)
            if taxon < 0:
                return _UNKNOWN_TAXON, position
            expects_node = False
        elif expects_node:
            return _MALFORMED, position
        elif byte == _COMMA and depth > 0:
            expects_node, position = True, position + 1
        elif byte == _COLON:
            length, position = _read_number(text, _skip_space_and_comments(text, position + 1))
            if not abs(length) < 1e38:
                return _BAD_LENGTH, position
            lengths[node_stack[stack_height - 1]] += length
        elif byte == _CLOSE and depth > 0:
            depth -= 1
            child_count = stack_height - heights_at_open[depth]
            ancestor, position = _read_label(text, _skip_space_and_comments(text, position + 1), hashes, taxa)
            if child_count > (2 if depth else 3):
                return _POLYTOMY, position
            if child_count == 1 and ancestor >= 0:
                taxon, child_count = ancestor, 2
        elif byte == _SEMICOLON and depth == 0:
            break
        else:
            return _MALFORMED, position

        if taxon >= 0:
            if parents[taxon] >= 0:
                return _REPEATED_TAXON, position
            parents[taxon], node_stack[stack_height] = 0, taxon
            stack_height, tip_count = stack_height + 1, tip_count + 1
        if child_count > 1:
            for child in range(stack_height - child_count, stack_height):
                parents[node_stack[child]] = next_node
            stack_height -= child_count - 1
            node_stack[stack_height - 1] = next_node
            next_node += 1
    return (_MISSING_TAXON if tip_count < taxon_count else _NO_ERROR), position


@entry
def _scan_trees(
    text: Bytes,
    starts: Integers,
    hashes: Integers,
    taxa: Integers,
    workspace: Indices2,
    node_lengths: Floats,
    error_location: Integers,
    parents: Indices2,
    lengths: Singles2,
) -> int:
    """Parse the trees at the offsets `starts` of `text` into `parents` and `lengths`, which are [tree, branch].

    Return the first error code, and store its tree index and text position in `error_location`.
    """
    for tree in range(len(parents)):
        error_code, position = _scan_tree(text, starts[tree], hashes, taxa, workspace, node_lengths)
        if error_code:
            error_location[0], error_location[1] = tree, position
            return error_code
        for node in range(parents.shape[1]):
            parents[tree, node], lengths[tree, node] = workspace[0, node], node_lengths[node]
    return _NO_ERROR
