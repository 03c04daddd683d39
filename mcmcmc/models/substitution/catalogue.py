"""The families of substitution models. A new amino-acid matrix also needs its table in amino_acids.toml."""

from mcmcmc.models.substitution.amino_acids import MIXED_MATRIX_NAMES
from mcmcmc.models.substitution.family import ModelFamily
from mcmcmc.spec.analysis import RATE_ONE

_RATES, _PROTEIN, _DISCRETE = ("rates",), ("protein",), ("standard", "restriction")


def _make_dna_family(
    names: str, equal_frequency_names: str, exchange_names: tuple[str, ...], classes: str
) -> ModelFamily:
    """Return a DNA family. In `names` and `equal_frequency_names`, the canonical name precedes its aliases.

    `classes` has a character for each of AC, AG, AT, CG, CT and GT: an index into the values of `exchange_names`, or
    "-" for a rate of 1. GT has the last index, because values in braces omit its rate.
    """
    name, _, aliases = names.partition(" ")
    equal_name, _, equal_aliases = equal_frequency_names.partition(" ")
    indices = tuple(RATE_ONE if character == "-" else int(character) for character in classes)
    return ModelFamily(name, ("dna",), "sampled", equal_name, exchange_names, indices, aliases, equal_aliases)


FAMILIES = (
    _make_dna_family("F81", "JC JC69", (), "------"),
    _make_dna_family("HKY HKY85", "K80 K2P", ("kappa",), "-0--0-"),
    _make_dna_family("TN TN93 TRN", "TNe TNEF TRNEF TRNE TN93EF", ("kappa_ag", "kappa_ct"), "-0--1-"),
    _make_dna_family("K81u K81UF K3PU K3PUF TPM1U TPM1UF", "K81 K3P TPM1", _RATES, "201102"),
    _make_dna_family("TPM2u TPM2UF", "TPM2", _RATES, "010212"),
    _make_dna_family("TPM3u TPM3UF", "TPM3", _RATES, "012012"),
    _make_dna_family("TIM TIM1 TIM1UF", "TIMe TIMEF TIM1E TIM1EF", _RATES, "301123"),
    _make_dna_family("TIM2 TIM2UF", "TIM2e TIM2EF", _RATES, "010323"),
    _make_dna_family("TIM3 TIM3UF", "TIM3e TIM3EF", _RATES, "013023"),
    _make_dna_family("TVM", "TVMe TVMEF", _RATES, "012314"),
    _make_dna_family("GTR REV", "SYM", _RATES, "012345"),
    _make_dna_family("GTRMIX", "", _RATES, "012345"),
    ModelFamily("Poisson", _PROTEIN, "equal"),
    ModelFamily("JTT", _PROTEIN, "matrix", aliases="JONES"),
    ModelFamily("Dayhoff", _PROTEIN, "matrix"),
    ModelFamily("mtREV", _PROTEIN, "matrix", aliases="MTREV24"),
    ModelFamily("mtMAM", _PROTEIN, "matrix"),
    ModelFamily("WAG", _PROTEIN, "matrix"),
    ModelFamily("rtREV", _PROTEIN, "matrix"),
    ModelFamily("cpREV", _PROTEIN, "matrix"),
    ModelFamily("VT", _PROTEIN, "matrix"),
    ModelFamily("Blosum62", _PROTEIN, "matrix", aliases="BLOSUM"),
    ModelFamily("LG", _PROTEIN, "matrix"),
    ModelFamily("VT_IQTREE", _PROTEIN, "matrix"),
    ModelFamily("GTR20", _PROTEIN, exchange_names=_RATES, aliases="PROTGTR"),
    ModelFamily("AAMIX", _PROTEIN, "matrix"),
    ModelFamily("MK", _DISCRETE, "equal", aliases=" ".join(f"MULTI{count}_MK" for count in range(2, 63))),
    ModelFamily("ORDERED", _DISCRETE, "equal"),
    ModelFamily("GTR2", _DISCRETE, equal_frequency_name="JC2", aliases="BIN"),
)
FAMILY_NAMES = tuple(name for family in FAMILIES for name in (family.equal_frequency_name, family.name) if name)
FAMILY_BY_NAME = {
    name.upper(): family for family in FAMILIES for name in (family.equal_frequency_name, family.name) if name
}
MATRIX_NAMES = (*MIXED_MATRIX_NAMES, "LG")
"""The amino-acid matrices that MrBayes and RAxML both have."""

MODEL_ALIASES = {
    **{alias: family.name.upper() for family in FAMILIES for alias in family.aliases.split()},
    **{
        alias: family.equal_frequency_name.upper()
        for family in FAMILIES
        for alias in family.equal_frequency_aliases.split()
    },
    # RAxML appends F to a matrix's name for empirical frequencies, and X for estimated ones.
    **{f"{name}F".upper(): f"{name}+F".upper() for name in MATRIX_NAMES},
    **{f"{name}X".upper(): f"{name}+FO".upper() for name in MATRIX_NAMES},
    "EQUALIN": "POISSON+FO",
    "GY": "HKY+M0",
}
"""The model string that each alias stands for, in upper case."""

DEFAULT_MODELS = {"dna": "GTR+G4", "protein": "LG+G4", "standard": "MK+ASC+G4", "restriction": "GTR2+ASC_NOABSENCE+G4"}
