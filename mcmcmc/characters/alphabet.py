"""Alphabets: the states of a data type, and the set of states that each symbol allows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Alphabet:
    """The `states` and `symbols` of a data type.

    `name` is dna, protein, standard, restriction, codon or doublet. A matrix cell is an integer code: `symbols[code]`
    is its text, and `meanings[code]` lists the states that it allows. The first codes are the unambiguous states. A
    sequence of single letters is stored as one string.
    """

    name: str
    states: Sequence[str]
    symbols: Sequence[str]
    meanings: tuple[Sequence[str], ...]

    @cached_property
    def state_sets(self) -> NDArray[np.bool_]:
        """[code, state]: whether the code allows the state."""
        return np.array([[state in meaning for state in self.states] for meaning in map(set, self.meanings)])

    @property
    def is_known(self) -> NDArray[np.bool_]:
        """[code]: whether the code excludes any state. This is false for gaps and missing data."""
        return np.array([len(meaning) < len(self.states) for meaning in self.meanings])

    @property
    def is_state_code(self) -> NDArray[np.bool_]:
        """[code, state]: whether the code is that of the state alone."""
        return np.eye(len(self.symbols), len(self.states), dtype=np.bool_)

    @property
    def missing_code(self) -> int:
        """The code of a gap or of missing data."""
        return int(self.is_known.argmin())

    @property
    def code_dtype(self) -> np.dtype[np.unsignedinteger]:
        return np.min_scalar_type(len(self.symbols) - 1)

    def add_state_sets(self, state_sets: Iterable[Iterable[int]]) -> tuple["Alphabet", list[int]]:
        """Return this alphabet extended with `state_sets`, each a set of state indices, and the code of each set.

        For standard data, the set of all states gets a code other than `missing_code`, because a polymorphism counts
        toward a character's number of states and missing data do not.
        """
        code_by_meaning = {meaning: code for code, meaning in enumerate(self.meanings)}
        if self.name == "standard":
            code_by_meaning = {meaning: code for meaning, code in code_by_meaning.items() if code != self.missing_code}
        meanings, set_codes = list(self.meanings), []
        for indices in state_sets:
            meaning = "".join(self.states[index] for index in sorted(set(indices)))
            if meaning not in code_by_meaning:
                code_by_meaning[meaning] = len(meanings)
                meanings.append(meaning)
            set_codes.append(code_by_meaning[meaning])
        added_symbols = [f"{{{meaning}}}" for meaning in meanings[len(self.meanings) :]]
        symbols = (*self.symbols, *added_symbols) if added_symbols else self.symbols
        return Alphabet(self.name, self.states, symbols, tuple(meanings)), set_codes


def _make_letter_alphabet(name: str, states: str, ambiguity_codes: dict[str, str]) -> Alphabet:
    return Alphabet(name, states, states + "".join(ambiguity_codes), (*states, *ambiguity_codes.values()))


def make_standard_alphabet(states: str) -> Alphabet:
    """Return the alphabet of discrete characters, such as morphology, with the symbols `states` in ascending order."""
    return _make_letter_alphabet("standard", states, {"?": states})


_TWO_BASE_CODES = {"R": "AG", "Y": "CT", "M": "AC", "K": "GT", "S": "CG", "W": "AT"}
DNA = _make_letter_alphabet(
    "dna", "ACGT", {**_TWO_BASE_CODES, "B": "CGT", "D": "AGT", "H": "ACT", "V": "ACG", "N": "ACGT"}
)
"""DNA and RNA. U is read as T; gaps and missing data as N."""

_AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"
PROTEIN = _make_letter_alphabet("protein", _AMINO_ACIDS, {"B": "ND", "Z": "QE", "J": "IL", "X": _AMINO_ACIDS})
"""Amino acids, in the order of PAML's and MrBayes' rate matrices."""

RESTRICTION = _make_letter_alphabet("restriction", "01", {"?": "01"})

STANDARD_STATES = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
DATA_TYPES = ("dna", "protein", "standard", "restriction")
