"""Parse and format model strings in IQ-TREE's syntax, such as `GTR+I+G4` or `HKY{2.5}+F{0.3,0.2,0.2,0.3}`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mcmcmc.characters.alphabet import DNA, PROTEIN, RESTRICTION
from mcmcmc.characters.genetic_codes import get_sense_codons
from mcmcmc.characters.names import quote_text, suggest_match
from mcmcmc.characters.recoding import DOUBLETS
from mcmcmc.config.model_dialects import (
    EQUAL_FREQUENCIES_IN_RAXML,
    check_term_supported,
    count_distinct_rates,
    is_raxml_syntax,
    reorder_raxml_rates,
    resolve_term_alias,
    translate_raxml_terms,
)
from mcmcmc.config.parameters import (
    DEFAULT_PARAMETERS,
    PARAMETER_DEFINITIONS,
    apply_fixed_values,
    apply_prior,
    validate_values,
)
from mcmcmc.config.priors import parse_numbers
from mcmcmc.errors import InputError
from mcmcmc.models.site_rates.catalogue import SITE_RATE_MODELS
from mcmcmc.models.site_rates.definition import SiteRateModel
from mcmcmc.models.substitution.catalogue import FAMILY_BY_NAME, FAMILY_NAMES, MODEL_ALIASES
from mcmcmc.models.substitution.codons import CODON_MODELS, has_site_classes
from mcmcmc.models.substitution.family import ModelFamily
from mcmcmc.spec.analysis import Parameter
from mcmcmc.spec.groupings import GROUPINGS

MAX_CATEGORIES = 32
EMPIRICAL_FREQUENCY_MODES = ("empirical", "F1X4", "F3X4")
"""The frequency modes that are estimated from the data."""
_DEFAULT_CATEGORY_COUNT = 4
_SITE_UNITS = (*CODON_MODELS, "DOUBLET", "NT2AA")
_CONSTANT_CODINGS, _SINGLETON_CODINGS = {"NOABSENCE", "NOPRESENCE"}, {"NOSINGLETONABSENCE", "NOSINGLETONPRESENCE"}
# The largest sets come first, so that formatting a set of codings takes the fewest terms.
_CODINGS = {
    "ASC_INF": _CONSTANT_CODINGS | _SINGLETON_CODINGS,
    "ASC": _CONSTANT_CODINGS,
    "ASC_NOSINGLETONS": _SINGLETON_CODINGS,
    **{f"ASC_{coding}": {coding} for coding in sorted(_CONSTANT_CODINGS | _SINGLETON_CODINGS)},
}
_FREQUENCY_MODES = {"F": "empirical", "FO": "sampled", "FQ": "equal", "F1X4": "F1X4", "F3X4": "F3X4"}
_TERM = re.compile(r"\+([A-Z0-9_][A-Z0-9_.-]*+)(?:\{([^{}]*+)\})?")
_SITE_RATE_TERM = re.compile(f"({'|'.join(SITE_RATE_MODELS)})([0-9]{{0,9}})")
_TERM_NAMES = ("I", *(f"{term}n" for term in SITE_RATE_MODELS), *_FREQUENCY_MODES, *_SITE_UNITS, "ASC", "ASC_INF")


class SiteRateTerm(NamedTuple):
    """A term such as `+G4{0.6}`. `numbers` is the content of its braces as written, so that formatting is exact."""

    model: SiteRateModel
    category_count: int
    numbers: tuple[float, ...] = ()


@dataclass(frozen=True)
class ParsedModel:
    """A parsed model string.

    Attributes:
        family: The substitution family.
        frequency_mode: "equal", "empirical", "sampled", "given", "matrix", "F1X4" or "F3X4".
        site_rates: The term for rate variation among sites, if any.
        has_pinvar: Whether it has `+I`.
        unit: How nucleotides are joined into sites: a codon model's name, "DOUBLET", "NT2AA", or "" if they are not.
        codings: The kinds of site that could not have been recorded (ascertainment bias).
        fixed: The values that braces give, by parameter name.
    """

    family: ModelFamily
    frequency_mode: str
    site_rates: SiteRateTerm | None = None
    has_pinvar: bool = False
    unit: str = ""
    codings: frozenset[str] = frozenset()
    fixed: Mapping[str, tuple[float, ...]] = field(default_factory=dict)

    @property
    def data_types(self) -> tuple[str, ...]:
        """The data types of the alignment columns that the model applies to."""
        return ("dna",) if self.unit else self.family.data_types

    @property
    def is_mk(self) -> bool:
        """Whether each character has its own number of states."""
        return self.family.name in ("MK", "ORDERED")

    @property
    def has_site_table(self) -> bool:
        """Whether the results include estimates for each site, which `postprocess/` computes from the samples."""
        return self.unit in CODON_MODELS and has_site_classes(self.unit)

    @property
    def site_rate_names(self) -> tuple[str, ...]:
        """The names of the parameters of `site_rates`."""
        return self.site_rates.model.parameter_names if self.site_rates else ()

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return (
            *self.family.exchange_names,
            "frequencies",
            *self.site_rate_names,
            *["pinvar"] * self.has_pinvar,
            *CODON_MODELS.get(self.unit, ()),
            *["matrix"] * (self.family.name == "AAMIX"),
        )

    @property
    def free_names(self) -> tuple[str, ...]:
        """The names of the parameters whose values the model string does not determine."""
        determined_names = {*self.fixed, *["frequencies"] * (self.frequency_mode != "sampled")}
        return tuple(name for name in self.parameter_names if name not in determined_names)

    def get_states(self, genetic_code: str = "universal") -> Sequence[str]:
        """Return the model's states. For Mk, they are those of a binary character."""
        if self.unit in CODON_MODELS:
            return tuple(get_sense_codons(genetic_code))
        if self.unit == "DOUBLET":
            return DOUBLETS
        return {"dna": DNA, "protein": PROTEIN}.get(self.family.data_types[0], RESTRICTION).states

    def make_default_parameter(self, name: str, states: Sequence[str]) -> Parameter:
        """Return the parameter `name` with its default prior, and with its labels for this model and `states`."""
        parameter = DEFAULT_PARAMETERS[name]
        if name == "frequencies":
            return replace(parameter, labels=tuple(f"freq_{state.lower()}" for state in states))
        if self.site_rates and name in self.site_rate_names:
            label_sets = self.site_rates.model.make_labels(self.site_rates.category_count)
            return replace(parameter, labels=label_sets[self.site_rate_names.index(name)])
        if name != "rates":
            return parameter
        labels = self.family.make_rate_labels(states)
        if self.family.name == "GTRMIX":
            return replace(parameter, labels=(*labels, "submodel"), support="grouped", levels=GROUPINGS)
        return replace(parameter, labels=labels)

    def build_parameters(self, priors: Mapping[str, str], states: Sequence[str]) -> dict[str, Parameter]:
        """Return the parameters by name, with `priors` applied. Equal, empirical and matrix frequencies are omitted."""
        parameters = {}
        for name in self.parameter_names:
            parameter = self.make_default_parameter(name, states)
            if name in self.fixed:
                parameters[name] = apply_fixed_values(parameter, validate_values(parameter, self.fixed[name]))
            elif name in self.free_names:
                parameters[name] = apply_prior(parameter, priors.get(name))
        return parameters

    def __str__(self) -> str:
        """Return the canonical model string."""

        def format_fixed(*names: str) -> str:
            return _format_braces(value for name in names for value in self.fixed.get(name, ()))

        family = self.family
        uses_equal_name = self.frequency_mode == "equal" and bool(family.equal_frequency_name)
        terms = [
            (family.equal_frequency_name if uses_equal_name else family.name) + format_fixed(*family.exchange_names)
        ]
        if self.unit:
            terms.append(self.unit + format_fixed(*CODON_MODELS.get(self.unit, ())))
        if not uses_equal_name and self.frequency_mode != family.frequency_mode:
            term_by_mode = {mode: term for term, mode in _FREQUENCY_MODES.items()}
            terms.append(term_by_mode.get(self.frequency_mode, "F") + format_fixed("frequencies"))
        remaining_codings = set(self.codings)
        for term, codings in _CODINGS.items():
            if codings <= remaining_codings:
                terms.append(term)
                remaining_codings -= codings
        if self.has_pinvar:
            terms.append("I" + format_fixed("pinvar"))
        if rates := self.site_rates:
            is_fixed = self.fixed.keys() >= set(self.site_rate_names)
            terms.append(f"{rates.model.term}{rates.category_count}{_format_braces(rates.numbers) * is_fixed}")
        return "+".join(terms)

    def require_fixed_values(self, priors: Mapping[str, str], states: Sequence[str], has_data: bool = True) -> None:
        """Raise InputError, with an example of fixed values, if a parameter is free under `priors`.

        Empirical frequencies count as free unless `has_data`.
        """
        free_names = [name for name, parameter in self.build_parameters(priors, states).items() if parameter.is_free]
        free_names += ["frequencies"] * (self.frequency_mode in EMPIRICAL_FREQUENCY_MODES and not has_data)
        if free_names:
            hint = " +F alone takes the frequencies from the data." * ("frequencies" in free_names and has_data)
            raise InputError(
                f"the model {self} has free parameters: {', '.join(free_names)}. Fix each with values in braces, "
                f"as in --model '{self._make_example(free_names, len(states))}'.{hint}"
            )

    def _make_example(self, free_names: Sequence[str], state_count: int) -> "ParsedModel":
        """Return a similar model in which the parameters `free_names` have example values."""
        fixed = {name: PARAMETER_DEFINITIONS[name].example for name in free_names}
        if "rates" in fixed:
            fixed["rates"] = fixed["rates"][: max(self.family.exchange_classes, default=0)]
        example = replace(self, fixed={**self.fixed, **fixed})
        if simpler_name := {"GTRMIX": "GTR", "AAMIX": "WAG", "GTR20": "WAG"}.get(self.family.name):
            example = replace(example, family=FAMILY_BY_NAME[simpler_name])
        if "frequencies" in fixed:
            example = replace(example, frequency_mode="given" if state_count == 4 else "equal")
        if (rates := self.site_rates) and fixed.keys() & set(self.site_rate_names):
            numbers = rates.model.make_example(rates.category_count)
            example = _apply_site_rate_term(example, rates._replace(numbers=numbers))
        return example


