"""The options of `lset` and `prset`: their accepted values, their MrBayes 3.2.7 defaults and their parsers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mcmcmc.characters.genetic_codes import GENETIC_CODES
from mcmcmc.characters.names import quote_text
from mcmcmc.config.model_string import MAX_CATEGORIES
from mcmcmc.config.mrbayes.syntax import Option, SourceLocation, expand_abbreviation
from mcmcmc.errors import InputError
from mcmcmc.formats.nexus.tokens import tokenize

ANY_COUNT, NAME_ARGUMENTS = -1, -2
"""Special argument counts: a number of numeric arguments that depends on the model, and non-numeric arguments."""


@dataclass(frozen=True)
class Setting:
    """The parsed value of an option, such as `gamma`, `beta(1,1)` or `clock:uniform`.

    `keyword` is the expanded keyword, and `numbers` and `names` are its numeric and non-numeric arguments. `shifts`
    holds the ages of the rate shifts in `samplestrat`, one tuple per rate. `option` is the option in the script, or
    None for a default.
    """

    keyword: str
    numbers: tuple[float, ...] = ()
    names: tuple[str, ...] = ()
    shifts: tuple[tuple[float, ...], ...] = ()
    option: Option | None = field(default=None, compare=False)

    @property
    def source(self) -> Option:
        """The option in the script that set this value. Not available for a default."""
        assert self.option, "a default setting has no source option"
        return self.option


class OptionRule(NamedTuple):
    """The grammar of one option.

    `default` is in MrBayes syntax. `forms` maps each keyword to its argument count, and is empty for a numeric option.
    If `data_types` is not empty, the option applies only to divisions of those types.
    """

    default: str
    forms: Mapping[str, int]
    data_types: tuple[str, ...] = ()


def _make_keyword_forms(text: str) -> dict[str, int]:
    return dict.fromkeys(text.split(), 0)


_DNA, _MOLECULAR, _DISCRETE = ("dna",), ("dna", "protein"), ("standard", "restriction")
_YES_NO = _make_keyword_forms("yes no")
_SCALE_FORMS = {"uniform": 2, "exponential": 1, "fixed": 1}
_BETA_FORMS = {"beta": 2, "fixed": 1}
_SIMPLEX_FORMS = {"dirichlet": ANY_COUNT, "fixed": ANY_COUNT}
_CODINGS = "all variable informative nosingletons noabsencesites nopresencesites nosingletonpresence nosingletonabsence"
_MATRICES = ("poisson", "jones", "dayhoff", "mtrev", "mtmam", "wag", "rtrev", "cprev", "vt", "blosum", "lg")
AGE_FORMS = {
    **{"fixed": 1, "uniform": 2, "offsetexponential": 2, "truncatednormal": 3},
    **{"lognormal": 2, "offsetlognormal": 3, "gamma": 2, "offsetgamma": 3},
}
_BRANCH_LENGTH_FORMS = {
    "unconstrained": {"uniform": 2, "exponential": 1, "gammadirichlet": 4, "invgamdirichlet": 4, "twoexponential": 2},
    "clock": {
        **_make_keyword_forms("uniform birthdeath coalescence speciestreecoalescence fossilization"),
        "fixed": NAME_ARGUMENTS,
    },
}

LSET_RULES = {
    "nucmodel": OptionRule("4by4", _make_keyword_forms("4by4 doublet codon protein"), _DNA),
    "nst": OptionRule("1", _make_keyword_forms("1 2 6 mixed"), _DNA),
    "code": OptionRule("universal", dict.fromkeys(GENETIC_CODES, 0), _DNA),
    "ploidy": OptionRule("diploid", _make_keyword_forms("haploid diploid zlinked")),
    "rates": OptionRule("equal", _make_keyword_forms("equal gamma lnorm propinv invgamma adgamma kmixture")),
    "ngammacat": OptionRule("4", {}),
    "omegavar": OptionRule("equal", _make_keyword_forms("equal ny98 m3 m10"), _DNA),
    "coding": OptionRule("variable", _make_keyword_forms(_CODINGS), _DISCRETE),
    "covarion": OptionRule("no", _YES_NO, _MOLECULAR),
    "parsmodel": OptionRule("no", _YES_NO),
    "augment": OptionRule("no", _YES_NO),
    "usegibbs": OptionRule("no", _YES_NO),
    "statefreqmodel": OptionRule("stationary", _make_keyword_forms("stationary directional mixed")),
    **dict.fromkeys(("nlnormcat", "nmixtcat", "nbetacat", "gibbsfreq"), OptionRule("4", {})),
}
PRSET_RULES = {
    "tratiopr": OptionRule("beta(1,1)", _BETA_FORMS, _DNA),
    "revmatpr": OptionRule("dirichlet(1,1,1,1,1,1)", _SIMPLEX_FORMS, _DNA),
    "revratepr": OptionRule("symdir(1)", {"symdir": 1}, _DNA),
    "aamodelpr": OptionRule("fixed(poisson)", {"fixed": NAME_ARGUMENTS, "mixed": NAME_ARGUMENTS}, _MOLECULAR),
    "aarevmatpr": OptionRule("dirichlet(190)", _SIMPLEX_FORMS, _MOLECULAR),
    "omegapr": OptionRule("dirichlet(1,1)", {"dirichlet": 2, "fixed": 1}, _DNA),
    "ny98omega1pr": OptionRule("beta(1,1)", _BETA_FORMS, _DNA),
    "ny98omega3pr": OptionRule("exponential(1)", _SCALE_FORMS, _DNA),
    "m3omegapr": OptionRule("exponential", {"exponential": 0, "fixed": 3}, _DNA),
    "codoncatfreqs": OptionRule("dirichlet(1,1,1)", {"dirichlet": 3, "fixed": 3}, _DNA),
    "statefreqpr": OptionRule("dirichlet", {"dirichlet": NAME_ARGUMENTS, "fixed": NAME_ARGUMENTS}),
    "shapepr": OptionRule("exponential(1)", _SCALE_FORMS),
    "pinvarpr": OptionRule("uniform(0,1)", {"uniform": 2, "fixed": 1}, _MOLECULAR),
    "symdirihyperpr": OptionRule("fixed(infinity)", {**_SCALE_FORMS, "fixed": NAME_ARGUMENTS}, ("standard",)),
    "ratepr": OptionRule("fixed", {"fixed": 0, "variable": 0, "dirichlet": ANY_COUNT}),
    "topologypr": OptionRule(
        "uniform", {"uniform": 0, "constraints": NAME_ARGUMENTS, "fixed": NAME_ARGUMENTS, "speciestree": 0}
    ),
    "brlenspr": OptionRule(
        "unconstrained:gammadir(1,0.1,1,1)", {"unconstrained": 0, "clock": 0, "fixed": NAME_ARGUMENTS}
    ),
    "treeagepr": OptionRule("gamma(1,1)", AGE_FORMS),
    "speciationpr": OptionRule("exponential(10)", _SCALE_FORMS),
    "extinctionpr": OptionRule("beta(1,1)", {**_BETA_FORMS, "exponential": 1}),
    "fossilizationpr": OptionRule("beta(1,1)", {**_BETA_FORMS, "exponential": 1}),
    "samplestrat": OptionRule("random", _make_keyword_forms("random diversity cluster fossiltip")),
    "sampleprob": OptionRule("1", {}),
    "popsizepr": OptionRule("gamma(1,10)", {"lognormal": 2, "uniform": 2, "gamma": 2, "normal": 2, "fixed": 1}),
    "growthpr": OptionRule("fixed(0)", {**_SCALE_FORMS, "normal": 2}),
    "nodeagepr": OptionRule("unconstrained", _make_keyword_forms("unconstrained calibrated")),
    "clockratepr": OptionRule("fixed(1)", {"fixed": 1, "normal": 2, "lognormal": 2, "exponential": 1, "gamma": 2}),
    "clockvarpr": OptionRule("strict", _make_keyword_forms("strict cpp tk02 wn igr iln mixed")),
    "tk02varpr": OptionRule("exponential(1)", _SCALE_FORMS),
    "igrvarpr": OptionRule("exponential(10)", _SCALE_FORMS),
    "wnvarpr": OptionRule("exponential(10)", _SCALE_FORMS),
    "ilnvarpr": OptionRule("exponential(1)", _SCALE_FORMS),
    # These options configure only unsupported models.
    "popvarpr": OptionRule("equal", _make_keyword_forms("equal variable")),
    "generatepr": OptionRule("fixed", _make_keyword_forms("fixed variable")),
    **dict.fromkeys(
        ("ratecorrpr", "covswitchpr", "cppratepr", "cppmultdevpr", "mixedvarpr", "rootfreqpr"),
        OptionRule("fixed(1)", dict.fromkeys((*_SCALE_FORMS, "dirichlet"), ANY_COUNT)),
    ),
}
RULES = LSET_RULES | PRSET_RULES
ALIASES = {
    **{"bm": "tk02", "bmvarpr": "tk02varpr", "ibr": "igr", "ibrvarpr": "igrvarpr"},
    **{"blossum": "blosum", "blosum62": "blosum", "mtrev24": "mtrev", "jtt": "jones", "coalescent": "coalescence"},
}
_OPTIONS_SINCE_3_2_8 = (
    *("wnvarpr", "ilnvarpr", "statefreqmodel", "rootfreqpr"),
    *("wnvar", "ilnvar", "wnbranchrates", "ilnbranchrates"),
)
_KEYWORDS_SINCE_3_2_8 = {
    "clockvarpr": ("wn", "iln"),
    "extinctionpr": ("exponential",),
    "fossilizationpr": ("exponential",),
}


def requires_version_3_2_8(option_name: str, keyword: str = "") -> bool:
    """Return whether MrBayes 3.2.7 rejects the `lset`, `prset` or `link` option `option_name` set to `keyword`."""
    return option_name in _OPTIONS_SINCE_3_2_8 or keyword in _KEYWORDS_SINCE_3_2_8.get(option_name, ())


@cache
def get_default_setting(name: str) -> Setting:
    return replace(parse_setting(Option(name, tokenize(RULES[name].default), SourceLocation(Path(), 0))), option=None)


def parse_setting(option: Option) -> Setting:
    """Parse and validate the value of an `lset` or `prset` option by its entry in `RULES`."""
    forms = RULES[option.name].forms
    match option.name:
        case "ngammacat":
            return Setting("", (option.parse_integer(2, MAX_CATEGORIES),), option=option)
        case _ if not forms:
            return Setting("", (option.parse_number(),), option=option)
        case "coding":
            codings = (
                expand_abbreviation(coding.strip(), forms, "a setting of coding", option.location)
                for coding in option.text.split("|")
            )
            return Setting("", names=tuple(sorted(set(codings))), option=option)
        case "samplestrat":
            return _parse_sampling_strategy(option)
    setting = parse_form(option, forms)
    match option.name, setting.keyword, setting.names:
        case "aamodelpr", "fixed", _:
            return _parse_fixed_name(setting, (*_MATRICES, "equalin", "gtr"))
        case "aamodelpr", "mixed", weights:
            return Setting("mixed", _parse_matrix_weights(option, weights), option=option)
        case "statefreqpr", "fixed", [name] if name.isalpha():
            return _parse_fixed_name(setting, ("equal", "empirical"))
        case "symdirihyperpr", "fixed", [name] if name.isalpha():
            return _parse_fixed_name(setting, ("infinity",))
        case "statefreqpr" | "symdirihyperpr", keyword, [_, *_]:
            return Setting(keyword, _parse_numbers(option, setting.names), option=option)
    return setting


def parse_form(option: Option, forms: Mapping[str, int]) -> Setting:
    """Parse `option` as `keyword(arguments)`. `forms` maps each valid keyword to its argument count."""
    keywords, arguments = option.parse_call()
    description = f"a setting of {quote_text(option.name)}"
    keyword = last_keyword = expand_abbreviation(
        keywords[0] if keywords else option.text, forms, description, option.location, ALIASES
    )
    has_two_keywords = option.name == "brlenspr" and keyword in _BRANCH_LENGTH_FORMS
    if len(keywords) != 1 + has_two_keywords:
        raise option.make_error(
            f"needs a colon and a prior after {keyword}." if len(keywords) == 1 else "has an extra colon."
        )
    if has_two_keywords:
        forms = _BRANCH_LENGTH_FORMS[keyword]
        last_keyword = expand_abbreviation(
            keywords[1], forms, f"a setting of brlenspr={keyword}", option.location, ALIASES
        )
        keyword = f"{keyword}:{last_keyword}"
    argument_count = forms[last_keyword]
    if argument_count >= 0 and len(arguments) != argument_count:
        raise option.make_error(f"has {len(arguments)} arguments, but {last_keyword} takes {argument_count or 'none'}.")
    if argument_count < 0 and not arguments and last_keyword not in ("mixed", "dirichlet"):
        raise option.make_error(f"needs arguments in parentheses after {last_keyword}.")
    if argument_count == NAME_ARGUMENTS:
        return Setting(keyword, names=tuple(arguments), option=option)
    return Setting(keyword, _parse_numbers(option, arguments), option=option)


def _parse_numbers(option: Option, arguments: tuple[str, ...] | list[str]) -> tuple[float, ...]:
    return tuple(option.parse_number(argument.replace("- ", "-")) for argument in arguments)


def _parse_fixed_name(setting: Setting, choices: tuple[str, ...]) -> Setting:
    """Convert `fixed(name)` to a setting whose keyword is the element of `choices` that the name abbreviates."""
    option = setting.source
    name = expand_abbreviation(
        ",".join(setting.names), choices, f"a setting of {option.name}=fixed", option.location, ALIASES
    )
    return Setting(name, option=option)


def _parse_matrix_weights(option: Option, arguments: tuple[str, ...]) -> tuple[float, ...]:
    """Parse the prior weights of the ten amino-acid matrices, and scale them to a maximum of 1.

    Each of `arguments` is a weight or `exp(log_weight)`.
    """
    if len(arguments) not in (0, 10):
        raise option.make_error("needs a weight for each of the 10 matrices.")
    log_weights = []
    for argument in arguments:
        (number,) = _parse_numbers(option, [argument.rpartition("(")[2].strip(" )")])
        if number < 0 and "(" not in argument:
            raise option.make_error("has a negative weight.")
        log_weights.append(number if "(" in argument else math.log(number) if number else -math.inf)
    if arguments and max(log_weights) == -math.inf:
        raise option.make_error("needs a weight greater than 0.")
    return tuple(round(math.exp(log_weight - max(log_weights)), 12) for log_weight in log_weights)


def _parse_sampling_strategy(option: Option) -> Setting:
    """Parse `samplestrat`, as in `random 2: 250 100, 1: 150, 0`.

    The three lists give the count and the ages of the shifts in fossil sampling, speciation and extinction.
    """
    keyword = option._replace(value=option.value[:1]).parse_choice(PRSET_RULES["samplestrat"].forms)
    text = " ".join(token.text for token in option.value[1:])
    groups = [_parse_numbers(option, group.replace(":", " ").split()) for group in text.split(",") if text]
    try:
        shifts = _parse_shift_ages(groups, text.count(":"))
    except InputError as error:
        raise option.make_error(str(error)) from None
    return Setting(keyword, shifts=shifts, option=option)


def _parse_shift_ages(groups: list[tuple[float, ...]], colon_count: int) -> tuple[tuple[float, ...], ...]:
    """Return the shift ages of each rate from the comma-separated `groups` of numbers in `samplestrat`."""
    if len(groups) <= 3 and all(group and group[0] == len(group) - 1 for group in groups):
        shifts = [group[1:] for group in groups]
        if all(age > 0 for ages in shifts for age in ages):
            return tuple(shifts)
    # Up to MrBayes 3.2.6 there was one list, of pairs of an age and the proportion of lineages sampled at that age.
    numbers = [number for group in groups for number in group]
    if colon_count != 1 or not numbers or len(numbers) != 1 + 2 * numbers[0] or min(numbers[1::2], default=0) <= 0:
        raise InputError("must count and then list each rate's shifts, as in samplestrat=random 2: 252 66, 1: 66, 0.")
    if any(numbers[2::2]):
        raise InputError(
            "samples lineages at the moment of a shift, which is not supported. Set the sampling proportions to 0."
        )
    return (tuple(numbers[1::2]),)
