"""Translate the substitution model of each MrBayes division, and the links between divisions' parameters."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from mcmcmc.characters.genetic_codes import get_sense_codons
from mcmcmc.config.mrbayes.grammar import Setting
from mcmcmc.config.mrbayes.priors import translate_prior, translate_ratio_prior, translate_simplex_prior
from mcmcmc.config.mrbayes.session import Division
from mcmcmc.spec.analysis import Distribution

_UNSUPPORTED_VALUES = {
    "parsmodel": ("yes",),
    "augment": ("yes",),
    "covarion": ("yes",),
    "statefreqmodel": ("directional", "mixed"),
}
_MODEL_BY_NST = {"1": "F81", "2": "HKY", "6": "GTR", "mixed": "GTRMIX"}
_MODEL_BY_AAMODEL = {"jones": "JTT", "blosum": "Blosum62", "equalin": "Poisson", "gtr": "GTR20", "mixed": "AAMIX"}
_CODINGS = {
    "all": "",
    "variable": "+ASC",
    "informative": "+ASC_INF",
    "nosingletons": "+ASC_NOSINGLETONS",
    "noabsencesites": "+ASC_NOABSENCE",
    "nopresencesites": "+ASC_NOPRESENCE",
    "nosingletonabsence": "+ASC_NOSINGLETONABSENCE",
    "nosingletonpresence": "+ASC_NOSINGLETONPRESENCE",
}
_STATE_COUNTS = {"4by4": 4, "doublet": 16, "protein": 20, "restriction": 2}


@dataclass(eq=False)
class DivisionModel:
    """The translation of a `division`: its `model` string, its `genetic_code`, and the `priors` that the block sets.

    MrBayes links a parameter between divisions that are in the same link group and also agree in its prior and in
    some features of their models. `link_keys` combines these for each parameter, so equal keys mean a link.
    """

    division: Division
    model: str = ""
    genetic_code: str | None = None
    priors: dict[str, str] = field(default_factory=dict)
    link_keys: dict[str, Hashable] = field(default_factory=dict)

    def add_parameter(self, name: str, link_name: str, setting: Setting, prior: str, *features: Hashable) -> None:
        """Record the parameter `name`, which MrBayes' `link` command calls `link_name`.

        `prior` is the translation of `setting`. Linked divisions must also agree in `features`.
        """
        self.link_keys[name] = (self.division.get_link_group(link_name), prior, *features)
        if setting.option:
            self.priors[name] = prior


def translate_division_model(division: Division, notices: list[str]) -> DivisionModel:
    """Return the translation of `division`, or raise InputError if its model is unsupported."""
    for name, keywords in _UNSUPPORTED_VALUES.items():
        if division[name].keyword in keywords:
            raise division[name].source.make_error("is not supported. Remove it to analyse the data without it.")
    translation = DivisionModel(division)
    model_type = division["nucmodel"].keyword if division.data_type == "dna" else division.data_type
    if model_type == "standard":
        if division["symdirihyperpr"].keyword != "infinity":
            raise division["symdirihyperpr"].source.make_error(
                "is not supported: the states of standard characters have equal frequencies, as with fixed(infinity)."
            )
        translation.model = "MK"
    elif model_type == "restriction":
        translation.model = "GTR2" + _translate_frequencies(translation, model_type, notices)
    elif model_type == "protein":
        _translate_protein_model(translation, notices)
    else:
        _translate_nucleotide_model(translation, model_type, notices)
    if model_type in ("standard", "restriction"):
        translation.model += _translate_coding(division)
    if model_type != "codon":
        translation.model += _translate_site_rates(translation, model_type)
    return translation


def _translate_nucleotide_model(translation: DivisionModel, model_type: str, notices: list[str]) -> None:
    """Set the model and priors of `translation`, whose `model_type` is "4by4", "doublet" or "codon"."""
    division = translation.division
    nst = division["nst"].keyword
    if nst == "2":
        translation.add_parameter("kappa", "tratio", division["tratiopr"], translate_ratio_prior(division["tratiopr"]))
    elif nst == "6":
        translation.add_parameter(
            "rates", "revmat", division["revmatpr"], _translate_simplex(division["revmatpr"], 6, notices), nst
        )
    elif nst == "mixed":
        setting = division["revratepr"]
        translation.add_parameter(
            "rates",
            "revmat",
            setting,
            translate_prior(setting, "grouped", Distribution("dirichlet", setting.numbers)),
            nst,
        )
    if model_type == "codon":
        translation.genetic_code = division["code"].keyword
    translation.model = _MODEL_BY_NST[nst] + _translate_frequencies(translation, model_type, notices)
    translation.model += (
        "+DOUBLET"
        if model_type == "doublet"
        else _translate_codon_model(translation, notices)
        if model_type == "codon"
        else ""
    )


def _translate_codon_model(translation: DivisionModel, notices: list[str]) -> str:
    """Add the omega parameters to `translation`, and return the codon model's term."""
    division = translation.division
    variation = division["omegavar"].keyword
    if variation == "m10":
        raise division["omegavar"].source.make_error("is not supported. The codon models are equal, ny98 and m3.")
    if variation == "equal":
        translation.add_parameter("omega", "omega", division["omegapr"], translate_ratio_prior(division["omegapr"]))
        return "+M0"
    priors = {"omega_weights": (division["codoncatfreqs"], translate_simplex_prior(division["codoncatfreqs"], 3))}
    if variation == "m3":
        omegas = division["m3omegapr"]
        priors["omegas"] = (
            omegas,
            translate_prior(omegas, "ascending") if omegas.keyword == "fixed" else "ordered-ratios()",
        )
    else:
        negative, positive = division["ny98omega1pr"], division["ny98omega3pr"]
        priors["omega_negative"] = (negative, translate_prior(negative, "unit"))
        priors["omega_positive"] = (positive, translate_prior(positive, "positive", _restrict_above_one(positive)))
        if negative.keyword == "beta" and negative.numbers != (1, 1):
            notices.append(f"{negative.source.location}: ny98omega1pr is honoured. MrBayes 3.2.7 would use beta(1,1).")
    # To MrBayes these are one parameter, so they are linked all together or not at all.
    for name, (setting, prior) in priors.items():
        translation.add_parameter(name, "omega", setting, prior, *(text for _, text in priors.values()))
    return f"+{variation.upper()}"