def _format_braces(values: Iterable[float]) -> str:
    text = ",".join(repr(value).removesuffix(".0") for value in values)
    return f"{{{text}}}" if text else ""


def _parse_braces(text: str, term: str) -> tuple[float, ...]:
    """Parse `text`, the content of the braces after `term`. Commas or slashes separate the numbers."""
    return parse_numbers(text.replace("/", ","), term)


def parse_model(text: str, *, is_raxml: bool = False) -> ParsedModel:
    """Parse a model string, ignoring letter case, spaces and the order of the terms.

    `text` has RAxML-NG's meaning if `is_raxml` or if its syntax is RAxML-NG's, and otherwise IQ-TREE's.
    """
    normalized = "+" + "".join(text.split()).upper()
    for term in re.findall(r"(?<!^)[+*]([A-Z][A-Z0-9_]*+)", normalized):
        check_term_supported(term)
    translated = translate_raxml_terms(normalized)
    if _TERM.sub("", translated):
        raise InputError(f"cannot read the model {quote_text(text)}. Write it like GTR+I+G4 or 'HKY{{2.5}}+G4{{0.6}}'.")
    (base, base_braces), *terms = ((match[1], match[2]) for match in _TERM.finditer(translated))
    name, *implied_terms = MODEL_ALIASES.get(base, base).split("+")
    if name not in FAMILY_BY_NAME:
        raise InputError(
            f"unknown model {quote_text(base)}.{suggest_match(base, FAMILY_BY_NAME)} "
            f"The models are {', '.join(FAMILY_NAMES)}."
        )
    family = FAMILY_BY_NAME[name]
    is_raxml = is_raxml or translated != normalized or is_raxml_syntax(family, base_braces, [term for term, _ in terms])
    is_equal = name == family.equal_frequency_name.upper() or (is_raxml and base in EQUAL_FREQUENCIES_IN_RAXML)
    model = ParsedModel(family, "equal" if is_equal else family.frequency_mode)
    if base_braces is not None and (implied_terms or family.name == "GTRMIX"):
        raise InputError(f"{base} takes no values in braces.")
    model = _apply_braces(model, base, family.exchange_names, _convert_rates(family, base, base_braces, is_raxml))
    term_kinds = set()
    for term, braces in (*((term, None) for term in implied_terms), *terms):
        model, term_kind = _apply_term(model, resolve_term_alias(term), braces)
        if term_kind in term_kinds:
            raise InputError(f"the model {quote_text(text)} has more than one {term_kind} term.")
        term_kinds.add(term_kind)
    _check_term_combination(model)
    if "frequencies" in model.fixed and model.unit not in CODON_MODELS:
        validate_values(model.make_default_parameter("frequencies", model.get_states()), model.fixed["frequencies"])
    return model


