"""The parsed contents of a data file: its alignment, partitions, sets and commands."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mcmcmc.characters.alignment import Alignment, Sites
from mcmcmc.formats.newick.tree import Tree
from mcmcmc.formats.newick.tree_file import parse_named_trees
from mcmcmc.formats.nexus.tokens import Command


@dataclass(frozen=True, eq=False)
class Subset:
    """A partition as a file defines it: its `name`, its `sites`, and its location (`path`, `line`).

    `model` is in the file's own notation, or empty. `data_type` is empty, one of `alphabet.DATA_TYPES`, or `codon`
    followed by the number of a genetic code if the file gives one. `rate` is RAxML-NG's branch length scaler, and
    `tree_length` is the number that IQ-TREE writes after the partition's name.
    """

    name: str
    sites: Sites
    model: str = ""
    data_type: str = ""
    path: Path | None = None
    line: int | None = None
    rate: float | None = None
    tree_length: float | None = None


def _make_empty_sites() -> Sites:
    return np.empty(0, np.intp)


@dataclass(eq=False)
class Sets:
    """The definitions of SETS, ASSUMPTIONS and similar NEXUS blocks, with zero-based site and taxon indices.

    `charset_lines` and `charset_types` give the line number and any declared data type of each of `charsets`.
    `excluded` and `ordered` are the sites of the active (starred) definitions, and `partition` names the starred entry
    of `charpartitions`. `locations` maps each of these three field names that the file sets to `file, line N`.
    `notices` describe the definitions that are not applied.
    """

    charsets: dict[str, Sites] = field(default_factory=dict)
    charset_lines: dict[str, int] = field(default_factory=dict)
    charset_types: dict[str, str] = field(default_factory=dict)
    taxsets: dict[str, Sites] = field(default_factory=dict)
    charpartitions: dict[str, tuple[Subset, ...]] = field(default_factory=dict)
    partition: str | None = None
    excluded: Sites = field(default_factory=_make_empty_sites)
    ordered: Sites = field(default_factory=_make_empty_sites)
    locations: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class DataFile:
    """The contents of the file at `path`.

    `alignment` is None if the file has only commands. If it joins several matrices, `matrices` has the sites of each.
    `script` has the commands of MrBayes blocks and those outside any block, in order, without BEGIN and END. `commands`
    has those of all other blocks, for `nexus.sets.read_sets`, `parse_trees` and the readers of tip dates. `sets`
    replaces them if the data do not come from a single NEXUS file.
    """

    path: Path
    alignment: Alignment | None
    matrices: tuple[Subset, ...] = ()
    script: tuple[Command, ...] = ()
    commands: tuple[Command, ...] = ()
    sets: Sets | None = None

    def parse_trees(self) -> dict[str, Tree]:
        """Return the trees of the TREES blocks by name. They are parsed on request, since few analyses use them."""
        return dict(parse_named_trees(self.commands, self.path))
