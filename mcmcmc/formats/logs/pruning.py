"""Reduction of sampled trees whose tips vary to the taxa that all of them have."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from mcmcmc.formats.nexus.tokens import QUOTED, split_statements, unquote

_TOKEN = re.compile(rf"[(),]|:\s*+[^\s(),:;]*+|{QUOTED}|[^\s(),:;]++")
_NOT_SUPPORT_VALUE = re.compile(r"[^\d./eE+-]")


def normalize_name(name: str) -> str:
    """Return the taxon `name` with underscores for spaces, which Newick treats as equal."""
    return name.replace(" ", "_")


def _split_tokens(newick: str) -> list[str]:
    """Return the parentheses, commas, labels and `:length` items of `newick`, without its comments."""
    return _TOKEN.findall(next(split_statements(newick)).text)


def _is_taxon(previous_token: str, token: str) -> bool:
    """Return whether `token` names a tip, or a sampled ancestor: an inner node whose label is not a support value."""
    if token[0] in "(),:":
        return False
    return previous_token in ("(", ",") or (previous_token == ")" and _NOT_SUPPORT_VALUE.search(token) is not None)


def list_taxon_labels(newick: str) -> list[str]:
    """Return the unquoted labels of the tips and sampled ancestors of `newick`."""
    return [unquote(token) for previous, token in pairwise(_split_tokens(newick)) if _is_taxon(previous, token)]


@dataclass
class TaxonOccurrences:
    """The normalized taxon names that occur in any tree (`all_names`), and in every tree of each file."""

    all_names: set[str] = field(default_factory=set)
    shared_by_file: dict[Path, set[str]] = field(default_factory=dict)
    varies_within_file: bool = False

    def add_tree(self, path: Path, names: Iterable[str]) -> None:
        """Record the taxon `names` of one tree in the file at `path`."""
        tree_names = set(map(normalize_name, names))
        shared_names = self.shared_by_file.setdefault(path, tree_names)
        self.varies_within_file |= shared_names != tree_names
        shared_names.intersection_update(tree_names)
        self.all_names |= tree_names

    @property
    def shared_names(self) -> set[str]:
        return self.all_names.intersection(*self.shared_by_file.values())

    @property
    def is_one_analysis(self) -> bool:
        """False if each file has fixed taxa and none has them all, as with other data or a renamed taxon."""
        return self.varies_within_file or self.all_names in self.shared_by_file.values()


def prune_newick(newick: str, should_keep: Callable[[str], bool]) -> tuple[str, int]:
    """Return `newick` with only the taxa whose label satisfies `should_keep`, and its root's original child count.

    A node that is left with one child is not removed: the scanner sums the lengths across it. Raise ValueError if the
    parentheses are unbalanced.
    """
    open_nodes: list[list[str]] = [[]]
    subtree, previous, root_child_count = "", "", 1
    for token in _split_tokens(newick):
        if token == "(":
            open_nodes.append([])
        elif token in (",", ")"):
            if len(open_nodes) == 1:
                raise ValueError("unbalanced parentheses")
            root_child_count += token == "," and len(open_nodes) == 2
            open_nodes[-1] += [subtree] if subtree else []
            children = open_nodes.pop() if token == ")" else []
            subtree = f"({','.join(children)})" if children else ""
        elif token.startswith(":"):
            subtree += token if subtree else ""
        elif _is_taxon(previous, token) and should_keep(unquote(token)):
            subtree += token
        previous = token
    if len(open_nodes) > 1:
        raise ValueError("unbalanced parentheses")
    return subtree + ";", root_child_count