def _convert_rates(family: ModelFamily, base: str, braces: str | None, is_raxml: bool) -> str | None:
    """Return `braces`, the content of the braces after the name `base`, in the order of `family.exchange_names`."""
    if braces is None:
        return None
    rates = _parse_braces(braces, base)
    if base == "BIN" and len(rates) == 1:
        # RAxML-NG writes the one exchange rate of two states, which normalization cancels.
        return None
    if is_raxml and family.exchange_names and len(rates) == count_distinct_rates(family):
        return ",".join(map(repr, reorder_raxml_rates(family, rates)))
    return braces


def _apply_term(model: ParsedModel, term: str, braces: str | None) -> tuple[ParsedModel, str]:
    """Return `model` with `term` and the content of its `braces`, and the term's kind, which may occur only once."""
    if match := _SITE_RATE_TERM.fullmatch(term):
        category_count = int(match[2] or _DEFAULT_CATEGORY_COUNT)
        if not 2 <= category_count <= MAX_CATEGORIES:
            raise InputError(f"+{term}: the number of rate categories must be from 2 to {MAX_CATEGORIES}.")
        numbers = () if braces is None else _parse_braces(braces, f"+{term}")
        model = _apply_site_rate_term(model, SiteRateTerm(SITE_RATE_MODELS[match[1]], category_count, numbers))
        return model, " or ".join(f"+{name}" for name in SITE_RATE_MODELS)
    if term in ("F", "FU", "FO") and braces is not None:
        # The number of frequencies is checked once all the terms are known.
        fixed = {**model.fixed, "frequencies": _parse_braces(braces, "+F")}
        return replace(model, frequency_mode="given", fixed=fixed), "+F"
    names: Sequence[str] = ()
    if term == "I":
        model, term_kind, names = replace(model, has_pinvar=True), "+I", ["pinvar"]
    elif term == "FU" and model.family.frequency_mode == "matrix":
        term_kind = "+F"
    elif term in _FREQUENCY_MODES:
        model, term_kind = replace(model, frequency_mode=_FREQUENCY_MODES[term]), "+F"
    elif term in _SITE_UNITS:
        model, term_kind, names = replace(model, unit=term), "codon or doublet", CODON_MODELS.get(term, ())
    elif term in _CODINGS:
        model, term_kind = replace(model, codings=model.codings | _CODINGS[term]), f"+{term}"
    else:
        raise InputError(
            f"unknown term {quote_text('+' + term)} in the model. The terms are +{', +'.join(_TERM_NAMES)}."
        )
    return _apply_braces(model, f"+{term}", names, braces), term_kind


