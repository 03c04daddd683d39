"""Genetic codes, by MrBayes' names and by the numbers of NCBI's tables."""

from itertools import product

from mcmcmc.characters.names import quote_text
from mcmcmc.errors import InputError

STOP = "*"
CODONS = tuple(map("".join, product("ACGT", repeat=3)))
_UNIVERSAL_CODE = "KNKNTTTTRSRSIIMIQHQHPPPPRRRRLLLLEDEDAAAAGGGGVVVV*Y*YSSSS*CWCLFLF"
_CODON_REASSIGNMENTS = {
    1: "",
    2: "AGA* AGG* ATAM TGAW",
    3: "ATAM CTAT CTCT CTGT CTTT TGAW",
    4: "TGAW",
    5: "AGAS AGGS ATAM TGAW",
    6: "TAAQ TAGQ",
    9: "AAAN AGAS AGGS TGAW",
    10: "TGAC",
    11: "",
    12: "CTGS",
    13: "AGAG AGGG ATAM TGAW",
    14: "AAAN AGAS AGGS TAAY TGAW",
    15: "TAGQ",
    16: "TAGL",
    21: "AAAN AGAS AGGS ATAM TGAW",
    22: "TAGL TCA*",
    23: "TTA*",
    24: "AGAS AGGK TGAW",
    25: "TGAG",
}
GENETIC_CODES = {
    "universal": 1,
    "vertmt": 2,
    "yeast": 3,
    "mycoplasma": 4,
    "invermt": 5,
    "metmt": 5,
    "ciliate": 6,
    "echinoderm": 9,
    "euplotid": 10,
}


def get_sense_codons(code: str) -> dict[str, str]:
    """Map each sense codon, in the order AAA, AAC, ..., to its amino acid.

    `code` is a name in `GENETIC_CODES` or the number of an NCBI translation table.
    """
    table_numbers = GENETIC_CODES | {str(number): number for number in _CODON_REASSIGNMENTS}
    if code.lower() not in table_numbers:
        raise InputError(f"{quote_text(code)} is not a genetic code. Choose from {', '.join(table_numbers)}.")
    amino_acids = dict(zip(CODONS, _UNIVERSAL_CODE, strict=True))
    amino_acids |= {
        reassignment[:3]: reassignment[3] for reassignment in _CODON_REASSIGNMENTS[table_numbers[code.lower()]].split()
    }
    return {codon: amino_acid for codon, amino_acid in amino_acids.items() if amino_acid != STOP}
