"""Files of sampled trees in NEXUS or plain Newick, with one tree per line. They are read once, in blocks."""

import re
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.names import MIN_TAXA, check_names, quote_text
from mcmcmc.errors import InputError, RunError
from mcmcmc.formats.logs.pruning import TaxonOccurrences, list_taxon_labels, normalize_name, prune_newick
from mcmcmc.formats.logs.scanner import TreeScanner, TreeSyntaxError
from mcmcmc.formats.newick.tree_file import parse_translation
from mcmcmc.formats.nexus.tokens import QUOTED, split_commands, unquote
from mcmcmc.samples import Trees

_BLOCK_BYTES = 1 << 22
_MAX_MEMORY_BYTES = 1 << 25

_TREE = re.compile(
    rf"\s*+(?:u?tree\s++(?:\*\s*+)?({QUOTED}|[^\s=\[]++)\s*+(?:\[[^]]*+\]\s*+)*+=)?\s*+((?:\[[^]]*+\]\s*+)*+)(?=\()",
    re.I,
)
_GENERATION = re.compile(r"(?:gen|rep|state|tree)[._]?(\d{1,18})\b", re.IGNORECASE)


class TaxonMismatchError(InputError):
    """The trees do not all have the same taxa."""


@dataclass
class LogParseContext:
    """The state that the files of one analysis share. `path` is the file being read.

    `taxa` maps names to indices, as defined by the file `taxa_source`. `levels` has the codes of each text column's
    values. If `occurrences` is set, only the trees' taxa are recorded. If `retained_names` is set, trees are pruned to
    those normalized names.
    """

    path: Path = field(default_factory=Path)
    taxa: dict[str, int] = field(default_factory=dict)
    taxa_source: Path | None = None
    levels: dict[str, dict[str, int]] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    occurrences: TaxonOccurrences | None = None
    retained_names: set[str] | None = None

    def add_notice(self, message: str) -> None:
        self.notices.append(f"{self.path} {message}.")

    def add_truncation_notice(self, line: int) -> None:
        self.add_notice(
            f"ends in the middle of line {line:,}, as a running or killed job leaves it. That sample is excluded"
        )

    def assign_taxon_indices(self, names: list[str], line: int) -> list[int]:
        """Return the taxon index of each of `names`, or raise TaxonMismatchError if they differ from the first file's.

        The first file defines the order. Spaces and underscores are treated as equal.
        """
        if not self.taxa:
            check_names(names, [line] * len(names), self.path)
            if len(names) < MIN_TAXA:
                raise InputError(f"the trees have {len(names)} taxa, and need {MIN_TAXA} or more.", self.path, line)
            self.taxa, self.taxa_source = {name: index for index, name in enumerate(names)}, self.path
        index_by_key = {normalize_name(name): index for name, index in self.taxa.items()}
        indices = [self.taxa.get(name, index_by_key.get(normalize_name(name), -1)) for name in names]
        if sorted(indices) != list(range(len(self.taxa))):
            unknown_names = [name for name, index in zip(names, indices, strict=True) if index < 0]
            unshared_names = unknown_names or sorted(set(self.taxa) - set(names)) or names
            raise TaxonMismatchError(
                f"the taxa are not those of {self.taxa_source}: {quote_text(unshared_names[0])} is in only one "
                "of the two. Give the runs of one analysis.",
                self.path,
            )
        return indices