def _apply_site_rate_term(model: ParsedModel, term: SiteRateTerm) -> ParsedModel:
    """Return `model` with `term`, whose parameters are fixed if it has numbers."""
    model, fixed = replace(model, site_rates=term), dict(model.fixed)
    if term.numbers:
        value_sets = term.model.parse_braces(term.numbers, term.category_count)
        for name, values in zip(term.model.parameter_names, value_sets, strict=True):
            fixed[name] = validate_values(model.make_default_parameter(name, ()), values)
    return replace(model, fixed=fixed)


def _apply_braces(model: ParsedModel, term: str, names: Sequence[str], braces: str | None) -> ParsedModel:
    """Return `model` with the parameters `names` fixed at the content of the `braces` after `term`, if it has any."""
    if braces is None:
        return model
    if not names:
        raise InputError(f"{term} takes no values in braces. Frequencies go in +F{{a,c,g,t}}.")
    values, fixed = _parse_braces(braces, term), dict(model.fixed)
    parameters = [model.make_default_parameter(name, model.get_states()) for name in names]
    labels = [label for parameter in parameters for label in parameter.labels]
    if len(names) > 1 and len(values) != len(labels):
        raise InputError(f"{term} takes {len(labels)} values in braces ({', '.join(labels)}), not {len(values)}.")
    for parameter in parameters:
        size = len(parameter.labels) if len(names) > 1 else len(values)
        fixed[parameter.name], values = validate_values(parameter, values[:size]), values[size:]
    return replace(model, fixed=fixed)


def _check_term_combination(model: ParsedModel) -> None:
    """Raise InputError if the terms of `model` are incompatible with each other or with its family."""
    family = model.family
    if model.unit and family.data_types != (("protein",) if model.unit == "NT2AA" else ("dna",)):
        example = "LG" if model.unit == "NT2AA" else "HKY"
        raise InputError(f"+{model.unit} does not go with {family.name}. Write it like {example}+{model.unit}.")
    if model.frequency_mode in ("F1X4", "F3X4") and model.unit not in CODON_MODELS:
        raise InputError(f"+{model.frequency_mode} is for codon models, such as HKY+M0+{model.frequency_mode}.")
    if model.is_mk and model.frequency_mode != "equal":
        raise InputError(f"{family.name} has equal frequencies. For two states with unequal ones, use GTR2.")
    if family.name == "AAMIX" and model.frequency_mode != "matrix":
        raise InputError("AAMIX takes each matrix with its own frequencies, so it can have no +F term.")
    if model.codings and model.has_pinvar:
        raise InputError("+I and +ASC do not go together: +I adds invariable sites, and +ASC excludes constant sites.")
    symmetric_codings = (set[str](), _CONSTANT_CODINGS, _SINGLETON_CODINGS, _CONSTANT_CODINGS | _SINGLETON_CODINGS)
    if model.codings not in symmetric_codings and family.name != "GTR2":
        raise InputError("a coding that distinguishes absence from presence is for the binary models, JC2 and GTR2.")
