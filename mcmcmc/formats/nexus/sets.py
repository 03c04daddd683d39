"""The sets and assumptions of a NEXUS file."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcmcmc.characters.alignment import Alignment, Sites
from mcmcmc.characters.names import make_name_key, quote_text
from mcmcmc.errors import InputError
from mcmcmc.formats.data_file import DataFile, Sets, Subset
from mcmcmc.formats.nexus.definitions import (
    Definition,
    infer_model_data_type,
    parse_definition,
    parse_partition_rate,
    split_labeled_lists,
)
from mcmcmc.formats.nexus.reader import parse_taxon_labels
from mcmcmc.formats.nexus.tokens import Command, Token, parse_assignments
from mcmcmc.formats.ranges import NamedSets, parse_sites, parse_taxa

MAX_MEMBERS = 100_000_000
_BLOCKS = ("sets", "assumptions", "codons", "data", "characters", "taxa", "paup")
_DEFINITIONS = ("charset", "taxset", "charpartition", "exset", "typeset", "wtset", "codeset")
_PAUP_SETTINGS = ("exclude", "delete", "ctype", "weights", "wts", "lset", "constraints", "assume")
_TYPE_PREFIX = re.compile(r"dna|nt|aa|prot|bin|morph|multi|codon\d*", re.IGNORECASE)


def read_sets(file: DataFile, alignment: Alignment | None = None, *, is_strict: bool = False) -> Sets:
    """Return the sets that `file` defines over `alignment`, which defaults to the file's alignment.

    An error in an active definition raises InputError. An error in any other definition becomes a notice, unless
    `is_strict` and it is a CHARSET or CHARPARTITION.
    """
    if file.sets is not None:
        return file.sets
    alignment = alignment or file.alignment
    if alignment is None:
        return Sets()
    reader = _SetsReader(file, alignment)
    for command in file.commands:
        if command.block not in _BLOCKS:
            continue
        try:
            reader.read_command(command)
        except InputError as error:
            is_active = command.name == "eliminate" or (
                command.name in ("exset", "typeset") and command.body.lstrip().startswith("*")
            )
            if (
                is_active
                or reader.member_count > MAX_MEMBERS
                or (is_strict and command.name in ("charset", "charpartition"))
            ):
                raise
            reader.sets.notices.append(f"{error} This {command.name.upper()} is ignored.")
    return reader.build_sets()


class _SetsReader:
    """Accumulates `Sets` from NEXUS commands. A definition such as CHARSET is handled by the method `_read_charset`."""

    def __init__(self, file: DataFile, alignment: Alignment) -> None:
        self.file, self.path, self.alignment = file, file.path, alignment
        self.sets = Sets()
        self.matrices = list(file.matrices) or [Subset("", np.arange(alignment.site_count))]
        self.seen_matrix_count = self.member_count = 0
        self.linked_title: str | None = None
        self.labels: Sequence[str] = alignment.taxa
        # Each matrix has its own sets, numbered from its own first site.
        self.named_sets = [NamedSets() for _ in self.matrices]
        self.taxon_names = NamedSets.from_taxa(self.labels)
        self.is_eliminated = np.zeros(alignment.site_count, np.bool_)
        self.is_excluded = np.zeros(alignment.site_count, np.bool_)
        self.is_ordered = np.zeros(alignment.site_count, np.bool_)
        self.has_type = np.zeros(alignment.site_count, np.bool_)
        self.notices: dict[str, str] = {}
        self.inactive_set_notices: dict[str, str] = {}

    def read_command(self, command: Command) -> None:
        self.command, self.location = command, f"{self.path}, line {command.line}"
        if command.name == "begin":
            self.linked_title = None
        elif command.name == "matrix":
            self.seen_matrix_count += 1
        elif command.name == "link":
            self.linked_title = parse_assignments(command).get("characters", self.linked_title)
        elif command.name == "taxlabels" and len(labels := parse_taxon_labels(command)) != len(self.alignment.taxa):
            self.labels, self.taxon_names = labels, NamedSets.from_taxa(labels)
        elif command.name == "options":
            self._read_options(parse_assignments(command))
        elif command.name == "eliminate":
            # ELIMINATE precedes the matrix that it applies to.
            matrix_index = min(self.seen_matrix_count, len(self.matrices) - 1)
            self.is_eliminated[self._parse_sites(command.split_tokens(), matrix_index)] = True
            self.sets.locations["excluded"] = self.location
        elif command.name in _DEFINITIONS:
            definition = parse_definition(command, self.path)
            getattr(self, f"_read_{command.name}")(definition, self._find_matrix_by_title(definition.matrix_title))
        elif command.block == "paup" and command.name in _PAUP_SETTINGS:
            self._add_notice(
                "the PAUP block is not applied: its exclusions, weights, models and constraints have no effect."
            )

    def build_sets(self) -> Sets:
        is_standard = np.zeros(self.alignment.site_count, np.bool_)
        for alphabet, start, stop in self.alignment.segments:
            is_standard[start:stop] = alphabet.name in ("standard", "restriction")
        if (self.is_ordered & ~is_standard).any():
            self.location = self.sets.locations["ordered"]
            self._add_notice("only standard characters can be ordered, so the others are not.")
        sets = replace(
            self.sets,
            excluded=np.flatnonzero(self.is_excluded | self.is_eliminated),
            ordered=np.flatnonzero(self.is_ordered & is_standard),
        )
        sets.notices += [
            *self.notices.values(),
            *(text for key, text in self.inactive_set_notices.items() if key not in sets.locations),
        ]
        sets.locations = {key: location for key, location in sets.locations.items() if len(getattr(sets, key))}
        return sets

    def _add_notice(self, text: str) -> None:
        self.notices.setdefault(text, f"{self.location}: {text}")

    def _make_input_error(self, message: str) -> InputError:
        return InputError(message, self.path, self.command.line)

    def _find_matrix_by_title(self, title: str | None) -> int:
        """Return the index of the matrix called `title`, or else of the linked matrix, or else of the latest."""
        title = title or self.linked_title
        if title is None or len(self.matrices) == 1:
            return min(max(self.seen_matrix_count, 1), len(self.matrices)) - 1
        for index, matrix in enumerate(self.matrices):
            if make_name_key(matrix.name) == make_name_key(title):
                return index
        raise self._make_input_error(f"no matrix has the title {quote_text(title)}.")

    def _parse_sites(self, tokens: Sequence[Token], matrix_index: int) -> Sites:
        """Parse `tokens` as sites of the matrix at `matrix_index`, and return their indices in the joined alignment."""
        matrix_sites = self.matrices[matrix_index].sites
        sites = matrix_sites[parse_sites(tokens, len(matrix_sites), self.named_sets[matrix_index], self.path)]
        self.member_count += len(sites)
        if self.member_count > MAX_MEMBERS:
            raise self._make_input_error(f"together, the sets are over the limit of {MAX_MEMBERS:,} sites.")
        return sites

    def _parse_labeled_sites(self, definition: Definition, matrix_index: int) -> list[tuple[Token, Sites]]:
        """Return each label of `definition` with its sites. The list REMAINDER means the sites that no other lists."""
        matrix_sites = self.matrices[matrix_index].sites
        if not definition.is_vector:
            parts = [
                (label, self._strip_rate(tokens)) for label, tokens in split_labeled_lists(definition.value, self.path)
            ]
            remainder_flags = [[token.text.lower() for token in tokens] == ["remainder"] for _, tokens in parts]
            listed_sites = [
                self._parse_sites([] if is_remainder else tokens, matrix_index)
                for (_, tokens), is_remainder in zip(parts, remainder_flags, strict=True)
            ]
            remaining_sites = (
                np.setdiff1d(matrix_sites, np.concatenate(listed_sites)) if any(remainder_flags) else matrix_sites
            )
            return [
                (label, remaining_sites if is_remainder else sites)
                for (label, _), is_remainder, sites in zip(parts, remainder_flags, listed_sites, strict=True)
            ]
        entries = [token.text for token in definition.value]
        labels = np.array(entries if len(entries) == len(matrix_sites) else list("".join(entries)), object)
        if len(labels) != len(matrix_sites):
            raise self._make_input_error(f"a VECTOR needs an entry for each of the {len(matrix_sites):,} sites.")
        return [(Token(label, self.command.line), matrix_sites[labels == label]) for label in dict.fromkeys(labels)]

    def _strip_rate(self, tokens: list[Token]) -> list[Token]:
        """Return `tokens` without the rate or tree length that IQ-TREE appends to a partition in braces."""
        if len(tokens) > 3 and tokens[-3].is_punctuation("{") and tokens[-1].is_punctuation("}"):
            return tokens[:-3]
        return tokens

    def _parse_members(self, definition: Definition, matrix_index: int) -> Sites:
        if definition.is_vector:
            member_sites = [
                sites for label, sites in self._parse_labeled_sites(definition, matrix_index) if label.text != "0"
            ]
            return np.sort(np.concatenate([np.empty(0, np.intp), *member_sites]))
        return self._parse_sites(definition.value, matrix_index)

    def _read_charset(self, definition: Definition, matrix_index: int) -> None:
        """Record a CHARSET. In IQ-TREE, it may start with file names and a data type: `genes.phy: CODON, 1-900`."""
        tokens, name = list(definition.value), definition.name
        matrix_indices = [matrix_index]
        if colon_index := next((index for index, token in enumerate(tokens) if token.is_punctuation(":")), 0):
            matrix_indices = [
                self._find_matrix_by_file(token.text) for token in tokens[:colon_index] if not token.is_punctuation(",")
            ] or matrix_indices
            matrix_index, tokens = matrix_indices[0], tokens[colon_index + 1 :]
        if len(tokens) > 1 and tokens[1].is_punctuation(",") and _TYPE_PREFIX.fullmatch(tokens[0].text):
            self.sets.charset_types[name], tokens = tokens[0].text, tokens[2:]
        tokens = [token._replace(text="all") if token.is_punctuation("*") else token for token in tokens]
        if colon_index and (len(matrix_indices) > 1 or all(token.is_punctuation(",") for token in tokens)):
            sites = self._collect_file_sites(matrix_indices, tokens)
        else:
            sites = self._parse_members(replace(definition, value=tokens), matrix_index)
            self.named_sets[matrix_index][name] = sites - self.matrices[matrix_index].sites[0]
        if name in self.sets.charsets and len(self.matrices) > 1:
            name = f"{self.matrices[matrix_index].name}_{name}"
        self.sets.charsets[name], self.sets.charset_lines[name] = sites, self.command.line

    def _collect_file_sites(self, matrix_indices: Sequence[int], tokens: Sequence[Token]) -> Sites:
        """Return the sites of a set that IQ-TREE merged from the files at `matrix_indices`.

        `tokens` has no range, or one for each file.
        """
        ranges = [token for token in tokens if not token.is_punctuation(",")]
        if all(token.text == "all" for token in ranges):
            ranges = [Token("all", self.command.line)] * len(matrix_indices)
        if len(ranges) != len(matrix_indices):
            raise self._make_input_error(
                f"the set lists {len(matrix_indices):,} files and {len(ranges):,} ranges, so the file of each range is "
                "unknown. Give one range for each file."
            )
        file_sites = [self._parse_sites([token], matrix) for token, matrix in zip(ranges, matrix_indices, strict=True)]
        return np.unique(np.concatenate(file_sites))

    def _find_matrix_by_file(self, file_name: str) -> int:
        base_name = re.split(r"[\\/]", file_name)[-1]
        for index, matrix in enumerate(self.matrices):
            if matrix.path and matrix.path.name == base_name:
                return index
        raise self._make_input_error(
            f"the sites are those of {quote_text(file_name)}. Give that file among the data files."
        )

    def _read_taxset(self, definition: Definition, _: int) -> None:
        members = parse_taxa(definition.value, self.labels, self.taxon_names, self.path)
        self.taxon_names.setdefault(definition.name, members)
        if self.labels is not self.alignment.taxa:
            keys = {make_name_key(self.labels[member]) for member in members}
            members = np.flatnonzero([make_name_key(taxon) in keys for taxon in self.alignment.taxa])
        self.sets.taxsets[definition.name] = members

    def _read_charpartition(self, definition: Definition, matrix_index: int) -> None:
        """Record a CHARPARTITION. In IQ-TREE, the labels are models, and each part takes the name of its CHARSET."""
        labeled_lists = [] if definition.is_vector else split_labeled_lists(definition.value, self.path)
        names = ["_".join(token.text for token in self._strip_rate(tokens)) for _, tokens in labeled_lists]
        named_charsets = NamedSets(self.sets.charsets) if labeled_lists else NamedSets()
        charsets = [charset for name in names if (charset := named_charsets.find_name(name))]
        if names and len(charsets) == len(names):
            parts = [
                (label, named_charsets[charset]) for (label, _), charset in zip(labeled_lists, charsets, strict=True)
            ]
            has_models = any(_is_model(label.text, name) for (label, _), name in zip(labeled_lists, names, strict=True))
        else:
            parts = self._parse_labeled_sites(definition, matrix_index)
            has_models = all(_is_model(label.text, "") for label, _ in parts)
        subsets = []
        for index, (label, sites) in enumerate(parts):
            charset = named_charsets.find_name(names[index]) if names else None
            name = (charset or f"part{index + 1}") if has_models else label.text
            data_type = self.sets.charset_types.get(charset or "", "")
            subset = Subset(name, sites, label.text if has_models else "", data_type, self.path, label.line)
            if labeled_lists and self._strip_rate(tokens := labeled_lists[index][1]) != tokens:
                subset = replace(subset, tree_length=parse_partition_rate(tokens[-2].text, self.path, label.line))
            subsets.append(subset)
        self.sets.charpartitions[definition.name] = tuple(subsets)
        if definition.is_starred:
            self.sets.partition, self.sets.locations["partition"] = definition.name, self.location

    def _read_exset(self, definition: Definition, matrix_index: int) -> None:
        sites = self._parse_members(definition, matrix_index)
        if definition.is_starred:
            self.is_excluded[self.matrices[matrix_index].sites] = False
            self.is_excluded[sites] = True
            self.sets.locations["excluded"] = self.location
        elif len(sites):
            self._report_inactive_set("excluded", definition)

    def _read_typeset(self, definition: Definition, matrix_index: int) -> None:
        parts = [(label.text.lower(), sites) for label, sites in self._parse_labeled_sites(definition, matrix_index)]
        if not definition.is_starred:
            if any(_is_ordered(label) for label, _ in parts):
                self._report_inactive_set("ordered", definition)
            return
        self.is_ordered[self.has_type & np.isin(np.arange(len(self.has_type)), self.matrices[matrix_index].sites)] = (
            False
        )
        for label, sites in parts:
            self.has_type[sites] = True
            self._set_type(label, sites)

    def _set_type(self, label: str, sites: Sites) -> None:
        self.is_ordered[sites] = _is_ordered(label)
        if _is_ordered(label):
            self.sets.locations["ordered"] = self.location
        elif len(sites) and not label.startswith(("unord", "fitch")):
            self._add_notice(f"the character type {quote_text(label)} is not applied: those characters are unordered.")

    def _report_inactive_set(self, key: str, definition: Definition) -> None:
        keyword = self.command.name.upper()
        text = f"{keyword} {quote_text(definition.name)} is not active. Put * before its name to apply it."
        self.inactive_set_notices.setdefault(key, f"{self.location}: {text}")

    def _read_wtset(self, definition: Definition, matrix_index: int) -> None:
        parts = self._parse_labeled_sites(definition, matrix_index) if definition.is_starred else []
        if any(len(sites) and not re.fullmatch(r"1(?:\.0*)?", label.text) for label, sites in parts):
            self._add_notice("WTSET is not applied: all characters have equal weight.")

    def _read_codeset(self, definition: Definition, _: int) -> None:
        codes = [label.text for label, _ in split_labeled_lists(definition.value, self.path)]
        if any(not code.lower().startswith(("universal", "standard")) for code in codes):
            self._add_notice("CODESET is not applied. For a codon model, give the genetic code with the model.")

    def _read_options(self, options: dict[str, str]) -> None:
        if options.get("gapmode", "").lower().startswith("new"):
            self._add_notice("GAPMODE=NEWSTATE is not applied: gaps are missing data.")
        if "deftype" in options:
            sites = self.matrices[self._find_matrix_by_title(None)].sites
            self._set_type(options["deftype"].lower(), sites[~self.has_type[sites]])


def _is_ordered(label: str) -> bool:
    return label.startswith(("ord", "wagner"))


def _is_model(label: str, charset: str) -> bool:
    """Return whether `label` is a substitution model, and not a data type or the name `charset`."""
    if _TYPE_PREFIX.fullmatch(label) or make_name_key(label) == make_name_key(charset):
        return False
    return bool(infer_model_data_type(label) or re.search(r"\+(?:[GIR]\d*|F[OQ]?|ASC)\b", label))