def _restrict_above_one(setting: Setting) -> Distribution:
    """Return the prior of `setting` restricted to omega > 1, as NY98's class of positive selection needs."""
    if setting.keyword == "exponential":
        return Distribution("exponential", setting.numbers, 1.0)
    if setting.numbers[-1] < 1:
        raise setting.source.make_error("must allow values above 1.")
    return Distribution(setting.keyword, (max(setting.numbers[0], 1.0), *setting.numbers[1:]))


def _translate_protein_model(translation: DivisionModel, notices: list[str]) -> None:
    division = translation.division
    matrix = division["aamodelpr"]
    translation.model = _MODEL_BY_AAMODEL.get(matrix.keyword, matrix.keyword.upper())
    if matrix.keyword == "mixed":
        translation.add_parameter(
            "matrix", "aamodel", matrix, str(Distribution("categorical", matrix.numbers or (1.0,) * 10))
        )
    if matrix.keyword == "gtr":
        translation.add_parameter(
            "rates",
            "revmat",
            division["aarevmatpr"],
            _translate_simplex(division["aarevmatpr"], 190, notices),
            "protein",
        )
    if matrix.keyword in ("gtr", "equalin"):
        translation.model += _translate_frequencies(translation, "protein", notices, matrix.keyword) or "+FO"
    if division.data_type == "dna":
        translation.model += "+NT2AA"
        translation.genetic_code = division["code"].keyword


def _translate_frequencies(translation: DivisionModel, model_type: str, notices: list[str], *features: Hashable) -> str:
    """Add the frequencies to `translation`, and return their term, which is empty if they are a parameter."""
    setting = translation.division["statefreqpr"]
    features = (model_type, translation.genetic_code, translation.division.data_type, *features)
    if setting.keyword in ("equal", "empirical"):
        translation.link_keys["frequencies"] = (
            translation.division.get_link_group("statefreq"),
            setting.keyword,
            *features,
        )
        return "+FQ" if setting.keyword == "equal" else "+F"
    state_count = (
        len(get_sense_codons(translation.genetic_code or "")) if model_type == "codon" else _STATE_COUNTS[model_type]
    )
    translation.add_parameter(
        "frequencies", "statefreq", setting, _translate_simplex(setting, state_count, notices), *features
    )
    return ""


