"""The differences between RAxML-NG's syntax for model strings and IQ-TREE's.

RAxML-NG lists every distinct exchange rate, in order of first appearance among AC, AG, AT, CG, CT and GT. IQ-TREE
leaves out the rate of GT, which is 1. Both accept slashes between values, so those do not identify the program.
"""

import re
from collections.abc import Sequence

from mcmcmc.errors import InputError
from mcmcmc.models.substitution.family import ModelFamily
from mcmcmc.spec.analysis import RATE_ONE

EQUAL_FREQUENCIES_IN_RAXML = ("TIM1", "TIM2", "TIM3")
"""IQ-TREE gives these names unequal frequencies."""
_RAXML_TERM = re.compile(r"F[CEU]|I[CUO]|G[0-9]*[MA]|ASC_LEWIS")
_IQTREE_SYNTAX = re.compile(r"^(?:K2P|K3PU?|TNE?|TIM[123]?E|TIM|TVME|(?:K81|TPM[123])U)\b|\+FQ\b|,", re.IGNORECASE)
_TERM_ALIASES = {"FC": "F", "X": "FO", "FE": "FQ", "IO": "I", "IU": "I", "ASC_LEWIS": "ASC", "CODON": "M0"}
_RAXML_FREE_RATES = re.compile(r"(\+R[0-9]*+)\{([^{}]*+)\}\{([^{}]*+)\}")
_CONSTANT_SITES_REMEDY = "Give the counts of constant sites with --constant-sites, or use +ASC."
_UNSUPPORTED_TERMS = {
    r"G[0-9]*A": "median gamma rates are not supported. Use +G4, which takes the means.",
    r"IC": "an empirical proportion of invariable sites is not supported. Use +I, or a value as in +I{0.2}.",
    r"ASC_FELS|ASC_STAM": f"this correction is not a term of the model. {_CONSTANT_SITES_REMEDY}",
    r"B[UO]?": "a branch length scaler belongs in a partition file, or in the prior of rate_multiplier.",
}


def count_distinct_rates(family: ModelFamily) -> int:
    """Return the number of distinct exchange rates of a DNA `family`, or 0 for another data type."""
    return len(set(family.exchange_classes))


def is_raxml_syntax(family: ModelFamily, rate_text: str | None, terms: Sequence[str]) -> bool:
    """Return whether only RAxML-NG writes a model this way.

    `rate_text` is the content of the braces after the base name, and `terms` are the names after each +.
    """
    lists_all_rates = rate_text is not None and 1 < rate_text.count("/") + 1 == count_distinct_rates(family)
    return lists_all_rates or any(_RAXML_TERM.fullmatch(term) for term in terms)


def is_iqtree_syntax(model_text: str) -> bool:
    """Return whether `model_text` has a name, a term or a comma that IQ-TREE reads and RAxML-NG does not."""
    return bool(_IQTREE_SYNTAX.search(model_text))


def reorder_raxml_rates(family: ModelFamily, rates: Sequence[float]) -> tuple[float, ...]:
    """Return the values of `family.exchange_names`, from all distinct `rates` in RAxML-NG's order."""
    if min(rates) <= 0:
        raise InputError(f"the rates must be greater than 0, not {min(rates):g}.")
    rate_by_class = dict(zip(dict.fromkeys(family.exchange_classes), rates, strict=True))
    reference_rate = rate_by_class.pop(RATE_ONE, 1.0)
    return tuple(rate_by_class[index] / reference_rate for index in sorted(rate_by_class))


def translate_raxml_terms(model_text: str) -> str:
    """Return the upper-case `model_text` with RAxML-NG's `+R2{r1/r2}{w1/w2}` as IQ-TREE's `+R2{w1,r1,w2,r2}`."""

    def interleave_values(match: re.Match[str]) -> str:
        rates, weights = (re.split("[/,]", braces) for braces in match.group(2, 3))
        if len(rates) != len(weights):
            raise InputError(f"{match[1]} has {len(rates)} rates and {len(weights)} weights. They must be as many.")
        return f"{match[1]}{{{','.join(map(','.join, zip(weights, rates, strict=True)))}}}"

    return _RAXML_FREE_RATES.sub(interleave_values, model_text)


def resolve_term_alias(term: str) -> str:
    """Return the canonical name of the upper-case `term`. RAxML-NG's G4M is G4, whose rates are means."""
    return term.removesuffix("M") if re.fullmatch("G[0-9]*M", term) else _TERM_ALIASES.get(term, term)


def check_term_supported(term: str) -> None:
    """Raise InputError if `term`, in upper case, is one that IQ-TREE or RAxML-NG has and this program lacks."""
    for pattern, message in _UNSUPPORTED_TERMS.items():
        if re.fullmatch(pattern, term):
            raise InputError(f"+{term}: {message}")
