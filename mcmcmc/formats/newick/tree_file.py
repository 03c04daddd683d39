"""Reading of single trees from Newick files, and of named trees from NEXUS TREES blocks."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from mcmcmc.characters.names import check_names
from mcmcmc.errors import InputError
from mcmcmc.formats.newick.tree import Tree, parse_tree
from mcmcmc.formats.nexus.tokens import QUOTED, Command, count_lines, split_commands, split_statements, unquote
from mcmcmc.formats.text import read_text

_TREE_NAME = re.compile(rf"(?:{QUOTED}|[^=])*+=")


def read_tree(path: Path, *, require_lengths: bool = True) -> Tree:
    """Read the only tree in the file at `path`. With `require_lengths`, every branch needs a nonnegative length."""
    text = read_text(path)
    first_statement = next(split_statements(text, path), None)
    if first_statement and first_statement.text.lstrip().lower().startswith(("#nexus", "begin")):
        parsed_trees = (
            tree for _, tree in parse_named_trees(split_commands(text, path), path, require_lengths=require_lengths)
        )
    else:
        parsed_trees = (
            parse_tree(
                statement.text, path, statement.line, require_lengths=require_lengths, annotations=statement.annotations
            )
            for statement in split_statements(text, path)
            if statement.text.strip()
        )
    trees = list(islice(parsed_trees, 2))
    if len(trees) != 1:
        raise InputError(f"the file contains {'more than one' if trees else 'no'} tree. It must contain one.", path)
    return trees[0]


def parse_translation(command: Command, path: Path) -> dict[str, str]:
    """Map tip labels to taxon names as a TAXLABELS or TRANSLATE `command` defines. Other commands give {}."""
    if command.name == "taxlabels":
        names = [token.text for token in command.split_tokens()]
        return {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
    if command.name != "translate":
        return {}
    entries = [token.text for token in command.split_tokens() if not token.is_punctuation(",")]
    if len(entries) % 2:
        raise InputError("TRANSLATE must list pairs of a number and a name.", path, command.line)
    return dict(zip(entries[::2], entries[1::2], strict=True))


def parse_named_trees(
    commands: Iterable[Command], path: Path, *, require_lengths: bool = False
) -> Iterator[tuple[str, Tree]]:
    """Yield the name and tree of each TREE command in the TREES blocks of `commands`."""
    names_by_label: dict[str, str] = {}
    for command in commands:
        names_by_label |= parse_translation(command, path)
        if command.block == "trees" and command.name in ("tree", "utree"):
            name_match = _TREE_NAME.match(command.body)
            if name_match is None:
                raise InputError("a tree must be written as TREE name = (...);", path, command.line)
            line = command.line + count_lines(name_match[0])
            tree = parse_tree(
                command.body[name_match.end() :],
                path,
                line,
                require_lengths=require_lengths,
                annotations=command.annotations,
            )
            taxa = tuple(names_by_label.get(label, label) for label in tree.taxa)
            check_names(taxa, [line] * len(taxa), path)
            yield unquote(name_match[0][:-1].strip().lstrip("*").strip()), replace(tree, taxa=taxa)