def _translate_simplex(setting: Setting, size: int, notices: list[str]) -> str:
    """Return the prior of `setting` for a simplex of `size` values, with a notice if MrBayes divides its argument."""
    if setting.option and setting.keyword == "dirichlet" and len(setting.numbers) == 1:
        notices.append(
            f"{setting.option.location}: as in MrBayes, {setting.option.name}={setting.option.text} divides its number "
            f"among the {size} values, so that each has the concentration {setting.numbers[0] / size:.3g}."
        )
    return translate_simplex_prior(setting, size)


def _translate_coding(division: Division) -> str:
    """Return the ascertainment terms for the `coding` option of `division`."""
    setting = division["coding"]
    if not setting.option and division.data_type == "restriction":
        return _CODINGS["noabsencesites"]
    if division.data_type == "standard" and any("sence" in name for name in setting.names):
        raise setting.source.make_error("is for restriction data only. Name the parts that it is for with applyto.")
    return "".join(_CODINGS[name] for name in setting.names)


def _translate_site_rates(translation: DivisionModel, model_type: str) -> str:
    """Add the parameters of MrBayes' `rates` option to `translation`, and return their terms."""
    division, terms = translation.division, ""
    rates = division["rates"]
    if rates.keyword in ("lnorm", "adgamma", "kmixture"):
        raise rates.source.make_error("is not supported. The rates can be equal, gamma, propinv or invgamma.")
    if rates.keyword in ("propinv", "invgamma"):
        setting = division["pinvarpr"]
        translation.add_parameter(
            "pinvar", "pinvar", setting, translate_prior(setting, "unit"), division.data_type, model_type
        )
        terms += "+I"
    if rates.keyword in ("gamma", "invgamma"):
        setting, category_count = division["shapepr"], int(division["ngammacat"].numbers[0])
        is_translated = division.data_type == "dna" and model_type == "protein"
        prior = translate_prior(setting, "positive")
        translation.add_parameter(
            "gamma_shape", "shape", setting, prior, division.data_type, is_translated, category_count
        )
        terms += f"+G{category_count}"
    return terms


def assign_link_groups(translations: list[DivisionModel]) -> list[dict[str, str]]:
    """Return each division's linked parameters, with the name of the first division in each link group."""
    division_names: dict[Hashable, list[str]] = {}
    for translation in translations:
        for entry in translation.link_keys.items():
            division_names.setdefault(entry, []).append(translation.division.name)
    return [
        {
            entry[0]: division_names[entry][0]
            for entry in translation.link_keys.items()
            if len(division_names[entry]) > 1
        }
        for translation in translations
    ]


def describe_mrbayes_overrides(translations: list[DivisionModel]) -> list[str]:
    """Return notices of settings that this program applies, but that MrBayes 3.2.7 silently overrides."""
    notices = []
    first_settings: dict[Hashable, Setting] = {}
    for translation in translations:
        if isinstance(link_key := translation.link_keys.get("frequencies"), tuple):
            setting = translation.division["statefreqpr"]
            first_setting = first_settings.setdefault((link_key[0], *link_key[2:]), setting)
            differs_in_fixing = (setting.keyword == "dirichlet") != (first_setting.keyword == "dirichlet")
            if differs_in_fixing or (setting.keyword == first_setting.keyword == "fixed" and setting != first_setting):
                notices.append(
                    f"{(setting.option or first_setting.source).location}: each part gets its own statefreqpr. "
                    "Without unlink statefreq=(all), MrBayes 3.2.7 would give all of them the first one's."
                )
    discrete_divisions = [
        translation.division
        for translation in translations
        if translation.division.data_type in ("standard", "restriction")
    ]
    codings = [division["coding"] for division in discrete_divisions]
    coding_options = [coding.option for coding in codings if coding.option]
    if coding_options and any(
        coding.option is not coding_options[-1] and coding.names != ("all",) for coding in codings
    ):
        notices.append(
            f"{coding_options[-1].location}: each part gets its own coding. In MrBayes 3.2.7, lset coding "
            "turns the correction off in every part that it does not name."
        )
    return notices
