"""Find sites whose letters contradict their data type, such as DNA that is declared as protein."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcmcmc.characters.alignment import Alignment, Sites
from mcmcmc.characters.alphabet import PROTEIN, Alphabet

BLOCK_SIZE = 100
"""The number of sites that are classified together, so that one misdeclared gene is detected in a long matrix."""
_MIN_SITES = 20
_MAX_SAMPLED_CELLS = 20_000_000


class TypeMismatch(NamedTuple):
    """`sites` are read as `declared_type`, but have the letters of `apparent_type`."""

    sites: Sites
    declared_type: str
    apparent_type: str


def find_type_mismatch(alignment: Alignment, groups: Sequence[Sites]) -> TypeMismatch | None:
    """Return the first mismatch in `groups`, or None. Each group is sites of `alignment` that have one data type."""
    rows = alignment.matrix[:: alignment.matrix.size // _MAX_SAMPLED_CELLS + 1]
    for sites in groups:
        alphabet = alignment.get_alphabet(sites)
        if len(sites) < _MIN_SITES or not any(symbol.isalpha() for symbol in alphabet.symbols):
            continue
        # Ambiguity codes cluster in real DNA, so a DNA group is classified as one block.
        block_count = 1 if alphabet.name == "dna" else max(len(sites) // BLOCK_SIZE, 1)
        block_indices = np.arange(len(sites)) * block_count // len(sites)
        symbol_count = len(alphabet.symbols)
        counts = np.zeros(block_count * symbol_count, np.int64)
        for row in rows:
            counts += np.bincount(block_indices * symbol_count + row[sites], minlength=len(counts))
        for apparent_type, is_apparent in _classify_blocks(counts.reshape(block_count, -1), alphabet).items():
            if apparent_type != alphabet.name and is_apparent.any():
                return TypeMismatch(sites[is_apparent[block_indices]], alphabet.name, apparent_type)
    return None


def _classify_blocks(counts: NDArray[np.int64], alphabet: Alphabet) -> dict[str, NDArray[np.bool_]]:
    """Return, for dna and protein, whether each block has that composition. `counts` is [block, code of `alphabet`]."""
    symbols = [symbol.upper() for symbol in alphabet.symbols]

    def count_letters(letters: Sequence[str]) -> NDArray[np.int64]:
        return np.asarray(counts[:, np.isin(symbols, list(letters))].sum(axis=1))

    # N and X are missing data in DNA.
    totals = counts[:, alphabet.is_known & ~np.isin(symbols, ["N", "X"])].sum(axis=1)
    has_enough_cells = totals >= 3 * _MIN_SITES
    base_counts = np.array([count_letters(letters) for letters in ("A", "C", "G", "TU")])
    # Protein reads U as missing, which leaves RNA three bases. Standard states A to D must not count as bases.
    common_base_count = (base_counts >= 0.03 * totals).sum(axis=0)
    has_bases = common_base_count >= (3 if alphabet.name == "protein" else 4)
    is_dna = has_bases & (base_counts.sum(axis=0) >= 0.9 * totals)
    if alphabet.name == "dna":
        # Heterozygous sites have codes for two bases. D, H and V denote three, and are rare.
        is_protein = (count_letters("DHV") >= 0.1 * totals) & (count_letters("KMRSWY") >= 0.1 * totals)
        is_protein &= count_letters("B") < 0.01 * totals
    else:
        amino_acid_counts = np.array([count_letters(letter) for letter in PROTEIN.states if letter != "N"])
        is_protein = (amino_acid_counts.sum(axis=0) >= 0.98 * totals) & ((amino_acid_counts > 0).sum(axis=0) >= 15)
    return {"dna": is_dna & has_enough_cells, "protein": is_protein & has_enough_cells}
