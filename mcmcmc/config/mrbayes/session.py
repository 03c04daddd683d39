"""The state that MrBayes keeps for one data matrix, and the commands that modify it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from mcmcmc.characters.alignment import Sites
from mcmcmc.characters.names import make_name_key, quote_text, suggest_match
from mcmcmc.config.mrbayes.grammar import (
    AGE_FORMS,
    ALIASES,
    LSET_RULES,
    PRSET_RULES,
    RULES,
    Setting,
    get_default_setting,
    parse_form,
    parse_setting,
    requires_version_3_2_8,
)
from mcmcmc.config.mrbayes.overlaps import assign_overlapping_sites
from mcmcmc.config.mrbayes.syntax import Option, SourceLocation, expand_abbreviation, parse_known_options, parse_options
from mcmcmc.errors import InputError
from mcmcmc.formats.data_file import DataFile, Sets
from mcmcmc.formats.nexus.sets import read_sets
from mcmcmc.formats.nexus.tokens import Token
from mcmcmc.formats.ranges import parse_sites, parse_taxa

LINKABLE_PARAMETERS = (
    *("tratio", "revmat", "omega", "statefreq", "shape", "pinvar", "aamodel", "ratemultiplier", "topology", "brlens"),
    *("speciationrate", "extinctionrate", "fossilizationrate", "popsize", "growthrate", "tk02var", "tk02branchrates"),
    *("igrvar", "igrbranchrates", "ilnvar", "ilnbranchrates", "correlation", "switchrates", "mixturerates", "cpprate"),
    *("cppmultdev", "cppevents", "mixedvar", "mixedbrchrates", "wnvar", "wnbranchrates"),
)
_NAME_CHARACTER = re.compile(r"[^0-9.\\/,-]")
_LINK_ALIASES = {
    **{"bmvar": "tk02var", "bmbranchrates": "tk02branchrates", "ibrvar": "igrvar", "ibrbranchlens": "igrbranchrates"},
}


@dataclass(eq=False)
class Division:
    """One part of the active partition, which MrBayes calls a division.

    `sites` are 0-based column indices. `settings` holds the `lset` and `prset` options that the script sets; indexing
    the division falls back to the default and records the name in `accessed_settings`. `links` maps a parameter to its
    link group ID and the `link` or `unlink` option that assigned it.
    """

    name: str
    sites: Sites
    data_type: str
    settings: dict[str, Setting] = field(default_factory=dict)
    links: dict[str, tuple[int, Option]] = field(default_factory=dict)
    accessed_settings: set[str] = field(default_factory=set)

    def __getitem__(self, name: str) -> Setting:
        self.accessed_settings.add(name)
        return self.settings.get(name) or get_default_setting(name)

    def get_link_group(self, parameter: str) -> int:
        """Return the link group ID of `parameter`. All divisions start in group 0."""
        return self.links[parameter][0] if parameter in self.links else 0


class Scheme(NamedTuple):
    """A partition of the sites: its `parts` as (name, sites), its `location`, and a notice of any overlaps."""

    parts: list[tuple[str, Sites]]
    location: SourceLocation
    overlap_notice: str = ""


class Constraint(NamedTuple):
    """A topological constraint. `kind` is "hard", "negative" or "partial", and `taxa` are 0-based indices."""

    name: str
    kind: str
    taxa: Sites
    location: SourceLocation


class Session:
    """The sets, exclusions, calibrations and models that a script has defined for the matrix in `file`.

    The method `handle_NAME(tokens, location)` executes the command NAME with the arguments `tokens`. Names are
    case-insensitive, so dictionaries are keyed by `make_name_key`. `last_locations` maps each command name to its
    latest occurrence, and `version_3_2_8_options` lists the options that only MrBayes 3.2.8 accepts.
    """

    def __init__(self, file: DataFile, notices: list[str]) -> None:
        assert file.alignment
        self.file, self.alignment, self.notices = file, file.alignment, notices
        self.charsets: dict[str, Sites] = {}
        self.taxsets: dict[str, Sites] = {}
        self.constraints: dict[str, Constraint] = {}
        self.tip_ages: dict[int, Setting] = {}
        self.node_ages: dict[str, Setting] = {}
        self.is_excluded = np.zeros(self.alignment.site_count, np.bool_)
        self.is_deleted = np.zeros(len(self.alignment.taxa), np.bool_)
        self.character_types: list[tuple[str, Sites, SourceLocation]] = []
        self.paired_sites: dict[int, int] = {}
        self.outgroup_taxa: Sites | None = None
        self.last_locations: dict[str, SourceLocation] = {}
        self.version_3_2_8_options: list[Option] = []
        self._link_group_ids = count(1)
        default_parts = [
            (segment.alphabet.name, np.arange(segment.start, segment.stop)) for segment in self.alignment.segments
        ]
        self.schemes = {"default": Scheme(default_parts, SourceLocation(file.path, 1))}
        self.divisions: list[Division] = []
        self._apply_scheme(self.schemes["default"])

    @cached_property
    def _nexus_sets(self) -> Sets:
        return read_sets(self.file)

    @cached_property
    def _taxon_indices(self) -> dict[str, int]:
        taxa = list(enumerate(self.alignment.taxa))
        return {make_name_key(name): index for index, name in taxa} | {name: index for index, name in taxa}

    def find_taxon(self, name: str) -> int | None:
        """Return the index of the taxon `name`, preferring an exact to a case-insensitive match, or None."""
        return self._taxon_indices.get(name, self._taxon_indices.get(make_name_key(name)))

    def _parse_sites(self, tokens: Sequence[Token], location: SourceLocation) -> Sites:
        """Parse the site list `tokens` into 0-based indices.

        MrBayes ignores SETS blocks, but a name that only a SETS block defines is unambiguous, so it is accepted.
        """
        keys = {make_name_key(token.text) for token in tokens if _NAME_CHARACTER.search(token.text)} - {"all"}
        charsets = {key: self.charsets[key] for key in keys if key in self.charsets}
        if "missambig" in keys - charsets.keys():
            state_counts = [len(segment.alphabet.states) for segment in self.alignment.segments]
            site_counts = [segment.stop - segment.start for segment in self.alignment.segments]
            charsets["missambig"] = np.flatnonzero(
                self.alignment.codes.max(axis=0) >= np.repeat(state_counts, site_counts)
            )
        if keys - charsets.keys():
            charsets = (
                {make_name_key(name): sites for name, sites in self._nexus_sets.charsets.items()}
                | self.charsets
                | charsets
            )
        return parse_sites(_require_tokens(tokens, location), self.alignment.site_count, charsets, location.path)

    def _parse_taxa(self, tokens: Sequence[Token], location: SourceLocation) -> Sites:
        """Parse the taxon list `tokens` into 0-based indices, with the taxsets of SETS blocks as a fallback."""
        taxsets = self.taxsets
        labels = (token.text for token in tokens if token.text[:1].isalpha() and token.text.lower() != "all")
        if any(self.find_taxon(label) is None and make_name_key(label) not in taxsets for label in labels):
            taxsets = {make_name_key(name): taxa for name, taxa in self._nexus_sets.taxsets.items()} | taxsets
        return parse_taxa(_require_tokens(tokens, location), self.alignment.taxa, taxsets, location.path)

    def handle_charset(self, tokens: list[Token], location: SourceLocation) -> None:
        (name, *_), members = _split_definition(tokens, location, "charset name = 1-100")
        if not _NAME_CHARACTER.search(name.text):
            raise location.make_error(f"the name {quote_text(name.text)} would be read as a site. Add a letter to it.")
        self.charsets[make_name_key(name.text)] = self._parse_sites(members, location)

    def handle_taxset(self, tokens: list[Token], location: SourceLocation) -> None:
        (name, *_), members = _split_definition(tokens, location, "taxset name = Pan Homo")
        self.taxsets[make_name_key(name.text)] = self._parse_taxa(members, location)

    def handle_exclude(self, tokens: list[Token], location: SourceLocation) -> None:
        self.is_excluded[self._parse_sites(tokens, location)] = True

    def handle_include(self, tokens: list[Token], location: SourceLocation) -> None:
        self.is_excluded[self._parse_sites(tokens, location)] = False

    def handle_delete(self, tokens: list[Token], location: SourceLocation) -> None:
        self.is_deleted[self._parse_taxa(tokens, location)] = True

    def handle_restore(self, tokens: list[Token], location: SourceLocation) -> None:
        self.is_deleted[self._parse_taxa(tokens, location)] = False

    def handle_outgroup(self, tokens: list[Token], location: SourceLocation) -> None:
        self.outgroup_taxa = self._parse_taxa([token for token in tokens if not token.is_punctuation("=")], location)

    def handle_ctype(self, tokens: list[Token], location: SourceLocation) -> None:
        if len(tokens) < 3 or not tokens[1].is_punctuation(":"):
            raise location.make_error("write this like ctype ordered: 1 5-9.")
        kind = expand_abbreviation(
            tokens[0].text, ("unordered", "ordered", "irreversible", "dollo"), "a type for ctype", location
        )
        self.character_types.append((kind, self._parse_sites(tokens[2:], location), location))

    def handle_pairs(self, tokens: list[Token], location: SourceLocation) -> None:
        for pair in _split_tokens(tokens, ","):
            sites = [self._parse_sites(side, location) for side in _split_tokens(pair, ":")]
            pair_location = location._replace(line=pair[0].line)
            if [len(side) for side in sites] != [1, 1] or sites[0][0] == sites[1][0]:
                raise pair_location.make_error("write each pair of sites like 22:497, with commas between the pairs.")
            first, second = (int(side[0]) for side in sites)
            for site, partner in ((first, second), (second, first)):
                if self.paired_sites.setdefault(site, partner) != partner:
                    raise pair_location.make_error(
                        f"site {site + 1} is paired already, with site {self.paired_sites[site] + 1}."
                    )

    def handle_partition(self, tokens: list[Token], location: SourceLocation) -> None:
        (name, *_), body = _split_definition(tokens, location, usage := "partition name = 2: first, second")
        if len(body) < 3 or not body[1].is_punctuation(":"):
            raise location.make_error(f"write this like {usage}.")
        parts, numbered_sites = [], []
        for number, members in enumerate(_split_tokens(body[2:], ","), 1):
            is_named = len(members) == 1 and make_name_key(members[0].text) in self.charsets
            parts.append((members[0].text if is_named else f"part{number}", self._parse_sites(members, location)))
            numbers = [token for token in members if make_name_key(token.text) not in self.charsets]
            numbered_sites.append(self._parse_sites(numbers, location) if numbers else np.empty(0, np.intp))
        if body[0].text != str(len(parts)):
            raise location.make_error(
                f"the partition says {quote_text(body[0].text)} parts, but its commas make {len(parts)}."
            )
        parts, overlap_notice = assign_overlapping_sites(parts, numbered_sites, self.alignment.site_count)
        self.schemes[make_name_key(name.text)] = Scheme(parts, location, overlap_notice)

    def set_partition(self, option: Option) -> None:
        """Activate the partition that `set partition=NAME` names, which resets all model settings and links."""
        name = option.get_single_token()
        if (scheme := self.schemes.get(make_name_key(name))) is None:
            if name.isdecimal():
                raise option.make_error(
                    "needs the partition's name: MrBayes 3.2.7 and its manual count them differently."
                )
            raise option.make_error(f"names no partition that is defined above.{suggest_match(name, self.schemes)}")
        if any(division.settings or division.links for division in self.divisions):
            self.notices.append(
                f"{option.location}: as in MrBayes, set partition discards every lset, prset, link and unlink before "
                "it. Move it above them for them to apply."
            )
        self.notices += [f"{scheme.location}: {scheme.overlap_notice}"] * bool(scheme.overlap_notice)
        self._apply_scheme(scheme)

    def _apply_scheme(self, scheme: Scheme) -> None:
        self.scheme, self.divisions = scheme, []
        names = [name for name, _ in scheme.parts]
        for number, (name, sites) in enumerate(scheme.parts, 1):
            with scheme.location.locate_errors(f"part {number} of the partition"):
                data_type = self.alignment.get_alphabet(sites).name
            self.divisions.append(Division(name if names.count(name) == 1 else f"{name}{number}", sites, data_type))

    def handle_constraint(self, tokens: list[Token], location: SourceLocation) -> None:
        # Up to MrBayes 3.1, a number preceded the equals sign. It never had an effect.
        (name, *qualifiers), members = _split_definition(tokens, location, "constraint name = Pan Homo")
        kind_text = (
            qualifiers[0].text if qualifiers and qualifiers[0].text.isalpha() and len(qualifiers) == 1 else "hard"
        )
        kind = expand_abbreviation(kind_text, ("hard", "negative", "partial"), "a type of constraint", location)
        if kind == "partial":
            members = [token for token in members if not token.is_punctuation(":")]
        if (key := make_name_key(name.text)) in self.constraints:
            raise location.make_error(
                f"the constraint {quote_text(name.text)} is defined already ({self.constraints[key].location})."
            )
        self.constraints[key] = Constraint(name.text, kind, self._parse_taxa(members, location), location)

    def handle_calibrate(self, tokens: list[Token], location: SourceLocation) -> None:
        for option in parse_options(_require_tokens(tokens, location), location.path):
            taxon, key = self.find_taxon(option.name), make_name_key(option.name)
            if (taxon is None) != (key in self.constraints):
                names = (*self.alignment.taxa, *self.constraints)
                cause = "both a taxon and a constraint. Rename the constraint."
                if taxon is None:
                    cause = (
                        f"neither a taxon nor a constraint that is defined above.{suggest_match(option.name, names)}"
                    )
                raise option.location.make_error(f"{quote_text(option.name)} is {cause}")
            age = parse_form(option, {"unconstrained": 0, **AGE_FORMS})
            if taxon is None:
                self.node_ages[key] = age
            else:
                self.tip_ages[taxon] = age

    def handle_lset(self, tokens: list[Token], location: SourceLocation) -> None:
        self._set_model(parse_known_options(tokens, location.path, "lset", ("applyto", *LSET_RULES)))

    def handle_prset(self, tokens: list[Token], location: SourceLocation) -> None:
        self._set_model(parse_known_options(tokens, location.path, "prset", ("applyto", *PRSET_RULES), ALIASES))

    def _set_model(self, options: Iterator[Option]) -> None:
        """Apply the `options` of an `lset` or `prset` command to the divisions that `applyto` selects."""
        selected = self.divisions
        for option in options:
            if option.name == "applyto":
                selected = self._select_divisions(option)
                continue
            setting, data_types = parse_setting(option), RULES[option.name].data_types
            if requires_version_3_2_8(option.name, setting.keyword):
                self.version_3_2_8_options.append(option)
            if option.name == "rates" and setting.keyword in ("propinv", "invgamma", "adgamma"):
                data_types = ("dna", "protein")
            applicable = [division for division in selected if not data_types or division.data_type in data_types]
            if not applicable or (option.name == "rates" and len(applicable) < len(selected)):
                skipped_types = " or ".join(
                    dict.fromkeys(division.data_type for division in selected if division not in applicable)
                )
                self.notices.append(
                    f"{option.location}: as in MrBayes, {option.name}={option.text} does not apply to "
                    f"{skipped_types} data."
                )
            for division, division_setting in zip(
                applicable, _distribute_setting(setting, len(applicable)), strict=True
            ):
                division.settings[option.name] = division_setting
                if option.name == "nucmodel" and (discarded := division.settings.pop("statefreqpr", None)):
                    self.notices.append(
                        f"{option.location}: as in MrBayes, nucmodel discards the statefreqpr before it "
                        f"({discarded.source.location}). Move statefreqpr after nucmodel for it to apply."
                    )

    def handle_link(self, tokens: list[Token], location: SourceLocation, *, is_linked: bool = True) -> None:
        for option in parse_known_options(tokens, location.path, "link and unlink", LINKABLE_PARAMETERS, _LINK_ALIASES):
            group = next(self._link_group_ids)
            if requires_version_3_2_8(option.name):
                self.version_3_2_8_options.append(option)
            for division in self._select_divisions(option):
                division.links[option.name] = (group if is_linked else next(self._link_group_ids), option)

    def handle_unlink(self, tokens: list[Token], location: SourceLocation) -> None:
        self.handle_link(tokens, location, is_linked=False)

    def _select_divisions(self, option: Option) -> list[Division]:
        """Return the divisions that the value of `option`, such as `(1,3-5)` or `(all)`, selects."""
        keywords, arguments = option.parse_call()
        text = " ".join(keywords + arguments)
        if text and "all".startswith(text.lower()):
            return self.divisions
        try:
            indices = parse_sites(text or "0", len(self.divisions))
        except InputError:
            raise option.make_error(
                f"must name parts by their numbers, and the active partition has {len(self.divisions)}. "
                "A partition takes effect through set partition=name."
            ) from None
        return [self.divisions[index] for index in indices]


def _distribute_setting(setting: Setting, division_count: int) -> list[Setting]:
    """Return one setting per division. `ratepr=dirichlet(...)` gives each division one of its concentrations."""
    if setting.source.name != "ratepr" or setting.keyword != "dirichlet":
        return [setting] * division_count
    if len(setting.numbers) != division_count:
        raise setting.source.make_error(f"needs a number for each of the {division_count} parts that it applies to.")
    return [replace(setting, numbers=(number,)) for number in setting.numbers]


def _require_tokens(tokens: Sequence[Token], location: SourceLocation) -> Sequence[Token]:
    if not tokens:
        raise location.make_error("a list is missing or empty in this command.")
    return tokens


def _split_definition(tokens: list[Token], location: SourceLocation, usage: str) -> tuple[list[Token], list[Token]]:
    """Return the tokens before and after the first equals sign. `usage` is an example for the error message."""
    index = next((index for index, token in enumerate(tokens) if token.is_punctuation("=")), 0)
    if not index or (index > 1 and not usage.startswith("constraint")):
        raise location.make_error(f"write this like {usage}, with a name of one word.")
    return tokens[:index], tokens[index + 1 :]


def _split_tokens(tokens: Sequence[Token], separator: str) -> list[list[Token]]:
    """Split `tokens` at the punctuation mark `separator`, and drop empty groups."""
    groups: list[list[Token]] = [[]]
    for token in tokens:
        if token.is_punctuation(separator):
            groups.append([])
        else:
            groups[-1].append(token)
    return [group for group in groups if group]