class TreeSpool:
    """Stores one file's trees as arrays, in memory up to `_MAX_MEMORY_BYTES` and then in a temporary file.

    `names_by_label` is the file's TRANSLATE table.
    """

    def __init__(self, context: LogParseContext, names_by_label: dict[str, str] | None = None) -> None:
        self._context, self._names_by_label = context, names_by_label
        self._scanner: TreeScanner | None = None
        self._file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115 (it lives as long as the spool)
        weakref.finalize(self, self._file.close)
        self._lines: list[int] = []
        self._newicks: list[str] = []
        self._character_count = 0
        self._tree_lengths = [np.empty(0)]
        self.is_rooted = True
        """Whether every tree has a binary root and is not marked as unrooted with [&U]."""

    def add_tree(self, line: int, newick: str) -> None:
        """Append the tree `newick`, from line number `line`. It is parsed later, with its block."""
        if self._context.occurrences:
            self._context.occurrences.add_tree(self._context.path, map(self._get_name, list_taxon_labels(newick)))
            self._tree_lengths.append(np.full(1, np.nan))
            return
        if self._context.retained_names:
            newick = self._prune_tree(line, newick)
        self._lines.append(line)
        self._newicks.append(newick)
        self._character_count += len(newick)
        if self._character_count > _BLOCK_BYTES:
            self._scan_pending_trees()

    def build_series(self, generations: NDArray[np.int64] | None) -> "TreeSeries":
        """Parse the pending trees, and return all trees as a series with the given `generations`."""
        if self._newicks:
            self._scan_pending_trees()
        self.tree_lengths = np.concatenate(self._tree_lengths)
        return TreeSeries(str(self._context.path), self, np.arange(len(self.tree_lengths)), generations)

    def read_rows(self, rows: NDArray[np.int64]) -> Iterator[Trees]:
        """Yield the trees at the ascending indices `rows`, in blocks."""
        if not len(rows):
            return
        record_dtype = self._record_dtype
        block_indices = rows // max(1, _BLOCK_BYTES // record_dtype.itemsize)
        for block_rows in np.split(rows, np.flatnonzero(np.diff(block_indices)) + 1):
            self._file.seek(block_rows[0] * record_dtype.itemsize)
            block = np.frombuffer(
                self._file.read((block_rows[-1] + 1 - block_rows[0]) * record_dtype.itemsize), record_dtype
            )
            trees = Trees(block["parents"][block_rows - block_rows[0]], block["lengths"][block_rows - block_rows[0]])
            yield trees if self.is_rooted else _unroot_trees(trees)

    def _get_name(self, label: str) -> str:
        return (self._names_by_label or {}).get(label, label)

    def _is_retained(self, label: str) -> bool:
        retained_names = self._context.retained_names
        return retained_names is None or normalize_name(self._get_name(label)) in retained_names

    def _prune_tree(self, line: int, newick: str) -> str:
        """Return `newick`, from line number `line`, with only the retained taxa."""
        try:
            pruned, root_child_count = prune_newick(newick, self._is_retained)
        except ValueError as error:
            raise InputError(f"the tree is not valid Newick: {error}.", self._context.path, line) from None
        # Pruning can leave two children at the base of an unrooted tree, which does not make it rooted.
        self.is_rooted &= root_child_count <= 2
        return pruned

    @property
    def _record_dtype(self) -> np.dtype[np.void]:
        shape = (2 * len(self._context.taxa) - 2,)
        return np.dtype([("parents", np.int32, shape), ("lengths", np.float32, shape)])

    def _scan_pending_trees(self) -> None:
        self._scanner = self._scanner or self._make_scanner()
        try:
            trees = self._scanner.scan_trees(self._newicks)
        except TreeSyntaxError as error:
            message = f"{error}. Give the file of sampled trees as the sampler wrote it."
            is_mismatch = error.has_missing_taxon or (error.has_unknown_taxon and not self._names_by_label)
            error_type = TaxonMismatchError if is_mismatch else InputError
            raise error_type(message, self._context.path, self._lines[error.tree_index]) from None
        trees.lengths[trees.parents < 0] = 0
        trees.lengths[~trees.lengths.any(axis=1)] = np.nan
        block = np.empty(len(trees.parents), self._record_dtype)
        block["parents"], block["lengths"] = trees.parents, trees.lengths
        try:
            self._file.write(block.data)
            self._file.flush()
        except OSError as error:
            raise RunError(f"Cannot store the trees in a temporary file: {error.strerror}. Set TMPDIR.") from error
        self._tree_lengths.append(trees.lengths.sum(axis=1, dtype=np.float64))
        self.is_rooted &= bool((trees.parents[:, -1] >= 0).all())
        self._lines, self._newicks, self._character_count = [], [], 0

    def _make_scanner(self) -> TreeScanner:
        names_by_label = self._names_by_label or {name: name for name in list_taxon_labels(self._newicks[0])}
        names_by_label = {label: name for label, name in names_by_label.items() if self._is_retained(label)}
        names = list(dict.fromkeys(names_by_label.values()))
        index_by_name = dict(zip(names, self._context.assign_taxon_indices(names, self._lines[0]), strict=True))
        labels = {normalize_name(name): taxon for name, taxon in index_by_name.items()} | index_by_name
        return TreeScanner(labels | {label: index_by_name[name] for label, name in names_by_label.items()}, len(names))


