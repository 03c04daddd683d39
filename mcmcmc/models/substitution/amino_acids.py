"""The empirical amino-acid matrices. Their values and sources are in amino_acids.toml."""

import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

MIXED_MATRIX_NAMES = ("Poisson", "JTT", "Dayhoff", "mtREV", "mtMAM", "WAG", "rtREV", "cpREV", "VT", "Blosum62")
"""The matrices that AAMIX averages over, in the order of MrBayes' `aamodelpr=mixed`."""


class AminoAcidMatrix(NamedTuple):
    """The 190 exchangeabilities `rates`, as the upper triangle by rows, and 20 `frequencies`. Each sums to 1."""

    rates: tuple[float, ...]
    frequencies: tuple[float, ...]


@cache
def load_matrices() -> dict[str, AminoAcidMatrix]:
    """Return every matrix, by the name of its family in the catalogue."""
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    matrices = {"Poisson": AminoAcidMatrix((1 / 190,) * 190, (1 / 20,) * 20)}
    for name, table in tables.items():
        lower_triangle = np.zeros((20, 20))
        lower_triangle[np.tril_indices(20, -1)] = table["rates"]
        vectors = (lower_triangle.T[np.triu_indices(20, 1)], np.array(table["frequencies"]))
        matrices[name] = AminoAcidMatrix(*(tuple((vector / vector.sum()).tolist()) for vector in vectors))
    return matrices