@dataclass(frozen=True, eq=False)
class TreeSeries:
    """One run's trees from `source`: the `rows` of `spool`. `generations` is None if the file does not have them."""

    source: str
    spool: TreeSpool
    rows: NDArray[np.int64]
    generations: NDArray[np.int64] | None

    def __len__(self) -> int:
        return len(self.rows)

    def select_rows(self, rows: NDArray[np.int64]) -> "TreeSeries":
        generations = None if self.generations is None else self.generations[rows]
        return replace(self, rows=self.rows[rows], generations=generations)


def _unroot_trees(trees: Trees) -> Trees:
    """Remove the root of each of `trees`, merging its two branches. Its last child becomes the new root."""
    root = trees.parents.shape[1]
    parents, lengths = trees.parents[:, :-1], trees.lengths[:, :-1]
    return Trees(np.minimum(parents, root - 1), lengths + (parents == root) * trees.lengths[:, -1:])


def is_tree_line(line: str) -> bool:
    """Return whether `line` starts a tree, as a NEXUS TREE command or in plain Newick."""
    return _TREE.match(line) is not None


def read_tree_log(context: LogParseContext, lines: Iterator[tuple[int, str]]) -> TreeSeries | None:
    """Return the trees in the numbered `lines`, or None for another kind of NEXUS file, such as the alignment."""
    header: list[str] = []
    for line_number, line in lines:
        if is_tree_line(line):
            lines = chain([(line_number, line)], lines)
            break
        header += [""] * (line_number - 1 - len(header)) + [line.rstrip("\n")]
    names_by_label: dict[str, str] = {}
    blocks = set()
    for command in split_commands("\n".join(header), context.path):
        blocks.add(command.block)
        if command.name == "translate" and command.is_terminated:
            names_by_label = parse_translation(command, context.path)
    if blocks & {"data", "characters", "mrbayes", "run"}:
        return None

    spool = TreeSpool(context, names_by_label)
    generation_matches = []
    for line_number, line in lines:
        tree_match, text = _TREE.match(line), line.rstrip()
        if tree_match and "&W" in tree_match[2].upper():
            raise InputError("these trees are a weighted summary. Give the sampled trees.", context.path, line_number)
        if tree_match and (text.endswith(";") or re.search(r";\s*(\[[^]]*\]|end;)$", text, re.IGNORECASE)):
            spool.is_rooted &= "&U" not in tree_match[2].upper()
            spool.add_tree(line_number, line[tree_match.end() :])
            generation_matches.append(_GENERATION.match(unquote(tree_match[1] or "")))
        elif not re.fullmatch(r"\s*(end(block)?\s*;?|\[[^]]*\])?", text, re.IGNORECASE):
            if any(later_line.strip() for _, later_line in lines):
                message = (
                    "this line is not one complete tree. Give each run in a separate file, as the sampler wrote it."
                )
                raise InputError(message, context.path, line_number)
            context.add_truncation_notice(line_number)
    generations = [int(match[1]) for match in generation_matches if match]
    return spool.build_series(np.array(generations, np.int64) if len(generations) == len(generation_matches) else None)
